//! Moving a stopped Gateway from one store to another.
//!
//! Until `aep.toml` names the new store, the old one counts. Every step before that can be done twice, and the copy
//! writes only what differs, so a run that was cut short is resumed by running it again.

use std::path::PathBuf;

use aep_config::{Config, StoreLocation};
use aep_protocol::ActorId;
use aep_store::{Catalogue, FjallStore, PostgresStore, Tally, Tenancy, compare, mirror};
use aep_system::private_file;
use serde::Serialize;

use crate::engine::in_store;
use crate::error::at;
use crate::{Error, Folder};

/// What a move is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Writing what the new store lacks.
    Copying,
    /// Reading both again, and comparing every row.
    Verifying,
}

/// What a move has done.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Moved {
    /// The rows that both stores were found to hold.
    pub rows: u64,
    /// The bytes in them.
    pub bytes: u64,
    /// The rows that this run had to write or remove.
    pub written: u64,
    /// Where the old store is kept, if it was the embedded one.
    pub old_folder: Option<PathBuf>,
}

enum Side {
    Embedded(FjallStore),
    Postgres(PostgresStore),
}

impl Side {
    fn rows(&self) -> &dyn Catalogue {
        match self {
            Self::Embedded(store) => store,
            Self::Postgres(store) => store,
        }
    }

    async fn mark(&self, gateway: ActorId, tenancy: Tenancy) -> Result<(), Error> {
        match self {
            Self::Embedded(_) => Ok(()),
            Self::Postgres(store) => Ok(store.set_tenant(gateway, tenancy).await?),
        }
    }
}

impl Folder {
    /// Copies the store to `target`, verifies the copy, and has the settings name it. The old store is kept, and is
    /// never used again. `progress` is told the rows and the bytes that each phase has passed.
    pub async fn migrate_store(
        &self,
        target: StoreLocation,
        password_file: Option<PathBuf>,
        progress: &dyn Fn(Phase, u64, u64),
    ) -> Result<Moved, Error> {
        let (gateway, old) = (self.keys()?.gateway, self.config()?);
        let mut new = old.clone();
        (new.store, new.store_password_file) = (target, password_file.or(new.store_password_file));
        // Processes with other `http` addresses must agree on it.
        new.url = Some(old.public_url()?);
        if self.variable("AEP_STORE").is_some() {
            return Err(refused(&old, "AEP_STORE names it, which a move cannot change; put it in aep.toml"));
        } else if new.store == old.store {
            return Err(refused(&old, "the Gateway is in it already"));
        }
        let _lock = self.lock().await.map_err(|_| Error::Running(self.path().into()))?;
        let (from, (to, is_whole)) = (self.source(&old, gateway).await?, self.target(&new, gateway).await?);
        let show = |phase| move |tally: Tally| progress(phase, tally.rows, tally.bytes);
        let mut written = 0;
        if !is_whole {
            to.mark(gateway, Tenancy::Filling).await?;
            written = mirror(from.rows(), to.rows(), &show(Phase::Copying)).await?.differing;
            // Now, so that no forgotten process adds to what has been compared.
            from.mark(gateway, Tenancy::Left).await?;
        }
        let Tally { rows, bytes, differing, .. } =
            compare(from.rows(), to.rows(), &show(Phase::Verifying)).await?;
        if differing > 0 {
            let advice = match is_whole {
                false => "stop every process of the Gateway, and run this again",
                true => "the Gateway lives there too, and is not overwritten; use an empty database",
            };
            return Err(refused(
                &new,
                format!("{differing} of its rows differ from the present store's; {advice}"),
            ));
        }
        from.mark(gateway, Tenancy::Left).await?;
        to.mark(gateway, Tenancy::Living).await?;
        drop((from, to));
        let old_folder = self.switch(&old, &new)?;
        Ok(Moved { rows, bytes, written, old_folder })
    }

    async fn source(&self, config: &Config, gateway: ActorId) -> Result<Side, Error> {
        let Some(database) = self.database(config)? else {
            return Ok(Side::Embedded(self.open_embedded(config)?));
        };
        let store = PostgresStore::open(&database).await.map_err(in_store(config))?;
        check_unused(&store, config, gateway).await.map(|_| Side::Postgres(store))
    }

    /// With it comes whether an earlier run has finished filling it.
    async fn target(&self, config: &Config, gateway: ActorId) -> Result<(Side, bool), Error> {
        let Some(database) = self.database(config)? else {
            private_file::create_folder(&self.store_folder()).map_err(at(&self.store_folder()))?;
            return Ok((Side::Embedded(FjallStore::open(&self.store_folder())?), false));
        };
        let store = PostgresStore::create(&database).await.map_err(in_store(config))?;
        let is_whole = check_unused(&store, config, gateway).await? == Some(Tenancy::Living);
        Ok((Side::Postgres(store), is_whole))
    }

    fn switch(&self, old: &Config, new: &Config) -> Result<Option<PathBuf>, Error> {
        let file = self.config_file();
        let text = new.with_store_in(&std::fs::read_to_string(&file).map_err(at(&file))?)?;
        private_file::replace(&file, text).map_err(at(&file))?;
        if old.store != StoreLocation::Embedded {
            return Ok(None);
        }
        _ = std::fs::remove_file(self.store_folder().with_extension("reserve"));
        let mut names = (1..).map(|number| self.path().join(format!("store.old-{number}")));
        let kept = names.find(|path| !path.exists()).unwrap_or_default();
        std::fs::rename(self.store_folder(), &kept).map_err(at(&kept)).map(|()| Some(kept))
    }
}

async fn check_unused(
    store: &PostgresStore,
    config: &Config,
    own: ActorId,
) -> Result<Option<Tenancy>, Error> {
    match (store.tenant().await?, store.other_users().await?) {
        (Some((other, _)), _) if other != own => {
            Err(refused(config, format!("it holds another Gateway, {other}")))
        }
        (tenant, 0) => Ok(tenant.map(|(_, tenancy)| tenancy)),
        (_, others) => {
            Err(refused(config, format!("other processes have it open ({others}); stop them first")))
        }
    }
}

fn refused(config: &Config, cause: impl Into<String>) -> Error {
    Error::Store { location: config.store.clone(), cause: cause.into() }
}
