//! One request and its whole answer, within a deadline.

use std::time::Duration;

use bayplan_kubernetes::api::ApiError;
use bayplan_kubernetes::wire::protobuf;
use bytes::Bytes;
use http::{HeaderValue, Request};
use kube::core::Status;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::error::explain;
use crate::throttle::Gate;

/// A proxy's error may be a whole page, and a message ends up in logs and on pods.
const LONGEST_MESSAGE: usize = 512;

/// The encodings that an answer may come in.
#[derive(Clone, Copy)]
pub(crate) enum Accept {
    Json,
    /// A custom resource has no protobuf, and a server need not offer any.
    ProtobufOrJson,
}

impl Accept {
    pub(crate) fn header(self) -> HeaderValue {
        HeaderValue::from_static(match self {
            Self::Json => "application/json",
            Self::ProtobufOrJson => "application/vnd.kubernetes.protobuf, application/json",
        })
    }
}

/// The body of a success. If the server asks for a pause, this closes `gate`.
pub(crate) async fn exchange(
    client: &kube::Client,
    request: Request<Bytes>,
    deadline: Duration,
    gate: &Gate,
) -> Result<Bytes, ApiError> {
    let answer = async {
        let response = client.send(request.map(Into::into)).await?;
        gate.close_if_asked(&response);
        Ok((response.status(), response.into_body().collect_bytes().await?))
    };
    match timeout(deadline, answer).await {
        Ok(Ok((status, body))) if status.is_success() => Ok(body),
        Ok(Ok((status, body))) => {
            Err(ApiError::Status { code: status.as_u16(), message: failure_message(&body) })
        }
        Ok(Err(error)) => Err(ApiError::Unanswered(explain(&error))),
        Err(_) => Err(ApiError::Unanswered(format!("timed out after {deadline:.0?}"))),
    }
}

pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|error| ApiError::Unanswered(error.to_string()))
}

/// What the body of an answer says about its failure.
pub(crate) fn failure_message(body: &[u8]) -> String {
    if let Ok(failure) = protobuf::Failure::decode(body) {
        return failure.message.into();
    }

    match serde_json::from_slice::<Status>(body) {
        Ok(status) if !status.message.is_empty() => status.message,
        _ => String::from_utf8_lossy(&body[..body.len().min(LONGEST_MESSAGE)]).trim().to_owned(),
    }
}
