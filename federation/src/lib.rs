//! `federation.v1`: sessions between Gateways, lookups with route leases, and forwarding.
//!
//! A keeper holds a session open to each listed Gateway, and a courier drains each queue of the outbox.
//! Either kind of task knows one peer only, so a dead or hung peer slows no other.

mod backoff;
mod channel;
mod courier;
pub mod frame;
mod inbound;
mod keeper;
mod lookup;
mod peer;
#[cfg(feature = "quic")]
mod quic;
mod roster;

use std::sync::Arc;

use aep_gateway::{Error, Gateway, Lookup, Remote};
use aep_ports::Link;
use aep_protocol::api::Freshness;
use aep_protocol::{ActorId, GatewayUrl, History, Problem};
use async_trait::async_trait;
use parking_lot::Mutex;
#[cfg(feature = "quic")]
pub use quic::QuicLink;
pub use roster::PeerStatus;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::channel::Failure;
use crate::roster::Roster;

/// Lookups in flight to Gateways that are not listed. Anyone's Card can name one.
const MAX_UNLISTED_LOOKUPS: usize = 256;

/// One Gateway's dealings with all others. Cheap to clone.
#[derive(Clone)]
pub struct Federation {
    gateway: Gateway,
    link: Arc<dyn Link>,
    roster: Arc<Mutex<Roster>>,
    /// Held while the list is read, so that an older reading never replaces a newer.
    reading_list: Arc<tokio::sync::Mutex<()>>,
    unlisted_lookups: Arc<Semaphore>,
}

impl Federation {
    /// Federates `gateway` over `link`.
    ///
    /// The future keeps the sessions and drains the outbox. Dropping it stops every task that it started.
    pub async fn open(
        gateway: Gateway,
        link: Arc<dyn Link>,
    ) -> Result<(Self, impl Future<Output = ()> + Send + use<>), Error> {
        let unlisted_lookups = Arc::new(Semaphore::new(MAX_UNLISTED_LOOKUPS));
        let federation =
            Self { gateway, link, roster: Arc::default(), reading_list: Arc::default(), unlisted_lookups };
        federation.read_list().await?;
        let this = federation.clone();
        let running = async move {
            let mut tasks = JoinSet::new();
            tasks.spawn(this.clone().answer_peers());
            tasks.spawn(this.clone().keep_sessions());
            tasks.spawn(this.run_couriers());
            tasks.join_next().await;
        };
        Ok((federation, running))
    }
}

/// The history of the Gateway at `url`, if its Card names that URL and `gateway` may dial it.
pub async fn identify(gateway: &Gateway, url: &GatewayUrl) -> Result<History, Problem> {
    let found = channel::binding(gateway, url).identify(gateway.ports().clock.now()).await;
    found.map_err(|cause| Problem::unavailable(Failure::from(cause)))
}

#[async_trait]
impl Remote for Federation {
    async fn look_up(&self, actor: ActorId, freshness: Freshness) -> Lookup {
        match self.find(actor, freshness).await {
            Ok(true) => Lookup::Routed,
            Ok(false) => Lookup::NoRoute,
            Err(failure @ Failure::Forbidden(_)) => Lookup::Forbidden(failure.to_string()),
            Err(failure) => Lookup::Unreachable(failure.to_string()),
        }
    }

    fn heard_from(&self, gateway: ActorId) {
        if let Some(peer) = self.peer_in_use(gateway) {
            peer.made_contact();
        }
    }
}
