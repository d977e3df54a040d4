//! The loop's end of a [`Desk`](crate::Desk).

use std::fmt;
use std::time::SystemTime;

use crossbeam_channel::Receiver;

use super::explain::{Explaining, explain_start};
use crate::api::{Explanation, ExplanationReply, Query, Subject};
use crate::queue::SchedulingQueue;
use crate::state::{Txn, Work};

/// While pods are being decided, the next answer waits so many times as long as the last took. Answers then take at
/// most a tenth of the loop's time.
const DELAY_PER_ANSWER: u32 = 9;

/// An explanation that has slices left, and who has asked for it.
struct Unfinished(Explaining, ExplanationReply);

impl fmt::Debug for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug)]
pub(crate) struct QueryServer {
    queries: Receiver<Query>,
    unfinished: Option<Box<Unfinished>>,
    /// When the delay after the last answer is over.
    next_answer_at: SystemTime,
    /// How many attempts had been made before the last answer.
    attempts_before: u64,
    /// A subject whose start is to be explained as it happens, and the explanation once there is one.
    awaited: Option<Box<(Subject, Option<Explanation>)>>,
}

impl Default for QueryServer {
    fn default() -> Self {
        Self {
            queries: crossbeam_channel::never(),
            unfinished: None,
            next_answer_at: SystemTime::UNIX_EPOCH,
            attempts_before: 0,
            awaited: None,
        }
    }
}

impl QueryServer {
    pub(crate) fn receiver(&self) -> &Receiver<Query> {
        &self.queries
    }

    /// Takes its queries from `queries` from now on, and returns where it took them from before.
    pub(crate) fn listen_to(&mut self, queries: Receiver<Query>) -> Receiver<Query> {
        std::mem::replace(&mut self.queries, queries)
    }

    /// When it may answer again, unless that is now. An idle loop answers at once.
    pub(crate) fn resumes_at(&self, now: SystemTime, attempts: u64) -> Option<SystemTime> {
        Some(self.next_answer_at).filter(|end| now < *end && attempts != self.attempts_before)
    }

    pub(crate) fn is_explaining(&self) -> bool {
        self.unfinished.is_some()
    }

    /// Begins an explanation, which [`go_on`](Self::go_on) finishes.
    pub(crate) fn explain(
        &mut self,
        txn: &mut Txn<'_>,
        scheduling_queue: &SchedulingQueue,
        subject: &Subject,
        reply: ExplanationReply,
    ) {
        match Explaining::begin(txn, scheduling_queue, subject) {
            Ok(explaining) => self.unfinished = Some(Box::new(Unfinished(explaining, reply))),
            Err(unknown) => reply(Err(unknown)),
        }
    }

    /// Does one slice of the unfinished explanation, and replies after the last.
    pub(crate) fn go_on(&mut self, txn: &mut Txn<'_>, scheduling_queue: &SchedulingQueue) {
        if let Some(finished) =
            self.unfinished.take_if(|unfinished| !unfinished.0.go_on(txn, scheduling_queue))
        {
            let Unfinished(explaining, reply) = *finished;
            reply(Ok(explaining.finish()));
        }
    }

    pub(crate) fn next_query(&mut self) -> Option<Query> {
        let query = self.queries.try_recv();
        if query.as_ref().is_err_and(crossbeam_channel::TryRecvError::is_disconnected) {
            self.queries = crossbeam_channel::never();
        }
        query.ok()
    }

    pub(crate) fn note_answer(&mut self, began: SystemTime, ended: SystemTime, attempts: u64) {
        let spent = ended.duration_since(began).unwrap_or_default();
        self.next_answer_at = ended + spent.saturating_mul(DELAY_PER_ANSWER);
        self.attempts_before = attempts;
    }

    pub(crate) fn await_start(&mut self, subject: Subject) {
        self.awaited = Some(Box::new((subject, None)));
    }

    pub(crate) fn explained_start(&self) -> Option<&Explanation> {
        self.awaited.as_ref()?.1.as_ref()
    }

    pub(crate) fn explain_if_awaited(
        &mut self,
        txn: &mut Txn<'_>,
        scheduling_queue: &SchedulingQueue,
        work: &Work,
    ) {
        if let Some((subject, explanation @ None)) = self.awaited.as_deref_mut() {
            *explanation = explain_start(txn, scheduling_queue, subject, work);
        }
    }
}
