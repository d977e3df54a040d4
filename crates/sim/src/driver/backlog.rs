//! How many more nodes the waiting pods need, found as an autoscaler would: by adding copies of those that exist.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use bayplan_framework::model::{Lifecycle, Name, Node, Pod};
use bayplan_framework::snapshot::NodeView;
use bayplan_resources::Amount;
use bayplan_scheduler::{Event, Level, Submission, WaitReason};
use foldhash::{HashMap, HashSet};

use super::Driver;
use super::tracked::{State, Tracked};
use crate::admission::Dated;
use crate::manifests::{Body, Manifests};
use crate::{NodeCount, NodesNeeded, Stage};

/// Bounds the time: each kind of node is tried against all the waiting pods.
const MOST_KINDS: usize = 64;
/// Each step adds at most the nodes so far divided by this. The scores may spread pods over all of a step's nodes, so
/// this bounds the error.
const STEP_DIVISOR: usize = 32;

/// The copies of one node.
struct NodeCopies<'a> {
    like: Name,
    agents: Vec<Submission>,
    /// Gives each further node's name and events.
    further: Box<dyn Iterator<Item = (Name, Vec<Event>)> + 'a>,
    busy: usize,
}

impl Driver {
    pub(crate) fn nodes_needed(&mut self, manifests: &Manifests) -> NodesNeeded {
        let backlog = self.waiting_count();
        let mut all_copies: Vec<_> =
            self.models().into_iter().filter_map(|like| self.copies(manifests, like)).collect();
        // A node of one kind may let pods onto another, as a spread over zones does.
        loop {
            let before = self.waiting_count();
            for copies in &mut all_copies {
                self.grow(copies, backlog);
            }
            if self.waiting_count() >= before {
                break;
            }
        }
        let nodes = all_copies
            .into_iter()
            .filter(|copies| copies.busy > 0)
            .map(|copies| NodeCount { like: copies.like, count: copies.busy });
        let unhelped = self.waiting_count();
        NodesNeeded { nodes: nodes.collect(), helped: backlog.saturating_sub(unhelped), unhelped }
    }

    fn waiting_count(&self) -> usize {
        self.pods.iter().filter(|tracked| matches!(tracked.state, State::Waiting(_))).count()
    }

    fn short_of_nodes(&self) -> impl Iterator<Item = &Tracked> {
        let lacks_nodes = |tracked: &&Tracked| matches!(&tracked.state, State::Waiting(Some(said)) if said.reason == WaitReason::Unschedulable);
        self.pods.iter().filter(lacks_nodes)
    }

    /// One node of each kind that the waiting pods can tell apart. Those with no accelerators come first, and then
    /// the commonest.
    fn models(&self) -> Vec<Name> {
        let shapes: HashSet<_> = self.short_of_nodes().map(|tracked| &tracked.pod().shape).collect();
        // Volumes tie pods to a zone.
        let zone = Name::from("topology.kubernetes.io/zone");
        let gangs = self.short_of_nodes().filter_map(|tracked| tracked.admitted.submission.gang.as_ref());
        let mut keys: BTreeSet<_> = gangs
            .flat_map(|member| {
                member.segments.iter().map(|segment| &segment.topology).chain([&member.topology])
            })
            .filter_map(
                |topology| if let Level::Label(key) = topology.required.as_ref()? { Some(key) } else { None },
            )
            .chain([&zone])
            .collect();
        for shape in &shapes {
            let neighbours = shape.pod_affinity.required.iter().chain(&shape.pod_anti_affinity.required);
            keys.extend(neighbours.map(|term| &term.topology_key));
            let terms = shape.node_affinity.required.iter().flatten().map(|term| &term.labels);
            let requirements = terms
                .chain([&shape.node_affinity.selector])
                .flat_map(bayplan_framework::model::LabelSelector::requirements);
            keys.extend(
                requirements
                    .map(|requirement| &requirement.key)
                    .chain(shape.spread.iter().map(|constraint| &constraint.topology_key)),
            );
        }
        keys.retain(|key| **key != "kubernetes.io/hostname");
        let survey = self.scheduler.survey();
        let mut kinds = HashMap::<_, (usize, &Node)>::default();
        for (partition, node) in survey.nodes.iter().map(|surveyed| (surveyed.partition, &*surveyed.node)) {
            let labels: Vec<_> = keys.iter().map(|key| node.labels.get(key)).collect();
            let (count, first) =
                kinds.entry((partition, &node.allocatable, &node.taints, labels)).or_insert((0, node));
            *count += 1;
            *first = if node.name < first.name { node } else { first };
        }
        let has_accelerators =
            |amount: &Amount| amount.iter().any(|(name, _)| name.is_extended() || name.is_device_class());
        let mut kinds: Vec<_> = kinds.into_values().collect();
        kinds.retain(|(_, node)| {
            shapes.iter().any(|shape| shape.requests.actual().fits_in(&node.allocatable))
        });
        kinds.sort_by_key(|(count, node)| (has_accelerators(&node.allocatable), Reverse(*count), &node.name));
        kinds.into_iter().take(MOST_KINDS).map(|(_, node)| node.name.clone()).collect()
    }

