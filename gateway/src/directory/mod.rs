//! Every Card that this Gateway knows, and where each Actor lives.

mod cache;
mod learn;
mod register;
mod resolve;

use aep_protocol::{ActorId, Card, Contact, History, State, Timestamp};
use aep_store::Transaction;
pub(crate) use cache::ChainCache;
pub(crate) use learn::{follow_resident, merge};

use crate::tables::{CHAINS, STANDINGS, Standing};
use crate::{Core, Error, Gateway};

/// What a Gateway holds about one Actor.
#[derive(Clone, Debug)]
pub struct Known {
    /// Its Card versions.
    pub history: History,
    /// Whether its mailbox is here.
    pub hosted: bool,
    standing: Standing,
}

impl Known {
    /// Its home, by its own word. A frozen Actor keeps the last one that it named.
    pub fn home(&self) -> Option<ActorId> {
        self.standing.home
    }

    /// The home before that.
    pub fn former_home(&self) -> Option<ActorId> {
        self.standing.former_home
    }

    /// Whether its home's lease holds at `now`.
    pub fn has_route(&self, now: Timestamp) -> bool {
        self.standing.route.is_some_and(|route| now < route.expires_at)
    }

    /// Whether the lease is missing, or past half of its life.
    pub fn route_needs_renewal(&self, now: Timestamp) -> bool {
        self.standing.route.is_none_or(|route| now >= route.renew_at)
    }

    pub(crate) fn has_mailbox(&self) -> bool {
        self.standing.admitted
    }
}

impl Gateway {
    /// What is held about `actor`, without asking anyone.
    pub async fn known(&self, actor: ActorId) -> Result<Option<Known>, Error> {
        self.look_up(actor, |stored| self.core.chains.load(actor, stored)).await
    }

    /// The same, without taking a place in the cache.
    pub(crate) async fn known_in_passing(&self, actor: ActorId) -> Result<Option<Known>, Error> {
        self.look_up(actor, |stored| cache::parse(actor, &stored.unwrap_or_default())).await
    }

    async fn look_up(
        &self,
        actor: ActorId,
        parse: impl FnOnce(Option<String>) -> Result<History, Error>,
    ) -> Result<Option<Known>, Error> {
        let Some(standing) = STANDINGS.get(self.store(), &actor).await? else { return Ok(None) };
        let history = match self.core.chains.get(standing.chain) {
            Some(history) => history,
            None => parse(CHAINS.get(self.store(), &actor).await?)?,
        };
        Ok(Some(Known { history, hosted: standing.is_hosted_at(self.id()), standing }))
    }
}

/// The history of an Actor that is known.
pub(crate) async fn history_in(
    core: &Core,
    txn: &mut Transaction<'_>,
    actor: ActorId,
) -> Result<History, Error> {
    match txn.get(&STANDINGS, &actor).await?.and_then(|standing| core.chains.get(standing.chain)) {
        Some(history) => Ok(history),
        None => core.chains.load(actor, txn.get(&CHAINS, &actor).await?),
    }
}

impl Standing {
    /// The standing that follows `before` once `history` is held.
    pub(crate) fn following(before: Option<&Self>, history: &History) -> Self {
        let old_home = before.and_then(|before| before.home);
        let home =
            if history.state() == State::Active { history.home().map(|home| home.gateway) } else { old_home };
        let route = before.and_then(|before| before.route).filter(|route| {
            home == old_home && home.is_some_and(|home| history.has_lived_at(home, route.card))
        });
        Self {
            chain: history.fingerprint(),
            state: history.state(),
            home,
            former_home: old_home
                .filter(|_| home != old_home)
                .or(before.and_then(|before| before.former_home)),
            admitted: before.is_some_and(|before| before.admitted),
            route,
            contact: history.head().map_or(Contact::None, Card::contact),
        }
    }

    pub(crate) fn is_hosted_at(&self, gateway: ActorId) -> bool {
        self.admitted && self.home == Some(gateway)
    }
}
