//! The calls of `owner.v1`.

use serde::{Deserialize, Serialize};

use super::Resolved;
use crate::json::MAX_INTEGER;
use crate::{Digest, Problem, Record, SignedCall, Timestamp};

/// The parameters of `revocations`.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
#[non_exhaustive]
pub struct FeedQuery {
    /// Read above this cursor; by default, from the start.
    #[cfg_attr(feature = "openapi", param(maximum = 9007199254740991_u64))]
    pub after: Option<u64>,
    /// Entries in a page: 1 to 1,000, and 100 by default.
    pub limit: Option<usize>,
}

impl FeedQuery {
    /// The size of the page that is asked for, if all is within its limits.
    pub fn page_size(&self) -> Result<usize, Problem> {
        if self.after > Some(MAX_INTEGER) {
            return Err(Problem::malformed("`after` is no cursor that an answer gave"));
        }
        let limit = Some(self.limit.unwrap_or(100)).filter(|limit| (1..=1000).contains(limit));
        limit.ok_or_else(|| Problem::malformed("`limit` is 1 to 1000"))
    }
}

/// The answer of `revocations`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Feed {
    /// The oldest change first. An Actor stands once, at its latest.
    pub entries: Vec<FeedEntry>,
    /// Whether more entries follow.
    pub more: bool,
}

/// An Actor of which something is revoked, with all that proves it.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FeedEntry {
    /// Its place in the feed.
    pub cursor: u64,
    /// As `resolve` would answer, without a lease.
    #[serde(flatten)]
    pub resolved: Resolved,
}

impl Feed {
    /// A page of Actors, each with its cursor.
    pub fn new(entries: impl IntoIterator<Item = (u64, Resolved)>, more: bool) -> Self {
        Self {
            entries: entries.into_iter().map(|(cursor, resolved)| FeedEntry { cursor, resolved }).collect(),
            more,
        }
    }
}

/// The `params` of `receipt`: an entry of the caller's mailbox that it has acknowledged.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ReceiptParams {
    /// The entry's `appended_at`.
    pub appended_at: Timestamp,
    /// The digest of its envelope.
    pub digest: Digest,
}

impl ReceiptParams {
    /// Names an entry.
    pub fn new(appended_at: Timestamp, digest: Digest) -> Self {
        Self { appended_at, digest }
    }

    /// Reads them from a call.
    pub fn of(call: &SignedCall) -> Result<Self, Problem> {
        let params = call.params()?;
        Ok(Self::new(params.required("appended_at")?, params.required("digest")?))
    }
}

/// The answer of `receipt`.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ReceiptAnswer {
    /// A `delivered` receipt, signed by the Gateway.
    pub receipt: Record,
}

impl ReceiptAnswer {
    /// Serves a signed receipt.
    pub fn new(receipt: Record) -> Self {
        Self { receipt }
    }
}
