//! Warms up the connection: while there is none, one request goes first and the others wait for it.
//!
//! The pool learns only from a handshake that the server speaks HTTP/2. Until then it opens a connection for each
//! request, and a burst of binds would pay for a hundred handshakes to use one.

use std::time::Duration;

use tokio::sync::watch;

/// The others wait no longer than this, in case it is the request that is slow.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Default, PartialEq)]
enum PoolState {
    #[default]
    Unknown,
    BeingTried,
    Open,
}

#[derive(Clone, Default)]
pub(super) struct WarmUp(watch::Sender<PoolState>);

impl WarmUp {
    pub(super) async fn send<T, E>(self, request: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let state = *self.0.borrow();
        match state {
            PoolState::Unknown => _ = self.0.send_replace(PoolState::BeingTried),
            PoolState::BeingTried => {
                let mut changes = self.0.subscribe();
                _ = tokio::time::timeout(
                    LONGEST_WAIT,
                    changes.wait_for(|state| *state != PoolState::BeingTried),
                )
                .await;
            }
            PoolState::Open => {}
        }
        let outcome = request.await;
        let found = if outcome.is_ok() { PoolState::Open } else { PoolState::Unknown };
        self.0.send_if_modified(|state| std::mem::replace(state, found) != found);
        outcome
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn one_request_goes_ahead_at_first_and_after_a_failure() {
        let warm_up = WarmUp::default();
        let burst = async |outcome: Result<(), ()>| {
            let log = RefCell::new(String::new());
            let request = async || {
                log.borrow_mut().push('(');
                tokio::task::yield_now().await;
                log.borrow_mut().push(')');
                outcome
            };
            join_all((0..3).map(|_| warm_up.clone().send(request()))).await;
            log.take()
        };
        assert_eq!(
            [burst(Ok(())).await, burst(Err(())).await, burst(Ok(())).await],
            ["()(())", "((()))", "()(())"]
        );
    }
}
