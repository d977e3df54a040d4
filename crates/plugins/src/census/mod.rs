//! Counts of pods for each selector and domain, updated as pods come and go.
//!
//! There are two kinds of tally. One counts the pods that a [`Query`] selects, from the first time that a
//! waiting pod asks. The other counts the placed pods that carry an affinity term, since such a term binds
//! the pods that come later too.

mod anchors;
mod counts;
mod labelled;
mod query;
mod reading;
mod topology;

use std::sync::Arc;

use bayplan_framework::model::{Namespace, Node, Pod, PodAffinityTerm};
use bayplan_framework::snapshot::{Index, NodeId, ObjectChange, PlacedPod, Revision, Snapshot};
use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;

pub(crate) use anchors::Anchored;
use counts::Counts;
use labelled::Labelled;
pub(crate) use query::{NodeScope, Query, Stance, selects, stances};
pub(crate) use reading::Reading;
pub(crate) use topology::Grouping;
use topology::Topology;

/// So many tallies are kept even if no pod has asked about them lately.
const TALLIES_KEPT: usize = 2048;

/// Stands for a tally, and keeps it from being dropped.
#[derive(Clone, Debug)]
pub(crate) struct TallyRef(Arc<Identity>);

#[derive(Debug)]
struct Identity {
    slot: usize,
    serial: u64,
}

impl TallyRef {
    /// Never the same for two tallies, nor for one before and after it was counted afresh.
    pub(crate) fn serial(&self) -> u64 {
        self.0.serial
    }
}

struct Tally {
    handle: TallyRef,
    subject: Subject,
    topology: usize,
    counts: Counts,
    last_asked: u64,
    /// How many domains the nodes in scope form, and when that was worked out.
    domains: Option<(Revision, usize)>,
}

enum Subject {
    Selected(Query),
    /// A query whose counts a change to a namespace has overtaken.
    Outdated(Query),
    Carried(Stance, PodAffinityTerm),
}

#[derive(Default)]
pub(crate) struct Census {
    topologies: Slab<Topology>,
    tallies: Slab<Tally>,
    queries: HashMap<Query, usize>,
    queries_by_label: Anchored<usize>,
    carried: HashMap<PodAffinityTerm, SmallVec<[(Stance, usize); 1]>>,
    carried_by_label: Anchored<usize>,
    pods: Labelled,
    clock: u64,
    survivors: usize,
}

