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

#[derive(Debug, Default)]
pub(crate) struct EventRecorder {
    journal: Option<Arc<Journal>>,
    /// Whether what existed when the journal was started has been entered.
    has_begun: bool,
}

impl EventRecorder {
    fn new(journal: Arc<Journal>) -> Self {
        Self { journal: Some(journal), has_begun: false }
    }

    pub(crate) fn is_on(&self) -> bool {
        self.journal.is_some()
    }

    fn write<I: IntoIterator<Item = Record>>(&self, records: impl FnOnce() -> I) {
        if let Some(journal) = self.journal.as_ref().filter(|_| self.has_begun) {
            journal.append(records());
        }
    }

    pub(crate) fn node(&self, now: SystemTime, kind: RecordKind, node: &Name, capacity: &Arc<Amount>) {
        self.write(|| [Record::of(now, kind, node.clone()).sized(capacity)]);
    }

    /// A queue was made or, if it had `former` settings, redefined.
    pub(crate) fn queue_defined(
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
            let has_new_max = former.map_or(!settings.max.is_unlimited(), |own| own.max != settings.max);
            let has_new_guarantee =
                former.map_or(!settings.guaranteed.is_zero(), |own| own.guaranteed != settings.guaranteed);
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

    pub(crate) fn queue_removed(&self, now: SystemTime, path: &QueuePath) {
        self.write(|| [Record::of(now, RecordKind::QueueRemoved, path.clone())]);
    }

    pub(crate) fn rejected(&self, now: SystemTime, application: impl Into<Arc<str>>, cause: &str) {
        self.write(|| {
            [Record {
                message: Some(cause.into()),
                ..Record::of(now, RecordKind::ApplicationRejected, application)
            }]
        });
    }

    /// Enters an application's state, unless that is the one that was `noted` last.
    pub(crate) fn follow(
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

    pub(crate) fn asked(&self, now: SystemTime, pod: &Allocation) {
        self.write(|| in_application(now, RecordKind::ApplicationAskedForPod, pod));
    }

    pub(crate) fn bound(&self, now: SystemTime, pod: &Allocation) {
        self.write(|| {
            on_node(
                now,
                [RecordKind::ApplicationGotPod, RecordKind::NodeGotPod, RecordKind::UserTookFromQueue],
                pod,
            )
        });
    }

    /// The pod is about to be released.
    pub(crate) fn released(&self, now: SystemTime, pod: &Allocation, was_evicted: bool) {
        if self.is_on() && pod.state() == AllocationState::Bound {
            let kind = if was_evicted {
                RecordKind::ApplicationLostPodToEviction
            } else {
                RecordKind::ApplicationEndedPod
            };
            self.write(|| on_node(now, [kind, RecordKind::NodeLostPod, RecordKind::UserGaveToQueue], pod));
        } else {
            self.write(|| in_application(now, RecordKind::ApplicationWithdrewPod, pod));
        }
    }
}

fn in_application(now: SystemTime, kind: RecordKind, pod: &Allocation) -> Option<Record> {
    Some(Record::of(now, kind, pod.application()?.id().clone()).about(pod.key().clone()).sized(&pod.size()))
}

fn on_node(
    now: SystemTime,
    [own, of_node, of_user]: [RecordKind; 3],
    pod: &Allocation,
) -> impl Iterator<Item = Record> + use<> {
    let records = pod.application().zip(pod.node()).map(|(application, node)| {
        let (key, size) = (pod.key(), pod.size());
        let records = [
            Record::of(now, own, application.id().clone()).about(key.clone()),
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
    /// Enters the queues that there were before the loop knew the time.
    pub(super) fn begin_journal(&mut self) {
        let queues = &mut self.ledger.queues;
        if queues.recorder.is_on() && !std::mem::replace(&mut queues.recorder.has_begun, true) {
            for (_, own) in queues.iter() {
                queues.recorder.queue_defined(self.now, (own.path(), own.origin), None, &own.settings);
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
