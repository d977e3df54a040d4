//! `InterPodAffinity`.

use std::sync::Arc;

use bayplan_framework::model::{Name, Namespace, Pod, PodAffinityTerm};
use bayplan_framework::plugin::{
    Candidates, Change, Code, Context, ContextMut, Dependency, Events, Extensions, Filter, Handle, MAX_SCORE,
    Plugin, PreFilter, PreScore, Scale, Score, ScoreRange, Scoring, Sheet, Sieve, Status, Topics, Verdict,
};
use bayplan_framework::profile::ArgumentError;
use bayplan_framework::snapshot::{NodeSet, NodeView, Snapshot};
use serde::Deserialize;

use crate::bounded::Bounded;
use crate::pod_counts::{
    CounterRef, Grouping, NodeScope, PodCounts, Query, TermKind, affinity_terms, publish_labels, selects,
};

const AFFINITY_MISMATCH: &str = "node(s) didn't match pod affinity rules";
const ANTI_AFFINITY_MISMATCH: &str = "node(s) didn't match pod anti-affinity rules";
const EXISTING_ANTI_AFFINITY_MISMATCH: &str = "node(s) didn't satisfy existing pods anti-affinity rules";
/// kube-scheduler's default for `hardPodAffinityWeight`.
const DEFAULT_HARD_WEIGHT: u8 = 1;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Arguments {
    hard_pod_affinity_weight: Option<Bounded<0, 100>>,
    ignore_preferred_terms_of_existing_pods: bool,
}

pub(crate) struct InterPodAffinity {
    hard_weight: i32,
    ignores_others_preferences: bool,
}

impl InterPodAffinity {
    #[expect(
        clippy::unnecessary_wraps,
        clippy::needless_pass_by_value,
        reason = "the signature of a factory"
    )]
    pub(crate) fn new(arguments: Arguments, _: Handle) -> Result<Self, ArgumentError> {
        Ok(Self {
            hard_weight: arguments.hard_pod_affinity_weight.map_or(DEFAULT_HARD_WEIGHT, Bounded::get).into(),
            ignores_others_preferences: arguments.ignore_preferred_terms_of_existing_pods,
        })
    }
}

/// A counter of pods, by the domains of the topology key `key`.
#[derive(Clone)]
struct TermCounter {
    key: Name,
    counter: CounterRef,
}

impl TermCounter {
    /// Counts the pods that all of `terms` select, by the domains of `key`. A pod for which room is only being held
    /// may never come, so it counts for required anti-affinity alone.
    fn selected(cx: &mut ContextMut<'_>, terms: &[PodAffinityTerm], key: &Name, kind: TermKind) -> Self {
        let grouping = Grouping::Label(key.clone());
        let query = Query {
            terms: terms.to_vec(),
            grouping,
            counts_terminating: true,
            counts_tentative: kind == TermKind::RequiredAntiAffinity,
            nodes: NodeScope::default(),
        };
        Self {
            key: key.clone(),
            counter: cx
                .update_index(|pod_counts: &mut PodCounts, snapshot| pod_counts.track(query, snapshot)),
        }
    }

    fn of_term(cx: &mut ContextMut<'_>, term: &PodAffinityTerm, kind: TermKind) -> Self {
        Self::selected(cx, std::slice::from_ref(term), &term.topology_key, kind)
    }
}

#[derive(Clone, Default)]
pub(crate) struct State {
    /// For the pod's required affinity: each must count a pod in the node's domain.
    affinity: Vec<TermCounter>,
    /// Whether the pod matches its own affinity terms. If it does and no other pod does, it may go first.
    matches_its_affinity: bool,
    /// For the pod's required anti-affinity: none may count a pod in the node's domain.
    anti_affinity: Vec<TermCounter>,
    /// The same for placed pods' required anti-affinity terms that select this pod.
    existing_anti_affinity: Vec<TermCounter>,
    /// Whether one of those terms is not also the pod's own. It then selects by labels that equivalent pods need not
    /// have.
    depends_on_labels: bool,
    /// For scoring: the weight that each counted pod adds to the nodes of its domain.
    weighted: Vec<(TermCounter, i32)>,
}

