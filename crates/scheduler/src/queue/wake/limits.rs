//! Wakes the pods that a limit blocks, and keeps the order in step with the accounts.

use bayplan_objects::QuotaId;
use foldhash::HashSet;

use crate::queue::SchedulingQueue;
use crate::queue::order::OrderNode;
use crate::queue::wake_groups::WakeTarget;
use crate::state::{AccountChange, State};

impl SchedulingQueue {
    /// Acts on the [changes in the accounts](State::account_changes).
    pub(crate) fn follow_accounts(&mut self, state: &State) {
        let mut seen = HashSet::default();
        for change in state.account_changes() {
            if let AccountChange::LimitEased(quota) = *change
                && seen.insert(quota)
            {
                self.note_eased_limit(state, quota);
                self.wake_under_limit(state, quota);
            }
        }
        for change in state.account_changes() {
            match *change {
                AccountChange::LimitEased(_) => {}
                AccountChange::RoomLimitMoved => self.request_room_limit_check(state),
                AccountChange::PodMovable => self.request_move_check(state),
                AccountChange::ApplicationStarted(application) => self.wake_capped(application),
                AccountChange::ApplicationMoved(application) => {
                    self.reorder(Some(OrderNode::Application(application)));
                }
                AccountChange::QueueMoved(queue) => {
                    self.reorder(Some(OrderNode::Queue(queue)));
                    self.request_reclaim_check(state);
                    self.request_held_room_review(state);
                }
                AccountChange::AllMoved => self.reorder(None),
            }
        }
        self.wake_room_limit_waiters(state);
    }

    /// Wakes those that `quota` has blocked and that its room is not offered to, unless it still has no room for them.
    fn wake_under_limit(&mut self, state: &State, quota: QuotaId) {
        let blocking_limit = |target, head| {
            let mut work = state.single_pod_work(head)?;
            let passable = self.passable(state, &work);
            work.passed = passable.yielding.into_iter().chain(passable.lending).collect();
            if matches!(target, WakeTarget::Group(_)) {
                // Others in the wake group may pass a reservation that this pod may not.
                work.passed.retain(|id| !state.holds().reservations.contains(id));
                work.passed.extend(&state.holds().reservations);
            }
            state.breached_limit(&work)
        };
        let eased =
            self.blocked_by(quota).filter(|(target, head)| blocking_limit(*target, *head) != Some(quota));
        for target in eased.map(|(target, _)| target).collect::<Vec<_>>() {
            self.wake_target(target, state.now());
        }
    }
}
