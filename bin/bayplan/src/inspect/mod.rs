//! `bayplan jobs`, `explain`, `queues` and `nodes`: questions to a daemon or a simulation.

mod explain;
mod explanation_text;
mod figures;
mod jobs;
mod jobs_text;
mod nodes;
mod pages;
mod queues;
mod source;

pub(crate) use self::explain::{ExplainArgs, explain};
pub(crate) use self::jobs::{JobsArgs, jobs};
pub(crate) use self::nodes::{NodesArgs, nodes};
pub(crate) use self::queues::{QueuesArgs, queues};
