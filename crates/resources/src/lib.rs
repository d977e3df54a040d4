//! Kubernetes quantities, and amounts and limits of resources.
