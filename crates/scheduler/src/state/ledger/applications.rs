//! Which application a pod belongs to.

use std::hash::Hash;
use std::ops::Index;
use std::sync::Arc;
use std::time::SystemTime;

use bayplan_framework::model::{Name, Uid};
use bayplan_framework::snapshot::PartitionId;
use bayplan_objects::{ApplicationId, ApplicationState, QueueOrigin, QueuePath, Quota, User, UserName};

use super::Ledger;
use crate::api::{GangKey, Submission};
use crate::state::changes::TreeChange;
use crate::state::queues::{PlacementRequest, QueueId, Refusal};

/// Takes the pods that are on a node already, and that no other queue would.
const RECOVERY_QUEUE: &str = "@recovery@";

/// An index into the ledger's applications. It is reused once the application has no pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct AppId(pub(super) usize);

/// What tells an application from the others in its queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Identity {
    Explicit(Name),
    Gang(GangKey),
    Implicit { namespace: Name, user: UserName },
}

impl Identity {
    fn of(submission: &Submission, user: &User) -> Self {
        let implicit =
            || Self::Implicit { namespace: submission.pod.namespace.clone(), user: user.name.clone() };
        Self::stated_by(submission).unwrap_or_else(implicit)
    }

    fn stated_by(submission: &Submission) -> Option<Self> {
        let gang = || Some(Self::Gang(submission.gang.as_ref()?.gang.clone()));
        submission.application.clone().map(Self::Explicit).or_else(gang)
    }

    /// An explicit id has no slash, so that no pod can join another user's application by naming its id.
    fn id(&self) -> ApplicationId {
        match self {
            Self::Explicit(id) => id.replace('%', "%25").replace('/', "%2F").as_str().into(),
            Self::Gang(GangKey { namespace, kind, name, run }) => {
                format!("{namespace}:{kind:?}/{name}{}{run}", if run.is_empty() { "" } else { "/" })
                    .as_str()
                    .into()
            }
            Self::Implicit { namespace, user } => format!("{namespace}/{user}").as_str().into(),
        }
    }
}

/// An application that has pods. What its first pod asked for holds for all.
#[derive(Debug)]
pub(crate) struct Application {
    pub(crate) shared: Arc<bayplan_objects::Application>,
    pub(crate) queue: QueueId,
    pub(crate) quotas: Vec<Quota>,
    pub(crate) submitted: SystemTime,
    /// Its first pod, if it has an explicit id. That one usually starts the others, as a Spark driver does.
    originator: Option<Uid>,
    identity: Identity,
    namespace: Name,
    pub(super) pods: usize,
    /// How many of them are on a node.
    pub(super) placed: usize,
    /// The state that was last written to the journal.
    noted: Option<ApplicationState>,
}

impl Application {
    /// Whether `pod` is its first, and it has others.
    pub(in crate::state) fn depends_on(&self, pod: &Uid) -> bool {
        self.pods > 1 && self.originator.as_ref() == Some(pod)
    }

    /// Whether its pods have neither an id nor a gang.
    pub(crate) fn is_implicit(&self) -> bool {
        matches!(self.identity, Identity::Implicit { .. })
    }
}

impl Ledger {
    pub(crate) fn application(&self, id: AppId) -> Option<&Application> {
        self.applications.get(id.0)
    }

    pub(crate) fn application_count(&self) -> usize {
        self.applications.len()
    }

    /// Writes an application's state to the journal, if that has changed.
    pub(super) fn record_state(&mut self, id: AppId) {
        let Application { shared, noted, .. } = &mut self.applications[id.0];
        self.queues.recorder.record_state(self.queues.now, shared, noted);
    }

    /// Completes the applications that have stayed empty.
    pub(crate) fn clean_up(&self) {
        for finished in self.queues.cluster.clean_up(self.queues.now) {
            self.queues.recorder.record_state(self.queues.now, &finished, &mut None);
        }
    }

