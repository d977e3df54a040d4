//! Evicted Jobs, under the real Job controller.

use serde_json::{Value, json};

use super::fixture::{Fixture, eventually};

const QUEUES: &str = "[queues.owner]\nguaranteed = { cpu = 2 }\n[queues.guest]";
const INDEX: &str = "batch.kubernetes.io/job-completion-index";
const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";

/// A Job in the queue `guest` whose pods fill the node.
struct Job<'a> {
    fixture: &'a Fixture,
    path: String,
    /// How many of its pods have really failed.
    failures: u64,
}

impl<'a> Job<'a> {
    fn create(fixture: &'a Fixture, pods: u32, annotations: &Value, mut spec: Value) -> Self {
        let requests = json!({"cpu": format!("{}m", 2000 / pods)});
        (spec["parallelism"], spec["completions"]) = (pods.into(), pods.into());
        spec["template"] = json!({
            "metadata": {"labels": {"bayplan.io/queue": "guest"}, "annotations": annotations},
            "spec": {
                "schedulerName": fixture.name, "restartPolicy": "Never",
                "containers": [{"name": "main", "image": "none", "resources": {"requests": requests}}],
            },
        });
        let metadata = json!({"namespace": fixture.name, "name": "job"});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec});
        fixture.api.create(&job).unwrap();
        Self { fixture, path: fixture.api.path_of(&job).unwrap(), failures: 0 }
    }

    /// Fails if any eviction has been counted.
    fn status(&self) -> Value {
        let status = self.fixture.api.get(&self.path).unwrap()["status"].take();
        assert!(status["failed"].as_u64().unwrap_or(0) <= self.failures, "{status}");
        status
    }

    /// Waits until so many of its unfinished pods are wanted, and returns those.
    fn has(&self, count: usize, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        eventually(&format!("{count} {what} pods"), || {
            self.status();
            let mut pods = self.fixture.pods_labelled("job-name");
            pods.retain(|pod| pod["status"]["phase"] == "Pending" && is_wanted(pod));
            (pods.len() == count).then_some(pods)
        })
    }

    fn runs(&self, count: usize) -> Vec<Value> {
        self.has(count, "running", |pod| pod["spec"]["nodeName"].is_string() && !is_deleted(pod))
    }

    /// Reports a pod's end as its kubelet would. The time is long ago, so that no back-off follows a failure.
    fn end(&self, pod: &Value, phase: &str) {
        let unready =
            json!({"type": "Ready", "status": "False", "lastTransitionTime": "2000-01-01T00:00:00Z"});
        let path = self.fixture.path(pod["metadata"]["name"].as_str().unwrap()) + "/status";
        self.fixture.api.patch(&path, &json!({"status": {"phase": phase, "conditions": [unready]}})).unwrap();
    }

    /// Has a pod of the queue `owner` take `cpu` back from so many victims, run, and leave. Returns the victims.
    fn reclaim(&self, cpu: &str, victims: usize) -> Vec<Value> {
        self.fixture.enqueue("claimant", cpu, "owner");
        let victims = self.has(victims, "evicted", is_deleted);
        for victim in &victims {
            self.end(victim, "Failed");
        }
        self.fixture.api.reap().unwrap();
        self.fixture.binds("claimant");
        self.fixture.api.delete_now(&self.fixture.path("claimant")).unwrap();
        victims
    }

    fn completes(&self, pods: &[Value]) {
        for pod in pods {
            self.end(pod, "Succeeded");
        }
        let status =
            eventually("completion", || Some(self.status()).filter(|it| it["completionTime"].is_string()));
        assert_eq!(status["succeeded"], pods.len());
        assert_eq!(status["failed"].as_u64().unwrap_or(0), self.failures);
    }
}

fn is_deleted(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

pub(super) fn a_reclaimed_gang_comes_back_each_time_with_no_failure_counted(fixture: &Fixture) {
    let _daemon = fixture.start(&[&fixture.configure(QUEUES)]);
    let job = Job::create(fixture, 8, &json!({"bayplan.io/min-members": "8"}), json!({"backoffLimit": 0}));
    for _ in 0..2 {
        job.runs(8);
        job.reclaim("500m", 8);
    }
    job.completes(&job.runs(8));
}

pub(super) fn an_evicted_index_comes_back_alone_and_keeps_its_own_failures(fixture: &Fixture) {
    let _daemon = fixture.start(&[&fixture.configure(QUEUES)]);
    let spec =
        json!({"completionMode": "Indexed", "backoffLimitPerIndex": 1, "podReplacementPolicy": "Failed"});
    let mut job = Job::create(fixture, 2, &json!({}), spec);
    let first = job.runs(2);
    job.failures = 2;
    for pod in &first {
        job.end(pod, "Failed");
    }

    let before = job.runs(2);
    let victim = &job.reclaim("1", 1)[0]["metadata"];
    job.has(2, "once failed", |pod| pod["metadata"]["annotations"][INDEX_FAILURES] == "1");
    let after = job.runs(2);
    let is_new = |pod: &&Value| before.iter().all(|old| old["metadata"]["uid"] != pod["metadata"]["uid"]);
    let new: Vec<_> = after.iter().filter(is_new).map(|pod| &pod["metadata"]["annotations"][INDEX]).collect();
    assert_eq!(new, [&victim["annotations"][INDEX]]);
    job.completes(&after);
}
