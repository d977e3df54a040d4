//! Pods, the work that waits, and the room that is held for it.

use std::time::SystemTime;

use bayplan_framework::model::Name;
use bayplan_objects::QueuePath;
use bayplan_resources::Amount;
use bayplan_scheduler::{self as scheduler, HoldEntry, PodEntry};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Facets, Page, Resources, Selection, describe, resources, timestamp};
use crate::View;
use crate::view::queue_of;

/// One pod.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pod {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// How far it has come.
    pub state: PodState,
    /// Its node.
    pub node: Option<String>,
    /// Its partition.
    pub partition: Option<String>,
    /// Its queue, unless it is another scheduler's or no queue takes it.
    pub queue: Option<String>,
    /// Its priority.
    pub priority: i32,
    /// What it requests.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub requests: Resources,
    /// When it was created.
    pub created: String,
    /// The reason for which it waits, as in its `PodScheduled` condition.
    pub reason: Option<String>,
    /// The same in words.
    pub message: Option<String>,
    /// When it should start, where run times tell.
    pub estimated_start: Option<String>,
    /// Whether that rests on run times that were learnt, and not declared.
    #[serde(default)]
    pub estimate_is_learnt: bool,
}

/// How far a pod has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum PodState {
    /// It has no node.
    Waiting,
    /// It is being bound.
    Starting,
    /// It is on its node.
    Running,
    /// It has been deleted or evicted, and still takes its room.
    Leaving,
    /// Something that a later release has added.
    #[serde(other)]
    Unknown,
}

/// The pods of one gang or workload that wait in one queue for one reason, or a pod that is in neither.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Work {
    /// The name of the gang, the workload or the pod.
    pub name: String,
    /// Whether it is a gang.
    pub gang: bool,
    /// How many pods.
    pub pods: usize,
    /// What they request together.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub requests: Resources,
    /// The oldest of them.
    pub first: Pod,
}

/// All that is held for one pod, or for the members of a gang that start together.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Hold {
    /// Why it is held.
    pub kind: HoldKind,
    /// The holder's namespace.
    pub namespace: String,
    /// The name of the gang, or else of the pod.
    pub name: String,
    /// Its queue.
    pub queue: Option<String>,
    /// For how many pods.
    pub pods: usize,
    /// What they request together.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub requests: Resources,
    /// The nodes. With none, only a part of the holder's limits is held.
    pub nodes: Vec<String>,
    /// When the room should be free.
    pub estimated_start: Option<String>,
    /// Whether that rests on run times that were learnt, and not declared.
    #[serde(default)]
    pub estimate_is_learnt: bool,
}

/// Why room is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum HoldKind {
    /// The work will have room here first. Other work goes elsewhere if it can, and that of lower priority must.
    Steering,
    /// The work has waited, and takes room as it frees up.
    Reservation,
    /// Pods have been evicted for the work, and are leaving.
    Preemption,
    /// It is for a member of a gang that has started.
    Member,
    /// A gang has been admitted with this much, and has yet to take it.
    Admission,
    /// It is the next place of a pod that is being moved.
    Move,
    /// Something that a later release has added.
    #[serde(other)]
    Unknown,
}

/// The positions of the waiting pods, as [`Work`] groups them. The oldest group comes first, and in each its oldest pod.
#[derive(Debug)]
pub(crate) struct Backlog(Vec<Vec<usize>>);

impl Backlog {
    fn of(pods: &[PodEntry]) -> Self {
        let mut groups = HashMap::<_, Vec<usize>>::default();
        for (position, entry) in pods.iter().enumerate().filter(|(_, entry)| entry.node().is_none()) {
            let key =
                (&entry.pod.namespace, work_name(entry), queue_of(entry), said(entry).map(|said| said.0));
            groups.entry(key).or_default().push(position);
        }
        let age = |position: &usize| {
            let pod = &pods[*position].pod;
            (pod.created, &pod.namespace, &pod.name)
        };
        let mut groups: Vec<_> = groups.into_values().collect();
        for group in &mut groups {
            _ = group.select_nth_unstable_by_key(0, age);
        }
        groups.sort_unstable_by_key(|group| age(&group[0]));
        Self(groups)
    }
}

impl View {
    /// The answer of `/ws/v1/pods`, by namespace and name.
    pub(crate) fn pods(&self, selection: &Selection) -> Page<Pod> {
        let (pods, mut finds) = (&self.survey.pods, selection.finder());
        let by_name = self.by_name.get_or_init(|| {
            let mut positions: Vec<_> = (0..pods.len()).collect();
            positions
                .sort_by_cached_key(|position| (&pods[*position].pod.namespace, &pods[*position].pod.name));
            positions
        });
        let all = by_name.iter().map(|position| &pods[*position]);
        let matches =
            all.filter(|entry| selection.admits(self.facets(entry)) && finds(&|text| words(text, entry)));
        selection.page(matches, |entry| self.pod(entry))
    }

