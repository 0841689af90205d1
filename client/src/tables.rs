//! What an agent stores, besides the tables of the crates that use its hooks. A change to any type here is a
//! new [`FORMAT`].

use aep_protocol::{ActorId, Digest, Envelope, Handle, Header, Home, Id, Record, SecretKey, Timestamp};
use aep_store::{Table, Transaction};
use serde::{Deserialize, Serialize};

use crate::identity::Keyring;
use crate::{Error, Path, Status};

pub(crate) const FORMAT: u32 = 1;

pub(crate) const IDENTITY: Table<(), Identity> = Table::new("identity");
/// The key for an agent that is to be adopted.
pub(crate) const EXPECTED: Table<ActorId, SecretKey> = Table::new("expected");
/// Homes that may still hold mail, or not know of the move, by identifier.
pub(crate) const FORMER_HOMES: Table<ActorId, FormerHome> = Table::new("former_homes");
pub(crate) const CONTACTS: Table<ActorId, Contact> = Table::new("contacts");
/// Others' chains as JSON, by fingerprint. Old ones stay: they are the proof of old mail.
pub(crate) const CHAINS: Table<Digest, String> = Table::new("chains");
/// When a contact was last resolved for mail to its endpoint, to the hour.
pub(crate) const RESOLVED: Table<ActorId, Timestamp> = Table::new("resolved");
/// Whom each handle named when it was last looked up or claimed.
pub(crate) const HANDLES: Table<Handle, ActorId> = Table::new("handles");
/// The allow and block lists, kept here too so that a new home gets them.
pub(crate) const RULES: Table<ActorId, Rule> = Table::new("rules");
/// By host: the invitation, as JSON, that goes along with mail to it.
pub(crate) const INVITATIONS: Table<ActorId, String> = Table::new("invitations");
pub(crate) const WITNESSES: Table<(), Witnesses> = Table::new("witnesses");
/// The last number given to a message, sent or received.
const COUNTER: Table<(), u64> = Table::new("counter");

pub(crate) const SENT: Table<u64, SentRow> = Table::new("sent");
pub(crate) const SENT_IDS: Table<Id, u64> = Table::new("sent_ids");
/// What the home has yet to take, in the order of sending.
pub(crate) const OUTBOX: Table<u64, Waiting> = Table::new("outbox");
/// When to send again what has had no receipt.
pub(crate) const RESENDS: Table<(Timestamp, u64), ()> = Table::new("resends");

