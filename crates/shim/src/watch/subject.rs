//! What differs from one watched resource to the next: where it is served, and how it becomes events.

use std::sync::Arc;

use bayplan_framework::internal::decode_watched;
use bayplan_framework::model::{ObjectKey, ObjectUpdate, Watch};
use bayplan_kubernetes::wire::Meta;
use bayplan_kubernetes::wire::protobuf::Decoder;
use bayplan_kubernetes::writes::Serving;
use bayplan_kubernetes::{Convert, Converter};
use bayplan_scheduler::{Channel, Event};
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::Status;
use super::served::{Bare, Slim};

/// Where and how a resource is served.
pub(super) struct Location {
    pub(super) resource: ApiResource,
    has_status: bool,
}

impl Location {
    pub(super) fn serving(&self) -> Serving<'_> {
        Serving { version: &self.resource.version, has_status: self.has_status }
    }

    async fn discover(client: &kube::Client, kind: &GroupVersionKind) -> kube::Result<Self> {
        let (resource, capabilities) = kube::discovery::pinned_kind(client, kind).await?;
        let has_status =
            capabilities.subresources.iter().any(|(subresource, _)| subresource.plural == "status");
        Ok(Self { resource, has_status })
    }
}

fn is_not_served(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => status.code == 404,
        other => matches!(other, kube::Error::Discovery(_)),
    }
}

/// For a resource whose being served means something, even if it has no objects or may not be read.
pub(super) struct Presence {
    /// `None` until that is known.
    pub(super) is_served: watch::Sender<Option<bool>>,
    /// Joins each list while the resource is served, so that the mirror takes it back once it is not.
    pub(super) event: Option<fn() -> Event>,
}

/// A resource to watch.
pub(super) trait Subject: Send + Sync + 'static {
    type Object: Slim;

    /// What the log calls it.
    fn name(&self) -> &str;

    fn channel(&self) -> Channel;

    /// What doing without it turns off, as a clause for the log.
    fn loss(&self) -> &'static str;

    /// Whether most clusters do not serve it, so that its absence is not worth a warning.
    fn is_add_on(&self) -> bool {
        false
    }

    fn presence(&self) -> Option<&Presence> {
        None
    }

    /// What is assumed while it is served but may not be read. With `None`, that it has no objects.
    fn assumption(&self) -> Option<Event> {
        None
    }

    /// Joins each list that the server has given, so that the mirror takes it back once the resource cannot be read.
    fn once_listed(&self) -> Option<Event> {
        None
    }

    fn locate(&self, client: &kube::Client) -> impl Future<Output = kube::Result<Location>> + Send;

    /// `None` if its objects must come as JSON.
    fn protobuf_decoder(&self) -> Option<Decoder<Self::Object>> {
        None
    }

    /// The event for an object that exists, or why there is none.
    fn read(&self, object: &Self::Object, json: Option<&RawValue>) -> Result<Event, String>;

    fn removal(&self, meta: &Meta) -> Event;

    /// What the outbox needs to know of the object.
    fn status(&self, _: &Self::Object, _: Serving<'_>) -> Option<Status> {
        None
    }
}

/// A resource that has a slim type.
pub(super) struct BuiltIn<T> {
    pub(super) converter: Arc<Converter>,
    pub(super) channel: Channel,
    pub(super) name: String,
    pub(super) loss: &'static str,
    pub(super) is_add_on: bool,
    pub(super) presence: Option<Presence>,
    pub(super) assumption: fn() -> Option<Event>,
    pub(super) once_listed: fn() -> Option<Event>,
    pub(super) status: fn(&T, Serving<'_>) -> Option<Status>,
}

impl<T: Convert> BuiltIn<T> {
    pub(super) fn new(converter: &Arc<Converter>, channel: Channel) -> Self {
        Self {
            converter: Arc::clone(converter),
            channel,
            name: T::PLURAL.to_owned(),
            loss: "nothing is scheduled",
            is_add_on: false,
            presence: None,
            assumption: || None,
            once_listed: || None,
            status: |_, _| None,
        }
    }
}

impl<T: Convert> Subject for BuiltIn<T> {
    type Object = T;

    fn name(&self) -> &str {
        &self.name
    }

    fn channel(&self) -> Channel {
        self.channel
    }

    fn loss(&self) -> &'static str {
        self.loss
    }

    fn is_add_on(&self) -> bool {
        self.is_add_on
    }

    fn presence(&self) -> Option<&Presence> {
        self.presence.as_ref()
    }

    fn assumption(&self) -> Option<Event> {
        (self.assumption)()
    }

    fn once_listed(&self) -> Option<Event> {
        (self.once_listed)()
    }

    async fn locate(&self, client: &kube::Client) -> kube::Result<Location> {
        let kind = |version| GroupVersionKind::gvk(T::GROUP, version, T::KIND);
        if !self.is_add_on {
            let resource = ApiResource::from_gvk_with_plural(&kind(T::VERSION), T::PLURAL);
            return Ok(Location { resource, has_status: true });
        }
        // To a user without the right, a list says "forbidden" even of what is not served.
        let mut found = Location::discover(client, &kind(T::VERSION)).await;
        for version in T::OLDER_VERSIONS {
            if found.as_ref().is_err_and(is_not_served) {
                found = Location::discover(client, &kind(version)).await;
            }
        }
        found
    }

    fn protobuf_decoder(&self) -> Option<Decoder<T>> {
        T::FROM_PROTOBUF.filter(|_| !self.converter.needs_raw::<T>())
    }

    fn read(&self, object: &T, json: Option<&RawValue>) -> Result<Event, String> {
        let raw = self.converter.needs_raw::<T>().then(|| whole(json)).transpose()?;
        let converted = self.converter.convert(object, raw.as_ref());
        // A pod's warnings are shown in its status. Other objects have no such place, so theirs are logged.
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

    fn status(&self, object: &T, serving: Serving<'_>) -> Option<Status> {
        (self.status)(object, serving)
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

    fn loss(&self) -> &'static str {
        "the plugins that asked for them see none"
    }

    async fn locate(&self, client: &kube::Client) -> kube::Result<Location> {
        let api_version = self.watch.api_version().as_str();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Location::discover(client, &GroupVersionKind::gvk(group, version, self.watch.kind())).await
    }

    fn read(&self, object: &Bare, json: Option<&RawValue>) -> Result<Event, String> {
        decode_watched(&self.watch, key(object.meta()), &whole(json)?).map(Event::Object)
    }

    fn removal(&self, meta: &Meta) -> Event {
        Event::Object(ObjectUpdate::remove(self.watch.stored_as(), key(meta)))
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
