//! Choosing neighbours: a few from each list, at random.

use std::sync::Arc;
use std::time::Duration;

use aep_protocol::{ActorId, Code, DAY, HOUR, MINUTE, Problem};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Gossip;
use crate::backoff::{Backoff, jittered};
use crate::channel::Failure;
use crate::{Federation, STORE_RETRY};

/// The neighbours that are chosen from one list.
pub(super) const SEATS: usize = 4;
/// This many of them wait for a neighbour that has gone silent, which joins the sides of a partition again.
const FAITHFUL_SEATS: usize = 2;
const FAITHFUL_FOR: Duration = HOUR;
const FAITHFUL_RETRY: Duration = Duration::from_secs(20);
/// The other seats change hands after about this, which mends whatever else has split the overlay.
const TERM: Duration = Duration::from_hours(4);

/// A candidate that no other seat takes, until this is dropped.
struct Choice(Arc<Gossip>, ActorId);

impl Federation {
    pub(super) async fn fill_seat(self, publisher: ActorId, seat: usize) {
        let (mut backoff, dice) = (Backoff::up_to(5 * MINUTE), || self.gateway.ports().random.number());
        let lists = self.gateway.watch_peers();
        let about = |span| jittered(span, dice());
        loop {
            let choice = self.choose(publisher).await;
            let (began, mut last_seen) = (Instant::now(), None);
            loop {
                let term = if seat < FAITHFUL_SEATS { Duration::MAX } else { about(TERM) };
                match self.sit_with(choice.1, term).await {
                    Ok(()) => last_seen = Some(Instant::now()),
                    Err(Failure::Silent(_)) => {}
                    Err(Failure::Refused(problem)) if problem.code == Code::RateLimited => {
                        self.gossip.overlay.lock().wait_for_turn(choice.1, dice(), Instant::now());
                        backoff.reset();
                        break;
                    }
                    Err(_) => break,
                }
                // A keeper does the waiting for a Gateway on the operator's own list.
                if !self.is_guest(choice.1).await
                    || seat >= FAITHFUL_SEATS
                    || last_seen.is_none_or(|at| at.elapsed() > FAITHFUL_FOR)
                {
                    break;
                }
                sleep(about(FAITHFUL_RETRY)).await;
            }
            drop(choice);
            if last_seen.is_some_and(|at| at > began + MINUTE / 2) {
                backoff.reset();
            }
            // Those who refused may have had a list without this Gateway.
            if timeout_at(backoff.fail(Instant::now(), dice()), lists.changed()).await.is_ok() {
                backoff.reset();
            }
        }
    }

    /// Waits until the list has a Gateway that could become a neighbour.
    async fn choose(&self, publisher: ActorId) -> Choice {
        loop {
            let stirred = self.gossip.stirred.notified();
            let Ok(roll) = self.gateway.roll().await else {
                sleep(STORE_RETRY).await;
                continue;
            };
            let mut candidates = roll.members(publisher);
            candidates.retain(|id| {
                !roll.is_peer(*id) || self.peer_in_use(*id).is_some_and(|peer| self.session(&peer).is_some())
            });
            let (dice, now) = (self.gateway.ports().random.number(), Instant::now());
            if let Some(id) = self.gossip.overlay.lock().choose(candidates, dice, now) {
                return Choice(self.gossip.clone(), id);
            }
            let next_turn = self.gossip.overlay.lock().next_turn();
            _ = timeout_at(next_turn.unwrap_or(now + DAY), stirred).await;
        }
    }

    /// Becomes a Gateway's neighbour, and returns once that is over.
    async fn sit_with(&self, id: ActorId, term: Duration) -> Result<(), Failure> {
        let peer = self.peer(id);
        self.visit(&peer).await?;
        let tie = self.join(&peer).await?;
        _ = timeout(term, self.look_after(&tie)).await;
        tie.end();
        if tie.was_left() {
            return Err(Failure::Refused(Problem::new(
                Code::RateLimited,
                "it has given the place to another",
            )));
        }
        Ok(())
    }
}

impl Drop for Choice {
    fn drop(&mut self) {
        self.0.overlay.lock().give_up(self.1);
    }
}
