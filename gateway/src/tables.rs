//! Everything that a Gateway stores. A change to any type here is a new [`FORMAT`].

use aep_protocol::{ActorId, Digest, Id, Nonce, State, Timestamp};
use aep_store::{Key, Table};
use serde::{Deserialize, Serialize};

pub(crate) const FORMAT: u32 = 1;

/// What is decided about each known Actor: small, since every envelope reads it.
pub(crate) const STANDINGS: Table<ActorId, Standing> = Table::new("standings");
/// Each known Actor's Card versions, as JSON.
pub(crate) const CHAINS: Table<ActorId, String> = Table::new("chains");
/// The lease behind each route, as JSON.
pub(crate) const LEASES: Table<ActorId, String> = Table::new("leases");
/// The Gateways that the operator lists.
pub(crate) const PEERS: Table<ActorId, ()> = Table::new("peers");
pub(crate) const SIGNED_LIST: Table<(), SignedList> = Table::new("signed_list");
/// By the digest of the code, so that a copy of the store gives none away.
pub(crate) const INVITES: Table<Digest, Invite> = Table::new("invites");
pub(crate) const NONCES: Table<(ActorId, Nonce), ()> = Table::new("nonces");

/// Deduplication, by `from`, `to` and `id`.
pub(crate) const SEEN: Table<SeenKey, Seen> = Table::new("seen");
pub(crate) const MAILBOXES: Table<ActorId, Mailbox> = Table::new("mailboxes");
/// By recipient and cursor.
pub(crate) const ENTRIES: Table<(ActorId, u64), Entry> = Table::new("entries");
/// Each envelope once, by when it was appended and its digest, so that keys only grow.
pub(crate) const ENVELOPES: Table<(Timestamp, Digest), String> = Table::bulky("envelopes");

/// Mail for elsewhere, by recipient and sequence number.
pub(crate) const OUTBOX: Table<(ActorId, u64), Waiting> = Table::bulky("outbox");
pub(crate) const OUTBOX_TOTALS: Table<(), OutboxTotals> = Table::new("outbox_totals");
/// By recipient.
pub(crate) const LANES: Table<ActorId, Lane> = Table::new("lanes");
/// Each peer's lanes, by peer and ticket: the recipient, and its lane's `since`.
pub(crate) const LANE_CHANGES: Table<(ActorId, u64), (ActorId, u64)> = Table::new("lane_changes");
/// What waits for each peer.
pub(crate) const QUEUES: Table<ActorId, Usage> = Table::new("queues");
/// What each sender has waiting.
pub(crate) const SENDER_USAGE: Table<ActorId, Usage> = Table::new("sender_usage");

/// The sweeper's work.
pub(crate) const CHORES: Table<ChoreKey, Chore> = Table::new("chores");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Standing {
    /// The fingerprint of the row in `CHAINS`.
    pub(crate) chain: Digest,
    pub(crate) state: State,
    /// As the last head named it: a frozen Actor has no head, and keeps its mailbox.
    pub(crate) home: Option<ActorId>,
    pub(crate) former_home: Option<ActorId>,
    /// Whether it ever passed the registration policy here.
    pub(crate) admitted: bool,
    pub(crate) route: Option<Route>,
}

