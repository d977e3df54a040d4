//! Checks that reserved room and guarantees in flavors can be kept, each by itself and added up along the tree.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use bayplan_objects::{QueuePath, QueueSettings};
use bayplan_resources::{Amount, Limit};

use super::{QueueDraft, excess};
use crate::field::Field;

type Queues<'a> = BTreeMap<QueuePath, QueueDraft<'a>>;

/// What one queue, or several siblings together, are promised.
#[derive(Default)]
struct Promises<'q> {
    /// By flavor.
    flavors: BTreeMap<&'q str, Amount>,
    /// What reserved room and the guarantees in flavors come to.
    least: Amount,
    /// The written guarantees, raised to that.
    guaranteed: Amount,
}

/// What a queue's reserved room and its guarantees in flavors raise its own guarantee to.
pub(crate) fn least_guarantee(queue: &QueueSettings) -> Amount {
    let in_flavors: Amount = queue.flavors.values().map(|flavor| flavor.guaranteed.clone()).sum();
    in_flavors.max_each(&queue.reserved)
}

pub(super) fn check(queues: &Queues<'_>) {
    let paths: BTreeSet<_> =
        queues.keys().flat_map(|path| successors(Some(path.clone()), QueuePath::parent)).collect();
    let mut below = BTreeMap::<QueuePath, Promises<'_>>::new();
    // A queue sorts before its descendants.
    for path in paths.iter().rev() {
        let mut promises = below.remove(path).unwrap_or_default();
        if let Some(queue) = queues.get(path) {
            let lineage = Lineage::of(path, queues);
            lineage.check_limits(queue);
            promises.add_own_in_flavors(path, queue, &lineage);
            promises.add_own_in_all(path, queue, &lineage);
        }
        if let Some(parent) = path.parent() {
            below.entry(parent).or_default().add_sibling(&promises);
        }
    }
}

impl<'q> Promises<'q> {
    fn add_sibling(&mut self, sibling: &Self) {
        for (name, amount) in &sibling.flavors {
            *self.flavors.entry(name).or_default() += amount;
        }
        self.least += &sibling.least;
        self.guaranteed += &sibling.guaranteed;
    }

    /// Joins the queue's guarantees in flavors to its children's. What is refused here is not counted further up,
    /// so that one mistake gives one error.
    fn add_own_in_flavors(&mut self, path: &QueuePath, queue: &'q QueueDraft<'_>, lineage: &Lineage<'_>) {
        for (name, own) in &queue.settings.flavors {
            let field = flavor_field(&queue.field, name);
            let sum = self.flavors.entry(name).or_default();
            let children = Limit::only(sum);
            let adds_up =
                |excess: String| format!("the guarantees in {name} below {path} add up to more ({excess})");
            if let Some(excess) = excess(&children, &own.max) {
                field.follow("max").0.error(format!("{}; raise this, or lower them", adds_up(excess)));
                *sum = own.max.cap(sum);
            } else if let Some(excess) = excess(&children, &Limit::only(&own.guaranteed)) {
                field.follow("guaranteed").0.warn(format!("{}, so not all may be kept", adds_up(excess)));
            }
            if lineage.admits(&own.guaranteed, Some(name), &field.follow("guaranteed").0) {
                *sum = sum.max_each(&own.guaranteed);
            }
        }
    }

    /// The same for its figures over all nodes.
    fn add_own_in_all(&mut self, path: &QueuePath, queue: &QueueDraft<'_>, lineage: &Lineage<'_>) {
        let settings = &queue.settings;
        let own = settings.guaranteed.max_each(&least_guarantee(settings));
        // Plain guarantees may add up to more than their parent's.
        let mut raised = self.guaranteed.clone();
        raised.retain(|name| self.least.get(name) > 0);
        if let Some(excess) = excess(&Limit::only(&raised), &Limit::only(&own)) {
            queue.resources.follow("guaranteed").0.warn(format!(
                "with what is reserved or guaranteed in flavors, the guarantees below {path} add up to more than \
                 its own ({excess}), so not all may be kept"
            ));
        }

        let in_flavors: Amount = self.flavors.values().cloned().sum();
        self.least = self.least.max_each(&in_flavors);
        if lineage.admits(&settings.reserved, None, &queue.field.follow("reserved").0) {
            self.least = self.least.max_each(&settings.reserved);
        }
        if let Some(excess) = excess(&Limit::only(&self.least), &settings.max) {
            queue.resources.follow("max").0.error(format!(
                "what is reserved or guaranteed in flavors in and below {path} adds up to more ({excess}); raise \
                 this, or lower those"
            ));
            *self = Self::default();
        }
        self.guaranteed.retain(|name| own.get(name) == 0);
        self.guaranteed += &own;
    }
}

/// A queue, and then each of its ancestors that a file describes.
struct Lineage<'q>(Vec<(&'q QueuePath, &'q QueueSettings)>);

impl<'q> Lineage<'q> {
    fn of(path: &QueuePath, queues: &'q Queues<'_>) -> Self {
        let upward = successors(Some(path.clone()), QueuePath::parent);
        let described = upward.filter_map(|path| queues.get_key_value(&path));
        Self(described.map(|(path, queue)| (path, &queue.settings)).collect())
    }

    /// The nearest max in `flavor`, or over all nodes, that `limit` is above, in words.
    fn max_below(&self, limit: &Limit, flavor: Option<&str>) -> Option<String> {
        self.0.iter().find_map(|(path, queue)| {
            Some(match flavor {
                Some(name) => {
                    format!("the max of {path} in {name} ({})", excess(limit, &queue.flavors.get(name)?.max)?)
                }
                None => format!("the max of {path} ({})", excess(limit, &queue.max)?),
            })
        })
    }

    /// Whether every max has room for `promised`. Logs an error at `field` if not.
    fn admits(&self, promised: &Amount, flavor: Option<&str>, field: &Field<'_>) -> bool {
        let promised = Limit::only(promised);
        let max = self.max_below(&promised, flavor).or_else(|| self.max_below(&promised, None));
        if let Some(max) = &max {
            field
                .error(format!("this is more than {max}, so it cannot be kept; lower it, or raise that max"));
        }
        max.is_none()
    }

    /// Warns of what a max in a flavor makes void, in the queue and in its template.
    fn check_limits(&self, queue: &QueueDraft<'_>) {
        for (name, flavor) in &queue.settings.flavors {
            if let Some(max) = self.max_below(&flavor.max, Some(name)) {
                let field = flavor_field(&queue.field, name).follow("max").0;
                field.warn(format!("this is more than {max}, which still applies"));
            }
        }
        for (name, flavor) in queue.settings.template.iter().flat_map(|template| &template.flavors) {
            let guaranteed = Limit::only(&flavor.guaranteed);
            let own = excess(&guaranteed, &flavor.max).map(|excess| format!("its max ({excess})"));
            if let Some(max) = own.or_else(|| self.max_below(&guaranteed, Some(name))) {
                let field = flavor_field(&queue.field.follow("template").0, name).follow("guaranteed").0;
                field.warn(format!("this is more than {max}, so it cannot be kept"));
            }
        }
    }
}

/// Where the queue or template at `queue` speaks of the flavor `name`.
fn flavor_field<'a>(queue: &Field<'a>, name: &str) -> Field<'a> {
    queue.get("flavors").and_then(|flavors| flavors.get(name)).unwrap_or_else(|| queue.clone())
}
