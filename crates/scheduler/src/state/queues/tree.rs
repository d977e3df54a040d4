//! How partitions and queues come and go.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use bayplan_framework::model::{Labels, Name};
use bayplan_framework::snapshot::PartitionId;
use bayplan_objects::{QueueKind, QueueOrigin, QueuePath, QueueSettings};
use bayplan_resources::{Amount, Limit};
use foldhash::HashMap;

use super::catalog::{Catalog, raise_guarantee, settings_below};
use super::shares::Shares;
use super::upkeep::Method;
use super::{Capacity, PartitionInfo, QueueId, QueueInfo, Queues, Sums};
use crate::api::{Charge, PartitionSettings, Settings};
use crate::state::changes::TreeChange;
use crate::state::node_classes::NodeClasses;

impl Queues {
    /// Rebuilds the trees from `settings` and the declared queues, and returns what is wrong with the latter. Every
    /// other queue is left over until [`ensure`](Self::ensure) revives it. Call [`prune_all`](Self::prune_all) once
    /// the nodes and pods have moved.
    pub(in crate::state) fn configure(&mut self, settings: &Settings) -> Vec<String> {
        let is_default = |partition: &&PartitionSettings| partition.name == PartitionSettings::DEFAULT_NAME;
        let default = settings.partitions.iter().find(is_default).cloned();
        let mut default =
            Catalog::new(default.unwrap_or_else(|| PartitionSettings::new(PartitionSettings::DEFAULT_NAME)));
        let problems = default.declare(&self.declared, settings.declared_shares);

        self.trims = false;
        if std::mem::replace(&mut self.flavors, settings.flavors.clone()) != self.flavors {
            self.trees.iter_mut().for_each(|(_, tree)| tree.node_classes.clear());
        }
        self.set_half_life(settings.fairness_half_life);
        let former = std::mem::take(&mut self.routes);
        self.install(default);
        for partition in settings.partitions.iter().filter(|partition| !is_default(partition)) {
            let partition_id = self.install(Catalog::new(partition.clone()));
            self.routes.push(partition_id);
        }
        for partition_id in former {
            if !self.routes.contains(&partition_id) {
                self.leftover_partition(&self[partition_id].catalog.settings.name.clone(), true);
            }
        }
        self.mark_all_stale();
        problems
    }

    /// The partition of that name. If there is none, one is made that only drains.
    pub(in crate::state) fn partition_named(&mut self, name: &Name) -> PartitionId {
        self.leftover_partition(name, false)
    }

    /// A partition that only drains. One that exists already is made so only with `even_if_known`.
    fn leftover_partition(&mut self, name: &Name, even_if_known: bool) -> PartitionId {
        self.known_partition(name).filter(|_| !even_if_known).unwrap_or_else(|| {
            let partition_id = self.install(Catalog::new(PartitionSettings::new(name.clone())));
            self.cluster.drain_partition(&self[partition_id].partition);
            partition_id
        })
    }

    fn known_partition(&self, name: &Name) -> Option<PartitionId> {
        self.partitions()
            .find(|(_, tree)| tree.catalog.settings.name == *name)
            .map(|(partition_id, _)| partition_id)
    }

    /// Adds a partition or redefines it. Its queues that the catalog lacks become leftovers.
    fn install(&mut self, mut catalog: Catalog) -> PartitionId {
        catalog.complete();
        let is_flat = catalog.is_flat() && !self.fairness.is_on();
        let has_node_classes = !is_flat || !self.flavors.is_empty();
        let partition = self.cluster.open_partition(&catalog.settings.name.as_str().into());
        let configured = std::mem::take(&mut catalog.settings.queues);
        let partition_id = if let Some(partition_id) = self.known_partition(&catalog.settings.name) {
            let tree = &mut self[partition_id];
            (tree.catalog, tree.is_flat, tree.has_node_classes) = (catalog, is_flat, has_node_classes);
            tree.node_classes.forget_shapes();
            tree.contested.clear();
            if !has_node_classes {
                tree.node_classes.clear();
            }
            partition_id
        } else {
            PartitionId(self.trees.insert(PartitionInfo {
                partition,
                catalog,
                root: QueueId(self.all.vacant_key()),
                paths: HashMap::default(),
                is_flat,
                capacity: Capacity::default(),
                has_node_classes,
                node_classes: NodeClasses::default(),
                method: Method::ByParent,
                contested: Vec::new(),
                reserving: Vec::new(),
                reference_capacity: Amount::new(),
            }))
        };
        let mut others: Vec<_> =
            self[partition_id].paths.keys().filter(|path| !configured.contains_key(path)).cloned().collect();
        others.sort_unstable();
        let mut reserving = Vec::new();
        for (path, settings) in configured {
            let is_reserving = !settings.reserved.is_zero() && path.depth() > 0;
            let id = self.define(partition_id, &path, QueueOrigin::Configured, settings);
            reserving.extend(is_reserving.then_some(id));
        }
        // A parent sorts before its children.
        reserving.reverse();
        self[partition_id].reserving = reserving;
        for path in others {
            let is_parent = self.find(partition_id, &path).is_some_and(|id| !self[id].children.is_empty());
            self.derive(partition_id, &path, QueueOrigin::Leftover, is_parent);
        }
        partition_id
    }

