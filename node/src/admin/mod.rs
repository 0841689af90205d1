//! Administering a Gateway through its folder.
//!
//! A running Gateway accepts commands only with a token, which it generates at each start and writes to a file of mode
//! 0600, or with the token of a link to its console. A stopped Gateway is opened for as long as the command takes.

mod backup;
mod blocks;
mod command;
mod discovery;
mod execute;
mod locate;
mod members;
mod operate;
mod server;

use std::net::SocketAddr;
use std::time::Duration;

use aep_federation::PeerStatus;
use aep_gateway::{Access, Gateway};
use aep_ports::{Http, HttpRequest, Reach};
use aep_protocol::{ActorId, GatewayUrl, MINUTE, Problem, Scope, json};
use aep_system::SystemHttp;
pub use blocks::{BlockListOffer, Blocked};
pub(crate) use command::Command;
use execute::{Caller, Context};
pub use execute::{Lists, Retiring};
pub use locate::{Candidate, Locator, Publisher};
pub use members::NewInvite;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub(crate) use server::serve;
use tokio::time::{Instant, sleep};

use crate::backup::RowSource;
use crate::engine::Engine;
use crate::folder::{LOCK_POLL, Lock};
use crate::{Error, Folder};

const FORMAT: u32 = 1;
const PATH: &str = "/admin/v1";
const ROWS_PATH: &str = "/admin/v1/rows";
/// Names the user who gives a command through the folder, for the audit log.
const USER_HEADER: &str = "aep-user";
/// How long a command waits for a Gateway to finish starting or stopping, or for another command to end.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// The content of `admin.json`.
#[derive(Serialize, Deserialize)]
struct AdminFile {
    format: u32,
    address: SocketAddr,
    token: String,
}

/// The operator's commands for the Gateway in a folder, whether it runs or not.
pub struct Admin {
    place: Place,
    http: SystemHttp,
}

enum Place {
    Folder(Folder),
    /// The URL of an admin listener, and a token for it.
    Link(String, String),
}

impl Admin {
    /// Administers the Gateway in `folder`.
    pub fn new(folder: Folder) -> Self {
        Self { place: Place::Folder(folder), http: SystemHttp::default() }
    }

    /// Administers a running Gateway as far as a link from [`console_link`](Self::console_link) allows.
    pub fn by_link(link: &str) -> Result<Self, Error> {
        let parts = link
            .trim()
            .split_once('#')
            .and_then(|(url, token)| Some((url.parse::<GatewayUrl>().ok()?, token)));
        let (url, token) =
            parts.filter(|(_, token)| token.bytes().all(|it| it.is_ascii_hexdigit())).ok_or(Error::NoLink)?;
        Ok(Self { place: Place::Link(url.to_string(), token.into()), http: SystemHttp::default() })
    }

    pub(crate) fn folder(&self) -> Result<&Folder, Error> {
        match &self.place {
            Place::Folder(folder) => Ok(folder),
            Place::Link(..) => Err(Error::NeedsFolder),
        }
    }

    /// The user who runs this process. Anyone who has the folder could claim another name.
    pub fn user(&self) -> String {
        let named = self.folder().ok().and_then(|folder| {
            ["SUDO_USER", "USER", "LOGNAME"].iter().find_map(|name| folder.variable(name))
        });
        let name = named
            .filter(|name| (1..=32).contains(&name.len()) && name.bytes().all(|it| it.is_ascii_graphic()));
        name.map_or_else(|| format!("uid-{}", rustix::process::getuid().as_raw()), String::from)
    }

    pub(crate) fn user_with_folder(&self) -> String {
        Caller::with_folder(&self.user()).name
    }

    /// Fetches and verifies the Card of the Gateway at `url`, without listing that Gateway.
    pub async fn identify(&self, url: &GatewayUrl) -> Result<Candidate, Error> {
        self.locate(&Locator::Url(url.clone())).await
    }

    /// Like [`identify`](Self::identify), but also accepts a domain whose DNS records point to a Gateway.
    pub async fn locate(&self, locator: &Locator) -> Result<Candidate, Error> {
        self.run(Command::Locate { locator: locator.clone() }).await
    }

    /// Adds a Gateway to the own list. If `scopes` is given, it replaces that Gateway's scopes. Returns whether
    /// anything changed.
    pub async fn add_peer(&self, candidate: Candidate, scopes: Option<Vec<Scope>>) -> Result<bool, Error> {
        self.run(Command::AddPeer { candidate, scopes }).await
    }

    /// Takes a Gateway off the list, and ends the session with it.
    pub async fn remove_peer(&self, gateway: ActorId) -> Result<(), Error> {
        self.run(Command::RemovePeer { gateway }).await
    }

    /// Returns the status of each Gateway that is listed, or that mail waits for.
    pub async fn peers(&self) -> Result<Vec<PeerStatus>, Error> {
        self.run(Command::Peers).await
    }

