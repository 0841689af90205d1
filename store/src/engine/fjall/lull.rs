//! Gives back the memory and the descriptors that a burst of mail took, once the store is quiet.
//!
//! fjall has no call for this. It keeps flushed memtables, the blocks of deleted tables and its workers' heaps for as
//! long as it is open, so it is closed and opened again.
#![expect(clippy::disallowed_types, reason = "this is the adapter")]

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use aep_ports::StoreError;

use super::Shared;
use super::compaction::{WORTH_IT_BYTES, flush_all};
use super::disk::Disk;
use super::space::{Space, counted_bytes};
use crate::engine::failed;

pub(super) const QUIET_FOR: Duration = Duration::from_secs(10);
/// Quiet is not silent: the sweeper goes on forgetting nonces for minutes after the last call.
const QUIET: Activity = Activity { reads: 2000, written_bytes: 128 << 10 };
const BURST_BYTES: u64 = 1 << 20;
/// More than the reads of an idle Gateway put there, or it would be reopened for ever.
const CACHED_BYTES: u64 = 2 << 20;
/// The least time between two bursts' reopenings, in reopenings. With their tails, calls wait for a 500th of the time.
const REST_FACTOR: u32 = 1000;
/// A burst this many times as large is worth waiting more.
const LARGE_BURST: u64 = 4;
/// What the sweeper writes after a burst is given back too, but only once, since each reopening writes a table.
const TAIL_BYTES: u64 = 64 << 10;
/// Calls wait for a reopening, so each is followed by this.
const SHORTEST_OPENING: Duration = Duration::from_secs(60);
/// Closing waits for a compaction, which in a larger store would hold up a start for seconds.
const SMALL_STORE_BYTES: u64 = 256 << 20;

#[derive(Default)]
struct Activity {
    reads: u64,
    written_bytes: u64,
}

/// Decides when to reopen, from one look to the next.
#[derive(Default)]
pub(super) struct Lookout {
    seen: Activity,
    rests_until: Option<Instant>,
    only_large_until: Option<Instant>,
    expects_tail: bool,
}

#[derive(Debug, PartialEq)]
enum Load {
    Burst,
    Tail,
}

impl Lookout {
    /// Answers whether it has reopened the store.
    pub(super) fn look(&mut self, store: &Shared, disk: Arc<Disk>) -> bool {
        // A compaction on another thread frees blocks of this one.
        release_memory();
        let Some(load) = self.ended(store, &disk).filter(|_| store.can_flush(&disk)) else { return false };
        let Some(waited) = store.reopen(disk) else { return false };
        self.rests_until = Some(Instant::now() + SHORTEST_OPENING);
        self.only_large_until = Some(Instant::now() + REST_FACTOR * waited);
        self.expects_tail = load == Load::Burst;
        true
    }

    /// What the store has had, if that ended before the last look.
    fn ended(&mut self, store: &Shared, disk: &Disk) -> Option<Load> {
        let [reads, written_bytes] = [&store.reads, &disk.written_bytes].map(|it| it.load(Ordering::Relaxed));
        let before = std::mem::replace(&mut self.seen, Activity { reads, written_bytes });
        let just_written = written_bytes.abs_diff(before.written_bytes);
        let is_before = |end: Option<Instant>| end.is_some_and(|end| Instant::now() < end);
        if is_before(self.rests_until)
            || reads - before.reads >= QUIET.reads
            || just_written >= QUIET.written_bytes
        {
            return None;
        }
        let held = written_bytes.max(disk.database.write_buffer_size());
        let bursts = (held / BURST_BYTES).max(disk.database.cache_size() / CACHED_BYTES);
        if bursts >= if is_before(self.only_large_until) { LARGE_BURST } else { 1 } {
            Some(Load::Burst)
        } else {
            (self.expects_tail && held >= TAIL_BYTES && just_written == 0).then_some(Load::Tail)
        }
    }
}

impl Shared {
    fn can_flush(&self, disk: &Disk) -> bool {
        !disk.is_reorganising() && self.space.has_room_to_flush(disk)
    }

