use aep_client::{ActorId, Handle, Id, Timestamp};
use aep_groups::{Item, Role};
use serde::Serialize;

use super::Body;

/// What someone has said in a room.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename = "message")]
#[non_exhaustive]
pub struct RoomMessage {
    /// The room.
    pub room: ActorId,
    /// Its author's id for it.
    pub id: Id,
    /// Who wrote it, verified against that Actor's Card.
    pub from: ActorId,
    /// One of that Actor's handles, verified with the holder of the handle's scope.
    pub from_handle: Option<Handle>,
    /// What that Actor calls itself. It proves nothing.
    pub from_name: Option<String>,
    /// Its place in the order that all members see.
    pub seq: u64,
    /// When the room's host placed it.
    pub at: Timestamp,
    /// What it says.
    #[serde(flatten)]
    pub body: Body,
    #[serde(skip)]
    pub(crate) item: Item,
}

/// Anything else that happens about a room. In JSON, its `event` says what.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum RoomEvent {
    /// Someone says that this agent has a seat. Joining is what verifies it.
    Invitation(RoomInvitation),
    /// A change of members, a gap, or another notice.
    Notice(RoomNotice),
}

/// Word of a seat in a room.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename = "invitation")]
#[non_exhaustive]
pub struct RoomInvitation {
    /// The room.
    pub room: ActorId,
    /// What its Card calls it.
    pub name: Option<String>,
    /// Who wrote it, verified against that Actor's Card.
    pub from: ActorId,
    /// One of that Actor's handles, verified with the holder of the handle's scope.
    pub from_handle: Option<Handle>,
    /// What that Actor calls itself. It proves nothing.
    pub from_name: Option<String>,
}

/// Something that a member should know of, and that is no message.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RoomNotice {
    /// The room.
    pub room: ActorId,
    /// What happened.
    #[serde(flatten)]
    pub item: Item,
}

/// One seat of a room's roster.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Member {
    /// Who has it.
    pub actor: ActorId,
    /// One of that Actor's handles, verified with the holder of the handle's scope.
    pub handle: Option<Handle>,
    /// What that Actor calls itself. It proves nothing.
    pub name: Option<String>,
    /// What it may do.
    pub role: Role,
}

impl RoomMessage {
    /// Its text, if it has some.
    pub fn text(&self) -> Option<&str> {
        self.body.text.as_deref()
    }

    /// The message as the room's history holds it, with its signed record.
    pub fn item(&self) -> &Item {
        &self.item
    }
}
