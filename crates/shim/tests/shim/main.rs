//! The shim, against servers on loopback.

#![allow(clippy::unwrap_used)]

mod extender;
mod jobs;
mod protobuf;
mod stand_in;
