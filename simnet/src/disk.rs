use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aep_ports::{Batch, Bytes, Reader, Scan, Store, StoreError, TableId, Watch};
use aep_store::MemoryStore;
use async_trait::async_trait;

const SYNC_TIME: Duration = Duration::from_millis(2);

/// A store on which a commit takes time, so that a crash can come first and lose it.
#[derive(Default)]
pub struct Disk {
    stable: MemoryStore,
    failing: AtomicBool,
}

impl Disk {
    /// A copy of what is on stable storage now.
    pub fn backup(&self) -> Self {
        Self { stable: self.stable.fork(), failing: false.into() }
    }

    /// Makes every commit fail, as on a full disk, or work again.
    pub fn set_failing(&self, failing: bool) {
        self.failing.store(failing, Ordering::Relaxed);
    }

    /// How many rows a table holds.
    pub fn rows(&self, table: &str) -> usize {
        self.stable.row_counts().get(table).copied().unwrap_or(0)
    }
}

#[async_trait]
impl Reader for Disk {
    async fn get(&self, table: TableId, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        self.stable.get(table, key).await
    }

    async fn scan(&self, table: TableId, scan: &Scan) -> Result<Vec<(Vec<u8>, Bytes)>, StoreError> {
        self.stable.scan(table, scan).await
    }
}

#[async_trait]
impl Store for Disk {
    async fn snapshot(&self) -> Result<Box<dyn Reader>, StoreError> {
        self.stable.snapshot().await
    }

    async fn commit(&self, batch: Batch) -> Result<(), StoreError> {
        tokio::time::sleep(SYNC_TIME).await;
        if self.failing.load(Ordering::Relaxed) {
            return Err(StoreError::Failed("no space left on device".into()));
        }
        self.stable.commit(batch).await
    }

    fn watch(&self, topic: &[u8]) -> Box<dyn Watch> {
        self.stable.watch(topic)
    }
}
