//! Several processes of one Gateway on a shared store: who is alive, who does which work, and what they pass on.
//!
//! All of it goes through the store. On a store that is not shared, none of it runs.

mod claims;
mod errands;
mod members;
mod tables;

use aep_store::Transaction;
pub(crate) use claims::Fence;
pub use claims::{Claim, Work};
pub(crate) use errands::forget_errand;
pub use errands::{Errand, ErrandId};
pub(crate) use members::{Membership, addresses_to_name};
#[cfg(feature = "audit")]
pub(crate) use tables::bound;

use self::tables::SCAN_GUARDS;
use crate::{ActorId, Core, Error, Gateway};

impl Gateway {
    /// Whether other processes may serve from the same store.
    pub fn is_shared(&self) -> bool {
        self.store().is_shared()
    }
}

/// A scan is no precondition. Of two processes that both call this before theirs, one will scan again.
pub(crate) async fn guard_scan(
    core: &Core,
    txn: &mut Transaction<'_>,
    subject: ActorId,
) -> Result<(), Error> {
    if core.ports.store.is_shared() {
        let stripe = subject.first_key().as_bytes()[0];
        let count = txn.get(&SCAN_GUARDS, &stripe).await?.unwrap_or(0);
        txn.put(&SCAN_GUARDS, &stripe, &(count + 1))?;
    }
    Ok(())
}
