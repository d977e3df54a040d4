//! The nodes, as a list and as a map.

use std::collections::BTreeMap;

use bayplan_framework::model::Taint;
use bayplan_resources::{ResourceName, Share};
use bayplan_scheduler::NodeEntry;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{BookingTerms, Facets, Grouping, Page, Resources, Room, Selection, resources};
use crate::View;
use crate::view::Load;

/// One node.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Node {
    /// Its name.
    pub name: String,
    /// Its partition.
    pub partition: String,
    /// Whether it takes pods.
    pub state: NodeState,
    /// What it offers.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub allocatable: Resources,
    /// What its pods request, whoever put them there.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub used: Resources,
    /// What is held on it for waiting work, free yet or not.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub held: Resources,
    /// Its bookings that are not over.
    #[serde(default)]
    pub bookings: Vec<BookingTerms>,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its taints, as `key=value:Effect`.
    pub taints: Vec<String>,
}

/// Whether a node takes pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum NodeState {
    /// It does.
    Ready,
    /// It is cordoned.
    Cordoned,
    /// Its `Ready` condition is not true.
    NotReady,
    /// It gets no pods for now, because it has kept rejecting them.
    Avoided,
    /// A booking of it has begun.
    Booked,
    /// Something that a later release has added.
    #[serde(other)]
    Unknown,
}

/// All nodes, in groups, with how full each is.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeMap {
    /// By partition, and then by value.
    pub groups: Vec<NodeGroup>,
    /// All that the nodes can be grouped by: topology levels, then flavors, then the other labels.
    #[serde(default)]
    pub groupings: Vec<Grouping>,
}

/// The nodes of one partition that have one value of a label, or one flavor. Each list has one item for each of them, by name.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeGroup {
    /// The partition.
    pub partition: String,
    /// The value; null for the nodes that lack the label, or have no flavor.
    pub value: Option<String>,
    /// What is used and free on them together.
    #[serde(default)]
    pub room: Room,
    /// Their names.
    pub names: Vec<String>,
    /// Their states.
    pub states: Vec<NodeState>,
    /// How much of the resource is requested, in percent; null where a node has none.
    pub used: Vec<Option<u32>>,
    /// Whether any room is held.
    pub held: Vec<bool>,
}

impl NodeState {
    pub(super) fn of(entry: &NodeEntry, load: &Load) -> (Self, &'static str) {
        match (entry.node.ready, entry.node.unschedulable, entry.is_avoided) {
            (false, ..) => (Self::NotReady, "notReady"),
            (_, true, _) => (Self::Cordoned, "cordoned"),
            (.., true) => (Self::Avoided, "avoided"),
            _ if load.is_booked => (Self::Booked, "booked"),
            _ => (Self::Ready, "ready"),
        }
    }
}

impl View {
    /// The answer of `/ws/v1/nodes`, by name.
    pub fn nodes(&self, selection: &Selection) -> Page<Node> {
        let taint = |Taint { key, value, effect, .. }: &Taint| {
            format!("{key}{}{value}:{effect:?}", if value.is_empty() { "" } else { "=" })
        };
        selection.page(self.selected_nodes(selection), |(entry, load)| Node {
            name: entry.node.name.to_string(),
            partition: self.partition_name(entry.partition).to_string(),
            state: NodeState::of(entry, load).0,
            allocatable: resources(entry.node.allocatable.iter()),
            used: resources(load.used.iter()),
            held: resources(load.held.iter()),
            bookings: load
                .bookings
                .iter()
                .map(|position| BookingTerms::of(&self.survey.bookings[*position]))
                .collect(),
            labels: entry
                .node
                .labels
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect(),
            taints: entry.node.taints.iter().map(taint).collect(),
        })
    }

    /// With no `resource`, each node shows the one of which it has least left.
    pub(crate) fn node_map(
        &self,
        selection: &Selection,
        by: Option<&str>,
        resource: Option<&ResourceName>,
    ) -> NodeMap {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (entry, load) in self.selected_nodes(selection) {
            let value = by.and_then(|by| self.group_of(&entry.node, by));
            groups
                .entry((self.partition_name(entry.partition), value.is_none(), value))
                .or_default()
                .push((entry, load));
        }
        let used = |(entry, load): &(&NodeEntry, &Load)| {
            let offered = entry
                .node
                .allocatable
                .iter()
                .filter(|(name, _)| resource.is_none_or(|wanted| wanted == *name));
            offered.map(|(name, units)| Share::new(load.used.get(name), units).percent()).max()
        };
        let groups = groups.into_iter().map(|((partition, _, value), nodes)| NodeGroup {
            partition: partition.to_string(),
            value: value.map(ToString::to_string),
            room: Room::of(nodes.iter().copied()),
            names: nodes.iter().map(|(entry, _)| entry.node.name.to_string()).collect(),
            states: nodes.iter().map(|(entry, load)| NodeState::of(entry, load).0).collect(),
            used: nodes.iter().map(used).collect(),
            held: nodes.iter().map(|(_, load)| !load.holds.is_empty()).collect(),
        });
        NodeMap { groups: groups.collect(), groupings: self.groupings() }
    }

    fn selected_nodes(&self, selection: &Selection) -> impl Iterator<Item = (&NodeEntry, &Load)> {
        let (mut finds, selection) =
            (selection.finder(), Selection { queue: None, namespace: None, ..selection.clone() });
        self.loaded_nodes().filter(move |(entry, load)| {
            let (node, state) = (&entry.node, NodeState::of(entry, load).1);
            let partition = Some(self.partition_name(entry.partition).as_str());
            selection.admits(Facets {
                partition,
                node: Some(&node.name),
                states: [Some(state), None],
                ..Facets::default()
            }) && finds(&|text| {
                text.extend([&node.name, " ", state]);
                let bookings = load.bookings.iter().map(|position| &self.survey.bookings[*position].booking);
                bookings.for_each(|booking| text.extend([" ", &booking.name]));
                node.labels.iter().for_each(|(key, value)| text.extend([" ", key, "=", value]));
            })
        })
    }
}
