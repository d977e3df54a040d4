//! The manifests that a command without a cluster works on.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use bayplan_config::{Config, Source};
use bayplan_framework::profile::Registry;
use bayplan_sim::{DEMO, DEMO_CONFIG, SavedSettings, Simulation};
use tempfile::SpooledTempFile;

use crate::Failure;
use crate::engine::{EngineArgs, profiles};
use crate::progress::Indicator;

/// As much as a file may have, and a byte to show that there was more.
const MOST_INPUT: u64 = (4 << 30) + 1;
/// The copy of a longer stream is kept in a temporary file.
const MOST_IN_MEMORY: usize = 16 << 20;

/// Files that can be read more than once, even if they are pipes. With none, the demo.
pub(crate) struct Input<'a> {
    files: &'a [PathBuf],
    piped: BTreeMap<PathBuf, SpooledTempFile>,
    configs: BTreeMap<Vec<PathBuf>, Config>,
    /// Those of the snapshot among the files, once that has been read.
    saved: Option<SavedSettings>,
}

impl<'a> Input<'a> {
    pub(crate) fn new(files: &'a [PathBuf]) -> Self {
        Self { files, piped: BTreeMap::new(), configs: BTreeMap::new(), saved: None }
    }

    /// A simulation that has read them. What the flags leave open is as in a snapshot among them.
    pub(crate) fn load(&mut self, engine: &EngineArgs, registry: &Registry) -> Result<Simulation, Failure> {
        let mut simulation = self.empty_simulation(engine, registry)?;
        let mut indicator = Indicator::new();
        simulation.observe(move |progress| indicator.follow(progress));
        if self.files.is_empty() {
            simulation.read("the demo", DEMO.as_bytes())?;
        }
        self.files.iter().try_for_each(|file| self.read(&mut simulation, file))?;
        let Some(record) = simulation.snapshot_record().cloned() else { return Ok(simulation) };
        // The settings say what is kept of each object, so they take effect only in a second reading.
        if self.saved.is_none() && record.settings.is_some() {
            drop(simulation);
            self.saved = record.settings;
            self.configs.remove(&Vec::new());
            return self.load(engine, registry);
        }
        if let Some(cause) = record.missing.filter(|_| engine.config.is_empty()) {
            simulation.warn(&format!(
                "the snapshot lacks the daemon's configuration, so the defaults are used; give --config ({cause})"
            ));
        }
        Ok(simulation)
    }

    fn empty_simulation(&mut self, engine: &EngineArgs, registry: &Registry) -> Result<Simulation, Failure> {
        let config = match self.configs.entry(engine.config.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(match &self.saved {
                Some(saved) if engine.config.is_empty() => saved_config(saved, registry)?,
                _ if self.files.is_empty() && engine.config.is_empty() => {
                    Config::from_sources(&[Source::new("the demo", DEMO_CONFIG)], registry)?.config
                }
                _ => given_config(engine, registry)?,
            }),
        };
        let mut settings = engine.settings(config);
        let Some(saved) = &self.saved else {
            return Simulation::new(registry, settings).map_err(Failure::input);
        };
        settings.profiles = profiles(config, &saved.scheduler_names);
        if settings.node_selector.is_empty() {
            let labels: Result<_, _> = saved.node_selector.iter().map(|label| label.parse()).collect();
            settings.node_selector = labels
                .context("the snapshot's node selector is damaged; give --node-selector")
                .map_err(Failure::input)?;
        }
        let has_history = settings.fairness_half_life.is_some();
        let mut simulation =
            Simulation::beside_other_schedulers(registry, settings).map_err(Failure::input)?;
        if engine.config.is_empty() && !saved.left_out.is_empty() {
            simulation
                .warn(&format!("the daemon's configuration is saved without {}", saved.left_out.join(", ")));
        }
        if has_history {
            simulation.warn("a snapshot has no past usage, so all queues start with none");
        }
        Ok(simulation)
    }

    pub(crate) fn read(&mut self, simulation: &mut Simulation, file: &Path) -> Result<(), Failure> {
        let is_standard = file == Path::new("-");
        if !is_standard && !file.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
            return simulation.read_path(file).map_err(Failure::input);
        }
        let name = if is_standard { "standard input".into() } else { file.to_string_lossy() };
        let copy = match self.piped.entry(file.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let read = if is_standard { drain(io::stdin()) } else { File::open(file).and_then(drain) };
                place.insert(read.with_context(|| format!("cannot read {name}")).map_err(Failure::input)?)
            }
        };
        copy.rewind().with_context(|| format!("cannot read {name} again")).map_err(Failure::input)?;
        simulation.read_from(&name, copy).map_err(Failure::input)
    }
}

fn given_config(engine: &EngineArgs, registry: &Registry) -> Result<Config, Failure> {
    let config = engine.config(registry)?;
    if !config.extenders.is_empty() {
        tracing::warn!("extenders are left out, because a simulation makes no requests");
    }
    Ok(config)
}

fn saved_config(saved: &SavedSettings, registry: &Registry) -> Result<Config, Failure> {
    let loaded = Config::from_sources(&[Source::new("the snapshot", saved.config.as_str())], registry);
    let unusable =
        |error| anyhow!("the configuration in the snapshot cannot be used here; give --config\n{error}");
    Ok(loaded.map_err(unusable).map_err(Failure::input)?.config)
}

fn drain(pipe: impl Read) -> io::Result<SpooledTempFile> {
    let mut copy = SpooledTempFile::new(MOST_IN_MEMORY);
    match io::copy(&mut pipe.take(MOST_INPUT), &mut copy) {
        Ok(MOST_INPUT) => Err(io::Error::other("it is larger than 4 GiB; split it, as by namespace")),
        Ok(_) => Ok(copy),
        Err(error) => Err(io::Error::other(format!("{error}; beyond 16 MiB it needs room in TMPDIR"))),
    }
}

pub(crate) fn warn(warnings: &[String]) {
    for warning in warnings {
        tracing::warn!("{warning}");
    }
}
