//! How the model server answers. Like a real one, it finds an object by name, and heeds only the
//! preconditions that a request states.

use std::rc::Rc;

use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::wire::{self, Condition, Meta, Text};
use bayplan_kubernetes::writes::{Request, Verb};
use serde::Deserialize;

use super::{Cluster, ControllerTask, Lease, Pod};
use crate::network::{Answer, Call};
use crate::timeline::Time;

/// What a call did. A pod is given as it was before.
pub(crate) enum Effect {
    None,
    Bound(Rc<Pod>, Text),
    /// It was made to say why it waits.
    Refused(Rc<Pod>),
    /// It was marked as a victim, or deleted.
    Evicted(Rc<Pod>),
    Event {
        reason: Text,
    },
    /// A new leader has annotated it, to prompt its watch.
    Marked,
    LeaseTaken,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body<Status> {
    metadata: Meta,
    target: Meta,
    preconditions: Meta,
    status: Status,
    reason: Text,
}

impl Cluster {
    pub(crate) fn serve(&mut self, now: Time, call: Call) -> Result<(Answer, Effect), ApiError> {
        Ok(match call {
            Call::Write(request) => (Answer::Done, self.write(now, &request)?),
            Call::Store(history) => {
                self.history = Some(history);
                (Answer::Done, Effect::None)
            }
            Call::LoadHistory => (Answer::History(self.history.clone()), Effect::None),
            Call::GetLease => (Answer::Lease(Box::new(self.lease.clone())), Effect::None),
            Call::PutLease(lease) => (Answer::Done, self.put_lease(lease)?),
        })
    }

    fn put_lease(&mut self, Lease { version, spec }: Lease) -> Result<Effect, ApiError> {
        require(version == self.lease.version, 409, "the lease has been modified")?;
        let is_taken =
            spec.holder_identity.is_some() && spec.holder_identity != self.lease.spec.holder_identity;
        self.lease = Lease { version: version + 1, spec };
        self.term += u64::from(is_taken);
        Ok(if is_taken { Effect::LeaseTaken } else { Effect::None })
    }

    fn write(&mut self, now: Time, request: &Request) -> Result<Effect, ApiError> {
        let path = request.path.split_once("/namespaces/default/").map_or("", |(_, rest)| rest);
        match (request.verb, &path.split('/').collect::<Vec<_>>()[..]) {
            (Verb::Create, ["pods", name, "binding"]) => self.bind(self.find(name)?, body(request)),
            (Verb::Patch, ["pods", name, "status"]) => self.patch_status(self.find(name)?, body(request)),
            (Verb::Delete, ["pods", name]) => {
                let pod = self.find(name)?;
                check(&body::<()>(request).preconditions, pod.uid, pod.version, 409)?;
                self.delete_pod(now, pod.uid);
                Ok(Effect::Evicted(pod))
            }
            (Verb::Merge, ["podgroups", name, "status"]) => self.patch_group(name, body(request)),
            (Verb::Create, ["events"]) => Ok(Effect::Event { reason: body::<()>(request).reason }),
            _ => panic!("the model server does not know {request:?}"),
        }
    }

    fn find(&self, name: &str) -> Result<Rc<Pod>, ApiError> {
        self.pods.get(name).cloned().ok_or_else(|| refusal(404, "no such pod"))
    }

    fn bind(&mut self, pod: Rc<Pod>, Body { metadata, target, .. }: Body<()>) -> Result<Effect, ApiError> {
        check(&metadata, pod.uid, pod.version, 409)?;
        require(pod.node.is_none(), 409, "the pod is assigned already")?;
        self.update_pod(pod.uid, |pod| {
            (pod.node, pod.annotations) = (Some(target.name.clone()), metadata.annotations);
            (pod.refusal, pod.nominated_node) = (None, Text::default());
        });
        self.controller_tasks.push(ControllerTask::Admit(pod.uid));
        Ok(Effect::Bound(pod, target.name))
    }

    fn patch_status(&mut self, pod: Rc<Pod>, patch: Body<wire::PodStatus>) -> Result<Effect, ApiError> {
        check(&patch.metadata, pod.uid, pod.version, 422)?;
        let wire::PodStatus { conditions, nominated_node_name, .. } = patch.status;
        if conditions.is_empty() {
            // Nothing reads the annotation, so the new version is all that is kept of it.
            self.update_pod(pod.uid, |_| {});
            return Ok(Effect::Marked);
        }
        let [condition]: [Condition; 1] = conditions.try_into().expect("a patch has one condition");
        if condition.r#type == "DisruptionTarget" {
            self.update_pod(pod.uid, |pod| pod.disruption = Some(condition));
            return Ok(Effect::Evicted(pod));
        }
        // A patch that changes nothing makes no new version.
        if pod.refusal.as_ref() != Some(&condition) || pod.nominated_node != nominated_node_name {
            self.update_pod(pod.uid, |pod| {
                (pod.refusal, pod.nominated_node) = (Some(condition), nominated_node_name);
            });
        }
        Ok(Effect::Refused(pod))
    }

    fn patch_group(&mut self, name: &str, patch: Body<wire::GroupStatus>) -> Result<Effect, ApiError> {
        let mut group = self.group(name).ok_or_else(|| refusal(404, "no such group"))?.clone();
        let number = |text: &Text| text.parse().unwrap_or_default();
        check(&patch.metadata, number(&group.metadata.uid), number(&group.metadata.resource_version), 422)?;
        if group.status != patch.status {
            group.status = patch.status;
            self.put_group(group);
        }
        Ok(Effect::None)
    }
}

fn body<'a, Status: Default + Deserialize<'a>>(request: &'a Request) -> Body<Status> {
    serde_json::from_str(&request.body).unwrap_or_else(|error| panic!("{error} in {request:?}"))
}

/// A patch with another UID is refused as invalid, and anything else as a conflict.
fn check(stated: &Meta, uid: u64, version: u64, wrong_uid: u16) -> Result<(), ApiError> {
    let holds = |stated: &Text, actual| stated.is_empty() || stated.parse() == Ok(actual);
    require(holds(&stated.resource_version, version), 409, "the object has been modified")?;
    require(holds(&stated.uid, uid), wrong_uid, "the UID is another")
}

fn require(condition: bool, code: u16, message: &str) -> Result<(), ApiError> {
    condition.then_some(()).ok_or_else(|| refusal(code, message))
}

fn refusal(code: u16, message: &str) -> ApiError {
    ApiError::Status { code, message: message.to_owned() }
}
