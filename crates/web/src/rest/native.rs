//! Bayplan's own routes, and their description.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use bayplan_resources::ResourceName;
use bayplan_scheduler::Subject;
use serde::Deserialize;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{IntoParams, OpenApi};

use super::{Answer, Asked, InPath, InQuery, Problem, Reply, Rest};
use crate::api::{
    Booking, Decision, Explanation, Hold, Job, Node, NodeMap, Overview, Page, Pod, SchedulerSettings,
    Selection, Shares, Trends, Work,
};
use crate::{Namespaces, Role, View};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Bayplan",
        description = "Read-only. Amounts are in cores, bytes or units, times are in RFC 3339, and durations in seconds. \
                       Fields and the values of enums may be added."
    ),
    paths(explain, overview, shares, jobs, waiting, pods, holds, bookings, nodes, node_map, decisions, trends, settings),
    security((), ("token" = []))
)]
struct Description;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct MapQuery {
    /// The node label by whose values the nodes are grouped, or `@flavor` for their flavors.
    by: Option<String>,
    /// The resource whose use is shown. With none, each node shows its fullest.
    resource: Option<String>,
    /// Words that must each be found in a node's name or labels.
    search: Option<String>,
}

/// Those that answer a reader who may see only their own namespaces. Each must heed [`Asked::restriction`].
pub(crate) const NAMESPACE_ROUTES: [&str; 4] =
    ["/ws/v1/overview", "/ws/v1/shares", "/ws/v1/jobs", "/ws/v1/bookings"];

pub(super) fn routes() -> Router<Arc<Rest>> {
    Router::new()
        .route("/ws/v1/explain/{namespace}/{name}", get(explain))
        .route("/ws/v1/overview", get(overview))
        .route("/ws/v1/shares", get(shares))
        .route("/ws/v1/jobs", get(jobs))
        .route("/ws/v1/waiting", get(waiting))
        .route("/ws/v1/pods", get(pods))
        .route("/ws/v1/holds", get(holds))
        .route("/ws/v1/bookings", get(bookings))
        .route("/ws/v1/nodes", get(nodes))
        .route("/ws/v1/node-map", get(node_map))
        .route("/ws/v1/decisions", get(decisions))
        .route("/ws/v1/trends", get(trends))
        .route("/ws/v1/settings", get(settings))
        .route("/ws/v1/openapi.json", get(description))
}

/// Why a pod waits and what would let it start, or where it would go.
#[utoipa::path(get, path = "/ws/v1/explain/{namespace}/{name}", params(("namespace" = String, Path), ("name" = String, Path, description = "A pod, a gang or a workload")), responses((status = OK, description = "The answer", body = Explanation), (status = "default", description = "There is none", body = Problem)))]
async fn explain(asked: Asked, InPath((namespace, name)): InPath<(String, String)>) -> Answer {
    let subject = Subject::new(namespace, name);
    let answer = asked.rest.ask(|desk, reply| desk.explain(subject, |answer| _ = reply.send(answer))).await?;
    Reply::json(&Explanation::from(answer.map_err(Problem::not_found)?))
}

/// The cluster in a few figures.
#[utoipa::path(get, path = "/ws/v1/overview", responses((status = OK, description = "The answer", body = Overview), (status = "default", description = "There is none", body = Problem)))]
async fn overview(asked: Asked) -> Answer {
    let (monitor, is_restricted) = (Arc::clone(&asked.rest.monitor), asked.restriction().is_some());
    let render = move |view: &View| {
        let mut overview = view.overview(&monitor);
        if is_restricted {
            overview.restrict();
        }
        Reply::json(&overview)
    };
    asked.view(render).await
}

/// The queue trees, with what each queue uses, is entitled to, may have and waits for.
#[utoipa::path(get, path = "/ws/v1/shares", responses((status = OK, description = "The answer", body = Shares), (status = "default", description = "There is none", body = Problem)))]
async fn shares(asked: Asked) -> Answer {
    asked.view(|view| Reply::json(&view.shares())).await
}

/// The jobs: those that wait, by their place in line, and then the others, by their end.
#[utoipa::path(get, path = "/ws/v1/jobs", params(Selection), responses((status = OK, description = "The answer", body = Page<Job>), (status = "default", description = "There is none", body = Problem)))]
async fn jobs(asked: Asked, InQuery(selection): InQuery<Selection>) -> Answer {
    let namespaces = asked.restriction().cloned().unwrap_or(Namespaces::All);
    asked.view(move |view| Reply::json(&view.jobs(&selection, &namespaces))).await
}

