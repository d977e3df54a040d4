//! Looks, and changes nothing: explanations, forecasts, a shadow's comparisons, statistics and the journal.
//!
//! What needs a trial runs the code that decides, in a transaction that it drops.

mod explain;
mod forecast;
mod journal;
mod queries;
mod shadow;
mod stats;
mod survey;

pub(crate) use self::explain::Explaining;
pub(crate) use self::forecast::{Forecast, RunTimeSource};
pub(crate) use self::journal::{journal_actions, sample};
pub(crate) use self::queries::QueryServer;
pub(crate) use self::shadow::compare_bind;
pub(crate) use self::stats::stats;
pub(crate) use self::survey::survey;
