//! Removes applications and queues that stay empty.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bayplan_locking::{Below, Root, Token, rank};

use super::Partition;
use crate::{Application, Queue, application::Expiry, queue::QueueEvent};

/// How long an application stays after its last pod is gone.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn idle_deadline(now: SystemTime) -> SystemTime {
    now.checked_add(IDLE_TIMEOUT).unwrap_or(now)
}

/// The timers of empty applications, by deadline and then by age. None is ever cancelled, which keeps them
/// off the path of adding a pod.
#[derive(Default)]
pub(super) struct Timers {
    by_deadline: BTreeMap<(SystemTime, u64), Arc<Application>>,
    serial: u64,
}

impl Timers {
    pub(super) fn set(&mut self, deadline: SystemTime, application: Arc<Application>) {
        self.serial += 1;
        self.by_deadline.insert((deadline, self.serial), application);
    }

    fn next(&self) -> Option<SystemTime> {
        self.by_deadline.first_key_value().map(|(&(deadline, _), _)| deadline)
    }

    fn pop_due(&mut self, now: SystemTime) -> Option<Arc<Application>> {
        let first = self.by_deadline.first_entry()?;
        (first.key().0 <= now).then(|| first.remove())
    }
}

impl Partition {
    /// Completes the applications that have been empty for [`IDLE_TIMEOUT`], and removes the queues that this
    /// leaves empty, bottom up. Returns those applications, so that the caller can drop its handles.
    pub fn clean_up(&self, now: SystemTime) -> Vec<Arc<Application>> {
        let token = &mut Token::root();
        let mut completed = Vec::new();
        loop {
            let Some(application) = self.data.write(token).timers.pop_due(now) else { return completed };
            match application.expire(now, token) {
                Expiry::Completed => {
                    self.data.write(token).tree.remove_application(&application);
                    self.prune(application.queue(), token);
                    completed.push(application);
                }
                Expiry::Later(deadline) => self.data.write(token).timers.set(deadline, application),
                Expiry::InUse => {}
            }
        }
    }

    /// When [`clean_up`](Self::clean_up) may next have work. With `None` it has none until something changes.
    pub fn next_clean_up(&self) -> Option<SystemTime> {
        self.next_timer(&mut Token::root())
    }

    pub(crate) fn next_timer<Level>(&self, token: &mut Token<Level>) -> Option<SystemTime>
    where
        rank::Partition: Below<Level>,
    {
        self.data.read(token).timers.next()
    }

    fn prune(&self, leaf: &Arc<Queue>, token: &mut Token<Root>) {
        let removed = self.data.write(token).tree.prune(leaf);
        for queue in removed {
            queue.handle(QueueEvent::Remove, token);
        }
    }
}
