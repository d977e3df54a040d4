//! Where each of the scheduler's actions goes.

use bayplan_scheduler::{Action, Comparison, GangStatus, History, HoldKind, Report};

use super::TestCluster;
use super::transcript::Entry;

/// What the scheduler has published since it started.
#[derive(Default)]
pub(crate) struct Output {
    pub(crate) reports: Vec<Report>,
    pub(crate) comparisons: Vec<Comparison>,
    pub(crate) gang_statuses: Vec<GangStatus>,
    /// The pods that were announced as scheduled.
    pub(crate) scheduled: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// Each as `queue: amount`.
    pub(crate) queue_usages: Vec<String>,
    pub(crate) history: Option<History>,
}

impl TestCluster {
    pub(super) fn handle(&mut self, action: Action) {
        match action {
            Action::Bind(binding) => {
                if !binding.is_pre_bind() {
                    self.record(&binding.pod().name, Entry::BindSent(binding.node().clone()));
                }
                self.bindings.push(binding);
            }
            Action::Scheduled { pod, node, .. } => {
                self.output.scheduled.push(pod.name.to_string());
                self.store_external_bind(&pod.name, &node);
            }
            Action::Evict(eviction) => {
                self.record(&eviction.victim.name, Entry::Evicted);
                self.evict(eviction);
            }
            Action::Withheld(eviction) => self.record(&eviction.victim.name, Entry::Spared),
            Action::Fail { pod, .. } => self.record(&pod.name, Entry::Failed),
            Action::Compared(comparison) => self.output.comparisons.push(comparison),
            Action::GangStatus(status) => self.output.gang_statuses.push(status),
            Action::Report(report) => {
                if let Some(stored) = self.server.pods.get_mut(&report.pod.name) {
                    stored.earlier_hold = HoldKind::told_of_in(&report.message);
                }
                self.output.reports.push(report);
            }
            Action::Warn(warning) => self.output.warnings.push(warning.to_string()),
            Action::QueueUsage { name, allocated, .. } => {
                self.output.queue_usages.push(format!("{name}: {allocated}"));
            }
            Action::Remember(history) => self.output.history = Some(history),
            other => panic!("no test here expects {other:?}"),
        }
    }

    pub(super) fn record(&mut self, pod: &str, entry: Entry) {
        self.transcript.push(self.now, pod, entry);
    }
}
