//! `bayplan validate` and `bayplan convert`.

use std::process::Command;

/// The exit code, standard output and standard error of `command` on a file named `f`.
fn run(command: &str, text: &str) -> (Option<i32>, String, String) {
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
    assert_eq!((code, toml.as_str()), (Some(0), "max-backoff = \"1m30s\"\n\n[profiles.a]\n"));
    assert!(said.starts_with("warning: f:3: enableProfiling: this has no effect"), "{said}");
    assert_eq!(
        run("validate", &toml),
        (Some(0), "The configuration is valid.\nprofiles: a\n".into(), String::new())
    );
}

#[test]
fn mistakes_are_listed_together_with_exit_code_2() {
    for command in ["validate", "convert"] {
        let (code, printed, said) = run(command, "paralelism = 1\nprofiles.a.enable = ['DefaultBindr']");
        assert_eq!((code, printed.as_str()), (Some(2), ""));
        assert!(said.contains("\nf:1: paralelism") && said.contains("did you mean DefaultBinder?"), "{said}");
    }
}
