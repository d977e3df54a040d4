//! The queues that the settings and the cluster's objects call for.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_framework::model::Name;
use bayplan_objects::{QueuePath, QueuePathError, QueueSettings};
use bayplan_resources::Amount;

use crate::api::{DeclaredQueue, DeclaredShares, PartitionSettings, QueueOutline, TooManyQueues};

/// One partition's settings, with the declared queues added and all that is inherited filled in.
#[derive(Debug)]
pub(crate) struct Catalog {
    pub(crate) settings: PartitionSettings,
    /// Where each declared queue is.
    pub(crate) aliases: BTreeMap<Name, QueuePath>,
    /// The [obstacles](DeclaredQueue::obstacle) of the declared queues.
    pub(super) obstacles: BTreeMap<QueuePath, Name>,
    /// Whether anyone has asked for a queue other than `root`.
    pub(super) has_queues: bool,
}

/// Why a declared queue has no place in the tree.
#[derive(Debug, thiserror::Error)]
enum Unplaceable {
    #[error("its parent {0:?} does not exist; create that, or name another")]
    NoParent(Name),
    #[error("its parents form a loop, or go more than {} deep", QueuePath::MAX_DEPTH)]
    Loop,
    #[error(transparent)]
    Path(#[from] QueuePathError),
    #[error(transparent)]
    TooManyQueues(#[from] TooManyQueues),
}

impl Catalog {
    pub(super) fn new(settings: PartitionSettings) -> Self {
        let has_queues = settings.queues.keys().any(|path| path.depth() > 0);
        Self { settings, aliases: BTreeMap::new(), obstacles: BTreeMap::new(), has_queues }
    }

    /// Adds the declared queues, and returns what is wrong with them.
    pub(super) fn declare(
        &mut self,
        declared: &BTreeMap<Name, Arc<DeclaredQueue>>,
        shares: DeclaredShares,
    ) -> Vec<String> {
        let (mut problems, mut outline) = (Vec::new(), QueueOutline::default());
        // The configured queues are kept, even if they are too many.
        self.settings.queues.keys().for_each(|path| _ = outline.add(path));
        for (name, queue) in declared {
            self.has_queues |= *name != "root";
            let warnings = queue.obstacle.iter().chain(&queue.warnings);
            problems.extend(warnings.map(ToString::to_string));
            match path_of(name, declared, 0).and_then(|path| Ok(outline.add(&path).map(|()| path)?)) {
                Ok(path) => {
                    if path.depth() > 0 {
                        let declared = declared_settings(queue, shares);
                        self.settings
                            .queues
                            .entry(path.clone())
                            .and_modify(|configured| fill_in(configured, &declared))
                            .or_insert(declared);
                    } else {
                        let root = self.settings.queues.entry(path.clone()).or_default();
                        root.max = root.max.merge(&queue.settings.max);
                    }
                    self.obstacles.extend(queue.obstacle.clone().map(|obstacle| (path.clone(), obstacle)));
                    self.aliases.insert(name.clone(), path);
                }
                Err(cause) => problems.push(format!("the queue {name:?} takes no pods: {cause}")),
            }
        }
        problems
    }

    /// Adds the ancestors that are not listed, and hands each queue what it inherits.
    pub(super) fn complete(&mut self) {
        let queues = &mut self.settings.queues;
        let parents: Vec<_> =
            queues.keys().flat_map(|path| std::iter::successors(path.parent(), QueuePath::parent)).collect();
        for parent in parents.into_iter().chain([QueuePath::root()]) {
            queues.entry(parent).or_default().is_parent = true;
        }
        // A guarantee would be void below a parent that had none, so such a parent has its children's.
        let mut sums: BTreeMap<QueuePath, QueueSettings> = BTreeMap::new();
        for (path, settings) in queues.iter_mut().rev().filter(|(path, _)| path.depth() > 0) {
            let below = sums.remove(path).unwrap_or_default();
            imply(&mut settings.guaranteed, settings.max.cap(&below.guaranteed));
            for (name, below) in below.flavors {
                let flavor = settings.flavors.entry(name).or_default();
                imply(&mut flavor.guaranteed, flavor.max.cap(&below.guaranteed));
            }
            raise_guarantee(settings);
            let Some(parent) = path.parent() else { continue };
            let sum = sums.entry(parent).or_default();
            sum.guaranteed += &settings.guaranteed;
            for (name, flavor) in settings.flavors.iter().filter(|(_, flavor)| !flavor.guaranteed.is_zero()) {
                sum.flavors.entry(name.clone()).or_default().guaranteed += &flavor.guaranteed;
            }
        }
        // A parent sorts before its children.
        for (path, mut settings) in std::mem::take(queues) {
            if let Some(parent) = path.parent().and_then(|parent| queues.get(&parent)) {
                inherit(&mut settings, parent);
            }
            queues.insert(path, settings);
        }
    }

    /// Whether no setting affects the order of pods, so that QueueSort alone decides.
    pub(super) fn is_flat(&self) -> bool {
        let has_no_order = |root: &QueueSettings| root.order.is_none() && root.template.is_none();
        !self.has_queues
            && self.settings.placement.is_empty()
            && self.settings.queues.values().all(has_no_order)
    }
}

/// Adds to a guarantee what `implied` has of the resources that it does not name.
fn imply(guaranteed: &mut Amount, mut implied: Amount) {
    implied.retain(|name| guaranteed.get(name) == 0);
    *guaranteed += &implied;
}

/// Reserved room, and guarantees in flavors, are part of a queue's own guarantee.
pub(super) fn raise_guarantee(settings: &mut QueueSettings) {
    let in_flavors = settings.flavors.values().map(|flavor| &flavor.guaranteed).sum();
    settings.guaranteed = settings.guaranteed.max_each(&settings.reserved).max_each(&in_flavors);
}

/// The settings of a queue that is made below `parent`.
pub(super) fn settings_below(parent: &QueueSettings, is_parent: bool) -> QueueSettings {
    if let Some(template) = parent.template.as_deref().filter(|_| !is_parent) {
        return edited(template.clone(), |settings| {
            (settings.is_parent, settings.is_closed) = (false, settings.is_closed || parent.is_closed);
            // A template must not undo a protection by leaving it out.
            settings.preemptable = settings.preemptable.or(parent.preemptable);
            settings.movable = settings.movable.or(parent.movable);
        });
    }
    edited(QueueSettings::default(), |settings| {
        settings.is_parent = is_parent;
        inherit(settings, parent);
    })
}

fn edited(mut settings: QueueSettings, edit: impl FnOnce(&mut QueueSettings)) -> QueueSettings {
    edit(&mut settings);
    settings
}

fn inherit(settings: &mut QueueSettings, parent: &QueueSettings) {
    settings.order = settings.order.or(parent.order);
    settings.priority_first = settings.priority_first.or(parent.priority_first);
    settings.reclaimable = settings.reclaimable.or(parent.reclaimable);
    settings.preemptable = settings.preemptable.or(parent.preemptable);
    settings.movable = settings.movable.or(parent.movable);
    settings.preemption_delay = settings.preemption_delay.or(parent.preemption_delay);
    settings.min_runtime = settings.min_runtime.or(parent.min_runtime);
    settings.max_runtime = settings.max_runtime.or(parent.max_runtime);
    settings.quota_preemption_delay = settings.quota_preemption_delay.or(parent.quota_preemption_delay);
    settings.is_closed |= parent.is_closed;
    if settings.is_parent && settings.template.is_none() {
        settings.template.clone_from(&parent.template);
    }
}

/// Completes a configured queue's settings from the object that declares it too.
fn fill_in(configured: &mut QueueSettings, declared: &QueueSettings) {
    configured.max = configured.max.merge(&declared.max);
    if configured.guaranteed.is_zero() {
        configured.guaranteed.clone_from(&declared.guaranteed);
    }
    if configured.priority_offset == 0 && !configured.priority_fence {
        (configured.priority_offset, configured.priority_fence) =
            (declared.priority_offset, declared.priority_fence);
    }
    configured.weight = configured.weight.or(declared.weight);
    configured.order = configured.order.or(declared.order);
    configured.reclaimable = configured.reclaimable.or(declared.reclaimable);
    configured.is_closed |= declared.is_closed;
}

/// A single name for a queue, from text that may have dots.
pub(super) fn without_dots(name: &str) -> String {
    name.replace('.', "_dot_")
}

/// The path of a declared queue, by its chain of parents.
fn path_of(
    name: &Name,
    declared: &BTreeMap<Name, Arc<DeclaredQueue>>,
    depth: usize,
) -> Result<QueuePath, Unplaceable> {
    if *name == "root" {
        return Ok(QueuePath::root());
    }
    if depth == QueuePath::MAX_DEPTH {
        return Err(Unplaceable::Loop);
    }
    let queue = declared.get(name).ok_or_else(|| Unplaceable::NoParent(name.clone()))?;
    let parent =
        queue.parent.as_ref().map_or(Ok(QueuePath::root()), |parent| path_of(parent, declared, depth + 1));
    Ok(parent?.child(&without_dots(name))?)
}

/// A declared queue's settings, with what it deserves in place of its weight if that counts.
fn declared_settings(queue: &DeclaredQueue, shares: DeclaredShares) -> QueueSettings {
    let counts_deserved = match shares {
        DeclaredShares::Either => !queue.deserved.is_zero(),
        DeclaredShares::Weight => false,
        DeclaredShares::Deserved => true,
    };
    edited(queue.settings.clone(), |settings| {
        if counts_deserved {
            (settings.guaranteed, settings.weight) =
                (settings.guaranteed.max_each(&settings.max.cap(&queue.deserved)), None);
        }
    })
}
