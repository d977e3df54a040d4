//! Gangs: pods that start together or not at all.

mod declaration;

pub use declaration::{
    DeclaredGang, GangKey, GangKind, GangPhase, GangSpec, GangStatus, GangTimeout, Membership, Role, Topology,
};
