//! Removes applications and queues that stay empty.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bayplan_locking::{Below, Token, rank};

use super::Partition;
use crate::{Application, application::Expiry};

/// How long an application stays after its last pod is gone.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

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
    /// Completes the applications that have been empty for 30 seconds, and removes the queues that this
    /// leaves unused, bottom up. Returns those applications, so that the caller can drop its handles.
    pub fn clean_up(&self, now: SystemTime) -> Vec<Arc<Application>> {
        let mut finished = Vec::new();
        loop {
            let Some(application) = self.data.write(&mut Token::root()).timers.pop_due(now) else { break };
            let expiry = application.expire(now, &mut Token::root());
            match expiry {
                Expiry::Finished => {
                    application.queue().count_end(application.state());
                    self.move_to_archive(&application, now);
                    finished.push(application);
                }
                Expiry::Later(deadline) => {
                    self.data.write(&mut Token::root()).timers.set(deadline, application);
                }
                Expiry::InUse => {}
            }
        }
        self.expire_archive(now);
        finished
    }

    /// When [`clean_up`](Self::clean_up) may next have work. With `None` it has none until something changes.
    pub fn next_clean_up(&self) -> Option<SystemTime> {
        self.next_timer(&mut Token::root())
    }

    pub(crate) fn next_timer<Level>(&self, token: &mut Token<Level>) -> Option<SystemTime>
    where
        rank::Partition: Below<Level>,
    {
        let data = self.data.read(token);
        data.timers.next().into_iter().chain(data.archive.next_expiry()).min()
    }

    pub(super) fn move_to_archive(&self, application: &Arc<Application>, now: SystemTime) {
        self.replace_trackers(application, Vec::new());
        {
            let mut token = Token::root();
            let mut data = self.data.write(&mut token);
            data.tree.remove_application(application);
            data.archive.keep(Arc::clone(application), now);
        }
        self.retire_queue(application.queue());
    }
}
