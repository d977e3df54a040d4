//! The one task that owns the bookkeeping, and joins it to the watches, the loop and the writes.

mod actions;
mod complaints;
mod settings;

use std::pin::pin;
use std::time::{Duration, Instant};

use bayplan_kubernetes::api::ApiError;
use bayplan_scheduler::{Action, Channel, Event, History, Inbox, SendError};
use futures::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until, timeout};

use self::complaints::Complaints;
use self::settings::Recall;
use crate::courier::Courier;
use crate::duties::Reload;
use crate::mirror::{Mirror, Sighting};
use crate::outbox::{Chore, Now, Outbox, Write};
use crate::server::Mandate;
use crate::watch::{Reader, Status, Update, Watches};
use crate::{Duties, RunError};

/// How long to wait for room in one of the loop's channels.
const PAUSE_WHEN_FULL: Duration = Duration::from_millis(1);
/// At shutdown, the time for binds in flight to be answered.
const SETTLE_DEADLINE: Duration = Duration::from_secs(10);
/// After that, the time for the loop to end and the outbox to empty. A standby waits meanwhile.
const FLUSH_DEADLINE: Duration = Duration::from_secs(3);

/// What becomes of the loop's decisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// There are none until the lease is won.
    Standby,
    /// They are carried out.
    Leader,
    /// They are logged.
    Shadow,
}

enum Finished {
    Bind(Event),
    /// A PreBind step or a question for the extenders. It may be slow, and nothing waits behind it.
    Errand(Event),
    Write(Write, Result<(), ApiError>),
    Recall(Option<History>),
}

pub(crate) struct Driver {
    role: Role,
    /// New decisions are left to the next leader.
    is_leaving: bool,
    /// Dropped at shutdown, which ends the loop.
    inbox: Option<Inbox>,
    actions: mpsc::UnboundedReceiver<Vec<Action>>,
    watches: Watches,
    courier: Courier,
    mirror: Mirror,
    outbox: Outbox,
    recall: Recall,
    tasks: JoinSet<Finished>,
    binds_in_flight: usize,
    updates: Vec<Update>,
    for_loop: Vec<Event>,
    complaints: Complaints,
}

impl Driver {
    pub(crate) fn new(
        role: Role,
        duties: &Duties,
        inbox: Inbox,
        actions: mpsc::UnboundedReceiver<Vec<Action>>,
        reader: Reader,
        courier: Courier,
    ) -> Self {
        let watches = Watches::start(reader, &duties.needs);
        let mut driver = Self {
            role,
            is_leaving: false,
            inbox: Some(inbox),
            actions,
            mirror: Mirror::new(watches.channels()),
            watches,
            courier,
            outbox: Outbox::default(),
            recall: Recall::Unneeded,
            tasks: JoinSet::new(),
            binds_in_flight: 0,
            updates: Vec::new(),
            for_loop: Vec::new(),
            complaints: Complaints::default(),
        };
        driver.take_on(duties);
        if role != Role::Standby {
            driver.mirror.lead(&mut driver.for_loop);
        }
        driver
    }

    /// Works until `stop`, then winds down.
    pub(crate) async fn run(
        &mut self,
        mut reloads: mpsc::UnboundedReceiver<Reload>,
        on_ready: impl FnOnce(),
        stop: impl Future<Output = ()>,
    ) -> Result<(), RunError> {
        let (mut stop, mut on_ready) = (pin!(stop), Some(on_ready));
        let mut mandate = self.courier.server.mandate.subscribe();
        loop {
            let is_standby = self.role == Role::Standby;
            let has_won = async { mandate.wait_for(|mandate| *mandate != Mandate::None).await.is_ok() };
            tokio::select! {
                biased;
                () = &mut stop => return self.wind_down().await,
                true = has_won, if is_standby => {
                    self.role = Role::Leader;
                    self.watches.restart();
                    self.mirror.lead(&mut self.for_loop);
                }
                Some(reload) = reloads.recv() => self.reload(reload),
                turn = self.turn() => turn?,
            }
            self.recall_if_due();
            if let Some(on_ready) = on_ready.take_if(|_| self.mirror.is_complete()) {
                let [nodes, pods] = [Channel::Nodes, Channel::Pods].map(|channel| self.mirror.count(channel));
                tracing::info!(nodes, pods, "read the cluster");
                on_ready();
            }
        }
    }

