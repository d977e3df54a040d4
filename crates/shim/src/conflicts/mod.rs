//! Notices another scheduler at work on the same pods or nodes. A step function with no I/O.

mod binds;
mod nodes;

use std::time::{Duration, Instant};

use bayplan_framework::model::{Name, Uid};
use bayplan_scheduler::Event;

use self::binds::{ForeignBinds, Origin};
use self::nodes::NodeLoads;
use crate::Duties;
use crate::clock::Now;

/// For this long after a leader's first lists, its predecessor's binds may still come in. It is twice the usual deadline
/// of a request.
const HANDOVER: Duration = Duration::from_secs(30);

/// What a leader has seen other schedulers do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conflicts {
    /// Whether it decides nothing, because something else keeps binding its pods.
    pub is_standing_by: bool,
    /// How many of its waiting pods something else has bound.
    pub foreign_binds: u64,
    /// How many of its nodes are overfilled now, after another scheduler's bind.
    pub overfilled_nodes: usize,
    /// How often a node has become so.
    pub overfills: u64,
}

#[derive(Debug, Default)]
pub(crate) struct ConflictDetector {
    binds: ForeignBinds,
    nodes: NodeLoads,
    /// `None` until this process leads and has read the cluster. Only then can it tell its own binds from others'.
    leading_since: Option<Instant>,
}

impl ConflictDetector {
    pub(crate) fn configure(&mut self, duties: &Duties) {
        self.binds.answer_to(duties.names.clone());
        self.nodes.select(duties.node_selector.clone());
    }

    /// Takes what the loop is told of a pod or a node.
    pub(crate) fn see(&mut self, now: Now, event: &Event) {
        match event {
            Event::Pod(submission) if submission.pod.node.is_none() => {
                self.binds.waits(&submission.pod.uid, self.leading_since.is_none());
            }
            Event::Pod(submission) => {
                let pod = &submission.pod;
                let is_new = self.nodes.put_pod(pod);
                let Some(since) = self.leading_since else { return self.binds.forget(&pod.uid) };
                if is_new {
                    let origin = self.binds.bound(now, submission, now.instant < since + HANDOVER);
                    self.nodes.arrived(now.instant, pod, origin == Origin::Foreign);
                }
            }
            Event::PodGone(pod) | Event::PodRejected(pod) | Event::MemberEnded { pod, .. } => {
                self.binds.forget(pod);
                self.nodes.remove_pod(pod);
            }
            Event::Node(node) => self.nodes.put_node(node),
            Event::NodeGone(name) => self.nodes.remove_node(name),
            _ => {}
        }
    }

    /// Whether [`caught_up`](Self::caught_up) has anything to do.
    pub(crate) fn awaits_lists(&self) -> bool {
        self.leading_since.is_none() || self.nodes.has_arrivals()
    }

    /// This process leads, and no list is under way: amid one, pods that have gone still count.
    pub(crate) fn caught_up(&mut self, now: Instant) {
        self.leading_since.get_or_insert(now);
        self.nodes.check_arrivals();
    }

    pub(crate) fn bind_sent(&mut self, pod: &Uid, node: &Name) {
        self.binds.sent(pod, node);
    }

    pub(crate) fn bind_answered(&mut self, now: Now, pod: &Uid, is_in_doubt: bool) {
        self.binds.answered(now, pod, is_in_doubt);
    }

    /// Until when to stand by, unless more pods are bound meanwhile.
    pub(crate) fn stands_by_until(&self) -> Option<Instant> {
        self.binds.stands_by_until()
    }

    pub(crate) fn resume_if_quiet(&mut self, now: Instant) {
        self.binds.resume_if_quiet(now);
    }

    pub(crate) fn report(&self) -> Conflicts {
        Conflicts {
            is_standing_by: self.stands_by_until().is_some(),
            foreign_binds: self.binds.total(),
            overfilled_nodes: self.nodes.overfilled(),
            overfills: self.nodes.overfills(),
        }
    }
}
