//! Kubernetes objects, read and converted.

#![allow(clippy::unwrap_used)]

mod agents;
mod api_fields;
mod claims;
mod convert;
mod foreign;
mod full_types;
mod gangs;
mod grouping;
mod groups;
mod harness;
mod lifetime;
mod native_groups;
mod node_features;
mod objects;
mod owners;
mod pods;
mod ranks;
mod recipes;
mod server;
mod sizes;
mod task_groups;
mod tenancy;
mod trees;
mod unsupported;
