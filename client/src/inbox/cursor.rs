//! Reading that takes nothing, for a caller that acknowledges afterwards.

use aep_store::{Rows, Transaction};

use super::{Message, shelf};
use crate::Error;
use crate::hooks::Hooks;
use crate::tables::{INBOX, UNREAD};

const MARKS_PER_COMMIT: usize = 256;

impl Hooks<'_> {
    /// The first unread message with a cursor above `after`, and that cursor. It stays unread.
    pub async fn peek(self, after: u64) -> Result<Option<(u64, Message)>, Error> {
        let (store, rows) = (self.0.store(), Rows::first(1).from(&after.saturating_add(1)));
        let Some((number, ())) = UNREAD.scan(store, rows).await?.pop() else { return Ok(None) };
        let row = INBOX.get(store, &number).await?;
        row.map(|row| Ok((number, Message::from_row(number, &row)?))).transpose()
    }

    /// Marks every message up to this cursor as read. It does nothing, and says so, if there is none that high.
    pub async fn mark_read_through(self, cursor: u64) -> Result<bool, Error> {
        let store = self.0.store();
        if crate::tables::last_number(store).await? < cursor {
            return Ok(false);
        }
        let mut txn = Transaction::new(store);
        while let marks @ [_, ..] =
            &UNREAD.scan(store, Rows::first(MARKS_PER_COMMIT).through(&cursor)).await?[..]
        {
            for (number, ()) in marks {
                // Reading the mark is what makes the commit fail if another caller takes it first.
                if txn.get(&UNREAD, number).await?.is_some() {
                    let size = INBOX.get(store, number).await?.map_or(0, |row| row.envelope.len());
                    txn.delete(&UNREAD, number);
                    shelf::count(&mut txn, None, -1, size).await?;
                }
            }
            txn.commit().await?;
        }
        Ok(true)
    }
}
