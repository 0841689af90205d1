use aep_client::CallError;
use aep_ports::StoreError;
use aep_protocol::{ActorId, Digest, Problem};

/// Why something was not granted, or a deal not taken further.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A Gateway, a rule of the protocol, or the store.
    #[error(transparent)]
    Agent(#[from] aep_client::Error),
    /// No deal here has this id.
    #[error("no deal here has the id {0}")]
    NoSuchDeal(Digest),
    /// None of the delegations that this agent holds will do, for this reason.
    #[error("{0}; ask the owner for a delegation that covers it")]
    NoAuthority(String),
    /// The agent's Card names another owner than a delegation's.
    #[error("the agent's Card names {named} as its owner, and the delegation is from {offered}")]
    OtherOwner {
        /// In the Card.
        named: ActorId,
        /// In the delegation.
        offered: ActorId,
    },
    /// Only an owner's root key may do this.
    #[error("only the owner's root key can do that; use the owner's own folder")]
    NotRoot,
    /// The owner's Card does not list this device's key.
    #[error("the Card of {0} does not list this device; add it with the root key, and publish that")]
    NotListed(ActorId),
    /// The owner's root key has revoked this device.
    #[error("this device is revoked, and nothing that it signs counts; make a new one")]
    DeviceRevoked,
    /// The store holds no device.
    #[error("there is no device here; make one first")]
    NoDevice,
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Agent(cause) if cause.is_transient())
    }

    pub(crate) fn damaged(cause: impl std::fmt::Display) -> Self {
        StoreError::Damaged(cause.to_string()).into()
    }

    pub(crate) fn refused(detail: impl std::fmt::Display) -> Self {
        Problem::new(aep_protocol::Code::NotPermitted, detail).into()
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Agent(problem.into())
    }
}

impl From<StoreError> for Error {
    fn from(cause: StoreError) -> Self {
        Self::Agent(cause.into())
    }
}

impl From<CallError> for Error {
    fn from(cause: CallError) -> Self {
        Self::Agent(cause.into())
    }
}
