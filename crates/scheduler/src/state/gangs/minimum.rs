//! Which members make up a gang's minimum.

use std::cmp::Reverse;

use bayplan_framework::extender::Verbs;
use bayplan_framework::internal::{ExtenderSet, interested_extenders};
use bayplan_framework::model::{Name, Shape};
use bayplan_resources::Share;

use super::admission::Admission;
use super::members::MemberState;
use super::{Gang, GangId};
use crate::api::{GangSpec, GangTimeout, WaitReason};
use crate::state::State;
use crate::state::pods::PodId;

/// Why a pod that needs both an extender and a gang's search cannot be scheduled.
pub(crate) const NO_EXTENDERS: &str = "an extender filters the nodes for this pod, and cannot be asked about a gang or \
                                       its domain; narrow the extender's managedResources, or schedule the pods singly";

impl Gang {
    /// Whether its members have to wait for one another.
    pub(crate) fn must_start_together(&self) -> bool {
        self.has_templates() || self.minimums().any(|(role, minimum)| minimum > usize::from(role.is_none()))
    }

    /// Whether its minimum is one pod or none. Volcano's controller gives even a job of one pod a minimum for its
    /// role, so the roles' minimums count too.
    pub(crate) fn needs_one_pod_at_most(&self) -> bool {
        let by_roles: usize =
            self.minimums().filter(|(role, _)| role.is_some()).map(|(_, minimum)| minimum).sum();
        by_roles <= 1 && self.minimums().all(|(_, minimum)| minimum <= 1)
    }

    /// What keeps all its members waiting, however many they are.
    pub(super) fn gate_reason(&self) -> Option<(WaitReason, Name)> {
        let key = &self.key;
        if let Some(obstacle) = self.declared.as_ref().and_then(|declared| declared.obstacle.clone()) {
            return Some((WaitReason::Unsupported, obstacle));
        }
        if self.spec.as_ref().is_some_and(|spec| spec.has_too_many_stand_ins()) {
            let most = GangSpec::MOST_STAND_INS;
            let message =
                format!("the templates of gang {key} stand for more than {most} members; make it smaller");
            return Some((WaitReason::Unsupported, message.into()));
        }
        let message = match (&self.admission, &self.declared) {
            _ if self.spec.is_none() => format!(
                "gang {key} has not been declared yet; create its PodGroup, or the pod that declares it"
            ),
            _ if self.run.timed_out == Some(GangTimeout::Hard) => format!("gang {key} has timed out"),
            (Admission::Waiting(Some(objection)), Some(_)) => return Some(objection.clone()),
            (Admission::Waiting(None), Some(_)) => format!("gang {key} has not been admitted yet"),
            _ => return None,
        };
        Some((WaitReason::WaitingForGang, message.into()))
    }

    /// Its minimum and how many members count toward that, if nothing but this one number keeps them waiting.
    pub(crate) fn plain_minimum(&self) -> Option<(usize, usize)> {
        let spec = self.spec.as_ref().filter(|spec| spec.roles.is_empty() && self.gate_reason().is_none())?;
        Some((spec.min_members as usize, self.members.present(None)))
    }

    /// The minimum of each role that has one, and then of the whole.
    pub(super) fn minimums(&self) -> impl Iterator<Item = (Option<&Name>, usize)> {
        self.spec.iter().flat_map(|spec| {
            let roles = spec.roles.iter().map(|(name, role)| (Some(name), role.min_members as usize));
            roles.chain([(None, spec.min_members as usize)])
        })
    }
}

impl State {
    /// How many more pods a gang needs than it has, waiting or not.
    pub(crate) fn vacancies(&self, id: GangId) -> usize {
        let (gang, members) = (&self.gangs[id], &self.gangs[id].members);
        let missing = |(role, minimum): (_, usize)| {
            minimum.saturating_sub(members.present(role) + members.count(role, MemberState::READY))
        };
        gang.minimums().map(missing).max().unwrap_or(0)
    }

