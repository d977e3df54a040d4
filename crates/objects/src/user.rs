//! Who submits work, who may, and how much each may use.

use std::{collections::BTreeSet, fmt, num::NonZeroU32};

use bayplan_resources::Limit;

use crate::{GroupName, UserName};

/// The owner of an application.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct User {
    /// The name.
    pub name: UserName,
    /// The groups; never none.
    pub groups: Vec<GroupName>,
}

impl User {
    /// A user in `groups` or, if there are none, in one group with the user's own name.
    pub fn new(name: UserName, mut groups: Vec<GroupName>) -> Self {
        if groups.is_empty() {
            groups.push(name.as_str().into());
        }
        Self { name, groups }
    }

    /// `nobody`, who owns the work that names no user.
    pub fn nobody() -> Self {
        Self::new("nobody".into(), Vec::new())
    }
}

/// A user or a group whose usage is tracked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Principal {
    /// One user. In a limit, `*` gives each user who has no limit of their own a copy.
    User(UserName),
    /// All of a group's members together. The group `*` is one pool for those in no group with a limit.
    Group(GroupName),
}

/// Stands for every user or group.
pub(crate) const ANYONE: &str = "*";

/// Shows `user ada` or `group staff`.
impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(name) => write!(f, "user {name}"),
            Self::Group(name) => write!(f, "group {name}"),
        }
    }
}

/// What some users and groups may each use in a queue and all below it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct UserLimit {
    /// What it is for, in its author's words.
    pub description: String,
    /// The users; see [`Principal::User`].
    pub users: Vec<UserName>,
    /// The groups; see [`Principal::Group`]. An application is charged to the first that its user is in.
    pub groups: Vec<GroupName>,
    /// The most that each may have on nodes.
    pub max: Limit,
    /// The most applications that each may have on nodes.
    pub max_applications: Option<NonZeroU32>,
}

/// An access list. `*` in either part admits everyone; an empty list admits nobody.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Acl {
    /// The users that it admits.
    pub users: BTreeSet<UserName>,
    /// The groups whose members it admits.
    pub groups: BTreeSet<GroupName>,
}

impl Acl {
    /// Whether it lists `user` or one of their groups.
    pub fn admits(&self, user: &User) -> bool {
        self.users.contains(ANYONE)
            || self.groups.contains(ANYONE)
            || self.users.contains(&user.name)
            || user.groups.iter().any(|group| self.groups.contains(group))
    }
}
