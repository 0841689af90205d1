//! What a Gateway's commits mean, for an observer at the Store port. Nothing here affects the Gateway.

use std::collections::BTreeMap;
use std::time::Duration;

use aep_config::Config;
use aep_ports::Cell;
use aep_protocol::{ActorId, Digest, Envelope, SKEW};

use crate::EnvelopeName;
use crate::tables::{
    CHAINS, ENTRIES, ENVELOPES, LANES, LEASES, Label, MAILBOXES, NONCES, OUTBOX, OUTBOX_TOTALS, PEERS,
    SIGNED_LIST, STANDINGS,
};

/// One thing that a commit does to mail. Each names the recipient first.
#[derive(Debug)]
#[non_exhaustive]
pub enum Change {
    /// The envelope with this sequence number leaves the outbox.
    Dequeued(ActorId, u64),
    /// The entry at this cursor leaves the mailbox.
    Purged(ActorId, u64),
    /// The mailbox is acknowledged up to this cursor, and may have been before.
    Acked(ActorId, u64),
    /// The recipient's lane is in this Gateway's queue, and may have been before.
    Routed(ActorId, ActorId),
    /// An envelope enters the outbox with this sequence number.
    Queued(ActorId, u64, Mail),
    /// An envelope enters the mailbox at this cursor.
    Appended(ActorId, u64, Mail),
}

/// An envelope as it is stored.
#[derive(Debug)]
#[non_exhaustive]
pub struct Mail {
    /// Its sender, recipient and id.
    pub name: EnvelopeName,
    /// Its digest.
    pub digest: Digest,
    /// Its canonical form.
    pub envelope: String,
}

/// The changes in a batch's writes, in the order of [`Change`]'s variants, and then of their keys.
pub fn changes(writes: &[Cell]) -> Vec<Change> {
    let mail = |Label { from, to, id, digest, .. }, envelope| Mail {
        name: EnvelopeName { from, to, id },
        digest,
        envelope,
    };
    let mut texts: BTreeMap<_, _> = ENVELOPES.writes(writes).collect();
    let (mut changes, mut arrivals) = (Vec::new(), Vec::new());
    for ((to, seq), row) in OUTBOX.writes(writes) {
        match row {
            Some(row) => arrivals.push(Change::Queued(to, seq, mail(row.label, row.envelope))),
            None => changes.push(Change::Dequeued(to, seq)),
        }
    }
    for ((to, cursor), entry) in ENTRIES.writes(writes) {
        match entry {
            Some(entry) => {
                let text = texts.remove(&(entry.appended_at, entry.label.digest)).flatten();
                arrivals.push(Change::Appended(to, cursor, mail(entry.label, text.unwrap_or_default())));
            }
            None => changes.push(Change::Purged(to, cursor)),
        }
    }
    changes.extend(MAILBOXES.writes(writes).filter_map(|(to, row)| Some(Change::Acked(to, row?.acked))));
    changes.extend(LANES.writes(writes).filter_map(|(to, row)| Some(Change::Routed(to, row?.peer))));
    changes.append(&mut arrivals);
    changes
}

/// How long a row of `table` may outlast its last write, or `None` if there is at most one for each Actor.
pub fn row_lifetime(table: &str, config: &Config) -> Option<Duration> {
    let for_good = [STANDINGS.name(), CHAINS.name(), LEASES.name(), PEERS.name(), MAILBOXES.name()];
    let single = [SIGNED_LIST.name(), OUTBOX_TOTALS.name(), "format"];
    match table {
        _ if for_good.contains(&table) || single.contains(&table) => None,
        _ if table == ENTRIES.name() || table == ENVELOPES.name() => Some(config.retention),
        _ if table == NONCES.name() => Some(2 * SKEW),
        _ => Some(Envelope::MAX_LIFETIME + SKEW),
    }
}
