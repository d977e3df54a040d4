//! Picks a pod's devices, and counts them as taken.

use std::sync::Arc;

use bayplan_framework::internal::ClaimedResources;
use bayplan_framework::model::{Lifecycle, ObjectKey, Pod};
use bayplan_framework::snapshot::{NodeView, Snapshot};

use super::extended::spec_for;
use super::{Devices, group_of};
use crate::devices::claim_states::{ClaimUser, UserStatus};
use crate::devices::commit::PreBindTask;
use crate::devices::extended_claim::ExtendedTask;
use crate::devices::grant::{ClaimKind, Grant};
use crate::devices::model::DeviceClaim;
use crate::devices::needs::{Want, Wants};
use crate::pods_by_claim::{AttemptId, keys_of};

/// What Reserve has picked, for PreBind to write.
#[derive(Clone, Debug, Default)]
pub(in crate::devices) struct Reserved {
    attempt: AttemptId,
    pub(in crate::devices) tasks: Vec<PreBindTask>,
    pub(in crate::devices) extended: Option<ExtendedTask>,
}

impl Reserved {
    /// The claims that the pod uses, each with its grant if it has one.
    fn claims(&self) -> impl Iterator<Item = (&ObjectKey, Option<&Arc<Grant>>)> {
        let extended =
            self.extended.iter().filter_map(|task| Some((&task.claim, Some(task.grant.as_ref()?))));
        self.tasks.iter().map(|task| (&task.claim, task.grant.as_ref())).chain(extended)
    }
}

impl Devices {
    /// Picks the devices of a pod that is placed on `node`, and adds it to the users of its claims.
    pub(in crate::devices) fn reserve(
        &mut self,
        snapshot: &Snapshot,
        pod: &Pod,
        node: NodeView<'_>,
        wants: &[Want],
    ) -> Option<Reserved> {
        let reserved = self.pick(snapshot, pod, node, wants)?;
        let user = ClaimUser { pod: pod.uid.clone(), status: UserStatus::Reserved(reserved.attempt) };
        for (claim, grant) in reserved.claims() {
            self.edit(snapshot, claim, |state| {
                state.users.push(user.clone());
                state.grant = grant.cloned();
            });
            for release in
                grant.iter().flat_map(|grant| &grant.releases).filter(|release| release.claim != *claim)
            {
                self.edit(snapshot, &release.claim, |state| state.to_be_released_by.push(claim.clone()));
            }
        }
        self.remove_unallocated(node.id(), |_, unallocated| {
            unallocated.uid == pod.uid && unallocated.lifecycle != Lifecycle::Expected
        });
        Some(reserved)
    }

    pub(in crate::devices) fn unreserve(&mut self, snapshot: &Snapshot, reserved: &Reserved) {
        for (claim, _) in reserved.claims() {
            self.edit(snapshot, claim, |state| {
                state.users.retain(|user| user.status != UserStatus::Reserved(reserved.attempt));
            });
            if snapshot.object::<DeviceClaim>(claim).is_some_and(|stored| stored.allocation.is_some()) {
                self.claim_states.pods_by_claim.outdate(claim);
            }
        }
    }

    fn pick(
        &mut self,
        snapshot: &Snapshot,
        pod: &Pod,
        node: NodeView<'_>,
        wants: &[Want],
    ) -> Option<Reserved> {
        let attempt = self.last_attempt.next();
        let next_ranker = self.next_ranker.take().filter(|(for_pod, _)| *for_pod == pod.uid);
        let nominees = snapshot
            .nominees(&node.name)
            .iter()
            .filter(|nominee| nominee.uid != pod.uid && nominee.shape.priority >= pod.shape.priority);
        let nominees: Vec<_> = nominees.cloned().collect();
        for nominee in &nominees {
            self.resolve_specs_of(snapshot, nominee);
        }
        // All the extended resources that this node serves through claims go into one, which comes last.
        let served = ClaimedResources::of_node(&node);
        let demands: Vec<_> =
            self.extended.demands(pod).filter(|demand| served.contains(&demand.resource)).collect();
        let extended = (!demands.is_empty()).then(|| self.resolve(snapshot, &spec_for(&demands)));
        let mut all: Wants = wants.iter().filter(|want| want.resource.is_none()).cloned().collect();
        let named = all.len();
        all.extend(extended.clone().map(Want::new));

        let (search, numbers) = [&nominees[..], &[]].into_iter().find_map(|others| {
            let mut search = self.search_among(snapshot, node, Some(&pod.uid), &all, others);
            let numbers = search.serve(&all, next_ranker.as_ref().map(|(_, ranker)| &**ranker)).ok()?;
            Some((search, numbers))
        })?;
        let mut tasks = Vec::new();
        for ((want, number), key) in all[..named].iter().zip(&numbers).zip(keys_of::<DeviceClaim>(pod)) {
            let key = key?;
            let claim = snapshot.object::<DeviceClaim>(&key)?;
            let group = group_of(snapshot, pod, &key);
            let kind = if group.is_some() { ClaimKind::OfGroup } else { ClaimKind::OfPods };
            let grant = match number.zip(want.resolved.as_ref()) {
                Some((number, resolved)) => {
                    Some(Arc::new(Grant::new(snapshot, &search, number, &key, resolved, (kind, &claim.uid))?))
                }
                None => self.claim_states.get(&key).and_then(|state| state.grant.clone()),
            };
            let allocation =
                Arc::clone(grant.as_ref().map(|grant| &grant.allocation).or(claim.allocation.as_ref())?);
            let has_bound_pod = allocation.must_be_awaited() && self.claim_states.has_bound_pod(&key);
            tasks.push(PreBindTask {
                claim: key,
                uid: claim.uid.clone(),
                allocation,
                grant,
                group,
                has_bound_pod,
            });
        }
        let grant = match &extended {
            Some(resolved) => {
                let (key, owner) = (self.extended.key(&pod.uid)?, (ClaimKind::Extended, &pod.uid));
                Some(Arc::new(Grant::new(snapshot, &search, numbers[named]?, key, resolved, owner)?))
            }
            None => None,
        };
        Some(Reserved { attempt, tasks, extended: self.extended.task(pod, demands, grant) })
    }
}
