//! What becomes of each of the loop's actions.

use bayplan_kubernetes::writes::{Preemption, waiting_message};
use bayplan_scheduler::{Action, Comparison, Event, EvictionCause, WaitReason};

use super::{Coordinator, Job, Role};
use crate::clock::Now;
use crate::outbox::Failure;

impl Coordinator {
    /// Takes the loop's actions.
    pub fn act(&mut self, now: Now, actions: Vec<Action>) {
        for action in actions {
            self.act_on(now, action);
        }
        self.apply_brake(now);
    }

    fn act_on(&mut self, now: Now, action: Action) {
        match action {
            Action::Bind(_) | Action::Consult(_) | Action::Evict(_) if self.is_shutting_down() => {}
            Action::Consult(question) => self.start(Job::Consult(question)),
            Action::Warn(warning) => tracing::warn!("{warning}"),
            Action::Withheld(command) => would_evict(&command),
            Action::Compared(comparison) => log_comparison(&comparison),
            action if self.role == Role::Shadow => self.for_loop.extend(log_only(action)),
            Action::Bind(binding) if binding.is_pre_bind() => self.start(Job::Bind(binding)),
            Action::Bind(binding) => {
                self.outbox.binding(&binding.pod().uid);
                self.conflicts.bind_sent(&binding.pod().uid, binding.node());
                self.binds_in_flight += 1;
                self.start(Job::Bind(binding));
            }
            Action::Evict(command) => {
                let preemption = Preemption { by: command.preemptor, message: command.message };
                // A gang that cannot be made whole would otherwise start again for ever.
                let is_failure = command.cause == EvictionCause::GangTimeout;
                self.outbox.evictions.push(command.victim, command.node, preemption, is_failure);
            }
            Action::Report(report) => {
                if report.reason == WaitReason::SchedulerError {
                    self.failure_log.warn(
                        now.instant,
                        format_args!("{} will be tried again: {}", report.pod, report.message),
                    );
                }
                let message = waiting_message(&report);
                tracing::debug!("{} waits: {message}", report.pod);
                self.outbox.report(now, report.pod, report.reason, message);
            }
            Action::Scheduled { pod, node, .. } => {
                tracing::debug!("bound {pod} to {node}");
                self.outbox.scheduled(now, pod, node);
            }
            Action::GangStatus(status) => self.outbox.groups.tell(now.instant, status),
            Action::Fail { pod, message, .. } => {
                tracing::info!("failing {pod}: {message}");
                self.outbox.fail(now.instant, Failure { pod, message });
            }
            Action::QueueUsage { name, allocated, .. } => {
                self.outbox.background.usage(now.instant, name, allocated);
            }
            Action::Remember(history) => self.outbox.background.remember(now.instant, history),
            unknown => tracing::error!("cannot carry out {unknown:?}"),
        }
    }
}

/// Logs `action` in place of carrying it out. No plugin runs, since any of them might write.
fn log_only(action: Action) -> Option<Event> {
    match action {
        Action::Bind(binding) => {
            tracing::info!("would bind {} to {}", binding.pod(), binding.node());
            return Some(binding.finish(Ok(())));
        }
        Action::Evict(command) => would_evict(&command),
        Action::Fail { pod, message, .. } => tracing::info!("would fail {pod}: {message}"),
        Action::Report(report) => {
            tracing::info!("would leave {} waiting: {}", report.pod, waiting_message(&report));
        }
        _ => {}
    }
    None
}

fn would_evict(command: &bayplan_scheduler::Eviction) {
    tracing::info!("would evict {} from {}: {}", command.victim, command.node, command.message);
}

fn log_comparison(Comparison { pod, agreement, message, .. }: &Comparison) {
    let outcome = agreement.as_str();
    if agreement.is_difference() {
        tracing::info!(outcome, "differs on {pod}: {message}");
    } else {
        tracing::debug!(outcome, "agrees on {pod}: {message}");
    }
}
