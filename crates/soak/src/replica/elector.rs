//! The rounds of the election. The shim's own `LeaseObserver` says who may claim, and its `Leadership` who may write.

use std::time::Duration;

use bayplan_shim::Election;
use bayplan_shim::steps::{Leadership, LeaseObserver};
use jiff::Timestamp;

use super::{Input, Machine, Requester};
use crate::cluster::Lease;
use crate::environment::{Due, Environment};
use crate::network::{Answer, Call, Reply};
use crate::timeline::Time;

const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) enum Turn {
    Continues,
    RoundOver,
    /// The lease is lost or released, so the process ends.
    Out,
}

pub(super) struct Elector {
    election: Election,
    observer: LeaseObserver,
    /// Of the present round: its number, its start and its deadline.
    serial: u64,
    began: Time,
    deadline: Time,
    is_resigning: bool,
}

impl Elector {
    pub(super) fn stand(machine: &Machine, environment: &mut Environment) -> Self {
        let election = Election::new("bayplan");
        let observer = LeaseObserver::new(machine.id().to_string(), election.lease_duration);
        environment.timeline.after(Duration::ZERO, Due::Input(machine.id(), Input::Round));
        Self { election, observer, serial: 0, began: Time::ZERO, deadline: Time::ZERO, is_resigning: false }
    }

    pub(super) fn is_resigning(&self) -> bool {
        self.is_resigning
    }

    pub(super) fn begin_round(&mut self, machine: &Machine, environment: &mut Environment) -> Turn {
        let (now, end) = (environment.now(), term_end(machine));
        if now >= end {
            environment.note(machine.id(), "has lost the lease");
            environment.count("leases lost");
            return Turn::Out;
        }
        if !self.is_resigning {
            self.read(machine, environment, end.min(now + self.election.renew_deadline / 2));
        }
        Turn::Continues
    }

    pub(super) fn resign(&mut self, machine: &mut Machine, environment: &mut Environment) {
        (self.is_resigning, machine.leadership) = (true, Leadership::None);
        environment.note(machine.id(), "releases the lease");
        environment.count("leases released");
        self.read(machine, environment, environment.now() + RELEASE_DEADLINE);
    }

    pub(super) fn hear(
        &mut self,
        machine: &mut Machine,
        environment: &mut Environment,
        serial: u64,
        reply: Reply,
    ) -> Turn {
        if serial != self.serial {
            return Turn::Continues;
        }
        match reply {
            Ok(Answer::Lease(lease)) if environment.now() < self.deadline => {
                if let Some(next) = self.replacement(machine, environment, *lease) {
                    self.send(machine, environment, Call::PutLease(next));
                    return Turn::Continues;
                }
                if machine.leadership != Leadership::None {
                    return Turn::Out;
                }
            }
            Ok(Answer::Done) if !self.is_resigning => {
                let end = machine.clocks.at(self.began + self.election.renew_deadline);
                machine.leadership = Leadership::Until(end.instant);
            }
            _ => {}
        }
        if self.is_resigning {
            return Turn::Out;
        }
        let part =
            if machine.leadership == Leadership::None { 0.5 + environment.rng.f64() / 2.0 } else { 1.0 };
        let next = term_end(machine).min(environment.now() + self.election.retry_period.mul_f64(part));
        environment.timeline.at(next, Due::Input(machine.id(), Input::Round));
        Turn::RoundOver
    }

    fn replacement(
        &mut self,
        machine: &Machine,
        environment: &Environment,
        mut lease: Lease,
    ) -> Option<Lease> {
        if self.is_resigning {
            let holds = self.observer.holds(&lease.spec);
            lease.spec.holder_identity = None;
            return holds.then_some(lease);
        }
        let now = machine.now(environment);
        let spec = self.observer.claim(&lease.spec, now.instant, Timestamp::try_from(now.wall).ok()?).ok()?;
        Some(Lease { spec, ..lease })
    }

    fn read(&mut self, machine: &Machine, environment: &mut Environment, deadline: Time) {
        (self.serial, self.began, self.deadline) = (self.serial + 1, environment.now(), deadline);
        self.send(machine, environment, Call::GetLease);
    }

    fn send(&self, machine: &Machine, environment: &mut Environment, call: Call) {
        let timeout = self.deadline.saturating_sub(environment.now());
        machine.connection.send(environment, call, Requester::Elector(self.serial), timeout);
    }
}

fn term_end(machine: &Machine) -> Time {
    match machine.leadership {
        Leadership::Until(end) => machine.clocks.time_of(end),
        Leadership::Permanent | Leadership::None => Time::MAX,
    }
}
