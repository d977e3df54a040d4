//! The plugins that kube-scheduler files name and that a registry may lack.

/// What becomes of such a plugin where it is not registered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfUnregistered {
    /// It is one of kube-scheduler's. A profile runs without it, with a warning.
    LeftOut,
    /// The loop does its work for gangs, so a profile loses nothing without it.
    BuiltIn,
    /// It belongs to the project named here, and pods may rely on it. To enable it is an error.
    Unsupported(&'static str),
}

/// It has to be its profile's QueueSort plugin, so files turn the default one off for it.
pub(crate) const COSCHEDULING: &str = "Coscheduling";

const PLUGINS: [(IfUnregistered, &[&str]); 7] = [
    // These need Kubernetes' types.
    (
        IfUnregistered::LeftOut,
        &[
            "VolumeRestrictions",
            "NodeVolumeLimits",
            "VolumeBinding",
            "VolumeZone",
            "DynamicResources",
            "NodeDeclaredFeatures",
        ],
    ),
    // Retired: `NodeVolumeLimits` does their work.
    (IfUnregistered::LeftOut, &["EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits"]),
    // For placing groups, and for preempting for a resize.
    (IfUnregistered::LeftOut, &["PodGroupPodsCount", "DeferredPodScheduling"]),
    (IfUnregistered::BuiltIn, &[COSCHEDULING, "GangScheduling", "TopologyPlacementGenerator"]),
    (
        IfUnregistered::Unsupported("kubernetes-sigs/scheduler-plugins"),
        &[
            "CapacityScheduling",
            "CrossNodePreemption",
            "DiskIO",
            "LoadVariationRiskBalancing",
            "LowRiskOverCommitment",
            "NetworkOverhead",
            "NodeMetadata",
            "NodeResourceTopologyMatch",
            "NodeResourcesAllocatable",
            "Peaks",
            "PodState",
            "PreemptionToleration",
            "QOSSort",
            "SySched",
            "TargetLoadPacking",
            "TopologicalSort",
        ],
    ),
    (
        IfUnregistered::Unsupported("Koordinator"),
        &[
            "BatchResourceFit",
            "DefaultPreBind",
            "DeviceShare",
            "ElasticQuota",
            "LoadAwareScheduling",
            "NodeNUMAResource",
            "NodeResourcesFitPlus",
            "Reservation",
            "ScarceResourceAvoidance",
        ],
    ),
    (IfUnregistered::Unsupported("Crane"), &["Dynamic"]),
];

pub(crate) fn if_unregistered(plugin: &str) -> Option<IfUnregistered> {
    PLUGINS.iter().find(|(_, names)| names.contains(&plugin)).map(|(outcome, _)| *outcome)
}

/// Whether a profile that names `plugin` can run without it.
pub(crate) fn is_dispensable(plugin: &str) -> bool {
    matches!(if_unregistered(plugin), Some(IfUnregistered::LeftOut | IfUnregistered::BuiltIn))
}

/// The names that a file may have although they are not registered.
pub(crate) fn dispensable<'a>() -> impl Iterator<Item = &'a str> {
    let groups = PLUGINS.iter().filter(|(outcome, _)| !matches!(outcome, IfUnregistered::Unsupported(_)));
    groups.flat_map(|(_, names)| names.iter().copied())
}
