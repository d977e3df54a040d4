//! Misspelt and misplaced fields are refused, and real ones never are.

use k8s_openapi::api::{apps, batch, core, node, policy, scheduling};
use serde::Serialize;
use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_json::Value;

use crate::{finish, node, places, pod, run, simulation};

fn refusal(text: &str) -> String {
    finish(simulation(), text).unwrap_err().to_string()
}

fn object(kind: &str, fields: &str) -> String {
    format!("{{kind: {kind}, metadata: {{name: x}}, {fields}}}")
}

#[test]
fn a_near_miss_is_refused_with_its_place_and_the_right_name() {
    assert_eq!(
        refusal(&object("Job", "spec: {template: {spec: {containers: [{}, {resources: {request: {}}}]}}}")),
        "in.yaml:1: Job default/x: spec.template.spec.containers[1].resources.request: is not a field; \
         did you mean \"requests\"?"
    );
    for (kind, fields, path, meant) in [
        ("Pod", "spec: {nodeselector: {}}", "spec.nodeselector", "nodeSelector"),
        ("Pod", "spec: {priority_class-name: a}", "spec.priority_class-name", "priorityClassName"),
        ("Pod", "spec: {toleration: null}", "spec.toleration", "tolerations"),
        ("Pod", "spec: {tolerations: [{Key: a}]}", "spec.tolerations[0].Key", "key"),
        ("Pod", "spec: {affintiy: {}}", "spec.affintiy", "affinity"),
        ("Pod", "spec: {affinity: {nodeAfinnity: {}}}", "spec.affinity.nodeAfinnity", "nodeAffinity"),
        ("Deployment", "spec: {replica: 3, template: {}}", "spec.replica", "replicas"),
        ("Job", "spec: {template: {metadata: {label: {}}}}", "spec.template.metadata.label", "labels"),
        ("Node", "status: {allocatble: {}}", "status.allocatble", "allocatable"),
        ("Service", "spec: {selectors: {}}", "spec.selectors", "selector"),
        ("PodDisruptionBudget", "spec: {minAvaliable: 1}", "spec.minAvaliable", "minAvailable"),
        ("PriorityClass", "vaule: 1", "vaule", "value"),
        ("RuntimeClass", "overhead: {podfixed: {}}", "overhead.podfixed", "podFixed"),
    ] {
        let error = refusal(&object(kind, fields));
        assert!(error.ends_with(&format!("x: {path}: is not a field; did you mean {meant:?}?")), "{error}");
    }
}

#[test]
fn a_field_at_the_wrong_level_is_refused_with_where_it_goes() {
    let pod_spec = "the pod's spec, beside containers";
    for (kind, fields, path, home) in [
        ("Pod", "spec: {containers: [{nodeSelector: {}}]}", "spec.containers[0].nodeSelector", pod_spec),
        ("Job", "spec: {template: {affinity: {}}}", "spec.template.affinity", pod_spec),
        ("Job", "spec: {template: {}, tolerations: []}", "spec.tolerations", "spec.template.spec"),
        (
            "Pod",
            "spec: {containers: [{limits: {}}]}",
            "spec.containers[0].limits",
            "the container's resources",
        ),
        ("Pod", "spec: {nodeAffinity: {}}", "spec.nodeAffinity", "the pod's affinity"),
    ] {
        let error = refusal(&object(kind, fields));
        assert!(error.ends_with(&format!("x: {path}: is not a field here; move it to {home}")), "{error}");
    }
}

#[test]
fn other_unknown_keys_pass() {
    let spec = "fieldOfTheFuture: {request: 1}, volumes: [{emptyDir: {Name: a}}], é: 1, '': 1";
    let labelled = pod("p", "1", spec).replace("app:", "Labels: a, nodeSelector:");
    assert_eq!(places(&run(&[&node("a", ""), &labelled])), "p@a");
}

#[test]
fn an_object_from_a_cluster_may_have_any_field() {
    let written = pod("p", "1", "schedulingGroups: []");
    assert!(refusal(&written).contains("did you mean"));
    let dumped = written.replace("name: p", "name: p, uid: u, resourceVersion: '7'");
    assert_eq!(places(&run(&[&node("a", ""), &dumped])), "p@a");
}

#[test]
fn every_field_of_the_api_passes() {
    fn full<T: DeserializeOwned + Serialize>() -> Value {
        serde_json::to_value(T::deserialize(Everything).unwrap()).unwrap()
    }
    let pod = full::<core::v1::Pod>();
    assert!(pod["status"]["hostIPs"][0]["ip"].is_string());
    for mut object in [
        pod,
        full::<core::v1::Node>(),
        full::<core::v1::Namespace>(),
        full::<core::v1::Service>(),
        full::<core::v1::ReplicationController>(),
        full::<apps::v1::Deployment>(),
        full::<apps::v1::ReplicaSet>(),
        full::<apps::v1::StatefulSet>(),
        full::<apps::v1::DaemonSet>(),
        full::<batch::v1::Job>(),
        full::<policy::v1::PodDisruptionBudget>(),
        full::<scheduling::v1::PriorityClass>(),
        full::<node::v1::RuntimeClass>(),
    ] {
        object["metadata"]["namespace"] = "default".into();
        object["metadata"]["resourceVersion"] = Value::Null;
        // A budget may give only one of its two rules, and a class's policy is checked as it is read.
        for path in ["/spec/maxUnavailable", "/preemptionPolicy"] {
            object.pointer_mut(path).map(Value::take);
        }
        simulation().read("in.json", object.to_string().as_bytes()).unwrap();
    }
}

/// Gives a value to every field of a type, at every depth.
struct Everything;

impl<'de> Deserializer<'de> for Everything {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i32(1)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(true)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str("2026-01-31T12:00:00Z")
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new([self].into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        // These two take one value only, which serializing writes.
        let free = fields.iter().filter(|field| !["apiVersion", "kind"].contains(field));
        visitor.visit_map(MapDeserializer::new(free.map(|field| (*field, Self))))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf unit unit_struct tuple
        tuple_struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_> for Everything {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
