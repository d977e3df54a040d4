//! What joins a running loop to the program around it.

use std::time::{Duration, SystemTime};

use crossbeam_channel::{Receiver, Sender, TrySendError};

use super::action::Action;
use super::event::Event;
use super::stats::{Attempt, Start, Stats};

/// The most events that a channel may hold, since its memory is allocated at once.
const LARGEST_CAPACITY: usize = 1 << 20;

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

    /// For so long, the loop has not looked for events. A pod that arrived meanwhile had to wait.
    fn was_busy(&mut self, _elapsed: Duration) {}

    /// The loop has ended a turn, as it does at least once a second.
    fn turned(&mut self, _stats: &Stats) {}
}

/// The sending end of the three channels. The loop stops once every clone is dropped.
#[derive(Clone, Debug)]
pub struct Inbox([Sender<Event>; 3]);

impl Inbox {
    /// Three channels that hold `capacity` events each, from one to 2^20. Their memory is taken at once.
    pub fn bounded(capacity: usize) -> (Self, Feed) {
        let [pods, nodes, objects] = [capacity.clamp(1, LARGEST_CAPACITY); 3].map(crossbeam_channel::bounded);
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

/// The receiving end of the three channels.
#[derive(Debug)]
pub struct Feed(pub(crate) [Receiver<Event>; 3]);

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
