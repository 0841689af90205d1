//! `exchange.v1`: the records of a deal, and the one state machine that says what may follow what.
//!
//! A [`Deal`] is a function of a set of records, so every party that holds the same set sees the same deal.

mod attestation;
mod carrier;
mod casefile;
mod command;
mod deal;
mod listing;
mod negotiation;
mod terms;

pub use attestation::{Attestation, Claim, Outcome, Status};
pub use carrier::Carrier;
pub use casefile::Casefile;
pub use command::{Command, Mandate};
pub use deal::{Deal, Move, Stage};
pub use listing::{Listing, Offer};
pub use negotiation::{Agreement, Proposal, Withdrawal};
pub use terms::Terms;

use crate::{Code, Problem, Record, json};

/// So that all that leads up to any record of a deal fits one sealed envelope.
pub(crate) const MAX_RECORD_BYTES: usize = 5 * 1024;
const MAX_RECORD_DEPTH: usize = 16;

pub(crate) fn check_size(record: &Record, max_bytes: usize) -> Result<(), Problem> {
    if json::encode(record).len() > max_bytes || json::nests_deeper_than(record.as_value(), MAX_RECORD_DEPTH)
    {
        let (kind, limit) = (record.kind(), max_bytes >> 10);
        let detail = format!("a {kind} has at most {limit} KiB and {MAX_RECORD_DEPTH} levels; shorten it");
        return Err(Problem::new(Code::TooLarge, detail));
    }
    Ok(())
}
