//! Counts.

use std::collections::BTreeMap;

use aep_ports::Store;
use aep_protocol::api::{SendStatus, Taken};
use aep_protocol::{Code, Problem};
use aep_store::{Key, Rows, Table};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::rooms::tables::ROOM_COUNT;
use crate::tables::{HANDLES, MAILBOXES, QUEUES, STRANGER_COUNT, WITNESSING};
use crate::{Error, Gateway};

const PAGE: usize = 1024;

/// What the store holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Census {
    /// The Actors that live here, rooms apart.
    pub agents: u64,
    /// The rooms that are hosted here.
    pub rooms: u64,
    /// The handles that are held.
    pub handles: u64,
    /// The agents that are suspended.
    pub suspended: u64,
    /// The Cards of unknown senders.
    pub stranger_cards: u64,
    /// The entries of mailboxes that are not acknowledged.
    pub unread: u64,
    /// Their bytes.
    pub unread_bytes: u64,
    /// The envelopes that wait for other Gateways.
    pub queued: u64,
    /// Their bytes.
    pub queued_bytes: u64,
}

/// What has become of envelopes since the Gateway started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tally {
    /// Put in a mailbox here.
    pub accepted: u64,
    /// Put in the outbox.
    pub queued: u64,
    /// Offered again.
    pub duplicates: u64,
    /// Not taken, by code.
    pub refused: BTreeMap<String, u64>,
    /// Taken from the outbox by another Gateway.
    pub forwarded: u64,
    /// Refused by another Gateway for good, or dropped by the operator.
    pub bounced: u64,
    /// The calls that wait for mail now.
    pub waiting_syncs: u64,
}

impl Tally {
    pub(crate) fn count_sends(
        &mut self,
        offered: usize,
        results: &Result<Vec<Result<Taken, Problem>>, Error>,
    ) {
        match results {
            Err(Error::Refused(problem)) => self.count_refusals(problem.code, offered),
            Err(_) => self.count_refusals(Code::Unavailable, offered),
            Ok(results) => results.iter().for_each(|result| match result {
                Ok(taken) if taken.duplicate => self.duplicates += 1,
                Ok(taken) if taken.status == SendStatus::Queued => self.queued += 1,
                Ok(_) => self.accepted += 1,
                Err(problem) => self.count_refusals(problem.code, 1),
            }),
        }
    }

    fn count_refusals(&mut self, code: Code, envelopes: usize) {
        *self.refused.entry(code.as_str().into()).or_default() += envelopes as u64;
    }
}

impl Gateway {
    /// The counts since the start. It reads nothing.
    pub fn tally(&self) -> Tally {
        let waiting_syncs = self.core.waiters.lock().total;
        Tally { waiting_syncs, ..self.core.tally.lock().clone() }
    }

    /// Counts what is stored. It reads a few small rows for each agent.
    pub async fn census(&self) -> Result<Census, Error> {
        let (store, mut census, mut residents) = (self.store(), Census::default(), 0_u64);
        census.rooms = ROOM_COUNT.get(store, &()).await?.unwrap_or(0);
        census.stranger_cards = STRANGER_COUNT.get(store, &()).await?.unwrap_or(0);
        census.suspended = self.roll().await?.suspended.len() as u64;
        for_each(store, &WITNESSING, |_| residents += 1).await?;
        census.agents = residents.saturating_sub(census.rooms);
        for_each(store, &HANDLES, |held| census.handles += u64::from(held.released_at.is_none())).await?;
        for_each(store, &MAILBOXES, |mailbox| {
            census.unread += mailbox.unread.messages;
            census.unread_bytes += mailbox.unread.bytes;
        })
        .await?;
        for_each(store, &QUEUES, |usage| {
            census.queued += usage.messages;
            census.queued_bytes += usage.bytes;
        })
        .await?;
        Ok(census)
    }
}

async fn for_each<K: Key, V: Serialize + DeserializeOwned>(
    store: &dyn Store,
    table: &Table<K, V>,
    mut visit: impl FnMut(&V),
) -> Result<(), Error> {
    let mut rows = Rows::first(PAGE);
    loop {
        let mut page = table.scan(store, rows.clone()).await?;
        page.iter().for_each(|(_, value)| visit(value));
        match page.pop().filter(|_| page.len() + 1 == PAGE) {
            Some((last, _)) => rows = rows.from(&(last, 0_u8)),
            None => return Ok(()),
        }
        tokio::task::yield_now().await;
    }
}
