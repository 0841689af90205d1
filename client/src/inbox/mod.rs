//! Receiving: mail is verified, stored, acknowledged, and only then handed to the application.

mod admit;
mod copies;
mod fetch;
mod former_homes;
pub(crate) mod held;
mod judge;
mod lanes;
mod overdue;
mod room_mail;
mod storing;

use std::time::Duration;

pub use admit::{Admitted, Charge};
use aep_protocol::{Envelope, FileReference, Header, Id, Payload, PublicKey, Record, Timestamp};
use aep_store::Rows;
pub(crate) use fetch::Fetch;
pub use lanes::Lane;
use serde::{Deserialize, Serialize};

use crate::hooks::Hooks;
use crate::log::{Feed, Logged, PageSize};
use crate::tables::{INBOX, INBOX_IDS, Received};
use crate::wait::Wait;
use crate::{Agent, Error};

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
    /// Its place in the event log.
    pub cursor: u64,
    /// Whether it may have been handed over before, to a caller that did not finish with it.
    pub redelivered: bool,
    pub(crate) envelope: Envelope,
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

    pub(crate) fn from_row(cursor: u64, row: &Received) -> Result<Self, Error> {
        let envelope = Envelope::parse(row.envelope.as_bytes()).map_err(Error::damaged)?;
        let record = crate::tables::record_of(row.opened.as_deref(), Some(&envelope))?;
        let (header, payload) = (envelope.header().clone(), Payload::from_record(&record).ok());
        let (appended_at, sealed, path) = (row.appended_at, row.opened.is_some(), row.path);
        Ok(Self { header, appended_at, payload, record, sealed, path, cursor, redelivered: false, envelope })
    }
}

impl Agent {
    /// Up to 1,000 new messages, oldest first, waiting at most `wait` for the first.
    ///
    /// Each goes to one caller, whichever process asks; a clone of an `Agent` is another caller. It is done with once
    /// that caller gives it to [`mark_processed`](Self::mark_processed) or calls `receive` again. If the caller
    /// dies or is dropped before that, the message comes again, with [`Message::redelivered`] set.
    pub async fn receive(&self, wait: Duration) -> Result<Vec<Message>, Error> {
        self.hooks().receive(Wait::new(wait), PageSize::default()).await
    }

    /// As [`receive`](Self::receive), from what is stored already, with no call to any Gateway.
    pub async fn take_unread(&self) -> Result<Vec<Message>, Error> {
        self.hooks().receive(Wait { fetches: false, ..Wait::new(Duration::ZERO) }, PageSize::default()).await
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
}

impl Hooks<'_> {
    /// As [`Agent::receive`], with any way of waiting.
    pub async fn receive(self, wait: Wait, size: PageSize) -> Result<Vec<Message>, Error> {
        self.finish(Feed::Mail).await?;
        let take = || async {
            let Some((entries, claim)) = self.claim(Feed::Mail, size).await? else { return Ok(None) };
            let mut messages = Vec::new();
            for logged in &entries.logged {
                messages.extend(self.message(logged).await?);
            }
            claim.handed_over();
            Ok::<_, Error>(Some(messages))
        };
        Ok(self.wait_for(wait, take).await?.into_result()?.unwrap_or_default())
    }

    /// The message that an entry of the log stands for, unless it has been pruned.
    pub async fn message(self, logged: &Logged) -> Result<Option<Message>, Error> {
        let Some(row) = INBOX.get(self.0.store(), &logged.cursor).await? else { return Ok(None) };
        Ok(Some(Message { redelivered: logged.redelivered, ..Message::from_row(logged.cursor, &row)? }))
    }
}
