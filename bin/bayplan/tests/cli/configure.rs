//! `bayplan validate` and `bayplan convert`.

use std::process::Command;

pub(crate) const YUNIKORN: &str = "
partitions:
  - name: default
    nodesortpolicy: {type: binpacking}
    placementrules:
      - name: provided
      - name: user
        create: true
        parent: {name: fixed, value: root.people}
    queues:
      - name: root
        queues:
          - name: batch
            submitacl: ' staff'
            properties: {priority.offset: '10'}
            resources: {guaranteed: {vcore: 2}, max: {vcore: 3}}
            limits: [{users: [ada], maxresources: {vcore: 2}}]
          - name: people
            parent: true
            submitacl: kim
            properties: {priority.offset: '5'}
            childtemplate: {resources: {max: {vcore: 2}}}
          - name: web
            submitacl: '*'
";

const VOLCANO: &str = "
actions: enqueue, allocate, shuffle
tiers:
  - plugins: [{name: proportion}, {name: binpack}]
";

/// The exit code, standard output and standard error of `command` on a file named `f`.
pub(crate) fn run(command: &str, text: &str) -> (Option<i32>, String, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("f"), text).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_bayplan"))
        .current_dir(&folder)
        .args([command, "f"])
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn convert_prints_native_toml_and_keeps_warnings_apart() {
    let imported = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n\
        enableProfiling: true\npodMaxBackoffSeconds: 90\nprofiles: [{schedulerName: a}]";
    let (code, toml, said) = run("convert", imported);
    assert_eq!(
        (code, toml.as_str()),
        (
            Some(0),
            "pack-gpus = false\nmax-backoff = \"1m30s\"\n\n[reservations]\nenabled = false\n\n[gangs]\nfrom-owners = false\n\n[profiles.a]\n"
        )
    );
    assert!(said.starts_with("warning: f:3: enableProfiling: this has no effect"), "{said}");
    assert_eq!(
        run("validate", &toml),
        (Some(0), "The configuration is valid.\nprofiles: a\n".into(), String::new())
    );
}

#[test]
fn yunikorn_and_volcano_files_validate_and_convert_to_files_that_need_no_warning() {
    for (imported, setting, warning) in [
        (YUNIKORN, "[queues.batch]\nguaranteed = { cpu = 2 }\nmax = { cpu = 3 }\n", None),
        (VOLCANO, "declared-shares = \"weight\"\n", Some("shuffle")),
    ] {
        let (code, printed, said) = run("validate", imported);
        assert!(code == Some(0) && printed.starts_with("The configuration is valid.\n"), "{said}");
        assert!(
            warning.map_or(said.is_empty(), |word| said.starts_with("warning: f:2: ") && said.contains(word)),
            "{said}"
        );

        let (code, toml, _) = run("convert", imported);
        assert!(code == Some(0) && toml.contains(setting), "{toml}");
        assert_eq!(run("convert", &toml), (Some(0), toml, String::new()));
    }
}

#[test]
fn a_file_that_yunikorn_or_volcano_would_refuse_is_refused_with_its_cause() {
    for (text, causes) in [
        (YUNIKORN.replace("guaranteed: {vcore: 2}", "guaranteed: {vcore: 9}"), ["f:16: ", "guaranteed"]),
        (VOLCANO.replace("name: binpack", "name: [binpack]"), ["f:4: ", "expected text"]),
    ] {
        for command in ["validate", "convert"] {
            let (code, printed, said) = run(command, &text);
            assert_eq!((code, printed.as_str()), (Some(2), ""));
            assert!(causes.iter().all(|cause| said.contains(cause)), "{said}");
        }
    }
}

#[test]
fn validate_warns_of_a_booking_that_has_ended() {
    let booking = |year| {
        format!("[bookings.a]\nnodes = 1\nfrom = {year}-01-06T08:00:00Z\nuntil = {year}-01-06T12:00:00Z\n")
    };
    let (code, _, said) = run("validate", &booking(2020));
    assert!(
        code == Some(0) && said.starts_with("warning: f:1: bookings.a: this booking ended at 2020"),
        "{said}"
    );
    assert_eq!(run("validate", &booking(9000)).2, "");
    assert_eq!(run("convert", &booking(2020)), (Some(0), booking(2020), String::new()));
}

#[test]
fn mistakes_are_listed_together_with_exit_code_2() {
    for command in ["validate", "convert"] {
        let (code, printed, said) = run(command, "paralelism = 1\nprofiles.a.enable = ['DefaultBindr']");
        assert_eq!((code, printed.as_str()), (Some(2), ""));
        assert!(said.contains("\nf:1: paralelism") && said.contains("did you mean DefaultBinder?"), "{said}");
    }
}
