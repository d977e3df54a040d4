//! The kubelets, the workloads' controllers and the collector of orphaned pods.

use std::time::Duration;

use bayplan_kubernetes::wire::{Phase, Text};
use fastrand::Rng;

use super::{Cluster, Controller, Pod};
use crate::network::FaultRates;
use crate::timeline::Time;

/// Kubernetes leaves the pods of a node that has gone for this long.
const ORPHAN_COLLECTION_DELAY: Duration = Duration::from_secs(40);
/// Long enough past any grace period for the scheduler to call the pod stuck.
const STUCK_POD_DELAY: Duration = Duration::from_secs(70);

/// Something that the cluster does by itself.
pub(crate) enum ControllerTask {
    Reconcile(Text),
    Admit(u64),
    Succeed(u64),
    Stop(u64),
    Collect(Text),
}

impl Cluster {
    /// How long `duty` takes to come about.
    pub(crate) fn time_for(
        &self,
        task: &ControllerTask,
        fault_rates: &FaultRates,
        rng: &mut Rng,
    ) -> Duration {
        let time = match task {
            ControllerTask::Reconcile(_) | ControllerTask::Admit(_) => Duration::ZERO,
            ControllerTask::Succeed(uid) => self.last_of(*uid).workload().runtime.unwrap_or_default(),
            ControllerTask::Stop(_) if rng.f64() < fault_rates.bad_kubelets => STUCK_POD_DELAY,
            ControllerTask::Stop(uid) => self.last_of(*uid).workload().grace.mul_f64(rng.f64()),
            ControllerTask::Collect(_) => ORPHAN_COLLECTION_DELAY,
        };
        time + fault_rates.lag(rng)
    }

    pub(crate) fn perform(
        &mut self,
        now: Time,
        task: ControllerTask,
        fault_rates: &FaultRates,
        rng: &mut Rng,
    ) {
        match task {
            ControllerTask::Reconcile(name) => self.reconcile(now, name),
            ControllerTask::Admit(uid) if rng.f64() < fault_rates.bad_kubelets => {
                self.update_pod(uid, |pod| (pod.phase, pod.was_rejected) = (Phase::Failed, true));
            }
            ControllerTask::Admit(uid) => self.start(now, uid),
            ControllerTask::Succeed(uid) => self.end_pod(uid, Phase::Succeeded),
            ControllerTask::Stop(uid) => {
                // A kubelet reports the end first, but a forced deletion does not wait for that.
                if rng.bool() {
                    self.end_pod(uid, Phase::Failed);
                }
                self.remove_pod(uid);
            }
            ControllerTask::Collect(node) if self.has_node(&node) => {}
            ControllerTask::Collect(node) => {
                self.uids(|pod| pod.is_on(&node)).into_iter().for_each(|uid| self.remove_pod(uid));
            }
        }
    }

    fn start(&mut self, now: Time, uid: u64) {
        let Some(pod) = self.live(uid).filter(|pod| pod.takes_room()) else { return };
        let orphaned = pod.node.clone().filter(|node| !self.has_node(node)).map(ControllerTask::Collect);
        let end = pod.workload().runtime.map(|_| ControllerTask::Succeed(uid));
        self.controller_tasks.extend(orphaned.into_iter().chain(end));
        self.update_pod(uid, |pod| (pod.phase, pod.started) = (Phase::Running, Some(now)));
    }

    /// Takes one step toward what the workload asks for, so that a gang's pods appear one by one.
    fn reconcile(&mut self, now: Time, name: Text) {
        let Some(owner) = self.owners.get(&name).cloned() else { return };
        let (controller, replicas) = (owner.workload.controller, owner.workload.replicas);
        let its_pods = || self.pods().filter(|pod| pod.owner.uid == owner.uid);
        let has_done = |pod: &Pod| controller == Controller::Job && pod.phase == Phase::Succeeded;
        let is_litter = |pod: &&Pod| controller != Controller::Job && pod.is_finished();
        let litter = its_pods().find(is_litter).map(|pod| pod.uid);
        if let Some(litter) = litter {
            return self.remove_pod(litter);
        }
        let missing = if controller == Controller::StatefulSet {
            (0..replicas).map(|index| format!("{name}-{index}")).find(|name| self.pod_named(name).is_none())
        } else {
            let counted =
                its_pods().filter(|pod| !pod.is_terminating() && (!pod.is_finished() || has_done(pod)));
            (counted.count() < replicas as usize).then(|| format!("{name}-{}", self.serial + 1))
        };
        if let Some(missing) = missing {
            self.create_pod(now, &owner, missing.into());
            self.controller_tasks.push(ControllerTask::Reconcile(name));
        }
    }
}
