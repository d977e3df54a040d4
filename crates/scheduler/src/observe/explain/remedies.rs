//! Looks for the smallest changes that let a pod start. Each idea is tried, and kept only if it works.

use std::collections::BTreeSet;
use std::mem::discriminant;
use std::sync::Arc;

use bayplan_framework::model::{Name, Pod, Taint, Uid};
use bayplan_objects::ApplicationOrder;
use bayplan_resources::{Amount, ResourceName};

use super::ahead::{PodAhead, first_in_strict_queue, put_in_turn};
use super::cause::work_for;
use super::good_sense::{has_the_platform, may_cut, may_tolerate};
use super::nodes::{Examination, examine_afresh};
use super::trials::{play, unplaced_members, waivers_for, with_changes};
use crate::api::{Explanation, NearMiss, SuggestedChange, Suggestion, listed};
use crate::decide::{Aim, Findings, find_room, plan, plan_by_priority, pods_to_make_movable};
use crate::queue::{SchedulingQueue, SubQueue};
use crate::state::{Gang, MemberState, Pending, PodId, QueueId, QueueInfo, State, Txn, Work};

/// An explanation offers no more remedies than this.
const MOST_REMEDIES: usize = 4;
/// Added to the weight of a remedy that other work may get ahead of, so that sure ones are listed first.
const CONTESTED_WEIGHT: u32 = 25;

/// In units of about one pod's decision. Once so much is spent, no further trial begins.
const BUDGET: usize = 4000;

/// A gang's trials cost more, so its budget grows by this for each member that has no node.
const BUDGET_PER_MEMBER: usize = 16;

/// A slice of the search begins no further trial once it has spent so much.
const EFFORT_PER_SLICE: usize = 200;
/// With more work ahead than this, a remedy is tried for the pod alone, and is contested.
const MOST_PODS_AHEAD: usize = 256;

/// The highest priority that is not the system's.
const HIGHEST_PRIORITY: i32 = 1_000_000_000;

/// What a trial costs before any member is placed, and for how many members it costs one unit more.
const TRIAL_EFFORT: usize = 10;

const MEMBERS_PER_EFFORT: usize = 4;

/// One thing to try. It may lead to others.
#[derive(Clone, Debug)]
enum Idea {
    /// Nothing but what has to change in any case.
    AsItIs,
    Keep(Vec<SuggestedChange>),
    Examine,
    AdaptTo(Arc<Pod>, NearMiss),
    AddNodes(Arc<Pod>, Vec<NearMiss>),
    LowerReserved,
    DropTopology,
    LowerMinimum,
    MovePods,
    EndPods,
    RaisePriority,
}

/// The search for one pod's remedies. It is made in slices, between which the cluster may change.
#[derive(Debug)]
pub(super) struct Remedies {
    /// How many pods of its gang have no node.
    unplaced: usize,
    /// What has to change before it is tried at all.
    basis: Vec<SuggestedChange>,
    pods_ahead: Vec<(Uid, PodAhead)>,
    /// Whether there is waiting work that no trial plays.
    is_crowded: bool,
    /// The next last.
    ideas: Vec<Idea>,
    /// An idea that a slice had to leave is begun again by the next, which takes the earlier outcomes from here.
    outcomes: Vec<(Trial, Option<Suggestion>)>,
    effort: usize,
    found: Vec<Suggestion>,
}

/// Some changes, and whether the work ahead is played first.
type Trial = (Vec<SuggestedChange>, bool);

/// One slice of the search.
struct RemedySearch<'a> {
    txn: Txn<'a>,
    scheduling_queue: &'a SchedulingQueue,
    id: PodId,
    progress: &'a mut Remedies,
    pods_ahead: Vec<PodAhead>,
    spent: Findings,
    /// Whether a trial has been put off to the next slice, so that what the idea has come to is void.
    is_interrupted: bool,
}

