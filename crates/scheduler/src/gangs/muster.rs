//! Which members make up a gang's minimum.

use std::cmp::Reverse;

use bayplan_framework::extender::{Audience, Verbs};
use bayplan_framework::model::{Name, Shape};
use bayplan_resources::Share;

use super::{Entrance, Gang, GangId, GangTimeout, State};
use crate::GangSpec;
use crate::line::Band;
use crate::record::{Phase, PodId};
use crate::{Scheduler, WaitReason};

pub(crate) const NO_EXTENDERS: &str = "an extender filters the nodes for this pod, and cannot be asked about a gang or \
                                       its domain; narrow the extender's managedResources, or schedule the pods singly";

impl Gang {
    /// Whether its members have to wait for one another.
    pub(crate) fn is_demanding(&self) -> bool {
        self.has_templates() || self.minimums().any(|(role, minimum)| minimum > usize::from(role.is_none()))
    }

    /// What keeps all its members waiting, however many they are.
    pub(super) fn hindrance(&self) -> Option<(WaitReason, Name)> {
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
        let message = match (&self.entrance, &self.declared) {
            _ if self.spec.is_none() => format!(
                "gang {key} has not been declared yet; create its PodGroup, or the pod that declares it"
            ),
            _ if self.run.timed_out == Some(GangTimeout::Hard) => format!("gang {key} has timed out"),
            (Entrance::Outside(Some(objection)), Some(_)) => return Some(objection.clone()),
            (Entrance::Outside(None), Some(_)) => format!("gang {key} has not been admitted yet"),
            _ => return None,
        };
        Some((WaitReason::WaitingForGang, message.into()))
    }

    /// Its minimum and how much of that it has, if nothing but that one number keeps its members waiting.
    pub(crate) fn plain_minimum(&self) -> Option<(usize, usize)> {
        let spec = self.spec.as_ref().filter(|spec| spec.roles.is_empty() && self.hindrance().is_none())?;
        Some((spec.min_members as usize, self.roster.present(None)))
    }

    /// The minimum of each role that has one, and then of the whole.
    pub(super) fn minimums(&self) -> impl Iterator<Item = (Option<&Name>, usize)> {
        self.spec.iter().flat_map(|spec| {
            let roles = spec.roles.iter().map(|(name, role)| (Some(name), role.min_members as usize));
            roles.chain([(None, spec.min_members as usize)])
        })
    }
}

impl Scheduler {
    /// How many more pods a gang needs than it has, waiting or not.
    pub(super) fn vacancies(&self, id: GangId) -> usize {
        let (gang, roster) = (&self.gangs[id], &self.gangs[id].roster);
        let missing = |(role, minimum): (_, usize)| {
            minimum.saturating_sub(roster.present(role) + roster.count(role, State::READY))
        };
        gang.minimums().map(missing).max().unwrap_or(0)
    }

    /// The waiting members that would bring a forming gang to its minimum, none of them of the shape `without`.
    /// Those that hold room are taken first, then the more important and the smaller.
    pub(crate) fn muster(
        &self,
        id: GangId,
        without: Option<&Shape>,
    ) -> Result<Vec<PodId>, (WaitReason, Name)> {
        let (gang, roster) = (&self.gangs[id], &self.gangs[id].roster);
        gang.hindrance().map_or(Ok(()), Err)?;
        let short = |role: Option<&Name>, minimum: usize, ready: usize| {
            let (has, key) = (roster.present(role) + ready, &gang.key);
            let of_role = match role {
                Some(role) if role.is_empty() => " with no role".to_owned(),
                Some(role) => format!(" of the role {role}"),
                None => String::new(),
            };
            let message =
                format!("gang {key} has {has} of the {minimum} members{of_role} that it needs to start");
            (WaitReason::WaitingForGang, message.into())
        };
        // Members mostly come one by one, so this much must not cost a look at each.
        let ready = |role| roster.count(role, State::READY);
        if let Some((role, minimum)) =
            gang.minimums().find(|(role, own)| roster.present(*role) + ready(*role) < *own)
        {
            return Err(short(role, minimum, ready(role)));
        }
        let mut spare = self.pending_members(id, State::READY);
        spare.retain(|id| {
            self.pending[*id].entry.account.is_some() && Some(&self.pending[*id].pod().shape) != without
        });
        if spare.len() > 1 && gang.minimums().all(|(role, own)| roster.present(role) + spare.len() > own) {
            spare.sort_by_cached_key(|id| {
                let (pending, pod) = (&self.pending[*id], self.pending[*id].pod());
                (
                    pending.holding.is_none(),
                    Reverse(pod.shape.priority),
                    self.bulk(*id),
                    pod.created,
                    pod.name.clone(),
                )
            });
        }
        let mut chosen = Vec::new();
        for (role, minimum) in gang.minimums() {
            let is_of_role = |id: &PodId| {
                role.is_none()
                    || self.pending[*id]
                        .submission
                        .gang
                        .as_ref()
                        .is_some_and(|own| Some(&own.role_name()) == role)
            };
            let wanted =
                minimum.saturating_sub(roster.present(role) + if role.is_none() { chosen.len() } else { 0 });
            let before = chosen.len();
            chosen.extend(spare.extract_if(.., |id| is_of_role(id)).take(wanted));
            if chosen.len() - before < wanted {
                return Err(short(role, minimum, chosen.len() - if role.is_none() { 0 } else { before }));
            }
        }
        // Room is held only for a gang of which something runs.
        let is_real = |id: &PodId| self.pending[*id].stand_in.is_none();
        if gang.has_templates() && roster.count(None, State::PLACED) == 0 && !chosen.iter().any(is_real) {
            chosen.extend(spare.into_iter().filter(is_real).min_by_key(|id| self.pending[*id].pod().created));
        }
        let asks_extenders = |id: &PodId| {
            let pending = &self.pending[*id];
            pending.profile.audience(pending.pod(), Verbs::FILTER) != Audience::NONE
        };
        if chosen.iter().any(asks_extenders) {
            return Err((WaitReason::Unsupported, NO_EXTENDERS.into()));
        }
        Ok(chosen)
    }

    /// A pod's dominant share of its partition.
    pub(crate) fn bulk(&self, id: PodId) -> Share {
        let (pending, queues) = (&self.pending[id], &self.ledger.queues);
        let pool =
            pending.entry.application().map(|own| queues[self.ledger[own].queue].pool).unwrap_or_default();
        pending.pod().shape.requests.charged().dominant_share(&queues[pool].yardstick)
    }

    /// Has a forming gang tried again, in the place that its first member now gives it.
    pub(super) fn rouse_gang(&mut self, id: GangId) {
        let Some((group, head)) = self.line.gang_group(id) else { return };
        if let (Phase::InLine(_), (_, Some(berth))) = (&self.pending[head].phase, self.ticket(head)) {
            self.line.set_berth(group, berth);
        }
        if !matches!(self.line.band(group), Band::Active) {
            self.line.move_to(group, Band::Active);
        }
    }
}