    /// The application of a waiting pod, which is opened if it is new. The caller must add the pod to it.
    pub(super) fn application_for_waiting(&mut self, submission: &Submission) -> Result<AppId, Refusal> {
        let user = self.user_of(submission);
        let request = placement_request(submission, &user);
        let found = if let Some(id) = self.pinned_by(submission) {
            let (application, queue_info) = (&self[id], &self.queues[self[id].queue]);
            // Within a namespace, the pods that an application creates for itself run under its owner's rights.
            let owner =
                if application.namespace == *request.namespace { application.shared.user() } else { &user };
            let access = self.queues.check_access(
                queue_info.partition_id,
                queue_info.path(),
                false,
                PlacementRequest { user: owner, ..request },
            );
            access.map(|()| id).inspect_err(|_| self.contested.extend(Identity::stated_by(submission)))
        } else {
            let placement = self
                .queues
                .partition_for(request)
                .and_then(|partition_id| Ok((partition_id, self.queues.place(partition_id, request)?)));
            placement.map(|(partition_id, path)| {
                self.open(partition_id, &path, QueueOrigin::OnDemand, submission, &user)
            })
        };
        found.inspect_err(|refusal| {
            let partition = &self.queues[self.queues.partition_for(request).unwrap_or_default()].partition;
            let id = Identity::of(submission, &user).id();
            let (cause, now) = (refusal.to_string(), self.queues.now);
            if partition.reject_application(&id, &user, &cause, now) {
                self.queues.recorder.rejected(now, id, &cause);
            }
        })
    }

    /// The application of a bound pod, and whether its queue is provisional because no proper one takes it.
    pub(super) fn application_for_bound(&mut self, submission: &Submission) -> (AppId, bool) {
        let user = self.user_of(submission);
        let request = placement_request(submission, &user);
        let pinned = self.pinned_by(submission);
        let partition_id = self.queues.partition_for(request);
        let placed = partition_id
            .as_ref()
            .ok()
            .map(|partition_id| (*partition_id, self.queues.place(*partition_id, request)));
        let (partition_id, path, origin) = match (&submission.charge, pinned, placed) {
            (Some(charge), _, placed) => {
                let partition_id = self.queues.partition_named(&charge.partition);
                let agrees = matches!(placed, Some((placed_in, Ok(path))) if placed_in == partition_id && path == charge.queue);
                let origin = if agrees { QueueOrigin::OnDemand } else { QueueOrigin::Leftover };
                return (self.open(partition_id, &charge.queue, origin, submission, &user), false);
            }
            (None, Some(id), _) if self.is_open_to(id, request) => {
                return (id, self.queues[self[id].queue].origin == QueueOrigin::Leftover);
            }
            (None, _, Some((partition_id, Ok(path)))) => (partition_id, path, QueueOrigin::OnDemand),
            (None, _, Some((partition_id, Err(Refusal::Missing(path) | Refusal::Closed(path))))) => {
                (partition_id, path, QueueOrigin::Leftover)
            }
            (None, ..) => {
                let path = QueuePath::root().child(RECOVERY_QUEUE).unwrap_or_else(|_| QueuePath::root());
                (partition_id.unwrap_or_default(), path, QueueOrigin::Leftover)
            }
        };
        (self.open(partition_id, &path, origin, submission, &user), origin == QueueOrigin::Leftover)
    }

    /// Whether the pod's namespace may use the application's queue.
    fn is_open_to(&self, id: AppId, request: PlacementRequest<'_>) -> bool {
        let queue_info = &self.queues[self[id].queue];
        !matches!(
            self.queues.check_access(queue_info.partition_id, queue_info.path(), true, request),
            Err(Refusal::Namespace(..))
        )
    }

    fn user_of(&self, submission: &Submission) -> Arc<User> {
        Arc::clone(submission.user.as_ref().unwrap_or(&self.nobody))
    }

    /// The application that the pod's id or gang ties it to, if that exists.
    fn pinned_by(&self, submission: &Submission) -> Option<AppId> {
        let id = self.pinned.get(&Identity::stated_by(submission)?).copied()?;
        let partition = &self.queues[self.queues[self[id].queue].partition_id].catalog.settings.name;
        // An application's id never takes a pod to another partition than the pod names.
        submission.partition.as_ref().is_none_or(|named| named == partition).then_some(id)
    }

