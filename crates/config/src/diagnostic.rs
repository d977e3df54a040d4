use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::limits::MOST_DIAGNOSTICS;

/// A name that is less alike than this, by Jaro-Winkler similarity, would be a misleading suggestion.
const LEAST_LIKENESS: f64 = 0.75;
/// Short names are close to one another by chance, so a typo may have one edit for each so many letters.
const LETTERS_PER_EDIT: usize = 3;

/// A spot in a configuration file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Place {
    /// The file.
    pub file: Arc<Path>,
    /// The line, from 1; `None` for the whole file.
    pub line: Option<usize>,
    /// The key's path, as in `profiles[0].schedulerName`; empty if no key is to blame.
    pub key: String,
}

impl Place {
    pub(crate) fn new(file: &Arc<Path>, line: Option<usize>) -> Self {
        Self { file: Arc::clone(file), line, key: String::new() }
    }
}

/// Shows `file:line`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))
    }
}

/// One error or warning. It shows as `file:line: key: message`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Where.
    pub place: Place,
    /// What is the matter, and the way out.
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place.key.as_str() {
            "" => write!(f, "{}: {}", self.place, self.message),
            key => write!(f, "{}: {key}: {}", self.place, self.message),
        }
    }
}

/// Everything that is wrong with a configuration, by file and line, one to a line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
pub struct ConfigError(pub(crate) Vec<Diagnostic>);

impl ConfigError {
    /// Each mistake. Past 200, the last says that there are more.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }
}

/// What becomes of a mistake that some systems accept in their files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tolerance {
    Refuse,
    Warn,
}

/// Collects diagnostics, so that reading goes on past a mistake.
#[derive(Debug, Default)]
pub(crate) struct Log {
    errors: RefCell<Earliest>,
    warnings: RefCell<Earliest>,
}

impl Log {
    pub(crate) fn error(&self, place: Place, message: impl fmt::Display) {
        self.errors.borrow_mut().add(Diagnostic { place, message: message.to_string() });
    }

    pub(crate) fn warn(&self, place: Place, message: impl fmt::Display) {
        self.warnings.borrow_mut().add(Diagnostic { place, message: message.to_string() });
    }

    /// How many errors were logged, repeats included.
    pub(crate) fn error_count(&self) -> usize {
        self.errors.borrow().added
    }

    /// Whether there are more errors than will be shown.
    pub(crate) fn is_full(&self) -> bool {
        self.errors.borrow().kept.len() > MOST_DIAGNOSTICS
    }

    /// The warnings, unless there were errors.
    pub(crate) fn finish(self) -> Result<Vec<Diagnostic>, ConfigError> {
        match self.errors.into_inner().list("mistakes") {
            errors if errors.is_empty() => Ok(self.warnings.into_inner().list("warnings")),
            errors => Err(ConfigError(errors)),
        }
    }
}

/// The diagnostics that come first in the files, and one more to show where the others start.
#[derive(Debug, Default)]
struct Earliest {
    kept: BTreeSet<Diagnostic>,
    added: usize,
}

impl Earliest {
    fn add(&mut self, diagnostic: Diagnostic) {
        self.added += 1;
        self.kept.insert(diagnostic);
        if self.kept.len() > MOST_DIAGNOSTICS + 1 {
            self.kept.pop_last();
        }
    }

    fn list(self, noun: &str) -> Vec<Diagnostic> {
        let mut list = Vec::from_iter(self.kept);
        if let Some(next) = list.get_mut(MOST_DIAGNOSTICS) {
            next.place.key.clear();
            next.message = format!("there are more {noun}; only {MOST_DIAGNOSTICS} are shown");
        }
        list
    }
}

/// A name without its case and separators.
fn letters(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

/// `; did you mean X?`, or nothing. For names of which many more exist than are `known`, so that only a close match is
/// likely to be a typo.
pub(crate) fn typo_hint<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_EDITS: usize = 2;
    let name = letters(name);
    let edits = known.into_iter().map(|known| (strsim::osa_distance(&letters(known), &name), known));
    let typo = edits.min().filter(|(edits, known)| *edits <= MOST_EDITS.min(known.len() / LETTERS_PER_EDIT));
    typo.map(|(_, known)| format!("; did you mean {known}?")).unwrap_or_default()
}

/// The one of `valid` that `name` is most likely a typo for.
pub(crate) fn nearest<'a>(name: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = letters(name);
    let likeness = valid.into_iter().map(|known| (strsim::jaro_winkler(&letters(known), &name), known));
    likeness
        .filter(|(likeness, _)| *likeness > LEAST_LIKENESS)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known)
}

/// What to write in place of `name`.
pub(crate) fn suggestion(name: &str, valid: &[&str]) -> String {
    match nearest(name, valid.iter().copied()) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None if valid.is_empty() => "remove it".to_owned(),
        None => format!("expected one of {}", valid.join(", ")),
    }
}
