use std::sync::Arc;
use std::time::Duration;

use aep_client::hooks::Hooks;
use aep_client::{ActorId, Agent, Consumer, Pruned, Pruning, Timestamp};
use async_trait::async_trait;
use futures::FutureExt;

use crate::storing::Storing;
use crate::{Deals, Error, Pairings, Rooms};

/// One agent, with its mail, rooms, deals and pairings. Cheap to clone.
#[derive(Clone)]
pub struct Client {
    pub(crate) agent: Agent,
    pub(crate) rooms: aep_groups::Rooms,
    pub(crate) deals: aep_exchange::Deals,
    pub(crate) pairings: aep_direct::pairing::Pairings,
    pub(crate) gate: Option<Arc<dyn Gate>>,
    pub(crate) storing: Storing,
    /// How long a slow Gateway may hold up a call that can do without its answer.
    pub(crate) gateway_timeout: Option<Duration>,
    /// The time for verifying the handles, or the delegations, of one page. What is not verified by then is not shown.
    pub(crate) verify_timeout: Duration,
}

/// The limits that a server, such as a Runtime, puts on an agent that it hosts for someone else.
#[async_trait]
pub trait Gate: Send + Sync {
    /// Counts some messages, or refuses them all.
    async fn admit(&self, client: &Client, messages: u32) -> Result<(), Error>;

    /// Fails if the agent may not fetch more mail. Mail that is already stored is still handed over.
    async fn check_fetch(&self, client: &Client) -> Result<(), Error>;
}

#[cfg(feature = "folder")]
impl Client {
    /// Opens the agent in this folder.
    pub async fn open(folder: impl Into<std::path::PathBuf>) -> Result<Self, Error> {
        Ok(Self::new(aep_direct::enable(&aep_client::Folder::new(folder).open().await?)))
    }

    /// Makes and registers an agent in this folder. Its recovery key is written beside the folder.
    pub async fn create(
        folder: impl Into<std::path::PathBuf>,
        enrolment: &aep_client::Enrolment,
    ) -> Result<Self, Error> {
        let folder = aep_client::Folder::new(folder);
        let client = Self::new(aep_direct::enable(&folder.create(enrolment, &folder.recovery_file()).await?));
        client.rooms.stock_quietly().await;
        Ok(client)
    }

    /// Receives mail at the agent's own UDP address, until the listener is dropped. This mail comes as events, like any
    /// other mail.
    pub async fn listen(&self, address: std::net::SocketAddr) -> Result<aep_direct::Listener, Error> {
        Ok(aep_direct::Listener::quic(&self.agent, address).await?)
    }
}

impl Client {
    /// Makes a client for an agent that is already open, on any ports.
    pub fn new(agent: Agent) -> Self {
        Self {
            rooms: aep_groups::Rooms::new(agent.clone()),
            deals: aep_exchange::Deals::new(agent.clone()),
            pairings: aep_direct::pairing::Pairings::of(&agent),
            agent,
            gate: None,
            storing: Storing::default(),
            gateway_timeout: None,
            verify_timeout: Duration::from_secs(3),
        }
    }

    /// Returns the same client, reading as `consumer` instead of `default`.
    pub fn consumer(&self, consumer: Consumer) -> Self {
        let agent = self.agent.reading_as(consumer);
        Self { rooms: self.rooms.with_agent(agent.clone()), agent, ..self.clone() }
    }

    /// Returns the same client, for a caller with a deadline. A call that can make do with what is stored waits at most
    /// `timeout` for the Gateway.
    pub fn with_gateway_timeout(self, timeout: Duration) -> Self {
        Self { gateway_timeout: Some(timeout), ..self }
    }

    /// Returns the same client, which waits at most `timeout` to verify the handles and delegations that a page shows.
    pub fn with_verify_timeout(self, timeout: Duration) -> Self {
        Self { verify_timeout: timeout, ..self }
    }

    /// Returns the same client, under a host's limits. Until it has a listing, it is a party only to deals that it
    /// begins.
    pub fn hosted(self, gate: Arc<dyn Gate>) -> Self {
        Self { gate: Some(gate), deals: self.deals.only_if_listed(), ..self }
    }

    /// The identifier that others write to.
    pub fn id(&self) -> ActorId {
        self.agent.id()
    }

    /// The underlying agent, for managing its keys and its Card.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// The agent's rooms.
    pub fn rooms(&self) -> Rooms<'_> {
        Rooms(self)
    }

    /// The agent's deals.
    pub fn deals(&self) -> Deals<'_> {
        Deals(self)
    }

    /// The agent's pairings.
    pub fn pairings(&self) -> Pairings<'_> {
        Pairings(self)
    }

    /// Turns the room mail, deal steps and pairing steps that are stored into events.
    /// [`events`](Self::events) does so too.
    pub async fn process(&self) -> Result<(), Error> {
        let pairings = self.pairings.admit().boxed().await;
        let deals = self.deals.take_stored().boxed().await;
        self.rooms.process().boxed().await?;
        deals?;
        Ok(pairings?)
    }

    /// Removes old mail, room messages, their files and events. They are never removed automatically.
    pub async fn prune(&self, pruning: Pruning) -> Result<Pruned, Error> {
        let mut pruned = self.hooks().prune(pruning).await?;
        self.rooms.prune(pruning.before, &mut pruned).await?;
        pruned.files = self.hooks().prune_files(pruning.before).await?;
        Ok(pruned)
    }

    /// Deletes a consumer that is no longer used, so that it does not hold up pruning. Returns whether it existed.
    pub async fn forget_consumer(&self, consumer: Consumer) -> Result<bool, Error> {
        Ok(self.agent.reading_as(consumer).hooks().forget_consumer().await?)
    }

    /// Creates this client's consumer if it is new. Returns `false` if there are `most` other consumers already.
    pub async fn add_consumer(&self, most: usize) -> Result<bool, Error> {
        Ok(self.hooks().add_consumer(most).await?)
    }

    /// Counts one message against the host's limits, if there is a host. Fails while the agent is paused.
    pub async fn admit(&self) -> Result<(), Error> {
        self.admit_many(1).await
    }

    pub(crate) async fn admit_many(&self, messages: usize) -> Result<(), Error> {
        self.hooks().check_not_paused().await?;
        match &self.gate {
            Some(gate) => gate.admit(self, messages.try_into().unwrap_or(u32::MAX)).await,
            None => Ok(()),
        }
    }

    pub(crate) fn hooks(&self) -> Hooks<'_> {
        self.agent.hooks()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.hooks().ports().clock.now()
    }

    /// Gives up on `call` after `times` times the Gateway timeout, if the client has that timeout.
    pub(crate) async fn unless_slow<T, E: Into<Error>>(
        &self,
        times: u32,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        let limit = self.gateway_timeout.map_or(Duration::MAX, |timeout| timeout * times);
        tokio::time::timeout(limit, call).await.map_err(|_| Error::slow())?.map_err(Into::into)
    }
}
