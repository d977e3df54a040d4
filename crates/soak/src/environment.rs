//! All that the replicas share: the clock, the random numbers, the cluster, and the record of what happened.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::{self, Write};
use std::time::Duration;

use fastrand::Rng;

use crate::checks::Checker;
use crate::cluster::{Cluster, ControllerTask};
use crate::network::{Delivery, FaultRates, SentCall};
use crate::replica::{Input, ReplicaId};
use crate::timeline::{Time, Timeline};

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
    Input(ReplicaId, Input),
    Arrival(Box<SentCall>),
    ControllerTask(ControllerTask),
    Restart,
}

pub(crate) struct Environment {
    pub(crate) timeline: Timeline<Due>,
    pub(crate) rng: Rng,
    pub(crate) fault_rates: FaultRates,
    /// What happens to the next binds, whatever the fault rates.
    pub(crate) bind_deliveries: VecDeque<Delivery>,
    pub(crate) cluster: Cluster,
    pub(crate) checker: Checker,
    pub(crate) tally: Tally,
    pub(crate) trace: Option<String>,
}

impl Environment {
    pub(crate) fn new(seed: u64, tracing: Tracing) -> Self {
        Self {
            timeline: Timeline::new(),
            rng: Rng::with_seed(seed),
            fault_rates: FaultRates::default(),
            bind_deliveries: VecDeque::new(),
            cluster: Cluster::default(),
            checker: Checker::default(),
            tally: Tally::new(),
            trace: (tracing == Tracing::On).then(String::new),
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.timeline.now()
    }

    /// How long the next message takes.
    pub(crate) fn lag(&mut self) -> Duration {
        self.fault_rates.lag(&mut self.rng)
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
