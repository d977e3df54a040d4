//! Child processes, their ports, and waiting for them.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::Error;

/// How long any test waits for a condition. Only a failing test waits this long, so it allows for a very busy machine.
pub const WAIT_TIMEOUT: Duration = Duration::from_mins(10);

/// How often [`wait_until`] probes: soon enough to add little to a test, without loading the server that it asks.
const PROBE_INTERVAL: Duration = Duration::from_millis(50);

/// A child process that writes to a log file and is killed on drop.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command`, replacing the file `log` with its output.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self, Error> {
        let name = Path::new(command.get_program()).display().to_string();
        let (stdout, stderr) = File::create(log)
            .and_then(|file| Ok((file.try_clone()?, file)))
            .map_err(Error::io(format!("create {}", log.display())))?;
        let child = command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn();
        let child = child.map_err(Error::io(format!("start {name}")))?;
        Ok(Self { name, child, log: log.to_owned() })
    }

    /// Its process ID.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has written so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Fails, with the end of the log, if the process has exited.
    pub fn check_running(&mut self) -> Result<(), Error> {
        match self.child.try_wait().map_err(Error::io(format!("wait for {}", self.name)))? {
            None => Ok(()),
            Some(status) => Err(self.failure(format!("ended ({status})"))),
        }
    }

    /// Waits until `ready` holds. Fails as soon as the process exits, or after `timeout`.
    pub fn wait_ready(&mut self, timeout: Duration, mut ready: impl FnMut() -> bool) -> Result<(), Error> {
        wait_until(timeout, || match self.check_running() {
            Ok(()) => ready().then_some(Ok(())),
            ended => Some(ended),
        })
        .unwrap_or_else(|| Err(self.failure(format!("was not ready after {timeout:?}"))))
    }

    fn failure(&self, outcome: String) -> Error {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let log = lines[lines.len().saturating_sub(20)..].join("\n");
        Error::NotRunning { program: self.name.clone(), outcome, log }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the child is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Distinct loopback ports that are free now. Another process may take one before it is used.
pub fn free_ports<const N: usize>() -> Result<[u16; N], Error> {
    let mut ports = [0; N];
    let mut held = Vec::new();
    for port in &mut ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(Error::io("find a free port"))?;
        *port = listener.local_addr().map_err(Error::io("find a free port"))?.port();
        held.push(listener);
    }
    Ok(ports)
}

/// Calls `probe` until it returns something; `None` once `timeout` has passed.
#[must_use = "`None` means that the wait timed out"]
pub fn wait_until<T>(timeout: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = probe();
        if found.is_some() || start.elapsed() >= timeout {
            return found;
        }
        thread::sleep(PROBE_INTERVAL);
    }
}
