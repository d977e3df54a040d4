//! What the cluster says about nodes.

use std::sync::Arc;

use bayplan_framework::model::{Name, Node, Uid};

use crate::apply::Applier;

pub(super) fn update_node(apply: &mut Applier<'_>, mut node: Arc<Node>) {
    apply.state.complete_node(&mut node);
    if apply.state.is_of_new_kind(&node) {
        apply.request_selector_check();
    }
    if !apply.state.is_selected(&node) {
        put_out_of_use(apply, &node.name);
        return apply.state.hide_node(node);
    }
    let partition_id = apply.state.ledger().partition_for_node(&node);
    if apply.state.snapshot().node_named(&node.name).is_some_and(|known| known.partition() != partition_id) {
        // Its pods no longer keep others from starting in the partition that it leaves.
        put_out_of_use(apply, &node.name);
    }
    let change = apply.state.use_node(partition_id, &node);
    apply.announce_any(change);
}

pub(super) fn remove_node(apply: &mut Applier<'_>, name: &Name) {
    apply.request_selector_check();
    apply.state.forget_hidden_node(name);
    if apply.state.forget_rejections(name) {
        apply.warn_of_avoided_nodes();
    }
    put_out_of_use(apply, name);
}

/// A kubelet has turned a pod away.
pub(super) fn count_rejection(apply: &mut Applier<'_>, pod: &Uid) {
    if let Some(avoided) = apply.state.note_rejection(pod) {
        apply.revoke_on(&avoided);
        apply.warn_of_avoided_nodes();
    }
}

fn put_out_of_use(apply: &mut Applier<'_>, name: &Name) {
    if let Some(change) = apply.state.stop_using_node(name) {
        apply.revoke_on(name);
        apply.announce(change);
    }
}
