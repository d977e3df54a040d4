//! Changes to the cluster's objects. Each is stored, and reaches the scheduler in its next step.
//!
//! A parameter called `names` takes several pods, with spaces between them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{DisruptionBudget, Lifecycle, Name, Node, Requirement, Taint, TaintEffect};
use bayplan_framework::testing::{NodeBuilder, node, pod};
use bayplan_scheduler::{DeclaredGang, DeclaredQueue, Event, GangKey, Membership, Tenant};

use super::{TestCluster, TestPod, settings};

/// Nodes.
impl TestCluster {
    /// Adds a node, or replaces the one of its name.
    pub(crate) fn node(&mut self, node: NodeBuilder) -> &mut Self {
        let node = node.build();
        self.server.nodes.insert(node.name.clone(), Arc::clone(&node));
        self.send(node.into())
    }

    /// Adds nodes called `n` and a number, which goes on from the count of nodes.
    pub(crate) fn add_nodes(&mut self, count: usize, capacity: &str) -> &mut Self {
        let first = self.server.nodes.len();
        (first..first + count)
            .fold(self, |cluster, number| cluster.node(node(&format!("n{number}"), capacity)))
    }

    /// Adds a node with the label `model`, which the pod clause `selects` asks for.
    pub(crate) fn model_node(&mut self, name: &str, model: &str, capacity: &str) -> &mut Self {
        self.node(node(name, capacity).label("model", model))
    }

    /// Gives a node a taint that only the pod clause `tolerates` gets past.
    pub(crate) fn taint(&mut self, name: &str) -> &mut Self {
        self.edit_node(name, |node| node.taints.push(Taint::new("dedicated", "", TaintEffect::NoSchedule)))
    }

    /// If the edit changes the name, it makes a copy and the node stays.
    pub(crate) fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) -> &mut Self {
        let stored = Node::clone(&self.server.nodes[name]);
        self.node(node(name, "").edit(|node| *node = stored).edit(edit))
    }

    pub(crate) fn cordon(&mut self, name: &str) -> &mut Self {
        self.edit_node(name, |node| node.unschedulable = true)
    }

    pub(crate) fn remove_node(&mut self, name: &str) -> &mut Self {
        self.server.nodes.remove(name);
        self.send(Event::NodeGone(name.into()))
    }
}

/// Pods.
impl TestCluster {
    /// Adds a pod just as it is, or replaces the one of its name.
    pub(crate) fn pod(&mut self, pod: impl Into<TestPod>) -> &mut Self {
        let TestPod { submission, behaviour } = pod.into();
        let name = submission.pod.name.clone();
        let end = submission.pod.started.zip(behaviour.run_time).map(|(start, run_time)| start + run_time);
        self.server.pod_ends.extend(end.map(|end| (end, name.clone())));
        self.server.behaviours.insert(name.clone(), behaviour);
        self.server.pods.insert(name, submission.clone());
        self.send(Event::Pod(submission))
    }

    /// Adds a pod that is created now, from the clauses that [`TestPod::parse`] reads.
    pub(crate) fn create(&mut self, name: &str, clauses: &str) -> &mut Self {
        self.pod(TestPod::parse(name, clauses, self.now))
    }

    /// Creates pods with a number after `name`. In the clauses, `#` stands for that number.
    pub(crate) fn create_many(&mut self, count: usize, name: &str, clauses: &str) -> &mut Self {
        (0..count).fold(self, |cluster, number| {
            cluster.create(&format!("{name}{number}"), &clauses.replace('#', &number.to_string()))
        })
    }

    /// Adds a pod that is younger than all that were submitted before it. One that replaces another keeps its age.
    pub(crate) fn submit(&mut self, pod: impl Into<TestPod>) -> &mut Self {
        let pod = pod.into();
        self.server.submitted += 1;
        let latest = SystemTime::UNIX_EPOCH + Duration::from_secs(self.server.submitted);
        let created = self.server.pods.get(&pod.submission.pod.name).map_or(latest, |old| old.pod.created);
        self.pod(pod.edit(|pod| pod.created = created))
    }

    /// Submits copies of `pod`, with a number after its name.
    pub(crate) fn submit_many(&mut self, count: usize, pod: &TestPod) -> &mut Self {
        let name = &pod.submission.pod.name;
        (0..count).fold(self, |cluster, number| cluster.submit(pod.clone().named(&format!("{name}{number}"))))
    }

    pub(crate) fn submit_singles(&mut self, names: &str, requests: &str) -> &mut Self {
        names.split(' ').fold(self, |cluster, name| cluster.submit(pod(name, requests)))
    }

    pub(crate) fn submit_member(&mut self, member: &Membership, pod: impl Into<TestPod>) -> &mut Self {
        self.submit(pod.into().member(member.clone()))
    }