    /// The queue at `path`. If there is none, it is made, as are its ancestors; if it is left over and `origin`
    /// says otherwise, it takes work again.
    pub(in crate::state) fn ensure(
        &mut self,
        partition_id: PartitionId,
        path: &QueuePath,
        origin: QueueOrigin,
    ) -> QueueId {
        self.ensure_as(partition_id, path, origin, false)
    }

    fn ensure_as(
        &mut self,
        partition_id: PartitionId,
        path: &QueuePath,
        origin: QueueOrigin,
        is_parent: bool,
    ) -> QueueId {
        let will_do =
            |id: &QueueId| origin == QueueOrigin::Leftover || self[*id].origin != QueueOrigin::Leftover;
        if let Some(id) = self.find(partition_id, path).filter(will_do) {
            return id;
        }
        if let Some(parent) = path.parent() {
            self.ensure_as(partition_id, &parent, origin, true);
        }
        self.tree_changes
            .extend((origin == QueueOrigin::OnDemand).then_some(TreeChange::QueuesAddedOrRemoved));
        self.derive(partition_id, path, origin, is_parent)
    }

    /// Defines a queue that is not configured, from its parent and the namespaces that use it.
    fn derive(
        &mut self,
        partition_id: PartitionId,
        path: &QueuePath,
        origin: QueueOrigin,
        is_parent: bool,
    ) -> QueueId {
        let parent = path
            .parent()
            .and_then(|parent| self.find(partition_id, &parent))
            .unwrap_or(self[partition_id].root);
        let mut settings = settings_below(&self[parent].settings, is_parent);
        let namespaces = self.find(partition_id, path).into_iter().flat_map(|id| self[id].namespaces.keys());
        let tenants = namespaces.filter_map(|name| self.tenants.get(name));
        // Where several namespaces share a leaf, the first by name that sets a value wins.
        for tenant in tenants.collect::<Vec<_>>().into_iter().rev() {
            settings.max = tenant.max.clone().unwrap_or(settings.max);
            settings.guaranteed = tenant.guaranteed.clone().unwrap_or(settings.guaranteed);
            settings.max_applications = tenant.max_applications.or(settings.max_applications);
        }
        // It does not exist while it is idle, so it can keep nothing.
        settings.reserved = Amount::new();
        raise_guarantee(&mut settings);
        if origin == QueueOrigin::Leftover {
            settings.flavors.clear();
            (settings.guaranteed, settings.weight) = (Amount::new(), None);
            // It starts nothing, so a template's limits would only distort its siblings' shares.
            (settings.max, settings.max_applications, settings.limits) = (Limit::NONE, None, Vec::new());
        }
        self.define(partition_id, path, origin, settings)
    }

    /// Makes the queue at `path`, or gives it new settings.
    fn define(
        &mut self,
        partition_id: PartitionId,
        path: &QueuePath,
        origin: QueueOrigin,
        settings: QueueSettings,
    ) -> QueueId {
        let kind = if settings.is_parent { QueueKind::Parent } else { QueueKind::Leaf };
        self.trims |= settings.quota_preemption_delay.is_some();
        let settings = Arc::new(settings);
        let queue = self[partition_id].partition.define_queue(path, kind, origin, Arc::clone(&settings));
        let former = self.find(partition_id, path).map(|id| &*self[id].settings);
        self.recorder.queue_defined(self.now, (path, origin), former, &settings);
        let id = if let Some(id) = self.find(partition_id, path) {
            self.count_out(id);
            let queue_info = &mut self[id];
            let has_applications = !queue_info.namespaces.is_empty() || !queue_info.children.is_empty();
            let is_redefined = std::mem::replace(&mut queue_info.settings, Arc::clone(&settings)) != settings;
            queue_info.origin = origin;
            self.tree_changes.extend((is_redefined && has_applications).then_some(TreeChange::Redefined(id)));
            id
        } else {
            let parent = path.parent().and_then(|parent| self.find(partition_id, &parent));
            let name = &self.trees[partition_id.0].catalog.settings.name;
            let (annotations, recent) =
                (charge_annotations(name, path), self.fairness.take_removed(name, path, self.now));
            let (children, namespaces, shares) = (BTreeMap::new(), BTreeMap::new(), Shares::default());
            let queue_info = QueueInfo {
                queue,
                partition_id,
                parent,
                children,
                origin,
                settings,
                namespaces,
                annotations,
                shares,
                taken: Sums::default(),
                recent,
            };
            let id = QueueId(self.all.insert(queue_info));
            self[partition_id].paths.insert(path.clone(), id);
            if let Some(parent) = parent {
                self[parent].children.insert(path.clone(), id);
            }
            id
        };
        self.count_in(id);
        id
    }

