//! The order in which the domains for one group are tried.

use bayplan_framework::snapshot::NodeSet;

use super::groups::Group;
use super::levels::{domains_at, split};
use super::room::Room;
use crate::api::Level;
use crate::decide::decision::Findings;
use crate::state::{Domain, State, Txn};

/// So many domains of one level are tried before the next level is.
const TRIES_PER_LEVEL: usize = 8;

/// A domain to try for a group.
#[derive(Default)]
pub(super) struct Attempt<'a> {
    pub(super) domain: Domain,
    /// The levels within it, from the narrowest.
    pub(super) levels: &'a [Level],
    /// Whether it is only preferred, so that a wider one follows.
    pub(super) is_preferred: bool,
}

impl<'a> Attempt<'a> {
    fn allowed(domain: Domain, levels: &'a [Level]) -> Self {
        Self { domain, levels, is_preferred: false }
    }
}

/// The domains of one level: the best of those that have room for all that is wanted, and then the roomiest.
struct Ranked {
    domains: Vec<NodeSet>,
    /// How many have room for the members beyond the minimum too.
    roomy: usize,
    /// How many have room for the group.
    fitting: usize,
}

/// From the narrowest of the `inner` levels to the required one. If no required domain has room, the roomiest is tried
/// all the same, so that the plugins say what it lacks. `nodes` are those that are `within`. If it
/// `needs_spare_room`, a required domain has to have room for its later members too.
pub(super) fn domains_to_try<'a>(
    txn: &mut Txn<'_>,
    group: &Group,
    (within, nodes): (&Domain, &NodeSet),
    inner: &'a [Level],
    needs_spare_room: bool,
    findings: &mut Findings,
) -> Vec<Attempt<'a>> {
    let required = group.topology().required.as_ref();
    let outer = required
        .map_or_else(|| vec![nodes.clone()], |level| domains_at(txn, nodes, level, group.anchor(), findings));
    if inner.is_empty() && outer.len() <= 1 && !needs_spare_room {
        let only =
            required.map_or_else(|| within.clone(), |_| Some(outer.into_iter().next().unwrap_or_default()));
        return vec![Attempt::allowed(only, inner)];
    }
    let room = Room::for_member(txn, group.lead(), within);
    let (mut attempts, mut cramped) = (Vec::new(), Vec::new());
    for (depth, level) in inner.iter().enumerate() {
        let domains =
            outer.iter().flat_map(|outer| domains_at(txn, outer, level, group.anchor(), findings)).collect();
        let Ranked { mut domains, roomy, fitting } =
            rank(txn, group, &room, domains, &inner[..depth], findings);
        let attempt = |nodes| Attempt { domain: Some(nodes), levels: &inner[..depth], is_preferred: true };
        cramped.extend(domains.drain(roomy..).take(fitting - roomy).take(1).map(attempt));
        attempts.extend(thinned_out(domains).map(attempt));
    }
    if required.is_some() {
        let Ranked { mut domains, roomy, fitting } = rank(txn, group, &room, outer, inner, findings);
        domains.truncate(if needs_spare_room { roomy } else { fitting.max(1) });
        domains.extend(domains.is_empty().then(NodeSet::new));
        attempts.extend(domains.into_iter().map(|nodes| Attempt::allowed(Some(nodes), inner)));
    } else {
        // A domain that holds the minimum alone is still better than none.
        attempts.extend(cramped.into_iter().chain([Attempt::allowed(within.clone(), inner)]));
    }
    attempts
}

/// For members that are drawn to one another at some level, the first placed picks the domain for all. These are the
/// domains that would have room for them.
pub(super) fn domains_to_gather_in(
    txn: &mut Txn<'_>,
    group: &Group,
    nodes: &NodeSet,
    level: &Level,
    findings: &mut Findings,
) -> Vec<Domain> {
    let (room, domains) =
        (Room::for_member(txn, group.lead(), &None), domains_at(txn, nodes, level, group.anchor(), findings));
    let Ranked { mut domains, fitting, .. } = rank(txn, group, &room, domains, &[], findings);
    domains.truncate(fitting);
    thinned_out(domains).map(Some).collect()
}

/// The best is the one in which the group takes the fewest of the narrowest domains, and then the tightest, which keeps
/// large ones free for large gangs.
fn rank(
    state: &State,
    group: &Group,
    room: &Room,
    domains: Vec<NodeSet>,
    inner: &[Level],
    findings: &mut Findings,
) -> Ranked {
    let (run, wanted) = (group.first_run(state), group.wanted(state));
    let measure = |nodes: NodeSet| {
        let copies = room.copies(state, run, &nodes, findings);
        let is_roomy = copies >= wanted + group.others_to_come_in(&nodes);
        let span = inner.first().filter(|_| is_roomy).map_or(0, |narrowest| {
            let within = split(state, &nodes, narrowest, findings);
            let within = within.iter().map(|nodes| room.copies(state, run, nodes, findings));
            fewest_for(within.collect(), run.len()).unwrap_or(usize::MAX)
        });
        // Room that no whole group fills counts too. Of those that are too small, the one that comes closest tells most.
        let slots = room.slots(state, &nodes);
        let fit = if copies < wanted { (usize::MAX - slots, !room.is_near(&nodes)) } else { (slots, false) };
        ((!is_roomy, copies < run.len(), span, copies.abs_diff(wanted), fit), nodes)
    };
    let mut measured: Vec<_> = domains.into_iter().map(measure).collect();
    measured.sort_by_key(|(key, ..)| *key);
    let roomy = measured.partition_point(|((is_cramped, ..), _)| !is_cramped);
    let fitting = measured.partition_point(|((_, is_too_small, ..), _)| !is_too_small);
    Ranked { domains: measured.into_iter().map(|(.., nodes)| nodes).collect(), roomy, fitting }
}

/// How few of some domains, which have room for so many each, take `count`.
pub(super) fn fewest_for(mut rooms: Vec<usize>, count: usize) -> Option<usize> {
    rooms.sort_unstable_by(|a, b| b.cmp(a));
    let mut sum = 0;
    let last = rooms.iter().position(|room| {
        sum += room;
        sum >= count
    });
    last.map(|last| last + 1)
}

/// Keeps the first domains and the last. Room is measured without the smaller members, so all the tightest may be too
/// tight.
fn thinned_out(mut domains: Vec<NodeSet>) -> impl Iterator<Item = NodeSet> {
    if domains.len() > TRIES_PER_LEVEL {
        domains.drain(TRIES_PER_LEVEL - 1..domains.len() - 1);
    }
    domains.into_iter()
}
