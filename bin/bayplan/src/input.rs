//! The manifests that a command without a cluster works on.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::Context;
use bayplan_config::{Config, Source};
use bayplan_framework::profile::Registry;
use bayplan_sim::{DEMO, DEMO_CONFIG, Simulation};
use tempfile::SpooledTempFile;

use crate::Failure;
use crate::engine::EngineArgs;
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
}

impl<'a> Input<'a> {
    pub(crate) fn new(files: &'a [PathBuf]) -> Self {
        Self { files, piped: BTreeMap::new(), configs: BTreeMap::new() }
    }

    /// A simulation that has read them.
    pub(crate) fn load(&mut self, engine: &EngineArgs, registry: &Registry) -> Result<Simulation, Failure> {
        let config = match self.configs.entry(engine.config.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) if self.files.is_empty() && engine.config.is_empty() => {
                place.insert(Config::from_sources(&[Source::new("the demo", DEMO_CONFIG)], registry)?.config)
            }
            Entry::Vacant(place) => {
                let config = engine.config(registry)?;
                if !config.extenders.is_empty() {
                    tracing::warn!("extenders are left out, because a simulation makes no requests");
                }
                place.insert(config)
            }
        };
        let mut simulation = Simulation::new(registry, engine.settings(config)).map_err(Failure::input)?;
        let mut indicator = Indicator::new();
        simulation.observe(move |progress| indicator.follow(progress));
        if self.files.is_empty() {
            simulation.read("the demo", DEMO.as_bytes())?;
        }
        self.files.iter().try_for_each(|file| self.read(&mut simulation, file))?;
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
