use std::time::Duration;

use aep_client::{Agent, Error};
use tokio::time::{Instant, sleep};

const RETRY: Duration = Duration::from_secs(1);

/// Fetches until a message is unread. Nothing is taken, and a wait outlasts a restart of the Gateway.
pub(crate) async fn await_mail(agent: &Agent, wait: Duration) -> Result<(), Error> {
    let (started, mut left) = (Instant::now(), Duration::ZERO);
    loop {
        let fetched = agent.hooks().fetch_waiting(left).await;
        left = wait.saturating_sub(started.elapsed());
        let is_hopeless = fetched.as_ref().is_err_and(|cause| !cause.is_transient());
        if left.is_zero() || is_hopeless || agent.hooks().has_unread().await? {
            return fetched;
        }
        if fetched.is_err() {
            sleep(RETRY.min(left)).await;
            left = wait.saturating_sub(started.elapsed());
        }
    }
}
