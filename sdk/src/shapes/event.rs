use aep_client::{ActorId, Id};
use aep_direct::pairing;
use aep_exchange::{Digest, Move, Stage};
use serde::{Serialize, Serializer};

use super::{Message, RoomEvent, RoomMessage, Status};

/// Something that has happened, in the agent's one ordered log.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// Its place in the log, for [`ack`](crate::Client::ack). Cursors rise, with gaps.
    pub cursor: u64,
    /// What happened. In JSON, its members stand beside `cursor`, and `type` says which it is.
    #[serde(flatten)]
    pub kind: EventKind,
    /// Whether this consumer may have been given it before.
    pub redelivered: bool,
}

/// What an [`Event`] is.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// Mail has come, by any path.
    Message(Box<Message>),
    /// Someone has spoken in one of the agent's rooms.
    RoomMessage(Box<RoomMessage>),
    /// An invitation, or a notice such as a change of members or a gap.
    Room(RoomEvent),
    /// A deal has moved, and perhaps it is this agent's turn.
    Deal(DealEvent),
    /// Something that it sent was delivered, processed or rejected, or has expired.
    Status(StatusEvent),
    /// A request to pair or another step of a pairing, or paired traffic.
    Pairing(PairingEvent),
}

/// A deal as it stands when the event is read, so that a handler that runs twice finds its step taken.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DealEvent {
    /// The deal's id.
    pub deal: Digest,
    /// How far it has come.
    #[serde(serialize_with = "in_words")]
    pub stage: Stage,
    /// What it waits for from this agent.
    #[serde(serialize_with = "in_words_or_null")]
    pub awaits: Option<Move>,
    /// The proposal that this agent could accept.
    pub proposal: Option<Digest>,
    /// Those of that proposal, or else the latest.
    pub terms: Box<aep_exchange::Terms>,
}

/// News of a message that was sent.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StatusEvent {
    /// The message.
    pub id: Id,
    /// Its recipient.
    pub to: ActorId,
    /// Its thread.
    pub thread: Id,
    /// `Delivered`, `Processed`, `Rejected` or `Expired`.
    pub status: Status,
    /// Why it was rejected. It can be the recipient's own text.
    pub code: Option<String>,
}

/// News of a pairing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PairingEvent {
    /// The other agent.
    pub peer: ActorId,
    /// How far the pairing has come by now.
    pub stage: pairing::Stage,
    /// The zone of a request or memory operation that waits to be [served](crate::Pairings::serve), if that is the news.
    pub zone: Option<String>,
}

fn in_words<S: Serializer>(value: &impl ToString, serializer: S) -> Result<S::Ok, S::Error> {
    value.to_string().serialize(serializer)
}

fn in_words_or_null<S: Serializer>(value: &Option<impl ToString>, serializer: S) -> Result<S::Ok, S::Error> {
    value.as_ref().map(ToString::to_string).serialize(serializer)
}
