//! All that the loop knows: pods, nodes, accounts and shares, gangs, holds and nominations.
//!
//! The other parts read it through `&State`. Only `apply` and `ingest` change it for good; whoever else must try a
//! change makes it in a [`Txn`]. A method whose change may wake pods returns that change as a value.

mod accounts;
mod avoidance;
mod bookings;
mod brakes;
mod change_log;
mod changes;
mod copies;
mod cycle;
mod evictions;
mod gangs;
mod holds;
mod inference;
mod ledger;
mod moves;
mod network;
mod node_classes;
mod nodes;
mod pacing;
mod pods;
mod preferred_nodes;
mod queues;
mod recorder;
mod rights;
mod room_limits;
mod rules;
mod run_times;
mod txn;
mod work;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::engine::Engine;
use bayplan_framework::model::{Name, Node, ObjectUpdate, Uid};
use bayplan_framework::plugin::Change;
use bayplan_framework::profile::{Profile, Registry};
use bayplan_framework::snapshot::{NodeSet, Snapshot};
use foldhash::HashMap;

use self::avoidance::Avoidance;
pub(crate) use self::bookings::Booked;
use self::bookings::Bookings;
pub(crate) use self::brakes::Brake;
pub(crate) use self::change_log::ChangeCursor;
use self::change_log::ChangeLog;
pub(crate) use self::changes::{AccountChange, FollowUp, TreeChange};
pub(crate) use self::copies::{copies, copies_free_on, copies_in, free_at_most};
pub(crate) use self::cycle::Domain;
use self::evictions::Evictions;
pub(crate) use self::evictions::FailedEviction;
use self::gangs::Gangs;
pub(crate) use self::gangs::{
    EndedMember, Gang, GangId, GangPart, MemberState, Overdue, PartId, Regrouping, StandIn, Turnover,
};
use self::holds::Holds;
pub(crate) use self::holds::{Firmness, Hold, HoldId, HoldPurpose, Released, Reservation, Seniority};
use self::inference::Inference;
pub(crate) use self::ledger::{Account, AppId, CountedAhead, Counting, Entry, Ledger, LimitRequest, Waiver};
use self::moves::Moves;
pub(crate) use self::moves::{EarlierMoves, FreeRoom};
use self::network::Network;
pub(crate) use self::node_classes::{ClassSet, FlavorId, NodeClass, suits_node};
pub(crate) use self::pacing::{PeriodicTask, pause_after_checking, pause_for_each};
pub(crate) use self::pods::{Assumed, Pending, Phase, PodId, PodOnNode, Stage, WorkloadKey, waits_for_room};
use self::pods::{BoundPods, PendingPods, Pods};
pub(crate) use self::queues::{
    Claim, Claimant, Claims, Freed, Load, LoadChange, PartitionInfo, QueueId, QueueInfo, SharesAfter,
    Standing, Unowed, is_device,
};
pub(crate) use self::rights::Shield;
use self::room_limits::Tentative;
pub(crate) use self::room_limits::{RoomLimit, RoomLimitKind};
pub(crate) use self::rules::ProfileChange;
use self::run_times::RunTimes;
pub(crate) use self::run_times::{ESTIMATE_TOLERANCE, Estimate};
use self::txn::Undo;
pub(crate) use self::txn::{Assignment, Assignments, Txn};
pub(crate) use self::work::{SYSTEM_CRITICAL, Work, depends_on_other_pods};
use crate::api::{Channel, Settings, SettingsError, Submission};

/// The loop's view of the cluster. Like kube-scheduler's cache, with the queues' accounts, gangs and holds added.
#[derive(Debug)]
pub(crate) struct State {
    settings: Settings,
    engine: Engine,
    snapshot: Snapshot,
    ledger: Ledger,
    pods: Pods,
    /// The nodes that the node selector hides. New settings may bring them back.
    hidden: BTreeMap<Name, Arc<Node>>,
    avoidance: Avoidance,
    network: Network,
    gangs: Gangs,
    inference: Inference,
    holds: Holds,
    bookings: Bookings,
    evictions: Evictions,
    moves: Moves,
    run_times: RunTimes,
    change_log: ChangeLog,
    /// The undo log of the open transaction. It is kept here so that its memory is reused.
    undo: Vec<Undo>,
    /// What the open transaction has changed under the limits that depend on the node.
    tentative: Tentative,
    /// The only nodes that the open transaction leaves to some pods.
    confined: BTreeMap<PodId, NodeSet>,
    /// Whether each [`Channel`] has delivered its full list.
    synced: [bool; 3],
    totals: Totals,
    now: SystemTime,
}

