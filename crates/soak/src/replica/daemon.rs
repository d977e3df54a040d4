//! What the shim's tokio driver is to its clerk, on the virtual clock.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::profile::Registry;
use bayplan_kubernetes::Converter;
use bayplan_kubernetes::api::ApiError;
use bayplan_scheduler::{Channel, Reconfiguration, Scheduler};
use bayplan_shim::steps::{Clerk, Order, Role};
use bayplan_shim::{Conflicts, Duties};

use super::tasks::{Progress, Tasks};
use super::thread::Thread;
use super::watch::Watch;
use super::{Cue, Life, Machine, ReplicaId, Ticket};
use crate::agenda::Time;
use crate::checks::{Invariant, Verdict, ensure};
use crate::cluster::{Change, Resource};
use crate::network::Reply;
use crate::policy::Policy;
use crate::stage::{Due, Stage};

/// The shim's deadline for a request.
const PATIENCE: Duration = Duration::from_secs(15);
/// The channel of each of [`Resource::ALL`].
const CHANNELS: [Channel; 3] = [Channel::Pods, Channel::Nodes, Channel::Objects];

pub(crate) struct Daemon {
    id: ReplicaId,
    pub(super) clerk: Clerk,
    pub(super) watches: [Watch; 3],
    thread: Thread,
    tasks: Tasks,
    registry: Registry,
    converter: Converter,
    policy: Rc<Policy>,
    /// The earliest `Wake` that is on the agenda.
    wakes_at: Option<Time>,
}

impl Daemon {
    pub(super) fn start(machine: &Machine, stage: &mut Stage, role: Role, policy: &Rc<Policy>) -> Self {
        stage.note(machine.id(), format_args!("starts as {role:?}"));
        stage.judge.introduce(machine.id(), Rc::clone(policy));
        let (tasks, mut registry) = (Tasks::new(), bayplan_plugins::registry());
        bayplan_kubernetes::register(&mut registry, Arc::clone(&tasks.link) as _);
        let settings = policy.settings(&registry);
        let scheduler = Scheduler::new(&registry, settings.clone()).expect("the profile is valid");
        let duties = Duties::new(&settings, scheduler.needs());
        let capacity =
            if stage.rng.f64() < stage.weather.delays * 2.0 { stage.rng.usize(1..4) } else { 4096 };
        Self {
            id: machine.id(),
            clerk: Clerk::new(machine.now(stage), role, &duties, CHANNELS, "the model".to_owned()),
            watches: Resource::ALL.map(|resource| Watch::start(resource, stage, machine.line.cut_until)),
            converter: Converter::new(scheduler.needs()),
            thread: Thread::new(scheduler, capacity),
            tasks,
            registry,
            policy: Rc::clone(policy),
            wakes_at: None,
        }
    }

    pub(crate) fn scheduler(&self) -> &Scheduler {
        &self.thread.scheduler
    }

    pub(crate) fn conflicts(&self) -> Conflicts {
        self.clerk.conflicts()
    }

    pub(crate) fn requests_in_flight(&self) -> usize {
        self.tasks.len()
    }

    /// Does something to one of the watches, from outside.
    pub(crate) fn disturb(
        &mut self,
        stage: &mut Stage,
        resource: Resource,
        deed: impl FnOnce(&mut Watch, &mut Stage),
    ) {
        let watch = &mut self.watches[resource as usize];
        deed(watch, stage);
        let due = watch.due();
        self.wake_by(stage, due);
    }

    pub(crate) fn notify(&mut self, stage: &mut Stage, change: &Change) {
        self.disturb(stage, change.resource(), |watch, stage| watch.send(stage, change));
    }

    pub(super) fn reload(&mut self, machine: &Machine, stage: &mut Stage, policy: &Rc<Policy>) {
        if self.clerk.is_leaving() {
            return;
        }
        let settings = policy.settings(&self.registry);
        let reconfiguration =
            Reconfiguration::new(&self.registry, settings.clone()).expect("the profile is valid");
        let duties = Duties::new(&settings, reconfiguration.needs());
        if std::mem::replace(&mut self.policy, Rc::clone(policy)).has_other_plugins
            != policy.has_other_plugins
        {
            self.converter = Converter::new(reconfiguration.needs());
            self.relist(stage);
            self.clerk.replace_watches(CHANNELS.len(), []);
        }
        self.thread.policies.push_back(Rc::clone(policy));
        self.clerk.reload(machine.now(stage), reconfiguration, &duties);
    }

