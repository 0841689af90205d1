//! What a Gateway decides: its directory of Cards, mailboxes, outbox, receipts, lists, handles, index
//! and rooms.
//!
//! Every change is an operation that one writer applies in a transaction, so that all which wait share
//! one commit, and each answer follows the commit that it reports. How other Gateways are reached is
//! behind [`Remote`].

#[cfg(feature = "audit")]
pub mod audit;
mod call;
mod contacts;
mod directory;
mod error;
pub mod gossip;
mod handles;
mod identity;
mod index;
mod invites;
mod lists;
mod mailbox;
mod outbox;
mod pushes;
mod receipts;
mod remote;
mod rooms;
mod send;
mod sweeper;
mod tables;
mod witnessing;
mod writer;

use std::sync::Arc;

use aep_config::Config;
use aep_ports::{Ports, Store};
use aep_protocol::{ActorId, Digest, RateLimiter, Record, SecretKey, Signer, Timestamp};
pub use directory::Known;
pub use error::Error;
pub use handles::IssuedHandle;
use hashlink::LruCache;
pub use identity::INDEX_PROFILE;
pub use lists::{Application, FollowedList, Overview, Roll, ScopeConflict};
pub use outbox::{Fate, LaneChange, Queued};
use parking_lot::Mutex;
pub use pushes::Push;
pub use remote::{Lookup, Remote};
pub use rooms::{FeedId, Parcel};
pub use send::{Arrival, EnvelopeName};
pub use witnessing::Deposit;

use crate::directory::ChainCache;
use crate::writer::{Operation, Writer};

const LEASES_KEPT: usize = 2048;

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
    /// The latest that were signed, by the Card version that each names.
    leases: Mutex<LruCache<Digest, Record>>,
    roll: Mutex<Option<Arc<Roll>>>,
    sender_rates: Mutex<RateLimiter<tokio::time::Instant>>,
    gateway_rates: Mutex<RateLimiter<tokio::time::Instant>>,
    /// Of rooms and of their members.
    room_rates: Mutex<RateLimiter<tokio::time::Instant>>,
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
        let (chains, roll, sender_rates, gateway_rates, room_rates) = Default::default();
        let leases = Mutex::new(LruCache::new(LEASES_KEPT));
        let core = Arc::new(Core {
            id,
            key,
            config,
            ports,
            chains,
            leases,
            roll,
            sender_rates,
            gateway_rates,
            room_rates,
        });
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
