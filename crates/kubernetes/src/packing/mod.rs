//! `GpuPacking`: picks the node and the device that strand the least GPU for the work that the cluster sees.
//!
//! The [`workload`] is learnt from the pods so far. For each kind of node it gives a [`stranding`] model of how much of
//! the idle GPU will stay idle, and a placement scores by how it changes that.

mod node_models;
mod stranding;
mod workload;

use std::sync::Arc;

use bayplan_framework::internal::{ClaimedResources, has_claims};
use bayplan_framework::model::{Name, Pod};
use bayplan_framework::plugin::{
    Candidates, Context, ContextMut, Dependency, Extensions, Handle, MAX_SCORE, Plugin, PreFilter, PreScore,
    Scale, Score, ScoreRange, Scoring, Sheet, Status, Verdict,
};
use bayplan_framework::profile::ArgumentError;
use bayplan_framework::snapshot::{NodeId, NodeSet, NodeView};
use bayplan_resources::ResourceName;
use serde::Deserialize;

use self::node_models::NodeModels;
use self::stranding::{Room, StrandingModel};
use self::workload::Workload;
use crate::devices::{CountRequest, Devices, Wants};

/// Raw scores count in this part of a thousandth of a GPU.
const RESOLUTION: f32 = 16.0;
/// Keeps the difference of any two raw scores within an `i32`.
const LARGEST_GAIN: i32 = 1 << 29;
/// Spreads the points over twenty doublings, so that small and large differences both show.
const POINTS_PER_DOUBLING: i32 = 5;

/// What counts as a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Gpus {
    /// Extended resources.
    resources: Vec<ResourceName>,
    /// DRA drivers. Without a list, those whose name starts with `gpu.`.
    drivers: Option<Vec<Name>>,
}

impl Default for Gpus {
    fn default() -> Self {
        Self { resources: vec!["nvidia.com/gpu".into(), "amd.com/gpu".into()], drivers: None }
    }
}

impl Gpus {
    fn has_driver(&self, driver: &str) -> bool {
        self.drivers
            .as_ref()
            .map_or(driver.starts_with("gpu."), |drivers| drivers.iter().any(|listed| *listed == driver))
    }
}

pub(crate) struct GpuPacking(Arc<Gpus>);

#[derive(Clone, Default)]
pub(crate) struct State {
    models: Option<Arc<NodeModels>>,
    wants: Wants,
}

impl GpuPacking {
    pub(crate) fn new(gpus: Gpus, _: Handle) -> Result<Self, ArgumentError> {
        match gpus.resources.iter().position(|name| !name.is_extended() || name.is_device_class()) {
            Some(at) => Err(ArgumentError::new(
                format!("resources[{at}]"),
                "name an extended resource, such as nvidia.com/gpu; devices go by their driver, under drivers",
            )),
            None => Ok(Self(Arc::new(gpus))),
        }
    }

    fn prepare(&self, cx: &mut ContextMut<'_>, state: &mut State) {
        let pod = cx.pod;
        let models = NodeModels::current(cx, &self.0);
        if has_claims(pod) {
            state.wants = cx.update_index(|devices: &mut Devices, snapshot| {
                devices.set_ranker(&pod.uid, Arc::clone(&models) as _);
                devices.prepare(snapshot, pod).unwrap_or_default()
            });
        }
        state.models = Some(models);
    }

    /// What is free on `node` but for its devices, before and after it has `pod`. If it `has_devices` that count as
    /// GPUs, a resource that claims serve there stands for those, and is left out.
    fn rooms(&self, pod: &Pod, node: NodeView<'_>, has_devices: bool) -> [Room; 2] {
        let claimed = if has_devices { ClaimedResources::of_node(&node) } else { &[] };
        let resources = self.0.resources.iter().filter(|name| !claimed.contains(name));
        let free = |name: &ResourceName| {
            let free = node.allocatable.get(name).saturating_sub(node.requested().get(name));
            [free, free.saturating_sub(pod.shape.requests.actual().get(name))]
        };
        let (cpu, memory) = (free(&ResourceName::CPU), free(&ResourceName::MEMORY));
        let whole =
            resources.clone().map(free).fold([0; 2], |sum, count| [sum[0] + count[0], sum[1] + count[1]]);
        let all: u128 = resources.map(|name| node.allocatable.get(name)).sum();
        [0, 1].map(|at| Room::new(cpu[at], memory[at], whole[at], whole[at] < all))
    }
}