    /// The answer of `/ws/v1/waiting`, the oldest first.
    pub(crate) fn waiting(&self, selection: &Selection) -> Page<Work> {
        let (pods, mut finds) = (&self.survey.pods, selection.finder());
        let matches = self.backlog.get_or_init(|| Backlog::of(pods)).0.iter().filter(|group| {
            selection.admits(self.facets(&pods[group[0]]))
                && group.iter().any(|position| finds(&|text| words(text, &pods[*position])))
        });
        selection.page(matches, |group| {
            let first = &pods[group[0]];
            let size: Amount =
                group.iter().map(|position| &**pods[*position].pod.shape.requests.charged()).sum();
            let (name, gang) = (work_name(first).to_string(), first.gang.is_some());
            Work { name, gang, pods: group.len(), requests: resources(size.iter()), first: self.pod(first) }
        })
    }

    /// The answer of `/ws/v1/holds`, the oldest first.
    pub(crate) fn holds(&self, selection: &Selection) -> Page<Hold> {
        let mut finds = selection.finder();
        let matches = self.survey.holds.iter().filter(|hold| {
            let mut nodes = hold.spots.iter().filter_map(|(_, node)| node.as_deref());
            let node = nodes.find(|node| selection.node.as_deref() == Some(node));
            selection.admits(Facets {
                node,
                states: [Some(hold_kind(hold).1), None],
                ..self.facets(&hold.holder)
            }) && finds(&|text| words(text, &hold.holder))
        });
        selection.page(matches, |hold| {
            let (holder, size): (_, Amount) =
                (&hold.holder, hold.spots.iter().map(|(size, _)| &**size).sum());
            let mut nodes: Vec<_> =
                hold.spots.iter().filter_map(|(_, node)| Some(node.as_ref()?.to_string())).collect();
            nodes.sort_unstable();
            nodes.dedup();
            Hold {
                kind: hold_kind(hold).0,
                namespace: holder.pod.namespace.to_string(),
                name: holder.gang.as_ref().map_or(&holder.pod.name, |member| &member.gang.name).to_string(),
                queue: queue_of(holder).map(ToString::to_string),
                pods: hold.spots.len(),
                requests: resources(size.iter()),
                nodes,
                estimated_start: hold.estimated_start.map(timestamp),
                estimate_is_learnt: hold.is_estimate_learnt,
            }
        })
    }

    fn facets<'a>(&'a self, entry: &'a PodEntry) -> Facets<'a> {
        Facets {
            partition: self.partition_of(entry).map(Name::as_str),
            queue: queue_of(entry).map(QueuePath::as_str),
            namespace: Some(&entry.pod.namespace),
            node: entry.node().map(Name::as_str),
            states: [Some(state(entry).1), said(entry).map(|said| said.0)],
        }
    }

    fn pod(&self, entry: &PodEntry) -> Pod {
        let (pod, said) = (&entry.pod, said(entry));
        Pod {
            namespace: pod.namespace.to_string(),
            name: pod.name.to_string(),
            state: state(entry).0,
            node: entry.node().map(ToString::to_string),
            partition: self.partition_of(entry).map(ToString::to_string),
            queue: queue_of(entry).map(ToString::to_string),
            priority: pod.shape.priority,
            requests: resources(pod.shape.requests.charged().iter()),
            created: timestamp(pod.created),
            reason: said.map(|said| said.0.to_owned()),
            message: said.map(|said| said.1.to_owned()),
            estimated_start: said.and_then(|said| said.2).map(timestamp),
            estimate_is_learnt: matches!(
                entry.state,
                scheduler::PodState::Waiting { is_estimate_learnt: true, .. }
            ),
        }
    }
}

fn work_name(entry: &PodEntry) -> &Name {
    entry.gang.as_ref().map(|member| &member.gang.name).or(entry.workload.as_ref()).unwrap_or(&entry.pod.name)
}

pub(super) fn said(entry: &PodEntry) -> Option<(&'static str, &str, Option<SystemTime>)> {
    let scheduler::PodState::Waiting { reason, message, estimated_start: start, .. } = &entry.state else {
        return None;
    };
    Some((reason.as_str(), message, *start))
}

pub(super) fn words(text: &mut String, entry: &PodEntry) {
    let (pod, said) = (&entry.pod, said(entry));
    let (queue, node) = (queue_of(entry).map(QueuePath::as_str), entry.node().map(Name::as_str));
    let others =
        [Some(work_name(entry).as_str()), queue, node, said.map(|said| said.0), said.map(|said| said.1)];
    describe(text, [&pod.namespace, &pod.name], others);
}

fn state(entry: &PodEntry) -> (PodState, &'static str) {
    match entry.state {
        scheduler::PodState::Bound if entry.pod.is_terminating() => (PodState::Leaving, "leaving"),
        scheduler::PodState::Bound => (PodState::Running, "running"),
        scheduler::PodState::Starting(_) => (PodState::Starting, "starting"),
        _ => (PodState::Waiting, "waiting"),
    }
}

pub(super) fn hold_kind(hold: &HoldEntry) -> (HoldKind, &'static str) {
    match hold.kind {
        scheduler::HoldKind::Steering => (HoldKind::Steering, "steering"),
        scheduler::HoldKind::Reservation => (HoldKind::Reservation, "reservation"),
        scheduler::HoldKind::Preemption => (HoldKind::Preemption, "preemption"),
        scheduler::HoldKind::Member => (HoldKind::Member, "member"),
        scheduler::HoldKind::Admission => (HoldKind::Admission, "admission"),
        scheduler::HoldKind::Move => (HoldKind::Move, "move"),
        _ => (HoldKind::Unknown, "unknown"),
    }
}
