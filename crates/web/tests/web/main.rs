//! The metrics, and the server that answers for them.

#![allow(clippy::unwrap_used)]

mod access;
mod bounds;
mod client;
mod fixture;
mod flavors;
mod limits;
mod live;
mod questions;
mod queues;
mod reference;
mod routes;
mod tls;
