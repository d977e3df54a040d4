//! The policy that writes the creator's identity on pods and templates.

use serde_json::{Value, json};
use xtask::{Client, Tool};

use crate::cluster::{Cluster, PODS, TEAM, USER_INFO, assert_refused, claim, pod};
use crate::eventually;
use crate::identity::{WORKLOADS, owner, workload};

#[test]
fn new_work_names_its_creator() {
    let Some(controllers) = Tool::ControllerManager.find_or_skip() else { return };
    let Some(cluster) = Cluster::start_with_mutation_or_skip() else { return };
    cluster.admin().define("example.com/v1", "Training", "Namespaced").unwrap();
    let templates = ["spec.template", "spec.absent", "spec.tasks[].template"];
    cluster.install(
        "bayplan",
        &json!({"admission": {"identity": {
            "write": true,
            "extraWorkloads": [{"group": "example.com", "resource": "trainings", "templates": templates}],
            // Here the controller manager has the administrator's credentials.
            "extraControllers": ["admin"],
        }}}),
    );
    let name = r#"ada "R&D" \ é"#;
    let ada = cluster.member(name, &["staff"]);
    let adas = Some((name.to_owned(), ["staff", "members", "system:authenticated"].map(String::from).into()));
    let admit = |user: &Client, annotations: &Value| {
        user.post(&format!("{PODS}?dryRun=All"), &pod("trial", annotations))
    };
    eventually("the policies", || {
        owner(&admit(&ada, &json!({})).ok()?).and(admit(&ada, &claim("bob", &[])).err())
    });

    for annotations in [Value::Null, json!({"kept": "yes"}), json!({USER_INFO: ""})] {
        let admitted = admit(&ada, &annotations).unwrap();
        assert_eq!(owner(&admitted), adas, "{annotations}");
        assert_eq!(admitted["metadata"]["annotations"]["kept"], annotations["kept"]);
    }
    let fewer_groups = admit(&ada, &claim(name, &["staff"])).unwrap();
    assert_eq!(owner(&fewer_groups).unwrap().1, ["staff"]);
    assert_refused(admit(&ada, &claim("bob", &[])), "names another user");
    assert_eq!(owner(&admit(cluster.admin(), &json!({})).unwrap()), None);

    let training = json!({
        "apiVersion": "example.com/v1", "kind": "Training", "metadata": {"name": "training", "namespace": TEAM},
        "spec": {"template": {}},
    });
    let spec = eventually("the kind's schema", || ada.create(&training).ok())["spec"].take();
    assert_eq!((owner(&spec["template"]), spec.get("absent")), (adas.clone(), None));

    for kind in WORKLOADS {
        let created = ada.create(&workload(kind, &json!({}))).unwrap();
        let spec = created["spec"].pointer("/jobTemplate/spec").unwrap_or(&created["spec"]);
        assert_eq!(owner(&spec["template"]), adas, "{kind:?}");
    }
    let _controllers = cluster.plane.start_controllers(&controllers, "deployment,replicaset").unwrap();
    let pods = format!("{PODS}?labelSelector=kind%3DDeployment");
    assert_eq!(owner(&eventually("the Deployment's pod", || ada.list(&pods).unwrap().pop())), adas);
}
