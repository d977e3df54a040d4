//! Flavors: named sets of nodes.

use bayplan_framework::model::Name;

use super::node_label::NodeLabel;

/// A named set of nodes, such as those with one GPU model. A queue may have a
/// [guarantee and a limit](bayplan_objects::QueueSettings::flavors) of its own there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flavor {
    /// Its name.
    pub name: Name,
    /// It takes the nodes that match any of these, unless an earlier flavor has.
    pub node_selector: Vec<NodeLabel>,
}

impl Flavor {
    /// The most flavors that there may be.
    pub const MOST: usize = 32;

    /// The flavor of the nodes that have any of these labels.
    pub fn new(name: impl Into<Name>, node_selector: Vec<NodeLabel>) -> Self {
        Self { name: name.into(), node_selector }
    }
}
