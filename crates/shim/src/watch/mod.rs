//! The watches: one task for each resource, all feeding one channel.

mod follower;
mod served;
mod subject;

use std::convert::Infallible;
use std::sync::Arc;

use bayplan_framework::model::Watch;
use bayplan_framework::plugin::Needs;
use bayplan_kubernetes::{Converter, wire};
use bayplan_scheduler::Channel;
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinSet};

use self::follower::Follower;
use self::subject::{BuiltIn, Requested, Subject};
use crate::mirror::Sighting;
use crate::outbox::Published;

/// When this many updates wait, the watches stop reading and the server holds the rest.
const BACKLOG: usize = 1024;
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

#[derive(Debug)]
pub(crate) struct Update {
    /// The resource's place in [`Watches::channels`].
    pub(crate) index: usize,
    pub(crate) sighting: Sighting,
    /// For a sighting of a waiting pod.
    pub(crate) published: Option<Published>,
}

pub(crate) struct Watches {
    client: kube::Client,
    converter: Arc<Converter>,
    requested: Vec<Watch>,
    channels: Vec<Channel>,
    tasks: JoinSet<Infallible>,
    sender: mpsc::Sender<Update>,
    receiver: mpsc::Receiver<Update>,
}

impl Watches {
    pub(crate) fn start(client: kube::Client, needs: &Needs) -> Self {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        let mut watches = Self {
            client,
            converter: Arc::new(Converter::new(needs)),
            requested: needs.watches.clone(),
            channels: Vec::new(),
            tasks: JoinSet::new(),
            sender,
            receiver,
        };
        watches.follow_all();
        watches
    }

    /// Starts every resource afresh with a list. Nothing that was seen before arrives after this.
    pub(crate) fn restart(&mut self) {
        (self.sender, self.receiver) = mpsc::channel(BACKLOG);
        self.tasks = JoinSet::new();
        self.channels.clear();
        self.follow_all();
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

    fn follow_all(&mut self) {
        let converter = &Arc::clone(&self.converter);
        let pods = BuiltIn::new(converter, Channel::Pods);
        self.follow(BuiltIn { field_selector: Some(UNFINISHED), published: Published::of, ..pods });
        self.follow(BuiltIn::<wire::Node>::new(converter, Channel::Nodes));
        self.follow(BuiltIn::<wire::Namespace>::new(converter, Channel::Objects));
        self.follow(BuiltIn::<wire::Service>::new(converter, Channel::Objects));
        self.follow(BuiltIn::<wire::ReplicationController>::new(converter, Channel::Objects));
        self.follow(BuiltIn::<wire::ReplicaSet>::new(converter, Channel::Objects));
        self.follow(BuiltIn::<wire::StatefulSet>::new(converter, Channel::Objects));
        self.follow(BuiltIn::<wire::PodDisruptionBudget>::new(converter, Channel::Objects));
        for watch in self.requested.clone() {
            self.follow(Requested::new(watch));
        }
    }

    fn follow(&mut self, subject: impl Subject) {
        let index = self.channels.len();
        self.channels.push(subject.channel());
        self.tasks.spawn(Follower::new(subject, self.client.clone(), index, self.sender.clone()).run());
    }
}
