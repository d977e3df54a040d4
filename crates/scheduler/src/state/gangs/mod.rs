//! Gangs: pods that start together or not at all.
//!
//! A gang is a tree of parts, each with a minimum. While the gang is below its own it is *forming*: its waiting members
//! share one equivalence class in the scheduling queue, and are placed in one transaction. After that, so are those of
//! each part that is below its minimum. Further members are scheduled singly.
//!
//! A *stand-in* is a pod that the loop makes up for a member that does not exist yet. It is placed like the
//! others, but is never bound: its room is held.

mod admission;
mod choice;
mod controllers;
mod members;
mod minimum;
mod nesting;
mod parts;
mod placeholders;
mod priorities;
mod review;
mod stand_ins;
mod status;
mod successes;
mod timeouts;
mod updates;
mod wholeness;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{Labels, Name, Uid};
use foldhash::HashMap;
use slab::Slab;

use self::admission::Admission;
pub(crate) use self::members::MemberState;
use self::members::Members;
pub(crate) use self::minimum::NO_EXTENDERS;
use self::nesting::{Nesting, part_name};
pub(crate) use self::parts::{PartId, PartTree};
use self::placeholders::Placeholders;
use self::priorities::Priorities;
pub(crate) use self::review::Regrouping;
pub(crate) use self::stand_ins::{StandIn, Turnover};
pub(crate) use self::timeouts::Overdue;
use super::pacing::PeriodicTask;
use super::queues::Queues;
use crate::api::{
    DeclaredGang, GangKey, GangKind, GangSpec, GangStatus, GangTimeout, Level, Membership, Submission,
    Topology,
};

/// An index into [`Gangs`]. It is reused once the gang is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GangId(usize);

/// A gang, or a part of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GangPart {
    pub(crate) gang: GangId,
    pub(crate) part: PartId,
}

/// A gang that has members, or is declared.
#[derive(Debug)]
pub(crate) struct Gang {
    pub(crate) key: GangKey,
    /// The object that declares it, such as a `PodGroup`.
    pub(crate) declared: Option<Arc<DeclaredGang>>,
    pub(crate) members: Members,
    /// What it needs to start. `None` until an object or a member says.
    spec: Option<Arc<GangSpec>>,
    /// What its declaration and those of the gangs within it add up to.
    declared_spec: Result<Option<Arc<GangSpec>>, Name>,
    /// The limit that `spec` is past.
    excess: Option<Name>,
    /// The parts whose waiting members are scheduled together. None of them is within another.
    forming: BTreeSet<PartId>,
    admission: Admission,
    /// The stand-in that holds the quota that the gang was admitted with and has not taken.
    pub(crate) quota_reservation: Option<Uid>,
    run: Run,
    /// Whether its terms have changed since the last review, so that another attempt may succeed.
    has_new_terms: bool,
    /// The parts whose members have changed since then.
    changed_parts: BTreeSet<PartId>,
    /// Whether members may have moved to other parts since then.
    is_rearranged: bool,
    /// The members that have begun to wait since the last review.
    newcomers: Vec<Uid>,
    /// The members that have vanished from a node since the last review, with the node.
    lost: Vec<(Submission, Name)>,
    /// Why it waits.
    message: Option<Name>,
    /// The status that was published last, for itself and for each gang within it.
    published: BTreeMap<GangKey, GangStatus>,
    /// When its next time-out is due.
    timer: Option<SystemTime>,
}

/// A member that has finished, and still exists.
#[derive(Debug)]
pub(crate) struct EndedMember {
    pub(crate) membership: Arc<Membership>,
    pub(crate) scheduler_name: Name,
    pub(crate) labels: Labels,
    pub(crate) has_succeeded: bool,
}

/// The state of one run of a gang. It is reset when the gang's last pod ends.
#[derive(Debug, Default)]
struct Run {
    /// Whether a member has had a node. No more stand-ins are made from templates then.
    has_started: bool,
    /// Whether its members have had all that it was admitted with, or have long left the rest unused.
    needs_no_more_nodes: bool,
    /// Whether the loop has just evicted it.
    is_evicted: bool,
    timed_out: Option<GangTimeout>,
    /// Since when part of it would fit, but not all.
    short_of_nodes_since: Option<SystemTime>,
    /// The members whose binds have failed, and since when.
    failed_binds: BTreeMap<Uid, SystemTime>,
    below_minimum_since: Option<SystemTime>,
}

impl Gang {
    /// The queue that its declaration names, else the one that a member has `named`. A Volcano group that names
    /// none is in the declared queue `default`, if there is one.
    fn queue(&self, named: Option<&Name>, queues: &Queues) -> Option<Name> {
        let default = queues.declared.get_key_value("default").filter(|_| self.key.kind == GangKind::Volcano);
        self.declared.as_ref()?.queue.as_ref().or(named).or(default.map(|(name, _)| name)).cloned()
    }

