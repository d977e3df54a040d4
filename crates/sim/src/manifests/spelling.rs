//! Which unknown keys are mistakes. Most are real fields that scheduling does not read, so doubt lets a key pass.

use bayplan_kubernetes::wire::tree::Key;

/// The fields of a pod's spec that steer it, and that no container, template or workload's spec has.
const PLACEMENT: &[&str] = &[
    "affinity",
    "nodeName",
    "nodeSelector",
    "priorityClassName",
    "runtimeClassName",
    "schedulerName",
    "schedulingGates",
    "tolerations",
    "topologySpreadConstraints",
];

/// The fields of a Volcano queue's spec that are read.
const SHARE: &[&str] =
    &["affinity", "capability", "deserved", "guarantee", "parent", "priority", "reclaimable", "weight"];

/// What to do about a key, if it is a mistake.
pub(super) fn advice(key: Key<'_>) -> Option<String> {
    if key.known.contains(&key.text) {
        None
    } else if let Some(home) = home(key) {
        Some(format!("is not a field here; move it to {home}"))
    } else {
        near_miss(key).map(|field| format!("is not a field; did you mean {field:?}?"))
    }
}

fn home(key: Key<'_>) -> Option<&'static str> {
    match (key.owner, key.text) {
        ("Container" | "Pod", text) if PLACEMENT.contains(&text) => Some("the pod's spec, beside containers"),
        ("Workload" | "WorkloadSpec", text) if PLACEMENT.contains(&text) => Some("spec.template.spec"),
        ("Container", "requests" | "limits") => Some("the container's resources"),
        ("PodSpec", "nodeAffinity" | "podAffinity" | "podAntiAffinity") => Some("the pod's affinity"),
        ("Queue", text) if SHARE.contains(&text) => Some("spec"),
        ("VolcanoPodGroup" | "CoschedulingPodGroup", "minMember" | "minResources")
        | (
            "VolcanoPodGroup",
            "minTaskMember" | "queue" | "priorityClassName" | "networkTopology" | "subGroupPolicy",
        )
        | ("KaiPodGroup", "minMember" | "minSubGroup" | "subGroups" | "topologyConstraint" | "queue")
        | ("HyperNode", "tier" | "tierName" | "members")
        | (
            "NativePodGroup" | "CompositePodGroup",
            "schedulingPolicy" | "schedulingConstraints" | "disruptionMode" | "priorityClassName",
        ) => Some("spec"),
        ("NativeGroupSpec" | "SchedulingPolicy", "minCount") => Some("spec.schedulingPolicy.gang"),
        ("Guarantee", _) if near_miss(key).is_none() => Some("spec.guarantee.resource"),
        _ => None,
    }
}

fn near_miss(key: Key<'_>) -> Option<&'static str> {
    let length = letters(key.text).count();
    let distance = |field: &str| {
        // Short names are close to one another by chance.
        let allowed = match field.len() {
            ..4 => 0,
            4..12 => 1,
            _ => 2,
        };
        // Most pairs are told apart here, without the cost of an edit distance.
        let is_far = length.abs_diff(field.len()) > allowed
            || (alphabet(key.text) ^ alphabet(field)).count_ones() as usize > 2 * allowed;
        let spelt = |name| letters(name).collect::<Vec<_>>();
        (!is_far)
            .then(|| strsim::generic_damerau_levenshtein(&spelt(key.text), &spelt(field)))
            .filter(|edits| *edits <= allowed)
    };
    key.known.iter().filter_map(|&field| Some((distance(field)?, field))).min().map(|(_, field)| field)
}

/// A name without its case and separators.
fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !matches!(byte, b'_' | b'-')).map(|byte| byte.to_ascii_lowercase())
}

/// The set of a name's letters. An edit changes at most two of its bits.
fn alphabet(name: &str) -> u32 {
    letters(name).fold(0, |set, letter| set | 1 << (letter % 32))
}
