//! The whole shim and a real loop, as the holder of a stand-in's lease.

use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use bayplan_kubernetes::api::Offline;
use bayplan_scheduler::{Action, Attempt, Host, Inbox, Scheduler, Settings, Stats};
use bayplan_shim::{Duties, Election, Health, Limits, Mode, Outlet, Reloader, RunError, Shim};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::server::StandIn;

/// A loop that takes its time over the news of a bind.
struct SlowHost(Outlet);

impl Host for SlowHost {
    fn now(&mut self) -> SystemTime {
        SystemTime::now()
    }

    fn act(&mut self, actions: Vec<Action>) {
        if actions.iter().any(|action| matches!(action, Action::Scheduled { .. })) {
            thread::sleep(Duration::from_millis(300));
        }
        self.0.send(actions);
    }

    fn attempted(&mut self, _: &Attempt, _: Duration) {}

    fn turned(&mut self, _: &Stats) {}
}

pub(super) struct Leader {
    pub(super) health: Health,
    reloader: Reloader,
    dir: TempDir,
    stop: oneshot::Sender<()>,
    run: JoinHandle<Result<(), RunError>>,
}

impl Leader {
    /// Its token is `first`.
    pub(super) async fn start(server: &StandIn, edit: impl FnOnce(&mut Limits)) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let (kubeconfig, token) = (dir.path().join("kubeconfig"), dir.path().join("token"));
        let config = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": server.url}}],
            "users": [{"name": "test", "user": {"tokenFile": token}}],
        });
        fs::write(&kubeconfig, config.to_string()).unwrap();
        fs::write(token, "first").unwrap();
        // A renewal that a busy machine delays must not cost the lease.
        let mut election = Election::new("lease");
        election.renew_deadline = xtask::WAIT_TIMEOUT;
        election.lease_duration = xtask::WAIT_TIMEOUT * 2;
        let (shim, outlet) = Shim::new(Some(&kubeconfig), Mode::Elected(election)).await.unwrap();
        let mut limits = Limits::default();
        edit(&mut limits);
        shim.throttle().set(limits);

        let mut registry = bayplan_plugins::registry();
        bayplan_kubernetes::register(&mut registry, shim.api());
        let mut scheduler = Scheduler::new(&registry, Settings::default()).unwrap();
        let duties = Duties::new(&Settings::default(), scheduler.needs());
        let (inbox, feed) = Inbox::bounded(16);
        thread::spawn(move || scheduler.run(&feed, &mut SlowHost(outlet)));

        let (health, (stop, stopped)) = (shim.health(), oneshot::channel());
        let reloader = shim.reloader();
        let run = tokio::spawn(shim.run(duties, inbox, || (), async { _ = stopped.await }));
        Self { health, reloader, dir, stop, run }
    }

    /// The settings must leave the profiles as they are.
    pub(super) fn reload(&self, settings: Settings) {
        let mut registry = bayplan_plugins::registry();
        bayplan_kubernetes::register(&mut registry, Arc::new(Offline));
        self.reloader.reload(&registry, settings).unwrap();
    }

    pub(super) fn rotate_token(&self, token: &str) {
        fs::write(self.dir.path().join("token"), token).unwrap();
    }

    pub(super) async fn stop(self) {
        drop(self.stop);
        tokio::time::timeout(xtask::WAIT_TIMEOUT, self.run).await.unwrap().unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_lease_whose_times_are_out_of_order_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for seconds in [[15, 20, 2], [15, 10, 0], [15, 10, 10], [u64::MAX, 10, 2]] {
        let mut election = Election::new("lease");
        [election.lease_duration, election.renew_deadline, election.retry_period] =
            seconds.map(std::time::Duration::from_secs);
        let outcome = Shim::new(Some(&folder.path().join("none")), Mode::Elected(election)).await;
        assert!(matches!(outcome, Err(bayplan_shim::ConnectError::Election)), "{seconds:?}");
    }
}