impl State {
    fn find_existing_anti_affinity(&mut self, pod: &Pod, snapshot: &Snapshot) {
        self.existing_anti_affinity.clear();
        for (kind, term, counter) in snapshot.index::<PodCounts>().terms_selecting(pod, snapshot) {
            if kind == TermKind::RequiredAntiAffinity {
                self.depends_on_labels |= !pod.shape.pod_anti_affinity.required.contains(term);
                self.existing_anti_affinity
                    .push(TermCounter { key: term.topology_key.clone(), counter: counter.clone() });
            }
        }
    }

    fn is_first(&self, pod_counts: &PodCounts) -> bool {
        self.matches_its_affinity
            && self.affinity.iter().all(|counted| pod_counts.read(&counted.counter).is_zero())
    }

    fn all_anti_affinity(&self) -> impl Iterator<Item = (&TermCounter, &'static str)> {
        self.anti_affinity.iter().map(|counted| (counted, ANTI_AFFINITY_MISMATCH)).chain(
            self.existing_anti_affinity.iter().map(|counted| (counted, EXISTING_ANTI_AFFINITY_MISMATCH)),
        )
    }
}

/// The terms by which pods for which room is being made would keep this one away.
fn nominees_anti_affinity<'a>(cx: &Context<'a>) -> impl Iterator<Item = &'a PodAffinityTerm> {
    let terms = cx.snapshot.all_nominees().flat_map(|nominee| &nominee.shape.pod_anti_affinity.required);
    terms.filter(|term| selects(term, cx.pod, cx.snapshot))
}

fn has_nominee_with_anti_affinity(cx: &Context<'_>) -> bool {
    nominees_anti_affinity(cx).next().is_some()
}

/// Whether the labels of other namespaces than its own say which pods count for `pod`.
fn selects_namespaces(pod: &Pod) -> bool {
    let mut terms = pod.shape.pod_affinity.required.iter().chain(&pod.shape.pod_anti_affinity.required);
    terms.any(|term| term.namespace_selector.as_ref().is_some_and(|selector| !selector.is_empty()))
}

/// What a rejected pod waits for, besides the pods that its own terms select.
#[derive(Hash)]
enum Topic<'a> {
    /// A pod that has this required anti-affinity leaves.
    Departure(&'a PodAffinityTerm),
    /// This namespace changes or, with `None`, any does.
    Namespace(Option<&'a Name>),
}

fn dependency<'a>(counters: impl Iterator<Item = &'a TermCounter> + Clone) -> Dependency {
    Dependency::domains(counters.clone().map(|counted| counted.key.clone()))
        .given(counters.map(|counted| counted.counter.serial()))
}

