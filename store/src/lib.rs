//! Typed tables and optimistic transactions over the [`Store`](aep_ports::Store) port, and its engines.

mod engine;
mod format;
mod key;
mod table;
mod transaction;

pub use engine::MemoryStore;
#[cfg(feature = "sqlite")]
pub use engine::SqliteStore;
#[cfg(feature = "fjall")]
pub use engine::{DiskLimits, DiskUse, FjallStore, RawRow};
pub use format::{Migration, Progress, check_format, migrate};
pub use key::Key;
pub use table::{Rows, Table};
pub use transaction::Transaction;