    pub(crate) fn submit_members(&mut self, member: &Membership, names: &str, requests: &str) -> &mut Self {
        names.split(' ').fold(self, |cluster, name| cluster.submit_member(member, pod(name, requests)))
    }

    pub(crate) fn edit_pod(&mut self, name: &str, edit: impl FnOnce(TestPod) -> TestPod) -> &mut Self {
        let stored = self.stored_pod(name);
        let created = stored.submission.pod.created;
        self.pod(edit(stored).edit(|pod| pod.created = created))
    }

    pub(super) fn stored_pod(&self, name: &str) -> TestPod {
        TestPod { submission: self.server.pods[name].clone(), behaviour: self.server.behaviours[name] }
    }

    /// Removes the pods at once.
    pub(crate) fn delete(&mut self, names: &str) -> &mut Self {
        names.split(' ').fold(self, |cluster, name| {
            let server = &mut cluster.server;
            assert!(
                server.pods.remove(name).is_some() || server.finished.remove(name).is_some(),
                "no pod {name}"
            );
            server.pod_ends.retain(|(_, pod)| *pod != name);
            cluster.send(Event::PodGone(name.into()))
        })
    }

    /// Marks the pods as terminating. They stay until they are deleted.
    pub(crate) fn terminate(&mut self, names: &str) -> &mut Self {
        names.split(' ').fold(self, |cluster, name| {
            cluster.edit_pod(name, |pod| pod.edit(|pod| pod.lifecycle = Lifecycle::Terminating))
        })
    }

    /// Starts a pod's grace period, after which it goes unless it is stuck.
    pub(crate) fn start_grace_period(&mut self, name: &str, lifecycle: Lifecycle, seconds: u64) -> &mut Self {
        let grace = Duration::from_secs(seconds);
        let (mut pod, end) = (self.stored_pod(name).edit(|pod| pod.lifecycle = lifecycle), self.now + grace);
        (pod.submission.grace, pod.submission.grace_ends) = (Some(grace), Some(end - self.server.clock_lag));
        pod.behaviour.run_time = None;
        self.server.pod_ends.extend((!pod.behaviour.gets_stuck).then(|| (end, name.into())));
        self.pod(pod)
    }

    /// Ends gang members, whose objects stay on the server.
    pub(crate) fn finish(&mut self, names: &str, has_succeeded: bool) -> &mut Self {
        names.split(' ').fold(self, |cluster, name| {
            let membership = cluster.server.pods.remove(name).unwrap().gang.unwrap();
            cluster.server.finished.insert(name.into(), (membership, has_succeeded));
            cluster.send(cluster.server.finished_event(name))
        })
    }
}

/// Other objects. `None` deletes one.
impl TestCluster {
    pub(crate) fn set_gang(&mut self, key: &GangKey, gang: Option<DeclaredGang>) -> &mut Self {
        let gang = gang.map(Arc::new);
        self.server.gangs.remove(key);
        self.server.gangs.extend(gang.clone().map(|gang| (key.clone(), gang)));
        self.send(Event::Gang(key.clone(), gang))
    }

    pub(crate) fn set_queue(&mut self, name: &str, queue: Option<DeclaredQueue>) -> &mut Self {
        let queue = queue.map(Arc::new);
        self.server.queues.remove(name);
        self.server.queues.extend(queue.clone().map(|queue| (name.into(), queue)));
        self.send(Event::Queue(name.into(), queue))
    }

    /// Sets a queue object from the clauses that [`settings::queue`] reads.
    pub(crate) fn declare_queue(&mut self, name: &str, parent: Option<&str>, clauses: &str) -> &mut Self {
        let mut queue = DeclaredQueue::default();
        (queue.parent, queue.settings) = (parent.map(Name::from), settings::queue(clauses));
        self.set_queue(name, Some(queue))
    }

    /// Replaces all that a namespace says about its pods.
    pub(crate) fn tenant(&mut self, namespace: &str, edit: impl FnOnce(&mut Tenant)) -> &mut Self {
        let mut tenant = Arc::<Tenant>::default();
        edit(Arc::make_mut(&mut tenant));
        self.server.tenants.insert(namespace.into(), Arc::clone(&tenant));
        self.send(Event::Namespace(namespace.into(), Some(tenant)))
    }

    /// Sets a disruption budget for the pods with this `app` label.
    pub(crate) fn budget(&mut self, app: &str, allowed: i32) -> &mut Self {
        let mut budget = DisruptionBudget::default();
        budget.selector = [Requirement::equals("app", app)].into_iter().collect();
        budget.disruptions_allowed = allowed;
        self.server.budgets.insert(app.into(), budget);
        self.send(self.server.budget_event(app))
    }
}
