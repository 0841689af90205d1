//! An agent that stays awake: it answers at its endpoint, and keeps an eye on its mailbox.

use std::time::Duration;

use aep_client::{Agent, Error, Message};
use futures::StreamExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::Responder;
use crate::responder::Lookup;

const MAX_WAITING_LOOKUPS: usize = 256;
const LOOKUPS_AT_ONCE: usize = 16;
/// A home that has pushed within this is left to push, and the mailbox is only glanced at.
const TRUST_PUSHES_FOR: Duration = Duration::from_mins(10);
const GLANCE_EVERY: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(2);

/// Takes an agent's mail by every path, until it is dropped. It needs a tokio runtime.
pub struct Listener {
    pub(crate) responder: Responder,
    pub(crate) tasks: JoinSet<()>,
}

impl Listener {
    /// A listener with no socket yet. For a webhook, serve its [`responder`](Self::responder), and name the
    /// URL with [`Agent::set_endpoints`].
    pub fn start(agent: &Agent) -> Self {
        let (lookups, waiting) = mpsc::channel(MAX_WAITING_LOOKUPS);
        let (responder, mut tasks) = (Responder::new(agent.clone(), lookups), JoinSet::new());
        tasks.spawn(look_up(agent.clone(), waiting));
        tasks.spawn(watch_mailbox(responder.clone()));
        Self { responder, tasks }
    }

    /// What answers the requests to its endpoint.
    pub fn responder(&self) -> Responder {
        self.responder.clone()
    }

    /// As [`Agent::receive`], for mail that comes by any path. A home that is away is no error.
    pub async fn receive(&self, wait: Duration) -> Result<Vec<Message>, Error> {
        let take =
            || async { Ok(Some(self.responder.0.agent.take_unread().await?).filter(|all| !all.is_empty())) };
        Ok(self.wait_for(wait, take).await?.unwrap_or_default())
    }

    /// As [`receive`](Self::receive), one at a time, so that a crash finds at most one handed over and not dealt with.
    pub async fn next(&self, wait: Duration) -> Result<Option<Message>, Error> {
        self.wait_for(wait, || self.responder.0.agent.hooks().take_next()).await
    }

    /// Only the wait is ever cut short, never the taking.
    async fn wait_for<T, F>(&self, wait: Duration, take: impl Fn() -> F) -> Result<Option<T>, Error>
    where
        F: Future<Output = Result<Option<T>, Error>>,
    {
        let (mail, started) = (self.responder.0.agent.hooks().watch_mail(), Instant::now());
        loop {
            let taken = take().await?;
            if taken.is_some()
                || timeout(wait.saturating_sub(started.elapsed()), mail.changed()).await.is_err()
            {
                return Ok(taken);
            }
        }
    }

    /// Ends its tasks, and waits until they have.
    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
    }
}

async fn look_up(agent: Agent, mut waiting: mpsc::Receiver<Lookup>) {
    let (agent, waiting) = (&agent, futures::stream::poll_fn(|context| waiting.poll_recv(context)));
    let each = |(actor, done): Lookup| async move {
        _ = agent
            .resolve(actor)
            .await
            .inspect_err(|cause| tracing::debug!(%actor, %cause, "a sender was not looked up"));
        drop(done);
    };
    waiting.for_each_concurrent(LOOKUPS_AT_ONCE, each).await;
}

/// The home may be unable to reach the endpoint, so it is asked for mail until it shows that it can.
async fn watch_mailbox(Responder(shared): Responder) {
    let mut is_away = false;
    loop {
        let is_pushing = shared.pushed_at.lock().is_some_and(|at| at.elapsed() < TRUST_PUSHES_FOR);
        let wait = if is_pushing || is_away { Duration::ZERO } else { GLANCE_EVERY };
        if let Err(cause) = shared.agent.hooks().fetch_waiting(wait).await {
            if !std::mem::replace(&mut is_away, true) {
                tracing::warn!(
                    "the mailbox cannot be read, and will be tried again; direct mail still comes: {cause}"
                );
            }
            sleep(RETRY).await;
            continue;
        }
        is_away = false;
        let glance_at = Instant::now() + GLANCE_EVERY;
        // What was pushed may have put a rejection, or a message to seal again, in the outbox.
        while is_pushing
            && timeout_at(glance_at, shared.pushed.notified()).await.is_ok()
            && Instant::now() < glance_at
        {
            _ = shared.agent.flush().await;
        }
    }
}
