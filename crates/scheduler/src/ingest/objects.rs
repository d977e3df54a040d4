//! What the cluster says about other objects, and what that means for pods and nodes.

use bayplan_framework::internal::GroupClaims;
use bayplan_framework::model::{DisruptionBudget, Name, Namespace, ObjectKey, ObjectKind, ObjectUpdate};
use bayplan_framework::plugin::Change;
use bayplan_framework::snapshot::{NodeView, Outdated};

use super::nodes::update_node;
use crate::api::{DeclaredGang, GangKey, GangKind, Tenant};
use crate::apply::Applier;

pub(super) fn update_object(apply: &mut Applier<'_>, update: ObjectUpdate) {
    if let Some(change) = apply.state.update_snapshot_object(update) {
        if matches!(&change, Change::Object(object) if object.is::<DisruptionBudget>()) {
            apply.scheduling_queue.wake_for_budgets(apply.state);
        }
        apply.announce(change);
    }
}

/// All that plugins see of a namespace.
pub(super) fn namespace_labels(name: &Name, tenant: Option<&Tenant>) -> ObjectUpdate {
    let key = ObjectKey::global(name.clone());
    let Some(tenant) = tenant else { return ObjectUpdate::remove(ObjectKind::of::<Namespace>(), key) };
    let mut namespace = Namespace::default();
    namespace.labels = tenant.labels.clone();
    ObjectUpdate::set(key, namespace)
}

/// Shows plugins the claims of a gang. Only Kubernetes' own groups can have any.
pub(super) fn update_group_claims(apply: &mut Applier<'_>, gang: &GangKey, declared: Option<&DeclaredGang>) {
    if gang.kind == GangKind::Native {
        let key = ObjectKey::new(gang.namespace.clone(), gang.name.clone());
        let update = match declared.and_then(|declared| declared.claims.clone()) {
            Some(claims) => ObjectUpdate::set(key, claims),
            None => ObjectUpdate::remove(ObjectKind::of::<GroupClaims>(), key),
        };
        update_object(apply, update);
    }
}

/// Keeps pods and nodes in step with the claims, volumes and devices that say what else they need and have.
pub(super) fn follow_claims(apply: &mut Applier<'_>) {
    while let Some(Outdated { pods, nodes, .. }) = apply.state.take_outdated() {
        for name in &nodes {
            if let Some(node) = apply.state.snapshot().node_named(name).map(NodeView::facts).cloned() {
                update_node(apply, node);
            }
        }
        for uid in &pods {
            if let Some(submission) = apply.state.complete_again(uid) {
                apply.reshape(submission);
            }
        }
    }
}
