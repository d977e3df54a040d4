//! Asks a profile's extenders, off the scheduling thread.

use std::collections::BTreeMap;
use std::error::Error;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use crate::extender::{Extender, ExtenderError, Verbs, wants};
use crate::model::{Name, Node, Pod};
use crate::plugin::Status;
use crate::preemption::Candidate;
use crate::profile::Profile;

/// What the extenders made of a pod's feasible nodes.
#[derive(Clone, Debug, Default)]
pub struct ExtenderResult {
    /// The nodes that all of them let through, with the points that they add.
    pub(crate) accepted: BTreeMap<Name, i64>,
    pub(crate) refused: BTreeMap<Name, Status>,
}

/// A set of a profile's extenders, so that pods that wait for the same ones can be counted together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExtenderSet(u64);

impl ExtenderSet {
    /// No extender.
    pub const NONE: Self = Self(0);
}

/// The extenders that want one of `verbs` asked about `pod`.
pub fn interested_extenders(profile: &Profile, pod: &Pod, verbs: Verbs) -> ExtenderSet {
    let interested =
        (0..).zip(profile.extenders.iter()).filter(|(_, extender)| wants(&***extender, pod, verbs));
    ExtenderSet(interested.fold(0, |bits, (position, _)| bits | 1_u64.rotate_left(position)))
}

/// Has the extenders filter `nodes` one after another, then prioritize what is left all at once.
pub async fn run_extenders(
    profile: &Profile,
    pod: &Pod,
    mut nodes: Vec<Arc<Node>>,
) -> Result<ExtenderResult, ExtenderError> {
    let mut refused = BTreeMap::new();
    for extender in profile.extenders_for(pod, Verbs::FILTER) {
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
    let scorers = profile.extenders_for(pod, Verbs::PRIORITIZE).filter(|_| nodes.len() > 1);
    let asked: Vec<_> =
        scorers.map(|extender| ask(extender, async { extender.prioritize(pod, &nodes).await })).collect();
    for (node, points) in futures::future::join_all(asked).await.into_iter().flatten().flatten().flatten() {
        accepted.entry(node).and_modify(|sum| *sum = sum.saturating_add(points));
    }
    Ok(ExtenderResult { accepted, refused })
}

/// Has the extenders narrow the ways to make room for `pod`, one after another.
pub async fn run_preempt_extenders(
    profile: &Profile,
    pod: &Pod,
    mut candidates: Vec<Candidate>,
) -> Result<Vec<Candidate>, ExtenderError> {
    for extender in profile.extenders_for(pod, Verbs::PREEMPT) {
        if candidates.is_empty() {
            break;
        }
        if let Some(vetted) = ask(extender, async { extender.preempt(pod, &candidates).await }).await? {
            candidates = vetted;
        }
    }
    Ok(candidates)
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
