//! Who is listed, and how things stand with each.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use aep_gateway::{Error, Gateway};
use aep_protocol::{ActorId, History, LinkAddress};
use serde::{Deserialize, Serialize};

use crate::Federation;
use crate::peer::Peer;

/// How things stand with one listed Gateway.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PeerStatus {
    /// Its identifier.
    pub gateway: ActorId,
    /// The URL that its Card names; none while it is frozen.
    pub url: Option<String>,
    /// Whether there is a session.
    pub connected: bool,
    /// The session's transport, such as `quic`; or `http`, if there is none and mail last went that way.
    pub transport: Option<String>,
    /// The envelopes that wait for it.
    pub queued: u64,
    /// Why mail waits or, failing that, why there is no session. It may quote the peer.
    pub last_error: Option<String>,
}

#[derive(Default)]
pub(crate) struct Roster {
    listed: BTreeMap<ActorId, Listed>,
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
        let status = |history: History| Self {
            gateway: history.actor(),
            url: history.home().map(|home| home.url.to_string()),
            connected: false,
            transport: None,
            queued: queues.get(&history.actor()).copied().unwrap_or(0),
            last_error: None,
        };
        Ok(gateway.peers().await?.into_iter().map(status).collect())
    }
}

impl Roster {
    fn peer(&mut self, id: ActorId) -> Arc<Peer> {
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
        let mut peers = PeerStatus::stored(&self.gateway).await?;
        for status in &mut peers {
            let Some(peer) = self.peer_in_use(status.gateway) else { continue };
            let session = self.session(&peer).and_then(|peer_id| self.link.transport(&peer_id));
            status.connected = session.is_some();
            peer.read(|state| {
                status.transport = session.or(state.delivered_over_http.then_some("http")).map(String::from);
                status.last_error = state.delivery_error.clone().or(state.session_error.clone());
            });
        }
        Ok(peers)
    }

    /// Brings the roster and the link in step with the stored list. A running federation does so by itself, soon.
    pub async fn read_list(&self) -> Result<(), Error> {
        let _in_turn = self.reading_list.lock().await;
        let histories = self.gateway.peers().await?;
        let mut roster = self.roster.lock();
        let mut before = std::mem::take(&mut roster.listed);
        for history in histories {
            let (id, address) = (history.actor(), history.head().ok().and_then(|head| head.link_address()));
            let peer = roster.peer(id);
            if before.remove(&id).is_none_or(|listed| listed.address != address) {
                peer.change(|state| {
                    let peer_id = address.as_ref().map(|address| &address.peer_id);
                    state.session.take_if(|session| Some(&*session) != peer_id);
                    state.first_dial = state.session.is_none();
                    state.dialling.reset();
                    state.delivery.reset();
                });
            }
            roster.listed.insert(id, Listed { peer, address });
        }
        for delisted in before.into_values() {
            delisted.peer.change(|state| (state.session, state.first_dial) = (None, false));
        }
        let addresses = roster.listed.values().filter_map(|listed| listed.address.as_ref());
        self.link.admit(addresses.map(|address| address.peer_id.clone()).collect());
        Ok(())
    }

    pub(crate) fn peer(&self, id: ActorId) -> Arc<Peer> {
        self.roster.lock().peer(id)
    }

    pub(crate) fn peer_in_use(&self, id: ActorId) -> Option<Arc<Peer>> {
        self.roster.lock().in_use.get(&id)?.upgrade()
    }

    pub(crate) fn listed(&self, id: ActorId) -> Option<Listed> {
        self.roster.lock().listed.get(&id).cloned()
    }

    pub(crate) fn all_listed(&self) -> Vec<Listed> {
        self.roster.lock().listed.values().cloned().collect()
    }

    pub(crate) fn listed_ids(&self) -> Vec<ActorId> {
        self.roster.lock().listed.keys().copied().collect()
    }

    /// The peer id of a session that is open now.
    pub(crate) fn session(&self, peer: &Peer) -> Option<String> {
        peer.read(|state| state.session.clone()).filter(|peer_id| self.link.transport(peer_id).is_some())
    }
}
