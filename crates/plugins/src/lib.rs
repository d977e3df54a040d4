//! The built-in plugins of the Bayplan scheduler, with kube-scheduler's names, arguments, messages and
//! exact scores. They use nothing but the public API of `bayplan-framework`.
//!
//! ```
//! use bayplan_framework::testing::{Bench, node, pod};
//!
//! let registry = bayplan_plugins::registry();
//! let mut bench = Bench::for_plugin(&registry, "NodeResourcesFit", serde_json::Value::Null);
//! bench.node(node("small", "cpu=2, memory=4Gi")).node(node("large", "cpu=8, memory=16Gi"));
//!
//! assert_eq!(bench.outcome(pod("web", "cpu=1, memory=1Gi")), "small=62 large=90");
//! assert_eq!(bench.outcome(pod("huge", "cpu=9")), "0/2 nodes are available: 2 Insufficient cpu.");
//! ```

mod bounded;
mod image_locality;
mod inter_pod_affinity;
mod node_affinity;
mod node_name;
mod node_ports;
mod pod_counts;
mod preemption;
mod queueing;
mod resources;
mod selector_arguments;
mod spread;
mod taints;

use bayplan_framework::profile::Registry;

use image_locality::ImageLocality;
use inter_pod_affinity::InterPodAffinity;
use node_affinity::NodeAffinity;
use node_name::NodeName;
use node_ports::NodePorts;
use preemption::DefaultPreemption;
use queueing::{PrioritySort, SchedulingGates};
use resources::{BalancedAllocation, Fit, NodeUsage};
use spread::PodTopologySpread;
use taints::{NodeUnschedulable, TaintToleration};

/// The built-in plugins. Those of kube-scheduler are enabled by default, in its order and with its weights.
pub fn registry() -> Registry {
    let mut registry = Registry::new();
    registry.register::<SchedulingGates>().enable_by_default::<SchedulingGates>(1);
    registry.register::<PrioritySort>().enable_by_default::<PrioritySort>(1);
    registry.register::<NodeUnschedulable>().enable_by_default::<NodeUnschedulable>(1);
    registry.register::<NodeName>().enable_by_default::<NodeName>(1);
    registry.register::<TaintToleration>().enable_by_default::<TaintToleration>(3);
    registry.register_with(NodeAffinity::new).enable_by_default::<NodeAffinity>(2);
    registry.register::<NodePorts>().enable_by_default::<NodePorts>(1);
    registry.register_with(Fit::new).enable_by_default::<Fit>(1);
    registry.register_with(PodTopologySpread::new).enable_by_default::<PodTopologySpread>(2);
    registry.register_with(InterPodAffinity::new).enable_by_default::<InterPodAffinity>(2);
    registry.register_with(DefaultPreemption::new).enable_by_default::<DefaultPreemption>(1);
    registry.register_with(BalancedAllocation::new).enable_by_default::<BalancedAllocation>(1);
    registry.register::<ImageLocality>().enable_by_default::<ImageLocality>(1);
    registry.register_with(NodeUsage::new);
    registry
}
