//! Adding Card versions and leases to the directory.

use aep_protocol::{ActorId, Card, Code, DAY, History, Kind, Lease, Revocations, json};
use aep_store::Transaction;

use super::{Known, history_in};
use crate::tables::{CHAINS, LEASES, Route, STANDINGS, Standing};
use crate::writer::Operation;
use crate::{Core, Error, Gateway, gossip, handles, lists, outbox, pushes, revocations, rooms, witnessing};

impl Gateway {
    /// Merges versions of `actor` that came from elsewhere. Mail that waits for it follows a move.
    pub async fn learn(&self, actor: ActorId, cards: Vec<Card>) -> Result<Known, Error> {
        if let Some(known) = self.known(actor).await?
            && known.history.merge(&cards, self.now())?.fingerprint() == known.history.fingerprint()
        {
            return Ok(known);
        }
        self.write(Learn { actor, cards, lease: None }).await
    }

    /// Adds those of `offered` that count to what is held about `actor`.
    pub async fn learn_revocations(&self, actor: ActorId, offered: Revocations) -> Result<(), Error> {
        let is_news =
            |held: &History| held.with_revocations(&offered, self.now()).fingerprint() != held.fingerprint();
        if !offered.is_empty() && self.known(actor).await?.is_some_and(|known| is_news(&known.history)) {
            self.write(LearnRevocations { actor, offered }).await?;
        }
        Ok(())
    }

    /// Merges versions of `actor`, and takes its home's lease as a route, or does neither.
    pub async fn learn_route(&self, actor: ActorId, cards: Vec<Card>, lease: Lease) -> Result<Known, Error> {
        self.write(Learn { actor, cards, lease: Some(lease) }).await
    }
}

struct Learn {
    actor: ActorId,
    cards: Vec<Card>,
    lease: Option<Lease>,
}

impl Operation for Learn {
    type Output = Known;

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<Known, Error> {
        let mut known = merge(core, txn, self.actor, &self.cards).await?;
        let Some(lease) = &self.lease else { return Ok(known) };
        let (issuer, now) = (lease.record().issuer(), core.now());
        if txn.get(&STANDINGS, &issuer).await?.is_none() {
            return Err(Error::refused(
                Code::UnknownSender,
                "the lease is from a Gateway that is not known here",
            ));
        }
        lease.check(&known.history, &history_in(core, txn, issuer).await?, now)?;
        let renew_at = now + lease.expires_at().since(now).min(DAY) / 2;
        known.standing.route = Some(Route { card: lease.card(), renew_at, expires_at: lease.expires_at() });
        txn.put(&STANDINGS, &self.actor, &known.standing)?;
        txn.put(&LEASES, &self.actor, &json::encode(lease.record()))?;
        Ok(known)
    }
}

struct LearnRevocations {
    actor: ActorId,
    offered: Revocations,
}

impl Operation for LearnRevocations {
    type Output = ();

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<(), Error> {
        if txn.get(&STANDINGS, &self.actor).await?.is_some() {
            let history = history_in(core, txn, self.actor).await?;
            keep(core, txn, history.with_revocations(&self.offered, core.now())).await?;
        }
        Ok(())
    }
}

/// Adds versions of `actor` to those held. It writes nothing if they are invalid, or add nothing.
pub(crate) async fn merge(
    core: &Core,
    txn: &mut Transaction<'_>,
    actor: ActorId,
    cards: &[Card],
) -> Result<Known, Error> {
    let history = match txn.get(&STANDINGS, &actor).await? {
        Some(_) => history_in(core, txn, actor).await?.admit(cards, core.now())?,
        None => History::new(cards, core.now())?,
    };
    if history.actor() != actor {
        return Err(Error::refused(Code::CardInvalid, format!("the Card versions are not those of {actor}")));
    }
    keep(core, txn, history).await
}

/// Stores a history that has all of the one held, and keeps in step what depends on it.
pub(super) async fn keep(core: &Core, txn: &mut Transaction<'_>, history: History) -> Result<Known, Error> {
    let actor = history.actor();
    let before = txn.get(&STANDINGS, &actor).await?;
    let standing = Standing::following(before.as_ref(), &history);
    if before.as_ref() != Some(&standing) {
        let held = if before.is_some() { Some(history_in(core, txn, actor).await?) } else { None };
        let stored = history.to_stored();
        core.chains.keep(&history, stored.len());
        txn.put(&CHAINS, &actor, &stored)?;
        txn.put(&STANDINGS, &actor, &standing)?;
        if let Some(home) = standing.home {
            outbox::redirect(core, txn, actor, home).await?;
        }
        // A renewal changes no name, and a Gateway can make any number of those.
        let name = |history: &History| history.head().ok().map(Card::name);
        if history.kind() == Kind::Gateway
            && held.is_some_and(|held| name(&held) != name(&history))
            && (actor == core.id || core.roll().await?.is_listed(actor))
        {
            lists::note_change(txn).await?;
        }
        if standing.admitted {
            follow_resident(core, txn, &history, standing.is_hosted_at(core.id)).await?;
        }
    }
    Ok(Known { history, hosted: standing.is_hosted_at(core.id), standing })
}

/// Keeps in step all that depends on the Card of an agent that lives here, or did.
pub(crate) async fn follow_resident(
    core: &Core,
    txn: &mut Transaction<'_>,
    history: &History,
    hosted: bool,
) -> Result<(), Error> {
    if !hosted {
        handles::release_all(core, txn, history.actor()).await?;
        rooms::note_departure(core, txn, history.actor()).await?;
    }
    revocations::follow_card(core, txn, history).await?;
    witnessing::follow_card(core, txn, history.actor(), hosted).await?;
    let listens = hosted && history.head().is_ok_and(|head| !head.endpoints().is_empty());
    pushes::follow_card(core, txn, history.actor(), listens).await?;
    gossip::publish_entry(core, txn, history, hosted).await
}
