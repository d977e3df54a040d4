//! The rounds of the election. The shim's own `Ballot` says who may claim, and its `Mandate` who may write.

use std::time::Duration;

use bayplan_shim::Election;
use bayplan_shim::steps::{Ballot, Mandate};
use jiff::Timestamp;

use super::{Cue, Machine, Ticket};
use crate::agenda::Time;
use crate::cluster::Lease;
use crate::network::{Answer, Call, Reply};
use crate::stage::{Due, Stage};

const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) enum Turn {
    Continues,
    RoundOver,
    /// The lease is lost or released, so the process ends.
    Out,
}

pub(super) struct Candidate {
    election: Election,
    ballot: Ballot,
    /// Of the present round: its number, its start and its deadline.
    serial: u64,
    began: Time,
    deadline: Time,
    is_resigning: bool,
}

impl Candidate {
    pub(super) fn stand(machine: &Machine, stage: &mut Stage) -> Self {
        let election = Election::new("bayplan");
        let ballot = Ballot::new(machine.id().to_string(), election.lease_duration);
        stage.agenda.after(Duration::ZERO, Due::Cue(machine.id(), Cue::Round));
        Self { election, ballot, serial: 0, began: Time::ZERO, deadline: Time::ZERO, is_resigning: false }
    }

    pub(super) fn is_resigning(&self) -> bool {
        self.is_resigning
    }

    pub(super) fn begin_round(&mut self, machine: &Machine, stage: &mut Stage) -> Turn {
        let (now, end) = (stage.now(), term_end(machine));
        if now >= end {
            stage.note(machine.id(), "has lost the lease");
            stage.count("leases lost");
            return Turn::Out;
        }
        if !self.is_resigning {
            self.read(machine, stage, end.min(now + self.election.renew_deadline / 2));
        }
        Turn::Continues
    }

    pub(super) fn resign(&mut self, machine: &mut Machine, stage: &mut Stage) {
        (self.is_resigning, machine.mandate) = (true, Mandate::None);
        stage.note(machine.id(), "releases the lease");
        stage.count("leases released");
        self.read(machine, stage, stage.now() + RELEASE_DEADLINE);
    }

    pub(super) fn hear(
        &mut self,
        machine: &mut Machine,
        stage: &mut Stage,
        serial: u64,
        reply: Reply,
    ) -> Turn {
        if serial != self.serial {
            return Turn::Continues;
        }
        match reply {
            Ok(Answer::Lease(lease)) if stage.now() < self.deadline => {
                if let Some(next) = self.replacement(machine, stage, *lease) {
                    self.send(machine, stage, Call::PutLease(next));
                    return Turn::Continues;
                }
                if machine.mandate != Mandate::None {
                    return Turn::Out;
                }
            }
            Ok(Answer::Done) if !self.is_resigning => {
                let end = machine.clocks.at(self.began + self.election.renew_deadline);
                machine.mandate = Mandate::Until(end.instant);
            }
            _ => {}
        }
        if self.is_resigning {
            return Turn::Out;
        }
        let part = if machine.mandate == Mandate::None { 0.5 + stage.rng.f64() / 2.0 } else { 1.0 };
        let next = term_end(machine).min(stage.now() + self.election.retry_period.mul_f64(part));
        stage.agenda.at(next, Due::Cue(machine.id(), Cue::Round));
        Turn::RoundOver
    }

    fn replacement(&mut self, machine: &Machine, stage: &Stage, mut lease: Lease) -> Option<Lease> {
        if self.is_resigning {
            let holds = self.ballot.holds(&lease.spec);
            lease.spec.holder_identity = None;
            return holds.then_some(lease);
        }
        let now = machine.now(stage);
        let spec = self.ballot.claim(&lease.spec, now.instant, Timestamp::try_from(now.wall).ok()?).ok()?;
        Some(Lease { spec, ..lease })
    }

    fn read(&mut self, machine: &Machine, stage: &mut Stage, deadline: Time) {
        (self.serial, self.began, self.deadline) = (self.serial + 1, stage.now(), deadline);
        self.send(machine, stage, Call::GetLease);
    }

    fn send(&self, machine: &Machine, stage: &mut Stage, call: Call) {
        let patience = self.deadline.saturating_sub(stage.now());
        machine.line.send(stage, call, Ticket::Candidate(self.serial), patience);
    }
}

fn term_end(machine: &Machine) -> Time {
    match machine.mandate {
        Mandate::Until(end) => machine.clocks.time_of(end),
        Mandate::Permanent | Mandate::None => Time::MAX,
    }
}
