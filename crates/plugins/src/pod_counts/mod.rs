//! Counts of pods for each selector and domain, updated as pods come and go.
//!
//! `InterPodAffinity` and `PodTopologySpread` read these, where kube-scheduler's walk all pods in PreFilter. There
//! are two kinds of counter. One counts the pods that a [`Query`] selects, from the first time that a waiting pod
//! asks. The other counts the placed pods that have a given affinity term, since such a term also applies to the pods
//! that come later.

mod counts;
mod pods_by_label;
mod query;
mod topics;

mod topology;
mod view;

use std::sync::Arc;

use bayplan_framework::model::{Namespace, Node, Pod, PodAffinityTerm, SelectorIndex};
use bayplan_framework::snapshot::{Index, NodeId, ObjectChange, PlacedPod, Revision, Snapshot};
use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use counts::DomainCounts;
use pods_by_label::PodsByLabel;
use query::namespaces_of;
pub(crate) use query::{NodeScope, Query, TermKind, affinity_terms, selects};
pub(crate) use topics::publish_labels;

pub(crate) use topology::Grouping;
use topology::Topology;
pub(crate) use view::CounterView;

/// A sweep keeps this many idle queries, the most recently asked, because making a counter again means visiting the
/// pods that it selects.
const IDLE_QUERIES_KEPT: usize = 2048;

/// Refers to a counter, and keeps a sweep from dropping it.
#[derive(Clone, Debug)]
pub(crate) struct CounterRef(Arc<CounterId>);

#[derive(Debug)]
struct CounterId {
    slot: usize,
    serial: u64,
}

impl CounterRef {
    /// Differs between any two counters, including an outdated one and its replacement.
    pub(crate) fn serial(&self) -> u64 {
        self.0.serial
    }
}

struct Counter {
    handle: CounterRef,
    counted: Counted,
    topology: usize,
    counts: DomainCounts,
    last_asked: u64,
    /// How many domains the nodes in scope form, and when that was worked out.
    domains: Option<(Revision, usize)>,
}

/// Which pods a counter counts.
enum Counted {
    /// Those that the query selects.
    Selected(Query),
    /// A query that reads namespaces' labels, after a namespace has changed. It is counted afresh when next asked.
    Outdated(Query),
    /// Those that have this term in their spec.
    WithTerm(TermKind, PodAffinityTerm),
}

/// The snapshot index that owns all counters.
#[derive(Default)]
pub(crate) struct PodCounts {
    topologies: Slab<Topology>,
    counters: Slab<Counter>,
    queries: HashMap<Query, usize>,
    queries_by_label: SelectorIndex<usize>,
    terms: HashMap<PodAffinityTerm, SmallVec<[(TermKind, usize); 1]>>,
    terms_by_label: SelectorIndex<usize>,
    pods: PodsByLabel,
    /// Ticks for each query and each new counter. It gives serial numbers, and the order of last use.
    clock: u64,
    /// The next sweep comes when the number of counters has doubled, which keeps the cost for each one constant.
    counters_after_sweep: usize,
}

