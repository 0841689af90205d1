//! The requests and answers of rooms.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Position;
use crate::{ActorId, Card, Envelope, Home, Problem, PublicKey, Record, SignedCall};

/// The body of `room`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = RoomRequest))]
#[non_exhaustive]
pub struct Request {
    /// A signed call whose `action` is `room`, and whose `gateway` is its subject: the room, or the Actor whose
    /// key package is wanted. Its `params` have an `op`.
    #[cfg_attr(feature = "openapi", schema(value_type = SignedCall))]
    pub call: Value,
    /// Card versions that the Gateway may lack.
    #[serde(default)]
    pub cards: Vec<Card>,
    /// Answer from the log that is held here, even if the room has moved.
    #[serde(default)]
    pub local: bool,
}

/// The `params` of `room`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ask {
    /// Appends a post. It is answered with its [`Position`].
    Post {
        /// The caller's envelope to the room.
        envelope: Envelope,
        /// The text of the file that it names.
        file: Option<String>,
        /// With a charter: the entries before it, for a host that lacks them.
        #[serde(default)]
        tail: Vec<Envelope>,
        /// With a charter: the files that those entries name, as far as they are at hand.
        #[serde(default)]
        tail_files: Vec<String>,
    },
    /// Reads entries. It is answered with a [`LogPage`].
    Log {
        /// The caller's term. In an earlier one, the page starts no later than the charter.
        term: u64,
        /// The `seq` to start after.
        after: u64,
        /// Where to send the caller's copy of later entries.
        follow: Option<Home>,
    },
    /// Reads the roster's chain from the charter. It is answered with a [`RosterPage`].
    Roster {
        /// The epoch to start after.
        after: u64,
    },
    /// Reads an epoch's file. It is answered with a [`FilePage`].
    File {
        /// Whose.
        epoch: u64,
        /// From 0.
        page: u64,
    },
    /// Reads what the host holds of an author's or a host's Card. It is answered with [`Cards`].
    Cards {
        /// Whose.
        actor: ActorId,
        /// If this key signed a change and has since left the Card, the versions of that time are given.
        key: PublicKey,
    },
    /// Asks which members get copies. It is answered with [`Readers`].
    Readers,
    /// Takes one of the subject's key packages. It is answered with a [`Claim`].
    KeyPackage {
        /// What for.
        room: ActorId,
    },
}

/// Entries of a log. Those that have expired are left out.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogPage {
    /// The log's last entry; `None` if the caller has no business with the room.
    pub head: Option<Position>,
    /// The host's envelopes, in order.
    pub entries: Vec<Value>,
    /// Whether the caller may read more.
    pub more: bool,
}

/// Changes of a roster.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RosterPage {
    /// The log's last entry; `None` if the caller has no business with the room.
    pub head: Option<Position>,
    /// In order.
    pub changes: Vec<Record>,
    /// Whether there are more.
    pub more: bool,
    /// The `seq` of the charter.
    pub charter: u64,
    /// The `seq` of the entry that seated the caller, or 0.
    pub seated: u64,
    /// The epoch of the latest file.
    pub file: u64,
}

/// Part of a file.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FilePage {
    /// How many the file has; 0 if it is gone.
    pub pages: u64,
    /// This page.
    pub text: String,
}

/// One Actor's Card versions.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cards {
    /// None, if it is unknown.
    pub cards: Vec<Card>,
}

/// The members that have taken up their seats, by the host's word.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Readers {
    /// Who.
    pub readers: Vec<ActorId>,
}

/// A key package that is now the caller's.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claim {
    /// `None` if its owner has left none.
    pub package: Option<Record>,
    /// Its owner's Card versions.
    pub cards: Vec<Card>,
}

/// The `params` of `room-consent`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Consent {
    /// The room.
    pub room: ActorId,
    /// Whether its mail is to be appended to the caller's mailbox.
    pub consent: bool,
}

/// The `params` of `key-packages`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Stock {
    /// Whether to drop those that are held, first.
    pub replace: bool,
    /// Records of type `key_package`. A last-resort one takes the place of the one held.
    pub add: Vec<Record>,
}

/// The answer to `key-packages`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Stocked {
    /// The one-time key packages that are held.
    pub left: usize,
    /// Whether a last-resort one is.
    pub last_resort: bool,
}

/// The answer to `room-permit`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Permit {
    /// Registers one Card of kind `room`, within ten minutes.
    pub invite: String,
}

/// The body of `room-mail`: one copy of some entries, for all the members at one Gateway.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = RoomMail))]
#[non_exhaustive]
pub struct Mail {
    /// The host's envelopes to one room, in order.
    pub envelopes: Vec<Envelope>,
    /// Who is to get them.
    pub readers: Vec<Reader>,
    /// The Card versions of the room and of its host, after `unknown_sender`.
    #[serde(default)]
    pub cards: Vec<Card>,
}

/// A member that follows a room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Reader {
    /// Who.
    pub actor: ActorId,
    /// The `seq` of the entry that took its seat away, which is the last that it gets.
    pub until: Option<u64>,
}

/// The answer to `room-mail`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Unwanted {
    /// The readers that do not live here, or have not consented.
    pub gone: Vec<ActorId>,
}

impl Mail {
    /// The most envelopes times readers.
    pub const MAX_DELIVERIES: usize = 4096;
}

impl SignedCall {
    /// The Gateway that it is for or, in a `room` call, its subject.
    pub fn subject(&self) -> ActorId {
        self.gateway
    }

    /// Its `params`, for one of the calls of rooms.
    pub fn params_as<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        T::deserialize(&self.params).map_err(|cause| Problem::malformed(cause).within("params"))
    }
}
