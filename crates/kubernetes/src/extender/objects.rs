//! The whole pods and nodes that extenders expect, of which the scheduler keeps only a digest.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bayplan_framework::model::{Name, Node, Pod, Uid};
use bayplan_locking::{Mutex, Token};
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::wire;
use crate::api::{Api, ApiError};

/// Bounds how long a change goes unseen that the digest does not show, such as a new annotation.
const OLDEST_COPY: Duration = Duration::from_secs(10);
/// Beyond this many out-of-date nodes, all are listed in one request.
const MOST_SINGLE_FETCHES: usize = 8;
/// Bounds the load that one preemption puts on the API server.
const PODS_FETCHED_AT_ONCE: usize = 16;

bayplan_locking::hierarchy! { [NodeCopies] }

type Nodes = BTreeMap<Name, Arc<RawValue>>;
/// A request for one node or for all. Whoever needs its answer awaits the same one.
type Fetch = Shared<BoxFuture<'static, Result<Arc<Nodes>, String>>>;

struct NodeCopy {
    /// What the scheduler knew of the node before the fetch began, so the copy is no older.
    digest: Arc<Node>,
    begun: Instant,
    fetch: Fetch,
}

/// Fetches whole objects for extenders: a pod each time, and a node only when it may have changed.
pub struct WholeObjects {
    pub(super) api: Arc<dyn Api>,
    copies: Mutex<NodeCopies, BTreeMap<Name, NodeCopy>>,
}

impl WholeObjects {
    /// Fetches through `api`.
    pub fn new(api: Arc<dyn Api>) -> Self {
        Self { api, copies: Mutex::new(BTreeMap::new()) }
    }

    pub(super) async fn pod(&self, pod: &Pod) -> Result<Value, String> {
        self.pod_if_there(pod).await?.ok_or_else(|| format!("the pod {pod} is gone"))
    }

    /// Those of `pods` that still exist.
    pub(super) async fn pods<'a>(
        &self,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
    ) -> Result<BTreeMap<Uid, Value>, String> {
        let fetch = async |pod: &Pod| Ok(self.pod_if_there(pod).await?.map(|whole| (pod.uid.clone(), whole)));
        let fetches: Vec<BoxFuture<'_, Result<_, String>>> = pods.map(|pod| fetch(pod).boxed()).collect();
        let whole: Vec<_> = stream::iter(fetches).buffered(PODS_FETCHED_AT_ONCE).try_collect().await?;
        Ok(whole.into_iter().flatten().collect())
    }

    async fn pod_if_there(&self, pod: &Pod) -> Result<Option<Value>, String> {
        let whole = if_there(self.api.pod(pod).await)
            .map_err(|error| format!("cannot fetch {pod} for it: {error}"))?;
        Ok(whole.filter(|whole| whole["metadata"]["uid"] == pod.uid.as_str()))
    }

    /// Those of `nodes` that still exist, in order.
    pub(super) async fn nodes(&self, nodes: &[Arc<Node>]) -> Result<Vec<Arc<RawValue>>, String> {
        let fetched = try_join_all(self.fetches_for(nodes, Instant::now())).await?;
        Ok(nodes.iter().zip(fetched).filter_map(|(node, copies)| copies.get(&node.name).cloned()).collect())
    }

    /// One for each node. A new one sends nothing until it is awaited, after the lock is released.
    fn fetches_for(&self, nodes: &[Arc<Node>], now: Instant) -> Vec<Fetch> {
        let mut root = Token::root();
        let mut copies = self.copies.lock(&mut root);
        copies.retain(|_, copy| now - copy.begun < OLDEST_COPY && !matches!(copy.fetch.peek(), Some(Err(_))));
        let is_stale = |node: &&Arc<Node>| copies.get(&node.name).is_none_or(|copy| copy.digest != **node);
        let stale: Vec<_> = nodes.iter().filter(is_stale).collect();

        let list = (stale.len() > MOST_SINGLE_FETCHES).then(|| self.fetch(None));
        if let Some(list) = &list {
            // This also lets go of the previous list.
            copies.values_mut().for_each(|copy| (copy.begun, copy.fetch) = (now, list.clone()));
        }
        for node in stale {
            let fetch = list.clone().unwrap_or_else(|| self.fetch(Some(node.name.clone())));
            copies.insert(node.name.clone(), NodeCopy { digest: Arc::clone(node), begun: now, fetch });
        }
        nodes.iter().map(|node| copies[&node.name].fetch.clone()).collect()
    }

    fn fetch(&self, only: Option<Name>) -> Fetch {
        let api = Arc::clone(&self.api);
        let fetch = async move {
            let objects = match &only {
                Some(name) => if_there(api.node(name).await)
                    .map(|node| node.iter().filter_map(|node| to_raw_value(node).ok()).collect()),
                None => api.nodes().await,
            };
            let objects = objects.map_err(|error| format!("cannot fetch the nodes for it: {error}"))?;
            let named = objects.into_iter().map(|node: Box<RawValue>| {
                Ok((wire::name_of(&wire::read(node.get().as_bytes())?)?, node.into()))
            });
            named.collect::<Result<_, _>>().map(Arc::new)
        };
        fetch.boxed().shared()
    }
}

impl fmt::Debug for WholeObjects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WholeObjects").finish_non_exhaustive()
    }
}

fn if_there(result: Result<Value, ApiError>) -> Result<Option<Value>, ApiError> {
    match result {
        Err(error) if error.code() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use bayplan_framework::testing::node;

    use super::*;
    use crate::api::Offline;

    #[test]
    fn a_copy_is_fetched_again_once_it_is_old_or_has_failed() {
        let objects = WholeObjects::new(Arc::new(Offline));
        let (nodes, start) = ([node("a", "cpu=1").build()], Instant::now());
        let fetch_after = |age| objects.fetches_for(&nodes, start + age).remove(0);

        let first = fetch_after(Duration::ZERO);
        assert!(first.ptr_eq(&fetch_after(OLDEST_COPY / 2)));
        let second = fetch_after(OLDEST_COPY);
        assert!(!first.ptr_eq(&second));
        assert!(second.clone().now_or_never().unwrap().is_err());
        assert!(!second.ptr_eq(&fetch_after(OLDEST_COPY)));
    }
}
