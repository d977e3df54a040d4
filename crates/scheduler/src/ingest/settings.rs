//! New settings for a loop that runs.

use crate::api::Reconfiguration;
use crate::apply::Applier;
use crate::state::{Phase, ProfileChange, Stage};

pub(super) fn reconfigure(apply: &mut Applier<'_>, reconfiguration: Reconfiguration) {
    let change = apply.state.set_settings(reconfiguration);
    if change != ProfileChange::None {
        reassign_waiting_pods(apply);
    }
    if change == ProfileChange::Names {
        apply.state.readmit_reassigned();
    }
}

/// Gives each waiting pod the profile that now has its scheduler name, if any has.
fn reassign_waiting_pods(apply: &mut Applier<'_>) {
    let mut without_profile = Vec::new();
    for id in apply.state.pending().iter().map(|(id, _)| id).collect::<Vec<_>>() {
        // The Permit plugin that would allow it has been replaced.
        if apply.state.assumed_mut(id).is_some_and(|assumed| matches!(assumed.stage, Stage::Permit(..))) {
            apply.withdraw(id);
        }
        let pending = &apply.state.pending()[id];
        match apply.state.profile_for(&pending.pod().shape.scheduler_name).cloned() {
            Some(profile) => apply.state.set_profile(id, profile),
            None if matches!(pending.phase, Phase::Assumed(_)) => {}
            None if pending.stand_in.is_some() => apply.remove_pod(&pending.pod().uid.clone()),
            None => without_profile.push(pending.submission.clone()),
        }
    }
    for submission in &without_profile {
        apply.remove_pod(&submission.pod.uid);
    }
    without_profile.extend(apply.state.take_foreign_pods());
    without_profile.sort_by(|a, b| a.pod.uid.cmp(&b.pod.uid));
    for submission in without_profile {
        apply.update_pod(submission);
    }
}
