//! Connects the Bayplan scheduling loop to a Kubernetes API server.
