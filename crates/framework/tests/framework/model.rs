//! Interning, extractors and watches.

use std::ptr;
use std::str::FromStr;

use bayplan_framework::engine::{Engine, Options};
use bayplan_framework::internal::{Interner, Source, decode_watched, source_of};
use bayplan_framework::model::{
    Extracted, Extractor, Labels, Object, ObjectKey, ObjectUpdate, PodSpec, Watch,
};
use bayplan_framework::profile::{Problem, ProfileSpec};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::rig::{Probe, Rig};

fn with_priority(priority: i32) -> PodSpec {
    let mut spec = PodSpec::default();
    spec.priority = priority;
    spec
}

#[test]
fn the_interner_shares_equal_values() {
    let interner = Interner::default();
    let names = ["web", "web", "db"].map(|text| interner.name(text));
    assert!(ptr::eq(names[0].as_str(), names[1].as_str()) && names[2] == "db");

    let first_key = |labels: &Labels| ptr::from_ref(labels.iter().next().unwrap().0);
    let labels = [[("a", "1"), ("b", "2")], [("b", "2"), ("a", "1")]].map(|pairs| interner.labels(pairs));
    assert_eq!(first_key(&labels[0]), first_key(&labels[1]));

    let shapes = [1, 1, 2].map(|priority| interner.shape(with_priority(priority)));
    assert!(ptr::eq::<PodSpec>(&raw const *shapes[0], &raw const *shapes[1]) && shapes[2].priority == 2);
}

#[test]
fn the_interner_gives_back_only_what_nothing_uses() {
    let interner = Interner::default();
    let kept = interner.name("kept");
    for number in 0..20_000 {
        interner.labels([("index", number.to_string().as_str())]);
        interner.shape(with_priority(number));
    }
    assert!(interner.entries() < 6000, "{} of 60,000 are left", interner.entries());
    assert!(ptr::eq(kept.as_str(), interner.name("kept").as_str()));
}

/// Panics when it is read.
#[derive(Debug, PartialEq, Eq, Hash)]
struct PanicsWhenRead;

impl FromStr for PanicsWhenRead {
    type Err = String;

    fn from_str(_: &str) -> Result<Self, String> {
        panic!("boom")
    }
}

impl<'de> Deserialize<'de> for PanicsWhenRead {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        panic!("boom")
    }
}

impl Object for PanicsWhenRead {}

/// Reads `found` as the code that converts pods does, with the declared extractor of `source`.
fn read(source: &Source, found: &Value) -> Result<Extracted, String> {
    let probe = Probe::new().needing(|extensions| {
        extensions.reads_pod(&Extractor::<u8>::label("slots"));
        extensions.reads_pod(&Extractor::<PanicsWhenRead>::annotation("bomb"));
        extensions.reads_pod(&Extractor::<Vec<u16>>::field("/spec/ports"));
    });
    let rig = Rig::new(probe, 0);
    let extractor =
        rig.engine.needs().pod_extractors.iter().find(|extractor| source_of(extractor) == source).unwrap();
    let mut extracted = Extracted::default();
    extractor.read(found, &mut extracted).map_err(|error| error.to_string())?;
    Ok(extracted)
}

#[test]
fn an_extracted_value_is_found_by_its_source_and_type() {
    let extracted = read(&Source::Label("slots".into()), &json!("7")).unwrap();
    assert_eq!(Extractor::<u8>::label("slots").get(&extracted), Some(&7));
    assert_eq!(Extractor::<u16>::label("slots").get(&extracted), None);
    assert_eq!(Extractor::<u8>::annotation("slots").get(&extracted), None);

    let extracted = read(&Source::Field("/spec/ports".into()), &json!([80])).unwrap();
    assert_eq!(Extractor::<Vec<u16>>::field("/spec/ports").get(&extracted), Some(&vec![80]));
}

#[test]
fn an_extractors_error_names_the_place_and_the_cause() {
    let (label, field) = (Source::Label("slots".into()), Source::Field("/spec/ports".into()));
    let cases = [
        (&label, json!("many"), r#"label slots is not valid: "many": invalid digit"#),
        (&label, json!(7), "label slots is not valid: expected text"),
        (&field, json!([-1]), "field /spec/ports is not valid: invalid value: integer `-1`"),
        (
            &Source::Annotation("bomb".into()),
            json!(""),
            "annotation bomb is not valid: the plugin that reads it panicked",
        ),
    ];
    for (source, found, start) in cases {
        let message = read(source, &found).unwrap_err();
        assert!(message.starts_with(start), "{message}");
    }
}

#[derive(Debug, PartialEq, Deserialize)]
struct Ticket {
    seats: Vec<u8>,
}

impl Object for Ticket {}

#[test]
fn a_watch_decodes_an_object_or_names_the_field_at_fault() {
    let (watch, key) = (Watch::new::<Ticket>("example.com/v1", "Ticket"), ObjectKey::new("default", "a"));
    assert_eq!(
        decode_watched(&watch, key.clone(), &json!({"kind": "Ticket", "seats": [1]})),
        Ok(ObjectUpdate::set(key.clone(), Ticket { seats: vec![1] }))
    );
    let message = decode_watched(&watch, key.clone(), &json!({"seats": [1, "two"]})).unwrap_err();
    assert!(message.starts_with(r#"seats[1]: invalid type: string "two""#), "{message}");
    assert_eq!(
        decode_watched(&Watch::new::<PanicsWhenRead>("example.com/v1", "Bomb"), key, &json!({})).unwrap_err(),
        "the plugin that reads it panicked"
    );
}

#[test]
fn two_resources_cannot_be_stored_as_one_type() {
    let probe = Probe::new().needing(|extensions| {
        extensions.watches(Watch::new::<Ticket>("example.com/v1", "Ticket"));
        extensions.watches(Watch::new::<Ticket>("example.com/v1", "ClusterTicket"));
    });
    let errors = Engine::new(&probe.registry(), &[ProfileSpec::new("p")], Options::default()).unwrap_err();
    assert_eq!(errors.0[0].problem, Problem::WatchTypeTaken);
}

#[test]
fn two_rejections_together_are_as_grave_as_the_graver() {
    use bayplan_framework::plugin::{Code, Status};

    let rising = [Code::Unschedulable, Code::Pending, Code::Unresolvable, Code::Error];
    for pair in rising.windows(2) {
        let [mild, grave] = [pair[0], pair[1]].map(|code| Status::new(code, "no"));
        assert_eq!([mild.clone().and(grave.clone()).code(), grave.and(mild).code()], [pair[1]; 2]);
    }
}
