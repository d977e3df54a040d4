//! The plugin that binds pods through the API server.

use std::sync::Arc;

use bayplan_framework::plugin::{Assignment, Bind, BindError, Bound, Extensions, Plugin};
use bayplan_framework::profile::{NoArguments, Registry};

use crate::api::Api;

/// Binds every pod that reaches it, with a request to the pod's `binding` subresource.
#[derive(Debug)]
pub struct DefaultBinder {
    api: Arc<dyn Api>,
}

impl Plugin for DefaultBinder {
    const NAME: &'static str = "DefaultBinder";
    type State = ();

    fn register(&self, extensions: &mut Extensions<Self>) {
        extensions.bind();
    }
}

impl Bind for DefaultBinder {
    async fn bind(&self, assignment: &Assignment, (): &()) -> Result<Bound, BindError> {
        self.api.bind(assignment).await?;
        Ok(Bound::Yes)
    }
}

/// Adds the plugins that call the API server, with [`DefaultBinder`] as the last default. A second call
/// replaces the first one's `api`.
pub fn register(registry: &mut Registry, api: Arc<dyn Api>) {
    registry
        .register_with(move |_: NoArguments, _| Ok(DefaultBinder { api: Arc::clone(&api) }))
        .enable_by_default::<DefaultBinder>(0);
}
