//! What every engine promises, run against each.

use std::path::Path;
use std::time::Duration;

use aep_ports::{Store, StoreError};
use aep_store::{FjallStore, MemoryStore, Rows, SqliteStore, Table, Transaction, check_format};
use futures::future::join_all;
use tokio::time::timeout;

const NUMBERS: Table<(u64, u64), u64> = Table::new("numbers");
/// Its name starts with the other's, which must not mix them up.
const NUMBERS_TOO: Table<(u64, u64), u64> = Table::new("numbers_too");
const TEXTS: Table<u64, String> = Table::bulky("texts");

async fn put(store: &dyn Store, table: &Table<(u64, u64), u64>, rows: &[((u64, u64), u64)]) {
    let mut txn = Transaction::new(store);
    rows.iter().for_each(|(key, value)| txn.put(table, key, value).unwrap());
    assert!(txn.commit().await.unwrap());
}

async fn scans_keep_to_their_table_range_and_limits(store: &dyn Store) {
    put(store, &NUMBERS, &[((1, 300), 3), ((1, 2), 2), ((0, 9), 1), ((u64::MAX, u64::MAX), 5), ((2, 0), 4)])
        .await;
    put(store, &NUMBERS_TOO, &[((1, 1), 99)]).await;
    let values =
        async |rows| Vec::from_iter(NUMBERS.scan(store, rows).await.unwrap().into_iter().map(|row| row.1));
    assert_eq!(values(Rows::first(9)).await, [1, 2, 3, 4, 5]);
    assert_eq!(values(Rows::first(2)).await, [1, 2]);
    assert_eq!(values(Rows::first(9).under(&1_u64)).await, [2, 3]);
    assert_eq!(values(Rows::first(9).under(&u64::MAX)).await, [5]);
    assert_eq!(values(Rows::first(9).from(&(1_u64, 3_u64)).through(&2_u64)).await, [3, 4]);
    assert_eq!(values(Rows::first(9).from(&2_u64).through(&0_u64)).await, [0; 0]);
    assert_eq!(values(Rows::first(9).up_to_bytes(3)).await, [1, 2, 3]);
}

async fn a_commit_that_lost_a_race_writes_nothing(store: &dyn Store) {
    let mut slow = Transaction::new(store);
    assert_eq!(slow.get(&NUMBERS, &(0, 0)).await.unwrap(), None);
    slow.put(&TEXTS, &0, &"never".into()).unwrap();
    put(store, &NUMBERS, &[((0, 0), 1)]).await;
    assert!(!slow.commit().await.unwrap());
    assert_eq!(TEXTS.get(store, &0).await.unwrap(), None);
}

async fn concurrent_increments_all_count(store: &dyn Store) {
    let increment = async || {
        let mut txn = Transaction::new(store);
        loop {
            let count = txn.get(&NUMBERS, &(0, 0)).await.unwrap().unwrap_or(0);
            tokio::task::yield_now().await;
            txn.put(&NUMBERS, &(0, 0), &(count + 1)).unwrap();
            if txn.commit().await.unwrap() {
                return;
            }
        }
    };
    join_all((0..12).map(|_| increment())).await;
    assert_eq!(NUMBERS.get(store, &(0, 0)).await.unwrap(), Some(12));
}

async fn a_snapshot_stands_still(store: &dyn Store) {
    put(store, &NUMBERS, &[((0, 0), 1)]).await;
    let snapshot = store.snapshot().await.unwrap();
    put(store, &NUMBERS, &[((0, 0), 2), ((0, 1), 2)]).await;
    assert_eq!(NUMBERS.scan(&*snapshot, Rows::first(9)).await.unwrap(), [((0, 0), 1)]);
}

async fn a_transaction_sees_its_own_writes_and_can_take_some_back(store: &dyn Store) {
    put(store, &NUMBERS, &[((0, 0), 0), ((0, 1), 1), ((0, 3), 3)]).await;
    let mut txn = Transaction::new(store);
    txn.delete(&NUMBERS, &(0, 0));
    txn.put(&NUMBERS, &(0, 2), &2).unwrap();
    txn.checkpoint();
    txn.put(&NUMBERS, &(0, 2), &99).unwrap();
    txn.delete(&NUMBERS, &(0, 1));
    txn.roll_back();
    let expected = [((0, 1), 1), ((0, 2), 2), ((0, 3), 3)];
    assert_eq!(txn.scan(&NUMBERS, Rows::first(3)).await.unwrap(), expected);
    assert!(txn.commit().await.unwrap());
    assert_eq!(NUMBERS.scan(store, Rows::first(9)).await.unwrap(), expected);
}

async fn a_watcher_hears_of_a_commit_made_before_it_waits(store: &dyn Store) {
    let watch = store.watch(b"topic");
    let mut txn = Transaction::new(store);
    txn.put(&TEXTS, &0, &"news".into()).unwrap();
    txn.announce(b"topic".into());
    assert!(txn.commit().await.unwrap());
    assert!(timeout(Duration::from_secs(60), watch.changed()).await.is_ok());
}

async fn a_newer_format_is_refused(store: &dyn Store) {
    check_format(store, 2).await.unwrap();
    check_format(store, 2).await.unwrap();
    assert!(matches!(check_format(store, 1).await, Err(StoreError::NewerFormat { found: 2, supported: 1 })));
}

fn memory(_: &Path) -> MemoryStore {
    MemoryStore::default()
}

fn fjall(folder: &Path) -> FjallStore {
    FjallStore::open(folder).unwrap()
}

fn sqlite(folder: &Path) -> SqliteStore {
    SqliteStore::open(&folder.join("store.sqlite")).unwrap()
}

macro_rules! on_every_engine {
    ($($promise:ident),+) => {
        $(mod $promise {
            on_every_engine!($promise on memory, fjall, sqlite);
        })+
    };
    ($promise:ident on $($engine:ident),+) => {
        $(#[tokio::test]
        async fn $engine() {
            let folder = tempfile::tempdir().unwrap();
            super::$promise(&super::$engine(folder.path())).await;
        })+
    };
}

on_every_engine!(
    scans_keep_to_their_table_range_and_limits,
    a_commit_that_lost_a_race_writes_nothing,
    concurrent_increments_all_count,
    a_snapshot_stands_still,
    a_transaction_sees_its_own_writes_and_can_take_some_back,
    a_watcher_hears_of_a_commit_made_before_it_waits,
    a_newer_format_is_refused
);

#[tokio::test]
async fn what_was_committed_is_there_after_reopening() {
    let [one, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let engines: [&dyn Fn() -> Box<dyn Store>; 2] =
        [&|| Box::new(fjall(one.path())), &|| Box::new(sqlite(other.path()))];
    for open in engines {
        put(&*open(), &NUMBERS, &[((1, 2), 3)]).await;
        assert_eq!(NUMBERS.get(&*open(), &(1, 2)).await.unwrap(), Some(3));
    }
}
