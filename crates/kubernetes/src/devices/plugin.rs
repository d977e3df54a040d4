//! `DynamicResources`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bayplan_framework::internal::ClaimedResources;
use bayplan_framework::model::{Name, ObjectKey, Pod, PreemptionPolicy};
use bayplan_framework::plugin::{
    Assignment, Candidates, Change, Code, Context, ContextMut, Dependency, Events, Extensions, Filter,
    Plugin, PreBind, PreEnqueue, PreFilter, PreScore, Reserve, Scale, Score, Scoring, Sheet, Sieve, Status,
    Topics, Verdict,
};
use bayplan_framework::profile::ArgumentError;
use bayplan_framework::snapshot::{NodeSet, NodeView, ObjectChange, Snapshot};
use jiff::SignedDuration;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::binding_conditions::Awaited;
use super::commit::PreBindTask;
use super::extended_claim::ExtendedTask;
use super::index::Reserved;
use super::model::{DeviceClaim, DeviceClass, Slice, TaintRule};
use super::needs::{Need, Needs, Wants, needs_of};
use super::search::SearchFailure;
use super::{CountRequest, Devices};
use crate::api::Api;

const OUT_OF_REACH: &str = "resourceclaim not available on the node";
const NO_DEVICES: &str = "cannot allocate all claims";
/// The API's limit on the alternatives of one request.
const MOST_CHOICES: usize = 8;
/// kube-scheduler's default.
const DEFAULT_BINDING_TIMEOUT: Duration = Duration::from_mins(10);

/// kube-scheduler's arguments.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Arguments {
    /// It has no effect: here a search is bounded by its steps.
    #[serde(rename = "filterTimeout")]
    _filter_timeout: Option<IgnoredAny>,
    binding_timeout: Option<String>,
}

pub(crate) struct DynamicResources {
    api: Arc<dyn Api>,
    /// How long a pod waits for its devices' binding conditions.
    binding_timeout: Duration,
}

#[derive(Clone, Default)]
pub(crate) struct State {
    wants: Wants,
    reserved: Reserved,
}

impl DynamicResources {
    pub(crate) fn new(arguments: &Arguments, api: Arc<dyn Api>) -> Result<Self, ArgumentError> {
        let parse = |text: &str| {
            let timeout = text.parse::<SignedDuration>().ok().filter(SignedDuration::is_positive);
            timeout.map(SignedDuration::unsigned_abs).ok_or_else(|| {
                ArgumentError::new(
                    "bindingTimeout",
                    "write a time above zero with its unit, such as 10m or 90s",
                )
            })
        };
        let binding_timeout =
            arguments.binding_timeout.as_deref().map_or(Ok(DEFAULT_BINDING_TIMEOUT), parse)?;
        Ok(Self { api, binding_timeout })
    }
}

fn serve(cx: &Context<'_>, wants: &Wants, node: NodeView<'_>) -> Result<(), SearchFailure> {
    cx.snapshot.index::<Devices>().search(cx.snapshot, node, wants).serve(wants, None).map(drop)
}

/// Whether the node would do if it had no pods.
fn could_serve(cx: &Context<'_>, wants: &Wants, node: NodeView<'_>) -> bool {
    cx.snapshot.index::<Devices>().search_vacant(node).serve(wants, None).is_ok()
}

fn is_out_of_reach(wants: &Wants, node: NodeView<'_>) -> bool {
    let mut fixed =
        wants.iter().filter(|want| want.resolved.is_none()).filter_map(|want| want.existing.as_ref());
    fixed.any(|existing| !existing.allocation.reach.admits(&node))
}

fn selector_error(wants: &Wants) -> Option<&String> {
    wants.iter().find_map(|want| want.resolved.as_ref()?.error.as_ref())
}

struct NoDevices<'a>(&'a Wants);

impl fmt::Display for NoDevices<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match selector_error(self.0) {
            Some(error) => write!(f, "{NO_DEVICES} ({error})"),
            None => f.write_str(NO_DEVICES),
        }
    }
}

