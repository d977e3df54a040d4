//! Which thread holds which lock. It is kept beside the locks, so that they stay small.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Acquisition;

/// One thread's locks, oldest first. Other threads look at it only to report a long wait.
type ThreadLocks = Mutex<Vec<Acquisition>>;

static THREADS: Mutex<Vec<Weak<ThreadLocks>>> = Mutex::new(Vec::new());

thread_local! {
    static THIS_THREAD: Arc<ThreadLocks> = {
        let locks = Arc::default();
        let mut threads = THREADS.lock();
        threads.retain(|thread| thread.strong_count() > 0);
        threads.push(Arc::downgrade(&locks));
        locks
    };
}

/// Runs `f` on this thread's locks, unless the thread is being torn down.
pub(super) fn with_this_thread<R>(f: impl FnOnce(&mut Vec<Acquisition>) -> R) -> Option<R> {
    THIS_THREAD.try_with(|locks| f(&mut locks.lock())).ok()
}

/// Every acquisition, on any thread, that holds the lock that `wanted` asks for.
pub(super) fn holders_of(wanted: &Acquisition) -> Vec<Acquisition> {
    let mut holders = Vec::new();
    for thread in THREADS.lock().iter().filter_map(Weak::upgrade) {
        holders.extend(thread.lock().iter().filter(|held| held.is_same_lock(wanted)));
    }
    holders
}

/// Keeps a lock on its thread's list. Boxed, so that it adds one word to a guard.
pub(crate) struct HeldLock(Box<Acquisition>);

impl HeldLock {
    pub(super) fn record(acquisition: Acquisition) -> Option<Self> {
        with_this_thread(|held| held.push(acquisition)).map(|()| Self(Box::new(acquisition)))
    }
}

impl Drop for HeldLock {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        // Guards that descend from different root tokens may be dropped in any order.
        with_this_thread(|held| {
            held.iter().rposition(|held| *held == *self.0).map(|index| held.remove(index))
        });
    }
}