impl Remedies {
    /// `None` if no queue takes the pod.
    pub(super) fn new(
        state: &State,
        scheduling_queue: &SchedulingQueue,
        id: PodId,
        mut pods_ahead: Vec<PodAhead>,
    ) -> Option<Self> {
        let basis = preconditions(state, scheduling_queue, id)?;
        let is_crowded = pods_ahead.len() > MOST_PODS_AHEAD;
        put_in_turn(scheduling_queue, &mut pods_ahead, if is_crowded { 0 } else { MOST_PODS_AHEAD });
        let with_uid = |pod_ahead: PodAhead| (state.pending()[pod_ahead.id].pod().uid.clone(), pod_ahead);
        let (unplaced, pods_ahead) =
            (unplaced_members(state, id).len(), pods_ahead.into_iter().map(with_uid).collect());
        let (outcomes, effort, found) = Default::default();
        Some(Self {
            unplaced,
            basis,
            pods_ahead,
            is_crowded,
            ideas: vec![Idea::AsItIs],
            outcomes,
            effort,
            found,
        })
    }

    /// Does one slice for the waiting pod `id`. Returns whether any ideas are left.
    pub(super) fn go_on(&mut self, txn: &mut Txn<'_>, scheduling_queue: &SchedulingQueue, id: PodId) -> bool {
        let still_waits = |(uid, PodAhead { id, .. }): &&(Uid, PodAhead)| {
            txn.pending().id(uid) == Some(*id) && scheduling_queue.class_of(*id).is_some()
        };
        let pods_ahead =
            self.pods_ahead.iter().filter(still_waits).map(|(_, pod_ahead)| *pod_ahead).collect();
        let (txn, spent) = (txn.checkpoint(), Findings::default());
        let mut search = RemedySearch {
            txn,
            scheduling_queue,
            id,
            progress: self,
            pods_ahead,
            spent,
            is_interrupted: false,
        };
        while search.spent.effort <= EFFORT_PER_SLICE
            && let Some(idea) = search.progress.ideas.pop()
        {
            let (found, next) = (search.progress.found.len(), search.follow(&idea));
            if search.is_interrupted {
                search.progress.found.truncate(found);
                search.progress.ideas.push(idea);
            } else {
                search.progress.ideas.extend(next.into_iter().rev());
            }
        }
        search.progress.effort += search.spent.effort;
        !search.progress.ideas.is_empty()
    }

    fn is_spent_after(&self, more: usize) -> bool {
        self.effort + more > BUDGET + BUDGET_PER_MEMBER * self.unplaced
    }

    /// Adds the smallest of the remedies that have been found.
    pub(super) fn add_to(mut self, answer: &mut Explanation) {
        answer.is_partial = self.is_spent_after(0) || !self.ideas.is_empty();
        let weight = |remedy: &Suggestion| {
            let sum: u32 =
                remedy.changes.iter().map(|change| change.weight(&answer.pod, self.unplaced)).sum();
            sum + if remedy.is_contested { CONTESTED_WEIGHT } else { 0 }
        };
        self.found.sort_by_key(weight);
        for remedy in self.found {
            // One that asks for all that a smaller one does is no other way.
            let has_kind = |change: &SuggestedChange| {
                remedy.changes.iter().any(|asked| discriminant(asked) == discriminant(change))
            };
            if answer.remedies.len() < MOST_REMEDIES
                && !answer.remedies.iter().any(|smaller| smaller.changes.iter().all(has_kind))
            {
                answer.remedies.push(remedy);
            }
        }
    }
}

/// What has to change before the pod is tried at all. `None` if no queue takes it.
fn preconditions(
    state: &State,
    scheduling_queue: &SchedulingQueue,
    id: PodId,
) -> Option<Vec<SuggestedChange>> {
    let (queue, queues) = (state.single_pod_work(id)?.queue, &state.ledger().queues);
    let unplaced = unplaced_members(state, id);
    let mut gates: Vec<_> =
        unplaced.iter().flat_map(|member| &state.pending()[*member].pod().shape.gates).cloned().collect();
    gates.sort_unstable();
    gates.dedup();
    let mut changes = Vec::from_iter(
        (!gates.is_empty() && work_for(state, id).is_err()).then_some(SuggestedChange::RemoveGates(gates)),
    );
    let paths = queues.lineage(queue).map(|ancestor| queues[ancestor].path());
    changes.extend(
        paths
            .filter(|path| state.settings().brakes.paused_queues.contains(*path))
            .cloned()
            .map(SuggestedChange::ResumeQueue),
    );
    changes.extend(
        first_in_strict_queue(state, scheduling_queue, id)
            .map(|_| SuggestedChange::RelaxOrder(queues[queue].path().clone())),
    );
    let gang = state.gangs().forming(&state.pending()[id].submission);
    if let Some((minimum, present)) = gang.and_then(|forming| state.gangs()[forming.gang].plain_minimum()) {
        changes.extend(
            Some(present + unplaced.len()).filter(|all| *all < minimum).map(SuggestedChange::LowerMinimum),
        );
    }
    Some(changes)
}

