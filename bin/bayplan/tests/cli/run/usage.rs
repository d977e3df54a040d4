//! How the daemon starts, or does not, with no cluster behind it.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::fixture::{Daemon, bayplan_run, eventually};

/// Writes a kubeconfig that points at `listener`.
fn kubeconfig(dir: &Path, listener: &TcpListener) -> PathBuf {
    let config = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {
            "server": format!("https://{}", listener.local_addr().unwrap()),
            "insecure-skip-tls-verify": true,
        }}],
    });
    let path = dir.join("kubeconfig");
    fs::write(&path, config.to_string()).unwrap();
    path
}

#[test]
fn bad_input_is_refused_before_the_port_is_bound() {
    let (dir, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    kubeconfig(dir.path(), &taken);
    fs::write(dir.path().join("broken"), "clusters: 7").unwrap();
    for (flags, code, advice) in [
        ("--kubeconfig=missing", 2, "cannot use the kubeconfig missing"),
        ("--kubeconfig=broken", 2, "cannot use the kubeconfig broken"),
        ("--kubeconfig=kubeconfig --config=missing.toml", 2, "missing.toml"),
        ("--kubeconfig=kubeconfig --node-selector=a:b,c", 2, "write key:value"),
        ("--kubeconfig=kubeconfig --scheduler-name=a/b", 2, "lower-case letters"),
        ("--kubeconfig=kubeconfig --leader-elect=maybe", 2, "true, false"),
        ("--kubeconfig=kubeconfig", 1, "choose another address with --listen"),
    ] {
        let mut command = bayplan_run(dir.path());
        command
            .current_dir(&dir)
            .args(flags.split(' '))
            .arg(format!("--listen={}", taken.local_addr().unwrap()));
        let output = command.output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(code) && said.contains(advice), "{flags}: {said}");
    }
}

#[test]
fn the_arguments_of_a_volcano_deployment_are_taken_with_one_warning() {
    let (dir, server) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    fs::write(dir.path().join("scheduler.conf"), "actions: allocate\ntiers: [{plugins: [{name: gang}]}]")
        .unwrap();
    let flags = "--logtostderr --alsologtostderr=false --stderrthreshold INFO --log_dir=/none --log_file=none \
        --log-flush-frequency=5s --vmodule=cache=4 --scheduler-conf=scheduler.conf --enable-healthz=true \
        --enable-metrics=true --leader-elect-resource-namespace=volcano-system --kube-api-qps=2000 \
        --kube-api-burst=2000 --schedule-period=1s --node-worker-threads=20 -v 2 --v=4 -v=3 --leader-elect 2>&1 \
        --default-queue=batch --feature-gates=A=true,B=false --percentage-nodes-to-find -1 --enable-pprof=true \
        --plugins-dir=/none --ignored-provisioners=a,b --scheduler-sharding-mode=none --scheduler-sharding-name=a \
        --priority-class --csi-storage=false --leader-elect-lease-duration=1m --leader-elect-renew-deadline=20s \
        --leader-elect-retry-period=500ms --leader-elect-resource-lock=leases --leader-elect-resource-name=volcano \
        --healthz-address=:11251 --ca-cert-file=none --resync-period=0 --minimum-feasible-nodes=100 \
        --minimum-percentage-nodes-to-find=5 --cache-dumper=false --cache-dump-dir=/none --gate-removal-worker-num=5 \
        --resource-sync-timeout=60s --disable-default-scheduler-config --log-file-max-size=1 --skip-headers";
    let mut command = bayplan_run(dir.path());
    command.current_dir(&dir).arg("--kubeconfig").arg(kubeconfig(dir.path(), &server));
    command.args(flags.split_whitespace());
    let log = Daemon::spawn(command, dir.path()).log();
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("have no effect")).collect();
    assert!(
        matches!(warnings[..], [only] if only.contains("--logtostderr") && only.contains("--vmodule")),
        "{log}"
    );
    assert!(log.contains("answers to volcano"), "{log}");

    let help = String::from_utf8(bayplan_run(dir.path()).arg("--help").output().unwrap().stdout).unwrap();
    assert!(help.contains("scheduler-conf") && !help.contains("logtostderr"), "{help}");
}

#[test]
fn volcanos_flags_say_where_the_cluster_is_and_where_to_listen() {
    let (dir, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, other) = (taken.local_addr().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let command = || {
        let mut command = bayplan_run(dir.path());
        command.arg("--kubeconfig").arg(kubeconfig(dir.path(), &other));
        command.args([format!("--master=https://{address}"), format!("--listen-address={address}")]);
        command
    };
    let said = String::from_utf8(command().output().unwrap().stderr).unwrap();
    assert!(said.contains(&format!("cannot listen on {address}")), "{said}");

    let daemon = Daemon::spawn(command(), dir.path());
    daemon.logs("--listen-address has no effect beside --listen");
    daemon.logs(&format!("answers to bayplan at https://{address}"));
    let version = String::from_utf8(command().arg("--version").output().unwrap().stdout).unwrap();
    assert!(version.contains(env!("CARGO_PKG_VERSION")), "{version}");
}

#[test]
fn the_pods_own_cluster_is_tried_only_where_there_is_no_kubeconfig() {
    let (home, server) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = server.local_addr().unwrap();
    let complaint = |kubeconfig: &str| {
        let mut command = bayplan_run(home.path());
        // The port is taken, so a daemon that does find a cluster ends before it sends anything.
        command.current_dir(&home).arg(format!("--listen={address}")).env("KUBECONFIG", kubeconfig);
        command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
        command.env("KUBERNETES_SERVICE_PORT", address.port().to_string());
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    // Which of the two it is depends on whether this test runs in a pod.
    let said = complaint("");
    let lacks_account =
        said.contains("found no cluster") && said.contains("failed to read the default namespace");
    assert!(lacks_account || said.contains("cannot listen on"), "{said}");

    let said = complaint("missing");
    assert!(said.contains("cannot use the kubeconfig missing"), "{said}");
    fs::create_dir(home.path().join(".kube")).unwrap();
    fs::write(home.path().join(".kube/config"), "clusters: 7").unwrap();
    let said = complaint("");
    assert!(said.contains("cannot use the kubeconfig") && said.contains(".kube/config"), "{said}");
}

#[test]
fn a_server_that_hangs_up_is_tried_again_by_a_daemon_that_is_alive_but_not_ready() {
    let (dir, server) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    server.set_nonblocking(true).unwrap();
    let mut command = bayplan_run(dir.path());
    command.arg("--kubeconfig").arg(kubeconfig(dir.path(), &server));
    let mut daemon = Daemon::spawn(command, dir.path());

    // More than one round of the lease and all the watches.
    (0..20).for_each(|_| drop(eventually("another try", || server.accept().ok())));
    daemon.logs("cannot take the lease default/bayplan, and will try again");
    daemon.logs("cannot read pods from the API server, and will try again");
    assert!(daemon.get("/healthz").is_some() && daemon.get("/readyz").is_none());
    daemon.signal("TERM");
    assert_eq!(daemon.exit_code(), Some(0));
}
