//! What a `PodGroup`'s status is to say.

use std::time::SystemTime;

use bayplan_scheduler::{GangPhase, GangStatus};
use serde_json::{Value, json};

use super::{Request, Verb, segment, shorten, timestamp};
use crate::wire::{
    GroupCondition, GroupPhase, GroupStatus, Meta, NativePodGroup, OpenEnum, Resource, Text, VolcanoPodGroup,
};

const SCHEDULED: &str = "Scheduled";
const UNSCHEDULABLE: &str = "Unschedulable";

/// How the API server serves a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Serving<'a> {
    /// The version within its API group.
    pub version: &'a str,
    /// Whether its status is a subresource, which a write to the object itself leaves as it is.
    pub has_status: bool,
}

/// A group whose status the scheduler keeps, as the API server last showed it.
#[derive(Clone, Debug)]
pub struct Group {
    dialect: Dialect,
    status_path: String,
    uid: Text,
    resource_version: Text,
    generation: i64,
    status: GroupStatus,
}

#[derive(Clone, Copy, Debug)]
enum Dialect {
    Volcano,
    Native { condition: &'static str },
}

impl Group {
    /// One of Volcano's.
    pub fn volcano(group: &VolcanoPodGroup, serving: Serving<'_>) -> Self {
        Self::new(Dialect::Volcano, group, &group.status, serving)
    }

    /// One of Kubernetes' own.
    pub fn native(group: &NativePodGroup, serving: Serving<'_>) -> Self {
        let condition = match serving.version {
            "v1alpha2" => "PodGroupScheduled",
            _ => "PodGroupInitiallyScheduled",
        };
        Self::new(Dialect::Native { condition }, group, &group.status, serving)
    }

    /// Its UID.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Has the group say `status`, unless it does already. The server answers 409 if it has changed meanwhile.
    pub fn update(&self, status: &GangStatus, now: SystemTime) -> Option<Request> {
        let changes = match self.dialect {
            Dialect::Volcano => self.volcano_changes(status, now),
            Dialect::Native { condition } => self.native_changes(condition, status, now),
        }?;
        let body = json!({"metadata": {"uid": self.uid, "resourceVersion": self.resource_version}, "status": changes});
        Some(Request::new(Verb::Merge, self.status_path.clone(), &body))
    }

    fn new<T: Resource>(dialect: Dialect, group: &T, status: &GroupStatus, serving: Serving<'_>) -> Self {
        let Meta { namespace, name, uid, resource_version, generation, .. } = group.meta();
        let (namespace, name) = (segment(namespace), segment(name));
        let (version, suffix) = (serving.version, if serving.has_status { "/status" } else { "" });
        Self {
            dialect,
            status_path: format!(
                "/apis/{}/{version}/namespaces/{namespace}/{}/{name}{suffix}",
                T::GROUP,
                T::PLURAL
            ),
            uid: uid.clone(),
            resource_version: resource_version.clone(),
            generation: *generation,
            status: status.clone(),
        }
    }

    fn volcano_changes(&self, status: &GangStatus, now: SystemTime) -> Option<Value> {
        let GangStatus { running, succeeded, failed, .. } = *status;
        let phase = match status.phase {
            GangPhase::Pending => GroupPhase::Pending,
            GangPhase::Running => GroupPhase::Running,
            GangPhase::Completed => GroupPhase::Completed,
            _ => GroupPhase::Inqueue,
        };
        let verdict = if has_started(status) {
            Some(condition(SCHEDULED, "True", "tasks in gang are ready to be scheduled", ""))
        } else {
            status.message.as_ref().map(|cause| condition(UNSCHEDULABLE, "True", "NotEnoughResources", cause))
        };
        // Volcano never sets either to false, so its readers may go by the type alone. Only one is kept.
        let conditions = self.conditions_with(verdict, &[SCHEDULED, UNSCHEDULABLE], now);
        let wanted = GroupStatus { phase, running, succeeded, failed, conditions, ..self.status.clone() };
        (wanted != self.status).then(|| {
            json!({
                "phase": wanted.phase.as_str(),
                "running": running,
                "succeeded": succeeded,
                "failed": failed,
                "conditions": wanted.conditions,
            })
        })
    }

    fn native_changes(&self, r#type: &str, status: &GangStatus, now: SystemTime) -> Option<Value> {
        // It tells of the group's first start, and stays true whatever becomes of the pods.
        if self
            .status
            .conditions
            .iter()
            .any(|condition| condition.r#type == r#type && condition.status == "True")
        {
            return None;
        }
        let mut verdict = if has_started(status) {
            condition(r#type, "True", SCHEDULED, "")
        } else {
            condition(r#type, "False", UNSCHEDULABLE, status.message.as_ref()?)
        };
        verdict.observed_generation = Some(self.generation);
        let conditions = self.conditions_with(Some(verdict), &[r#type], now);
        (conditions != self.status.conditions).then(|| json!({"conditions": conditions}))
    }

    /// The group's conditions, with `verdict` in place of those of the `replaced` types.
    fn conditions_with(
        &self,
        verdict: Option<GroupCondition>,
        replaced: &[&str],
        now: SystemTime,
    ) -> Vec<GroupCondition> {
        let old = &self.status.conditions;
        let verdict = verdict.map(|mut verdict| {
            let same = old
                .iter()
                .find(|condition| condition.r#type == verdict.r#type && condition.status == verdict.status);
            let since = same.and_then(|same| same.last_transition_time.clone());
            verdict.last_transition_time = since.or_else(|| Some(format!("{:.0}", timestamp(now)).into()));
            verdict
        });
        old.iter()
            .filter(|condition| !replaced.contains(&condition.r#type.as_str()))
            .cloned()
            .chain(verdict)
            .collect()
    }
}

fn has_started(status: &GangStatus) -> bool {
    matches!(status.phase, GangPhase::Running | GangPhase::Completed)
}

fn condition(r#type: &str, status: &str, reason: &str, message: &str) -> GroupCondition {
    GroupCondition {
        r#type: r#type.into(),
        status: status.into(),
        reason: reason.into(),
        message: shorten(message).into(),
        ..GroupCondition::default()
    }
}
