//! The changes that may let a pod start, and how large each is.

use std::fmt;
use std::sync::Arc;

use bayplan_framework::internal::capped_requests;
use bayplan_framework::model::{Enforcement, Name, Pod, PodSpec, Taint, Toleration};
use bayplan_objects::QueuePath;
use bayplan_resources::{ResourceName, Share};

use super::explanation::LimitStanding;
use super::text::listed;

/// Changes that together have let a pod, or its gang, start in a trial.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Suggestion {
    /// All of these are needed.
    pub changes: Vec<SuggestedChange>,
    /// The node that a single pod then gets, where that can be told.
    pub node: Option<Name>,
    /// How many waiting pods start before it, for which the changes make room too.
    pub after: usize,
    /// Whether other waiting work may take the room first. If not, it starts.
    pub is_contested: bool,
}

/// One change. One to a pod goes for all the members that start with it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SuggestedChange {
    /// Remove these scheduling gates.
    RemoveGates(Vec<Name>),
    /// Lower its request for a resource to so many units.
    LowerRequest(ResourceName, u128),
    /// Tolerate a taint.
    Tolerate(Taint),
    /// Take these keys out of its node selector.
    DropNodeSelector(Vec<Name>),
    /// Drop its required node affinity.
    DropNodeAffinity,
    /// Drop its host ports.
    DropHostPorts,
    /// Drop its required pod affinity.
    DropPodAffinity,
    /// Drop its required pod anti-affinity.
    DropPodAntiAffinity,
    /// Make its spread constraints preferences.
    SoftenSpread,
    /// Give it this priority, which other pods have.
    RaisePriority(i32),
    /// Let its gang start with so many members.
    LowerMinimum(usize),
    /// Let its gang span several values of this label.
    DropTopology(Name),
    /// Raise this limit to what it [needs](LimitStanding::needed).
    RaiseLimit(LimitStanding),
    /// Lower what another queue has reserved of a resource to so many units.
    LowerReserved(QueuePath, ResourceName, u128),
    /// End the pause of a queue.
    ResumeQueue(QueuePath),
    /// Let a strict queue pass over what cannot start.
    RelaxOrder(QueuePath),
    /// Uncordon a node.
    Uncordon(Name),
    /// Let these pods be moved to other nodes.
    MovePods(Vec<Arc<Pod>>),
    /// End these pods, or wait for their end.
    EndPods(Vec<Arc<Pod>>),
    /// Add so many nodes like the one of this name.
    AddNodes(Name, usize),
}

impl SuggestedChange {
    /// Whether it is a change to the pod, and so helps no other.
    pub fn is_own(&self) -> bool {
        !self.adds_room()
            && !matches!(
                self,
                Self::RaiseLimit(_) | Self::LowerReserved(..) | Self::ResumeQueue(_) | Self::RelaxOrder(_)
            )
    }

    pub(crate) fn adds_room(&self) -> bool {
        matches!(self, Self::Uncordon(_) | Self::MovePods(_) | Self::EndPods(_) | Self::AddNodes(..))
    }

    /// How large the change is; lower is smaller. From the smallest: a switch, a setting, a constraint of the pod,
    /// other pods' work, and new hardware. A lowered request or minimum counts by the percentage that is cut. `pod`
    /// and `members` are as they were before the change. Only the order of the numbers matters.
    pub(crate) fn weight(&self, pod: &Pod, members: usize) -> u32 {
        let cut = |left, all| 100_u32.saturating_sub(Share::new(left, all).percent());
        match self {
            Self::RemoveGates(_) | Self::ResumeQueue(_) => 5,
            Self::Uncordon(_) | Self::RelaxOrder(_) => 15,
            Self::RaiseLimit(_) => 20,
            Self::LowerReserved(..) => 25,
            Self::LowerRequest(name, units) => 10 + cut(*units, pod.shape.requests.actual().get(name)),
            Self::LowerMinimum(least) => 10 + cut(*least as u128, members as u128),
            Self::SoftenSpread | Self::Tolerate(_) => 30,
            Self::DropNodeSelector(_) | Self::DropNodeAffinity | Self::DropTopology(_) => 35,
            Self::DropHostPorts | Self::DropPodAffinity | Self::DropPodAntiAffinity => 40,
            Self::MovePods(pods) => 45 + pods.len().max(1).ilog2(),
            Self::EndPods(pods) => 62 + pods.len().max(1).ilog2(),
            Self::RaisePriority(_) => 70,
            Self::AddNodes(_, count) => 75 + count.max(&1).ilog2(),
        }
    }

