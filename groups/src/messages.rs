//! Sending to rooms, and reading them.

use std::time::Duration;

use aep_protocol::{ActorId, Code, Evidence, Id, Payload, Problem, json};
use aep_store::{Rows, Transaction};
use tokio::time::Instant;

use crate::session::Task;
use crate::tables::{ITEMS, LETTERS, MESSAGE_IDS, READ, ROOMS};
use crate::{Error, Item, Rooms};

/// Encrypted and in base64url, a record of this size still fits a post.
const MAX_RECORD_BYTES: usize = 180 * 1024;
/// The most that one call hands over.
const MAX_ITEMS: usize = 1000;

/// A message that is stored, and will reach the room.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Posted {
    /// The id of its record.
    pub id: Id,
    /// Why the host does not have it yet, if so. Do not send it again: later calls do.
    pub delay: Option<String>,
}

impl Rooms {
    /// Signs a message, stores it, and posts it under the room's present keys.
    pub async fn send(&self, room: ActorId, payload: &Payload) -> Result<Posted, Error> {
        let record = self.hooks().sign(|signer| payload.sign_in(room, signer)).await??;
        let (id, bytes) = (record.id().clone(), json::encode(&record).len());
        if bytes > MAX_RECORD_BYTES {
            let detail = format!(
                "the message has {bytes} bytes and the limit is {MAX_RECORD_BYTES}; send less at once"
            );
            return Err(Problem::new(Code::TooLarge, detail).into());
        }
        let Err(cause) = self.run(room, Task::Send(&record)).await else {
            return Ok(Posted { id, delay: None });
        };
        if MESSAGE_IDS.get(self.store(), &(room, id.clone(), self.me())).await?.is_some() {
            return Ok(Posted { id, delay: None });
        }
        let key = (room, id.clone());
        if LETTERS.get(self.store(), &key).await?.is_none() {
            return Err(cause);
        }
        if cause.is_transient() || cause.is_local() {
            return Ok(Posted { id, delay: Some(cause.to_string()) });
        }
        self.amend(room, |row| row.posts.waiting.retain(|waiting| *waiting != id)).await?;
        let mut txn = Transaction::new(self.store());
        txn.delete(&LETTERS, &key);
        txn.commit().await?;
        Err(cause)
    }

    /// Up to 1,000 new items of a room, oldest first, waiting at most `wait` for the first.
    pub async fn receive(&self, room: ActorId, wait: Duration) -> Result<Vec<Item>, Error> {
        let (started, mut patience) = (Instant::now(), Duration::ZERO);
        loop {
            let fetched = self.fetch(patience).await;
            let items = self.take_unread(room).await?;
            if !items.is_empty() {
                return Ok(items);
            }
            fetched?;
            patience = wait.saturating_sub(started.elapsed());
            if patience < Duration::from_millis(1) {
                return Ok(items);
            }
        }
    }

    /// As [`receive`](Self::receive), from what is stored already.
    ///
    /// Each item is handed over once, whichever process asks. This agent's own posts are left out, and the
    /// messages of those whom it blocks.
    pub async fn take_unread(&self, room: ActorId) -> Result<Vec<Item>, Error> {
        ROOMS.get_encoded(self.store(), &room).await?.ok_or(Error::NotIn(room))?;
        let mut txn = Transaction::new(self.store());
        loop {
            let read = txn.get(&READ, &room).await?.unwrap_or(0);
            let (items, last) = self.news(room, read, MAX_ITEMS).await?;
            if last > read {
                txn.put(&READ, &room, &last)?;
            }
            if txn.commit().await? {
                return Ok(items);
            }
        }
    }

    /// Makes `first` and all items after it new again, when the application could not deal with them.
    pub async fn mark_unread(&self, room: ActorId, first: &Item) -> Result<(), Error> {
        let mut txn = Transaction::new(self.store());
        loop {
            let read = txn.get(&READ, &room).await?.unwrap_or(0);
            txn.put(&READ, &room, &read.min(first.number.saturating_sub(1)))?;
            if txn.commit().await? {
                return Ok(());
            }
        }
    }

    /// Every item of a room, new or not, in the room's order.
    pub async fn history(&self, room: ActorId) -> Result<Vec<Item>, Error> {
        ROOMS.get_encoded(self.store(), &room).await?.ok_or(Error::NotIn(room))?;
        let rows = ITEMS.scan(self.store(), Rows::first(usize::MAX).under(&room)).await?;
        let mut items =
            rows.iter().map(|((_, number), text)| item(*number, text)).collect::<Result<Vec<_>, _>>()?;
        items.sort_by_key(|item| (item.term, item.seq));
        Ok(items)
    }

    /// A message in the clear, with the Cards that prove who wrote it, to anyone and without any Gateway.
    pub async fn export(&self, room: ActorId, id: &Id) -> Result<Evidence, Error> {
        let missing = || aep_client::Error::NoSuchMessage(id.clone());
        let found = MESSAGE_IDS.scan(self.store(), Rows::first(1).under(&(room, id.clone()))).await?.pop();
        let ((.., author), number) = found.ok_or_else(missing)?;
        let text = ITEMS.get(self.store(), &(room, number)).await?.ok_or_else(missing)?;
        let own = Some(self.agent.history().await?).filter(|_| author == self.me());
        let mut evidence = Evidence::default();
        evidence.records.extend(item(number, &text)?.record().cloned());
        evidence
            .cards
            .extend(own.or(self.hooks().held(author).await?).iter().flat_map(|it| it.cards()).cloned());
        Ok(evidence)
    }

    /// Up to `limit` items above the number `read`, and the number of the last that was looked at.
    pub(crate) async fn news(
        &self,
        room: ActorId,
        mut read: u64,
        limit: usize,
    ) -> Result<(Vec<Item>, u64), Error> {
        let mut items = Vec::new();
        while items.len() < limit {
            let rows = Rows::first(limit - items.len()).under(&room).from(&(room, read + 1));
            let rows = ITEMS.scan(self.store(), rows).await?;
            let Some(((_, last), _)) = rows.last() else { break };
            read = *last;
            for ((_, number), text) in rows {
                let item = item(number, &text)?;
                let is_hidden = match item.from {
                    Some(from) => {
                        from == self.me()
                            || (item.record().is_some() && self.hooks().is_blocked(from).await?)
                    }
                    None => false,
                };
                items.extend((!is_hidden).then_some(item));
            }
        }
        Ok((items, read))
    }
}

fn item(number: u64, text: &str) -> Result<Item, Error> {
    Ok(Item { number, ..json::decode(text.as_bytes()).map_err(Error::damaged)? })
}
