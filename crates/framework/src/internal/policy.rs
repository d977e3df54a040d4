//! Whom a profile's PostFilter plugins would evict, for the loop's own plans to keep to.

use crate::snapshot::PlacedId;
use foldhash::HashSet;

use crate::engine::{Cycle, PostFilterResult, Rejection};
use crate::model::{Pod, Uid};
use crate::preemption::{Candidate, Remedy, VictimRules};
use crate::profile::Profile;
use crate::snapshot::Snapshot;

/// What the PostFilter plugins with a policy of their own say of one pod's possible victims.
#[derive(Debug, Default)]
pub struct VictimSurvey {
    /// The pods that they called expendable. `None` if none of them used
    /// [`select_victims`](crate::preemption::select_victims).
    pub expendable: Option<HashSet<Uid>>,
    /// The candidates of the plugins that search by themselves.
    pub candidates: Vec<Candidate>,
}

/// Whether the profile has a PostFilter plugin that evicts any pod of lower priority.
pub fn has_priority_policy(profile: &Profile) -> bool {
    profile.post_filter.iter().any(|hook| hook.call.evicts_by_priority)
}

/// Whether the profile has a PostFilter plugin that chooses victims in some other way.
pub fn has_custom_policy(profile: &Profile) -> bool {
    profile.post_filter.iter().any(|hook| !hook.call.evicts_by_priority)
}

/// Asks the plugins that have a [policy of their own](has_custom_policy) about every node of the partition.
pub fn survey_victims(cycle: &mut Cycle, snapshot: &mut Snapshot) -> VictimSurvey {
    let mut survey = VictimSurvey::default();
    for (expendable, remedy) in cycle.survey_victims(snapshot) {
        if let Some(expendable) = expendable {
            survey.expendable.get_or_insert_default().extend(expendable);
        }
        if let Some(Remedy::Evict(candidates)) = remedy {
            survey.candidates.extend(candidates);
        }
    }
    survey
}

/// [`Cycle::post_filter`], with the pods that `goes_last` accepts spared before others of their priority.
pub fn post_filter_sparing(
    cycle: &Cycle,
    snapshot: &mut Snapshot,
    rejection: &mut Rejection,
    may_evict: &dyn Fn(&Pod, Option<PlacedId>) -> bool,
    goes_last: &dyn Fn(&Pod) -> bool,
) -> PostFilterResult {
    cycle.run_post_filter(snapshot, rejection, VictimRules { may_evict, goes_last })
}
