//! kube-scheduler's HTTP extender protocol, over any [`Transport`].

mod objects;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use bayplan_config::ExtenderSettings;
use bayplan_framework::extender::{Answer, Extender, Filtered, Verbs};
use bayplan_framework::model::{Name, Node, Pod};
use bayplan_framework::plugin::{Assignment, BindError, Code, Status};
use bayplan_framework::preemption::Candidate;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;

pub use self::objects::WholeObjects;
use self::wire::{BindArgs, Fields, MetaPod, NodeArgs, NodeList, PreemptArgs, Victims};

/// An extender scores from 0 to 10, a plugin from 0 to 100.
const SCORE_SCALE: i64 = 10;
/// How much a reply may exceed twice its request, which it can echo in a wordier form.
const REPLY_ALLOWANCE: usize = 16 << 20;

/// Carries requests to one extender.
pub trait Transport: Debug + Send + Sync + 'static {
    /// Posts JSON to `url`, and returns the body of a reply that has status 200 and at most
    /// `longest_reply` bytes. It ends within the extender's timeout, and never repeats a request. As for a
    /// bind, an error says whether the extender may have acted.
    fn post(
        &self,
        url: String,
        json: Vec<u8>,
        longest_reply: usize,
    ) -> BoxFuture<'_, Result<Vec<u8>, BindError>>;
}

/// An extender that speaks kube-scheduler's protocol.
#[derive(Debug)]
pub struct HttpExtender<T> {
    settings: ExtenderSettings,
    transport: T,
    objects: Arc<WholeObjects>,
    /// The verbs whose last call failed.
    failing: AtomicU8,
}

impl<T: Transport> HttpExtender<T> {
    /// The extender that `settings` describe. Several may share `objects`.
    pub fn new(settings: ExtenderSettings, transport: T, objects: Arc<WholeObjects>) -> Self {
        Self { settings, transport, objects, failing: AtomicU8::new(0) }
    }

    async fn call(
        &self,
        verb: Option<&str>,
        request: &(impl Serialize + Sync),
    ) -> Result<Vec<u8>, BindError> {
        let verb = verb.ok_or_else(|| BindError::Refused("it has no verb for this question".to_owned()))?;
        let json = serde_json::to_vec(request).map_err(|error| BindError::Refused(error.to_string()))?;
        let longest_reply = 2 * json.len() + REPLY_ALLOWANCE;
        self.transport.post(self.settings.url_of(verb), json, longest_reply).await
    }

    async fn ask_about(&self, verb: Option<&str>, pod: &Pod, nodes: &[Arc<Node>]) -> Result<Vec<u8>, String> {
        let mut request = NodeArgs { pod: self.objects.pod(pod).await?, nodes: None, node_names: None };
        if self.settings.node_cache_capable {
            request.node_names = Some(nodes.iter().map(|node| &node.name).collect());
        } else {
            request.nodes = Some(NodeList::new(self.objects.nodes(nodes).await?));
        }
        self.call(verb, &request).await.map_err(|error| error.to_string())
    }

    async fn filtered(&self, pod: &Pod, nodes: &[Arc<Node>]) -> Result<Filtered, String> {
        let body = self.ask_about(self.settings.filter.as_deref(), pod, nodes).await?;
        let reply: Fields<'_> = wire::read(&body)?;
        reply.error()?.map_or(Ok(()), Err)?;

        let names: Option<Vec<Name>> = reply.get("NodeNames")?;
        let passed = match names.filter(|_| self.settings.node_cache_capable) {
            Some(names) => names,
            None => wire::names_in_list(&reply.get("Nodes")?)?,
        };
        let mut refused = BTreeMap::new();
        for (key, code) in
            [("FailedNodes", Code::Unschedulable), ("FailedAndUnresolvableNodes", Code::Unresolvable)]
        {
            for (node, reason) in reply.get::<BTreeMap<Name, Option<String>>>(key)? {
                let reason = wire::excerpt(reason.as_deref().unwrap_or_default());
                let reason = if reason.is_empty() {
                    "node(s) were filtered out by an extender".into()
                } else {
                    reason
                };
                refused.insert(node, Status::new(code, reason));
            }
        }
        check_offered(passed.iter().chain(refused.keys()), nodes)?;
        Ok(Filtered::new(passed, refused.into_iter().collect()))
    }