    /// The pod's application in the queue at `path`. Both are made if they are new.
    fn open(
        &mut self,
        partition_id: PartitionId,
        path: &QueuePath,
        origin: QueueOrigin,
        first: &Submission,
        user: &Arc<User>,
    ) -> AppId {
        let (queue, identity) = (self.queues.ensure(partition_id, path, origin), Identity::of(first, user));
        let id = *self.ids.entry((queue, identity)).or_insert_with_key(|(_, identity)| {
            let pod = &first.pod;
            self.queues.enter(queue, &pod.namespace);
            let shared =
                self.queues[partition_id].partition.application(path, &identity.id(), user, self.queues.now);
            AppId(self.applications.insert(Application {
                quotas: shared.quotas(),
                shared,
                queue,
                submitted: pod.created,
                originator: matches!(identity, Identity::Explicit(_)).then(|| pod.uid.clone()),
                identity: identity.clone(),
                namespace: pod.namespace.clone(),
                pods: 0,
                placed: 0,
                noted: None,
            }))
        });
        if let Some(identity) = Identity::stated_by(first) {
            self.pinned.entry(identity).or_insert(id);
        }
        id
    }

    pub(super) fn close_if_empty(&mut self, id: AppId) {
        if self[id].pods == 0 {
            let Application { queue, identity, namespace, .. } = self.applications.remove(id.0);
            self.unpin(id, &identity);
            self.ids.remove(&(queue, identity));
            self.queues.leave(queue, &namespace);
        }
    }

    fn unpin(&mut self, id: AppId, identity: &Identity) {
        if self.pinned.get(identity) == Some(&id) {
            self.pinned.remove(identity);
            self.queues
                .tree_changes
                .extend(self.contested.remove(identity).then_some(TreeChange::QueuesAddedOrRemoved));
        }
    }

    /// Lets the application of a pod that now names another queue follow it, unless it has a pod on a node.
    pub(in crate::state) fn unpin_if_waiting(&mut self, id: AppId) {
        if self[id].placed == 0 {
            self.unpin(id, &self[id].identity.clone());
        }
    }

    /// Lets a gang that has nothing on a node move to another queue.
    pub(in crate::state) fn unpin_gang(&mut self, key: &GangKey) {
        let identity = Identity::Gang(key.clone());
        if let Some(id) = self.pinned.get(&identity).copied().filter(|id| self[*id].placed == 0) {
            self.unpin(id, &identity);
        }
    }

    /// After the rules have changed for the namespaces that `is_affected` accepts: lets their applications move to
    /// another queue, unless they have a pod on a node.
    pub(in crate::state) fn unpin_applications(&mut self, is_affected: impl Fn(&Name) -> bool) {
        let affected =
            self.applications.iter().filter(|(_, application)| is_affected(&application.namespace));
        for id in affected.map(|(id, _)| AppId(id)).collect::<Vec<_>>() {
            let application = &self[id];
            if application.placed == 0 {
                self.unpin(id, &application.identity.clone());
            }
        }
    }

    /// Whether the application's queue only drains.
    pub(in crate::state) fn is_left_over(&self, id: AppId) -> bool {
        self.queues[self[id].queue].origin == QueueOrigin::Leftover
    }

    /// Revives the leftover queue of a pod on a node if the rules still lead there, as a restart would.
    pub(in crate::state) fn keep_queue_in_use(&mut self, id: AppId, submission: &Submission) {
        let user = self.user_of(submission);
        let (request, queue_info) = (placement_request(submission, &user), &self.queues[self[id].queue]);
        if self.is_left_over(id)
            && self
                .queues
                .partition_for(request)
                .is_ok_and(|partition_id| partition_id == queue_info.partition_id)
            && let Ok(path) = self.queues.place(queue_info.partition_id, request)
            && path == *queue_info.path()
        {
            self.queues.ensure(queue_info.partition_id, &path, QueueOrigin::OnDemand);
        }
    }
}

fn placement_request<'a>(submission: &'a Submission, user: &'a User) -> PlacementRequest<'a> {
    let Submission { partition, queue, pod, .. } = submission;
    PlacementRequest {
        partition: partition.as_ref(),
        queue: queue.as_ref(),
        namespace: &pod.namespace,
        user,
        follows_node: submission.is_node_agent,
    }
}

impl Index<AppId> for Ledger {
    type Output = Application;

    fn index(&self, id: AppId) -> &Application {
        &self.applications[id.0]
    }
}