    /// The processor time that the Gateway's process has used, in all its threads.
    pub async fn cpu_time(&self) -> Result<Duration, Error> {
        self.run(Command::CpuTime).await
    }

    /// Whether a Gateway serves from the folder now.
    pub fn is_running(&self) -> Result<bool, Error> {
        let Ok(folder) = self.folder() else { return Ok(true) };
        Ok(folder.try_lock()?.is_none() && folder.admin_file().exists())
    }

    /// Makes a link to the running Gateway's console. The token is in the fragment, which a browser never sends.
    pub async fn console_link(&self, access: Access) -> Result<Option<String>, Error> {
        self.folder()?.keys()?;
        if !self.is_running()? {
            return Ok(None);
        }
        let token: String = self.run(Command::GrantAccess { access }).await?;
        Ok(Some(format!("{}/#{token}", self.listener()?.0)))
    }

    pub(crate) async fn run<T: DeserializeOwned>(&self, command: Command) -> Result<T, Error> {
        let stopped = async |lock| self.run_on_stopped(lock, command.clone()).await;
        let result = match self.place {
            Place::Folder(_) => {
                self.whether_running_or_not(stopped, async || self.run_on_running(&command).await).await?
            }
            Place::Link(..) => self.run_on_running(&command).await?,
        };
        serde_json::from_str(result.text()).map_err(unreachable)
    }

    /// Returns all rows of the store, from one snapshot.
    pub(crate) async fn rows(&self) -> Result<RowSource, Error> {
        let folder = self.folder()?;
        let stopped = async |lock| Ok(RowSource::Stopped(folder.open_store(lock, &folder.config()?).await?));
        let running = async || {
            let (url, token) = self.listener()?;
            let download = self.http.download(&format!("{url}{ROWS_PATH}?token={token}"), Reach::Any).await;
            Ok(RowSource::Running(download.map_err(unreachable)?))
        };
        self.whether_running_or_not(stopped, running).await
    }

    async fn whether_running_or_not<T>(
        &self,
        stopped: impl AsyncFnOnce(Lock) -> Result<T, Error>,
        running: impl AsyncFn() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let folder = self.folder()?;
        folder.keys()?;
        let deadline = Instant::now() + BUSY_TIMEOUT;
        loop {
            if let Some(lock) = folder.try_lock()? {
                return stopped(lock).await;
            }
            match running().await {
                Err(Error::AdminUnreachable(_) | Error::InUse(_)) if Instant::now() < deadline => {
                    sleep(LOCK_POLL).await
                }
                result => return result,
            }
        }
    }

    async fn run_on_stopped(&self, lock: Lock, command: Command) -> Result<json::Json, Error> {
        let folder = self.folder()?;
        let caller = &Caller::with_folder(&self.user());
        let config = folder.config()?;
        let (ports, store) = folder.ports(lock, &config).await?;
        let keys = folder.keys()?.settled(folder, &ports, &config).await?;
        let (gateway, writing) = Gateway::open(ports, config, keys.gateway, keys.ring()).await?;
        // No process is running, so none is left to evict the processes that have died.
        if let Engine::Postgres(database) = &store
            && database.other_users().await? == 0
        {
            gateway.kernel().forget_processes().await?;
        }
        tokio::select! {
            biased;
            result = command.execute(Context { gateway: &gateway, store: &store, monitor: None, caller }) => Ok(result?),
            () = writing => Err(Error::TaskEnded("the writer".into())),
        }
    }

    /// The URL of the running Gateway's admin listener, and the token for it.
    fn listener(&self) -> Result<(String, String), Error> {
        let folder = match &self.place {
            Place::Folder(folder) => folder,
            Place::Link(url, token) => return Ok((url.clone(), token.clone())),
        };
        let text = std::fs::read(folder.admin_file()).map_err(|_| Error::InUse(folder.path().into()))?;
        let AdminFile { address, token, .. } = json::decode(&text).map_err(unreachable)?;
        Ok((format!("http://{address}"), token))
    }

    async fn run_on_running(&self, command: &Command) -> Result<json::Json, Error> {
        let (url, token) = self.listener()?;
        let mut request =
            HttpRequest::new(format!("{url}{PATH}"), Some(json::encode(command).into()), Reach::Any, MINUTE);
        request.headers = vec![("authorization", format!("Bearer {token}")), (USER_HEADER, self.user())];
        let response = self.http.request(request).await.map_err(unreachable)?;
        if response.status == 200 {
            return json::Json::parse(&response.body).map_err(unreachable);
        }
        let problem: Problem = json::decode(&response.body).map_err(unreachable)?;
        Err(Error::Gateway(problem.into()))
    }
}

fn unreachable(cause: impl std::fmt::Display) -> Error {
    Error::AdminUnreachable(cause.to_string())
}
