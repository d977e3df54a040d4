//! The Bayplan scheduling loop: events and the time in, actions out.
