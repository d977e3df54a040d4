//! `ImageLocality`.

use bayplan_framework::model::{Name, Node, Pod};
use bayplan_framework::plugin::{
    Ceiling, Context, ContextMut, Dependency, Extensions, MAX_SCORE, Plugin, PreScore, Region, Score,
    Scoring, Sheet, Status, Verdict,
};
use bayplan_framework::snapshot::{Index, Mask, NodeId, NodeSet, NodeView, Snapshot};
use foldhash::HashMap;
use smallvec::SmallVec;

/// Less than this on a node gets no points. It is kube-scheduler's threshold.
const BYTES_FOR_NO_POINTS: u64 = 23 << 20;
/// This much for each of the pod's containers gets all the points, as in kube-scheduler.
const BYTES_PER_CONTAINER_FOR_ALL_POINTS: u64 = 1000 << 20;

/// The nodes that hold each image.
#[derive(Default)]
struct Images(HashMap<Name, ImageState>);

struct ImageState {
    /// The size that the first of them reported.
    bytes: u64,
    nodes: NodeSet,
    count: usize,
}

impl Index for Images {
    fn node_changed(&mut self, _: &Snapshot, id: NodeId, old: Option<&Node>, new: Option<&Node>) {
        let [old, new] = [old, new].map(|node| node.map_or(&[][..], |node| &node.images));
        if old == new {
            return;
        }
        for image in old {
            if let Some(state) = self.0.get_mut(&image.name).filter(|state| state.nodes.contains(id)) {
                state.nodes.remove(id);
                state.count -= 1;
                if state.count == 0 {
                    self.0.remove(&image.name);
                }
            }
        }
        for image in new {
            let first = || ImageState { bytes: image.bytes, nodes: NodeSet::new(), count: 0 };
            let state = self.0.entry(image.name.clone()).or_insert_with(first);
            state.count += usize::from(!state.nodes.contains(id));
            state.nodes.insert(id);
        }
    }
}

/// The pod's images that some node has, each with those nodes and its scaled size: its size times the share of nodes
/// that have it. Scaling keeps one node with a rare image from drawing every pod.
#[expect(
    clippy::cast_precision_loss,
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "kube-scheduler's arithmetic"
)]
fn present_images<'a>(
    pod: &'a Pod,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = (&'a Name, &'a NodeSet, u64)> {
    let images = snapshot.index::<Images>();
    pod.shape.images.iter().filter_map(move |name| {
        let state = images.0.get(name)?;
        let share = state.count as f64 / snapshot.node_count() as f64;
        Some((name, &state.nodes, (state.bytes as f64 * share) as u64))
    })
}

fn points(bytes: u64, pod: &Pod) -> i32 {
    let for_all_points = BYTES_PER_CONTAINER_FOR_ALL_POINTS * pod.shape.images.len().max(1) as u64;
    let points = u64::from(MAX_SCORE.unsigned_abs())
        * (bytes.clamp(BYTES_FOR_NO_POINTS, for_all_points) - BYTES_FOR_NO_POINTS)
        / (for_all_points - BYTES_FOR_NO_POINTS);
    points.try_into().unwrap_or(MAX_SCORE)
}

#[derive(Default)]
pub(crate) struct ImageLocality;

impl Plugin for ImageLocality {
    const NAME: &'static str = "ImageLocality";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.pre_score().score().index::<Images>();
    }
}

impl PreScore for ImageLocality {
    fn pre_score(&self, cx: &mut ContextMut<'_>, (): &mut (), _: &NodeSet) -> Result<Scoring, Status> {
        let most = present_images(cx.pod, cx.snapshot())
            .map(|(.., scaled_size)| scaled_size)
            .fold(0, u64::saturating_add);
        Ok(if points(most, cx.pod) == 0 { Scoring::Uniform(0) } else { Scoring::PerNode })
    }

    fn reads_feasible(&self, _: &Context<'_>) -> bool {
        false
    }
}

impl Score for ImageLocality {
    fn score(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Result<i32, Status> {
        let here = present_images(cx.pod, cx.snapshot)
            .filter(|(name, ..)| node.images.iter().any(|image| image.name == **name));
        Ok(points(here.map(|(.., scaled_size)| scaled_size).fold(0, u64::saturating_add), cx.pod))
    }

    fn score_column(&self, cx: &Context<'_>, (): &(), sheet: &mut Sheet<'_>) -> Verdict {
        let images: SmallVec<[_; 4]> = present_images(cx.pod, cx.snapshot).collect();
        for (block, mut left, scores) in sheet.blocks() {
            // Nodes that hold the same images have the same score, and a block has few such classes.
            while let Some(lane) = left.lanes().next() {
                let (mut alike, mut bytes): (Mask, u64) = (left, 0);
                for (_, nodes, scaled_size) in &images {
                    let has_it = nodes.mask(block);
                    alike &= if has_it.contains(lane) { has_it } else { !has_it };
                    bytes = bytes.saturating_add(if has_it.contains(lane) { *scaled_size } else { 0 });
                }
                let points = points(bytes, cx.pod);
                alike.lanes().for_each(|lane| scores[lane] = points);
                left &= !alike;
            }
        }
        Ok(())
    }

    fn score_ceiling(&self, cx: &Context<'_>, (): &(), region: &Region) -> Option<Ceiling> {
        let near = present_images(cx.pod, cx.snapshot).filter(|(_, nodes, _)| region.has_any_of(nodes));
        Some(Ceiling::flat(points(
            near.map(|(.., scaled_size)| scaled_size).fold(0, u64::saturating_add),
            cx.pod,
        )))
    }

    fn score_depends_on(&self, cx: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_facts()
            .given(present_images(cx.pod, cx.snapshot).map(|(.., scaled_size)| scaled_size))
            .given(present_positions(cx))
    }
}

/// The positions of those of the pod's images that some node has. Without them, the same list of scaled sizes could
/// stand for different images.
fn present_positions(cx: &Context<'_>) -> impl Iterator<Item = u64> {
    let images = cx.snapshot.index::<Images>();
    (0..)
        .zip(&cx.pod.shape.images)
        .filter(|(_, name)| images.0.contains_key(*name))
        .map(|(position, _)| position)
}
