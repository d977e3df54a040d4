use std::fmt;

use super::Point;
use crate::model::Name;

/// A plugin's factory cannot use its arguments.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}{}{cause}", if path.is_empty() { "" } else { ": " })]
#[non_exhaustive]
pub struct ArgumentError {
    /// Where in the arguments, as in `scoringStrategy.resources[0].weight`; empty for the whole.
    pub path: String,
    /// What is wrong, and what would be right.
    pub cause: String,
}

impl ArgumentError {
    /// The argument at `path` is wrong.
    pub fn new(path: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { path: path.into(), cause: cause.into() }
    }
}

/// What is wrong with a profile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The registry has no such plugin.
    #[error("there is no such plugin{}", .nearest.map(|name| format!("; did you mean {name}?")).unwrap_or_default())]
    UnknownPlugin {
        /// The registered name that is most like it.
        nearest: Option<&'static str>,
    },
    /// A plugin is enabled twice in one list.
    #[error("it is enabled twice; remove one entry")]
    EnabledTwice,
    /// A plugin is enabled at a point that it does not implement.
    #[error("it does not implement this extension point; remove it here")]
    PointNotImplemented,
    /// A plugin's arguments are wrong.
    #[error("bad arguments: {0}")]
    Arguments(ArgumentError),
    /// There is not exactly one QueueSort plugin, or not the same in every profile.
    #[error("every profile needs exactly one QueueSort plugin, the same one with the same arguments")]
    QueueSort,
    /// The registry has a default Bind plugin and the profile has none.
    #[error("no Bind plugin is enabled, so no pod could be bound; enable one")]
    NoBinder,
    /// A plugin watches a resource as a type that another resource is stored as.
    #[error("it watches two resources as one Rust type; give each a type of its own")]
    WatchTypeTaken,
    /// Two profiles have one name.
    #[error("another profile has the same scheduler name; rename one")]
    DuplicateName,
    /// The profile has more plugins, or higher weights, than can be added up.
    #[error("a profile may have at most 128 plugins, with weights that sum to at most 40,000,000")]
    TooLarge,
}

/// A [`Problem`] and where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProfileError {
    /// The profile's scheduler name.
    pub profile: Name,
    /// The list that it is in; `None` for the list for all points, for arguments, and for the whole.
    pub point: Option<Point>,
    /// The plugin, if one is to blame.
    pub plugin: Option<Name>,
    /// What is wrong.
    pub problem: Problem,
}

impl fmt::Display for ProfileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "profile {}", self.profile)?;
        self.plugin.iter().try_for_each(|plugin| write!(f, ", plugin {plugin}"))?;
        self.point.iter().try_for_each(|point| write!(f, " at {point}"))?;
        write!(f, ": {}", self.problem)
    }
}

impl std::error::Error for ProfileError {}

/// Everything that is wrong with a set of profiles, one to a line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
pub struct ProfileErrors(pub Vec<ProfileError>);
