use std::sync::Arc;

use aep_config::Config;
use aep_gateway::Gateway;
use aep_node::Node;
use aep_ports::{Link, Reach};
use aep_protocol::{ActorId, GatewayUrl, SecretKey};

use crate::link::SimLink;
use crate::network::{Latch, Server};
use crate::{Disk, Error, World};

/// A simulated machine with one Gateway.
pub struct Host {
    world: World,
    name: String,
    url: GatewayUrl,
    id: ActorId,
    key: SecretKey,
    config: Config,
    disk: Arc<Disk>,
    running: Option<(Node, Arc<dyn Link>)>,
}

impl Host {
    pub(crate) async fn create(world: &World, name: &str, mut config: Config) -> Result<Self, Error> {
        let (url, disk): (GatewayUrl, _) = (format!("http://{name}").parse()?, Arc::new(Disk::default()));
        config.url = Some(url.clone());
        let genesis = Gateway::create(&world.ports(Some(name), disk.clone()), &url).await?;
        let (id, key) = (genesis.history.actor(), genesis.key);
        let mut host =
            Self { world: world.clone(), name: name.into(), url, id, key, config, disk, running: None };
        host.start().await?;
        Ok(host)
    }

    /// The Gateway's identifier.
    pub fn id(&self) -> ActorId {
        self.id
    }

    /// The Gateway's URL.
    pub fn url(&self) -> &GatewayUrl {
        &self.url
    }

    /// Its disk, which outlives crashes.
    pub fn disk(&self) -> &Disk {
        &self.disk
    }

    /// The running node.
    pub fn node(&self) -> Result<&Node, Error> {
        Ok(&self.running()?.0)
    }

    /// The running node's link, for sending frames that no honest node would.
    pub fn link(&self) -> Result<&dyn Link, Error> {
        Ok(&*self.running()?.1)
    }

    /// Puts another Gateway on this one's list.
    pub async fn list(&self, other: &Self) -> Result<(), Error> {
        let cards = other.node()?.gateway().own_history().await?.cards().to_vec();
        self.node()?.gateway().add_peer(other.id, cards).await?;
        Ok(self.node()?.federation().read_list().await?)
    }

    /// Stops the node at once. Commits that are under way are lost, and nobody is told.
    pub fn crash(&mut self) {
        let network = self.world.network();
        self.running = None;
        network.cut(|host, _| host == self.name);
        let (server, _endpoint) = {
            let mut state = network.state();
            (state.servers.remove(&self.name), state.endpoints.remove(&self.name))
        };
        server.iter().for_each(|server| server.crashed.set());
    }

    /// Starts the node from what its disk holds. A running one crashes first.
    pub async fn start(&mut self) -> Result<(), Error> {
        self.crash();
        let reach = if self.config.allow_private_addresses { Reach::Any } else { Reach::Public };
        let link = Arc::new(SimLink::attach(self.world.network(), &self.name, reach));
        let ports = self.world.ports(Some(&self.name), self.disk.clone());
        let node = Node::start(ports, link.clone(), self.config.clone(), self.id, self.key.clone()).await?;
        let server = Server { router: node.router(), crashed: Latch::new() };
        self.world.network().state().servers.insert(self.name.clone(), server);
        self.running = Some((node, link));
        Ok(())
    }

    /// Crashes, and starts from a backup.
    pub async fn restore(&mut self, backup: Disk) -> Result<(), Error> {
        self.disk = Arc::new(backup);
        self.start().await
    }

    fn running(&self) -> Result<&(Node, Arc<dyn Link>), Error> {
        Ok(self.running.as_ref().ok_or_else(|| format!("{} is not running", self.name))?)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.crash();
    }
}
