//! Forgetting: old entries, former members, and rooms that have moved or closed.

use aep_protocol::{ActorId, DAY, Digest, Timestamp, json};
use aep_store::{Key, Rows, Table, Transaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::log;
use super::tables::{
    CHANGES, Chore, FEEDS, FILES, LOG, LogId, MEMBERS, PAGES, PERMITS, ROOM_COUNT, ROOMS, ROSTERS, SIGNERS,
};
use crate::tables::{self, STANDINGS};
use crate::{Core, Error, directory, sweeper};

const ROWS_PER_CHORE: usize = 256;
const BYTES_PER_CHORE: usize = 4 << 20;

pub(super) fn schedule(
    core: &Core,
    txn: &mut Transaction<'_>,
    due: Timestamp,
    chore: Chore,
) -> Result<(), Error> {
    let subject = Digest::of_bytes(json::encode(&chore).as_bytes());
    sweeper::schedule(core, txn, due, subject, &tables::Chore::Room(chore))
}

/// The log of a room that has left stays for a day, for its controller to fetch the last of it.
pub(crate) async fn note_departure(core: &Core, txn: &mut Transaction<'_>, id: ActorId) -> Result<(), Error> {
    match txn.get(&ROOMS, &id).await? {
        Some(room) => schedule(core, txn, core.now() + DAY, Chore::DropLog(room.log)),
        None => Ok(()),
    }
}

/// A room that its last member has left no longer lives here.
pub(super) async fn close(core: &Core, txn: &mut Transaction<'_>, id: ActorId) -> Result<(), Error> {
    let Some(mut standing) = txn.get(&STANDINGS, &id).await? else { return Ok(()) };
    standing.admitted = false;
    txn.put(&STANDINGS, &id, &standing)?;
    let history = directory::history_in(core, txn, id).await?;
    directory::follow_resident(core, txn, &history, false).await?;
    match txn.get(&ROOMS, &id).await? {
        Some(room) => drop_log(core, txn, room.log).await,
        None => Ok(()),
    }
}

pub(crate) async fn do_chore(core: &Core, txn: &mut Transaction<'_>, chore: Chore) -> Result<(), Error> {
    match chore {
        Chore::DropEntry(id, seq) => {
            if let Some(mut room) = txn.get(&ROOMS, &id.0).await?.filter(|room| room.log == id) {
                log::drop_entry(txn, &mut room, seq).await?;
                txn.put(&ROOMS, &id.0, &room)?;
            }
        }
        Chore::ForgetMember(id, actor, seq) => {
            if txn.get(&MEMBERS, &(id, actor)).await?.is_some_and(|member| member.until == Some(seq)) {
                txn.delete(&MEMBERS, &(id, actor));
            }
        }
        Chore::DropChanges(id, charter) => {
            if delete_some(txn, &CHANGES, some().from(&id).through(&(id, charter - 1))).await? {
                schedule(core, txn, core.now().next(), chore)?;
            }
        }
        Chore::DropLog(id) => drop_log(core, txn, id).await?,
        Chore::ForgetPermit(code) => txn.delete(&PERMITS, &code),
    }
    Ok(())
}

async fn drop_log(core: &Core, txn: &mut Transaction<'_>, id: LogId) -> Result<(), Error> {
    if txn.get(&ROOMS, &id.0).await?.is_some_and(|room| room.log == id) {
        if txn.get(&STANDINGS, &id.0).await?.is_some_and(|standing| standing.is_hosted_at(core.id)) {
            return Ok(());
        }
        let count = txn.get(&ROOM_COUNT, &()).await?.unwrap_or(0);
        txn.put(&ROOM_COUNT, &(), &count.saturating_sub(1))?;
        txn.delete(&ROOMS, &id.0);
    }
    txn.delete(&ROSTERS, &id);
    let rows = some().under(&id);
    let found = [
        delete_some(txn, &LOG, rows.clone()).await?,
        delete_some(txn, &CHANGES, rows.clone()).await?,
        delete_some(txn, &SIGNERS, rows.clone()).await?,
        delete_some(txn, &FILES, rows.clone()).await?,
        delete_some(txn, &PAGES, rows.clone()).await?,
        delete_some(txn, &MEMBERS, rows.clone()).await?,
        delete_some(txn, &FEEDS, rows).await?,
    ];
    if found.contains(&true) { schedule(core, txn, core.now().next(), Chore::DropLog(id)) } else { Ok(()) }
}

fn some() -> Rows {
    Rows::first(ROWS_PER_CHORE).up_to_bytes(BYTES_PER_CHORE)
}

/// It answers whether there were any, and so may be more.
async fn delete_some<K: Key, V: Serialize + DeserializeOwned>(
    txn: &mut Transaction<'_>,
    table: &Table<K, V>,
    rows: Rows,
) -> Result<bool, Error> {
    let found = txn.scan(table, rows).await?;
    found.iter().for_each(|(key, _)| txn.delete(table, key));
    Ok(!found.is_empty())
}
