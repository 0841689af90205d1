//! Index entries: signing those of the agents that live here, and taking other homes'.

use std::time::Duration;

use aep_protocol::{
    ActorId, Card, Code, Digest, HOUR, History, IndexEntry, Problem, Record, SKEW, Signer, Timestamp,
    Visibility,
};
use aep_store::{Key, Rows, Transaction};

use super::accept::signer_of;
use super::{Headline, Slot, body, remove, store};
use crate::tables::{CHORES, Chore, ENTRY_COUNTS, ITEMS, STANDINGS, SUSPENDED, Stored};
use crate::{Core, Error, directory, sweeper};

/// Of the Card versions that travel with an entry.
const MAX_CHAIN_BYTES: usize = 256 * 1024;
const RENEW_AFTER: Duration = Duration::from_hours(5 * 24);

/// Signs an entry for an agent that lives here and is public, or a withdrawal for one that no longer does both.
pub(crate) async fn publish_entry(
    core: &Core,
    txn: &mut Transaction<'_>,
    history: &History,
    hosted: bool,
) -> Result<(), Error> {
    let (actor, now) = (history.actor(), core.now());
    let card = public_card(core, txn, history, hosted).await?;
    let held = txn.get(&ITEMS, &Slot::entry(actor, core.id)).await?;
    let is_settled = match &held {
        None => card.is_none(),
        // A withdrawal from after this chain means that a restore has put the chain back.
        Some(held) if held.card.is_none() => {
            card.is_none() || history.changed_at().as_millis() < held.headline.seq
        }
        // An agent can renew its Card without end, and each renewal would cross the whole federation.
        Some(held) => held.card == card && now < held.headline.at + HOUR,
    };
    if is_settled {
        return Ok(());
    }
    let (as_of, cards) = (history.changed_at(), history.cards());
    match sign(core, txn, (actor, as_of), card.map(|card| (card, cards)), held.as_ref()).await {
        Err(Error::Refused(problem)) => {
            tracing::warn!(%actor, %problem, "a public agent is left out of the index");
            if held.is_some() { sign(core, txn, (actor, as_of), None, held.as_ref()).await } else { Ok(()) }
        }
        outcome => outcome,
    }
}

/// The name of the version to list, if the agent is to be listed.
async fn public_card(
    core: &Core,
    txn: &mut Transaction<'_>,
    history: &History,
    hosted: bool,
) -> Result<Option<Digest>, Error> {
    let is_public = |head: &&Card| {
        head.visibility() == Visibility::Public
            && head.record().expires_at().is_none_or(|expiry| core.now() < expiry)
    };
    let card = history.head().ok().filter(|_| hosted).filter(is_public).map(Card::name);
    Ok(if card.is_some() && txn.get(&SUSPENDED, &history.actor()).await?.is_some() { None } else { card })
}

/// Signs anew what this Gateway says of an agent, after a change of its key.
pub(crate) async fn restate_entry(
    core: &Core,
    txn: &mut Transaction<'_>,
    actor: ActorId,
) -> Result<(), Error> {
    let Some(held) = txn.get(&ITEMS, &Slot::entry(actor, core.id)).await? else { return Ok(()) };
    let Some(standing) = txn.get(&STANDINGS, &actor).await? else {
        return sign(core, txn, (actor, Timestamp::default()), None, Some(&held)).await;
    };
    let history = directory::history_in(core, txn, actor).await?;
    let card = public_card(core, txn, &history, standing.is_hosted_at(core.id)).await?;
    sign(core, txn, (actor, history.changed_at()), card.map(|card| (card, history.cards())), Some(&held))
        .await
}

async fn sign(
    core: &Core,
    txn: &mut Transaction<'_>,
    (actor, as_of): (ActorId, Timestamp),
    public: Option<(Digest, &[Card])>,
    held: Option<&Stored>,
) -> Result<(), Error> {
    let (seq, at) = held.map(|held| (held.headline.seq, held.headline.at.next())).unwrap_or_default();
    let signer = Signer::new(core.id, core.key(), core.now().max(at), &*core.ports.random);
    let (card, cards) = public.unzip();
    let entry = IndexEntry::sign(&signer, actor, as_of.max(Timestamp::from_millis(seq)), card)?;
    keep(core, txn, &entry, cards.unwrap_or_default()).await
}