/// The work that waits, the oldest first.
#[utoipa::path(get, path = "/ws/v1/waiting", params(Selection), responses((status = OK, description = "The answer", body = Page<Work>), (status = "default", description = "There is none", body = Problem)))]
async fn waiting(asked: Asked, InQuery(selection): InQuery<Selection>) -> Answer {
    asked.view(move |view| Reply::json(&view.waiting(&selection))).await
}

/// The pods that wait or are on nodes, by namespace and name.
#[utoipa::path(get, path = "/ws/v1/pods", params(Selection), responses((status = OK, description = "The answer", body = Page<Pod>), (status = "default", description = "There is none", body = Problem)))]
async fn pods(asked: Asked, InQuery(selection): InQuery<Selection>) -> Answer {
    asked.view(move |view| Reply::json(&view.pods(&selection))).await
}

/// The room that is held for waiting work, the oldest first.
#[utoipa::path(get, path = "/ws/v1/holds", params(Selection), responses((status = OK, description = "The answer", body = Page<Hold>), (status = "default", description = "There is none", body = Problem)))]
async fn holds(asked: Asked, InQuery(selection): InQuery<Selection>) -> Answer {
    asked.view(move |view| Reply::json(&view.holds(&selection))).await
}

/// The bookings, the earliest first.
#[utoipa::path(get, path = "/ws/v1/bookings", params(Selection), responses((status = OK, description = "The answer", body = Page<Booking>), (status = "default", description = "There is none", body = Problem)))]
async fn bookings(asked: Asked, InQuery(mut selection): InQuery<Selection>) -> Answer {
    let is_restricted = asked.restriction().is_some();
    selection.node.take_if(|_| is_restricted);
    let render = move |view: &View| {
        let mut page = view.bookings(&selection);
        if is_restricted {
            page.items.iter_mut().for_each(Booking::restrict);
        }
        Reply::json(&page)
    };
    asked.view(render).await
}

/// The nodes, by name.
#[utoipa::path(get, path = "/ws/v1/nodes", params(Selection), responses((status = OK, description = "The answer", body = Page<Node>), (status = "default", description = "There is none", body = Problem)))]
async fn nodes(asked: Asked, InQuery(selection): InQuery<Selection>) -> Answer {
    asked.view(move |view| Reply::json(&view.nodes(&selection))).await
}

/// All nodes in groups, with how full each is.
#[utoipa::path(get, path = "/ws/v1/node-map", params(MapQuery), responses((status = OK, description = "The answer", body = NodeMap), (status = "default", description = "There is none", body = Problem)))]
async fn node_map(asked: Asked, InQuery(MapQuery { by, resource, search }): InQuery<MapQuery>) -> Answer {
    let (selection, resource) =
        (Selection { search, ..Selection::default() }, resource.as_deref().map(ResourceName::new));
    asked.view(move |view| Reply::json(&view.node_map(&selection, by.as_deref(), resource.as_ref()))).await
}

/// The last thousand starts and the last thousand evictions, the newest first.
#[utoipa::path(get, path = "/ws/v1/decisions", params(Selection), responses((status = OK, description = "The answer", body = Page<Decision>), (status = "default", description = "There is none", body = Problem)))]
async fn decisions(asked: Asked, InQuery(selection): InQuery<Selection>) -> Answer {
    asked.journal(move |_, journal| Reply::json(&Decision::page(journal, &selection))).await
}

/// Utilisation, the queues' usage and waits, over the last day or a whole replay.
#[utoipa::path(get, path = "/ws/v1/trends", responses((status = OK, description = "The answer", body = Trends), (status = "default", description = "There is none", body = Problem)))]
async fn trends(asked: Asked) -> Answer {
    asked.journal(|rest, journal| {
        let mut samples = journal.samples();
        // A replay ends with a day in which time-outs may yet change something.
        while rest.monitor.link.role() == Role::Simulation
            && matches!(&samples[..], [.., former, last] if last.starts == 0 && last.partitions == former.partitions)
        {
            samples.pop();
        }
        Reply::json(&Trends::of(&samples))
    }).await
}

/// The configuration in force, which a snapshot saves.
#[utoipa::path(get, path = "/ws/v1/settings", responses((status = OK, description = "The answer", body = SchedulerSettings), (status = "default", description = "There is none", body = Problem)))]
async fn settings(asked: Asked) -> Answer {
    let missing = || Problem::not_found("this scheduler does not give its settings");
    asked.plain(move |rest| Reply::json(&*rest.monitor.settings().ok_or_else(missing)?)).await
}

async fn description(asked: Asked) -> Answer {
    asked
        .plain(|_| {
            let mut description = Description::openapi();
            let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
            description.components.get_or_insert_default().add_security_scheme("token", token);
            Reply::json(&description)
        })
        .await
}
