//! Where other threads ask the loop questions, and read what it has done.

use std::fmt;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, TrySendError};

use super::explanation::{Explanation, Subject, UnknownSubject};
use super::journal::Journal;
use super::survey::Survey;

/// How many questions may wait for the loop. Further ones are refused, so that no backlog builds up.
const MOST_QUESTIONS: usize = 64;

pub(crate) type ExplanationReply = Box<dyn FnOnce(Result<Explanation, UnknownSubject>) + Send>;

/// A question, with what takes its answer.
pub(crate) enum Query {
    Explain(Subject, ExplanationReply),
    Survey(Box<dyn FnOnce(Survey) + Send>),
}

/// Takes questions to a loop, which answers them between its decisions. No question changes any of those.
#[derive(Clone)]
pub struct Desk {
    questions: Sender<Query>,
    journal: Arc<Journal>,
}

impl Desk {
    /// A desk, and the loop's end of its channel.
    pub(crate) fn open(journal: Arc<Journal>) -> (Self, Receiver<Query>) {
        let (questions, receiver) = crossbeam_channel::bounded(MOST_QUESTIONS);
        (Self { questions, journal }, receiver)
    }

    /// Has `reply` called, on the loop's thread, with what [`Scheduler::explain`](crate::Scheduler::explain) says.
    pub fn explain(
        &self,
        subject: Subject,
        reply: impl FnOnce(Result<Explanation, UnknownSubject>) + Send + 'static,
    ) -> Result<(), AskError> {
        self.ask(Query::Explain(subject, Box::new(reply)))
    }

    /// The same for [`Scheduler::survey`](crate::Scheduler::survey).
    pub fn survey(&self, reply: impl FnOnce(Survey) + Send + 'static) -> Result<(), AskError> {
        self.ask(Query::Survey(Box::new(reply)))
    }

    /// What the loop has done since the desk was opened.
    pub fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }

    fn ask(&self, question: Query) -> Result<(), AskError> {
        self.questions.try_send(question).map_err(|error| match error {
            TrySendError::Full(_) => AskError::Busy,
            TrySendError::Disconnected(_) => AskError::Stopped,
        })
    }
}

impl fmt::Debug for Desk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Desk")
    }
}

/// A question that was not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AskError {
    /// Too many are waiting for their answers.
    #[error("the scheduling loop has too many questions to answer; try again shortly")]
    Busy,
    /// The loop is gone.
    #[error("the scheduling loop has stopped")]
    Stopped,
}