impl Plugin for InterPodAffinity {
    const NAME: &'static str = "InterPodAffinity";
    type State = State;

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_filter().filter().pre_score().score().index::<PodCounts>();
    }

    fn wakes_on(&self) -> Events {
        let of_nodes = Events::NODE_ADDED | Events::NODE_REMOVED | Events::NODE_LABELS;
        of_nodes | Events::POD_PLACED | Events::POD_REMOVED | Events::POD_LABELS | Events::OBJECT
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        let (needs, avoids) = (&cx.pod.shape.pod_affinity.required, &cx.pod.shape.pod_anti_affinity.required);
        let picks =
            |term, pod: &Option<Arc<Pod>>| pod.as_ref().is_some_and(|pod| selects(term, pod, cx.snapshot));
        let existing_terms =
            || cx.snapshot.index::<PodCounts>().terms_selecting(cx.pod, cx.snapshot).map(|(_, term, _)| term);
        match change {
            Change::Pod { old, new, .. } => {
                let is_needed = |pod| !needs.is_empty() && needs.iter().all(|term| picks(term, pod));
                let mut departed_terms = old
                    .iter()
                    .filter(|_| new.is_none())
                    .flat_map(|old| &old.shape.pod_anti_affinity.required);
                is_needed(old) != is_needed(new)
                    || avoids.iter().any(|term| picks(term, old) && !picks(term, new))
                    || departed_terms.any(|term| selects(term, cx.pod, cx.snapshot))
            }
            // If the node lost a label, a placed pod's term with that topology key may now count nowhere, and then
            // cannot be looked up. So a lost label always says yes.
            Change::Node { old: Some(old), new: Some(new) } => {
                let has_moved = |term: &PodAffinityTerm| {
                    old.labels.get(&term.topology_key) != new.labels.get(&term.topology_key)
                };
                let has_lost_a_label = old.labels.iter().any(|(key, _)| new.labels.get(key).is_none());
                has_lost_a_label || needs.iter().chain(avoids).chain(existing_terms()).any(has_moved)
            }
            Change::Object(change) => {
                change.is::<Namespace>()
                    && (change.key().name == cx.pod.namespace || selects_namespaces(cx.pod))
            }
            _ => true,
        }
    }

    fn subscribe(&self, cx: &Context<'_>, topics: &mut Topics) -> Events {
        let (shape, pod_counts) = (&cx.pod.shape, cx.snapshot.index::<PodCounts>());
        // A pod that it needs matches all of its affinity terms, and so the first.
        for term in shape.pod_affinity.required.iter().take(1).chain(&shape.pod_anti_affinity.required) {
            pod_counts.subscribe_to_selected(term, topics);
        }
        // A term that comes later can only keep it off more nodes, and is found by its next attempt.
        let existing = pod_counts.terms_selecting(cx.pod, cx.snapshot);
        let repelling =
            existing.filter(|(kind, ..)| *kind == TermKind::RequiredAntiAffinity).map(|(_, term, _)| term);
        repelling.chain(nominees_anti_affinity(cx)).for_each(|term| topics.add(Topic::Departure(term)));
        topics.add(Topic::Namespace((!selects_namespaces(cx.pod)).then_some(&cx.pod.namespace)));
        Events::POD_PLACED | Events::POD_REMOVED | Events::POD_LABELS | Events::OBJECT
    }

    fn publish(&self, _: &Snapshot, change: &Change, topics: &mut Topics) {
        match change {
            Change::Pod { old, new, .. } => {
                old.iter().chain(new).for_each(|pod| publish_labels(pod, topics));
                let terms = old.iter().flat_map(|old| &old.shape.pod_anti_affinity.required);
                terms.for_each(|term| topics.add(Topic::Departure(term)));
            }
            Change::Object(change) if change.is::<Namespace>() => {
                topics.add(Topic::Namespace(Some(&change.key().name)));
                topics.add(Topic::Namespace(None));
            }
            _ => {}
        }
    }
}

impl PreFilter for InterPodAffinity {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, state: &mut State) -> Result<Candidates, Status> {
        let (needs, avoids) = (&cx.pod.shape.pod_affinity.required, &cx.pod.shape.pod_anti_affinity.required);
        state.affinity = needs
            .iter()
            .map(|term| TermCounter::selected(cx, needs, &term.topology_key, TermKind::RequiredAffinity))
            .collect();
        state.matches_its_affinity = needs.iter().all(|term| selects(term, cx.pod, cx.snapshot()));
        state.anti_affinity = avoids
            .iter()
            .map(|term| TermCounter::of_term(cx, term, TermKind::RequiredAntiAffinity))
            .collect();
        state.find_existing_anti_affinity(cx.pod, cx.snapshot());
        let is_unconstrained = state.affinity.is_empty()
            && state.all_anti_affinity().next().is_none()
            && !has_nominee_with_anti_affinity(&cx.shared());
        Ok(if is_unconstrained { Candidates::Skip } else { Candidates::All })
    }

    fn add_pod(&self, cx: &Context<'_>, state: &mut State, added: &Pod, _: NodeView<'_>) -> Verdict {
        if !added.shape.pod_anti_affinity.required.is_empty() {
            state.find_existing_anti_affinity(cx.pod, cx.snapshot);
        }
        Ok(())
    }
}

impl Filter for InterPodAffinity {
    fn filter(&self, cx: &Context<'_>, state: &State, node: NodeView<'_>) -> Verdict {
        let pod_counts = cx.snapshot.index::<PodCounts>();
        let is_near = |counted: &TermCounter| pod_counts.read(&counted.counter).in_domain_of(node.id()) > 0;
        let has_keys = || state.affinity.iter().all(|counted| node.labels.get(&counted.key).is_some());
        if !(state.affinity.iter().all(is_near) || state.is_first(pod_counts) && has_keys()) {
            return Err(Status::unresolvable(AFFINITY_MISMATCH));
        }
        state
            .all_anti_affinity()
            .find(|(counted, _)| is_near(counted))
            .map_or(Ok(()), |(_, why)| Err(Status::unschedulable(why)))
    }

