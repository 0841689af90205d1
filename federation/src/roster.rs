//! Who may hold a session, and how things stand with each.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use aep_gateway::{Errand, Error, Gateway};
use aep_ports::Link;
use aep_protocol::{ActorId, History, LinkAddress};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::Federation;
use crate::peer::Peer;
use crate::steward::Report;

/// How things stand with one Gateway on the operator's own list.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PeerStatus {
    /// Its identifier.
    pub gateway: ActorId,
    /// The URL that its Card names; none while it is frozen.
    pub url: Option<String>,
    /// Whether there is a session.
    pub connected: bool,
    /// The session's transport, `quic`, `tcp` or `relay`; or `http`, if there is none and mail last went that way.
    pub transport: Option<String>,
    /// The envelopes that wait for it.
    pub queued: u64,
    /// Why mail waits or, failing that, why there is no session. It may quote the peer.
    pub last_error: Option<String>,
    /// Why the session is on TCP or a relay, and not on QUIC.
    pub detour: Option<String>,
    /// The envelopes that it has taken since this Gateway started.
    pub sent: u64,
    /// The envelopes taken from it in sessions since then.
    pub received: u64,
}

/// The sessions that come and go by themselves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sessions {
    /// The Gateways that have a session now, and that only a followed list names.
    pub followed: Vec<ActorId>,
    /// The Gateways with which this one gossips.
    pub neighbours: Vec<ActorId>,
}

#[derive(Default)]
pub(crate) struct Roster {
    /// The operator's own list.
    pub(crate) kept: BTreeMap<ActorId, Listed>,
    /// Gateways of followed lists, each with when it was last dealt with.
    pub(crate) guests: BTreeMap<ActorId, (Listed, Instant)>,
    /// Whose lists are followed.
    publishers: Vec<ActorId>,
    in_use: BTreeMap<ActorId, Weak<Peer>>,
    prune_at: usize,
}

#[derive(Clone)]
pub(crate) struct Listed {
    pub(crate) peer: Arc<Peer>,
    pub(crate) address: Option<LinkAddress>,
}

impl PeerStatus {
    /// The listed Gateways as the store knows them, which is all there is to say of a stopped Gateway.
    pub async fn stored(gateway: &Gateway) -> Result<Vec<Self>, Error> {
        let queues: BTreeMap<_, _> = gateway.queues().await?.into_iter().collect();
        let status =
            |peer: &History| Self::new(peer.actor(), Some(peer), *queues.get(&peer.actor()).unwrap_or(&0));
        Self::reported(gateway, gateway.peers().await?.iter().map(status).collect()).await
    }

    /// As [`stored`](Self::stored), for the Gateways that mail waits for, listed or not.
    pub async fn awaited(gateway: &Gateway) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        for (other, queued) in gateway.queues().await? {
            all.push(Self::new(
                other,
                gateway.known(other).await?.map(|known| known.history).as_ref(),
                queued,
            ));
        }
        Self::reported(gateway, all).await
    }

    /// Adds what the process that deals with each has reported, on a shared store.
    async fn reported(gateway: &Gateway, mut all: Vec<Self>) -> Result<Vec<Self>, Error> {
        if gateway.is_shared() {
            let reports =
                Report::about(gateway, &Vec::from_iter(all.iter().map(|status| status.gateway))).await?;
            for (status, report) in all.iter_mut().zip(reports) {
                if let Some(Report { status: told, .. }) = report {
                    *status = Self { url: status.url.take(), queued: status.queued, ..told };
                }
            }
        }
        Ok(all)
    }

    pub(crate) fn new(gateway: ActorId, history: Option<&History>, queued: u64) -> Self {
        Self {
            gateway,
            url: history.and_then(History::home).map(|home| home.url.to_string()),
            connected: false,
            transport: None,
            queued,
            last_error: None,
            detour: None,
            sent: 0,
            received: 0,
        }
    }
}

