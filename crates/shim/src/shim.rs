use std::fmt;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bayplan_kubernetes::api::Api;
use bayplan_scheduler::{Action, Inbox, Settings};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::api_writer::ApiWriter;
use crate::client::Connector;
use crate::driver::{Driver, Role};
use crate::duties::Reload;
use crate::election::Elector;
use crate::health::HealthRecorder;
use crate::history::HistoryStore;
use crate::leadership::Leadership;
use crate::server::Server;
use crate::watch::{Reader, Takeover};
use crate::{
    ConnectError, Duties, Election, Health, LastGood, Reloader, Reviews, RightsCheck, RunError, Throttle,
    default_queues,
};

/// When a shim may change the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Always: it is the only scheduler of its pods and nodes.
    Sole,
    /// While it holds a lease.
    Elected(Election),
    /// Never. It logs what it would do.
    Shadow,
}

/// Takes the loop's actions to the shim. Dropping it tells the shim that the loop has stopped.
#[derive(Debug)]
pub struct Outlet(mpsc::UnboundedSender<Vec<Action>>);

impl Outlet {
    /// Hands over `actions` without waiting. The loop's own caps bound how many can pile up.
    pub fn send(&self, actions: Vec<Action>) {
        // Once the shim has ended, the loop finds its channels closed and ends too.
        _ = self.0.send(actions);
    }
}

/// The link between one scheduling loop and one cluster.
pub struct Shim {
    url: String,
    /// Whether a token may be sent there.
    is_private: bool,
    role: Role,
    reader: Reader,
    api_writer: ApiWriter,
    elector: Option<Elector>,
    default_queue: String,
    actions: mpsc::UnboundedReceiver<Vec<Action>>,
    reloader: Reloader,
    reloads: mpsc::UnboundedReceiver<Reload>,
}

impl Shim {
    /// Reads `kubeconfig`, or else `KUBECONFIG`, `~/.kube/config` or the pod's service account. Nothing is
    /// sent to the cluster yet.
    pub async fn new(kubeconfig: Option<&Path>, mode: Mode) -> Result<(Self, Outlet), ConnectError> {
        Self::with_url(None, kubeconfig, mode).await
    }

    /// As [`new`](Self::new), but a `url` replaces the API server's address.
    #[doc(hidden)]
    pub async fn with_url(
        url: Option<&str>,
        kubeconfig: Option<&Path>,
        mode: Mode,
    ) -> Result<(Self, Outlet), ConnectError> {
        if matches!(&mode, Mode::Elected(election) if !election.is_sound()) {
            return Err(ConnectError::Election);
        }
        let recorder = HealthRecorder::default();
        let connector = Connector::new(kubeconfig, url, recorder.clone()).await?;
        let (role, leadership, election) = match mode {
            Mode::Sole => (Role::Leader, Leadership::Permanent, None),
            Mode::Elected(election) => (Role::Standby, Leadership::None, Some(election)),
            Mode::Shadow => (Role::Shadow, Leadership::None, None),
        };
        // Three connections, so that neither a watch nor the lease ever queues behind binds.
        let margin = election.as_ref().map_or(Duration::ZERO, Election::margin);
        let server = Arc::new(Server::new(connector.client()?, leadership, margin));
        let (throttle, takeover) = (server.throttle.clone(), Takeover::default());
        let reader = Reader { client: connector.client()?, throttle, recorder, takeover };
        let host: Arc<str> = gethostname::gethostname().to_string_lossy().into();
        let lease = election.clone().unwrap_or_else(|| Election::new(Settings::DEFAULT_NAME));
        let history_store = Arc::new(HistoryStore::beside(&lease, reader.client.default_namespace()));
        let elector = match election {
            Some(election) => Some(Elector::new(
                &connector.client()?,
                election,
                &host,
                Arc::clone(&server),
                reader.recorder.clone(),
            )),
            None => None,
        };
        let (outlet, actions) = mpsc::unbounded_channel();
        let (url, api_writer) = (connector.url(), ApiWriter { server, host, history_store });
        let (sender, reloads) = mpsc::unbounded_channel();
        let (reloader, default_queue) = (Reloader(sender), "default".to_owned());
        let is_private = connector.is_private();
        Ok((
            Self {
                url,
                is_private,
                role,
                reader,
                api_writer,
                elector,
                default_queue,
                actions,
                reloader,
                reloads,
            },
            Outlet(outlet),
        ))
    }

