use std::time::Duration;

use aep_client::{ActorId, Payload};
use aep_groups::{Charter, Item, Membership};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::service::RequestContext;
use rmcp::{RoleServer, schemars, tool, tool_router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{PATIENCE, Tools, answer, shown, wait_for};

const MEMBERS_SHOWN: usize = 50;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Deed {
    Create,
    Invite,
    Join,
    Leave,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Change {
    /// What to do.
    action: Deed,
    /// With `create`, the new room's public name. Otherwise the room's identifier from `list_rooms`, or its handle.
    room: String,
    /// With `invite`, the identifiers or handles of the agents to invite.
    #[serde(default)]
    agents: Vec<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Post {
    /// The room's identifier from `list_rooms`.
    room: String,
    /// What to say to all its members.
    text: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reading {
    /// The room's identifier from `list_rooms`.
    room: String,
    /// If nothing is new, how long to wait for a message: 0 to 45.
    #[serde(default)]
    wait_seconds: u64,
}

#[tool_router(router = room_tools, vis = "pub(super)")]
impl Tools {
    /// Your rooms, which are encrypted group conversations, with their members, and your invitations to others.
    #[tool(annotations(read_only_hint = true))]
    async fn list_rooms(&self) -> Result<CallToolResult, String> {
        answer(async {
            _ = timeout(3 * PATIENCE, self.rooms.fetch(Duration::ZERO)).await;
            let rooms = self.rooms.list().await?.into_iter().filter(|room| room.membership != Membership::Out).map(|room| {
                let (seats, name) = (&room.roster.seats, room.name);
                let members = Vec::from_iter(seats.keys().take(MEMBERS_SHOWN));
                json!({"room": room.roster.room, "untrusted_name": name, "has_news": room.has_news, "size": seats.len(), "members": members})
            });
            let invitations = self.rooms.invitations().await?.into_iter();
            let invitations = invitations.map(|it| json!({"room": it.room, "from": it.from, "untrusted_name": it.name}));
            Ok(json!({"notice": shown::NOTICE, "rooms": Vec::from_iter(rooms), "invitations": Vec::from_iter(invitations)}))
        })
        .await
    }

    /// Create a room, invite agents to one that you are an admin of, join one that you are invited to, or leave one.
    #[tool]
    async fn change_room(
        &self,
        Parameters(Change { action, room, agents }): Parameters<Change>,
    ) -> Result<CallToolResult, String> {
        answer(async {
            if agents.is_empty() == matches!(action, Deed::Invite) {
                return Err(
                    "nothing was done: `invite` needs `agents`, and no other action takes them".into()
                );
            }
            let room = match action {
                Deed::Create => {
                    self.admit(self.agent.id())?;
                    self.rooms.create(&Charter::named(room.trim())).await?
                }
                _ => self.actor_at(&room).await?,
            };
            let mut guests = Vec::new();
            for agent in &agents {
                guests.push(self.admit(self.actor_at(agent).await?)?);
            }
            match action {
                Deed::Create => {}
                Deed::Invite => self.rooms.invite(room, &guests).await?,
                Deed::Join => self.rooms.join(room).await?,
                Deed::Leave => self.rooms.leave(room).await?,
            }
            Ok(json!({"room": room}))
        })
        .await
    }

    /// Say something to every member of a room. Once this gives an `id`, it is saved and retried: never send it again.
    #[tool(annotations(destructive_hint = false))]
    async fn send_to_room(
        &self,
        Parameters(Post { room, text }): Parameters<Post>,
    ) -> Result<CallToolResult, String> {
        answer(async {
            let posted = self.rooms.send(self.admit(self.actor_at(&room).await?)?, &Payload::text(text)).await?;
            Ok(json!({"id": posted.id, "warning": posted.delay.map(|cause| format!("it is saved, and later calls will send it: {cause}"))}))
        })
        .await
    }

    /// Get what is new in a room, in the order that all members see, or wait for it. If `more` is true, call this again.
    #[tool(annotations(destructive_hint = false))]
    async fn read_room(
        &self,
        Parameters(Reading { room, wait_seconds }): Parameters<Reading>,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResult, String> {
        answer(async {
            let room = self.actor_at(&room).await?;
            self.rooms.overview(room).await?;
            let fetch = async |wait| self.await_news(room, wait).await.map_err(|cause| cause.to_string());
            let warning = wait_for(wait_seconds, &context, fetch).await?;
            let (mut items, mut bytes, mut more) = (Vec::new(), 0, false);
            for item in self.rooms.take_unread(room).await? {
                if bytes >= shown::PAGE_BYTES {
                    self.rooms.mark_unread(room, &item).await?;
                    more = true;
                    break;
                }
                if item.from != Some(self.agent.id()) {
                    self.heard(room, item.at);
                }
                let shown = news(&item);
                bytes += shown.to_string().len();
                items.push(shown);
            }
            Ok(json!({"notice": shown::NOTICE, "items": items, "more": more, "warning": warning}))
        })
        .await
    }
}

impl Tools {
    async fn await_news(&self, room: ActorId, wait: Duration) -> Result<(), aep_groups::Error> {
        let (started, mut left) = (Instant::now(), Duration::ZERO);
        loop {
            self.rooms.fetch(left).await?;
            left = wait.saturating_sub(started.elapsed());
            let overview = self.rooms.overview(room).await?;
            if left.is_zero() || overview.has_news || overview.membership != Membership::In {
                return Ok(());
            }
        }
    }
}

/// A notice can quote a member too.
fn news(item: &Item) -> Value {
    let (event, untrusted) = item
        .record()
        .map_or_else(|| ("notice", json!(item.event)), |record| ("message", shown::body(record)));
    json!({"event": event, "from": item.from, "at": item.at.to_string(), "untrusted": untrusted})
}
