//! Which processes are alive.
//!
//! No clocks are compared. A process is put out once another has watched its count stand still for `EXPIRY`, and it
//! lays its work down by itself once it has been unable to raise that count for `HOLD`, which is shorter.

use std::collections::BTreeMap;
use std::time::Duration;

use aep_protocol::{GatewayUrl, LinkAddress};
use aep_store::{Rows, Transaction};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::claims::remove_claim;
use super::tables::{CLAIMS, HEARTBEATS, PROCESSES, Process};
use crate::tables::Topic;
use crate::{Core, Error, Gateway};

const BEAT: Duration = Duration::from_secs(1);
const HOLD: Duration = Duration::from_secs(6);
const EXPIRY: Duration = Duration::from_secs(8);
/// A peer dials no more than this.
const MAX_PROCESSES_NAMED: usize = 8;

/// This process's id among the others, and until when it may work.
#[derive(Default)]
pub(crate) struct Membership {
    term: Mutex<Option<(u64, Instant)>>,
    renewed: Notify,
}

/// Each other process's count, and since when it has been seen at that.
type Watched = BTreeMap<u64, (Option<u64>, Instant)>;

impl Membership {
    pub(super) fn id(&self) -> Option<u64> {
        self.term.lock().map(|(id, _)| id)
    }

    /// Waits until this process may work, and gives its id.
    pub(super) async fn in_force(&self) -> u64 {
        loop {
            let renewed = self.renewed.notified();
            if let Some((id, _)) = self.term.lock().filter(|(_, until)| Instant::now() < *until) {
                return id;
            }
            renewed.await;
        }
    }

    /// Waits until it may no longer work under that id.
    pub(super) async fn lapsed(&self, id: u64) {
        let term = || self.term.lock().filter(|(current, until)| *current == id && Instant::now() < *until);
        while let Some((_, until)) = term() {
            sleep_until(until).await;
        }
    }
}

impl Gateway {
    /// Joins the other processes, and has the Card name where this one listens.
    ///
    /// The future keeps it among them, and puts the dead out. It ends only if the Card moves to a key that is not held.
    pub async fn join(
        &self,
        url: GatewayUrl,
        link: LinkAddress,
    ) -> Result<impl Future<Output = ()> + Send + use<>, Error> {
        let changes = self.store().watch(&Topic::Processes.bytes());
        let (mut named, _) = self.beat(&link).await?;
        if let Err(cause) = self.publish_addresses(url.clone(), link.clone()).await {
            return self.leave().await.and(Err(cause));
        }
        let this = self.clone();
        Ok(async move {
            let (mut watched, mut has_failed) = (Watched::new(), false);
            loop {
                _ = timeout(BEAT, changes.changed()).await;
                let round = async {
                    let (id, others) = this.beat(&link).await?;
                    this.put_out_the_dead(others, &mut watched).await?;
                    this.check_key().await?;
                    // While it was out, the Card may have dropped its addresses.
                    if named != id {
                        this.publish_addresses(url.clone(), link.clone()).await?;
                        named = id;
                    }
                    Ok(())
                };
                match round.await {
                    Ok(()) => has_failed = false,
                    Err(Error::Refused(problem)) if problem.code == aep_protocol::Code::KeyNotValid => return,
                    Err(Error::Refused(problem)) => tracing::debug!(%problem, "the Card stays as it is"),
                    Err(cause) => {
                        if !std::mem::replace(&mut has_failed, true) {
                            tracing::error!(%cause, "this process cannot renew its leases");
                        }
                        // The others could not beat either.
                        watched.clear();
                    }
                }
            }
        })
    }

    /// Gives up all claims, so that the others take the work over at once.
    pub async fn leave(&self) -> Result<(), Error> {
        let term = self.core.membership.term.lock().take();
        match term {
            Some((id, _)) => self.put_out(id, None).await.map(drop),
            None => Ok(()),
        }
    }

    /// Whether this process has joined, and has been unable to commit for some seconds.
    pub fn has_lapsed(&self) -> bool {
        self.core.membership.term.lock().is_some_and(|(_, until)| until <= Instant::now())
    }

    /// For a caller who knows that no process runs. One that does joins again.
    pub async fn forget_processes(&self) -> Result<(), Error> {
        for Process { id, .. } in PROCESSES.get(self.store(), &()).await?.unwrap_or_default() {
            self.put_out(id, None).await?;
        }
        Ok(())
    }

