//! The pods that the loop makes up, to hold room for those that are yet to be created.

use std::sync::Arc;

use bayplan_framework::model::{Name, Pod, Uid};

use super::members::MemberState;
use super::{Gang, GangId};
use crate::api::Submission;
use crate::state::State;
use crate::state::pods::PodId;

/// What a made-up pod is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StandIn {
    /// A member that its role's template describes.
    Template,
    /// The replacement of a lost member, until the pod's timer is due.
    Replacement,
    /// What the gang was admitted with and has not taken.
    QuotaReservation,
    /// The replacement of a pod that is being moved, until the pod's timer is due. It is in no gang.
    Move,
}

/// How a gang's members have changed since its last review.
pub(crate) struct Turnover {
    /// The members that have begun to wait.
    pub(crate) newcomers: Vec<Uid>,
    /// The members that have vanished from a node, with the node.
    pub(crate) lost: Vec<(Submission, Name)>,
}

impl Gang {
    /// Whether what it was admitted with is kept on nodes too.
    pub(crate) fn keeps_nodes(&self) -> bool {
        !self.run.needs_no_more_nodes
    }

    /// Whether room is held for the members that it lacks, or has been.
    pub(crate) fn has_had_room(&self) -> bool {
        self.run.has_started || self.members.count(&[MemberState::Kept]) > 0
    }
}

impl State {
    /// Takes the changes since the last review. `None` for a gang that has timed out, since nothing is held for it.
    pub(crate) fn take_turnover(&mut self, id: GangId) -> Option<Turnover> {
        let gang = &mut self.gangs[id];
        let turnover =
            Turnover { newcomers: std::mem::take(&mut gang.newcomers), lost: std::mem::take(&mut gang.lost) };
        gang.run.timed_out.is_none().then_some(turnover)
    }

    /// Marks the gang as started, if any member has room.
    pub(crate) fn note_if_started(&mut self, id: GangId) {
        let gang = &mut self.gangs[id];
        gang.run.has_started |= gang.members.count(MemberState::WITH_ROOM) > 0;
    }

    /// From now on only quota is kept for what the gang was admitted with.
    pub(crate) fn stop_keeping_nodes(&mut self, id: GangId) {
        self.gangs[id].run.needs_no_more_nodes = true;
    }

    pub(crate) fn replace_quota_reservation(
        &mut self,
        id: GangId,
        quota_reservation: Option<Uid>,
    ) -> Option<Uid> {
        std::mem::replace(&mut self.gangs[id].quota_reservation, quota_reservation)
    }

    /// Adds a pending stand-in that is like `model`. `None` if `model` is another scheduler's.
    pub(crate) fn add_stand_in(&mut self, model: Submission, kind: StandIn) -> Option<PodId> {
        self.gangs.stand_ins_made += 1;
        let (number, pod) = (self.gangs.stand_ins_made, &model.pod);
        // No real UID or name has a space.
        let name = format!("stand-in {number:08}");
        let mut stand_in = Pod::new(name.as_str(), pod.namespace.clone(), name.as_str(), pod.shape.clone());
        (stand_in.created, stand_in.labels) = (pod.created, pod.labels.clone());
        let id = self.add_pending(Submission {
            pod: Arc::new(stand_in),
            charge: None,
            earlier_hold: None,
            grace_ends: None,
            owner_pod: None,
            ..model
        })?;
        self.pods.pending[id].stand_in = Some(kind);
        self.pods.unadmitted.remove(name.as_str());
        Some(id)
    }
}
