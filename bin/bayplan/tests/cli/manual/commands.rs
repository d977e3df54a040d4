//! Every command in the manual is run as it is written, against the cluster of `cargo xtask cluster`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};
use xtask::manual::{Page, repository};
use xtask::{Playground, Process, Programs, Tool, free_ports, wait_until};

/// How the commands begin that are not run here.
const ELSEWHERE: [&str; 6] = [
    // Each example's own tests run these.
    "cargo run --package ",
    // These build everything, and have this test among what they run, or are tried by `cargo xtask package`.
    "cargo xtask ",
    "cargo install ",
    // These need a container engine or a kubelet.
    "docker ",
    "kubectl --namespace bayplan-system logs ",
    "kubectl --namespace bayplan-system port-forward ",
];

/// The files that the commands take for the reader's own.
const FILES: [(&str, &str); 7] = [
    ("nodes.yaml", "pools/nodes.yaml"),
    ("manifests/all.yaml", "pools/workloads.yaml"),
    ("pods.yaml", "topology/workloads.yaml"),
    ("job.yaml", "topology/workloads.yaml"),
    ("my-chart/templates/all.yaml", "topology/workloads.yaml"),
    ("now.toml", "teams/bayplan.toml"),
    ("new.toml", "pools/bayplan.toml"),
];

/// A reader's terminal, in a folder that has the repository's examples and chart.
struct Terminal {
    home: PathBuf,
    /// That of the first run's daemon, in place of 9080.
    port: u16,
}

#[test]
fn every_command_works() {
    let Some(helm) = Tool::Helm.find_or_skip().filter(|_| Tool::ControllerManager.find_or_skip().is_some())
    else {
        return;
    };
    let playground = Playground::start(&Programs::find_or_install().unwrap()).unwrap();
    (0..Playground::NODES).for_each(|index| playground.add_node(index).unwrap());
    let (terminal, api) = (Terminal::new(&playground, &helm), playground.plane.client());
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until(xtask::WAIT_TIMEOUT * 5, || api.reap().ok().filter(|_| is_done.load(Relaxed)))
        });
        let outcome = scope.spawn(|| read_through(&terminal, &playground)).join();
        is_done.store(true, Relaxed);
        outcome.unwrap();
    });
}

fn read_through(terminal: &Terminal, playground: &Playground) {
    let mut pages = Page::all();
    // The others take a daemon and a release for granted.
    pages.sort_by_key(|page| ["first-run.md", "operations.md"].map(|name| !page.path.ends_with(name)));
    let (first_run, mut printed) = (pages[0].commands(), String::new());
    let mut daemon = first_run
        .iter()
        .fold(None, |daemon, line| terminal.run(line, terminal.port, &mut printed).or(daemon));
    // The cluster may not have settled by the time of its last question.
    let has_shown_all = wait_until(xtask::WAIT_TIMEOUT, || {
        printed.clear();
        terminal.run(first_run.last()?, 0, &mut printed);
        pages[0].blocks("text").all(|shown| printed.contains(shown)).then_some(())
    });
    assert!(has_shown_all.is_some(), "the first run ends with\n{printed}");

    add_other_installations(playground);
    for line in pages[1..].iter().flat_map(Page::commands) {
        terminal.run(&line, free_ports::<1>().unwrap()[0], &mut printed);
    }
    for example in ["pools", "spark", "topology"] {
        terminal.run(
            &format!("kubectl apply -f examples/manifests/{example}/workloads.yaml"),
            0,
            &mut printed,
        );
    }
    daemon.as_mut().unwrap().check_running().unwrap();
}

