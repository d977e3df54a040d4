//! Carries out the outbox's writes.

use std::sync::Arc;
use std::time::SystemTime;

use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::writes;

use crate::history::Archive;
use crate::outbox::{Chore, Eviction, Write};
use crate::server::Server;

#[derive(Clone, Debug)]
pub(crate) struct Courier {
    pub(crate) server: Arc<Server>,
    /// This machine's name, which events quote.
    pub(crate) host: Arc<str>,
    pub(crate) archive: Arc<Archive>,
}

impl Courier {
    pub(crate) async fn deliver(&self, write: &Write) -> Result<(), ApiError> {
        let request = match write {
            Write::Eviction(eviction) => return self.evict(eviction).await,
            Write::Status(status, published) => {
                let since = published.status.is_none().then(SystemTime::now);
                writes::waiting(&status.pod, &published.version, &status.waiting, since)
            }
            Write::Failure { failure, version } => writes::failure(&failure.pod, version, &failure.message),
            Write::Group(update) => update.request.clone(),
            Write::Event(event) => writes::event(&event.pod, &event.news, event.time, &self.host),
            Write::Chore(Chore::Usage { queue, allocated, published }) => {
                writes::queue_usage(queue, allocated, published)
            }
            Write::Chore(Chore::History(history)) => return self.archive.store(&self.server, history).await,
        };
        self.server.write(request).await
    }

    async fn evict(&self, Eviction { victim, node, preemption }: &Eviction) -> Result<(), ApiError> {
        match self.server.write(writes::disruption_target(victim, preemption, SystemTime::now())).await {
            // This is how a patch with another pod's UID is refused. The deletion's answer is unambiguous.
            Err(error) if matches!(error.code(), Some(409 | 422)) => {}
            outcome => outcome?,
        }
        self.server.write(writes::deletion(victim)).await?;
        tracing::info!("evicted {victim} from {node}: {}", preemption.message);
        Ok(())
    }
}
