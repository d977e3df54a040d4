//! A scheduler's process, and what it has used.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xtask::{Client, ControlPlane, Process, Tool, free_ports};

use crate::objects::Object;
use crate::subprocess;

/// A scheduler that races.
pub(super) enum Scheduler {
    Bayplan(PathBuf),
    Kube,
}

impl Scheduler {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Bayplan(_) => "Bayplan",
            Self::Kube => "kube-scheduler",
        }
    }

    /// Has `pod` ask for this scheduler. Bayplan keeps its own name, since under kube-scheduler's it does not pack GPUs.
    pub(super) fn own(&self, pod: Value) -> Value {
        match self {
            Self::Bayplan(_) => pod.with("spec.schedulerName", "bayplan"),
            Self::Kube => pod,
        }
    }

    /// Only Bayplan reads `queues`, as its configuration file.
    pub(super) fn start(&self, plane: &ControlPlane, queues: Option<&str>) -> Result<Runner> {
        match self {
            Self::Bayplan(binary) => Runner::bayplan(plane, binary, queues),
            Self::Kube => Runner::kube_scheduler(plane),
        }
    }
}

pub(super) struct Runner {
    process: Process,
    pub(super) client: Client,
}

impl Runner {
    /// With its client's rate limit lifted, and otherwise as it comes.
    fn kube_scheduler(plane: &ControlPlane) -> Result<Self> {
        let ([port], file) = (free_ports()?, plane.dir().join("kube-scheduler.json"));
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": plane.kubeconfig(), "qps": 10_000, "burst": 10_000},
            "leaderElection": {"leaderElect": false},
        });
        fs::write(&file, config.to_string())?;
        let mut command = Command::new(Tool::Scheduler.find_or_install()?);
        command.arg("--config").arg(file).args(plane.serving_flags()).arg(format!("--secure-port={port}"));
        command.args([
            "--bind-address=127.0.0.1",
            "--authorization-always-allow-paths=/metrics,/healthz,/readyz",
        ]);
        Self::start(plane, &mut command, &format!("https://127.0.0.1:{port}"))
    }

    /// With its default settings, and so with every feature on.
    fn bayplan(plane: &ControlPlane, binary: &Path, queues: Option<&str>) -> Result<Self> {
        let ([port], mut command) = (free_ports()?, Command::new(binary));
        command.args(["run", "--leader-elect=false", "--kubeconfig"]);
        command.arg(plane.kubeconfig()).arg(format!("--listen=127.0.0.1:{port}"));
        if let Some(queues) = queues {
            let file = plane.dir().join("queues.toml");
            fs::write(&file, queues)?;
            command.arg("--config").arg(file);
        }
        Self::start(plane, &mut command, &format!("http://127.0.0.1:{port}"))
    }

    fn start(plane: &ControlPlane, command: &mut Command, url: &str) -> Result<Self> {
        let mut process = Process::spawn(command, &plane.dir().join("scheduler.log"))?;
        let client = plane.client().connecting_to(url);
        process.wait_ready(Duration::from_mins(1), || client.get("/healthz").is_ok())?;
        Ok(Self { process, client })
    }

    /// Waits until it has read the cluster.
    pub(super) fn await_sync(&mut self) -> Result<()> {
        Ok(self.process.wait_ready(Duration::from_mins(1), || self.client.get("/readyz").is_ok())?)
    }

    pub(super) fn cpu_seconds(&self) -> Result<f64> {
        subprocess::cpu_seconds(self.process.id())
    }

    pub(super) fn peak_mib(&self) -> Result<f64> {
        subprocess::peak_mib(self.process.id())
    }

    /// The mean, by its own metrics.
    pub(super) fn decision_seconds(&self) -> Result<f64> {
        let metrics = self.client.get("/metrics")?;
        let [sum, count] = ["sum", "count"].map(|part| {
            let name = format!("scheduler_scheduling_algorithm_duration_seconds_{part} ");
            metrics.as_str()?.lines().find_map(|line| line.strip_prefix(&name)?.parse::<f64>().ok())
        });
        sum.zip(count).map(|(sum, count)| sum / count).context("the scheduler does not report its decisions")
    }
}
