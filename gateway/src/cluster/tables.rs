//! What only a shared store holds.

use aep_protocol::{ActorId, Timestamp};
use aep_store::Table;
use serde::{Deserialize, Serialize};

use super::{Errand, Fence};

/// One row, so that reading it is a precondition on who has joined and left.
pub(super) const PROCESSES: Table<(), Vec<Process>> = Table::new("processes");
/// A count that each process raises while it lives.
pub(super) const HEARTBEATS: Table<u64, u64> = Table::new("heartbeats");
/// The leases on background work. Each lasts as long as its process is in `PROCESSES`.
pub(super) const CLAIMS: Table<WorkKey, Holder> = Table::new("claims");
/// What the holder of a claim tells the operator, as JSON. It goes with the claim.
pub(super) const REPORTS: Table<WorkKey, String> = Table::new("claim_reports");
/// By peer, time and a random number.
pub(super) const ERRANDS: Table<(ActorId, Timestamp, u64), Errand> = Table::new("errands");
pub(super) const ERRAND_ANSWERS: Table<u64, Result<Vec<u8>, String>> = Table::new("errand_answers");
/// How many Gateways have knocked, and the last few.
pub(super) const KNOCKS: Table<(), (u64, Vec<ActorId>)> = Table::new("knocks");
pub(super) const SCAN_GUARDS: Table<u8, u64> = Table::new("scan_guards");

#[cfg(feature = "audit")]
pub(crate) fn bound(table: &str) -> Option<crate::audit::Bound> {
    use crate::audit::Bound;
    let is = |names: &[&str]| names.contains(&table);
    match table {
        _ if is(&[PROCESSES.name(), KNOCKS.name(), SCAN_GUARDS.name(), REPORTS.name()]) => {
            Some(Bound::PerActor(1))
        }
        // The Gateway's own Card stands for its six kinds of work.
        _ if is(&[CLAIMS.name()]) => Some(Bound::PerActor(6)),
        _ if is(&[HEARTBEATS.name(), ERRANDS.name(), ERRAND_ANSWERS.name()]) => {
            Some(Bound::Lifetime(aep_protocol::MINUTE))
        }
        _ => None,
    }
}

/// The kind of work, and the peer that it is for or else the Gateway itself.
pub(super) type WorkKey = (u8, ActorId);

#[derive(Serialize, Deserialize)]
pub(super) struct Process {
    /// Random, and new each time that it joins.
    pub(super) id: u64,
    /// Where its link listens.
    pub(super) addresses: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Holder {
    pub(super) process: u64,
    /// New with each claim, so that a process's earlier claim is fenced off too.
    pub(super) token: u64,
}

impl Holder {
    pub(super) fn fence(self, work: WorkKey) -> Fence {
        Fence { work, holder: self }
    }
}
