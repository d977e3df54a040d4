//! The loop on a thread of its own, behind three bounded channels.

use std::time::Duration;

use bayplan_framework::internal::EngineExt;
use crossbeam_channel::{Receiver, Select};

use super::Scheduler;
use crate::api::{Feed, Host};
use crate::observe::sample;

/// So many decisions are made before events are looked at again and the actions are handed over.
const DECISIONS_PER_TURN: usize = 64;
/// Or fewer, once their searches have cost as much as so many plain ones.
const EFFORT_PER_TURN: usize = 256;

/// Even an idle loop turns this often, so that the host sees that it is alive.
const LONGEST_IDLE_WAIT: Duration = Duration::from_secs(1);

impl Scheduler {
    /// Runs the loop on this thread until every [`Inbox`](crate::Inbox) is dropped and what was sent is applied.
    pub fn run(&mut self, feed: &Feed, host: &mut impl Host) {
        let mut actions = Vec::new();
        loop {
            let now = host.now();
            sample(&self.state, Some(now));
            let mut is_closed = false;
            // Pods last, so that one seldom misses a node or an object that was sent before it.
            for channel in feed.0.iter().rev() {
                // What is there now and no more: a flood on one channel must not starve the rest.
                for _ in 0..channel.len().max(1) {
                    match channel.try_recv() {
                        Ok(event) => self.handle(now, event, &mut actions),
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
            self.run_timers(now, &mut actions);
            // Here all is settled, and no gang is half counted.
            let queries_resume_at = self.answer_one(host);

            let mut started = host.now();
            let (mut decisions, mut is_idle) = (0, false);
            while decisions < DECISIONS_PER_TURN && self.outbox.effort() < EFFORT_PER_TURN {
                let Some(attempt) = self.schedule_one(started) else {
                    is_idle = true;
                    break;
                };
                let elapsed = host.now().duration_since(started).unwrap_or_default();
                host.attempted(&attempt, elapsed);
                started = host.now();
                decisions += 1;
            }
            self.hand_over(&mut actions);
            if !actions.is_empty() {
                host.act(std::mem::take(&mut actions));
            }
            self.state.take_starts().for_each(|start| host.started(&start));
            host.turned(&self.stats());
            let elapsed = host.now().duration_since(now).unwrap_or_default();
            host.was_busy(elapsed);
            if is_idle {
                let due = self.next_deadline().into_iter().chain(queries_resume_at).min();
                let until_due = due.map(|due| due.duration_since(host.now()).unwrap_or_default());
                let mut select = Select::new();
                feed.0.iter().for_each(|channel| _ = select.recv(channel));
                select.recv(self.state.engine().signals());
                if queries_resume_at.is_none() {
                    select.recv(self.queries.receiver());
                }
                _ = select.ready_timeout(until_due.unwrap_or(Duration::MAX).min(LONGEST_IDLE_WAIT));
            }
        }
    }
}