impl Census {
    pub(crate) fn read(&self, tally: &TallyRef) -> Reading<'_> {
        let tally = &self.tallies[tally.0.slot];
        Reading { topology: &self.topologies[tally.topology], counts: &tally.counts }
    }

    /// The tally of `query`, counted now if it is not kept already.
    pub(crate) fn track(&mut self, query: Query, snapshot: &Snapshot) -> TallyRef {
        self.clock += 1;
        if let Some(&slot) = self.queries.get(&query) {
            let tally = &mut self.tallies[slot];
            if matches!(tally.subject, Subject::Selected(_)) {
                tally.last_asked = self.clock;
                return tally.handle.clone();
            }
        }
        let slot = self.open(Subject::Selected(query.clone()), &query.grouping, snapshot);
        let tally = &mut self.tallies[slot];
        for pod in self.pods.candidates(snapshot, query.requirements()) {
            if query.counts(pod, snapshot) {
                tally.add(&self.topologies, pod, 1);
            }
        }
        self.queries_by_label.insert(&slot, query.requirements());
        self.queries.insert(query, slot);
        tally.handle.clone()
    }

    /// How many domains the nodes in the scope of a query's tally form.
    pub(crate) fn domains_in_scope(&mut self, tally: &TallyRef, snapshot: &Snapshot) -> usize {
        let tally = &mut self.tallies[tally.0.slot];
        match (&tally.subject, tally.domains) {
            (_, Some((revision, domains))) if revision == snapshot.facts_revision() => domains,
            (Subject::Selected(query), _) => {
                let domains = self.topologies[tally.topology].count_domains(&query.nodes.nodes(snapshot));
                tally.domains = Some((snapshot.facts_revision(), domains));
                domains
            }
            _ => 0,
        }
    }

    /// The terms of placed pods that select `pod`, each with the tally of the pods that carry it.
    pub(crate) fn terms_about<'a>(
        &'a self,
        pod: &'a Pod,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = (Stance, &'a PodAffinityTerm, &'a TallyRef)> {
        let tallies = self.carried_by_label.candidates(&pod.labels).map(|slot| &self.tallies[*slot]);
        tallies.filter(|tally| !tally.counts.is_zero()).filter_map(|tally| match &tally.subject {
            Subject::Carried(stance, term) if selects(term, pod, snapshot) => {
                Some((*stance, term, &tally.handle))
            }
            _ => None,
        })
    }

    fn count(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>, change: i32) {
        for slot in self.queries_by_label.candidates(&pod.labels) {
            let tally = &mut self.tallies[*slot];
            if matches!(&tally.subject, Subject::Selected(query) if query.counts(pod, snapshot)) {
                tally.add(&self.topologies, pod, change);
            }
        }
        for (stance, term) in stances(&pod) {
            let slot = self.carriers(stance, term, snapshot);
            self.tallies[slot].add(&self.topologies, pod, change);
        }
    }

    /// The tally of the pods that carry `term`.
    fn carriers(&mut self, stance: Stance, term: &PodAffinityTerm, snapshot: &Snapshot) -> usize {
        if let Some((_, slot)) =
            self.carried.get(term).into_iter().flatten().find(|(other, _)| *other == stance)
        {
            return *slot;
        }
        let grouping = Grouping::Label(term.topology_key.clone());
        let slot = self.open(Subject::Carried(stance, term.clone()), &grouping, snapshot);
        self.carried.entry(term.clone()).or_default().push((stance, slot));
        self.carried_by_label.insert(&slot, term.selector.requirements());
        slot
    }

    fn open(&mut self, subject: Subject, grouping: &Grouping, snapshot: &Snapshot) -> usize {
        if self.tallies.len() >= 2 * self.survivors.max(TALLIES_KEPT) {
            self.sweep();
        }
        let known =
            self.topologies.iter().find(|(_, topology)| topology.grouping == *grouping).map(|(slot, _)| slot);
        let topology =
            known.unwrap_or_else(|| self.topologies.insert(Topology::new(grouping.clone(), snapshot)));
        self.clock += 1;
        let handle = TallyRef(Arc::new(Identity { slot: self.tallies.vacant_key(), serial: self.clock }));
        self.tallies.insert(Tally {
            handle,
            subject,
            topology,
            counts: Counts::default(),
            last_asked: self.clock,
            domains: None,
        })
    }

    /// Drops the terms that no pod carries, and the queries that were asked longest ago.
    fn sweep(&mut self) {
        let idle = self.tallies.iter().filter(|(_, tally)| Arc::strong_count(&tally.handle.0) == 1);
        let mut spare: Vec<_> = idle
            .filter_map(|(slot, tally)| match tally.subject {
                Subject::Selected(_) => Some((Some(tally.last_asked), slot)),
                Subject::Outdated(_) => Some((None, slot)),
                Subject::Carried(..) => tally.counts.is_zero().then_some((None, slot)),
            })
            .collect();
        spare.sort_unstable();
        let kept = spare.iter().rev().take(TALLIES_KEPT).filter(|(asked, _)| asked.is_some()).count();
        for &(_, slot) in &spare[..spare.len() - kept] {
            match self.tallies.remove(slot).subject {
                Subject::Selected(query) | Subject::Outdated(query) => {
                    self.queries_by_label.remove(&slot, query.requirements());
                }
                Subject::Carried(_, term) => {
                    self.carried_by_label.remove(&slot, term.selector.requirements());
                }
            }
        }
        self.queries.retain(|_, slot| self.tallies.contains(*slot));
        self.carried.retain(|_, stances| {
            stances.retain(|(_, slot)| self.tallies.contains(*slot));
            !stances.is_empty()
        });
        self.topologies.retain(|slot, _| self.tallies.iter().any(|(_, tally)| tally.topology == slot));
        self.pods = Labelled::default();
        self.survivors = self.tallies.len();
    }
}

impl Tally {
    fn add(&mut self, topologies: &Slab<Topology>, pod: PlacedPod<'_>, change: i32) {
        if let Some(domain) = topologies[self.topology].domain_of(pod.host().id()) {
            self.counts.add(domain, change);
        }
    }
}

impl Index for Census {
    fn node_changed(&mut self, _: &Snapshot, id: NodeId, old: Option<&Node>, new: Option<&Node>) {
        for (_, topology) in &mut self.topologies {
            topology.update(id, old, new);
        }
    }

    fn pod_added(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>) {
        self.pods.insert(pod);
        self.count(snapshot, pod, 1);
    }

    fn pod_removed(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>) {
        self.pods.remove(pod);
        self.count(snapshot, pod, -1);
    }

    fn object_changed(&mut self, _: &Snapshot, change: &ObjectChange) {
        for (_, tally) in self.tallies.iter_mut().take_while(|_| change.is::<Namespace>()) {
            if let Subject::Selected(query) = &tally.subject
                && query.reads_namespace_labels()
            {
                tally.subject = Subject::Outdated(query.clone());
            }
        }
    }
}
