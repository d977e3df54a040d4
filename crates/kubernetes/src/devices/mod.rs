//! Dynamic Resource Allocation.
//!
//! The [`inventory`] has the devices and what is used of them, and the [`claim_states`] say which claims use them.
//! A claim's spec is [`resolved`] to the devices that could serve it, among which the [`search`] picks on one node.
//! What Reserve picks is a [`grant`], which PreBind [commits](commit). It then waits for the devices'
//! [`binding_conditions`]. For extended resources it also makes the claim: see [`extended_claim`].

mod binding_conditions;
mod cel;
mod claim_states;
mod commit;
mod extended_claim;
mod grant;
mod index;
mod inventory;
pub(crate) mod model;
mod needs;
mod plugin;
mod resolved;
mod search;
mod selector;
mod shortcut;

use bayplan_framework::model::{Name, Pod};
use bayplan_framework::snapshot::Snapshot;
pub(crate) use index::Devices;
pub(crate) use needs::{Wants, specs_of};
pub(crate) use plugin::DynamicResources;
pub(crate) use resolved::ResolvedSpec;
pub(crate) use search::DeviceRanker;
pub(crate) use selector::{Selector, Selectors};
pub(crate) use shortcut::CountRequest;

/// A whole device, in the thousandths in which shares of one are counted.
pub(crate) const WHOLE: u16 = 1000;

/// The names of the devices that a pod's claims have been given, as far as `snapshot` knows.
pub fn devices_of(snapshot: &Snapshot, pod: &Pod) -> Vec<Name> {
    snapshot.try_index::<Devices>().map(|devices| devices.given_to(snapshot, pod)).unwrap_or_default()
}