    /// Makes the change, if it is one to what a pod asks for.
    pub(crate) fn edit(&self, spec: &mut PodSpec) {
        match self {
            Self::RemoveGates(_) => spec.gates.clear(),
            Self::LowerRequest(name, units) => spec.requests = capped_requests(&spec.requests, name, *units),
            Self::Tolerate(Taint { key, value, effect, .. }) => {
                spec.tolerations.push(Toleration::new(Some(key.clone()), Some(value.clone()), Some(*effect)));
            }
            Self::DropNodeSelector(keys) => {
                let kept = spec
                    .node_affinity
                    .selector
                    .requirements()
                    .iter()
                    .filter(|requirement| !keys.contains(&requirement.key));
                spec.node_affinity.selector = kept.cloned().collect();
            }
            Self::DropNodeAffinity => spec.node_affinity.required = None,
            Self::DropHostPorts => spec.host_ports.clear(),
            Self::DropPodAffinity => spec.pod_affinity.required.clear(),
            Self::DropPodAntiAffinity => spec.pod_anti_affinity.required.clear(),
            Self::SoftenSpread => {
                spec.spread
                    .iter_mut()
                    .for_each(|constraint| constraint.enforcement = Enforcement::ScheduleAnyway);
            }
            Self::RaisePriority(priority) => spec.priority = *priority,
            _ => {}
        }
    }
}

/// An instruction, with no capital and no full stop.
impl fmt::Display for SuggestedChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RemoveGates(gates) => write!(f, "remove the scheduling gate(s) {}", listed(gates)),
            Self::LowerRequest(name, units) => write!(f, "request at most {name}={}", name.display(*units)),
            Self::Tolerate(Taint { key, value, effect, .. }) => {
                write!(
                    f,
                    "tolerate the taint {key}{}{value}:{effect:?}",
                    if value.is_empty() { "" } else { "=" }
                )
            }
            Self::DropNodeSelector(keys) => write!(f, "take {} out of its node selector", listed(keys)),
            Self::DropNodeAffinity => f.write_str("drop its required node affinity"),
            Self::DropHostPorts => f.write_str("drop its host ports"),
            Self::DropPodAffinity => f.write_str("drop its required pod affinity"),
            Self::DropPodAntiAffinity => f.write_str("drop its required pod anti-affinity"),
            Self::SoftenSpread => f.write_str("set its spread constraints to ScheduleAnyway"),
            Self::RaisePriority(priority) => {
                write!(
                    f,
                    "raise its priority to {priority}, as other pods have, so that it may evict lower ones"
                )
            }
            Self::LowerMinimum(least) => write!(f, "lower its gang's minimum to {least}"),
            Self::DropTopology(key) => write!(f, "let its gang span more than one {key}"),
            Self::RaiseLimit(standing) => {
                let holder = standing
                    .principal
                    .as_ref()
                    .map(|principal| format!("{principal} in "))
                    .unwrap_or_default();
                write!(f, "raise the limit of {holder}queue {} ", standing.queue)?;
                match &standing.resource {
                    Some(name) => {
                        write!(
                            f,
                            "from {name}={} to {}",
                            name.display(standing.limit),
                            name.display(standing.needed())
                        )
                    }
                    None => {
                        write!(f, "from {} running application(s) to {}", standing.limit, standing.needed())
                    }
                }
            }
            Self::LowerReserved(queue, name, units) => {
                write!(f, "lower what queue {queue} has reserved to {name}={}", name.display(*units))
            }
            Self::ResumeQueue(queue) => write!(f, "take queue {queue} out of brakes.paused-queues"),
            Self::RelaxOrder(queue) => write!(f, "set the order of queue {queue} to fifo"),
            Self::Uncordon(node) => write!(f, "uncordon node {node}"),
            Self::MovePods(pods) => {
                write!(f, "let {} be moved, with the annotation bayplan.io/movable=true", listed(pods))
            }
            Self::EndPods(pods) => write!(f, "end or wait for {}", listed(pods)),
            Self::AddNodes(like, 1) => write!(f, "add a node like {like}"),
            Self::AddNodes(like, count) => write!(f, "add {count} nodes like {like}"),
        }
    }
}
