//! Assigns a gang's members group by group, in as few domains as it can, and with neighbouring ranks together.

use std::collections::BTreeSet;

use bayplan_framework::snapshot::{NodeSet, NodeView, PartitionId};

use super::groups::{Group, Run};
use super::levels::{inner_levels, split};
use super::ranking::{Attempt, domains_to_try, fewest_for};
use super::room::Room;
use crate::api::Level;
use crate::decide::decision::Findings;
use crate::decide::fit::{FitError, rule_out, try_orders};
use crate::state::{Domain, State, Txn, depends_on_other_pods};

/// What a member costs that is placed and then taken back. After the bound, only the last resort is tried.
const STEPS_PER_WASTED_MEMBER: usize = 100;

/// So many runs of a group are kept to few domains. Each costs a look at every node.
const MOST_RUNS_PACKED: usize = 8;

/// One search for a start. Each of its methods assigns all the members that it is given, or none.
pub(super) struct Start<'a> {
    partition_id: PartitionId,
    findings: &'a mut Findings,
    /// Whether the domain that is being tried is only preferred. That is no reason to leave a part's later members out.
    has_wider_choice: bool,
}

impl<'a> Start<'a> {
    pub(super) fn new(partition_id: PartitionId, findings: &'a mut Findings) -> Self {
        Self { partition_id, findings, has_wider_choice: false }
    }

    pub(super) fn findings(&mut self) -> &mut Findings {
        self.findings
    }

    pub(super) fn place_group(
        &mut self,
        txn: &mut Txn<'_>,
        group: &Group,
        within: &Domain,
    ) -> Result<(), FitError> {
        if group.topology().is_empty() {
            return self.pack(txn, group, within, &[]);
        }
        let (inner, nodes) = (inner_levels(txn, group.topology()), self.nodes(txn, within).clone());
        let needs_spare_room =
            self.has_wider_choice && group.has_spares() && group.topology().required.is_some();
        let mut attempts =
            domains_to_try(txn, group, (within, &nodes), &inner, needs_spare_room, self.findings);
        let last = attempts.pop().unwrap_or_default();
        for Attempt { domain, levels, is_preferred } in attempts {
            match self.with_wider_choice(is_preferred, |start| start.pack(txn, group, &domain, levels)) {
                Err(FitError::Nodes(_, placed)) if self.may_retry_after(placed) => {}
                Err(FitError::Nodes(..)) => break,
                outcome => return outcome,
            }
        }
        self.pack(txn, group, &last.domain, last.levels)
    }

    fn with_wider_choice<T>(&mut self, has_one: bool, attempt: impl FnOnce(&mut Self) -> T) -> T {
        let former = self.has_wider_choice;
        self.has_wider_choice |= has_one;
        let outcome = attempt(self);
        self.has_wider_choice = former;
        outcome
    }

