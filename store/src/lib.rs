//! Typed tables and optimistic transactions over the [`Store`](aep_ports::Store) port, and its engines.

mod engine;
mod format;
mod key;
mod table;
mod transaction;

#[cfg(feature = "fjall")]
pub use engine::FjallStore;
pub use engine::MemoryStore;
#[cfg(feature = "sqlite")]
pub use engine::SqliteStore;
pub use format::check_format;
pub use key::Key;
pub use table::{Rows, Table};
pub use transaction::Transaction;
