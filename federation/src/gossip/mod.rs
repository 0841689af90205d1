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
use tokio::task::JoinSet;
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
    /// Runs a task for each tie, and one for each seat of the own list, which goes to a peer with a session here.
    pub(crate) async fn run_gossip(self, NewTies(mut ties): NewTies) {
        let mut tasks = JoinSet::new();
        (0..SEATS).for_each(|seat| drop(tasks.spawn(self.clone().fill_seat(self.gateway.id(), seat))));
        while let Some(tie) = ties.recv().await {
            while tasks.try_join_next().is_some() {}
            tasks.spawn(self.clone().serve_tie(tie));
        }
    }

    /// Runs a task for each seat of each followed list.
    pub(crate) async fn fill_followed_seats(self) {
        let (lists, mut seats) = (self.gateway.watch_peers(), BTreeMap::<ActorId, JoinSet<()>>::new());
        loop {
            let Ok(roll) = self.gateway.roll().await else {
                sleep(STORE_RETRY).await;
                continue;
            };
            let publishers = Vec::from_iter(roll.publishers());
            seats.retain(|publisher, _| publishers.contains(publisher));
            for publisher in publishers {
                let fill = || (0..SEATS).map(|seat| self.clone().fill_seat(publisher, seat)).collect();
                seats.entry(publisher).or_insert_with(fill);
            }
            lists.changed().await;
        }
    }
}
