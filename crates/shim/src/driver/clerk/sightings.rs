//! What the clerk makes of what the watches see.

use bayplan_scheduler::Event;

use super::Clerk;
use crate::clock::Now;
use crate::mirror::Sighting;
use crate::watch::Status;

impl Clerk {
    /// Takes a sighting from the watch at `index`, with what the object says already.
    pub fn see(&mut self, now: Now, index: usize, sighting: Sighting, status: Option<Status>) {
        match (&sighting, status) {
            (Sighting::Object(Event::Pod(submission)), Some(Status::WaitingPod(published))) => {
                self.outbox.saw_unbound(now.instant, submission.pod.uid.clone(), published);
            }
            (Sighting::Object(Event::Queue(name, _)), Some(Status::Queue { allocated })) => {
                self.outbox.chores.saw_queue(now.instant, name.clone(), allocated);
            }
            (Sighting::Object(Event::Gang(gang, _)), Some(Status::Group(group))) => {
                // The new one starts afresh, and has none of the old one's status written to it.
                if self.outbox.groups.is_replaced_by(gang, &group) {
                    self.outbox.groups.gone(gang);
                    self.for_loop.push(Event::Gang(gang.clone(), None));
                }
                self.outbox.groups.saw(now.instant, gang.clone(), *group);
            }
            _ => {}
        }
        let first = self.for_loop.len();
        self.mirror.step(index, sighting, &mut self.for_loop);
        for event in &self.for_loop[first..] {
            self.conflicts.see(now, event);
            match event {
                Event::Pod(submission) => {
                    self.outbox.chores.saw_pod(now.instant, &submission.pod);
                    if submission.pod.node.is_some() {
                        self.outbox.stopped_waiting(&submission.pod.uid);
                    }
                }
                Event::PodGone(pod) | Event::PodRejected(pod) | Event::MemberEnded { pod, .. } => {
                    self.outbox.chores.pod_gone(pod);
                    self.outbox.stopped_waiting(pod);
                }
                Event::Gang(gang, None) => self.outbox.groups.gone(gang),
                Event::Queue(name, None) => self.outbox.chores.queue_gone(name),
                _ => {}
            }
        }
        self.heed_conflicts(now);
    }
}
