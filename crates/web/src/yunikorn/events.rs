//! The journal, as YuniKorn's events.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bayplan_objects::ApplicationState;
use bayplan_scheduler::{Record, RecordKind};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::wire::{answers, nanos, resource_name};
use crate::rest::{Answer, Asked, InQuery, Problem, Reply};
use crate::server::Endless;

const LARGEST_BATCH: usize = 10_000;
/// A stream is written on the runtime's thread, so in small pieces.
const LARGEST_PIECE: usize = 500;
const POLL_INTERVAL: Duration = Duration::from_millis(200);

answers! {
    struct Event<'a> {
        ;
        r#type: u8,
        #[serde(rename = "objectID")]
        object_id: &'a str,
        #[serde(rename = "referenceID")]
        reference_id: &'a str,
        message: &'a str,
        timestamp_nano: u64,
        event_change_type: u8,
        event_change_detail: u16,
        resource: Option<Resource<'a>>,
    }

    struct Resource<'a> {
        resources: BTreeMap<&'a str, Quantity>;
    }

    struct Quantity {
        value: i64;
    }
}

#[derive(Serialize)]
struct Batch<'a> {
    #[serde(rename = "InstanceUUID")]
    instance: &'a str,
    #[serde(rename = "LowestID")]
    lowest: u64,
    #[serde(rename = "HighestID")]
    highest: u64,
    #[serde(rename = "EventRecords")]
    records: Option<Vec<Event<'a>>>,
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    start: Option<u64>,
    count: Option<usize>,
}

#[derive(Clone, Copy)]
enum Object {
    Request = 1,
    Application,
    Node,
    Queue,
    User,
}

#[derive(Clone, Copy)]
enum ChangeType {
    None,
    Set,
    Add,
    Remove,
}

/// The numbers are those of YuniKorn's `si.proto`.
fn codes(kind: RecordKind) -> (Object, ChangeType, u16) {
    use ChangeType::{Add, Remove, Set};
    use Object::{Application, Node, Queue, User};
    match kind {
        RecordKind::ApplicationAdded => (Application, Add, 0),
        RecordKind::ApplicationRemoved => (Application, Remove, 0),
        RecordKind::ApplicationRejected => (Application, Remove, 202),
        RecordKind::ApplicationEntered(state) => (Application, Set, state_code(state)),
        RecordKind::ApplicationAskedForPod => (Application, Add, 201),
        RecordKind::ApplicationWithdrewPod => (Application, Remove, 100),
        RecordKind::ApplicationGotPod => (Application, Add, 200),
        RecordKind::ApplicationEndedPod => (Application, Remove, 500),
        RecordKind::ApplicationLostPodToEviction => (Application, Remove, 501),
        RecordKind::NodeAdded => (Node, Add, 0),
        RecordKind::NodeRemoved => (Node, Remove, 300),
        RecordKind::NodeOpened | RecordKind::NodeClosed => (Node, Set, 302),
        RecordKind::NodeResized => (Node, Set, 304),
        RecordKind::NodeGotPod => (Node, Add, 303),
        RecordKind::NodeLostPod => (Node, Remove, 303),
        RecordKind::QueueConfigured => (Queue, Add, 0),
        RecordKind::QueueMadeOnDemand => (Queue, Add, 401),
        RecordKind::QueueRemoved => (Queue, Remove, 0),
        RecordKind::QueueMaxSet => (Queue, Set, 403),
        RecordKind::QueueGuaranteeSet => (Queue, Set, 404),
        RecordKind::QueueGotApplication => (Queue, Add, 405),
        RecordKind::QueueLostApplication => (Queue, Remove, 405),
        RecordKind::UserTookFromQueue => (User, Add, 603),
        RecordKind::UserGaveToQueue => (User, Remove, 603),
        _ => (Object::Request, ChangeType::None, 0),
    }
}

fn state_code(state: ApplicationState) -> u16 {
    match state {
        ApplicationState::New => 203,
        ApplicationState::Accepted => 204,
        ApplicationState::Running => 206,
        ApplicationState::Completing => 207,
        ApplicationState::Completed => 208,
        ApplicationState::Failing => 209,
        ApplicationState::Failed => 210,
        ApplicationState::Resuming => 211,
        ApplicationState::Expired => 212,
        _ => 202,
    }
}

fn event(record: &Record) -> Event<'_> {
    let (object, change, event_change_detail) = codes(record.kind);
    let resource = record.amount.as_ref().map(|amount| {
        let quantity = |units| Quantity { value: i64::try_from(units).unwrap_or(i64::MAX) };
        Resource {
            resources: amount.iter().map(|(name, units)| (resource_name(name), quantity(units))).collect(),
        }
    });
    Event {
        r#type: object as u8,
        object_id: &record.object,
        reference_id: record.reference.as_deref().unwrap_or_default(),
        message: match record.kind {
            RecordKind::NodeOpened => "schedulable: true",
            RecordKind::NodeClosed => "schedulable: false",
            _ => record.message.as_deref().unwrap_or_default(),
        },
        timestamp_nano: nanos(record.time),
        event_change_type: change as u8,
        event_change_detail,
        resource,
    }
}

pub(super) async fn batch(asked: Asked, InQuery(Wanted { start, count }): InQuery<Wanted>) -> Answer {
    if count == Some(0) {
        return Err(Problem::invalid("0 is not a valid value for \"count\""));
    }
    asked
        .journal(move |rest, journal| {
            let start = start.unwrap_or(0);
            let found = journal.records(Some(start), count.unwrap_or(LARGEST_BATCH).min(LARGEST_BATCH));
            Reply::json(&Batch {
                instance: &rest.monitor.instance,
                lowest: found.kept.start,
                highest: found.kept.end.saturating_sub(1),
                records: found.kept.contains(&start).then(|| found.records.iter().map(event).collect()),
            })
        })
        .await
}

/// The last `count` events, and then each as it comes. It ends if the client falls so far behind that some are lost.
pub(super) async fn stream(asked: Asked, InQuery(wanted): InQuery<Wanted>) -> Result<Response, Problem> {
    let (rest, journal) = (&asked.rest, Arc::clone(asked.rest.desk()?.journal()));
    let place = Arc::clone(&rest.streams).try_acquire_owned();
    let place = place.map_err(|_| Problem::unavailable("Too many streaming connections"))?;
    let kept = journal.records(None, 0).kept;
    let next = kept.end.saturating_sub(wanted.count.unwrap_or(0) as u64).max(kept.start);
    let pieces = futures::stream::unfold((journal, next, place), async |(journal, next, place)| {
        loop {
            let found =
                Some(journal.records(Some(next), LARGEST_PIECE)).filter(|found| found.first == next)?;
            if found.records.is_empty() {
                sleep(POLL_INTERVAL).await;
                continue;
            }
            let lines = found.records.iter().filter_map(|record| serde_json::to_string(&event(record)).ok());
            return Some((
                lines.map(|line| line + "\n").collect(),
                (journal, next + found.records.len() as u64, place),
            ));
        }
    });
    let greeting = format!("{{\"InstanceUUID\":\"{}\"}}\n", rest.monitor.instance);
    let body =
        Body::from_stream(futures::stream::iter([greeting]).chain(pieces).map(Ok::<String, Infallible>));
    Ok((Extension(Endless), [(CONTENT_TYPE, "application/json")], body).into_response())
}