    /// Places a group in a domain, and in few of the domains of the `levels` within that.
    fn pack(
        &mut self,
        txn: &mut Txn<'_>,
        group: &Group,
        domain: &Domain,
        levels: &[Level],
    ) -> Result<(), FitError> {
        if levels.is_empty() && group.groups().is_empty() {
            return try_orders(txn, group.own_members(), domain, self.findings);
        }
        rule_out(txn, group.all_members(), domain, self.findings)?;
        let runs = group.runs(txn);
        let outcome = self.place_runs(txn, group, &runs, domain, levels);
        let has_other_ways =
            runs.len() > 1 || depends_on_other_pods(&txn.pending()[group.lead()].pod().shape);
        if !has_other_ways || group.own_members().is_empty() || !matches!(outcome, Err(FitError::Nodes(..))) {
            return outcome;
        }
        // Its own members may need room that the groups have taken, or another arrangement among themselves.
        let groups: Vec<_> = runs.into_iter().filter(|run| matches!(run, Run::Groups(_))).collect();
        let mut trial = txn.checkpoint();
        let other = try_orders(&mut trial, group.own_members(), domain, self.findings)
            .and_then(|()| self.place_runs(&mut trial, group, &groups, domain, levels));
        match other {
            Ok(()) => trial.keep(),
            Err(FitError::Nodes(..)) if !groups.is_empty() => return outcome,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Later runs go near the earlier ones, and near the members that run.
    fn place_runs(
        &mut self,
        txn: &mut Txn<'_>,
        group: &Group,
        runs: &[Run<'_>],
        domain: &Domain,
        levels: &[Level],
    ) -> Result<(), FitError> {
        let (mut trial, mut placed) = (txn.checkpoint(), 0);
        for (number, run) in runs.iter().enumerate() {
            let outcome = if number < MOST_RUNS_PACKED {
                let used = trial
                    .assignments()
                    .filter_map(|assignment| trial.snapshot().node_named(&assignment.node));
                let near = used.map(NodeView::id).chain(group.anchor()).collect();
                self.spread(&mut trial, *run, domain, &levels_for(*run, levels), &near)
            } else {
                self.place_each(&mut trial, *run, domain)
            };
            outcome.map_err(|error| error.after(placed))?;
            placed += run.len() * run.members_in_each();
        }
        trial.keep();
        Ok(())
    }

    /// Divides a run among the domains of the widest of `levels`, and so on down. What fits in none goes anywhere.
    fn spread(
        &mut self,
        txn: &mut Txn<'_>,
        run: Run<'_>,
        domain: &Domain,
        levels: &[Level],
        near: &NodeSet,
    ) -> Result<(), FitError> {
        let Some((level, narrower)) = levels.split_last() else { return self.place_each(txn, run, domain) };
        let room = Room::for_member(txn, run.lead(), domain);
        let domains = split(txn, self.nodes(txn, domain), level, self.findings);
        let mut rooms: Vec<_> =
            domains.iter().map(|nodes| room.copies_with_spares(txn, run, nodes, self.findings)).collect();
        let slots: Vec<_> = domains.iter().map(|nodes| room.slots(txn, nodes)).collect();
        let shares_of =
            |rooms: &[usize], count| divide(rooms, &slots, count, |index| domains[index].intersects(near));
        // Even shares of several wide domains could take more of the narrow ones than is needed.
        if let shares @ [_, _, ..] = &shares_of(&rooms, run.len())[..]
            && !narrower.is_empty()
            && shares.iter().map(|(_, count)| count).sum::<usize>() == run.len()
        {
            let chosen = Some(shares.iter().flat_map(|(index, _)| domains[*index].iter()).collect());
            match self.with_wider_choice(true, |start| start.spread(txn, run, &chosen, narrower, near)) {
                Err(FitError::Nodes(_, placed)) => _ = self.may_retry_after(placed),
                outcome => return outcome,
            }
        }
        let (mut trial, mut rest) = (txn.checkpoint(), run);
        'dividing: loop {
            for (index, count) in shares_of(&rooms, rest.len()) {
                let ((next, later), within) = (rest.split_at(count), Some(domains[index].clone()));
                match self
                    .with_wider_choice(true, |start| start.spread(&mut trial, next, &within, narrower, near))
                {
                    Ok(()) => (rooms[index], rest) = (rooms[index] - count, later),
                    // The filters allow fewer than the resources do.
                    Err(FitError::Nodes(_, placed)) if self.may_retry_after(placed + 1) => {
                        rooms[index] = (placed / run.members_in_each()).min(count - 1);
                        continue 'dividing;
                    }
                    Err(FitError::Nodes(..)) => break,
                    Err(error) => return Err(error),
                }
            }
            break;
        }
        let placed = (run.len() - rest.len()) * run.members_in_each();
        self.place_each(&mut trial, rest, domain).map_err(|error| error.after(placed))?;
        trial.keep();
        Ok(())
    }

    fn place_each(&mut self, txn: &mut Txn<'_>, run: Run<'_>, domain: &Domain) -> Result<(), FitError> {
        match run {
            Run::Members([]) => Ok(()),
            Run::Members(members) => try_orders(txn, members, domain, self.findings),
            Run::Groups(groups) => {
                let mut trial = txn.checkpoint();
                for (number, group) in groups.iter().enumerate() {
                    self.place_group(&mut trial, group, domain)
                        .map_err(|error| error.after(number * run.members_in_each()))?;
                }
                trial.keep();
                Ok(())
            }
        }
    }

    fn may_retry_after(&mut self, placed: usize) -> bool {
        self.findings.spend(placed * STEPS_PER_WASTED_MEMBER)
    }

    fn nodes<'b>(&self, state: &'b State, domain: &'b Domain) -> &'b NodeSet {
        domain.as_ref().unwrap_or(state.snapshot().partition_nodes(self.partition_id))
    }
}

/// The levels over which a run is divided. A group that has an anchor has its domain already.
fn levels_for(run: Run<'_>, levels: &[Level]) -> Vec<Level> {
    let Run::Groups([group, ..]) = run else { return levels.to_vec() };
    if group.anchor().is_some() {
        return Vec::new();
    }
    let own = group.topology().required.as_ref().or(group.topology().preferred.first());
    own.filter(|own| run.len() > 1 && !levels.contains(own)).into_iter().chain(levels).cloned().collect()
}

/// How many of `count` go to which of the domains that have these `rooms`: to the fewest, as evenly as those allow,
/// and for each share to the tightest, by its room and then by its `slots`. One that `is_near` and takes them all goes
/// before any other. They come in the order of the domains, which has those of one wider domain together.
fn divide(
    rooms: &[usize],
    slots: &[usize],
    count: usize,
    is_near: impl Fn(usize) -> bool,
) -> Vec<(usize, usize)> {
    let usable = (0..rooms.len()).filter(|index| rooms[*index] > 0 && count > 0);
    let mut open: BTreeSet<_> = usable.map(|index| (rooms[index], slots[index], index)).collect();
    if let Some((.., index)) = open.range((count, 0, 0)..).find(|(.., index)| is_near(*index)) {
        return vec![(*index, count)];
    }
    let fewest = fewest_for(rooms.to_vec(), count).map_or(open.len(), |fewest| fewest.min(open.len()));
    let mut left = count;
    let share = |(number, (room, ..)): (usize, &(usize, usize, usize))| {
        let share = (left / (fewest - number)).min(*room);
        left -= share;
        share
    };
    let shares: Vec<_> = open.iter().skip(open.len() - fewest).enumerate().map(share).collect();
    let tightest = |share: usize| {
        let chosen @ (.., index) = *open.range((share, 0, 0)..).next()?;
        open.remove(&chosen);
        Some((index, share))
    };
    let mut shares: Vec<_> = shares.into_iter().rev().filter_map(tightest).collect();
    shares.sort_unstable();
    shares
}
