//! Finds the one thing that holds a pod, by asking in the order in which a decision does.

use bayplan_framework::engine::Judge;
use bayplan_framework::model::{Name, Uid};

use super::line::Rival;
use super::nodes::Examination;
use super::{Cause, Explanation, listed};
use crate::holds::{Holding, Purpose};
use crate::ledger::{Entry, Supposition};
use crate::line::Band;
use crate::record::{Phase, PodId};
use crate::work::{Placements, Retry, Setback, Work};
use crate::{Scheduler, WaitReason};

impl Scheduler {
    pub(super) fn explain_running(&mut self, uid: &Uid) -> Option<Explanation> {
        let bound = self.bound.get(uid)?;
        let verb = if bound.submission.pod.is_terminating() { "is leaving" } else { "runs on" };
        let message = format!("It {verb} node {}.", bound.node);
        let outline = self.outline(&bound.submission, &bound.entry, Cause::Running, message);
        Some(Explanation { node: Some(bound.node.clone()), ranking: self.rank_afresh(uid), ..outline })
    }

    pub(super) fn explain_stranger(&self, uid: &Uid) -> Option<Explanation> {
        let submission = self.strangers.get(uid)?;
        let own = listed(self.engine.profiles().iter().map(|profile| profile.name()));
        let named = &submission.pod.shape.scheduler_name;
        let message = format!("It asks for the scheduler {named:?}, and this one answers to {own}.");
        Some(self.outline(submission, &Entry::default(), Cause::OtherScheduler, message))
    }

    pub(super) fn explain_pending(&mut self, id: PodId) -> Explanation {
        let pending = &self.pending[id];
        let said = pending.last_report.as_ref();
        let outline = |cause, message| self.outline(&pending.submission, &pending.entry, cause, message);
        if let Phase::Assumed(assumed) = &pending.phase {
            let doing = said.map_or("is being bound there", |(_, message, _)| message);
            let message = format!("It has been given node {}, and {doing}.", assumed.node);
            return Explanation { node: Some(assumed.node.clone()), ..outline(Cause::Starting, message) };
        }
        if self.intake.pods.contains(&pending.pod().uid) {
            let message =
                "This scheduler does not decide now: it is a standby, or is still reading the cluster.";
            return outline(Cause::NotDeciding, message.to_owned());
        }
        let estimated_start = said.and_then(|(reason, ..)| self.estimated_start(pending, *reason));
        let mut answer = Explanation { estimated_start, ..outline(Cause::Placeable, String::new()) };
        let rivals = self.rivals_of(id);
        answer.ahead = rivals.iter().filter(|rival| rival.is_surely_ahead).count();
        match self.work_for(id) {
            Ok(work) => self.try_for(&mut answer, id, &work, &rivals),
            Err((reason, message)) => {
                answer.cause = match reason {
                    WaitReason::SchedulingGated => Cause::Gate,
                    WaitReason::QueueUnavailable => Cause::Queue,
                    WaitReason::WaitingForGang => Cause::Gang,
                    WaitReason::QuotaExceeded => Cause::Limit,
                    _ => Cause::Unsupported,
                };
                answer.message = sentence(&message);
            }
        }
        if answer.node.is_none() && !matches!(answer.cause, Cause::Evictions | Cause::Setback) {
            self.seek_remedies(&mut answer, id, rivals);
        }
        answer
    }

    /// The explanation of work whose turn it is, if it is about to start.
    pub(super) fn explain_turn(&mut self, id: PodId, work: Work) -> Option<Explanation> {
        let pending = &self.pending[id];
        let mut answer = self.outline(&pending.submission, &pending.entry, Cause::Placeable, String::new());
        self.rehearse_start(&mut answer, id, work).ok().map(|()| answer)
    }

    /// The work that a waiting pod would start as, or why it may not be tried.
    pub(super) fn work_for(&self, id: PodId) -> Result<Work, (WaitReason, Name)> {
        self.hindrance(id).map_or(Ok(()), |(reason, message, _)| Err((reason, message)))?;
        let forming = self.gangs.forming(&self.pending[id].submission);
        let work = match forming.map(|gang| self.muster(gang, None)).transpose()? {
            Some(members) if !members.is_empty() => self.together(id, members),
            _ => self.single(id),
        };
        work.ok_or_else(|| (WaitReason::QueueUnavailable, "no queue takes it".into()))
    }

