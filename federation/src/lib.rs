//! All that crosses Gateways: sessions, lookups with route leases, forwarding, gossip, witnesses
//! and rooms.
//!
//! A keeper holds a session open to each Gateway on the operator's own list, a courier drains each queue of
//! the outbox, and a tie passes news to each neighbour. Each of these tasks knows one peer only, so a dead or
//! hung peer slows no other.

mod alerts;
mod backoff;
mod channel;
mod courier;
pub mod dns;
pub mod frame;
mod gossip;
mod guests;
mod inbound;
mod keeper;
pub mod lists;
mod lookup;
mod names;
mod own_chain;
#[cfg(feature = "p2p")]
mod p2p;
mod peer;
mod probe;
mod rooms;
mod roster;
mod steward;
mod witnesses;

use std::sync::Arc;
use std::time::Duration;

use aep_gateway::{Error, Gateway, Lookup, Remote, Work};
use aep_ports::Link;
use aep_protocol::api::Freshness;
use aep_protocol::{ActorId, GatewayUrl, History, Problem};
use async_trait::async_trait;
pub use own_chain::fetch_own_chain;
#[cfg(feature = "p2p")]
pub use p2p::{LinkSettings, PeerLink};
use parking_lot::Mutex;
pub use probe::{Examination, examine};
pub use roster::{PeerStatus, Sessions};
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::task::JoinSet;

use crate::channel::Failure;
use crate::gossip::Gossip;
use crate::lookup::Misses;
use crate::peer::Peer;
use crate::roster::Roster;

/// Lookups in flight to Gateways that have no place in the roster. Anyone's Card can name one.
const MAX_UNLISTED_LOOKUPS: usize = 256;
/// Lookups that ask hundreds of Gateways at once. Any stranger can start one, with a made-up identifier.
const MAX_WIDE_LOOKUPS: usize = 2;
const MAX_WANTED_SESSIONS: usize = 64;
/// How soon a task tries again when the store has failed it.
const STORE_RETRY: Duration = Duration::from_secs(5);

/// One Gateway's dealings with all others. Cheap to clone.
#[derive(Clone)]
pub struct Federation {
    gateway: Gateway,
    link: Arc<dyn Link>,
    roster: Arc<Mutex<Roster>>,
    /// Held while the list is read, so that an older reading never replaces a newer.
    reading_list: Arc<tokio::sync::Mutex<()>>,
    unlisted_lookups: Arc<Semaphore>,
    wide_lookups: Arc<Semaphore>,
    misses: Arc<Misses>,
    wanted_sessions: mpsc::Sender<Arc<Peer>>,
    new_stewards: mpsc::UnboundedSender<Arc<Peer>>,
    gossip: Arc<Gossip>,
    /// A publisher's session has opened or ended, as it does when it lists or delists this Gateway.
    poll_now: Arc<Notify>,
}

impl Federation {
    /// Federates `gateway` over `link`.
    ///
    /// It starts the tasks that keep the sessions and drain the outbox. The future ends if one of them does, and
    /// dropping it stops them all.
    pub async fn open(
        gateway: Gateway,
        link: Arc<dyn Link>,
    ) -> Result<(Self, impl Future<Output = ()> + Send + use<>), Error> {
        let unlisted_lookups = Arc::new(Semaphore::new(MAX_UNLISTED_LOOKUPS));
        let ((wanted_sessions, wanted), (gossip, ties)) = (mpsc::channel(MAX_WANTED_SESSIONS), Gossip::new());
        let (roster, reading_list, misses, poll_now) = Default::default();
        let (new_stewards, appointed) = mpsc::unbounded_channel();
        let federation = Self {
            gateway,
            link,
            roster,
            reading_list,
            unlisted_lookups,
            wide_lookups: Arc::new(Semaphore::new(MAX_WIDE_LOOKUPS)),
            misses,
            wanted_sessions,
            new_stewards,
            gossip,
            poll_now,
        };
        federation.read_list().await?;
        let (mut tasks, this) = (JoinSet::new(), || federation.clone());
        tasks.spawn(this().answer_peers());
        tasks.spawn(this().keep_sessions());
        tasks.spawn(this().open_wanted_sessions(wanted));
        tasks.spawn(this().close_idle_sessions());
        tasks.spawn(this().run_gossip(ties));
        tasks.spawn(this().hold(Work::Gossip, Self::keep_lists_and_seats));
        tasks.spawn(this().hold(Work::Witnesses, Self::tell_witnesses));
        tasks.spawn(this().hold(Work::Alerts, Self::raise_alerts));
        tasks.spawn(this().hold(Work::Rooms, Self::feed_rooms));
        if federation.gateway.is_shared() {
            tasks.spawn(this().run_stewards(appointed));
            tasks.spawn(this().hear_knocks());
        }
        tasks.spawn(this().run_couriers());
        Ok((federation, async move { drop(tasks.join_next().await) }))
    }

    async fn hold<F: Future<Output = ()>>(self, work: Work, task: impl Fn(Self) -> F) {
        self.gateway.clone().hold(work, move |gateway| task(Self { gateway, ..self.clone() })).await;
    }

    async fn keep_lists_and_seats(self) {
        futures::future::join(self.clone().keep_lists(), self.fill_followed_seats()).await;
    }
}

/// The history of the Gateway at `url`, if its Card names that URL and `gateway` may dial it.
pub async fn identify(gateway: &Gateway, url: &GatewayUrl) -> Result<History, Problem> {
    let found = channel::binding(gateway, url).identify(gateway.ports().clock.now()).await;
    found.map_err(|cause| Failure::from(cause).into_problem())
}

#[async_trait]
impl Remote for Federation {
    async fn look_up(&self, actor: ActorId, freshness: Freshness) -> Lookup {
        let (finding, difference) = self.find_and_compare(actor, freshness).await;
        difference.map_or_else(|| outcome(finding), Lookup::Differs)
    }

    async fn ask_home(&self, actor: ActorId, home: ActorId) -> Lookup {
        outcome(self.ask_only(home, actor).await)
    }

    fn heard_from(&self, gateway: ActorId) {
        if let Some(peer) = self.peer_in_use(gateway) {
            peer.made_contact();
        }
    }
}

fn outcome(finding: lookup::Finding) -> Lookup {
    match finding {
        Ok(true) => Lookup::Routed,
        Ok(false) => Lookup::NoRoute,
        Err(failure @ Failure::Forbidden(_)) => Lookup::Forbidden(failure.to_string()),
        Err(failure) => Lookup::Unreachable(failure.to_string()),
    }
}
