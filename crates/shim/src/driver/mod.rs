//! The one task that joins the [`Coordinator`] to the watches, the loop and the API server. It decides nothing.

mod coordinator;
mod eviction;
pub mod steps;
mod task;

use std::pin::pin;
use std::time::Duration;

use bayplan_scheduler::{Action, Event, Inbox, SendError};
use futures::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until};

pub(crate) use self::coordinator::Role;
use self::coordinator::{Command, Coordinator};
use self::task::Finished;
pub(crate) use self::task::TaskApi;
use crate::api_writer::ApiWriter;
use crate::clock::Now;
use crate::duties::Reload;
use crate::health::HealthRecorder;
use crate::leadership::Leadership;
use crate::watch::{Reader, Update, Watches};
use crate::{Duties, RunError};

/// How long to wait for room in one of the loop's channels.
const PAUSE_WHEN_FULL: Duration = Duration::from_millis(1);

pub(crate) struct Driver {
    coordinator: Coordinator,
    /// Dropped at shutdown, which ends the loop.
    inbox: Option<Inbox>,
    /// `None` once the loop has ended.
    actions: Option<mpsc::UnboundedReceiver<Vec<Action>>>,
    watches: Watches,
    api_writer: ApiWriter,
    recorder: HealthRecorder,
    tasks: JoinSet<Finished>,
    updates: Vec<Update>,
}

impl Driver {
    pub(crate) fn new(
        role: Role,
        duties: &Duties,
        inbox: Inbox,
        actions: mpsc::UnboundedReceiver<Vec<Action>>,
        reader: Reader,
        api_writer: ApiWriter,
    ) -> Self {
        let recorder = reader.recorder.clone();
        let watches = Watches::start(reader, duties);
        Self {
            coordinator: Coordinator::new(
                Now::read(),
                role,
                duties,
                watches.channels(),
                api_writer.history_store.to_string(),
            ),
            inbox: Some(inbox),
            actions: Some(actions),
            watches,
            api_writer,
            recorder,
            tasks: JoinSet::new(),
            updates: Vec::new(),
        }
    }

    /// Works until `stop`, then winds down.
    pub(crate) async fn run(
        &mut self,
        mut reloads: mpsc::UnboundedReceiver<Reload>,
        on_ready: impl FnOnce(),
        stop: impl Future<Output = ()>,
    ) -> Result<(), RunError> {
        let (mut stop, mut on_ready) = (pin!(stop), Some(on_ready));
        let mut leadership = self.api_writer.server.leadership.subscribe();
        loop {
            let is_delivered = match &self.inbox {
                Some(inbox) => deliver(inbox, self.coordinator.events(Now::read()))?,
                None => true,
            };
            self.recorder.set_conflicts(self.coordinator.conflicts());
            while let Some(command) = self.coordinator.poll(Now::read()) {
                match command {
                    Command::Run(task) => {
                        let api_writer = self.api_writer.clone();
                        self.tasks.spawn(async move { task.run(&api_writer).await });
                    }
                    Command::CatchUp => self.watches.catch_up(),
                    Command::Ready => on_ready.take().into_iter().for_each(|on_ready| on_ready()),
                    Command::EndLoop => self.inbox = None,
                    Command::Exit => return Ok(()),
                }
            }
            let (is_standby, is_staying) =
                (self.coordinator.role() == Role::Standby, !self.coordinator.is_shutting_down());
            let has_won =
                async { leadership.wait_for(|leadership| *leadership != Leadership::None).await.is_ok() };
            tokio::select! {
                biased;
                () = &mut stop, if is_staying => self.coordinator.stop(Now::read()),
                true = has_won, if is_standby => self.coordinator.won(),
                Some(reload) = reloads.recv(), if is_staying => self.reload(reload),
                turn = self.turn(is_delivered) => turn?,
            }
        }
    }

    /// Whether a bind that was sent may still land.
    pub(crate) fn has_unsettled_binds(&self) -> bool {
        self.coordinator.has_unsettled_binds()
    }

    fn reload(&mut self, (reconfiguration, duties): Reload) {
        if !self.watches.meet(&duties) {
            let kept = self.watches.restart_with(&duties);
            self.coordinator.replace_watches(kept, self.watches.channels().skip(kept));
        }
        self.coordinator.reload(Now::read(), reconfiguration, &duties);
    }

    /// Waits for something to happen, and tells the coordinator. It is safe to cancel.
    async fn turn(&mut self, is_delivered: bool) -> Result<(), RunError> {
        let due = self.coordinator.next_deadline().map(|due| sleep_until(due.into()));
        let actions = self.actions.as_mut().map(mpsc::UnboundedReceiver::recv);
        tokio::select! {
            Some(actions) = OptionFuture::from(actions) => match actions {
                Some(actions) => self.coordinator.act(Now::read(), actions),
                None if self.inbox.is_some() => return Err(RunError::LoopStopped),
                None => {
                    self.actions = None;
                    self.coordinator.loop_ended();
                }
            },
            Some(finished) = self.tasks.join_next() => {
                let now = Now::read();
                self.coordinator.finish(now, finished.map_err(RunError::task)?);
                while let Some(finished) = self.tasks.try_join_next() {
                    self.coordinator.finish(now, finished.map_err(RunError::task)?);
                }
            }
            received = self.watches.receive(&mut self.updates), if is_delivered => {
                received.map_err(RunError::task)?;
                let now = Now::read();
                for update in self.updates.drain(..) {
                    self.coordinator.see(now, update.index, update.watch_event, update.status);
                }
            }
            () = async { sleep(PAUSE_WHEN_FULL).await }, if !is_delivered => {}
            Some(()) = OptionFuture::from(due) => {}
        }
        Ok(())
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
