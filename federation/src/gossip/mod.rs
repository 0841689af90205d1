//! Spreading items over an overlay of bounded degree.
//!
//! Neighbours announce headlines to each other, and fetch only the items that they lack, each from one of
//! them. Nothing is queued for a neighbour: a tie is a place in the store's order of arrival. What a Gateway
//! missed while it was away, a reconciliation finds.

mod overlay;
mod pull;
mod reconcile;
mod seats;
mod tie;

use std::collections::BTreeMap;
use std::sync::Arc;

use aep_protocol::ActorId;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use self::overlay::Overlay;
use self::pull::Claims;
use self::reconcile::Catalogue;
use self::seats::SEATS;
use self::tie::Tie;
use crate::{Federation, STORE_RETRY};

/// More than the overlay can hold at once.
const MAX_NEW_TIES: usize = 128;

pub(crate) struct Gossip {
    overlay: Mutex<Overlay<Arc<Tie>>>,
    new_ties: mpsc::Sender<Arc<Tie>>,
    /// There may be someone new to choose.
    stirred: Notify,
    claims: Claims,
    catalogue: tokio::sync::Mutex<Option<Arc<Catalogue>>>,
}

/// The ties that have no task yet.
pub(crate) struct NewTies(mpsc::Receiver<Arc<Tie>>);

impl Gossip {
    pub(crate) fn new() -> (Arc<Self>, NewTies) {
        let ((new_ties, ties), (overlay, stirred, claims, catalogue)) =
            (mpsc::channel(MAX_NEW_TIES), Default::default());
        (Arc::new(Self { overlay, new_ties, stirred, claims, catalogue }), NewTies(ties))
    }

    pub(crate) fn neighbours(&self) -> Vec<ActorId> {
        self.overlay.lock().neighbours()
    }

    pub(crate) fn stir(&self) {
        self.stirred.notify_waiters();
    }
}

impl Federation {
    /// Runs a task for each tie, and one for each seat of each list.
    pub(crate) async fn run_gossip(self, NewTies(mut ties): NewTies) {
        let (lists, mut tasks) = (self.gateway.watch_peers(), JoinSet::new());
        let mut seats = BTreeMap::<ActorId, [AbortHandle; SEATS]>::new();
        loop {
            let Ok(roll) = self.gateway.roll().await else {
                sleep(STORE_RETRY).await;
                continue;
            };
            let publishers: Vec<_> = roll.publishers().chain([self.gateway.id()]).collect();
            let unfollowed = seats.extract_if(.., |publisher, _| !publishers.contains(publisher));
            unfollowed.flat_map(|(_, tasks)| tasks).for_each(|task| task.abort());
            for publisher in publishers {
                let fill =
                    || std::array::from_fn(|seat| tasks.spawn(self.clone().fill_seat(publisher, seat)));
                seats.entry(publisher).or_insert_with(fill);
            }
            loop {
                tokio::select! {
                    biased;
                    Some(tie) = ties.recv() => drop(tasks.spawn(self.clone().serve_tie(tie))),
                    Some(_) = tasks.join_next() => {}
                    () = lists.changed() => break,
                }
            }
        }
    }
}
