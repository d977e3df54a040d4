//! Which unknown keys are mistakes. Most are real fields that scheduling does not read, so doubt lets a key pass.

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

/// A key of a map that is being read as a struct.
#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    pub(super) text: &'a str,
    /// The struct's name.
    pub(super) owner: &'static str,
    /// The struct's fields.
    pub(super) known: &'static [&'static str],
}

impl Key<'_> {
    /// What to do about it, if it is a mistake.
    pub(super) fn advice(self) -> Option<String> {
        if self.known.contains(&self.text) {
            None
        } else if let Some(home) = self.home() {
            Some(format!("is not a field here; move it to {home}"))
        } else {
            self.near_miss().map(|field| format!("is not a field; did you mean {field:?}?"))
        }
    }

    fn home(self) -> Option<&'static str> {
        match (self.owner, self.text) {
            ("Container" | "Pod", key) if PLACEMENT.contains(&key) => {
                Some("the pod's spec, beside containers")
            }
            ("Workload" | "WorkloadSpec", key) if PLACEMENT.contains(&key) => Some("spec.template.spec"),
            ("Container", "requests" | "limits") => Some("the container's resources"),
            ("PodSpec", "nodeAffinity" | "podAffinity" | "podAntiAffinity") => Some("the pod's affinity"),
            ("Queue", key) if SHARE.contains(&key) => Some("spec"),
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
            ("Guarantee", _) if self.near_miss().is_none() => Some("spec.guarantee.resource"),
            _ => None,
        }
    }

    fn near_miss(self) -> Option<&'static str> {
        let length = letters(self.text).count();
        let distance = |field: &str| {
            // Short names are close to one another by chance.
            let allowed = match field.len() {
                ..4 => 0,
                4..12 => 1,
                _ => 2,
            };
            // Most pairs are told apart here, without the cost of an edit distance.
            let is_far = length.abs_diff(field.len()) > allowed
                || (alphabet(self.text) ^ alphabet(field)).count_ones() as usize > 2 * allowed;
            let spelt = |name| letters(name).collect::<Vec<_>>();
            (!is_far)
                .then(|| strsim::generic_damerau_levenshtein(&spelt(self.text), &spelt(field)))
                .filter(|edits| *edits <= allowed)
        };
        self.known.iter().filter_map(|&field| Some((distance(field)?, field))).min().map(|(_, field)| field)
    }
}

/// A name without its case and separators.
fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !matches!(byte, b'_' | b'-')).map(|byte| byte.to_ascii_lowercase())
}

/// The set of a name's letters. An edit changes at most two of its bits.
fn alphabet(name: &str) -> u32 {
    letters(name).fold(0, |set, letter| set | 1 << (letter % 32))
}