impl Plugin for DynamicResources {
    const NAME: &'static str = "DynamicResources";
    type State = State;

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_enqueue().pre_filter().filter().pre_score().score().reserve().pre_bind();
        extensions.index::<Devices>().only_with::<Needs>().only_with::<ClaimedResources>();
    }

    fn wakes_on(&self) -> Events {
        Events::NODE_ADDED
            | Events::NODE_LABELS
            | Events::NODE_ALLOCATABLE
            | Events::POD_REMOVED
            | Events::POD_RESHAPED
            | Events::OBJECT
    }

    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        let is_tracked = needs_of(cx.pod).iter().any(|need| matches!(need, Need::Tracked(..)));
        match change {
            Change::Object(change) => could_free_devices(change),
            Change::Pod { old: Some(old), .. } if !may_have_devices(old) => false,
            _ if is_tracked => true,
            _ => {
                let wants = cx.snapshot.index::<Devices>().wants(cx.snapshot, cx.pod);
                let Some((wants, node)) =
                    wants.zip(change.node_name().and_then(|name| cx.snapshot.node_named(name)))
                else {
                    return true;
                };
                let may_preempt = cx.pod.shape.preemption_policy != PreemptionPolicy::Never
                    && node.pods().any(|other| other.shape.priority < cx.pod.shape.priority);
                // Devices that other nodes can reach may have come free.
                wants.iter().filter_map(|want| want.resolved.as_ref()).any(|resolved| resolved.is_wide)
                    || serve(cx, &wants, node).is_ok()
                    || (may_preempt && could_serve(cx, &wants, node))
            }
        }
    }

    // There is one topic, that devices may have come free. The changes that have none cost waiting pods nothing.
    fn subscribe(&self, _: &Context<'_>, topics: &mut Topics) -> Events {
        topics.add(());
        Events::POD_REMOVED | Events::POD_RESHAPED | Events::OBJECT
    }

    fn publish(&self, _: &Snapshot, change: &Change, topics: &mut Topics) {
        match change {
            Change::Object(change) if could_free_devices(change) => topics.add(()),
            Change::Pod { old: Some(old), .. } if may_have_devices(old) => topics.add(()),
            _ => {}
        }
    }
}

fn may_have_devices(pod: &Pod) -> bool {
    !needs_of(pod).is_empty() || pod.shape.extracted.attached::<ClaimedResources>().is_some()
}

fn could_free_devices(change: &ObjectChange) -> bool {
    let has_let_go = |old: &DeviceClaim| {
        let is_kept = |new: &DeviceClaim| {
            new.allocation == old.allocation && new.reserved_for.len() >= old.reserved_for.len()
        };
        old.allocation.is_some() && !change.after().is_some_and(is_kept)
    };
    change.before().is_some_and(has_let_go)
        || change.is::<Slice>()
        || change.is::<DeviceClass>()
        || change.is::<TaintRule>()
}

impl PreEnqueue for DynamicResources {
    fn pre_enqueue(&self, cx: &Context<'_>) -> Verdict {
        if needs_of(cx.pod).contains(&Need::Unmade) {
            return Err(Status::unresolvable(
                "waiting for the resourceclaim controller to create its claims",
            ));
        }
        Ok(())
    }
}

impl PreFilter for DynamicResources {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, state: &mut State) -> Result<Candidates, Status> {
        self.pre_enqueue(&cx.shared())?;
        let pod = cx.pod;
        state.wants = cx
            .update_index(|devices: &mut Devices, snapshot| devices.prepare(snapshot, pod))
            .map_err(Status::unresolvable)?;
        let home = state.wants.iter().find_map(|want| want.existing.as_ref()?.allocation.reach.only_node());
        Ok(home.cloned().map_or(Candidates::All, Candidates::Prefer))
    }
}

impl Filter for DynamicResources {
    fn filter(&self, cx: &Context<'_>, State { wants, .. }: &State, node: NodeView<'_>) -> Verdict {
        serve(cx, wants, node).map_err(|miss| match miss {
            SearchFailure::OutOfReach => Status::unresolvable(OUT_OF_REACH),
            SearchFailure::NoDevices if could_serve(cx, wants, node) => {
                Status::unschedulable(NoDevices(wants).to_string())
            }
            SearchFailure::NoDevices => Status::unresolvable(NoDevices(wants).to_string()),
        })
    }

    fn filter_column(&self, cx: &Context<'_>, State { wants, .. }: &State, sieve: &mut Sieve<'_>) -> Verdict {
        if wants.iter().any(|want| want.resolved.is_none()) {
            sieve.reject_nodes(Code::Unresolvable, OUT_OF_REACH, |node| is_out_of_reach(wants, node));
        }
        let (devices, count_request) = (cx.snapshot.index::<Devices>(), CountRequest::of(wants));
        sieve.reject(Code::Unschedulable, NoDevices(wants), |block, mask| {
            mask.filter(|lane| match devices.shortcut(cx.snapshot, block.node(lane), count_request) {
                Some(shortcut) => !shortcut.fits(),
                None => {
                    cx.snapshot.node(block.node(lane)).is_some_and(|node| serve(cx, wants, node).is_err())
                }
            })
        });
        sieve.mark_unresolvable(|block, mask| {
            mask.filter(|lane| match devices.shortcut(cx.snapshot, block.node(lane), count_request) {
                Some(shortcut) => !shortcut.would_fit_if_vacant(),
                None => cx.snapshot.node(block.node(lane)).is_some_and(|node| !could_serve(cx, wants, node)),
            })
        });
        Ok(())
    }

