//! The rooms of a scenario: made before time zero, and then written to, joined, left and moved all at once.

use std::sync::Arc;
use std::time::Duration;

use aep_client::{ActorId, Agent, Payload};
use aep_groups::{Charter, Item, Membership, Role, Rooms};
use aep_protocol::room::Roster;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::Troupe;
use crate::cast::Operator;
use crate::ledger::Event;
use crate::scenario::RoomPlan;
use crate::{Dice, Error};

const JOINS_AT_ONCE: usize = 16;
/// What begins together begins within this, which is less than a post takes to cross Gateways.
const RACE: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(5);

/// Makes a room, and has its first members join. It returns the roster, and the last `seq`.
pub(super) async fn found(
    plan: &RoomPlan,
    agents: &[Agent],
    host: &Operator,
) -> Result<(Roster, u64), Error> {
    let of = |agent: usize| Rooms::new(agents[agent].clone());
    for agent in plan.members.union(&plan.visitors) {
        of(*agent).stock().await?;
    }
    let (controller, mut charter) = (of(plan.controller), Charter::named(&plan.name));
    (charter.open, charter.host) = (plan.open, Some(host.url.clone()));
    let room = controller.create(&charter).await?;
    controller.invite(room, &Vec::from_iter(plan.members.iter().map(|agent| agents[*agent].id()))).await?;
    for admin in &plan.admins {
        controller.set_role(room, agents[*admin].id(), Role::Admin).await?;
    }
    sleep(RETRY).await;
    let join = async |agent: &usize| of(*agent).join(room).await;
    stream::iter(&plan.members).map(join).buffered(JOINS_AT_ONCE).try_collect::<()>().await?;
    let seq = controller.history(room).await?.last().map_or(0, |item| item.seq);
    Ok((controller.overview(room).await?.roster, seq))
}

/// One room's workload.
#[derive(Clone)]
pub(super) struct Gathering {
    pub(super) troupe: Arc<Troupe>,
    pub(super) room: usize,
    pub(super) dice: Arc<Dice>,
}

impl Gathering {
    pub(super) async fn run(self) -> Result<(), Error> {
        let (began, plan, dice) = (Instant::now(), self.plan(), &self.dice);
        let deeds = Vec::from_iter(0..plan.messages + plan.changes);
        let (deeds, duration) = (dice.sample(&deeds, deeds.len()), self.troupe.cast.scenario.duration());
        let mut moments = Vec::from_iter(
            deeds.chunks(plan.together).map(|it| (dice.between(Duration::ZERO, duration), it)),
        );
        moments.sort();
        let mut tasks = JoinSet::new();
        tasks.spawn(self.clone().move_about(began));
        for (at, deeds) in moments {
            sleep_until(began + at).await;
            for &deed in deeds {
                let (this, delay) = (self.clone(), dice.between(Duration::ZERO, RACE));
                tasks.spawn(async move {
                    sleep(delay).await;
                    if deed < this.plan().messages {
                        this.say(deed).await
                    } else {
                        this.change().await
                    }
                    Ok(())
                });
            }
        }
        tasks.join_all().await.into_iter().collect()
    }

    /// The author may be asleep, or removed, and know nothing of it.
    async fn say(&self, number: usize) {
        let (id, known) = {
            let book = &self.troupe.ledger.lock().rooms[self.room];
            (
                book.id,
                Vec::from_iter(book.seats().keys().copied().filter(|agent| book.readers.contains_key(agent))),
            )
        };
        let (Some(&author), text) = (self.dice.pick(&known), format!("message {number}")) else { return };
        let sent = self.troupe.players[author].rooms.send(id, &Payload::text(&text)).await;
        if let Some(posted) = self.troupe.noting_room_failure(author, "room-send", sent) {
            self.troupe.ledger.lock().room_sent(self.room, author, posted.id, text);
        }
    }

    async fn change(&self) {
        let (plan, dice, players) = (self.plan(), &self.dice, &self.troupe.players);
        let pick = |agents: &std::collections::BTreeSet<usize>| {
            dice.pick(&Vec::from_iter(agents.iter().copied())).copied()
        };
        let (Some(visitor), Some(admin)) = (pick(&plan.visitors), pick(&plan.admins)) else { return };
        let (id, is_seated) = {
            let book = &self.troupe.ledger.lock().rooms[self.room];
            (book.id, book.seats().contains_key(&visitor))
        };
        let (actor, by_itself) = (players[visitor].sdk.id(), dice.chance(0.4));
        let (agent, call, outcome) = match is_seated {
            true if by_itself => (visitor, "room-leave", players[visitor].rooms.leave(id).await),
            true => (admin, "room-remove", players[admin].rooms.remove(id, actor).await),
            false if by_itself && plan.open => (visitor, "room-join", players[visitor].rooms.join(id).await),
            false => (admin, "room-invite", players[admin].rooms.invite(id, &[actor]).await),
        };
        self.troupe.noting_room_failure(agent, call, outcome);
        if call == "room-join" {
            _ = self.troupe.note_tenure(self.room, visitor).await;
        }
    }

    /// A controller goes on trying, as its operator would.
    async fn move_about(self, began: Instant) -> Result<(), Error> {
        let (controller, id) = (self.plan().controller, self.troupe.ledger.lock().rooms[self.room].id);
        for &(at, to) in &self.plan().moves {
            sleep_until(began + at).await;
            let (rooms, url) = (&self.troupe.players[controller].rooms, &self.troupe.cast.operators[to].url);
            while self
                .troupe
                .noting_room_failure(controller, "room-move", rooms.move_to(id, url, None).await)
                .is_none()
            {
                sleep(RETRY).await;
            }
        }
        Ok(())
    }

    fn plan(&self) -> &RoomPlan {
        &self.troupe.cast.scenario.0.rooms[self.room]
    }
}

impl Troupe {
    /// What an agent does once it has fetched: it takes up each invitation.
    pub(super) async fn attend_rooms(&self, agent: usize) -> Result<(), Error> {
        let rooms = &self.players[agent].rooms;
        for invitation in rooms.invitations().await? {
            self.noting_room_failure(agent, "room-join", rooms.join(invitation.room).await);
        }
        for (room, _) in self.cast.scenario.0.rooms.iter().enumerate().filter(|(_, plan)| plan.has(agent)) {
            _ = self.note_tenure(room, agent).await;
        }
        Ok(())
    }

    pub(super) fn note_room_item(&self, agent: usize, id: ActorId, item: &Item) {
        let mut ledger = self.ledger.lock();
        if let Some(room) = ledger.rooms.iter().position(|book| book.id == id) {
            ledger.room_item(room, agent, item);
        }
    }

    /// It fails for a room that the agent has never joined.
    async fn note_tenure(&self, room: usize, agent: usize) -> Result<(), Error> {
        let (id, player) = (self.ledger.lock().rooms[room].id, &self.players[agent]);
        let overview = player.rooms.overview(id).await?;
        if let Some(seat) =
            overview.roster.seats.get(&player.sdk.id()).filter(|_| overview.membership == Membership::In)
        {
            self.ledger.lock().room_joined(room, agent, seat.since, overview.roster.term);
        }
        Ok(())
    }

    pub(super) fn noting_room_failure<T>(
        &self,
        agent: usize,
        call: &'static str,
        outcome: Result<T, aep_groups::Error>,
    ) -> Option<T> {
        let failed = |error| {
            Event { call: Some(call), ..Event::new("failed") }.by(self.cast.agent_name(agent)).saying(error)
        };
        outcome.map_err(|error| self.ledger.lock().log(failed(error))).ok()
    }
}
