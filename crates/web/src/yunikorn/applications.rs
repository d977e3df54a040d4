//! Applications, with their asks and allocations.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_framework::model::{Lifecycle, Name, Pod};
use bayplan_objects::{self as objects, ApplicationState, Partition};
use bayplan_resources::Amount;
use bayplan_scheduler::{PodEntry, PodState, WaitReason};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::find_queue;
use super::wire::{Quantities, answers, nanos};
use crate::View;
use crate::rest::{Answer, Asked, InPath, InQuery, Problem, Reply};

const ACTIVE: [&str; 6] = ["new", "accepted", "running", "completing", "failing", "resuming"];

answers! {
    struct Application<'a> {
        #[serde(rename = "applicationID")]
        application_id: &'a str,
        partition: &'a str,
        queue_name: &'a str,
        resource_history: ResourceHistory;
        application_state: String,
        user: &'a str,
        groups: Vec<&'a str>,
        used_resource: Quantities<'a>,
        max_used_resource: Quantities<'a>,
        pending_resource: Quantities<'a>,
        submission_time: u64,
        start_time: u64,
        finished_time: u64,
        requests: Vec<Allocation<'a>>,
        allocations: Vec<Allocation<'a>>,
        rejected_message: Option<String>,
        state_log: Vec<StateChange>,
        has_reserved: bool,
        reservations: Vec<String>,
        max_request_priority: i32,
    }

    struct ResourceHistory {
        ;
        resource_usage: BTreeMap<String, Quantities<'static>>,
        preempted_resource: BTreeMap<String, Quantities<'static>>,
    }

    struct StateChange {
        ;
        time: u64,
        application_state: String,
    }

    struct Allocation<'a> {
        allocation_key: &'a str;
        allocation_tags: Option<Tags<'a>>,
        request_time: u64,
        resource: Quantities<'a>,
        priority: String,
        application_id: &'a str,
        task_group_name: &'a str,
        required_node_id: &'a str,
        allocation_log: Vec<LogEntry<'a>>,
        triggered_preemption: bool,
        scheduling_attempted: bool,
        triggered_scale_up: bool,
        node_id: &'a str,
        allocation_time: u64,
        allocation_delay: u64,
        preempted: bool,
    }

    struct LogEntry<'a> {
        ;
        message: &'a str,
        last_occurrence: u64,
        count: u32,
    }
}

/// A pod's names and labels.
#[derive(Clone, Copy)]
pub(super) struct Tags<'a>(pub(super) &'a Pod);

impl Serialize for Tags<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kubernetes.io/meta/namespace", &self.0.namespace)?;
        map.serialize_entry("kubernetes.io/meta/podName", &self.0.name)?;
        for (key, value) in self.0.labels.iter() {
            map.serialize_entry(&format_args!("kubernetes.io/label/{key}"), value)?;
        }
        map.end()
    }
}

impl<'a> Allocation<'a> {
    /// An ask, if the pod has no node.
    pub(super) fn of(view: &'a View, entry: &'a PodEntry) -> Self {
        let pod = &entry.pod;
        let shared = Self {
            allocation_key: &pod.uid,
            allocation_tags: Some(Tags(pod)),
            request_time: nanos(pod.created),
            resource: Quantities::from(&**pod.shape.requests.charged()),
            priority: pod.shape.priority.to_string(),
            application_id: entry.application.as_ref().map_or("", |application| application.id().as_str()),
            task_group_name: entry
                .gang
                .as_ref()
                .and_then(|member| member.role.as_deref())
                .unwrap_or_default(),
            ..Self::default()
        };
        match (entry.node(), &entry.state) {
            (Some(node), _) => {
                let started = nanos(pod.started.map_or(entry.since, |started| started.min(entry.since)));
                Self {
                    node_id: node,
                    allocation_time: started,
                    allocation_delay: started.saturating_sub(shared.request_time),
                    preempted: pod.lifecycle == Lifecycle::Preempted,
                    ..shared
                }
            }
            (None, PodState::Waiting { reason, message, .. }) => Self {
                required_node_id: pod.shape.required_node.as_deref().unwrap_or_default(),
                allocation_log: vec![LogEntry {
                    message,
                    last_occurrence: nanos(view.survey.time),
                    count: 1,
                }],
                triggered_preemption: pod.nominated_node.is_some(),
                scheduling_attempted: true,
                triggered_scale_up: *reason == WaitReason::Unschedulable,
                ..shared
            },
            (None, _) => shared,
        }
    }
}

