use aep_ports::StoreError;
use aep_protocol::{Code, Problem};

/// Why a Gateway did not do something.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The caller's fault, or a limit, which the caller is told.
    #[error(transparent)]
    Refused(#[from] Problem),
    /// The Gateway's own fault, which is for its operator's eyes.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    pub(crate) fn refused(code: Code, detail: impl std::fmt::Display) -> Self {
        Problem::new(code, detail).into()
    }

    pub(crate) fn damaged(what: impl std::fmt::Display) -> Self {
        StoreError::Damaged(what.to_string()).into()
    }

    /// What the caller may see. A failure of the store is logged here, and not disclosed.
    pub fn into_problem(self) -> Problem {
        match self {
            Self::Refused(problem) => problem,
            Self::Store(cause) => {
                tracing::error!(%cause, "a call failed");
                Problem::unavailable("this Gateway's store failed; try again later")
            }
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        error.into_problem()
    }
}
