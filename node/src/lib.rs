//! An AEP Gateway, assembled.
//!
//! A [`Node`] is the whole of a Gateway's behaviour on any ports, and is what a simulator runs. A
//! [`Daemon`] is a node on this machine's disk and sockets, started from a [`Folder`].

mod admin;
mod backup;
mod blobs;
mod console;
mod create;
mod daemon;
mod doctor;
mod engine;
mod error;
mod folder;
mod front;
mod http;
mod key_change;
mod migrate;
mod monitor;
mod push;
mod resolver;
mod search;
mod settings;
mod tls;

use std::sync::Arc;
use std::time::Duration;

pub use admin::{Admin, BlockListOffer, Blocked, Candidate, Lists, Locator, NewInvite, Publisher, Retiring};
use aep_config::Config;
use aep_federation::{Federation, fetch_own_chain};
pub use aep_federation::{Listed, PeerStatus, Sessions};
pub use aep_gateway::{
    Access, Action, BlockEffect, BudgetUse, FollowedBlocks, IssuedInvite, LogLine, LogOutcome, LogQuery,
    LoggedMail, Payment, QueuedMail, Quota, Rank, Ranking, Report, Resident, ResidentQuery, Retirement,
    Selection, Totals, Trace, TraceState, Traffic,
};
pub use aep_gateway::{Application, FollowedList, IssuedHandle, Overview, ScopeConflict};
use aep_gateway::{Gateway, Keyring, Work};
use aep_ports::{Link, Ports};
use aep_protocol::{ActorId, Backoff, GatewayUrl, LinkAddress};
pub use aep_store::DiskUse;
pub use aep_system::PeerAddress;
pub use backup::{Backup, Restoring};
pub use daemon::Daemon;
pub use doctor::{Check, Verdict};
pub use error::Error;
pub use folder::Folder;
use futures::future::BoxFuture;
pub use http::openapi;
pub use key_change::KeyChange;
pub use migrate::{Moved, Phase};
pub use monitor::{DatabaseUse, Status, describe_budget};
pub use settings::{Reloaded, Reloader, Setting, Settings};
use tokio::task::JoinSet;

/// A running Gateway. It owns all its tasks, so dropping it acts as a crash.
pub struct Node {
    api: Arc<http::Api>,
    tasks: JoinSet<()>,
}

impl Node {
    /// Starts the Gateway that [`Gateway::create`] made in `ports.store`, and publishes its current addresses.
    ///
    /// On a shared store, the node is one of the Gateway's processes.
    pub fn start(
        ports: Ports,
        link: Arc<dyn Link>,
        config: Config,
        id: ActorId,
        keys: Keyring,
    ) -> BoxFuture<'static, Result<Self, Error>> {
        // Boxed, because an unboxed future is compiled into each crate that polls it, and this future holds most of a
        // Gateway's code.
        Box::pin(Self::assemble(ports, link, config, id, keys))
    }

    async fn assemble(
        ports: Ports,
        link: Arc<dyn Link>,
        config: Config,
        id: ActorId,
        keys: Keyring,
    ) -> Result<Self, Error> {
        let url = config.public_url()?;
        let mut tasks = JoinSet::new();
        let (gateway, writing) = Gateway::open(ports, config, id, keys).await?;
        tasks.spawn(writing);
        let address = link.address();
        if gateway.is_shared() {
            tasks.spawn(gateway.join(url.clone(), address.clone()).await?);
        } else {
            gateway.directory().publish_addresses(url.clone(), address.clone()).await?;
        }
        gateway.sign_again().await?;
        let (federation, federating) = Federation::open(gateway.clone(), link).await?;
        tasks.spawn(federating);
        if gateway.directory().is_restored().await? {
            tasks.spawn(catch_up(gateway.clone(), federation.clone(), url, address));
        }
        tasks.spawn(gateway.clone().hold(Work::Sweeping, Gateway::sweep));
        tasks.spawn(gateway.discovery().clone().keep_index());
        tasks.spawn(gateway.mail().clone().keep_log());
        tasks.spawn(gateway.clone().hold(Work::Pushes, push::push_mail));
        Ok(Self { api: http::Api::new(gateway, federation).into(), tasks })
    }

    /// The node's directory, mailboxes and outbox.
    pub fn gateway(&self) -> &Gateway {
        &self.api.gateway
    }

    /// The node's dealings with other Gateways.
    pub fn federation(&self) -> &Federation {
        &self.api.federation
    }

    /// The node's HTTP binding, as a service that needs no socket.
    pub fn router(&self) -> axum::Router {
        self.api.router()
    }

    /// As [`router`](Self::router), but the limits for each address apply to a request that has a [`PeerAddress`].
    pub fn limited_router(&self) -> axum::Router {
        front::limited(self)
    }

    /// Waits until the node cannot continue, and returns why: a bug, or a key from a backup that has since been
    /// replaced.
    pub async fn failed(&mut self) -> Error {
        let cause = self.tasks.join_next().await.and_then(Result::err);
        if let Err(outdated @ aep_gateway::Error::Refused(_)) = self.api.gateway.directory().check_key().await
        {
            return outdated.into();
        }
        Error::TaskEnded(cause.map_or_else(|| "it returned".into(), |cause| cause.to_string()))
    }
}

/// Asks peers for a restored Gateway's own Card until enough have answered, and then publishes its current addresses.
async fn catch_up(gateway: Gateway, federation: Federation, url: GatewayUrl, link: LinkAddress) {
    let backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(5));
    for failures in 0.. {
        let published = async {
            let is_current = fetch_own_chain(&gateway, Some(&federation)).await?;
            if is_current {
                gateway.directory().publish_addresses(url.clone(), link.clone()).await?;
            }
            Ok::<_, aep_gateway::Error>(is_current)
        };
        match published.await {
            Ok(true) => break,
            Ok(false) => {}
            // The key has been replaced, so stop the node. Others would discard all that it signed from now on,
            // including receipts.
            Err(aep_gateway::Error::Refused(_)) if gateway.directory().check_key().await.is_err() => return,
            Err(cause) => tracing::error!(%cause, "the restored Gateway cannot publish its Card"),
        }
        tokio::time::sleep(backoff.delay(failures)).await;
    }
    tracing::info!("peers have confirmed the restored Gateway's Card");
    // A task that ends counts as a failure of the node.
    std::future::pending().await
}
