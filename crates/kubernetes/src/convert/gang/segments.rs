//! The runs of consecutive ranks that a pod asks to have in one domain each.

use std::num::NonZeroU32;

use bayplan_scheduler::{GangSpec, Rank, Segment, Topology};
use serde::Deserialize;

use super::minimums;
use crate::convert::Conversion;
use crate::convert::key::{Key, Malformed};
use crate::convert::known_keys::{
    KAI_GROUP, KAI_SEGMENT_PREFERRED, KAI_SEGMENT_REQUIRED, KAI_SEGMENT_SIZE, KAI_SUBGROUP,
    KUEUE_SLICE_LAYERS, KUEUE_SLICE_SIZE, KUEUE_SLICE_TOPOLOGY, KUEUE_WORKLOAD, LWS_INDEX, LWS_SIZE,
    SEGMENT_SIZE, SEGMENT_TOPOLOGY,
};
use crate::wire::{Meta, Text};

const MOST_LAYERS: usize = GangSpec::MOST_DEPTH;

/// One of Kueue's layers of slices.
#[derive(Deserialize)]
struct Layer {
    topology: Text,
    size: NonZeroU32,
}

/// The key that asks for segments, and those. `None` if the pod does not ask in that way.
type Asked = Result<Option<(Key, Vec<Segment>)>, Malformed>;

impl Conversion<'_> {
    /// A pod's rank and its segments. A rank that cannot be read matters only to a pod that requires segments.
    pub(super) fn rank_and_segments(&self, meta: &Meta) -> Result<(Option<Rank>, Vec<Segment>), Malformed> {
        let ways = [Self::own_segments, Self::kueue_slices, Self::kai_segments];
        let Some((mark, segments)) =
            ways.into_iter().find_map(|way| way(self, meta).transpose()).transpose()?
        else {
            return Ok((self.rank(meta).ok().flatten(), Vec::new()));
        };
        let is_required = segments.iter().any(|segment| segment.topology.required.is_some());
        match self.rank(meta) {
            Ok(Some(mut rank)) => {
                if is_leader_extra(mark, &segments, meta) {
                    rank.index = rank.index.saturating_sub(1);
                }
                Ok((Some(rank), segments))
            }
            Ok(None) | Err(_) if !is_required => Ok((None, Vec::new())),
            Ok(None) => Err(Malformed(format!(
                "{mark} divides the gang by rank, but the pod has no index label; use a controller that numbers its \
                 pods, such as a Job with completionMode: Indexed, or remove the annotation"
            ))),
            Err(malformed) => Err(malformed),
        }
    }

    fn own_segments(&self, meta: &Meta) -> Asked {
        if SEGMENT_SIZE.of(meta).is_some() && SEGMENT_TOPOLOGY.of(meta).is_none() {
            return Err(Malformed(format!(
                "{SEGMENT_SIZE} asks for segments, but not for their domains; add {SEGMENT_TOPOLOGY} with a node label's key"
            )));
        }
        self.required_segments(SEGMENT_TOPOLOGY, SEGMENT_SIZE, meta)
    }

    fn kueue_slices(&self, meta: &Meta) -> Asked {
        // Kueue has selected the nodes already.
        if KUEUE_WORKLOAD.of(meta).is_some() {
            return Ok(None);
        }
        match KUEUE_SLICE_LAYERS.of(meta) {
            Some(json) => Ok(Some((KUEUE_SLICE_LAYERS, self.layers(json)?))),
            None => self.required_segments(KUEUE_SLICE_TOPOLOGY, KUEUE_SLICE_SIZE, meta),
        }
    }

    fn layers(&self, json: &str) -> Result<Vec<Segment>, Malformed> {
        let key = KUEUE_SLICE_LAYERS;
        let layers: Vec<Layer> = serde_json::from_str(json).map_err(|_| {
            key.expected(r#"a JSON list such as [{"topology": "example.com/rack", "size": 4}]"#, json)
        })?;
        if !(1..=MOST_LAYERS).contains(&layers.len()) {
            return Err(
                key.invalid(format_args!("it has {} layers; write from 1 to {MOST_LAYERS}", layers.len()))
            );
        }
        let mut sizes =
            layers.iter().zip(&layers[1..]).map(|(outer, inner)| (outer.size.get(), inner.size.get()));
        if let Some((outer, inner)) = sizes.find(|(outer, inner)| outer % inner != 0) {
            return Err(key.invalid(format_args!(
                "the size {inner} does not divide {outer}; write the widest layer first, and sizes that divide the one before"
            )));
        }
        let segment = |layer: &Layer| {
            Ok(Segment::new(layer.size, Topology::required(self.level(key, &layer.topology)?)))
        };
        layers.iter().map(segment).collect()
    }

    fn kai_segments(&self, meta: &Meta) -> Asked {
        // KAI has made a subgroup of each segment already.
        if KAI_GROUP.of(meta).is_some() && KAI_SUBGROUP.of(meta).is_some() {
            return Ok(None);
        }
        let Some((mark, _)) = Key::first(&[KAI_SEGMENT_REQUIRED, KAI_SEGMENT_PREFERRED], meta) else {
            return Ok(None);
        };
        let level = |key: Key| key.of(meta).map(|level| self.level(key, level.trim())).transpose();
        let mut topology = Topology::default();
        topology.required = level(KAI_SEGMENT_REQUIRED)?;
        topology.preferred.extend(level(KAI_SEGMENT_PREFERRED)?);
        match size(mark, KAI_SEGMENT_SIZE, meta) {
            Err(_) if topology.required.is_none() => Ok(None),
            size => Ok(Some((mark, vec![Segment::new(size?, topology)]))),
        }
    }

    fn required_segments(&self, level_key: Key, size_key: Key, meta: &Meta) -> Asked {
        let Some(level) = level_key.of(meta) else { return Ok(None) };
        let topology = Topology::required(self.level(level_key, level.trim())?);
        Ok(Some((level_key, vec![Segment::new(size(level_key, size_key, meta)?, topology)])))
    }
}

/// What `key` says of the segments that `mark` asks for.
fn size(mark: Key, key: Key, meta: &Meta) -> Result<NonZeroU32, Malformed> {
    minimums::count(key, meta)?.and_then(NonZeroU32::new).ok_or_else(|| {
        Malformed(format!(
            "{mark} asks for segments of unknown size; add {key} with the number of pods in each"
        ))
    })
}

/// Whether KAI would put the leader of the pod's `LeaderWorkerSet` group in the first segment, on top of its size.
fn is_leader_extra(mark: Key, segments: &[Segment], meta: &Meta) -> bool {
    let is_kais = [KAI_SEGMENT_REQUIRED, KAI_SEGMENT_PREFERRED].iter().any(|key| key.name() == mark.name());
    let group_size = LWS_INDEX.of(meta).and(LWS_SIZE.of(meta)).and_then(|size| size.parse::<u32>().ok());
    is_kais && group_size.zip(segments.first()).is_some_and(|(pods, segment)| pods % segment.size == 1)
}
