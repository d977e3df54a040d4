//! Node classes: the sets of a partition's nodes that its waiting work cannot tell apart.
//!
//! A class is split when a pod's [`NodeNeeds`] admit only some of its nodes. Classes that nothing tells apart any more
//! are merged only at a reload or when there are too many, since finer classes give the same shares unless a node is
//! overfilled.

mod needs;
mod sizes;

use std::ops::BitOr;
use std::sync::Arc;

use bayplan_framework::internal::ProfileExt;
use bayplan_framework::model::{Pod, Shape, Taint};
use bayplan_framework::profile::Profile;
use bayplan_framework::snapshot::{NodeId, NodeSet, Snapshot};
use bayplan_resources::Amount;
use foldhash::HashMap;
use slab::Slab;

use self::needs::NodeNeeds;
pub(crate) use self::needs::{is_pinned, suits_node};
use self::sizes::NodeSizes;
use crate::api::{Flavor, NodeFeatures};

/// Needs split classes only up to this many. That leaves each flavor, and no flavor, a tainted and an untainted class
/// within the bits of a [`ClassSet`].
const MOST_BY_SPLITTING: usize = u128::BITS as usize - 2 * (Flavor::MOST + 1);

/// Sizes split classes only up to this many, which leaves the rest to taints and selectors.
const MOST_BY_SIZE: usize = MOST_BY_SPLITTING / 2;

/// Each change to a node is checked against all the needs. Pods whose needs are beyond this many may use every class.
const MOST_NEEDS: usize = 1024;

/// So many shapes are remembered, to save working out their needs again.
const MOST_SHAPES: usize = 1024;

/// A flavor's place in the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FlavorId(u8);

impl FlavorId {
    /// Each of `flavors` with its id.
    pub(crate) fn each(flavors: &[Flavor]) -> impl Iterator<Item = (Self, &Flavor)> {
        (0..=u8::MAX).map(Self).zip(flavors)
    }

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

/// What the accounts know of the node that a pod is on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeClass {
    /// `None` for the nodes that are cordoned or not ready, which no waiting work wants.
    number: Option<u8>,
    flavor: Option<FlavorId>,
    is_tainted: bool,
}

impl NodeClass {
    /// The class of every usable node, in a partition whose nodes need not be told apart.
    pub(crate) const ONLY: Self = Self { number: Some(0), flavor: None, is_tainted: false };

    /// The class of the nodes of a flavor that are cordoned or not ready.
    pub(crate) fn closed(flavor: Option<FlavorId>) -> Self {
        Self { flavor, ..Self::default() }
    }

    pub(crate) fn is_open(self) -> bool {
        self.number.is_some()
    }

    pub(crate) fn flavor(self) -> Option<FlavorId> {
        self.flavor
    }

    /// Whether its nodes keep off the pods that have no toleration.
    pub(crate) fn is_tainted(self) -> bool {
        self.is_tainted
    }

    /// The set of just this class. It is empty unless the class is open.
    pub(crate) fn alone(self) -> ClassSet {
        self.number.map_or(ClassSet::EMPTY, |number| ClassSet::of(number.into()))
    }
}

/// Some of the open classes of one partition, by their numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ClassSet(u128);

impl ClassSet {
    pub(crate) const EMPTY: Self = Self(0);

    fn of(number: usize) -> Self {
        Self(1 << number)
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::EMPTY
    }

    pub(crate) fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub(crate) fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(crate) fn is_within(self, other: Self) -> bool {
        self.without(other).is_empty()
    }

    pub(crate) fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(crate) fn numbers(self) -> impl Iterator<Item = usize> {
        let rests = std::iter::successors(Some(self.0), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|rest| *rest != 0).map(|rest| rest.trailing_zeros() as usize)
    }

    fn set(&mut self, other: Self, is_in: bool) {
        *self = if is_in { *self | other } else { self.without(other) };
    }
}

