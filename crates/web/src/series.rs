//! Counters by a label whose values are not all known at start.

use std::iter::successors;
use std::sync::OnceLock;

/// A short list that only grows, so that neither the loop nor a scrape takes a lock.
#[derive(Debug)]
pub(crate) struct Series<K, V>(OnceLock<Box<(K, V, Self)>>);

impl<K: Clone + PartialEq, V: Default> Series<K, V> {
    /// These labels show from the start, at zero.
    pub(crate) fn new(labels: impl IntoIterator<Item = K>) -> Self {
        let series = Self(OnceLock::new());
        for label in labels {
            series.of(&label);
        }
        series
    }

    /// The value for `label`, which is added if it is new.
    pub(crate) fn of(&self, label: &K) -> &V {
        let (own, value, rest) =
            &**self.0.get_or_init(|| Box::new((label.clone(), V::default(), Self(OnceLock::new()))));
        if own == label { value } else { rest.of(label) }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        successors(self.0.get(), |link| link.2.0.get()).map(|link| (&link.0, &link.1))
    }
}
