use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::thread::JoinHandle;

use aep_ports::{Batch, Bytes, Cell, Reader, Scan, Store, StoreError, TableId, Watch};
use async_trait::async_trait;
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode, Readable, Snapshot};
use tokio::sync::{mpsc, oneshot};

use super::notices::Notices;
use super::{Row, collect_rows, failed};

/// Commits that may wait for the disk, and the most that share one `fdatasync`.
const MAX_WAITING_COMMITS: usize = 256;
const MEMTABLE_BYTES: u64 = 32 << 20;
const JOURNAL_BYTES: u64 = 128 << 20;

type Commit = (Batch, oneshot::Sender<Result<(), StoreError>>);

/// A Gateway's embedded store. One process at a time can open its folder.
pub struct FjallStore {
    disk: Disk,
    notices: Notices,
    commits: mpsc::Sender<Commit>,
    /// Declared after `commits`, whose drop is what ends the thread.
    _writer: JoinOnDrop,
    /// Declared last, to be closed after the database.
    lock: Option<File>,
}

/// Bulky values live apart, so that compacting the small rows does not rewrite them.
#[derive(Clone)]
struct Disk {
    database: Database,
    rows: Keyspace,
    bulk: Keyspace,
}

struct View {
    disk: Disk,
    snapshot: Snapshot,
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl FjallStore {
    /// Opens the store in `folder`, making it if need be.
    #[expect(clippy::disallowed_methods, reason = "this is the adapter")]
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        let options = Database::builder(folder)
            .max_journaling_size(JOURNAL_BYTES)
            .journal_compression(CompressionType::None);
        let database = options.open().map_err(fjall_failed)?;
        let keyspace = |name| {
            database
                .keyspace(name, || KeyspaceCreateOptions::default().max_memtable_size(MEMTABLE_BYTES))
                .map_err(fjall_failed)
        };
        let disk = Disk { rows: keyspace("rows")?, bulk: keyspace("bulk")?, database };
        let notices = Notices::default();
        let (commits, waiting) = mpsc::channel(MAX_WAITING_COMMITS);
        let (writer_disk, writer_notices) = (disk.clone(), notices.clone());
        let writer = std::thread::Builder::new().name("aep-commit".into());
        let writer =
            writer.spawn(move || writer_disk.write_groups(waiting, &writer_notices)).map_err(failed)?;
        Ok(Self { disk, notices, commits, _writer: JoinOnDrop(Some(writer)), lock: None })
    }

    /// Keeps a locked file open for exactly as long as the store is.
    pub fn holding(mut self, lock: File) -> Self {
        self.lock = Some(lock);
        self
    }
}

impl Disk {
    fn write_groups(&self, mut waiting: mpsc::Receiver<Commit>, notices: &Notices) {
        let mut group = Vec::new();
        while waiting.blocking_recv_many(&mut group, MAX_WAITING_COMMITS) > 0 {
            let mut staged = BTreeMap::new();
            let mut verdicts = Vec::new();
            for (batch, answer) in group.drain(..) {
                let verdict = self.check(&batch.preconditions, &staged);
                if verdict.is_ok() {
                    staged.extend(
                        batch.writes.into_iter().map(|cell| (place(cell.table, &cell.key), cell.value)),
                    );
                }
                verdicts.push((verdict, batch.topics, answer));
            }
            let written = self.write(staged);
            // A conflict is also answered only now, so that its retry reads what it lost to.
            for (verdict, topics, answer) in verdicts {
                let outcome = verdict.and_then(|()| written.clone());
                if outcome.is_ok() {
                    notices.announce(topics);
                }
                _ = answer.send(outcome);
            }
        }
    }

    fn check(
        &self,
        preconditions: &[Cell],
        staged: &BTreeMap<Place, Option<Bytes>>,
    ) -> Result<(), StoreError> {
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
    fn write(&self, staged: BTreeMap<Place, Option<Bytes>>) -> Result<(), StoreError> {
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncData));
        for ((bulky, key), value) in staged {
            match value {
                Some(value) => batch.insert(self.keyspace(bulky), key, &value[..]),
                None => batch.remove(self.keyspace(bulky), key),
            }
        }
        batch.commit().map_err(fjall_failed)
    }

    fn keyspace(&self, bulky: bool) -> &Keyspace {
        if bulky { &self.bulk } else { &self.rows }
    }

    /// Even one read goes through a snapshot: a bare one could see half of a batch.
    fn get(&self, snapshot: &Snapshot, table: TableId, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        let value = snapshot.get(self.keyspace(table.bulky), place(table, key).1).map_err(fjall_failed)?;
        Ok(value.as_deref().map(Bytes::copy_from_slice))
    }

    fn scan(&self, snapshot: &Snapshot, table: TableId, scan: &Scan) -> Result<Vec<Row>, StoreError> {
        let from = place(table, &scan.from).1;
        let until = scan
            .until
            .as_ref()
            .map_or_else(|| [table.name.as_bytes(), &[1]].concat(), |until| place(table, until).1);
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

/// Whether a row is bulky, and its key behind its table's name.
type Place = (bool, Vec<u8>);

fn place(table: TableId, key: &[u8]) -> Place {
    (table.bulky, [table.name.as_bytes(), &[0], key].concat())
}

fn fjall_failed(error: fjall::Error) -> StoreError {
    match error {
        fjall::Error::Io(cause) => failed(cause),
        fjall::Error::Locked => failed("another process has it open"),
        fjall::Error::Poisoned => failed("an earlier write failed; check the disk, then restart"),
        other => failed(other),
    }
}

#[async_trait]
impl Reader for FjallStore {
    async fn get(&self, table: TableId, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        self.disk.get(&self.disk.database.snapshot(), table, key)
    }

    async fn scan(&self, table: TableId, scan: &Scan) -> Result<Vec<Row>, StoreError> {
        self.disk.scan(&self.disk.database.snapshot(), table, scan)
    }
}

#[async_trait]
impl Reader for View {
    async fn get(&self, table: TableId, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        self.disk.get(&self.snapshot, table, key)
    }

    async fn scan(&self, table: TableId, scan: &Scan) -> Result<Vec<Row>, StoreError> {
        self.disk.scan(&self.snapshot, table, scan)
    }
}

#[async_trait]
impl Store for FjallStore {
    async fn snapshot(&self) -> Result<Box<dyn Reader>, StoreError> {
        Ok(Box::new(View { disk: self.disk.clone(), snapshot: self.disk.database.snapshot() }))
    }

    async fn commit(&self, batch: Batch) -> Result<(), StoreError> {
        let (answer, answered) = oneshot::channel();
        self.commits.send((batch, answer)).await.map_err(failed)?;
        answered.await.map_err(failed)?
    }

    fn watch(&self, topic: &[u8]) -> Box<dyn Watch> {
        self.notices.watch(topic)
    }
}

/// The folder stays locked until the thread lets go of it, and the next open must find it free.
impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        _ = self.0.take().map(JoinHandle::join);
    }
}