impl BitOr for ClassSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<NodeClass> for ClassSet {
    fn from_iter<I: IntoIterator<Item = NodeClass>>(classes: I) -> Self {
        classes.into_iter().fold(Self::EMPTY, |set, class| set | class.alone())
    }
}

/// Names one distinct [`NodeNeeds`] of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NeedsId(usize);

/// Keeps a [`NeedsId`] valid for as long as a pod has it.
#[derive(Clone, Debug)]
pub(crate) struct NeedsHandle(Arc<NeedsId>);

impl NeedsHandle {
    pub(crate) fn id(&self) -> NeedsId {
        *self.0
    }
}

#[derive(Debug)]
struct KnownNeeds {
    needs: Arc<NodeNeeds>,
    /// The classes in which they admit a node.
    classes: ClassSet,
    /// The most that any pod with them has needed of each resource.
    largest: Amount,
    /// The same needs, with no node too small. They stand in while every node is, so that on nodes of one size a
    /// queue's demand is all that it asks for.
    of_any_size: Option<NeedsHandle>,
    handle: NeedsHandle,
}

/// The open classes of one partition.
#[derive(Debug, Default)]
pub(crate) struct NodeClasses {
    /// Each class with its nodes, by its number. One that has lost its nodes stays until its number is needed.
    classes: Vec<(NodeClass, NodeSet)>,
    needs: Slab<KnownNeeds>,
    ids: HashMap<Arc<NodeNeeds>, NeedsId>,
    by_shape: HashMap<Shape, NeedsId>,
    sizes: NodeSizes,
    /// Whether a node of a new size has come, which is too small for some pods whose needs admit it.
    has_stale_needs: bool,
    /// The nodes that have gone to another class without any change of their own.
    moved: Vec<(NodeId, NodeClass)>,
}

impl NodeClasses {
    /// The classes that waiting work with these needs could use. With `None`, all.
    pub(crate) fn usable_with(&self, needs: Option<NeedsId>) -> ClassSet {
        let has_nodes = |number: usize| self.classes.get(number).is_some_and(|(_, nodes)| !nodes.is_empty());
        match needs.and_then(|id| self.needs.get(id.0)) {
            Some(KnownNeeds { classes, of_any_size: Some(wider), .. })
                if !classes.numbers().any(has_nodes) =>
            {
                self.usable_with(Some(wider.id()))
            }
            Some(known) => known.classes,
            None => self.classes.iter().map(|(class, _)| *class).collect(),
        }
    }

    /// The nodes of some classes.
    pub(crate) fn nodes_of(&self, set: ClassSet) -> NodeSet {
        let mut all = NodeSet::new();
        set.numbers()
            .filter_map(|number| self.classes.get(number))
            .for_each(|(_, nodes)| all.union_with(nodes));
        all
    }

    pub(crate) fn take_moved(&mut self) -> Vec<(NodeId, NodeClass)> {
        std::mem::take(&mut self.moved)
    }

    pub(crate) fn has_stale_needs(&self) -> bool {
        self.has_stale_needs
    }

    /// The classes that a running pod would want if it waited. Unless one of its shape has, no class has been split for
    /// it, and each is judged by one node.
    pub(crate) fn usable_by(&self, shape: &Shape, snapshot: &Snapshot) -> ClassSet {
        if let Some(id) = self.by_shape.get(shape) {
            return self.usable_with(Some(*id));
        }
        let suits = |nodes: &NodeSet| {
            let node = snapshot.nodes_in(nodes).next();
            node.is_some_and(|node| {
                suits_node(shape, &node)
                    && NodeFeatures::attached_to(&shape.extracted).are_declared_by(&node)
                    && shape.requests.actual().fits_in(&node.allocatable)
            })
        };
        self.classes.iter().filter(|(_, nodes)| suits(nodes)).map(|(class, _)| *class).collect()
    }

    pub(crate) fn remove_node(&mut self, node: NodeId) {
        self.classes.iter_mut().for_each(|(_, nodes)| nodes.remove(node));
    }

