//! A pod's number among its peers, as its controller writes it.

use bayplan_scheduler::Rank;

use crate::convert::Conversion;
use crate::convert::key::{Key, Malformed};
use crate::convert::known_keys::{
    INDEX_LABEL, INDEX_OFFSET, JOB_INDEX, KUBEFLOW_INDEX, KUEUE_GROUP, KUEUE_INDEX, LWS_INDEX,
    RAY_HOST_INDEX, RAY_REPLICA_INDEX, STATEFUL_SET_INDEX, VOLCANO_INDEX,
};
use crate::wire::{Meta, Text};

const WHOLE_NUMBER: &str = "a whole number from 0";

/// How one kind of controller numbers its pods.
struct Numbering {
    index: &'static [Key],
    series: Series,
}

/// What the pods that are numbered together have in common.
#[derive(Clone, Copy)]
enum Series {
    Labels(&'static [&'static str]),
    KueueGroup,
    Owner,
}

/// An operator's index goes before that of the Job or StatefulSet by which it makes its pods.
const NUMBERINGS: &[Numbering] = &[
    Numbering {
        index: &[LWS_INDEX],
        series: Series::Labels(&[
            "leaderworkerset.sigs.k8s.io/name",
            "leaderworkerset.sigs.k8s.io/group-index",
        ]),
    },
    Numbering { index: &[KUEUE_INDEX], series: Series::KueueGroup },
    Numbering {
        index: &[KUBEFLOW_INDEX],
        series: Series::Labels(&["training.kubeflow.org/job-name", "training.kubeflow.org/replica-type"]),
    },
    Numbering {
        index: VOLCANO_INDEX,
        series: Series::Labels(&["volcano.sh/job-name", "volcano.sh/task-spec"]),
    },
    Numbering {
        index: &[RAY_HOST_INDEX],
        series: Series::Labels(&["ray.io/cluster", "ray.io/group", "ray.io/worker-group-replica-index"]),
    },
    Numbering { index: &[RAY_REPLICA_INDEX], series: Series::Labels(&["ray.io/cluster", "ray.io/group"]) },
    Numbering { index: JOB_INDEX, series: Series::Owner },
    Numbering { index: &[STATEFUL_SET_INDEX], series: Series::Owner },
];

impl Conversion<'_> {
    /// `None` for a pod that has no index.
    pub(super) fn rank(&self, meta: &Meta) -> Result<Option<Rank>, Malformed> {
        let Some((index, series)) = index(meta)? else { return Ok(None) };
        let series = series.name(meta);
        let offset = INDEX_OFFSET.of(meta).map_or(Ok(0), |text| number(INDEX_OFFSET, text))?;
        // The pods before an offset have those first ranks too, so they are another series.
        Ok(Some(match index.checked_sub(offset).filter(|_| offset > 0) {
            Some(index) => Rank::new(self.name(&format!("{series}+{offset}")), index),
            None => Rank::new(self.name(&series), index),
        }))
    }
}

fn index(meta: &Meta) -> Result<Option<(u32, Series)>, Malformed> {
    if let Some((key, label)) = Key::first(INDEX_LABEL, meta) {
        let index = meta.labels.get(&label).and_then(|text| text.parse().ok());
        let index = index.ok_or_else(|| {
            key.expected(format_args!("the key of a label of the pod that has {WHOLE_NUMBER}"), label)
        })?;
        let known = NUMBERINGS.iter().find(|numbering| numbering.index.iter().any(|key| key.name() == label));
        return Ok(Some((index, known.map_or(Series::KueueGroup, |numbering| numbering.series))));
    }
    let found =
        NUMBERINGS.iter().find_map(|numbering| Some((Key::first(numbering.index, meta)?, numbering.series)));
    found.map(|((key, text), series)| Ok((number(key, text)?, series))).transpose()
}

fn number(key: Key, text: &str) -> Result<u32, Malformed> {
    text.trim().parse().map_err(|_| key.expected(WHOLE_NUMBER, text))
}

impl Series {
    fn name(self, meta: &Meta) -> Text {
        match self {
            Self::Labels(keys) => {
                let values: Vec<_> =
                    keys.iter().filter_map(|key| meta.labels.get(key)).map(Text::as_str).collect();
                values.join("/").into()
            }
            Self::KueueGroup => Key::first(KUEUE_GROUP, meta)
                .map_or_else(|| Self::Owner.name(meta), |(_, group)| group.into()),
            Self::Owner => meta.owner().map(|(_, name)| name.into()).unwrap_or_default(),
        }
    }
}
