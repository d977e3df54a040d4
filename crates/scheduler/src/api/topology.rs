//! The domains of the network, and how a gang names them.

use std::fmt;

use bayplan_framework::model::{LabelSelector, Name, Node};

use super::settings::Pattern;

/// The domains that a gang, or a part of one, keeps to.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Topology {
    /// All members run in one domain of this level.
    pub required: Option<Level>,
    /// Tried in order, and then the wider [levels](crate::GangSettings::topology_levels) or tiers.
    pub preferred: Vec<Level>,
}

impl Topology {
    /// One domain of `level`, or none.
    pub fn required(level: impl Into<Level>) -> Self {
        Self { required: Some(level.into()), preferred: Vec::new() }
    }

    /// One domain of `level` if there is room in one, and else as few as can be.
    pub fn preferred(level: impl Into<Level>) -> Self {
        Self { required: None, preferred: vec![level.into()] }
    }

    /// Whether it asks for nothing.
    pub fn is_empty(&self) -> bool {
        self.required.is_none() && self.preferred.is_empty()
    }
}

/// A way to divide the nodes into domains, such as racks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// By the values of this node label.
    Label(Name),
    /// By the widest [declared domains](DeclaredDomain) of this tier or a lower one. Above the highest tier, all
    /// nodes are one domain.
    Tier(u32),
    /// The same, for the tier that has this name.
    NamedTier(Name),
}

impl From<Name> for Level {
    fn from(key: Name) -> Self {
        Self::Label(key)
    }
}

impl From<&str> for Level {
    fn from(key: &str) -> Self {
        Self::Label(key.into())
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(key) => write!(f, "{key}"),
            Self::Tier(tier) => write!(f, "tier {tier}"),
            Self::NamedTier(name) => write!(f, "tier {name}"),
        }
    }
}

/// A domain that an object of the cluster declares, as Volcano's `HyperNode` does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeclaredDomain {
    /// Lower is narrower.
    pub tier: u32,
    /// Another way to name its tier.
    pub tier_name: Option<Name>,
    /// It has the nodes that any of these match.
    pub nodes: Vec<NodeMatch>,
    /// It also has the nodes of these declared domains. One whose tier is not lower than its own is left out, so
    /// there can be no cycle.
    pub children: Vec<Name>,
}

/// Some nodes of a [`DeclaredDomain`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeMatch {
    /// The one of this name.
    Name(Name),
    /// Those in whose name the pattern is found.
    Pattern(Pattern),
    /// Those whose labels match.
    Labels(LabelSelector),
}

impl NodeMatch {
    /// Whether `node` is one of them.
    pub fn matches(&self, node: &Node) -> bool {
        match self {
            Self::Name(name) => node.name == *name,
            Self::Pattern(pattern) => pattern.is_found_in(&node.name),
            Self::Labels(selector) => selector.matches(&node.labels),
        }
    }
}
