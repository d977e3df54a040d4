//! What health and metrics see of the shim.

use bayplan_shim::{Health, Mode};
use bayplan_web::{Conflicts, Link, RequestCount, Role, WatchHealth};

#[derive(Debug)]
pub(super) struct ShimLink {
    pub(super) mode: Mode,
    pub(super) health: Health,
}

impl Link for ShimLink {
    fn role(&self) -> Role {
        match self.mode {
            Mode::Shadow => Role::Shadow,
            _ if self.health.may_write() => Role::Leader,
            _ => Role::Standby,
        }
    }

    fn lease(&self) -> Option<String> {
        if let Mode::Elected(lease) = &self.mode { Some(lease.name.clone()) } else { None }
    }

    fn leader(&self) -> Option<String> {
        self.health.leader()
    }

    fn watches(&self) -> Vec<WatchHealth> {
        let watches = self.health.watches().into_iter();
        watches
            .map(|(resource, health)| {
                let mut watch = WatchHealth::new(resource, health.last_heard, health.is_stale);
                watch.is_failing = health.is_failing;
                watch
            })
            .collect()
    }

    fn conflicts(&self) -> Conflicts {
        let (seen, mut conflicts) = (self.health.conflicts(), Conflicts::default());
        (conflicts.is_standing_by, conflicts.foreign_binds) = (seen.is_standing_by, seen.foreign_binds);
        (conflicts.overfilled_nodes, conflicts.overfills) = (seen.overfilled_nodes, seen.overfills);
        conflicts
    }

    fn requests(&self) -> Vec<RequestCount> {
        let requests = self.health.requests().into_iter();
        requests.map(|(method, code, count)| RequestCount::new(method, code, count)).collect()
    }
}
