//! Placement rules: which queue a pod goes to.

use std::iter;

use bayplan_framework::model::Name;
use bayplan_framework::snapshot::PartitionId;
use bayplan_objects::{QueueOrigin, QueuePath, QueuePathError, QueueSettings, User, UserName};

use super::catalog::without_dots;
use super::{QueueInfo, Queues};
use crate::api::{PartitionSettings, PlacementRule, QueueOutline, QueueSource, TooManyQueues};

/// All of a pod that decides its queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PlacementRequest<'a> {
    pub(crate) partition: Option<&'a Name>,
    pub(crate) queue: Option<&'a Name>,
    pub(crate) namespace: &'a Name,
    pub(crate) user: &'a User,
    /// Whether it is in this partition only because its node is, so that the queue it names may be another's.
    pub(in crate::state) follows_node: bool,
}

/// Why no queue takes a pod.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("partition {0:?} does not exist; name another, or none")]
    NoPartition(Name),
    #[error(transparent)]
    BadName(#[from] QueuePathError),
    #[error("queue {0} does not exist; name another, or have it added")]
    Missing(QueuePath),
    #[error(transparent)]
    TooManyQueues(#[from] TooManyQueues),
    #[error("queue {0} is closed; name another, or have it opened")]
    Closed(QueuePath),
    #[error("queue {0} is a parent, and only leaf queues take pods; name a queue below it")]
    NotALeaf(QueuePath),
    #[error("no queue can be made below {0}, which is a leaf; use it, or a path outside it")]
    UnderLeaf(QueuePath),
    #[error("queue {0} is not open to the namespace {1}; name another, or have the namespace allowed")]
    Namespace(QueuePath, Name),
    #[error("user {1} may not submit to queue {0}; name another, or have the user or a group allowed")]
    Denied(QueuePath, UserName),
    #[error("no placement rule gives the pod a queue; name one, or have a rule added")]
    NoRule,
}

impl Queues {
    /// The partition that a pod or its namespace names.
    pub(in crate::state) fn partition_for(
        &self,
        request: PlacementRequest<'_>,
    ) -> Result<PartitionId, Refusal> {
        let name = request.partition.or_else(|| self.tenants.get(request.namespace)?.partition.as_ref());
        let Some(name) = name.filter(|name| **name != PartitionSettings::DEFAULT_NAME) else {
            return Ok(PartitionId::default());
        };
        let known =
            self.routes.iter().find(|partition_id| self[**partition_id].catalog.settings.name == *name);
        known.copied().ok_or_else(|| Refusal::NoPartition(name.clone()))
    }

    /// The leaf for a pod, which may have yet to be made.
    pub(crate) fn place(
        &self,
        partition_id: PartitionId,
        request: PlacementRequest<'_>,
    ) -> Result<QueuePath, Refusal> {
        let catalog = &self[partition_id].catalog;
        if catalog.settings.placement.is_empty() {
            let (path, may_create) = match self.provided(partition_id, request) {
                Some((name, is_default)) => {
                    let path = catalog.aliases.get(name).cloned().map_or_else(|| name.parse(), Ok)?;
                    (
                        path,
                        is_default
                            || !catalog.has_queues
                            || (request.follows_node && partition_id != PartitionId::default()),
                    )
                }
                None => (QueuePath::root().child(request.namespace)?, true),
            };
            return self.check_access(partition_id, &path, may_create, request).map(|()| path);
        }
        // The first rule's refusal is the one that the pod's owner can best act on.
        let mut first_refusal = None;
        for rule in &catalog.settings.placement {
            let Some((path, may_create)) = self.apply(partition_id, rule, request)? else { continue };
            match self.check_access(partition_id, &path, may_create, request) {
                Ok(()) => return Ok(path),
                Err(refusal @ Refusal::UnderLeaf(_)) if may_create => return Err(refusal),
                Err(refusal) => _ = first_refusal.get_or_insert(refusal),
            }
        }
        Err(first_refusal.unwrap_or(Refusal::NoRule))
    }

    /// Whether the pod may use the queue at `path`, however that was chosen.
    pub(in crate::state) fn check_access(
        &self,
        partition_id: PartitionId,
        path: &QueuePath,
        may_create: bool,
        request: PlacementRequest<'_>,
    ) -> Result<(), Refusal> {
        let mut ancestors = iter::successors(Some(path.clone()), QueuePath::parent);
        let nearest = ancestors
            .find_map(|path| self.live(partition_id, &path))
            .unwrap_or(&self[self[partition_id].root]);
        let lineage = iter::successors(Some(nearest), |queue_info| queue_info.parent.map(|id| &self[id]));
        // A queue that has yet to be made is judged by the template that it would be made from.
        let template = nearest.settings.template.as_deref().filter(|_| may_create && nearest.path() != path);
        let lineage = (template.map(|template| (path, template)).into_iter())
            .chain(lineage.map(|queue_info| (queue_info.path(), &*queue_info.settings)));

        let shuts_out = |(_, settings): &(_, &QueueSettings)| {
            settings.namespaces.as_ref().is_some_and(|allowed| !allowed.contains(request.namespace.as_str()))
        };
        if let Some((path, _)) = lineage.clone().find(shuts_out) {
            return Err(Refusal::Namespace(path.clone(), request.namespace.clone()));
        }
        let mut lists = lineage.filter_map(|(_, settings)| settings.submit.as_ref()).peekable();
        if lists.peek().is_some() && !lists.any(|acl| acl.admits(request.user)) {
            return Err(Refusal::Denied(path.clone(), request.user.name.clone()));
        }
        // Where any pod may make any queue, a pod that names `web.x` must not turn `web` into a parent, which would
        // shut out the namespace `web`.
        let catalog = &self[partition_id].catalog;
        let is_unconfigured =
            !catalog.has_queues && catalog.settings.placement.is_empty() && nearest.parent.is_some();
        let is_parent = if is_unconfigured { nearest.path() != path } else { nearest.settings.is_parent };
        match (nearest.path() == path, is_parent) {
            (true, true) => Err(Refusal::NotALeaf(path.clone())),
            (false, false) => Err(Refusal::UnderLeaf(nearest.path().clone())),
            (false, true) if !may_create => Err(Refusal::Missing(path.clone())),
            _ if nearest.settings.is_closed || template.is_some_and(|template| template.is_closed) => {
                Err(Refusal::Closed(path.clone()))
            }
            (true, _) => Ok(()),
            (false, _) => {
                let paths = &self[partition_id].paths;
                QueueOutline::new_queues(path, paths.len() - 1, |path| paths.contains_key(path))?;
                Ok(())
            }
        }
    }

    /// The queue name that the pod, its namespace or its partition gives, and whether it is the partition's
    /// default.
    fn provided<'a>(
        &'a self,
        partition_id: PartitionId,
        request: PlacementRequest<'a>,
    ) -> Option<(&'a Name, bool)> {
        let named = request.queue.or_else(|| self.tenants.get(request.namespace)?.queue.as_ref());
        named
            .map(|name| (name, false))
            .or_else(|| Some((self[partition_id].catalog.settings.default_queue.as_ref()?, true)))
    }

    /// The path that a rule gives, and whether it may be made.
    fn apply(
        &self,
        partition_id: PartitionId,
        rule: &PlacementRule,
        request: PlacementRequest<'_>,
    ) -> Result<Option<(QueuePath, bool)>, Refusal> {
        if rule.filter.as_ref().is_some_and(|filter| !filter.passes(request.user)) {
            return Ok(None);
        }
        let mut may_create = rule.create;
        let name = match &rule.source {
            QueueSource::Provided => self.provided(partition_id, request).map(|(name, is_default)| {
                may_create |= is_default;
                name.as_str()
            }),
            QueueSource::User => Some(request.user.name.as_str()),
            QueueSource::Tag(key) if key.eq_ignore_ascii_case("namespace") => {
                Some(request.namespace.as_str())
            }
            QueueSource::Tag(key) => (self.tenants.get(request.namespace))
                .and_then(|tenant| tenant.tags.get(&key.to_ascii_lowercase()))
                .map(Name::as_str),
            QueueSource::Fixed(name) => Some(name.as_str()),
        };
        let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(None) };
        let is_fixed = matches!(rule.source, QueueSource::Fixed(_));
        let is_provided = rule.source == QueueSource::Provided;
        if let Some(path) = self[partition_id].catalog.aliases.get(name).filter(|_| is_provided || is_fixed) {
            return Ok(Some((path.clone(), false)));
        }
        let starts_at_root = name.split_once('.').map_or(is_fixed && name == "root", |(first, _)| {
            first.eq_ignore_ascii_case("root") && rule.source != QueueSource::User
        });
        if starts_at_root {
            return Ok(Some((name.parse()?, may_create)));
        }
        let Some(parent) = self.parent_by(partition_id, rule.parent.as_deref(), request)? else {
            return Ok(None);
        };
        let path = match format!("{parent}.{name}").parse() {
            dotted if is_fixed => dotted?,
            Ok(dotted) if is_provided && self.live(partition_id, &dotted).is_some() => dotted,
            _ => parent.child(&without_dots(name))?,
        };
        Ok(Some((path, may_create)))
    }

    /// The queue that a rule's parent rule gives, or `root` if it has none.
    fn parent_by(
        &self,
        partition_id: PartitionId,
        rule: Option<&PlacementRule>,
        request: PlacementRequest<'_>,
    ) -> Result<Option<QueuePath>, Refusal> {
        let Some(rule) = rule else { return Ok(Some(QueuePath::root())) };
        let Some((path, may_create)) = self.apply(partition_id, rule, request)? else { return Ok(None) };
        match self.live(partition_id, &path) {
            Some(queue_info) if !queue_info.settings.is_parent => Err(Refusal::UnderLeaf(path)),
            found => Ok((found.is_some() || may_create).then_some(path)),
        }
    }

    /// The queue at `path`, unless it is only left over.
    fn live(&self, partition_id: PartitionId, path: &QueuePath) -> Option<&QueueInfo> {
        Some(&self[*self[partition_id].paths.get(path)?])
            .filter(|queue_info| queue_info.origin != QueueOrigin::Leftover)
    }
}
