//! Services, controllers and disruption budgets.

use bayplan_framework::model::{
    Controller, ControllerKind, ControllerRef, DisruptionBudget, Object, ObjectKey, ObjectKind, ObjectUpdate,
    Service,
};
use bayplan_scheduler::Event;

use super::findings::Field;
use super::{Conversion, sealed};
use crate::wire::{self, Meta, Resource};

const SELECTOR: Field<'static> = Field::Root("spec.selector");

/// Implements conversion for a kind that the snapshot stores as a `$stored`, under `$key(meta)`.
macro_rules! stored {
    ($kind:ty as $stored:ty, $key:expr, |$given:ident, $conversion:ident, $object:ident| $fill:block) => {
        impl sealed::Convert for $kind {
            fn event(&self, $conversion: &mut Conversion<'_>) -> Event {
                let ($given, mut $object) = (self, <$stored>::default());
                $fill
                Event::Object(ObjectUpdate::set($key(self.meta()), $object))
            }

            fn removal(meta: &Meta) -> Event {
                removal::<$stored>($key(meta))
            }
        }
    };
}

stored!(wire::Service as Service, key, |given, conversion, service| {
    service.selector = conversion.converter.labels(&given.spec.selector);
});

stored!(
    wire::ReplicationController as Controller,
    controller_key(ControllerKind::ReplicationController),
    |given, conversion, controller| {
        controller.selector = conversion.map_selector(&given.spec.selector);
    }
);

stored!(
    wire::ReplicaSet as Controller,
    controller_key(ControllerKind::ReplicaSet),
    |given, conversion, set| {
        set.selector = conversion.selector(given.spec.selector.as_ref(), SELECTOR);
    }
);

stored!(
    wire::StatefulSet as Controller,
    controller_key(ControllerKind::StatefulSet),
    |given, conversion, set| {
        set.selector = conversion.selector(given.spec.selector.as_ref(), SELECTOR);
    }
);

stored!(wire::PodDisruptionBudget as DisruptionBudget, key, |given, conversion, budget| {
    budget.selector = conversion.selector(given.spec.selector.as_ref(), SELECTOR);
    budget.disruptions_allowed = given.status.disruptions_allowed;
    budget.disrupted_pods =
        given.status.disrupted_pods.iter().map(|(name, _)| name.as_str().into()).collect();
});

fn removal<T: Object>(key: ObjectKey) -> Event {
    Event::Object(ObjectUpdate::remove(ObjectKind::of::<T>(), key))
}

fn key(meta: &Meta) -> ObjectKey {
    ObjectKey::new(meta.namespace.as_str(), meta.name.as_str())
}

fn controller_key(kind: ControllerKind) -> impl Fn(&Meta) -> ObjectKey {
    move |meta| ControllerRef::new(kind, &meta.name).key(meta.namespace.as_str().into())
}
