//! Keeps the [meter](bayplan_objects::Meter) in step with the loop's clock and settings. The ledger tells it of pods.

use bayplan_framework::snapshot::NodeView;

use crate::Scheduler;

impl Scheduler {
    pub(crate) fn tend_meter(&mut self) {
        if self.ledger.price_key != self.settings.chargeback_label {
            self.ledger.price_key.clone_from(&self.settings.chargeback_label);
            for node in self.snapshot.nodes().map(NodeView::facts).cloned().collect::<Vec<_>>() {
                if self.ledger.relabel(&node) {
                    self.relocate(&node.name, self.pods_on(&node.name));
                }
            }
        }
        let meter = self.cluster().meter();
        meter.advance(self.now);
        // A standby is never synced, and the time until then is the last leader's to bill. Pods run on while a list is
        // read again, so a later pause stops nothing.
        if self.is_synced() && !self.settings.is_shadow {
            meter.start(self.now);
        }
    }
}