    pub(crate) fn spec(&self) -> Option<&Arc<GangSpec>> {
        self.spec.as_ref()
    }

    pub(crate) fn parts(&self) -> &PartTree {
        self.members.parts()
    }

    /// Whether all its waiting members are scheduled together.
    pub(crate) fn is_forming(&self) -> bool {
        self.forming.contains(&PartId::ROOT)
    }

    /// Why it cannot be honoured as it is written, and the way out.
    pub(crate) fn obstacle(&self) -> Option<&Name> {
        let own = self.declared.as_ref().and_then(|declared| declared.obstacle.as_ref());
        own.or(self.declared_spec.as_ref().err()).or(self.excess.as_ref())
    }

    /// The domains that a part keeps to. The whole gang's may be its members' choice.
    pub(crate) fn topology(&self, part: PartId) -> Option<&Topology> {
        let declared = Some(self.parts()[part].topology()).filter(|topology| !topology.is_empty());
        declared.or_else(|| self.members.topology().filter(|_| part == PartId::ROOT))
    }

    /// What its members ask for, if that requires another level than its declaration does.
    pub(crate) fn added_topology(&self) -> Option<&Topology> {
        let required = &self.topology(PartId::ROOT)?.required;
        self.members.topology().filter(|stated| stated.required.is_some() && stated.required != *required)
    }

    /// Whether one domain for the whole gang is not all that it asks for.
    pub(crate) fn has_parts_in_domains(&self) -> bool {
        self.parts().has_topologies() || self.added_topology().is_some()
    }

    /// Whether it, or a part of it, has a topology.
    pub(crate) fn keeps_to_domains(&self) -> bool {
        self.parts().has_topologies() || self.topology(PartId::ROOT).is_some()
    }

    /// The levels in one domain of which a member has to stay, with the others of some part.
    pub(crate) fn required_levels(&self, member: &Uid) -> impl Iterator<Item = &Level> {
        let declared =
            self.parts().lineage(self.members.part_of(member)).filter_map(|part| self.topology(part));
        declared.chain(self.added_topology()).filter_map(|topology| topology.required.as_ref())
    }

    /// Whether it starts before all its members exist.
    pub(crate) fn has_templates(&self) -> bool {
        self.spec.iter().flat_map(|spec| spec.root.named_parts()).any(|(_, role)| role.template.is_some())
    }
}

/// All gangs, and the reviews and timers that are due for them.
#[derive(Debug, Default)]
pub(crate) struct Gangs {
    all: Slab<Gang>,
    ids: HashMap<GangKey, GangId>,
    nesting: Nesting,
    member_of: HashMap<Uid, GangId>,
    /// The members that have finished.
    pub(crate) ended: HashMap<Uid, EndedMember>,
    /// The pods whose gang or state may have changed since the members were last updated.
    touched: Vec<Uid>,
    to_review: BTreeSet<GangId>,
    timers: BTreeSet<(SystemTime, GangId)>,
    /// The declared gangs that are yet to be admitted, the oldest first.
    awaiting_admission: BTreeMap<(SystemTime, GangKey), GangId>,
    pub(super) placeholders: Placeholders,
    admission_check: PeriodicTask,
    /// Numbers the stand-ins' names.
    stand_ins_made: u64,
    /// The scheduler names whose pods a controller puts in gangs.
    controlled: BTreeSet<Name>,
    pub(crate) priorities: Priorities,
}

impl Gangs {
    pub(crate) fn ids(&self) -> impl Iterator<Item = GangId> {
        self.all.iter().map(|(id, _)| GangId(id))
    }

    /// The gang of a pod.
    pub(crate) fn of(&self, submission: &Submission) -> Option<GangId> {
        self.ids.get(self.nesting.top(&submission.gang.as_ref()?.gang)).copied()
    }

    /// The pod's gang, or the part of it, whose waiting members go together.
    pub(crate) fn forming(&self, submission: &Submission) -> Option<GangPart> {
        let id = self.of(submission)?;
        let gang = &self[id];
        let part = match gang.forming.first()? {
            &PartId::ROOT => PartId::ROOT,
            _ => gang
                .parts()
                .lineage(gang.members.part_of(&submission.pod.uid))
                .find(|part| gang.forming.contains(part))?,
        };
        Some(GangPart { gang: id, part })
    }

    /// The name of the part that a member asks to be in.
    fn role_of(&self, membership: &Membership) -> Name {
        let is_nested = *self.nesting.top(&membership.gang) != membership.gang;
        if is_nested { part_name(&membership.gang) } else { membership.role.clone().unwrap_or_default() }
    }

