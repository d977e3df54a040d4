//! The loop and the shim together, against the model server.
#![allow(clippy::unwrap_used)]

mod conflicts;
mod failure_modes;
mod seeds;
