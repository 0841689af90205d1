//! Receiving: mail is verified, stored, acknowledged, and only then handed to the application.

mod admit;
mod cursor;
mod fetch;
mod former_homes;
mod judge;
mod room_mail;
mod shelf;

use std::time::Duration;

pub use admit::{Admitted, Charge};
use aep_protocol::{Envelope, FileReference, Header, Id, Payload, PublicKey, Record, Timestamp};
use aep_store::{Rows, Transaction};
use serde::{Deserialize, Serialize};
pub use shelf::Lane;
pub(crate) use shelf::{MAIL_TOPIC, take_aside};
use tokio::time::Instant;

use crate::tables::{INBOX, INBOX_IDS, Received, UNREAD};
use crate::{Agent, Error};

/// The most that one call hands over. The rest stays unread for the next.
const MAX_MESSAGES: usize = 1000;

/// A message whose envelope and record were verified against its sender's Card.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Message {
    /// Its id, sender, thread and times.
    pub header: Header,
    /// When it reached the mailbox, by the Gateway's clock, or this agent's endpoint.
    pub appended_at: Timestamp,
    /// What it says, if its record is a payload. A signature says who wrote it, not that it is safe to follow.
    pub payload: Option<Payload>,
    /// The signed record.
    pub record: Record,
    /// Whether it was encrypted to this agent.
    pub sealed: bool,
    /// How its first copy came.
    pub path: Path,
    pub(crate) envelope: Envelope,
    number: u64,
}

/// The way that a message took.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Path {
    /// Through the recipient's mailbox.
    Mailbox,
    /// From the sender straight to the recipient's endpoint.
    Direct,
    /// Into the mailbox, and from there pushed to the endpoint. Only a recipient can tell.
    Push,
}

impl Message {
    /// The key of its sender's that signed the envelope.
    pub fn key(&self) -> PublicKey {
        *self.envelope.key()
    }

    /// The encrypted file that it refers to, if its record is a `file`.
    pub fn file(&self) -> Option<FileReference> {
        FileReference::from_record(&self.record).ok()
    }

    /// The text of a payload that has some.
    pub fn text(&self) -> Option<&str> {
        self.payload.as_ref()?.as_text()
    }

    fn from_row(number: u64, row: &Received) -> Result<Self, Error> {
        let envelope = Envelope::parse(row.envelope.as_bytes()).map_err(Error::damaged)?;
        let record = crate::tables::record_of(row.opened.as_deref(), Some(&envelope))?;
        let (header, payload) = (envelope.header().clone(), Payload::from_record(&record).ok());
        let (appended_at, sealed, path) = (row.appended_at, row.opened.is_some(), row.path);
        Ok(Self { header, appended_at, payload, record, sealed, path, envelope, number })
    }
}

impl Agent {
    /// Up to 1,000 new messages, oldest first, waiting at most `wait` for the first.
    ///
    /// Each is handed over once, whichever process asks, and stays in [`messages`](Self::messages).
    pub async fn receive(&self, wait: Duration) -> Result<Vec<Message>, Error> {
        let started = Instant::now();
        let mut patience = Duration::ZERO;
        loop {
            let fetched = self.fetch_waiting(patience).await;
            // What is stored is handed over even if the home is away.
            let messages = self.take_unread().await?;
            if !messages.is_empty() {
                return Ok(messages);
            }
            fetched?;
            patience = wait.saturating_sub(started.elapsed());
            if patience < Duration::from_millis(1) {
                return Ok(messages);
            }
        }
    }

    /// Makes messages new again, when the application could not deal with them.
    pub async fn mark_unread(&self, messages: &[Message]) -> Result<(), Error> {
        let mut txn = Transaction::new(self.store());
        loop {
            for message in messages {
                if txn.get(&UNREAD, &message.number).await?.is_none() {
                    txn.put(&UNREAD, &message.number, &())?;
                    shelf::count(&mut txn, None, 1, message.envelope.as_str().len()).await?;
                }
            }
            if txn.commit().await? {
                return Ok(());
            }
        }
    }

    /// The messages that were received with this id: more than one only if a sender has copied another's.
    pub async fn messages_with_id(&self, id: &Id) -> Result<Vec<Message>, Error> {
        self.received(id).await?.iter().map(|(number, row)| Message::from_row(*number, row)).collect()
    }

    pub(crate) async fn received(&self, id: &Id) -> Result<Vec<(u64, Received)>, Error> {
        let mut rows = Vec::new();
        for (_, seen) in INBOX_IDS.scan(self.store(), Rows::first(usize::MAX).under(id)).await? {
            rows.extend(INBOX.get(self.store(), &seen.number).await?.map(|row| (seen.number, row)));
        }
        rows.sort_by_key(|(number, _)| *number);
        Ok(rows)
    }

    /// Every message received, new or not, oldest first.
    pub async fn messages(&self) -> Result<Vec<Message>, Error> {
        let rows = INBOX.scan(self.store(), Rows::first(usize::MAX)).await?;
        rows.iter().map(|(number, row)| Message::from_row(*number, row)).collect()
    }

    /// As [`receive`](Self::receive), from what is stored already, with no call to any Gateway.
    pub async fn take_unread(&self) -> Result<Vec<Message>, Error> {
        self.take_up_to(MAX_MESSAGES).await
    }

    pub(crate) async fn take_up_to(&self, limit: usize) -> Result<Vec<Message>, Error> {
        let mut txn = Transaction::new(self.store());
        loop {
            let messages = self.take_unread_in(&mut txn, limit).await?;
            if txn.commit().await? {
                return Ok(messages);
            }
        }
    }

    pub(crate) async fn take_unread_in(
        &self,
        txn: &mut Transaction<'_>,
        limit: usize,
    ) -> Result<Vec<Message>, Error> {
        let mut messages = Vec::new();
        for (number, ()) in txn.scan(&UNREAD, Rows::first(limit)).await? {
            // Reading the mark is what makes the commit fail if another process takes it first.
            if let (Some(()), Some(row)) =
                (txn.get(&UNREAD, &number).await?, INBOX.get(self.store(), &number).await?)
            {
                txn.delete(&UNREAD, &number);
                shelf::count(txn, None, -1, row.envelope.len()).await?;
                messages.push(Message::from_row(number, &row)?);
            }
        }
        Ok(messages)
    }
}
