//! `SchedulingGates` and `PrioritySort`.

use bayplan_framework::model::Pod;
use bayplan_framework::plugin::{
    Context, Events, Extensions, Plugin, PreEnqueue, QueueSort, SortKey, Status, Verdict,
};

#[derive(Default)]
pub(crate) struct SchedulingGates;

impl Plugin for SchedulingGates {
    const NAME: &'static str = "SchedulingGates";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_enqueue();
    }

    fn wakes_on(&self) -> Events {
        Events::empty()
    }
}

impl PreEnqueue for SchedulingGates {
    fn pre_enqueue(&self, cx: &Context<'_>) -> Verdict {
        match cx.pod.shape.gates.as_slice() {
            [] => Ok(()),
            gates => {
                Err(Status::unresolvable(format!("waiting for scheduling gates: [{}]", gates.join(" "))))
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct PrioritySort;

impl Plugin for PrioritySort {
    const NAME: &'static str = "PrioritySort";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.queue_sort();
    }
}

impl QueueSort for PrioritySort {
    fn sort_key(&self, pod: &Pod) -> SortKey {
        SortKey([-i64::from(pod.shape.priority), 0, 0])
    }
}
