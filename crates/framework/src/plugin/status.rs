use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use smallvec::{SmallVec, smallvec};

/// Success, or why not.
pub type Verdict = Result<(), Status>;

/// The ways in which a plugin says no.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    /// The pod does not fit, but evicting others might help.
    Unschedulable,
    /// The pod does not fit, and evicting others cannot help.
    #[doc(alias = "UnschedulableAndUnresolvable")]
    Unresolvable,
    /// The pod waits for something that is under way, and needs no back-off once woken.
    Pending,
    /// The plugin could not tell. The attempt ends, and is repeated after a back-off.
    Error,
}

/// A rejection or an error, with the reasons that the pod's owner will read.
///
/// Any [`Error`](std::error::Error) converts into one, so `?` works in a plugin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    code: Code,
    reasons: SmallVec<[Cow<'static, str>; 1]>,
}

impl Status {
    /// A status with one reason. A filter's reason follows a count of nodes, as in
    /// `3 node(s) had no free slot`, so it should not name the node.
    pub fn new(code: Code, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { code, reasons: smallvec![reason.into()] }
    }

    /// See [`Code::Unschedulable`].
    pub fn unschedulable(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Code::Unschedulable, reason)
    }

    /// See [`Code::Unresolvable`].
    pub fn unresolvable(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Code::Unresolvable, reason)
    }

    /// See [`Code::Error`].
    pub fn error(cause: impl fmt::Display) -> Self {
        Self::new(Code::Error, cause.to_string())
    }

    /// Both rejections at once: all their reasons, and unresolvable if either is.
    pub fn and(mut self, other: Self) -> Self {
        let severity = |code: &Code| match code {
            Code::Unschedulable => 0,
            Code::Pending => 1,
            Code::Unresolvable => 2,
            Code::Error => 3,
        };
        self.code = std::cmp::max_by_key(self.code, other.code, severity);
        self.reasons.extend(other.reasons);
        self
    }

    /// Its kind.
    pub fn code(&self) -> Code {
        self.code
    }

    /// Its reasons.
    pub fn reasons(&self) -> impl Iterator<Item = &str> {
        self.reasons.iter().map(|reason| &**reason)
    }
}

impl<E: std::error::Error> From<E> for Status {
    fn from(error: E) -> Self {
        Self::error(error)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reasons.join(", "))
    }
}

/// How many nodes gave each reason. It shows as kube-scheduler's `2 Insufficient cpu, 3 Too many pods`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reasons(BTreeMap<String, usize>);

impl Reasons {
    /// Counts `nodes` more under `reason`.
    pub(crate) fn add(&mut self, reason: &str, nodes: usize) {
        match self.0.get_mut(reason) {
            Some(count) => *count += nodes,
            None if nodes > 0 => _ = self.0.insert(reason.to_owned(), nodes),
            None => {}
        }
    }

    /// Counts one node under each reason of `status`.
    pub(crate) fn add_status(&mut self, status: &Status) {
        status.reasons().for_each(|reason| self.add(reason, 1));
    }

    /// The commonest first.
    pub(crate) fn into_counts(self) -> Vec<(String, usize)> {
        let mut counts: Vec<_> = self.0.into_iter().collect();
        counts.sort_by_key(|(_, nodes)| std::cmp::Reverse(*nodes));
        counts
    }
}

impl fmt::Display for Reasons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<_> = self.0.iter().map(|(reason, nodes)| format!("{nodes} {reason}")).collect();
        // As text, so that 17 precedes 2: programs match on kube-scheduler's order.
        parts.sort_unstable();
        f.write_str(&parts.join(", "))
    }
}
