//! The Link port on libp2p: QUIC, authenticated by peer id, with one stream for each request.

mod address;
mod codec;
mod driver;

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use aep_ports::{Bytes, Dns, Link, LinkError, LinkEvent, Reach};
use aep_protocol::{LinkAddress, SecretKey};
use async_trait::async_trait;
use libp2p::identity::Keypair;
use libp2p::{Multiaddr, PeerId};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::JoinSet;

use self::driver::Driver;

const MAX_WAITING: usize = 1024;

/// Connections to peers over one UDP socket. Dropping it drops them all, as a crash would.
pub struct QuicLink {
    address: LinkAddress,
    port: u16,
    reach: Reach,
    dns: Option<Arc<dyn Dns>>,
    shared: Arc<Shared>,
    commands: mpsc::Sender<Command>,
    events: tokio::sync::Mutex<mpsc::Receiver<LinkEvent>>,
    _driver: JoinSet<()>,
}

#[derive(Default)]
struct Shared {
    connected: Mutex<BTreeSet<PeerId>>,
    /// The peers to admit from now on, until the driver takes them.
    to_admit: Mutex<Option<BTreeSet<PeerId>>>,
    admission_changed: Notify,
}

type Answer<T> = oneshot::Sender<Result<T, LinkError>>;

enum Command {
    Connect(PeerId, Vec<Multiaddr>, Answer<()>),
    Request(PeerId, Bytes, Answer<Bytes>),
    Close(Answer<()>),
}

impl QuicLink {
    /// Listens at `address` under the peer id of `key`, and dials only what `reach` allows.
    pub async fn listen(key: &SecretKey, address: SocketAddr, reach: Reach) -> io::Result<Self> {
        let keypair = Keypair::ed25519_from_bytes(key.seed()).map_err(io::Error::other)?;
        let (commands, waiting) = mpsc::channel(MAX_WAITING);
        let (happened, events) = mpsc::channel(MAX_WAITING);
        let shared = Arc::new(Shared::default());
        let (driver, port) = Driver::listen(&keypair, address, shared.clone(), happened).await?;
        let mut tasks = JoinSet::new();
        tasks.spawn(driver.run(waiting));
        let bound = address::of_socket(SocketAddr::new(address.ip(), port));
        Ok(Self {
            address: LinkAddress::new(keypair.public().to_peer_id().to_string(), vec![bound.to_string()]),
            port,
            reach,
            dns: None,
            shared,
            commands,
            events: events.into(),
            _driver: tasks,
        })
    }

    /// The UDP port that it listens at.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The port of the first QUIC address that a Card names.
    pub fn port_in(card: &LinkAddress) -> Option<u16> {
        card.addresses
            .iter()
            .find_map(|each| address::host_and_port(&each.parse().ok()?))
            .map(|(_, port)| port)
    }

    /// Names another place than the bound address for peers to dial. The host is a name or an address.
    pub fn advertise(&mut self, host: &str, port: u16) {
        self.address.addresses = vec![address::multiaddr(host, port).to_string()];
    }

    /// Looks names up in `dns`, if there is one, and not as the system does.
    pub fn use_dns(&mut self, dns: Option<Arc<dyn Dns>>) {
        self.dns = dns;
    }

    /// Tells every peer that the connection is over, so that none waits for a time-out.
    pub async fn close(&self) {
        _ = self.ask(Command::Close).await;
    }

    async fn ask<T>(&self, command: impl FnOnce(Answer<T>) -> Command) -> Result<T, LinkError> {
        let (answer, answered) = oneshot::channel();
        let closed = || LinkError::Failed("the link is closed".into());
        self.commands.send(command(answer)).await.map_err(|_| closed())?;
        answered.await.map_err(|_| closed())?
    }
}

fn parse(peer_id: &str) -> Result<PeerId, LinkError> {
    peer_id.parse().map_err(|_| LinkError::Failed("its Card names no valid peer id".into()))
}

#[async_trait]
impl Link for QuicLink {
    fn address(&self) -> LinkAddress {
        self.address.clone()
    }

    fn admit(&self, peer_ids: BTreeSet<String>) {
        *self.shared.to_admit.lock() = Some(peer_ids.iter().filter_map(|each| each.parse().ok()).collect());
        self.shared.admission_changed.notify_one();
    }

    async fn connect(&self, to: &LinkAddress) -> Result<(), LinkError> {
        if self.transport(&to.peer_id).is_some() {
            return Ok(());
        }
        let (peer, addresses) =
            (parse(&to.peer_id)?, address::dialable(self.dns.as_deref(), &to.addresses, self.reach).await?);
        self.ask(|answer| Command::Connect(peer, addresses, answer)).await
    }

    fn transport(&self, peer_id: &str) -> Option<&'static str> {
        let peer = peer_id.parse().ok()?;
        self.shared.connected.lock().contains(&peer).then_some("quic")
    }

    async fn request(&self, peer_id: &str, frame: Bytes) -> Result<Bytes, LinkError> {
        let peer = parse(peer_id)?;
        self.ask(|answer| Command::Request(peer, frame, answer)).await
    }

    async fn next_event(&self) -> Option<LinkEvent> {
        self.events.lock().await.recv().await
    }
}
