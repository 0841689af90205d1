//! Bringing all of an agent's rooms up to date.

use std::time::Duration;

use aep_protocol::{ActorId, Backoff};
use aep_store::{Rows, Transaction, commit_with_retry};
use futures::{FutureExt, StreamExt};
use tokio::time::Instant;

use crate::session::{MAX_BACKOFF, Task};
use crate::tables::{ROOMS, STOCK};
use crate::{Error, Rooms};

const ROOMS_AT_ONCE: usize = 8;
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), MAX_BACKOFF);
const RESTOCK_RETRY: Duration = Duration::from_mins(1);

impl Rooms {
    /// Fetches mail, waiting at most `wait` for the first entry, and uses it to bring every room up to date.
    ///
    /// An unreachable host is not an error: later calls try its room again.
    pub async fn fetch(&self, wait: Duration) -> Result<(), Error> {
        // First process what other calls have fetched or left undone, which must not wait for more mail.
        let was_idle = wait.is_zero() || !self.maintain_all().await?;
        let fetched = self.hooks().fetch_waiting(if was_idle { wait } else { Duration::ZERO }).await;
        self.maintain_all().await?;
        fetched?;
        self.stock_quietly().await;
        Ok(())
    }

    /// As [`fetch`](Self::fetch), but uses only the mail that is already stored. Key packages are restocked only if
    /// this agent has had some before.
    pub async fn process(&self) -> Result<(), Error> {
        self.maintain_all().await?;
        if STOCK.get_encoded(self.store(), &()).await?.is_some() {
            self.stock_quietly().await;
        }
        Ok(())
    }

    /// Asks a room's host for the entries that have not arrived by mail yet, and posts the messages that are waiting.
    pub async fn catch_up(&self, room: ActorId) -> Result<(), Error> {
        self.run(self.current(room).await?, Task::CatchUp).await?;
        self.follow_successors().boxed().await
    }

    /// As [`stock`](Self::stock), but a failure is only logged, and calls in the next minute do nothing.
    pub async fn stock_quietly(&self) {
        // Back off after a failure, since each attempt makes new packages and `process` is called for every event.
        if self.restock_at.lock().is_some_and(|at| Instant::now() < at) {
            return;
        }
        if let Err(cause) = self.stock().await {
            *self.restock_at.lock() = Some(Instant::now() + RESTOCK_RETRY);
            tracing::warn!("key packages for rooms could not be left at the home: {cause}");
        }
    }

    /// Maintains every room that needs it, and returns whether any has new items.
    async fn maintain_all(&self) -> Result<bool, Error> {
        self.read_notes().await?;
        self.rejoin().boxed().await?;
        let mut with_mail = self.hooks().rooms_with_mail().await?;
        let mut maintaining = Vec::new();
        for (room, row) in ROOMS.scan(self.store(), Rows::first(usize::MAX)).await? {
            let has_mail = with_mail.extract_if(.., |it| *it == room).count() > 0;
            if has_mail || self.needs_upkeep(&row).await? {
                maintaining.push(self.maintain(room, row.items));
            } else {
                self.log_items(room).await?;
            }
        }
        let outcomes: Vec<_> =
            futures::stream::iter(maintaining).buffered(ROOMS_AT_ONCE).collect().boxed().await;
        self.follow_successors().boxed().await?;
        for never_joined in with_mail {
            // It may be a successor that this agent has joined just now.
            if ROOMS.get_encoded(self.store(), &never_joined).await?.is_some() {
                continue;
            }
            let mut txn = Transaction::new(self.store());
            commit_with_retry!(txn, {
                for (number, _) in self.hooks().room_mail(never_joined).await? {
                    self.hooks().drop_room_mail(&mut txn, never_joined, number).await?;
                }
            });
        }
        Ok(outcomes.into_iter().collect::<Result<Vec<_>, _>>()?.contains(&true))
    }

    async fn maintain(&self, room: ActorId, items_before: u64) -> Result<bool, Error> {
        match self.run(room, Task::Maintain).await {
            Err(cause) if !cause.is_local() => {
                tracing::warn!("{room} will be tried again: {cause}");
                let now = self.now();
                let postponed = self.amend(room, |row| {
                    let failures = row.upkeep.backoff.0;
                    row.upkeep.backoff = (failures + 1, now + BACKOFF.delay(failures));
                });
                postponed.await?;
            }
            outcome => outcome?,
        }
        self.log_items(room).await?;
        Ok(ROOMS.get(self.store(), &room).await?.is_some_and(|row| row.items > items_before))
    }
}
