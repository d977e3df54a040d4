//! What follows from a cluster's serving Volcano's or KAI's `PodGroup`s.

use std::convert::Infallible;
use std::sync::Arc;

use bayplan_kubernetes::wire;
use bayplan_kubernetes::writes::{Group, Serving};
use bayplan_scheduler::{Channel, Event};
use tokio::sync::{mpsc, watch};

use super::catalogue::UNGROUPED;
use super::reflector::Reflector;
use super::subject::{Presence, Subject};
use super::{Reader, Status, Update, Watches};
use crate::duties::VOLCANO;
use crate::mirror::WatchEvent;

/// Whether each of the two kinds is served; `None` until that is known.
type Served = [watch::Receiver<Option<bool>>; 2];

impl Watches {
    pub(super) fn follow_groups_with_classes(&mut self) {
        let (is_served, has_volcanos) = watch::channel(None);
        let status = |group: &wire::VolcanoPodGroup, serving: Serving<'_>| {
            Some(Status::Group(Group::volcano(group, serving).into()))
        };
        let presence = Presence { is_served, event: Some(|| Event::GangController(VOLCANO.into(), true)) };
        self.follow(Subject { presence: Some(presence), ..self.add_on(UNGROUPED, status) });

        let (is_served, has_kais) = watch::channel(None);
        let presence = Some(Presence { is_served, event: None });
        // Its own controller keeps its status.
        self.follow(Subject { presence, ..self.add_on::<wire::KaiPodGroup>(UNGROUPED, |_, _| None) });

        // Nothing else names a class without its value, so other clusters need no right to them.
        let converter = Arc::clone(&self.converter);
        let loss = "the pods of a PodGroup keep their own priorities";
        let classes = move || Subject::built_in::<wire::PriorityClass>(&converter, loss, |_, _| None);
        let index = self.channels.len();
        self.channels.push(Channel::Objects);
        self.tasks.spawn(follow_while(
            [has_volcanos, has_kais],
            classes,
            self.reader.clone(),
            index,
            self.sender.clone(),
        ));
    }
}

/// Follows a resource while it is needed, and has it listed as empty while it is not.
async fn follow_while(
    mut is_needed: Served,
    subject: impl Fn() -> Subject,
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
        reader.recorder.forget(&subject().name);
        for watch_event in [WatchEvent::Listing, WatchEvent::Listed] {
            _ = updates.send(Update { index, watch_event, status: None }).await;
        }
        tokio::select! {
            biased;
            _ = changed(&mut is_needed, Some(false)) => continue,
            () = reader.takeover.happened() => {}
        }
        _ = updates.send(Update { index, watch_event: WatchEvent::Current, status: None }).await;
        changed(&mut is_needed, Some(false)).await;
    }
}

/// Waits until the answer to whether either kind is served is no longer `former`, and returns it.
async fn changed([first, second]: &mut Served, former: Option<bool>) -> bool {
    loop {
        let answer = match (*first.borrow_and_update(), *second.borrow_and_update()) {
            (Some(true), _) | (_, Some(true)) => Some(true),
            (Some(false), Some(false)) => Some(false),
            _ => None,
        };
        if let Some(answer) = answer.filter(|_| answer != former) {
            return answer;
        }
        let change = tokio::select! {
            change = first.changed() => change,
            change = second.changed() => change,
        };
        if change.is_err() {
            // The other watches are being dropped, and this one with them.
            return std::future::pending().await;
        }
    }
}
