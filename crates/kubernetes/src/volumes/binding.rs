//! `VolumeBinding`.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::model::{Name, Pod};
use bayplan_framework::plugin::{
    Assignment, Candidates, Change, Code, Context, ContextMut, Dependency, Events, Extensions, Filter,
    Plugin, PreBind, PreFilter, PreScore, Reserve, Scale, Score, Scoring, Sheet, Sieve, Status, Topics,
    Verdict,
};
use bayplan_framework::profile::ArgumentError;
use bayplan_framework::snapshot::{NodeSet, NodeView, ObjectChange, Snapshot};
use futures::future::{Either, select, try_join_all};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::model::{Capacity, ClaimPhase, Driver, StorageClass, Traits, Volume, VolumeClaim};
use super::needs::{BindingState, Need, Needs, needs_of, plain_needs};
use super::provisioning::PreBindTask;
use super::storage::{Delayed, NO_ROOM, NO_VOLUME, Storage};
use crate::api::Api;
use crate::converge::WriteError;
use crate::pods_by_claim::AttemptId;
use crate::reach::Reach;

const OUT_OF_REACH: &str = "node(s) didn't match PersistentVolume's node affinity";
const DANGLING: &str = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)";
/// kube-scheduler's default.
const DEFAULT_BIND_TIMEOUT_SECONDS: u32 = 600;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Arguments {
    bind_timeout_seconds: Option<u32>,
    /// It shapes a score that kube-scheduler has off by default, and that Bayplan does not have.
    #[serde(rename = "shape")]
    _shape: Option<IgnoredAny>,
}

pub(crate) struct VolumeBinding {
    api: Arc<dyn Api>,
    timeout: Duration,
}

#[derive(Clone, Default)]
pub(crate) struct State {
    delayed: Vec<Delayed>,
    refusals: Vec<Name>,
    attempt: AttemptId,
    tasks: Vec<PreBindTask>,
}

impl VolumeBinding {
    pub(crate) fn new(arguments: &Arguments, api: Arc<dyn Api>) -> Result<Self, ArgumentError> {
        match arguments.bind_timeout_seconds.unwrap_or(DEFAULT_BIND_TIMEOUT_SECONDS) {
            0 => {
                Err(ArgumentError::new("bindTimeoutSeconds", "no volume is bound in no time; use 1 or more"))
            }
            seconds => Ok(Self { api, timeout: Duration::from_secs(seconds.into()) }),
        }
    }
}

fn reaches(pod: &Pod) -> impl Iterator<Item = &Reach> {
    plain_needs(pod)
        .iter()
        .filter_map(|need| if let BindingState::Bound(reach, _) = &need.state { Some(reach) } else { None })
}

fn has_dangling_claim(pod: &Pod) -> bool {
    plain_needs(pod).iter().any(|need| need.state == BindingState::Dangling)
}

fn has_delayed_claim(pod: &Pod) -> bool {
    plain_needs(pod).iter().any(|need| need.request().is_some())
}

impl Plugin for VolumeBinding {
    const NAME: &'static str = "VolumeBinding";
    type State = State;

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions
            .pre_filter()
            .filter()
            .pre_score()
            .score()
            .reserve()
            .pre_bind()
            .index::<Storage>()
            .only_with::<Needs>();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED | Events::NODE_LABELS | Events::POD_REMOVED | Events::OBJECT
    }

    // A change to the pod's own claims changes its shape, and so wakes it anyway.
    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        match change {
            Change::Object(change) => plain_needs(cx.pod).iter().any(|need| could_serve(change, need)),
            // What was only chosen for it is free again.
            Change::Pod { old: Some(old), .. } => has_delayed_claim(old) && has_delayed_claim(cx.pod),
            _ => true,
        }
    }

    fn subscribe(&self, cx: &Context<'_>, topics: &mut Topics) -> Events {
        for need in plain_needs(cx.pod) {
            let Some(request) = need.request() else { continue };
            topics.add(Topic::AnyClass);
            topics.add(Topic::Class(&request.traits.class));
            if let Some(name) = &need.tracked {
                topics.add(Topic::Named(name));
                topics.add(Topic::AnyVolume);
            }
        }
        Events::POD_REMOVED | Events::OBJECT
    }

    fn publish(&self, _: &Snapshot, change: &Change, topics: &mut Topics) {
        match change {
            Change::Object(change) => {
                let classes = [
                    change
                        .after::<Volume>()
                        .filter(|volume| volume.claim.is_none())
                        .map(|volume| &volume.traits.class),
                    grown_capacity(change).map(|capacity| &capacity.class),
                    change.is::<StorageClass>().then(|| &change.key().name),
                    promised_class(change),
                ];
                classes.into_iter().flatten().for_each(|class| topics.add(Topic::Class(class)));
                topics.add(Topic::Named(&change.key().name));
                if change.is::<Driver>() {
                    topics.add(Topic::AnyClass);
                } else if change.is::<Volume>() {
                    topics.add(Topic::AnyVolume);
                }
            }
            Change::Pod { old: Some(old), .. } if has_delayed_claim(old) => topics.add(Topic::AnyClass),
            _ => {}
        }
    }
}

