//! The way from each format of a Gateway's store to the next.

use aep_ports::{Store, StoreError};
use aep_store::{Progress, Rows, Table, Transaction};

use crate::tables::{FORMAT, SEEN, Seen, SeenKey, by_id};

const ROWS_PER_COMMIT: usize = 1024;

pub(crate) async fn migrate(store: &dyn Store) -> Result<(), StoreError> {
    aep_store::migrate(store, FORMAT, &[put_ids_first]).await
}

/// Format 2 keys deduplication by id, sender and recipient, where format 1 had the id last.
fn put_ids_first<'a>(txn: &'a mut Transaction<'_>) -> Progress<'a> {
    const OLD: Table<SeenKey, Seen> = Table::new("seen");
    const MOVED_THROUGH: Table<(), SeenKey> = Table::new("seen_moved_through");
    Box::pin(async move {
        // Deleted rows slow a scan until they are compacted, so it starts where the last ended.
        let last = txn.get(&MOVED_THROUGH, &()).await?;
        let rows = txn
            .scan(&OLD, last.iter().fold(Rows::first(ROWS_PER_COMMIT), |rows, key| rows.from(key)))
            .await?;
        match rows.last() {
            Some((key, _)) => txn.put(&MOVED_THROUGH, &(), key)?,
            None => txn.delete(&MOVED_THROUGH, &()),
        }
        for (key, seen) in &rows {
            txn.delete(&OLD, key);
            txn.put(&SEEN, &by_id(key.clone()), seen)?;
        }
        Ok(rows.is_empty())
    })
}
