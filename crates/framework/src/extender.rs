//! Outside services that have a say in a decision.
//!
//! The scheduling thread never waits for one. An attempt that needs an extender ends, holding
//! nothing; the caller asks off the thread, and the answer feeds a fresh attempt.

use std::error::Error;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures::future::BoxFuture;

use crate::model::{Name, Node, Pod};
use crate::plugin::{Assignment, BindError, Status};
use crate::preemption::Candidate;
use crate::profile::Profile;

bitflags::bitflags! {
    /// The questions that an extender answers.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Verbs: u8 {
        /// [`Extender::filter`].
        const FILTER = 1;
        /// [`Extender::prioritize`].
        const PRIORITIZE = 1 << 1;
        /// [`Extender::preempt`].
        const PREEMPT = 1 << 2;
        /// [`Extender::bind`], in place of the Bind plugins.
        const BIND = 1 << 3;
    }
}

/// An extender could not be reached, or gave no usable answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("extender {extender}: {cause}")]
pub struct ExtenderError {
    pub(crate) extender: String,
    pub(crate) cause: String,
}

/// An extender's answer, or why there is none.
pub type Answer<'a, T> = BoxFuture<'a, Result<T, Box<dyn Error + Send + Sync>>>;

/// The nodes that an extender lets through, and why it stops others.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filtered {
    /// The names of the nodes that pass.
    pub passed: Vec<Name>,
    /// Why others do not.
    pub refused: Vec<(Name, Status)>,
}

impl Filtered {
    /// These pass, and those do not.
    pub fn new(passed: Vec<Name>, refused: Vec<(Name, Status)>) -> Self {
        Self { passed, refused }
    }
}

/// An outside service. Each call must end by itself within a bounded time.
pub trait Extender: Debug + Send + Sync + 'static {
    /// What messages call it.
    fn name(&self) -> &str;

    /// The questions that it wants to be asked about `pod`. They may depend on the pod's shape alone.
    fn verbs(&self, pod: &Pod) -> Verbs;

    /// Whether scheduling goes on without it when it fails to filter or preempt.
    fn is_ignorable(&self) -> bool;

    /// Rules out some of `nodes`.
    fn filter<'a>(&'a self, pod: &'a Pod, nodes: &'a [Arc<Node>]) -> Answer<'a, Filtered>;

    /// What to add to the totals of `nodes`, its weight included. A failure adds nothing.
    fn prioritize<'a>(&'a self, pod: &'a Pod, nodes: &'a [Arc<Node>]) -> Answer<'a, Vec<(Name, i64)>>;

    /// Drops or changes some of the ways to make room for `pod`.
    fn preempt<'a>(&'a self, pod: &'a Pod, candidates: &'a [Candidate]) -> Answer<'a, Vec<Candidate>>;

    /// Binds a pod.
    fn bind<'a>(&'a self, assignment: &'a Assignment) -> BoxFuture<'a, Result<(), BindError>>;
}

impl Profile {
    pub(crate) fn extenders_for(&self, pod: &Pod, verbs: Verbs) -> impl Iterator<Item = &dyn Extender> {
        self.extenders.iter().map(|extender| &**extender).filter(move |extender| wants(*extender, pod, verbs))
    }
}

/// An extender whose `verbs` panics is asked everything, so that the call itself can report what is wrong.
pub(crate) fn wants(extender: &dyn Extender, pod: &Pod, verbs: Verbs) -> bool {
    catch_unwind(AssertUnwindSafe(|| extender.verbs(pod))).map_or(true, |wanted| wanted.intersects(verbs))
}
