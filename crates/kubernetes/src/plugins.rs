//! The plugins that need Kubernetes' types.

use std::sync::Arc;

use bayplan_framework::profile::{NoArguments, Registry};

use crate::api::Api;
use crate::binder::DefaultBinder;
use crate::devices::DynamicResources;
use crate::node_features::NodeDeclaredFeatures;
use crate::packing::GpuPacking;
use crate::volumes::{NodeVolumeLimits, VolumeBinding, VolumeRestrictions, VolumeZone};

/// Adds the plugins for volumes, devices and node features where kube-scheduler has them, and `DefaultBinder` as the
/// last default. `GpuPacking` is added too, but not enabled.
/// A second call replaces the first one's `api`.
pub fn register(registry: &mut Registry, api: Arc<dyn Api>) {
    const AFTER_VOLUMES: &str = "PodTopologySpread";
    let [volumes, devices] = [Arc::clone(&api), Arc::clone(&api)];
    registry
        .register::<VolumeRestrictions>()
        .enable_by_default_before::<VolumeRestrictions>(0, AFTER_VOLUMES);
    registry.register::<NodeVolumeLimits>().enable_by_default_before::<NodeVolumeLimits>(0, AFTER_VOLUMES);
    registry
        .register_with(move |arguments, _| VolumeBinding::new(&arguments, Arc::clone(&volumes)))
        .enable_by_default_before::<VolumeBinding>(1, AFTER_VOLUMES);
    registry.register::<VolumeZone>().enable_by_default_before::<VolumeZone>(0, AFTER_VOLUMES);
    registry
        .register_with(move |arguments, _| DynamicResources::new(&arguments, Arc::clone(&devices)))
        .enable_by_default_before::<DynamicResources>(2, "DefaultPreemption");
    registry
        .register::<NodeDeclaredFeatures>()
        .enable_by_default_before::<NodeDeclaredFeatures>(0, "DefaultPreemption");
    registry.register_with(GpuPacking::new);
    registry
        .register_with(move |_: NoArguments, _| Ok(DefaultBinder { api: Arc::clone(&api) }))
        .enable_by_default::<DefaultBinder>(0);
}