    fn try_for(&mut self, answer: &mut Explanation, id: PodId, work: &Work, rivals: &[Rival]) {
        let outcome = self.rehearse_start(answer, id, work.clone());
        let is_limited = matches!(&outcome, Err(failed) if matches!(failed.1, Setback::Quota(_)));
        match (outcome, self.foremost(id).filter(|_| !is_limited)) {
            (_, Some(first)) => {
                let (path, first) = (self.ledger.queues[work.queue].path(), self.pending[first].pod());
                (answer.cause, answer.node) = (Cause::PlaceInLine, None);
                answer.message =
                    format!("Queue {path} starts work strictly in order, and {first} still waits.");
            }
            (Ok(()), None) => self.qualify(answer, id, work, rivals),
            (Err(failed), None) => self.account_for(answer, &failed.0, failed.1),
        }
        self.lower_holds(0);
    }

    /// If the work would start, says where. If not, the holds that it may pass are left lifted.
    fn rehearse_start(
        &mut self,
        answer: &mut Explanation,
        id: PodId,
        mut work: Work,
    ) -> Result<(), Box<(Work, Setback)>> {
        // The ranking below is then drawn from the same sample of nodes.
        let standpoint = self.engine.digress(&mut self.snapshot);
        let outcome = self.find_room(&mut work, &mut Retry::default());
        let spots = outcome.map(|(placements, _)| self.take_all_back(placements));
        self.engine.return_to(standpoint, &mut self.snapshot);
        let spots = spots.map_err(|setback| Box::new((work.clone(), setback)))?;
        answer.node = spots.iter().find(|(member, _)| *member == id).map(|(_, node)| node.clone());
        answer.message = if work.is_minimum && spots.len() > 1 {
            let mut nodes: Vec<_> = spots.iter().map(|(_, node)| node).collect();
            nodes.sort_unstable();
            nodes.dedup();
            format!("Its gang would start {} members together, on {}.", spots.len(), listed(nodes))
        } else {
            format!("It would go to node {}.", listed(spots.iter().map(|(_, node)| node)))
        };
        if spots.len() == 1 && self.topology_of(&work).is_none() {
            answer.ranking = self.start_cycle(id).map(|cycle| self.best_nodes(cycle)).unwrap_or_default();
        }
        self.lower_holds(0);
        Ok(())
    }

    /// Says what stands between work that would fit and its start.
    fn qualify(&self, answer: &mut Explanation, id: PodId, work: &Work, rivals: &[Rival]) {
        let pending = &self.pending[id];
        let is_resting = pending.group().is_some_and(|group| !matches!(self.line.band(group), Band::Active));
        let had_setback = (pending.setbacks > 0 || work.asks_extenders) && is_resting;
        let awake = rivals.iter().filter(|rival| rival.is_awake).count();
        if let Some((_, said, _)) = pending.last_report.as_ref().filter(|_| had_setback) {
            (answer.cause, answer.node) = (Cause::Setback, None);
            answer.message =
                format!("A node passes the filters, but its last attempt failed: {}", sentence(said));
        } else if work.asks_extenders {
            (answer.cause, answer.node) = (Cause::PlaceInLine, None);
            "A node passes the filters, and the extenders are yet to have their say."
                .clone_into(&mut answer.message);
        } else if awake > 0 {
            answer.cause = Cause::PlaceInLine;
            answer.message =
                format!("{awake} pod(s) may be tried before it. As things stand: {}", answer.message);
        }
    }

