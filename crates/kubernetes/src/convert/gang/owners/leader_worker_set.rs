//! Each group of a `LeaderWorkerSet` is a gang, at each revision.

use super::{Claim, Operated, Role, Scope};
use crate::convert::gang::LARGEST;
use crate::convert::key::Key;
use crate::convert::known_keys::{LWS_GROUP, LWS_NAME, LWS_REVISION, LWS_SIZE};
use crate::wire::Meta;
use crate::wire::operators::LeaderWorkerSet;
use crate::wire::operators::keys::LWS_WORKER_INDEX;

const LEADER: &str = "leader";
const WORKER: &str = "worker";

impl Operated for LeaderWorkerSet {
    fn roles(&self) -> Vec<Role<'_>> {
        let group = &self.spec.leader_worker_template;
        let mut roles = vec![Role::new(LEADER, 1, group.leader())];
        if group.workers() > 0 {
            roles.push(
                Role::new(WORKER, group.workers(), &group.worker_template).later_if(self.leader_goes_first()),
            );
        }
        roles.into_iter().map(|role| Role { scope: Scope::GangOfOneSeries, ..role }).collect()
    }

    fn claim(pod: &Meta) -> Option<Claim> {
        let set = LWS_NAME.of(pod)?;
        pod.controller().filter(|owner| matches!(owner.kind.as_str(), "StatefulSet" | "ReplicaSet"))?;
        let (_, group) = Key::first(LWS_GROUP, pod)?;
        let role = if pod.labels.get(&LWS_WORKER_INDEX)? == "0" { LEADER } else { WORKER };
        let mut claim = Claim::new::<Self>(pod, set, "", role);
        claim.run =
            LWS_REVISION.of(pod).map_or_else(|| group.to_owned(), |revision| format!("{group},{revision}"));
        let size =
            LWS_SIZE.of(pod).and_then(|size| size.parse().ok()).filter(|size| (1..=LARGEST).contains(size));
        claim.link.minimum = size.map(|size| (WORKER.into(), size - 1));
        Some(claim)
    }
}
