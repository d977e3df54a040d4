//! Why no node passed.

use super::invalidation::StaleBlocks;
use super::plugin_call::PluginFailure;
use super::{Failure, Path, PreFilterResult, Rejection, Run};
use crate::internal::ExtenderResult;
use crate::plugin::{Code, Findings, Sieve, Status};
use crate::snapshot::{Block, Mask, NodeId, NodeSet, NodeView};

/// What the last diagnosis of a shape found. The filters' dependencies say which blocks it still holds for.
#[derive(Debug, Default)]
pub(super) struct KeptFindings {
    /// `None` before the first diagnosis, and after one that did not end in a rejection.
    findings: Option<Box<Findings>>,
    stale: StaleBlocks,
}

impl KeptFindings {
    pub(super) fn outdate(&mut self, blocks: &[Block], block_count: usize) {
        if self.findings.is_some() {
            self.stale.mark_bounded(blocks, block_count);
        }
    }

    pub(super) fn clear(&mut self) {
        self.findings = None;
    }

    pub(super) fn bytes(&self) -> usize {
        self.findings.as_deref().map_or(0, Findings::bytes)
    }

    /// What still holds. It leaves in `nodes` those of which nothing is known.
    fn take(&mut self, nodes: &mut NodeSet, block_count: usize) -> Findings {
        let (mut blocks, mut stale) = (Vec::new(), NodeSet::new());
        self.stale.take(block_count, &mut blocks);
        let Some(mut findings) = self.findings.take().filter(|_| blocks.len() < block_count) else {
            return Findings::default();
        };
        stale.assign(blocks.into_iter().map(|block| (block, Mask::ALL)));
        findings.forget(&stale);
        stale.intersect_with(nodes);
        *nodes = stale;
        *findings
    }
}

/// Runs the filters once more, this time counting reasons. `None` if some node passes after all.
///
/// `kept` is only for an attempt on the whole partition that has just brought its ranking up to date.
pub(super) fn diagnose(
    run: &mut Run<'_>,
    pre_filtered: Option<&PreFilterResult>,
    extender_result: Option<&ExtenderResult>,
    mut kept: Option<&mut KeptFindings>,
) -> Option<Failure> {
    let mut passing = run.snapshot.partition_nodes(run.cycle.partition).clone();
    let mut diagnosis = Diagnosis {
        rejection: Rejection::new(run.cycle.profile(), run.snapshot.revision()),
        findings: kept
            .as_mut()
            .map(|kept| kept.take(&mut passing, run.snapshot.block_count()))
            .unwrap_or_default(),
        passing,
        run,
    };
    if let Some(only) = pre_filtered {
        diagnosis.apply_pre_filter(only);
    }
    if let Err(failure) = diagnosis.filter() {
        return Some(failure.into());
    }
    if let Some(extender_result) = extender_result {
        diagnosis.add_extender_reasons(extender_result);
    }
    // With sampling, the extenders saw only some nodes. That others still pass does not contradict the rejection.
    let is_sampled =
        extender_result.is_some() && diagnosis.run.cycle.profile().percentage_of_nodes_to_score.is_some();
    if !diagnosis.passing.is_empty() && !is_sampled {
        return None;
    }
    let Diagnosis { run, mut rejection, findings, passing } = diagnosis;
    rejection.path = run.path;
    rejection.resolvable = run.snapshot.partition_nodes(run.cycle.partition).clone();
    rejection.resolvable.retain(|block, _| !(findings.unresolvable.mask(block) | passing.mask(block)));
    let rejection = if extender_result.is_some() { rejection.waking_on_any_change() } else { rejection };
    let failure =
        rejection.into_failure(run.snapshot.partition_size(run.cycle.partition), findings.reasons());
    if let Some(kept) = kept {
        kept.findings = Some(Box::new(findings));
    }
    Some(failure)
}

struct Diagnosis<'a, 'b> {
    run: &'a mut Run<'b>,
    rejection: Rejection,
    findings: Findings,
    passing: NodeSet,
}

impl Diagnosis<'_, '_> {
    fn apply_pre_filter(&mut self, only: &PreFilterResult) {
        let mut others = std::mem::replace(&mut self.passing, only.nodes.clone());
        others.subtract(&only.nodes);

        let reason = match self.run.cycle.names_of(only.plugins).join(" ") {
            names if names.is_empty() => only.reason.to_owned(),
            names => format!("node(s) didn't satisfy plugin(s) [{names}]"),
        };
        self.findings.add(Code::Unresolvable, &reason, others);
        only.plugins.iter().for_each(|slot| self.record_rejection(slot, Code::Unresolvable));
    }

    fn filter(&mut self) -> Result<(), PluginFailure> {
        // Columns do not show nominated pods, so the nodes that have any are filtered one at a time first.
        let one_by_one: Vec<_> = match self.run.path {
            Path::Plain => self.passing.iter().collect(),
            Path::Fast => self.run.affected_by_nominees(&self.passing),
        };
        for node in one_by_one {
            match self.run.cycle.filter_with_nominees(self.run.snapshot, node) {
                Ok(()) => {}
                Err(failure) if failure.is_error() => return Err(failure),
                Err(failure) => {
                    self.note(node, &failure.status);
                    self.findings.blame(failure.slot, NodeSet::from_iter([node]));
                }
            }
        }
        let (cycle, snapshot) = (&*self.run.cycle, &*self.run.snapshot);
        for hook in cycle.filters() {
            let mut asked = self.passing.clone();
            if asked.is_empty() {
                break;
            }

            let (passing, findings) = (&mut self.passing, Some(&mut self.findings));
            let mut sieve = Sieve { snapshot, workers: self.run.workers, asked: &asked, passing, findings };
            hook.run(|call| (call.column)(&cycle.context(snapshot), &cycle.states[hook.slot], &mut sieve))?;
            asked.subtract(&self.passing);
            if !asked.is_empty() {
                self.findings.blame(hook.slot, asked);
            }
        }
        let code = if self.findings.is_pending() { Code::Pending } else { Code::Unschedulable };
        for slot in self.findings.plugins() {
            cycle.record_rejection(&mut self.rejection, snapshot, slot, code);
        }
        Ok(())
    }

    /// Adds the reasons that the extenders gave for nodes which the filters passed.
    fn add_extender_reasons(&mut self, extender_result: &ExtenderResult) {
        for (name, status) in &extender_result.refused {
            let node = self.run.snapshot.node_named(name).map(NodeView::id);
            if let Some(node) = node.filter(|node| self.passing.contains(*node)) {
                self.note(node, status);
            }
        }
    }

    fn note(&mut self, node: NodeId, status: &Status) {
        self.passing.remove(node);
        self.findings.note(node, status);
    }

    fn record_rejection(&mut self, slot: usize, code: Code) {
        self.run.cycle.record_rejection(&mut self.rejection, self.run.snapshot, slot, code);
    }
}