    pub(super) fn stop(&mut self, machine: &Machine, stage: &Stage) {
        if !self.clerk.is_leaving() {
            self.clerk.stop(machine.now(stage));
        }
    }

    pub(super) fn hear(&mut self, machine: &Machine, stage: &mut Stage, task: u64, reply: Reply) -> Verdict {
        let progress = self.tasks.resume(task, reply);
        self.advance(machine, stage, progress)
    }

    /// Does all that is due.
    pub(super) fn work(&mut self, machine: &Machine, stage: &mut Stage) -> Verdict<Life> {
        let (time, now) = (stage.now(), machine.now(stage));
        self.wakes_at.take_if(|due| *due <= time);
        self.thread.turn_if_due(machine, stage)?;
        let is_delivered = loop {
            let is_delivered = self.thread.deliver(stage, self.clerk.events(now));
            if let Some(order) = self.clerk.poll(now) {
                match order {
                    Order::Run(task) => {
                        let progress = self.tasks.start(task);
                        self.advance(machine, stage, progress)?;
                    }
                    Order::Relist => self.relist(stage),
                    Order::Ready => {}
                    Order::EndLoop => {
                        self.thread.is_closed = true;
                        self.thread.wake(stage);
                    }
                    Order::Exit => return Ok(Life::Ends),
                }
            } else if let Some(actions) = self.thread.take_actions(time) {
                match actions {
                    Some(actions) => self.clerk.act(now, actions),
                    None => self.clerk.loop_ended(),
                }
            } else if !(is_delivered && self.absorb(machine, stage)) {
                break is_delivered;
            }
        };
        // A leader that thaws after its term does see its successor's binds, just before it exits.
        if self.conflicts().is_standing_by && machine.mandate.covers(now.instant) {
            stage.note(self.id, "stands by for another scheduler");
            stage.count("turns in a conflict");
        }
        let deadline = self.clerk.next_deadline().map(|due| machine.clocks.time_of(due));
        ensure!(
            deadline.is_none_or(|due| due > time),
            Invariant::NoSpinning,
            "the clerk of {} spins",
            self.id
        );
        let watches = self.watches.iter().filter(|_| is_delivered).filter_map(Watch::due);
        self.wake_by(stage, watches.chain(deadline).chain(self.thread.due()).min());
        Ok(Life::GoesOn)
    }

    /// Shows the clerk what the watches have brought, and returns whether there was anything.
    fn absorb(&mut self, machine: &Machine, stage: &mut Stage) -> bool {
        let mut has_news = false;
        for (index, watch) in self.watches.iter_mut().enumerate() {
            while let Some((sighting, status)) = watch.take(stage, &self.converter) {
                self.clerk.see(machine.now(stage), index, sighting, status);
                has_news = true;
            }
        }
        has_news
    }

    fn advance(&mut self, machine: &Machine, stage: &mut Stage, mut progress: Progress) -> Verdict {
        let now = machine.now(stage);
        loop {
            let (task, call) = match progress {
                Progress::Calls(task, call) => (task, call),
                Progress::Finished(finished) => {
                    self.clerk.finish(now, finished);
                    return Ok(());
                }
            };
            ensure!(
                self.clerk.role() == Role::Leader,
                Invariant::OnlyTheLeaderWrites,
                "{} stands by: {call}",
                self.id
            );
            if !call.needs_lease() || machine.mandate.covers(now.instant) {
                stage.witness_sending(self.id, &call)?;
                machine.line.send(stage, call, Ticket::Task(task), PATIENCE);
                return Ok(());
            }
            stage.note(self.id, format_args!("has no mandate for {call}"));
            stage.count("writes stopped by the lease check");
            progress = self.tasks.resume(task, Err(ApiError::NotSent("not the leader".to_owned())));
        }
    }

    fn relist(&mut self, stage: &mut Stage) {
        self.watches.iter_mut().for_each(|watch| watch.relist(stage, Duration::ZERO));
    }

    fn wake_by(&mut self, stage: &mut Stage, due: Option<Time>) {
        if let Some(due) = due.filter(|due| self.wakes_at.is_none_or(|set| *due < set)) {
            self.wakes_at = Some(due);
            stage.agenda.at(due, Due::Cue(self.id, Cue::Wake));
        }
    }
}
