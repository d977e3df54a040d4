//! Lets the members of a gang parse its spec once, and then compare it by pointer.

use std::sync::Arc;

use bayplan_scheduler::GangSpec;
use dashmap::DashMap;

use crate::wire::Text;

/// Members come in bursts, so few specs are in demand at a time. One that is dropped is only parsed again.
const CAPACITY: usize = 256;

/// All that a spec is made from.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum SpecSource {
    Counts {
        members: Option<u32>,
        roles: Text,
    },
    TaskGroups {
        groups: Text,
        policy: Text,
        namespace: Text,
        scheduler: Text,
        priority: Option<i32>,
        preemption: Text,
    },
}

#[derive(Debug, Default)]
pub(in crate::convert) struct Specs(DashMap<SpecSource, Arc<GangSpec>>);

impl Specs {
    pub(super) fn share<E>(
        &self,
        source: SpecSource,
        parse: impl FnOnce() -> Result<GangSpec, E>,
    ) -> Result<Arc<GangSpec>, E> {
        let known = self.0.get(&source).map(|known| Arc::clone(&known));
        if let Some(known) = known {
            return Ok(known);
        }
        let spec = Arc::new(parse()?);
        if self.0.len() >= CAPACITY {
            self.0.clear();
        }
        self.0.insert(source, Arc::clone(&spec));
        Ok(spec)
    }
}
