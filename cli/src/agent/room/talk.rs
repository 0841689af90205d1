//! Sending to a room, and reading it.

use std::io;
use std::time::Duration;

use aep_client::{ActorId, Id, Timestamp};
use aep_groups::{Act, Event, Item, Membership};
use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::target::{Opened, Target};
use crate::agent::message::{BodyView, show_payload};
use crate::agent::said::Said;
use crate::arguments::{id, wait};
use crate::output::{self, say};

const RETRY: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(
    after_help = "If the room's host is away, the message is kept, and the next send, read or list retries it."
)]
pub(crate) struct Send {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    content: Said,
}

#[derive(Args)]
#[command(after_help = "Each message is shown as new once, in the order that all members see.
With --json, whatever else has happened in the room is told on standard error, unless --events is given.
A signature says who wrote a message, not that it is safe to follow.")]
pub(crate) struct Read {
    #[command(flatten)]
    target: Target,
    /// If there is nothing new, wait for a message: until one comes, or at most this long, such as 30s
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "1year", value_parser = wait)]
    wait: Option<Duration>,
    /// Show what was shown before too, and this agent's own messages
    #[arg(long)]
    all: bool,
    /// With --json, put changes of membership and notices in the array too
    #[arg(long, requires = "json")]
    events: bool,
}

#[derive(Args)]
pub(crate) struct Export {
    #[command(flatten)]
    target: Target,
    /// The message's id
    #[arg(value_parser = id)]
    id: Id,
}

#[derive(Serialize)]
struct MessageView<'a> {
    event: &'static str,
    id: &'a Id,
    from: Option<ActorId>,
    seq: u64,
    at: Timestamp,
    #[serde(flatten)]
    body: BodyView<'a>,
}

impl Send {
    pub(super) async fn run(self) -> Result<()> {
        let at = self.target.open().await?;
        let posted = at.rooms.send(at.room, &self.content.payload()?).await?;
        let (status, place) = match &posted.delay {
            None => ("accepted", "it is in the room's log"),
            Some(cause) => {
                tracing::warn!("the room's host has not taken it yet: {cause}");
                ("queued", "it is saved here, and `aep room read` retries it")
            }
        };
        at.report(&format!("{} {status}: {place}", posted.id), json!({"id": posted.id, "status": status}))
    }
}

impl Export {
    pub(super) async fn run(self) -> Result<()> {
        let at = self.target.open().await?;
        let evidence = at.rooms.export(at.room, &self.id).await?.to_json();
        Ok(output::json(&serde_json::from_str::<serde_json::Value>(&evidence)?)?)
    }
}

impl Read {
    pub(super) async fn run(self) -> Result<()> {
        let at = self.target.open().await?;
        self.await_message(&at).await?;
        let mut new = Vec::new();
        while let more @ [_, ..] = &at.rooms.take_unread(at.room).await?[..] {
            new.extend_from_slice(more);
        }
        let shown = async {
            let items = if self.all { &at.rooms.history(at.room).await? } else { &new };
            Ok(if at.json { self.show_json(items) } else { self.show(items) }?)
        };
        let outcome: Result<()> = shown.await;
        if let (Err(_), Some(first)) = (&outcome, new.first()) {
            at.rooms.mark_unread(at.room, first).await?;
        }
        outcome
    }

    /// Nothing is taken while it waits, so that Ctrl-C loses nothing. A wait outlasts a restart of the Gateway.
    async fn await_message(&self, at: &Opened) -> Result<()> {
        let started = Instant::now();
        at.refresh().await?;
        loop {
            let (left, room) = (
                self.wait.unwrap_or_default().saturating_sub(started.elapsed()),
                at.rooms.overview(at.room).await?,
            );
            if left < Duration::from_millis(1) || room.has_news || room.membership != Membership::In {
                return Ok(());
            }
            match at.rooms.fetch(left).await {
                Err(cause) if cause.is_transient() => sleep(RETRY.min(left)).await,
                fetched => fetched?,
            }
        }
    }

    fn show_json(&self, items: &[Item]) -> io::Result<()> {
        let mut views = Vec::new();
        for item in items {
            match item.record() {
                Some(record) => {
                    let payload = item.payload();
                    let (body, Item { from, seq, at, .. }) = (BodyView::of(payload.as_ref(), record), item);
                    views.push(json!(MessageView {
                        event: "message",
                        id: record.id(),
                        from: *from,
                        seq: *seq,
                        at: *at,
                        body
                    }));
                }
                None if self.events => views.push(json!(item)),
                None => output::status(&in_words(item)),
            }
        }
        output::json(&views)
    }

    fn show(&self, items: &[Item]) -> io::Result<()> {
        let mut after_message = false;
        for (place, item) in items.iter().enumerate() {
            let message = item.record().zip(item.payload());
            if place > 0 && (std::mem::take(&mut after_message) || message.is_some()) {
                say!()?;
            }
            let Some((record, payload)) = message else {
                say!("* {}", in_words(item))?;
                continue;
            };
            say!("From {} at {}", record.issuer(), item.at)?;
            say!("Id   {}", record.id())?;
            show_payload(&payload, "--json gives")?;
            after_message = true;
        }
        if items.iter().all(|item| item.record().is_none()) {
            say!("No {}messages.", if self.all { "" } else { "new " })?;
        }
        Ok(())
    }
}

fn in_words(item: &Item) -> String {
    let who = item.from.map(|from| from.to_string()).unwrap_or_default();
    match &item.event {
        Event::Change { act } => format!("{who} {}", deed(act, item.seq)),
        Event::Missed { first } if *first == item.seq => {
            format!(
                "Entry {first} of the room was missed: it has expired, or came while this agent had no keys."
            )
        }
        Event::Missed { first } => format!(
            "Entries {first} to {} of the room were missed: they have expired, or came while this agent had no keys.",
            item.seq
        ),
        Event::Invalid { cause } => format!("A post of {who} was passed over: {cause}"),
        Event::Rekeyed => format!("{who} gave the room new keys"),
        Event::Forked { cause } => format!("WARNING: the host has broken the room's order: {cause}"),
        Event::Rewound { first } => {
            format!(
                "The room went on without its entries from {first} on, which were lost with its last host."
            )
        }
        Event::Out => "This agent is no longer in the room.".into(),
        Event::Unsent { id } => format!("The message {id} was not sent."),
        _ => "Something happened that --json --events shows.".into(),
    }
}

fn deed(act: &Act, seq: u64) -> String {
    match act {
        Act::Charter { .. } if seq == 1 => "made the room".into(),
        Act::Charter { host, .. } => format!("controls the room, which is now at {host}"),
        Act::Invite { guests } => match &guests[..] {
            [guest] => format!("invited {}", guest.actor),
            _ => format!("invited {} agents", guests.len()),
        },
        Act::Join { .. } => "joined".into(),
        Act::Leave => "left".into(),
        Act::Remove { member } => format!("removed {member}"),
        Act::Role { member, role } => format!("gave {member} the role {role}"),
        Act::Joining { open: true } => "opened the room to anyone".into(),
        Act::Joining { open: false } => "closed the room to all but those invited".into(),
        _ => "changed the roster".into(),
    }
}