    /// Whether a bind that was sent may still land.
    pub(crate) fn has_binds_in_flight(&self) -> bool {
        self.binds_in_flight > 0
    }

    async fn wind_down(&mut self) -> Result<(), RunError> {
        if self.role != Role::Leader {
            return Ok(());
        }
        self.is_leaving = true;
        self.mirror.step_down(&mut self.for_loop);
        timeout(SETTLE_DEADLINE, self.turn_while(Self::has_binds_in_flight)).await.unwrap_or(Ok(()))?;
        let flush = async {
            self.end_loop().await?;
            self.turn_while(|own| own.outbox.len() > 0).await
        };
        timeout(FLUSH_DEADLINE, flush).await.unwrap_or(Ok(()))?;
        let (binds, writes) = (self.binds_in_flight, self.outbox.len());
        if binds + writes > 0 {
            tracing::warn!(binds, writes, "stopping with requests unanswered");
        }
        Ok(())
    }

    /// Tells the loop how the last binds ended, and takes its actions until it has stopped.
    async fn end_loop(&mut self) -> Result<(), RunError> {
        while !self.deliver()? {
            sleep(PAUSE_WHEN_FULL).await;
        }
        self.inbox = None;
        while let Some(actions) = self.actions.recv().await {
            self.act_on(actions);
        }
        Ok(())
    }

    async fn turn_while(&mut self, is_needed: fn(&Self) -> bool) -> Result<(), RunError> {
        // The outbox drops a status that is out of date when its turn comes, and that may empty it.
        self.start_writes();
        while is_needed(self) {
            self.turn().await?;
            self.start_writes();
        }
        Ok(())
    }

    fn deliver(&mut self) -> Result<bool, RunError> {
        let Some(inbox) = &self.inbox else {
            self.for_loop.clear();
            return Ok(true);
        };
        deliver(inbox, &mut self.for_loop)
    }

    /// Starts the writes that are due, and returns when the next will be.
    fn start_writes(&mut self) -> Option<Instant> {
        // Whatever a standby's loop has to say keeps until it leads.
        if self.role == Role::Standby {
            return None;
        }
        while let Some(write) = self.outbox.poll(Instant::now(), self.binds_in_flight) {
            let courier = self.courier.clone();
            self.tasks.spawn(async move {
                let outcome = courier.deliver(&write).await;
                Finished::Write(write, outcome)
            });
        }
        self.outbox.next_deadline(self.binds_in_flight)
    }

    /// Passes on what is ready, then waits for something to happen and takes it in. It is safe to cancel.
    async fn turn(&mut self) -> Result<(), RunError> {
        let is_delivered = self.deliver()?;
        let due = self.start_writes();
        tokio::select! {
            actions = self.actions.recv(), if self.inbox.is_some() => {
                self.act_on(actions.ok_or(RunError::LoopStopped)?);
            }
            Some(finished) = self.tasks.join_next() => {
                let now = Now::read();
                self.settle(now, finished?);
                while let Some(finished) = self.tasks.try_join_next() {
                    self.settle(now, finished?);
                }
            }
            received = self.watches.receive(&mut self.updates), if is_delivered => {
                received?;
                self.absorb();
            }
            () = async { sleep(PAUSE_WHEN_FULL).await }, if !is_delivered => {}
            Some(()) = OptionFuture::from(due.map(|due| sleep_until(due.into()))) => {}
        }
        Ok(())
    }