impl RemedySearch<'_> {
    fn is_spent(&self) -> bool {
        self.progress.is_spent_after(self.spent.effort)
    }

    /// Tries an idea, and returns those that it leads to.
    fn follow(&mut self, idea: &Idea) -> Vec<Idea> {
        match idea {
            Idea::AsItIs => return self.try_as_it_is(),
            Idea::Examine => return self.examine().map(ideas_from).unwrap_or_default(),
            Idea::LowerReserved => return Vec::from_iter(self.lower_reserved().map(Idea::Keep)),
            Idea::EndPods => return Vec::from_iter(self.end_pods().map(Idea::Keep)),
            Idea::Keep(changes) => self.keep(changes),
            Idea::AdaptTo(pod, miss) => self.adapt_pod_to(pod, miss),
            Idea::AddNodes(pod, misses) => self.add_nodes(pod, misses),
            Idea::DropTopology => self.drop_topology(),
            Idea::LowerMinimum => self.lower_minimum(),
            Idea::MovePods => self.move_pods(),
            Idea::RaisePriority => self.raise_priority(),
        }
        Vec::new()
    }

    fn try_as_it_is(&mut self) -> Vec<Idea> {
        let others = [
            Idea::LowerReserved,
            Idea::DropTopology,
            Idea::LowerMinimum,
            Idea::MovePods,
            Idea::EndPods,
            Idea::RaisePriority,
        ];
        let Some(plain) = self.alone(&[]) else { return [Idea::Examine].into_iter().chain(others).collect() };
        let raises = plain.changes.iter().filter_map(|change| match change {
            SuggestedChange::RaiseLimit(standing) => Some(standing),
            _ => None,
        });
        let (raises, mut ideas) = (raises.collect::<Vec<_>>(), vec![Idea::Keep(Vec::new())]);
        if !raises.is_empty() {
            let members = with_changes(&mut self.txn, self.id, &self.progress.basis, |_, work| {
                Some(work.members.len())
            });
            let pod = self.txn.pending()[self.id].pod();
            let cuts = raises.iter().map(|raise| {
                let left = raise.limit.checked_sub(raise.needed() - raise.requested)?;
                cut(pod, raise.resource.as_ref()?, left.checked_div(members? as u128)?)
            });
            ideas.extend(cuts.collect::<Option<_>>().map(Idea::Keep).into_iter().chain(others));
        }
        ideas
    }

    fn with_basis(&self, changes: &[SuggestedChange]) -> Vec<SuggestedChange> {
        let is_replaced = |basic: &&SuggestedChange| {
            changes.iter().any(|change| discriminant(change) == discriminant(*basic))
        };
        self.progress.basis.iter().filter(|basic| !is_replaced(basic)).chain(changes).cloned().collect()
    }

    /// Whether the changes would do if nothing else waited.
    fn alone(&mut self, changes: &[SuggestedChange]) -> Option<Suggestion> {
        self.trial(changes, false)
    }

    fn trial(&mut self, changes: &[SuggestedChange], with_pods_ahead: bool) -> Option<Suggestion> {
        let trial = (self.with_basis(changes), with_pods_ahead && !self.pods_ahead.is_empty());
        if let Some((_, outcome)) = self.progress.outcomes.iter().find(|(known, _)| *known == trial) {
            return outcome.clone();
        }
        if self.is_spent() {
            return None;
        }
        self.is_interrupted = self.spent.effort > EFFORT_PER_SLICE;
        (!self.is_interrupted).then_some(())?;
        // An edited pod has a shape of its own, for which every node is looked at.
        self.spent.effort += TRIAL_EFFORT + self.progress.unplaced / MEMBERS_PER_EFFORT;
        let pods_ahead = if with_pods_ahead { &self.pods_ahead[..] } else { &[] };
        let outcome =
            play(&mut self.txn, self.scheduling_queue, self.id, &trial.0, pods_ahead, &mut self.spent);
        self.progress.outcomes.push((trial, outcome.clone()));
        outcome
    }

    /// Keeps the changes if they work, with the work ahead played first if that leaves room.
    fn keep(&mut self, changes: &[SuggestedChange]) {
        let in_turn = self.trial(changes, true);
        let remedy = in_turn.or_else(|| Some(Suggestion { is_contested: true, ..self.alone(changes)? }));
        self.note(remedy);
    }

    fn note(&mut self, remedy: Option<Suggestion>) {
        let Some(mut remedy) = remedy.filter(|remedy| !remedy.changes.is_empty()) else { return };
        let (state, pending) = (&*self.txn, &self.txn.pending()[self.id]);
        let is_shared = pending.hold.is_some() || !remedy.changes.iter().all(SuggestedChange::is_own);
        let has_company = state.pending().len() - state.totals().assumed > self.progress.unplaced;
        // Those behind it go first while it backs off, and these changes reorder the scheduling queue.
        let may_be_overtaken = self
            .scheduling_queue
            .class_of(self.id)
            .is_some_and(|class| self.scheduling_queue.may_back_off(class))
            || remedy.changes.iter().any(|change| {
                matches!(change, SuggestedChange::ResumeQueue(_) | SuggestedChange::RelaxOrder(_))
            });
        // Gates come off a whole gang, and no trial plays the members that then start singly.
        let has_gated_sibling = state.gangs().forming(&pending.submission).is_none()
            && state.gangs().of(&pending.submission).is_some_and(|gang| {
                state.pending_members(gang, &[MemberState::Gated]).iter().any(|id| *id != self.id)
            });
        let is_busy = self.scheduling_queue.counts().active > self.progress.unplaced;
        remedy.is_contested |= (self.progress.is_crowded && (is_shared || is_busy))
            || (is_shared && has_company && may_be_overtaken)
            || has_gated_sibling;
        remedy.node.take_if(|_| remedy.is_contested);
        self.progress.found.push(remedy);
    }

    /// What the filters say once nothing else is in the way.
    fn examine(&mut self) -> Option<Examination> {
        with_changes(&mut self.txn, self.id, &self.progress.basis, |txn, mut work| {
            let waivers = waivers_for(txn, self.scheduling_queue, &work);
            txn.waive(&waivers);
            find_room(txn, self.scheduling_queue, &mut work, &mut self.spent).err()?;
            examine_afresh(txn, &work, &mut self.spent)
        })
    }

    /// Changes the pod until it suits one node, and then takes back what was not needed.
    fn adapt_pod_to(&mut self, pod: &Pod, miss: &NearMiss) {
        let (Some(mut changes), Some(cuts)) = (self.to_be_admitted(pod, &miss.node), cuts(pod, &miss.lacks))
        else {
            return;
        };
        changes.extend(cuts);
        let spec = &pod.shape;
        let constraints = [
            (!spec.pod_affinity.required.is_empty(), SuggestedChange::DropPodAffinity),
            (!spec.pod_anti_affinity.required.is_empty(), SuggestedChange::DropPodAntiAffinity),
            (!spec.host_ports.is_empty(), SuggestedChange::DropHostPorts),
            (!spec.spread.is_empty(), SuggestedChange::SoftenSpread),
        ];
        changes.extend(constraints.into_iter().filter_map(|(has, change)| has.then_some(change)));
        if changes.is_empty() || self.alone(&changes).is_none() {
            return;
        }
        for position in (0..changes.len()).rev() {
            let left_out = changes.remove(position);
            if changes.is_empty() || self.alone(&changes).is_none() {
                changes.insert(position, left_out);
            }
        }
        self.keep(&changes);
    }

    /// The changes after which the node's taints and labels allow the pod. `None` if it is no place for the pod.
    fn to_be_admitted(&self, pod: &Pod, node: &Name) -> Option<Vec<SuggestedChange>> {
        let (node, spec, cordon) = (self.txn.snapshot().node_named(node)?, &pod.shape, Taint::cordon());
        let is_cordoned = node.unschedulable && !cordon.is_tolerated_by(&spec.tolerations);
        let mut changes = Vec::from_iter(is_cordoned.then(|| SuggestedChange::Uncordon(node.name.clone())));
        let repels = |taint: &&Taint| {
            taint.is_hard() && taint.key != cordon.key && !taint.is_tolerated_by(&spec.tolerations)
        };
        if node.taints.iter().filter(repels).any(|taint| !may_tolerate(pod, &node, taint)) {
            return None;
        }
        changes.extend(node.taints.iter().filter(repels).cloned().map(SuggestedChange::Tolerate));
        let affinity = &spec.node_affinity;
        let unmet =
            affinity.selector.requirements().iter().filter(|requirement| !requirement.matches(&node.labels));
        let keys: Vec<_> = unmet.map(|requirement| requirement.key.clone()).collect();
        let is_unmet =
            affinity.required.as_ref().is_some_and(|terms| !terms.iter().any(|term| term.matches(&node)));
        // A DaemonSet's pod is of use on its own node alone.
        let is_pinned = self.txn.pending()[self.id].submission.is_node_agent;
        if (is_pinned && (is_unmet || !keys.is_empty())) || !has_the_platform(&node, affinity) {
            return None;
        }
        changes.extend((!keys.is_empty()).then_some(SuggestedChange::DropNodeSelector(keys)));
        changes.extend(is_unmet.then_some(SuggestedChange::DropNodeAffinity));
        Some(changes)
    }

    /// Adds nodes like the nearest that is large enough.
    fn add_nodes(&mut self, pod: &Pod, misses: &[NearMiss]) {
        let size = pod.shape.requests.actual();
        let is_large = |name: &&Name| {
            self.txn.snapshot().node_named(name).is_some_and(|node| size.fits_in(&node.allocatable))
        };
        let models = misses.iter().map(|miss| &miss.node).filter(is_large);
        let plans = models.filter_map(|like| Some((like.clone(), self.to_be_admitted(pod, like)?)));
        let Some((like, mut changes)) = plans.min_by_key(|(_, changes)| changes.len()) else { return };
        changes.retain(SuggestedChange::is_own);
        let with = |count| [&changes[..], &[SuggestedChange::AddNodes(like.clone(), count)]].concat();
        let (unplaced, everyone) = (self.progress.unplaced, self.progress.unplaced + self.pods_ahead.len());
        let Some((fewest, alone)) = least(1, unplaced, |count| self.alone(&with(count))) else { return };
        let in_turn = least(fewest, everyone, |count| self.trial(&with(count), true));
        self.note(Some(in_turn.map_or(Suggestion { is_contested: true, ..alone }, |(_, remedy)| remedy)));
    }

    fn lower_reserved(&mut self) -> Option<Vec<SuggestedChange>> {
        let changes = with_changes(&mut self.txn, self.id, &self.progress.basis, |txn, work| {
            txn.lift_holds_of(&work);
            let lower = |(id, name, units): (QueueId, _, _)| {
                SuggestedChange::LowerReserved(txn.ledger().queues[id].path().clone(), name, units)
            };
            Some(txn.reserved_room_to_give_up(&work).into_iter().map(lower).collect::<Vec<_>>())
        });
        changes.filter(|changes| !changes.is_empty())
    }

    fn drop_topology(&mut self) {
        let Some(gang) = self.txn.gangs().of(&self.txn.pending()[self.id].submission) else { return };
        let gang = &self.txn.gangs()[gang];
        let members = gang.members.uids(&[MemberState::Waiting]);
        let required: BTreeSet<_> =
            members.flat_map(|uid| gang.required_levels(uid)).map(ToString::to_string).collect();

        if !required.is_empty() {
            self.keep(&[SuggestedChange::DropTopology(listed(required).into())]);
        }
    }

    fn lower_minimum(&mut self) {
        let gang =
            self.txn.gangs().of(&self.txn.pending()[self.id].submission).map(|gang| &self.txn.gangs()[gang]);
        let Some((minimum, present)) = gang.filter(|gang| gang.is_forming()).and_then(Gang::plain_minimum)
        else {
            return;
        };
        let most = minimum.min(present + self.progress.unplaced);
        let needs_nothing_else = |remedy: &Suggestion| {
            !remedy.changes.iter().any(|change| matches!(change, SuggestedChange::RaiseLimit(_)))
        };
        let with_fewer =
            |fewer| self.alone(&[SuggestedChange::LowerMinimum(most - fewer)]).filter(needs_nothing_else);
        let found = least(1, most.saturating_sub(present + 1), with_fewer);
        if let Some((fewer, _)) = found.filter(|(fewer, _)| may_cut(minimum as u128, (most - fewer) as u128))
        {
            self.keep(&[SuggestedChange::LowerMinimum(most - fewer)]);
        }
    }

    /// Lets pods be moved that have not said whether they may be.
    fn move_pods(&mut self) {
        if self.is_spent() {
            return;
        }
        let pods = with_changes(&mut self.txn, self.id, &self.progress.basis, |txn, mut work| {
            find_room(txn, self.scheduling_queue, &mut work, &mut self.spent).err()?;
            Some(pods_to_make_movable(txn, &work, &mut self.spent))
        });
        if let Some(mut pods) = pods.filter(|pods| !pods.is_empty()) {
            pods.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
            let changes = self.with_basis(&[SuggestedChange::MovePods(pods)]);
            // Any waiting work may move them then.
            let is_contested = self.txn.pending().len() - self.txn.totals().assumed > self.progress.unplaced;
            self.note(Some(Suggestion { changes, node: None, after: 0, is_contested }));
        }
    }

    /// Ends the pods that a reservation would wait for, other than its own job's, and services or protected pods with no end.
    fn end_pods(&mut self) -> Option<Vec<SuggestedChange>> {
        (!self.is_spent()).then_some(())?;
        let victims = with_changes(&mut self.txn, self.id, &self.progress.basis, |txn, mut work| {
            find_room(txn, self.scheduling_queue, &mut work, &mut self.spent).err()?;
            let mut findings = Findings::for_advice();
            let plan = plan(txn, &work, Aim::Wait, &mut findings);
            self.spent.effort += findings.effort;
            let plan = plan?;
            // The room of one member alone would be held for its replacement.
            let gangs = plan.victims().filter_map(|pod| txn.gangs().of(txn.submission_of(&pod.uid)?));
            let members = gangs.flat_map(|gang| txn.gangs()[gang].members.uids(MemberState::WITH_ROOM));
            let mut uids: Vec<_> = plan.victims().map(|pod| &pod.uid).chain(members).collect();
            uids.sort_unstable();
            uids.dedup();
            uids.into_iter()
                .map(|uid| Some(Arc::clone(&txn.bound().get(uid)?.submission.pod)))
                .collect::<Option<Vec<_>>>()
        });
        let mut pods = victims.filter(|pods| !pods.is_empty())?;
        pods.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        Some(vec![SuggestedChange::EndPods(pods)])
    }

    /// Gives it the lowest priority that will do, and is behind none that waits. A priority comes from a class, so only
    /// those that other pods have are known to exist.
    fn raise_priority(&mut self) {
        let state = &*self.txn;
        let own = state.pending()[self.id].pod().shape.priority;
        let partition_of = |pending: &Pending| {
            let ledger = state.ledger();
            pending.entry.application().map(|id| ledger.queues[ledger[id].queue].partition_id)
        };
        let partition = partition_of(&state.pending()[self.id]);
        let competes =
            |pending: &&Pending| pending.pod().shape.gates.is_empty() && partition_of(pending) == partition;
        let waiting = state.pending().iter().map(|(_, pending)| pending).filter(competes);
        let waiting = waiting.map(|pending| pending.pod().shape.priority);
        let floor = waiting.filter(|priority| *priority <= HIGHEST_PRIORITY).max().unwrap_or(own);
        let above = state.snapshot().priorities().filter(|priority| *priority > floor);
        let steps: Vec<_> = [floor]
            .into_iter()
            .chain(above)
            .filter(|priority| *priority > own && *priority <= HIGHEST_PRIORITY)
            .collect();
        let found = least(1, steps.len(), |step| {
            let priority = steps[step - 1];
            let changes = Some(self.with_basis(&[SuggestedChange::RaisePriority(priority)]))
                .filter(|_| !self.is_spent())?;
            self.spent.effort += TRIAL_EFFORT;
            let is_first = with_changes(&mut self.txn, self.id, &changes, |txn, work| {
                would_go_first(txn, self.scheduling_queue, work, &mut self.spent)
            })?;
            let is_contested =
                priority == floor || (!is_first && (self.progress.is_crowded || !self.pods_ahead.is_empty()));
            Some(Suggestion { changes, node: None, after: 0, is_contested })
        });
        self.note(found.map(|(_, remedy)| remedy));
    }
}