/// What YuniKorn, Volcano and a running release would have in the cluster.
fn add_other_installations(playground: &Playground) {
    let create = |version: &str, kind: &str, metadata: Value, data: Value| {
        let object = json!({"apiVersion": version, "kind": kind, "metadata": metadata, "data": data});
        playground.plane.client().create(&object).unwrap();
    };
    for name in ["yunikorn", "volcano-system", "bayplan-system"] {
        create("v1", "Namespace", json!({"name": name}), Value::Null);
    }
    create(
        "coordination.k8s.io/v1",
        "Lease",
        json!({"namespace": "bayplan-system", "name": "bayplan"}),
        Value::Null,
    );
    for (page, namespace, name, key) in [
        ("yunikorn.md", "yunikorn", "yunikorn-configs", "queues.yaml"),
        ("volcano.md", "volcano-system", "volcano-scheduler-configmap", "volcano-scheduler.conf"),
    ] {
        let page = Page::read(repository().join("docs").join(page));
        let data = json!({key: page.blocks("yaml").next()});
        create("v1", "ConfigMap", json!({"namespace": namespace, "name": name}), data);
    }
}

impl Terminal {
    fn new(playground: &Playground, helm: &Path) -> Self {
        let home = playground.plane.dir().join("home");
        let place = |name: &str| {
            fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
            home.join(name)
        };
        for (name, example) in FILES {
            fs::copy(repository().join("examples/manifests").join(example), place(name)).unwrap();
        }
        fs::write(place("my-chart/Chart.yaml"), "{apiVersion: v2, name: mine, version: 1.0.0}").unwrap();
        fs::write(place("target/cluster.env"), playground.environment()).unwrap();
        symlink(playground.plane.kubeconfig(), place(".kube/config")).unwrap();
        symlink(env!("CARGO_BIN_EXE_bayplan"), place(".local/bin/bayplan")).unwrap();
        symlink(helm, place(".local/bin/helm")).unwrap();
        for folder in ["bin", "examples"] {
            symlink(repository().join(folder), place(folder)).unwrap();
        }
        Self { home, port: free_ports::<1>().unwrap()[0] }
    }

    /// Runs a line to its successful end. One that serves gets `port`, and is returned once it is ready.
    fn run(&self, line: &str, port: u16, printed: &mut String) -> Option<Process> {
        if ELSEWHERE.iter().any(|start| line.starts_with(start)) {
            return None;
        }
        let mut line = (line.replace("cargo run --release --", "bayplan"))
            .replace("REPOSITORY", "example.invalid/bayplan")
            // The first run's daemon stands in for the chart's, and on loopback serves plain HTTP.
            .replace("https://localhost:9080", "http://localhost:9080")
            .replace(":9080", &format!(":{}", self.port));
        if line.starts_with("kubectl wait") {
            line = format!("{line} --timeout={}s", xtask::WAIT_TIMEOUT.as_secs());
        } else if line.starts_with("kubectl bayplan") {
            // The way through the API server's proxy needs a pod, and is among the chart's tests.
            line = format!("{line} --server http://127.0.0.1:{}", self.port);
        }
        if line.starts_with("bayplan run") || line.contains("--serve ") || line.ends_with("--serve") {
            let mut shell =
                self.shell(&format!("exec {} --listen 127.0.0.1:{port}", line.trim_end_matches('&')));
            let mut server = Process::spawn(&mut shell, &self.home.join(format!("{port}.log"))).unwrap();
            let probe =
                || self.shell(&format!("curl --fail http://127.0.0.1:{port}/readyz")).output().unwrap();
            server.wait_ready(xtask::WAIT_TIMEOUT, || probe().status.success()).unwrap();
            return Some(server);
        }
        let output = self.shell(&line).output().unwrap();
        // The exit code of a command within another's argument is lost, and its complaint is not.
        let has_complained = String::from_utf8_lossy(&output.stderr).to_lowercase().contains("error");
        assert!(output.status.success() && !has_complained, "{line}\n{output:?}");
        printed.push_str(&String::from_utf8_lossy(&output.stdout));
        None
    }

    fn shell(&self, line: &str) -> Command {
        let path = format!("{}/.local/bin:{}", self.home.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("bash");
        command.env_clear().env("HOME", &self.home).env("PATH", path).current_dir(&self.home);
        command.args(["-eo", "pipefail", "-c", &format!(". target/cluster.env; {line}")]);
        command
    }
}
