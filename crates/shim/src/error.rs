use std::error::Error;
use std::path::PathBuf;

type BoxError = Box<dyn Error + Send + Sync>;

/// There is no usable way to reach a cluster.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The kubeconfig that was named or found is missing or wrong.
    #[error("cannot use the kubeconfig {}", .0.display())]
    Kubeconfig(PathBuf, #[source] BoxError),
    /// No kubeconfig was named, and the usual places have none.
    #[error("found no cluster in KUBECONFIG, in ~/.kube/config or around this pod; name a kubeconfig")]
    NotFound(#[source] BoxError),
    /// The credentials, certificates or proxy cannot be used.
    #[error("cannot set up a client for {0}")]
    Client(String, #[source] BoxError),
    /// The times of the [`Election`](crate::Election) are out of order.
    #[error(
        "the lease's times must rise from above zero to at most a year: retry period, renew deadline, duration"
    )]
    Election,
}

/// Why a running shim gave up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// Another process may be scheduling by now, so this one must not.
    #[error("lost the lease {lease}: {cause}")]
    #[non_exhaustive]
    LeaseLost {
        /// The lease, as `namespace/name`.
        lease: String,
        /// How it was lost.
        cause: String,
    },
    /// The scheduling loop has ended.
    #[error("the scheduling loop has stopped")]
    LoopStopped,
    /// One of the shim's own tasks panicked.
    #[error("a task ended unexpectedly")]
    Task(#[source] BoxError),
}

impl RunError {
    pub(crate) fn task(error: tokio::task::JoinError) -> Self {
        Self::Task(error.into())
    }
}

/// What went wrong, in the words of the server or else of the innermost cause.
pub(crate) fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!("the API server answered {}: {}", status.code, status.message),
        _ => root_cause(error).to_string(),
    }
}

/// The outer layers of hyper's errors name only the phase that failed.
pub(crate) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}
