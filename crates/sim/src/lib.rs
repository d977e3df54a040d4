//! The Bayplan scheduling loop on a virtual clock, fed by manifests.
