//! Sends the requests of the driver's tasks to the real API server.

use std::sync::Arc;

use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::writes::Request;
use bayplan_scheduler::History;
use serde_json::Value;

use crate::driver::TaskApi;
use crate::history::HistoryStore;
use crate::server::Server;

#[derive(Clone, Debug)]
pub(crate) struct ApiWriter {
    pub(crate) server: Arc<Server>,
    /// This machine's name, which events quote.
    pub(crate) host: Arc<str>,
    pub(crate) history_store: Arc<HistoryStore>,
}

impl TaskApi for ApiWriter {
    fn host(&self) -> &str {
        &self.host
    }

    async fn write(&self, request: Request) -> Result<(), ApiError> {
        self.server.write(request).await
    }

    async fn change(&self, request: Request) -> Result<Value, ApiError> {
        self.server.change(request).await
    }

    async fn read(&self, path: String) -> Result<Value, ApiError> {
        self.server.object(&path).await
    }

    async fn store(&self, history: &History) -> Result<(), ApiError> {
        self.history_store.store(&self.server, history).await
    }

    async fn load(&self) -> Option<History> {
        self.history_store.load(&self.server).await
    }
}
