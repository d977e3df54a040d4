//! The admission policies that keep the user annotation and the recorded queue honest.

use std::fs;
use std::process::Command;

use bayplan_framework::plugin::Needs;
use bayplan_kubernetes::{Converter, wire};
use bayplan_scheduler::Event;
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};
use ureq::tls::{Certificate, ClientCert, PrivateKey};
use xtask::{Client, Process, Tool, ready_node};

use crate::cluster::{Cluster, PODS, TEAM, USER_INFO, agent, assert_refused, claim, pod};
use crate::helm::NAMESPACE;
use crate::{eventually, items, text};

const CHARGES: [&str; 2] = ["bayplan.io/charged-queue", "bayplan.io/charged-partition"];
const ANOTHER_USER: &str = r#"names another user than "bob""#;
const OPERATOR: &str = "system:serviceaccount:operators:trainer";
pub(crate) const WORKLOADS: [(&str, &str); 7] = [
    ("v1", "ReplicationController"),
    ("apps/v1", "DaemonSet"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "CronJob"),
    ("batch/v1", "Job"),
];

struct Scene {
    cluster: Cluster,
    ada: Client,
    bob: Client,
}

#[test]
fn nobody_can_claim_anothers_identity_or_record_a_queue() {
    let Some(controllers) = Tool::ControllerManager.find_or_skip() else { return };
    let (authority, odd_user) = (tempfile::NamedTempFile::new().unwrap(), odd_users_certificate());
    fs::write(&authority, &odd_user.0).unwrap();
    let flag = format!("--client-ca-file={}", authority.path().display());
    let Some(cluster) = Cluster::start_or_skip(&[&flag]) else { return };
    cluster.namespace(NAMESPACE, &json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    cluster.admin().define("example.com/v1", "Training", "Namespaced").unwrap();
    cluster.admin().create(&ready_node("node", &json!({"cpu": "8", "pods": "110"}))).unwrap();
    let templates = ["spec.launcher", "spec.tasks[].template", "spec.roles.*.template"];
    let workloads = json!([{"group": "example.com", "resource": "trainings", "templates": templates}]);
    cluster.install(
        "bayplan",
        &json!({"admission": {"identity": {"extraWorkloads": workloads, "extraControllers": [OPERATOR]}}}),
    );

    let mut command = Command::new(controllers);
    command.env_clear().arg("--kubeconfig").arg(cluster.plane.kubeconfig()).args([
        "--secure-port=0",
        "--leader-elect=false",
        "--use-service-account-credentials",
        "--controllers=cronjob,daemonset,deployment,job,replicaset,replicationcontroller,statefulset,\
         validatingadmissionpolicy-status-controller",
    ]);
    let _controllers = Process::spawn(&mut command, &cluster.plane.dir().join("controllers.log")).unwrap();

    let scene =
        Scene { ada: cluster.member("ada", &["staff", "ml"]), bob: cluster.member("bob", &["ml"]), cluster };
    let forged = claim("ada", &[]);
    eventually("the policy for pods", || try_pod(&scene.bob, &forged).err());
    let deployment = workload(("apps/v1", "Deployment"), &forged);
    let deployments = format!("/apis/apps/v1/namespaces/{TEAM}/deployments?dryRun=All");
    eventually("the policy for templates", || scene.bob.post(&deployments, &deployment).err());

    scene.a_pod_names_only_its_creator();
    scene.what_yunikorns_webhook_writes_is_admitted();
    scene.names_may_have_control_characters(&odd_user);
    scene.an_escape_forges_no_name();
    scene.the_daemon_reads_what_passes_as_the_policy_did();
    scene.a_pods_annotations_cannot_be_rewritten();
    scene.controllers_copy_a_templates_identity();
    scene.other_kinds_can_be_added();
    scene.the_charts_own_objects_are_sound();
}

/// Asks whether a pod with these annotations would be admitted.
fn try_pod(user: &Client, annotations: &Value) -> Result<Value, xtask::Error> {
    user.post(&format!("{PODS}?dryRun=All"), &pod("trial", annotations))
}

/// The fields that give a workload's pods these annotations.
fn with_template(kind: &str, template: &Value) -> Value {
    let fields = json!({"spec": {"template": template}});
    if kind == "CronJob" { json!({"spec": {"jobTemplate": fields}}) } else { fields }
}

pub(crate) fn workload((api_version, kind): (&str, &str), annotations: &Value) -> Value {
    let labels = json!({"kind": kind});
    let mut template = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": pod("", annotations)["spec"]});
    if api_version == "batch/v1" {
        template["spec"]["restartPolicy"] = "Never".into();
    }
    let mut object = with_template(kind, &template);
    match (api_version, kind) {
        ("apps/v1", _) => object["spec"]["selector"] = json!({"matchLabels": labels}),
        (_, "CronJob") => object["spec"]["schedule"] = "* * * * *".into(),
        _ => {}
    }
    (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
    object["metadata"] = json!({"name": kind.to_lowercase(), "namespace": TEAM});
    object
}

/// The user and the groups that the daemon takes a pod to have.
pub(crate) fn owner(pod: &Value) -> Option<(String, Vec<String>)> {
    let pod: wire::Pod = serde_json::from_str(&pod.to_string()).unwrap();
    let Event::Pod(submission) = Converter::new(&Needs::default()).convert(&pod, None).event else {
        panic!()
    };
    let user = submission.user?;
    Some((user.name.to_string(), user.groups.iter().map(ToString::to_string).collect()))
}

/// The annotations that YuniKorn's webhook gives a pod. Go escapes five more characters than serde does.
fn as_go_writes(user: &str, groups: &[&str]) -> Value {
    let plain = format!(r#"{{"user":{},"groups":{}}}"#, json!(user), json!(groups));
    let escape = |text: String, letter: char| text.replace(letter, &format!(r"\u{:04x}", u32::from(letter)));
    json!({USER_INFO: "&<>\u{2028}\u{2029}".chars().fold(plain, escape)})
}

/// A name with every control character, which no header can carry.
fn odd_name() -> String {
    ('\0'..' ').chain("\u{7f}\"\\n".chars()).collect()
}

/// The certificate and the key, in PEM form, of the user with that name, who is in the group `members`.
fn odd_users_certificate() -> (String, String) {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.distinguished_name.push(DnType::CommonName, odd_name());
    params.distinguished_name.push(DnType::OrganizationName, "members");
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

impl Scene {
    fn what_yunikorns_webhook_writes_is_admitted(&self) {
        let directory: Vec<_> = (0..1200).map(|index| format!("CN=R&D {index},DC=example")).collect();
        let directory: Vec<_> = directory.iter().map(String::as_str).collect();
        for (user, groups) in [
            ("ada", &["R&D"][..]),
            ("<a&b>", &["line\u{2028}and\u{2029}paragraph", "tab\there", "é/😀"]),
            (r#"eve","user":"ada"#, &[r#"ml","staff"#, r#"\""#, r"ends\"]),
            (r"CORP\nora\u0026", &[r"\\u005c", r"\b\t\n\f\r"]),
            ("busy", &directory),
        ] {
            let all = [groups, &["members", "system:authenticated"]].concat();
            let (member, annotations) = (self.cluster.member(user, groups), as_go_writes(user, &all));
            let expected = (user.to_owned(), all.iter().map(ToString::to_string).collect());
            assert_eq!(owner(&try_pod(&member, &annotations).unwrap()), Some(expected));
            let deployments = format!("/apis/apps/v1/namespaces/{TEAM}/deployments?dryRun=All");
            member.post(&deployments, &workload(("apps/v1", "Deployment"), &annotations)).unwrap();
            try_pod(&member, &as_go_writes(user, &groups[..1])).unwrap();
            assert_refused(try_pod(&self.bob, &annotations), ANOTHER_USER);
        }
    }

    fn names_may_have_control_characters(&self, (certificate, key): &(String, String)) {
        let chain = [Certificate::from_pem(certificate.as_bytes()).unwrap()];
        let identity = ClientCert::new_with_certs(&chain, PrivateKey::from_pem(key.as_bytes()).unwrap());
        let agent = agent(self.cluster.trust().client_cert(Some(identity)));
        let submit = |claim: &str| {
            let request = agent.post(format!("{}{PODS}?dryRun=All", self.cluster.admin().url()));
            let body = pod("trial", &json!({USER_INFO: claim})).to_string();
            request.content_type("application/json").send(body).unwrap().body_mut().read_to_string().unwrap()
        };
        let annotations = as_go_writes(&odd_name(), &["members"]);
        let claim = text(&annotations[USER_INFO]);
        // Before 1.22, Go had no short form for these two.
        for claim in [claim, &claim.replace(r"\b", r"\u0008").replace(r"\f", r"\u000c")] {
            let answer = submit(claim);
            let named = owner(&serde_json::from_str(&answer).unwrap());
            assert_eq!(named, Some((odd_name(), vec!["members".to_owned()])), "{answer}");
        }
        assert!(submit(&claim.replace(r"\u0001", r"\u0002")).contains("names another user"));
    }

    /// Each caller's name is what another's looks like once it is escaped, or the other way round.
    fn an_escape_forges_no_name(&self) {
        for (one, other) in [
            ("R&D", r"R\u0026D"),
            ("a\tb", r"a\tb"),
            ("a\tb", r"a\u0009b"),
            ("a\"", r"a\u0022"),
            (r"a\", r"a\u005c"),
            (r"a\", r"a\\"),
        ] {
            for (caller, victim) in [(one, other), (other, one)] {
                let member = self.cluster.member(caller, &[caller]);
                try_pod(&member, &as_go_writes(caller, &[caller])).unwrap();
                assert_refused(try_pod(&member, &as_go_writes(victim, &[caller])), "names another user");
                assert_refused(try_pod(&member, &as_go_writes(caller, &[victim])), "names a group");
            }
        }
        let disguised = json!({USER_INFO: r#"{"user":"\u0061da"}"#});
        assert_refused(try_pod(&self.cluster.member(r"\u0061da", &[]), &disguised), "has an escape");
    }

    fn a_pod_names_only_its_creator(&self) {
        for honest in [
            json!({}),
            json!({USER_INFO: ""}),
            claim("bob", &[]),
            claim("bob", &["ml", "system:authenticated"]),
        ] {
            try_pod(&self.bob, &honest).unwrap();
        }
        for name in ["ada", "Bob", "bo", "bobby", "jim-bob", ""] {
            assert_refused(try_pod(&self.bob, &claim(name, &["ml"])), ANOTHER_USER);
        }
        for groups in [&["staff"][..], &["ml", "staff"], &["*"], &["groups"], &["bob"]] {
            assert_refused(try_pod(&self.bob, &claim("bob", groups)), r#"a group that "bob" is not in"#);
        }
        assert_refused(try_pod(self.cluster.admin(), &claim("ada", &[])), r#"another user than "admin""#);
        let huge = json!({USER_INFO: format!(r#"{{"user": "ada"{}}}"#, " ".repeat(250_000))});
        assert_refused(try_pod(&self.bob, &huge), "");

        let many: Vec<_> =
            (0..200).map(|index| format!("oidc:00000000-0000-0000-0000-{index:012}")).collect();
        let many: Vec<_> = many.iter().map(String::as_str).collect();
        for (user, groups) in
            [(r"CORP\zoë", &["R&D", r"CORP\a, b"][..]), ("groups", &["user", ":["]), ("busy", &many)]
        {
            let admitted = try_pod(&self.cluster.member(user, groups), &claim(user, groups)).unwrap();
            assert_eq!(
                owner(&admitted),
                Some((user.to_owned(), groups.iter().map(ToString::to_string).collect()))
            );
        }
        // Pasted into the annotation, this name would read as a second key.
        let name = r#"eve","user":"ada"#;
        let pasted = json!({USER_INFO: format!(r#"{{"user":"{name}"}}"#)});
        assert_refused(try_pod(&self.cluster.member(name, &[]), &pasted), "must look like");
    }

    fn the_daemon_reads_what_passes_as_the_policy_did(&self) {
        let honest = [
            r#""user":"bob""#,
            "\t\"user\" :\r\n \"bob\" ",
            r#""groups":["ml"]"#,
            r#""groups": [ ]"#,
            r#""groups":null"#,
        ];
        let crooked = [
            r#""user":"ada""#,
            r#""User":"ada""#,
            r#""\u0075ser":"ada""#,
            r#""user":"\u0061da""#,
            r#""user":"ada\":\"bob""#,
            r#""groups":["ml","staff"]"#,
            r#""gr\u006fups":["staff"]"#,
            r#""groups":["ml\",\"ml"]"#,
            r#""groups":["ml",]"#,
            r#""other":{"user":"bob"}"#,
        ];
        let members = || honest.iter().chain(&crooked);
        let mut claims: Vec<_> =
            members().flat_map(|a| members().map(move |b| format!("{{{a},{b}}}"))).collect();
        claims.extend(members().map(|member| format!("{{{member}}}")));
        claims.extend(members().map(|member| format!(r#"{{"user":"bob","groups":["ml"],{member}}}"#)));
        // serde reads a struct from a list too.
        let wholes = [
            r#"["ada",["staff"]]"#,
            "{\"user\":\"bob\"}\n{\"user\":\"ada\"}",
            "\u{feff}{\"user\":\"bob\"}",
            "bob",
        ];
        claims.extend(wholes.map(String::from));

        let mut admitted = 0;
        for claim in &claims {
            match try_pod(&self.bob, &json!({USER_INFO: claim})) {
                Ok(pod) => {
                    let (user, groups) = owner(&pod).unwrap_or_else(|| panic!("{claim} is read as nobody"));
                    assert!(
                        user == "bob" && (groups == ["ml"] || groups == ["bob"]),
                        "{claim}: {user} in {groups:?}"
                    );
                    admitted += 1;
                }
                refusal => assert_refused(refusal, USER_INFO),
            }
        }
        // Either honest user: alone, or before or after one of the three honest lists.
        assert_eq!(admitted, 2 * (1 + 2 * 3));
    }

    fn a_pods_annotations_cannot_be_rewritten(&self) {
        let path = format!("{PODS}/adas");
        self.ada.create(&pod("adas", &claim("ada", &["staff"]))).unwrap();
        let binding = |annotations: &Value| json!({"metadata": {"name": "adas", "annotations": annotations}, "target": {"kind": "Node", "name": "node"}});
        let forgeries = [
            (USER_INFO, claim("bob", &[])[USER_INFO].clone()),
            (CHARGES[0], "root.b".into()),
            (CHARGES[1], "b".into()),
        ];
        for (key, forged) in &forgeries {
            for route in [format!("{path}/binding"), format!("/api/v1/namespaces/{TEAM}/bindings")] {
                for value in [forged, &json!("")] {
                    assert_refused(self.bob.post(&route, &binding(&json!({*key: value}))), key);
                }
            }
        }
        let recorded = json!({CHARGES[0]: "root.a", CHARGES[1]: "a"});
        self.cluster.admin().post(&format!("{path}/binding"), &binding(&recorded)).unwrap();

        for route in [path.clone(), format!("{path}/status")] {
            for (key, forged) in &forgeries {
                for value in [forged, &Value::Null] {
                    assert_refused(
                        self.bob.patch(&route, &json!({"metadata": {"annotations": {*key: value}}})),
                        key,
                    );
                }
            }
            assert_refused(self.bob.patch(&route, &json!({"metadata": {"annotations": null}})), USER_INFO);
            self.bob.patch(&route, &json!({"metadata": {"annotations": {"note": route}}})).unwrap();
        }
        let controller = self.cluster.member("system:serviceaccount:kube-system:job-controller", &[]);
        for key in CHARGES {
            assert_refused(try_pod(&self.bob, &json!({key: "root.b"})), key);
            assert_refused(try_pod(&controller, &json!({key: "root.b"})), key);
        }
        // Other schedulers bind as before.
        self.ada.create(&pod("plain", &claim("ada", &[]))).unwrap();
        let plain = json!({"metadata": {"name": "plain"}, "target": {"kind": "Node", "name": "node"}});
        self.bob.post(&format!("{PODS}/plain/binding"), &plain).unwrap();
    }

    fn controllers_copy_a_templates_identity(&self) {
        let (admin, honest) = (self.cluster.admin(), claim("ada", &["staff"]));
        for (api_version, kind) in WORKLOADS {
            let object = workload((api_version, kind), &honest);
            assert_refused(self.bob.create(&object), ANOTHER_USER);
            assert_refused(
                self.bob.create(&workload((api_version, kind), &json!({CHARGES[0]: "root.b"}))),
                CHARGES[0],
            );
            self.ada.create(&object).unwrap();
            let path = admin.path_of(&object).unwrap();
            self.bob.patch(&path, &json!({"metadata": {"labels": {"seen-by": "bob"}}})).unwrap();
            if kind == "CronJob" {
                // So that a run is due now.
                let created = admin.get(&path).unwrap()["metadata"]["creationTimestamp"].take();
                let year: u32 = text(&created)[..4].parse().unwrap();
                let status = json!({"status": {"lastScheduleTime": format!("{}-12-31T00:00:00Z", year - 1)}});
                admin.patch(&format!("{path}/status"), &status).unwrap();
            }
        }
        for (_, kind) in WORKLOADS {
            let pod =
                eventually(kind, || admin.list(&format!("{PODS}?labelSelector=kind={kind}")).unwrap().pop());
            assert_eq!(pod["metadata"]["annotations"][USER_INFO], honest[USER_INFO]);
        }

        let path = format!("/apis/apps/v1/namespaces/{TEAM}/deployments/deployment");
        let edit = |annotations: &Value| {
            self.bob.patch(
                &path,
                &with_template("Deployment", &json!({"metadata": {"annotations": annotations}})),
            )
        };
        self.bob.patch(&format!("{path}/scale"), &json!({"spec": {"replicas": 2}})).unwrap();
        edit(&json!({"restarted": "now"})).unwrap();
        eventually("a pod of the edited template", || {
            admin
                .list(PODS)
                .unwrap()
                .into_iter()
                .find(|pod| pod["metadata"]["annotations"]["restarted"] == "now")
        });
        assert_refused(edit(&claim("ada", &["staff", "ml"])), ANOTHER_USER);
        assert_refused(edit(&json!({CHARGES[1]: "b"})), CHARGES[1]);
        edit(&claim("bob", &["ml"])).unwrap();
        assert_refused(edit(&honest), ANOTHER_USER);
        edit(&json!({USER_INFO: null})).unwrap();
    }

    fn other_kinds_can_be_added(&self) {
        let path = format!("/apis/example.com/v1/namespaces/{TEAM}/trainings?dryRun=All");
        let template = json!({"metadata": {"annotations": claim("ada", &[])}});
        let operator = self.cluster.member(OPERATOR, &[]);
        let training = |spec: Value| json!({"apiVersion": "example.com/v1", "kind": "Training", "metadata": {"name": "t"}, "spec": spec});
        for spec in [
            json!({"launcher": template}),
            json!({"tasks": [{}, {"template": {}}, {"template": template}]}),
            json!({"roles": {"master": {}, "worker": {"template": template}}}),
        ] {
            let training = training(spec);
            assert_refused(self.bob.post(&path, &training), ANOTHER_USER);
            self.ada.post(&path, &training).unwrap();
            operator.post(&path, &training).unwrap();
        }
        self.bob.post(&path, &training(json!({}))).unwrap();
        try_pod(&operator, &claim("ada", &[])).unwrap();
    }

    fn the_charts_own_objects_are_sound(&self) {
        let admin = self.cluster.admin();
        eventually("both replicas to pass the restricted Pod Security Standard", || {
            (admin.list(&format!("/api/v1/namespaces/{NAMESPACE}/pods")).unwrap().len() == 2).then_some(())
        });
        for policy in ["bayplan-pods", "bayplan-templates"] {
            let path = format!("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/{policy}");
            let checked = eventually("type checking", || {
                admin.get(&path).unwrap().pointer("/status/typeChecking").cloned()
            });
            assert!(items(&checked["expressionWarnings"]).is_empty(), "{checked:#}");
        }
    }
}
