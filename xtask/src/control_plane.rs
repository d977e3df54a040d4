use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::json;
use tempfile::TempDir;

use crate::credentials::Credentials;
use crate::skip::or_skip;
use crate::{Client, Error, Process, Programs, Unavailable, free_ports};

const PORT_ATTEMPTS: usize = 5;
/// Has etcd tell each watch its revision five times a second, under the setting's old name and its new.
const FREQUENT_PROGRESS: &[(&str, &str)] = &[
    ("ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL", "200ms"),
    ("ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL", "200ms"),
];

/// A running etcd and kube-apiserver. Dropping it kills both and removes their files.
#[derive(Debug)]
pub struct ControlPlane {
    // Fields drop in this order: the processes go before their directory.
    api_server: Option<Process>,
    etcd: Process,
    dir: TempDir,
    programs: Programs,
    client: Client,
    kubeconfig: PathBuf,
    etcd_port: u16,
    port: u16,
    flags: Vec<String>,
}

impl ControlPlane {
    /// Starts a control plane for a test. Where its programs cannot be had, says so and returns `None`.
    ///
    /// # Panics
    ///
    /// If the programs do not start, or cannot be had while `CI` is set.
    pub fn start_or_skip() -> Option<Self> {
        Self::start_with_or_skip(&[])
    }

    /// The same, with more `flags` for the API server.
    ///
    /// # Panics
    ///
    /// As [`Self::start_or_skip`] does.
    pub fn start_with_or_skip(flags: &[String]) -> Option<Self> {
        static PROGRAMS: LazyLock<Result<Programs, Unavailable>> = LazyLock::new(Programs::find_or_install);
        let programs = or_skip(PROGRAMS.clone())?;
        let started = retry_while_port_taken(|| Self::start_on(&programs, free_ports()?, flags, &[]));
        Some(started.unwrap_or_else(|error| panic!("{error}")))
    }

    /// Starts a control plane on free loopback ports, and waits until it is ready.
    pub fn start(programs: &Programs) -> Result<Self, Error> {
        retry_while_port_taken(|| Self::start_on(programs, free_ports()?, &[], &[]))
    }

    /// The same, but a quiet resource's bookmarks keep up with the store. An API server asks a current etcd for that
    /// when it needs to, and cannot ask the release that conda-forge has.
    pub fn start_with_current_bookmarks(programs: &Programs) -> Result<Self, Error> {
        retry_while_port_taken(|| Self::start_on(programs, free_ports()?, &[], FREQUENT_PROGRESS))
    }

    /// A client with an administrator's rights.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The path of an administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    fn write_kubeconfig(&self, token: &str) -> Result<PathBuf, Error> {
        let authority = self.dir().join(Credentials::CERTIFICATE);
        let cluster =
            json!({"server": self.client.url(), "certificate-authority": authority.to_string_lossy()});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "bayplan",
            "clusters": [{"name": "bayplan", "cluster": cluster}],
            "users": [{"name": "bayplan", "user": {"token": token}}],
            "contexts": [{"name": "bayplan", "context": {"cluster": "bayplan", "user": "bayplan"}}],
        });
        let path = self.dir().join("kubeconfig");
        fs::write(&path, format!("{kubeconfig:#}\n"))
            .map_err(Error::io(format!("write {}", path.display())))?;
        Ok(path)
    }

    /// The flags that have another Kubernetes program serve with a certificate that [`Self::client`] trusts.
    pub fn serving_flags(&self) -> [OsString; 2] {
        [("--tls-cert-file", Credentials::CERTIFICATE), ("--tls-private-key-file", Credentials::KEY)]
            .map(|(flag, name)| path_flag(flag, &self.dir().join(name)))
    }

    /// Starts `kube-controller-manager` with the `controllers` that are named, with commas between them.
    pub fn start_controllers(&self, program: &Path, controllers: &str) -> Result<Process, Error> {
        let mut command = Command::new(program);
        command.env_clear().arg("--kubeconfig").arg(self.kubeconfig());
        command.args(["--secure-port=0", "--leader-elect=false", "--controllers", controllers]);
        Process::spawn(&mut command, &self.dir().join("controllers.log"))
    }

    /// The private directory with the logs and keys. A test may put its own files there.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The programs in use, and their optional companions.
    pub fn programs(&self) -> &Programs {
        &self.programs
    }

    /// The process IDs of etcd and, while it runs, of the API server.
    pub fn process_ids(&self) -> impl Iterator<Item = u32> {
        self.api_server.iter().chain([&self.etcd]).map(Process::id)
    }

    /// Fails if etcd or the API server has exited by itself.
    pub fn check_running(&mut self) -> Result<(), Error> {
        self.etcd.check_running()?;
        self.api_server.as_mut().map_or(Ok(()), Process::check_running)
    }

    /// Kills the API server without warning. Its objects stay in etcd.
    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    /// Kills the API server if it runs, starts it at the same address, and waits until it is ready.
    pub fn restart_api_server(&mut self) -> Result<(), Error> {
        self.kill_api_server();
        retry_while_port_taken(|| self.start_api_server())
    }

    fn start_on(
        programs: &Programs,
        [etcd_port, peer_port, port]: [u16; 3],
        flags: &[String],
        etcd_settings: &[(&str, &str)],
    ) -> Result<Self, Error> {
        let dir = private_dir()?;
        let credentials = Credentials::generate()?;
        credentials.write(dir.path())?;
        let mut plane = Self {
            api_server: None,
            etcd: start_etcd(&programs.etcd, dir.path(), etcd_port, peer_port, etcd_settings)?,
            dir,
            programs: programs.clone(),
            client: Client::new(port, credentials.serving.cert.der(), credentials.token.clone()),
            kubeconfig: PathBuf::new(),
            etcd_port,
            port,
            flags: flags.to_vec(),
        };
        plane.kubeconfig = plane.write_kubeconfig(&credentials.token)?;
        plane.start_api_server()?;
        Ok(plane)
    }

    fn start_api_server(&mut self) -> Result<(), Error> {
        let file = |flag: &str, name: &str| path_flag(flag, &self.dir().join(name));
        let mut command = Command::new(&self.programs.api_server);
        command
            .arg(format!("--etcd-servers=http://127.0.0.1:{}", self.etcd_port))
            // Should another control plane's etcd have won the port, leave its objects alone.
            .arg(format!("--etcd-prefix=/registry-{}", self.port))
            .arg(format!("--secure-port={}", self.port))
            .args(self.serving_flags())
.args([
                file("--token-auth-file", Credentials::TOKENS),
                file("--service-account-key-file", Credentials::SERVICE_ACCOUNT_PUBLIC_KEY),
                file("--service-account-signing-key-file", Credentials::SERVICE_ACCOUNT_KEY),
            ])
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--authorization-mode=RBAC",
                "--service-account-issuer=https://bayplan.invalid",
                "--service-cluster-ip-range=10.96.0.0/16",
                // These wait for controllers that do not run here.
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
            ])
            .args(&self.flags);
        let mut server = Process::spawn(&mut command, &self.dir().join("kube-apiserver.log"))?;
        let answers = |path| self.client.get(path).is_ok();
        // If etcd is gone there is nothing to wait for, and its failure is the one to report.
        let ready = server.wait_ready(crate::WAIT_TIMEOUT, || {
            self.etcd.check_running().is_err()
                || (answers("/readyz") && answers("/api/v1/namespaces/default"))
        });
        self.etcd.check_running().and(ready)?;
        self.api_server = Some(server);
        Ok(())
    }
}

