//! The order in which an operator creates its pods. Pods are given by their positions among those admitted.

use super::{Admission, Arrival};

/// What a pod must have come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Milestone {
    Start,
    Success,
}

/// Pods that are created once others have come so far.
pub(crate) struct Stage {
    pub(crate) awaited: Vec<(usize, Milestone)>,
    pub(crate) pods: Vec<usize>,
}

impl Admission<'_> {
    /// Has those of `pods` that await nothing yet created only once `earlier` have started.
    pub(super) fn create_after_start(&mut self, earlier: &[usize], pods: &[usize]) {
        let awaited = self.milestones(earlier, Milestone::Start);
        self.create_after(awaited, pods);
    }

    /// The same, for any milestones.
    pub(super) fn create_after(&mut self, awaited: Vec<(usize, Milestone)>, pods: &[usize]) {
        if awaited.is_empty() {
            return;
        }
        let mut stage = Stage { awaited, pods: Vec::new() };
        for pod in pods {
            let arrival = &mut self.admitted.pods[*pod].timing.arrival;
            if !matches!(arrival, Arrival::InTurn | Arrival::InStage) {
                *arrival = Arrival::InStage;
                stage.pods.push(*pod);
            }
        }
        self.admitted.stages.push(stage);
    }

    /// A Job is ready once its first wave has started, and complete once all its pods have succeeded.
    pub(super) fn milestones(&self, pods: &[usize], milestone: Milestone) -> Vec<(usize, Milestone)> {
        let counts = |pod: &&usize| {
            milestone == Milestone::Success || self.admitted.pods[**pod].timing.arrival != Arrival::InTurn
        };
        pods.iter().filter(counts).map(|pod| (*pod, milestone)).collect()
    }
}
