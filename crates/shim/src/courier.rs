//! Takes the driver's tasks to the real API server.

use std::sync::Arc;

use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::writes::Request;
use bayplan_scheduler::History;

use crate::driver::Post;
use crate::history::Archive;
use crate::server::Server;

#[derive(Clone, Debug)]
pub(crate) struct Courier {
    pub(crate) server: Arc<Server>,
    /// This machine's name, which events quote.
    pub(crate) host: Arc<str>,
    pub(crate) archive: Arc<Archive>,
}

impl Post for Courier {
    fn host(&self) -> &str {
        &self.host
    }

    async fn write(&self, request: Request) -> Result<(), ApiError> {
        self.server.write(request).await
    }

    async fn store(&self, history: &History) -> Result<(), ApiError> {
        self.archive.store(&self.server, history).await
    }

    async fn recall(&self) -> Option<History> {
        self.archive.recall(&self.server).await
    }
}
