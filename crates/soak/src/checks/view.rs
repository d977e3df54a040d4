//! What one loop has been told, and what it has decided.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bayplan_framework::model::{Name, Uid};
use bayplan_scheduler::Event;

use crate::environment::Environment;
use crate::policy::Policy;
use crate::replica::ReplicaId;
use crate::timeline::Time;

pub(super) struct View {
    /// Counts the events.
    pub(super) moment: u64,
    pub(super) pods: BTreeMap<u64, Seen>,
    pub(super) nodes: BTreeMap<Name, SeenNode>,
    pub(super) groups: BTreeSet<Name>,
    /// Each that it has had, oldest first.
    pub(super) policies: Vec<Rc<Policy>>,
    /// The first time that it chose each node for each pod. A repeat may be the same bind, sent again.
    pub(super) choices: BTreeMap<u64, Vec<Choice>>,
    pub(super) victims: BTreeSet<u64>,
    pub(super) announced: BTreeSet<u64>,
    /// The pods that have vanished from their nodes by no act of its own, and when.
    pub(super) lost: Vec<(u64, Time)>,
    /// When a pod that was leaving last went.
    pub(super) room_freed_at: Option<Time>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Seen {
    /// The moment from which it was known to be on a node.
    pub(super) bound_since: Option<u64>,
    pub(super) is_terminating: bool,
    pub(super) has_succeeded: bool,
}

pub(super) struct SeenNode {
    /// The moment from which it has been known without a break.
    since: u64,
    pub(super) is_open: bool,
}

pub(super) struct Choice {
    pub(super) node: Name,
    pub(super) moment: u64,
    /// The place in `policies` of the one that was in force.
    pub(super) policy: usize,
}

impl View {
    pub(super) fn new(policy: Rc<Policy>) -> Self {
        Self {
            moment: 0,
            pods: BTreeMap::new(),
            nodes: BTreeMap::new(),
            groups: BTreeSet::new(),
            policies: vec![policy],
            choices: BTreeMap::new(),
            victims: BTreeSet::new(),
            announced: BTreeSet::new(),
            lost: Vec::new(),
            room_freed_at: None,
        }
    }

    pub(super) fn choice(&self, pod: u64, node: &str) -> Option<&Choice> {
        self.choices.get(&pod)?.iter().find(|choice| choice.node == node)
    }

    pub(super) fn bound_since(&self, pod: u64) -> Option<u64> {
        self.pods.get(&pod)?.bound_since
    }

    pub(super) fn has_known_node_since(&self, node: &str, moment: u64) -> bool {
        self.nodes.get(node).is_some_and(|seen| seen.since <= moment)
    }

    fn apply(&mut self, now: Time, event: &Event) {
        self.moment += 1;
        match event {
            Event::Pod(submission) => {
                let seen = self.pods.entry(number(&submission.pod.uid)).or_default();
                seen.bound_since = seen.bound_since.or(submission.pod.node.as_ref().map(|_| self.moment));
                seen.is_terminating = submission.pod.is_terminating();
            }
            Event::MemberEnded { pod, has_succeeded: true, .. } => {
                self.pods.insert(number(pod), Seen { has_succeeded: true, ..Seen::default() });
            }
            Event::MemberEnded { pod, .. } | Event::PodGone(pod) | Event::PodRejected(pod) => {
                let uid = number(pod);
                if self.victims.contains(&uid) || self.pods.get(&uid).is_some_and(|seen| seen.is_terminating)
                {
                    self.room_freed_at = Some(now);
                }
                let had_room = self
                    .pods
                    .remove(&uid)
                    .is_some_and(|seen| seen.bound_since.is_some() || self.choices.contains_key(&uid));
                self.lost.extend((had_room && !self.victims.contains(&uid)).then_some((uid, now)));
            }
            Event::Node(node) => {
                let since = self.nodes.get(&node.name).map_or(self.moment, |seen| seen.since);
                self.nodes.insert(
                    node.name.clone(),
                    SeenNode { since, is_open: node.ready && !node.unschedulable },
                );
            }
            Event::Gang(key, Some(_)) => _ = self.groups.insert(key.name.clone()),
            Event::Gang(key, None) => _ = self.groups.remove(&key.name),
            Event::NodeGone(name) => _ = self.nodes.remove(name),
            _ => {}
        }
    }
}

pub(super) fn number(uid: &Uid) -> u64 {
    uid.parse().expect("the model's UIDs are numbers")
}

impl Environment {
    /// A loop is about to apply `event`, which brings `policy` if it is a reload.
    pub(crate) fn observe_event(&mut self, replica: ReplicaId, event: &Event, policy: Option<Rc<Policy>>) {
        let (now, view) = (self.now(), self.checker.view(replica));
        view.policies.extend(policy);
        view.apply(now, event);
        if self.trace.is_some() {
            self.note(replica, format_args!("  <- {}", describe(event)));
        }
    }
}

fn describe(event: &Event) -> String {
    match event {
        Event::Pod(submission) => {
            let pod = &submission.pod;
            let place = pod.node.as_ref().map_or_else(|| "unbound".to_owned(), |node| format!("on {node}"));
            format!("pod {}#{} {place}, {:?}", pod.name, pod.uid, pod.lifecycle)
        }
        Event::PodGone(uid) => format!("pod #{uid} gone"),
        Event::MemberEnded { pod, has_succeeded, .. } => {
            format!("member #{pod} ended, success {has_succeeded}")
        }
        Event::Node(node) => {
            format!("node {}, ready {}, cordoned {}", node.name, node.ready, node.unschedulable)
        }
        Event::Gang(key, gang) => format!("group {key} {}", if gang.is_some() { "exists" } else { "gone" }),
        Event::Done(_) => "a bind has ended".to_owned(),
        Event::Reconfigure(_) => "new settings".to_owned(),
        Event::History(_) => "the fairness history".to_owned(),
        other => format!("{other:?}"),
    }
}
