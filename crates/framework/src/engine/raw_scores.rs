//! One plugin's raw scores, for a [`Bench`](crate::testing::Bench) to compare and to time.

use std::sync::Arc;

use super::{Cycle, Engine, Failure, Path, PluginError, Run};
use crate::plugin::Sheet;
use crate::snapshot::{LANES, Snapshot};

impl Engine {
    pub(crate) fn raw_scores(
        &self,
        cycle: &mut Cycle,
        snapshot: &mut Snapshot,
        plugin: &str,
    ) -> Result<Vec<[i32; LANES]>, Failure> {
        let (profile, nodes) = (Arc::clone(&cycle.profile), snapshot.shared_partition_nodes(cycle.partition));
        let hook = profile.score.iter().find(|hook| hook.plugin == plugin);
        let hook = hook.ok_or_else(|| PluginError(format!("the profile has no Score plugin {plugin}")))?;
        cycle.pre_filter(snapshot)?;
        cycle.pre_score(snapshot, &nodes)?;
        let mut rows = Vec::new();
        if self.path == Path::Fast {
            Run::new(cycle, snapshot, &self.workers, self.path).score_column(hook, &nodes, &mut rows)?;
        } else {
            rows.resize(nodes.blocks().count(), [0; LANES]);
            let (cx, state) = (cycle.context(snapshot), &cycle.states[hook.slot]);
            let mut sheet = Sheet { snapshot, workers: &self.workers, asked: &nodes, rows: &mut rows };
            hook.run(|call| sheet.each_node_in_turn(|node| (call.node)(&cx, state, node)))?;
        }
        Ok(rows)
    }
}
