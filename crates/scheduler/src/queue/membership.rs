//! How pods join classes and leave them.

use bayplan_framework::internal::ExtenderSet;
use bayplan_framework::model::EquivalenceKey;

use super::class::{ClassKind, EquivalenceClass, SubQueue};
use super::keys::{OrderKey, OrderScope, StartTerms};
use super::{ClassId, QueuedPod, SchedulingQueue};
use crate::state::{GangPart, PodId};

type Place = (OrderKey, Option<OrderScope>);

impl SchedulingQueue {
    /// Adds a pod to its equivalence class, in whatever sub-queue that is. A new class is active.
    pub(crate) fn join_equivalent(
        &mut self,
        (order_key, scope): Place,
        equivalence_key: EquivalenceKey,
        extenders: ExtenderSet,
    ) -> ClassId {
        let class =
            *self.by_key.entry((equivalence_key, scope)).or_insert_with_key(|(equivalence_key, scope)| {
                let kind = ClassKind::Equivalent(equivalence_key.clone());
                ClassId(self.classes.insert(EquivalenceClass::new(
                    kind,
                    scope.clone(),
                    extenders,
                    SubQueue::Active,
                )))
            });
        self.add_to_class(class, order_key)
    }

    /// Adds a pod to its gang's class.
    pub(crate) fn join_gang(
        &mut self,
        (order_key, scope): Place,
        gang: GangPart,
        extenders: ExtenderSet,
    ) -> ClassId {
        let open = || {
            ClassId(self.classes.insert(EquivalenceClass::new(
                ClassKind::Gang(gang),
                scope,
                extenders,
                SubQueue::Active,
            )))
        };
        let class = *self.gangs.entry(gang).or_insert_with(open);
        self.add_to_class(class, order_key)
    }

    pub(crate) fn join_alone(
        &mut self,
        (order_key, scope): Place,
        extenders: ExtenderSet,
        sub_queue: SubQueue,
    ) -> ClassId {
        let class = ClassId(self.classes.insert(EquivalenceClass::new(
            ClassKind::Alone,
            scope,
            extenders,
            sub_queue,
        )));
        self.add_to_class(class, order_key)
    }

    pub(crate) fn queued_pod(&self, id: PodId) -> Option<&QueuedPod> {
        self.pods.get(id.index())?.as_deref()
    }
    /// `None` if the pod is not in the scheduling queue.
    pub(crate) fn class_of(&self, id: PodId) -> Option<ClassId> {
        Some(self.queued_pod(id)?.class)
    }
    /// Takes a pod out of the scheduling queue, if it is there.
    pub(crate) fn remove(&mut self, id: PodId) {
        let Some(class) = self.class_of(id) else { return };
        // If it waited for something on behalf of its class, another member has to be tried and take that over.
        if self.remove_waiter(id) & self.leave(id) {
            self.move_to(class, SubQueue::Active);
        }
    }
    /// Takes a pod out of its class. Returns whether that has members left.
    pub(crate) fn leave(&mut self, id: PodId) -> bool {
        let Some(queued) = self.pods.get_mut(id.index()).and_then(Option::take) else { return false };
        self.edit(queued.class, |class| {
            class.remove(&queued.order_key);
            class.representative.take_if(|representative| *representative == queued.order_key.id);
            class.futile_wake_ups = 0;
        });
        if self.classes[queued.class.0].len() > 0 {
            return true;
        }
        let EquivalenceClass { kind, scope, .. } = self.classes.remove(queued.class.0);
        match kind {
            ClassKind::Equivalent(equivalence_key) => _ = self.by_key.remove(&(equivalence_key, scope)),
            ClassKind::Gang(gang) => _ = self.gangs.remove(&gang),
            ClassKind::Alone => {}
        }
        false
    }

    pub(crate) fn is_alone(&self, class: ClassId) -> bool {
        matches!(self.classes[class.0].kind, ClassKind::Alone)
    }

    pub(crate) fn gang_of(&self, class: ClassId) -> Option<GangPart> {
        if let ClassKind::Gang(gang) = self.classes[class.0].kind { Some(gang) } else { None }
    }

    /// A gang's class, and the first pod in it.
    pub(crate) fn gang_class(&self, gang: GangPart) -> Option<(ClassId, PodId)> {
        let class = *self.gangs.get(&gang)?;
        Some((class, self.classes[class.0].head()?.id))
    }

    pub(crate) fn terms(&self, class: ClassId) -> StartTerms {
        self.classes[class.0].scope.as_ref().map(|scope| scope.terms.clone()).unwrap_or_default()
    }

    /// Whether order keys alone say which goes first: the pods of `class`, or those of `scope`.
    pub(crate) fn takes_turns_with(&self, class: ClassId, scope: &OrderScope) -> bool {
        let class_scope = self.classes[class.0].scope.as_ref();
        class_scope.is_some_and(|class_scope| {
            (class_scope.order_node, class_scope.terms.precedence())
                == (scope.order_node, scope.terms.precedence())
        })
    }

    pub(crate) fn gang_count(&self) -> usize {
        self.gangs.len()
    }

    pub(crate) fn members(&self, class: ClassId) -> Vec<PodId> {
        self.classes[class.0].members().map(|order_key| order_key.id).collect()
    }

    /// Moves a gang's class to another order scope. Its members need not all have the same.
    pub(super) fn set_scope(&mut self, class: ClassId, scope: OrderScope) {
        if self.classes[class.0].scope.as_ref() != Some(&scope) {
            self.edit(class, |class| class.scope = Some(scope));
        }
    }

    /// Makes a pod the one that waits for shares, budgets or a turn to reserve on behalf of its class.
    pub(crate) fn set_representative(&mut self, class: ClassId, representative: PodId) {
        self.classes[class.0].representative = Some(representative);
    }
    /// Forgets what a class has waited for, since it is about to be tried.
    pub(crate) fn clear_representative(&mut self, class: ClassId) {
        if let Some(representative) = self.classes[class.0].representative.take() {
            self.remove_waiter(representative);
        }
    }

    fn add_to_class(&mut self, class: ClassId, order_key: OrderKey) -> ClassId {
        self.edit(class, |class| class.insert(order_key.clone()));
        if self.classes[class.0].is_told_of_limit {
            self.counted.note_newcomer(order_key.id);
        }
        let index = order_key.id.index();
        if self.pods.len() <= index {
            self.pods.resize_with(index + 1, || None);
        }
        self.pods[index] = Some(Box::new(QueuedPod { class, order_key }));
        class
    }
}
