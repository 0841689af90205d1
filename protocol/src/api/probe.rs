use serde::{Deserialize, Serialize};

/// The answer of `probe`: how the caller looks from here.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Probed {
    /// One for each way in that the caller's Card names.
    pub attempts: Vec<Attempt>,
}

/// A try at reaching a Gateway.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Attempt {
    /// `http`, `quic` or `tcp`.
    pub way: String,
    /// Why it failed, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    pub error: Option<String>,
}

impl Probed {
    /// Reports these attempts.
    pub fn new(attempts: Vec<Attempt>) -> Self {
        Self { attempts }
    }
}

impl Attempt {
    /// What came of trying `way`.
    pub fn new<T>(way: &str, outcome: Result<T, impl ToString>) -> Self {
        Self { way: way.into(), error: outcome.err().map(|cause| cause.to_string()) }
    }
}
