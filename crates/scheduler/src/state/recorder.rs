//! Writes the journal, if there is one.

use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::Name;
use bayplan_objects::{
    Allocation, AllocationState, Application, ApplicationState, QueueOrigin, QueuePath, QueueSettings,
};
use bayplan_resources::Amount;

use super::State;
use crate::api::{Journal, Record, RecordKind};

/// Turns changes in the accounts into journal records. Without a journal it does nothing.
#[derive(Debug, Default)]
pub(crate) struct EventRecorder {
    journal: Option<Arc<Journal>>,
    /// Whether the queues that existed when the journal was opened have been recorded.
    has_begun: bool,
}

impl EventRecorder {
    fn new(journal: Arc<Journal>) -> Self {
        Self { journal: Some(journal), has_begun: false }
    }

    pub(super) fn is_on(&self) -> bool {
        self.journal.is_some()
    }

    fn write<I: IntoIterator<Item = Record>>(&self, records: impl FnOnce() -> I) {
        if let Some(journal) = self.journal.as_ref().filter(|_| self.has_begun) {
            journal.append(records());
        }
    }

    /// Records a change to a node.
    pub(crate) fn node(&self, now: SystemTime, kind: RecordKind, node: &Name, capacity: &Arc<Amount>) {
        self.write(|| [Record::of(now, kind, node.clone()).sized(capacity)]);
    }

    /// Records that a queue was made or, if it had `former` settings, redefined.
    pub(super) fn queue_defined(
        &self,
        now: SystemTime,
        (path, origin): (&QueuePath, QueueOrigin),
        former: Option<&QueueSettings>,
        settings: &QueueSettings,
    ) {
        self.write(|| {
            let record = |kind| Record::of(now, kind, path.clone());
            let made = if origin == QueueOrigin::Configured {
                RecordKind::QueueConfigured
            } else {
                RecordKind::QueueMadeOnDemand
            };
            let has_new_max =
                former.map_or(!settings.max.is_unlimited(), |former| former.max != settings.max);
            let has_new_guarantee = former
                .map_or(!settings.guaranteed.is_zero(), |former| former.guaranteed != settings.guaranteed);
            let records = [
                former.is_none().then(|| record(made)),
                has_new_max.then(|| record(RecordKind::QueueMaxSet).sized(&Arc::new(settings.max.bounds()))),
                has_new_guarantee.then(|| {
                    record(RecordKind::QueueGuaranteeSet).sized(&Arc::new(settings.guaranteed.clone()))
                }),
            ];
            records.into_iter().flatten()
        });
    }

    pub(super) fn queue_removed(&self, now: SystemTime, path: &QueuePath) {
        self.write(|| [Record::of(now, RecordKind::QueueRemoved, path.clone())]);
    }

    /// Records that no queue takes an application.
    pub(crate) fn rejected(&self, now: SystemTime, application: impl Into<Arc<str>>, cause: &str) {
        self.write(|| {
            [Record {
                message: Some(cause.into()),
                ..Record::of(now, RecordKind::ApplicationRejected, application)
            }]
        });
    }

    /// Records an application's state, unless that is the one that was `noted` last.
    pub(super) fn record_state(
        &self,
        now: SystemTime,
        application: &Application,
        noted: &mut Option<ApplicationState>,
    ) {
        self.write(|| {
            let (state, id) = (application.state(), application.id());
            let former = noted.replace(state);
            let is_new = former.is_none() && state == ApplicationState::New;
            let has_left = matches!(state, ApplicationState::Completed | ApplicationState::Failed);
            let in_queue = |kind| Record::of(now, kind, application.queue().path().clone()).about(id.clone());
            let records = [
                is_new.then(|| Record::of(now, RecordKind::ApplicationAdded, id.clone())),
                is_new.then(|| in_queue(RecordKind::QueueGotApplication)),
                (former != Some(state))
                    .then(|| Record::of(now, RecordKind::ApplicationEntered(state), id.clone())),
                has_left.then(|| in_queue(RecordKind::QueueLostApplication)),
                has_left.then(|| Record::of(now, RecordKind::ApplicationRemoved, id.clone())),
            ];
            records.into_iter().flatten()
        });
    }

    /// Records that an application has a new pending pod.
    pub(super) fn asked(&self, now: SystemTime, pod: &Allocation) {
        self.write(|| record_in_application(now, RecordKind::ApplicationAskedForPod, pod));
    }

    /// Records that a pod is bound.
    pub(crate) fn bound(&self, now: SystemTime, pod: &Allocation) {
        self.write(|| {
            records_on_node(
                now,
                [RecordKind::ApplicationGotPod, RecordKind::NodeGotPod, RecordKind::UserTookFromQueue],
                pod,
            )
        });
    }

    /// Records that a pod is gone. Call it before the allocation is released.
    pub(super) fn released(&self, now: SystemTime, pod: &Allocation, was_evicted: bool) {
        if self.is_on() && pod.state() == AllocationState::Bound {
            let kind = if was_evicted {
                RecordKind::ApplicationLostPodToEviction
            } else {
                RecordKind::ApplicationEndedPod
            };
            self.write(|| {
                records_on_node(now, [kind, RecordKind::NodeLostPod, RecordKind::UserGaveToQueue], pod)
            });
        } else {
            self.write(|| record_in_application(now, RecordKind::ApplicationWithdrewPod, pod));
        }
    }
}

/// A record about a pod, filed under its application.
fn record_in_application(now: SystemTime, kind: RecordKind, pod: &Allocation) -> Option<Record> {
    Some(Record::of(now, kind, pod.application()?.id().clone()).about(pod.key().clone()).sized(&pod.size()))
}

/// The records about a pod that came to a node or left it: for its application, its node and its user.
fn records_on_node(
    now: SystemTime,
    [of_application, of_node, of_user]: [RecordKind; 3],
    pod: &Allocation,
) -> impl Iterator<Item = Record> + use<> {
    let records = pod.application().zip(pod.node()).map(|(application, node)| {
        let (key, size) = (pod.key(), pod.size());
        let records = [
            Record::of(now, of_application, application.id().clone()).about(key.clone()),
            Record::of(now, of_node, node.name().clone()).about(key.clone()),
            Record::of(now, of_user, application.user().name.clone())
                .about(application.queue().path().clone()),
        ];
        records.map(|record| record.sized(&size))
    });
    records.into_iter().flatten()
}

impl Record {
    pub(crate) fn of(time: SystemTime, kind: RecordKind, object: impl Into<Arc<str>>) -> Self {
        Self { time, kind, object: object.into().into(), reference: None, amount: None, message: None }
    }

    fn about(self, reference: impl Into<Arc<str>>) -> Self {
        Self { reference: Some(reference.into().into()), ..self }
    }

    pub(crate) fn sized(self, amount: &Arc<Amount>) -> Self {
        Self { amount: Some(Arc::clone(amount)), ..self }
    }
}

impl State {
    /// Records the queues that were made before the loop was first told the time.
    pub(super) fn begin_journal(&mut self) {
        let queues = &mut self.ledger.queues;
        if queues.recorder.is_on() && !std::mem::replace(&mut queues.recorder.has_begun, true) {
            for (_, queue) in queues.iter() {
                queues.recorder.queue_defined(self.now, (queue.path(), queue.origin), None, &queue.settings);
            }
        }
    }

    pub(crate) fn open_journal(&mut self, journal: Arc<Journal>) {
        self.ledger.queues.recorder = EventRecorder::new(journal);
    }

    pub(crate) fn journal(&self) -> Option<&Journal> {
        self.ledger.queues.recorder.journal.as_deref()
    }
}
