//! Volumes and devices, from a claim to its writes, against a model of the API server.

mod binding_conditions;
mod chaos;
mod devices;
mod extended;
mod groups;
mod many_nodes;
mod volume_limits;
mod volumes;
