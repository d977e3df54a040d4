//! Queues.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use bayplan_framework::model::Name;
use bayplan_objects::{
    ApplicationOrder, Partition, QueueKind, QueueOrigin, QueuePath, QueueReport, QueueSettings, QueueState,
};
use bayplan_resources::{Amount, Limit};
use foldhash::HashMap;
use serde::Deserialize;

use super::wire::{Quantities, answers, duration, percentages};
use super::{find_queue, subtrees};
use crate::View;
use crate::rest::{Answer, Asked, InPath, InQuery, Reply};

answers! {
    struct Queue {
        queuename: String,
        partition: String,
        is_leaf: bool,
        is_managed: bool,
        current_priority: i32,
        is_priority_fence: bool,
        priority_sorting: bool,
        preemption_enabled: bool,
        is_preemption_fence: bool;
        status: &'static str,
        parent: String,
        max_resource: Quantities<'static>,
        guaranteed_resource: Quantities<'static>,
        allocated_resource: Quantities<'static>,
        pending_resource: Quantities<'static>,
        preempting_resource: Quantities<'static>,
        headroom: Quantities<'static>,
        abs_used_capacity: Quantities<'static>,
        properties: BTreeMap<String, String>,
        template: Option<Template>,
        children: Vec<Queue>,
        child_names: Vec<String>,
        max_running_apps: Option<NonZeroU32>,
        running_apps: usize,
        priority_offset: i32,
        sorting_policy: &'static str,
        preemption_delay: Option<String>,
        quota_preemption_delay: Option<String>,
    }

    struct Template {
        ;
        max_applications: Option<NonZeroU32>,
        max_resource: Quantities<'static>,
        guaranteed_resource: Quantities<'static>,
        properties: BTreeMap<String, String>,
    }
}

#[derive(Deserialize)]
pub(super) struct Depth {
    subtree: Option<String>,
}

pub(super) async fn tree(asked: Asked, InPath(name): InPath<String>) -> Answer {
    asked.view(move |view| Reply::json(&whole(view, &*view.partition(&name)?))).await
}

pub(super) async fn one(
    asked: Asked,
    InPath((name, queue)): InPath<(String, String)>,
    InQuery(depth): InQuery<Depth>,
) -> Answer {
    asked
        .view(move |view| {
            let partition = view.partition(&name)?;
            let (forest, tree) = (Forest::of(view, &partition), partition.queue_tree());
            let position = find_queue(&tree, &queue)?;
            let is_above = |report: &&QueueReport| {
                std::iter::successors(tree[position].path.parent(), QueuePath::parent)
                    .any(|path| path == report.path)
            };
            let room =
                tree.iter().filter(is_above).fold(Limit::NONE, |room, report| forest.headroom(report, &room));
            Reply::json(&forest.queue(&tree[position..], &room, depth.subtree.is_some()))
        })
        .await
}

pub(super) fn whole(view: &View, partition: &Partition) -> Queue {
    let root = Forest::of(view, partition).queue(&partition.queue_tree(), &Limit::NONE, true);
    Queue { partition: partition.name().to_string(), ..root }
}

/// What the reports of a partition's queues lack.
struct Forest<'a> {
    name: Name,
    capacity: Amount,
    preempting: HashMap<(&'a Name, &'a QueuePath), Amount>,
    /// The highest of the waiting pods in each queue and below.
    priorities: HashMap<(&'a Name, &'a QueuePath), i32>,
}

impl<'a> Forest<'a> {
    fn of(view: &'a View, partition: &Partition) -> Self {
        let mut priorities = HashMap::default();
        for entry in view.survey.pods.iter().filter(|entry| entry.node().is_none()) {
            for key in view.queues_of(entry) {
                let highest = priorities.entry(key).or_insert(i32::MIN);
                *highest = entry.pod.shape.priority.max(*highest);
            }
        }
        let (name, capacity) = (partition.name().as_str().into(), partition.node_totals().capacity);
        Self { name, capacity, preempting: view.preempting(), priorities }
    }

