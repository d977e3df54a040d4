//! What follows from a cluster's serving Volcano's `PodGroup`s.

use std::convert::Infallible;
use std::sync::Arc;

use bayplan_kubernetes::wire;
use bayplan_kubernetes::writes::{Group, Serving};
use bayplan_scheduler::{Channel, Event};
use tokio::sync::{mpsc, watch};

use super::catalogue::UNGROUPED;
use super::reflector::Reflector;
use super::subject::{BuiltIn, Presence, Subject};
use super::{Reader, Status, Update, Watches};
use crate::duties::VOLCANO;
use crate::mirror::WatchEvent;

impl Watches {
    pub(super) fn follow_volcano_groups(&mut self) {
        let (is_served, has_groups) = watch::channel(None);
        let status = |group: &wire::VolcanoPodGroup, serving: Serving<'_>| {
            Some(Status::Group(Group::volcano(group, serving).into()))
        };
        let presence = Presence { is_served, event: || Event::GangController(VOLCANO.into(), true) };
        self.follow(BuiltIn { presence: Some(presence), ..self.add_on(UNGROUPED, status) });

        // Nothing else names a class without its value, so other clusters need no right to them.
        let converter = Arc::clone(&self.converter);
        let classes = move || BuiltIn::<wire::PriorityClass> {
            loss: "the pods of a PodGroup keep their own priorities",
            ..BuiltIn::new(&converter, Channel::Objects)
        };
        let index = self.channels.len();
        self.channels.push(Channel::Objects);
        self.tasks.spawn(follow_while(has_groups, classes, self.reader.clone(), index, self.sender.clone()));
    }
}

/// Follows a resource while it is needed, and has it listed as empty while it is not.
async fn follow_while<S: Subject>(
    mut is_needed: watch::Receiver<Option<bool>>,
    subject: impl Fn() -> S,
    reader: Reader,
    index: usize,
    updates: mpsc::Sender<Update>,
) -> Infallible {
    loop {
        if changed(&mut is_needed, None).await {
            tokio::select! {
                never = Reflector::new(subject(), reader.clone(), index, updates.clone()).run() => match never {},
                _ = changed(&mut is_needed, Some(true)) => {}
            }
        }
        reader.recorder.forget(subject().name());
        for watch_event in [WatchEvent::Listing, WatchEvent::Listed] {
            _ = updates.send(Update { index, watch_event, status: None }).await;
        }
        changed(&mut is_needed, Some(false)).await;
    }
}

/// Waits until the answer is no longer `former`, and returns it.
async fn changed(is_needed: &mut watch::Receiver<Option<bool>>, former: Option<bool>) -> bool {
    let answer = is_needed.wait_for(|answer| *answer != former).await.ok().and_then(|answer| *answer);
    match answer {
        Some(answer) => answer,
        // The other watch is being dropped, and this one with it.
        None => std::future::pending().await,
    }
}
