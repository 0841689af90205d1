//! What each agent does with its SDK, as a simple application would.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use aep_client::Enrolment;
use aep_protocol::api::MAX_BATCH;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::stage::Player;
use super::{Stage, Troupe, Workload};
use crate::ledger::Event;
use crate::scenario::AgentPlan;
use crate::world::Network;
use crate::{Dice, Error};

pub(super) type Workloads = Arc<[(Arc<dyn Workload>, Stage)]>;

#[derive(Clone)]
pub(super) struct Life {
    pub(super) troupe: Arc<Troupe>,
    pub(super) workloads: Workloads,
    pub(super) network: Network,
    pub(super) agent: usize,
}

impl Life {
    pub(super) fn start(self, dice: impl Fn(&str) -> Dice, tasks: &mut JoinSet<Result<(), Error>>) {
        if self.plan().rotates_every.is_some() || self.plan().moves.is_some() {
            tasks.spawn(self.clone().change_card(dice("card")));
        }
        if let Some(mean) = self.plan().checks_every {
            tasks.spawn(self.clone().check_others(mean, dice("checks")));
        }
        tasks.spawn(self.clone().run_program(dice("sleep"), dice("endpoint"), dice("crashes")));
        tasks.spawn(self.write());
    }

    /// It wakes to send, and goes back to sleep without reading.
    async fn write(self) -> Result<(), Error> {
        let (player, mut introduced) = (self.player(), BTreeSet::new());
        loop {
            let batch = {
                let mut to_send = player.to_send.lock();
                let count = to_send.len().min(MAX_BATCH);
                Vec::from_iter(to_send.drain(..count))
            };
            if batch.is_empty() {
                player.has_mail_to_send.notified().await;
                continue;
            }
            for (number, to, outgoing) in batch {
                if !introduced.contains(&to) && self.introduce(to).await {
                    introduced.insert(to);
                }
                let _signing = player.signing.lock().await;
                let id = player.sdk.enqueue(outgoing).await?;
                self.troupe.ledger.lock().signed(number, id);
            }
            tokio::select! {
                biased;
                () = player.has_crashed.notified() => {}
                flushed = Box::pin(player.sdk.flush()) => drop(self.noting_failure("flush", flushed)),
            }
        }
    }

    /// Names the recipient's Gateway to the SDK, as `aep send --via` does, if the home does not list that one.
    async fn introduce(&self, to: usize) -> bool {
        let (operators, recipient) = (&self.troupe.cast.operators, &self.troupe.players[to]);
        // One at a time, since an agent may write to itself.
        let [home, theirs] = [self.player(), recipient].map(|player| *player.home.lock());
        if home == theirs || self.troupe.cast.lists(home, theirs) {
            return false;
        }
        let found = self.player().sdk.introduce(recipient.sdk.id(), &operators[theirs].url).await;
        self.noting_failure("introduce", found).is_some()
    }

    async fn change_card(self, dice: Dice) -> Result<(), Error> {
        let (plan, cast, player) = (self.plan(), &self.troupe.cast, self.player());
        let wait = |mean: Option<Duration>| mean.map_or(Duration::MAX, |mean| dice.wait(mean));
        loop {
            let (rotation, next_move) =
                (wait(plan.rotates_every), wait(plan.moves.as_ref().map(|(every, _)| *every)));
            let elapsed = self.troupe.ledger.lock().elapsed();
            if rotation.min(next_move) >= cast.scenario.duration().saturating_sub(elapsed) {
                return Ok(());
            }
            sleep(rotation.min(next_move)).await;
            let (home, destinations) = (*player.home.lock(), plan.moves.iter().flat_map(|(_, to)| to.iter()));
            if rotation <= next_move {
                self.troupe.ledger.lock().rotating(self.agent);
                if self.noting_failure("rotate", player.sdk.rotate().await).is_some() {
                    let version = player.sdk.history().await?.head()?.version();
                    self.troupe.ledger.lock().discovery.published.insert(self.agent, version);
                }
            } else if let Some(&&to) = dice.pick(&Vec::from_iter(destinations.filter(|to| **to != home))) {
                self.troupe.ledger.lock().moving(self.agent, to);
                self.noting_failure(
                    "move",
                    player.sdk.move_to(&Enrolment::at(cast.operators[to].url.clone())).await,
                );
                if player
                    .sdk
                    .history()
                    .await?
                    .home()
                    .is_some_and(|named| named.gateway == cast.operators[to].id)
                {
                    *player.home.lock() = to;
                }
            }
        }
    }

    /// Looks up others' Cards with `fresh=true`, as before a deal.
    async fn check_others(self, mean: Duration, dice: Dice) -> Result<(), Error> {
        let (cast, ledger) = (&self.troupe.cast, &self.troupe.ledger);
        let others = Vec::from_iter((0..cast.agents.len()).filter(|other| *other != self.agent));
        loop {
            sleep(dice.wait(mean)).await;
            let is_running = ledger.lock().elapsed() < cast.scenario.duration();
            let Some(&other) = dice.pick(&others).filter(|_| is_running) else { return Ok(()) };
            let published = ledger.lock().discovery.published.get(&other).copied().unwrap_or(0);
            let checked = self.player().sdk.cross_check(cast.agents[other]).await;
            if let Some((history, difference)) = self.noting_failure("check", checked) {
                let is_stale = history.head().is_ok_and(|head| head.version() < published);
                ledger.lock().checked((self.agent, other), difference.is_some(), is_stale);
            }
        }
    }

    pub(super) fn noting_failure<T>(
        &self,
        call: &'static str,
        outcome: Result<T, impl std::fmt::Display>,
    ) -> Option<T> {
        let failed = |error| {
            Event { call: Some(call), ..Event::new("failed") }
                .by(self.troupe.cast.agent_name(self.agent))
                .saying(error)
        };
        outcome.map_err(|error| self.troupe.ledger.lock().log(failed(error))).ok()
    }

    pub(super) fn player(&self) -> &Player {
        &self.troupe.players[self.agent]
    }

    pub(super) fn plan(&self) -> &AgentPlan {
        &self.troupe.cast.scenario.0.agents[self.agent]
    }
}
