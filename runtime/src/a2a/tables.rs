//! What a bridge keeps in its agent's store. A change to any type here is a new format of that store.

use aep_protocol::{ActorId, Digest, Id, Timestamp};
use aep_store::Table;
use serde::{Deserialize, Serialize};

pub(super) const ANSWERS_TOPIC: &[u8] = b"a2a answers";
pub(super) const JOBS_TOPIC: &[u8] = b"a2a jobs";

/// The other side, and the [`name`] of something that it or its caller has named.
pub(super) type Name = (ActorId, Digest);

/// Requests that were sent, by thread.
pub(super) const CALLS: Table<Id, Call> = Table::new("bridge_calls");
/// The thread of each message that was sent, and of the first call of each task.
pub(super) const THREADS: Table<Name, Id> = Table::new("bridge_threads");

/// Requests that came.
pub(super) const JOBS: Table<Name, Job> = Table::new("bridge_jobs");
/// Those that have yet to get their last answer.
pub(super) const ACTIVE: Table<Name, ()> = Table::new("bridge_active");
/// Whose each of the server's tasks and contexts is.
pub(super) const OWNERS: Table<Digest, ActorId> = Table::new("bridge_owners");

#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) peer: ActorId,
    pub(super) envelope: Id,
    /// The thread of its task's first call.
    pub(super) first: Id,
    /// The latest JSON-RPC response.
    pub(super) answer: Option<String>,
    /// In a first call, the task as it was last heard of.
    pub(super) task: Option<String>,
    /// In a first call, the thread of the last message that was sent in its task.
    pub(super) latest: Id,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) thread: Id,
    pub(super) request: String,
    /// Whether it came as plain text, and is answered so.
    pub(super) is_plain: bool,
    pub(super) give_up_at: Timestamp,
    /// Set before the request may reach the server, and cleared only if it surely has not.
    pub(super) is_started: bool,
    /// The latest JSON-RPC response.
    pub(super) answer: Option<String>,
    /// When the same message last came again.
    pub(super) repeated_at: Option<Timestamp>,
}

/// A key for an id of some `kind`, which may be any text.
pub(super) fn name(kind: &str, id: &str) -> Digest {
    Digest::of_bytes(format!("{kind} {id}").as_bytes())
}
