//! The Bayplan scheduling loop on a virtual clock, fed by Kubernetes manifests.
//!
//! A [`Simulation`] stands in for the API server and the workload controllers. The decisions come from the
//! same code as the daemon's.
//!
//! ```
//! use std::sync::Arc;
//!
//! use bayplan_kubernetes::api::Offline;
//! use bayplan_scheduler::Settings;
//! use bayplan_sim::Simulation;
//!
//! let mut registry = bayplan_plugins::registry();
//! bayplan_kubernetes::register(&mut registry, Arc::new(Offline));
//!
//! let mut simulation = Simulation::new(&registry, Settings::default())?;
//! simulation.read("example.yaml", b"
//! {kind: Node, metadata: {name: small}, status: {capacity: {cpu: 2}}}
//! ---
//! {kind: Pod, metadata: {name: web}, spec: {containers: [{resources: {limits: {cpu: 1}}}]}}
//! ")?;
//! let report = simulation.run()?;
//! assert_eq!(report.pods[0].node.as_deref(), Some("small"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admission;
mod driver;
mod error;
#[doc(hidden)]
pub mod layout;
mod manifests;
mod outcome;
mod progress;
mod read;
mod report;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::Name;
use bayplan_framework::profile::Registry;
use bayplan_scheduler::{Brakes, Event, Scheduler, Settings, SettingsError};

use crate::admission::Environment;
pub use crate::admission::Mode;
use crate::driver::Driver;
pub use crate::error::{ManifestError, Origin, Problem};
use crate::layout::escape_controls;
pub use crate::manifests::ChangeError;
use crate::manifests::Manifests;
#[doc(hidden)]
pub use crate::manifests::{SavedKind, SavedSettings, SnapshotRecord, Trimmer};
pub use crate::outcome::Outcome;
use crate::progress::Observer;
pub use crate::progress::{Progress, Stage};
pub use crate::report::{
    Difference, DrainedPod, EvictedPod, FlavorChange, FlavorResult, JobSize, NodeCount, NodesNeeded,
    PartitionResult, PassedOver, PodPhase, PodResult, QueueResult, QueueWaits, ReplayResult, Report,
    ResourceUsage, ShareChange, Side, SizeWaits, Utilisation, Waits,
};

/// A small cluster of CPU and GPU nodes that shows taints, spread, a gang, a preemption and pods that wait.
#[doc(hidden)]
pub const DEMO: &str = include_str!("demo.yaml");

/// The shares and the quota of the [`DEMO`]'s teams, as a native configuration file.
#[doc(hidden)]
pub const DEMO_CONFIG: &str = include_str!("demo.toml");

/// Reads manifests, then schedules every unbound pod in them, whatever its scheduler name.
#[derive(Debug)]
pub struct Simulation {
    scheduler: Scheduler,
    /// The scheduler names that the loop takes. Empty if it takes all.
    own_names: Vec<Name>,
    manifests: Manifests,
    warnings: Vec<String>,
    observer: Observer,
    objects_read: usize,
}

impl Simulation {
    /// An empty cluster. The plugins of `registry` must work without an API server or an async runtime.
    pub fn new(registry: &Registry, mut settings: Settings) -> Result<Self, SettingsError> {
        settings.adopts_all_pods = true;
        Self::beside_other_schedulers(registry, settings)
    }

    /// The same, but a running pod that names none of the profiles is another scheduler's, as it is to a daemon.
    #[doc(hidden)]
    pub fn beside_other_schedulers(
        registry: &Registry,
        mut settings: Settings,
    ) -> Result<Self, SettingsError> {
        // On a virtual clock the health check would take most of the time.
        settings.health_check_interval = None;
        // The limit on evictions per minute guards a real cluster. Here the clock may stand still, and the evictions
        // beyond the limit would wait for ever.
        let rate = settings.brakes.evictions_per_minute.take();
        let is_rate_chosen = rate.is_some() && rate != Brakes::default().evictions_per_minute;
        let warnings = Vec::from_iter(
            is_rate_chosen.then(|| "brakes.evictions-per-minute has no effect in a simulation".to_owned()),
        );
        let infers_gangs = settings.infers_gangs();
        let profiles = settings.profiles.iter().filter(|_| !settings.adopts_all_pods);
        let own_names = profiles.map(|profile| profile.name.clone()).collect();
        let scheduler = Scheduler::new(registry, settings)?;
        Ok(Self {
            own_names,
            manifests: Manifests::new(scheduler.needs(), infers_gangs),
            scheduler,
            warnings,
            observer: Observer::default(),
            objects_read: 0,
        })
    }

    /// Has `observe` told, often, how far it has come.
    pub fn observe(&mut self, observe: impl FnMut(Progress) + Send + 'static) {
        self.observer = Observer(Some(Box::new(observe)));
    }

    /// The loop before it has been told anything, to [open its desk](Scheduler::open_desk) or have it
    /// [explain a start](Scheduler::explain_start).
    pub fn scheduler_mut(&mut self) -> &mut Scheduler {
        &mut self.scheduler
    }