fn model_of(models: Option<&NodeModels>, node: NodeId) -> Option<(&NodeModels, &StrandingModel)> {
    models.and_then(|models| Some((models, models.model(node)?)))
}

/// The raw score.
#[expect(clippy::cast_possible_truncation, reason = "the cast saturates, and is then clamped")]
fn gain(model: &StrandingModel, before: &Room, after: &Room) -> i32 {
    (((model.stranded(before) - model.stranded(after)) * RESOLUTION) as i32)
        .clamp(-LARGEST_GAIN, LARGEST_GAIN)
}

impl Plugin for GpuPacking {
    const NAME: &'static str = "GpuPacking";
    type State = State;

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_filter().pre_score().score().index::<Devices>().index::<Workload>();
    }
}

/// The device matters even where there is only one node to choose from.
impl PreFilter for GpuPacking {
    fn pre_filter(&self, cx: &mut ContextMut<'_>, state: &mut State) -> Result<Candidates, Status> {
        self.prepare(cx, state);
        Ok(Candidates::Skip)
    }
}

impl PreScore for GpuPacking {
    fn pre_score(&self, cx: &mut ContextMut<'_>, state: &mut State, _: &NodeSet) -> Result<Scoring, Status> {
        if state.models.is_none() {
            self.prepare(cx, state);
        }
        Ok(Scoring::PerNode)
    }
}

impl Score for GpuPacking {
    const SCALE: Scale = Scale::Relative(points);

    fn score(
        &self,
        cx: &Context<'_>,
        State { models, wants }: &State,
        node: NodeView<'_>,
    ) -> Result<i32, Status> {
        let Some((models, model)) = model_of(models.as_deref(), node.id()) else { return Ok(0) };
        let is_gpu = |driver: &str| self.0.has_driver(driver);
        let mut search = cx.snapshot.index::<Devices>().search(cx.snapshot, node, wants);
        let [before, after] = self.rooms(cx.pod, node, search.free_shares(is_gpu).next().is_some());
        let before = before.with(search.free_shares(is_gpu));
        // It has passed the filters, unless the profile has no filter for devices.
        _ = search.serve(wants, Some(models));
        Ok(gain(model, &before, &after.with(search.free_shares(is_gpu))))
    }

    fn score_column(&self, cx: &Context<'_>, state: &State, sheet: &mut Sheet<'_>) -> Verdict {
        let (devices, count_request) = (cx.snapshot.index::<Devices>(), CountRequest::of(&state.wants));
        sheet.each_node_in_turn(|node| {
            let Some((models, model)) = model_of(state.models.as_deref(), node.id()) else { return Ok(0) };
            let Some(shortcut) = devices.shortcut(cx.snapshot, node.id(), count_request) else {
                return self.score(cx, state, node);
            };
            let (free, left) = shortcut.free_shares(node.id(), models, |driver| self.0.has_driver(driver));
            let [before, after] = self.rooms(cx.pod, node, !free.is_empty());
            Ok(gain(model, &before.with(free.iter().copied()), &after.with(left.into_iter())))
        })
    }

    fn score_depends_on(&self, cx: &Context<'_>, state: &State) -> Dependency {
        cx.snapshot
            .index::<Devices>()
            .dependency(&state.wants)
            .given(state.models.as_ref().map(|models| models.epoch))
    }
}

/// Only the best nodes get all the points, so that no rounding hides them. The rest lose some for each
/// doubling of their distance from the best.
fn points(raw: i32, range: ScoreRange) -> i32 {
    let doublings = u32::BITS - range.max.abs_diff(raw).leading_zeros();
    (MAX_SCORE - POINTS_PER_DOUBLING * doublings.cast_signed()).max(0)
}
