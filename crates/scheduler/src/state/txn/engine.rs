//! Runs the engine on the snapshot as a transaction has it. Most methods forward to the engine's of the same name.

use crate::state::copies_in;
use bayplan_framework::snapshot::PlacedId;

use bayplan_resources::Amount;
use std::sync::Arc;

use bayplan_framework::engine::{Cycle, Failure, PostFilterResult, Ranked, Rejection};
use bayplan_framework::internal::{
    CycleExt, EngineExt, ExtenderResult, FilterReport, VictimSurvey, explain_filters, post_filter_sparing,
    survey_victims,
};
use bayplan_framework::model::{Node, Pod};
use bayplan_framework::preemption::DryRun;
use bayplan_framework::snapshot::{NodeId, NodeSet};

use super::Txn;
use crate::state::State;

impl Txn<'_> {
    pub(crate) fn choose(&mut self, cycle: &mut Cycle) -> Result<NodeId, Failure> {
        self.state.engine.choose(cycle, &mut self.state.snapshot)
    }

    pub(crate) fn choose_with_extenders(
        &mut self,
        cycle: &mut Cycle,
        extender_result: &ExtenderResult,
    ) -> Result<Option<NodeId>, Failure> {
        self.state.engine.choose_with_extenders(cycle, &mut self.state.snapshot, extender_result)
    }

    pub(crate) fn feasible(&mut self, cycle: &mut Cycle) -> Result<Vec<Arc<Node>>, Failure> {
        self.state.engine.feasible(cycle, &mut self.state.snapshot)
    }

    pub(crate) fn feasible_ids(&mut self, cycle: &mut Cycle) -> Result<NodeSet, Failure> {
        self.state.engine.feasible_ids(cycle, &mut self.state.snapshot)
    }

    pub(crate) fn admits(&mut self, cycle: &mut Cycle, node: NodeId) -> bool {
        self.state.engine.admits(cycle, &mut self.state.snapshot, node)
    }

    pub(crate) fn admits_given_room(&mut self, cycle: &mut Cycle, node: NodeId) -> Option<bool> {
        self.state.engine.admits_given_room(cycle, &mut self.state.snapshot, node)
    }

    /// How many pods of this size fit in what is free on some nodes.
    pub(crate) fn copies_free(&mut self, nodes: &NodeSet, size: &Amount) -> usize {
        self.state.refresh_columns();
        nodes.blocks().map(|(block, mask)| copies_in(&self.state.snapshot, block, mask, size, 0)).sum()
    }

    pub(crate) fn rank(&mut self, cycle: &mut Cycle) -> Result<Vec<Ranked>, Failure> {
        self.state.engine.rank(cycle, &mut self.state.snapshot)
    }

    pub(crate) fn explain_filters(&mut self, cycle: &mut Cycle) -> Result<Vec<FilterReport>, Failure> {
        explain_filters(&self.state.engine, cycle, &mut self.state.snapshot)
    }

    pub(crate) fn dry_run(&mut self, cycle: &Cycle) -> DryRun<'_> {
        cycle.dry_run(&mut self.state.snapshot)
    }

    pub(crate) fn survey_victims(&mut self, cycle: &mut Cycle) -> VictimSurvey {
        survey_victims(cycle, &mut self.state.snapshot)
    }

    /// Runs the PostFilter plugins. They borrow the snapshot meanwhile, so `may_evict` must not read the state's:
    /// it is empty.
    pub(crate) fn run_post_filter(
        &mut self,
        cycle: &Cycle,
        rejection: &mut Rejection,
        may_evict: impl Fn(&State, &Pod, Option<PlacedId>) -> bool,
    ) -> PostFilterResult {
        let mut snapshot = std::mem::take(&mut self.state.snapshot);
        let (may_evict, goes_last) =
            (|pod: &Pod, placed| may_evict(self.state, pod, placed), |pod: &Pod| self.state.goes_last(pod));
        let result = post_filter_sparing(cycle, &mut snapshot, rejection, &may_evict, &goes_last);
        self.state.snapshot = snapshot;
        result
    }
}
