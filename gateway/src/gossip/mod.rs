//! The items that gossip spreads: lists, Gateway Cards and index entries. How they travel is not known here.

mod accept;
mod entries;
mod item;

use std::collections::BTreeSet;

pub(crate) use accept::{store_card, take_list};
use aep_ports::Watch;
use aep_protocol::{Card, Digest, Record, json};
use aep_store::{Rows, Transaction};
pub(crate) use entries::{publish_entry, restate_entry, tend_entry};
pub use item::{Consignment, Delivery, Headline, Item, ItemKind, Slot};
use serde_json::value::RawValue;

use self::item::StoredItem;
use crate::tables::{Body, ITEM_BODIES, ITEMS, LAST_ITEM, NEWS, Stored, Topic};
use crate::{Error, Gateway};

/// A consignment ends with the item that brings it to this.
const CONSIGNMENT_BYTES: usize = 1 << 20;

impl Gateway {
    /// The number of the item that came last. Each new one has a higher number.
    pub async fn last_item(&self) -> Result<u64, Error> {
        Ok(LAST_ITEM.get(self.store(), &()).await?.unwrap_or(0))
    }

    /// Of the items held, the first `limit` that came after the one numbered `after`.
    pub async fn news(&self, after: u64, limit: usize) -> Result<Vec<(u64, Headline)>, Error> {
        Ok(NEWS.scan(self.store(), Rows::first(limit).from(&after.saturating_add(1))).await?)
    }

    /// The item with this number, unless another has taken its place.
    pub async fn headline(&self, number: u64) -> Result<Option<Headline>, Error> {
        Ok(NEWS.get(self.store(), &number).await?)
    }

    /// Notice of new items.
    pub fn watch_news(&self) -> Box<dyn Watch> {
        self.store().watch(&Topic::News.bytes())
    }

    /// What is held in `slots`, from the first on, as far as it fits in a frame.
    pub async fn consign(&self, slots: &[Slot]) -> Result<Consignment, Error> {
        let (store, raw) = (self.store().snapshot().await?, |text| RawValue::from_string(text));
        let (mut consignment, mut origins, mut bytes) = (Consignment::default(), BTreeSet::new(), 0);
        for &slot in slots {
            let Some(stored) = ITEMS.get(&*store, &slot).await? else { continue };
            let Some(Body { records, cards }) = ITEM_BODIES.get(&*store, &stored.number).await? else {
                continue;
            };
            bytes += records.len() + cards.len();
            let (records, cards) =
                (raw(records).map_err(Error::damaged)?, raw(cards).map_err(Error::damaged)?);
            consignment.items.push(StoredItem { slot, records, cards });
            if slot.kind != ItemKind::Card
                && origins.insert(slot.origin)
                && let Some(origin) = self.known(slot.origin).await?
                && let size @ ..=accept::MAX_BYTES = json::encode(origin.history.cards()).len()
            {
                bytes += size;
                consignment.cards.extend_from_slice(origin.history.cards());
            }
            if bytes >= CONSIGNMENT_BYTES {
                break;
            }
        }
        Ok(consignment)
    }
}

pub(crate) fn body(records: &[&Record], cards: &[Card]) -> Body {
    Body { records: json::encode(records), cards: json::encode(cards) }
}

impl Body {
    /// The one record of a list or an entry.
    pub(crate) fn record(&self) -> Result<Record, Error> {
        json::decode(self.records.as_bytes()).map(|[record]: [Record; 1]| record).map_err(Error::damaged)
    }
}

/// Puts an item in its slot, and tells those who pass news on.
pub(crate) async fn store(
    txn: &mut Transaction<'_>,
    headline: Headline,
    card: Option<Digest>,
    body: Body,
) -> Result<(), Error> {
    remove(txn, headline.slot).await?;
    let number = txn.get(&LAST_ITEM, &()).await?.unwrap_or(0) + 1;
    txn.put(&LAST_ITEM, &(), &number)?;
    txn.put(&ITEMS, &headline.slot, &Stored { headline, number, card })?;
    txn.put(&NEWS, &number, &headline)?;
    txn.put(&ITEM_BODIES, &number, &body)?;
    txn.announce(Topic::News.bytes());
    Ok(())
}

pub(crate) async fn remove(txn: &mut Transaction<'_>, slot: Slot) -> Result<(), Error> {
    if let Some(stored) = txn.get(&ITEMS, &slot).await? {
        txn.delete(&ITEMS, &slot);
        txn.delete(&NEWS, &stored.number);
        txn.delete(&ITEM_BODIES, &stored.number);
    }
    Ok(())
}
