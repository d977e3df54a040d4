//! The topics by which the scheduling queue finds the parked pods whose hints a change is put to.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::engine::{Engine, RejectingPlugins};
use crate::model::Pod;
pub use crate::plugin::topics::Topic;
use crate::plugin::{Change, Context, Events, Topics};
use crate::snapshot::Snapshot;

/// What the plugins that rejected a pod have [subscribed](crate::plugin::Plugin::subscribe) it to.
#[derive(Clone, Debug, Default)]
pub struct Subscription {
    events: Events,
    topics: Option<Arc<[Topic]>>,
}

impl Subscription {
    /// The kinds of change that can help the pod only if they publish one of its topics.
    pub fn events(&self) -> Events {
        self.events
    }

    /// The topics, each once.
    pub fn topics(&self) -> &[Topic] {
        self.topics.as_deref().unwrap_or_default()
    }
}

/// A copy of `plugins` that has the [subscription](super::RejectingPluginsExt::subscription) of the pod that they
/// rejected. A plugin that panics is asked about every change.
pub fn subscribed(plugins: &RejectingPlugins, pod: &Arc<Pod>, snapshot: &Snapshot) -> RejectingPlugins {
    let (cx, mut topics, mut uncovered) =
        (Context { pod, snapshot }, Topics::default(), plugins.unconditional);
    for plugin in plugins.hint_plugins.iter().map(|slot| &plugins.profile.plugins[slot]) {
        let covered = catch_unwind(AssertUnwindSafe(|| (plugin.subscribe)(&cx, topics.of(plugin.name))));
        uncovered |= plugin.wakes_on - covered.unwrap_or_default();
    }
    let events = plugins.wakes_on() - uncovered;
    let mut plugins = plugins.clone();
    plugins.subscription =
        Subscription { events, topics: (!events.is_empty()).then(|| topics.into_distinct().into()) };
    plugins
}

/// The topics of `change`, by the plugins of all profiles. `None` if one panics, so that it may concern any pod.
pub fn published(engine: &Engine, snapshot: &Snapshot, change: &Change) -> Option<Vec<Topic>> {
    let (events, mut topics) = (change.events(), Topics::default());
    let plugins = engine.profiles().iter().flat_map(|profile| &profile.plugins);
    for plugin in plugins.filter(|plugin| plugin.wakes_on.intersects(events)) {
        catch_unwind(AssertUnwindSafe(|| (plugin.publish)(snapshot, change, topics.of(plugin.name)))).ok()?;
    }
    Some(topics.into_distinct())
}
