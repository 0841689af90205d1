use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use aep_ports::{Batch, Bytes, Cell, Scan, Store, StoreError, TableId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::engine::collect_rows;
use crate::{Key, Rows, Table};

/// Each conflict means that another writer got through, so only a crowd of them uses these up.
const MAX_CONFLICTS: u32 = 200;

type Place = (TableId, Vec<u8>);
type Cells = BTreeMap<Place, Option<Bytes>>;

/// Reads and writes that commit as one batch, on condition that nothing read has changed.
///
/// ```
/// # use aep_store::{MemoryStore, Table, Transaction};
/// const VISITS: Table<(), u64> = Table::new("visits");
/// # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
/// # let store = MemoryStore::default();
/// let mut txn = Transaction::new(&store);
/// loop {
///     let visits = txn.get(&VISITS, &()).await?.unwrap_or(0);
///     txn.put(&VISITS, &(), &(visits + 1))?;
///     if txn.commit().await? {
///         break;
///     }
/// }
/// assert_eq!(VISITS.get(&store, &()).await?, Some(1));
/// # Ok::<(), aep_ports::StoreError>(()) }).unwrap();
/// ```
pub struct Transaction<'a> {
    store: &'a dyn Store,
    reads: Cells,
    writes: Cells,
    /// What is likely to be read, and what was fetched for that reason. It is no precondition until it is read.
    foreseen: BTreeSet<Place>,
    fetched: Cells,
    /// What each write since the last checkpoint replaced in `writes`.
    undo: Vec<(Place, Option<Option<Bytes>>)>,
    topics: BTreeSet<Vec<u8>>,
    conflicts: u32,
}

impl<'a> Transaction<'a> {
    /// An empty transaction.
    pub fn new(store: &'a dyn Store) -> Self {
        Self {
            store,
            reads: Cells::new(),
            writes: Cells::new(),
            foreseen: BTreeSet::new(),
            fetched: Cells::new(),
            undo: Vec::new(),
            topics: BTreeSet::new(),
            conflicts: 0,
        }
    }

    /// The value at `key`, as this transaction has left it.
    pub async fn get<K: Key, V: Serialize + DeserializeOwned>(
        &mut self,
        table: &Table<K, V>,
        key: &K,
    ) -> Result<Option<V>, StoreError> {
        self.get_encoded(table, key).await?.map(|bytes| table.decode(&bytes)).transpose()
    }

    /// As [`Table::get_encoded`], in this transaction.
    pub async fn get_encoded<K: Key, V>(
        &mut self,
        table: &Table<K, V>,
        key: &K,
    ) -> Result<Option<Bytes>, StoreError> {
        let place = (table.id, key.to_bytes());
        Ok(match self.writes.get(&place).or_else(|| self.reads.get(&place)) {
            Some(known) => known.clone(),
            None => {
                let stored = self.fetch(&place).await?;
                self.reads.insert(place, stored.clone());
                stored
            }
        })
    }

    /// Says that these rows are likely to be read. On a shared store, they come along with the next that is.
    pub fn foresee<K: Key, V>(&mut self, table: &Table<K, V>, keys: impl IntoIterator<Item = K>) {
        if self.store.is_shared() {
            self.foreseen.extend(keys.into_iter().map(|key| (table.id, key.to_bytes())));
        }
    }

    async fn fetch(&mut self, place: &Place) -> Result<Option<Bytes>, StoreError> {
        if let Some(value) = self.fetched.remove(place) {
            return Ok(value);
        }
        if self.foreseen.is_empty() {
            return self.store.get(place.0, &place.1).await;
        }
        self.foreseen.insert(place.clone());
        let is_new = |place: &Place| !self.reads.contains_key(place) && !self.fetched.contains_key(place);
        let places = Vec::from_iter(take(&mut self.foreseen).into_iter().filter(is_new));
        let values = self.store.get_many(&places).await?;
        self.fetched.extend(places.into_iter().zip(values));
        Ok(self.fetched.remove(place).flatten())
    }

