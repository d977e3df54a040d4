//! Checks that each reclaim is justified by what its loop has been told.
//!
//! The loop's shares cannot be seen in the middle of a step. So this checks what follows from any right division: that
//! the victim's queue has more than its guarantee, and more for its weight than the claimant's.

use std::collections::BTreeSet;
use std::time::Duration;

use bayplan_scheduler::{Action, Eviction, EvictionCause};

use super::decisions::REPLACEMENT_GRACE;
use super::view::{View, number};
use super::writes::total;
use super::{CheckResult, Invariant, ensure};
use crate::cluster::{Node, Pod, Size};
use crate::environment::Environment;
use crate::policy::{FLAVOR_ZONE, Policy, Queue};
use crate::replica::ReplicaId;

/// Work takes the room that its victims have left within this time.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
const RESOURCES: [fn(Size) -> u32; 2] = [|size| size.cpu, |size| size.gpu];

/// What a loop knew during one step.
struct Step<'a> {
    environment: &'a Environment,
    view: &'a View,
    policy: &'a Policy,
    /// The pods that it has bound, or evicted for, in this step.
    favoured: Vec<&'a Pod>,
    victims: Vec<u64>,
    /// Whether it has made several decisions to evict, so that work may await the victims of another.
    has_several_plans: bool,
}

impl Environment {
    pub(super) fn check_reclaims(&self, replica: ReplicaId, actions: &[Action]) -> CheckResult {
        let evictions = actions
            .iter()
            .filter_map(|action| if let Action::Evict(eviction) = action { Some(eviction) } else { None });
        let favoured = actions.iter().filter_map(|action| match action {
            Action::Bind(binding) => Some(binding.pod()),
            Action::Evict(eviction) => eviction.preemptor.as_ref(),
            _ => None,
        });
        let view = &self.checker.views[&replica];
        let plans = evictions.clone().map(|eviction| eviction.preemptor.as_ref().map(|by| &by.uid));
        let step = Step {
            environment: self,
            view,
            policy: &view.policies[view.policies.len() - 1],
            favoured: favoured.map(|pod| self.cluster.last_of(number(&pod.uid))).collect(),
            victims: evictions.clone().map(|eviction| number(&eviction.victim.uid)).collect(),
            has_several_plans: plans.collect::<BTreeSet<_>>().len() > 1,
        };
        for Eviction { victim, node, preemptor, cause, message, .. } in evictions {
            // An eviction that has failed is sent again on its first grounds.
            if *cause == EvictionCause::Reclaim && !view.victims.contains(&number(&victim.uid)) {
                let pod = |uid| self.cluster.last_of(number(uid));
                let is_justified = preemptor.as_ref().is_some_and(|by| {
                    step.justifies(pod(&by.uid), pod(&victim.uid), self.cluster.last_node(node))
                });
                let others = &step.victims;
                ensure!(
                    is_justified,
                    Invariant::ReclaimIsJustified,
                    "{replica} evicts {victim}, among {others:?}: {message}"
                );
            }
        }
        Ok(())
    }
}

