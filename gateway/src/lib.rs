//! What a Gateway decides: its directory of Cards, mailboxes, outbox, receipts, lists, handles, index
//! and rooms.
//!
//! Every change is an operation that one writer applies in a transaction, so that all which wait share
//! one commit, and each answer follows the commit that it reports. How other Gateways are reached is
//! behind [`Remote`].

#[cfg(feature = "audit")]
pub mod audit;
mod call;
mod cluster;
mod contacts;
mod directory;
mod error;
mod floor;
pub mod gossip;
mod handles;
mod identity;
mod index;
mod invites;
mod keyring;
mod keys;
mod lists;
mod mailbox;
pub mod operator;
mod outbox;
mod pushes;
mod receipts;
mod remote;
mod revocations;
mod rooms;
mod send;
mod strangers;
mod sweeper;
mod tables;
mod witnessing;
mod writer;

use std::net::IpAddr;
use std::sync::Arc;

use aep_config::Config;
use aep_ports::{Ports, Store};
use aep_protocol::{ActorId, Card, Digest, HOUR, Problem, RateLimiter, Record, Signer, Timestamp};
use aep_store::Transaction;
pub use cluster::{Claim, Errand, ErrandId, Work};
pub use directory::Known;
pub use error::Error;
pub use floor::Floor;
pub use handles::IssuedHandle;
use hashlink::LruCache;
pub use identity::INDEX_PROFILE;
pub use keyring::Keyring;
pub use keys::Recovery;
pub use lists::{Application, FollowedList, Overview, Roll, ScopeConflict};
pub use outbox::{Fate, LaneChange, Queued};
use parking_lot::Mutex;
pub use pushes::Push;
pub use remote::{Lookup, Remote};
pub use revocations::Alert;
pub use rooms::{FeedId, Parcel};
pub use send::{Arrival, EnvelopeName};
pub use witnessing::Deposit;

use crate::cluster::{Fence, Membership};
use crate::directory::ChainCache;
use crate::keyring::Succession;
use crate::mailbox::Waiters;
use crate::operator::Tally;
use crate::writer::{Operation, Writer};

const LEASES_KEPT: usize = 2048;

/// A Gateway's rules over its store. Cheap to clone.
#[derive(Clone)]
pub struct Gateway {
    core: Arc<Core>,
    writer: Writer,
    /// The claim under which this handle writes.
    fence: Option<Fence>,
}

/// What operations need besides their transaction.
struct Core {
    id: ActorId,
    keyring: Keyring,
    keys: Succession,
    membership: Membership,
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
    registration_rates: AddressRates,
    stranger_rates: AddressRates,
    waiters: Mutex<Waiters>,
    copies: Mutex<mailbox::Copies>,
    tally: Mutex<Tally>,
    earliest_chore: floor::Earliest,
    earliest_deposit: floor::Earliest,
}

/// What each address may do in an hour.
struct AddressRates(Mutex<RateLimiter<tokio::time::Instant, IpAddr>>);

impl AddressRates {
    fn new() -> Self {
        Self(Mutex::new(RateLimiter::per(HOUR)))
    }

    fn admit(&self, source: Option<IpAddr>, per_hour: u32, what: &str) -> Result<(), Problem> {
        let Some(source) = source.filter(|_| per_hour > 0) else { return Ok(()) };
        self.0.lock().admit(source, per_hour, tokio::time::Instant::now()).map_err(|wait| {
            let detail = format!("one address may bring {per_hour} {what} an hour here");
            Problem::new(aep_protocol::Code::RateLimited, detail).retry_after(wait)
        })
    }
}

impl Gateway {
    /// Opens the Gateway that [`Gateway::create`] made in `ports.store`.
    ///
    /// The future does all of its writing, and never ends: run it for as long as the Gateway is used.
    pub async fn open(
        ports: Ports,
        config: Config,
        id: ActorId,
        keyring: Keyring,
    ) -> Result<(Self, impl Future<Output = ()> + Send + use<>), Error> {
        aep_store::check_format(&*ports.store, tables::FORMAT).await?;
        let (chains, roll, sender_rates, gateway_rates, room_rates) = Default::default();
        let leases = Mutex::new(LruCache::new(LEASES_KEPT));
        let core = Arc::new(Core {
            id,
            keys: Succession::starting_with(&keyring),
            keyring,
            membership: Membership::default(),
            config,
            ports,
            chains,
            leases,
            roll,
            sender_rates,
            gateway_rates,
            room_rates,
            registration_rates: AddressRates::new(),
            stranger_rates: AddressRates::new(),
            waiters: Mutex::default(),
            copies: Mutex::default(),
            tally: Mutex::default(),
            earliest_chore: floor::Earliest::default(),
            earliest_deposit: floor::Earliest::default(),
        });
        let (writer, writing) = Writer::new(core.clone());
        let gateway = Self { core, writer, fence: None };
        gateway.core.follow_rotation(&mut Transaction::new(gateway.store())).await?;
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
        self.writer.submit(operation, self.fence).await
    }
}

impl Core {
    fn now(&self) -> Timestamp {
        self.ports.clock.now()
    }

    /// Refuses what would only add to a store that is nearly full.
    fn check_space(&self) -> Result<(), Problem> {
        if self.ports.store.is_full() {
            let full = Problem::unavailable("this Gateway is short of disk space; try again later");
            return Err(full.retry_after(std::time::Duration::from_secs(10)));
        }
        Ok(())
    }

    fn signer(&self) -> Signer<'_> {
        Signer::new(self.id, self.key(), self.now(), &*self.ports.random)
    }

    /// For what is signed only once. A clock that has been set back must not date it before its key.
    async fn lasting_signer(&self, txn: &mut Transaction<'_>) -> Result<Signer<'_>, Error> {
        let own = directory::history_in(self, txn, self.id).await?;
        let now = self.now().max(own.head().map(Card::key_since).unwrap_or_default());
        Ok(Signer::new(self.id, self.key(), now, &*self.ports.random))
    }
}