    /// Rows as this transaction has left them.
    ///
    /// A scan is no precondition. To be safe from rows that others add or remove, also [`get`](Self::get)
    /// a row that every such writer changes.
    pub async fn scan<K: Key, V: Serialize + DeserializeOwned>(
        &self,
        table: &Table<K, V>,
        rows: Rows,
    ) -> Result<Vec<(K, V)>, StoreError> {
        let Rows(scan) = rows;
        let written: Vec<_> = self
            .writes
            .range((table.id, scan.from.clone())..)
            .take_while(|((id, key), _)| {
                *id == table.id && scan.until.as_ref().is_none_or(|until| key < until)
            })
            .collect();
        // Each write can hide a stored row, so read that many more.
        let max_bytes = if written.is_empty() { scan.max_bytes } else { usize::MAX };
        let wider = Scan { max_rows: scan.max_rows.saturating_add(written.len()), max_bytes, ..scan.clone() };
        let mut merged: BTreeMap<_, _> = self.store.scan(table.id, &wider).await?.into_iter().collect();
        for ((_, key), value) in written {
            match value {
                Some(value) => merged.insert(key.clone(), value.clone()),
                None => merged.remove(key),
            };
        }
        table.decode_rows(collect_rows(merged.into_iter().map(Ok), &scan)?)
    }

    /// Sets the value at `key`.
    pub fn put<K: Key, V: Serialize + DeserializeOwned>(
        &mut self,
        table: &Table<K, V>,
        key: &K,
        value: &V,
    ) -> Result<(), StoreError> {
        self.write((table.id, key.to_bytes()), Some(table.encode(value)?));
        Ok(())
    }

    /// Removes the row at `key`.
    pub fn delete<K: Key, V>(&mut self, table: &Table<K, V>, key: &K) {
        self.write((table.id, key.to_bytes()), None);
    }

    fn write(&mut self, place: Place, value: Option<Bytes>) {
        let replaced = self.writes.insert(place.clone(), value);
        self.undo.push((place, replaced));
    }

    /// Marks the point to which [`roll_back`](Self::roll_back) returns.
    pub fn checkpoint(&mut self) {
        self.undo.clear();
    }

    /// Forgets the writes since the last checkpoint.
    pub fn roll_back(&mut self) {
        while let Some((place, replaced)) = self.undo.pop() {
            match replaced {
                Some(value) => self.writes.insert(place, value),
                None => self.writes.remove(&place),
            };
        }
    }

    /// Wakes the watchers of `topic` once this commits.
    pub fn announce(&mut self, topic: Vec<u8>) {
        self.topics.insert(topic);
    }

    /// What [`commit`](Self::commit) would commit, for a caller that adds to it. The transaction is left empty.
    pub fn take_batch(&mut self) -> Batch {
        let cells = |cells: Cells| {
            cells.into_iter().map(|((table, key), value)| Cell { table, key, value }).collect()
        };
        self.checkpoint();
        self.fetched.clear();
        let mut batch = Batch::default();
        batch.preconditions = cells(take(&mut self.reads));
        batch.writes = cells(take(&mut self.writes));
        batch.topics = take(&mut self.topics).into_iter().collect();
        batch
    }

    /// Commits durably, and leaves the transaction empty.
    ///
    /// `false` means that another writer came first and nothing was written: do the work again.
    pub async fn commit(&mut self) -> Result<bool, StoreError> {
        let batch = self.take_batch();
        if batch.writes.is_empty() {
            return Ok(true);
        }
        let read = batch.preconditions.iter().take(if self.store.is_shared() { usize::MAX } else { 0 });
        let read = Vec::from_iter(read.map(|cell| (cell.table, cell.key.clone())));
        match self.store.commit(batch).await {
            Err(StoreError::Conflict) if self.conflicts < MAX_CONFLICTS => {
                self.conflicts += 1;
                self.foreseen.extend(read);
                Ok(false)
            }
            outcome => outcome.map(|()| true),
        }
    }
}
