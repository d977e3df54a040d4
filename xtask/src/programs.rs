//! Finding or installing etcd and the Kubernetes programs.

use std::env;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::skip::announce;

const KUBERNETES_VERSION: &str = "1.34.3";
const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];
/// Written last, so that an interrupted installation is not taken for a whole one.
const COMPLETE: &str = ".complete";

/// Where the control plane's programs are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Programs {
    /// `etcd`.
    pub etcd: PathBuf,
    /// `kube-apiserver`.
    pub api_server: PathBuf,
    /// `kubectl`, if there is one.
    pub kubectl: Option<PathBuf>,
}

/// The programs are not there and could not be installed.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "etcd and kube-apiserver are not both on the PATH, and {0}.\n\
     Put them on the PATH, or have micromamba, mamba or conda there to install them from conda-forge.\n\
     To get micromamba: `brew install micromamba`, or see\n\
     https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
)]
pub struct Unavailable(String);

impl Programs {
    /// The programs on the `PATH`, else those under `~/.cache/bayplan`, installed there on first use.
    pub fn find_or_install() -> Result<Self, Unavailable> {
        let path: Vec<_> = env::var_os("PATH").iter().flat_map(env::split_paths).collect();
        if let Some(programs) = Self::find(&path) {
            return Ok(programs);
        }
        let cache =
            cache_dir().ok_or_else(|| Unavailable("there is no home directory to install into".into()))?;
        let prefix = cache.join(format!("kubernetes-{KUBERNETES_VERSION}"));
        if !prefix.join(COMPLETE).exists() {
            let installer = INSTALLERS.iter().find_map(|name| find_program(&path, name));
            let installer =
                installer.ok_or_else(|| Unavailable("there is nothing to install them with".into()))?;
            install(&installer, &cache, &prefix).map_err(|error| {
                Unavailable(format!("installing them into {} failed: {error}", prefix.display()))
            })?;
        }
        Self::find(&[prefix.join("bin")]).ok_or_else(|| {
            Unavailable(format!("{} lacks them; delete it to install afresh", prefix.display()))
        })
    }

    fn find(dirs: &[PathBuf]) -> Option<Self> {
        Some(Self {
            etcd: find_program(dirs, "etcd")?,
            api_server: find_program(dirs, "kube-apiserver")?,
            kubectl: find_program(dirs, "kubectl"),
        })
    }
}

fn find_program(dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
    let file = format!("{name}{}", env::consts::EXE_SUFFIX);
    dirs.iter().filter(|dir| dir.is_absolute()).map(|dir| dir.join(&file)).find(|path| path.is_file())
}

fn cache_dir() -> Option<PathBuf> {
    let configured = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    Some(configured.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("bayplan"))
}

fn install(installer: &Path, cache: &Path, prefix: &Path) -> io::Result<()> {
    // Several test processes may get here at once; the first installs.
    fs::create_dir_all(cache)?;
    let lock = File::create(cache.join("install.lock"))?;
    lock.lock()?;
    if prefix.join(COMPLETE).exists() {
        return Ok(());
    }
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }

    announce(&format!(
        "Installing etcd and Kubernetes {KUBERNETES_VERSION} from conda-forge into {}",
        prefix.display()
    ));
    let output = Command::new(installer)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .arg("etcd")
        .args(["server", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES_VERSION}")))
        .stdin(Stdio::null())
        .output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!(
            "{} ended ({}): {}",
            installer.display(),
            output.status,
            said.trim()
        )));
    }
    fs::write(prefix.join(COMPLETE), "")
}
