//! Asks the API server which of the rights that the configuration needs are missing, and logs each.

mod needs;

use std::fmt;
use std::time::Duration;

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::PostParams;
use tokio::time::{sleep, timeout};

use self::needs::{Condition, Need};
use crate::config_map::Address;
use crate::error::explain;
use crate::{Duties, LastGood, LeaseName, backoff};

/// For all the questions of one try.
const DEADLINE: Duration = Duration::from_mins(1);

/// The rights to check. Nothing depends on the outcome: a right that is granted later takes effect at once.
#[must_use]
pub struct RightsCheck {
    client: kube::Client,
    needs: Vec<Need>,
}

impl RightsCheck {
    pub(crate) fn new<'a>(
        client: kube::Client,
        duties: &Duties,
        leases: impl Iterator<Item = &'a LeaseName>,
        history: &Address,
    ) -> Self {
        let mut needs = needs::to_schedule(duties);
        needs.extend(leases.flat_map(needs::to_hold));
        if duties.keeps_history {
            needs.extend(needs::to_store(history, "a restart loses the fairness history"));
        }
        Self { client, needs }
    }

    /// Adds those for keeping the last good configuration.
    pub fn with_last_good(mut self, last_good: Option<&LastGood>) -> Self {
        let loss = "a restart cannot fall back on the last good configuration";
        self.needs
            .extend(last_good.into_iter().flat_map(|last_good| needs::to_store(last_good.address(), loss)));
        self
    }

    /// Adds those for checking clients' tokens.
    pub fn with_token_reviews(mut self, are_needed: bool) -> Self {
        self.needs.extend(needs::to_review_tokens().into_iter().filter(|_| are_needed));
        self
    }

    /// Logs what is missing, as soon as the API server answers.
    pub async fn run(self) {
        let mut failures = 0_u32;
        let missing = loop {
            match timeout(DEADLINE, self.missing()).await {
                Ok(Ok(missing)) => break missing,
                Ok(Err(kube::Error::Api(status))) if matches!(status.code, 400 | 403 | 404) => {
                    return tracing::warn!(
                        "cannot check its own rights: {}",
                        explain(&kube::Error::Api(status))
                    );
                }
                // The watches tell of an API server that does not answer.
                _ => failures = failures.saturating_add(1),
            }
            sleep(backoff::jittered(backoff::after(failures))).await;
        };
        for need in &missing {
            tracing::warn!("lacks the right to {need}; until it is granted, {}", need.loss);
        }
        tracing::info!(missing = missing.len(), "checked its rights");
    }

    async fn missing(&self) -> kube::Result<Vec<&Need>> {
        let mut missing = Vec::new();
        for need in &self.needs {
            if !self.is_granted(need).await? && self.applies(need).await? {
                missing.push(need);
            }
        }
        Ok(missing)
    }

    async fn is_granted(&self, need: &Need) -> kube::Result<bool> {
        let reviews = kube::Api::<SelfSubjectAccessReview>::all(self.client.clone());
        for group in &need.groups {
            for verb in need.verbs {
                let asked = ResourceAttributes {
                    verb: Some((*verb).to_owned()),
                    group: Some((*group).to_owned()),
                    resource: Some(need.resource.to_owned()),
                    subresource: need.subresource.map(str::to_owned),
                    namespace: need.namespace.clone(),
                    name: need.name.clone(),
                    ..ResourceAttributes::default()
                };
                let spec = SelfSubjectAccessReviewSpec {
                    resource_attributes: Some(asked),
                    non_resource_attributes: None,
                };
                let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
                if reviews
                    .create(&PostParams::default(), &review)
                    .await?
                    .status
                    .is_some_and(|status| status.allowed)
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    async fn applies(&self, need: &Need) -> kube::Result<bool> {
        let wanted_status = match need.condition {
            Condition::Always => return Ok(true),
            Condition::Served => None,
            Condition::HasStatus(has_status) => Some(has_status),
        };
        let served = match kube::discovery::group(&self.client, need.groups[0]).await {
            Err(kube::Error::Discovery(_)) => return Ok(false),
            group => group?.resources_by_stability(),
        };
        Ok(served.iter().any(|(resource, capabilities)| {
            let has_status =
                capabilities.subresources.iter().any(|(subresource, _)| subresource.plural == "status");
            resource.plural == need.resource && wanted_status.is_none_or(|wanted| wanted == has_status)
        }))
    }
}

impl fmt::Debug for RightsCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RightsCheck").field("needs", &self.needs).finish_non_exhaustive()
    }
}