    /// How many processes serve from a shared store.
    pub async fn processes(&self) -> Result<u64, Error> {
        Ok(PROCESSES.get(self.store(), &()).await?.map_or(0, |all| all.len() as u64))
    }

    /// Past the writer, which a burst of mail could hold up for too long. It gives this process's id, and the others'.
    async fn beat(&self, link: &LinkAddress) -> Result<(u64, Vec<u64>), Error> {
        let (membership, mut txn) = (&self.core.membership, Transaction::new(self.store()));
        loop {
            let (began, mut all) = (Instant::now(), txn.get(&PROCESSES, &()).await?.unwrap_or_default());
            let held = membership.id().filter(|id| all.iter().any(|process| process.id == *id));
            let id = held.unwrap_or_else(|| self.ports().random.number());
            if held.is_none() {
                all.push(Process { id, addresses: link.addresses.clone() });
                txn.put(&PROCESSES, &(), &all)?;
                // If the commit's answer is lost, the next beat finds the row.
                *membership.term.lock() = Some((id, began));
            }
            let count = txn.get(&HEARTBEATS, &id).await?.unwrap_or(0);
            txn.put(&HEARTBEATS, &id, &(count + 1))?;
            if txn.commit().await? {
                *membership.term.lock() = Some((id, began + HOLD));
                membership.renewed.notify_waiters();
                return Ok((id, all.iter().map(|process| process.id).filter(|other| *other != id).collect()));
            }
        }
    }

    async fn put_out_the_dead(&self, others: Vec<u64>, watched: &mut Watched) -> Result<(), Error> {
        let (asked_at, mut before) = (Instant::now(), std::mem::take(watched));
        for (count, id) in HEARTBEATS.get_many(self.store(), others.clone()).await?.into_iter().zip(others) {
            let unchanged = before.remove(&id).filter(|(seen, _)| *seen == count);
            let (_, since) = *watched.entry(id).or_insert(unchanged.unwrap_or((count, Instant::now())));
            if asked_at >= since + EXPIRY && self.put_out(id, count).await? {
                tracing::warn!(
                    "another process has been silent for {} s; its work is taken over",
                    EXPIRY.as_secs()
                );
            }
        }
        Ok(())
    }

    /// Removes a process and its claims, unless its count has passed `count`.
    async fn put_out(&self, id: u64, count: Option<u64>) -> Result<bool, Error> {
        let mut txn = Transaction::new(self.store());
        loop {
            let mut all = txn.get(&PROCESSES, &()).await?.unwrap_or_default();
            let has_beaten = count.is_some() && txn.get(&HEARTBEATS, &id).await? != count;
            if has_beaten || all.extract_if(.., |process| process.id == id).count() == 0 {
                return Ok(false);
            }
            txn.put(&PROCESSES, &(), &all)?;
            txn.delete(&HEARTBEATS, &id);
            txn.announce(Topic::Processes.bytes());
            let mut claims = txn.scan(&CLAIMS, Rows::first(usize::MAX)).await?;
            claims.retain(|(_, holder)| all.iter().all(|process| process.id != holder.process));
            txn.foresee(&CLAIMS, claims.iter().map(|(work, _)| *work));
            for (work, holder) in claims {
                remove_claim(&mut txn, holder.fence(work)).await?;
            }
            if txn.commit().await? {
                return Ok(true);
            }
        }
    }
}

/// What the Card should say of the link. The addresses of stopped processes stay until a new one needs a version.
pub(crate) async fn addresses_to_name(
    core: &Core,
    txn: &mut Transaction<'_>,
    own: &LinkAddress,
    named: Option<LinkAddress>,
) -> Result<LinkAddress, Error> {
    if !core.ports.store.is_shared() {
        return Ok(own.clone());
    }
    let (all, mut addresses) = (txn.get(&PROCESSES, &()).await?.unwrap_or_default(), Vec::new());
    for address in all.iter().rev().take(MAX_PROCESSES_NAMED).flat_map(|process| &process.addresses) {
        if !addresses.contains(address) {
            addresses.push(address.clone());
        }
    }
    let will_do = |named: &LinkAddress| {
        named.peer_id == own.peer_id
            && named.addresses.is_empty() == own.addresses.is_empty()
            && own.addresses.iter().all(|address| named.addresses.contains(address))
    };
    Ok(named.filter(will_do).unwrap_or_else(|| LinkAddress::new(own.peer_id.clone(), addresses)))
}
