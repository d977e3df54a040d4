//! Whose turn it is: a tournament over the queue tree.
//!
//! Each queue keeps its children in order, and stands in its parent's order with its best pod. A change puts
//! one queue and its ancestors in their new places; nothing is ever sorted as a whole.

use std::cmp::Ordering;
use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use super::Ticket;
use crate::ledger::AppId;
use crate::queues::QueueId;
use crate::work::SYSTEM_CRITICAL;

/// One level of the tournament. An application is one only where applications go by their shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Rung {
    Queue(QueueId),
    Application(AppId),
}

/// What puts a rung in its place in its parent's order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing {
    pub(crate) parent: Option<Rung>,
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
struct Contender {
    rank: Rank,
    ticket: Ticket,
    /// The pod's priority as it is seen at this level.
    priority: i32,
    /// Keeps two rungs apart while both are listed with a pod that has moved from one to the other.
    rung: Option<Rung>,
    title: Title,
}

/// What a queue's entitlement says of its next pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Title {
    Owed,
    Neither,
    /// It would be evicted for a sibling that is owed.
    Precarious,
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

impl Contender {
    fn group(head: &Ticket) -> Self {
        Self {
            rank: Rank::default(),
            ticket: head.clone(),
            priority: head.priority,
            rung: None,
            title: Title::Neither,
        }
    }

    fn promoted(&self, rung: Rung, standing: &Standing) -> Self {
        let Standing { priority_offset, is_fence, is_priority_first, share: [share, tie], .. } = *standing;
        let priority = priority_offset.saturating_add(if is_fence { 0 } else { self.priority });
        let lead = 0.0 - f64::from(priority);
        let rank = if is_priority_first { [lead, share, 0.0, tie] } else { [0.0, share, lead, tie] };
        let title = match rung {
            Rung::Queue(_) if share < 1.0 && self.ticket.may_preempt => Title::Owed,
            _ if share < 1.0 => Title::Neither,
            _ if standing.is_reclaimable && self.ticket.priority < SYSTEM_CRITICAL => Title::Precarious,
            _ => Title::Neither,
        };
        Self { rank: Rank(rank), ticket: self.ticket.clone(), priority, rung: Some(rung), title }
    }
}

#[derive(Debug, Default)]
struct Heat {
    contenders: BTreeSet<Contender>,
    /// How many of them are owed.
    owed: usize,
    /// How it stands in its parent's heat.
    listed: Option<(Option<Rung>, Contender)>,
    is_stale: bool,
}

impl Heat {
    /// Priority does not put a pod first only for it to be evicted.
    fn best(&self) -> Option<&Contender> {
        let first = self.contenders.first()?;
        let is_outdone = first.title == Title::Precarious && self.owed > 0;
        if is_outdone { self.contenders.iter().find(|own| own.title == Title::Owed) } else { Some(first) }
    }
}

#[derive(Debug, Default)]
pub(super) struct Order {
    heats: HashMap<Rung, Heat>,
    /// The best of each partition.
    finalists: BTreeSet<Contender>,
    stale: VecDeque<Rung>,
}

impl Order {
    pub(super) fn insert(&mut self, rung: Rung, head: &Ticket) {
        self.list(Some(rung), Contender::group(head), true);
    }

    pub(super) fn remove(&mut self, rung: Rung, head: &Ticket) {
        self.list(Some(rung), Contender::group(head), false);
    }

    /// Notes that a rung's standing may have changed.
    pub(super) fn touch(&mut self, rung: Rung) {
        if self.heats.get_mut(&rung).is_some_and(|heat| !std::mem::replace(&mut heat.is_stale, true)) {
            self.stale.push_back(rung);
        }
    }

    pub(super) fn touch_all(&mut self) {
        // No result depends on the order in which they are put right.
        self.heats.keys().copied().collect::<Vec<_>>().into_iter().for_each(|rung| self.touch(rung));
    }

    /// Puts the rungs that have changed in their places. `standing` gives `None` for one that is gone.
    pub(super) fn settle(&mut self, standing: &impl Fn(Rung) -> Option<Standing>) {
        while let Some(rung) = self.stale.pop_front() {
            let Some(heat) = self.heats.get_mut(&rung) else { continue };
            heat.is_stale = false;
            let new = heat.best().and_then(|best| {
                standing(rung).map(|standing| (standing.parent, best.promoted(rung, &standing)))
            });
            let old = if heat.listed == new {
                None
            } else {
                Some(std::mem::replace(&mut heat.listed, new.clone()))
            };
            if heat.contenders.is_empty() {
                self.heats.remove(&rung);
            }
            let Some(old) = old else { continue };
            if let Some((parent, contender)) = old {
                self.list(parent, contender, false);
            }
            if let Some((parent, contender)) = new {
                self.list(parent, contender, true);
            }
        }
    }

    /// The ticket whose turn it is. Partitions share no nodes, so QueueSort alone decides between them.
    pub(super) fn first(&self) -> Option<&Ticket> {
        self.finalists.iter().map(|finalist| &finalist.ticket).min_by_key(|ticket| &ticket.plain)
    }

    /// Enters a contender in a rung's heat, or strikes it out.
    fn list(&mut self, rung: Option<Rung>, contender: Contender, is_entry: bool) {
        let owed = usize::from(contender.title == Title::Owed);
        let edit =
            |all: &mut BTreeSet<_>| if is_entry { all.insert(contender) } else { all.remove(&contender) };
        let Some(rung) = rung else {
            edit(&mut self.finalists);
            return;
        };
        let heat = self.heats.entry(rung).or_default();
        if edit(&mut heat.contenders) {
            heat.owed = if is_entry { heat.owed + owed } else { heat.owed - owed };
        }
        if !std::mem::replace(&mut heat.is_stale, true) {
            self.stale.push_back(rung);
        }
    }
}
