//! The built-in plugins of the Bayplan scheduler, with kube-scheduler's exact scores.
