//! A pod's life, and the charges that follow each step of it.

use std::{sync::Arc, time::SystemTime};

use bayplan_locking::{Root, Token};
use bayplan_resources::Amount;

use super::{Partition, clean_up::idle_deadline};
use crate::{
    Allocation, AllocationEvent, AllocationState, Application, ApplicationCompleted, InvalidTransition,
    NodeRef, Pod, allocation::AllocationData, node::PodOwner,
};

impl Partition {
    /// Adds a pod that waits for a node.
    pub fn add_pending(
        &self,
        application: &Arc<Application>,
        pod: Pod,
        now: SystemTime,
    ) -> Result<Arc<Allocation>, ApplicationCompleted> {
        application.add(pod, now, &mut Token::root())
    }

    /// Adds a pod that is already bound.
    pub fn add_bound<'a>(
        &self,
        application: &Arc<Application>,
        pod: Pod,
        node: impl Into<NodeRef<'a>>,
        now: SystemTime,
    ) -> Result<Arc<Allocation>, ApplicationCompleted> {
        let token = &mut Token::root();
        let allocation = application.add(pod, now, token)?;
        self.bind_new(&allocation, node.into(), now, token);
        Ok(allocation)
    }

    /// Adds another scheduler's bound pod. It occupies its node and is charged to no queue. Resize and
    /// release it like any other.
    #[must_use = "the pod stays charged until this handle is released"]
    pub fn add_foreign<'a>(
        &self,
        pod: Pod,
        node: impl Into<NodeRef<'a>>,
        now: SystemTime,
    ) -> Arc<Allocation> {
        let token = &mut Token::root();
        let allocation = {
            let mut data = self.data.write(token);
            let slot = data.foreign_pods.vacant_entry();
            let allocation = Allocation::new(pod, None, slot.key());
            slot.insert(Arc::downgrade(&allocation));
            allocation
        };
        self.bind_new(&allocation, node.into(), now, token);
        allocation
    }

    /// Charges a pod to the node chosen for it, while its bind is in flight. Whether it fits is not checked.
    /// Fails for a pod that is bound or released.
    pub fn assume<'a>(
        &self,
        allocation: &Allocation,
        node: impl Into<NodeRef<'a>>,
        now: SystemTime,
    ) -> Result<(), InvalidTransition> {
        self.handle_pod(allocation, AllocationEvent::Assume, Some(node.into()), now, &mut Token::root())
            .map(drop)
    }

    /// Makes an assumed pod pending again, after its bind failed. Fails for a pod that is bound or released.
    pub fn unassume(&self, allocation: &Allocation, now: SystemTime) -> Result<(), InvalidTransition> {
        self.handle_pod(allocation, AllocationEvent::Unassume, None, now, &mut Token::root()).map(drop)
    }

    /// Records the node that the API server has a pod on, and moves its charge if that is not the one
    /// assumed. Fails for a released pod.
    pub fn bind<'a>(
        &self,
        allocation: &Allocation,
        node: impl Into<NodeRef<'a>>,
        now: SystemTime,
    ) -> Result<(), InvalidTransition> {
        self.handle_pod(allocation, AllocationEvent::Bind, Some(node.into()), now, &mut Token::root())
            .map(drop)
    }

    /// Changes a pod's size, in any state.
    pub fn resize(&self, allocation: &Allocation, size: Arc<Amount>, now: SystemTime) {
        let token = &mut Token::root();
        let old = allocation.data(token);
        let new = AllocationData { state: old.state, size, node: old.node.clone() };
        self.update_allocation(allocation, &old, new, now, token);
    }

    /// Removes a pod and all its charges, from any state. Releasing it again does nothing.
    pub fn release(&self, allocation: &Allocation, now: SystemTime) {
        let token = &mut Token::root();
        let left = self.handle_pod(allocation, AllocationEvent::Release, None, now, token);
        if left == Ok(AllocationState::Released) {
            return;
        }
        let Some(application) = allocation.application() else {
            self.data.write(token).foreign_pods.try_remove(allocation.slot);
            return;
        };
        let expires = idle_deadline(now);
        if application.remove(allocation.slot, now, expires, token) {
            self.data.write(token).timers.set(expires, Arc::clone(application));
        }
    }

    fn bind_new(&self, allocation: &Allocation, node: NodeRef<'_>, now: SystemTime, token: &mut Token<Root>) {
        let left = self.handle_pod(allocation, AllocationEvent::Bind, Some(node), now, token);
        debug_assert_eq!(left, Ok(AllocationState::Pending));
    }

    /// Runs one transition, which leaves the pod on `node`. Returns the state that the pod was in.
    fn handle_pod(
        &self,
        allocation: &Allocation,
        event: AllocationEvent,
        node: Option<NodeRef<'_>>,
        now: SystemTime,
        token: &mut Token<Root>,
    ) -> Result<AllocationState, InvalidTransition> {
        let old = allocation.data(token);
        let Some(state) = old.state.after(event) else {
            return Err(InvalidTransition { key: allocation.key().clone(), state: old.state, event });
        };
        let node = node.map(|node| self.resolve(node, token));
        self.update_allocation(
            allocation,
            &old,
            AllocationData { state, size: Arc::clone(&old.size), node },
            now,
            token,
        );
        Ok(old.state)
    }

    /// Replaces a pod's state, size and node, and updates every total that it counts toward.
    fn update_allocation(
        &self,
        allocation: &Allocation,
        old: &AllocationData,
        new: AllocationData,
        now: SystemTime,
        token: &mut Token<Root>,
    ) {
        if let Some(application) = allocation.application() {
            self.replace_node_charges(PodOwner::ThisScheduler, old, &new, token);
            if old.charge() != new.charge() {
                application.replace_charge(old.charge(), new.charge(), now, token);
            }
        } else {
            self.replace_node_charges(PodOwner::OtherScheduler, old, &new, token);
            self.data.write(token).node_totals.occupied.replace(old.on_node(), new.on_node());
        }
        allocation.set_data(new, token);
    }

    fn replace_node_charges(
        &self,
        owner: PodOwner,
        old: &AllocationData,
        new: &AllocationData,
        token: &mut Token<Root>,
    ) {
        // On one node it is one step, or an absent node would be forgotten between the two.
        if let (Some(from), Some(to)) = (&old.node, &new.node)
            && Arc::ptr_eq(from, to)
        {
            if old.size != new.size {
                to.replace_charge(owner, Some(&old.size), Some(&new.size), token);
            }
            return;
        }
        if let Some(from) = &old.node {
            let state = from.replace_charge(owner, Some(&old.size), None, token);
            self.drop_if_forgotten(from, state, token);
        }
        if let Some(to) = &new.node {
            to.replace_charge(owner, None, Some(&new.size), token);
        }
    }
}
