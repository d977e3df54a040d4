use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use bayplan_framework::engine::Options;
use bayplan_framework::model::{Labels, Name};
use bayplan_framework::profile::ProfileSpec;

/// How the loop behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// One profile for each scheduler name. Pods that give another name are counted, never placed.
    pub profiles: Vec<ProfileSpec>,
    /// Whether the first profile also takes the pods whose scheduler name has no profile.
    pub adopts_all_pods: bool,
    /// If there are any, only the nodes that match one of these are used.
    pub node_selector: Vec<NodeLabel>,
    /// How plugins are run.
    pub engine: Options,
    /// How long a pod backs off after its first error. It doubles with each further one.
    pub initial_backoff: Duration,
    /// The longest back-off.
    pub max_backoff: Duration,
    /// A parked pod is tried again after this long even if no event woke it, in case a plugin's hint
    /// was wrong. Lowering it costs one attempt for each parked shape that often.
    pub sweep_after: Duration,
    /// No pod is decided while this many binds are unanswered, so a slow API server slows placement
    /// rather than growing a backlog. Raising it makes decisions staler by the time that they land.
    pub max_binds_in_flight: NonZeroUsize,
}

impl Settings {
    /// The default name of the scheduler.
    pub const DEFAULT_NAME: &str = "bayplan";
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            profiles: vec![ProfileSpec::new(Self::DEFAULT_NAME)],
            adopts_all_pods: false,
            node_selector: Vec::new(),
            engine: Options::default(),
            initial_backoff: Duration::from_secs(1),
            max_backoff: Duration::from_secs(10),
            sweep_after: Duration::from_mins(5),
            max_binds_in_flight: NonZeroUsize::MIN.saturating_add(127),
        }
    }
}

/// One entry of a node selector, written `key:value` or `key=value`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeLabel {
    key: Name,
    value: Name,
}

impl NodeLabel {
    pub(crate) fn is_among(&self, labels: &Labels) -> bool {
        labels.get(&self.key) == Some(&self.value)
    }
}

/// Text that is not a [`NodeLabel`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a node label; write key:value or key=value, such as nodeRole:training")]
pub struct NodeLabelError(String);

impl FromStr for NodeLabel {
    type Err = NodeLabelError;

    fn from_str(text: &str) -> Result<Self, NodeLabelError> {
        let is_made_of =
            |part: &str, marks: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
        match text.split_once([':', '=']).map(|(key, value)| (key.trim(), value.trim())) {
            Some((key, value)) if !key.is_empty() && is_made_of(key, "-_./") && is_made_of(value, "-_.") => {
                Ok(Self { key: key.into(), value: value.into() })
            }
            _ => Err(NodeLabelError(text.to_owned())),
        }
    }
}

impl std::fmt::Display for NodeLabel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.key, self.value)
    }
}
