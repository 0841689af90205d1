//! Receiving: mail is verified, stored, acknowledged, and only then handed to the application.

mod fetch;
mod former_homes;
mod judge;

use std::time::Duration;

use aep_protocol::api::MAX_WAIT_MS;
use aep_protocol::{Envelope, Header, Payload, Record, Timestamp};
use aep_store::{Rows, Transaction};
use tokio::time::Instant;

use crate::tables::{INBOX, Received, UNREAD};
use crate::{Agent, Error};

/// The most that one call hands over. The rest stays unread for the next.
const MAX_MESSAGES: usize = 1000;

/// A message whose envelope and record were verified against its sender's Card.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Message {
    /// Its id, sender, thread and times.
    pub header: Header,
    /// When it reached the mailbox, by the Gateway's clock.
    pub appended_at: Timestamp,
    /// What it says, if its record is a payload. A signature says who wrote it, not that it is safe to follow.
    pub payload: Option<Payload>,
    /// The signed record.
    pub record: Record,
    pub(crate) envelope: Envelope,
    number: u64,
}

impl Message {
    /// The text of a payload that has some.
    pub fn text(&self) -> Option<&str> {
        self.payload.as_ref()?.as_text()
    }

    fn from_row(number: u64, row: &Received) -> Result<Self, Error> {
        let envelope = Envelope::parse(row.envelope.as_bytes()).map_err(Error::damaged)?;
        let record = envelope
            .record()
            .ok()
            .flatten()
            .ok_or_else(|| Error::damaged("a stored message has no record"))?;
        let (header, payload) = (envelope.header().clone(), Payload::from_record(&record).ok());
        Ok(Self { header, appended_at: row.appended_at, payload, record, envelope, number })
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
            patience = wait.saturating_sub(started.elapsed()).min(Duration::from_millis(MAX_WAIT_MS));
            if patience < Duration::from_millis(1) {
                return Ok(messages);
            }
        }
    }

    /// Makes messages new again, when the application could not deal with them.
    pub async fn mark_unread(&self, messages: &[Message]) -> Result<(), Error> {
        let mut txn = Transaction::new(self.store());
        for message in messages {
            txn.put(&UNREAD, &message.number, &())?;
        }
        Ok(txn.commit().await.map(drop)?)
    }

    /// Every message received, new or not, oldest first.
    pub async fn messages(&self) -> Result<Vec<Message>, Error> {
        let rows = INBOX.scan(self.store(), Rows::first(usize::MAX)).await?;
        rows.iter().map(|(number, row)| Message::from_row(*number, row)).collect()
    }

    /// As [`receive`](Self::receive), from what is stored already, with no call to any Gateway.
    pub async fn take_unread(&self) -> Result<Vec<Message>, Error> {
        let mut txn = Transaction::new(self.store());
        loop {
            let mut messages = Vec::new();
            for (number, ()) in txn.scan(&UNREAD, Rows::first(MAX_MESSAGES)).await? {
                // Reading the mark is what makes the commit fail if another process takes it first.
                if let (Some(()), Some(row)) =
                    (txn.get(&UNREAD, &number).await?, INBOX.get(self.store(), &number).await?)
                {
                    txn.delete(&UNREAD, &number);
                    messages.push(Message::from_row(number, &row)?);
                }
            }
            if txn.commit().await? {
                return Ok(messages);
            }
        }
    }
}