    /// Answers for how long calls had to wait. It is not closed while anyone else holds it.
    pub(super) fn reopen(&self, disk: Arc<Disk>) -> Option<Duration> {
        let is_unshared = || Arc::strong_count(&disk) == 2;
        // Unflushed, the burst would be replayed into memory.
        if !is_unshared() || (!disk.is_paused() && flush_all(&disk).is_err()) {
            return None;
        }
        let (_readers_wait, mut open) = (self.reopening.blocking_write(), self.disk.write());
        // Closing waits for a compaction, which the flush may have started.
        if open.is_err() || !is_unshared() || disk.is_reorganising() {
            return None;
        }
        let started = Instant::now();
        *open = Err(failed("it is closed"));
        drop(disk);
        release_memory();
        *open = Disk::open(&self.folder).map(Arc::new);
        let took = started.elapsed();
        match &*open {
            Ok(_) => tracing::debug!(?took, "the quiet store gave its memory back"),
            Err(cause) => tracing::error!(%cause, "the store did not open again; it will be tried anew"),
        }
        Some(took)
    }
}

/// Opens the database, and flushes what that replays from the journal. A burst of it is given back at once, or what
/// the Gateway makes as it starts would fall between its rows, and keep their pages for good.
pub(super) fn open_without_replay(
    open: impl Fn() -> Result<Disk, StoreError> + Sync,
    space: &Space,
) -> Result<Disk, StoreError> {
    let replay = || {
        let disk = open()?;
        let (replayed, stored) = (disk.database.write_buffer_size(), counted_bytes(&disk));
        let is_flushed =
            stored >= WORTH_IT_BYTES && space.has_room_to_flush(&disk) && flush_all(&disk).is_ok();
        let is_given_back = is_flushed && replayed >= BURST_BYTES && stored <= SMALL_STORE_BYTES;
        Ok((!is_given_back).then_some(disk))
    };
    // This thread's own blocks of the collector, and those of the one that replays, must not lie between them either.
    release_memory();
    let kept: Result<_, StoreError> = std::thread::scope(|scope| {
        let replaying = std::thread::Builder::new().spawn_scoped(scope, replay).map_err(failed)?;
        replaying.join().map_err(|_| failed("its journal could not be read"))?
    });
    release_memory();
    kept?.map_or_else(open, Ok)
}

/// Gives back what has been freed, before a lasting block can land there and keep a whole used page resident.
pub(super) fn release_memory() {
    // Each thread that has used a memtable leaves two blocks to crossbeam's collector, which an idle store seldom
    // runs. A flush frees at most eight threads' garbage, and only what is two flushes old.
    (0..16).for_each(|_| crossbeam_epoch::pin().flush());
    // This does nothing in a program with another allocator.
    mimalloc::collect(true);
}

#[cfg(test)]
mod tests {
    use aep_ports::{Batch, Reader, Store};
    use fjall::AbstractTree;
    use futures::FutureExt;

    use super::super::FjallStore;
    use super::super::compaction::flush;
    use super::super::testing::{MAIL, block_on, get, put, soon};
    use super::super::writer::Order;
    use super::*;

    fn open() -> (tempfile::TempDir, FjallStore) {
        let folder = tempfile::tempdir().unwrap();
        let store = FjallStore::open(&folder.path().join("store")).unwrap();
        (folder, store)
    }

    /// It gives way to whatever holds the database for a moment.
    fn reopen(store: &FjallStore) -> bool {
        soon(|| store.shared.reopen(store.shared.disk().unwrap()).is_some())
    }

    fn ended(lookout: &mut Lookout, store: &FjallStore) -> Option<Load> {
        lookout.ended(&store.shared, &store.shared.disk().unwrap())
    }

    fn give_back(lookout: &mut Lookout, store: &FjallStore) {
        assert!(soon(|| lookout.look(&store.shared, store.shared.disk().unwrap())));
    }

    #[test]
    fn a_lull_follows_a_burst_and_neither_writing_nor_reading_is_one() {
        let (_folder, store) = open();
        let lookout = &mut Lookout::default();
        put(&store, 0, 100_000);
        assert_eq!([ended(lookout, &store), ended(lookout, &store)], [None, None], "that is no burst");
        put(&store, 0, 2 << 20);
        assert_eq!(ended(lookout, &store), None, "it is being written");
        (0..2000).for_each(|_| assert_eq!(get(&store, 1), None));
        assert_eq!(ended(lookout, &store), None, "it is being read");
        put(&store, 1, 100);
        assert_eq!(ended(lookout, &store), Some(Load::Burst));
        give_back(lookout, &store);
        (lookout.rests_until, lookout.only_large_until) = (None, None);
        assert_eq!([ended(lookout, &store), ended(lookout, &store)], [None, None], "it has been given back");
    }