impl Roster {
    /// Tells the link who may be connected, which ends every other session.
    pub(crate) fn admit(&self, link: &dyn Link) {
        let addresses = self.admitted().filter_map(|listed| listed.address.as_ref());
        link.admit(addresses.map(|address| address.peer_id.clone()).collect());
    }

    fn admitted(&self) -> impl Iterator<Item = &Listed> {
        self.kept.values().chain(self.guests.values().map(|(listed, _)| listed))
    }

    pub(crate) fn peer(&mut self, id: ActorId) -> Arc<Peer> {
        if let Some(peer) = self.in_use.get(&id).and_then(Weak::upgrade) {
            return peer;
        }
        if self.in_use.len() >= self.prune_at {
            self.in_use.retain(|_, peer| peer.strong_count() > 0);
            self.prune_at = 2 * self.in_use.len() + 64;
        }
        let peer = Arc::new(Peer::new(id));
        self.in_use.insert(id, Arc::downgrade(&peer));
        peer
    }
}

impl Federation {
    /// The listed Gateways.
    pub async fn peers(&self) -> Result<Vec<PeerStatus>, Error> {
        Ok(self.with_sessions(PeerStatus::stored(&self.gateway).await?))
    }

    /// Adds to what the store knows of these Gateways how things stand with them now.
    pub fn with_sessions(&self, mut peers: Vec<PeerStatus>) -> Vec<PeerStatus> {
        for status in &mut peers {
            let Some(peer) = self.peer_in_use(status.gateway) else { continue };
            (status.sent, status.received) = (peer.sent.load(Relaxed), peer.received.load(Relaxed));
            if peer.read(|state| self.deals_with(state)) {
                self.describe_session(&peer, status);
            }
        }
        peers
    }

    pub(crate) fn describe_session(&self, peer: &Peer, status: &mut PeerStatus) {
        let peer_id = self.session(peer);
        let session = peer_id.as_ref().and_then(|peer_id| self.link.transport(peer_id));
        status.detour = peer_id.and_then(|peer_id| self.link.detour(&peer_id));
        status.connected = session.is_some();
        peer.read(|state| {
            status.transport = session.or(state.delivered_over_http.then_some("http")).map(String::from);
            status.last_error = state.delivery_error.clone().or(state.session_error.clone());
        });
    }

    /// Ends every back-off towards a Gateway, so that its session and its mail are tried at once.
    pub async fn retry(&self, gateway: ActorId) -> Result<(), Error> {
        let peer = self.peer(gateway);
        peer.retry();
        if !peer.read(|state| self.deals_with(state)) {
            self.gateway.leave_errand(gateway, Errand::Retry).await?;
        }
        Ok(())
    }

    /// Its sessions on demand, and its neighbours in the overlay.
    pub fn sessions(&self) -> Sessions {
        let guests: Vec<_> =
            self.roster.lock().guests.values().map(|(guest, _)| guest.peer.clone()).collect();
        let followed =
            guests.iter().filter(|peer| self.session(peer).is_some()).map(|peer| peer.id).collect();
        Sessions { followed, neighbours: self.gossip.neighbours() }
    }

