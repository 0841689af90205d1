//! The adapters behind the Store port.

#[cfg(feature = "fjall")]
mod fjall;
mod memory;
mod notices;
#[cfg(feature = "sqlite")]
mod sqlite;

use aep_ports::{Bytes, Scan, StoreError};
pub use memory::MemoryStore;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

#[cfg(feature = "fjall")]
pub use self::fjall::{DiskLimits, DiskUse, FjallStore, RawRow};

type Row = (Vec<u8>, Bytes);

/// Takes rows, which start at the scan's first key, until the scan's end or one of its limits.
pub(crate) fn collect_rows(
    rows: impl Iterator<Item = Result<Row, StoreError>>,
    scan: &Scan,
) -> Result<Vec<Row>, StoreError> {
    let (mut taken, mut bytes) = (Vec::new(), 0);
    for row in rows.take(scan.max_rows) {
        let (key, value) = row?;
        if scan.until.as_ref().is_some_and(|until| key >= *until) {
            break;
        }
        bytes += value.len();
        taken.push((key, value));
        if bytes >= scan.max_bytes {
            break;
        }
    }
    Ok(taken)
}

#[cfg(any(feature = "fjall", feature = "sqlite"))]
fn failed(cause: impl std::fmt::Display) -> StoreError {
    StoreError::Failed(cause.to_string())
}
