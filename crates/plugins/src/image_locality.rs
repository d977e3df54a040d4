//! `ImageLocality`.

use bayplan_framework::model::{Name, Node, Pod};
use bayplan_framework::plugin::{
    Ceiling, Context, ContextMut, Dependency, Extensions, MAX_SCORE, Plugin, PreScore, Region, Score,
    Scoring, Sheet, Status, Verdict,
};
use bayplan_framework::snapshot::{Index, Mask, NodeId, NodeSet, NodeView, Snapshot};
use foldhash::HashMap;
use smallvec::SmallVec;

/// Less than this on a node is worth no points.
const NEGLIGIBLE: u64 = 23 << 20;
/// This much for each container is worth all of them.
const AMPLE: u64 = 1000 << 20;

/// The nodes that hold each image.
#[derive(Default)]
struct Images(HashMap<Name, Holders>);

struct Holders {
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
            if let Some(holders) = self.0.get_mut(&image.name).filter(|holders| holders.nodes.contains(id)) {
                holders.nodes.remove(id);
                holders.count -= 1;
                if holders.count == 0 {
                    self.0.remove(&image.name);
                }
            }
        }
        for image in new {
            let first = || Holders { bytes: image.bytes, nodes: NodeSet::new(), count: 0 };
            let holders = self.0.entry(image.name.clone()).or_insert_with(first);
            holders.count += usize::from(!holders.nodes.contains(id));
            holders.nodes.insert(id);
        }
    }
}

/// The pod's images that some node holds. Each is worth its size times the share of nodes that hold it,
/// so that one node with a rare image does not draw every pod.
#[expect(
    clippy::cast_precision_loss,
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "kube-scheduler's arithmetic"
)]
fn held<'a>(pod: &'a Pod, snapshot: &'a Snapshot) -> impl Iterator<Item = (&'a Name, &'a NodeSet, u64)> {
    let images = snapshot.index::<Images>();
    pod.shape.images.iter().filter_map(move |name| {
        let holders = images.0.get(name)?;
        let share = holders.count as f64 / snapshot.node_count() as f64;
        Some((name, &holders.nodes, (holders.bytes as f64 * share) as u64))
    })
}

fn points(bytes: u64, pod: &Pod) -> i32 {
    let ample = AMPLE * pod.shape.images.len().max(1) as u64;
    let points = u64::from(MAX_SCORE.unsigned_abs()) * (bytes.clamp(NEGLIGIBLE, ample) - NEGLIGIBLE)
        / (ample - NEGLIGIBLE);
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
        let most = held(cx.pod, cx.snapshot()).map(|(.., worth)| worth).fold(0, u64::saturating_add);
        Ok(if points(most, cx.pod) == 0 { Scoring::Uniform(0) } else { Scoring::PerNode })
    }

    fn reads_feasible(&self, _: &Context<'_>) -> bool {
        false
    }
}

impl Score for ImageLocality {
    fn score(&self, cx: &Context<'_>, (): &(), node: NodeView<'_>) -> Result<i32, Status> {
        let here = held(cx.pod, cx.snapshot)
            .filter(|(name, ..)| node.images.iter().any(|image| image.name == **name));
        Ok(points(here.map(|(.., worth)| worth).fold(0, u64::saturating_add), cx.pod))
    }

    fn score_column(&self, cx: &Context<'_>, (): &(), sheet: &mut Sheet<'_>) -> Verdict {
        let images: SmallVec<[_; 4]> = held(cx.pod, cx.snapshot).collect();
        for (block, mut left, scores) in sheet.blocks() {
            // Nodes that hold the same images have the same score, and a block has few such classes.
            while let Some(lane) = left.lanes().next() {
                let (mut alike, mut bytes): (Mask, u64) = (left, 0);
                for (_, nodes, worth) in &images {
                    let holders = nodes.mask(block);
                    alike &= if holders.contains(lane) { holders } else { !holders };
                    bytes = bytes.saturating_add(if holders.contains(lane) { *worth } else { 0 });
                }
                let points = points(bytes, cx.pod);
                alike.lanes().for_each(|lane| scores[lane] = points);
                left &= !alike;
            }
        }
        Ok(())
    }

    fn score_ceiling(&self, cx: &Context<'_>, (): &(), region: &Region) -> Option<Ceiling> {
        let near = held(cx.pod, cx.snapshot).filter(|(_, nodes, _)| region.has_any_of(nodes));
        Some(Ceiling::flat(points(near.map(|(.., worth)| worth).fold(0, u64::saturating_add), cx.pod)))
    }

    fn score_depends_on(&self, cx: &Context<'_>, (): &()) -> Dependency {
        Dependency::node_facts()
            .given(held(cx.pod, cx.snapshot).map(|(.., worth)| worth))
            .given(held_positions(cx))
    }
}

/// Which of the pod's images are held at all, without which the list of worths would be ambiguous.
fn held_positions(cx: &Context<'_>) -> impl Iterator<Item = u64> {
    let images = cx.snapshot.index::<Images>();
    (0..)
        .zip(&cx.pod.shape.images)
        .filter(|(_, name)| images.0.contains_key(*name))
        .map(|(position, _)| position)
}
