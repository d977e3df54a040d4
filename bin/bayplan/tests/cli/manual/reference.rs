//! The references for commands and labels.

use std::fmt::Write;

use bayplan_kubernetes::KNOWN_KEYS;
use xtask::manual::assert_generated;

use crate::workspace::Workspace;

#[test]
fn the_manual_has_every_command_and_flag() {
    let (workspace, mut page, mut shown) = (Workspace::new(), String::new(), Vec::<String>::new());
    let help = |line: &str| {
        String::from_utf8(workspace.command(line).env("COLUMNS", "120").output().unwrap().stdout).unwrap()
    };
    let overview = help("-h");
    let listed = overview.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    for name in listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
    {
        let help = help(&format!("{name} -h"));
        let (about, rest) = help.split_once("\n\n").unwrap();
        let mut parts = Vec::new();
        for part in rest.split("\n\n").filter(|part| !part.starts_with("Example")) {
            let lines: Vec<_> = part.lines().filter(|line| !line.contains("-h, --help")).collect();
            let part = lines.join("\n");
            if lines.len() > 5 && shown.contains(&part) {
                parts.push(format!("{} as above", lines[0]));
            } else if part != "Options:" {
                parts.push(part.clone());
                shown.push(part);
            }
        }
        write!(page, "## {name}\n\n{about}.\n\n```text\n{}\n```\n\n", parts.join("\n\n")).unwrap();
    }
    assert_generated("docs/commands.md", &page);
}

#[test]
fn the_manual_has_every_label_and_annotation() {
    let mut page = String::new();
    for (heading, rows) in KNOWN_KEYS {
        write!(page, "\n## {heading}\n\n| Key | Meaning |\n|---|---|\n").unwrap();
        for (meaning, keys) in *rows {
            let keys =
                keys.iter().map(|key| format!("{}`", key.to_string()["the ".len()..].replace(' ', " `")));
            writeln!(page, "| {} |{meaning} |", keys.collect::<Vec<_>>().join("<br>")).unwrap();
        }
    }
    assert_generated("docs/labels.md", &page);
}
