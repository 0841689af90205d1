use std::io;
use std::path::PathBuf;

use aep_ports::StoreError;
use aep_protocol::{ActorId, Handle, Id, Problem, Timestamp};

use crate::CallError;

/// Why an agent did not do something.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A Gateway refused a call, or did not answer.
    #[error(transparent)]
    Gateway(#[from] CallError),
    /// What was asked for, or a Card that came back, breaks a rule of the protocol.
    #[error(transparent)]
    Protocol(#[from] Problem),
    /// The agent's own store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A file or folder could not be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// Which.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// The store holds no identity.
    #[error("there is no agent here; create one first")]
    NoAgent,
    /// The store holds an identity already, and one is never overwritten.
    #[error("{0} lives here already; use another folder")]
    AgentExists(ActorId),
    /// The message will not be sent again, and is listed as rejected.
    #[error("the message was rejected ({code}): {detail}")]
    Rejected {
        /// A protocol error code; or `not_accepted` if the recipient's Card rules out the media type, or
        /// `no_encryption_key` if it has no usable key to seal to.
        code: String,
        /// The cause.
        detail: String,
    },
    /// The message is in the outbox, and no retry will get it out until the cause is mended.
    #[error("{cause}. The message {id} is saved, and will be sent once that is mended")]
    Stuck {
        /// The message's id.
        id: Id,
        /// Such as a frozen identity.
        cause: Box<Error>,
    },
    /// A new Card version is stored and in force here, and the Gateway does not have it yet.
    #[error("the change is saved, and the next call will try again to publish it: {0}")]
    Unpublished(CallError),
    /// Someone else has rotated or recovered this identity.
    #[error(
        "this folder's keys are stale: the published Card has a key that it does not hold. Use the copy that rotated it, or recover"
    )]
    Superseded,
    /// The owner that the Card names has revoked the agent's key.
    #[error(
        "this agent's key is revoked by its owner; recover the agent, or rotate if its folder was not stolen"
    )]
    Revoked,
    /// The Card is committed to its next custodian, so only that one may change it.
    #[error(
        "it is being handed over, and a change here could freeze it; run the hand-over again to finish it"
    )]
    HandedOn,
    /// The Card does not commit to the key that was made for adopting it.
    #[error("the agent is not handed over yet; enter the handover code on its owner's page")]
    NotHandedOver,
    /// The recovery key cannot be used, for this reason.
    #[error("{0}")]
    CannotRecover(&'static str),
    /// No Gateway has taken this agent's mail for a long time.
    #[error("the outbox is full; send again once the Gateway has taken what waits")]
    OutboxFull,
    /// The encrypted file that a reference names could not be fetched.
    #[error("cannot fetch the file: {0}")]
    Download(aep_ports::HttpError),
    /// This machine's clock and the Gateway's are more than 5 minutes apart.
    #[error(
        "this machine's clock says {here}, and the Gateway's says {gateway}; set the clock that is wrong"
    )]
    Clock {
        /// The time here.
        here: Timestamp,
        /// The Gateway's.
        gateway: Timestamp,
    },
    /// A clock that ran fast has dated new keys ahead, in a way that only a recovery can undo.
    #[error(
        "the Card was changed under a wrong clock, and no Gateway takes it before {0}; recover the agent"
    )]
    DatedAhead(Timestamp),
    /// A handle names someone else than when this agent last used it.
    #[error(
        "nothing was done: {handle} now names {now}, and named {before} when it was last used. Give the identifier that is meant, or confirm the change"
    )]
    HandleChanged {
        /// The handle.
        handle: Handle,
        /// Whom it named.
        before: ActorId,
        /// Whom it names.
        now: ActorId,
    },
    /// The message has left this agent, or may have.
    #[error(
        "the message {0} no longer waits here, or may have reached a Gateway or its recipient, so it cannot be cancelled"
    )]
    TooLateToCancel(Id),
    /// The Gateway has refused a message that was signed under a wrong clock.
    #[error("nothing was sent: {0}")]
    Misdated(String),
    /// Nothing sent or received has this id.
    #[error("no message has the id {0}")]
    NoSuchMessage(Id),
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Gateway(cause) => cause.is_transient(),
            Self::Unpublished(_) | Self::OutboxFull => true,
            _ => false,
        }
    }

    pub(crate) fn damaged(cause: impl std::fmt::Display) -> Self {
        StoreError::Damaged(cause.to_string()).into()
    }
}
