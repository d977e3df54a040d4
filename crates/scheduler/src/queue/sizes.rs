//! Parked classes in their order, searchable by size: a treap in which each node knows the bounds of its subtree.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::time::Duration;

use bayplan_framework::snapshot::NodeView;
use bayplan_resources::{Amount, ResourceName};

use super::ClassId;
use super::keys::OrderKey;
use crate::state::PodId;

/// Sizes are fixed arrays, for speed. A class that needs a further resource is woken through hints instead.
const AXES: usize = 6;

/// An amount of the resources that [`Axes`] lists. Units that do not fit count as the most that do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Size([u64; AXES]);

impl Size {
    pub(super) fn fits_in(&self, room: &Self) -> bool {
        self.0.iter().zip(&room.0).all(|(units, room)| units <= room)
    }

    pub(super) fn min_each(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|axis| self.0[axis].min(other.0[axis])))
    }

    pub(super) fn plus(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|axis| self.0[axis].saturating_add(other.0[axis])))
    }

    fn max_each(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|axis| self.0[axis].max(other.0[axis])))
    }
}

/// The resources that waiting pods have asked for, as many as a [`Size`] has room for.
#[derive(Debug, Default)]
pub(super) struct Axes(Vec<ResourceName>);

impl Axes {
    /// `None` if it has a resource too many, or too much of one.
    pub(super) fn admit(&mut self, amount: &Amount) -> Option<Size> {
        for (name, units) in amount.iter() {
            if !self.0.contains(name) && self.0.len() < AXES {
                self.0.push(name.clone());
            }
            if !self.0.contains(name) || units >= u64::MAX.into() {
                return None;
            }
        }
        Some(self.size(|name| amount.get(name)))
    }

    pub(super) fn amount(&self, size: &Size) -> Amount {
        self.0.iter().cloned().zip(size.0.map(u128::from)).collect()
    }

    pub(super) fn free_on(&self, node: NodeView<'_>) -> Size {
        self.size(|name| node.allocatable.get(name).saturating_sub(node.requested().get(name)))
    }

    pub(super) fn size(&self, units: impl Fn(&ResourceName) -> u128) -> Size {
        let units = |name| units(name).try_into().unwrap_or(u64::MAX);
        Size(std::array::from_fn(|axis| self.0.get(axis).map_or(0, units)))
    }
}

/// The extremes of some classes, or the values of one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub(super) smallest: Size,
    pub(super) largest: Size,
    /// Pods of a lower priority than this may be preempted.
    pub(super) outranks_below: i32,
    /// The least [count of freed room](super::freed_room::FreedRoom) at which one of them was last tried.
    pub(super) tried_at: u64,
    /// The highest priority, and a pod that has it.
    pub(super) highest: (i32, PodId),
    /// The shortest [run time](super::need::least_runtime).
    pub(super) shortest: Duration,
    /// Whether any may pass a hold for what it is: a service, an admitted gang, or a pod that agrees to be evicted.
    pub(super) has_privileged: bool,
}

impl Bounds {
    fn merge(&self, other: &Self) -> Self {
        Self {
            smallest: self.smallest.min_each(&other.smallest),
            largest: self.largest.max_each(&other.largest),
            outranks_below: self.outranks_below.max(other.outranks_below),
            tried_at: self.tried_at.min(other.tried_at),
            highest: self.highest.max(other.highest),
            shortest: self.shortest.min(other.shortest),
            has_privileged: self.has_privileged || other.has_privileged,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct SizeTree(Option<Box<TreapNode>>);

#[derive(Debug)]
struct TreapNode {
    order_key: OrderKey,
    class: ClassId,
    bounds: Bounds,
    subtree: Bounds,
    /// Higher is nearer the root. It is as good as random, which keeps the tree shallow.
    heap_priority: u64,
    earlier: SizeTree,
    later: SizeTree,
}

impl TreapNode {
    fn measured(mut self: Box<Self>) -> SizeTree {
        let below = [&self.earlier.0, &self.later.0].into_iter().flatten();
        self.subtree = below.fold(self.bounds, |merged, node| merged.merge(&node.subtree));
        SizeTree(Some(self))
    }
}

impl SizeTree {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn insert(&mut self, order_key: &OrderKey, class: ClassId, bounds: Bounds) {
        let heap_priority = foldhash::quality::FixedState::default().hash_one(class);
        let (earlier, later) = std::mem::take(self).split(order_key);
        let node = TreapNode {
            order_key: order_key.clone(),
            class,
            bounds,
            subtree: bounds,
            heap_priority,
            earlier: Self(None),
            later: Self(None),
        };
        *self = earlier.join(Self(Some(Box::new(node)))).join(later);
    }

    pub(super) fn remove(&mut self, order_key: &OrderKey) {
        let (earlier, later) = std::mem::take(self).split(order_key);
        *self = earlier.join(later);
    }

    pub(super) fn bounds_of(&self, order_key: &OrderKey) -> Option<Bounds> {
        let node = self.0.as_ref()?;
        match order_key.cmp(&node.order_key) {
            Ordering::Less => node.earlier.bounds_of(order_key),
            Ordering::Equal => Some(node.bounds),
            Ordering::Greater => node.later.bounds_of(order_key),
        }
    }

    /// The first class, no earlier than `from`, that passes `test`. `test` must also pass all bounds that enclose such
    /// a class.
    pub(super) fn first(
        &self,
        from: Option<&OrderKey>,
        test: &impl Fn(&Bounds) -> bool,
    ) -> Option<(&OrderKey, ClassId)> {
        let node = self.0.as_ref().filter(|node| test(&node.subtree))?;
        if from.is_some_and(|from| node.order_key < *from) {
            return node.later.first(from, test);
        }
        (node.earlier.first(from, test))
            .or_else(|| test(&node.bounds).then_some((&node.order_key, node.class)))
            .or_else(|| node.later.first(None, test))
    }

    /// Those before `order_key` and those after it.
    fn split(self, order_key: &OrderKey) -> (Self, Self) {
        let Some(mut node) = self.0 else { return (Self(None), Self(None)) };
        match node.order_key.cmp(order_key) {
            Ordering::Equal => (node.earlier, node.later),
            Ordering::Less => {
                let later;
                (node.later, later) = std::mem::take(&mut node.later).split(order_key);
                (node.measured(), later)
            }
            Ordering::Greater => {
                let earlier;
                (earlier, node.earlier) = std::mem::take(&mut node.earlier).split(order_key);
                (earlier, node.measured())
            }
        }
    }

    fn join(self, later: Self) -> Self {
        match (self.0, later.0) {
            (Some(mut first), Some(second)) if first.heap_priority > second.heap_priority => {
                first.later = std::mem::take(&mut first.later).join(Self(Some(second)));
                first.measured()
            }
            (first @ Some(_), Some(mut second)) => {
                second.earlier = Self(first).join(std::mem::take(&mut second.earlier));
                second.measured()
            }
            (first, second) => Self(first.or(second)),
        }
    }
}
