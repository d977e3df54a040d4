//! The public types: events, actions, settings, statistics and answers. They depend on no other part.

mod action;
mod channels;
mod comparison;
mod desk;
mod event;
mod explanation;
mod gang;
mod history;
mod journal;
mod line;
mod node_features;
mod owner;
mod reconfiguration;
mod remedy;
mod samples;
mod settings;
mod stats;
mod submission;
mod survey;
mod task;
mod tenancy;
mod text;
mod topology;
mod waits;

pub use self::action::{Action, Eviction, EvictionCause, Report, WaitReason};
pub use self::channels::{Feed, Host, Inbox, SendError};
pub use self::comparison::{Agreement, Comparison};
pub use self::desk::{AskError, Desk};
pub(crate) use self::desk::{ExplanationReply, Query};
pub use self::event::{Channel, Event};
pub use self::explanation::{
    Explanation, FilterCount, LimitStanding, NearMiss, PastEviction, ScoredNode, ShareStanding, Siblings,
    Subject, UnknownSubject, WaitCause,
};
pub use self::gang::{
    DeclaredGang, DisruptionMode, GangKey, GangKind, GangPhase, GangSpec, GangStatus, GangTimeout,
    Membership, Part, Parts, Rank, Segment, Template,
};
pub use self::history::{History, RecentUse};
pub use self::journal::{Journal, JournalDecision, Record, RecordKind, Records};
pub use self::line::{Line, PlaceInLine};
#[doc(hidden)]
pub use self::node_features::NodeFeatures;
pub use self::owner::{OwnedGang, Owner, OwnerKey, OwnerLink};
pub use self::reconfiguration::Reconfiguration;
pub use self::remedy::{SuggestedChange, Suggestion};
pub use self::samples::{PartitionSample, Sample};
pub(crate) use self::settings::LONGEST_DELAY;
pub use self::settings::{
    Booking, Brakes, DeclaredShares, EndedGangs, EvictionMode, Flavor, GangSettings, NameList, NodeLabel,
    NodeLabelError, PartitionSettings, Pattern, PatternError, PlacementRule, PreemptionSettings,
    QueueOutline, QueueSource, ReservationSettings, Settings, SettingsError, TooManyQueues, UserFilter,
};
pub use self::stats::{Attempt, AttemptResult, EngagedBrakes, Start, Stats};
pub use self::submission::{BareLabels, Charge, Consent, Submission};
pub use self::survey::{
    BookingEntry, BookingPhase, HoldEntry, HoldKind, NodeEntry, PodEntry, PodState, Survey,
};
pub use self::task::{Binding, Consultation, Outcome};
pub(crate) use self::task::{Done, Plans, Question, Reply, TaskId, TaskLimit, may_take_effect};
pub use self::tenancy::{DeclaredQueue, Tenant};
pub(crate) use self::text::{listed, sentence, timestamp};
pub use self::topology::{DeclaredDomain, Level, NodeMatch, Topology};
pub use self::waits::{PartitionWaits, Waits};
