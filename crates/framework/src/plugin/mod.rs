//! What a plugin implements, and what it is given.
//!
//! A plugin is a [`Plugin`] plus any of the extension points, which run in this order:
//!
//! | Phase | Points |
//! |---|---|
//! | Waiting | [`PreEnqueue`], [`QueueSort`] |
//! | Choosing a node | [`PreFilter`], [`Filter`], then [`PostFilter`] if no node passed, else [`PreScore`], [`Score`], [`NormalizeScore`] |
//! | Taking it | [`Reserve`], [`Permit`] |
//! | Off the scheduling thread | [`PreBind`], [`Bind`], [`PostBind`] |
//!
//! An error or a panic fails the pod's attempt, which is tried again after a back-off. In PreEnqueue it holds the pod
//! back, in QueueSort it puts the pod last, and in PostBind it is ignored.

mod binding;
mod ceiling;
mod change;
mod context;
mod dependency;
mod extensions;
mod filter;
mod findings;

mod handle;
pub(crate) mod hooks;
mod needs;
mod queueing;
mod score;
mod sheet;
mod sieve;
mod status;
pub(crate) mod topics;

pub(crate) mod workers;

pub use binding::{
    Assignment, Bind, BindError, Bound, Permission, Permit, PostBind, PreBind, Reconsider, Reserve,
};
pub use ceiling::{Ceiling, Plane, Region};
pub use change::{Change, Events};
pub use context::{Context, ContextMut};
pub use dependency::Dependency;
pub(crate) use dependency::Scope;
pub use extensions::Extensions;
pub(crate) use extensions::{Instance, PluginInfo};
pub use filter::{Candidates, Filter, PostFilter, PreFilter};
pub(crate) use findings::Findings;
pub use handle::{Handle, Request, Signal};
pub use needs::Needs;
pub use queueing::{PreEnqueue, QueueSort, SortKey};
pub use score::{MAX_SCORE, NormalizeScore, PreScore, Scale, Score, ScoreRange, Scoring, UNSCORED};
pub use sheet::Sheet;

pub use sieve::Sieve;
pub(crate) use status::Reasons;
pub use status::{Code, Status, Verdict};
pub use topics::Topics;

use bayplan_resources::Amount;

use crate::model::Pod;
use crate::snapshot::Snapshot;

/// The part that every plugin has.
#[expect(unused_variables, reason = "the names document the defaults")]
pub trait Plugin: Sized + Send + Sync + 'static {
    /// The name by which profiles refer to it.
    const NAME: &'static str;

    /// What it remembers from one extension point to the next during one pod's attempt. Parallel
    /// filters share it, and a trial gets a clone. Use `()` for nothing.
    type State: Clone + Default + Send + Sync + 'static;

    /// Declares the extension points that it implements and the data that it needs.
    fn register(&self, extensions: &mut Extensions<Self>);

    /// The kinds of change after which a pod that it rejected may pass.
    #[doc(alias = "EventsToRegister")]
    fn wakes_on(&self) -> Events {
        Events::all()
    }

    /// Whether `change`, which is of one of those kinds and already in the snapshot, could help a pod
    /// that it rejected. A needless `true` costs an attempt; a wrong `false` strands the pod.
    #[doc(alias = "QueueingHintFn")]
    fn could_help(&self, cx: &Context<'_>, change: &Change) -> bool {
        true
    }

    /// Adds the topics that a pod which it has just rejected waits for, and returns the kinds of change that they
    /// cover. After a change of those kinds, [`could_help`](Self::could_help) is asked about the pod only if the
    /// change has [published](Self::publish) one of the topics. By default it is asked about every pod.
    fn subscribe(&self, cx: &Context<'_>, topics: &mut Topics) -> Events {
        Events::empty()
    }

    /// Adds the topics of `change`: at least one of those of each pod that it could help.
    fn publish(&self, snapshot: &Snapshot, change: &Change, topics: &mut Topics) {}

    /// For a filter that passes exactly the nodes that have some amount free: that amount, for `pod`. The scheduler
    /// can then find victims, and the pods to wake when another ends, by adding up requests in place of calling the
    /// filter.
    fn room_needed(&self, pod: &Pod) -> Option<Amount> {
        None
    }
}
