//! A stage with an API server that stores what it is sent, so that the scheduler can be started again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bayplan_framework::model::{Name, Node};
use bayplan_framework::plugin::{
    Assignment, Bind, BindError, Bound, ContextMut, Extensions, Permission, Permit, Plugin, Status,
};
use bayplan_framework::profile::{NoArguments, Registry};
use bayplan_framework::testing::NodeBuilder;
use bayplan_objects::{Application, QueueReport};
use bayplan_resources::ResourceName;
use bayplan_scheduler::Charge;
use bayplan_scheduler::{Binding, DeclaredQueue, Event, Reconfiguration, Settings, Submission, Tenant};
use crossbeam_channel::{Receiver, Sender, unbounded};
use futures::executor::block_on;

use super::Job;
use crate::stage::Stage;

/// Binds by handing the assignment to the test. A pod with the label `linger` waits at Permit.
struct Notary(Sender<Assignment>);

impl Plugin for Notary {
    const NAME: &'static str = "Notary";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.permit().bind();
    }
}

impl Permit for Notary {
    fn permit(&self, cx: &mut ContextMut<'_>, (): &mut (), _: &Name) -> Result<Permission, Status> {
        let lingers = cx.pod.labels.get("linger").is_some();
        Ok(if lingers { Permission::Wait(Duration::from_mins(1)) } else { Permission::Allow })
    }
}

impl Bind for Notary {
    async fn bind(&self, assignment: &Assignment, (): &()) -> Result<Bound, BindError> {
        self.0.send(assignment.clone()).unwrap();
        Ok(Bound::Yes)
    }
}

pub(super) struct Site {
    pub(super) stage: Stage,
    pub(super) settings: Settings,
    pub(super) nodes: BTreeMap<Name, Arc<Node>>,
    pub(super) pods: BTreeMap<Name, Submission>,
    pub(super) registry: Registry,
    tenants: BTreeMap<Name, Arc<Tenant>>,
    declared: BTreeMap<Name, Arc<DeclaredQueue>>,
    assignments: Receiver<Assignment>,
    submitted: u64,
}

impl Site {
    pub(super) fn new(settings: Settings) -> Self {
        let ((sender, assignments), mut registry) = (unbounded(), bayplan_plugins::registry());
        registry.register_with(move |_: NoArguments, _| Ok(Notary(sender.clone())));
        Self {
            stage: Stage { holds_binds: true, ..Stage::with(&registry, settings.clone()) },
            settings,
            nodes: BTreeMap::new(),
            pods: BTreeMap::new(),
            registry,
            tenants: BTreeMap::new(),
            declared: BTreeMap::new(),
            assignments,
            submitted: 0,
        }
    }

    /// With one node, `n`.
    pub(super) fn of(capacity: &str, settings: Settings) -> Self {
        let mut site = Self::new(settings);
        site.node(super::node("n", capacity));
        site
    }

    /// A new scheduler on the same cluster. The pods come first, and the youngest first among them.
    pub(super) fn restart(&self) -> Self {
        let mut fresh = Self::new(self.settings.clone());
        (fresh.stage.now, fresh.submitted) = (self.stage.now, self.submitted);
        (fresh.nodes, fresh.pods) = (self.nodes.clone(), self.pods.clone());
        (fresh.tenants, fresh.declared) = (self.tenants.clone(), self.declared.clone());
        let mut pods: Vec<_> = self.pods.values().cloned().collect();
        pods.sort_by_key(|own| std::cmp::Reverse(own.pod.created));
        let events = (pods.into_iter().map(Event::Pod))
            .chain(self.nodes.values().cloned().map(Event::Node))
            .chain(self.tenants.clone().into_iter().map(|(name, own)| Event::Namespace(name, Some(own))))
            .chain(self.declared.clone().into_iter().map(|(name, own)| Event::Queue(name, Some(own))));
        fresh.stage.inbox.splice(..0, events);
        fresh
    }

    pub(super) fn send(&mut self, event: Event) -> &mut Self {
        self.stage.send(event);
        self
    }

    pub(super) fn node(&mut self, node: NodeBuilder) -> &mut Self {
        let node = node.build();
        self.nodes.insert(node.name.clone(), Arc::clone(&node));
        self.send(node.into())
    }

    pub(super) fn remove_node(&mut self, name: &str) -> &mut Self {
        self.nodes.remove(name);
        self.send(Event::NodeGone(name.into()))
    }

    /// Adds a pod, younger than all before it, or replaces one.
    pub(super) fn submit(&mut self, job: Job) -> &mut Self {
        self.submitted += 1;
        let former = self.pods.get(&job.0.pod.name).map(|own| own.pod.created);
        let created = former.unwrap_or(SystemTime::UNIX_EPOCH + Duration::from_secs(self.submitted));
        let Job(submission) = job.edit(|pod| pod.created = created);
        self.pods.insert(submission.pod.name.clone(), submission.clone());
        self.send(Event::Pod(submission))
    }

    /// Adds copies of `job`, with a number after its name.
    pub(super) fn many(&mut self, count: usize, job: &Job) -> &mut Self {
        for number in 0..count {
            let name = Name::from(format!("{}{number}", job.0.pod.name));
            self.submit(job.clone().edit(|pod| (pod.uid, pod.name) = (name.as_str().into(), name)));
        }
        self
    }

