//! The detector's settings, and how they are read from the environment.

use std::{
    env,
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::RwLock;

const STRICT: bool = cfg!(feature = "strict");
/// YuniKorn's default for `DEADLOCK_TIMEOUT_SECONDS`.
const DEFAULT_TIMEOUT_SECONDS: i64 = 60;

/// All that a lock looks at while detection is off. It starts set, so the first lock reads the environment.
static MAY_BE_ENABLED: AtomicBool = AtomicBool::new(true);

static SETTINGS: LazyLock<RwLock<Settings>> = LazyLock::new(|| {
    let settings = Settings::from_env();
    MAY_BE_ENABLED.store(settings.enabled, Ordering::Relaxed);
    RwLock::new(settings)
});

/// What follows a report, once it is logged and handled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reaction {
    /// Take the lock all the same. A wrong order is reported once for each pair of call sites.
    Continue,
    /// Panic, with the report as the message. The default with the `strict` feature.
    Panic,
    /// End the process with status 1.
    Exit,
}

/// How the detector behaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// Whether anything is checked. Checking costs an allocation and some bookkeeping for each lock taken.
    pub enabled: bool,
    /// The longest wait for one lock that goes unreported; `None` times nothing.
    pub timeout: Option<Duration>,
    /// Whether the order of classes is checked. A re-entry is reported either way.
    pub check_order: bool,
    /// What follows a report.
    pub reaction: Reaction,
}

impl Settings {
    fn from_env() -> Self {
        let seconds: i64 = env::var("DEADLOCK_TIMEOUT_SECONDS")
            .ok()
            .and_then(|text| text.parse().ok())
            .unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        Self {
            enabled: flag("DEADLOCK_DETECTION_ENABLED").unwrap_or(STRICT),
            timeout: (seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs())),
            check_order: !flag("DEADLOCK_DISABLE_LOCK_ORDER").unwrap_or(false),
            reaction: match flag("DEADLOCK_EXIT") {
                Some(true) => Reaction::Exit,
                _ if STRICT => Reaction::Panic,
                _ => Reaction::Continue,
            },
        }
    }
}

fn flag(name: &str) -> Option<bool> {
    match env::var(name).ok()?.as_str() {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// The settings in force.
pub fn settings() -> Settings {
    *SETTINGS.read()
}

/// Changes the settings for the whole process. Call it at start: locks taken while detection was off are
/// not on record.
pub fn configure(change: impl FnOnce(&mut Settings)) {
    let mut changed = settings();
    change(&mut changed);
    let mut settings = SETTINGS.write();
    *settings = changed;
    MAY_BE_ENABLED.store(changed.enabled, Ordering::Relaxed);
}

/// Turns detection off, whatever the environment says. A benchmark calls this first, since it gets the
/// `strict` feature along with the tests.
pub fn disable() {
    configure(|settings| settings.enabled = false);
}

#[inline]
pub(super) fn may_be_enabled() -> bool {
    MAY_BE_ENABLED.load(Ordering::Relaxed)
}
