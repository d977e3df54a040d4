//! Brings an object to a wanted state, though others write to it too and answers get lost.

use std::time::Duration;

use serde_json::Value;

use crate::api::{ApiError, Store};
use crate::wire::Resource;
use crate::wire::tree;
use crate::writes::{Request, path_of};

/// Each of the pods that share a claim may lose the race to several others.
const MOST_TRIES: u32 = 40;
/// How many time-outs and server errors are retried before the write fails.
const MOST_UNCLEAR_ANSWERS: u32 = 3;
/// Each retry waits this much longer than the last, so that rival writers fall out of step.
const PAUSE: Duration = Duration::from_millis(20);

/// Why an object could not be brought to the wanted state.
#[derive(Debug, thiserror::Error)]
pub(crate) enum WriteError {
    #[error("{0}")]
    Api(#[from] ApiError),
    #[error("the API server's answer cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("others keep changing it")]
    Contended,
    #[error("{0}")]
    Superseded(&'static str),
}

pub(crate) async fn fetch<T: Resource>(
    store: &dyn Store,
    namespace: &str,
    name: &str,
) -> Result<T, WriteError> {
    Ok(tree::from_value(&store.get(path_of::<T>(namespace, name)).await?)?)
}

/// The same; `None` if there is no such object.
pub(crate) async fn find<T: Resource>(
    store: &dyn Store,
    namespace: &str,
    name: &str,
) -> Result<Option<T>, WriteError> {
    match fetch(store, namespace, name).await {
        Err(WriteError::Api(ApiError::Status { code: 404, .. })) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Sends what `next` asks for until that is nothing. Each request must hold only at the version that it was made for.
pub(crate) async fn converge<T: Resource>(
    store: &dyn Store,
    mut object: T,
    next: impl Fn(&T) -> Result<Option<Request>, WriteError> + Sync,
) -> Result<(), WriteError> {
    let mut unclear = 0;
    for round in 0..MOST_TRIES {
        let Some(request) = next(&object)? else { return Ok(()) };
        let answer: Result<Value, _> = store.write(request).await;
        match answer {
            Ok(written) => {
                object = tree::from_value(&written)?;
                continue;
            }
            Err(ApiError::Status { code: 409, .. }) => {}
            Err(ApiError::Unanswered(_) | ApiError::Status { code: 408 | 500.., .. })
                if unclear < MOST_UNCLEAR_ANSWERS =>
            {
                unclear += 1;
            }
            Err(error) => return Err(error.into()),
        }
        store.sleep(PAUSE * round).await;
        object = fetch(store, &object.meta().namespace, &object.meta().name).await?;
    }
    next(&object)?.map_or(Ok(()), |_| Err(WriteError::Contended))
}
