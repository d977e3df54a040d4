//! Checks each of a loop's decisions against what that loop has been told.

use std::time::Duration;

use bayplan_framework::model::{Name, Pod};
use bayplan_scheduler::{Action, Eviction, EvictionCause, WaitReason};

use super::view::{Choice, Seen, number};
use super::{CheckResult, Invariant, ensure};
use crate::cluster::{self, Gang};
use crate::environment::Environment;
use crate::replica::ReplicaId;
use crate::timeline::Time;

pub(super) const REPLACEMENT_GRACE: Duration = Duration::from_secs(30);

impl Environment {
    /// A loop has come out of one step with `actions`.
    pub(crate) fn observe_actions(&mut self, replica: ReplicaId, actions: &[Action]) -> CheckResult {
        let (mut started, mut evicted) = (Vec::new(), Vec::new());
        self.check_reclaims(replica, actions)?;
        self.check_moves(replica, actions)?;
        for action in actions {
            match action {
                Action::Bind(binding) => {
                    let (pod, node) = (binding.pod(), binding.node());
                    self.note(replica, format_args!("  -> bind {}#{} to {node}", pod.name, pod.uid));
                    if !self.checker.view(replica).choices.contains_key(&number(&pod.uid)) {
                        started.push(number(&pod.uid));
                    }
                    self.check_choice(replica, number(&pod.uid), node)?;
                }
                Action::Evict(eviction) => {
                    evicted.push(number(&eviction.victim.uid));
                    self.check_eviction(replica, eviction)?;
                }
                Action::Scheduled { pod, node, .. } => self.check_announcement(replica, pod, node)?,
                Action::Report(report) => {
                    let (pod, reason, message) = (&report.pod, report.reason, &report.message);
                    self.note(
                        replica,
                        format_args!("  -> {}#{} waits, {reason:?}: {message}", pod.name, pod.uid),
                    );
                    // A refusal by its queue needs no nodes, and so does not wait for them.
                    if reason == WaitReason::Unschedulable {
                        self.check_view_is_current(replica)?;
                    }
                }
                Action::Warn(warning) => self.note(replica, format_args!("  -> warning: {warning}")),
                _ => {}
            }
        }
        started.iter().try_for_each(|pod| self.check_gang_start(replica, *pod))?;
        self.check_pairs(replica, &started)?;
        evicted.iter().try_for_each(|pod| self.check_gang_remnant(replica, *pod, &evicted))
    }

    fn check_choice(&mut self, replica: ReplicaId, uid: u64, node: &Name) -> CheckResult {
        self.check_view_is_current(replica)?;
        let (view, pod) = (self.checker.view(replica), self.cluster.last_of(uid));
        ensure!(view.bound_since(uid).is_none(), Invariant::BoundOnce, "{replica} knows that {pod} is bound");
        if view.choice(uid, node).is_some() {
            return Ok(());
        }
        let (workload, policy) = (pod.workload(), view.policies.len() - 1);
        let is_open = view.nodes.get(node).is_some_and(|seen| seen.is_open)
            && workload.suits(self.cluster.last_node(node));
        ensure!(is_open, Invariant::PlaceIsOpen, "{replica} knows that {node} is closed to {pod}");
        let is_admitted = view.policies[policy].admits(workload.queue);
        ensure!(is_admitted, Invariant::PlaceIsOpen, "{replica} knows that the queue of {pod} is closed");
        view.choices.entry(uid).or_default().push(Choice { node: node.clone(), moment: view.moment, policy });
        Ok(())
    }

    fn check_eviction(&mut self, replica: ReplicaId, eviction: &Eviction) -> CheckResult {
        let Eviction { victim, preemptor, cause, message, .. } = eviction;
        self.note(replica, format_args!("  -> evict {}#{}, {cause:?}: {message}", victim.name, victim.uid));
        self.count(match cause {
            EvictionCause::Priority => "evictions by priority",
            EvictionCause::Reclaim => "evictions by reclaim",
            EvictionCause::Move => "moves",
            _ => "evictions for other causes",
        });
        self.check_view_is_current(replica)?;
        self.checker.view(replica).victims.insert(number(&victim.uid));
        let is_lower = preemptor.as_ref().is_some_and(|by| victim.shape.priority < by.shape.priority);
        ensure!(
            is_lower || *cause != EvictionCause::Priority,
            Invariant::VictimsAreLower,
            "{victim}: {message}"
        );
        Ok(())
    }

