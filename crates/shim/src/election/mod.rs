//! Leader election on Leases. Every write names the `resourceVersion` that it replaces.

mod lease;
pub(crate) mod observer;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::time::{sleep, sleep_until, timeout, timeout_at};

pub use self::lease::LeaseName;
use self::lease::{LeaseLock, Owner};
use crate::error::explain;
use crate::health::HealthRecorder;
use crate::leadership::Leadership;
use crate::server::Server;
use crate::{RunError, backoff};

const LONGEST_LEASE: Duration = Duration::from_hours(24 * 365);
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

/// The lease that decides which of several replicas schedules.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Election {
    /// The lease's name.
    pub name: String,
    /// Its namespace; by default that of the kubeconfig's context, or the pod's own.
    pub namespace: Option<String>,
    /// The leases of the schedulers whose names it answers to. The leader holds these too, so that none of those
    /// schedulers runs beside it.
    pub replaced: Vec<LeaseName>,
    /// How long a standby waits for a silent leader. Raising it lengthens the gap after a crash.
    pub lease_duration: Duration,
    /// How long a leader goes on without a renewal. It must be below `lease_duration`, and the
    /// difference is the time that a write in flight has to land.
    pub renew_deadline: Duration,
    /// How often the lease is renewed, or tried for.
    pub retry_period: Duration,
}

impl Election {
    /// The lease `name`, with kube-scheduler's times: 15, 10 and 2 seconds.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            namespace: None,
            replaced: Vec::new(),
            lease_duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry_period: Duration::from_secs(2),
        }
    }

    /// Whether its times let only one process lead, and are safe to add to any other.
    pub(crate) fn is_sound(&self) -> bool {
        let times = [Duration::ZERO, self.retry_period, self.renew_deadline, self.lease_duration];
        times.is_sorted_by(|shorter, longer| shorter < longer) && self.lease_duration <= LONGEST_LEASE
    }

    /// From a leader's last chance to start a write until the earliest takeover.
    pub(crate) fn margin(&self) -> Duration {
        self.lease_duration.saturating_sub(self.renew_deadline)
    }
}

/// Why a round did not end with every lease held.
#[derive(PartialEq)]
enum RoundFailure {
    HeldBy(LeaseName, String),
    Failed(LeaseName, String),
}

/// This process, in an election. It keeps the server's [`Leadership`] up to date.
pub(crate) struct Elector {
    /// The installation's own comes first.
    leases: Vec<LeaseLock>,
    election: Election,
    server: Arc<Server>,
    recorder: HealthRecorder,
    /// The last one that was logged.
    round_failure: Option<RoundFailure>,
}

impl Elector {
    pub(crate) fn new(
        client: &kube::Client,
        election: Election,
        host: &str,
        server: Arc<Server>,
        recorder: HealthRecorder,
    ) -> Self {
        let namespace = election.namespace.as_deref().unwrap_or(client.default_namespace()).to_owned();
        let identity = format!("{host}_{:016x}", fastrand::u64(..));
        let lock = |name, owner| {
            LeaseLock::new(client.clone(), name, owner, identity.clone(), election.lease_duration)
        };
        let mut leases =
            vec![lock(LeaseName { namespace, name: election.name.clone() }, Owner::ThisInstallation)];
        for name in &election.replaced {
            if leases.iter().all(|lease| lease.name() != name) {
                leases.push(lock(name.clone(), Owner::ReplacedScheduler));
            }
        }
        Self { leases, election, server, recorder, round_failure: None }
    }

    pub(crate) fn leases(&self) -> impl Iterator<Item = &LeaseName> {
        self.leases.iter().map(LeaseLock::name)
    }

    /// Tries for the leases and then renews them. It returns only when one is lost.
    pub(crate) async fn campaign(&mut self) -> RunError {
        let end = loop {
            if let Some(end) = self.term_end() {
                break end;
            }
            sleep(backoff::jittered(self.election.retry_period)).await;
            self.stand().await;
        };
        let (lease, cause) = self.hold(end).await;
        self.server.leadership.send_replace(Leadership::None);
        RunError::LeaseLost { lease: lease.to_string(), cause }
    }

