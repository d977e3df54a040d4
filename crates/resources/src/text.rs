//! The text of a resource's name. The first few that a process meets are interned, since every sum compares and copies them.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

/// A cluster has a handful of extended resources. The bounds keep odd input from taking memory for good.
const MOST_INTERNED: usize = 64;
const LONGEST_INTERNED: usize = 512;

static INTERNED: [OnceLock<String>; MOST_INTERNED] = [const { OnceLock::new() }; MOST_INTERNED];

/// One text is always in the same variant, because a slot of the table never changes once it is filled.
#[derive(Clone)]
pub(crate) enum Text {
    Interned(&'static String),
    Shared(Arc<String>),
}

impl Text {
    pub(crate) fn new(text: &str) -> Self {
        let slots = INTERNED.iter().take_while(|_| text.len() <= LONGEST_INTERNED);
        let interned = slots.map(|slot| slot.get_or_init(|| text.to_owned())).find(|known| *known == text);
        interned.map_or_else(|| Self::Shared(Arc::new(text.to_owned())), Self::Interned)
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Interned(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl PartialEq for Text {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Interned(one), Self::Interned(other)) => std::ptr::eq(*one, *other),
            (Self::Shared(one), Self::Shared(other)) => one == other,
            _ => false,
        }
    }
}

impl Eq for Text {}

impl Ord for Text {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { str::cmp(self, other) }
    }
}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        str::hash(self, state);
    }
}
