//! Why no node passed.

use super::plugin_call::PluginFailure;
use super::{Failure, Path, PreFilterResult, Rejection, Run};
use crate::internal::ExtenderResult;
use crate::plugin::{Code, Findings, Sieve, Status};
use crate::snapshot::{NodeId, NodeSet, NodeView};

/// Runs the filters once more, this time counting reasons. `None` if some node passes after all.
pub(super) fn diagnose(
    run: &mut Run<'_>,
    pre_filtered: Option<&PreFilterResult>,
    extender_result: Option<&ExtenderResult>,
) -> Option<Failure> {
    let mut diagnosis = Diagnosis {
        rejection: Rejection::new(run.cycle.profile(), run.snapshot.revision()),
        findings: Findings::default(),
        passing: run.snapshot.partition_nodes(run.cycle.partition).clone(),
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
    Some(rejection.into_failure(run.snapshot.partition_size(run.cycle.partition), findings.reasons))
}

struct Diagnosis<'a, 'b> {
    run: &'a mut Run<'b>,
    rejection: Rejection,
    findings: Findings,
    passing: NodeSet,
}

impl Diagnosis<'_, '_> {
    fn apply_pre_filter(&mut self, only: &PreFilterResult) {
        self.findings.unresolvable = std::mem::replace(&mut self.passing, only.nodes.clone());
        self.findings.unresolvable.subtract(&only.nodes);
        let reason = match self.run.cycle.names_of(only.plugins).join(" ") {
            names if names.is_empty() => only.reason.to_owned(),
            names => format!("node(s) didn't satisfy plugin(s) [{names}]"),
        };
        self.findings.reasons.add(&reason, self.findings.unresolvable.len());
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
                    self.record_rejection(failure.slot, failure.status.code());
                }
            }
        }
        let (cycle, snapshot) = (&*self.run.cycle, &*self.run.snapshot);
        for hook in cycle.filters() {
            let asked = self.passing.clone();
            if asked.is_empty() {
                break;
            }
            self.findings.is_pending = false;
            let (passing, findings) = (&mut self.passing, Some(&mut self.findings));
            let mut sieve = Sieve { snapshot, workers: self.run.workers, asked: &asked, passing, findings };
            hook.run(|call| (call.column)(&cycle.context(snapshot), &cycle.states[hook.slot], &mut sieve))?;
            if self.passing != asked {
                let code = if self.findings.is_pending { Code::Pending } else { Code::Unschedulable };
                cycle.record_rejection(&mut self.rejection, snapshot, hook.slot, code);
            }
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