    /// Notes an application of `namespace` in the queue.
    pub(crate) fn enter(&mut self, id: QueueId, namespace: &Name) {
        let count = self[id].namespaces.entry(namespace.clone()).or_default();
        *count += 1;
        if *count == 1 {
            let known = self.tree_changes.len();
            self.apply_tenant(id, namespace);
            if self[id].namespaces.len() == 1 && self[id].children.is_empty() {
                // It has no other application that could be under the old limits.
                self.tree_changes.truncate(known);
            }
        }
    }

    /// Undoes [`enter`](Self::enter), and drops the queue if it is unused and not configured.
    pub(crate) fn leave(&mut self, id: QueueId, namespace: &Name) {
        if let Entry::Occupied(mut count) = self[id].namespaces.entry(namespace.clone()) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
                if !self.prune(id) {
                    self.apply_tenant(id, namespace);
                }
            }
        }
    }

    fn apply_tenant(&mut self, id: QueueId, namespace: &Name) {
        if self.tenants.get(namespace).is_some_and(|tenant| tenant.has_limits()) {
            self.rederive(id);
        }
    }

    /// Applies what a namespace now says to the queues that were made for it.
    pub(in crate::state) fn follow_tenant(&mut self, namespace: &Name) {
        let used = self.iter().filter(|(_, queue_info)| queue_info.namespaces.contains_key(namespace));
        used.map(|(id, _)| id).collect::<Vec<_>>().into_iter().for_each(|id| self.rederive(id));
    }

    fn rederive(&mut self, id: QueueId) {
        let queue_info = &self[id];
        if queue_info.origin != QueueOrigin::Configured {
            self.derive(
                queue_info.partition_id,
                &queue_info.path().clone(),
                queue_info.origin,
                queue_info.settings.is_parent,
            );
        }
    }

    /// Drops the queues and partitions that are unused and not configured.
    pub(in crate::state) fn prune_all(&mut self) {
        for id in self.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            if self.get(id).is_some() {
                self.prune(id);
            }
        }
    }

    /// Drops the queue if it is unused and not configured, and then its ancestors likewise. Returns whether it did.
    fn prune(&mut self, id: QueueId) -> bool {
        let QueueInfo { partition_id, parent, origin, ref children, ref namespaces, .. } = self[id];
        let is_wanted = match parent {
            Some(_) => origin == QueueOrigin::Configured,
            None => partition_id == PartitionId::default() || self.routes.contains(&partition_id),
        };
        if is_wanted || !children.is_empty() || !namespaces.is_empty() {
            return false;
        }
        self.count_out(id);
        self.withdraw_want(id);
        let queue_info = self.all.remove(id.0);
        self.recorder.queue_removed(self.now, queue_info.path());
        // The shared queue stays while its applications complete, and may be taken up again.
        queue_info.queue.set_entitled(Limit::NONE);
        let tree = &mut self.trees[partition_id.0];
        tree.paths.remove(queue_info.path());
        tree.partition.retire_queue(&queue_info.queue);
        self.fairness.save_removed(
            &tree.catalog.settings.name,
            queue_info.queue.path(),
            queue_info.recent,
            self.now,
        );
        self.tree_changes.push(TreeChange::QueuesAddedOrRemoved);
        if let Some(parent) = parent {
            self[parent].children.remove(queue_info.queue.path());
            self.prune(parent);
        } else {
            self.trees.remove(partition_id.0);
        }
        true
    }
}

/// The annotations that record on a bound pod where it is charged.
fn charge_annotations(partition: &Name, queue: &QueuePath) -> Labels {
    [(Charge::PARTITION_KEY, partition.as_str()), (Charge::QUEUE_KEY, queue.as_str())].into_iter().collect()
}
