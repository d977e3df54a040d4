//! Kubernetes objects, read and converted.

#![allow(clippy::unwrap_used)]

mod convert;
mod full_types;
mod pods;
mod sizes;
mod tenancy;
