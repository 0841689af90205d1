//! A Gateway's folder: its settings, keys and store.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use aep_config::{Config, ConfigError};
use aep_direct::QuicDialler;
use aep_gateway::Gateway;
use aep_ports::Ports;
use aep_protocol::ActorId;
use aep_store::Tenancy;
use aep_system::{RecoveryFile, SystemHttp, private_file};
use tokio::time::{Instant, sleep};

use crate::Error;
use crate::engine::Engine;
use crate::error::at;
use crate::keys::Keys;
use crate::resolver::Resolver;
use crate::tls::Certificate;

/// For a short command, or a Gateway that is stopping, to let go.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
pub(crate) const LOCK_POLL: Duration = Duration::from_millis(25);

/// The folder that holds one Gateway.
#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    variables: Vec<(String, String)>,
}

/// Held by the one process that has the store open. The system lets go of it when that process ends.
pub(crate) struct Lock(pub(crate) File);

impl Folder {
    /// The folder at `path`, which need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), variables: Vec::new() }
    }

    /// Lets those of `variables` that start with `AEP_` override the settings, and `PGPASSWORD` open a database.
    pub fn with_variables(self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { variables: variables.into_iter().collect(), ..self }
    }

    /// The file with the settings.
    pub fn config_file(&self) -> PathBuf {
        self.path.join("aep.toml")
    }

    /// Where the recovery key is put, for the operator to take away.
    pub fn recovery_file(&self) -> PathBuf {
        self.path.join("recovery.key")
    }

    /// Makes a new Gateway here. It overwrites nothing.
    pub async fn create(&self, config: &Config) -> Result<ActorId, Error> {
        let url = config.public_url()?;
        config.check()?;
        Certificate::stored(self, config).transpose().map_err(Error::Certificate)?;
        let lock = self.claim()?;
        if self.recovery_file().exists() {
            return Err(Error::Occupied(self.recovery_file()));
        }
        let engine = self.create_store(lock, config).await?;
        let genesis = Gateway::create(&aep_system::ports(engine.store()), &url).await?;
        let gateway = genesis.history.actor();
        let recovery = RecoveryFile::new(gateway, genesis.recovery);
        recovery.create(&self.recovery_file()).map_err(at(&self.recovery_file()))?;
        let mut config = config.clone();
        if let Engine::Postgres(store) = &engine {
            store.set_tenant(gateway, Tenancy::Living).await?;
            // Processes with other `http` addresses must agree on it.
            config.url = Some(url);
        }
        private_file::create(&self.config_file(), config.to_toml()).map_err(at(&self.config_file()))?;
        // Last, since this file is what makes the folder a Gateway.
        Keys::new(gateway, genesis.key, genesis.next).save(self)?;
        Ok(gateway)
    }

    /// The lines of a zone file by which `domain` leads to this Gateway; by default, its own host name.
    pub fn dns_records(&self, domain: Option<&str>) -> Result<[String; 2], Error> {
        let (gateway, url) = (self.keys()?.gateway, self.config()?.public_url()?);
        let records = aep_federation::dns::records(domain.unwrap_or(url.host()), gateway, &url);
        Ok(records.map_err(aep_gateway::Error::from)?)
    }

    /// The settings, with the variables over them.
    pub fn config(&self) -> Result<Config, Error> {
        self.keys()?;
        self.settings()
    }

    /// As [`config`](Self::config), also in a folder that has lost its keys.
    pub(crate) fn settings(&self) -> Result<Config, Error> {
        let path = self.config_file();
        let text = std::fs::read_to_string(&path).map_err(at(&path))?;
        Config::load(&text, self.variables.clone()).map_err(|error| match error {
            ConfigError::Line { .. } | ConfigError::Conflict(_) => at(&path)(io::Error::other(error)),
            other => other.into(),
        })
    }

    pub(crate) fn try_lock(&self) -> Result<Option<Lock>, Error> {
        let path = self.path.join("lock");
        let file = File::options().create(true).append(true).open(&path).map_err(at(&path))?;
        match file.try_lock() {
            Ok(()) => {
                // Whoever wrote it is gone, and someone else may have its port by now.
                _ = std::fs::remove_file(self.admin_file());
                Ok(Some(Lock(file)))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(at(&path)(cause)),
        }
    }

    pub(crate) async fn lock(&self) -> Result<Lock, Error> {
        let deadline = Instant::now() + LOCK_PATIENCE;
        loop {
            match self.try_lock()? {
                Some(lock) => return Ok(lock),
                None if Instant::now() >= deadline => return Err(Error::InUse(self.path.clone())),
                None => sleep(LOCK_POLL).await,
            }
        }
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().rfind(|(each, _)| each == name).map(|(_, value)| value.as_str())
    }

    pub(crate) async fn ports(&self, lock: Lock, config: &Config) -> Result<(Ports, Engine), Error> {
        let store = self.open_store(lock, config).await?;
        let (mut ports, dns) =
            (aep_system::ports(store.store()), Resolver::for_hosts(config).map_err(Error::Dns)?);
        ports.http = Arc::new(SystemHttp::with_dns(dns.clone()));
        ports.quic = Some(Arc::new(QuicDialler::with_dns(dns)));
        Ok((ports, store))
    }

    /// Takes the lock of a folder that is to become a Gateway, and holds none of a Gateway's files.
    pub(crate) fn claim(&self) -> Result<Lock, Error> {
        private_file::create_folder(&self.path).map_err(at(&self.path))?;
        let lock = self.try_lock()?;
        let files =
            [self.keys_file(), self.config_file(), self.store_folder(), self.path.join("agent.sqlite")];
        if let Some(existing) = files.into_iter().find(|file| file.exists()) {
            return Err(Error::Occupied(existing));
        }
        aep_system::git::ignore_folder(&self.path).map_err(at(&self.path))?;
        lock.ok_or_else(|| Error::InUse(self.path.clone()))
    }

    /// The account and the certificates from ACME.
    pub(crate) fn acme_folder(&self) -> PathBuf {
        self.path.join("acme")
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn admin_file(&self) -> PathBuf {
        self.path.join("admin.json")
    }

    /// Where this process last listened for peers, on a shared store.
    pub(crate) fn link_file(&self) -> PathBuf {
        self.path.join("link.json")
    }

    pub(crate) fn keys_file(&self) -> PathBuf {
        self.path.join("keys.json")
    }

    pub(crate) fn store_folder(&self) -> PathBuf {
        self.path.join("store")
    }
}
