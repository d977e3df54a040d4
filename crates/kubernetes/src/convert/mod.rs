//! Wire objects to events.

mod affinity;
mod claims;
mod device_claims;
mod devices;
mod findings;
mod gang;
mod hyper_node;
mod key;
mod known_keys;
mod lifetime;
mod namespace;
mod node;
mod objects;
mod pod;
mod priority;
mod selector;
mod shared_devices;
mod size;
mod storage;
mod submission;
mod unsupported;
mod volcano;

use bayplan_framework::internal::{Interner, Source, source_of};
use bayplan_framework::model::{AnyExtractor, ExtractError, Extracted, LabelSelector, Labels, Name};
use bayplan_framework::plugin::Needs;
use bayplan_scheduler::Event;
use serde_json::Value;

pub use self::findings::InvalidField;
use self::findings::{Field, Findings};
use self::gang::Specs;
use self::key::Key;
pub use self::known_keys::{KNOWN_KEYS, reads_annotation};
pub(crate) use self::lifetime::do_evictions_count;
use crate::devices::Selectors;
use crate::wire::{self, Meta, Resource, Text, TextMap};

/// Turns Kubernetes objects into events, from any number of threads. Equal parts come out shared.
#[derive(Debug)]
pub struct Converter {
    interner: Interner,
    specs: Specs,
    selectors: Selectors,
    pod_extractors: Vec<AnyExtractor>,
    node_extractors: Vec<AnyExtractor>,
}

/// An event, and what was wrong with the object that it was made from.
#[derive(Debug)]
#[non_exhaustive]
pub struct Converted {
    /// The event, made from all that could be read.
    pub event: Event,
    /// The fields that the API server would have refused, and the annotations that could not be read.
    pub invalid: Vec<InvalidField>,
    /// What plugins' extractors could not read.
    pub unread: Vec<ExtractError>,
}

/// A kind of object that a [`Converter`] knows.
pub trait Convert: Resource + sealed::Convert {}

impl<T: Resource + sealed::Convert> Convert for T {}

mod sealed {
    use super::{AnyExtractor, Conversion, Converter, Event, Meta};

    pub trait Convert {
        fn event(&self, conversion: &mut Conversion<'_>) -> Event;

        fn removal(meta: &Meta) -> Event;

        fn extractors(_: &Converter) -> &[AnyExtractor] {
            &[]
        }
    }
}

impl Converter {
    /// A converter that runs the extractors in `needs`.
    pub fn new(needs: &Needs) -> Self {
        Self {
            interner: Interner::default(),
            specs: Specs::default(),
            selectors: Selectors::default(),
            pod_extractors: needs.pod_extractors.clone(),
            node_extractors: needs.node_extractors.clone(),
        }
    }

    /// Whether a plugin reads a field of `T` that only the whole JSON has. If so, pass that to
    /// [`convert`](Self::convert).
    pub fn needs_raw<T: Convert>(&self) -> bool {
        T::extractors(self).iter().any(|extractor| matches!(source_of(extractor), Source::Field(_)))
    }

    /// The event for an object that was added or changed. `raw` is the same object as JSON, where it
    /// is [needed](Self::needs_raw). A finished pod gives [`Event::PodGone`] or, if it is in a gang and
    /// is not being deleted, [`Event::MemberEnded`]. One that its node would not admit gives [`Event::PodRejected`].
    pub fn convert<T: Convert>(&self, object: &T, raw: Option<&Value>) -> Converted {
        let mut conversion = self.conversion(T::extractors(self), raw);
        let event = object.event(&mut conversion);
        let Findings { invalid, unread, .. } = conversion.findings;
        Converted { event, invalid, unread }
    }

    /// The event for the removal of the `T` that had this name, namespace and UID.
    pub fn removal<T: Convert>(meta: &Meta) -> Event {
        T::removal(meta)
    }

    /// The shared form of a set of labels.
    pub fn labels(&self, labels: &TextMap) -> Labels {
        self.interner.labels(labels.iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }

    /// Reads an object's `spec.selector`. A missing one matches nothing.
    pub fn selector(&self, selector: Option<&wire::LabelSelector>) -> Result<LabelSelector, InvalidField> {
        let mut conversion = self.conversion(&[], None);
        let selector = conversion.selector(selector, Field::Root("spec.selector"));
        conversion.findings.invalid.into_iter().next().map_or(Ok(selector), Err)
    }

    fn conversion<'a>(&'a self, extractors: &'a [AnyExtractor], raw: Option<&'a Value>) -> Conversion<'a> {
        Conversion { converter: self, extractors, raw, findings: Findings::default() }
    }
}

/// The conversion of one object.
#[derive(Debug)]
pub struct Conversion<'a> {
    converter: &'a Converter,
    extractors: &'a [AnyExtractor],
    raw: Option<&'a Value>,
    findings: Findings,
}

impl Conversion<'_> {
    fn name(&self, text: &str) -> Name {
        self.converter.interner.name(text)
    }

    fn name_unless_empty(&self, text: &str) -> Option<Name> {
        (!text.is_empty()).then(|| self.name(text))
    }

    fn names(&self, texts: &[Text]) -> Vec<Name> {
        texts.iter().map(|text| self.name(text)).collect()
    }

    /// Whether an enabled plugin reads `key`, and so answers for it.
    fn is_extracted(&self, key: Key) -> bool {
        self.extractors.iter().any(|extractor| match (source_of(extractor), key) {
            (Source::Label(read), Key::Label(name)) | (Source::Annotation(read), Key::Annotation(name)) => {
                *read == name
            }
            _ => false,
        })
    }

    fn extract(&mut self, meta: &Meta) -> Extracted {
        let mut extracted = Extracted::default();
        for extractor in self.extractors {
            let mut read = |found: &Value| extractor.read(found, &mut extracted);
            let text = |map: &TextMap, key: &str| map.get(&key).map(|text| Value::from(text.as_str()));
            let result = match source_of(extractor) {
                Source::Label(key) => text(&meta.labels, key).as_ref().map(read),
                Source::Annotation(key) => text(&meta.annotations, key).as_ref().map(read),
                Source::Field(pointer) => self
                    .raw
                    .and_then(|raw| raw.pointer(pointer))
                    .filter(|found| !found.is_null())
                    .map(&mut read),
            };
            if let Some(Err(error)) = result {
                self.findings.block(|| format!("{error}; correct or remove it"));
                self.findings.unread.push(error);
            }
        }
        extracted
    }
}
