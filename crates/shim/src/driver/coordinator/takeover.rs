//! From winning the lease until every watch is known to be current.

use std::sync::Arc;

use bayplan_framework::model::{Labels, Name, Pod, Uid};
use bayplan_kubernetes::writes;
use bayplan_scheduler::{Channel, Event};
use foldhash::HashMap;
use jiff::Timestamp;

use super::{Command, Coordinator, Job, Role};
use crate::clock::Now;

/// The annotation whose writing gives a quiet watch of pods an event to deliver.
const MARKER_KEY: &str = "bayplan.io/takeover";

/// The pods that a new leader may annotate: those that wait for it. Where there is none, nothing is in a hurry.
#[derive(Debug, Default)]
pub(super) struct MarkerCandidates {
    names: Vec<Name>,
    pods: HashMap<Uid, Arc<Pod>>,
}

impl MarkerCandidates {
    pub(super) fn answer_to(&mut self, names: &[Name]) {
        names.clone_into(&mut self.names);
    }

    pub(super) fn see(&mut self, event: &Event) {
        match event {
            Event::Pod(submission) => {
                let pod = &submission.pod;
                if pod.node.is_none() && self.names.contains(&pod.shape.scheduler_name) {
                    self.pods.insert(pod.uid.clone(), Arc::clone(pod));
                } else {
                    self.pods.remove(&pod.uid);
                }
            }
            Event::PodGone(pod) | Event::PodRejected(pod) | Event::MemberEnded { pod, .. } => {
                self.pods.remove(pod);
            }
            _ => {}
        }
    }
}

impl Coordinator {
    /// The standby has won the lease.
    pub fn won(&mut self) {
        self.role = Role::Leader;
        self.commands.push_back(Command::CatchUp);
        self.mirror.take_over(&mut self.for_loop);
    }

    /// The watch at `index` lacks nothing from before the takeover.
    pub(super) fn saw_current(&mut self, index: usize) {
        if self.mirror.channel(index) == Channel::Pods {
            self.marker_candidates = None;
        }
        if self.mirror.is_complete() {
            tracing::info!("every watch is current");
        }
    }

    /// The watch at `index` awaits a newer version. An event brings one much sooner than a bookmark does.
    pub(super) fn saw_behind(&mut self, now: Now, index: usize) {
        if self.mirror.channel(index) != Channel::Pods || self.is_shutting_down() {
            return;
        }
        let candidates = self.marker_candidates.take().unwrap_or_default().pods;
        // Any would do, but the choice must not depend on hash order.
        if let Some(pod) = candidates.values().min_by_key(|pod| pod.uid.as_str()) {
            let time = Timestamp::try_from(now.wall).unwrap_or_default().to_string();
            let marker = Labels::from_iter([(Name::from(MARKER_KEY), Name::from(time))]);
            self.start(Job::Marker(writes::annotation(pod, &marker)));
        }
    }
}