pub(crate) const INBOX: Table<u64, Received> = Table::new("inbox");
/// By id and sender.
pub(crate) const INBOX_IDS: Table<(Id, ActorId), Seen> = Table::new("inbox_ids");
pub(crate) const UNREAD: Table<u64, ()> = Table::new("unread");
/// Mail for a hook and not for the application, by lane and number.
pub(crate) const ASIDE: Table<(u8, u64), Received> = Table::new("aside");
/// The messages and bytes that are unread (lane 0), or set aside in each other lane.
pub(crate) const BACKLOG: Table<u8, (u64, u64)> = Table::new("backlog");
/// Hosts' envelopes that have yet to be judged, by room and number.
pub(crate) const ROOM_MAIL: Table<(ActorId, u64), String> = Table::new("room_mail");
pub(crate) const ROOM_MAIL_BYTES: Table<(), u64> = Table::new("room_mail_bytes");
/// Mail that can be neither believed nor discarded yet, by when it was appended and its digest.
pub(crate) const HELD: Table<(Timestamp, Digest), Held> = Table::new("held");

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) key: SecretKey,
    pub(crate) next: SecretKey,
    pub(crate) keyring: Keyring,
    /// As JSON. Its head is always a version that this agent signed.
    pub(crate) chain: String,
    /// Whether the home has the head.
    pub(crate) published: bool,
    /// Kept until then.
    pub(crate) invite: Option<String>,
    /// Counts the rules made while the home was away, so that publishing notices one that it has missed.
    pub(crate) untold_rules: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FormerHome {
    pub(crate) home: Home,
    /// False for one that only a published Card named, which a thief may have signed.
    pub(crate) chosen: bool,
    pub(crate) retry_at: Timestamp,
    pub(crate) left_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Contact {
    pub(crate) chain: Digest,
    /// Whether the home lacks some of it, and so needs its Cards with the mail.
    pub(crate) foreign: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Rule {
    Allow,
    Block,
    /// Kept, since a former home that the agent returns to may have one of the others.
    Forget,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Witnesses {
    /// The publishers of the lists that are hashed over. Only the user changes them, once there are any.
    pub(crate) publishers: Vec<Home>,
    /// The best by those lists as they were when pinned. No later list takes these away.
    pub(crate) pinned: Vec<Home>,
    /// The fingerprint of the chain that all the witnesses took.
    pub(crate) told: Option<Digest>,
    /// The chain that was last offered to them, how often, and when to try again.
    pub(crate) tried: Option<(Digest, u32, Timestamp)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SentRow {
    pub(crate) header: Header,
    /// With its digest. A sealed message has none until its recipient's key is known.
    pub(crate) envelope: Option<(String, Digest)>,
    /// The record of a sealed message, as JSON.
    pub(crate) to_seal: Option<String>,
    /// How often it has been given a new id, since its recipient could not open it.
    pub(crate) reseals: u32,
    pub(crate) path: Path,
    pub(crate) status: Status,
    /// Whether the status is the recipient's own word, which no Gateway's overrides.
    pub(crate) final_word: bool,
    pub(crate) code: Option<String>,
    pub(crate) detail: Option<String>,
    /// The recipient's home and Card version, as resolved when sending.
    pub(crate) resolved: Option<(Option<ActorId>, u64)>,
    /// The Gateways that were given it.
    pub(crate) handed_to: Vec<ActorId>,
    pub(crate) sends: u32,
    /// The receipts that were believed, as JSON, each with the chain that vouched for it.
    pub(crate) receipts: Vec<(String, Digest)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub(crate) to: ActorId,
    pub(crate) not_before: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Seen {
    pub(crate) number: u64,
    pub(crate) digest: Digest,
    pub(crate) appended_at: Timestamp,
    pub(crate) expires_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Received {
    pub(crate) envelope: String,
    /// The record of a sealed envelope, as JSON, since its key will be destroyed.
    pub(crate) opened: Option<String>,
    pub(crate) path: Path,
    pub(crate) appended_at: Timestamp,
    /// The sender's chain that it was verified against.
    pub(crate) chain: Digest,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Held {
    pub(crate) envelope: String,
    pub(crate) retry_at: Timestamp,
}

pub(crate) async fn next_number(txn: &mut Transaction<'_>) -> Result<u64, Error> {
    let number = txn.get(&COUNTER, &()).await?.unwrap_or(0) + 1;
    txn.put(&COUNTER, &(), &number)?;
    Ok(number)
}

pub(crate) async fn last_number(store: &dyn aep_ports::Store) -> Result<u64, Error> {
    Ok(COUNTER.get(store, &()).await?.unwrap_or(0))
}

/// Makes the commit fail if a message is stored before it, since that could be signed after its key's end.
pub(crate) async fn exclude_new_messages(txn: &mut Transaction<'_>) -> Result<(), Error> {
    Ok(txn.get(&COUNTER, &()).await.map(drop)?)
}

/// The record of a stored message: kept beside a sealed envelope, or inside a plain one.
pub(crate) fn record_of(beside: Option<&str>, envelope: Option<&Envelope>) -> Result<Record, Error> {
    let record = match (beside, envelope) {
        (Some(text), _) => Record::from_stored(text).ok(),
        (None, envelope) => envelope.and_then(|envelope| envelope.record().ok()?),
    };
    record.ok_or_else(|| Error::damaged("a stored message has no record"))
}
