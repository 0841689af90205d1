//! The one task that owns the libp2p swarm.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use aep_ports::{Bytes, LinkError, LinkEvent};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, future::BoxFuture};
use libp2p::connection_limits::{self, ConnectionLimits};
use libp2p::core::muxing::StreamMuxerBox;
use libp2p::identity::Keypair;
use libp2p::request_response::{self, Event, Message, OutboundRequestId, ProtocolSupport, ResponseChannel};
use libp2p::swarm::dial_opts::{DialOpts, PeerCondition};
use libp2p::swarm::{self, ConnectionId, DialError, NetworkBehaviour, SwarmEvent};
use libp2p::{PeerId, Swarm, Transport, TransportError, allow_block_list, quic};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::codec::{Frames, PROTOCOL};
use super::{Answer, Command, Shared, address};

const MAX_HANDSHAKES: u32 = 1024;
const MAX_CONNECTIONS_PER_PEER: u32 = 4;
/// Longer than any caller waits. It frees the stream of a request that was given up.
const STREAM_TIMEOUT: Duration = Duration::from_secs(35);
/// Time for the last packets of a closing connection to leave.
const FAREWELL: Duration = Duration::from_millis(50);

#[derive(NetworkBehaviour)]
struct Behaviour {
    // First, so that a stranger is dropped before anything is set up for it.
    admitted: allow_block_list::Behaviour<allow_block_list::AllowedPeers>,
    limits: connection_limits::Behaviour,
    frames: request_response::Behaviour<Frames>,
}

pub(super) struct Driver {
    swarm: Swarm<Behaviour>,
    shared: Arc<Shared>,
    events: mpsc::Sender<LinkEvent>,
    admitted: BTreeSet<PeerId>,
    /// When each connection was established.
    connections: BTreeMap<PeerId, Vec<(ConnectionId, Instant)>>,
    dialling: BTreeMap<PeerId, Vec<(ConnectionId, Answer<()>)>>,
    requests: BTreeMap<OutboundRequestId, Answer<Bytes>>,
    replies: FuturesUnordered<BoxFuture<'static, (ResponseChannel<Bytes>, Option<Bytes>)>>,
}

impl Driver {
    pub(super) async fn listen(
        keypair: &Keypair,
        at: SocketAddr,
        shared: Arc<Shared>,
        events: mpsc::Sender<LinkEvent>,
    ) -> io::Result<(Self, u16)> {
        let transport = quic::tokio::Transport::new(quic::Config::new(keypair));
        let transport =
            transport.map(|(peer, connection), _| (peer, StreamMuxerBox::new(connection))).boxed();
        let limits = ConnectionLimits::default()
            .with_max_pending_incoming(Some(MAX_HANDSHAKES))
            .with_max_established_per_peer(Some(MAX_CONNECTIONS_PER_PEER));
        let behaviour = Behaviour {
            admitted: allow_block_list::Behaviour::default(),
            limits: connection_limits::Behaviour::new(limits),
            frames: request_response::Behaviour::new(
                [(PROTOCOL, ProtocolSupport::Full)],
                request_response::Config::default().with_request_timeout(STREAM_TIMEOUT),
            ),
        };
        // QUIC's own keep-alive notices a dead peer within 10 seconds, so an idle connection may stay.
        let config = swarm::Config::with_tokio_executor().with_idle_connection_timeout(Duration::MAX);
        let mut swarm = Swarm::new(transport, behaviour, keypair.public().to_peer_id(), config);
        swarm.listen_on(address::of_socket(at)).map_err(|error| io::Error::other(innermost(&error)))?;
        let port = match at.port() {
            0 => bound_port(&mut swarm).await?,
            port => port,
        };
        let driver = Self {
            swarm,
            shared,
            events,
            admitted: BTreeSet::new(),
            connections: BTreeMap::new(),
            dialling: BTreeMap::new(),
            requests: BTreeMap::new(),
            replies: FuturesUnordered::new(),
        };
        Ok((driver, port))
    }

    pub(super) async fn run(mut self, mut commands: mpsc::Receiver<Command>) {
        let shared = self.shared.clone();
        loop {
            tokio::select! {
                biased;
                () = shared.admission_changed.notified() => self.admit(),
                Some((channel, frame)) = self.replies.next() => if let Some(frame) = frame {
                    // It fails only if the peer has stopped waiting.
                    _ = self.swarm.behaviour_mut().frames.send_response(channel, frame);
                },
                Some(command) = commands.recv() => self.obey(command).await,
                event = self.swarm.select_next_some() => self.observe(event),
            }
        }
    }

    fn admit(&mut self) {
        let Some(admitted) = self.shared.to_admit.lock().take() else { return };
        let list = &mut self.swarm.behaviour_mut().admitted;
        self.admitted.difference(&admitted).for_each(|peer| _ = list.disallow_peer(*peer));
        admitted.difference(&self.admitted).for_each(|peer| _ = list.allow_peer(*peer));
        self.admitted = admitted;
    }

