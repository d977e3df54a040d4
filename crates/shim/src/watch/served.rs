//! An object as the server sent it, in a form that decodes even if a field of its JSON is wrong.

use bayplan_kubernetes::wire::protobuf::{Damage, Decoder};
use bayplan_kubernetes::wire::{self, Meta};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use wire::tree::{FromTree, Step, Tree};

/// A slim form of an object.
pub(super) trait Slim:
    DeserializeOwned + FromTree + Clone + std::fmt::Debug + Send + Sync + 'static
{
    fn meta(&self) -> &Meta;
}

impl<T: wire::Resource> Slim for T {
    fn meta(&self) -> &Meta {
        wire::Resource::meta(self)
    }
}

/// An object of any kind, cut down to its metadata.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Bare {
    #[serde(default)]
    metadata: Meta,
}

impl FromTree for Bare {
    fn from_tree(tree: Tree<'_, '_>) -> serde_json::Result<Self> {
        Self::deserialize(tree)
    }
}

impl Slim for Bare {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// kube's own `DeserializeGuard` builds and clones a tree for every object; this only scans the text.
#[derive(Clone, Debug)]
pub(super) struct Served<T> {
    /// All of it that can be decoded.
    pub(super) object: T,
    /// The first field that cannot, and why.
    pub(super) flaw: Option<String>,
    /// `None` if it came as protobuf.
    pub(super) json: Option<Box<RawValue>>,
    /// Its length as it was sent.
    pub(super) bytes: usize,
}

impl<T> Served<T> {
    pub(super) fn from_protobuf(message: &[u8], decoder: Decoder<T>) -> Result<Self, Damage> {
        Ok(Self { object: decoder(message)?, flaw: None, json: None, bytes: message.len() })
    }
}

impl<'de, T: Slim> Deserialize<'de> for Served<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let (object, flaw): (T, _) = match serde_json::from_str(json.get()) {
            Ok(object) => (object, None),
            Err(error) => salvage(&json, &error).ok_or_else(|| D::Error::custom(error))?,
        };
        Ok(Self { object, flaw, bytes: json.get().len(), json: Some(json) })
    }
}

/// Decodes `json` without the fields that are of the wrong type, and names the first of them.
fn salvage<T: Slim>(json: &RawValue, error: &serde_json::Error) -> Option<(T, Option<String>)> {
    /// What is left of an object that is nested too deeply for a tree. A watch cannot go on without its version.
    #[derive(Default, Deserialize)]
    struct Head {
        metadata: Map<String, Value>,
    }
    let head = |_| json!({"metadata": serde_json::from_str::<Head>(json.get()).unwrap_or_default().metadata});
    let mut tree = serde_json::from_str(json.get()).unwrap_or_else(head);
    let mut flaw = None;
    loop {
        match wire::tree::read(&tree, None, T::from_tree) {
            Ok(object) => return Some((object, flaw.or_else(|| Some(error.to_string())))),
            Err(error) => {
                remove(&mut tree, &error.path)?;
                flaw.get_or_insert_with(|| error.to_string());
            }
        }
    }
}

fn remove(tree: &mut Value, path: &[Step]) -> Option<Value> {
    let mut way = path.iter();
    let last = way.next_back()?;
    let holder = way.try_fold(tree, |value, step| match step {
        Step::Index(index) => value.get_mut(index),
        Step::Key(key) => value.get_mut(key),
    })?;
    match (holder, last) {
        (Value::Array(items), Step::Index(index)) => (*index < items.len()).then(|| items.remove(*index)),
        (Value::Object(fields), Step::Key(key)) => fields.remove(key),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use kube::api::WatchEvent;

    use super::*;

    #[test]
    fn an_object_that_cannot_be_decoded_still_has_its_identity_and_version() {
        let line = r#"{"type":"ADDED","object":{"metadata":{"uid":"u","labels":7,"resourceVersion":"7"}}}"#;
        let WatchEvent::<Served<wire::Pod>>::Added(pod) = serde_json::from_str(line).unwrap() else {
            panic!()
        };
        assert!(pod.flaw.as_ref().unwrap().starts_with("metadata.labels: "));
        assert_eq!((pod.object.meta().uid.as_str(), pod.object.meta().resource_version.as_str()), ("u", "7"));
    }

    #[test]
    fn so_has_one_that_is_nested_too_deeply() {
        let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
        let spec = format!(r#"{{"devices":{{"config":[{{"opaque":{deep}}}]}}}}"#);
        let text = format!(r#"{{"spec":{spec},"metadata":{{"name":"c","resourceVersion":"7"}}}}"#);
        let claim: Served<wire::ResourceClaim> = serde_json::from_str(&text).unwrap();
        assert!(claim.flaw.as_ref().unwrap().contains("recursion limit"));
        assert_eq!(
            (claim.object.meta().name.as_str(), claim.object.meta().resource_version.as_str()),
            ("c", "7")
        );
    }
}