    /// The submission, with the queue of its gang if that declares one.
    pub(super) fn with_queue<'a>(&self, submission: &'a Submission, queues: &Queues) -> Cow<'a, Submission> {
        match self.of(submission).and_then(|id| self[id].queue(submission.queue.as_ref(), queues)) {
            Some(queue) => Cow::Owned(Submission { queue: Some(queue), ..submission.clone() }),
            None => Cow::Borrowed(submission),
        }
    }

    /// Notes that a pod's gang or state may have changed.
    pub(crate) fn touch(&mut self, submission: &Submission) {
        let uid = &submission.pod.uid;
        if submission.gang.is_some() || (!self.member_of.is_empty() && self.member_of.contains_key(uid)) {
            self.touched.push(uid.clone());
        }
    }

    /// Notes that a member has vanished from its node.
    pub(super) fn note_loss(&mut self, submission: &Submission, node: &Name) {
        if let Some(id) = self.of(submission) {
            self[id].lost.push((submission.clone(), node.clone()));
        }
    }

    /// Remembers a member that has finished or, with `None`, forgets it.
    fn note_end(&mut self, pod: Uid, end: Option<EndedMember>) {
        let is_change = end.is_some() | (!self.ended.is_empty() && self.ended.remove(&pod).is_some());
        self.ended.extend(end.map(|end| (pod.clone(), end)));
        self.touched.extend(is_change.then_some(pod));
    }

    /// Notes that the loop has evicted a gang whole, so that nothing is held for it any more.
    fn note_eviction(&mut self, id: GangId) {
        self[id].run.is_evicted = true;
        self.to_review.insert(id);
    }

    pub(crate) fn note_failed_bind(&mut self, id: GangId, member: Uid, now: SystemTime) {
        self[id].run.failed_binds.entry(member).or_insert(now);
        self.to_review.insert(id);
    }

    /// Notes why a gang waits. `is_short_of_nodes` if some of it would have fitted.
    fn note_wait(&mut self, id: GangId, message: Name, is_short_of_nodes: bool, now: SystemTime) {
        self[id].message = Some(message);
        if is_short_of_nodes {
            self[id].run.short_of_nodes_since.get_or_insert(now);
        }
        self.to_review.insert(id);
    }

    /// Has every gang reviewed, and its status published, again.
    pub(super) fn review_all(&mut self) {
        for (id, gang) in &mut self.all {
            gang.published.clear();
            self.to_review.insert(GangId(id));
        }
    }

    /// Has every member looked at again, after the profiles have changed.
    pub(crate) fn touch_all(&mut self) {
        self.touched.extend(self.member_of.keys().chain(self.ended.keys()).cloned());
        self.touched.sort_unstable();
        self.review_all();
    }

    pub(crate) fn next_admission_check(&self) -> Option<SystemTime> {
        self.admission_check.due()
    }

    pub(super) fn need_review(&self, now: SystemTime) -> bool {
        !self.touched.is_empty()
            || !self.to_review.is_empty()
            || self.next_timer().is_some_and(|due| due <= now)
    }

    pub(crate) fn next_timer(&self) -> Option<SystemTime> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// The gang with this key, which is added if it is new.
    fn open(&mut self, key: &GangKey) -> GangId {
        *self.ids.entry(key.clone()).or_insert_with(|| {
            GangId(self.all.insert(Gang {
                key: key.clone(),
                declared: None,
                members: Members::new(key.kind),
                spec: None,
                declared_spec: self.nesting.assemble(key, None),
                excess: None,
                forming: [PartId::ROOT].into(),
                admission: Admission::Waiting(None),
                quota_reservation: None,
                run: Run::default(),
                has_new_terms: false,
                changed_parts: BTreeSet::new(),
                is_rearranged: false,
                newcomers: Vec::new(),
                lost: Vec::new(),
                message: None,
                published: BTreeMap::new(),
                timer: None,
            }))
        })
    }

    fn close_if_empty(&mut self, id: GangId) {
        if self[id].members.is_empty() && self[id].declared.is_none() {
            self.set_timer(id, None);
            self.to_review.remove(&id);
            self.ids.remove(&self.all.remove(id.0).key);
        }
    }

    fn set_timer(&mut self, id: GangId, due: Option<SystemTime>) {
        if let Some(earlier) = std::mem::replace(&mut self[id].timer, due) {
            self.timers.remove(&(earlier, id));
        }
        self.timers.extend(due.map(|due| (due, id)));
    }
}

impl Index<GangId> for Gangs {
    type Output = Gang;

    fn index(&self, id: GangId) -> &Gang {
        &self.all[id.0]
    }
}

impl IndexMut<GangId> for Gangs {
    fn index_mut(&mut self, id: GangId) -> &mut Gang {
        &mut self.all[id.0]
    }
}
