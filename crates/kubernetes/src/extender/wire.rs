//! The JSON of requests and replies. Go writes these keys capitalised and reads them in any case.

use std::collections::BTreeMap;
use std::sync::Arc;

use bayplan_framework::model::{Name, Pod, Uid};
use bayplan_framework::preemption::Candidate;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// An extender's words end up in a pod's condition, which must stay short.
const LONGEST_EXCERPT: usize = 512;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct NodeArgs<'a> {
    pub(super) pod: Value,
    pub(super) nodes: Option<NodeList>,
    pub(super) node_names: Option<Vec<&'a Name>>,
}

#[derive(Serialize)]
pub(super) struct NodeList {
    metadata: Map<String, Value>,
    items: Vec<Arc<RawValue>>,
}

impl NodeList {
    pub(super) fn new(items: Vec<Arc<RawValue>>) -> Self {
        Self { metadata: Map::new(), items }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct PreemptArgs<'a> {
    pub(super) pod: Value,
    pub(super) node_name_to_victims: Option<BTreeMap<&'a Name, Victims<Value>>>,
    pub(super) node_name_to_meta_victims: Option<BTreeMap<&'a Name, Victims<MetaPod>>>,
}

#[derive(Serialize)]
pub(super) struct Victims<P> {
    #[serde(rename = "Pods")]
    pods: Vec<P>,
    #[serde(rename = "NumPDBViolations")]
    violations: usize,
}

impl<P> Victims<P> {
    pub(super) fn by_node(
        candidates: &[Candidate],
        mut describe: impl FnMut(&Pod) -> Option<P>,
    ) -> BTreeMap<&Name, Self> {
        let mut victims = |candidate: &Candidate| Self {
            pods: candidate.victims.iter().filter_map(|victim| describe(victim)).collect(),
            violations: candidate.violations,
        };
        candidates.iter().map(|candidate| (&candidate.node, victims(candidate))).collect()
    }
}

#[derive(Serialize)]
pub(super) struct MetaPod {
    #[serde(rename = "UID")]
    pub(super) uid: Uid,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct BindArgs<'a> {
    pub(super) pod_name: &'a Name,
    pub(super) pod_namespace: &'a Name,
    #[serde(rename = "PodUID")]
    pub(super) pod_uid: &'a Uid,
    pub(super) node: &'a Name,
}

/// An object whose values are read only when asked for: a reply may echo thousands of whole nodes.
#[derive(Default, Deserialize)]
pub(super) struct Fields<'a>(#[serde(borrow)] BTreeMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    /// The value of `key` in any case, or the default if it is absent or null.
    pub(super) fn get<T: Deserialize<'a> + Default>(&self, key: &str) -> Result<T, String> {
        let mut values =
            self.0.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, raw)| raw.get());
        let Some(json) = values.find(|json| *json != "null") else { return Ok(T::default()) };
        serde_json::from_str(json)
            .map_err(|error| format!("{key} in its reply cannot be read: {}", excerpt(&error.to_string())))
    }

    /// The failure that the extender reports, if any.
    pub(super) fn error(&self) -> Result<Option<String>, String> {
        self.get("Error").map(|error: String| (!error.is_empty()).then(|| excerpt(&error)))
    }
}

pub(super) fn read<'a, T: Deserialize<'a> + Default>(body: &'a [u8]) -> Result<T, String> {
    serde_json::from_slice(body)
        .map(Option::unwrap_or_default)
        .map_err(|error| format!("its reply cannot be read: {}", excerpt(&error.to_string())))
}

pub(super) fn name_of(object: &Fields<'_>) -> Result<Name, String> {
    object.get::<Fields<'_>>("metadata")?.get("name")
}

pub(super) fn names_in_list(list: &Fields<'_>) -> Result<Vec<Name>, String> {
    list.get::<Vec<Fields<'_>>>("items")?.iter().map(name_of).collect()
}

/// The start of `text`, on one line.
pub(super) fn excerpt(text: &str) -> String {
    text.trim().chars().take(LONGEST_EXCERPT).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
