//! What the shim's tokio driver is to its coordinator, on the virtual clock.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::profile::Registry;
use bayplan_kubernetes::Converter;
use bayplan_kubernetes::api::ApiError;
use bayplan_scheduler::{Channel, Reconfiguration, Scheduler};
use bayplan_shim::steps::{Command, Coordinator, Role};
use bayplan_shim::{Conflicts, Duties};

use super::tasks::{Progress, Tasks};
use super::thread::Thread;
use super::watch::Watch;
use super::{Input, Liveness, Machine, ReplicaId, Requester};
use crate::checks::{CheckResult, Invariant, ensure};
use crate::cluster::{Change, Resource};
use crate::environment::{Due, Environment};
use crate::network::Reply;
use crate::policy::Policy;
use crate::timeline::Time;

/// The shim's deadline for a request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// The channel of each of [`Resource::ALL`].
const CHANNELS: [Channel; 3] = [Channel::Pods, Channel::Nodes, Channel::Objects];

pub(crate) struct Daemon {
    id: ReplicaId,
    pub(super) coordinator: Coordinator,
    pub(super) watches: [Watch; 3],
    thread: Thread,
    tasks: Tasks,
    registry: Registry,
    converter: Converter,
    policy: Rc<Policy>,
    /// The earliest `Wake` that is on the timeline.
    wakes_at: Option<Time>,
}

