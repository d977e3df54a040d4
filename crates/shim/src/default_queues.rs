//! Creates the two Queues that Volcano's scheduler creates at start. Its webhook refuses a job whose Queue is missing.

use std::sync::Arc;

use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::writes::volcano;
use tokio::time::sleep;

use crate::backoff;
use crate::leadership::Leadership;
use crate::server::Server;

/// Waits until this process leads and Queues are served, and ends once `root` and `default_queue` exist.
pub(crate) async fn create(server: Arc<Server>, default_queue: String) {
    _ = server.leadership.subscribe().wait_for(|leadership| *leadership != Leadership::None).await;
    for (name, is_reclaimable) in [("root", false), (default_queue.as_str(), true)] {
        let (mut failures, mut has_warned) = (0_u32, false);
        while let Err(error) = create_if_absent(&server, name, is_reclaimable).await {
            let is_served = error.code() != Some(404);
            if is_served && !std::mem::replace(&mut has_warned, true) {
                tracing::warn!("cannot see to it that the Queue {name} exists, and will try again: {error}");
            }
            failures = failures.saturating_add(1);
            sleep(backoff::jittered(backoff::after(failures))).await;
        }
    }
}

async fn create_if_absent(server: &Server, name: &str, is_reclaimable: bool) -> Result<(), ApiError> {
    if !server.lists(&volcano::queue_path(name)).await? {
        server.write(volcano::queue(name, is_reclaimable)).await?;
        tracing::info!("created the Queue {name}");
    }
    Ok(())
}