fn start_etcd(
    program: &Path,
    dir: &Path,
    port: u16,
    peer_port: u16,
    settings: &[(&str, &str)],
) -> Result<Process, Error> {
    let [clients, peers] = [port, peer_port].map(|port| format!("http://127.0.0.1:{port}"));
    let mut command = Command::new(program);
    // etcd refuses to start if a variable repeats a flag.
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("ETCD_")) {
        command.env_remove(name);
    }
    command.envs(settings.iter().copied());
    // The data is thrown away. Unlike the flag, this variable is harmless to versions that lack it.
    command.env("ETCD_UNSAFE_NO_FSYNC", "true").arg(path_flag("--data-dir", &dir.join("etcd"))).args([
        format!("--listen-client-urls={clients}"),
        format!("--advertise-client-urls={clients}"),
        format!("--listen-peer-urls={peers}"),
        format!("--initial-advertise-peer-urls={peers}"),
        format!("--initial-cluster=default={peers}"),
    ]);
    let mut etcd = Process::spawn(&mut command, &dir.join("etcd.log"))?;
    etcd.wait_ready(crate::WAIT_TIMEOUT, || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok())?;
    Ok(etcd)
}

fn private_dir() -> Result<TempDir, Error> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("bayplan-").tempdir().map_err(Error::io("create a temporary directory"))
}

fn path_flag(flag: &str, path: &Path) -> OsString {
    let mut argument = OsString::from(format!("{flag}="));
    argument.push(path);
    argument
}

fn retry_while_port_taken<T>(mut start: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
    for _ in 1..PORT_ATTEMPTS {
        match start() {
            Err(error) if error.is_port_taken() => thread::sleep(Duration::from_millis(200)),
            outcome => return outcome,
        }
    }
    start()
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::report_skipped;

    #[test]
    fn a_start_that_loses_its_port_is_tried_again() {
        let programs = match Programs::find_or_install() {
            Ok(programs) => programs,
            Err(why) => return report_skipped("the test of a lost port", &why).unwrap(),
        };
        let rival = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let mut attempts = 0;
        let plane = retry_while_port_taken(|| {
            let mut ports = free_ports()?;
            // First etcd's client port is taken, then its peer port.
            if attempts < 2 {
                ports[attempts] = rival.local_addr().unwrap().port();
            }
            attempts += 1;
            ControlPlane::start_on(&programs, ports, &[], &[])
        });
        assert_eq!(plane.unwrap().client().get("/readyz").unwrap(), "ok");
        assert!(attempts >= 3);
    }
}
