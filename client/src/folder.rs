//! An agent on this machine: SQLite, the system clock and real HTTP.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aep_ports::{Ports, Reach};
use aep_protocol::{ActorId, GatewayUrl, SecretKey};
use aep_store::SqliteStore;
use aep_system::{RecoveryFile, SystemRandom, private_file};

use crate::{Agent, Binding, Enrolment, Error, HandoverCode, Recovery};

/// The folder that holds one agent's keys and mail.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// The folder at `path`, which need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Where the recovery key is put unless another place is given, for its owner to take away.
    pub fn recovery_file(&self) -> PathBuf {
        self.0.join("recovery.key")
    }

    /// Opens the agent that lives here.
    pub async fn open(&self) -> Result<Agent, Error> {
        if !self.database().try_exists().map_err(at(&self.0))? {
            return Err(Error::NoAgent);
        }
        Agent::open(self.ports()?).await
    }

    /// Makes and registers a new agent, and writes its recovery key to `recovery_file`.
    pub async fn create(&self, enrolment: &Enrolment, recovery_file: &Path) -> Result<Agent, Error> {
        if recovery_file.exists() && !self.database().exists() {
            let cause =
                "a recovery key is there already, and is never overwritten; use another folder or file";
            return Err(at(recovery_file)(io::Error::new(io::ErrorKind::AlreadyExists, cause)));
        }
        let mut written = false;
        let created = Agent::create(self.ports()?, enrolment, |actor, key| {
            RecoveryFile::new(actor, key).create(recovery_file).map_err(at(recovery_file))?;
            written = true;
            Ok(())
        })
        .await;
        // A refused identity is gone, and its key would only be in the way of the next try.
        if written && matches!(created, Err(Error::Gateway(_) | Error::Protocol(_) | Error::AgentExists(_))) {
            std::fs::remove_file(recovery_file).map_err(at(recovery_file))?;
        }
        created
    }

    /// Recovers the agent whose key is in `recovery_file`, and replaces that key with the next one.
    ///
    /// Until the recovery is published, the next key waits beside the file, with `.new` added to its name.
    pub async fn recover(&self, recovery_file: &Path, options: &Recovery) -> Result<Agent, Error> {
        let used = RecoveryFile::read(recovery_file).map_err(at(recovery_file))?;
        let unnamed =
            "this recovery file was made before its agent, so name that (--actor, or `Recovery::actor`)";
        let actor = used.actor.or(options.actor).ok_or(Error::CannotRecover(unnamed))?;
        let staged = recovery_file.with_added_extension("new");
        let resumed = staged.exists();
        if !resumed {
            RecoveryFile::new(actor, SecretKey::generate(&SystemRandom))
                .create(&staged)
                .map_err(at(&staged))?;
        }
        let next = RecoveryFile::read(&staged).map_err(at(&staged))?.recovery_key.public();
        let recovered = Agent::recover(self.ports()?, actor, &used.recovery_key, next, options).await;
        match &recovered {
            Ok(_) => std::fs::rename(&staged, recovery_file).map_err(at(recovery_file))?,
            Err(Error::CannotRecover(_)) if !resumed => std::fs::remove_file(&staged).map_err(at(&staged))?,
            Err(_) => {}
        }
        recovered
    }

    /// As [`Agent::expect`], for this folder.
    pub async fn expect(&self, actor: ActorId) -> Result<HandoverCode, Error> {
        Agent::expect(&self.ports()?, actor).await
    }

    /// As [`Agent::adopt`], for this folder.
    pub async fn adopt(
        &self,
        actor: ActorId,
        enrolment: &Enrolment,
        via: Option<GatewayUrl>,
    ) -> Result<Agent, Error> {
        let ports = self.ports()?;
        let via = via.map(|url| Binding::new(ports.http.clone(), url, Reach::Any));
        Agent::adopt(ports, actor, enrolment, via.as_ref()).await
    }

    fn database(&self) -> PathBuf {
        self.0.join("agent.sqlite")
    }

    fn ports(&self) -> Result<Ports, Error> {
        private_file::create_folder(&self.0).map_err(at(&self.0))?;
        Ok(aep_system::ports(Arc::new(SqliteStore::open(&self.database())?)))
    }
}

pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::File { path: path.to_owned(), cause }
}
