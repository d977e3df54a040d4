//! An object as the server sent it, in a form that decodes even if a field of its JSON is wrong.

use bayplan_kubernetes::wire::tree::{self, Step};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::kind::{Kind, Object};

/// kube's own `DeserializeGuard` builds and clones a tree for every object; this only scans the text.
pub(super) struct Served {
    /// All of it that can be decoded.
    pub(super) object: Box<dyn Object>,
    /// The first field that cannot, and why.
    pub(super) flaw: Option<String>,
    /// `None` if it came as protobuf.
    pub(super) json: Option<Box<RawValue>>,
    /// Its length as it was sent.
    pub(super) bytes: usize,
}

impl Served {
    pub(super) fn from_protobuf(kind: &dyn Kind, message: &[u8]) -> Result<Self, String> {
        Ok(Self { object: kind.decode_protobuf(message)?, flaw: None, json: None, bytes: message.len() })
    }

    pub(super) fn from_json(kind: &dyn Kind, json: Box<RawValue>) -> serde_json::Result<Self> {
        let (object, flaw) = match kind.decode_json(json.get()) {
            Ok(object) => (object, None),
            Err(error) => salvage(kind, &json, &error).ok_or(error)?,
        };
        Ok(Self { object, flaw, bytes: json.get().len(), json: Some(json) })
    }
}

/// Decodes `json` without the fields that are of the wrong type, and names the first of them.
fn salvage(
    kind: &dyn Kind,
    json: &RawValue,
    error: &serde_json::Error,
) -> Option<(Box<dyn Object>, Option<String>)> {
    /// What is left of an object that is nested too deeply for a tree. A watch cannot go on without its version.
    #[derive(Default, Deserialize)]
    struct Head {
        metadata: Map<String, Value>,
    }
    let head = |_| json!({"metadata": serde_json::from_str::<Head>(json.get()).unwrap_or_default().metadata});
    let mut tree = serde_json::from_str(json.get()).unwrap_or_else(head);
    let mut flaw = None;
    loop {
        match tree::read(&tree, None, |tree| kind.decode_tree(tree)) {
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
    use bayplan_kubernetes::{Convert, wire};

    use super::*;
    use crate::watch::kind::BuiltIn;

    fn served<T: Convert>(json: &str) -> Served {
        Served::from_json(&BuiltIn::<T>(|_, _| None), serde_json::from_str(json).unwrap()).unwrap()
    }

    #[test]
    fn an_object_that_cannot_be_decoded_still_has_its_identity_and_version() {
        let pod = served::<wire::Pod>(r#"{"metadata":{"uid":"u","labels":7,"resourceVersion":"7"}}"#);
        assert!(pod.flaw.as_ref().unwrap().starts_with("metadata.labels: "));
        assert_eq!((pod.object.meta().uid.as_str(), pod.object.meta().resource_version.as_str()), ("u", "7"));
    }

    #[test]
    fn so_has_one_that_is_nested_too_deeply() {
        let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
        let spec = format!(r#"{{"devices":{{"config":[{{"opaque":{deep}}}]}}}}"#);
        let text = format!(r#"{{"spec":{spec},"metadata":{{"name":"c","resourceVersion":"7"}}}}"#);
        let claim = served::<wire::ResourceClaim>(&text);
        assert!(claim.flaw.as_ref().unwrap().contains("recursion limit"));
        assert_eq!(
            (claim.object.meta().name.as_str(), claim.object.meta().resource_version.as_str()),
            ("c", "7")
        );
    }
}
