//! Namespaces, with YuniKorn's annotations. One that cannot be read is reported, and counts as missing.

use std::num::NonZeroU32;
use std::sync::Arc;

use bayplan_resources::{Limit, Quantity, ResourceName};
use bayplan_scheduler::{Event, Tenant};

use super::findings::Field;
use super::key::Key;

use super::known_keys::{
    DEFAULT_PARTITION, DEFAULT_QUEUE, GUARANTEED, MAX_APPLICATIONS, OLD_CPU_QUOTA, OLD_MEMORY_QUOTA,
    PARENT_QUEUE, QUOTA,
};
use super::{Conversion, sealed};
use crate::wire::{self, Meta, Parsed, Quantities};

/// These count only where there is no [`QUOTA`].
const OLD_QUOTAS: [(Key, ResourceName); 2] =
    [(OLD_CPU_QUOTA, ResourceName::CPU), (OLD_MEMORY_QUOTA, ResourceName::MEMORY)];

impl sealed::Convert for wire::Namespace {
    fn event(&self, conversion: &mut Conversion<'_>) -> Event {
        let meta = &self.metadata;
        Event::Namespace(conversion.name(&meta.name), Some(Arc::new(conversion.tenant(meta))))
    }

    fn removal(meta: &Meta) -> Event {
        Event::Namespace(meta.name.as_str().into(), None)
    }
}

impl Conversion<'_> {
    fn tenant(&mut self, meta: &Meta) -> Tenant {
        let mut tenant = Tenant::default();
        tenant.labels = self.converter.labels(&meta.labels);
        tenant.queue = DEFAULT_QUEUE.of(meta).map(|queue| self.name(queue));
        tenant.partition = DEFAULT_PARTITION.of(meta).map(|partition| self.name(partition));
        tenant.max = Some(self.quota(meta)).filter(|max| !max.is_unlimited());
        tenant.guaranteed = (self.annotation(meta, GUARANTEED, resources))
            .map(|guaranteed| guaranteed.bounds())
            .filter(|guaranteed| !guaranteed.is_zero());
        tenant.max_applications = self.annotation(meta, MAX_APPLICATIONS, count).and_then(NonZeroU32::new);

        let tags = [
            ("namespace.resourcequota", tenant.max.as_ref().map(ToString::to_string)),
            ("namespace.resourceguaranteed", tenant.guaranteed.as_ref().map(ToString::to_string)),
            ("namespace.resourcemaxapps", tenant.max_applications.as_ref().map(ToString::to_string)),
            ("namespace.parentqueue", PARENT_QUEUE.of(meta).map(str::to_owned)),
        ];
        tenant.tags = tags.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        tenant
    }

    fn quota(&mut self, meta: &Meta) -> Limit {
        if QUOTA.of(meta).is_some() {
            return self.annotation(meta, QUOTA, resources).unwrap_or_default();
        }
        let old = OLD_QUOTAS.into_iter().filter_map(|(key, name)| {
            let units = self.annotation(meta, key, |text| units(text, &name))?;
            Some((name, units))
        });
        old.collect()
    }

    fn annotation<T>(
        &mut self,
        meta: &Meta,
        key: Key,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        parse(key.of(meta)?.trim())
            .map_err(|cause| {
                self.findings.tolerate(Field::Root("metadata.annotations").key(key.name()), cause);
            })
            .ok()
    }
}

fn resources(json: &str) -> Result<Limit, String> {
    let given: Quantities = serde_json::from_str(json)
        .map_err(|error| format!(r#"{error}; write JSON such as {{"cpu": "2", "memory": "4Gi"}}"#))?;
    let entries = given.iter().map(|(name, quantity)| match quantity {
        Parsed::Valid(quantity) => {
            Ok((name.clone(), quantity.units(name).map_err(|error| error.to_string())?))
        }
        Parsed::Invalid(cause) => Err(format!("{name}: {cause}")),
    });
    entries.collect()
}

fn units(text: &str, name: &ResourceName) -> Result<u128, String> {
    let quantity = text.parse::<Quantity>().map_err(|error| error.to_string())?;
    quantity.units(name).map_err(|error| error.to_string())
}

fn count(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| format!("{text:?} is not a whole number from 0 to {}", u32::MAX))
}
