//! The rules that find a pod's queue.

use std::str::FromStr;

use bayplan_framework::model::Name;
use bayplan_objects::User;

/// One way to find a pod's queue.
///
/// A name that starts with `root.` is a full path. Any other goes below the result of the `parent` rule, or
/// below `root`. Its dots become `_dot_`, unless it is fixed, or is provided and names a queue that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlacementRule {
    /// Where the name comes from.
    pub source: QueueSource,
    /// Whether the queue is made if it does not exist.
    pub create: bool,
    /// Gives the queue that the name goes below.
    pub parent: Option<Box<Self>>,
    /// Whom the rule is for; without one, everyone.
    pub filter: Option<UserFilter>,
}

impl PlacementRule {
    /// A rule for everyone, with no parent, that makes no queue.
    pub fn new(source: QueueSource) -> Self {
        Self { source, create: false, parent: None, filter: None }
    }
}

/// Where a [`PlacementRule`] takes a queue's name from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueueSource {
    /// The queue that the pod, or else its namespace, names.
    Provided,
    /// The user's name, which is never a full path.
    User,
    /// The tag of this name, in any case: `namespace`, or one of the namespace's [tags](crate::Tenant::tags).
    Tag(Name),
    /// This name or path.
    Fixed(Name),
}

/// Passes the users that it lists or, if it denies, all others. One that lists nobody lists everyone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct UserFilter {
    /// Whether those listed are the ones refused.
    pub denies: bool,
    /// The users that it lists.
    pub users: NameList,
    /// The groups whose members it lists.
    pub groups: NameList,
}

impl UserFilter {
    pub(crate) fn passes(&self, user: &User) -> bool {
        let is_listed = (self.users.is_empty() && self.groups.is_empty())
            || self.users.contains(user.name.as_str())
            || user.groups.iter().any(|group| self.groups.contains(group.as_str()));
        is_listed != self.denies
    }
}

/// Some users or groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NameList {
    /// Those with one of these names.
    Exactly(Vec<Name>),
    /// Those in whose name the pattern is found.
    Matching(Pattern),
}

impl NameList {
    fn is_empty(&self) -> bool {
        matches!(self, Self::Exactly(names) if names.is_empty())
    }

    fn contains(&self, name: &str) -> bool {
        match self {
            Self::Exactly(names) => names.iter().any(|listed| *listed == name),
            Self::Matching(pattern) => pattern.is_found_in(name),
        }
    }
}

impl Default for NameList {
    fn default() -> Self {
        Self::Exactly(Vec::new())
    }
}

/// A regular expression. It is not anchored, and matches in time that is linear in the text.
#[derive(Clone, Debug)]
pub struct Pattern(regex_lite::Regex);

impl Pattern {
    /// The text that it was parsed from.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub(crate) fn is_found_in(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Pattern {}

/// Text that is not a [`Pattern`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a regular expression: {cause}")]
pub struct PatternError {
    text: String,
    cause: String,
}

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let refusal =
            |error: regex_lite::Error| PatternError { text: text.to_owned(), cause: error.to_string() };
        regex_lite::Regex::new(text).map(Self).map_err(refusal)
    }
}
