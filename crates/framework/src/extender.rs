//! Outside services that have a say in a decision.
//!
//! The scheduling thread never waits for one. An attempt that needs an extender ends, holding
//! nothing; the caller asks off the thread, and the answer feeds a fresh attempt.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures::FutureExt;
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
    extender: String,
    cause: String,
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

/// What the extenders made of a pod's feasible nodes.
#[derive(Clone, Debug, Default)]
#[doc(hidden)]
pub struct Advice {
    /// The nodes that all of them let through, with the points that they add.
    pub(crate) accepted: BTreeMap<Name, i64>,
    pub(crate) refused: BTreeMap<Name, Status>,
}

/// A set of a profile's extenders, so that pods that wait for the same ones can be counted together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(hidden)]
pub struct Audience(u64);

impl Audience {
    /// No extender.
    pub const NONE: Self = Self(0);
}

impl Profile {
    /// The extenders that want one of `verbs` asked about `pod`.
    #[doc(hidden)]
    pub fn audience(&self, pod: &Pod, verbs: Verbs) -> Audience {
        let interested =
            (0..).zip(self.extenders.iter()).filter(|(_, extender)| wants(&***extender, pod, verbs));
        Audience(interested.fold(0, |bits, (position, _)| bits | 1_u64.rotate_left(position)))
    }

    pub(crate) fn extenders_for(&self, pod: &Pod, verbs: Verbs) -> impl Iterator<Item = &dyn Extender> {
        self.extenders.iter().map(|extender| &**extender).filter(move |extender| wants(*extender, pod, verbs))
    }

    /// Has the extenders filter `nodes` one after another, then prioritize what is left all at once.
    #[doc(hidden)]
    pub async fn advise(&self, pod: &Pod, mut nodes: Vec<Arc<Node>>) -> Result<Advice, ExtenderError> {
        let mut refused = BTreeMap::new();
        for extender in self.extenders_for(pod, Verbs::FILTER) {
            if nodes.is_empty() {
                break;
            }
            let Some(mut answer) = ask(extender, async { extender.filter(pod, &nodes).await }).await? else {
                continue;
            };
            answer.passed.sort_unstable();
            let mut reasons: BTreeMap<_, _> = answer.refused.into_iter().collect();
            for node in nodes.extract_if(.., |node| answer.passed.binary_search(&node.name).is_err()) {
                let unexplained = || Status::unschedulable("node(s) were filtered out by an extender");
                refused.insert(node.name.clone(), reasons.remove(&node.name).unwrap_or_else(unexplained));
            }
        }
        let mut accepted: BTreeMap<_, i64> = nodes.iter().map(|node| (node.name.clone(), 0)).collect();
        let scorers = self.extenders_for(pod, Verbs::PRIORITIZE).filter(|_| nodes.len() > 1);
        let asked: Vec<_> =
            scorers.map(|extender| ask(extender, async { extender.prioritize(pod, &nodes).await })).collect();
        for (node, points) in futures::future::join_all(asked).await.into_iter().flatten().flatten().flatten()
        {
            accepted.entry(node).and_modify(|sum| *sum = sum.saturating_add(points));
        }
        Ok(Advice { accepted, refused })
    }

    /// Has the extenders narrow the ways to make room for `pod`, one after another.
    #[doc(hidden)]
    pub async fn vet(
        &self,
        pod: &Pod,
        mut candidates: Vec<Candidate>,
    ) -> Result<Vec<Candidate>, ExtenderError> {
        for extender in self.extenders_for(pod, Verbs::PREEMPT) {
            if candidates.is_empty() {
                break;
            }
            if let Some(vetted) = ask(extender, async { extender.preempt(pod, &candidates).await }).await? {
                candidates = vetted;
            }
        }
        Ok(candidates)
    }
}

/// An extender whose `verbs` panics is asked everything, so that the call itself can report what is wrong.
fn wants(extender: &dyn Extender, pod: &Pod, verbs: Verbs) -> bool {
    catch_unwind(AssertUnwindSafe(|| extender.verbs(pod))).map_or(true, |wanted| wanted.intersects(verbs))
}

/// `None` if the extender failed and may be ignored.
async fn ask<T>(
    extender: &dyn Extender,
    question: impl Future<Output = Result<T, Box<dyn Error + Send + Sync>>>,
) -> Result<Option<T>, ExtenderError> {
    match AssertUnwindSafe(question).catch_unwind().await.unwrap_or_else(|_| Err("it panicked".into())) {
        Ok(answer) => Ok(Some(answer)),
        Err(_) if extender.is_ignorable() => Ok(None),
        Err(cause) => Err(ExtenderError { extender: extender.name().to_owned(), cause: cause.to_string() }),
    }
}
