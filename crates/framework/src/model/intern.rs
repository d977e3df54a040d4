use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use dashmap::DashSet;

use super::pod::HashedSpec;
use super::{Labels, Name, PodSpec, Shape};

/// Makes equal names, label sets and shapes share one allocation, from any number of threads.
///
/// Interning saves memory and makes comparisons cheap; no result depends on it. What nothing else
/// refers to any more is given back as the tables grow.
#[derive(Debug, Default)]
pub struct Interner {
    names: Table<str>,
    labels: Table<[(Name, Name)]>,
    shapes: Table<HashedSpec>,
}

impl Interner {
    /// The shared copy of `text`.
    pub fn name(&self, text: &str) -> Name {
        self.names.intern(text, || text.into()).into()
    }

    /// The shared copy of a set of labels.
    pub fn labels<'a>(&self, labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Labels {
        let Labels(pairs) =
            labels.into_iter().map(|(key, value)| (self.name(key), self.name(value))).collect();
        Labels(self.labels.intern(&pairs, || pairs.clone()))
    }

    /// The shared copy of `spec`.
    pub fn shape(&self, spec: PodSpec) -> Shape {
        let Shape(hashed) = spec.into();
        Shape(self.shapes.intern(&hashed, || hashed.clone()))
    }

    /// How many values the tables hold, dead ones not yet given back included.
    pub fn entries(&self) -> usize {
        self.names.values.len() + self.labels.values.len() + self.shapes.values.len()
    }
}

#[derive(Debug)]
struct Table<T: Eq + Hash + ?Sized> {
    values: DashSet<Arc<T>, foldhash::quality::RandomState>,
    inserts_until_sweep: AtomicUsize,
}

/// Keeps a small table from being swept every few inserts.
const MIN_INSERTS_BETWEEN_SWEEPS: usize = 1024;

impl<T: Eq + Hash + ?Sized> Default for Table<T> {
    fn default() -> Self {
        Self { values: DashSet::default(), inserts_until_sweep: MIN_INSERTS_BETWEEN_SWEEPS.into() }
    }
}

impl<T: Eq + Hash + ?Sized> Table<T> {
    fn intern(&self, value: &T, create: impl FnOnce() -> Arc<T>) -> Arc<T> {
        let known = self.values.get(value).map(|known| Arc::clone(&known));
        known.unwrap_or_else(|| {
            let created = create();
            self.values.insert(Arc::clone(&created));
            // Sweeping each time the table doubles keeps the cost per insert constant.
            if self.inserts_until_sweep.fetch_sub(1, Relaxed) == 1 {
                self.values.retain(|value| Arc::strong_count(value) > 1);
                self.inserts_until_sweep.store(self.values.len().max(MIN_INSERTS_BETWEEN_SWEEPS), Relaxed);
            }
            created
        })
    }
}