    /// Puts a usable node, which may be new or changed, in its class.
    pub(crate) fn add_node(
        &mut self,
        node: NodeId,
        flavor: Option<FlavorId>,
        snapshot: &mut Snapshot,
    ) -> NodeClass {
        self.sizes.prune(snapshot);
        let new_sizes = snapshot.node(node).map(|node| self.sizes.add(&node.allocatable)).unwrap_or_default();
        self.has_stale_needs |= !new_sizes.is_zero()
            && self.needs.iter().any(|(_, known)| known.needs.overlook(&new_sizes, &known.largest));
        let is_tainted = snapshot.node(node).is_some_and(|node| node.taints.iter().any(Taint::is_hard));
        let is_of_kind = |class: &NodeClass| (class.flavor, class.is_tainted) == (flavor, is_tainted);
        let mut alike: ClassSet = self.classes.iter().map(|(class, _)| *class).filter(is_of_kind).collect();
        let mut is_exact = !alike.is_empty();
        let verdicts: Vec<_> =
            self.needs.iter().map(|(id, known)| (id, known.needs.are_met_by(node, snapshot))).collect();
        for (id, admits) in &verdicts {
            let admitted = self.needs[*id].classes;
            let agreeing = if *admits { alike.within(admitted) } else { alike.without(admitted) };
            if agreeing.is_empty() { is_exact = false } else { alike = agreeing }
        }
        // It stays in its class if it can, so that its pods need not be counted again.
        let nearest = alike.numbers().min_by_key(|number| {
            (!self.classes[*number].1.contains(node), self.classes[*number].1.is_empty())
        });
        self.remove_node(node);
        let kind = NodeClass { number: None, flavor, is_tainted };
        let number = match nearest {
            Some(number) if is_exact => number,
            Some(number) => self.spare_number(kind).unwrap_or(number),
            None => self.add_class(kind),
        };
        let (class, nodes) = &mut self.classes[number];
        let is_first = nodes.is_empty();
        nodes.insert(node);
        for (id, admits) in verdicts.into_iter().filter(|(_, admits)| *admits || is_first) {
            self.needs[id].classes.set(class.alone(), admits);
        }
        *class
    }

    /// Notes what a waiting pod needs, and splits the classes by it. `None` if there are too many distinct needs.
    pub(crate) fn note_needs(
        &mut self,
        pod: &Pod,
        profile: &Profile,
        snapshot: &mut Snapshot,
    ) -> Option<NeedsHandle> {
        if let Some(id) = self.by_shape.get(&pod.shape) {
            return Some(self.needs[id.0].handle.clone());
        }
        let room = profile.room_needed(pod).unwrap_or_default();
        let needs = NodeNeeds::of(&pod.shape, &room);
        let sized = needs.with_sizes(&room, &self.sizes);
        let mut id = self.intern(needs, None, snapshot)?;
        if let Some(sized) = sized {
            id = self.intern(sized, Some(self.needs[id.0].handle.clone()), snapshot).unwrap_or(id);
        }
        self.needs[id.0].largest = self.needs[id.0].largest.max_each(&room);
        if self.by_shape.len() == MOST_SHAPES {
            self.by_shape.clear();
        }
        self.by_shape.insert(pod.shape.clone(), id);
        Some(self.needs[id.0].handle.clone())
    }

    /// New profiles may ignore other resources, and new nodes have other sizes. Each waiting pod has to be noted again.
    pub(crate) fn forget_shapes(&mut self) {
        self.by_shape.clear();
        self.needs.iter_mut().for_each(|(_, known)| known.largest = Amount::new());
        self.has_stale_needs = false;
    }

