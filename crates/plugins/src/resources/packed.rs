//! The resources that are packed, whatever becomes of the others. This is not one of kube-scheduler's arguments.

use bayplan_framework::model::Pod;
use bayplan_framework::profile::ArgumentError;
use bayplan_resources::ResourceName;
use serde::Deserialize;

/// A replica's points for packing are divided by this. They then choose among the nodes that its spread finds equal,
/// and are too few to put it beside another replica.
const REPLICA_DIVISOR: i32 = 10;

/// Devices are counted in thousandths.
const WHOLE_DEVICE: u128 = 1000;

/// A pod that requests any of these is scored by them alone.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Packed {
    resources: Vec<ResourceName>,
    /// Also whole devices of each class that has `gpu` in its name.
    gpu_classes: bool,
}

impl Packed {
    pub(super) fn checked(self) -> Result<Self, ArgumentError> {
        match self.resources.iter().position(|name| !name.is_extended() && !name.is_device_class()) {
            Some(at) => Err(ArgumentError::new(
                format!("packed.resources[{at}]"),
                "name an extended resource, such as nvidia.com/gpu; to pack by others, give a scoringStrategy",
            )),
            None => Ok(self),
        }
    }

    /// Those that `pod` requests, each with how much.
    pub(super) fn of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = (&'a ResourceName, u128)> {
        // Parts of devices are left out: a node's total does not show the gaps on each, and packing by it strands them.
        let is_packed = |name: &ResourceName, units: u128| {
            let is_gpu_class = name.is_device_class() && name.as_str().contains("gpu");
            self.resources.contains(name)
                || (self.gpu_classes && is_gpu_class && units.is_multiple_of(WHOLE_DEVICE))
        };
        pod.shape.requests.scored().iter().filter(move |(name, units)| *units > 0 && is_packed(name, *units))
    }

    /// Whether `pod` requests any.
    #[inline]
    pub(super) fn covers(&self, pod: &Pod) -> bool {
        self.of(pod).next().is_some()
    }
}

/// What the points of a packed pod are divided by.
pub(super) fn divisor(pod: &Pod) -> i32 {
    let is_spread = pod.controller.is_some() || !pod.shape.spread.is_empty();
    if is_spread { REPLICA_DIVISOR } else { 1 }
}
