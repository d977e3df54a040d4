//! All the code that is compiled once for each kind of object: decoding and converting. The rest of a watch sees only
//! the two traits here, since a copy of it for each kind takes minutes to compile.

use std::sync::Arc;

use bayplan_framework::internal::decode_watched;
use bayplan_framework::model::{ObjectKey, ObjectUpdate, Watch};
use bayplan_kubernetes::wire::Meta;
use bayplan_kubernetes::wire::tree::Tree;
use bayplan_kubernetes::writes::Serving;
use bayplan_kubernetes::{Convert, Converted, Converter, wire};
use bayplan_scheduler::Event;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Status;

const ONLY_JSON: &str = "this kind is read only from JSON";

/// Decodes the objects of one kind.
pub(super) trait Kind: Send + Sync {
    fn decode_json(&self, json: &str) -> serde_json::Result<Box<dyn Object>>;

    fn decode_tree(&self, tree: Tree<'_, '_>) -> serde_json::Result<Box<dyn Object>>;

    fn decode_protobuf(&self, _message: &[u8]) -> Result<Box<dyn Object>, String> {
        Err(ONLY_JSON.to_owned())
    }
}

/// A decoded object. It is converted only when asked, since one that was deleted need not be.
pub(super) trait Object: Send + Sync {
    fn meta(&self) -> &Meta;

    /// The event for an object that exists, or why there is none.
    fn read(&self, converter: &Converter, json: Option<&RawValue>) -> Result<Event, String>;

    fn removal(&self) -> Event;

    /// What the outbox needs to know of it.
    fn status(&self, _: Serving<'_>) -> Option<Status> {
        None
    }
}

pub(super) type StatusOf<T> = fn(&T, Serving<'_>) -> Option<Status>;

/// A kind that has a slim type.
pub(super) struct BuiltIn<T>(pub(super) StatusOf<T>);

struct Slim<T> {
    object: T,
    status: StatusOf<T>,
}

impl<T: Convert> BuiltIn<T> {
    fn boxed(&self, object: T) -> Box<dyn Object> {
        Box::new(Slim { object, status: self.0 })
    }
}

impl<T: Convert> Kind for BuiltIn<T> {
    fn decode_json(&self, json: &str) -> serde_json::Result<Box<dyn Object>> {
        Ok(self.boxed(serde_json::from_str(json)?))
    }

    fn decode_tree(&self, tree: Tree<'_, '_>) -> serde_json::Result<Box<dyn Object>> {
        Ok(self.boxed(T::from_tree(tree)?))
    }

    fn decode_protobuf(&self, message: &[u8]) -> Result<Box<dyn Object>, String> {
        let decode = T::FROM_PROTOBUF.ok_or(ONLY_JSON)?;
        Ok(self.boxed(decode(message).map_err(|damage| damage.to_string())?))
    }
}

impl<T: Convert> Object for Slim<T> {
    fn meta(&self) -> &Meta {
        self.object.meta()
    }

    fn read(&self, converter: &Converter, json: Option<&RawValue>) -> Result<Event, String> {
        let raw = converter.needs_raw::<T>().then(|| whole(json)).transpose()?;
        Ok(log_problems(converter.convert(&self.object, raw.as_ref()), T::KIND, self.meta()))
    }

    fn removal(&self) -> Event {
        Converter::removal::<T>(self.meta())
    }

    fn status(&self, serving: Serving<'_>) -> Option<Status> {
        (self.status)(&self.object, serving)
    }
}

/// A pod's warnings are shown in its status. Other objects have no such place, so theirs are logged.
#[inline(never)]
fn log_problems(converted: Converted, kind: &str, meta: &Meta) -> Event {
    if kind != <wire::Pod as wire::Resource>::KIND {
        let invalid = converted.invalid.iter().map(ToString::to_string);
        for problem in invalid.chain(converted.unread.iter().map(ToString::to_string)) {
            tracing::warn!("ignoring part of {kind} {}: {problem}", full_name(meta));
        }
    }
    converted.event
}

/// A kind that a plugin asked for. The plugin decodes all but the metadata.
pub(super) struct Requested(pub(super) Arc<Watch>);

#[derive(Deserialize)]
struct Bare {
    #[serde(default)]
    metadata: Meta,
}

struct RequestedObject {
    metadata: Meta,
    watch: Arc<Watch>,
}

impl Requested {
    fn boxed(&self, Bare { metadata }: Bare) -> Box<dyn Object> {
        Box::new(RequestedObject { metadata, watch: Arc::clone(&self.0) })
    }
}

impl Kind for Requested {
    fn decode_json(&self, json: &str) -> serde_json::Result<Box<dyn Object>> {
        Ok(self.boxed(serde_json::from_str(json)?))
    }

    fn decode_tree(&self, tree: Tree<'_, '_>) -> serde_json::Result<Box<dyn Object>> {
        Ok(self.boxed(Bare::deserialize(tree)?))
    }
}

impl Object for RequestedObject {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn read(&self, _: &Converter, json: Option<&RawValue>) -> Result<Event, String> {
        decode_watched(&self.watch, key(&self.metadata), &whole(json)?).map(Event::Object)
    }

    fn removal(&self) -> Event {
        Event::Object(ObjectUpdate::remove(self.watch.stored_as(), key(&self.metadata)))
    }
}

fn whole(json: Option<&RawValue>) -> Result<Value, String> {
    serde_json::from_str(json.ok_or("it did not come as JSON")?.get()).map_err(|error| error.to_string())
}

fn key(meta: &Meta) -> ObjectKey {
    ObjectKey::new(meta.namespace.as_str(), meta.name.as_str())
}

/// `namespace/name`, or the name alone.
pub(super) fn full_name(meta: &Meta) -> String {
    if meta.namespace.is_empty() {
        meta.name.to_string()
    } else {
        format!("{}/{}", meta.namespace, meta.name)
    }
}
