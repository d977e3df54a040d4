//! How a change finds the waiting pods that it may concern, without a look at the others.

use std::hash::{BuildHasher, Hash};

/// A plugin's name and one of its topics, as a hash. If two collide, a hint is asked needlessly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(u64);

/// What a rejected pod [waits for](super::Plugin::subscribe), or what a change [is about](super::Plugin::publish).
///
/// A topic is any value, such as a port or a label. Each plugin has its own.
#[derive(Debug, Default)]
pub struct Topics {
    plugin: &'static str,
    all: Vec<Topic>,
}

impl Topics {
    /// Adds a topic. Two are the same if they hash alike, so give both sides one type.
    pub fn add(&mut self, topic: impl Hash) {
        self.all.push(Topic(foldhash::quality::FixedState::default().hash_one((self.plugin, topic))));
    }

    /// Makes the topics that are added next those of `plugin`.
    pub(crate) fn of(&mut self, plugin: &'static str) -> &mut Self {
        self.plugin = plugin;
        self
    }

    pub(crate) fn into_distinct(mut self) -> Vec<Topic> {
        self.all.sort_unstable();
        self.all.dedup();
        self.all
    }
}
