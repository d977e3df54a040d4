//! What a program may ask the loop. None of it changes a decision.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::plugin::Needs;
use bayplan_framework::snapshot::Snapshot;
use bayplan_objects::Cluster;

use super::Scheduler;
use crate::api::{Desk, Explanation, Host, Journal, Query, Stats, Subject, Survey, UnknownSubject};
use crate::observe::{Explaining, sample, stats, survey};

impl Scheduler {
    /// What the enabled plugins need from the code that reads the cluster.
    pub fn needs(&self) -> &Needs {
        self.state.engine().needs()
    }

    /// The cluster as the plugins see it.
    pub fn snapshot(&self) -> &Snapshot {
        self.state.snapshot()
    }

    /// The queues, applications and nodes, which any thread may read while the loop runs.
    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.state.ledger().queues.cluster
    }

    /// Counts of what it holds and has done.
    pub fn stats(&self) -> Stats {
        stats(
            &self.state,
            &self.scheduling_queue,
            self.outbox.notices(),
            self.periodic.outstanding().beyond_limits(),
        )
    }

    /// Copies out what it knows of pods, nodes and holds.
    pub fn survey(&self) -> Survey {
        survey(&self.state, &self.scheduling_queue, self.stats(), self.outbox.notices())
    }

    /// Compares every running total, the shares' among them, with a recount of the pods and nodes. All is
    /// well if nothing comes back. The loop does this by itself, and [records the result](Cluster::health).
    pub fn audit(&self) -> Vec<String> {
        [self.state.ledger().audit_shared(), self.state.audit()].concat()
    }

    /// Why a pod waits and what would let it start, or where it would go.
    pub fn explain(&mut self, subject: &Subject) -> Result<Explanation, UnknownSubject> {
        let txn = &mut self.state.begin();
        let mut explaining = Explaining::begin(txn, &self.scheduling_queue, subject)?;
        while explaining.go_on(txn, &self.scheduling_queue) {}
        Ok(explaining.finish())
    }

    /// Has the loop explain the first start of a pod of `subject` as it decides it, when the scores are still those
    /// that count. [`explained_start`](Self::explained_start) gives the result.
    pub fn explain_start(&mut self, subject: Subject) {
        self.queries.await_start(subject);
    }

    /// See [`explain_start`](Self::explain_start).
    pub fn explained_start(&self) -> Option<&Explanation> {
        self.queries.explained_start()
    }

    /// Opens the loop to questions, and starts a journal whose samples go back by at most `memory`. An earlier desk
    /// is closed. [`run`](Self::run) answers the questions, or else [`attend_desk`](Self::attend_desk).
    pub fn open_desk(&mut self, memory: Duration) -> Desk {
        let journal = Arc::new(Journal::new(memory));
        self.state.open_journal(Arc::clone(&journal));
        let (desk, queries) = Desk::open(journal);
        self.queries.listen_to(queries);
        desk
    }

    /// The journal of the [desk](Self::open_desk), if one is open.
    pub fn journal(&self) -> Option<&Journal> {
        self.state.journal()
    }

    /// Answers questions and does nothing else, until every clone of the [`Desk`] is dropped.
    pub fn attend_desk(&mut self) {
        sample(&self.state, None);
        let queries = self.queries.listen_to(crossbeam_channel::never());
        // The channel of a desk that was never opened would block for ever.
        if queries.capacity() != Some(0) {
            for query in &queries {
                self.answer(query);
                while self.queries.is_explaining() {
                    self.queries.go_on(&mut self.state.begin(), &self.scheduling_queue);
                }
            }
        }
    }

    /// Answers one question, or does one slice of an explanation, unless the delay after the last is still running. Returns when to be
    /// called again, if no new question has to come first.
    pub(super) fn answer_one(&mut self, host: &mut impl Host) -> Option<SystemTime> {
        let (began, attempts) = (host.now(), self.state.totals().attempts);
        if let resumes_at @ Some(_) = self.queries.resumes_at(began, attempts) {
            return resumes_at;
        }
        if self.queries.is_explaining() {
            self.queries.go_on(&mut self.state.begin(), &self.scheduling_queue);
        } else {
            let query = self.queries.next_query()?;
            self.answer(query);
        }
        self.queries.note_answer(began, host.now(), attempts);
        self.queries.is_explaining().then_some(began)
    }

    fn answer(&mut self, query: Query) {
        match query {
            Query::Explain(subject, reply) => {
                self.queries.explain(&mut self.state.begin(), &self.scheduling_queue, &subject, reply);
            }
            Query::Survey(reply) => reply(self.survey()),
        }
    }
}
