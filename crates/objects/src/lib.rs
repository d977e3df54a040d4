//! The scheduler's shared objects: partitions, queues, applications, nodes, allocations and trackers.
//!
//! A [`Cluster`] holds partitions. A [`Partition`] holds [`Node`]s and a tree of [`Queue`]s, whose leaves hold
//! [`Application`]s, whose pods are [`Allocation`]s. Every change is one call on the partition, which leaves
//! all totals consistent. Given handles, a pod's calls look nothing up and cost the depth of its queue.
//!
//! ```
//! use std::{sync::Arc, time::SystemTime};
//! use bayplan_objects::{Cluster, Pod, User};
//!
//! let now = SystemTime::UNIX_EPOCH;
//! let partition = Cluster::new().default_partition();
//! let node = partition.upsert_node(&"node-1".into(), Arc::new("cpu=8".parse()?), true);
//! let user = Arc::new(User::nobody());
//! let application = partition.application(&"research.vision".parse()?, &"train".into(), &user, now);
//!
//! let pod = Pod::new("uid-1".into(), Arc::new("cpu=2".parse()?), 0, now);
//! let allocation = partition.add_pending(&application, pod, now)?;
//! partition.assume(&allocation, &node, now)?;
//! partition.bind(&allocation, &node, now)?;
//! assert_eq!(partition.root().totals().allocated.amount.to_string(), "cpu=2");
//!
//! partition.release(&allocation, now);
//! assert!(partition.recount().is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Threads
//!
//! One thread, the scheduling loop, makes all changes. Any thread may call the getters, which return
//! values. Each value is consistent in itself, but two of them may straddle a change. No guard leaves this
//! crate and no caller's code runs under one, so each public call starts from a root token: make it with
//! no ranked lock held.

mod allocation;
mod application;
mod cluster;
mod error;
mod ids;
mod meter;
mod node;
mod partition;
mod queue;
mod queue_path;
mod queue_settings;
mod quota;
mod tracker;
mod usage;
mod user;

pub use allocation::{Allocation, AllocationEvent, AllocationState, Pod};
pub use application::{Application, ApplicationState, Consumption};
pub use cluster::{Cluster, ClusterState, Health};
pub use error::{ApplicationCompleted, InvalidTransition};
pub use ids::{AllocationKey, ApplicationId, GroupName, NodeName, PartitionName, UserName};
pub use meter::{Meter, MeteredPod, Payer, PayerUsage};
pub use node::{Node, NodeRef, NodeReport, NodeState};
pub use partition::{Discrepancy, NodeTotals, Partition, PartitionState, RunningTotal};
pub use queue::{FlavorReport, Queue, QueueKind, QueueOrigin, QueueReport, QueueState};
pub use queue_path::{QueuePath, QueuePathError};
pub use queue_settings::{ApplicationOrder, FlavorSettings, QueueSettings};
pub use quota::{Quota, QuotaId};
pub use tracker::TrackerReport;
pub use usage::{QueueCounters, Totals, Usage};
pub use user::{Acl, Principal, User, UserLimit};