    #[test]
    fn a_reopening_is_followed_by_a_rest_and_a_slow_one_by_a_time_when_only_large_bursts_count() {
        let (_folder, store) = open();
        let lookout = &mut Lookout::default();
        put(&store, 0, 2 << 20);
        give_back(lookout, &store);
        lookout.only_large_until = Some(Instant::now() + Duration::from_hours(1));
        lookout.expects_tail = false;
        let rest = lookout.rests_until.take();
        put(&store, 1, 3 << 20);
        assert_eq!([ended(lookout, &store), ended(lookout, &store)], [None, None]);
        put(&store, 2, 1 << 20);
        assert_eq!([ended(lookout, &store), ended(lookout, &store)], [None, Some(Load::Burst)]);
        lookout.rests_until = rest.map(|end| end + Duration::from_hours(1));
        assert_eq!(ended(lookout, &store), None);
    }

    #[test]
    fn the_tail_of_a_burst_is_given_back_once_when_nothing_more_is_written_however_slow_reopening_is() {
        let (_folder, store) = open();
        let lookout = &mut Lookout::default();
        put(&store, 0, 2 << 20);
        for expected in [Some(Load::Tail), None] {
            give_back(lookout, &store);
            lookout.rests_until = None;
            lookout.only_large_until = Some(Instant::now() + Duration::from_hours(1));
            assert_eq!(ended(lookout, &store), None);
            put(&store, 1, 100_000);
            assert_eq!([ended(lookout, &store), ended(lookout, &store)], [None, expected]);
        }
    }

    #[test]
    fn reopening_frees_the_memtables_and_the_cache_but_not_under_a_snapshot() {
        let (_folder, store) = open();
        let disk = || store.shared.disk().unwrap();
        put(&store, 1, 100_000);
        let memtable = Arc::downgrade(&disk().keyspace(true).tree.active_memtable());
        flush(disk().keyspace(true)).unwrap();
        put(&store, 2, 100_000);
        assert!(get(&store, 1).is_some() && disk().database.cache_size() >= 100_000);

        let snapshot = block_on(store.snapshot()).unwrap();
        assert_eq!(store.shared.reopen(disk()), None);
        drop(snapshot);
        assert!(reopen(&store));
        assert_eq!((memtable.strong_count(), disk().database.write_buffer_size()), (0, 0));
        assert!(disk().database.cache_size() < 10_000);
        assert_eq!([get(&store, 1), get(&store, 2)], [1, 2].map(|it| Some(vec![it; 100_000].into())));
    }

    #[test]
    fn a_burst_that_is_replayed_at_a_start_is_given_back_at_once() {
        let (folder, store) = open();
        put(&store, 1, 2 << 20);
        drop(store);
        let store = FjallStore::open(&folder.path().join("store")).unwrap();
        assert_eq!(store.shared.disk().unwrap().written_bytes.load(Ordering::Relaxed), 0);
        assert!(get(&store, 1) == Some(vec![1; 2 << 20].into()));
    }

    #[test]
    fn a_store_that_does_not_open_again_refuses_calls_until_it_does_and_loses_nothing() {
        let (folder, store) = open();
        put(&store, 1, 100);
        let marker = folder.path().join("store/version");
        let version = std::fs::read(&marker).unwrap();
        std::fs::write(&marker, "unreadable").unwrap();
        assert!(reopen(&store));
        let read = || block_on(store.get(MAIL, &1_u16.to_be_bytes()));
        assert!(read().is_err() && block_on(store.commit(Batch::default())).is_err());

        std::fs::write(&marker, version).unwrap();
        assert!(soon(|| read().is_ok()));
        put(&store, 2, 100);
        assert_eq!([get(&store, 1), get(&store, 2)], [1, 2].map(|it| Some(vec![it; 100].into())));
    }

    #[test]
    fn a_reader_waits_for_a_reopening_without_blocking_its_thread() {
        let (_folder, store) = open();
        let reopening = (store.shared.reopening.blocking_write(), store.shared.disk.write());
        let mut read = store.get(MAIL, b"none");
        assert!((&mut read).now_or_never().is_none());
        drop(reopening);
        assert_eq!(block_on(read).unwrap(), None);
    }

    #[test]
    fn calls_that_meet_reopenings_and_changes_of_shift_neither_fail_nor_lose_a_row() {
        let (_folder, store) = open();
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
