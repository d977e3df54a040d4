//! An object as the server sent it, in a form that kube can watch and that always decodes.

use std::borrow::Cow;

use bayplan_kubernetes::wire::{self, Meta};
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A slim form of an object.
pub(super) trait Slim: DeserializeOwned + Clone + std::fmt::Debug + Send + Sync + 'static {
    fn meta(&self) -> &Meta;
}

impl<T: wire::Resource> Slim for T {
    fn meta(&self) -> &Meta {
        wire::Resource::meta(self)
    }
}

/// An object of any kind, cut down to its metadata.
#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Bare {
    metadata: Meta,
}

impl Slim for Bare {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

#[derive(Clone, Debug)]
pub(super) struct Undecodable {
    meta: Meta,
    pub(super) cause: String,
}

/// kube's own `DeserializeGuard` builds and clones a tree for every object; this only scans the text.
#[derive(Clone, Debug)]
pub(super) struct Served<T> {
    pub(super) object: Result<T, Box<Undecodable>>,
    pub(super) json: Box<RawValue>,
    /// Holds the version alone, which is all that a watcher reads.
    version: ObjectMeta,
}

impl<T: Slim> Served<T> {
    pub(super) fn metadata(&self) -> &Meta {
        self.object.as_ref().map_or_else(|undecodable| &undecodable.meta, T::meta)
    }
}

impl<'de, T: Slim> Deserialize<'de> for Served<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let object = serde_json::from_str(json.get()).map_err(|error| {
            let bare: Bare = serde_json::from_str(json.get()).unwrap_or_default();
            Box::new(Undecodable { meta: bare.metadata, cause: error.to_string() })
        });
        let mut served = Self { object, json, version: ObjectMeta::default() };
        served.version.resource_version = Some(served.metadata().resource_version.to_string());
        Ok(served)
    }
}

impl<T> kube::Resource for Served<T> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.version
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.version
    }
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;
    use kube::api::WatchEvent;

    use super::*;

    #[test]
    fn an_object_that_cannot_be_decoded_still_has_its_identity_and_version() {
        let line = r#"{"type":"ADDED","object":{"metadata":{"uid":"u","resourceVersion":"7"},"spec":{"priority":[]}}}"#;
        let WatchEvent::<Served<wire::Pod>>::Added(pod) = serde_json::from_str(line).unwrap() else {
            panic!()
        };
        assert!(pod.object.is_err());
        assert_eq!((pod.metadata().uid.as_str(), pod.resource_version().as_deref()), ("u", Some("7")));
    }
}