    fn intern(
        &mut self,
        needs: NodeNeeds,
        of_any_size: Option<NeedsHandle>,
        snapshot: &mut Snapshot,
    ) -> Option<NeedsId> {
        if let Some(id) = self.ids.get(&needs) {
            return Some(*id);
        }
        let (needs, most) =
            (Arc::new(needs), if of_any_size.is_some() { MOST_BY_SIZE } else { MOST_BY_SPLITTING });
        if self.needs.len() == MOST_NEEDS || self.occupied().count() >= MOST_BY_SPLITTING {
            self.merge_alike();
        }
        if self.needs.len() == MOST_NEEDS {
            return None;
        }
        let mut classes = ClassSet::EMPTY;
        for number in self.occupied().collect::<Vec<_>>() {
            let (class, nodes) = self.classes[number].clone();
            let (admitted, others): (Vec<_>, Vec<_>) =
                nodes.iter().partition(|node| needs.are_met_by(*node, snapshot));
            let splits = !admitted.is_empty() && !others.is_empty() && self.occupied().count() < most;
            let spare = splits.then(|| self.add_class(class));
            let Some(spare) = spare else {
                classes.set(class.alone(), !admitted.is_empty());
                continue;
            };
            for (_, known) in &mut self.needs {
                known.classes.set(ClassSet::of(spare), known.classes.intersects(class.alone()));
            }
            // The smaller part moves, since the pods on it have to be counted again.
            let admitted_move = admitted.len() <= others.len();
            classes = classes | ClassSet::of(if admitted_move { spare } else { number });
            self.move_nodes(if admitted_move { admitted } else { others }, number, spare);
        }
        let id = NeedsId(self.needs.vacant_key());
        self.ids.insert(Arc::clone(&needs), id);
        self.needs.insert(KnownNeeds {
            needs,
            classes,
            largest: Amount::new(),
            of_any_size,
            handle: NeedsHandle(Arc::new(id)),
        });
        Some(id)
    }

    /// The numbers of the classes that have nodes.
    fn occupied(&self) -> impl Iterator<Item = usize> {
        (0..self.classes.len()).filter(|number| !self.classes[*number].1.is_empty())
    }

    /// The number of a new class with the flavor and taints of `kind`, unless there are too many.
    fn spare_number(&mut self, kind: NodeClass) -> Option<usize> {
        (self.occupied().count() < MOST_BY_SPLITTING).then(|| self.add_class(kind))
    }

    /// It takes the number of a class that has lost its nodes, if there is one.
    fn add_class(&mut self, kind: NodeClass) -> usize {
        let number =
            self.classes.iter().position(|(_, nodes)| nodes.is_empty()).unwrap_or(self.classes.len());
        self.classes.resize_with(self.classes.len().max(number + 1), Default::default);
        self.classes[number].0 = NodeClass { number: u8::try_from(number).ok(), ..kind };
        number
    }

    fn move_nodes(&mut self, nodes: Vec<NodeId>, from: usize, to: usize) {
        for node in nodes {
            self.classes[from].1.remove(node);
            self.classes[to].1.insert(node);
            self.moved.push((node, self.classes[to].0));
        }
    }

    fn forget_unused_needs(&mut self) {
        self.needs.retain(|_, known| Arc::strong_count(&known.handle.0) > 1);
        self.ids.retain(|_, id| self.needs.contains(id.0));
        self.by_shape.retain(|_, id| self.needs.contains(id.0));
    }

    /// Empties each class that no waiting pod's needs tell from an earlier one.
    pub(crate) fn merge_alike(&mut self) {
        self.forget_unused_needs();
        let mut first_of_kind = HashMap::default();
        for number in 0..self.classes.len() {
            let (class, nodes) = &self.classes[number];
            if nodes.is_empty() {
                continue;
            }
            let verdicts: Vec<_> =
                self.needs.iter().map(|(_, known)| known.classes.intersects(class.alone())).collect();
            let first = *first_of_kind.entry((class.flavor, class.is_tainted, verdicts)).or_insert(number);
            if first != number {
                self.move_nodes(nodes.iter().collect(), number, first);
            }
        }
    }

    /// Forgets the classes, because the flavors have changed. Every node has to be added again.
    pub(crate) fn clear(&mut self) {
        self.classes.clear();
        self.needs.iter_mut().for_each(|(_, known)| known.classes = ClassSet::EMPTY);
    }
}
