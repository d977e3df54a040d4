//! Whose turn it is: a tournament over the queue tree.
//!
//! Each queue keeps its children in order, and stands in its parent's order with its best pod. A change puts
//! one queue and its ancestors in their new places; nothing is ever sorted as a whole.

use std::cmp::Ordering;
use std::collections::{BTreeSet, VecDeque};
use std::hash::Hash;

use foldhash::HashMap;

use super::keys::OrderKey;
use crate::state::{AppId, QueueId, SYSTEM_CRITICAL};

/// One level of the tournament. An application is one only where applications go by their shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum OrderNode {
    Queue(QueueId),
    Application(AppId),
}

/// What puts a rung in its place in its parent's order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NodeOrder {
    pub(crate) parent: Option<OrderNode>,
    pub(crate) priority_offset: i32,
    pub(crate) is_fence: bool,
    /// Whether the parent looks at priority before it looks at `share`.
    pub(crate) is_priority_first: bool,
    pub(crate) share: [f64; 2],
    /// Whether a sibling below its entitlement would take back what it is given beyond its own.
    pub(crate) is_reclaimable: bool,
}

/// A group of twins, or a rung with its best pod. Lower goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Competitor {
    rank: Rank,
    order_key: OrderKey,
    /// The pod's priority as it is seen at this level.
    priority: i32,
    /// Keeps two rungs apart while both are listed with a pod that has moved from one to the other.
    order_node: Option<OrderNode>,
    title: EntitlementStatus,
}

/// What a queue's entitlement says of its next pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum EntitlementStatus {
    Owed,
    Neither,
    /// It would be evicted for a sibling that is owed.
    Reclaimable,
}

#[derive(Clone, Copy, Debug, Default)]
struct Rank([f64; 4]);

impl Ord for Rank {
    fn cmp(&self, other: &Self) -> Ordering {
        let each = self.0.iter().zip(&other.0).map(|(own, other)| own.total_cmp(other));
        each.fold(Ordering::Equal, Ordering::then)
    }
}

impl PartialOrd for Rank {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Rank {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Rank {}

impl Competitor {
    fn class(head: &OrderKey) -> Self {
        Self {
            rank: Rank::default(),
            order_key: head.clone(),
            priority: head.priority,
            order_node: None,
            title: EntitlementStatus::Neither,
        }
    }

    fn promoted(&self, order_node: OrderNode, standing: &NodeOrder) -> Self {
        let NodeOrder { priority_offset, is_fence, is_priority_first, share: [share, tie], .. } = *standing;
        let priority = priority_offset.saturating_add(if is_fence { 0 } else { self.priority });
        let lead = 0.0 - f64::from(priority);
        let rank = if is_priority_first { [lead, share, 0.0, tie] } else { [0.0, share, lead, tie] };
        let title = match order_node {
            OrderNode::Queue(_) if share < 1.0 && self.order_key.may_preempt => EntitlementStatus::Owed,
            _ if share < 1.0 => EntitlementStatus::Neither,
            _ if standing.is_reclaimable && self.order_key.priority < SYSTEM_CRITICAL => {
                EntitlementStatus::Reclaimable
            }
            _ => EntitlementStatus::Neither,
        };
        Self {
            rank: Rank(rank),
            order_key: self.order_key.clone(),
            priority,
            order_node: Some(order_node),
            title,
        }
    }
}

#[derive(Debug, Default)]
struct Level {
    competitors: BTreeSet<Competitor>,
    /// How many of them are owed.
    owed: usize,
    /// How it stands in its parent's heat.
    listed: Option<(Option<OrderNode>, Competitor)>,
    is_stale: bool,
}

impl Level {
    /// Priority does not put a pod first only for it to be evicted.
    fn best(&self) -> Option<&Competitor> {
        let first = self.competitors.first()?;
        let is_outdone = first.title == EntitlementStatus::Reclaimable && self.owed > 0;
        if is_outdone {
            self.competitors.iter().find(|own| own.title == EntitlementStatus::Owed)
        } else {
            Some(first)
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Order {
    levels: HashMap<OrderNode, Level>,
    /// The best of each partition.
    roots: BTreeSet<Competitor>,
    stale: VecDeque<OrderNode>,
}

impl Order {
    pub(super) fn insert(&mut self, order_node: OrderNode, head: &OrderKey) {
        self.list(Some(order_node), Competitor::class(head), true);
    }

    pub(super) fn remove(&mut self, order_node: OrderNode, head: &OrderKey) {
        self.list(Some(order_node), Competitor::class(head), false);
    }

    /// Notes that a rung's standing may have changed.
    pub(super) fn touch(&mut self, order_node: OrderNode) {
        if self.levels.get_mut(&order_node).is_some_and(|level| !std::mem::replace(&mut level.is_stale, true))
        {
            self.stale.push_back(order_node);
        }
    }

    pub(super) fn touch_all(&mut self) {
        // No result depends on the order in which they are put right.
        self.levels
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|order_node| self.touch(order_node));
    }

    /// Puts the rungs that have changed in their places. `standing` gives `None` for one that is gone.
    pub(super) fn settle(&mut self, standing: &impl Fn(OrderNode) -> Option<NodeOrder>) {
        while let Some(order_node) = self.stale.pop_front() {
            let Some(level) = self.levels.get_mut(&order_node) else { continue };
            level.is_stale = false;
            let new = level.best().and_then(|best| {
                standing(order_node).map(|standing| (standing.parent, best.promoted(order_node, &standing)))
            });
            let old = if level.listed == new {
                None
            } else {
                Some(std::mem::replace(&mut level.listed, new.clone()))
            };
            if level.competitors.is_empty() {
                self.levels.remove(&order_node);
            }
            let Some(old) = old else { continue };
            if let Some((parent, competitor)) = old {
                self.list(parent, competitor, false);
            }
            if let Some((parent, competitor)) = new {
                self.list(parent, competitor, true);
            }
        }
    }

    /// The ticket whose turn it is. Partitions share no nodes, so QueueSort alone decides between them.
    pub(super) fn first(&self) -> Option<&OrderKey> {
        self.roots.iter().map(|finalist| &finalist.order_key).min_by_key(|order_key| &order_key.plain)
    }

    /// Enters a contender in a rung's heat, or strikes it out.
    fn list(&mut self, order_node: Option<OrderNode>, competitor: Competitor, is_entry: bool) {
        let owed = usize::from(competitor.title == EntitlementStatus::Owed);
        let edit =
            |all: &mut BTreeSet<_>| if is_entry { all.insert(competitor) } else { all.remove(&competitor) };
        let Some(order_node) = order_node else {
            edit(&mut self.roots);
            return;
        };
        let level = self.levels.entry(order_node).or_default();
        if edit(&mut level.competitors) {
            level.owed = if is_entry { level.owed + owed } else { level.owed - owed };
        }
        if !std::mem::replace(&mut level.is_stale, true) {
            self.stale.push_back(order_node);
        }
    }
}
