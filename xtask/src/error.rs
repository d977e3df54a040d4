use std::io;

/// A failure to run the control plane or to talk to it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file, port or program could not be used.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was tried.
        action: String,
        /// Why it failed.
        cause: io::Error,
    },
    /// Keys or the token could not be made.
    #[error("cannot make credentials: {0}")]
    Credentials(String),
    /// A program that should be running is not.
    #[error("{program} {outcome}; its log ends:\n{log}")]
    NotRunning {
        /// The program's name.
        program: String,
        /// What became of it.
        outcome: String,
        /// The last lines that it wrote.
        log: String,
    },
    /// A request got no usable answer.
    #[error("{request} failed: {cause}")]
    Transport {
        /// The method and path.
        request: String,
        /// Why it failed.
        cause: Box<ureq::Error>,
    },
    /// The API server refused a request.
    #[error("{request} was refused with {status}: {message}")]
    Refused {
        /// The method and path.
        request: String,
        /// The HTTP status.
        status: u16,
        /// The server's reason.
        message: String,
    },
    /// An object does not say where it belongs.
    #[error("cannot address the object: {0}")]
    Unaddressable(String),
}

impl Error {
    /// The HTTP status, if the API server refused a request.
    pub fn status(&self) -> Option<u16> {
        if let Self::Refused { status, .. } = self { Some(*status) } else { None }
    }

    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { action: action.into(), cause }
    }

    pub(crate) fn is_port_taken(&self) -> bool {
        matches!(self, Self::NotRunning { log, .. } if log.contains("address already in use"))
    }
}
