//! A scheduler's process, and what it has used.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use xtask::{Client, ControlPlane, Process, Tool, free_ports};

pub(super) struct Runner {
    process: Process,
    pub(super) client: Client,
}

impl Runner {
    /// With its client's rate limit lifted, and otherwise as it comes.
    pub(super) fn kube_scheduler(plane: &ControlPlane) -> Result<Self> {
        let ([port], file) = (free_ports()?, plane.dir().join("kube-scheduler.json"));
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": plane.kubeconfig(), "qps": 10_000, "burst": 10_000},
            "leaderElection": {"leaderElect": false},
        });
        fs::write(&file, config.to_string())?;
        let mut command = Command::new(Tool::Scheduler.find_or_install()?);
        command.arg("--config").arg(file).args(plane.serving_flags()).arg(format!("--secure-port={port}"));
        command.args(["--bind-address=127.0.0.1", "--authorization-always-allow-paths=/metrics,/healthz"]);
        Self::start(plane, &mut command, &format!("https://127.0.0.1:{port}"))
    }

    pub(super) fn bayplan(plane: &ControlPlane, binary: &Path) -> Result<Self> {
        let ([port], mut command) = (free_ports()?, Command::new(binary));
        command.args(["run", "--scheduler-name=default-scheduler", "--leader-elect=false", "--kubeconfig"]);
        command.arg(plane.kubeconfig()).arg(format!("--listen=127.0.0.1:{port}"));
        Self::start(plane, &mut command, &format!("http://127.0.0.1:{port}"))
    }

    fn start(plane: &ControlPlane, command: &mut Command, url: &str) -> Result<Self> {
        let mut process = Process::spawn(command, &plane.dir().join("scheduler.log"))?;
        let client = plane.client().connecting_to(url);
        process.wait_ready(Duration::from_mins(1), || client.get("/healthz").is_ok())?;
        Ok(Self { process, client })
    }

    pub(super) fn cpu_seconds(&self) -> Result<f64> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.process.id()))?;
        let after_name = stat.rsplit(')').next().unwrap_or_default();
        let user_and_system = after_name.split_whitespace().skip(11).take(2).map(str::parse::<f64>);
        Ok(user_and_system.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    }

    pub(super) fn peak_mib(&self) -> Result<f64> {
        crate::subprocess::peak_mib(self.process.id())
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
