//! The flags that lead a user's command to a cluster.

use std::path::PathBuf;

use bayplan_shim::UserClient;

use crate::Failure;

#[derive(Debug, clap::Args)]
pub(crate) struct ClusterArgs {
    /// The cluster and your credentials [default: $KUBECONFIG, ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    pub(crate) async fn user_client(&self) -> Result<UserClient, Failure> {
        UserClient::new(self.kubeconfig.as_deref(), self.context.as_deref()).await.map_err(Failure::input)
    }
}
