//! Where a message waits to be read, and how much may wait.

use aep_protocol::{Code, Envelope, Problem, Timestamp};
use aep_store::{Rows, Transaction};

use super::Message;
use crate::Error;
use crate::tables::{self, ASIDE, BACKLOG, INBOX, INBOX_IDS, Received, Seen, UNREAD};

pub(crate) const MAIL_TOPIC: &[u8] = b"mail";
/// Past these, an endpoint leaves mail to the mailbox.
const MAX_UNREAD: (u64, u64) = (10_000, 256 << 20);
const ASIDE_PER_CALL: usize = 256;

/// Records that are set aside for a hook. The application is never handed them as messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lane {
    /// Those of type `pairing`.
    Pairing = 1,
    /// Those of type `paired`.
    Paired = 2,
    /// Those of type `room_note`.
    RoomNote = 3,
    /// Those of type `deal`.
    Deal = 4,
}

impl Lane {
    /// The `type` of its records.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Pairing => "pairing",
            Self::Paired => "paired",
            Self::RoomNote => "room_note",
            Self::Deal => "deal",
        }
    }

    pub(crate) fn of(kind: &str) -> Option<Self> {
        [Self::Pairing, Self::Paired, Self::RoomNote, Self::Deal].into_iter().find(|lane| lane.kind() == kind)
    }
}

/// What is remembered of an envelope with the same sender and id, unless that one had expired by `now`.
pub(super) async fn seen(
    txn: &mut Transaction<'_>,
    envelope: &Envelope,
    now: Timestamp,
) -> Result<Option<Seen>, Error> {
    let name = (envelope.header().id.clone(), envelope.header().from);
    Ok(txn.get(&INBOX_IDS, &name).await?.filter(|seen| now < seen.expires_at))
}

pub(super) async fn check_room(
    txn: &mut Transaction<'_>,
    lane: Option<Lane>,
    received: &Received,
) -> Result<(), Error> {
    if is_full(txn, lane, received).await? {
        return Err(Problem::new(
            Code::MailboxFull,
            "this endpoint has too much unread mail; use the mailbox",
        )
        .into());
    }
    Ok(())
}

async fn is_full(txn: &mut Transaction<'_>, lane: Option<Lane>, received: &Received) -> Result<bool, Error> {
    let (messages, bytes) = txn.get(&BACKLOG, &number_of(lane)).await?.unwrap_or_default();
    Ok(messages >= MAX_UNREAD.0 || bytes + received.envelope.len() as u64 > MAX_UNREAD.1)
}

/// Stores a message that is not [`seen`].
pub(super) async fn put(
    txn: &mut Transaction<'_>,
    envelope: &Envelope,
    lane: Option<Lane>,
    received: &Received,
) -> Result<(), Error> {
    let (header, number) = (envelope.header(), tables::next_number(txn).await?);
    let seen = Seen {
        number,
        digest: envelope.digest(),
        appended_at: received.appended_at,
        expires_at: header.expires_at,
    };
    txn.put(&INBOX_IDS, &(header.id.clone(), header.from), &seen)?;
    match lane {
        Some(lane) => {
            // Nothing empties a lane in an agent that has no use for it, so the oldest make room.
            while is_full(txn, Some(lane), received).await? && !take_aside(txn, lane).await?.is_empty() {}
            txn.put(&ASIDE, &(lane as u8, number), received)?;
        }
        None => {
            txn.put(&INBOX, &number, received)?;
            txn.put(&UNREAD, &number, &())?;
        }
    }
    txn.announce(MAIL_TOPIC.into());
    count(txn, lane, 1, received.envelope.len()).await
}

/// Adds a message to a backlog, or with a `change` of -1 takes one off.
pub(super) async fn count(
    txn: &mut Transaction<'_>,
    lane: Option<Lane>,
    change: i64,
    size: usize,
) -> Result<(), Error> {
    let (messages, bytes) = txn.get(&BACKLOG, &number_of(lane)).await?.unwrap_or_default();
    let backlog = (messages.saturating_add_signed(change), bytes.saturating_add_signed(change * size as i64));
    Ok(txn.put(&BACKLOG, &number_of(lane), &backlog)?)
}

pub(crate) async fn take_aside(txn: &mut Transaction<'_>, lane: Lane) -> Result<Vec<Message>, Error> {
    let mut messages = Vec::new();
    for (key, row) in txn.scan(&ASIDE, Rows::first(ASIDE_PER_CALL).under(&(lane as u8))).await? {
        // Reading the row is what makes the commit fail if another process takes it first.
        if txn.get_encoded(&ASIDE, &key).await?.is_some() {
            txn.delete(&ASIDE, &key);
            count(txn, Some(lane), -1, row.envelope.len()).await?;
            messages.push(Message::from_row(key.1, &row)?);
        }
    }
    Ok(messages)
}

fn number_of(lane: Option<Lane>) -> u8 {
    lane.map_or(0, |lane| lane as u8)
}