    fn check_announcement(&mut self, replica: ReplicaId, pod: &Pod, node: &Name) -> CheckResult {
        let pod = self.cluster.last_of(number(&pod.uid));
        ensure!(pod.is_on(node), Invariant::BoundOnce, "{replica} announces {pod:#} as bound to {node}");
        let is_news = self.checker.view(replica).announced.insert(pod.uid);
        ensure!(is_news, Invariant::BoundOnce, "{replica} announces the bind of {pod} twice");
        Ok(())
    }

    fn check_gang_start(&self, replica: ReplicaId, uid: u64) -> CheckResult {
        let (view, pod) = (&self.checker.views[&replica], self.cluster.last_of(uid));
        let Some(gang) = pod.workload().gang else { return Ok(()) };
        let has_place = |(uid, seen): &(u64, Seen)| {
            seen.has_succeeded || seen.bound_since.is_some() || view.choices.contains_key(uid)
        };
        // While others run, a lost member's room is held for its replacement.
        let runs = self
            .members(replica, |other| pod.owner.shares_gang_with(&other.owner))
            .any(|member| member.0 != uid && !member.1.has_succeeded && has_place(&member));
        let is_held = |(lost, time): &&(u64, Time)| {
            runs && self.now() <= *time + REPLACEMENT_GRACE
                && pod.shares_minimum_with(self.cluster.last_of(*lost))
        };
        let held = view.lost.iter().filter(is_held).count();
        let (placed, minimum) =
            (self.gang_members(replica, uid).filter(has_place).count() + held, gang.minimum());
        ensure!(
            placed >= minimum as usize,
            Invariant::GangsAreWhole,
            "{replica} starts {pod} with {placed} of the {minimum} members that it needs"
        );
        Ok(())
    }

    fn check_gang_remnant(&self, replica: ReplicaId, uid: u64, evicted: &[u64]) -> CheckResult {
        let (view, pod) = (&self.checker.views[&replica], self.cluster.last_of(uid));
        let is_declared =
            |gang: &Gang| matches!(gang, Gang::Annotated(_)) || view.groups.contains(&*pod.workload().name);
        let Some(gang) = pod.workload().gang.filter(is_declared) else { return Ok(()) };
        let left: Vec<_> = self
            .gang_members(replica, uid)
            .filter(|(uid, seen)| !seen.has_succeeded && !evicted.contains(uid))
            .collect();
        let runs_on =
            left.iter().any(|(uid, seen)| seen.bound_since.is_some() && !view.victims.contains(uid));
        let (left, minimum) = (left.len(), gang.minimum());
        ensure!(
            !runs_on || left >= minimum as usize,
            Invariant::GangsAreWhole,
            "{replica} evicts {pod}, and leaves {left} of the {minimum} members that its gang needs"
        );
        Ok(())
    }

    /// The members of a pod's gang or subgroup that a loop knows of, and does not know to be leaving.
    fn gang_members(&self, replica: ReplicaId, uid: u64) -> impl Iterator<Item = (u64, Seen)> {
        let pod = self.cluster.last_of(uid);
        self.members(replica, |other| pod.shares_minimum_with(other))
    }

    fn members(
        &self,
        replica: ReplicaId,
        is_member: impl Fn(&cluster::Pod) -> bool,
    ) -> impl Iterator<Item = (u64, Seen)> {
        let known = self.checker.views[&replica].pods.iter().map(|(uid, seen)| (*uid, *seen));
        known.filter(move |(uid, seen)| !seen.is_terminating && is_member(self.cluster.last_of(*uid)))
    }
}