    /// Adds the objects in some YAML or JSON. Errors call it `name`.
    pub fn read(&mut self, name: &str, bytes: &[u8]) -> Result<(), ManifestError> {
        self.read_from(name, bytes)
    }

    /// As [`read`](Self::read), from a stream such as standard input. It is parsed as it comes.
    pub fn read_from(&mut self, name: &str, stream: impl Read) -> Result<(), ManifestError> {
        self.take_in(name, |sink| read::objects(name, stream, sink))
    }

    /// Adds the objects in a file, or in the `.yaml`, `.yml` and `.json` files under a folder, by name.
    pub fn read_path(&mut self, path: &Path) -> Result<(), ManifestError> {
        let files = read::files(path)?;
        files.iter().try_for_each(|file| self.take_in(&file.to_string_lossy(), |sink| read::file(file, sink)))
    }

    fn take_in(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut read::Sink<'_>) -> Result<(), ManifestError>,
    ) -> Result<(), ManifestError> {
        let before = self.objects_read;
        read(&mut |object| {
            self.objects_read += 1;
            self.observer.tell(Stage::Reading, self.objects_read, None);
            self.manifests.add(object)
        })?;
        if self.objects_read == before {
            self.warnings.push(format!("{} holds no object", escape_controls(name)));
        }
        Ok(())
    }

    /// What the snapshot that has been read says of itself.
    #[doc(hidden)]
    pub fn snapshot_record(&self) -> Option<&SnapshotRecord> {
        self.manifests.record.as_ref()
    }

    /// Adds to the report's warnings.
    #[doc(hidden)]
    pub fn warn(&mut self, warning: &str) {
        self.warnings.push(escape_controls(warning));
    }

    /// Has each object that is read from now on replace any of its name, as `kubectl apply` does.
    pub fn allow_replacements(&mut self) {
        self.manifests.replaces = true;
    }

    /// Adds `count` nodes like one that has been read, with its labels, taints, devices and agents.
    pub fn add_nodes(&mut self, like: &str, count: usize) -> Result<(), ChangeError> {
        self.manifests.add_nodes(like, count)
    }

    /// Cordons the nodes that have this name or `key=value`. Their pods are created again if they have a controller.
    pub fn drain(&mut self, nodes: &str) -> Result<(), ChangeError> {
        self.manifests.drain(nodes)
    }

    /// Applies the API server's defaults, expands workloads into pods and runs until nothing changes. All pods
    /// arrive at once, and none ends. A victim that has a controller is created again.
    pub fn run(self) -> Result<Report, ManifestError> {
        Ok(self.finish(Mode::AtOnce)?.report)
    }

    /// As [`run`](Self::run), but pods arrive at their creation times and end after their run times.
    pub fn replay(self) -> Result<Report, ManifestError> {
        Ok(self.finish(Mode::Replay)?.report)
    }

    /// As [`run`](Self::run) or [`replay`](Self::replay), but keeps all that the report was made from.
    pub fn finish(mut self, mode: Mode) -> Result<Outcome, ManifestError> {
        if mode == Mode::AtOnce {
            self.manifests.make_changes_newest();
        } else {
            // A replay tells when each pod did start, and estimates on the way would take most of its time.
            self.scheduler.stop_forecasts();
        }
        let after_all = self.manifests.start_time();
        // The loop's clock never goes back, and a replay's start is known only once the pods are.
        let now = if mode == Mode::Replay { SystemTime::UNIX_EPOCH } else { after_all };
        let mut driver = Driver::new(self.scheduler, self.own_names, self.observer, now);
        let Environment { mut events, dated } = admission::environment(&self.manifests, &mut self.warnings)?;
        // DaemonSets must know which nodes the loop uses, those that join later included.
        events.extend(dated.iter().filter_map(|object| match &object.event {
            Event::Node(node) => Some(Event::Node(Arc::clone(node))),
            _ => None,
        }));
        driver.send(events);
        let admitted = admission::pods(&self.manifests, &driver.nodes(), mode)?;
        driver.send(admitted.objects);
        driver.expect_stages(admitted.stages);
        let mut report = match mode {
            Mode::AtOnce => {
                driver.send(dated.into_iter().map(|object| object.event).collect());
                driver.run(admitted.pods)
            }
            Mode::Replay => driver.replay(admitted.pods, dated, after_all),
        };
        self.warnings.extend(admitted.warnings.into_iter().chain(self.manifests.faults.take()));
        if !self.manifests.has_nodes() {
            self.warnings
                .push("there is no node to use; add some, as from `kubectl get nodes -o yaml`".to_owned());
        }
        report.skipped = std::mem::take(&mut self.manifests.skipped);
        report.passed_over = std::mem::take(&mut self.manifests.passed_over);
        report.passed_over.extend(admitted.passed_over);
        report.warnings.splice(..0, self.warnings);
        Ok(Outcome { report, driver, manifests: self.manifests })
    }
}
