//! The records of which a roster is the result.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Role, exactly};
use crate::json::Members;
use crate::{ActorId, Card, Code, Digest, History, Problem, PublicKey, Record, Signer};

/// One link of a roster's chain.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// What it says.
    pub step: Step,
    /// The key that signed it.
    pub key: PublicKey,
    /// The signed record.
    pub record: Record,
}

/// The content of a [`Change`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// Whose roster.
    pub room: ActorId,
    /// The epoch that it begins.
    pub epoch: u64,
    /// The digest of the change before it; `None` for a room's first.
    pub prev: Option<Digest>,
    /// That of the key which signs it.
    pub rank: Rank,
    /// What changes.
    pub act: Act,
}

/// How late a key comes in a Card: the recoveries before it, and its `key_since`.
///
/// A signer picks its own dates, so only this keeps a thief with an earlier key from undoing a later one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank(u64, u64);

/// What a change does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Act {
    /// By the room itself: begins a term, and vouches for the roster as it stands.
    Charter {
        /// Higher than any before.
        term: u64,
        /// The Gateway that orders the log in this term.
        host: ActorId,
        /// The member who holds the room's keys.
        controller: ActorId,
        /// [`Roster::seating`](super::Roster::seating) once this is applied.
        seating: Digest,
    },
    /// By an admin: seats others.
    Invite {
        /// Whom.
        guests: Vec<Guest>,
    },
    /// By anyone in an open room, or by a member that takes new keys: seats its author.
    Join {
        /// Its MLS signature key.
        leaf: PublicKey,
        /// Its home.
        home: ActorId,
    },
    /// By a member: gives up its seat.
    Leave,
    /// By an admin: takes a seat away.
    Remove {
        /// Whose.
        member: ActorId,
    },
    /// By an admin: changes a role.
    Role {
        /// Whose.
        member: ActorId,
        /// To what.
        role: Role,
    },
    /// By an admin: says who may join.
    Joining {
        /// Anyone, or else only those invited.
        open: bool,
    },
}

/// One of those whom an `invite` seats.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guest {
    /// Who.
    pub actor: ActorId,
    /// The signature key of its key package; `None` if it had left none.
    pub leaf: Option<PublicKey>,
    /// Its home.
    pub home: ActorId,
}

impl Rank {
    /// The rank of `key`, if it is or was the key of a version in `history`. A device has that of the first to list it.
    pub fn of(history: &History, key: &PublicKey) -> Option<Self> {
        let lists = |card: &&Card| card.device_keys().iter().any(|device| device.key == *key);
        let cards = history.cards();
        let card = cards.iter().find(|card| card.key() == *key).or_else(|| cards.iter().find(lists))?;
        let earlier = history.cards().iter().filter(|each| each.version() <= card.version());
        let recoveries = earlier.filter(|each| each.recovered_by().is_some()).count();
        Some(Self(recoveries as u64, card.key_since().as_millis()))
    }
}

impl Change {
    /// The record's `type`.
    pub const KIND: &str = "room_change";

    /// Issues `step`.
    pub fn sign(signer: &Signer<'_>, step: Step) -> Result<Self, Problem> {
        Self::from_record(signer.record(Self::KIND, json!(step), None)?)
    }

    /// Reads a `room_change` record.
    pub fn from_record(record: Record) -> Result<Self, Problem> {
        record.content_as(Self::KIND)?;
        // Every newcomer reads the whole chain, so nobody may pad it.
        Members::of(record.as_value())?.only(&[
            "aep",
            "id",
            "type",
            "issuer",
            "issued_at",
            "content",
            "signatures",
        ])?;
        let [signature] = record.signatures() else {
            return Err(Problem::malformed("a change has one signature"));
        };
        Ok(Self { step: exactly("content", record.content())?, key: signature.key, record })
    }

    /// Who makes it.
    pub fn author(&self) -> ActorId {
        self.record.issuer()
    }

    /// Checks that a key of the stated rank in its author's Card signed it.
    ///
    /// No clock has a say, so that all members agree. A host also asks whether the key is valid now.
    pub fn check_author(&self, author: &History) -> Result<(), Problem> {
        if author.actor() == self.author() && Rank::of(author, &self.key) == Some(self.step.rank) {
            return Ok(());
        }
        Err(Problem::new(Code::KeyNotValid, format!("no Card key of {} signed the change", self.author())))
    }
}