impl PodCounts {
    pub(crate) fn read(&self, counter: &CounterRef) -> CounterView<'_> {
        let counter = &self.counters[counter.0.slot];
        CounterView { topology: &self.topologies[counter.topology], counts: &counter.counts }
    }

    /// The counter for `query`. A new one first counts the pods that are already placed.
    pub(crate) fn track(&mut self, query: Query, snapshot: &Snapshot) -> CounterRef {
        self.clock += 1;
        if let Some(&slot) = self.queries.get(&query) {
            let counter = &mut self.counters[slot];
            if matches!(counter.counted, Counted::Selected(_)) {
                counter.last_asked = self.clock;
                return counter.handle.clone();
            }
        }
        let slot = self.add_counter(Counted::Selected(query.clone()), &query.grouping, snapshot);
        let counter = &mut self.counters[slot];
        for pod in self.pods.candidates(snapshot, &query) {
            if query.counts(pod, snapshot) {
                counter.add(&self.topologies, pod, 1);
            }
        }
        for namespace in query.namespaces() {
            self.queries_by_label.insert(&slot, namespace, query.requirements());
        }
        self.queries.insert(query, slot);
        counter.handle.clone()
    }

    /// How many domains the nodes in the [scope](NodeScope) of a query's counter form.
    pub(crate) fn domains_in_scope(&mut self, counter: &CounterRef, snapshot: &Snapshot) -> usize {
        let counter = &mut self.counters[counter.0.slot];
        match (&counter.counted, counter.domains) {
            (_, Some((revision, domains))) if revision == snapshot.facts_revision() => domains,
            (Counted::Selected(query), _) => {
                let domains = self.topologies[counter.topology].count_domains(&query.nodes.nodes(snapshot));
                counter.domains = Some((snapshot.facts_revision(), domains));
                domains
            }
            _ => 0,
        }
    }

    /// The terms of placed pods that select `pod`, each with the counter of the pods that have it.
    pub(crate) fn terms_selecting<'a>(
        &'a self,
        pod: &'a Pod,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = (TermKind, &'a PodAffinityTerm, &'a CounterRef)> {
        let counters =
            self.terms_by_label.candidates(&pod.namespace, &pod.labels).map(|slot| &self.counters[*slot]);
        counters.filter(|counter| !counter.counts.is_zero()).filter_map(|counter| match &counter.counted {
            Counted::WithTerm(kind, term) if selects(term, pod, snapshot) => {
                Some((*kind, term, &counter.handle))
            }
            _ => None,
        })
    }

    fn count(&mut self, snapshot: &Snapshot, pod: PlacedPod<'_>, change: i32) {
        for slot in self.queries_by_label.candidates(&pod.namespace, &pod.labels) {
            let counter = &mut self.counters[*slot];
            if matches!(&counter.counted, Counted::Selected(query) if query.counts(pod, snapshot)) {
                counter.add(&self.topologies, pod, change);
            }
        }
        for (kind, term) in affinity_terms(&pod) {
            let slot = self.counter_for_term(kind, term, snapshot);
            self.counters[slot].add(&self.topologies, pod, change);
        }
    }

    /// The counter of the placed pods that have `term`, made if need be.
    fn counter_for_term(&mut self, kind: TermKind, term: &PodAffinityTerm, snapshot: &Snapshot) -> usize {
        if let Some((_, slot)) = self.terms.get(term).into_iter().flatten().find(|(other, _)| *other == kind)
        {
            return *slot;
        }
        let grouping = Grouping::Label(term.topology_key.clone());
        let slot = self.add_counter(Counted::WithTerm(kind, term.clone()), &grouping, snapshot);
        self.terms.entry(term.clone()).or_default().push((kind, slot));
        for namespace in namespaces_of(term) {
            self.terms_by_label.insert(&slot, namespace, term.selector.requirements());
        }
        slot
    }

    fn add_counter(&mut self, counted: Counted, grouping: &Grouping, snapshot: &Snapshot) -> usize {
        if self.counters.len() >= 2 * self.counters_after_sweep.max(IDLE_QUERIES_KEPT) {
            self.sweep();
        }
        let known =
            self.topologies.iter().find(|(_, topology)| topology.grouping == *grouping).map(|(slot, _)| slot);
        let topology =
            known.unwrap_or_else(|| self.topologies.insert(Topology::new(grouping.clone(), snapshot)));
        self.clock += 1;
        let handle = CounterRef(Arc::new(CounterId { slot: self.counters.vacant_key(), serial: self.clock }));
        self.counters.insert(Counter {
            handle,
            counted,
            topology,
            counts: DomainCounts::default(),
            last_asked: self.clock,
            domains: None,
        })
    }

    /// Drops the counters of terms that no pod has any more, and of the queries that were asked longest ago.
    fn sweep(&mut self) {
        let idle = self.counters.iter().filter(|(_, counter)| Arc::strong_count(&counter.handle.0) == 1);
        let mut droppable: Vec<_> = idle
            .filter_map(|(slot, counter)| match counter.counted {
                Counted::Selected(_) => Some((Some(counter.last_asked), slot)),
                Counted::Outdated(_) => Some((None, slot)),
                Counted::WithTerm(..) => counter.counts.is_zero().then_some((None, slot)),
            })
            .collect();
        droppable.sort_unstable();
        let kept =
            droppable.iter().rev().take(IDLE_QUERIES_KEPT).filter(|(asked, _)| asked.is_some()).count();
        for &(_, slot) in &droppable[..droppable.len() - kept] {
            match self.counters.remove(slot).counted {
                Counted::Selected(query) | Counted::Outdated(query) => {
                    for namespace in query.namespaces() {
                        self.queries_by_label.remove(&slot, namespace, query.requirements());
                    }
                }
                Counted::WithTerm(_, term) => {
                    for namespace in namespaces_of(&term) {
                        self.terms_by_label.remove(&slot, namespace, term.selector.requirements());
                    }
                }
            }
        }
        self.queries.retain(|_, slot| self.counters.contains(*slot));
        self.terms.retain(|_, kinds| {
            kinds.retain(|(_, slot)| self.counters.contains(*slot));
            !kinds.is_empty()
        });
        self.topologies.retain(|slot, _| self.counters.iter().any(|(_, counter)| counter.topology == slot));
        self.pods = PodsByLabel::default();
        self.counters_after_sweep = self.counters.len();
    }
}

impl Counter {
    fn add(&mut self, topologies: &Slab<Topology>, pod: PlacedPod<'_>, change: i32) {
        if let Some(domain) = topologies[self.topology].domain_of(pod.host().id()) {
            self.counts.add(domain, change);
        }
    }
}

impl Index for PodCounts {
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
        for (_, counter) in self.counters.iter_mut().take_while(|_| change.is::<Namespace>()) {
            if let Counted::Selected(query) = &counter.counted
                && query.reads_namespace_labels()
            {
                counter.counted = Counted::Outdated(query.clone());
            }
        }
    }
}
