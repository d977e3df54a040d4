//! The ways to divide the nodes into groups.

use bayplan_framework::model::{Name, Node};
use bayplan_scheduler::Level;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::View;

/// Stands for the flavors where a label's key is asked for. No key has an `@`.
const BY_FLAVOR: &str = "@flavor";
const MOST_TOPOLOGY_KEYS: usize = 24;
/// A label with more values than this does not count as dividing the nodes.
const MOST_GROUPS: usize = 1000;

/// One way to group the nodes.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Grouping {
    /// A node label's key, or `@flavor`.
    pub by: String,
    /// What it is to the scheduler.
    pub kind: GroupingKind,
    /// Whether it makes from 2 to 1,000 groups, and puts some nodes together.
    pub divides: bool,
}

/// What a grouping is to the scheduler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum GroupingKind {
    /// A label that is a configured topology level, that a gang keeps to, or that has `topology` in its key.
    Topology,
    /// The configured flavors.
    Flavor,
    /// Any other label.
    Label,
    /// Something that a later release has added.
    #[serde(other)]
    Unknown,
}

/// How one label divides the nodes.
#[derive(Debug)]
pub(crate) struct LabelSpread {
    key: Name,
    divides: bool,
}

impl View {
    /// The group of a node; `None` if it lacks the label, or has no flavor.
    pub(super) fn group_of<'a>(&'a self, node: &'a Node, by: &str) -> Option<&'a Name> {
        if by != BY_FLAVOR {
            return node.labels.get(by);
        }
        let mut flavors = self.survey.flavors.iter();
        let flavor =
            flavors.find(|flavor| flavor.node_selector.iter().any(|label| label.is_among(&node.labels)));
        flavor.map(|flavor| &flavor.name)
    }

    /// The configured topology levels in their order, the other topology labels, the flavors, and all other labels.
    pub(super) fn groupings(&self) -> Vec<Grouping> {
        let topologies = self.survey.pods.iter().filter_map(|entry| Some(&entry.gang.as_ref()?.topology));
        let of_gangs: HashSet<&Name> = topologies
            .flat_map(|topology| topology.required.iter().chain(&topology.preferred))
            .filter_map(|level| if let Level::Label(key) = level { Some(key) } else { None })
            .collect();
        let levels = &self.survey.topology_levels;
        let labels = self.label_spreads().iter().map(|LabelSpread { key, divides }| {
            let is_topology = levels.contains(key) || of_gangs.contains(key) || key.contains("topology");
            let kind = if is_topology { GroupingKind::Topology } else { GroupingKind::Label };
            Grouping { by: key.to_string(), kind, divides: *divides }
        });
        let flavors = (!self.survey.flavors.is_empty()).then(|| {
            let groups: HashSet<_> =
                self.survey.nodes.iter().map(|entry| self.group_of(&entry.node, BY_FLAVOR)).collect();
            let divides = groups.len() > 1 && groups.len() < self.survey.nodes.len();
            Grouping { by: BY_FLAVOR.to_owned(), kind: GroupingKind::Flavor, divides }
        });
        let mut all: Vec<_> = labels.chain(flavors).collect();
        all.sort_by_key(|grouping| {
            let level = levels.iter().position(|key| key.as_str() == grouping.by);
            (grouping.kind, level.unwrap_or(usize::MAX), !grouping.divides)
        });
        all
    }

    /// The coarsest labels that divide the nodes.
    pub(super) fn topology_keys(&self) -> Vec<String> {
        let dividing = self.label_spreads().iter().filter(|spread| spread.divides);
        dividing.take(MOST_TOPOLOGY_KEYS).map(|spread| spread.key.to_string()).collect()
    }

    /// Every label, the coarsest first.
    fn label_spreads(&self) -> &[LabelSpread] {
        self.label_spreads.get_or_init(|| {
            let mut keys = HashMap::<&Name, (usize, HashSet<&Name>)>::default();
            for (key, value) in self.survey.nodes.iter().flat_map(|entry| entry.node.labels.iter()) {
                let (nodes, values) = keys.entry(key).or_default();
                *nodes += 1;
                values.extend((values.len() <= MOST_GROUPS).then_some(value));
            }
            let spreads = keys.into_iter().map(|(key, (nodes, values))| {
                let groups = values.len() + usize::from(nodes < self.survey.nodes.len());
                (groups, key, (2..=MOST_GROUPS).contains(&groups) && values.len() < nodes)
            });
            let mut spreads: Vec<_> = spreads.collect();
            spreads.sort_unstable();
            spreads.into_iter().map(|(_, key, divides)| LabelSpread { key: key.clone(), divides }).collect()
        })
    }
}
