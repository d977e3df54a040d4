//! The same requests under other verbs. Volcano's role has `update` where kube-scheduler's has `patch`, `list` without
//! `get`, and events in the core group only.

use serde_json::{Map, Value, json};

use super::{EVENTS_API, Request, Verb};

/// The lists that the strategic patches here change, and the field that identifies an item. With none, the whole
/// item does.
const MERGED_LISTS: [(&str, Option<&str>); 4] = [
    ("conditions", Some("type")),
    ("finalizers", None),
    ("reservedFor", Some("uid")),
    ("schedulingGates", Some("name")),
];

/// The parts of the path of one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target<'a> {
    /// Such as `/api/v1` or `/apis/apps/v1`.
    api: &'a str,
    /// The path up to and including the resource.
    collection: &'a str,
    resource: &'a str,
    name: &'a str,
    subresource: &'a str,
}

impl<'a> Target<'a> {
    /// `None` for a path that names no single object.
    pub fn of(path: &'a str) -> Option<Self> {
        let version_end = path.match_indices('/').nth(if path.starts_with("/api/") { 2 } else { 3 })?.0;
        let (api, scoped) = (&path[..version_end], &path[version_end + 1..]);
        let local = match scoped.strip_prefix("namespaces/") {
            Some(rest) => rest.split_once('/')?.1,
            None => scoped,
        };
        let (resource, object) = local.split_once('/')?;
        let (name, subresource) = object.split_once('/').unwrap_or((object, ""));
        Some(Self { api, collection: &path[..path.len() - object.len() - 1], resource, name, subresource })
    }

    /// Equal for all paths that one rule of a cluster's role covers.
    pub fn rule(&self) -> String {
        format!("{}/{}/{}", self.api, self.resource, self.subresource)
    }

    /// The path of the object itself, without any subresource.
    pub fn object_path(&self) -> String {
        format!("{}/{}", self.collection, self.name)
    }

    /// The path of a list that has the object and no other.
    pub fn list_path(&self) -> String {
        format!("{}?fieldSelector=metadata.name%3D{}", self.collection, self.name)
    }
}

impl Request {
    /// The update that does to `object` what this patch would. A UID or version that the patch names replaces the
    /// object's, so the server holds the update to the same conditions.
    pub fn as_update_of(&self, mut object: Value) -> serde_json::Result<Self> {
        merge(&mut object, serde_json::from_str(&self.body)?, self.verb == Verb::Patch);
        Ok(Self::new(Verb::Update, self.path.clone(), &object))
    }

    /// Whether it holds only at one version of its object.
    pub fn names_version(&self) -> bool {
        serde_json::from_str::<Value>(&self.body)
            .is_ok_and(|body| body["metadata"]["resourceVersion"].is_string())
    }

    /// Whether it records an [event](super::event).
    pub fn is_event(&self) -> bool {
        self.path.starts_with(EVENTS_API)
    }

    /// This event in the core group, which stores the same object under older names.
    pub fn as_core_event(&self) -> serde_json::Result<Self> {
        let mut event: Map<String, Value> = serde_json::from_str(&self.body)?;
        for (new, old) in [
            ("regarding", "involvedObject"),
            ("note", "message"),
            ("reportingController", "reportingComponent"),
        ] {
            let value = event.remove(new).unwrap_or_default();
            event.insert(old.to_owned(), value);
        }
        event.insert("apiVersion".to_owned(), "v1".into());
        Ok(Self::new(self.verb, self.path.replacen(EVENTS_API, "/api/v1", 1), &event.into()))
    }
}

fn merge(value: &mut Value, patch: Value, is_strategic: bool) {
    let Value::Object(changes) = patch else { return *value = patch };
    let mut fields = if let Value::Object(fields) = value.take() { fields } else { Map::new() };
    for (key, change) in changes {
        if let Some(list) = key.strip_prefix("$deleteFromPrimitiveList/").filter(|_| is_strategic) {
            if let (Some(Value::Array(items)), Value::Array(removed)) = (fields.get_mut(list), change) {
                items.retain(|item| !removed.contains(item));
            }
            continue;
        }
        let list = MERGED_LISTS.iter().find(|(name, _)| is_strategic && *name == key);
        match (change, list) {
            (Value::Null, _) => _ = fields.remove(&key),
            (Value::Array(changes), Some((_, identity))) => {
                merge_items(fields.entry(key).or_insert(Value::Null), changes, *identity);
            }
            (change, _) => merge(fields.entry(key).or_insert(Value::Null), change, is_strategic),
        }
    }
    *value = fields.into();
}