impl<'a> Application<'a> {
    pub(super) fn of(
        view: &'a View,
        partition: &'a Partition,
        application: &'a Arc<objects::Application>,
    ) -> Self {
        let (totals, log, state, consumption) =
            (application.totals(), application.state_log(), application.state(), application.consumption());
        let (placed, waiting): (Vec<_>, Vec<_>) =
            view.pods_of(application).partition(|entry| entry.node().is_some());
        let entered = |is_wanted: fn(ApplicationState) -> bool| {
            log.iter().find(|(_, state)| is_wanted(*state)).map_or(0, |(time, _)| nanos(*time))
        };
        let holds = view.survey.holds.iter().filter(|hold| {
            hold.holder.application.as_ref().is_some_and(|other| Arc::ptr_eq(other, application))
        });
        let held = holds.flat_map(|hold| {
            hold.spots
                .iter()
                .filter_map(|(_, node)| Some(format!("{}|{}", node.as_ref()?, hold.holder.pod.uid)))
        });
        let reservations: Vec<_> = held.collect();
        let by_kind = |amounts: BTreeMap<Option<Arc<str>>, Amount>| {
            amounts
                .into_iter()
                .map(|(kind, amount)| (kind.as_deref().unwrap_or("UNKNOWN").to_owned(), amount.into()))
                .collect()
        };
        Self {
            application_id: application.id().as_str(),
            partition: partition.name().as_str(),
            queue_name: if state == ApplicationState::Rejected {
                ""
            } else {
                application.queue().path().as_str()
            },
            application_state: state.to_string(),
            user: application.user().name.as_str(),
            groups: application.user().groups.iter().map(objects::GroupName::as_str).collect(),
            max_used_resource: consumption.peak.max_each(&totals.allocated.amount).into(),
            resource_history: ResourceHistory {
                resource_usage: by_kind(consumption.used),
                preempted_resource: by_kind(consumption.preempted),
            },
            used_resource: totals.allocated.amount.into(),
            pending_resource: totals.pending.amount.into(),
            submission_time: nanos(application.created()),
            start_time: entered(|state| state == ApplicationState::Running) / 1_000_000,
            finished_time: entered(has_ended),
            max_request_priority: waiting
                .iter()
                .map(|entry| entry.pod.shape.priority)
                .max()
                .unwrap_or(i32::MIN),
            requests: waiting.into_iter().map(|entry| Allocation::of(view, entry)).collect(),
            allocations: placed.into_iter().map(|entry| Allocation::of(view, entry)).collect(),
            rejected_message: application.cause(),
            state_log: log
                .iter()
                .map(|(time, state)| StateChange { time: nanos(*time), application_state: state.to_string() })
                .collect(),
            has_reserved: !reservations.is_empty(),
            reservations,
        }
    }
}

fn has_ended(state: ApplicationState) -> bool {
    matches!(state, ApplicationState::Completed | ApplicationState::Failed | ApplicationState::Rejected)
}

#[derive(Deserialize)]
pub(super) struct Status {
    status: Option<String>,
}

type Applications = Vec<Arc<objects::Application>>;

impl Status {
    fn narrow(&self, mut all: Applications) -> Result<Applications, Problem> {
        let Some(wanted) = self.status.as_deref().filter(|status| !status.is_empty()) else { return Ok(all) };
        if !ACTIVE.iter().any(|state| state.eq_ignore_ascii_case(wanted)) {
            return Err(Problem::invalid(format!(
                "Only following active statuses are allowed: {}",
                ACTIVE.join(",")
            )));
        }
        all.retain(|application| application.state().to_string().eq_ignore_ascii_case(wanted));
        Ok(all)
    }
}

fn in_queue(partition: &Partition, queue: &str) -> Result<Applications, Problem> {
    let (tree, mut all) = (partition.queue_tree(), partition.applications());
    let path = &tree[find_queue(&tree, queue)?].path;
    all.retain(|application| application.queue().path() == path);
    Ok(all)
}

async fn list(
    asked: Asked,
    name: String,
    choose: impl FnOnce(&Partition) -> Result<Applications, Problem> + Send + 'static,
) -> Answer {
    asked
        .view(move |view| {
            let partition = view.partition(&name)?;
            Reply::json(
                &choose(&partition)?
                    .iter()
                    .map(|application| Application::of(view, &partition, application))
                    .collect::<Vec<_>>(),
            )
        })
        .await
}

async fn find(asked: Asked, name: String, queue: Option<String>, id: Name) -> Answer {
    asked
        .view(move |view| {
            let partition = view.partition(&name)?;
            let all =
                queue.map_or_else(|| Ok(partition.applications()), |queue| in_queue(&partition, &queue))?;
            let found = all
                .iter()
                .find(|application| id == application.id().as_str())
                .ok_or_else(|| Problem::not_found("Application not found"))?;
            Reply::json(&Application::of(view, &partition, found))
        })
        .await
}

pub(super) async fn of_queue(asked: Asked, InPath((name, queue)): InPath<(String, String)>) -> Answer {
    list(asked, name, move |partition| in_queue(partition, &queue)).await
}

pub(super) async fn of_queue_by_state(
    asked: Asked,
    InPath((name, queue, state)): InPath<(String, String, String)>,
    InQuery(status): InQuery<Status>,
) -> Answer {
    if !state.eq_ignore_ascii_case("active") {
        return Err(Problem::invalid("Only following application states are allowed: active"));
    }
    list(asked, name, move |partition| status.narrow(in_queue(partition, &queue)?)).await
}

pub(super) async fn by_state(
    asked: Asked,
    InPath((name, state)): InPath<(String, String)>,
    InQuery(status): InQuery<Status>,
) -> Answer {
    list(asked, name, move |partition| {
        let is_rejected = match state.to_ascii_lowercase().as_str() {
            "active" => return status.narrow(partition.applications()),
            "rejected" => true,
            "completed" => false,
            _ => {
                return Err(Problem::invalid(
                    "Only following application states are allowed: active, rejected, completed",
                ));
            }
        };
        let mut all = partition.finished_applications();
        all.retain(|application| (application.state() == ApplicationState::Rejected) == is_rejected);
        Ok(all)
    })
    .await
}

pub(super) async fn one(asked: Asked, InPath((name, id)): InPath<(String, Name)>) -> Answer {
    find(asked, name, None, id).await
}

pub(super) async fn one_of_queue(
    asked: Asked,
    InPath((name, queue, id)): InPath<(String, String, Name)>,
) -> Answer {
    find(asked, name, Some(queue), id).await
}
