//! All that the replicas share: the clock, chance, the cluster, and the record of what happened.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::{self, Write};
use std::time::Duration;

use fastrand::Rng;

use crate::agenda::{Agenda, Time};
use crate::checks::Judge;
use crate::cluster::{Cluster, Duty};
use crate::network::{Fate, Parcel, Weather};
use crate::replica::{Cue, ReplicaId};

/// Whether to keep a trace. It changes nothing that happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracing {
    /// A line for everything that happens.
    On,
    /// None, which is several times faster.
    Off,
}

/// How often each kind of thing has happened.
pub type Tally = BTreeMap<&'static str, u64>;

pub(crate) enum Due {
    Cue(ReplicaId, Cue),
    Arrival(Box<Parcel>),
    Duty(Duty),
    Restart,
}

pub(crate) struct Stage {
    pub(crate) agenda: Agenda<Due>,
    pub(crate) rng: Rng,
    pub(crate) weather: Weather,
    /// The next binds meet these, whatever the weather.
    pub(crate) bind_fates: VecDeque<Fate>,
    pub(crate) cluster: Cluster,
    pub(crate) judge: Judge,
    pub(crate) tally: Tally,
    pub(crate) trace: Option<String>,
}

impl Stage {
    pub(crate) fn new(seed: u64, tracing: Tracing) -> Self {
        Self {
            agenda: Agenda::new(),
            rng: Rng::with_seed(seed),
            weather: Weather::default(),
            bind_fates: VecDeque::new(),
            cluster: Cluster::default(),
            judge: Judge::default(),
            tally: Tally::new(),
            trace: (tracing == Tracing::On).then(String::new),
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.agenda.now()
    }

    /// How long the next message takes.
    pub(crate) fn lag(&mut self) -> Duration {
        self.weather.lag(&mut self.rng)
    }

    pub(crate) fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub(crate) fn note(&mut self, who: impl fmt::Display, what: impl fmt::Display) {
        let seconds = self.now().as_secs_f64();
        if let Some(trace) = &mut self.trace {
            _ = writeln!(trace, "{seconds:9.4} {:<7} {what}", who.to_string());
        }
    }
}
