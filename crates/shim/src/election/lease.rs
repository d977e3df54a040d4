//! One Lease: reading it, claiming it and releasing it.

use std::fmt;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::api::{ObjectMeta, PostParams};

use super::RoundFailure;
use super::observer::LeaseObserver;
use crate::duties::VOLCANO;
use crate::error::explain;

/// Where a Lease is. It displays as `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeaseName {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl LeaseName {
    /// The Lease that kube-scheduler or Volcano holds by default, if `scheduler_name` is the name of one of them.
    pub fn of_scheduler(scheduler_name: &str) -> Option<Self> {
        let (namespace, name) = match scheduler_name {
            "default-scheduler" => ("kube-system", "kube-scheduler"),
            VOLCANO => ("volcano-system", "volcano"),
            _ => return None,
        };
        Some(Self { namespace: namespace.to_owned(), name: name.to_owned() })
    }
}

impl fmt::Display for LeaseName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Whose a Lease is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    ThisInstallation,
    ReplacedScheduler,
}

pub(super) struct LeaseLock {
    api: kube::Api<Lease>,
    name: LeaseName,
    owner: Owner,
    observer: LeaseObserver,
    /// The lease as it was last found.
    last_found: LeaseSpec,
    lacks_namespace: bool,
}

impl LeaseLock {
    pub(super) fn new(
        client: kube::Client,
        name: LeaseName,
        owner: Owner,
        identity: String,
        term: Duration,
    ) -> Self {
        Self {
            api: kube::Api::namespaced(client, &name.namespace),
            name,
            owner,
            observer: LeaseObserver::new(identity, term),
            last_found: LeaseSpec::default(),
            lacks_namespace: false,
        }
    }

    pub(super) fn name(&self) -> &LeaseName {
        &self.name
    }

    /// Whether its last write found that it cannot exist.
    pub(super) fn lacks_namespace(&self) -> bool {
        self.lacks_namespace
    }

    /// Reads it, and returns what to [write](Self::write) to hold it.
    pub(super) async fn prepare(&mut self) -> Result<Lease, RoundFailure> {
        let found = self.api.get_opt(&self.name.name).await.map_err(|error| self.failure(&error))?;
        // Deleting a lease does not end its holder's term.
        if let Some(lease) = &found {
            self.last_found = lease.spec.clone().unwrap_or_default();
        }
        let claim = self.observer.claim(&self.last_found, Instant::now(), Timestamp::now());
        let spec = claim.map_err(|holder| RoundFailure::HeldBy(self.name.clone(), holder))?;
        let named = || ObjectMeta { name: Some(self.name.name.clone()), ..ObjectMeta::default() };
        Ok(Lease { metadata: found.map_or_else(named, |lease| lease.metadata), spec: Some(spec) })
    }

    /// An update with no version creates a Lease, and is refused if there is one. Unlike with a POST, a role can limit
    /// that to one name.
    pub(super) async fn write(&mut self, claim: &Lease) -> Result<(), RoundFailure> {
        let is_new = claim.metadata.resource_version.is_none();
        self.lacks_namespace = match self.api.replace(&self.name.name, &PostParams::default(), claim).await {
            Ok(_) => false,
            // The other scheduler cannot hold it either.
            Err(kube::Error::Api(status))
                if status.code == 404 && is_new && self.owner == Owner::ReplacedScheduler =>
            {
                true
            }
            Err(error) => return Err(self.failure(&error)),
        };
        Ok(())
    }

    /// Frees it if it is held.
    pub(super) async fn release(&self) -> kube::Result<()> {
        loop {
            let Some(mut lease) = self.api.get_opt(&self.name.name).await? else { return Ok(()) };
            let Some(spec) = lease.spec.as_mut().filter(|spec| self.observer.holds(spec)) else {
                return Ok(());
            };
            spec.holder_identity = None;
            match self.api.replace(&self.name.name, &PostParams::default(), &lease).await {
                // A renewal that was under way has landed since the lease was read.
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                outcome => return outcome.map(drop),
            }
        }
    }

    fn failure(&self, error: &kube::Error) -> RoundFailure {
        RoundFailure::Failed(self.name.clone(), explain(error))
    }
}
