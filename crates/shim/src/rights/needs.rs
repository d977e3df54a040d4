//! The rights that a configuration needs, and what does not work without each. A watch that can be done without reports
//! its own.

use std::fmt;

use crate::config_map::Address;
use crate::{Duties, LeaseName};

const VOLCANO_GROUP: &str = "scheduling.volcano.sh";
const DEVICES_GROUP: &str = "resource.k8s.io";
/// Either will do.
const CHANGE: &[&str] = &["patch", "update"];

/// In which clusters a right is needed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Condition {
    Always,
    /// Those that serve its resource.
    Served,
    /// Those that serve it with a status subresource or, if false, without one.
    HasStatus(bool),
}

/// Any one of `verbs`, in any one of `groups`. It displays as in "the right to …".
#[derive(Clone, Debug)]
pub(super) struct Need {
    pub(super) verbs: &'static [&'static str],
    pub(super) groups: Vec<&'static str>,
    pub(super) resource: &'static str,
    pub(super) subresource: Option<&'static str>,
    pub(super) namespace: Option<String>,
    pub(super) name: Option<String>,
    pub(super) condition: Condition,
    /// What happens without it, as a clause for the log.
    pub(super) loss: &'static str,
}

impl Need {
    fn new(
        verbs: &'static [&'static str],
        group: &'static str,
        path: &'static str,
        loss: &'static str,
    ) -> Self {
        let (resource, subresource) =
            path.split_once('/').map_or((path, None), |(head, rest)| (head, Some(rest)));
        let (groups, condition) = (vec![group], Condition::Always);
        Self { verbs, groups, resource, subresource, namespace: None, name: None, condition, loss }
    }

    fn only_if(self, condition: Condition) -> Self {
        Self { condition, ..self }
    }

    fn on(self, namespace: &str, name: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), name: Some(name.to_owned()), ..self }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verbs.join(" or "), self.resource)?;
        if let Some(group) = self.groups.first().filter(|group| !group.is_empty()) {
            write!(f, ".{group}")?;
        }
        if let Some(subresource) = self.subresource {
            write!(f, "/{subresource}")?;
        }
        if let Some((namespace, name)) = self.namespace.as_ref().zip(self.name.as_ref()) {
            write!(f, " ({namespace}/{name})")?;
        }
        Ok(())
    }
}

pub(super) fn to_schedule(duties: &Duties) -> Vec<Need> {
    const NOTHING: &str = "nothing is scheduled";
    const NO_VOLUME: &str = "a pod whose claim waits for its first consumer does not start";
    const NO_DEVICES: &str = "a pod that claims devices does not start";
    const NO_EXTENDED: &str = "a pod whose extended resources a DeviceClass serves does not start";
    const NO_PHASE: &str = "groups stay Pending, and Volcano's controller creates no pods for their jobs";
    const NO_EXTENDERS: &str = "a pod that needs an extender does not start";

    let mut needs = vec![
        Need::new(&["list"], "", "pods", NOTHING),
        Need::new(&["watch"], "", "pods", NOTHING),
        Need::new(&["list"], "", "nodes", NOTHING),
        Need::new(&["watch"], "", "nodes", NOTHING),
        Need::new(&["create"], "", "pods/binding", "no pod is bound"),
        // It covers the finalizer of a Job's pod too.
        Need::new(
            CHANGE,
            "",
            "pods/status",
            "no pod says why it waits, autoscalers see none, and none is evicted",
        ),
        Need::new(&["delete"], "", "pods", "no pod is evicted"),
        Need {
            groups: vec!["events.k8s.io", ""],
            ..Need::new(&["create"], "", "events", "no event is recorded")
        },
        Need::new(CHANGE, "", "persistentvolumes", NO_VOLUME),
        Need::new(CHANGE, "", "persistentvolumeclaims", NO_VOLUME),
        Need::new(CHANGE, VOLCANO_GROUP, "podgroups", NO_PHASE).only_if(Condition::HasStatus(false)),
        Need::new(CHANGE, VOLCANO_GROUP, "podgroups/status", NO_PHASE).only_if(Condition::HasStatus(true)),
    ];
    let mut where_served = vec![
        Need::new(CHANGE, DEVICES_GROUP, "resourceclaims", NO_DEVICES),
        Need::new(CHANGE, DEVICES_GROUP, "resourceclaims/status", NO_DEVICES),
        Need::new(&["create"], DEVICES_GROUP, "resourceclaims", NO_EXTENDED),
        Need::new(
            CHANGE,
            DEVICES_GROUP,
            "resourceclaims/binding",
            "from Kubernetes 1.36 no device is allocated",
        ),
        Need::new(
            CHANGE,
            "scheduling.k8s.io",
            "podgroups/status",
            "those groups do not say whether they have started",
        ),
    ];
    if duties.replaces_volcano() {
        needs.push(Need::new(CHANGE, "", "pods", "a pod with Volcano's scheduling gate does not start"));
        where_served.extend([
            Need::new(
                &["create"],
                VOLCANO_GROUP,
                "queues",
                "the Queues root and default are not made if absent",
            ),
            Need::new(CHANGE, VOLCANO_GROUP, "queues/status", "Queues do not say what they have allocated"),
        ]);
    }
    if duties.has_extenders {
        needs.extend(["pods", "nodes"].map(|resource| Need::new(&["get"], "", resource, NO_EXTENDERS)));
    }
    needs.extend(where_served.into_iter().map(|need| need.only_if(Condition::Served)));
    needs
}

pub(super) fn to_hold(LeaseName { namespace, name }: &LeaseName) -> [Need; 3] {
    let need = |verbs, loss| Need::new(verbs, "coordination.k8s.io", "leases", loss).on(namespace, name);
    [
        need(&["get"], "this process never leads"),
        need(&["update"], "this process never leads"),
        need(&["create"], "this process does not lead unless that Lease exists"),
    ]
}

pub(super) fn to_store(Address { namespace, name }: &Address, loss: &'static str) -> [Need; 3] {
    let need = |verbs| Need::new(verbs, "", "configmaps", loss).on(namespace, name);
    // A POST is authorised before its object's name is known.
    [need(&["get"]), need(CHANGE), Need { name: None, ..need(&["create"]) }]
}

pub(super) fn to_review_tokens() -> [Need; 2] {
    const LOSS: &str = "the page, the REST API and the metrics refuse every token";
    [
        Need::new(&["create"], "authentication.k8s.io", "tokenreviews", LOSS),
        Need::new(&["create"], "authorization.k8s.io", "subjectaccessreviews", LOSS),
    ]
}
