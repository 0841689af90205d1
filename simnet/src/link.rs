//! The Link port, with QUIC's timing: a dead peer is noticed late, and a dial to it fails slowly.
//!
//! A host's name is its peer id and its address.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use aep_ports::{Bytes, Link, LinkError, LinkEvent, Reach};
use aep_protocol::LinkAddress;
use async_trait::async_trait;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::sleep;

use crate::network::{Latch, Network, State, is_private};

const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_EVENTS: usize = 1024;

pub(crate) struct SimLink {
    network: Network,
    host: String,
    reach: Reach,
    events: Mutex<mpsc::Receiver<LinkEvent>>,
}

/// A running host's end of the network.
pub(crate) struct Endpoint {
    admitted: BTreeSet<String>,
    connections: BTreeMap<String, Connection>,
    events: mpsc::Sender<LinkEvent>,
}

#[derive(Clone)]
struct Connection {
    /// Nothing passes any more, though neither end knows yet.
    cut: Latch,
    closed: Latch,
}

impl SimLink {
    pub(crate) fn attach(network: &Network, host: &str, reach: Reach) -> Self {
        let (events, received) = mpsc::channel(MAX_EVENTS);
        let endpoint = Endpoint { admitted: BTreeSet::new(), connections: BTreeMap::new(), events };
        network.state().endpoints.insert(host.into(), endpoint);
        Self { network: network.clone(), host: host.into(), reach, events: received.into() }
    }

    fn connection(&self, peer: &str) -> Option<Connection> {
        self.network.state().endpoints.get(&self.host)?.connections.get(peer).cloned()
    }

    /// `None` if the handshake gets no answer.
    fn shake_hands(&self, peer: &str) -> Option<Result<(), LinkError>> {
        let (mut state, own) = (self.network.state(), self.host.as_str());
        if state.are_apart(own, peer) || state.without_udp.contains(own) || state.without_udp.contains(peer) {
            return None;
        }
        let theirs = state.endpoints.get(peer)?;
        if !theirs.admitted.contains(own) || !state.endpoints.get(own)?.admitted.contains(peer) {
            return Some(Err(LinkError::Failed("the peer closed the connection".into())));
        }
        match theirs.connections.get(own) {
            Some(crossed) if !crossed.cut.is_set() => return Some(Ok(())),
            stale => stale.iter().for_each(|stale| stale.closed.set()),
        }
        let connection = Connection { cut: Latch::new(), closed: Latch::new() };
        for (one, other) in [(own, peer), (peer, own)] {
            state.endpoints.get_mut(one)?.connections.insert(other.into(), connection.clone());
        }
        Some(Ok(()))
    }

    async fn exchange(
        &self,
        peer: &str,
        connection: &Connection,
        frame: Bytes,
    ) -> Option<Result<Bytes, LinkError>> {
        self.network.travel().await;
        let (answer, answered) = oneshot::channel();
        {
            let mut state = self.network.state();
            if connection.cut.is_set() || state.hung.contains(peer) {
                return None;
            }
            let traffic = state.traffic.entry(peer.into()).or_default();
            (traffic.frames, traffic.bytes) = (traffic.frames + 1, traffic.bytes + frame.len() as u64);
            let reply = Box::new(|frame| _ = answer.send(frame));
            _ = state.endpoints.get(peer)?.events.try_send(LinkEvent::Request {
                peer_id: self.host.clone(),
                frame,
                reply,
            });
        }
        let answer = answered.await.ok();
        self.network.travel().await;
        let answer = answer.filter(|_| !self.network.loses_answer());
        (!connection.cut.is_set())
            .then(|| answer.ok_or_else(|| LinkError::Failed("the stream was reset".into())))
    }
}

impl Network {
    /// Silences the connections between the hosts that `chosen` picks. Their ends notice after a while.
    pub(crate) fn cut(&self, chosen: impl Fn(&str, &str) -> bool) {
        let mut state = self.state();
        let State { endpoints, timers, .. } = &mut *state;
        while timers.try_join_next().is_some() {}
        for (host, endpoint) in endpoints.iter() {
            for (peer, connection) in endpoint.connections.iter().filter(|(peer, _)| chosen(host, peer)) {
                connection.cut.set();
                let (network, ends, connection) =
                    (self.clone(), [host.clone(), peer.clone()], connection.clone());
                timers.spawn(async move {
                    sleep(IDLE_TIMEOUT).await;
                    network.state().close(&ends[0], &ends[1], &connection);
                });
            }
        }
    }
}

impl State {
    fn close(&mut self, one: &str, other: &str, connection: &Connection) {
        connection.closed.set();
        for (host, peer) in [(one, other), (other, one)] {
            // A newer connection may have taken its place.
            if let Some(endpoint) = self.endpoints.get_mut(host)
                && endpoint.connections.get(peer).is_some_and(|current| current.closed.is_set())
            {
                endpoint.connections.remove(peer);
                _ = endpoint.events.try_send(LinkEvent::Disconnected { peer_id: peer.into() });
            }
        }
    }
}

#[async_trait]
impl Link for SimLink {
    fn address(&self) -> LinkAddress {
        LinkAddress::new(self.host.clone(), vec![self.host.clone()])
    }

    fn admit(&self, peer_ids: BTreeSet<String>) {
        let mut state = self.network.state();
        let Some(endpoint) = state.endpoints.get_mut(&self.host) else { return };
        let mut barred = endpoint.connections.clone();
        barred.retain(|peer, _| !peer_ids.contains(peer));
        endpoint.admitted = peer_ids;
        barred.iter().for_each(|(peer, connection)| state.close(&self.host, peer, connection));
    }

    async fn connect(&self, to: &LinkAddress) -> Result<(), LinkError> {
        if self.connection(&to.peer_id).is_some() {
            return Ok(());
        }
        if self.reach == Reach::Public && is_private(&to.peer_id) {
            return Err(LinkError::PrivateAddress(to.peer_id.clone()));
        }
        self.network.travel().await;
        let outcome = self.shake_hands(&to.peer_id);
        match outcome {
            Some(_) => self.network.travel().await,
            None => sleep(HANDSHAKE_TIMEOUT).await,
        }
        outcome.unwrap_or_else(|| Err(LinkError::Failed("the handshake timed out".into())))
    }

    fn transport(&self, peer_id: &str) -> Option<&'static str> {
        self.connection(peer_id).map(|_| "quic")
    }

    async fn request(&self, peer_id: &str, frame: Bytes) -> Result<Bytes, LinkError> {
        let lost = || LinkError::Failed("the connection was lost".into());
        let connection = self.connection(peer_id).ok_or_else(lost)?;
        tokio::select! {
            biased;
            () = connection.closed.wait() => Err(lost()),
            Some(answer) = self.exchange(peer_id, &connection, frame) => answer,
        }
    }

    async fn next_event(&self) -> Option<LinkEvent> {
        self.events.lock().await.recv().await
    }
}