fn merge_items(list: &mut Value, changes: Vec<Value>, identity: Option<&str>) {
    let mut items = if let Value::Array(items) = list.take() { items } else { Vec::new() };
    for change in changes {
        let is_same = |item: &Value| identity.map_or(*item == change, |field| item[field] == change[field]);
        if change["$patch"] == json!("delete") {
            items.retain(|item| !is_same(item));
        } else if let Some(index) = items.iter().position(is_same) {
            merge(&mut items[index], change, true);
        } else {
            items.push(change);
        }
    }
    *list = items.into();
}

#[cfg(test)]
mod tests {
    use bayplan_framework::model::{Pod, PodSpec};

    use super::super::volcano::{QUEUE_GATE, gate_removal};
    use super::super::{Waiting, waiting};
    use super::*;

    fn pod() -> Pod {
        Pod::new("meant", "team", "p", PodSpec::default().into())
    }

    fn updated(patch: &Request, object: Value) -> Value {
        serde_json::from_str(&patch.as_update_of(object).unwrap().body).unwrap()
    }

    #[test]
    fn a_path_gives_its_object_and_its_list() {
        let status = Target::of("/api/v1/namespaces/pods/pods/status/status").unwrap();
        assert_eq!(status.object_path(), "/api/v1/namespaces/pods/pods/status");
        assert_eq!(status.rule(), "/api/v1/pods/status");
        let queue = Target::of("/apis/scheduling.volcano.sh/v1beta1/queues/q").unwrap();
        assert_eq!(
            queue.list_path(),
            "/apis/scheduling.volcano.sh/v1beta1/queues?fieldSelector=metadata.name%3Dq"
        );
        assert_eq!(Target::of("/api/v1/namespaces/team/configmaps"), None);
    }

    #[test]
    fn an_update_keeps_the_patchs_conditions_and_all_that_it_does_not_change() {
        let status = Waiting { reason: "new".into(), message: "m".into(), nominated_node: None };
        let conditions = json!([
            {"type": "Other", "status": "True"},
            {"type": "PodScheduled", "reason": "old", "lastTransitionTime": "then"},
        ]);
        let namesake = json!({
            "metadata": {"uid": "later", "resourceVersion": "9", "labels": {"a": "b"}},
            "status": {"conditions": conditions, "nominatedNodeName": "n"},
        });
        let update = updated(&waiting(&pod(), "7", &status, None), namesake);
        assert_eq!(update["metadata"], json!({"uid": "meant", "resourceVersion": "7", "labels": {"a": "b"}}));
        let scheduled = json!({
            "type": "PodScheduled", "status": "False", "reason": "new", "message": "m",
            "observedGeneration": 0, "lastTransitionTime": "then",
        });
        assert_eq!(update["status"], json!({"conditions": [conditions[0], scheduled]}));
    }

    #[test]
    fn a_strategic_patch_removes_one_finalizer_and_leaves_the_others() {
        let removal = json!({"$deleteFromPrimitiveList/finalizers": ["a"]});
        let patch = Request::new(Verb::Patch, String::new(), &removal);
        assert_eq!(updated(&patch, json!({"finalizers": ["a", "b"]})), json!({"finalizers": ["b"]}));
        assert_eq!(updated(&patch, json!({})), json!({}));
    }

    #[test]
    fn only_a_strategic_patch_merges_lists() {
        let gated = json!({"spec": {"schedulingGates": [{"name": QUEUE_GATE}, {"name": "other"}]}});
        assert_eq!(
            updated(&gate_removal(&pod()), gated)["spec"]["schedulingGates"],
            json!([{"name": "other"}])
        );
        for (verb, expected) in [(Verb::Patch, json!(["a", "b", "c"])), (Verb::Merge, json!(["b", "c"]))] {
            let patch = Request::new(verb, String::new(), &json!({"finalizers": ["b", "c"]}));
            assert_eq!(updated(&patch, json!({"finalizers": ["a", "b"]}))["finalizers"], expected);
        }
    }
}