    fn filter_column(&self, cx: &Context<'_>, state: &State, sieve: &mut Sieve<'_>) -> Verdict {
        let pod_counts = cx.snapshot.index::<PodCounts>();
        for counted in &state.affinity {
            if state.is_first(pod_counts) {
                let labelled = cx.snapshot.labels().with_key(&counted.key);
                sieve.reject(Code::Unresolvable, AFFINITY_MISMATCH, |block, _| !labelled.mask(block));
            } else {
                let near = pod_counts.read(&counted.counter).above(0);
                sieve.reject(Code::Unresolvable, AFFINITY_MISMATCH, |block, mask| !near(block, mask));
            }
        }
        for (counted, why) in state.all_anti_affinity() {
            sieve.reject(Code::Unschedulable, why, pod_counts.read(&counted.counter).above(0));
        }
        Ok(())
    }

    fn filter_depends_on(&self, cx: &Context<'_>, state: &State) -> Dependency {
        let is_first = state.is_first(cx.snapshot.index());
        let all = dependency(
            state.affinity.iter().chain(&state.anti_affinity).chain(&state.existing_anti_affinity),
        )
        .given([is_first.into()]);
        if state.depends_on_labels || has_nominee_with_anti_affinity(cx) { all.personal() } else { all }
    }
}

impl PreScore for InterPodAffinity {
    fn pre_score(&self, cx: &mut ContextMut<'_>, state: &mut State, _: &NodeSet) -> Result<Scoring, Status> {
        for (kind, term) in affinity_terms(cx.pod) {
            if let TermKind::Preferred(weight) = kind {
                state.weighted.push((TermCounter::of_term(cx, term, kind), weight));
            }
        }
        if self.ignores_others_preferences && state.weighted.is_empty() {
            return Ok(Scoring::Skip);
        }
        let pod_counts = cx.snapshot().index::<PodCounts>();
        for (kind, term, counter) in pod_counts.terms_selecting(cx.pod, cx.snapshot()) {
            let weight = match kind {
                TermKind::RequiredAffinity => self.hard_weight,
                TermKind::Preferred(weight) => weight,
                TermKind::RequiredAntiAffinity => continue,
            };
            state
                .weighted
                .push((TermCounter { key: term.topology_key.clone(), counter: counter.clone() }, weight));
        }
        state
            .weighted
            .retain(|(counted, weight)| *weight != 0 && !pod_counts.read(&counted.counter).is_zero());
        Ok(if state.weighted.is_empty() { Scoring::Skip } else { Scoring::PerNode })
    }

    fn reads_feasible(&self, _: &Context<'_>) -> bool {
        false
    }
}

/// Adds `weight` for each of `pods` to a raw score. It never returns `i32::MIN`, which means unscored.
#[inline]
fn add_weighted(score: i32, pods: u32, weight: i32) -> i32 {
    score.saturating_add(pods.cast_signed().saturating_mul(weight)).max(-i32::MAX)
}

impl Score for InterPodAffinity {
    #[expect(clippy::cast_possible_truncation, reason = "kube-scheduler's arithmetic")]
    const SCALE: Scale = Scale::Relative(|raw, ScoreRange { min, max }| {
        let [raw, min, max] = [raw, min, max].map(f64::from);
        if max > min { (f64::from(MAX_SCORE) * ((raw - min) / (max - min))) as i32 } else { 0 }
    });

    fn score(&self, cx: &Context<'_>, state: &State, node: NodeView<'_>) -> Result<i32, Status> {
        let pod_counts = cx.snapshot.index::<PodCounts>();
        let counts = state
            .weighted
            .iter()
            .map(|(counted, weight)| (pod_counts.read(&counted.counter).in_domain_of(node.id()), *weight));
        Ok(counts.fold(0, |score, (pods, weight)| add_weighted(score, pods, weight)))
    }

    fn score_column(&self, cx: &Context<'_>, state: &State, sheet: &mut Sheet<'_>) -> Verdict {
        for (counted, weight) in &state.weighted {
            let view = cx.snapshot.index::<PodCounts>().read(&counted.counter);
            for (block, mask, scores) in sheet.blocks() {
                view.for_each(block, mask, |lane, pods| {
                    scores[lane] = add_weighted(scores[lane], pods, *weight);
                });
            }
        }
        Ok(())
    }

    fn score_depends_on(&self, _: &Context<'_>, state: &State) -> Dependency {
        let weights = state.weighted.iter().map(|(_, weight)| weight.cast_unsigned().into());
        dependency(state.weighted.iter().map(|(counted, _)| counted)).given(weights)
    }
}