    /// Brings the roster and the link in step with the stored list. A running federation does so by itself, soon.
    pub async fn read_list(&self) -> Result<(), Error> {
        let _in_turn = self.reading_list.lock().await;
        let (roll, histories) = (self.gateway.roll().await?, self.gateway.peers().await?);
        let (guests, mut addresses) =
            (Vec::from_iter(self.roster.lock().guests.keys().copied()), BTreeMap::new());
        for guest in guests.into_iter().filter(|guest| roll.is_listed(*guest)) {
            addresses
                .insert(guest, self.gateway.known(guest).await?.and_then(|known| address_in(&known.history)));
        }
        self.misses.clear();
        let mut roster = self.roster.lock();
        roster.publishers = roll.publishers().collect();
        let mut before = std::mem::take(&mut roster.kept);
        for history in histories {
            let (id, address) = (history.actor(), address_in(&history));
            let peer = roster.peer(id);
            roster.guests.remove(&id);
            if before.remove(&id).is_none_or(|listed| listed.address != address) {
                peer.change(|state| {
                    let peer_id = address.as_ref().map(|address| &address.peer_id);
                    state.session.take_if(|session| Some(&*session) != peer_id);
                    state.first_dial = state.session.is_none() && self.deals_with(state);
                    state.dialling.reset();
                    state.delivery.reset();
                });
            }
            roster.kept.insert(id, Listed { peer, address });
        }
        let outdated =
            roster.guests.extract_if(.., |id, (guest, _)| addresses.get(id) != Some(&guest.address));
        before.into_values().chain(outdated.map(|(_, (guest, _))| guest)).for_each(Listed::dismiss);
        roster.admit(&*self.link);
        drop(roster);
        self.gossip.stir();
        Ok(())
    }

    pub(crate) fn peer(&self, id: ActorId) -> Arc<Peer> {
        self.roster.lock().peer(id)
    }

    pub(crate) fn peer_in_use(&self, id: ActorId) -> Option<Arc<Peer>> {
        self.roster.lock().in_use.get(&id)?.upgrade()
    }

    /// A Gateway that may hold a session now. Asking counts as dealing with it.
    pub(crate) fn admitted(&self, id: ActorId) -> Option<Listed> {
        let mut roster = self.roster.lock();
        match roster.guests.get_mut(&id) {
            Some((guest, used_at)) => {
                *used_at = Instant::now();
                Some(guest.clone())
            }
            None => roster.kept.get(&id).cloned(),
        }
    }

    pub(crate) fn all_admitted(&self) -> Vec<Arc<Peer>> {
        self.roster.lock().admitted().map(|listed| listed.peer.clone()).collect()
    }

    pub(crate) fn all_kept(&self) -> Vec<Listed> {
        self.roster.lock().kept.values().cloned().collect()
    }

    pub(crate) fn session_opened(&self, peer: &Arc<Peer>, peer_id: &str) {
        if peer.session_opened(peer_id) {
            self.appoint_steward(peer);
            self.gossip.stir();
            self.poll_if_publisher(peer.id);
            if self.gateway.config().behind_nat {
                // It may be the relay that the others were waiting for.
                let others =
                    self.all_kept().into_iter().filter(|other| has_no_address(other.address.as_ref()));
                others.for_each(|other| {
                    _ = other.peer.change(|state| state.dialling.hurry(Duration::from_secs(1)))
                });
            }
        }
    }

    pub(crate) fn poll_if_publisher(&self, gateway: ActorId) {
        if self.roster.lock().publishers.contains(&gateway) {
            self.poll_now.notify_one();
        }
    }

    /// The peer id of a session that is open now.
    pub(crate) fn session(&self, peer: &Peer) -> Option<String> {
        peer.read(|state| state.session.clone()).filter(|peer_id| self.link.transport(peer_id).is_some())
    }
}

impl Listed {
    /// For one that has lost its place in the roster.
    pub(crate) fn dismiss(self) {
        self.peer.change(|state| (state.session, state.first_dial) = (None, false));
    }
}

pub(crate) fn address_in(gateway: &History) -> Option<LinkAddress> {
    gateway.head().ok()?.link_address()
}

/// Whether a Gateway's URL is for its own network. Dialled from here, it would be somebody else's, or this one's.
pub(crate) async fn dials_out_only(own: &Gateway, other: &History) -> bool {
    match other.home().filter(|_| has_no_address(address_in(other).as_ref())) {
        Some(home) => own.ports().http.is_private(&home.url).await,
        None => false,
    }
}

fn has_no_address(link: Option<&LinkAddress>) -> bool {
    link.is_some_and(|link| link.addresses.is_empty())
}
