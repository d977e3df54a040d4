//! A Kubernetes scheduler for services, batch and AI work.
