//! Whose turn it is: a tournament over the queue tree.
//!
//! Each queue keeps its children in order, and competes in its parent's order with its best pod. A change moves one
//! queue and its ancestors; nothing is ever sorted as a whole.

use std::cmp::Ordering;
use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use super::keys::OrderKey;
use super::response_ratio::Cost;
use crate::state::{AppId, PodId, QueueId, SYSTEM_CRITICAL, Standing};

/// The order of some classes across the queue tree.
#[derive(Debug, Default)]
pub(super) struct Tournament {
    levels: HashMap<OrderNode, Level>,
    /// The best of each partition.
    roots: BTreeSet<Competitor>,
    stale: VecDeque<OrderNode>,
}

/// A node of the tournament. An application is one only in a queue that orders applications by their shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum OrderNode {
    Queue(QueueId),
    Application(AppId),
    /// The work of about one cost, in a queue that goes by response ratio.
    Cost(QueueId, Cost),
}

/// What decides an order node's place among its siblings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OrderCriteria {
    pub(crate) parent: Option<OrderNode>,
    pub(crate) priority_offset: i32,
    pub(crate) is_fence: bool,
    /// Whether the parent looks at priority before it looks at `standing`.
    pub(crate) is_priority_first: bool,
    pub(crate) standing: Standing,
    /// Whether a sibling below its entitlement would take back what it is given beyond its own.
    pub(crate) is_reclaimable: bool,
}

/// The children of one order node, in order.
#[derive(Debug, Default)]
struct Level {
    competitors: BTreeSet<Competitor>,
    /// How many of them are owed.
    owed: usize,
    /// Its parent, and the entry that it has there.
    listed: Option<(Option<OrderNode>, Competitor)>,
    is_stale: bool,
}

/// An equivalence class, or an order node with its best pod. Lower goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Competitor {
    rank: CompetitorRank,
    order_key: OrderKey,
    /// The pod's priority as it is seen at this level.
    priority: i32,
    /// Tells two order nodes apart while both are listed with a pod that has moved from one to the other.
    order_node: Option<OrderNode>,
    entitlement: EntitlementStatus,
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
struct CompetitorRank([f64; 4]);

impl Tournament {
    pub(super) fn insert(&mut self, order_node: OrderNode, head: &OrderKey) {
        self.list(Some(order_node), Competitor::class(head), true);
    }

    pub(super) fn remove(&mut self, order_node: OrderNode, head: &OrderKey) {
        self.list(Some(order_node), Competitor::class(head), false);
    }

    /// Notes that an order node's criteria may have changed.
    pub(super) fn touch(&mut self, order_node: OrderNode) {
        if self.levels.get_mut(&order_node).is_some_and(|level| !std::mem::replace(&mut level.is_stale, true))
        {
            self.stale.push_back(order_node);
        }
    }

    pub(super) fn touch_all(&mut self) {
        self.touch_where(|_| true);
    }

    pub(super) fn touch_where(&mut self, has_moved: impl Fn(&OrderNode) -> bool) {
        // Hash order is harmless here: no result depends on the order in which they are settled.
        self.levels
            .keys()
            .copied()
            .filter(has_moved)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|order_node| self.touch(order_node));
    }

    /// Moves the stale order nodes to their new places. `criteria` is given each with its best pod, and returns `None`
    /// for one that is gone.
    pub(super) fn settle(&mut self, criteria: &impl Fn(OrderNode, PodId) -> Option<OrderCriteria>) {
        while let Some(order_node) = self.stale.pop_front() {
            let Some(level) = self.levels.get_mut(&order_node) else { continue };
            level.is_stale = false;
            let new = level.best().and_then(|best| {
                criteria(order_node, best.order_key.id)
                    .map(|criteria| (criteria.parent, best.promoted(order_node, &criteria)))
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

    /// The order key of the next pod. Partitions share no nodes, so QueueSort alone decides between them.
    pub(super) fn first(&self) -> Option<&OrderKey> {
        self.roots.iter().map(|root| &root.order_key).min_by_key(|order_key| &order_key.plain)
    }

    /// Adds a competitor to the level of an order node, or removes it. `None` is the level of the partitions.
    fn list(&mut self, order_node: Option<OrderNode>, competitor: Competitor, is_listed: bool) {
        let owed = usize::from(competitor.entitlement == EntitlementStatus::Owed);
        let edit =
            |all: &mut BTreeSet<_>| if is_listed { all.insert(competitor) } else { all.remove(&competitor) };
        let Some(order_node) = order_node else {
            edit(&mut self.roots);
            return;
        };
        let level = self.levels.entry(order_node).or_default();
        if edit(&mut level.competitors) {
            level.owed = if is_listed { level.owed + owed } else { level.owed - owed };
        }
        if !std::mem::replace(&mut level.is_stale, true) {
            self.stale.push_back(order_node);
        }
    }
}

impl Level {
    /// The first competitor, unless that would only be evicted again for a sibling that is owed room.
    fn best(&self) -> Option<&Competitor> {
        let first = self.competitors.first()?;
        let is_outdone = first.entitlement == EntitlementStatus::Reclaimable && self.owed > 0;
        if is_outdone {
            self.competitors.iter().find(|competitor| competitor.entitlement == EntitlementStatus::Owed)
        } else {
            Some(first)
        }
    }
}

impl Competitor {
    fn class(head: &OrderKey) -> Self {
        Self {
            rank: CompetitorRank::default(),
            order_key: head.clone(),
            priority: head.priority,
            order_node: None,
            entitlement: EntitlementStatus::Neither,
        }
    }

    fn promoted(&self, order_node: OrderNode, criteria: &OrderCriteria) -> Self {
        let OrderCriteria { priority_offset, is_fence, is_priority_first, .. } = *criteria;
        let Standing { rank: [share, tie], is_owed } = criteria.standing;
        let priority = priority_offset.saturating_add(if is_fence { 0 } else { self.priority });
        let negated_priority = 0.0 - f64::from(priority);
        let rank = if is_priority_first {
            [negated_priority, share, 0.0, tie]
        } else {
            [0.0, share, negated_priority, tie]
        };
        let entitlement = match order_node {
            OrderNode::Queue(_) if is_owed && self.order_key.may_preempt => EntitlementStatus::Owed,
            _ if is_owed => EntitlementStatus::Neither,
            _ if criteria.is_reclaimable && self.order_key.priority < SYSTEM_CRITICAL => {
                EntitlementStatus::Reclaimable
            }
            _ => EntitlementStatus::Neither,
        };
        Self {
            rank: CompetitorRank(rank),
            order_key: self.order_key.clone(),
            priority,
            order_node: Some(order_node),
            entitlement,
        }
    }
}

impl Ord for CompetitorRank {
    fn cmp(&self, other: &Self) -> Ordering {
        let each = self.0.iter().zip(&other.0).map(|(left, right)| left.total_cmp(right));
        each.fold(Ordering::Equal, Ordering::then)
    }
}

impl PartialOrd for CompetitorRank {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for CompetitorRank {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for CompetitorRank {}
