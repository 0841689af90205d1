//! A node on this machine's disk and sockets.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use aep_config::Config;
use aep_federation::QuicLink;
use aep_gateway::Gateway;
use aep_ports::{Ports, Reach};
use tokio::net::TcpListener;

use crate::folder::Keys;
use crate::resolver::Resolver;
use crate::search::Tantivy;
use crate::{Error, Folder, Node, admin};
use aep_system::HttpServer;

const LOCK_PATIENCE: Duration = Duration::from_secs(3);

/// A Gateway that serves HTTP, QUIC and its admin channel. Dropping it is a crash, which loses nothing.
pub struct Daemon {
    http: HttpServer,
    admin: HttpServer,
    node: Node,
    link: Arc<QuicLink>,
    folder: Folder,
}

impl Daemon {
    /// Starts the Gateway in `folder`. It refuses a folder that is in use, or of a newer format.
    pub async fn start(folder: &Folder) -> Result<Self, Error> {
        let (keys, config) = (folder.keys()?, folder.config()?);
        let mut ports = folder.ports(folder.lock(LOCK_PATIENCE).await?, &config)?;
        if config.index {
            ports.search = Some(Arc::new(Tantivy::new()?));
        }
        let (http, admin) = (bind("http", config.http)?, bind("admin", config.admin)?);
        let link = Arc::new(listen_for_peers(&ports, &config, &keys).await?);
        let node = Node::start(ports, link.clone(), config, keys.gateway, keys.key).await?;
        let admin = admin::serve(admin, &node, folder)?;
        Ok(Self { http: HttpServer::serve(http, node.router()), admin, node, link, folder: folder.clone() })
    }

    /// The node that it runs.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Serves until `signal` resolves. Then it answers the calls that are under way, and tells its peers.
    pub async fn run_until(mut self, signal: impl Future<Output = ()>) -> Result<(), Error> {
        let outcome = tokio::select! {
            biased;
            () = signal => Ok(()),
            failure = self.node.failed() => Err(failure),
        };
        _ = std::fs::remove_file(self.folder.admin_file());
        self.node.api.end_waits();
        tokio::join!(self.http.stop(), self.admin.stop());
        self.node.tasks.shutdown().await;
        self.link.close().await;
        outcome
    }
}

fn bind(setting: &'static str, address: SocketAddr) -> Result<TcpListener, Error> {
    HttpServer::bind(address).map_err(|cause| Error::Listen { setting, address, cause })
}

async fn listen_for_peers(ports: &Ports, config: &Config, keys: &Keys) -> Result<QuicLink, Error> {
    let reach = if config.allow_private_addresses { Reach::Any } else { Reach::Public };
    let listen = |address| QuicLink::listen(&keys.link, address, reach);
    // Where any port will do, the last one is best: peers know it, and the Card need not change.
    let mut link = None;
    if config.p2p.port() == 0 {
        let (gateway, _) =
            Gateway::open(ports.clone(), config.clone(), keys.gateway, keys.key.clone()).await?;
        let published = gateway.own_history().await?.head().ok().and_then(|head| head.link_address());
        if let Some(port) = published.as_ref().and_then(QuicLink::port_in) {
            link = listen(SocketAddr::new(config.p2p.ip(), port)).await.ok();
        }
    }
    let mut link = match link {
        Some(link) => link,
        None => listen(config.p2p).await.map_err(|cause| Error::Listen {
            setting: "p2p",
            address: config.p2p,
            cause,
        })?,
    };
    link.use_dns(Resolver::for_hosts(config).map_err(Error::Dns)?);
    match &config.p2p_public {
        Some(public) => link.advertise(&public.host, public.port),
        None if config.p2p.ip().is_unspecified() => link.advertise(config.public_url()?.host(), link.port()),
        None => {}
    }
    Ok(link)
}
