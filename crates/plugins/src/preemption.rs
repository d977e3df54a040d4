//! `DefaultPreemption`.

use bayplan_framework::model::{Lifecycle, PreemptionPolicy};
use bayplan_framework::plugin::{Code, Extensions, Handle, Plugin, PostFilter, Status};
use bayplan_framework::preemption::{Impasse, Remedy, Search, select_victims};
use bayplan_framework::profile::ArgumentError;
use serde::Deserialize;

use crate::bounded::Bounded;

/// kube-scheduler's default for `minCandidateNodesPercentage`.
const DEFAULT_PERCENTAGE: u8 = 10;
/// kube-scheduler's default for `minCandidateNodesAbsolute`.
const DEFAULT_ABSOLUTE: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Arguments {
    #[serde(rename = "minCandidateNodesPercentage")]
    percentage: Option<Bounded<0, 100>>,
    #[serde(rename = "minCandidateNodesAbsolute")]
    absolute: Option<usize>,
}

pub(crate) struct DefaultPreemption(Search);

impl DefaultPreemption {
    #[expect(clippy::needless_pass_by_value, reason = "the signature of a factory")]
    pub(crate) fn new(arguments: Arguments, _: Handle) -> Result<Self, ArgumentError> {
        match (
            arguments.percentage.map_or(DEFAULT_PERCENTAGE, Bounded::get),
            arguments.absolute.unwrap_or(DEFAULT_ABSOLUTE),
        ) {
            (0, 0) => Err(ArgumentError::new(
                "minCandidateNodesAbsolute",
                "this and minCandidateNodesPercentage cannot both be zero",
            )),
            (percentage, absolute) => Ok(Self(Search::new(percentage, absolute))),
        }
    }

    fn preempt(&self, impasse: &mut Impasse<'_>) -> Result<Remedy, Status> {
        let priority = impasse.pod().shape.priority;
        if impasse.pod().shape.preemption_policy == PreemptionPolicy::Never {
            return Err(Status::unschedulable("not eligible due to preemptionPolicy=Never."));
        }
        if awaits_its_victims(impasse) {
            return Err(Status::unschedulable(
                "not eligible due to a terminating pod on the nominated node.",
            ));
        }
        if impasse.snapshot().lowest_priority().is_none_or(|lowest| lowest >= priority) {
            return Err(Search::no_victims(impasse));
        }
        let try_node = |impasse: &mut Impasse<'_>, node| {
            select_victims(impasse, node, |pod| pod.shape.priority < priority)
        };
        self.0.run(impasse, try_node).map(Remedy::Evict)
    }
}

/// Whether pods that were preempted are still terminating on the pod's nominated node, so that it should evict no
/// more.
fn awaits_its_victims(impasse: &Impasse<'_>) -> bool {
    let pod = impasse.pod();
    let nominated = pod.nominated_node.as_ref().and_then(|name| impasse.snapshot().node_named(name));
    nominated.filter(|node| impasse.rejection().resolvable().contains(node.id())).is_some_and(|node| {
        node.pods()
            .any(|other| other.lifecycle == Lifecycle::Preempted && other.shape.priority < pod.shape.priority)
    })
}

impl Plugin for DefaultPreemption {
    const NAME: &'static str = "DefaultPreemption";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.post_filter();
    }
}

impl PostFilter for DefaultPreemption {
    const TREATS_TWINS_ALIKE: bool = true;
    const EVICTS_BY_PRIORITY: bool = true;

    fn post_filter(&self, impasse: &mut Impasse<'_>, (): &()) -> Result<Remedy, Status> {
        self.preempt(impasse).map_err(|status| match status.code() {
            Code::Error => status,
            code => Status::new(code, format!("preemption: {status}")),
        })
    }
}
