//! One process of the scheduler: a candidate for the lease, and the daemon that it runs.

mod candidate;
mod daemon;
mod tasks;
mod thread;
mod watch;

use std::fmt;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use bayplan_shim::steps::{Mandate, Now, Role};

use self::candidate::{Candidate, Turn};
pub(crate) use self::daemon::Daemon;
use crate::agenda::{Time, wall};
use crate::checks::Verdict;
use crate::network::{Line, Reply};
use crate::policy::Policy;
use crate::stage::Stage;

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
pub(crate) enum Ticket {
    Candidate(u64),
    Task(u64),
}

/// What has a replica do something.
pub(crate) enum Cue {
    /// Time for the next try at the lease.
    Round,
    /// One of the daemon's deadlines.
    Wake,
    Reply(Ticket, Reply),
    Reload,
    Terminate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Life {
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
    line: Line,
    clocks: Clocks,
    mandate: Mandate,
}

impl Machine {
    fn id(&self) -> ReplicaId {
        self.line.owner
    }

    fn now(&self, stage: &Stage) -> Now {
        self.clocks.at(stage.now())
    }
}

pub(crate) struct Replica {
    pub(crate) frozen_until: Time,
    machine: Machine,
    candidate: Candidate,
    /// It starts after the first try at the lease, and ends before the lease is released.
    pub(crate) daemon: Option<Daemon>,
}

impl Replica {
    /// Its wall clock is ahead by `skew` seconds.
    pub(crate) fn start(id: ReplicaId, skew: i32, stage: &mut Stage) -> Self {
        let (right, error) = (wall(Time::ZERO), Duration::from_secs(skew.unsigned_abs().into()));
        // Only differences of instants matter. The hour leaves room to subtract from them.
        let instant = Instant::now() + Duration::from_hours(1);
        let clocks = Clocks(Now { instant, wall: if skew < 0 { right - error } else { right + error } });
        let machine =
            Machine { line: Line { owner: id, cut_until: Time::ZERO }, clocks, mandate: Mandate::None };
        Self { frozen_until: Time::ZERO, candidate: Candidate::stand(&machine, stage), machine, daemon: None }
    }

    pub(crate) fn cut_off(&mut self, until: Time) {
        self.machine.line.cut_until = until;
        self.daemon.iter_mut().flat_map(|daemon| &mut daemon.watches).for_each(|watch| watch.stall(until));
    }

    pub(crate) fn handle(&mut self, stage: &mut Stage, policy: &Rc<Policy>, cue: Cue) -> Verdict<Life> {
        let machine = &mut self.machine;
        match (cue, &mut self.daemon) {
            (Cue::Round, _) => {
                let turn = self.candidate.begin_round(machine, stage);
                return self.after_round(stage, policy, turn);
            }
            (Cue::Reply(Ticket::Candidate(serial), reply), _) => {
                let turn = self.candidate.hear(machine, stage, serial, reply);
                return self.after_round(stage, policy, turn);
            }
            (Cue::Reply(Ticket::Task(task), reply), Some(daemon)) => {
                daemon.hear(machine, stage, task, reply)?;
            }
            (Cue::Reload, Some(daemon)) => daemon.reload(machine, stage, policy),
            (Cue::Terminate, Some(daemon)) => daemon.stop(machine, stage),
            (Cue::Terminate, None) if !self.candidate.is_resigning() => return Ok(Life::Ends),
            _ => {}
        }
        self.work(stage)
    }

    fn after_round(&mut self, stage: &mut Stage, policy: &Rc<Policy>, turn: Turn) -> Verdict<Life> {
        let has_won = self.machine.mandate != Mandate::None;
        match (turn, &mut self.daemon) {
            (Turn::Out, _) => return Ok(Life::Ends),
            (Turn::RoundOver, None) => {
                let role = if has_won { Role::Leader } else { Role::Standby };
                self.daemon = Some(Daemon::start(&self.machine, stage, role, policy));
            }
            (Turn::RoundOver, Some(daemon)) if has_won && daemon.clerk.role() == Role::Standby => {
                stage.count("takeovers");
                daemon.clerk.won();
            }
            _ => return Ok(Life::GoesOn),
        }
        self.work(stage)
    }

    fn work(&mut self, stage: &mut Stage) -> Verdict<Life> {
        let Some(daemon) = &mut self.daemon else { return Ok(Life::GoesOn) };
        if daemon.work(&self.machine, stage)? == Life::GoesOn {
            return Ok(Life::GoesOn);
        }
        if daemon.clerk.has_unsettled_binds() || self.machine.mandate == Mandate::None {
            return Ok(Life::Ends);
        }
        self.daemon = None;
        self.candidate.resign(&mut self.machine, stage);
        Ok(Life::GoesOn)
    }
}
