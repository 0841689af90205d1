//! What a member reads of a room.

use aep_protocol::room::{Act, Position};
use aep_protocol::{ActorId, Content, Id, Payload, Record, Timestamp};
use serde::{Deserialize, Serialize};

/// A message, or something else that a member should know of.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// With `seq`, its place in the order that all members see.
    pub term: u64,
    /// Its place in the log.
    pub seq: u64,
    /// When the host placed it or, for what has no author, when it was noticed.
    pub at: Timestamp,
    /// Its verified author.
    pub from: Option<ActorId>,
    /// What it is.
    #[serde(flatten)]
    pub event: Event,
    /// Whether it may have been handed over before, to a caller that did not finish with it.
    #[serde(skip)]
    pub redelivered: bool,
}

/// What an [`Item`] is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// A message. A signature says who wrote it, not that it is safe to follow.
    Message {
        /// It names the room, and verifies outside it.
        record: Record,
    },
    /// The roster has changed.
    Change {
        /// How.
        act: Act,
    },
    /// The entries from `first` to the item's `seq` have expired, or came while this agent had no keys.
    Missed {
        /// The first of them.
        first: u64,
    },
    /// A post broke the rules, and was passed over.
    Invalid {
        /// Which rule.
        cause: String,
    },
    /// A member has replaced keys that a broken commit had spoilt.
    Rekeyed,
    /// The host has shown two orders, or has lost entries that it had shown.
    Forked {
        /// How it showed.
        cause: String,
    },
    /// The room has gone on without the entries from `first` on, which its last host took with it. Their
    /// authors send them again, and what was read here is not read twice.
    Rewound {
        /// The first of them.
        first: u64,
    },
    /// This agent is no longer in the room.
    Out,
    /// A message of this agent's will not be sent: it was still waiting then, or its key has been revoked.
    Unsent {
        /// Which.
        id: Id,
    },
}

impl Item {
    pub(crate) fn new(place: Position, at: Timestamp, from: Option<ActorId>, event: Event) -> Self {
        Self { term: place.term, seq: place.seq, at, from, event, redelivered: false }
    }

    /// What a message says.
    pub fn payload(&self) -> Option<Payload> {
        Payload::from_record(self.record()?).ok()
    }

    /// The text of a message that has some.
    pub fn text(&self) -> Option<String> {
        match self.payload()?.content {
            Content::Text(text) => Some(text),
            Content::Bytes(_) => None,
        }
    }

    /// The signed record of a message.
    pub fn record(&self) -> Option<&Record> {
        if let Event::Message { record } = &self.event { Some(record) } else { None }
    }
}