    fn account_for(&mut self, answer: &mut Explanation, work: &Work, setback: Setback) {
        let head = &self.pending[work.head];
        let is_making_room = head.pod().nominated_node.is_some()
            || self.holds.of(head).is_some_and(|holding| matches!(holding.purpose, Purpose::Claim(..)));
        let is_holder = head.holding.is_some();
        let mut examination = None;
        (answer.cause, answer.message) = match setback {
            Setback::Quota(_) => {
                let ask = self.ask_of(work).unwrap_or_default();
                let Some(breach) = self.ledger.breach(&ask) else { return };
                answer.limit = Some(breach.standing());
                let message = sentence(&breach.to_string());
                examination = self.examine_without_limits(work);
                (Cause::Limit, message)
            }
            Setback::Nodes(failed, placed) => {
                let shortage = self.shortage_of_gang(work, placed).unwrap_or_default();
                let hint = self.hint_of_other_partition(work, &failed.0, &failed.1).unwrap_or_default();
                let message = [failed.1.message(), &shortage, &hint].concat();
                examination = self.examine(work, failed.0, placed);
                self.holder_in_the_way(work, examination.as_ref())
                    .map_or((Cause::Nodes, message), |message| (Cause::HeldRoom, message))
            }
            Setback::Refused(rejection) => (Cause::Setback, rejection.message().to_owned()),
            Setback::Fault(fault) => (Cause::Setback, sentence(&fault.to_string())),
        };
        if let Some(examination) = &examination {
            answer.filters = examination.counts();
            answer.nearest_miss = examination.misses.first().cloned();
        }
        if is_making_room {
            answer.cause = Cause::Evictions;
            answer.message =
                format!("Other pods are leaving to make room for it. Until then: {}", answer.message);
        } else if answer.cause != Cause::Setback {
            answer.message.push_str(if is_holder { " Room is held for it as it frees up." } else { "" });
            answer.preemption = if examination.is_some_and(|own| own.is_hopeless) {
                vec!["No node would take it even if it were empty.".to_owned()]
            } else {
                self.eviction_prospects(work, &mut Retry::default())
            };
        }
    }

    /// What the filters would say of work that a limit holds, if they would hold it too.
    fn examine_without_limits(&mut self, work: &Work) -> Option<Examination> {
        let waivers = self.waivers_for(work, &<_>::default());
        self.ledger.supposition = Some(Supposition::new(waivers, <_>::default()));
        let examination = self.examine_afresh(work, &mut Retry::default());
        self.ledger.supposition = None;
        examination
    }

    /// Says for whom the room is held without which the work would start.
    fn holder_in_the_way(&mut self, work: &Work, examination: Option<&Examination>) -> Option<String> {
        let mut rulings = examination.into_iter().flat_map(|own| &own.rulings);
        if let Some(ruling) = rulings.find(|own| own.judge == Judge::Nominees && !work.is_minimum) {
            let node = self.snapshot.nodes_in(&ruling.rejected).next()?;
            let nominees = listed(self.snapshot.nominees(&node.name));
            return Some(format!(
                "It would fit on {}, but that is kept for {nominees}, which preempted there.",
                node.name
            ));
        }
        let is_other = |id: &_| !work.holdings.contains(id) && !work.passed.contains(id);
        let others: Vec<_> = self.holds.iter().map(|(id, _)| id).filter(is_other).collect();
        if others.is_empty() {
            return None;
        }
        let (mark, mut alone) = (self.holds.mark(), work.clone());
        for id in &others {
            self.lift_holding(*id, |_, _| true);
        }
        alone.passed.extend(&others);
        let placements: Option<Placements> = self.try_start(&alone, &mut Retry::default()).ok();
        let spots = placements.map(|placements| self.take_all_back(placements));
        self.lower_holds(mark);
        let nodes: foldhash::HashSet<_> = spots?.into_iter().map(|(_, node)| node).collect();
        let held = || others.iter().filter_map(|id| self.holds.get(*id)).flat_map(Holding::spots);
        let is_in_the_way = |(_, node): &(_, Option<&Name>)| node.is_some_and(|node| nodes.contains(node));
        // A hold on another node may repel it too.
        let (holder, node) =
            held().find(is_in_the_way).or_else(|| held().find(|(_, node)| node.is_some()))?;
        let holder = &self.pending[holder].submission;
        let holder = holder
            .gang
            .as_ref()
            .map_or_else(|| format!("pod {}", holder.pod), |own| format!("gang {}", own.gang));
        Some(format!("It would fit, but the room on {} is held for {holder}.", node?))
    }
}

/// With a capital and a full stop.
fn sentence(clause: &str) -> String {
    let mut letters = clause.trim_end_matches('.').chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}
