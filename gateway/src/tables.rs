//! What a Gateway stores, besides the tables of `rooms` and `cluster`. A change to any type here is a new [`FORMAT`].

use std::collections::{BTreeMap, BTreeSet};

use aep_protocol::{ActorId, Contact, Digest, GatewayUrl, Handle, Id, Nonce, Scope, State, Timestamp};
use aep_store::{Key, Table};
use serde::{Deserialize, Serialize};

use crate::gossip::{Headline, Slot};

pub(crate) const FORMAT: u32 = 2;

/// What is decided about each known Actor: small, since every envelope reads it.
pub(crate) const STANDINGS: Table<ActorId, Standing> = Table::new("standings");
/// Each known Actor's Card versions, as JSON.
pub(crate) const CHAINS: Table<ActorId, String> = Table::new("chains");
/// The lease behind each route, as JSON.
pub(crate) const LEASES: Table<ActorId, String> = Table::new("leases");
/// The Gateways that the operator lists, each with its scopes.
pub(crate) const PEERS: Table<ActorId, Vec<Scope>> = Table::new("peers");
pub(crate) const POLICY: Table<(), Policy> = Table::new("policy");
/// It grows with every change to who is listed, or to a listed Gateway's Card.
pub(crate) const ROLL_VERSION: Table<(), u64> = Table::new("roll_version");
/// The Gateways that ask to be listed.
pub(crate) const APPLICATIONS: Table<ActorId, Request> = Table::new("applications");
pub(crate) const SIGNED_LIST: Table<(), SignedList> = Table::new("signed_list");
/// By the digest of the code, so that a copy of the store gives none away.
pub(crate) const INVITES: Table<Digest, Invite> = Table::new("invites");
pub(crate) const NONCES: Table<(ActorId, Nonce), ()> = Table::new("nonces");

/// The agents that may not send.
pub(crate) const SUSPENDED: Table<ActorId, ()> = Table::new("suspended");
/// The Actors whose Cards are held only for mail that they sent, each with when the last of it is gone.
pub(crate) const STRANGERS: Table<ActorId, Timestamp> = Table::new("strangers");
pub(crate) const STRANGER_COUNT: Table<(), u64> = Table::new("stranger_count");
/// Set while others may hold a version of this Gateway's Card that a restore has erased here.
pub(crate) const RESTORED: Table<(), ()> = Table::new("restored");
/// Set while some of what waits to go out bears a former key of this Gateway.
pub(crate) const NEW_KEY: Table<(), ()> = Table::new("new_key");
/// From which the key and the next one are derived, once the Gateway has rotated while it ran.
pub(crate) const KEY_SALTS: Table<(), Vec<[u8; 32]>> = Table::new("key_salts");

/// Deduplication.
pub(crate) const SEEN: Table<ById, Seen> = Table::new("seen_by_id");
/// What left the outbox with a `rejected` receipt, for the operator: when, and with which code.
pub(crate) const REJECTIONS: Table<ById, (Timestamp, String)> = Table::new("rejections");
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

/// By the agent whose rule it is, and whom it is about.
pub(crate) const CONTACT_RULES: Table<(ActorId, ActorId), Rule> = Table::new("contact_rules");
/// Agents that have just moved here, each with how long it has to bring its allow list.
pub(crate) const RULES_AWAITED: Table<ActorId, Timestamp> = Table::new("rules_awaited");
pub(crate) const HANDLES: Table<Handle, Holding> = Table::new("handles");
/// The handles that each agent holds, or that are held back since it did.
pub(crate) const NAMES: Table<ActorId, Vec<Handle>> = Table::new("names");

/// What gossip spreads: the one that wins each slot.
pub(crate) const ITEMS: Table<Slot, Stored> = Table::new("items");
/// The same items by number, which is the order in which they came.
pub(crate) const NEWS: Table<u64, Headline> = Table::new("news");
pub(crate) const ITEM_BODIES: Table<u64, Body> = Table::bulky("item_bodies");
pub(crate) const LAST_ITEM: Table<(), u64> = Table::new("last_item");
/// The index entries and withdrawals held of each home.
pub(crate) const ENTRY_COUNTS: Table<ActorId, u64> = Table::new("entry_counts");

/// For each hosted agent, who has its Card.
pub(crate) const WITNESSING: Table<ActorId, Witnessing> = Table::new("witnessing");
pub(crate) const DEPOSITS_DUE: Table<(Timestamp, ActorId), ()> = Table::new("deposits_due");
/// The Cards taken as a witness, by the home that they named.
pub(crate) const WITNESSED_COUNTS: Table<ActorId, u64> = Table::new("witnessed_counts");

/// For each Actor that has lived here and of which anything is revoked.
pub(crate) const REVOKED: Table<ActorId, Revoked> = Table::new("revoked");
/// The same Actors by cursor.
pub(crate) const REVOCATION_FEED: Table<u64, ActorId> = Table::new("revocation_feed");
pub(crate) const LAST_REVOCATION: Table<(), u64> = Table::new("last_revocation");
pub(crate) const ALERTS_DUE: Table<(Timestamp, ActorId), ()> = Table::new("alerts_due");

/// For each hosted agent whose Card names an endpoint.
pub(crate) const PUSHES: Table<ActorId, Pushing> = Table::new("pushes");
pub(crate) const PUSHES_DUE: Table<(Timestamp, ActorId), ()> = Table::new("pushes_due");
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
    pub(crate) contact: Contact,
}

