//! The plugins that kube-scheduler files name and that a registry may lack.

/// What becomes of such a plugin where it is not registered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// It is one of kube-scheduler's. A profile runs without it, with a warning.
    LeftOut,
    /// The loop does its work for gangs, so a profile loses nothing without it.
    BuiltIn,
    /// It comes from this project, and pods may rely on it. To enable it is an error.
    Unsupported(&'static str),
}

/// It has to be its profile's QueueSort plugin, so files turn the default one off for it.
pub(crate) const COSCHEDULING: &str = "Coscheduling";

const PLUGINS: [(Standing, &[&str]); 7] = [
    // These need Kubernetes' types.
    (
        Standing::LeftOut,
        &["VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding", "VolumeZone", "DynamicResources"],
    ),
    // Retired: `NodeVolumeLimits` does their work.
    (Standing::LeftOut, &["EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits"]),
    // Newer than Kubernetes 1.34.
    (Standing::LeftOut, &["NodeDeclaredFeatures", "PodGroupPodsCount", "DeferredPodScheduling"]),
    (Standing::BuiltIn, &[COSCHEDULING, "GangScheduling", "TopologyPlacementGenerator"]),
    (
        Standing::Unsupported("kubernetes-sigs/scheduler-plugins"),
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
        Standing::Unsupported("Koordinator"),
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
    (Standing::Unsupported("Crane"), &["Dynamic"]),
];

pub(crate) fn standing(plugin: &str) -> Option<Standing> {
    PLUGINS.iter().find(|(_, names)| names.contains(&plugin)).map(|(standing, _)| *standing)
}

/// Whether a profile that names `plugin` can run without it.
pub(crate) fn is_dispensable(plugin: &str) -> bool {
    matches!(standing(plugin), Some(Standing::LeftOut | Standing::BuiltIn))
}

/// The names that a file may have although they are not registered.
pub(crate) fn dispensable<'a>() -> impl Iterator<Item = &'a str> {
    let groups = PLUGINS.iter().filter(|(standing, _)| !matches!(standing, Standing::Unsupported(_)));
    groups.flat_map(|(_, names)| names.iter().copied())
}
