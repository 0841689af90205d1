//! Other Actors' Cards: verified here, merged with what was held, and never rolled back.

use std::collections::BTreeSet;

use aep_protocol::api::{Difference, Freshness};
use aep_protocol::{ActorId, Card, Code, Digest, GatewayUrl, History};
use aep_store::Transaction;

use crate::identity::Me;
use crate::tables::{CHAINS, CONTACTS, Contact};
use crate::{Agent, Error};

impl Agent {
    /// An Actor's Card versions, from its home and its witnesses. It warns if the home leaves some out.
    pub async fn resolve(&self, actor: ActorId) -> Result<History, Error> {
        Ok(self.cross_check(actor).await?.0)
    }

    /// As [`resolve`](Self::resolve), with the versions that the Actor's home left out.
    pub async fn cross_check(&self, actor: ActorId) -> Result<(History, Option<Difference>), Error> {
        self.wherever_home_is(|| async {
            self.look_up_and_compare(&*self.me().await?, actor, Freshness::Fresh).await
        })
        .await
    }

    /// Finds an Actor at a Gateway that this agent's home does not list, so that it can be written to.
    pub async fn introduce(&self, actor: ActorId, gateway: &GatewayUrl) -> Result<History, Error> {
        let resolved = self.chosen(gateway).resolve(actor, Freshness::Cached).await?;
        self.remember(actor, &resolved.cards, true).await
    }

    pub(crate) async fn look_up(
        &self,
        me: &Me,
        actor: ActorId,
        freshness: Freshness,
    ) -> Result<History, Error> {
        Ok(self.look_up_and_compare(me, actor, freshness).await?.0)
    }

    async fn look_up_and_compare(
        &self,
        me: &Me,
        actor: ActorId,
        freshness: Freshness,
    ) -> Result<(History, Option<Difference>), Error> {
        let refusal = match self.chosen(&me.home.url).resolve(actor, freshness).await {
            Ok(resolved) => {
                if resolved.difference.is_some() {
                    tracing::warn!("the home of {actor} serves an older Card than other Gateways hold");
                }
                return Ok((self.remember(actor, &resolved.cards, false).await?, resolved.difference));
            }
            Err(cause) if matches!(cause.code(), Some(Code::NotFound | Code::Unavailable)) => cause,
            Err(cause) => return Err(cause.into()),
        };
        // The home does not know it. One that was met before can be asked for at its own home.
        let Some(held) = self.contact(actor).await? else { return Err(refusal.into()) };
        let answer = match held.home() {
            Some(home) => self.named(me, &home.url).await.resolve(actor, Freshness::Local).await,
            None => Err(refusal),
        };
        let cards = answer
            .inspect_err(|cause| tracing::warn!("using the Card of {actor} that is held here: {cause}"));
        Ok((
            self.remember(actor, &cards.map(|resolved| resolved.cards).unwrap_or_default(), true).await?,
            None,
        ))
    }

    pub(crate) async fn contact(&self, actor: ActorId) -> Result<Option<History>, Error> {
        match CONTACTS.get(self.store(), &actor).await? {
            Some(contact) => self.chain(contact.chain).await.map(Some),
            None => Ok(None),
        }
    }

    pub(crate) async fn chain(&self, fingerprint: Digest) -> Result<History, Error> {
        History::from_stored(&CHAINS.get(self.store(), &fingerprint).await?.unwrap_or_default())
            .map_err(Error::damaged)
    }

    pub(crate) async fn remember(
        &self,
        actor: ActorId,
        cards: &[Card],
        foreign: bool,
    ) -> Result<History, Error> {
        let mut txn = Transaction::new(self.store());
        loop {
            let before = txn.get(&CONTACTS, &actor).await?;
            let history = match before {
                Some(contact) => self.chain(contact.chain).await?.merge(cards, self.now())?,
                None => History::new(cards, self.now())?,
            };
            let given: BTreeSet<_> = cards.iter().map(Card::name).collect();
            let home_is_behind = history.cards().iter().any(|card| !given.contains(&card.name()));
            let contact = Contact { chain: history.fingerprint(), foreign: foreign || home_is_behind };
            if before != Some(contact) {
                txn.put(&CHAINS, &contact.chain, &history.to_stored())?;
                txn.put(&CONTACTS, &actor, &contact)?;
            }
            if txn.commit().await? {
                return Ok(history);
            }
        }
    }
}