    fn absorb(&mut self) {
        let now = Instant::now();
        for Update { index, sighting, status } in self.updates.drain(..) {
            match (&sighting, status) {
                (Sighting::Object(Event::Pod(submission)), Some(Status::WaitingPod(published))) => {
                    self.outbox.saw_unbound(submission.pod.uid.clone(), published);
                }
                (Sighting::Object(Event::Queue(name, _)), Some(Status::Queue { allocated })) => {
                    self.outbox.chores.saw_queue(now, name.clone(), allocated);
                }
                (Sighting::Object(Event::Gang(gang, _)), Some(Status::Group(group))) => {
                    // The new one starts afresh, and has none of the old one's status written to it.
                    if self.outbox.groups.is_replaced_by(gang, &group) {
                        self.outbox.groups.gone(gang);
                        self.for_loop.push(Event::Gang(gang.clone(), None));
                    }
                    self.outbox.groups.saw(now, gang.clone(), *group);
                }
                _ => {}
            }
            let first = self.for_loop.len();
            self.mirror.step(index, sighting, &mut self.for_loop);
            for event in &self.for_loop[first..] {
                match event {
                    Event::Pod(own) if own.pod.node.is_some() => self.outbox.stopped_waiting(&own.pod.uid),
                    Event::PodGone(pod) | Event::MemberEnded { pod, .. } => self.outbox.stopped_waiting(pod),
                    Event::Gang(gang, None) => self.outbox.groups.gone(gang),
                    Event::Queue(name, None) => self.outbox.chores.queue_gone(name),
                    _ => {}
                }
            }
        }
    }

    fn settle(&mut self, now: Now, finished: Finished) {
        match finished {
            Finished::Bind(event) => {
                self.binds_in_flight -= 1;
                self.for_loop.push(event);
            }
            Finished::Errand(event) => self.for_loop.push(event),
            Finished::Recall(history) => self.mirror.recalled(history, &mut self.for_loop),
            Finished::Write(write, outcome) => {
                self.complain(now.instant, &write, &outcome);
                self.for_loop.extend(self.outbox.finish(now, write, &outcome));
            }
        }
    }

    fn complain(&mut self, now: Instant, write: &Write, outcome: &Result<(), ApiError>) {
        match (write, outcome) {
            (Write::Chore(Chore::History(_)), _) => {
                self.complaints.stored_history(&self.courier.archive, outcome);
            }
            // An object that has gone or changed meanwhile is nobody's fault.
            (_, Err(error)) if !matches!(error.code(), Some(404 | 409)) => {
                self.complaints.make(now, format_args!("cannot {write}: {error}"));
            }
            _ => {}
        }
        if self.complaints.is_due(now)
            && let dropped @ 1.. = self.outbox.take_dropped_events()
        {
            let cause = "they are made faster than the API server takes them";
            self.complaints.make(now, format_args!("dropped {dropped} events: {cause}"));
        }
    }
}

/// Sends `events` in order until a channel is full, and returns whether all went. The rest stay.
fn deliver(inbox: &Inbox, events: &mut Vec<Event>) -> Result<bool, RunError> {
    let mut rest = events.drain(..);
    let unsent = match rest.by_ref().find_map(|event| inbox.send(event).err()) {
        None => return Ok(true),
        Some(SendError::Full(event)) => std::iter::once(event).chain(rest).collect(),
        Some(SendError::Stopped) => return Err(RunError::LoopStopped),
    };
    *events = unsent;
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_full_channel_cannot_take_is_kept_in_order() {
        let (inbox, feed) = Inbox::bounded(1);
        let mut events = ["a", "b", "c"].map(|uid| Event::PodGone(uid.into())).into();
        assert!(!deliver(&inbox, &mut events).unwrap());
        assert_eq!(format!("{events:?}"), r#"[PodGone("b"), PodGone("c")]"#);
        drop(feed);
        assert!(matches!(deliver(&inbox, &mut events), Err(RunError::LoopStopped)));
    }
}
