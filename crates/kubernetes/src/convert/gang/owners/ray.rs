//! A `RayCluster` is a gang of its head and its fewest workers. So is the one that a `RayJob` makes, whose submitter
//! comes later and is in no gang.

use bayplan_scheduler::{Part, Parts};

use super::{Claim, Operated, Role};
use crate::convert::known_keys::{RAY_GROUP, RAY_NODE_TYPE, RAY_REPLICA};
use crate::wire::Meta;
use crate::wire::operators::{RayCluster, WorkerGroup};

/// No group's name has a space.
const HEAD: &str = "Ray head";

impl Operated for RayCluster {
    fn roles(&self) -> Vec<Role<'_>> {
        let spec = &self.spec;
        let workers =
            spec.worker_group_specs.iter().map(|group| workers(group, spec.enable_in_tree_autoscaling));
        [Role::new(HEAD, 1, &spec.head_group_spec.template)].into_iter().chain(workers).collect()
    }

    fn claim(pod: &Meta) -> Option<Claim> {
        let role = match RAY_NODE_TYPE.of(pod)? {
            "head" => HEAD,
            "worker" => RAY_GROUP.of(pod)?,
            _ => return None,
        };
        Claim::on_controller::<Self>(pod, role)
    }
}

fn workers(group: &WorkerGroup, is_autoscaled: bool) -> Role<'_> {
    // The API server stores an absent minimum as zero, which says something only where the size can change.
    let is_elastic = is_autoscaled || group.min_replicas > 0;
    let replicas = if is_elastic { group.min_replicas.min(group.desired()) } else { group.desired() };
    let mut role = Role::new(&group.group_name, replicas.saturating_mul(group.hosts()), &group.template);
    if group.hosts() > 1 {
        // None is required by name, since older operators do not say which pods make a replica.
        role.part.min_parts = Some(0);
        role.part.parts = Parts::ByLabels {
            keys: vec![RAY_REPLICA.name().into()],
            each: Box::new(Part::new(group.hosts())),
        };
    }
    role
}
