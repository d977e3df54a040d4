//! The domains that a pod asks its gang to keep to.

use bayplan_config::is_label_key;
use bayplan_scheduler::{Level, Topology};

use super::items;
use crate::convert::Conversion;
use crate::convert::key::Key;
use crate::convert::key::Malformed;
use crate::convert::known_keys::{KUEUE_GROUP, KUEUE_WORKLOAD, PREFERRED, REQUIRED};
use crate::wire::Meta;

impl Conversion<'_> {
    pub(super) fn topology(&self, meta: &Meta) -> Result<Topology, Malformed> {
        let mut topology = Topology::default();
        // Kueue may give each part of a group a domain of its own, and has selected the nodes already.
        let is_placed = KUEUE_WORKLOAD.of(meta).is_some() && Key::first(KUEUE_GROUP, meta).is_some();
        let counts = |(key, _): &(Key, &str)| !(is_placed && key.name().starts_with("kueue.x-k8s.io/"));
        if let Some((key, level)) = Key::first(REQUIRED, meta).filter(counts) {
            topology.required = Some(self.level(key, level.trim())?);
        }
        if let Some((key, levels)) = Key::first(PREFERRED, meta).filter(counts) {
            topology.preferred =
                items(levels).map(|level| self.level(key, level)).collect::<Result<_, _>>()?;
        }
        Ok(topology)
    }

    fn level(&self, key: Key, level: &str) -> Result<Level, Malformed> {
        if is_label_key(level) {
            Ok(self.name(level).into())
        } else {
            Err(key.expected("a node label's key, such as topology.kubernetes.io/zone", level))
        }
    }
}
