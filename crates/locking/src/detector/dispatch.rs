//! Delivers reports.

use std::{cell::Cell, collections::BTreeSet, panic::Location, process, sync::Arc, thread};

use parking_lot::Mutex;

use super::{Problem, Reaction, Report};

type Handler = Arc<dyn Fn(&Report) + Send + Sync>;
type Site = &'static Location<'static>;

static HANDLER: Mutex<Option<Handler>> = Mutex::new(None);

/// The pairs of call sites already reported, so the size of the program bounds it.
static REPORTED: Mutex<BTreeSet<(Site, Site)>> = Mutex::new(BTreeSet::new());

thread_local! {
    static IN_PROGRESS: Cell<bool> = const { Cell::new(false) };
}

/// Passes each report to `handler`, in place of any earlier handler.
///
/// It runs on the thread at fault, with that thread's locks still held, before the [`Reaction`].
pub fn set_handler(handler: impl Fn(&Report) + Send + Sync + 'static) {
    *HANDLER.lock() = Some(Arc::new(handler));
}

/// Whether this thread is delivering a report. Locks that a handler or a log subscriber takes go unchecked,
/// or one report would lead to the next.
pub(super) fn in_progress() -> bool {
    IN_PROGRESS.get()
}

pub(super) fn raise(report: &Report, reaction: Reaction) {
    if reaction == Reaction::Continue && is_repeat(report) {
        return;
    }
    deliver(report);
    match reaction {
        Reaction::Exit => process::exit(1),
        // A panic during another would abort, and hide the first.
        Reaction::Panic if !thread::panicking() => panic!("{report}"),
        Reaction::Panic | Reaction::Continue => {}
    }
}

/// A wrong order in a hot loop is worth one line of log.
fn is_repeat(report: &Report) -> bool {
    // A re-entry or a long wait may be the hang itself, so those are always reported.
    matches!(report.problem, Problem::WrongOrder | Problem::UnderExclusive)
        && report.held.first().is_some_and(|held| !REPORTED.lock().insert((held.site, report.wanted.site)))
}

fn deliver(report: &Report) {
    struct Delivering;
    impl Drop for Delivering {
        fn drop(&mut self) {
            IN_PROGRESS.set(false);
        }
    }

    IN_PROGRESS.set(true);
    let _delivering = Delivering;
    tracing::error!(thread = thread::current().name(), "{report}");
    let handler = HANDLER.lock().clone();
    if let Some(handler) = handler {
        handler(report);
    }
}
