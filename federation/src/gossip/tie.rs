//! Being one Gateway's neighbour.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aep_gateway::Error;
use aep_protocol::api::Done;
use aep_protocol::{ActorId, Code, DAY, MINUTE, Problem};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::overlay::Room;
use crate::Federation;
use crate::channel::Failure;
use crate::frame::{Call, MAX_ITEMS};
use crate::peer::Peer;

const RECONCILE_EVERY: Duration = Duration::from_mins(30);
/// After a change of the lists, for the changes that come with it.
const SETTLE: Duration = Duration::from_secs(1);
const FAREWELL: Duration = Duration::from_secs(2);

pub(super) struct Tie {
    pub(super) peer: Arc<Peer>,
    /// The last item from before the tie. Those after it are announced, and the others reconciled.
    began_after: u64,
    /// The origins that one side does not list, as far as that has shown.
    pub(super) skip: Mutex<BTreeSet<ActorId>>,
    /// Held during a reconciliation.
    pub(super) reconciling: Semaphore,
    /// Whether the other side ended it, and so need not be told.
    was_left: AtomicBool,
    /// It has no permits, and is closed when the tie ends.
    over: Semaphore,
}

impl Tie {
    pub(super) fn end(&self) {
        self.over.close();
    }

    pub(super) fn was_left(&self) -> bool {
        self.was_left.load(Ordering::Relaxed)
    }

    async fn ended(&self) {
        _ = self.over.acquire().await;
    }
}

impl Federation {
    pub(super) async fn join(&self, peer: &Arc<Peer>) -> Result<Arc<Tie>, Failure> {
        let Done { .. } = self.call(peer, &Call::Join).await?;
        Ok(self.tie_with(peer).await?)
    }

    pub(crate) async fn answer_join(&self, peer: &Arc<Peer>) -> Result<Done, Error> {
        self.tie_with(peer).await.map(|_| Done::default())
    }

    pub(crate) fn answer_leave(&self, peer: &Peer) -> Done {
        if let Some(tie) = self.gossip.overlay.lock().remove(peer.id) {
            tie.was_left.store(true, Ordering::Relaxed);
            tie.end();
        }
        Done::default()
    }

    async fn tie_with(&self, peer: &Arc<Peer>) -> Result<Arc<Tie>, Error> {
        let (began_after, now) = (self.gateway.last_item().await?, Instant::now());
        let full = || {
            Problem::new(Code::RateLimited, "this Gateway has all the neighbours that it takes")
                .retry_after(MINUTE)
        };
        let mut overlay = self.gossip.overlay.lock();
        if let Some(tie) = overlay.get(peer.id).filter(|tie| !tie.over.is_closed()) {
            return Ok(tie.clone());
        }
        let replaced = match overlay.room_for(peer.id, now) {
            Room::Free => None,
            Room::InPlaceOf(oldest) => Some(oldest),
            Room::None => return Err(full().into()),
        };
        let (skip, reconciling, over) = (Mutex::default(), Semaphore::new(1), Semaphore::new(0));
        let tie = Arc::new(Tie {
            peer: peer.clone(),
            began_after,
            skip,
            reconciling,
            was_left: false.into(),
            over,
        });
        self.gossip.new_ties.try_send(tie.clone()).map_err(|_| full())?;
        replaced.and_then(|oldest| overlay.remove(oldest)).inspect(|tie| tie.end());
        overlay.insert(peer.id, tie.clone(), now);
        Ok(tie)
    }

    /// What both sides do. Any failure ends the tie, since the next one starts with a reconciliation.
    pub(super) async fn serve_tie(self, tie: Arc<Tie>) {
        let peer = &tie.peer;
        let lost = async {
            while self.session(peer).is_some() {
                peer.until(DAY, |state| state.session.is_none()).await;
            }
        };
        let outcome = tokio::select! {
            biased;
            () = tie.ended() => Ok(()),
            () = lost => Ok(()),
            failed = self.pass_news(&tie) => failed,
            failed = self.follow_lists(&tie) => failed,
        };
        tracing::debug!(gateway = %peer.id, ?outcome, "no longer a neighbour");
        tie.end();
        let is_replaced = {
            let mut overlay = self.gossip.overlay.lock();
            let is_replaced = overlay.get(peer.id).is_some_and(|current| !Arc::ptr_eq(current, &tie));
            if !is_replaced {
                overlay.remove(peer.id);
            }
            is_replaced
        };
        if !is_replaced && !tie.was_left() {
            _ = timeout(FAREWELL, self.call::<Done>(peer, &Call::Leave)).await;
        }
        self.gossip.stir();
    }

    /// What the side that chose does, until the tie is over.
    pub(super) async fn look_after(&self, tie: &Arc<Tie>) {
        let reconciling = async {
            while self.reconcile(tie).await.is_ok() {
                sleep(RECONCILE_EVERY).await;
                // In case the other side has ended it, and its `leave` was lost.
                if self.call::<Done>(&tie.peer, &Call::Join).await.is_err() {
                    break;
                }
            }
        };
        tokio::select! {
            biased;
            () = tie.ended() => {}
            () = reconciling => {}
        }
    }

    async fn pass_news(&self, tie: &Tie) -> Result<(), Failure> {
        let (watch, mut after) = (self.gateway.watch_news(), tie.began_after);
        loop {
            let news = self.gateway.news(after, MAX_ITEMS).await?;
            match news.last() {
                Some((last, _)) => after = *last,
                None => watch.changed().await,
            }
            self.announce(tie, news.into_iter().map(|(_, headline)| headline).collect()).await?;
        }
    }

    /// A Gateway that is newly listed may have items that were passed over.
    async fn follow_lists(&self, tie: &Tie) -> Result<(), Failure> {
        let watch = self.gateway.watch_peers();
        loop {
            watch.changed().await;
            sleep(SETTLE).await;
            tie.skip.lock().clear();
            self.reconcile(tie).await?;
        }
    }
}
