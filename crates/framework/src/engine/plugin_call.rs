//! Calls into plugins. A status or a panic comes back with the name of the plugin and the extension point.

use super::{Failure, PluginError, Rejection};
use crate::plugin::{Code, Reasons, Status};
use crate::profile::{Hook, Point, Profile};
use crate::snapshot::Revision;
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// A rejection or an error from one call to a plugin.
#[derive(Debug)]
pub(crate) struct PluginFailure {
    pub(crate) plugin: &'static str,
    pub(super) point: Point,
    pub(crate) slot: usize,
    pub(crate) status: Status,
}

impl PluginFailure {
    pub(super) fn is_error(&self) -> bool {
        self.status.code() == Code::Error
    }

    pub(super) fn into_error(self) -> PluginError {
        PluginError(format!("running {} plugin \"{}\": {}", self.point, self.plugin, self.status))
    }

    /// The attempt's failure, if this came from Reserve, Permit or PreBind and so is about the chosen node only.
    pub(crate) fn on_chosen_node(self, profile: &Arc<Profile>) -> Failure {
        if self.is_error() {
            return self.into();
        }
        let mut rejection = Rejection::new(profile, Revision::default());
        rejection.applies_to_equivalent_pods = false;
        rejection.rejecting_plugins.add(self.slot, self.status.code());
        let mut reasons = Reasons::default();
        reasons.add_status(&self.status);
        rejection.into_failure(1, reasons)
    }
}

/// Where only success is expected, any status is an error.
impl From<PluginFailure> for Failure {
    fn from(failure: PluginFailure) -> Self {
        Self::Error(failure.into_error())
    }
}

impl From<PluginFailure> for Status {
    fn from(failure: PluginFailure) -> Self {
        if failure.is_error() { Self::error(failure.into_error()) } else { failure.status }
    }
}

impl<T> Hook<T> {
    /// Calls into the plugin, turning a panic into an error.
    #[inline]
    pub(crate) fn run<R>(&self, call: impl FnOnce(&T) -> Result<R, Status>) -> Result<R, PluginFailure> {
        self.check_outcome(catch_unwind(AssertUnwindSafe(|| call(&self.call))))
    }

    pub(super) fn check_outcome<R>(
        &self,
        outcome: std::thread::Result<Result<R, Status>>,
    ) -> Result<R, PluginFailure> {
        outcome
            .unwrap_or_else(|panic| Err(Status::error(describe_panic(&*panic))))
            .map_err(|status| self.failure(status))
    }

    pub(crate) fn failure(&self, status: Status) -> PluginFailure {
        PluginFailure { plugin: self.plugin, point: self.point, slot: self.slot, status }
    }
}

/// Catches the panics of plugins' code that runs outside any extension point, such as a state's `clone`.
pub(crate) fn catch_panics<T, E: From<PluginError>>(attempt: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(attempt))
        .unwrap_or_else(|panic| Err(PluginError(format!("a plugin {}", describe_panic(&*panic))).into()))
}

pub(crate) fn describe_panic(panic: &(dyn Any + Send)) -> String {
    let text =
        panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    format!("panicked: {}", text.unwrap_or("no message"))
}
