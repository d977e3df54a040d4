use std::cell::RefCell;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// A spot in a configuration file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Place {
    /// The file.
    pub file: Arc<Path>,
    /// The line, from 1; `None` for the whole file.
    pub line: Option<usize>,
    /// The way to the key, as in `profiles[0].schedulerName`; empty if no key is to blame.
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
pub struct ConfigError(pub Vec<Diagnostic>);

/// Collects diagnostics, so that reading goes on past a mistake.
#[derive(Debug, Default)]
pub(crate) struct Log {
    errors: RefCell<Vec<Diagnostic>>,
    warnings: RefCell<Vec<Diagnostic>>,
}

impl Log {
    pub(crate) fn error(&self, place: Place, message: impl fmt::Display) {
        self.errors.borrow_mut().push(Diagnostic { place, message: message.to_string() });
    }

    pub(crate) fn warn(&self, place: Place, message: impl fmt::Display) {
        self.warnings.borrow_mut().push(Diagnostic { place, message: message.to_string() });
    }

    pub(crate) fn error_count(&self) -> usize {
        self.errors.borrow().len()
    }

    /// The warnings, unless there were errors.
    pub(crate) fn finish(self) -> Result<Vec<Diagnostic>, ConfigError> {
        let [errors, warnings] = [self.errors, self.warnings].map(|list| {
            let mut list = list.into_inner();
            list.sort();
            list.dedup();
            list
        });
        if errors.is_empty() { Ok(warnings) } else { Err(ConfigError(errors)) }
    }
}

/// The one of `valid` that `name` is most likely a slip for.
pub(crate) fn nearest<'a>(name: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let name = letters(name);
    let likeness = valid.into_iter().map(|own| (strsim::jaro_winkler(&letters(own), &name), own));
    likeness.filter(|(likeness, _)| *likeness > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, own)| own)
}

/// What to write in place of `name`.
pub(crate) fn suggestion(name: &str, valid: &[&str]) -> String {
    match nearest(name, valid.iter().copied()) {
        Some(nearest) => format!("did you mean {nearest}?"),
        None if valid.is_empty() => "remove it".to_owned(),
        None => format!("expected one of {}", valid.join(", ")),
    }
}