    /// Tries for the leases once, and returns whether it won.
    pub(crate) async fn stand(&mut self) -> bool {
        let round = self.round().await;
        self.recorder.set_leader(match &round {
            Err(RoundFailure::HeldBy(_, holder)) => Some(holder.clone()),
            _ => None,
        });
        let Err(round_failure) = round else {
            for lease in &self.leases {
                if lease.lacks_namespace() {
                    tracing::info!(
                        "nobody can hold the lease {}, since its namespace does not exist",
                        lease.name()
                    );
                } else {
                    tracing::info!("leading: this process holds the lease {}", lease.name());
                }
            }
            return true;
        };
        match &round_failure {
            _ if self.round_failure.as_ref() == Some(&round_failure) => {}
            RoundFailure::HeldBy(lease, holder) if lease == self.first() => {
                tracing::info!("standing by: {holder} holds the lease {lease}");
            }
            RoundFailure::HeldBy(lease, holder) => tracing::warn!(
                "standing by: {holder} holds the lease {lease}, so another scheduler answers to the same name; stop \
                 that one, or give this one another --scheduler-name"
            ),
            RoundFailure::Failed(lease, cause) => {
                tracing::warn!("cannot take the lease {lease}, and will try again: {cause}");
            }
        }
        self.round_failure = Some(round_failure);
        false
    }

    /// Renews the leases until that fails for good, and says which and how.
    async fn hold(&mut self, mut end: Instant) -> (LeaseName, String) {
        let mut failing = None;
        loop {
            sleep_until(end.min(Instant::now() + self.election.retry_period).into()).await;
            // Checked first: a process that was frozen past its term has missed what others did since.
            let round =
                if Instant::now() < end { timeout_at(end.into(), self.round()).await.ok() } else { None };
            match round {
                Some(Ok(renewed)) => (end, failing) = (renewed, None),
                Some(Err(RoundFailure::Failed(lease, cause))) => {
                    tracing::warn!("cannot renew the lease {lease}: {cause}");
                    failing = Some(lease);
                }
                Some(Err(RoundFailure::HeldBy(lease, holder))) => {
                    return (lease, format!("{holder} holds it now"));
                }
                None => {
                    let cause = format!("it was not renewed within {:?}", self.election.renew_deadline);
                    return (failing.unwrap_or_else(|| self.first().clone()), cause);
                }
            }
        }
    }

    /// Reads the leases and claims them if it may. Returns the end of the new term.
    async fn round(&mut self) -> Result<Instant, RoundFailure> {
        // Counted from before the request, and so from before any rival can have seen its effect.
        let end = Instant::now() + self.election.renew_deadline;
        let claimed = timeout(self.election.renew_deadline / 2, self.claim()).await;
        let late = |_| {
            RoundFailure::Failed(self.first().clone(), "the API server did not answer in time".to_owned())
        };
        claimed.map_err(late)??;
        self.server.leadership.send_replace(Leadership::Until(end));
        Ok(end)
    }

    /// All are read each time, so that a dead leader's terms run out together. None is written unless all are free, and
    /// then in order, so that two candidates do not end up with one each.
    async fn claim(&mut self) -> Result<(), RoundFailure> {
        let claims = join_all(self.leases.iter_mut().map(LeaseLock::prepare)).await;
        let claims = claims.into_iter().collect::<Result<Vec<_>, _>>()?;
        for (lease, claim) in self.leases.iter_mut().zip(&claims) {
            lease.write(claim).await?;
        }
        Ok(())
    }

    /// Stops all writes, then frees the leases if they are held, so that a standby need not wait them out.
    pub(crate) async fn resign(&self) {
        if self.server.leadership.send_replace(Leadership::None) != Leadership::None {
            join_all(self.leases.iter().filter(|lease| !lease.lacks_namespace()).map(release)).await;
        }
    }

    fn first(&self) -> &LeaseName {
        self.leases[0].name()
    }

    fn term_end(&self) -> Option<Instant> {
        match *self.server.leadership.borrow() {
            Leadership::Until(end) => Some(end),
            Leadership::Permanent | Leadership::None => None,
        }
    }
}

async fn release(lease: &LeaseLock) {
    let name = lease.name();
    match timeout(RELEASE_DEADLINE, lease.release()).await {
        Ok(Ok(())) => tracing::info!("released the lease {name}"),
        Ok(Err(error)) => tracing::warn!("the lease {name} is left to expire: {}", explain(&error)),
        Err(_) => tracing::warn!("the lease {name} is left to expire: the API server did not answer in time"),
    }
}