    async fn priorities(&self, pod: &Pod, nodes: &[Arc<Node>]) -> Result<Vec<(Name, i64)>, String> {
        let body = self.ask_about(self.settings.prioritize.as_deref(), pod, nodes).await?;
        let factor = i64::from(self.settings.weight) * SCORE_SCALE;
        let mut points = Vec::new();
        for entry in wire::read::<Vec<Fields<'_>>>(&body)? {
            points.push((entry.get("Host")?, entry.get::<i64>("Score")?.saturating_mul(factor)));
        }
        check_offered(points.iter().map(|(node, _)| node), nodes)?;
        Ok(points)
    }

    async fn vetted(&self, pod: &Pod, candidates: &[Candidate]) -> Result<Vec<Candidate>, String> {
        let pod = self.objects.pod(pod).await?;
        let mut request = PreemptArgs { pod, node_name_to_victims: None, node_name_to_meta_victims: None };
        if self.settings.node_cache_capable {
            let uid = |victim: &Pod| Some(MetaPod { uid: victim.uid.clone() });
            request.node_name_to_meta_victims = Some(Victims::by_node(candidates, uid));
        } else {
            let mut whole =
                self.objects.pods(candidates.iter().flat_map(|candidate| &candidate.victims)).await?;
            request.node_name_to_victims =
                Some(Victims::by_node(candidates, |victim| whole.remove(&victim.uid)));
        }
        let body =
            self.call(self.settings.preempt.as_deref(), &request).await.map_err(|error| error.to_string())?;

        let reply: Fields<'_> = wire::read(&body)?;
        let mut vetted = Vec::new();
        for (node, entry) in reply.get::<BTreeMap<Name, Option<Fields<'_>>>>("NodeNameToMetaVictims")? {
            let offered = candidates
                .iter()
                .find(|candidate| candidate.node == node)
                .ok_or_else(|| not_offered("node", &node))?;
            let entry = entry.unwrap_or_default();
            let pods: Vec<Fields<'_>> = entry.get("Pods")?;
            let mut uids = pods.iter().map(|pod| pod.get("UID")).collect::<Result<BTreeSet<String>, _>>()?;
            let victims: Vec<_> =
                offered.victims.iter().filter(|victim| uids.remove(&*victim.uid)).cloned().collect();
            if let Some(uid) = uids.first() {
                return Err(not_offered("victim", uid));
            }
            if !victims.is_empty() {
                vetted.push(Candidate::new(node, victims, entry.get("NumPDBViolations")?));
            }
        }
        Ok(vetted)
    }

    async fn bound(&self, Assignment { pod, node, .. }: &Assignment) -> Result<(), BindError> {
        let request =
            BindArgs { pod_name: &pod.name, pod_namespace: &pod.namespace, pod_uid: &pod.uid, node };
        let body = self.call(self.settings.bind.as_deref(), &request).await?;
        let error =
            wire::read::<Fields<'_>>(&body).and_then(|reply| reply.error()).map_err(BindError::Uncertain)?;
        error.map_or(Ok(()), |error| Err(BindError::Refused(error)))
    }

    /// Logs when a verb starts and stops failing. No pod tells of a failure that scheduling goes past.
    async fn logged<R>(
        &self,
        verb: Verbs,
        call: impl Future<Output = Result<R, String>>,
    ) -> Result<R, Box<dyn Error + Send + Sync>> {
        let (result, extender, bit) = (call.await, self.name(), verb.bits());
        match &result {
            Err(cause) if self.failing.fetch_or(bit, Ordering::Relaxed) & bit == 0 => {
                tracing::warn!(extender, ?verb, cause, "an extender is failing");
            }
            Ok(_) if self.failing.fetch_and(!bit, Ordering::Relaxed) & bit != 0 => {
                tracing::info!(extender, ?verb, "an extender answers again");
            }
            _ => {}
        }
        Ok(result?)
    }
}

impl<T: Transport> Extender for HttpExtender<T> {
    fn name(&self) -> &str {
        &self.settings.url
    }

    fn verbs(&self, pod: &Pod) -> Verbs {
        let ExtenderSettings { filter, prioritize, preempt, bind, managed_resources: managed, .. } =
            &self.settings;
        let is_interested = managed.is_empty()
            || managed.iter().any(|resource| pod.shape.requests.actual().get(&resource.name) > 0);
        [
            (filter, Verbs::FILTER),
            (prioritize, Verbs::PRIORITIZE),
            (preempt, Verbs::PREEMPT),
            (bind, Verbs::BIND),
        ]
        .into_iter()
        .filter_map(|(path, verb)| (is_interested && path.is_some()).then_some(verb))
        .collect()
    }

    fn is_ignorable(&self) -> bool {
        self.settings.ignorable
    }

    fn filter<'a>(&'a self, pod: &'a Pod, nodes: &'a [Arc<Node>]) -> Answer<'a, Filtered> {
        self.logged(Verbs::FILTER, self.filtered(pod, nodes)).boxed()
    }

    fn prioritize<'a>(&'a self, pod: &'a Pod, nodes: &'a [Arc<Node>]) -> Answer<'a, Vec<(Name, i64)>> {
        self.logged(Verbs::PRIORITIZE, self.priorities(pod, nodes)).boxed()
    }

    fn preempt<'a>(&'a self, pod: &'a Pod, candidates: &'a [Candidate]) -> Answer<'a, Vec<Candidate>> {
        self.logged(Verbs::PREEMPT, self.vetted(pod, candidates)).boxed()
    }

    fn bind<'a>(&'a self, assignment: &'a Assignment) -> BoxFuture<'a, Result<(), BindError>> {
        let name_it = |error| match error {
            BindError::Refused(cause) => BindError::Refused(format!("extender {}: {cause}", self.name())),
            other => BindError::Uncertain(format!("extender {}: {other}", self.name())),
        };
        self.objects
            .api
            .bind_by(assignment, async move { self.bound(assignment).await.map_err(name_it) }.boxed())
    }
}

fn check_offered<'a>(mut named: impl Iterator<Item = &'a Name>, nodes: &[Arc<Node>]) -> Result<(), String> {
    let offered: BTreeSet<_> = nodes.iter().map(|node| &node.name).collect();
    named.find(|name| !offered.contains(name)).map_or(Ok(()), |name| Err(not_offered("node", name)))
}

fn not_offered(what: &str, name: &str) -> String {
    format!("its reply names the {what} {:?}, which it was not offered", wire::excerpt(name))
}
