//! Gives back the memory and the descriptors that a burst of mail took, once the store is quiet.
//!
//! fjall has no call for this. It keeps flushed memtables, the blocks of deleted tables and its workers' heaps for as
//! long as it is open, so it is closed and opened again.
#![expect(clippy::disallowed_types, reason = "this is the adapter")]

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::Shared;
use super::compaction::flush;
use super::disk::Disk;
use super::space::OPENING_BYTES;
use crate::engine::failed;

pub(super) const QUIET_FOR: Duration = Duration::from_secs(10);
/// Quiet is not silent: the sweeper goes on forgetting nonces for minutes after the last call.
const QUIET: Activity = Activity { reads: 2000, written_bytes: 128 << 10 };
const BURST_BYTES: u64 = 1 << 20;
/// More than the reads of an idle Gateway put there, or it would be reopened for ever.
const CACHED_BYTES: u64 = 2 << 20;

#[derive(Default)]
pub(super) struct Activity {
    reads: u64,
    written_bytes: u64,
}

impl Shared {
    /// Whether it has had a burst, has been quiet since what was last `seen`, and has room to flush.
    pub(super) fn is_in_lull(&self, disk: &Disk, seen: &mut Activity) -> bool {
        let (reads, written_bytes) = (self.reads.load(Ordering::Relaxed), disk.written_bytes());
        let before = std::mem::replace(seen, Activity { reads, written_bytes });
        let buffered = disk.database.write_buffer_size();
        (written_bytes.max(buffered) >= BURST_BYTES || disk.database.cache_size() >= CACHED_BYTES)
            && reads - before.reads < QUIET.reads
            && written_bytes.abs_diff(before.written_bytes) < QUIET.written_bytes
            && !disk.is_reorganising()
            && self.space.free_bytes() > 2 * (buffered + OPENING_BYTES)
    }

    /// Answers whether it was closed, which it is not while anyone else holds it.
    pub(super) fn reopen(&self, disk: Arc<Disk>) -> bool {
        // Or opening would replay the burst into memory.
        let is_flushed = || [false, true].into_iter().all(|bulky| flush(disk.keyspace(bulky)).is_ok());
        let is_unshared = || Arc::strong_count(&disk) == 2;
        if !is_unshared() || !is_flushed() {
            return false;
        }
        let (_readers_wait, mut open) = (self.reopening.blocking_write(), self.disk.write());
        // Closing waits for a compaction, which the flush may have started.
        if open.is_err() || !is_unshared() || disk.is_reorganising() {
            return false;
        }
        let started = Instant::now();
        *open = Err(failed("it is closed"));
        drop(disk);
        *open = Disk::open(&self.folder).map(Arc::new);
        match &*open {
            Ok(_) => tracing::debug!(took = ?started.elapsed(), "the quiet store gave its memory back"),
            Err(cause) => tracing::error!(%cause, "the store did not open again; it will be tried anew"),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use aep_ports::{Batch, Bytes, Cell, Reader, Store, TableId};
    use fjall::AbstractTree;
    use futures::FutureExt;

    use super::super::FjallStore;
    use super::super::writer::Order;
    use super::*;

    const MAIL: TableId = TableId { name: "mail", bulky: true };

    fn block_on<T>(call: impl Future<Output = T>) -> T {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(call)
    }

    fn put(store: &FjallStore, number: u16, bytes: usize) {
        let mut batch = Batch::default();
        let (key, value) = (number.to_be_bytes().into(), Some(Bytes::from(vec![number as u8; bytes])));
        batch.writes.push(Cell { table: MAIL, key, value });
        block_on(store.commit(batch)).unwrap();
    }

    fn get(store: &FjallStore, number: u16) -> Option<Bytes> {
        block_on(store.get(MAIL, &number.to_be_bytes())).unwrap()
    }

    /// It gives way to whatever holds the database for a moment.
    fn reopen(store: &FjallStore) -> bool {
        (0..200).any(|_| {
            std::thread::sleep(Duration::from_millis(5));
            store.shared.reopen(store.shared.disk().unwrap())
        })
    }

    #[test]
    fn a_lull_follows_a_burst_and_neither_writing_nor_reading_is_one() {
        let folder = tempfile::tempdir().unwrap();
        let (store, mut seen) =
            (FjallStore::open(&folder.path().join("store")).unwrap(), Activity::default());
        let mut is_in_lull = || store.shared.is_in_lull(&store.shared.disk().unwrap(), &mut seen);
        assert!(!is_in_lull(), "there has been no burst");
        put(&store, 0, 2 << 20);
        assert!(!is_in_lull(), "it is being written");
        (0..2000).for_each(|_| assert_eq!(get(&store, 1), None));
        assert!(!is_in_lull(), "it is being read");
        put(&store, 1, 100);
        assert!(is_in_lull());
        assert!(reopen(&store));
        assert!([is_in_lull(), is_in_lull()] == [false; 2], "the burst has been given back");
    }

    #[test]
    fn reopening_frees_the_memtables_and_the_cache_but_not_under_a_snapshot() {
        let folder = tempfile::tempdir().unwrap();
        let store = FjallStore::open(&folder.path().join("store")).unwrap();
        let disk = || store.shared.disk().unwrap();
        put(&store, 1, 100_000);
        let memtable = Arc::downgrade(&disk().keyspace(true).tree.active_memtable());
        flush(disk().keyspace(true)).unwrap();
        put(&store, 2, 100_000);
        assert!(get(&store, 1).is_some() && disk().database.cache_size() >= 100_000);

        let snapshot = block_on(store.snapshot()).unwrap();
        assert!(!store.shared.reopen(disk()));
        drop(snapshot);
        assert!(reopen(&store));
        assert_eq!((memtable.strong_count(), disk().database.write_buffer_size()), (0, 0));
        assert!(disk().database.cache_size() < 10_000);
        assert_eq!([get(&store, 1), get(&store, 2)], [1, 2].map(|it| Some(vec![it; 100_000].into())));
    }

    #[test]
    fn a_reader_waits_for_a_reopening_without_blocking_its_thread() {
        let folder = tempfile::tempdir().unwrap();
        let store = FjallStore::open(&folder.path().join("store")).unwrap();
        let reopening = (store.shared.reopening.blocking_write(), store.shared.disk.write());
        let mut read = store.get(MAIL, b"none");
        assert!((&mut read).now_or_never().is_none());
        drop(reopening);
        assert_eq!(block_on(read).unwrap(), None);
    }

    #[test]
    fn calls_that_meet_reopenings_and_changes_of_shift_neither_fail_nor_lose_a_row() {
        let folder = tempfile::tempdir().unwrap();
        let store = FjallStore::open(&folder.path().join("store")).unwrap();
        let mut written = 0;
        std::thread::scope(|scope| {
            let tending = scope.spawn(|| {
                for _ in 0..12 {
                    assert!(reopen(&store));
                    assert!(store.commits.blocking_send(Order::EndShift).is_ok());
                }
            });
            while !tending.is_finished() {
                put(&store, written, 10);
                assert!(get(&store, written).is_some());
                written += 1;
                std::thread::sleep(Duration::from_millis(3));
            }
        });
        (0..written).for_each(|number| assert_eq!(get(&store, number), Some(vec![number as u8; 10].into())));
    }
}
