//! Lists and watches one resource for ever, through every kind of failure.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bayplan_kubernetes::writes::Serving;
use bayplan_scheduler::{Channel, Event};
use futures::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::time::{sleep_until, timeout, timeout_at};

use super::catch_up::{CatchUp, CatchUpStep};
use super::endpoint::Endpoint;
use super::kind::full_name;
use super::list_watch::{self, Item, ListWatch};
use super::monitor::WatchMonitor;
use super::served::Served;
use super::subject::Subject;
use super::{Reader, Status, Takeover, Update};
use crate::backoff;
use crate::client::Accept;
use crate::error::explain;
use crate::mirror::WatchEvent;

/// A failure this long after the last one starts the back-off afresh.
const BACKOFF_RESET_AFTER: Duration = Duration::from_secs(30);
/// An API server that is starting may briefly answer 403 or 404. So a resource that it has served is given
/// up only after this many failures in a row.
const FAILURES_BEFORE_GIVING_UP: u32 = 5;

enum Failure {
    NotServed(String),
    Forbidden(String),
    Other(String),
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match &error {
            kube::Error::Api(status) if status.code == 403 => Self::Forbidden(explain(&error)),
            kube::Error::Api(status) if status.code == 404 => Self::NotServed(explain(&error)),
            kube::Error::Discovery(_) => Self::NotServed("the API server does not serve them".to_owned()),
            _ => Self::Other(explain(&error)),
        }
    }
}

/// What the mirror holds of the resource.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    Nothing,
    Objects,
    /// An empty list, in place of one that was denied.
    StandIn,
}

pub(super) struct Reflector {
    subject: Subject,
    monitor: Arc<WatchMonitor>,
    index: usize,
    updates: mpsc::Sender<Update>,
    takeover: Takeover,
    catch_up: CatchUp,
    held: Held,
    /// Whether the last try found the resource served.
    is_served: bool,
    /// The same, as of the last list that the mirror was given.
    was_served: bool,
    /// Whether the log has warned that it is done without.
    is_missed: bool,
    /// Only JSON, once protobuf has come that could not be read.
    accept: Accept,
    failures: u32,
    last_failure: Option<(Instant, String)>,
}

impl Reflector {
    pub(super) fn new(subject: Subject, reader: Reader, index: usize, updates: mpsc::Sender<Update>) -> Self {
        Self {
            takeover: reader.takeover.clone(),
            catch_up: CatchUp::default(),
            monitor: Arc::new(WatchMonitor::new(reader, subject.name.clone())),
            accept: subject.accept,
            subject,
            index,
            updates,
            held: Held::Nothing,
            is_served: false,
            was_served: false,
            is_missed: false,
            failures: 0,
            last_failure: None,
        }
    }

    pub(super) async fn run(mut self) -> Infallible {
        let monitor = Arc::clone(&self.monitor);
        tokio::select! {
            never = self.follow() => never,
            never = monitor.report_staleness() => never,
        }
    }

    async fn follow(&mut self) -> Infallible {
        loop {
            let Err(failure) = self.list_and_watch().await;
            self.is_served &= !matches!(failure, Failure::NotServed(_));
            let is_dispensable = self.is_optional()
                && (self.held != Held::Objects
                    || !self.is_calm() && self.failures >= FAILURES_BEFORE_GIVING_UP);
            let (name, loss) = (&self.subject.name, self.subject.loss);
            let end = match failure {
                Failure::NotServed(cause) if self.subject.is_add_on && self.held != Held::Objects => {
                    if self.held == Held::Nothing {
                        tracing::info!("the cluster does not serve {name}; until it does, {loss}");
                    }
                    self.do_without(cause).await
                }
                Failure::NotServed(cause) | Failure::Forbidden(cause) if is_dispensable => {
                    if !std::mem::replace(&mut self.is_missed, true) {
                        tracing::warn!("scheduling without {name}; until they can be read, {loss}: {cause}");
                    }
                    self.do_without(cause).await
                }
                Failure::NotServed(cause) | Failure::Forbidden(cause) | Failure::Other(cause) => {
                    self.log_failure(cause)
                }
            };
            tokio::select! {
                () = self.pause_until(end) => {}
                () = self.takeover.happened(), if self.catch_up.is_standby() => {}
            }
        }
    }

    async fn pause_until(&self, end: Instant) {
        if timeout_at(end.into(), self.monitor.freshness.lapsed()).await.is_ok() {
            self.announce_list().await;
            sleep_until(end.into()).await;
        }
    }

