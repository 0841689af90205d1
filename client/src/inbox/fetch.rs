//! Emptying a mailbox into the store.

use std::time::Duration;

use aep_protocol::api::{MAX_SYNC_LIMIT, MAX_WAIT_MS, Page};
use aep_protocol::{ActorId, Card, Code, Timestamp};
use aep_store::Rows;
use serde_json::{Value, json};

use crate::identity::Me;
use crate::tables::OUTBOX;
use crate::{Agent, Binding, CallError, Error, Path};

/// One call fetches no more, so that it ends even while mail keeps coming.
const MAX_PAGES: usize = 100;
/// While mail waits in the outbox, a wait for incoming mail is cut this short, to retry it.
const OUTBOX_RETRY: Duration = Duration::from_secs(2);

impl Agent {
    /// Stores new mail and applies new receipts, without marking any message as read.
    pub async fn fetch(&self) -> Result<(), Error> {
        self.fetch_waiting(Duration::ZERO).await
    }

    pub(crate) async fn fetch_waiting(&self, wait: Duration) -> Result<(), Error> {
        let wait = wait.min(Duration::from_millis(MAX_WAIT_MS));
        let fetched = self.wherever_home_is(|| self.fetch_from_homes(wait)).await;
        if fetched.is_err() {
            self.take_shortcuts(true).await?;
        }
        fetched?;
        // After the receipts, so that what they answer is not sent again, and what they bounce is.
        self.flush().await
    }

    async fn fetch_from_homes(&self, mut wait: Duration) -> Result<(), Error> {
        let me = self.current().await?;
        self.tell_witnesses(&me).await?;
        self.drain_former_homes().await?;
        self.judge_held().await?;
        if !OUTBOX.scan(self.store(), Rows::first(1)).await?.is_empty() {
            wait = wait.min(OUTBOX_RETRY);
        }
        let home = self.chosen(&me.home.url);
        match self.drain(&me, &home, me.home.gateway, wait).await {
            // Either the home has lost the registration or some of the Card, or another process has just changed it.
            Err(Error::Gateway(cause))
                if matches!(
                    cause.code(),
                    Some(Code::UnknownSender | Code::KeyNotValid | Code::NotPermitted)
                ) =>
            {
                let me = self.me().await?;
                self.publish(&me).await?;
                match self.drain(&me, &self.chosen(&me.home.url), me.home.gateway, Duration::ZERO).await {
                    Err(Error::Gateway(cause)) if cause.code() == Some(Code::KeyNotValid) => {
                        return Err(self.explain_invalid_key(&me).await);
                    }
                    outcome => outcome?,
                }
            }
            outcome => outcome?,
        };
        Ok(())
    }

    /// Reads a mailbox, and answers whether it got to the end. Each page is durable here before it is
    /// acknowledged there.
    pub(super) async fn drain(
        &self,
        me: &Me,
        binding: &Binding,
        gateway: ActorId,
        mut wait: Duration,
    ) -> Result<bool, Error> {
        for _ in 0..MAX_PAGES {
            let params =
                json!({"limit": MAX_SYNC_LIMIT, "wait_ms": std::mem::take(&mut wait).as_millis() as u64});
            let sync = |call: Value| async move { binding.sync(&call).await };
            let Page { entries, more, head, url, .. } =
                self.signed(me, (gateway, "sync", &params), sync).await?;
            let is_earlier = |card: &Card| Some(card.name()) == head && card.name() != me.head.name();
            if gateway == me.home.gateway && me.history.cards().iter().any(is_earlier) {
                self.publish(me).await?;
            }
            if let Some(url) = url.filter(|_| gateway == me.home.gateway) {
                Box::pin(self.follow_hint(me, &url)).await?;
            }
            let Some(last) = entries.last() else { return Ok(true) };
            if gateway != me.home.gateway {
                self.fetch_senders_cards(binding, &entries).await?;
            }
            self.judge_and_store(
                entries.iter().map(|entry| (entry.appended_at, entry.envelope.get())).collect(),
                Path::Mailbox,
            )
            .await?;
            let ack = |call: Value| async move { binding.ack(&call).await };
            self.signed(me, (gateway, "ack", &json!({"cursor": last.cursor})), ack).await?;
            if !more {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Makes a signed call, once more by the Gateway's clock if this agent's is too far off.
    pub(crate) async fn signed<T, F: Future<Output = Result<T, CallError>>>(
        &self,
        me: &Me,
        (gateway, action, params): (ActorId, &str, &Value),
        send: impl Fn(Value) -> F,
    ) -> Result<T, CallError> {
        let call_at = |now: Timestamp| me.signer_at(now, &self.ports).call(gateway, action, params);
        match send(call_at(self.now())).await {
            Err(CallError::Refused(problem))
                if problem.code == Code::StaleRequest && problem.now.is_some() =>
            {
                tracing::warn!(
                    "this machine's clock is over 5 minutes from the Gateway's; set it, or sending will fail"
                );
                send(call_at(problem.now.unwrap_or_default())).await
            }
            outcome => outcome,
        }
    }
}
