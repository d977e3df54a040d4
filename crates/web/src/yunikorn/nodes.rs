//! Nodes.

use std::collections::BTreeMap;

use bayplan_framework::model::Name;
use bayplan_resources::Amount;
use bayplan_scheduler::{NodeEntry, PodEntry};

use super::applications::{Allocation, Tags};
use super::wire::{Quantities, answers, nanos, percentages, resource_name};
use crate::View;
use crate::rest::{Answer, Asked, InPath, Problem, Reply};
use crate::view::Load;

const BUCKETS: [&str; 10] =
    ["0-10%", "10-20%", "20-30%", "30-40%", "40-50%", "50-60%", "60-70%", "70-80%", "80-90%", "90-100%"];

answers! {
    struct Node<'a> {
        #[serde(rename = "nodeID")]
        node_id: &'a str,
        schedulable: bool,
        is_reserved: bool;
        host_name: &'a str,
        rack_name: &'a str,
        attributes: BTreeMap<&'a str, &'a str>,
        capacity: Quantities<'a>,
        allocated: Quantities<'a>,
        occupied: Quantities<'a>,
        available: Quantities<'a>,
        utilized: Quantities<'a>,
        reservations: Vec<String>,
        allocations: Vec<Allocation<'a>>,
        foreign_allocations: Vec<ForeignAllocation<'a>>,
    }

    struct ForeignAllocation<'a> {
        allocation_key: &'a str;
        allocation_tags: Option<Tags<'a>>,
        allocation_time: u64,
        resource: Quantities<'a>,
        priority: String,
        node_id: &'a str,
        preemptable: bool,
    }

    struct PartitionUtilization<'a> {
        cluster_id: &'a str,
        partition: &'a str;
        utilizations: Vec<Utilization<'a>>,
    }

    struct Utilization<'a> {
        ;
        r#type: &'a str,
        utilization: Vec<Bucket<'a>>,
    }

    struct Bucket<'a> {
        ;
        bucket_name: &'a str,
        num_of_nodes: usize,
        node_names: Vec<&'a Name>,
    }
}

impl<'a> Node<'a> {
    fn of(view: &'a View, (entry, load): (&'a NodeEntry, &Load)) -> Self {
        let (node, pods) = (&entry.node, load.pods.iter().map(|position| &view.survey.pods[*position]));
        let (scheduled, foreign): (Vec<_>, Vec<_>) =
            pods.partition(|pod| pod.partition == Some(entry.partition));
        let occupied: Amount = foreign.iter().map(|entry| &**entry.pod.shape.requests.actual()).sum();
        let allocated = load.used.saturating_sub(&occupied);
        let holders = load.holds.iter().map(|position| &view.survey.holds[*position].holder);
        let reservation =
            |holder: &PodEntry| Some(format!("{}|{}", holder.application.as_ref()?.id(), holder.pod.uid));
        let foreign = foreign.into_iter().map(|entry| ForeignAllocation {
            allocation_key: &entry.pod.uid,
            allocation_tags: Some(Tags(&entry.pod)),
            allocation_time: nanos(entry.pod.created),
            resource: Quantities::from(&**entry.pod.shape.requests.actual()),
            priority: entry.pod.shape.priority.to_string(),
            node_id: &node.name,
            preemptable: !entry.is_node_agent,
        });
        Self {
            node_id: &node.name,
            schedulable: node.ready && !node.unschedulable,
            is_reserved: !load.holds.is_empty(),
            host_name: &node.name,
            rack_name: "/rack-default",
            attributes: node.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect(),
            capacity: Quantities::from(&node.allocatable),
            utilized: percentages(&allocated, &node.allocatable),
            allocated: allocated.into(),
            occupied: occupied.into(),
            available: node.allocatable.saturating_sub(&load.used).into(),
            reservations: holders.filter_map(reservation).collect(),
            allocations: scheduled.into_iter().map(|entry| Allocation::of(view, entry)).collect(),
            foreign_allocations: foreign.collect(),
        }
    }

    pub(super) fn all(view: &'a View, partition: &'a str) -> Vec<Self> {
        nodes_of(view, partition).map(|node| Self::of(view, node)).collect()
    }
}

fn nodes_of<'a>(view: &'a View, partition: &'a str) -> impl Iterator<Item = (&'a NodeEntry, &'a Load)> {
    view.loaded_nodes().filter(move |(entry, _)| *view.partition_name(entry.partition) == partition)
}

pub(super) async fn all(asked: Asked, InPath(name): InPath<String>) -> Answer {
    asked.view(move |view| Reply::json(&Node::all(view, view.partition(&name)?.name().as_str()))).await
}

pub(super) async fn one(asked: Asked, InPath((name, node)): InPath<(String, Name)>) -> Answer {
    asked
        .view(move |view| {
            view.partition(&name)?;
            let found = nodes_of(view, &name).find(|(entry, _)| entry.node.name == node);
            Reply::json(&Node::of(view, found.ok_or_else(|| Problem::not_found("Node not found"))?))
        })
        .await
}

pub(super) async fn utilizations(asked: Asked) -> Answer {
    asked
        .view(|view| {
            Reply::json(
                &view
                    .survey
                    .partitions
                    .iter()
                    .map(|partition| utilization(view, &partition.name))
                    .collect::<Vec<_>>(),
            )
        })
        .await
}

fn utilization<'a>(view: &'a View, partition: &'a str) -> PartitionUtilization<'a> {
    let mut resources = BTreeMap::<_, [Vec<&Name>; BUCKETS.len()]>::new();
    for (entry, load) in nodes_of(view, partition) {
        for (name, units) in entry.node.allocatable.iter() {
            resources.entry(resource_name(name)).or_default()[load.tenth(name, units)].push(&entry.node.name);
        }
    }
    let bucket = |(bucket_name, node_names): (_, Vec<_>)| Bucket {
        bucket_name,
        num_of_nodes: node_names.len(),
        node_names,
    };
    let utilizations = resources.into_iter().map(|(r#type, nodes)| Utilization {
        r#type,
        utilization: BUCKETS.into_iter().zip(nodes).map(bucket).collect(),
    });
    PartitionUtilization {
        cluster_id: super::status::CLUSTER_ID,
        partition,
        utilizations: utilizations.collect(),
    }
}