    /// Goes on until only a new list can help.
    async fn list_and_watch(&mut self) -> Result<Infallible, Failure> {
        if self.takeover.has_happened() {
            self.catch_up.won();
        }
        self.catch_up.list_begins();
        self.announce_list().await;
        let (monitor, timing) = (Arc::clone(&self.monitor), self.monitor.timing());
        let client = monitor.client(timing);
        let late = |_| Failure::Other(format!("no answer within {:?}", timing.page));
        let location = timeout(timing.page, self.subject.locate(&client)).await.map_err(late)??;
        self.is_served = true;
        self.publish_presence();

        let kind = Arc::clone(&self.subject.kind);
        let endpoint = Endpoint::new(client, &location.resource, kind, self.accept);
        let mut source = ListWatch::new(endpoint, timing.watch_seconds);

        let takeover = self.takeover.clone();
        let (mut lapsed, mut won) = (pin!(monitor.freshness.lapsed()), pin!(takeover.happened()));
        let mut is_listing = true;
        loop {
            let item = if is_listing {
                timeout(timing.page, self.next(&mut source)).await.map_err(late)??
            } else {
                self.advance_catch_up(&mut source).await;
                let is_standby = self.catch_up.is_standby();
                let due = self.catch_up.deadline().map(|due| sleep_until(due.into()));
                tokio::select! {
                    biased;
                    () = &mut won, if is_standby => {
                        self.catch_up.won();
                        continue;
                    }
                    item = self.next(&mut source) => item?,
                    () = &mut lapsed => return Err(Failure::Other("the watch is silent or broken".to_owned())),
                    Some(()) = OptionFuture::from(due) => continue,
                }
            };
            // Retrying a resource that was denied pauses the loop only once the server answers with a list.
            if self.held == Held::StandIn && !matches!(item, Item::ListBegins) {
                tracing::info!("{} can be read now", self.subject.name);
                (self.held, self.is_missed) = (Held::Nothing, false);
                monitor.freshness.restore(Some(Instant::now() + timing.grace));
                self.announce_list().await;
            }
            match item {
                Item::ListBegins => {
                    is_listing = true;
                    self.catch_up.list_begins();
                    self.announce_list().await;
                }
                Item::Present(served) => self.present(served, location.serving()).await,
                Item::Removed(served) => {
                    self.send(WatchEvent::Object(served.object.removal()), None).await;
                }
                Item::Bookmark => {}
                Item::ListEnds => {
                    (is_listing, self.held) = (false, Held::Objects);
                    if let Some(event) = self.subject.once_listed.map(|event| event()) {
                        self.send(WatchEvent::Object(event), None).await;
                    }
                    self.end_list().await;
                    monitor.listed(Instant::now() + timing.grace);
                    self.report_if_current().await;
                }
            }
        }
    }

    /// After a takeover, does what it takes to show that the view is current.
    async fn advance_catch_up(&mut self, source: &mut ListWatch) {
        while let Some(step) = self.catch_up.poll(Instant::now(), source.version(), source.is_large()) {
            let name = &self.subject.name;
            match step {
                CatchUpStep::List => {
                    if source.is_large() {
                        tracing::info!("listing {name} again, since the watch has not proved to be current");
                    }
                    source.relist();
                }
                CatchUpStep::AskVersion => {
                    let deadline = self.catch_up.deadline().unwrap_or_else(Instant::now);
                    let version = timeout_at(deadline.into(), source.latest_version()).await;
                    self.catch_up.answered(version.ok().flatten().as_deref());
                }
                CatchUpStep::Prompt => {
                    source.ask_for_bookmark();
                    self.send(WatchEvent::Behind, None).await;
                }
                CatchUpStep::Current => {
                    tracing::info!("the watch of {name} has proved to be current");
                    self.send(WatchEvent::Current, None).await;
                }
            }
        }
    }

    /// The server has given a whole list, or has said that there is none to give.
    async fn report_if_current(&mut self) {
        if self.catch_up.list_ended() {
            self.send(WatchEvent::Current, None).await;
        }
    }

    /// Pauses decisions until a list is in.
    async fn announce_list(&self) {
        if self.held != Held::StandIn {
            self.send(WatchEvent::Listing, None).await;
        }
    }

    fn publish_presence(&self) {
        if let Some(presence) = self.subject.presence.as_ref() {
            presence.is_served.send_replace(Some(self.is_served));
        }
    }

    async fn end_list(&mut self) {
        self.was_served = self.is_served;
        if let Some(event) =
            self.subject.presence.as_ref().and_then(|presence| presence.event).filter(|_| self.is_served)
        {
            self.send(WatchEvent::Object(event()), None).await;
        }
        self.send(WatchEvent::Listed, None).await;
    }