    pub(super) fn change(&mut self, pod: &str, edit: impl FnOnce(Job) -> Job) -> &mut Self {
        self.submit(edit(Job(self.pods[pod].clone())))
    }

    pub(super) fn end(&mut self, pod: &str) -> &mut Self {
        self.pods.remove(pod).unwrap();
        self.send(Event::PodGone(pod.into()))
    }

    /// Replaces all that a namespace says.
    pub(super) fn tenant(&mut self, name: &str, edit: impl FnOnce(&mut Tenant)) -> &mut Self {
        let mut tenant = Arc::<Tenant>::default();
        edit(Arc::make_mut(&mut tenant));
        self.tenants.insert(name.into(), Arc::clone(&tenant));
        self.send(Event::Namespace(name.into(), Some(tenant)))
    }

    pub(super) fn declare(&mut self, name: &str, parent: Option<&str>, clauses: &str) -> &mut Self {
        let mut queue = DeclaredQueue::default();
        (queue.parent, queue.settings) = (parent.map(Into::into), super::notation::queue(clauses));
        self.set_declared(name, Some(queue))
    }

    pub(super) fn set_declared(&mut self, name: &str, queue: Option<DeclaredQueue>) -> &mut Self {
        let queue = queue.map(Arc::new);
        self.declared.remove(name);
        self.declared.extend(queue.clone().map(|queue| (name.into(), queue)));
        self.send(Event::Queue(name.into(), queue))
    }

    pub(super) fn reload(&mut self, settings: Settings) -> &mut Self {
        self.settings = settings.clone();
        self.send(Event::Reconfigure(Reconfiguration::new(&self.registry, settings).unwrap()))
    }

    /// Acts on what was sent, and then lets time pass.
    pub(super) fn wait(&mut self, seconds: u64) -> &mut Self {
        self.stage.settle();
        self.stage.wait(seconds);
        self
    }

    /// Stores a bind with its annotations, unless the pod is gone or bound.
    pub(super) fn accept(&mut self, binding: Binding) {
        let Some(stored) = self.pods.get(&binding.pod().name).filter(|own| own.pod.node.is_none()).cloned()
        else {
            return self.refuse(binding);
        };
        self.send(block_on(binding.run()));
        let Assignment { node, annotations, .. } = self.assignments.try_recv().unwrap();
        let partition = annotations.get(Charge::PARTITION_KEY).map_or("default", Name::as_str);
        self.submit(Job(stored).on(&node).charged(partition, annotations.get(Charge::QUEUE_KEY).unwrap()));
    }

    pub(super) fn refuse(&mut self, binding: Binding) {
        self.send(binding.finish(Err(BindError::Refused("no".into()))));
    }

    /// Steps, accepting every bind, until nothing is left to do. Returns the pods that were bound, in order.
    pub(super) fn settle(&mut self) -> String {
        let mut started = Vec::new();
        loop {
            self.stage.settle();
            if self.stage.bindings.is_empty() {
                return started.join(" ");
            }
            for binding in std::mem::take(&mut self.stage.bindings) {
                started.push(binding.pod().name.to_string());
                self.accept(binding);
            }
        }
    }

    pub(super) fn why(&self, pod: &str) -> String {
        self.stage.why(pod)
    }

    pub(super) fn tree(&self, partition: &str) -> Vec<QueueReport> {
        self.stage.scheduler.cluster().partition(partition).unwrap().queue_tree()
    }

    pub(super) fn queue(&self, path: &str) -> QueueReport {
        let found = self.tree("default").into_iter().find(|own| own.path == path.parse().unwrap());
        found.unwrap_or_else(|| panic!("there is no queue {path}"))
    }

    /// The queues of `default` for which `show` has something, as `a=1 a.b=2`.
    pub(super) fn list(&self, show: impl Fn(&QueueReport) -> Option<String>) -> String {
        let line =
            |own: &QueueReport| Some(format!("{}={}", own.path.as_str().strip_prefix("root.")?, show(own)?));
        self.tree("default").iter().filter_map(line).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn entitled(&self, resource: &str) -> String {
        let name = ResourceName::new(resource);
        self.list(|own| Some(name.display(own.entitled.get(&name)?).to_string()))
    }

    /// How many pods each queue has on nodes.
    pub(super) fn running(&self) -> String {
        self.list(|own| Some(own.totals.allocated.pods).filter(|pods| *pods > 0).map(|pods| pods.to_string()))
    }

    pub(super) fn states(&self) -> String {
        self.list(|own| Some(format!("{:?}", own.state)))
    }

    /// The partition and the application of each pod that has one.
    pub(super) fn homes(&self) -> BTreeMap<Name, (Name, Arc<Application>)> {
        let mut homes = BTreeMap::new();
        for partition in self.stage.scheduler.cluster().partitions() {
            for application in partition.applications() {
                for pod in application.allocations() {
                    let home = (partition.name().as_str().into(), Arc::clone(&application));
                    assert!(
                        homes.insert(pod.key().as_str().into(), home).is_none(),
                        "{pod:?} is charged twice"
                    );
                }
            }
        }
        homes
    }

    /// The pod's queue, after its partition unless that is `default`; or why it has none.
    pub(super) fn home(&self, pod: &str) -> String {
        match self.homes().get(pod) {
            Some((partition, application)) if *partition == "default" => {
                application.queue().path().to_string()
            }
            Some((partition, application)) => format!("{partition}/{}", application.queue().path()),
            None => self.why(pod),
        }
    }
}
