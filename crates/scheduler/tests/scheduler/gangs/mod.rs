//! Pods that start together or not at all.

mod declared;
mod faults;
mod properties;
mod runs;
mod starting;
mod task_groups;
mod topology;
mod yard;

use bayplan_framework::testing::{node, pod};
use bayplan_scheduler::{Channel, Event};

use yard::{Yard, gang, in_role, limited, plain, with_roles};

const CPU: &str = "cpu=1";