/// Verifies an entry or a withdrawal, and keeps it if it beats the one held.
pub(super) async fn take_entry(
    core: &Core,
    txn: &mut Transaction<'_>,
    slot: Slot,
    record: &Record,
    cards: &[Card],
) -> Result<(), Error> {
    let entry = IndexEntry::from_record(record.clone())?;
    entry.check_issued(&signer_of(core, txn, record).await?, core.now())?;
    if entry.actor != slot.subject {
        return Err(Problem::malformed("the entry is not about its slot's subject").into());
    }
    if entry.card.is_none() {
        return keep(core, txn, &entry, &[]).await;
    }
    let history = History::new(cards, core.now())?;
    entry.check_card(&history, core.now())?;
    // A withdrawal carries no Cards. Without these, one by this home would bring a former home's entry back.
    let others = txn.scan(&ITEMS, Rows::first(2).under(&(slot.kind as u8, slot.subject))).await?;
    if others.iter().any(|(other, _)| *other != slot) {
        directory::merge(core, txn, entry.actor, history.cards()).await?;
    }
    keep(core, txn, &entry, history.cards()).await
}

/// Every refusal comes before the first write.
async fn keep(
    core: &Core,
    txn: &mut Transaction<'_>,
    entry: &IndexEntry,
    cards: &[Card],
) -> Result<(), Error> {
    let slot = Slot::entry(entry.actor, entry.record.issuer());
    let (headline, text) =
        (Headline::of_record(slot, entry.as_of.as_millis(), &entry.record), body(&[&entry.record], cards));
    if text.records.len() + text.cards.len() > MAX_CHAIN_BYTES {
        let detail = format!("an entry and its Card versions have at most {} KiB", MAX_CHAIN_BYTES >> 10);
        return Err(Error::refused(Code::TooLarge, detail));
    }
    match txn.get(&ITEMS, &slot).await? {
        Some(held) if !headline.beats(&held.headline) => return Ok(()),
        Some(held) => txn.delete(&CHORES, &(due(core, &held.headline, held.card), subject(slot), 0)),
        None => {
            let (count, cap) = (
                txn.get(&ENTRY_COUNTS, &slot.origin).await?.unwrap_or(0),
                core.config.index_entries_per_gateway,
            );
            if count >= cap {
                let detail =
                    format!("{} has {cap} entries, which is `index_entries_per_gateway`", slot.origin);
                return Err(Error::refused(Code::TooLarge, detail));
            }
            txn.put(&ENTRY_COUNTS, &slot.origin, &(count + 1))?;
        }
    }
    sweeper::schedule(core, txn, due(core, &headline, entry.card), subject(slot), &Chore::TendEntry(slot))?;
    store(txn, headline, entry.card, text).await
}

/// Renews an own entry, and forgets any other once nothing older can still be taken.
pub(crate) async fn tend_entry(core: &Core, txn: &mut Transaction<'_>, slot: Slot) -> Result<(), Error> {
    let Some(held) = txn.get(&ITEMS, &slot).await? else { return Ok(()) };
    if slot.origin != core.id || held.card.is_none() {
        let count = txn.get(&ENTRY_COUNTS, &slot.origin).await?.unwrap_or(0);
        txn.put(&ENTRY_COUNTS, &slot.origin, &count.saturating_sub(1))?;
        return remove(txn, slot).await;
    }
    match txn.get(&STANDINGS, &slot.subject).await? {
        Some(standing) => {
            let history = directory::history_in(core, txn, slot.subject).await?;
            publish_entry(core, txn, &history, standing.is_hosted_at(core.id)).await
        }
        // It registered after the backup that this store was restored from, and has not come back.
        None => sign(core, txn, (slot.subject, Timestamp::default()), None, Some(&held)).await,
    }
}

fn due(core: &Core, headline: &Headline, card: Option<Digest>) -> Timestamp {
    let renews = headline.slot.origin == core.id && card.is_some();
    headline.at + if renews { RENEW_AFTER } else { IndexEntry::LIFETIME + SKEW }
}

fn subject(slot: Slot) -> Digest {
    Digest::of_bytes(&slot.to_bytes())
}
