//! Text for a terminal. The `bayplan` command shares it; it is no part of the interface.

use std::fmt::{self, Formatter};
use std::time::Duration;

use bayplan_resources::ResourceName;

const WIDEST_COLUMN: usize = 60;
const BAR_WIDTH: u128 = 20;
/// A number that takes more characters to write exactly is rounded.
const LONGEST_EXACT: usize = 6;

/// Escapes control characters, and those that reorder or break a line.
pub fn escape_controls(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control()
            || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Writes aligned columns. Those after the first `text_columns` hold numbers.
pub fn grid(f: &mut Formatter<'_>, rows: &[impl AsRef<[String]>], text_columns: usize) -> fmt::Result {
    let rows = rows.iter().map(AsRef::as_ref);
    let width = |column| {
        let cells = rows.clone().filter_map(|row| row.get(column));
        cells.map(|cell: &String| cell.chars().count()).max().map(|widest| widest.min(WIDEST_COLUMN))
    };
    let widths: Vec<_> = (0_usize..).map_while(width).collect();
    for row in rows {
        let cells = row.iter().zip(widths.iter().copied()).enumerate().map(|(column, (cell, width))| {
            if column < text_columns { format!("  {cell:width$}") } else { format!("  {cell:>width$}") }
        });
        writeln!(f, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}

/// A bar of twenty cells.
pub fn bar(percent: u128) -> String {
    (1..=BAR_WIDTH).map(|cell| if cell * 100 / BAR_WIDTH <= percent { '#' } else { '.' }).collect()
}

/// Such as `1 pod` or `2 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Exactly if that is short, and else rounded.
pub fn quantity(name: &ResourceName, units: u128) -> String {
    let exact = if name.counts_thousandths() {
        name.to_base_units(units).to_string()
    } else {
        name.display(units).to_string()
    };
    if exact.len() <= LONGEST_EXACT { exact } else { rounded(name, units, units) }
}

/// `units` to one decimal, in the unit that suits `scale`.
pub(crate) fn rounded(name: &ResourceName, units: u128, scale: u128) -> String {
    let (unit, suffix) = if name.counts_thousandths() {
        (1000, "")
    } else if *name == ResourceName::MEMORY
        || *name == ResourceName::EPHEMERAL_STORAGE
        || name.is_huge_pages()
    {
        let units = [(1 << 40, "Ti"), (1 << 30, "Gi"), (1 << 20, "Mi")];
        units.into_iter().find(|(unit, _)| scale >= 2 * unit).unwrap_or((1, ""))
    } else {
        (1, "")
    };
    match units.saturating_mul(10).saturating_add(unit / 2) / unit {
        tenths if tenths % 10 == 0 => format!("{}{suffix}", tenths / 10),
        tenths => format!("{}.{}{suffix}", tenths / 10, tenths % 10),
    }
}

/// In its two largest units, such as `1h30m`.
pub fn short_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let (large, small) = match seconds {
        ..60 => return format!("{seconds}s"),
        60..3600 => ((seconds / 60, 'm'), (seconds % 60, 's')),
        3600..86_400 => ((seconds / 3600, 'h'), (seconds % 3600 / 60, 'm')),
        _ => ((seconds / 86_400, 'd'), (seconds % 86_400 / 3600, 'h')),
    };
    match small {
        (0, _) => format!("{}{}", large.0, large.1),
        (count, unit) => format!("{}{}{count}{unit}", large.0, large.1),
    }
}
