//! YuniKorn's read-only REST API, with its routes and field names.

mod applications;
mod config;
mod events;
mod nodes;
mod queues;
mod status;
mod usage;
mod wire;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::routing::{get, post};
use bayplan_objects::{Partition, QueuePath, QueueReport};

pub(crate) use self::wire::resource_name;
use crate::View;
use crate::rest::{Problem, Rest};

pub(crate) const VALIDATE: &str = "/ws/v1/validate-conf";
pub(crate) const METRICS: &str = "/ws/v1/metrics";

pub(crate) fn routes() -> Router<Arc<Rest>> {
    let partition = Router::new()
        .route("/queues", get(queues::tree))
        .route("/queue/{queue}", get(queues::one))
        .route("/placementrules", get(config::placement_rules))
        .route("/nodes", get(nodes::all))
        .route("/node/{node}", get(nodes::one))
        .route("/queue/{queue}/applications", get(applications::of_queue))
        .route("/queue/{queue}/applications/{state}", get(applications::of_queue_by_state))
        .route("/queue/{queue}/application/{id}", get(applications::one_of_queue))
        .route("/application/{id}", get(applications::one))
        .route("/applications/{state}", get(applications::by_state))
        .route("/usage/users", get(usage::users))
        .route("/usage/user/{user}", get(usage::user))
        .route("/usage/groups", get(usage::groups))
        .route("/usage/group/{group}", get(usage::group));
    Router::new()
        .nest("/ws/v1/partition/{partition}", partition)
        .route("/ws/v1/clusters", get(status::clusters))
        .route("/ws/v1/partitions", get(status::partitions))
        .route("/ws/v1/config", get(config::current))
        .route(VALIDATE, post(config::validate))
        .route("/ws/v1/history/apps", get(status::application_history))
        .route("/ws/v1/history/containers", get(status::container_history))
        .route("/ws/v1/scheduler/node-utilizations", get(nodes::utilizations))
        .route("/ws/v1/scheduler/healthcheck", get(status::health))
        .route("/ws/v1/events/batch", get(events::batch))
        .route("/ws/v1/events/stream", get(events::stream))
        .route(METRICS, get(status::metrics))
        .route("/debug/fullstatedump", get(status::everything))
        .route(
            "/ws/v1/fullstatedump",
            get((StatusCode::MOVED_PERMANENTLY, [(LOCATION, "/debug/fullstatedump")])),
        )
}

impl View {
    fn partition(&self, name: &str) -> Result<Arc<Partition>, Problem> {
        self.cluster.partition(name).ok_or_else(|| Problem::not_found("Partition not found"))
    }
}

/// The position of a queue in its partition's tree.
fn find_queue(tree: &[QueueReport], name: &str) -> Result<usize, Problem> {
    let path: QueuePath = name.parse().map_err(Problem::invalid)?;
    tree.iter().position(|queue| queue.path == path).ok_or_else(|| Problem::not_found("Queue not found"))
}

/// Each child of the first queue of `tree`, followed by the queues below it.
fn subtrees(tree: &[QueueReport]) -> impl Iterator<Item = &[QueueReport]> {
    let depth = tree.first().map_or(0, |top| top.path.depth());
    let below = tree.iter().skip(1).take_while(|queue| queue.path.depth() > depth).count();
    tree.get(1..=below).unwrap_or_default().chunk_by(move |_, next| next.path.depth() > depth + 1)
}
