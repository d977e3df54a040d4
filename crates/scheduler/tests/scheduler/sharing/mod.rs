//! Partitions, queues, applications and limits.

mod backlog;
mod charges;
mod declared;
mod entitlements;
mod fairness;
mod limits;
mod notation;
mod order;
mod partitions;
mod placement;
mod properties;
mod reasons;
mod reload;
mod site;
mod upheaval;
mod water;

use bayplan_framework::testing::node;
use bayplan_scheduler::{Channel, Event};

use notation::{Job, job, partition, queues, rule};
use site::Site;