    /// The API server's address.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The API server, for plugins. It refuses a write whenever the [`Mode`] does.
    pub fn api(&self) -> Arc<dyn Api> {
        Arc::clone(&self.api_writer.server) as _
    }

    /// The way to change the loop's settings while it runs.
    pub fn reloader(&self) -> Reloader {
        self.reloader.clone()
    }

    /// The way to set the limits on its requests, now or while it runs.
    pub fn throttle(&self) -> Throttle {
        self.reader.throttle.clone()
    }

    /// The way to see how it is doing.
    pub fn health(&self) -> Health {
        Health {
            recorder: self.reader.recorder.clone(),
            leadership: self.api_writer.server.leadership.subscribe(),
        }
    }

    /// The way to check a client's token, in any [`Mode`].
    #[doc(hidden)]
    pub fn reviews(&self) -> Reviews {
        Reviews::new(self.is_private.then(|| self.reader.client.clone()), self.throttle())
    }

    /// The configuration in the ConfigMap `<lease>-config`, in the lease's namespace, whether or not that
    /// lease is used. What was stored under another name for the `installation` is never loaded.
    #[doc(hidden)]
    pub fn last_good(&self, lease: &Election, installation: String) -> LastGood {
        let namespace = self.reader.client.default_namespace();
        LastGood::new(Arc::clone(&self.api_writer.server), lease, namespace, installation)
    }

    /// Keeps the fairness history in the ConfigMap `<lease>-fairness`, in the lease's namespace, whether or
    /// not that lease is used. By default it is the [elected](Mode::Elected) one, else `bayplan`.
    pub fn keep_history_beside(&mut self, lease: &Election) {
        self.api_writer.history_store =
            Arc::new(HistoryStore::beside(lease, self.reader.client.default_namespace()));
    }

    /// Names the Queue that it creates beside `root` when it answers to `volcano`. By default that is `default`.
    #[doc(hidden)]
    pub fn name_default_queue(&mut self, name: String) {
        self.default_queue = name;
    }

    /// The rights that `duties` need in this [`Mode`]. A shadow has none to check: its watches report their own.
    #[doc(hidden)]
    pub fn rights(&self, duties: &Duties) -> Option<RightsCheck> {
        let (leases, history) =
            (self.elector.iter().flat_map(Elector::leases), self.api_writer.history_store.address());
        (self.role != Role::Shadow)
            .then(|| RightsCheck::new(self.reader.client.clone(), duties, leases, history))
    }

    /// Feeds `inbox` and carries out the loop's actions, riding out any outage of the API server that the
    /// lease allows. It calls `on_ready` once the first lists are in. After `stop` it settles the binds in
    /// flight, drops `inbox`, waits for the [`Outlet`] to be dropped, writes what else it can and releases
    /// the lease. Each wait has a deadline.
    pub async fn run(
        self,
        duties: Duties,
        inbox: Inbox,
        on_ready: impl FnOnce(),
        stop: impl Future<Output = ()>,
    ) -> Result<(), RunError> {
        let Self { mut role, reader, api_writer, elector, default_queue, actions, reloads, .. } = self;
        let mut background = JoinSet::new();
        if duties.replaces_volcano() && role != Role::Shadow {
            background.spawn(default_queues::create(Arc::clone(&api_writer.server), default_queue));
        }
        let drive = |role| Driver::new(role, &duties, inbox, actions, reader, api_writer);
        let Some(mut elector) = elector else { return drive(role).run(reloads, on_ready, stop).await };

        // The lease comes first: lists that are read under it need not be read again.
        let mut stop = pin!(stop);
        tokio::select! {
            has_won = elector.stand() => role = if has_won { Role::Leader } else { role },
            () = &mut stop => return Ok(()),
        }
        let mut driver = drive(role);
        let outcome = tokio::select! {
            biased;
            lost = elector.campaign() => return Err(lost),
            outcome = driver.run(reloads, on_ready, stop) => outcome,
        };
        // While a bind may still land, a successor could give its room away. So the lease is left to run out.
        if outcome.is_ok() && !driver.has_unsettled_binds() {
            elector.resign().await;
        }
        outcome
    }
}

impl fmt::Debug for Shim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shim").field("url", &self.url).field("role", &self.role).finish_non_exhaustive()
    }
}