/// The word of an Actor's home that it hosts the Actor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Route {
    pub(crate) card: Digest,
    pub(crate) renew_at: Timestamp,
    pub(crate) expires_at: Timestamp,
}

/// About this Gateway's own list. The record is an item.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SignedList {
    /// The highest that is known to have been used.
    pub(crate) seq: u64,
    /// Of what the list says and the key that signed it; `None` if it must be signed again.
    pub(crate) fingerprint: Option<Digest>,
    /// The roll's version when that was last found to be true.
    pub(crate) roll: u64,
}

/// The operator's choices, besides the list.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Policy {
    /// The first has precedence.
    pub(crate) followed: Vec<ActorId>,
    pub(crate) blocked: BTreeSet<ActorId>,
    /// Envelopes a minute.
    pub(crate) quotas: BTreeMap<ActorId, u32>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) url: GatewayUrl,
    pub(crate) scopes: Vec<Scope>,
    pub(crate) received_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Rule {
    Allow,
    Block,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Holding {
    pub(crate) actor: ActorId,
    pub(crate) released_at: Option<Timestamp>,
    /// Whether the operator took it away, so that it is held back from this Actor too.
    pub(crate) removed: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Stored {
    pub(crate) headline: Headline,
    pub(crate) number: u64,
    /// The Card version that an index entry names; `None` for a withdrawal, and for other items.
    pub(crate) card: Option<Digest>,
}

/// Both are JSON arrays.
#[derive(Serialize, Deserialize)]
pub(crate) struct Body {
    pub(crate) records: String,
    pub(crate) cards: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Witnessing {
    /// The witnesses that have the present chain.
    pub(crate) told: Vec<ActorId>,
    /// Its key in `DEPOSITS_DUE`.
    pub(crate) due: Option<Timestamp>,
    pub(crate) failures: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Revoked {
    pub(crate) cursor: u64,
    /// The history's mark when it was given that cursor.
    pub(crate) mark: Option<Digest>,
    pub(crate) changed_at: Timestamp,
    /// Its key in `ALERTS_DUE`.
    pub(crate) due: Option<Timestamp>,
    /// The listed Gateways that the last alert missed; `None` before the first.
    pub(crate) missed: Option<Vec<ActorId>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pushing {
    pub(crate) not_before: Timestamp,
    /// Whether `PUSHES_DUE` has it under that time.
    pub(crate) is_due: bool,
    pub(crate) failures: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Invite {
    pub(crate) uses_left: u32,
    pub(crate) expires_at: Timestamp,
}

/// An envelope's `from`, `to` and `id`.
pub(crate) type SeenKey = (ActorId, ActorId, Id);
/// The same with the id first, so that an operator can look an envelope up by that alone.
pub(crate) type ById = (Id, ActorId, ActorId);

pub(crate) fn by_id((from, to, id): SeenKey) -> ById {
    (id, from, to)
}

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
    /// An index entry is due to be signed again if it is this Gateway's own, and otherwise to be forgotten.
    TendEntry(Slot),
    /// The time for which a handle is held back may be over.
    ForgetHandle(Handle),
    ForgetApplication(ActorId),
    Room(crate::rooms::Chore),
    ForgetStranger(ActorId),
    ForgetRejection(ById),
    ForgetErrand(crate::ErrandId),
}

impl Label {
    pub(crate) fn seen_key(&self) -> SeenKey {
        (self.from, self.to, self.id.clone())
    }

    pub(crate) fn by_id(&self) -> ById {
        by_id(self.seen_key())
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
    /// Who is listed, or a listed Gateway's Card.
    Peers,
    /// There is a new item.
    News,
    /// A Card is due at its witnesses.
    Deposits,
    /// A revocation is due at the listed Gateways.
    Alerts,
    /// A mailbox is due to be pushed.
    Pushes,
    /// A chore is due before the sweeper would wake.
    EarlyChore,
    /// A room that had delivered everything has more.
    Rooms,
    /// One room has a new entry.
    Room(ActorId),
    /// A process has gone, or the key has changed.
    Processes,
    /// Who holds some work.
    Claim((u8, ActorId)),
    Errands(ActorId),
    ErrandAnswer(u64),
    Knocks,
}

impl Topic {
    pub(crate) fn bytes(&self) -> Vec<u8> {
        match *self {
            Self::Mailbox(actor) => (b'm', actor).to_bytes(),
            Self::Queue(peer) => (b'q', peer).to_bytes(),
            Self::NewQueue => vec![b'n'],
            Self::Peers => vec![b'p'],
            Self::News => vec![b'g'],
            Self::Deposits => vec![b'w'],
            Self::Alerts => vec![b'a'],
            Self::Pushes => vec![b'e'],
            Self::EarlyChore => vec![b'c'],
            Self::Rooms => vec![b'R'],
            Self::Room(room) => (b'r', room).to_bytes(),
            Self::Processes => vec![b'P'],
            Self::Claim(work) => (b'C', work).to_bytes(),
            Self::Errands(peer) => (b'E', peer).to_bytes(),
            Self::ErrandAnswer(number) => (b'A', number).to_bytes(),
            Self::Knocks => vec![b'K'],
        }
    }
}