    /// The waiting members that would bring a forming gang to its minimum, none of them of the shape `without`.
    /// Those that hold room are taken first, then the more important and the smaller.
    pub(crate) fn minimum_members(
        &self,
        id: GangId,
        without: Option<&Shape>,
    ) -> Result<Vec<PodId>, (WaitReason, Name)> {
        let (gang, members) = (&self.gangs[id], &self.gangs[id].members);
        gang.gate_reason().map_or(Ok(()), Err)?;
        let too_few = |role: Option<&Name>, minimum: usize, ready: usize| {
            let (has, key) = (members.present(role) + ready, &gang.key);
            let of_role = match role {
                Some(role) if role.is_empty() => " with no role".to_owned(),
                Some(role) => format!(" of the role {role}"),
                None => String::new(),
            };
            let message =
                format!("gang {key} has {has} of the {minimum} members{of_role} that it needs to start");
            (WaitReason::WaitingForGang, message.into())
        };
        // Members mostly arrive one by one, so having too few must be found without looking at each.
        let ready = |role| members.count(role, MemberState::READY);
        if let Some((role, minimum)) =
            gang.minimums().find(|(role, minimum)| members.present(*role) + ready(*role) < *minimum)
        {
            return Err(too_few(role, minimum, ready(role)));
        }
        let mut candidates = self.pending_members(id, MemberState::READY);
        candidates.retain(|id| {
            self.pods.pending[*id].entry.account.is_some()
                && Some(&self.pods.pending[*id].pod().shape) != without
        });
        if candidates.len() > 1
            && gang.minimums().all(|(role, minimum)| members.present(role) + candidates.len() > minimum)
        {
            candidates.sort_by_cached_key(|id| {
                let (pending, pod) = (&self.pods.pending[*id], self.pods.pending[*id].pod());
                (
                    pending.hold.is_none(),
                    Reverse(pod.shape.priority),
                    self.dominant_share_of(*id),
                    pod.created,
                    pod.name.clone(),
                )
            });
        }
        let mut chosen = Vec::new();
        for (role, minimum) in gang.minimums() {
            let is_of_role = |id: &PodId| {
                role.is_none()
                    || self.pods.pending[*id]
                        .submission
                        .gang
                        .as_ref()
                        .is_some_and(|membership| Some(&membership.role_name()) == role)
            };
            let wanted =
                minimum.saturating_sub(members.present(role) + if role.is_none() { chosen.len() } else { 0 });
            let before = chosen.len();
            chosen.extend(candidates.extract_if(.., |id| is_of_role(id)).take(wanted));
            if chosen.len() - before < wanted {
                return Err(too_few(role, minimum, chosen.len() - if role.is_none() { 0 } else { before }));
            }
        }
        // Room is held only for a gang that has a pod on a node, so at least one real pod starts with the
        // stand-ins.
        let is_real = |id: &PodId| self.pods.pending[*id].stand_in.is_none();
        if gang.has_templates()
            && members.count(None, MemberState::PLACED) == 0
            && !chosen.iter().any(is_real)
        {
            chosen.extend(
                candidates.into_iter().filter(is_real).min_by_key(|id| self.pods.pending[*id].pod().created),
            );
        }
        let asks_extenders = |id: &PodId| {
            let pending = &self.pods.pending[*id];
            interested_extenders(&pending.profile, pending.pod(), Verbs::FILTER) != ExtenderSet::NONE
        };
        if chosen.iter().any(asks_extenders) {
            return Err((WaitReason::Unsupported, NO_EXTENDERS.into()));
        }
        Ok(chosen)
    }

    /// A pod's dominant share of its partition.
    pub(crate) fn dominant_share_of(&self, id: PodId) -> Share {
        let (pending, queues) = (&self.pods.pending[id], &self.ledger.queues);
        let partition_id = pending
            .entry
            .application()
            .map(|application| queues[self.ledger[application].queue].partition_id)
            .unwrap_or_default();
        pending.pod().shape.requests.charged().dominant_share(&queues[partition_id].reference_capacity)
    }
}
