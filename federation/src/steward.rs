//! Which of a Gateway's processes deals with each peer.
//!
//! One claim covers a peer's session and its queue. A peer may dial any process, so the claim follows the session:
//! whoever gets one takes the claim, and whoever loses the claim hangs up.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use aep_gateway::{Claim, Errand, Error, Gateway, Work};
use aep_ports::Bytes;
use aep_protocol::{ActorId, json};
use futures::StreamExt;
use futures::future::join;
use futures::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::channel::{Failure, TIMEOUT, within};
use crate::peer::{Peer, State};
use crate::{Federation, PeerStatus, STORE_RETRY};

const ERRANDS_AT_ONCE: usize = 16;
const TRY_URL_EVERY: Duration = Duration::from_mins(10);
const REPORT_EVERY: Duration = Duration::from_secs(1);

/// What the process that deals with a peer tells the others.
#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) status: PeerStatus,
    answers_at_url: bool,
}

/// A task's need for a peer's claim, until this is dropped.
struct Need(Arc<Peer>);

impl Federation {
    /// Runs `task` whenever this process holds the peer's claim. It ends when the task does.
    pub(crate) async fn on_duty<F: Future<Output = ()>>(self, peer: Arc<Peer>, task: impl Fn(Self) -> F) {
        if !self.gateway.is_shared() {
            return task(self).await;
        }
        peer.change(|state| state.needs += 1);
        let _need = Need(peer.clone());
        self.appoint_steward(&peer);
        loop {
            peer.wait_for(|state| state.claim.is_some()).await;
            let Some(claim) = peer.read(|state| state.claim.clone()) else { continue };
            let is_over = |state: &State| !state.claim.as_ref().is_some_and(|held| Arc::ptr_eq(held, &claim));
            tokio::select! {
                biased;
                () = peer.wait_for(is_over) => {}
                () = task(Self { gateway: claim.gateway().clone(), ..self.clone() }) => return,
            }
        }
    }

    /// Whether what this process remembers of a peer is how things stand.
    pub(crate) fn deals_with(&self, state: &State) -> bool {
        state.claim.is_some() || !self.gateway.is_shared()
    }

    pub(crate) fn appoint_steward(&self, peer: &Arc<Peer>) {
        if self.gateway.is_shared() && !peer.change(|state| std::mem::replace(&mut state.has_steward, true)) {
            _ = self.new_stewards.send(peer.clone());
        }
    }

