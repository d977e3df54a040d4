//! How the coordinator handles watch events.

use std::sync::Arc;

use bayplan_kubernetes::writes::JobPod;
use bayplan_scheduler::Event;

use super::{Coordinator, Role};
use crate::clock::Now;
use crate::mirror::WatchEvent;
use crate::watch::Status;

impl Coordinator {
    /// Takes an event from the watch at `index`, with the object's published status.
    pub fn see(&mut self, now: Now, index: usize, watch_event: WatchEvent, status: Option<Status>) {
        let (job_pod, status) = match status {
            Some(Status::JobPod(pod, published)) => (Some(pod), published.map(Status::WaitingPod)),
            status => (None, status),
        };
        if let WatchEvent::Object(event) = &watch_event {
            self.see_for_evictions(now, event, job_pod);
        }
        match (&watch_event, status) {
            (WatchEvent::Object(Event::Pod(submission)), Some(Status::WaitingPod(published))) => {
                self.outbox.saw_unbound(now.instant, submission.pod.uid.clone(), published);
            }
            (WatchEvent::Object(Event::Queue(name, _)), Some(Status::Queue { allocated })) => {
                self.outbox.background.saw_queue(now.instant, name.clone(), allocated);
            }
            (WatchEvent::Object(Event::Gang(gang, _)), Some(Status::Group(group))) => {
                // The new one starts afresh, and has none of the old one's status written to it.
                if self.outbox.groups.is_replaced_by(gang, &group) {
                    self.outbox.groups.gone(gang);
                    self.for_loop.push(Event::Gang(gang.clone(), None));
                }
                self.outbox.groups.saw(now.instant, gang.clone(), *group);
            }
            (WatchEvent::Behind, _) => self.saw_behind(now, index),
            _ => {}
        }
        let (first, is_proof) = (self.for_loop.len(), matches!(watch_event, WatchEvent::Current));
        self.mirror.step(index, watch_event, &mut self.for_loop);
        if is_proof {
            self.saw_current(index);
        }
        for event in &self.for_loop[first..] {
            self.conflicts.see(now, event);
            if let Some(candidates) = &mut self.marker_candidates {
                candidates.see(event);
            }
            match event {
                Event::Pod(submission) => {
                    self.outbox.background.saw_pod(now.instant, &submission.pod);
                    if submission.pod.node.is_some() {
                        self.outbox.stopped_waiting(&submission.pod.uid);
                    }
                }
                Event::PodGone(pod) | Event::PodRejected(pod) | Event::MemberEnded { pod, .. } => {
                    self.outbox.background.pod_gone(pod);
                    self.outbox.evictions.pod_gone(pod);
                    self.outbox.stopped_waiting(pod);
                }
                Event::Gang(gang, None) => self.outbox.groups.gone(gang),
                Event::Queue(name, None) => self.outbox.background.queue_gone(name),
                _ => {}
            }
        }
        self.apply_conflicts(now);
    }

    /// This goes before the mirror, which drops most finished pods. One of those may be owed its Job's finalizer.
    fn see_for_evictions(&mut self, now: Now, event: &Event, job_pod: Option<Arc<JobPod>>) {
        if self.role == Role::Shadow {
            return;
        }
        match (&job_pod, event) {
            (Some(pod), _) => self.outbox.job_repairs.saw(now.instant, pod),
            (None, Event::PodGone(pod)) => self.outbox.job_repairs.cancel(pod),
            (None, _) => {}
        }
        if let Event::Pod(submission) = event {
            self.outbox.evictions.saw_pod(&submission.pod.uid, job_pod, submission.gang.clone());
        }
    }
}
