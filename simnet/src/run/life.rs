//! What each agent does with its SDK, as a simple application would.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use aep_client::{Enrolment, Message};
use aep_protocol::api::MAX_BATCH;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::stage::Player;
use super::{Member, Stage, Troupe, Workload};
use crate::ledger::Event;
use crate::scenario::AgentPlan;
use crate::world::Network;
use crate::{Dice, Error};

const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// After a failure, an agent that is online tries again within this.
const RETRY: Duration = Duration::from_secs(5);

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
        match self.plan().endpoint {
            Some(plan) => tasks.spawn(self.clone().listen(plan, dice("endpoint"))),
            None => tasks.spawn(self.clone().read(dice("sleep"))),
        };
        tasks.spawn(self.write());
    }

    async fn read(self, dice: Dice) -> Result<(), Error> {
        let wakes_every = self.plan().wakes_every;
        sleep(dice.between(Duration::ZERO, wakes_every.unwrap_or_default())).await;
        loop {
            let messages = self.receive(wakes_every.map_or(LONGEST_WAIT, |_| Duration::ZERO)).await?;
            self.hand_over(messages.as_deref().unwrap_or_default()).await?;
            match (wakes_every, messages) {
                (Some(mean), _) => sleep(dice.between(mean / 2, mean * 3 / 2)).await,
                (None, None) => sleep(dice.between(RETRY / 5, RETRY)).await,
                (None, Some(_)) => {}
            }
        }
    }

    /// `None` if the home did not answer.
    async fn receive(&self, wait: Duration) -> Result<Option<Vec<Message>>, Error> {
        let (player, rooms) = (self.player(), &self.troupe.cast.scenario.0.rooms);
        let has_deals = self.troupe.cast.scenario.0.deals.iter().any(|deal| deal.has(self.agent));
        let has_rooms = rooms.iter().any(|room| room.has(self.agent));
        if !has_rooms && !has_deals {
            return Ok(self.noting_failure("receive", player.sdk.receive(wait).await));
        }
        let fetched = match has_rooms {
            true => self.troupe.noting_room_failure(
                self.agent,
                "receive",
                Box::pin(player.rooms.fetch(wait)).await,
            ),
            false => self.noting_failure("receive", Box::pin(player.sdk.hooks().fetch_waiting(wait)).await),
        };
        if has_rooms {
            Box::pin(self.troupe.attend_rooms(self.agent)).await?;
        }
        if has_deals {
            Box::pin(self.troupe.attend_deals(self.agent)).await?;
        }
        let messages = player.sdk.take_unread().await?;
        Ok((fetched.is_some() || !messages.is_empty()).then_some(messages))
    }

    pub(super) async fn hand_over(&self, messages: &[Message]) -> Result<(), Error> {
        for message in messages {
            let workload = self.troupe.ledger.lock().handed_over(self.agent, message);
            if let Some((workload, stage)) = workload.map(|number| &self.workloads[number]) {
                workload.received(stage, Member(self.agent), message).await?;
            }
        }
        Ok(())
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
            self.noting_failure("flush", Box::pin(player.sdk.flush()).await);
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

    fn noting_failure<T>(&self, call: &'static str, outcome: Result<T, aep_client::Error>) -> Option<T> {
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

    fn plan(&self) -> &AgentPlan {
        &self.troupe.cast.scenario.0.agents[self.agent]
    }
}
