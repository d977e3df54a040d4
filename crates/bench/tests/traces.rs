//! `cargo xtask bench traces`, on traces that are small enough to work out by hand.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::process::Command;

const HEADER: &str = "submission_time,duration,num_gpu\n";
/// Two nodes at the loads below. A job of one hour and a gang of two hours come while both nodes are taken.
const ROWS: &str = "0,7200,16\n3600,3600,1\n10800,3600,8\n12600,7200,12\n36000,60,0\n36000,3600.5,4\n";

/// What it prints for a folder with one such file, or its complaint.
fn run(file: &str, text: impl AsRef<[u8]>, flags: &[&str]) -> Result<String, String> {
    study("traces", file, text, flags)
}

fn study(name: &str, file: &str, text: impl AsRef<[u8]>, flags: &[&str]) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(file), text).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_bayplan-bench"));
    let output = command.arg(name).arg(folder.path()).args(flags).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn waits_are_given_in_hours_and_as_a_multiple_of_greedys() {
    let tables = run("small.csv", [HEADER, ROWS].concat(), &[]).unwrap();
    let (hours, ratios) = tables.split_once("geometric means").unwrap();
    assert!(hours.contains("small: waits in hours of 5 jobs on 2 nodes"), "{hours}");
    assert!(hours.contains("| Greedy | 0.30 | 0.25 | 1.00 |"), "{hours}");
    for variant in ["Defaults", "Run times declared", "`response-ratio`", "Both"] {
        assert!(hours.contains(&format!("| {variant} | 0.30 | 0.25 | 1.00 |")), "{hours}");
        assert!(ratios.contains(&format!("| {variant} | 1.00 | 1.00 | 1.00 |")), "{ratios}");
    }
}

#[test]
fn the_pace_scales_the_waits_and_the_load_sizes_the_cluster() {
    let slower = run("small.csv", [HEADER, ROWS].concat(), &["--pace=10"]).unwrap();
    assert!(
        slower.contains("on 2 nodes") && slower.contains("| Defaults | 3.00 | 2.50 | 10.00 |"),
        "{slower}"
    );
    let idle = run("small.csv", [HEADER, ROWS].concat(), &["--load", "0.1"]).unwrap();
    assert!(idle.contains("on 10 nodes") && idle.contains("| Both | - | - | - |"), "{idle}");
}

#[test]
fn a_move_lets_a_gang_start_at_the_cost_of_what_the_moved_job_had_done() {
    // Three nodes. Once the short jobs have ended, the long ones take half of a node each.
    let rows = "0,36000,4\n1,1800,4\n2,36000,4\n3,1800,4\n3600,3600,16\n72000,60,1\n";
    let tables = study("moves", "small.csv", [HEADER, rows].concat(), &["--load=0.25", "--rack=3"]).unwrap();
    assert!(tables.contains("6 jobs, 1 of them gangs, on 3 nodes"), "{tables}");
    assert!(tables.contains("| No moves | 9.00 | 0.00 | 0 | 0 | 0.00 |"), "{tables}");
    assert!(tables.contains("| Up to 4 GPUs movable | 0.00 | 0.20 | 1 | 4 | 4.00 |"), "{tables}");
}

#[test]
fn a_file_from_a_spreadsheet_reads_like_a_clean_one() {
    let clean = [HEADER, ROWS].concat();
    let exported = format!("\u{feff}{}  \r\n,,\r\n", clean.replace('\n', "\r\n\r\n").replace(',', ", "));
    assert_eq!(run("small.csv", exported, &[]).unwrap(), run("small.csv", clean, &[]).unwrap());
}

#[test]
fn a_mistake_is_named_with_its_place() {
    let complaint = |rows: &str| run("bad.csv", [HEADER, rows].concat(), &[]).unwrap_err();
    for (rows, expected) in [
        ("0,60,1\r\n\r\n9,soon,1\r\n", &["bad.csv", "line 4", r#"duration is "soon""#][..]),
        ("0,60,1\n-9,60,1", &["line 3", r#"submission_time is "-9""#]),
        ("0,60", &["line 2", r#"num_gpu is """#]),
        ("0,NaN,1", &["line 2", r#"duration is "NaN""#]),
        ("0,1e300,1\n9,60,1", &["it lasts over 30 years"]),
        ("0,60,0", &["no job that asks for a GPU"]),
        ("5,60,1\n5,60,1", &["all its jobs arrive in one second"]),
    ] {
        let complaint = complaint(rows);
        assert!(expected.iter().all(|part| complaint.contains(part)), "{rows}: {complaint}");
    }
    assert!(
        run("bad.csv", "time,duration,num_gpu\n", &[]).unwrap_err().contains("no column submission_time")
    );
    assert!(run("notes.txt", "", &[]).unwrap_err().contains("has no .csv file"));
    assert!(run("small.csv", "", &["--pace=0"]).unwrap_err().contains("give a number above zero"));
}
