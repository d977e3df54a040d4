//! Volumes and devices, from a claim to its writes, against a model of the API server.

mod chaos;
mod devices;
mod volume_limits;
mod volumes;
