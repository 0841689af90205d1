//! The open database: where rows live, and reading and writing them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use aep_ports::{Bytes, Cell, Scan, StoreError, TableId};
use fjall::compaction::Leveled;
use fjall::config::PartitioningPolicy;
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode, Readable, Snapshot};

use crate::engine::{self, Row, collect_rows, failed};

const MEMTABLE_BYTES: u64 = 32 << 20;
/// The system's own cache holds the rest.
const CACHE_BYTES: u64 = 16 << 20;
const JOURNAL_BYTES: u64 = 128 << 20;
/// fjall's first worker spins for as long as all the others compact. With its default on two cores, that is often.
const WORKERS: usize = 4;
/// The flushes that wait for a compaction. Each spans all tables, so fjall's 4 would rewrite the rows twice as often.
const FLUSHES_PER_COMPACTION: u8 = 8;

/// Whether a row is bulky, and its key behind its table's name.
pub(super) type Place = (bool, Vec<u8>);
pub(super) type Staged = BTreeMap<Place, Option<Bytes>>;

/// Bulky values live apart, so that compacting the small rows does not rewrite them.
pub(super) struct Disk {
    rows: Keyspace,
    bulk: Keyspace,
    pub(super) database: Database,
    /// Since it was opened, with what it then replayed from its journal.
    pub(super) written_bytes: AtomicU64,
}

impl Disk {
    pub(super) fn open(folder: &Path) -> Result<Self, StoreError> {
        let options = Database::builder(folder)
            .cache_size(CACHE_BYTES)
            .worker_threads(WORKERS)
            .max_journaling_size(JOURNAL_BYTES)
            .journal_compression(CompressionType::None);
        let database = options.open().map_err(fjall_failed)?;
        let layout = || {
            let compaction = Leveled::default().with_l0_threshold(FLUSHES_PER_COMPACTION);
            // A whole filter or index is a megabyte. A large store would read one for each miss in the cache, and an
            // idle one would keep those of its newest tables.
            let in_pages = || PartitioningPolicy::all(true);
            KeyspaceCreateOptions::default()
                .filter_block_partitioning_policy(in_pages())
                .index_block_partitioning_policy(in_pages())
                .max_memtable_size(MEMTABLE_BYTES)
                .compaction_strategy(Arc::new(compaction))
        };
        let keyspace = |name| database.keyspace(name, layout).map_err(fjall_failed);
        let written_bytes = database.write_buffer_size().into();
        Ok(Self { rows: keyspace("rows")?, bulk: keyspace("bulk")?, database, written_bytes })
    }

    pub(super) fn check(&self, preconditions: &[Cell], staged: &Staged) -> Result<(), StoreError> {
        for cell in preconditions {
            let place = place(cell.table, &cell.key);
            let holds = match staged.get(&place) {
                Some(value) => *value == cell.value,
                None => {
                    self.keyspace(place.0).get(&place.1).map_err(fjall_failed)?.as_deref()
                        == cell.value.as_deref()
                }
            };
            if !holds {
                return Err(StoreError::Conflict);
            }
        }
        Ok(())
    }

    /// fjall syncs the journal before it shows a batch to readers.
    pub(super) fn write(&self, staged: Staged) -> Result<(), StoreError> {
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncData));
        for ((bulky, key), value) in staged {
            match value {
                Some(value) => batch.insert(self.keyspace(bulky), key, &value[..]),
                None => batch.remove(self.keyspace(bulky), key),
            }
        }
        batch.commit().map_err(fjall_failed)
    }

    pub(super) fn keyspace(&self, bulky: bool) -> &Keyspace {
        if bulky { &self.bulk } else { &self.rows }
    }

    /// Whether fjall is flushing or compacting, or is about to flush.
    pub(super) fn is_reorganising(&self) -> bool {
        self.database.active_compactions() > 0
            || [&self.rows, &self.bulk].iter().any(|keyspace| keyspace.sealed_memtable_count() > 0)
    }

    /// Even one read goes through a snapshot: a bare one could see half of a batch.
    pub(super) fn get(
        &self,
        snapshot: &Snapshot,
        table: TableId,
        key: &[u8],
    ) -> Result<Option<Bytes>, StoreError> {
        let value = snapshot.get(self.keyspace(table.bulky), place(table, key).1).map_err(fjall_failed)?;
        Ok(value.as_deref().map(Bytes::copy_from_slice))
    }

    pub(super) fn scan(
        &self,
        snapshot: &Snapshot,
        table: TableId,
        scan: &Scan,
    ) -> Result<Vec<Row>, StoreError> {
        let from = place(table, &scan.from).1;
        let until = scan.until.as_ref().map_or_else(|| engine::end_of(table), |until| place(table, until).1);
        if from >= until {
            return Ok(Vec::new());
        }
        let rows = snapshot.range(self.keyspace(table.bulky), from..until).map(|row| {
            let (key, value) = row.into_inner().map_err(fjall_failed)?;
            Ok((key[table.name.len() + 1..].to_vec(), Bytes::copy_from_slice(&value)))
        });
        collect_rows(rows, scan)
    }
}

pub(super) fn place(table: TableId, key: &[u8]) -> Place {
    (table.bulky, engine::place(table, key))
}

pub(super) fn fjall_failed(error: fjall::Error) -> StoreError {
    match error {
        fjall::Error::Io(cause) => failed(cause),
        fjall::Error::Locked => failed("another process has it open"),
        fjall::Error::Poisoned => failed("an earlier write failed; check the disk"),
        other => failed(other),
    }
}
