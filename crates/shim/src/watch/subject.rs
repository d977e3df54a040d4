//! What differs from one watched resource to the next: where it is served, and how it becomes events.

use std::sync::Arc;

use bayplan_framework::model::{ObjectKey, ObjectUpdate, Watch};
use bayplan_kubernetes::wire::Meta;
use bayplan_kubernetes::{Convert, Converter};
use bayplan_scheduler::{Channel, Event};
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::value::RawValue;

use super::Status;
use super::served::{Bare, Slim};

/// A resource to watch.
pub(super) trait Subject: Send + Sync + 'static {
    type Object: Slim;

    /// What the log calls it.
    fn name(&self) -> &str;

    fn channel(&self) -> Channel;

    fn field_selector(&self) -> Option<&'static str> {
        None
    }

    /// Whether most clusters do not serve it, so that its absence is no news.
    fn is_add_on(&self) -> bool {
        false
    }

    fn locate(&self, client: &kube::Client) -> impl Future<Output = kube::Result<ApiResource>> + Send;

    /// The event for an object that exists, or why there is none.
    fn read(&self, object: &Self::Object, json: &RawValue) -> Result<Event, String>;

    fn removal(&self, meta: &Meta) -> Event;

    /// What the outbox needs to know of the object.
    fn status(&self, _: &Self::Object) -> Option<Status> {
        None
    }
}

/// A resource that has a slim type.
pub(super) struct BuiltIn<T> {
    pub(super) converter: Arc<Converter>,
    pub(super) channel: Channel,
    pub(super) field_selector: Option<&'static str>,
    pub(super) is_add_on: bool,
    pub(super) status: fn(&T) -> Option<Status>,
}

impl<T> BuiltIn<T> {
    pub(super) fn new(converter: &Arc<Converter>, channel: Channel) -> Self {
        Self {
            converter: Arc::clone(converter),
            channel,
            field_selector: None,
            is_add_on: false,
            status: |_| None,
        }
    }
}

impl<T: Convert> Subject for BuiltIn<T> {
    type Object = T;

    fn name(&self) -> &str {
        T::PLURAL
    }

    fn channel(&self) -> Channel {
        self.channel
    }

    fn field_selector(&self) -> Option<&'static str> {
        self.field_selector
    }

    fn is_add_on(&self) -> bool {
        self.is_add_on
    }

    async fn locate(&self, client: &kube::Client) -> kube::Result<ApiResource> {
        let kind = GroupVersionKind::gvk(T::GROUP, T::VERSION, T::KIND);
        if self.is_add_on {
            // To a user without the right, a list says "forbidden" even of what is not served.
            return Ok(kube::discovery::pinned_kind(client, &kind).await?.0);
        }
        Ok(ApiResource::from_gvk_with_plural(&kind, T::PLURAL))
    }

    fn read(&self, object: &T, json: &RawValue) -> Result<Event, String> {
        let raw = self.converter.needs_raw::<T>().then(|| serde_json::from_str(json.get()));
        let converted =
            self.converter.convert(object, raw.transpose().map_err(|error| error.to_string())?.as_ref());
        // A pod's owner reads these in its status, where they matter; nobody else has such a place.
        if self.channel != Channel::Pods {
            let invalid = converted.invalid.iter().map(ToString::to_string);
            for problem in invalid.chain(converted.unread.iter().map(ToString::to_string)) {
                tracing::warn!("ignoring part of {} {}: {problem}", T::KIND, full_name(Slim::meta(object)));
            }
        }
        Ok(converted.event)
    }

    fn removal(&self, meta: &Meta) -> Event {
        Converter::removal::<T>(meta)
    }

    fn status(&self, object: &T) -> Option<Status> {
        (self.status)(object)
    }
}

/// A resource that a plugin asked for.
pub(super) struct Requested {
    watch: Watch,
    name: String,
}

impl Requested {
    pub(super) fn new(watch: Watch) -> Self {
        Self { name: format!("{} objects of {}", watch.kind(), watch.api_version()), watch }
    }
}

impl Subject for Requested {
    type Object = Bare;

    fn name(&self) -> &str {
        &self.name
    }

    fn channel(&self) -> Channel {
        Channel::Objects
    }

    async fn locate(&self, client: &kube::Client) -> kube::Result<ApiResource> {
        let api_version = self.watch.api_version().as_str();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = GroupVersionKind::gvk(group, version, self.watch.kind());
        Ok(kube::discovery::pinned_kind(client, &kind).await?.0)
    }

    fn read(&self, object: &Bare, json: &RawValue) -> Result<Event, String> {
        let whole = serde_json::from_str(json.get()).map_err(|error| error.to_string())?;
        self.watch.decode(key(object.meta()), &whole).map(Event::Object)
    }

    fn removal(&self, meta: &Meta) -> Event {
        Event::Object(ObjectUpdate::remove(self.watch.stored_as(), key(meta)))
    }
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