fn ideas_from(Examination { pod, misses, .. }: Examination) -> Vec<Idea> {
    let adaptations = misses.iter().map(|miss| Idea::AdaptTo(Arc::clone(&pod), miss.clone()));
    adaptations.chain([Idea::AddNodes(Arc::clone(&pod), misses.clone())]).collect()
}

/// If the work would start, by evicting if need be: whether priority alone says who goes first in its partition.
fn would_go_first(
    txn: &mut Txn<'_>,
    scheduling_queue: &SchedulingQueue,
    mut work: Work,
    findings: &mut Findings,
) -> Option<bool> {
    if find_room(txn, scheduling_queue, &mut work, findings).is_err() {
        let plan = plan_by_priority(txn, &work, findings).filter(|_| txn.brake_for(&work).is_none())?;
        let own = &txn.pending()[work.head].submission;
        let mut victims = plan.victims().filter_map(|pod| txn.submission_of(&pod.uid));
        victims.all(|victim| !victim.is_in_one_job_with(own)).then_some(())?;
    }
    let is_plain = |(_, queue): (_, &QueueInfo)| {
        let settings = &queue.settings;
        queue.partition_id != work.partition_id
            || (settings.priority_first != Some(false)
                && settings.order != Some(ApplicationOrder::Fair)
                && (settings.priority_offset, settings.priority_fence) == (0, false))
    };
    let is_awake = |id| {
        scheduling_queue
            .class_of(id)
            .is_some_and(|class| matches!(scheduling_queue.sub_queue(class), SubQueue::Active))
    };
    let is_only_active = !txn.pending().iter().any(|(id, _)| is_awake(id) && !work.members.contains(&id));
    // Priority is no shield against reclaim.
    let is_safe = !scheduling_queue.has_owed_waiter_outside(txn, work.queue);
    Some(is_only_active && is_safe && txn.ledger().queues.iter().all(is_plain))
}