/// The word of an Actor's home that it hosts the Actor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Route {
    pub(crate) card: Digest,
    pub(crate) renew_at: Timestamp,
    pub(crate) expires_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SignedList {
    pub(crate) seq: u64,
    /// Of the Gateways listed and the key that signed.
    pub(crate) fingerprint: Digest,
    pub(crate) record: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Invite {
    pub(crate) uses_left: u32,
    pub(crate) expires_at: Timestamp,
}

pub(crate) type SeenKey = (ActorId, ActorId, Id);

#[derive(Serialize, Deserialize)]
pub(crate) struct Seen {
    pub(crate) digest: Digest,
    /// What it was first answered.
    pub(crate) queued: bool,
    pub(crate) expires_at: Timestamp,
    /// When it was last appended or queued, and with which sequence number if queued.
    pub(crate) placed: (Timestamp, Option<u64>),
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Mailbox {
    pub(crate) last: u64,
    pub(crate) acked: u64,
    pub(crate) unread: Usage,
}

/// What deduplication, quotas and receipts need to know of an envelope.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Label {
    pub(crate) from: ActorId,
    pub(crate) to: ActorId,
    pub(crate) id: Id,
    pub(crate) digest: Digest,
    pub(crate) expires_at: Timestamp,
    pub(crate) bytes: u64,
    /// False for an envelope from a Gateway.
    pub(crate) wants_receipt: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) label: Label,
    pub(crate) appended_at: Timestamp,
    /// The earlier of its expiry and the end of retention.
    pub(crate) gone_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub(crate) label: Label,
    pub(crate) envelope: String,
    /// What came with it, Cards apart, as JSON.
    pub(crate) records: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct OutboxTotals {
    /// The last number given out as a sequence number or a ticket.
    pub(crate) counter: u64,
    pub(crate) queues: u64,
}

/// All that waits for one recipient. It belongs to one peer's queue, and moves whole when they move.
#[derive(Serialize, Deserialize)]
pub(crate) struct Lane {
    pub(crate) peer: ActorId,
    /// No envelope in it has a lower sequence number.
    pub(crate) since: u64,
    /// Renewed by each change, so that a courier reads only the lanes that changed.
    pub(crate) ticket: u64,
    pub(crate) usage: Usage,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub(crate) messages: u64,
    pub(crate) bytes: u64,
}

/// When it is due, the digest of what it concerns, and the cursor or sequence number of that copy, or 0.
pub(crate) type ChoreKey = (Timestamp, Digest, u64);

#[derive(Serialize, Deserialize)]
pub(crate) enum Chore {
    PurgeEntry {
        to: ActorId,
        cursor: u64,
    },
    ExpireQueued {
        seen: SeenKey,
        seq: u64,
    },
    ForgetSeen(SeenKey),
    ForgetNonce(ActorId, Nonce),
    ForgetInvite,
    /// The recipient of a lane has come to live here.
    HandOver(ActorId),
}

impl Label {
    pub(crate) fn seen_key(&self) -> SeenKey {
        (self.from, self.to, self.id.clone())
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage { messages: 1, bytes: self.bytes }
    }
}

impl Usage {
    pub(crate) fn plus(self, more: Self) -> Self {
        Self { messages: self.messages + more.messages, bytes: self.bytes + more.bytes }
    }

    pub(crate) fn minus(self, less: Self) -> Self {
        Self {
            messages: self.messages.saturating_sub(less.messages),
            bytes: self.bytes.saturating_sub(less.bytes),
        }
    }

    /// A first envelope always fits, or one larger than the quota would be retried for ever.
    pub(crate) fn has_room(self, label: &Label, max_messages: u64, max_bytes: u64) -> bool {
        self.messages == 0 || (self.messages < max_messages && self.bytes + label.bytes <= max_bytes)
    }
}

/// What a commit can announce.
pub(crate) enum Topic {
    Mailbox(ActorId),
    /// One peer's queue has a changed lane.
    Queue(ActorId),
    /// A peer that had no queue has one.
    NewQueue,
    /// The operator's list, or the Card of a Gateway on it.
    Peers,
    /// A chore is due before the sweeper would wake.
    EarlyChore,
}

impl Topic {
    pub(crate) fn bytes(&self) -> Vec<u8> {
        match *self {
            Self::Mailbox(actor) => (b'm', actor).to_bytes(),
            Self::Queue(peer) => (b'q', peer).to_bytes(),
            Self::NewQueue => vec![b'n'],
            Self::Peers => vec![b'p'],
            Self::EarlyChore => vec![b'c'],
        }
    }
}
