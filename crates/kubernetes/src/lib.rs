//! Kubernetes objects as Bayplan events, and the plugins that need their types.