/// What the loop counts as it goes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    /// How many pods are assumed now. The other counts only grow.
    pub(crate) assumed: usize,
    pub(crate) attempts: u64,
    pub(crate) preemption_attempts: u64,
    pub(crate) evictions: u64,
}

impl State {
    pub(crate) fn new(registry: &Registry, settings: Settings) -> Result<Self, SettingsError> {
        let (engine, snapshot) = settings.start_engine(registry)?;
        let mut ledger = Ledger::new();
        ledger.queues.configure(&settings);
        Ok(Self {
            settings: settings.within_bounds(),
            engine,
            snapshot,
            ledger,
            pods: Pods::default(),
            hidden: BTreeMap::new(),
            avoidance: Avoidance::default(),
            network: Network::default(),
            gangs: Gangs::default(),
            inference: Inference::default(),
            holds: Holds::default(),
            bookings: Bookings::new(),
            evictions: Evictions::default(),
            moves: Moves::default(),
            run_times: RunTimes::default(),
            change_log: ChangeLog::default(),
            undo: Vec::new(),
            tentative: Tentative::default(),
            confined: BTreeMap::new(),
            synced: [false; 3],
            totals: Totals::default(),
            now: SystemTime::UNIX_EPOCH,
        })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
    }
    pub(crate) fn forget_findings(&mut self) {
        bayplan_framework::internal::EngineExt::forget_findings(&mut self.engine);
    }

    /// Brings the snapshot's columns up to date, for what reads them outside an attempt.
    pub(crate) fn refresh_columns(&mut self) {
        bayplan_framework::internal::SnapshotExt::refresh_columns(&mut self.snapshot);
    }

    pub(crate) fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub(crate) fn pending(&self) -> &PendingPods {
        &self.pods.pending
    }

    pub(crate) fn bound(&self) -> &BoundPods {
        &self.pods.bound
    }

    pub(crate) fn foreign_pods(&self) -> &HashMap<Uid, Submission> {
        &self.pods.foreign
    }

    pub(crate) fn avoidance(&self) -> &Avoidance {
        &self.avoidance
    }

    pub(crate) fn gangs(&self) -> &Gangs {
        &self.gangs
    }

    pub(crate) fn holds(&self) -> &Holds {
        &self.holds
    }

    pub(crate) fn change_log(&self) -> &ChangeLog {
        &self.change_log
    }

    pub(crate) fn totals(&self) -> &Totals {
        &self.totals
    }

    pub(crate) fn now(&self) -> SystemTime {
        self.now
    }

    /// Sets the loop's time, which never goes back.
    pub(crate) fn advance_to(&mut self, now: SystemTime) {
        self.now = self.now.max(now);
        self.ledger.queues.now = self.now;
        self.begin_journal();
    }

    /// Notes whether a channel has delivered its full list. Once all have, takes over from the earlier run.
    pub(crate) fn set_synced(&mut self, channel: Channel, is_synced: bool) {
        self.synced[channel as usize] = is_synced;
        if self.is_synced() {
            self.ledger.queues.cluster.mark_synced();
            self.gangs.review_all();
            self.inherit_victims();
        }
    }

    pub(crate) fn update_snapshot_object(&mut self, update: ObjectUpdate) -> Option<Change> {
        self.snapshot.update_object(update)
    }

    /// Keeps a change for the attempts that are under way.
    pub(crate) fn log_change(&mut self, change: Change) {
        self.change_log.record(change);
    }

    pub(crate) fn count_attempt(&mut self, id: PodId) {
        self.totals.attempts += 1;
        self.pods.pending[id].entry.note_attempt();
    }

    pub(crate) fn count_preemption_attempts(&mut self, count: u64) {
        self.totals.preemption_attempts += count;
    }

    /// Whether all channels are synced, so that pods may be scheduled.
    pub(crate) fn is_synced(&self) -> bool {
        self.synced == [true; 3]
    }

    pub(crate) fn has_synced(&self, channel: Channel) -> bool {
        self.synced[channel as usize]
    }

    /// The profile that schedules the pods with this scheduler name. `None` if they are another scheduler's.
    pub(crate) fn profile_for(&self, scheduler_name: &Name) -> Option<&Arc<Profile>> {
        let profiles = self.engine.profiles();
        let named = profiles.iter().find(|profile| profile.name() == scheduler_name);
        named.or(profiles.first().filter(|_| self.settings.adopts_all_pods))
    }
}
