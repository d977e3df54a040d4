//! Why manifests are refused.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use crate::layout::escape_controls;

/// A place in the input.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The file's name.
    pub file: Arc<str>,
    /// The line of a syntax error, else the line on which the object starts. The first is 1.
    pub line: Option<usize>,
}

impl Origin {
    pub(crate) fn at(&self, line: usize) -> Self {
        Self { file: Arc::clone(&self.file), line: Some(line).filter(|line| *line > 0) }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// What is wrong with a manifest.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The file or folder cannot be read.
    #[error("{0}")]
    Io(io::Error),
    /// A folder has no manifests.
    #[error("the folder holds no .yaml, .yml or .json file")]
    EmptyFolder,
    /// One file or stream has too many bytes.
    #[error("it is larger than {} GiB; split it, as by namespace", limit >> 30)]
    #[non_exhaustive]
    TooLarge {
        /// How many it may have.
        limit: u64,
    },
    /// The bytes are not text.
    #[error("{}", bayplan_config::TextError::NotText)]
    Encoding,
    /// The text is not YAML or JSON.
    #[error("{0}")]
    Syntax(String),
    /// The API server would refuse the object.
    #[error("{0}")]
    Invalid(String),
    /// Another object has the same name, or another pod the same UID.
    #[error("is already given at {first}; remove or change one of the two")]
    #[non_exhaustive]
    Duplicate {
        /// Where the other is.
        first: Origin,
    },
    /// The workloads expand to too many pods.
    #[error("{wanted} more pods would pass the {limit} that workloads may expand to; lower the count")]
    #[non_exhaustive]
    TooManyPods {
        /// How many this workload adds.
        wanted: usize,
        /// How many all may add together.
        limit: usize,
    },
}

/// A manifest that cannot be used. It prints as one line, with no control characters.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct ManifestError {
    /// The file and the line.
    pub origin: Origin,
    /// The object, such as `Pod shop/web`.
    pub object: Option<String>,
    /// The path of the field.
    pub field: Option<String>,
    /// What is wrong.
    pub problem: Box<Problem>,
}

impl ManifestError {
    pub(crate) fn new(origin: Origin, problem: Problem) -> Self {
        Self { origin, object: None, field: None, problem: Box::new(problem) }
    }

    pub(crate) fn in_file(path: &Path, problem: Problem) -> Self {
        Self::new(Origin { file: path.to_string_lossy().into(), line: None }, problem)
    }

    pub(crate) fn io(path: &Path, error: io::Error) -> Self {
        Self::in_file(path, Problem::Io(error))
    }
}

impl fmt::Display for ManifestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (origin, problem) = (Some(self.origin.to_string()), Some(self.problem.to_string()));
        let parts: Vec<_> =
            [&origin, &self.object, &self.field, &problem].into_iter().flatten().cloned().collect();
        f.write_str(&escape_controls(&parts.join(": ")))
    }
}

/// What is wrong with a field, before it is known where the object came from.
#[derive(Debug)]
pub(crate) struct Refusal {
    field: String,
    problem: Problem,
}

impl Refusal {
    pub(crate) fn new(field: impl Into<String>, problem: Problem) -> Self {
        Self { field: field.into(), problem }
    }

    pub(crate) fn invalid(field: impl Into<String>, cause: impl Into<String>) -> Self {
        Self::new(field, Problem::Invalid(cause.into()))
    }

    /// The same, seen from the object that holds this one at `parent`.
    pub(crate) fn under(self, parent: &str) -> Self {
        let field =
            if self.field.is_empty() { parent.to_owned() } else { format!("{parent}.{}", self.field) };
        Self { field, ..self }
    }

    pub(crate) fn of(self, object: Option<String>, origin: &Origin) -> ManifestError {
        let field = Some(self.field).filter(|field| !field.is_empty());
        ManifestError { object, field, ..ManifestError::new(origin.clone(), self.problem) }
    }
}

impl From<bayplan_kubernetes::InvalidField> for Refusal {
    fn from(invalid: bayplan_kubernetes::InvalidField) -> Self {
        Self::invalid(invalid.field, invalid.cause)
    }
}