    fn copies<'a>(&self, manifests: &'a Manifests, like: Name) -> Option<NodeCopies<'a>> {
        let further =
            manifests.free_copies(manifests.node_entry(&like)?).map_while(|(entry, node_objects)| {
                let Body::Node(node) = &entry.body else { return None };
                let node = Dated::node(manifests, node, &entry).ok()?.event;
                Some((
                    entry.identity.name.as_str().into(),
                    node_objects.into_iter().map(Event::Object).chain([node]).collect(),
                ))
            });
        let is_agent = |submission: &&Submission| {
            submission.is_node_agent
                && submission.pod.node.as_ref() == Some(&like)
                && submission.pod.claims.is_empty()
        };
        let running = self.pods.iter().filter(|tracked| matches!(tracked.state, State::Running));
        let agents = running.map(|tracked| &tracked.admitted.submission).filter(is_agent).cloned().collect();
        Some(NodeCopies { like, agents, further: Box::new(further), busy: 0 })
    }

    /// Adds nodes for as long as pods take them, and takes back those that stay idle.
    fn grow(&mut self, copies: &mut NodeCopies<'_>, backlog: usize) {
        let mut idle = Vec::new();
        while idle.len() < self.largest_work() {
            let step = ((copies.busy + idle.len()) / STEP_DIVISOR).max(1);
            let (names, events): (Vec<_>, Vec<_>) = copies.further.by_ref().take(step).unzip();
            if names.is_empty() {
                break;
            }
            let agents = names
                .iter()
                .flat_map(|node| copies.agents.iter().map(move |agent| Event::Pod(agent_on(node, agent))));
            self.send(events.into_iter().flatten().chain(agents).collect());
            self.await_pauses();
            idle.extend(names);
            let is_busy = |name: &mut Name| {
                let pods = self.scheduler.snapshot().node_named(name).into_iter().flat_map(NodeView::pods);
                pods.filter(|pod| pod.lifecycle != Lifecycle::Expected).count() > copies.agents.len()
            };
            copies.busy += idle.extract_if(.., is_busy).count();
            self.observer.tell(
                Stage::AddingNodes,
                backlog.saturating_sub(self.waiting_count()),
                Some(backlog),
            );
        }
        let agents = idle.iter().flat_map(|node| {
            copies.agents.iter().map(move |agent| Event::PodGone(agent_on(node, agent).pod.uid.clone()))
        });
        self.send(agents.chain(idle.iter().cloned().map(Event::NodeGone)).collect());
    }

    /// The most nodes that have to be there at once for any of the waiting pods to start.
    fn largest_work(&self) -> usize {
        let mut gangs = HashMap::<_, usize>::default();
        let sizes = self.short_of_nodes().map(|tracked| {
            tracked.admitted.submission.gang.as_ref().map_or(1, |member| {
                let size = gangs.entry(&member.gang).or_default();
                *size += 1;
                member.spec.as_ref().map_or(0, |spec| spec.root.least_members()).max(*size)
            })
        });
        sizes.max().unwrap_or(0)
    }
}

fn agent_on(node: &Name, model: &Submission) -> Submission {
    let mut agent = model.clone();
    let pod: &mut Pod = Arc::make_mut(&mut agent.pod);
    (pod.uid, pod.node) = (format!("{} on {node}", pod.uid).into(), Some(node.clone()));
    agent
}
