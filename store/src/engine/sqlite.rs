use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use aep_ports::{Batch, Bytes, Cell, Reader, Scan, Store, StoreError, TableId, Watch};
use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use super::notices::Notices;
use super::{Row, collect_rows, failed};

const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
/// SQLite tells no process of another's commits, so watchers look again this often.
const POLL: Duration = Duration::from_secs(1);

/// An agent's store: one file, with mode 0600, that several processes can use at once.
pub struct SqliteStore {
    path: PathBuf,
    connection: Shared,
    notices: Notices,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Connection>>);

struct Polling(Box<dyn Watch>);

impl SqliteStore {
    /// Opens the store in the file at `path`, making it if need be.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        // SQLite would make the file readable by all, and gives its side files the mode of this one.
        // An existing file is left alone: closing any handle on it drops this process's locks.
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
            Err(cause) if cause.kind() != std::io::ErrorKind::AlreadyExists => return Err(failed(cause)),
            _ => {}
        }
        let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
            CREATE TABLE IF NOT EXISTS rows (tab TEXT NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL, PRIMARY KEY (tab, key))";
        Ok(Self {
            path: path.to_owned(),
            connection: Shared::open(path, setup)?,
            notices: Notices::default(),
        })
    }
}

impl Shared {
    fn open(path: &Path, setup: &str) -> Result<Self, StoreError> {
        let connection = Connection::open(path).map_err(failed)?;
        connection
            .busy_timeout(LOCK_TIMEOUT)
            .and_then(|()| connection.execute_batch(setup))
            .map_err(failed)?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    #[expect(clippy::disallowed_methods, reason = "this is the adapter")]
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let connection = self.0.clone();
        tokio::task::spawn_blocking(move || work(&mut connection.lock())).await.map_err(failed)?
    }
}

fn read(connection: &Connection, table: TableId, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
    let mut select =
        connection.prepare_cached("SELECT value FROM rows WHERE tab = ? AND key = ?").map_err(failed)?;
    select
        .query_row((table.name, key), |row| row.get::<_, Vec<u8>>(0).map(Bytes::from))
        .optional()
        .map_err(failed)
}

fn write(connection: &Connection, Cell { table, key, value }: &Cell) -> rusqlite::Result<usize> {
    match value {
        Some(value) => connection.prepare_cached("REPLACE INTO rows VALUES (?, ?, ?)")?.execute((
            table.name,
            key,
            &value[..],
        )),
        None => connection
            .prepare_cached("DELETE FROM rows WHERE tab = ? AND key = ?")?
            .execute((table.name, key)),
    }
}

#[async_trait]
impl Reader for Shared {
    async fn get(&self, table: TableId, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        let key = key.to_vec();
        self.run(move |connection| read(connection, table, &key)).await
    }

    async fn scan(&self, table: TableId, scan: &Scan) -> Result<Vec<Row>, StoreError> {
        let scan = scan.clone();
        self.run(move |connection| {
            let query = "SELECT key, value FROM rows WHERE tab = ? AND key >= ? ORDER BY key";
            let mut select = connection.prepare_cached(query).map_err(failed)?;
            let rows = select.query_map((table.name, &scan.from), |row| {
                Ok((row.get(0)?, row.get::<_, Vec<u8>>(1)?.into()))
            });
            collect_rows(rows.map_err(failed)?.map(|row| row.map_err(failed)), &scan)
        })
        .await
    }
}

#[async_trait]
impl Reader for SqliteStore {
    async fn get(&self, table: TableId, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        self.connection.get(table, key).await
    }

    async fn scan(&self, table: TableId, scan: &Scan) -> Result<Vec<Row>, StoreError> {
        self.connection.scan(table, scan).await
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn snapshot(&self) -> Result<Box<dyn Reader>, StoreError> {
        // A transaction takes its view at its first read.
        Ok(Box::new(Shared::open(&self.path, "BEGIN; SELECT 1 FROM rows WHERE tab = ''")?))
    }

    async fn commit(&self, batch: Batch) -> Result<(), StoreError> {
        let notices = self.notices.clone();
        let apply = move |connection: &mut Connection| {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed)?;
            for cell in &batch.preconditions {
                if read(&transaction, cell.table, &cell.key)? != cell.value {
                    return Err(StoreError::Conflict);
                }
            }
            for cell in &batch.writes {
                write(&transaction, cell).map_err(failed)?;
            }
            transaction.commit().map_err(failed)?;
            notices.announce(batch.topics);
            Ok(())
        };
        self.connection.run(apply).await
    }

    fn watch(&self, topic: &[u8]) -> Box<dyn Watch> {
        Box::new(Polling(self.notices.watch(topic)))
    }
}

#[async_trait]
impl Watch for Polling {
    async fn changed(&self) {
        _ = tokio::time::timeout(POLL, self.0.changed()).await;
    }
}
