//! Creates the pods that an operator makes only once others have started or succeeded.

use bayplan_scheduler::Event;
use foldhash::HashMap;

use super::Driver;
use crate::admission::{Milestone, Stage};

/// The stages that have yet to be created.
#[derive(Default)]
pub(super) struct Stages {
    /// How many milestones each still awaits, and its pods.
    remaining: Vec<(usize, Vec<usize>)>,
    awaiting: HashMap<(usize, Milestone), Vec<usize>>,
    due: Vec<usize>,
}

impl Stages {
    pub(super) fn reach(&mut self, pod: usize, milestone: Milestone) {
        for stage in self.awaiting.remove(&(pod, milestone)).unwrap_or_default() {
            let (awaited, pods) = &mut self.remaining[stage];
            *awaited -= 1;
            if *awaited == 0 {
                self.due.append(pods);
            }
        }
    }

    /// Says how many pods were never created, if any.
    pub(super) fn warning(&self) -> Option<String> {
        let count: usize = self.remaining.iter().map(|(_, pods)| pods.len()).sum();
        (count > 0).then(|| {
            format!("pods that their operators have yet to create, since earlier ones wait: {count}")
        })
    }
}

impl Driver {
    pub(crate) fn expect_stages(&mut self, stages: Vec<Stage>) {
        for Stage { awaited, pods } in stages {
            let Stages { remaining, awaiting, .. } = &mut self.stages;
            for milestone in &awaited {
                awaiting.entry(*milestone).or_default().push(remaining.len());
            }
            remaining.push((awaited.len(), pods));
        }
    }

    /// A pod that will never end would hide all that follows it, so that follows its start.
    pub(super) fn note_start(&mut self, pod: usize) {
        self.stages.reach(pod, Milestone::Start);
        if self.timeline.is_none() || self.pods[pod].runtime().is_none() {
            self.stages.reach(pod, Milestone::Success);
        }
    }

    pub(super) fn create_due_stages(&mut self, events: &mut Vec<Event>) {
        for pod in std::mem::take(&mut self.stages.due) {
            self.pods[pod].pod_mut().created = self.now;
            events.push(self.arrive(pod));
        }
    }
}
