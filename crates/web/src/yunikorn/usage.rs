//! What users and groups have.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use bayplan_objects::{Application, Partition, Principal, QueuePath, Quota, TrackerReport};
use bayplan_resources::Limit;

use super::wire::{Quantities, answers};
use crate::rest::{Answer, Asked, InPath, Problem, Reply};

answers! {
    struct Tracked {
        ;
        user_name: Option<String>,
        group_name: Option<String>,
        groups: BTreeMap<String, String>,
        applications: Vec<String>,
        queues: Option<Usage>,
    }

    struct Usage {
        queue_path: String;
        resource_usage: Quantities<'static>,
        running_applications: Vec<String>,
        max_resources: Quantities<'static>,
        max_applications: Option<NonZeroU32>,
        children: Vec<Usage>,
    }
}

/// The users or else the groups, or the one of them that has the name `only`.
fn tracked(partition: &Partition, of_users: bool, only: Option<&str>) -> Vec<Tracked> {
    let mut applications = BTreeMap::<_, Vec<_>>::new();
    for application in partition.applications() {
        let principal = if of_users {
            Some(Principal::User(application.user().name.clone()))
        } else {
            application.group().map(Principal::Group)
        };
        if let Some(principal) = principal {
            applications.entry(principal).or_default().push(Arc::clone(&application));
        }
    }
    let trackers = partition.trackers();
    let all = trackers.chunk_by(|a, b| a.principal == b.principal).filter_map(|reports| {
        let (principal, charged) = applications.get_key_value(&reports[0].principal)?;
        let name = match principal {
            Principal::User(name) => name.as_str(),
            Principal::Group(name) => name.as_str(),
        };
        only.is_none_or(|only| only == name).then_some(())?;
        let (name, queues) = (Some(name.to_owned()), Some(usage(reports, charged)));
        Some(if of_users {
            let groups = charged
                .iter()
                .filter_map(|application| {
                    Some((application.id().to_string(), application.group()?.to_string()))
                })
                .collect();
            Tracked { user_name: name, groups, queues, ..Tracked::default() }
        } else {
            let applications = charged.iter().map(|application| application.id().to_string()).collect();
            Tracked { group_name: name, applications, queues, ..Tracked::default() }
        })
    });
    all.collect()
}

/// `reports` are of one queue and then of those below it, and `applications` are charged there.
fn usage(reports: &[TrackerReport], applications: &[Arc<Application>]) -> Usage {
    let (top, depth) = (&reports[0], reports[0].queue.depth());
    let is_for_top = |quota: &Quota| *quota.queue() == top.queue && quota.principal() == Some(&top.principal);
    let quota =
        applications.first().and_then(|application| application.quotas().into_iter().find(is_for_top));
    let mut below = BTreeMap::<&QueuePath, Vec<_>>::new();
    for application in applications {
        let mut lineage = std::iter::successors(Some(application.queue()), |queue| queue.parent());
        if let Some(child) = lineage.find(|queue| queue.path().depth() == depth + 1) {
            below.entry(child.path()).or_default().push(Arc::clone(application));
        }
    }
    let children = reports[1..].chunk_by(|_, next| next.queue.depth() > depth + 1);
    let running = applications.iter().filter(|application| application.totals().allocated.pods > 0);
    Usage {
        queue_path: top.queue.to_string(),
        resource_usage: top.allocated.amount.clone().into(),
        running_applications: running.map(|application| application.id().to_string()).collect(),
        max_resources: quota.as_ref().map_or(Limit::NONE, |quota| quota.max().clone()).into(),
        max_applications: quota.and_then(|quota| quota.max_applications()),
        children: children
            .map(|subtree| usage(subtree, below.get(&subtree[0].queue).map_or(&[], Vec::as_slice)))
            .collect(),
    }
}

async fn all(asked: Asked, partition: String, of_users: bool) -> Answer {
    asked.view(move |view| Reply::json(&tracked(&*view.partition(&partition)?, of_users, None))).await
}

async fn one(asked: Asked, (partition, name): (String, String), of_users: bool) -> Answer {
    asked
        .view(move |view| {
            let found = tracked(&*view.partition(&partition)?, of_users, Some(&name)).pop();
            Reply::json(&found.ok_or_else(|| {
                Problem::not_found(if of_users { "User not found" } else { "Group not found" })
            })?)
        })
        .await
}

pub(super) async fn users(asked: Asked, InPath(partition): InPath<String>) -> Answer {
    all(asked, partition, true).await
}

pub(super) async fn groups(asked: Asked, InPath(partition): InPath<String>) -> Answer {
    all(asked, partition, false).await
}

pub(super) async fn user(asked: Asked, InPath(names): InPath<(String, String)>) -> Answer {
    one(asked, names, true).await
}

pub(super) async fn group(asked: Asked, InPath(names): InPath<(String, String)>) -> Answer {
    one(asked, names, false).await
}
