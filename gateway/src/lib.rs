//! What a Gateway decides: its directory of Cards, its mailboxes, its outbox and its receipts.
//!
//! Every change is an operation that one writer applies in a transaction, so that all which wait share
//! one commit, and each answer follows the commit that it reports. How other Gateways are reached is
//! behind [`Remote`].

#[cfg(feature = "audit")]
pub mod audit;
mod call;
mod directory;
mod error;
mod identity;
mod invites;
mod mailbox;
mod outbox;
mod peers;
mod rate;
mod receipts;
mod remote;
mod send;
mod sweeper;
mod tables;
mod writer;

use std::sync::Arc;

use aep_config::Config;
use aep_ports::{Ports, Store};
use aep_protocol::{ActorId, SecretKey, Signer, Timestamp};
pub use directory::Known;
pub use error::Error;
pub use outbox::{Fate, LaneChange, Queued};
use parking_lot::Mutex;
pub use remote::{Lookup, Remote};
pub use send::{Arrival, EnvelopeName};

use crate::directory::ChainCache;
use crate::rate::RateLimiter;
use crate::writer::{Operation, Writer};

/// A Gateway's rules over its store. Cheap to clone.
#[derive(Clone)]
pub struct Gateway {
    core: Arc<Core>,
    writer: Writer,
}

/// What operations need besides their transaction.
struct Core {
    id: ActorId,
    key: SecretKey,
    config: Config,
    ports: Ports,
    chains: ChainCache,
    rates: Mutex<RateLimiter>,
}

impl Gateway {
    /// Opens the Gateway that [`Gateway::create`] made in `ports.store`.
    ///
    /// The future does all of its writing, and never ends: run it for as long as the Gateway is used.
    pub async fn open(
        ports: Ports,
        config: Config,
        id: ActorId,
        key: SecretKey,
    ) -> Result<(Self, impl Future<Output = ()> + Send + use<>), Error> {
        aep_store::check_format(&*ports.store, tables::FORMAT).await?;
        let rates = Mutex::new(RateLimiter::new(config.sender_messages_per_minute));
        let core = Arc::new(Core { id, key, config, ports, chains: ChainCache::default(), rates });
        let (writer, writing) = Writer::new(core.clone());
        let gateway = Self { core, writer };
        gateway.own_history().await?;
        Ok((gateway, writing))
    }

    /// This Gateway's identifier.
    pub fn id(&self) -> ActorId {
        self.core.id
    }

    /// The settings that it runs with.
    pub fn config(&self) -> &Config {
        &self.core.config
    }

    /// The ports that it runs on.
    pub fn ports(&self) -> &Ports {
        &self.core.ports
    }

    fn store(&self) -> &dyn Store {
        &*self.core.ports.store
    }

    fn now(&self) -> Timestamp {
        self.core.now()
    }

    async fn write<O: Operation>(&self, operation: O) -> Result<O::Output, Error> {
        self.writer.submit(operation).await
    }
}

impl Core {
    fn now(&self) -> Timestamp {
        self.ports.clock.now()
    }

    fn signer(&self) -> Signer<'_> {
        Signer::new(self.id, &self.key, self.now(), &*self.ports.random)
    }
}