    /// A peer is in `appointed` at most once.
    pub(crate) async fn run_stewards(self, mut appointed: mpsc::UnboundedReceiver<Arc<Peer>>) {
        let mut stewards = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                Some(ended) = stewards.join_next() => if ended.is_err() {
                    return;
                },
                Some(peer) = appointed.recv() => drop(stewards.spawn(self.clone().steward(peer))),
            }
        }
    }

    async fn steward(self, peer: Arc<Peer>) {
        let is_idle = |state: &State| state.needs == 0 && state.session.is_none();
        loop {
            tokio::select! {
                biased;
                () = peer.wait_for(is_idle) => {}
                () = self.hold_peer(&peer) => {}
            }
            peer.change(|state| state.claim = None);
            self.gateway.release(Work::Peer(peer.id)).await;
            if peer.change(|state| {
                state.has_steward = !is_idle(state);
                !state.has_steward
            }) {
                return;
            }
        }
    }

    /// It never ends.
    async fn hold_peer(&self, peer: &Peer) {
        let work = Work::Peer(peer.id);
        loop {
            let claim = tokio::select! {
                biased;
                () = peer.wait_for(|state| state.session.is_some()) => match self.session(peer) {
                    Some(_) => self.gateway.seize(work).await,
                    None => {
                        peer.change(|state| state.session = None);
                        continue;
                    }
                },
                claim = self.gateway.claim(work) => claim,
            };
            let claim = Arc::new(claim);
            peer.change(|state| {
                state.claim = Some(claim.clone());
                state.dialling.reset();
                state.delivery.reset();
            });
            tokio::select! {
                biased;
                () = claim.lost() => {}
                () = self.run_errands(peer, &claim) => {}
                () = self.report_on(peer, &claim) => {}
            }
            let session = peer.change(|state| {
                (state.claim, state.first_dial) = (None, false);
                state.session.take()
            });
            session.iter().for_each(|peer_id| self.link.disconnect(peer_id));
        }
    }

    async fn report_on(&self, peer: &Peer, claim: &Claim) {
        let (answers_at_url, mut last) = (AtomicBool::new(false), String::new());
        let trying = async {
            loop {
                peer.wait_for(|state| state.session.is_some()).await;
                let tried = async { self.fetch_card(peer.id, &self.url_of(peer.id).await?).await };
                answers_at_url.store(tried.await.is_ok(), Relaxed);
                sleep(TRY_URL_EVERY).await;
            }
        };
        let reporting = async {
            loop {
                let (session, mut status) =
                    (peer.read(|state| state.session.clone()), PeerStatus::new(peer.id, None, 0));
                self.describe_session(peer, &mut status);
                let report = json::encode(&Report { status, answers_at_url: answers_at_url.load(Relaxed) });
                if report != last && claim.report(report.clone()).await.is_ok() {
                    last = report;
                }
                peer.until(REPORT_EVERY, |state| state.session != session).await;
            }
        };
        join(trying, reporting).await;
    }

    async fn run_errands(&self, peer: &Peer, claim: &Claim) {
        let (gateway, left) = (claim.gateway(), self.gateway.watch_errands(peer.id));
        let (mut runs, mut under_way) = (FuturesUnordered::new(), BTreeSet::new());
        let run = async |id, errand| {
            let answer =
                self.run_errand(peer, errand).await.map(Vec::from).map_err(|cause| cause.to_string());
            if gateway.answer_errand(id, answer).await.is_err() {
                sleep(STORE_RETRY).await;
            }
            id
        };
        loop {
            let Ok(mut errands) = gateway.errands(peer.id, ERRANDS_AT_ONCE).await else {
                sleep(STORE_RETRY).await;
                continue;
            };
            errands.retain(|(id, _)| under_way.len() < ERRANDS_AT_ONCE && under_way.insert(*id));
            runs.extend(errands.into_iter().map(|(id, errand)| run(id, errand)));
            tokio::select! {
                biased;
                Some(id) = runs.next() => {
                    under_way.remove(&id);
                }
                () = left.changed() => {}
            }
        }
    }

    async fn run_errand(&self, peer: &Peer, errand: Errand) -> Result<Bytes, Failure> {
        let Errand::Request(frame) = errand else {
            peer.retry();
            return Ok(Bytes::new());
        };
        let peer_id = self.session(peer).ok_or_else(|| Failure::Silent("there is no session".into()))?;
        within(TIMEOUT, async { Ok(self.link.request(&peer_id, frame.into()).await?) }).await
    }

    /// Has the process with the session send a frame.
    pub(crate) async fn send_by_errand(&self, peer: ActorId, frame: Bytes) -> Result<Bytes, Failure> {
        let id = self.gateway.leave_errand(peer, Errand::Request(frame.into())).await?;
        self.gateway.errand_answer(id).await?.map(Bytes::from).map_err(Failure::Silent)
    }

    /// Whether another process's session is the only known way to the peer. HTTP would spare the store.
    pub(crate) async fn needs_errands(&self, peer: &Peer) -> bool {
        !peer.read(|state| self.deals_with(state))
            && Report::about(&self.gateway, &[peer.id]).await.is_ok_and(|all| {
                all.iter().flatten().any(|told| told.status.connected && !told.answers_at_url)
            })
    }
}

impl Report {
    pub(crate) async fn about(gateway: &Gateway, peers: &[ActorId]) -> Result<Vec<Option<Self>>, Error> {
        Ok(gateway.reports(peers).await?.into_iter().map(|text| serde_json::from_str(&text?).ok()).collect())
    }
}

impl Drop for Need {
    fn drop(&mut self) {
        self.0.change(|state| state.needs -= 1);
    }
}
