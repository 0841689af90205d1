//! Work that falls due: retention, expiry, and forgetting what no longer matters.

use std::time::Duration;

use aep_protocol::{Code, Digest, MINUTE, Timestamp};
use aep_store::{Rows, Transaction};

use crate::receipts::Receipts;
use crate::tables::{
    CHORES, Chore, ChoreKey, ENTRIES, INVITES, LANES, MAILBOXES, NONCES, OUTBOX, REJECTIONS, SEEN, SeenKey,
    Topic, by_id,
};
use crate::writer::Operation;
use crate::{
    Core, Error, Floor, Gateway, cluster, gossip, handles, lists, mailbox, outbox, rooms, strangers,
};

const CHORES_PER_COMMIT: usize = 512;
/// Chores that fall due within this of each other share a commit.
const SHORTEST_SLEEP: Duration = Duration::from_secs(1);
const LONGEST_SLEEP: Duration = MINUTE;

pub(crate) fn schedule(
    core: &Core,
    txn: &mut Transaction<'_>,
    due: Timestamp,
    subject: Digest,
    chore: &Chore,
) -> Result<(), Error> {
    if due < core.now() + LONGEST_SLEEP {
        txn.announce(Topic::EarlyChore.bytes());
    }
    core.earliest_chore.stage(due);
    let copy = match *chore {
        Chore::PurgeEntry { cursor: number, .. } | Chore::ExpireQueued { seq: number, .. } => number,
        _ => 0,
    };
    Ok(txn.put(&CHORES, &(due, subject, copy), chore)?)
}

impl Gateway {
    /// Does each chore when it falls due. It never ends.
    pub async fn sweep(self) {
        let early = self.store().watch(&Topic::EarlyChore.bytes());
        let mut floor = Floor::default();
        loop {
            let sleep = self.sweep_due(&mut floor).await.unwrap_or_else(|cause| {
                tracing::error!(%cause, "sweeping failed, and will be tried again");
                10 * SHORTEST_SLEEP
            });
            _ = tokio::time::timeout(sleep, early.changed()).await;
        }
    }

    /// Does all that is due, and says how long to sleep.
    async fn sweep_due(&self, floor: &mut Floor) -> Result<Duration, Error> {
        loop {
            let now = self.now();
            let start = floor.start(now, &self.core.earliest_chore, self.is_shared());
            let rows = Rows::first(CHORES_PER_COMMIT).from(&start);
            let due = CHORES.scan(self.store(), rows.through(&now)).await?;
            let Some(((last, ..), _)) = due.last() else {
                let next = CHORES.scan(self.store(), Rows::first(1).from(&now)).await?;
                floor.raise_to(now);
                return Ok(next
                    .first()
                    .map_or(LONGEST_SLEEP, |((due, ..), _)| due.since(now))
                    .clamp(SHORTEST_SLEEP, LONGEST_SLEEP));
            };
            let last = *last;
            self.write(Sweep(due.into_iter().map(|(key, _)| key).collect())).await?;
            floor.raise_to(last);
        }
    }
}

struct Sweep(Vec<ChoreKey>);

impl Sweep {
    /// What the chores of mail read, in three round trips for all.
    async fn read_ahead(&self, txn: &mut Transaction<'_>) -> Result<(), Error> {
        txn.foresee(&CHORES, self.0.iter().copied());
        let mut entries = Vec::new();
        for key in &self.0 {
            match txn.get(&CHORES, key).await? {
                Some(Chore::PurgeEntry { to, cursor }) => entries.push((to, cursor)),
                Some(Chore::ExpireQueued { seen, seq }) => {
                    txn.foresee(&OUTBOX, [(seen.1, seq)]);
                    txn.foresee(&LANES, [seen.1]);
                    txn.foresee(&SEEN, [by_id(seen)]);
                }
                Some(Chore::ForgetSeen(seen)) => txn.foresee(&SEEN, [by_id(seen)]),
                _ => {}
            }
        }
        txn.foresee(&ENTRIES, entries.iter().copied());
        txn.foresee(&MAILBOXES, entries.iter().map(|(to, _)| *to));
        for key in entries {
            let entry = txn.get(&ENTRIES, &key).await?;
            txn.foresee(&SEEN, entry.map(|entry| entry.label.by_id()));
        }
        Ok(())
    }
}

impl Operation for Sweep {
    type Output = ();

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<(), Error> {
        let mut receipts = Receipts::default();
        if core.ports.store.is_shared() {
            self.read_ahead(txn).await?;
        }
        for key @ (_, subject, _) in &self.0 {
            let Some(chore) = txn.get(&CHORES, key).await? else { continue };
            txn.delete(&CHORES, key);
            match chore {
                Chore::PurgeEntry { to, cursor } => {
                    if let Some(label) = mailbox::purge(core, txn, (to, cursor), &mut receipts).await? {
                        forget_once_expired(core, txn, label.seen_key(), label.digest).await?;
                    }
                }
                Chore::ExpireQueued { seen, seq } => {
                    outbox::reject(core, txn, seen.1, seq, Code::Expired, &mut receipts).await?;
                    forget_once_expired(core, txn, seen, *subject).await?;
                }
                Chore::ForgetSeen(seen) => forget_once_expired(core, txn, seen, *subject).await?,
                Chore::ForgetNonce(actor, nonce) => txn.delete(&NONCES, &(actor, nonce)),
                Chore::ForgetInvite => txn.delete(&INVITES, subject),
                Chore::HandOver(to) => outbox::hand_over(core, txn, to, &mut receipts).await?,
                Chore::TendEntry(slot) => gossip::tend_entry(core, txn, slot).await?,
                Chore::ForgetHandle(handle) => handles::forget_handle(core, txn, &handle).await?,
                Chore::ForgetApplication(gateway) => lists::forget_application(core, txn, gateway).await?,
                Chore::Room(chore) => rooms::do_chore(core, txn, chore).await?,
                Chore::ForgetStranger(actor) => strangers::forget(core, txn, actor).await?,
                Chore::ForgetRejection(key) => txn.delete(&REJECTIONS, &key),
                Chore::ForgetErrand(id) => cluster::forget_errand(txn, id),
            }
        }
        receipts.post(core, txn).await
    }
}

/// Deduplication lasts until the envelope expires, even where retention is shorter.
async fn forget_once_expired(
    core: &Core,
    txn: &mut Transaction<'_>,
    key: SeenKey,
    digest: Digest,
) -> Result<(), Error> {
    match txn.get(&SEEN, &by_id(key.clone())).await?.filter(|seen| seen.digest == digest) {
        Some(seen) if core.now() < seen.expires_at => {
            schedule(core, txn, seen.expires_at, digest, &Chore::ForgetSeen(key))?
        }
        Some(_) => txn.delete(&SEEN, &by_id(key)),
        None => {}
    }
    Ok(())
}