/// The requests that would fit in what is free, unless one would have to go altogether.
fn cuts(pod: &Pod, lacks: &Amount) -> Option<Vec<SuggestedChange>> {
    lacks
        .iter()
        .map(|(name, units)| cut(pod, name, pod.shape.requests.actual().get(name).checked_sub(units)?))
        .collect()
}

/// Claims say how many devices a pod gets, so those cannot be lowered here.
fn cut(pod: &Pod, resource: &ResourceName, left: u128) -> Option<SuggestedChange> {
    (may_cut(pod.shape.requests.actual().get(resource), left) && !resource.is_device_class())
        .then(|| SuggestedChange::LowerRequest(resource.clone(), left))
}

/// The least number from `low` to `high` for which `trial` succeeds, if that goes on to hold for higher ones.
fn least<T>(
    mut low: usize,
    mut high: usize,
    mut trial: impl FnMut(usize) -> Option<T>,
) -> Option<(usize, T)> {
    // Small numbers are the likeliest, and the cheapest to try.
    let (mut best, mut stride) = (None, 0);
    while low <= high {
        let number = if best.is_some() { low.midpoint(high) } else { high.min(low + stride) };
        if let Some(found) = trial(number) {
            (best, high) = (Some((number, found)), number.checked_sub(1)?);
        } else {
            (low, stride) = (number + 1, 2 * stride + 1);
        }
    }
    best
}
