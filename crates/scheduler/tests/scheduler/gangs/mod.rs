//! Pods that start together or not at all.

mod arrangements;
mod declared;
mod exhaustive;
mod faults;
mod nested;
mod parts;
mod properties;
mod ranks;
mod runs;
mod starting;
mod task_groups;
mod topology;

use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::testing::{node, pod};
use bayplan_scheduler::{Channel, Event, GangKey, GangKind, GangSpec, Membership, Part, Settings};

use crate::harness::{TestCluster, profile, queues, settings};

const CPU: &str = "cpu=1";

/// Each node has room for one pod of [`CPU`].
fn new_cluster(nodes: usize, settings: Settings) -> TestCluster {
    TestCluster::new(settings).with_nodes(nodes, CPU).holding_evictions()
}

/// No reservations, and no periodic retry: whatever starts must have been woken by an event.
fn plain() -> Settings {
    let mut settings = settings(profile());
    (settings.reservations.enabled, settings.sweep_after) = (false, Duration::MAX);
    settings
}

/// With a maximum on the queue that pods go to unless they name another.
fn limited(max: &str) -> Settings {
    let mut settings = plain();
    settings.partitions = queues(&[&format!("default: max {max}")]).partitions;
    settings
}

/// A member that states its gang's minimum. Its controller has the gang's name.
fn gang(name: &str, min_members: u32) -> Membership {
    with_roles(name, min_members, &[])
}

fn with_roles(name: &str, min_members: u32, roles: &[(&str, u32)]) -> Membership {
    let roles = roles.iter().map(|(role, least)| ((*role).into(), Part::new(*least)));
    let spec = GangSpec::from(Part::new(min_members).with_parts(roles));
    let mut member = Membership::new(GangKey::new("default", GangKind::Labels, name));
    (member.spec, member.controller) = (Some(Arc::new(spec)), Some(name.into()));
    member
}

fn in_role(member: &Membership, role: &str) -> Membership {
    let mut member = member.clone();
    member.role = Some(role.into());
    member
}