/// What a claim that waits for its pod's node may be helped by.
#[derive(Hash)]
enum Topic<'a> {
    /// There may be more storage of this class.
    Class(&'a Name),
    AnyClass,
    /// An object of this name has changed.
    Named(&'a Name),
    AnyVolume,
}

fn grown_capacity(change: &ObjectChange) -> Option<&Capacity> {
    change.after::<Capacity>().filter(|new| {
        change
            .before::<Capacity>()
            .is_none_or(|old| old.bytes < new.bytes || old.total < new.total || old.reach != new.reach)
    })
}

/// The class of a claim that has changed, if storage was promised to it. That may count no longer.
fn promised_class(change: &ObjectChange) -> Option<&Name> {
    let old = change.before::<VolumeClaim>()?;
    matches!(old.phase, ClaimPhase::Selected(_) | ClaimPhase::Binding).then(|| &old.request.traits.class)
}

fn could_serve(change: &ObjectChange, need: &Need) -> bool {
    let Some(Traits { class, bytes, .. }) = need.request().map(|request| &request.traits) else {
        return false;
    };
    let is_large = |its_class: &Name, its_bytes: u128| its_class == class && its_bytes >= *bytes;
    change.after::<Volume>().is_some_and(|volume| is_large(&volume.traits.class, volume.traits.bytes) && volume.claim.is_none())
        || grown_capacity(change).is_some_and(|capacity| is_large(&capacity.class, capacity.bytes))
        || (change.is::<StorageClass>() && change.key().name == *class)
        || change.is::<Driver>()
        || promised_class(change) == Some(class)
        // What is recorded for its claim may have changed.
        || need.tracked.as_ref().is_some_and(|name| change.key().name == *name || change.is::<Volume>())
}

impl PreFilter for VolumeBinding {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, state: &mut State) -> Result<Candidates, Status> {
        let needs = plain_needs(cx.pod);
        if let Some(reason) = needs.iter().find_map(Need::unusable_reason) {
            return Err(Status::unresolvable(reason.to_owned()));
        }
        if needs.iter().any(|need| need.state == BindingState::Immediate) {
            return Err(Status::unresolvable("pod has unbound immediate PersistentVolumeClaims"));
        }
        state.delayed = cx.snapshot().index::<Storage>().delayed(cx.snapshot(), cx.pod);
        Ok(Candidates::All)
    }
}

impl Filter for VolumeBinding {
    fn filter(&self, cx: &Context<'_>, state: &State, node: NodeView<'_>) -> Verdict {
        if has_dangling_claim(cx.pod) {
            return Err(Status::unresolvable(DANGLING));
        }
        if !reaches(cx.pod).all(|reach| reach.admits(&node)) {
            return Err(Status::unresolvable(OUT_OF_REACH));
        }
        cx.snapshot.index::<Storage>().choose(&state.delayed, node).map(drop).map_err(Status::unresolvable)
    }

    fn filter_column(&self, cx: &Context<'_>, state: &State, sieve: &mut Sieve<'_>) -> Verdict {
        if has_dangling_claim(cx.pod) {
            sieve.reject(Code::Unresolvable, DANGLING, |_, all| all);
        }
        reaches(cx.pod).for_each(|reach| reach.sift(cx.snapshot, sieve, OUT_OF_REACH));
        if state.delayed.is_empty() {
            return Ok(());
        }
        let storage = cx.snapshot.index::<Storage>();
        let mut failing = [(NO_VOLUME, NodeSet::new()), (NO_ROOM, NodeSet::new())];
        for (first, nodes) in storage.group(cx.snapshot, &state.delayed, sieve.passing()).into_groups() {
            if let Some(Err(reason)) =
                cx.snapshot.node(first).map(|node| storage.choose(&state.delayed, node))
            {
                failing[usize::from(reason == NO_ROOM)].1.union_with(&nodes);
            }
        }
        for (reason, nodes) in &failing {
            sieve.reject_set(Code::Unresolvable, reason, nodes);
        }
        Ok(())
    }

