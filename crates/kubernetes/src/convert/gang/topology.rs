//! The domains that a pod asks its gang to keep to.

use bayplan_config::is_label_key;
use bayplan_scheduler::{Level, Topology};

use super::items;
use crate::convert::Conversion;
use crate::convert::key::Key;
use crate::convert::key::Malformed;
use crate::convert::known_keys::{
    KUEUE_GROUP, KUEUE_WORKLOAD, PREFERRED, REQUIRED, VOLCANO_HIGHEST_TIER, VOLCANO_TOPOLOGY_MODE,
};
use crate::wire::Meta;

impl Conversion<'_> {
    pub(super) fn topology(&self, meta: &Meta) -> Result<Topology, Malformed> {
        let mut topology = Topology::default();
        // Kueue may give each part of a group a domain of its own, and has selected the nodes already.
        let is_placed = KUEUE_WORKLOAD.of(meta).is_some() && Key::first(KUEUE_GROUP, meta).is_some();
        let counts = |(key, _): &(Key, &str)| !(is_placed && is_kueues(*key));
        if let Some((key, level)) = Key::first(REQUIRED, meta).filter(counts) {
            topology.required = Some(self.level(key, level.trim())?);
        }
        if let Some((key, levels)) = Key::first(PREFERRED, meta).filter(counts) {
            topology.preferred =
                items(levels).map(|level| self.level(key, level)).collect::<Result<_, _>>()?;
        }
        let tiers = volcano_tiers(meta)?;
        topology.required = topology.required.or(tiers.required);
        if topology.preferred.is_empty() {
            topology.preferred = tiers.preferred;
        }
        Ok(topology)
    }

    pub(super) fn level(&self, key: Key, level: &str) -> Result<Level, Malformed> {
        if is_label_key(level) {
            Ok(self.name(level).into())
        } else {
            Err(key.expected("a node label's key, such as topology.kubernetes.io/zone", level))
        }
    }
}

/// Whether the pod's topology is that of a pod set of Kueue's.
pub(super) fn asks_by_kueues_keys(meta: &Meta) -> bool {
    Key::first(REQUIRED, meta).or_else(|| Key::first(PREFERRED, meta)).is_some_and(|(key, _)| is_kueues(key))
}

fn is_kueues(key: Key) -> bool {
    key.name().starts_with("kueue.x-k8s.io/")
}

/// Volcano takes a mode that is missing or unknown for `hard`.
fn volcano_tiers(meta: &Meta) -> Result<Topology, Malformed> {
    let (mode, tier) = (VOLCANO_TOPOLOGY_MODE.of(meta), VOLCANO_HIGHEST_TIER.of(meta));
    if mode.is_none() && tier.is_none() {
        return Ok(Topology::default());
    }
    let is_soft = mode.is_some_and(|mode| mode.eq_ignore_ascii_case("soft"));
    let read = |text: &str| {
        text.trim()
            .parse()
            .map(Level::Tier)
            .map_err(|_| VOLCANO_HIGHEST_TIER.expected("a tier, such as 2", text))
    };
    match tier.map(read).transpose() {
        Err(_) if is_soft => Ok(of_tier(None, is_soft)),
        tier => Ok(of_tier(tier?, is_soft)),
    }
}

/// With no tier there is nothing to require, and the gang keeps as close together as it can.
pub(super) fn of_tier(tier: Option<Level>, is_soft: bool) -> Topology {
    match tier {
        Some(tier) if !is_soft => Topology::required(tier),
        tier => Topology::preferred(tier.unwrap_or(Level::Tier(1))),
    }
}

/// Whether the pod only prefers a tier, which Volcano's controller will copy to the group that it makes for the pod.
pub(super) fn is_left_to_volcano(topology: &Topology, scheduler_name: &str) -> bool {
    scheduler_name == "volcano"
        && topology.required.is_none()
        && matches!(topology.preferred[..], [Level::Tier(_)])
}
