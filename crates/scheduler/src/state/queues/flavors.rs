//! What queues use, are guaranteed and may have in each flavor.

use bayplan_framework::model::Node;
use bayplan_framework::snapshot::{NodeSet, Snapshot};
use bayplan_objects::{FlavorReport, FlavorSettings};
use bayplan_resources::{Amount, Limit, ResourceName};

use super::{QueueId, Queues};
use crate::api::{Flavor, ShareStanding};
use crate::state::node_classes::FlavorId;

impl Queues {
    pub(crate) fn flavor(&self, id: FlavorId) -> &Flavor {
        &self.flavors[id.index()]
    }

    pub(crate) fn flavors(&self) -> impl Iterator<Item = (FlavorId, &Flavor)> {
        FlavorId::each(&self.flavors)
    }

    /// The first flavor whose selector matches `node`.
    pub(crate) fn flavor_of(&self, node: &Node) -> Option<FlavorId> {
        let takes = |flavor: &Flavor| flavor.node_selector.iter().any(|label| label.is_among(&node.labels));
        self.flavors().find(|(_, flavor)| takes(flavor)).map(|(id, _)| id)
    }

    /// The nodes of a flavor, in all partitions.
    pub(crate) fn nodes_of(&self, id: FlavorId, snapshot: &Snapshot) -> NodeSet {
        let matching = |flavor: FlavorId| {
            self.flavor(flavor).node_selector.iter().map(|label| label.nodes(snapshot.labels()))
        };
        let mut nodes = NodeSet::new();
        matching(id).for_each(|labelled| nodes.union_with(labelled));
        let earlier = self.flavors().map(|(other, _)| other).take_while(|other| *other != id);
        earlier.flat_map(matching).for_each(|labelled| nodes.subtract(labelled));
        nodes
    }

    /// The flavors in which a queue has settings.
    pub(crate) fn flavor_settings(&self, id: QueueId) -> impl Iterator<Item = (FlavorId, &FlavorSettings)> {
        let settings = &self[id].settings.flavors;
        let flavors = self.flavors().take_while(|_| !settings.is_empty());
        flavors.filter_map(|(flavor, Flavor { name, .. })| Some((flavor, settings.get(name.as_str())?)))
    }

    /// A queue's guarantee in a flavor, if it has any.
    pub(crate) fn flavor_guarantee(&self, id: QueueId, flavor: FlavorId) -> Option<&Amount> {
        let settings = self[id].settings.flavors.get(self.flavor(flavor).name.as_str())?;
        Some(&settings.guaranteed).filter(|guaranteed| !guaranteed.is_zero() && self[id].parent.is_some())
    }

    /// What counts toward a queue's share on the nodes of a flavor.
    pub(crate) fn used_in(&self, id: QueueId, flavor: FlavorId, name: &ResourceName) -> u128 {
        self[id].shares.flavor_use.sum(name, |class| class.flavor() == Some(flavor))
    }

    /// A queue's figures for all nodes, and then for each flavor.
    pub(crate) fn standings(&self, id: QueueId) -> Vec<ShareStanding> {
        let (shares, settings) = (&self[id].shares, &self[id].settings);
        let in_all = ShareStanding {
            flavor: None,
            used: shares.used.clone(),
            entitled: shares.entitled.clone(),
            guaranteed: settings.guaranteed.clone(),
            reserved: settings.reserved.clone(),
            max: settings.max.clone(),
        };
        let in_flavor = |FlavorReport { name, used, entitled, .. }| {
            let FlavorSettings { guaranteed, max, .. } =
                settings.flavors.get(&*name).cloned().unwrap_or_default();
            ShareStanding {
                flavor: Some((&*name).into()),
                used,
                entitled,
                guaranteed,
                reserved: Amount::new(),
                max,
            }
        };
        [in_all].into_iter().chain(self.flavor_reports(id).into_iter().map(in_flavor)).collect()
    }

    pub(super) fn flavor_reports(&self, id: QueueId) -> Vec<FlavorReport> {
        let queue = &self[id];
        let report = |(flavor, Flavor { name, .. }): (FlavorId, &Flavor)| {
            let uses = || queue.shares.flavor_use.iter().filter(|(class, _)| class.flavor() == Some(flavor));
            let entitled = if queue.parent.is_none() {
                let on_closed_nodes: Amount =
                    uses().filter(|(class, _)| !class.is_open()).map(|(_, used)| used).sum();
                self[queue.partition_id].capacity.usable_on(|class| class.flavor() == Some(flavor))
                    + &on_closed_nodes
            } else {
                let part = queue.shares.flavor_parts.get(flavor.index()).filter(|_| queue.weight().is_some());
                let parts = part.into_iter().chain(self.flavor_guarantee(id, flavor));
                parts.fold(Amount::new(), |most, part| most.max_each(part))
            };
            let entitled = if entitled.is_zero() { Limit::NONE } else { Limit::only(&entitled) };
            FlavorReport::new(name.as_str().into(), uses().map(|(_, used)| used).sum(), entitled)
        };
        self.flavors().map(report).collect()
    }
}