    fn filter_depends_on(&self, cx: &Context<'_>, state: &State) -> Dependency {
        // The reason that each node is given quotes the error.
        let dependency = cx.snapshot.index::<Devices>().dependency(&state.wants);
        let dependency = selector_error(&state.wants).into_iter().fold(dependency, Dependency::given_hash);

        // What is wrong with a claim that is tracked by name may depend on which pod asks.
        if state.wants.is_empty() && needs_of(cx.pod).iter().any(|need| matches!(need, Need::Tracked(..))) {
            dependency.personal()
        } else {
            dependency
        }
    }
}

impl PreScore for DynamicResources {
    fn pre_score(&self, _: &mut ContextMut<'_>, state: &mut State, _: &NodeSet) -> Result<Scoring, Status> {
        let mut requests = state
            .wants
            .iter()
            .filter_map(|want| want.resolved.as_ref())
            .flat_map(|resolved| &resolved.offers_by_choice);
        Ok(if requests.any(|choices| choices.len() > 1) { Scoring::PerNode } else { Scoring::Skip })
    }

    fn reads_feasible(&self, _: &Context<'_>) -> bool {
        false
    }
}

/// Prefers the nodes on which requests get their earlier alternatives.
impl Score for DynamicResources {
    const SCALE: Scale = Scale::SHARE_OF_MAX;

    fn score(
        &self,
        cx: &Context<'_>,
        State { wants, .. }: &State,
        node: NodeView<'_>,
    ) -> Result<i32, Status> {
        let mut search = cx.snapshot.index::<Devices>().search(cx.snapshot, node, wants);
        let numbers = search.serve(wants, None).unwrap_or_default();
        Ok(search
            .choices(&numbers)
            .map(|choice| MOST_CHOICES.saturating_sub(choice))
            .sum::<usize>()
            .try_into()?)
    }

    fn score_column(&self, cx: &Context<'_>, state: &State, sheet: &mut Sheet<'_>) -> Verdict {
        sheet.each_node_in_turn(|node| self.score(cx, state, node))
    }

    fn score_depends_on(&self, cx: &Context<'_>, state: &State) -> Dependency {
        self.filter_depends_on(cx, state)
    }
}

impl Reserve for DynamicResources {
    fn reserve(&self, cx: &mut ContextMut<'_>, state: &mut State, node: &Name) -> Verdict {
        let pod = cx.pod;
        let reserved = cx.update_index(|devices: &mut Devices, snapshot| {
            devices.reserve(snapshot, pod, snapshot.node_named(node)?, &state.wants)
        });
        state.reserved = reserved.ok_or_else(|| Status::unschedulable(NO_DEVICES))?;
        Ok(())
    }

    fn unreserve(&self, cx: &mut ContextMut<'_>, state: &mut State, _: &Name) {
        let reserved = std::mem::take(&mut state.reserved);
        cx.update_index(|devices: &mut Devices, snapshot| devices.unreserve(snapshot, &reserved));
    }
}

impl PreBind for DynamicResources {
    fn needs_pre_bind(&self, State { reserved, .. }: &State) -> bool {
        (!reserved.tasks.is_empty() || reserved.extended.is_some()) && self.api.store().is_some()
    }

    async fn pre_bind(&self, Assignment { pod, .. }: &Assignment, State { reserved, .. }: &State) -> Verdict {
        let Some(store) = self.api.store() else { return Ok(()) };
        // Every claim is written before any is waited for, so that the drivers work side by side.
        let mut written = Vec::new();
        for task @ PreBindTask { claim, allocation, has_bound_pod, .. } in &reserved.tasks {
            task.commit(store, pod).await.map_err(|cause| failure("reserving", claim, &cause))?;
            written.push(Awaited { claim, allocation, has_bound_pod: *has_bound_pod });
        }
        if let Some(task @ ExtendedTask { claim, grant, .. }) = &reserved.extended {
            task.commit(store, pod).await.map_err(|cause| failure("writing", claim, &cause))?;
            written.extend(grant.iter().map(|grant| Awaited {
                claim,
                allocation: &grant.allocation,
                has_bound_pod: false,
            }));
        }
        let mut time_left = self.binding_timeout;
        for awaited in &written {
            awaited
                .wait(store, &mut time_left)
                .await
                .map_err(|cause| failure("waiting for", awaited.claim, &cause))?;
        }
        Ok(())
    }
}

fn failure(step: &str, claim: &ObjectKey, cause: &dyn fmt::Display) -> Status {
    Status::error(format_args!("{step} resourceclaim {:?}: {cause}", claim.name))
}
