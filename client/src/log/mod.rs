//! The agent's one durable, ordered log of events, and the consumers that read it.
//!
//! An entry only points to what happened. `aep-sdk` turns entries into the events that applications see.

mod claims;
mod consumer;
mod cursors;

use aep_protocol::{ActorId, Digest, Id, Timestamp};
use aep_store::{Key, Transaction};
pub use claims::Claim;
pub(crate) use claims::{Caller, release_message};
pub use consumer::Consumer;
pub(crate) use cursors::acked_by;
use serde::{Deserialize, Serialize};

use crate::tables::{self, EVENTS};
use crate::{Error, Status};

/// The part of the log that a reader follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feed {
    /// Every event.
    All,
    /// Messages.
    Mail,
    /// What is said and done in one room.
    Room(ActorId),
}

/// What happened. It is stored, so a change is a new format of the agent's store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    /// Mail has come. The message's number is the event's cursor.
    Message {
        /// The size of its envelope.
        bytes: usize,
    },
    /// There is news of a message that was sent.
    Status {
        /// The message.
        id: Id,
        /// Its recipient.
        to: ActorId,
        /// Its thread, unless it began one.
        thread: Option<Id>,
        /// How far it has come. It is `Queued` or `Accepted` for one that expired with no receipt.
        status: Status,
        /// Why it was rejected.
        code: Option<String>,
    },
    /// A room has a new message or notice.
    RoomItem {
        /// The room.
        room: ActorId,
        /// The item's number there.
        number: u64,
        /// Its size.
        bytes: usize,
    },
    /// Someone has sent word of a seat in a room.
    Invitation {
        /// The room.
        room: ActorId,
        /// Who sent word.
        from: ActorId,
    },
    /// The deal with this id has moved.
    Deal(Digest),
    /// Another agent has taken a step in a pairing, or sent paired traffic.
    Pairing {
        /// That agent.
        peer: ActorId,
        /// The zone of the traffic, or `None` for a step.
        zone: Option<String>,
    },
}

/// An entry, as one consumer is given it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Logged {
    /// Its place in the log.
    pub cursor: u64,
    /// When it was logged.
    pub at: Timestamp,
    /// What happened.
    pub entry: Entry,
    /// Whether this consumer may have been given it before.
    pub redelivered: bool,
}

/// How much one call gives. A page has at least one item, and ends with the one that reaches `bytes`.
#[derive(Clone, Copy, Debug)]
pub struct PageSize {
    /// The most items.
    pub items: usize,
    /// The size of their stored forms at which it ends.
    pub bytes: usize,
}

impl Default for PageSize {
    fn default() -> Self {
        Self { items: 1000, bytes: 4 << 20 }
    }
}

/// Entries, oldest first.
#[derive(Default)]
#[non_exhaustive]
pub struct Entries {
    /// The entries.
    pub logged: Vec<Logged>,
    /// Whether others follow these.
    pub more: bool,
    bytes: usize,
}

impl Entries {
    /// Adds an entry if there is room, which it answers.
    fn push(&mut self, logged: Logged, size: PageSize) -> bool {
        self.more |= !self.logged.is_empty() && (self.logged.len() >= size.items || self.bytes >= size.bytes);
        if !self.more {
            self.bytes += logged.entry.bytes();
            self.logged.push(logged);
        }
        !self.more
    }
}

impl Entry {
    pub(crate) fn feed(&self) -> Option<Feed> {
        match self {
            Self::Message { .. } => Some(Feed::Mail),
            Self::RoomItem { room, .. } => Some(Feed::Room(*room)),
            _ => None,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Message { bytes } | Self::RoomItem { bytes, .. } => *bytes,
            _ => 0,
        }
    }
}

/// Adds an event, and returns its cursor.
pub(crate) async fn append(txn: &mut Transaction<'_>, at: Timestamp, entry: Entry) -> Result<u64, Error> {
    let cursor = tables::next_arrival(txn).await?;
    put(txn, cursor, at, entry).map(|()| cursor)
}

pub(crate) fn put(txn: &mut Transaction<'_>, cursor: u64, at: Timestamp, entry: Entry) -> Result<(), Error> {
    let mut feeds = [Feed::All].into_iter().chain(entry.feed());
    let row = (at, entry);
    Ok(feeds.try_for_each(|feed| txn.put(&EVENTS, &(feed, cursor), &row))?)
}

pub(crate) fn delete(txn: &mut Transaction<'_>, cursor: u64, feed: Option<Feed>) {
    [Feed::All].into_iter().chain(feed).for_each(|feed| txn.delete(&EVENTS, &(feed, cursor)));
}

impl Key for Feed {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::All => out.push(0),
            Self::Mail => out.push(1),
            Self::Room(room) => (2_u8, *room).write(out),
        }
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        match u8::read(input)? {
            0 => Some(Self::All),
            1 => Some(Self::Mail),
            2 => ActorId::read(input).map(Self::Room),
            _ => None,
        }
    }
}
