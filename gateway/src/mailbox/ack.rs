use aep_protocol::api::{AckParams, Acked};
use aep_protocol::{ActorId, Code, SignedCall};
use aep_store::{Rows, Transaction};

use crate::call::Spend;
use crate::receipts::Receipts;
use crate::tables::{ENTRIES, MAILBOXES};
use crate::writer::Operation;
use crate::{Core, Error, Gateway};

/// A long backlog is acknowledged in steps, so that it holds up nobody else's commit.
const ENTRIES_PER_STEP: usize = 1024;

impl Gateway {
    /// The `ack` call.
    pub async fn ack(&self, call: &SignedCall) -> Result<Acked, Error> {
        let mut spend = Some(self.authenticate(call, "ack").await?);
        let cursor = AckParams::of(call)?.cursor;
        loop {
            let acked = self.write(Step { actor: call.actor, cursor, spend: spend.take() }).await?;
            let beyond = || {
                Error::refused(
                    Code::BadCursor,
                    format!("{cursor} is above this mailbox's last cursor; sync again"),
                )
            };
            match acked.ok_or_else(beyond)? {
                acked if acked >= cursor => return Ok(Acked::new(acked)),
                _ => {}
            }
        }
    }
}

/// Moves `acked` towards `cursor`, in one commit with the receipts for what it passes.
struct Step {
    actor: ActorId,
    cursor: u64,
    spend: Option<Spend>,
}

impl Operation for Step {
    /// `None` for a bad cursor. As an error it would leave the nonce unspent, for a replay once mail has come.
    type Output = Option<u64>;

    fn foresee(&self, txn: &mut Transaction<'_>) {
        self.spend.iter().for_each(|spend| spend.foresee(txn));
        txn.foresee(&MAILBOXES, [self.actor]);
    }

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<Option<u64>, Error> {
        let Self { actor, cursor, .. } = *self;
        if let Some(spend) = &self.spend {
            spend.apply(core, txn).await?;
        }
        let mut mailbox = txn.get(&MAILBOXES, &actor).await?.unwrap_or_default();
        if cursor > mailbox.last {
            return Ok(None);
        }
        if cursor <= mailbox.acked {
            return Ok(Some(mailbox.acked));
        }
        let rows = Rows::first(ENTRIES_PER_STEP).from(&(actor, mailbox.acked + 1)).through(&(actor, cursor));
        let passed = txn.scan(&ENTRIES, rows).await?;
        mailbox.acked = passed.get(ENTRIES_PER_STEP - 1).map_or(cursor, |((_, last), _)| *last);
        let (mut receipts, now) = (Receipts::default(), core.now());
        for ((_, entry_cursor), entry) in passed {
            mailbox.unread = mailbox.unread.minus(entry.label.usage());
            // One that has expired may have been left out of the page, unless the caller names its cursor.
            if now < entry.gone_at || entry_cursor == cursor {
                receipts.delivered(entry.label, entry.appended_at);
            } else {
                receipts.rejected(entry.label, Code::Expired);
            }
        }
        txn.put(&MAILBOXES, &actor, &mailbox)?;
        receipts.post(core, txn).await?;
        Ok(Some(mailbox.acked))
    }
}