    async fn next(&mut self, source: &mut ListWatch) -> Result<Item, Failure> {
        loop {
            match source.next().await {
                Ok(item) => return Ok(item),
                // The version has expired, which is routine.
                Err(list_watch::Error::Reported(status)) if status.code == 410 && self.is_calm() => {
                    self.last_failure = Some((Instant::now(), status.message));
                    source.relist();
                }
                Err(error) => self.recover(error).await?,
            }
        }
    }

    /// Waits, if the watch can be resumed after `error`.
    async fn recover(&mut self, error: list_watch::Error) -> Result<(), Failure> {
        use kube::Error::{Api, SerdeError};
        use list_watch::Error::{List, NoVersion, Open, Protobuf, Read, Reported};

        let cause = match error {
            Open(Api(status)) if matches!(status.code, 429 | 500 | 502 | 503) => explain(&Api(status)),
            // The same version would be refused again, or an event has been skipped. Whether the
            // resource is gone or denied is for the list to say.
            Reported(status) | Open(Api(status)) | Read(Api(status)) => {
                return Err(Failure::Other(explain(&Api(status))));
            }
            List(error) | Read(error @ SerdeError(_)) => return Err(error.into()),
            Open(error) | Read(error) => explain(&error),
            Protobuf(cause) => {
                self.accept = Accept::Json;
                return Err(Failure::Other(format!(
                    "its protobuf is damaged, so JSON is asked for from now on: {cause}"
                )));
            }
            NoVersion => return Err(Failure::Other("an answer has no resourceVersion".to_owned())),
        };
        sleep_until(self.log_failure(cause).into()).await;
        Ok(())
    }

    async fn present(&self, Served { object, flaw, json, .. }: Served, serving: Serving<'_>) {
        let name = || format!("{} among the {}", full_name(object.meta()), self.subject.name);
        let event = match (object.read(&self.subject.converter, json.as_deref()), flaw) {
            (Ok(event), None) => event,
            // Skipped, a bound pod would leave its room to others, and a waiting one would never say why.
            (Ok(Event::Pod(mut submission)), Some(flaw)) => {
                tracing::warn!("ignoring part of {}: {flaw}", name());
                let obstacle = format!("{flaw}; correct or remove it, or upgrade Bayplan");
                submission.obstacle = Some(obstacle.into());
                Event::Pod(submission)
            }
            (Ok(ended @ (Event::PodGone(_) | Event::PodRejected(_) | Event::MemberEnded { .. })), _) => ended,
            (_, Some(cause)) | (Err(cause), None) => {
                tracing::warn!("skipping {}: {cause}", name());
                return self.send(WatchEvent::Unreadable(object.removal()), None).await;
            }
        };
        self.send(WatchEvent::Object(event), object.status(serving)).await;
    }

    /// Returns when to try again.
    async fn do_without(&mut self, cause: String) -> Instant {
        self.publish_presence();
        let has_new_presence = self.subject.presence.is_some() && self.is_served != self.was_served;
        if std::mem::replace(&mut self.held, Held::StandIn) != Held::StandIn || has_new_presence {
            self.monitor.dropped();
            self.send(WatchEvent::Listing, None).await;
            if let Some(event) = self.subject.assumption.filter(|_| self.is_served).map(|event| event()) {
                self.send(WatchEvent::Object(event), None).await;
            }
            self.end_list().await;
        }
        self.report_if_current().await;
        self.back_off(cause)
    }

    /// Returns when to try again.
    fn log_failure(&mut self, cause: String) -> Instant {
        if !self.is_optional() {
            self.monitor.failed();
        }
        // Through a long outage, only the watches of pods and nodes keep logging it.
        let is_repeat = !self.is_calm() && self.last_failure.as_ref().is_some_and(|(_, last)| *last == cause);
        if !(self.is_optional() && is_repeat) {
            tracing::warn!(
                "cannot read {} from the API server, and will try again: {cause}",
                self.subject.name
            );
        }
        self.back_off(cause)
    }

    fn back_off(&mut self, cause: String) -> Instant {
        self.failures = if self.is_calm() { 1 } else { self.failures.saturating_add(1) };
        self.last_failure = Some((Instant::now(), cause));
        Instant::now() + backoff::jittered(backoff::after(self.failures))
    }

    fn is_calm(&self) -> bool {
        self.last_failure.as_ref().is_none_or(|(time, _)| time.elapsed() > BACKOFF_RESET_AFTER)
    }

    fn is_optional(&self) -> bool {
        self.subject.channel == Channel::Objects
    }

    async fn send(&self, watch_event: WatchEvent, status: Option<Status>) {
        // The receiver goes only together with this task.
        _ = self.updates.send(Update { index: self.index, watch_event, status }).await;
    }
}
