use std::fmt;

use aep_client::{ActorId, FileReference, Handle, Id, Path, Record, Timestamp, thread_of};
use serde::Serialize;

use super::{Body, Granted};

/// A message that has come, by any path.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Message {
    /// Its sender's id for it.
    pub id: Id,
    /// Who wrote it, verified against that Actor's Card.
    pub from: ActorId,
    /// One of that Actor's handles, verified with the holder of the handle's scope.
    pub from_handle: Option<Handle>,
    /// What that Actor calls itself. It proves nothing.
    pub from_name: Option<String>,
    /// To answer in. It is the message's own id, if it begins one.
    pub thread: Id,
    /// When it was written, by its sender's clock.
    pub created_at: Timestamp,
    /// When it reached the mailbox or the endpoint.
    pub appended_at: Timestamp,
    /// Whether it was encrypted.
    pub sealed: bool,
    /// How its first copy came: `mailbox`, `direct` or `push`.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub path: Path,
    /// For whom the sender acts, if it has shown a delegation that is in force now.
    pub authority: Option<Granted>,
    /// Why a delegation that it showed does not count.
    pub authority_refused: Option<String>,
    /// What it says.
    #[serde(flatten)]
    pub body: Body,
    #[serde(skip)]
    pub(crate) stored: aep_client::Message,
}

/// A message that was sent, and what is known of its fate.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Sent {
    /// One that had to be sealed again has a new id, and answers to both.
    pub id: Id,
    /// This agent.
    pub from: ActorId,
    /// The recipient.
    pub to: ActorId,
    /// The message's own id, if it begins one.
    pub thread: Id,
    /// How far it has come.
    pub status: Status,
    /// Why it was rejected or put off; `expired` if its time ran out. It can be the recipient's own text.
    pub code: Option<String>,
    /// The same in words, where there are any.
    pub detail: Option<String>,
    /// Whether it waits in this agent's own outbox.
    pub in_outbox: bool,
    /// `direct` once the recipient's endpoint has signed for it, and otherwise `mailbox`.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub path: Path,
    /// Whether it is encrypted.
    pub sealed: bool,
    /// When it was written, unless it is forgotten.
    pub created_at: Option<Timestamp>,
    /// The verified receipts for it, oldest first. An export has the signed ones.
    pub receipts: Vec<ReceiptSummary>,
    /// What it says.
    #[serde(flatten)]
    pub body: Body,
}

/// How far a message has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// On its way: in this agent's outbox, or in that of its home.
    Queued,
    /// In the recipient's mailbox.
    Accepted,
    /// The recipient has stored it.
    Delivered,
    /// The recipient has dealt with it.
    Processed,
    /// Refused or given up, by a Gateway or the recipient.
    Rejected,
    /// Taken back before it left this agent.
    Cancelled,
    /// Only in an event: its time is up, and no receipt has come.
    Expired,
    /// Only from a repeated send: the first message was over, and has been pruned.
    Forgotten,
}

/// Who has signed what about a message.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ReceiptSummary {
    /// A Gateway, or the recipient.
    pub issuer: ActorId,
    /// When it signed.
    pub issued_at: Timestamp,
    /// `delivered`, `processed` or `rejected`.
    pub status: String,
}

/// A message in either direction.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "direction", rename_all = "lowercase")]
pub enum Mail {
    /// From another agent.
    Received(Box<Message>),
    /// From this one.
    Sent(Box<Sent>),
}

/// A conversation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Thread {
    /// The id of its first message.
    pub id: Id,
    /// The other side of that message. Anyone who knows the id can write in the thread too.
    pub with: ActorId,
    /// One of that Actor's handles, verified with the holder of the handle's scope.
    pub with_handle: Option<Handle>,
    /// What that Actor calls itself. It proves nothing.
    pub with_name: Option<String>,
    /// How many of its messages are kept.
    pub messages: u64,
    /// The latest that is kept.
    pub last: Option<Mail>,
}

impl Message {
    /// Its text, if it has some.
    pub fn text(&self) -> Option<&str> {
        self.body.text.as_deref()
    }

    /// The encrypted file that it refers to, with its key.
    pub fn file(&self) -> Option<FileReference> {
        self.stored.file()
    }

    /// Its signed record.
    pub fn record(&self) -> &Record {
        &self.stored.record
    }

    /// The message as the agent underneath holds it.
    pub fn stored(&self) -> &aep_client::Message {
        &self.stored
    }
}

impl Sent {
    pub(crate) fn of(sent: aep_client::Sent) -> Self {
        let summary = |receipt: &Record| ReceiptSummary {
            issuer: receipt.issuer(),
            issued_at: receipt.issued_at(),
            status: receipt.content()["status"].as_str().unwrap_or_default().into(),
        };
        Self {
            thread: thread_of(&sent.header),
            id: sent.header.id,
            from: sent.header.from,
            to: sent.header.to,
            status: sent.status.into(),
            code: sent.code,
            detail: sent.detail,
            in_outbox: sent.in_outbox,
            path: sent.path,
            sealed: sent.sealed,
            created_at: Some(sent.header.created_at),
            receipts: sent.receipts.iter().map(summary).collect(),
            body: sent.payload.map_or_else(|| Body::of(&sent.record), Body::from),
        }
    }
}

impl Mail {
    /// What it says.
    pub fn body(&self) -> &Body {
        match self {
            Self::Received(message) => &message.body,
            Self::Sent(sent) => &sent.body,
        }
    }
}

impl From<aep_client::Status> for Status {
    fn from(status: aep_client::Status) -> Self {
        match status {
            aep_client::Status::Accepted => Self::Accepted,
            aep_client::Status::Delivered => Self::Delivered,
            aep_client::Status::Processed => Self::Processed,
            aep_client::Status::Rejected => Self::Rejected,
            aep_client::Status::Cancelled => Self::Cancelled,
            _ => Self::Queued,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
