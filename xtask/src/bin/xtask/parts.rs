//! The rules for how the parts of the scheduling loop depend on each other.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const SOURCE: &str = "crates/scheduler/src";

/// Each part may use only those before it. The types beside it have methods in that part alone, since a method
/// elsewhere would be a use that no path shows.
const PARTS: [(&str, &[&str]); 9] = [
    ("api", &[]),
    ("state", &["State", "Txn", "Ledger", "Queues", "Holds", "Gangs"]),
    ("queue", &["SchedulingQueue"]),
    ("decide", &[]),
    ("apply", &["Applier", "Outbox"]),
    ("ingest", &["Ingest"]),
    ("observe", &[]),
    ("periodic", &["Periodic"]),
    ("scheduler", &["Scheduler"]),
];

/// These parts get `&State` or a transaction, so that nothing they do to the state lasts, and no `Applier`.
const READERS: [&str; 3] = ["queue", "decide", "observe"];

pub(crate) fn check() -> Result<()> {
    let (mut files, mut problems) = (Vec::new(), Vec::new());
    list_files(Path::new(SOURCE), &mut files)?;
    for file in files.iter().filter(|file| !file.ends_with("src/lib.rs")) {
        let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        let part = file.strip_prefix(SOURCE)?.iter().next().unwrap_or_default().to_string_lossy();
        problems
            .extend(problems_in(&part, &text).into_iter().map(|cause| format!("{} {cause}", file.display())));
    }
    ensure!(problems.is_empty(), "the scheduling loop breaks its layout:\n  {}", problems.join("\n  "));
    eprintln!("The {} parts of the scheduling loop keep to their order.", PARTS.len());
    Ok(())
}

fn list_files(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
        let path = entry?.path();
        if path.is_dir() { list_files(&path, files)? } else { files.push(path) }
    }
    Ok(())
}

/// What is wrong with one file of `part`.
fn problems_in(part: &str, text: &str) -> Vec<String> {
    let position_of = |name: &str| PARTS.iter().position(|(other, _)| *other == name);
    let Some(position) = position_of(part) else {
        return vec![format!("is in no part; move it, or add its part to PARTS in {}", file!())];
    };
    let mut problems = Vec::new();
    for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
        for used in line.split("crate::").skip(1).map(first_word) {
            match position_of(used) {
                Some(other) if other > position => {
                    problems.push(format!("uses {used}, which is a later part"));
                }
                Some(_) => {}
                None => problems.push(format!("has a path that names no part: {}", line.trim())),
            }
        }
        let implemented =
            line.strip_prefix("impl").and_then(|rest| rest.split_once(' ')).map(|(_, name)| first_word(name));
        let home = PARTS.iter().find(|(_, types)| implemented.is_some_and(|name| types.contains(&name)));
        if let Some((home, _)) = home.filter(|(home, _)| *home != part) {
            problems
                .push(format!("adds methods to a type of {home}; move them there, or make them functions"));
        }
        if READERS.contains(&part) && (line.contains("&mut State") || line.contains("Applier")) {
            problems.push("may not write the state; take `&State` or a transaction".to_owned());
        }
    }
    problems
}

fn first_word(text: &str) -> &str {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::problems_in;

    #[test]
    fn earlier_parts_and_links_are_allowed() {
        let text = "/// See [`x`](crate::Scheduler).\nuse crate::state::{State, Txn};\nimpl Planner<'_> {}";
        assert_eq!(problems_in("decide", text), [""; 0]);
    }

    #[test]
    fn each_way_to_break_the_order_is_named() {
        for (part, text, cause) in [
            ("state", "use crate::queue::ClassId;", "uses queue"),
            ("state", "use crate::{Scheduler, api};", "names no part"),
            ("decide", "impl<'a> Txn<'a> {", "a type of state"),
            ("observe", "fn look(state: &mut State) {}", "may not write"),
            ("misc.rs", "", "is in no part"),
        ] {
            let problems = problems_in(part, text);
            assert!(matches!(&problems[..], [only] if only.contains(cause)), "{text}: {problems:?}");
        }
    }
}
