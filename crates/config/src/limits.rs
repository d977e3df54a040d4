//! How much a configuration may hold. Each bound is far above real use, and keeps a reload quick and small.

use std::cell::Cell;

pub(crate) const LARGEST_FILE: usize = 16 << 20;
/// Lists and tables within each other, the outermost included.
pub(crate) const DEEPEST: usize = 64;
pub(crate) const MOST_PARTITIONS: usize = 1000;
pub(crate) const MOST_PROFILES: usize = 100;
pub(crate) const MOST_EXTENDERS: usize = 100;
/// Of errors, and of warnings, only so many are shown.
pub(crate) const MOST_DIAGNOSTICS: usize = 200;

const MOST_VALUES: usize = 1_000_000;
const MOST_COPIED_BYTES: usize = 16 << 20;

/// A bound that a text is past.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Excess {
    #[error("lists and tables are nested more than {DEEPEST} deep here; flatten them")]
    Depth,
    #[error(
        "the configuration has more than {MOST_VALUES} values by here, where an anchor or alias counts as a copy \
         of what it names; shorten it"
    )]
    Values,
    #[error("anchors and aliases stand for more than {} MiB of text by here; use fewer", MOST_COPIED_BYTES >> 20)]
    Copies,
}

/// What all the files have used so far. Aliases of aliases let a few lines stand for billions of values, and a
/// ConfigMap may hold any number of such texts.
#[derive(Debug, Default)]
pub(crate) struct Budget {
    values: Cell<usize>,
    copied_bytes: Cell<usize>,
}

impl Budget {
    pub(crate) fn spend(&self, values: usize, copied_bytes: usize) -> Result<(), Excess> {
        self.values.update(|spent| spent + values);
        self.copied_bytes.update(|spent| spent + copied_bytes);
        match (self.values.get(), self.copied_bytes.get()) {
            (values, _) if values > MOST_VALUES => Err(Excess::Values),
            (_, bytes) if bytes > MOST_COPIED_BYTES => Err(Excess::Copies),
            _ => Ok(()),
        }
    }
}