    async fn obey(&mut self, command: Command) {
        self.admit();
        match command {
            Command::Connect(peer, _, answer) if self.swarm.is_connected(&peer) => _ = answer.send(Ok(())),
            Command::Connect(peer, addresses, answer) => {
                // A dial that is still under way may be going to an address that the peer has left.
                let dial =
                    DialOpts::peer_id(peer).addresses(addresses).condition(PeerCondition::Always).build();
                let id = dial.connection_id();
                match self.swarm.dial(dial) {
                    Ok(()) => self.dialling.entry(peer).or_default().push((id, answer)),
                    Err(error) => _ = answer.send(Err(dial_failed(&error))),
                }
            }
            // A request would otherwise dial by itself.
            Command::Request(peer, _, answer) if !self.swarm.is_connected(&peer) => {
                _ = answer.send(Err(LinkError::Failed("the connection was lost".into())));
            }
            Command::Request(peer, frame, answer) => {
                self.requests.insert(self.swarm.behaviour_mut().frames.send_request(&peer, frame), answer);
            }
            Command::Close(answer) => {
                *self.shared.to_admit.lock() = Some(BTreeSet::new());
                self.admit();
                let until = Instant::now() + FAREWELL;
                while let Ok(event) = tokio::time::timeout_at(until, self.swarm.select_next_some()).await {
                    self.observe(event);
                }
                _ = answer.send(Ok(()));
            }
        }
    }

    fn observe(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::ConnectionEstablished {
                peer_id, connection_id, endpoint, established_in, ..
            } => {
                let connections = self.connections.entry(peer_id).or_default();
                // A peer dials only when it has no connection. So one that is too old to have crossed this
                // dial is left from before a restart, and would swallow requests until it timed out.
                let crossing = 3 * established_in + Duration::from_millis(20);
                let stale = connections
                    .iter()
                    .filter(|(_, since)| endpoint.is_listener() && since.elapsed() > crossing);
                stale.for_each(|(connection, _)| _ = self.swarm.close_connection(*connection));
                connections.push((connection_id, Instant::now()));
                self.shared.connected.lock().insert(peer_id);
                self.dialling
                    .remove(&peer_id)
                    .into_iter()
                    .flatten()
                    .for_each(|(_, answer)| _ = answer.send(Ok(())));
            }
            SwarmEvent::ConnectionClosed { peer_id, num_established: 0, .. } => {
                self.connections.remove(&peer_id);
                self.shared.connected.lock().remove(&peer_id);
                _ = self.events.try_send(LinkEvent::Disconnected { peer_id: peer_id.to_string() });
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, .. } => {
                self.connections.entry(peer_id).or_default().retain(|(each, _)| *each != connection_id);
            }
            SwarmEvent::OutgoingConnectionError { peer_id: Some(peer), connection_id, error } => {
                let mut waiting = self.dialling.remove(&peer).unwrap_or_default();
                let failed = waiting.extract_if(.., |(dial, _)| *dial == connection_id);
                failed.for_each(|(_, answer)| _ = answer.send(Err(dial_failed(&error))));
                self.dialling.extend(Some((peer, waiting)).filter(|(_, waiting)| !waiting.is_empty()));
            }
            SwarmEvent::Behaviour(BehaviourEvent::Frames(event)) => self.carry(event),
            _ => {}
        }
    }

    fn carry(&mut self, event: Event<Bytes, Bytes>) {
        let (request, outcome) = match event {
            Event::Message { peer, message: Message::Request { request, channel, .. }, .. } => {
                let (answer, answered) = oneshot::channel();
                self.replies.push(answered.map(|frame| (channel, frame.ok())).boxed());
                let reply = Box::new(|frame| _ = answer.send(frame));
                // If the node is that far behind, dropping the reply fails the request, and the peer backs off.
                _ = self.events.try_send(LinkEvent::Request {
                    peer_id: peer.to_string(),
                    frame: request,
                    reply,
                });
                return;
            }
            Event::Message { message: Message::Response { request_id, response }, .. } => {
                (request_id, Ok(response))
            }
            Event::OutboundFailure { request_id, error, .. } => {
                (request_id, Err(LinkError::Failed(format!("the session failed: {error}"))))
            }
            _ => return,
        };
        if let Some(answer) = self.requests.remove(&request) {
            _ = answer.send(outcome);
        }
    }
}

async fn bound_port(swarm: &mut Swarm<Behaviour>) -> io::Result<u16> {
    let listening = async {
        loop {
            if let SwarmEvent::NewListenAddr { address, .. } = swarm.select_next_some().await
                && let Some((_, port)) = address::host_and_port(&address)
            {
                return port;
            }
        }
    };
    let port = tokio::time::timeout(Duration::from_secs(10), listening).await;
    port.map_err(|_| io::Error::other("no network interface has such an address"))
}

fn dial_failed(error: &DialError) -> LinkError {
    LinkError::Failed(match error {
        DialError::Transport(tries) => {
            let each = tries.iter().map(|(address, error)| {
                let (host, port) = address::host_and_port(address).unwrap_or_default();
                format!("no QUIC connection to {host}, UDP port {port}: {}", innermost(error))
            });
            each.collect::<Vec<_>>().join("; ")
        }
        DialError::WrongPeerId { .. } => "another peer id than its Card names answers at its address".into(),
        other => other.to_string(),
    })
}

/// libp2p's wrappers print nothing of their own.
fn innermost(error: &TransportError<io::Error>) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.map(ToString::to_string).filter(|text| !text.is_empty()).last().unwrap_or_default()
}
