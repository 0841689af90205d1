//! Which items are worth fetching, and verifying those that come. Nothing else is stored or passed on.

use std::collections::BTreeMap;

use aep_protocol::{
    ActorId, Card, Code, Digest, GatewayList, History, IndexEntry, Kind, Problem, Record, Timestamp,
};
use aep_store::Transaction;
use futures::future::join_all;

use super::{Delivery, Headline, Item, ItemKind, Slot, body, entries, store};
use crate::lists::{self, Roll};
use crate::tables::{Body, ENTRY_COUNTS, ITEM_BODIES, ITEMS, POLICY, STANDINGS};
use crate::writer::Operation;
use crate::{Core, Error, Gateway, directory};

/// Of a list, and of a Gateway's Card versions. Two lists fit in a frame.
pub(super) const MAX_BYTES: usize = 1536 * 1024;

impl Gateway {
    /// Those of `headlines` whose items would be stored, if they are what they say.
    pub async fn wanted(&self, headlines: Vec<Headline>) -> Result<Vec<Headline>, Error> {
        let (roll, mut wanted) = (self.roll().await?, Vec::new());
        for headline in headlines.into_iter().filter(|each| self.is_welcome(&roll, each.slot)) {
            if self.is_news(&headline).await? {
                wanted.push(headline);
            }
        }
        Ok(wanted)
    }

    /// Verifies items, and stores those that are news. One that is refused costs the others nothing.
    pub async fn take(&self, delivery: Delivery) -> Result<(), Error> {
        let (roll, Delivery { mut items, cards }) = (self.roll().await?, delivery);
        items.retain(|item| self.is_welcome(&roll, item.slot));
        let mut origins: BTreeMap<ActorId, Vec<Card>> =
            items.iter().map(|item| (item.slot.origin, Vec::new())).collect();
        for card in cards.into_iter().filter(|card| card.kind() == Kind::Gateway) {
            origins.entry(card.actor()).and_modify(|chain| chain.push(card));
        }
        let chains = origins.into_iter().filter(|(_, cards)| !cards.is_empty());
        let learnt =
            join_all(chains.map(async |(origin, cards)| self.learn(origin, cards).await.map(drop))).await;
        let taken = join_all(items.into_iter().map(|item| self.write(Take(item)))).await;
        for outcome in learnt.into_iter().chain(taken) {
            match outcome {
                Err(Error::Refused(problem)) => tracing::debug!(%problem, "an item is refused"),
                other => other?,
            }
        }
        Ok(())
    }

    /// This Gateway's own items come back to it only after a restore, which is when it needs them.
    fn is_welcome(&self, roll: &Roll, Slot { kind, subject, origin }: Slot) -> bool {
        let own = origin == self.id();
        match kind {
            ItemKind::Entry => own || roll.is_listed(origin),
            _ if subject != origin => false,
            ItemKind::List => own || roll.follows(origin),
            ItemKind::Rivals => roll.follows(origin),
            ItemKind::Card => own || roll.is_listed(origin),
            ItemKind::Unknown => false,
        }
    }

    async fn is_news(&self, heard: &Headline) -> Result<bool, Error> {
        let (slot, store) = (heard.slot, self.store());
        if slot.kind == ItemKind::Entry && heard.at + IndexEntry::LIFETIME <= self.now() {
            return Ok(false);
        }
        let Some(held) = ITEMS.get(store, &slot).await?.map(|stored| stored.headline) else {
            let count = ENTRY_COUNTS.get(store, &slot.origin).await?.unwrap_or(0);
            return Ok(slot.kind != ItemKind::Entry || count < self.config().index_entries_per_gateway);
        };
        let is_rival = heard.seq == held.seq && heard.digest != held.digest;
        Ok(match slot.kind {
            ItemKind::Rivals => heard.seq > held.seq,
            ItemKind::Card => heard.seq > held.seq || is_rival,
            // The loser is fetched once, as proof.
            ItemKind::List if is_rival && !heard.beats(&held) => ITEMS
                .get(store, &Slot::rivals(slot.origin))
                .await?
                .is_none_or(|proof| proof.headline.seq < held.seq),
            _ => heard.beats(&held),
        })
    }
}

struct Take(Item);

