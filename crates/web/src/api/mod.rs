//! The answers of Bayplan's own routes. `/ws/v1/openapi.json` describes them for other languages.
//!
//! Amounts are in cores, bytes or units, times are in RFC 3339, and durations in seconds. Fields and the values of
//! enums may be added; a value that this release does not know reads as `Unknown`.

mod bookings;
mod decisions;
mod explanation;
mod freshness;
mod groupings;
mod jobs;
mod nodes;
mod overview;
mod room;
mod settings;
mod shares;
mod trends;
mod work;

use std::collections::BTreeMap;
use std::time::SystemTime;

use bayplan_objects::QueuePath;
use bayplan_resources::ResourceName;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub use self::bookings::{Booking, BookingPhase, BookingTerms};
pub use self::decisions::{Decision, DecisionKind};
pub use self::explanation::{
    ChangeKind, Eviction, Explanation, Filter, LimitStanding, NearMiss, Objection, ReasonCount, Score,
    ScoredNode, ShareStanding, Siblings, SuggestedChange, Suggestion, WaitCause,
};
pub use self::freshness::{Freshness, FreshnessState};
pub(crate) use self::groupings::LabelSpread;
pub use self::groupings::{Grouping, GroupingKind};
pub(crate) use self::jobs::JobIndex;
pub use self::jobs::{Job, JobKind, JobState, Place};
pub use self::nodes::{Node, NodeGroup, NodeMap, NodeState};
pub use self::overview::{Overview, PartitionTotals};
pub use self::room::Room;
pub use self::settings::SchedulerSettings;
pub use self::shares::{FlavorShare, PartitionShares, QueueShare, QueueState, Shares};
pub use self::trends::{PartitionTrend, QueueTrend, QueueWaits, Trends, WaitTrend};
pub(crate) use self::work::Backlog;
pub use self::work::{Hold, HoldKind, Pod, PodState, Work};

const USUAL_PAGE: usize = 100;
const LARGEST_PAGE: usize = 5000;

/// An amount of each resource, in cores, bytes or units.
pub type Resources = BTreeMap<String, f64>;

/// One part of a list.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Page<T> {
    /// How many items match in all.
    pub total: usize,
    /// How many come before these.
    pub offset: usize,
    /// The items.
    pub items: Vec<T>,
}

/// Which items of a list are wanted. A list ignores the conditions that its items have no field for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Selection {
    /// Words that must each be found, in any case, in an item's names, labels or message.
    pub search: Option<String>,
    /// The partition.
    pub partition: Option<String>,
    /// The path of a queue, with or without `root.`. Those below it match too.
    #[serde(default, deserialize_with = "full_path")]
    pub queue: Option<String>,
    /// The namespace.
    pub namespace: Option<String>,
    /// The user.
    pub user: Option<String>,
    /// The node.
    pub node: Option<String>,
    /// The reason for which a pod waits, its state, the state of a job, or the kind of a decision or a hold.
    pub state: Option<String>,
    /// How many items to pass over.
    pub offset: Option<usize>,
    /// The most items to give: 100 by default, and never more than 5,000.
    pub limit: Option<usize>,
}

fn full_path<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.map(with_root))
}

/// What is no path stays as it is, and matches nothing.
fn with_root(queue: String) -> String {
    queue.parse::<QueuePath>().map_or(queue, |path| path.to_string())
}

/// What a [`Selection`] looks at in one item.
#[derive(Clone, Copy, Default)]
struct Facets<'a> {
    partition: Option<&'a str>,
    queue: Option<&'a str>,
    namespace: Option<&'a str>,
    node: Option<&'a str>,
    states: [Option<&'a str>; 2],
}

impl Selection {
    fn admits(&self, facets: Facets<'_>) -> bool {
        let is = |wanted: &Option<String>, actual: Option<&str>| {
            wanted.as_deref().is_none_or(|wanted| actual == Some(wanted))
        };
        let is_below = |wanted: &str| {
            let rest = facets.queue.and_then(|queue| queue.strip_prefix(wanted));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        is(&self.partition, facets.partition)
            && is(&self.namespace, facets.namespace)
            && is(&self.node, facets.node)
            && facets.states.iter().any(|state| is(&self.state, *state))
            && self.queue.as_deref().is_none_or(is_below)
    }

    /// Whether each word of the search is in the text that `describe` writes.
    fn finder(&self) -> impl FnMut(&dyn Fn(&mut String)) -> bool + use<> {
        let words: Vec<_> = self
            .search
            .iter()
            .flat_map(|search| search.split_whitespace())
            .map(str::to_ascii_lowercase)
            .collect();
        let mut text = String::new();
        move |describe| {
            if !words.is_empty() {
                text.clear();
                describe(&mut text);
                text.make_ascii_lowercase();
            }
            words.iter().all(|word| text.contains(word))
        }
    }

    /// Only the items on the page are shown.
    fn page<I, T>(&self, matches: impl Iterator<Item = I>, show: impl Fn(I) -> T) -> Page<T> {
        let (offset, limit) = (self.offset.unwrap_or(0), self.limit.unwrap_or(USUAL_PAGE).min(LARGEST_PAGE));
        let mut page = Page { total: 0, offset, items: Vec::new() };
        for item in matches {
            if page.total >= offset && page.items.len() < limit {
                page.items.push(show(item));
            }
            page.total += 1;
        }
        page
    }
}

fn resources<'a>(amount: impl Iterator<Item = (&'a ResourceName, u128)>) -> Resources {
    amount.map(|(name, units)| (name.as_str().to_owned(), name.to_base_units(units))).collect()
}

pub(crate) fn timestamp(time: SystemTime) -> String {
    format!("{:.0}", Timestamp::try_from(time).unwrap_or_default())
}

/// Writes `namespace/name`, and then the other words.
fn describe<'a>(
    text: &mut String,
    [namespace, name]: [&str; 2],
    others: impl IntoIterator<Item = Option<&'a str>>,
) {
    text.extend([namespace, "/", name]);
    others.into_iter().flatten().for_each(|word| text.extend([" ", word]));
}