    fn max(&self, queue: &QueueReport) -> Limit {
        let max = queue.settings.max.clone();
        if queue.path.depth() == 0 { Limit::only(&self.capacity).tightest(&max) } else { max }
    }

    fn headroom(&self, queue: &QueueReport, above: &Limit) -> Limit {
        self.max(queue).headroom(&queue.totals.allocated.amount).tightest(above)
    }

    /// The first of `tree`.
    fn queue(&self, tree: &[QueueReport], room_above: &Limit, with_children: bool) -> Queue {
        let Some(report) = tree.first() else { return Queue::default() };
        let (settings, key, room, max) = (
            &report.settings,
            (&self.name, &report.path),
            self.headroom(report, room_above),
            self.max(report),
        );
        let is_leaf = report.kind == QueueKind::Leaf;
        Queue {
            queuename: report.path.to_string(),
            partition: String::new(),
            is_leaf,
            is_managed: report.origin == QueueOrigin::Configured,
            current_priority: self.priorities.get(&key).copied().unwrap_or(i32::MIN),
            is_priority_fence: settings.priority_fence,
            priority_sorting: settings.priority_first != Some(false),
            preemption_enabled: settings.reclaimable.unwrap_or(report.origin == QueueOrigin::Configured),
            is_preemption_fence: settings.preemption_fence,
            status: match report.state {
                QueueState::Active => "Active",
                QueueState::Stopped => "Stopped",
                _ => "Draining",
            },
            parent: report.path.parent().map(|parent| parent.to_string()).unwrap_or_default(),
            abs_used_capacity: percentages(&report.totals.allocated.amount, &max.bounds()),
            max_resource: max.into(),
            guaranteed_resource: settings.guaranteed.clone().into(),
            allocated_resource: report.totals.allocated.amount.clone().into(),
            pending_resource: report.totals.pending.amount.clone().into(),
            preempting_resource: self.preempting.get(&key).cloned().unwrap_or_default().into(),
            properties: properties(settings),
            template: settings.template.as_deref().map(|template| Template {
                max_applications: template.max_applications,
                max_resource: template.max.clone().into(),
                guaranteed_resource: template.guaranteed.clone().into(),
                properties: properties(template),
            }),
            children: subtrees(tree)
                .filter(|_| with_children)
                .map(|subtree| self.queue(subtree, &room, true))
                .collect(),
            child_names: subtrees(tree).map(|subtree| subtree[0].path.to_string()).collect(),
            headroom: room.into(),
            max_running_apps: settings.max_applications,
            running_apps: report.running_applications,
            priority_offset: settings.priority_offset,
            sorting_policy: if is_leaf && settings.order != Some(ApplicationOrder::Fair) {
                "fifo"
            } else {
                "fair"
            },
            preemption_delay: settings.preemption_delay.map(duration),
            quota_preemption_delay: settings.quota_preemption_delay.map(duration),
        }
    }
}

/// The free text, and the settings that YuniKorn keeps among it.
pub(super) fn properties(settings: &QueueSettings) -> BTreeMap<String, String> {
    let word = |is_set: bool, word: &str| is_set.then(|| word.to_owned());
    let known = [
        ("application.sort.policy", word(settings.order == Some(ApplicationOrder::Fair), "fair")),
        ("application.sort.priority", word(settings.priority_first == Some(false), "disabled")),
        ("priority.policy", word(settings.priority_fence, "fence")),
        ("priority.offset", word(settings.priority_offset != 0, &settings.priority_offset.to_string())),
        (
            "preemption.policy",
            word(settings.preemption_fence, "fence")
                .or(word(settings.reclaimable == Some(false), "disabled")),
        ),
        ("preemption.delay", settings.preemption_delay.map(duration)),
        ("quota.preemption.delay", settings.quota_preemption_delay.map(duration)),
    ];
    let known = known.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    settings.properties.clone().into_iter().chain(known).collect()
}
