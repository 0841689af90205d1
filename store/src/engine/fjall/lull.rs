//! Gives back the memory that a burst of mail took, once the store is quiet.

use std::time::Duration;

use fjall::AbstractTree;
use lsm_tree::table::block::{BlockType, Header};
use lsm_tree::table::{Block, BlockOffset};
use lsm_tree::{Cache, Checksum, GlobalTableId, Slice};

use super::compaction::{WORTH_IT_BYTES, flush};
use super::disk::Disk;
use super::space::counted_bytes;

pub(super) const QUIET_FOR: Duration = Duration::from_secs(10);
const QUIET_BYTES: u64 = 128 << 10;
/// So many fill the cache. It has up to 256 shards, and none takes a block of its own size.
const BLANKS: u64 = 512;
/// A block that was read often outlasts a few fillings.
const FILLINGS: u64 = 5;

/// Quiet is not silent: the sweeper goes on forgetting nonces for minutes after the last call.
#[derive(Default)]
pub(super) struct Lull {
    /// At the last look.
    buffered: u64,
    /// The memtables that were active when no large flushed one was held any more.
    settled: Option<[u64; 2]>,
}

impl Lull {
    pub(super) fn look(&mut self, disk: &Disk, free_bytes: u64) {
        let (buffered, both) = (disk.database.write_buffer_size(), [false, true].map(|it| disk.keyspace(it)));
        let change = std::mem::replace(&mut self.buffered, buffered).abs_diff(buffered);
        let active = || Some(both.map(|keyspace| keyspace.tree.active_memtable().id()));
        let is_quiet = change < QUIET_BYTES.max(buffered / 64) && !disk.is_reorganising();
        if is_quiet && disk.database.cache_size() >= QUIET_BYTES {
            empty(&disk.database.config.cache);
        }
        let has_had_burst =
            buffered >= WORTH_IT_BYTES || (self.settled != active() && counted_bytes(disk) >= WORTH_IT_BYTES);
        if !is_quiet || !has_had_burst || free_bytes <= 2 * buffered.max(WORTH_IT_BYTES) {
            return;
        }
        _ = both.map(flush);
        // fjall frees a flushed memtable only at a later rotation, and that takes a write. No table has this key.
        let [rows, _] = both;
        _ = rows.remove([0]).and_then(|()| rows.rotate_memtable());
        self.settled = active();
    }
}

/// fjall has no call for this, and keeps even the blocks of deleted tables. So blank blocks that claim a size crowd the
/// others out, and then give up their claims. They are filed under a tree that does not exist.
fn empty(cache: &Cache) {
    let id = |number| GlobalTableId::from((u64::MAX, number));
    let put = |number, uncompressed_length| {
        let (block_type, checksum) = (BlockType::Data, Checksum::from_raw(0));
        let header = Header { block_type, checksum, data_length: 0, uncompressed_length };
        cache.insert_block(id(number), BlockOffset(0), Block { header, data: Slice::empty() });
    };
    let read = |number: &u64| cache.get_block(id(*number), BlockOffset(0)).is_some();
    for number in 0..FILLINGS * BLANKS {
        put(number, (cache.capacity() / BLANKS) as u32);
        // Only a block that has been read displaces others that have.
        read(&number);
    }
    (0..FILLINGS * BLANKS).filter(read).for_each(|number| put(number, 0));
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    #[test]
    fn a_quiet_store_frees_the_memory_that_a_burst_took_whoever_flushed_it() {
        for is_flushed_already in [false, true] {
            let folder = tempfile::tempdir().unwrap();
            let (disk, mut lull) = (Disk::open(folder.path()).unwrap(), Lull::default());
            lull.look(&disk, u64::MAX);
            let burst = (0..=255).map(|key| ((true, vec![1, key]), Some(vec![key; 8 << 10].into())));
            disk.write(burst.collect()).unwrap();
            let memtable = Arc::downgrade(&disk.keyspace(true).tree.active_memtable());
            if is_flushed_already {
                flush(disk.keyspace(true)).unwrap();
                assert!(
                    memtable.strong_count() > 0,
                    "fjall frees it by itself now, so the last rotation can go"
                );
                disk.write([((true, vec![1, 0]), Some(vec![0].into()))].into()).unwrap();
            }
            let last = Arc::downgrade(&disk.keyspace(true).tree.active_memtable());
            let is_freed = (0..1000).any(|_| {
                lull.look(&disk, u64::MAX);
                std::thread::sleep(Duration::from_millis(10));
                memtable.strong_count() + last.strong_count() == 0
            });
            assert_eq!((is_freed, disk.keyspace(true).len().unwrap()), (true, 256));
        }
    }

    #[test]
    fn a_quiet_store_empties_its_cache_and_can_fill_it_again() {
        let folder = tempfile::tempdir().unwrap();
        let (disk, mut lull) = (Disk::open(folder.path()).unwrap(), Lull::default());
        let (rows, key) = (disk.keyspace(true), |number: u16| number.to_be_bytes().to_vec());
        disk.write((0..5000).map(|it| ((true, key(it)), Some(key(it).repeat(2048).into()))).collect())
            .unwrap();
        flush(rows).unwrap();
        for count in [5000, 200, 5000] {
            for number in (0..count).flat_map(|number| [number; 3]) {
                assert_eq!(rows.get(key(number)).unwrap().unwrap(), key(number).repeat(2048));
            }
            let read_bytes = u64::from(count) * 4096;
            assert!(disk.database.cache_size() > read_bytes.min(disk.database.cache_capacity()) * 9 / 10);
            // A disk with no room for a flush does not hinder it.
            lull.look(&disk, 0);
            assert!(disk.database.cache_size() < 32 << 10, "{} bytes are left", disk.database.cache_size());
        }
    }
}
