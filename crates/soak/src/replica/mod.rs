//! One process of the scheduler: its leader election, and the daemon that it runs.

mod daemon;
mod elector;
mod tasks;
mod thread;
mod watch;

use std::fmt;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use bayplan_shim::steps::{Leadership, Now, Role};

pub(crate) use self::daemon::Daemon;
use self::elector::{Elector, Turn};
use crate::checks::CheckResult;
use crate::environment::Environment;
use crate::network::{Connection, Reply};
use crate::policy::Policy;
use crate::timeline::{Time, wall};

/// One run of the scheduler's process. A restart makes another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReplicaId(pub(crate) u32);

impl fmt::Display for ReplicaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "r{}", self.0)
    }
}

/// Who waits for a reply.
#[derive(Clone, Copy)]
pub(crate) enum Requester {
    Elector(u64),
    Task(u64),
}

/// An input that a replica reacts to.
pub(crate) enum Input {
    /// Time for the next try at the lease.
    Round,
    /// One of the daemon's deadlines.
    Wake,
    Reply(Requester, Reply),
    Reload,
    Terminate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Liveness {
    GoesOn,
    Ends,
}

/// A machine's two clocks.
#[derive(Clone, Copy)]
struct Clocks(Now);

impl Clocks {
    fn at(self, time: Time) -> Now {
        Now { instant: self.0.instant + time, wall: self.0.wall + time }
    }

    fn time_of(self, instant: Instant) -> Time {
        instant.saturating_duration_since(self.0.instant)
    }

    fn time_of_wall(self, wall: SystemTime) -> Time {
        wall.duration_since(self.0.wall).unwrap_or_default()
    }
}

/// What the parts of a replica share.
#[derive(Clone, Copy)]
struct Machine {
    connection: Connection,
    clocks: Clocks,
    leadership: Leadership,
}

impl Machine {
    fn id(&self) -> ReplicaId {
        self.connection.owner
    }

    fn now(&self, environment: &Environment) -> Now {
        self.clocks.at(environment.now())
    }
}

pub(crate) struct Replica {
    pub(crate) frozen_until: Time,
    machine: Machine,
    elector: Elector,
    /// It starts after the first try at the lease, and ends before the lease is released.
    pub(crate) daemon: Option<Daemon>,
}

impl Replica {
    /// Its wall clock is ahead by `skew` seconds.
    pub(crate) fn start(id: ReplicaId, skew: i32, environment: &mut Environment) -> Self {
        let (right, error) = (wall(Time::ZERO), Duration::from_secs(skew.unsigned_abs().into()));
        // Only differences of instants matter. The hour leaves room to subtract from them.
        let instant = Instant::now() + Duration::from_hours(1);
        let clocks = Clocks(Now { instant, wall: if skew < 0 { right - error } else { right + error } });
        let machine = Machine {
            connection: Connection { owner: id, cut_until: Time::ZERO },
            clocks,
            leadership: Leadership::None,
        };
        Self {
            frozen_until: Time::ZERO,
            elector: Elector::stand(&machine, environment),
            machine,
            daemon: None,
        }
    }

    pub(crate) fn cut_off(&mut self, until: Time) {
        self.machine.connection.cut_until = until;
        self.daemon.iter_mut().flat_map(|daemon| &mut daemon.watches).for_each(|watch| watch.stall(until));
    }

    pub(crate) fn handle(
        &mut self,
        environment: &mut Environment,
        policy: &Rc<Policy>,
        input: Input,
    ) -> CheckResult<Liveness> {
        let machine = &mut self.machine;
        match (input, &mut self.daemon) {
            (Input::Round, _) => {
                let turn = self.elector.begin_round(machine, environment);
                return self.after_round(environment, policy, turn);
            }
            (Input::Reply(Requester::Elector(serial), reply), _) => {
                let turn = self.elector.hear(machine, environment, serial, reply);
                return self.after_round(environment, policy, turn);
            }
            (Input::Reply(Requester::Task(task), reply), Some(daemon)) => {
                daemon.hear(machine, environment, task, reply)?;
            }
            (Input::Reload, Some(daemon)) => daemon.reload(machine, environment, policy),
            (Input::Terminate, Some(daemon)) => daemon.stop(machine, environment),
            (Input::Terminate, None) if !self.elector.is_resigning() => return Ok(Liveness::Ends),
            _ => {}
        }
        self.work(environment)
    }

    fn after_round(
        &mut self,
        environment: &mut Environment,
        policy: &Rc<Policy>,
        turn: Turn,
    ) -> CheckResult<Liveness> {
        let has_won = self.machine.leadership != Leadership::None;
        match (turn, &mut self.daemon) {
            (Turn::Out, _) => return Ok(Liveness::Ends),
            (Turn::RoundOver, None) => {
                let role = if has_won { Role::Leader } else { Role::Standby };
                self.daemon = Some(Daemon::start(&self.machine, environment, role, policy));
            }
            (Turn::RoundOver, Some(daemon)) if has_won && daemon.coordinator.role() == Role::Standby => {
                environment.count("takeovers");
                daemon.coordinator.won();
            }
            _ => return Ok(Liveness::GoesOn),
        }
        self.work(environment)
    }

    fn work(&mut self, environment: &mut Environment) -> CheckResult<Liveness> {
        let Some(daemon) = &mut self.daemon else { return Ok(Liveness::GoesOn) };
        if daemon.work(&self.machine, environment)? == Liveness::GoesOn {
            return Ok(Liveness::GoesOn);
        }
        if daemon.coordinator.has_unsettled_binds() || self.machine.leadership == Leadership::None {
            return Ok(Liveness::Ends);
        }
        self.daemon = None;
        self.elector.resign(&mut self.machine, environment);
        Ok(Liveness::GoesOn)
    }
}
