//! The loop and the shim together, against the model server.
#![allow(clippy::unwrap_used)]

mod failure_modes;
mod seeds;
