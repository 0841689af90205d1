//! An AEP Gateway, assembled.
//!
//! A [`Node`] is the whole of a Gateway's behaviour on any ports, and is what a simulator runs. A
//! [`Daemon`] is a node on this machine's disk and sockets, started from a [`Folder`].

mod admin;
mod daemon;
mod error;
mod folder;
mod http;
mod resolver;
mod search;

use std::sync::Arc;

pub use admin::{Admin, Candidate, Lists, Locator, Publisher};
use aep_config::Config;
use aep_federation::Federation;
pub use aep_federation::{PeerStatus, Sessions};
use aep_gateway::Gateway;
pub use aep_gateway::{Application, FollowedList, IssuedHandle, Overview, ScopeConflict};
use aep_ports::{Link, Ports};
use aep_protocol::{ActorId, SecretKey};
pub use daemon::Daemon;
pub use error::Error;
pub use folder::Folder;
pub use http::openapi;
use tokio::task::JoinSet;

/// A running Gateway. It owns all its tasks, so dropping it is a crash.
pub struct Node {
    api: http::Api,
    tasks: JoinSet<()>,
}

impl Node {
    /// Starts the Gateway that [`Gateway::create`] made in `ports.store`, and publishes where it is now.
    pub async fn start(
        ports: Ports,
        link: Arc<dyn Link>,
        config: Config,
        id: ActorId,
        key: SecretKey,
    ) -> Result<Self, Error> {
        let url = config.public_url()?;
        let mut tasks = JoinSet::new();
        let (gateway, writing) = Gateway::open(ports, config, id, key).await?;
        tasks.spawn(writing);
        gateway.publish_addresses(url, link.address()).await?;
        let (federation, federating) = Federation::open(gateway.clone(), link).await?;
        tasks.spawn(federating);
        tasks.spawn(gateway.clone().sweep());
        tasks.spawn(gateway.clone().keep_index());
        tasks.spawn(aep_direct::push_mail(gateway.clone()));
        Ok(Self { api: http::Api::new(gateway, federation), tasks })
    }

    /// Its directory, mailboxes and outbox.
    pub fn gateway(&self) -> &Gateway {
        &self.api.gateway
    }

    /// Its dealings with other Gateways.
    pub fn federation(&self) -> &Federation {
        &self.api.federation
    }

    /// Its HTTP binding, as a service that needs no socket.
    pub fn router(&self) -> axum::Router {
        self.api.router()
    }

    /// Waits until one of its tasks has ended, which only a bug causes. The node is of no use after that.
    pub async fn failed(&mut self) -> Error {
        let cause = self.tasks.join_next().await.and_then(Result::err);
        Error::TaskEnded(cause.map_or_else(|| "it returned".into(), |cause| cause.to_string()))
    }
}