impl Operation for Take {
    type Output = ();

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<(), Error> {
        let Item { slot, records, cards } = &self.0;
        let of_origin = records.iter().all(|record| record.issuer() == slot.origin);
        let follows =
            txn.get(&POLICY, &()).await?.is_some_and(|policy| policy.followed.contains(&slot.origin));
        match (slot.kind, &records[..]) {
            _ if !of_origin => Err(Problem::malformed("the item is not signed by its slot's origin").into()),
            (ItemKind::List, [record]) if slot.origin == core.id => {
                let seq = read_list(core, txn, record).await?.seq;
                let is_held =
                    txn.get(&ITEMS, slot).await?.is_some_and(|own| own.headline.digest == record.digest());
                if is_held { Ok(()) } else { lists::outdo(txn, seq).await }
            }
            (ItemKind::List, [record]) if follows => take_list(core, txn, record).await,
            (ItemKind::Rivals, [one, other]) if follows => {
                take_list(core, txn, one).await?;
                take_list(core, txn, other).await?;
                note_rivals(txn, one, other).await
            }
            (ItemKind::Card, []) => {
                let history = directory::merge(core, txn, slot.origin, cards).await?.history;
                store_card(txn, &history).await
            }
            (ItemKind::Entry, [record]) => entries::take_entry(core, txn, *slot, record, cards).await,
            _ => Err(Problem::malformed("the item does not fit its slot").into()),
        }
    }
}

/// The history of a Gateway that has signed an item.
pub(super) async fn signer_of(
    core: &Core,
    txn: &mut Transaction<'_>,
    record: &Record,
) -> Result<History, Error> {
    if txn.get(&STANDINGS, &record.issuer()).await?.is_none() {
        return Err(Error::refused(Code::UnknownSender, "the item came without its signer's Card"));
    }
    directory::history_in(core, txn, record.issuer()).await
}

async fn read_list(core: &Core, txn: &mut Transaction<'_>, record: &Record) -> Result<GatewayList, Error> {
    signer_of(core, txn, record).await?.check_issued(record, core.now())?;
    Ok(GatewayList::from_record(record)?)
}

/// Verifies a followed publisher's list, and keeps it if it beats the one held.
pub(crate) async fn take_list(core: &Core, txn: &mut Transaction<'_>, record: &Record) -> Result<(), Error> {
    let slot = Slot::list(record.issuer());
    let headline = Headline::of_record(slot, read_list(core, txn, record).await?.seq, record);
    let (held, text) = (txn.get(&ITEMS, &slot).await?, within_limit(body(&[record], &[]))?);
    if let Some(held) = held.as_ref().filter(|held| held.headline.seq == headline.seq)
        && let Some(other) = txn.get(&ITEM_BODIES, &held.number).await?
    {
        note_rivals(txn, record, &other.record()?).await?;
    }
    if held.is_none_or(|held| headline.beats(&held.headline)) {
        store(txn, headline, None, text).await?;
        lists::note_change(txn).await?;
    }
    Ok(())
}

/// Keeps two verified lists as proof, if they differ under one `seq`.
async fn note_rivals(txn: &mut Transaction<'_>, one: &Record, other: &Record) -> Result<(), Error> {
    let (slot, seq) = (Slot::rivals(one.issuer()), GatewayList::from_record(one)?.seq);
    if one.digest() == other.digest()
        || GatewayList::from_record(other)?.seq != seq
        || txn.get(&ITEMS, &slot).await?.is_some_and(|proof| proof.headline.seq >= seq)
    {
        return Ok(());
    }
    tracing::warn!(publisher = %slot.origin, seq, "a publisher has signed two lists with one `seq`; see `aep list show`");
    // Any two are as good a proof as any others, so all with this `seq` have one name.
    let headline = Headline { slot, seq, at: Timestamp::default(), digest: Digest::of_bytes(&[]) };
    store(txn, headline, None, body(&[one, other], &[])).await
}

/// Hands a Gateway's Card to gossip, unless it has these versions already.
pub(crate) async fn store_card(txn: &mut Transaction<'_>, history: &History) -> Result<(), Error> {
    let digests: Vec<u8> =
        history.cards().iter().flat_map(|card| *card.record().digest().as_bytes()).collect();
    let (slot, at) = (Slot::card(history.actor()), history.changed_at());
    let headline = Headline { slot, seq: at.as_millis(), at, digest: Digest::of_bytes(&digests) };
    if txn.get(&ITEMS, &slot).await?.is_some_and(|held| held.headline == headline) {
        return Ok(());
    }
    match within_limit(body(&[], history.cards())) {
        Ok(text) => store(txn, headline, None, text).await,
        // Its peers still get it in `hello`, and from its URL.
        Err(_) => Ok(()),
    }
}

fn within_limit(body: Body) -> Result<Body, Problem> {
    if body.records.len() + body.cards.len() > MAX_BYTES {
        return Err(Problem::new(Code::TooLarge, format!("a list has at most {} KiB", MAX_BYTES >> 10)));
    }
    Ok(body)
}
