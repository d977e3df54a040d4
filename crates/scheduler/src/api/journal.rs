//! What the loop has done lately. Everything in it is bounded.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Uid};
use bayplan_locking::{Mutex, Token, rank};
use bayplan_objects::{ApplicationState, QueuePath};
use bayplan_resources::Amount;

use super::action::Eviction;
use super::samples::{Sample, Trends};

/// Bounds the journal to a few megabytes.
const MOST_RECORDS: usize = 50_000;

/// Of starts and of evictions each, so that a burst of the one does not hide the other.
const MOST_DECISIONS: usize = 1000;

/// The latest records, decisions and samples of one loop. Any thread may read it.
#[derive(Debug)]
pub struct Journal {
    /// The id of the next record, and the latest records.
    records: Mutex<rank::Leaf, (u64, VecDeque<Record>)>,
    /// The latest starts, and the latest evictions.
    decisions: Mutex<rank::Leaf, [VecDeque<JournalDecision>; 2]>,
    trends: Mutex<rank::Leaf, Trends>,
}

/// One thing that has happened to one object.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// When.
    pub time: SystemTime,
    /// What. It says what the other fields hold.
    pub kind: RecordKind,
    /// To what.
    pub object: Name,
    /// What else it concerns.
    pub reference: Option<Name>,
    /// The amount that came, went or was set.
    pub amount: Option<Arc<Amount>>,
    /// Why, in words.
    pub message: Option<Name>,
}

/// The kinds of [`Record`]. Each is named after its object and, where it has one, its reference. A pod goes by its UID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it all")]
pub enum RecordKind {
    ApplicationAdded,
    ApplicationRemoved,
    ApplicationRejected,
    ApplicationEntered(ApplicationState),
    ApplicationAskedForPod,
    ApplicationWithdrewPod,
    ApplicationGotPod,
    ApplicationEndedPod,
    ApplicationLostPodToEviction,
    PodWaitsInApplication,
    NodeAdded,
    NodeRemoved,
    NodeResized,
    NodeOpened,
    NodeClosed,
    NodeGotPod,
    NodeLostPod,
    QueueConfigured,
    QueueMadeOnDemand,
    QueueRemoved,
    QueueMaxSet,
    QueueGuaranteeSet,
    QueueGotApplication,
    QueueLostApplication,
    UserTookFromQueue,
    UserGaveToQueue,
}

/// Some records that follow one another. Each has an id, which counts from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Records {
    /// The ids of all that are kept.
    pub kept: Range<u64>,
    /// The id of the first of `records`.
    pub first: u64,
    /// The records, the oldest first.
    pub records: Vec<Record>,
}

/// A start or an eviction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournalDecision {
    /// When.
    pub time: SystemTime,
    /// The pod's namespace.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
    /// Its node.
    pub node: Name,
    /// Its queue, unless it is another scheduler's.
    pub queue: Option<QueuePath>,
    /// The name of its gang.
    pub gang: Option<Name>,
    /// The workload that it is part of.
    pub workload: Option<Name>,
    /// For a start, the time since the pod was created.
    pub waited: Option<Duration>,
    /// For an eviction, who has taken the pod's place and why.
    pub eviction: Option<Eviction>,
}

impl Journal {
    /// An empty journal that keeps samples for as long as `memory`.
    pub(crate) fn new(memory: Duration) -> Self {
        Self {
            records: Mutex::default(),
            decisions: Mutex::default(),
            trends: Mutex::new(Trends::new(memory)),
        }
    }

    /// At most `count` records from the id `start` on, or from the oldest if that is gone. With no `start`, the latest.
    pub fn records(&self, start: Option<u64>, count: usize) -> Records {
        let mut token = Token::root();
        let (next, records) = &*self.records.lock(&mut token);
        let kept = next - records.len() as u64..*next;
        let first = start.unwrap_or(next.saturating_sub(count as u64)).clamp(kept.start, kept.end);
        let skipped = usize::try_from(first - kept.start).unwrap_or(usize::MAX);
        Records { kept, first, records: records.iter().skip(skipped).take(count).cloned().collect() }
    }

    /// The last thousand starts and the last thousand evictions, the newest first.
    pub fn decisions(&self) -> Vec<JournalDecision> {
        let mut all: Vec<_> = self
            .decisions
            .lock(&mut Token::root())
            .iter()
            .flat_map(|decisions| decisions.iter().rev())
            .cloned()
            .collect();
        all.sort_by_key(|decision| Reverse(decision.time));
        all
    }

    /// The state over time, the oldest first. Each sample holds until the next.
    pub fn samples(&self) -> Vec<Arc<Sample>> {
        self.trends.lock(&mut Token::root()).samples()
    }

    /// Counts a start in the next sample. `place` is the pod's partition and queue.
    pub(crate) fn note_start(&self, waited: Duration, place: Option<(&Name, &QueuePath)>) {
        self.trends.lock(&mut Token::root()).note_start(waited, place);
    }

    pub(crate) fn is_sample_due(&self, time: SystemTime) -> bool {
        self.trends.lock(&mut Token::root()).due <= time
    }

    /// The next sample is due one interval after `next_from`.
    pub(crate) fn add_sample(&self, sample: Sample, next_from: SystemTime) {
        self.trends.lock(&mut Token::root()).push(sample, next_from);
    }

    pub(crate) fn append(&self, new: impl IntoIterator<Item = Record>) {
        let mut token = Token::root();
        let (next, records) = &mut *self.records.lock(&mut token);
        for record in new {
            push(records, record, MOST_RECORDS);
            *next += 1;
        }
    }

    /// Adds a start or an eviction.
    pub(crate) fn note(&self, decision: JournalDecision) {
        let kind = usize::from(decision.eviction.is_some());
        push(&mut self.decisions.lock(&mut Token::root())[kind], decision, MOST_DECISIONS);
    }

    /// The latest eviction that `is_wanted` accepts.
    pub(crate) fn last_eviction(
        &self,
        is_wanted: impl Fn(&JournalDecision) -> bool,
    ) -> Option<JournalDecision> {
        let mut token = Token::root();
        let [_, evictions] = &*self.decisions.lock(&mut token);
        evictions.iter().rev().find(|decision| is_wanted(decision)).cloned()
    }

    /// Takes out an eviction that has not happened after all.
    #[doc(hidden)]
    pub fn forget_eviction(&self, victim: &Uid) {
        let mut token = Token::root();
        let [_, evictions] = &mut *self.decisions.lock(&mut token);
        evictions
            .retain(|decision| decision.eviction.as_ref().is_none_or(|other| other.victim.uid != *victim));
    }
}

/// Adds an item, and drops the oldest if there are `most` already.
fn push<T>(ring: &mut VecDeque<T>, item: T, most: usize) {
    if ring.len() == most {
        ring.pop_front();
    }
    ring.push_back(item);
}
