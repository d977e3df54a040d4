//! The loop on a thread of its own, behind three bounded channels.

use std::time::{Duration, SystemTime};

use crossbeam_channel::{Receiver, Select, Sender, TrySendError};

use crate::{Action, Attempt, Event, Scheduler, Start, Stats};

/// So many decisions are made before events are looked at again and the actions are handed over.
const DECISIONS_PER_TURN: usize = 64;

/// What a running loop needs from the program around it.
pub trait Host {
    /// The time. It must never go back, and should be fine enough to time one decision.
    fn now(&mut self) -> SystemTime;

    /// Takes actions to carry out. It must not block.
    fn act(&mut self, actions: Vec<Action>);

    /// One pod's whole decision took `elapsed`.
    fn attempted(&mut self, _attempt: &Attempt, _elapsed: Duration) {}

    /// A pod has been bound.
    fn started(&mut self, _start: &Start) {}

    /// The loop has ended a turn, as it does at least once a second.
    fn turned(&mut self, _stats: &Stats) {}
}

/// The sending end of the three channels. The loop stops once every clone is dropped.
#[derive(Clone, Debug)]
pub struct Inbox([Sender<Event>; 3]);

/// The receiving end of the three channels.
#[derive(Debug)]
pub struct Feed([Receiver<Event>; 3]);

/// An event that was not sent.
#[derive(Debug, thiserror::Error)]
#[expect(clippy::large_enum_variant, reason = "it hands the event back, and a box would cost each retry")]
pub enum SendError {
    /// Its channel is full. Wait, then send it again: no event may be dropped.
    #[error("the scheduling loop is behind, and its channel is full")]
    Full(Event),
    /// The loop has stopped.
    #[error("the scheduling loop has stopped")]
    Stopped,
}

impl Inbox {
    /// Three channels that hold `capacity` events each, from one to 2^20. Their memory is taken at once.
    pub fn bounded(capacity: usize) -> (Self, Feed) {
        let [pods, nodes, objects] = [capacity.clamp(1, 1 << 20); 3].map(crossbeam_channel::bounded);
        (Self([pods.0, nodes.0, objects.0]), Feed([pods.1, nodes.1, objects.1]))
    }

    /// Puts `event` on its channel, without waiting.
    #[expect(clippy::result_large_err, reason = "a full channel hands the event back")]
    pub fn send(&self, event: Event) -> Result<(), SendError> {
        self.0[event.channel() as usize].try_send(event).map_err(|error| match error {
            TrySendError::Full(event) => SendError::Full(event),
            TrySendError::Disconnected(_) => SendError::Stopped,
        })
    }
}

impl Scheduler {
    /// Runs the loop on this thread until every [`Inbox`] is dropped and what was sent is applied.
    pub fn run(&mut self, feed: &Feed, host: &mut impl Host) {
        let mut actions = Vec::new();
        loop {
            let now = host.now();
            self.sample(Some(now));
            let mut is_closed = false;
            // Pods last, so that one seldom misses a node or an object that was sent before it.
            for channel in feed.0.iter().rev() {
                // What is there now and no more: a flood on one channel must not starve the rest.
                for _ in 0..channel.len().max(1) {
                    match channel.try_recv() {
                        Ok(event) => self.apply(now, event, &mut actions),
                        Err(error) => {
                            is_closed |= error.is_disconnected();
                            break;
                        }
                    }
                }
            }
            if is_closed && feed.0.iter().all(Receiver::is_empty) {
                return host.act(actions);
            }
            self.expire(now, &mut actions);
            // Here all is settled, and no gang is half counted.
            let rests_until = self.answer(host);

            let mut started = host.now();
            let mut decisions = 0;
            while decisions < DECISIONS_PER_TURN
                && let Some(attempt) = self.decide(started, &mut actions)
            {
                let elapsed = host.now().duration_since(started).unwrap_or_default();
                host.attempted(&attempt, elapsed);
                started = host.now();
                decisions += 1;
            }
            if !actions.is_empty() {
                host.act(std::mem::take(&mut actions));
            }
            self.ledger.starts.drain(..).for_each(|start| host.started(&start));
            host.turned(&self.stats());

            if decisions < DECISIONS_PER_TURN {
                let due = self.next_deadline().into_iter().chain(rests_until).min();
                let until_due = due.map(|due| due.duration_since(host.now()).unwrap_or_default());
                let mut select = Select::new();
                feed.0.iter().for_each(|channel| _ = select.recv(channel));
                select.recv(self.engine.signals());
                if rests_until.is_none() {
                    select.recv(&self.clerk.questions);
                }
                _ = select.ready_timeout(until_due.unwrap_or(Duration::MAX).min(Duration::from_secs(1)));
            }
        }
    }
}
