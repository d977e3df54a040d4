//! The two text formats, and which one a client wants.

/// A way to write metrics down. Both hold the same series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Prometheus's classic text format 0.0.4, which every tool reads.
    Prometheus,
    /// OpenMetrics 1.0.
    OpenMetrics,
}

impl Format {
    /// OpenMetrics only for a client whose `Accept` headers name it, and like nothing that is served better.
    pub(crate) fn negotiate<'a>(accepted: impl Iterator<Item = &'a str>) -> Self {
        let (mut open, mut classic) = (0.0_f32, 0.0_f32);
        for range in accepted.flat_map(|header| header.split(',')).map(str::to_ascii_lowercase) {
            let mut parts = range.split(';').map(str::trim);
            let best = match parts.next() {
                Some("application/openmetrics-text") => &mut open,
                Some("text/plain" | "text/*" | "*/*") => &mut classic,
                _ => continue,
            };
            *best = best.max(parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0));
        }
        if open > 0.0 && open >= classic { Self::OpenMetrics } else { Self::Prometheus }
    }

    pub(crate) fn content_type(self) -> &'static str {
        match self {
            Self::Prometheus => "text/plain; version=0.0.4; charset=utf-8",
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

/// Rewrites what the encoder made of gauges, counters and histograms. In the classic format, a counter is
/// described under the name of its samples, and nothing marks the end.
pub(super) fn to_classic(open_metrics: &str) -> String {
    let mut classic = String::with_capacity(open_metrics.len());
    let mut lines = open_metrics.split_inclusive('\n').filter(|line| *line != "# EOF\n").peekable();
    while let Some(line) = lines.next() {
        if let Some((name, help)) = line.strip_prefix("# HELP ").and_then(|rest| rest.split_once(' '))
            && lines.next_if(|kind| kind.ends_with(" counter\n")).is_some()
        {
            classic.extend(["# HELP ", name, "_total ", help, "# TYPE ", name, "_total counter\n"]);
        } else {
            classic.push_str(line);
        }
    }
    classic
}
