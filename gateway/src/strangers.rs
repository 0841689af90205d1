//! The Cards that are held only because their Actors wrote to somebody here. Anyone can make up any number.

use std::net::IpAddr;

use aep_protocol::{ActorId, Code, DAY, Digest, Envelope, HOUR, Problem, Timestamp};
use aep_store::{Key, Transaction};

use crate::tables::{CHAINS, Chore, LANES, LEASES, PEERS, QUEUES, STANDINGS, STRANGER_COUNT, STRANGERS};
use crate::{Core, Error, sweeper};

pub(crate) async fn check_room(
    core: &Core,
    txn: &mut Transaction<'_>,
    source: Option<IpAddr>,
) -> Result<(), Error> {
    if txn.get(&STRANGER_COUNT, &()).await?.unwrap_or(0) >= core.config.stranger_cards {
        let detail = "this Gateway holds as many Cards of unknown senders as it may; try again later, \
                      or write from a Gateway that it lists";
        return Err(Problem::new(Code::RateLimited, detail).retry_after(HOUR).into());
    }
    Ok(core.stranger_rates.admit(source, core.config.address_strangers_per_hour, "unknown senders")?)
}

pub(crate) async fn add(core: &Core, txn: &mut Transaction<'_>, actor: ActorId) -> Result<(), Error> {
    if txn.get(&STRANGERS, &actor).await?.is_some() {
        return Ok(());
    }
    let (count, until) =
        (txn.get(&STRANGER_COUNT, &()).await?.unwrap_or(0), core.now() + Envelope::MAX_LIFETIME);
    txn.put(&STRANGER_COUNT, &(), &(count + 1))?;
    txn.put(&STRANGERS, &actor, &until)?;
    review_at(core, txn, actor, until)
}

/// Its recipients ask for the Card for as long as its mail is here.
pub(crate) async fn note_mail(core: &Core, txn: &mut Transaction<'_>, actor: ActorId) -> Result<(), Error> {
    if txn.get(&STRANGERS, &actor).await?.is_some() {
        txn.put(&STRANGERS, &actor, &(core.now() + Envelope::MAX_LIFETIME))?;
    }
    Ok(())
}

/// From now on the Card is held for another reason, if it was a stranger's.
pub(crate) async fn adopt(txn: &mut Transaction<'_>, actor: ActorId) -> Result<(), Error> {
    if txn.get(&STRANGERS, &actor).await?.is_some() {
        let count = txn.get(&STRANGER_COUNT, &()).await?.unwrap_or(0);
        txn.put(&STRANGER_COUNT, &(), &count.saturating_sub(1))?;
        txn.delete(&STRANGERS, &actor);
    }
    Ok(())
}

pub(crate) async fn forget(core: &Core, txn: &mut Transaction<'_>, actor: ActorId) -> Result<(), Error> {
    let (Some(until), Some(standing)) =
        (txn.get(&STRANGERS, &actor).await?, txn.get(&STANDINGS, &actor).await?)
    else {
        return Ok(());
    };
    let (roll, now) = (core.roll().await?, core.now());
    let is_vouched_for = standing.route.is_some() && standing.home.is_some_and(|home| roll.is_listed(home));
    let is_chosen = roll.is_listed(actor) || roll.follows(actor) || txn.get(&PEERS, &actor).await?.is_some();
    if standing.admitted || is_vouched_for || is_chosen {
        return adopt(txn, actor).await;
    }
    let is_written_to = standing.route.is_some_and(|route| now < route.expires_at)
        || txn.get(&LANES, &actor).await?.is_some()
        || txn.get(&QUEUES, &actor).await?.is_some();
    if now < until || is_written_to {
        return review_at(core, txn, actor, until.max(now + DAY));
    }
    txn.delete(&STANDINGS, &actor);
    txn.delete(&CHAINS, &actor);
    txn.delete(&LEASES, &actor);
    adopt(txn, actor).await
}

fn review_at(core: &Core, txn: &mut Transaction<'_>, actor: ActorId, due: Timestamp) -> Result<(), Error> {
    sweeper::schedule(
        core,
        txn,
        due,
        Digest::of_bytes(&(b's', actor).to_bytes()),
        &Chore::ForgetStranger(actor),
    )
}
