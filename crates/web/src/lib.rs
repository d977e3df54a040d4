//! Health and metrics endpoints of the Bayplan scheduler.
