//! Making room in a store that has a limit.

use aep_store::{Rows, Transaction};

use crate::Error;
use crate::hooks::Hooks;
use crate::tables::{INBOX, INBOX_IDS, OUTBOX, SENT, SENT_IDS, UNREAD};

const BYTES_PER_CALL: usize = 1 << 20;
const ROWS_PER_CALL: usize = 256;

impl Hooks<'_> {
    /// Removes some of the oldest mail that has been read, or has had its answer. It says whether there was any.
    pub async fn forget_oldest(self) -> Result<bool, Error> {
        let (store, now) = (self.0.store(), self.0.now());
        let (mut txn, mut found) = (Transaction::new(store), false);
        let oldest = Rows::first(ROWS_PER_CALL).up_to_bytes(BYTES_PER_CALL);
        for (number, _) in INBOX.scan(store, oldest.clone()).await? {
            if txn.get(&UNREAD, &number).await?.is_none() {
                txn.delete(&INBOX, &number);
                found = true;
            }
        }
        // Until a message expires, its id is what keeps a second copy out.
        for (name, seen) in INBOX_IDS.scan(store, Rows::first(4 * ROWS_PER_CALL)).await? {
            if seen.expires_at <= now && txn.get_encoded(&INBOX, &seen.number).await?.is_none() {
                txn.delete(&INBOX_IDS, &name);
                found = true;
            }
        }
        // One message that waits for its receipt must not keep all that came after it.
        let mut from = 0;
        while let rows @ [.., (last, _)] = &SENT.scan(store, oldest.clone().from(&from)).await?[..] {
            from = last + 1;
            for (number, row) in rows {
                let is_over = !row.awaits_receipt() || row.header.expires_at <= now;
                if is_over && txn.get_encoded(&OUTBOX, number).await?.is_none() {
                    txn.delete(&SENT, number);
                    txn.delete(&SENT_IDS, &row.header.id);
                    (found, from) = (true, u64::MAX);
                }
            }
        }
        // On a conflict, the next call tries again.
        txn.commit().await?;
        Ok(found)
    }
}