impl Daemon {
    pub(super) fn start(
        machine: &Machine,
        environment: &mut Environment,
        role: Role,
        policy: &Rc<Policy>,
    ) -> Self {
        environment.note(machine.id(), format_args!("starts as {role:?}"));
        environment.checker.add_replica(machine.id(), Rc::clone(policy));
        let (tasks, mut registry) = (Tasks::new(), bayplan_plugins::registry());
        bayplan_kubernetes::register(&mut registry, Arc::clone(&tasks.link) as _);
        let settings = policy.settings(&registry);
        let scheduler = Scheduler::new(&registry, settings.clone()).expect("the profile is valid");
        let duties = Duties::new(&settings, scheduler.needs());
        let capacity = if environment.rng.f64() < environment.fault_rates.delays * 2.0 {
            environment.rng.usize(1..4)
        } else {
            4096
        };
        Self {
            id: machine.id(),
            coordinator: Coordinator::new(
                machine.now(environment),
                role,
                &duties,
                CHANNELS,
                "the model".to_owned(),
            ),
            watches: Resource::ALL.map(|resource| Watch::start(resource, machine, environment)),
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
        self.coordinator.conflicts()
    }

    pub(crate) fn requests_in_flight(&self) -> usize {
        self.tasks.len()
    }

    /// Does something to one of the watches, from outside.
    pub(crate) fn disturb(
        &mut self,
        environment: &mut Environment,
        resource: Resource,
        operation: impl FnOnce(&mut Watch, &mut Environment),
    ) {
        let watch = &mut self.watches[resource as usize];
        operation(watch, environment);
        let due = watch.due();
        self.wake_by(environment, due);
    }

    pub(crate) fn notify(&mut self, environment: &mut Environment, change: &Change) {
        self.disturb(environment, change.resource(), |watch, environment| watch.send(environment, change));
    }

    pub(super) fn reload(&mut self, machine: &Machine, environment: &mut Environment, policy: &Rc<Policy>) {
        if self.coordinator.is_shutting_down() {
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
            self.relist(environment);
            self.coordinator.replace_watches(CHANNELS.len(), []);
        }
        self.thread.policies.push_back(Rc::clone(policy));
        self.coordinator.reload(machine.now(environment), reconfiguration, &duties);
    }

    pub(super) fn stop(&mut self, machine: &Machine, environment: &Environment) {
        if !self.coordinator.is_shutting_down() {
            self.coordinator.stop(machine.now(environment));
        }
    }

    pub(super) fn hear(
        &mut self,
        machine: &Machine,
        environment: &mut Environment,
        task: u64,
        reply: Reply,
    ) -> CheckResult {
        let progress = self.tasks.resume(task, reply);
        self.advance(machine, environment, progress)
    }

    /// Does all that is due.
    pub(super) fn work(&mut self, machine: &Machine, environment: &mut Environment) -> CheckResult<Liveness> {
        let (time, now) = (environment.now(), machine.now(environment));
        self.wakes_at.take_if(|due| *due <= time);
        self.thread.turn_if_due(machine, environment)?;
        let is_delivered = loop {
            let is_delivered = self.thread.deliver(environment, self.coordinator.events(now));
            if let Some(command) = self.coordinator.poll(now) {
                match command {
                    Command::Run(task) => {
                        let progress = self.tasks.start(task);
                        self.advance(machine, environment, progress)?;
                    }
                    Command::CatchUp => self.watches.iter_mut().for_each(|watch| watch.won(environment)),
                    Command::Ready => {}
                    Command::EndLoop => {
                        self.thread.is_closed = true;
                        self.thread.wake(environment);
                    }
                    Command::Exit => return Ok(Liveness::Ends),
                }
            } else if let Some(actions) = self.thread.take_actions(time) {
                match actions {
                    Some(actions) => self.coordinator.act(now, actions),
                    None => self.coordinator.loop_ended(),
                }
            } else if !(is_delivered && self.absorb(machine, environment)) {
                break is_delivered;
            }
        };
        // A leader that thaws after its term does see its successor's binds, just before it exits.
        if self.conflicts().is_standing_by && machine.leadership.covers(now.instant) {
            environment.note(self.id, "stands by for another scheduler");
            environment.count("turns in a conflict");
        }
        let deadline = self.coordinator.next_deadline().map(|due| machine.clocks.time_of(due));
        ensure!(
            deadline.is_none_or(|due| due > time),
            Invariant::NoSpinning,
            "the coordinator of {} spins",
            self.id
        );
        let watches = self.watches.iter().filter(|_| is_delivered).filter_map(Watch::due);
        self.wake_by(environment, watches.chain(deadline).chain(self.thread.due()).min());
        Ok(Liveness::GoesOn)
    }

    /// Shows the coordinator what the watches have brought, and returns whether there was anything.
    fn absorb(&mut self, machine: &Machine, environment: &mut Environment) -> bool {
        let mut has_news = false;
        for (index, watch) in self.watches.iter_mut().enumerate() {
            while let Some((watch_event, status)) = watch.take(environment, &self.converter) {
                self.coordinator.see(machine.now(environment), index, watch_event, status);
                has_news = true;
            }
        }
        has_news
    }

    fn advance(
        &mut self,
        machine: &Machine,
        environment: &mut Environment,
        mut progress: Progress,
    ) -> CheckResult {
        let now = machine.now(environment);
        loop {
            let (task, call) = match progress {
                Progress::Calls(task, call) => (task, call),
                Progress::Finished(finished) => {
                    self.coordinator.finish(now, finished);
                    return Ok(());
                }
            };
            ensure!(
                self.coordinator.role() == Role::Leader,
                Invariant::OnlyTheLeaderWrites,
                "{} stands by: {call}",
                self.id
            );
            if !call.needs_lease() || machine.leadership.covers(now.instant) {
                environment.observe_sending(self.id, &call)?;
                machine.connection.send(environment, call, Requester::Task(task), REQUEST_TIMEOUT);
                return Ok(());
            }
            environment.note(self.id, format_args!("has no mandate for {call}"));
            environment.count("writes stopped by the lease check");
            progress = self.tasks.resume(task, Err(ApiError::NotSent("not the leader".to_owned())));
        }
    }

    fn relist(&mut self, environment: &mut Environment) {
        self.watches.iter_mut().for_each(|watch| watch.relist(environment, Duration::ZERO));
    }

    fn wake_by(&mut self, environment: &mut Environment, due: Option<Time>) {
        if let Some(due) = due.filter(|due| self.wakes_at.is_none_or(|set| *due < set)) {
            self.wakes_at = Some(due);
            environment.timeline.at(due, Due::Input(self.id, Input::Wake));
        }
    }
}