    fn filter_depends_on(&self, cx: &Context<'_>, state: &State) -> Dependency {
        if state.delayed.is_empty() {
            return Dependency::node_facts();
        }
        Dependency::node_usage().given([cx.snapshot.index::<Storage>().version]).given_hash(&state.delayed)
    }
}

impl PreScore for VolumeBinding {
    fn pre_score(&self, cx: &mut ContextMut<'_>, state: &mut State, _: &NodeSet) -> Result<Scoring, Status> {
        let waiters = &cx.snapshot().index::<Storage>().waiters;
        let claims = needs_of(cx.pod).filter_map(|(need, key)| key.filter(|_| need.tracked.is_some()));
        state.refusals = claims.flat_map(|key| waiters.refusals(&key)).cloned().collect();
        Ok(if state.refusals.is_empty() { Scoring::Skip } else { Scoring::PerNode })
    }

    fn reads_feasible(&self, _: &Context<'_>) -> bool {
        false
    }
}

/// Prefers the nodes that provisioners have given back least often. Otherwise the same one would win each time.
impl Score for VolumeBinding {
    const SCALE: Scale = Scale::REVERSE_SHARE_OF_MAX;

    fn score(&self, _: &Context<'_>, state: &State, node: NodeView<'_>) -> Result<i32, Status> {
        Ok(state.refusals.iter().filter(|refused| **refused == node.name).count().try_into()?)
    }

    fn score_column(&self, cx: &Context<'_>, state: &State, sheet: &mut Sheet<'_>) -> Verdict {
        sheet.each_node_in_turn(|node| self.score(cx, state, node))
    }

    fn score_depends_on(&self, _: &Context<'_>, state: &State) -> Dependency {
        Dependency::node_facts().given_hash(&state.refusals)
    }
}

impl Reserve for VolumeBinding {
    fn reserve(&self, cx: &mut ContextMut<'_>, state: &mut State, node: &Name) -> Verdict {
        if state.delayed.is_empty() {
            return Ok(());
        }
        let pod = cx.pod;
        let reserved = cx.update_index(|storage: &mut Storage, snapshot| {
            let (attempt, choices) = storage.reserve(pod)?;
            let tasks = choices.into_iter().map(|choice| {
                let is_recorded = storage.recorded(snapshot, &choice.0).is_some();
                storage.waiters.add(snapshot, (&pod.uid, attempt, node), choice, is_recorded)
            });
            Some((attempt, tasks.collect()))
        });
        (state.attempt, state.tasks) = reserved.ok_or_else(|| Status::unschedulable(NO_VOLUME))?;
        Ok(())
    }

    fn unreserve(&self, cx: &mut ContextMut<'_>, state: &mut State, _: &Name) {
        for task in std::mem::take(&mut state.tasks) {
            cx.update_index(|storage: &mut Storage, snapshot| {
                storage.unreserve(snapshot, &task.claim, state.attempt);
            });
        }
    }
}

impl PreBind for VolumeBinding {
    fn needs_pre_bind(&self, state: &State) -> bool {
        !state.tasks.is_empty() && self.api.store().is_some()
    }

    async fn pre_bind(&self, _: &Assignment, state: &State) -> Verdict {
        let Some(store) = self.api.store() else { return Ok(()) };
        let failed = |task: &PreBindTask, cause: WriteError| {
            Status::error(format_args!(
                "binding volumes: persistentvolumeclaim {:?}: {cause}",
                task.claim.name
            ))
        };
        for task in &state.tasks {
            task.write(store).await.map_err(|cause| failed(task, cause))?;
        }
        let waits = state
            .tasks
            .iter()
            .map(|task| async move { task.bound().await.map_err(|cause| failed(task, cause)) });
        match select(pin!(try_join_all(waits)), store.sleep(self.timeout)).await {
            Either::Left((outcome, _)) => outcome.map(drop),
            Either::Right(_) => {
                let late: Vec<_> =
                    state.tasks.iter().filter(|task| !task.is_over()).map(|task| &task.claim.name).collect();
                let seconds = self.timeout.as_secs();
                Err(Status::error(format_args!(
                    "binding volumes: the claims {late:?} were not bound within {seconds}s; their events may say why"
                )))
            }
        }
    }
}
