//! The watches: one task for each resource, all feeding one channel.

mod catalogue;
mod catch_up;
mod endpoint;
mod freshness;
mod groups;
mod kind;
mod list_watch;
mod monitor;
mod owners;
mod reflector;
mod served;
mod subject;

use std::convert::Infallible;
use std::sync::Arc;

use bayplan_framework::model::Watch;
use bayplan_framework::plugin::Needs;
use bayplan_kubernetes::writes::{Group, JobPod};
use bayplan_kubernetes::{Converter, wire};
use bayplan_scheduler::Channel;
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinError, JoinSet};

pub use self::catch_up::{CatchUp, CatchUpStep};
use self::reflector::Reflector;
use self::subject::Subject;
use crate::health::HealthRecorder;
use crate::mirror::WatchEvent;
use crate::outbox::Published;
use crate::{Duties, Throttle};

/// When this many updates wait, the watches stop reading and the server holds the rest.
const BACKLOG: usize = 1024;

#[derive(Debug)]
pub(crate) struct Update {
    /// The resource's place in [`Watches::channels`].
    pub(crate) index: usize,
    pub(crate) watch_event: WatchEvent,
    pub(crate) status: Option<Status>,
}

/// The parts of an object's published status that the outbox writes.
#[derive(Debug)]
pub enum Status {
    /// A pod that has no node.
    WaitingPod(Published),
    /// A pod that its Job has yet to count, with its status if it has no node.
    JobPod(Arc<JobPod>, Option<Published>),
    /// One of Volcano's queues.
    Queue {
        /// Its `status.allocated`.
        allocated: wire::Quantities,
    },
    /// A `PodGroup`.
    Group(Box<Group>),
}

impl Status {
    /// `None` for a pod of which the outbox needs to know nothing.
    pub fn of_pod(pod: &wire::Pod) -> Option<Self> {
        let published = Published::of(pod);
        match JobPod::of(pod) {
            Some(job_pod) => Some(Self::JobPod(Arc::new(job_pod), published)),
            None => published.map(Self::WaitingPod),
        }
    }
}

/// What the watches share.
#[derive(Clone)]
pub(crate) struct Reader {
    pub(crate) client: kube::Client,
    pub(crate) throttle: Throttle,
    pub(crate) recorder: HealthRecorder,
    pub(crate) takeover: Takeover,
}

/// Tells the watches that the standby has won the lease. That happens at most once: a process that loses it ends.
#[derive(Clone, Default)]
pub(crate) struct Takeover(watch::Sender<bool>);

impl Takeover {
    fn has_happened(&self) -> bool {
        *self.0.borrow()
    }

    async fn happened(&self) {
        _ = self.0.subscribe().wait_for(|has_happened| *has_happened).await;
    }
}

pub(crate) struct Watches {
    reader: Reader,
    converter: Arc<Converter>,
    needs: Needs,
    follows_owners: bool,
    /// The names of those that are followed.
    owner_resources: Vec<String>,
    channels: Vec<Channel>,
    tasks: JoinSet<Infallible>,
    sender: mpsc::Sender<Update>,
    receiver: mpsc::Receiver<Update>,
}

impl Watches {
    pub(crate) fn start(reader: Reader, Duties { needs, infers_gangs, .. }: &Duties) -> Self {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        let mut watches = Self {
            reader,
            converter: Arc::new(Converter::new(needs)),
            needs: needs.clone(),
            follows_owners: *infers_gangs,
            owner_resources: Vec::new(),
            channels: Vec::new(),
            tasks: JoinSet::new(),
            sender,
            receiver,
        };
        watches.follow_all();
        watches
    }

    /// Has every watch show that it is current as of now.
    pub(crate) fn catch_up(&self) {
        self.reader.takeover.0.send_replace(true);
    }

    /// Whether what is read, and how, is just what the duties ask for.
    pub(crate) fn meet(&self, Duties { needs, infers_gangs, .. }: &Duties) -> bool {
        let identity = |watch: &Watch| (watch.api_version().clone(), watch.kind().clone(), watch.stored_as());
        self.follows_owners == *infers_gangs
            && self.needs.pod_extractors == needs.pod_extractors
            && self.needs.node_extractors == needs.node_extractors
            && self.needs.watches.iter().map(identity).eq(needs.watches.iter().map(identity))
    }

    /// Starts every resource afresh with a list, and returns how many keep their places. Nothing that was seen before
    /// arrives after this.
    pub(crate) fn restart_with(&mut self, duties: &Duties) -> usize {
        for watch in &self.needs.watches {
            self.reader.recorder.forget(&Subject::name_of(watch));
        }
        for name in &self.owner_resources {
            self.reader.recorder.forget(name);
        }
        *self = Self::start(self.reader.clone(), duties);
        self.channels.len() - self.owner_resources.len() - duties.needs.watches.len()
    }

    /// The channel of each resource.
    pub(crate) fn channels(&self) -> impl Iterator<Item = Channel> {
        self.channels.iter().copied()
    }

    /// Waits for updates and appends them. An error means that a watch has died. It is safe to cancel.
    pub(crate) async fn receive(&mut self, updates: &mut Vec<Update>) -> Result<(), JoinError> {
        tokio::select! {
            biased;
            Some(Err(panic)) = self.tasks.join_next() => Err(panic),
            _ = self.receiver.recv_many(updates, BACKLOG) => Ok(()),
        }
    }

    fn follow(&mut self, subject: Subject) {
        let index = self.channels.len();
        self.channels.push(subject.channel);
        self.tasks.spawn(Reflector::new(subject, self.reader.clone(), index, self.sender.clone()).run());
    }
}
