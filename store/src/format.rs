use aep_ports::{Store, StoreError};

use crate::{Table, Transaction};

const FORMAT: Table<(), u32> = Table::new("format");

/// Marks a new store with the format version `supported`, and refuses one from a later release.
pub async fn check_format(store: &dyn Store, supported: u32) -> Result<(), StoreError> {
    let mut txn = Transaction::new(store);
    loop {
        match txn.get(&FORMAT, &()).await? {
            Some(found) if found > supported => return Err(StoreError::NewerFormat { found, supported }),
            Some(_) => return Ok(()),
            None => txn.put(&FORMAT, &(), &supported)?,
        }
        if txn.commit().await? {
            return Ok(());
        }
    }
}