impl Step<'_> {
    fn justifies(&self, claimant: &Pod, victim: &Pod, victims_node: &Node) -> bool {
        let (asked, held) = (claimant.workload(), victim.workload());
        let [taking, giving] =
            [(asked, held), (held, asked)].map(|(one, other)| self.policy.side(one.queue, other.queue));
        let (Some(taker), Some(giver)) = (taking.first(), giving.first()) else { return false };
        let contested =
            || RESOURCES.into_iter().filter(|units| units(asked.size) > 0 && units(held.size) > 0);

        let is_in_flavor = |node: &Node| node.zone == FLAVOR_ZONE;
        // A victim elsewhere may go with its gang.
        let by_flavor = (is_in_flavor(victims_node) || held.gang.is_some())
            && taking.iter().any(|queue| {
                self.least_use(queue, is_in_flavor).cpu + asked.size.cpu
                    <= self.policy.guarantee_in_flavor(queue)
            });
        let by_guarantee = taking.iter().any(|queue| {
            self.least_use(queue, |_| true).cpu + asked.size.cpu <= self.policy.guarantee(queue)
        });
        // What the claimant's queue has on nodes that are of no use to the victim takes nothing from the victim's.
        let competes = |node: &Node| held.suits(node) && !self.is_told_apart(victims_node, node);
        let (least, most) = (self.least_use(taker, competes), self.most_use(giver));
        let by_weight = taker.weight.is_some_and(|weight| {
            contested().any(|units| units(most) * weight > units(least) * giver.weight.unwrap_or(0))
        });
        let is_beyond_limit = giving.iter().any(|queue| {
            let used = self.most_use(queue);
            queue.max.is_some_and(|max| contested().any(|units| units(used) > units(max)))
                || queue.max_in_flavor.is_some_and(|max| used.cpu > max)
        });
        let is_above_guarantees = giving.iter().all(|queue| {
            let guarantee = Size { cpu: self.policy.guarantee(queue), gpu: 0 };
            contested().any(|units| units(self.most_use(queue)) > units(guarantee))
        });
        let has_claim = by_guarantee || by_weight || (is_beyond_limit && taker.weight.is_some());
        !self.policy.protects(held.queue) && (by_flavor || (has_claim && is_above_guarantees))
    }

    /// Whether a waiting pod could use only one of the victim's node and `other`. A running pod wants only the kind of
    /// node that it is on, so the queues' shares of one kind say nothing of their shares of the other.
    fn is_told_apart(&self, node: &Node, other: &Node) -> bool {
        let cluster = &self.environment.cluster;
        let waiting =
            self.view.pods.iter().filter(|(_, seen)| seen.bound_since.is_none() && !seen.has_succeeded);
        waiting.map(|(uid, _)| cluster.last_of(*uid).workload()).any(|workload| {
            let could_use =
                |node: &Node| workload.suits(node) && (workload.size.gpu == 0 || node.size.gpu > 0);
            let fits = |node: &Node| workload.size.times_within(node.size, Size::default()) > 0;
            could_use(node) != could_use(other) || (could_use(node) && fits(node) != fits(other))
        })
    }

    /// What a queue surely goes on using on some nodes.
    fn least_use(&self, queue: &Queue, is_counted: impl Fn(&Node) -> bool) -> Size {
        let is_on_counted_node = |node: &str| {
            self.view.nodes.contains_key(node) && is_counted(self.environment.cluster.last_node(node))
        };
        total(self.pods_of(queue).filter(|pod| {
            self.view.bound_since(pod.uid).is_some()
                && pod.node.as_deref().is_some_and(is_on_counted_node)
                && !(self.view.victims.contains(&pod.uid) || self.victims.contains(&pod.uid))
        }))
    }

    /// What a queue may count as using: its pods on nodes, and those for which room may be kept.
    fn most_use(&self, queue: &Queue) -> Size {
        let Self { view, environment, .. } = self;
        let is_room_being_freed = self.has_several_plans
            || view.pods.iter().any(|(uid, seen)| seen.is_terminating || view.victims.contains(uid))
            || view.room_freed_at.is_some_and(|time| environment.now() <= time + LONGEST_BACKOFF);
        let may_have_room = |pod: &&Pod| {
            let is_with = |other: &Pod| other.uid == pod.uid || other.owner.shares_gang_with(&pod.owner);
            let mut placed = view
                .pods
                .keys()
                .filter(|uid| view.bound_since(**uid).is_some() || view.choices.contains_key(uid));
            is_room_being_freed
                || self.fits_in_free_room(pod)
                || self.favoured.iter().copied().any(is_with)
                || placed.any(|uid| is_with(environment.cluster.last_of(*uid)))
        };
        let lost = view.lost.iter().filter(|(_, time)| environment.now() <= *time + REPLACEMENT_GRACE);
        let lost = lost.map(|(uid, _)| environment.cluster.last_of(*uid));
        let replaced = lost.filter(|pod| pod.workload().gang.is_some() && queue.covers(pod.workload().queue));
        total(self.pods_of(queue).filter(may_have_room).chain(replaced))
    }

    /// Such a pod may have been started in this step, and taken back in place of an eviction.
    fn fits_in_free_room(&self, pod: &Pod) -> bool {
        let (cluster, workload) = (&self.environment.cluster, pod.workload());
        self.view.nodes.iter().filter(|(_, seen)| seen.is_open).any(|(name, _)| {
            let bound = self.view.pods.iter().filter(|(_, seen)| seen.bound_since.is_some());
            let there = bound.map(|(uid, _)| cluster.last_of(*uid)).filter(|other| other.is_on(name));
            let node = cluster.last_node(name);
            workload.suits(node) && workload.size.times_within(node.size, total(there)) > 0
        })
    }

    fn pods_of(&self, queue: &Queue) -> impl Iterator<Item = &Pod> {
        let live = self.view.pods.iter().filter(|(_, seen)| !seen.is_terminating && !seen.has_succeeded);
        live.map(|(uid, _)| self.environment.cluster.last_of(*uid))
            .filter(|pod| queue.covers(pod.workload().queue))
    }
}
