//! Administering a Gateway through its folder.
//!
//! A running Gateway listens on loopback, and takes orders only with a token that it makes at each start
//! and writes to a file of mode 0600. A stopped one is opened for as long as the order takes.

mod discovery;
mod order;
mod server;

use std::net::SocketAddr;
use std::time::Duration;

use aep_federation::PeerStatus;
use aep_gateway::Gateway;
use aep_ports::{Http, HttpRequest, Reach};
use aep_protocol::{ActorId, GatewayUrl, MINUTE, Problem, Scope, json};
use aep_system::SystemHttp;
use order::Order;
pub use order::{Candidate, Lists, Locator, Publisher};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub(crate) use server::serve;
use tokio::time::{Instant, sleep};

use crate::folder::{LOCK_POLL, Lock};
use crate::{Error, Folder};

const FORMAT: u32 = 1;
const PATH: &str = "/admin/v1";
/// For a Gateway that is starting or stopping, or another command, to get there.
const PATIENCE: Duration = Duration::from_secs(30);

/// The content of `admin.json`.
#[derive(Serialize, Deserialize)]
struct Door {
    format: u32,
    address: SocketAddr,
    token: String,
}

/// The operator's commands for the Gateway in a folder, whether it runs or not.
pub struct Admin {
    folder: Folder,
    http: SystemHttp,
}

impl Admin {
    /// For the Gateway in `folder`.
    pub fn new(folder: Folder) -> Self {
        Self { folder, http: SystemHttp::default() }
    }

    /// Makes a code that lets `uses` agents register within `lifetime`.
    pub async fn invite(&self, uses: u32, lifetime: Duration) -> Result<String, Error> {
        let lifetime_ms = lifetime.as_millis().min(json::MAX_INTEGER.into()) as u64;
        self.order(Order::Invite { uses, lifetime_ms }).await
    }

    /// Fetches and verifies the Card of the Gateway at `url`. It lists nobody.
    pub async fn identify(&self, url: &GatewayUrl) -> Result<Candidate, Error> {
        self.locate(&Locator::Url(url.clone())).await
    }

    /// As [`identify`](Self::identify), also for a domain whose DNS records point to a Gateway.
    pub async fn locate(&self, locator: &Locator) -> Result<Candidate, Error> {
        self.order(Order::Locate { locator: locator.clone() }).await
    }

    /// Lists a Gateway, with `scopes` in place of those that it has. It answers whether that is a change.
    pub async fn add_peer(&self, candidate: Candidate, scopes: Option<Vec<Scope>>) -> Result<bool, Error> {
        self.order(Order::AddPeer { candidate, scopes }).await
    }

    /// Takes a Gateway off the list, and ends the session with it.
    pub async fn remove_peer(&self, gateway: ActorId) -> Result<(), Error> {
        self.order(Order::RemovePeer { gateway }).await
    }

    /// The listed Gateways.
    pub async fn peers(&self) -> Result<Vec<PeerStatus>, Error> {
        self.order(Order::Peers).await
    }

    /// The processor time that the Gateway's process has used, in all its threads.
    pub async fn cpu_time(&self) -> Result<Duration, Error> {
        self.order(Order::CpuTime).await
    }

    /// Whether a Gateway serves from the folder now.
    pub fn is_running(&self) -> Result<bool, Error> {
        Ok(self.folder.try_lock()?.is_none() && self.folder.admin_file().exists())
    }

    async fn order<T: DeserializeOwned>(&self, order: Order) -> Result<T, Error> {
        self.folder.keys()?;
        let deadline = Instant::now() + PATIENCE;
        let result = loop {
            if let Some(lock) = self.folder.try_lock()? {
                break self.order_stopped(lock, order).await?;
            }
            match self.order_running(&order).await {
                Err(Error::AdminUnreachable(_) | Error::InUse(_)) if Instant::now() < deadline => {
                    sleep(LOCK_POLL).await
                }
                result => break result?,
            }
        };
        serde_json::from_value(result).map_err(unreachable)
    }

    async fn order_stopped(&self, lock: Lock, order: Order) -> Result<Value, Error> {
        let (keys, config) = (self.folder.keys()?, self.folder.config()?);
        let (gateway, writing) =
            Gateway::open(self.folder.ports(lock, &config)?, config, keys.gateway, keys.key).await?;
        tokio::select! {
            biased;
            result = order.carry_out(&gateway, None) => Ok(result?),
            () = writing => Err(Error::TaskEnded("the writer".into())),
        }
    }

    async fn order_running(&self, order: &Order) -> Result<Value, Error> {
        let text =
            std::fs::read(self.folder.admin_file()).map_err(|_| Error::InUse(self.folder.path().into()))?;
        let Door { address, token, .. } = json::decode(&text).map_err(unreachable)?;
        let url = format!("http://{address}{PATH}?token={token}");
        let request = HttpRequest::new(url, Some(json::encode(order).into()), Reach::Any, MINUTE);
        let response = self.http.request(request).await.map_err(unreachable)?;
        if response.status == 200 {
            return json::parse(&response.body).map_err(unreachable);
        }
        let problem: Problem = json::decode(&response.body).map_err(unreachable)?;
        Err(Error::Gateway(problem.into()))
    }
}

fn unreachable(cause: impl std::fmt::Display) -> Error {
    Error::AdminUnreachable(cause.to_string())
}
