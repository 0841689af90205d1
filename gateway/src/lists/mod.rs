//! Who is listed: the operator's own list, the lists that it follows, and the block list over them.

mod applications;
mod followed;
mod peers;
mod policy;
mod publish;
mod roll;

use std::sync::Arc;

use aep_ports::Watch;
use aep_store::Transaction;
pub use applications::Application;
pub(crate) use applications::forget_application;
pub use followed::{FollowedList, Overview};
pub(crate) use publish::outdo;
pub use roll::{Roll, ScopeConflict};

use crate::tables::{ROLL_VERSION, Topic};
use crate::{Error, Gateway};

impl Gateway {
    /// Who is listed now.
    pub async fn roll(&self) -> Result<Arc<Roll>, Error> {
        self.core.roll().await
    }

    /// Notice of changes to who is listed, and to their Cards.
    pub fn watch_peers(&self) -> Box<dyn Watch> {
        self.store().watch(&Topic::Peers.bytes())
    }
}

/// Outdates every copy of the roll.
pub(crate) async fn note_change(txn: &mut Transaction<'_>) -> Result<(), Error> {
    let version = txn.get(&ROLL_VERSION, &()).await?.unwrap_or(0);
    txn.announce(Topic::Peers.bytes());
    Ok(txn.put(&ROLL_VERSION, &(), &(version + 1))?)
}
