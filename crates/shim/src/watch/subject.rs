//! What differs from one watched resource to the next: where it is served, and how it becomes events.

use std::sync::Arc;

use bayplan_framework::model::Watch;
use bayplan_kubernetes::writes::Serving;
use bayplan_kubernetes::{Convert, Converter};
use bayplan_scheduler::{Channel, Event};
use kube::api::{ApiResource, GroupVersionKind};
use tokio::sync::watch;

use super::kind::{BuiltIn, Kind, Requested, StatusOf};
use crate::client::Accept;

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

/// What the API calls a resource.
pub(super) struct Address {
    kind: GroupVersionKind,
    /// The versions that will do where that of `kind` is not served, newest first.
    older_versions: &'static [&'static str],
    /// `None` if only discovery can tell.
    plural: Option<&'static str>,
}

/// A resource to watch.
pub(super) struct Subject {
    /// What the log calls it.
    pub(super) name: String,
    pub(super) address: Address,
    pub(super) kind: Arc<dyn Kind>,
    pub(super) converter: Arc<Converter>,
    pub(super) channel: Channel,
    /// What doing without it turns off, as a clause for the log.
    pub(super) loss: &'static str,
    /// Whether most clusters do not serve it, so that its absence is not worth a warning.
    pub(super) is_add_on: bool,
    /// The encodings that its objects can be read from.
    pub(super) accept: Accept,
    pub(super) presence: Option<Presence>,
    /// What is assumed while it is served but may not be read. With `None`, that it has no objects.
    pub(super) assumption: Option<fn() -> Event>,
    /// Joins each list that the server has given, so that the mirror takes it back once the resource cannot be read.
    pub(super) once_listed: Option<fn() -> Event>,
}

impl Subject {
    /// A resource that has a slim type.
    pub(super) fn built_in<T: Convert>(
        converter: &Arc<Converter>,
        loss: &'static str,
        status: StatusOf<T>,
    ) -> Self {
        let kind = GroupVersionKind::gvk(T::GROUP, T::VERSION, T::KIND);
        let address = Address { kind, older_versions: T::OLDER_VERSIONS, plural: Some(T::PLURAL) };
        let mut subject = Self::new(T::PLURAL, address, Arc::new(BuiltIn(status)), converter, loss);
        if T::FROM_PROTOBUF.is_some() && !converter.needs_raw::<T>() {
            subject.accept = Accept::ProtobufOrJson;
        }
        subject
    }

    /// A resource that a plugin asked for.
    pub(super) fn requested(converter: &Arc<Converter>, watch: Watch) -> Self {
        let (name, api_version) = (Self::name_of(&watch), watch.api_version().as_str());
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = GroupVersionKind::gvk(group, version, watch.kind());
        let address = Address { kind, older_versions: &[], plural: None };
        let loss = "the plugins that asked for them see none";
        Self::new(&name, address, Arc::new(Requested(Arc::new(watch))), converter, loss)
    }

    pub(super) fn name_of(watch: &Watch) -> String {
        format!("{} objects of {}", watch.kind(), watch.api_version())
    }

    fn new(
        name: &str,
        address: Address,
        kind: Arc<dyn Kind>,
        converter: &Arc<Converter>,
        loss: &'static str,
    ) -> Self {
        Self {
            name: name.to_owned(),
            address,
            kind,
            converter: Arc::clone(converter),
            channel: Channel::Objects,
            loss,
            is_add_on: false,
            accept: Accept::Json,
            presence: None,
            assumption: None,
            once_listed: None,
        }
    }

    pub(super) fn into_add_on(self) -> Self {
        Self { name: format!("{}.{}", self.name, self.address.kind.group), is_add_on: true, ..self }
    }

    pub(super) async fn locate(&self, client: &kube::Client) -> kube::Result<Location> {
        let Address { kind, older_versions, plural } = &self.address;
        if let Some(plural) = plural.filter(|_| !self.is_add_on) {
            return Ok(Location {
                resource: ApiResource::from_gvk_with_plural(kind, plural),
                has_status: true,
            });
        }
        // To a user without the right, a list says "forbidden" even of what is not served.
        let mut found = Location::discover(client, kind).await;
        for version in *older_versions {
            if found.as_ref().is_err_and(is_not_served) {
                found = Location::discover(client, &GroupVersionKind::gvk(&kind.group, version, &kind.kind))
                    .await;
            }
        }
        found
    }
}
