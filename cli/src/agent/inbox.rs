use std::io;
use std::time::Duration;

use aep_client::{ActorId, Agent, Content, Id, Message, Timestamp};
use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Home, PayloadView};
use crate::arguments::wait;
use crate::output::{self, say};

const RETRY: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(after_help = "Each message is verified and stored before it is shown, and is shown as new once.
A signature says who wrote a message, not that it is safe to follow.")]
pub(crate) struct Inbox {
    #[command(flatten)]
    home: Home,
    /// If there is nothing new, wait for a message: until one comes, or at most this long, such as 30s
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "1year", value_parser = wait)]
    wait: Option<Duration>,
    /// Show the messages that were shown before, too
    #[arg(long)]
    all: bool,
    /// Print an array of messages with id, from, text and more
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct MessageView<'a> {
    id: &'a Id,
    from: ActorId,
    thread: Option<&'a Id>,
    created_at: Timestamp,
    appended_at: Timestamp,
    #[serde(flatten)]
    payload: PayloadView<'a>,
    /// Only if it is not a payload.
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<&'a Value>,
}

impl Inbox {
    pub(crate) async fn run(self) -> Result<()> {
        let agent = self.home.open().await?;
        let mut new = self.receive(&agent).await?;
        let shown = async {
            while let more @ [_, ..] = &mut agent.take_unread().await?[..] {
                new.extend_from_slice(more);
            }
            let messages = if self.all { &agent.messages().await? } else { &new };
            Ok(self.show(messages)?)
        };
        let outcome: Result<()> = shown.await;
        if outcome.is_err() {
            agent.mark_unread(&new).await?;
        }
        outcome
    }

    /// A wait outlasts a restart of the Gateway.
    async fn receive(&self, agent: &Agent) -> Result<Vec<Message>> {
        let (started, mut warned) = (Instant::now(), false);
        let left = || self.wait.unwrap_or_default().saturating_sub(started.elapsed());
        loop {
            match agent.receive(left()).await {
                Err(error) if error.is_transient() && left() > RETRY => {
                    if !std::mem::replace(&mut warned, true) {
                        tracing::warn!("{error}; still waiting");
                    }
                    sleep(RETRY).await;
                }
                Err(error) if error.is_transient() && self.all => {
                    tracing::warn!("showing only what is stored here: {error}");
                    return Ok(Vec::new());
                }
                received => return Ok(received?),
            }
        }
    }

    fn show(&self, messages: &[Message]) -> io::Result<()> {
        if self.json {
            return output::json(&messages.iter().map(MessageView::from).collect::<Vec<_>>());
        }
        if messages.is_empty() {
            return say!("No {}messages.", if self.all { "" } else { "new " });
        }
        for (place, message) in messages.iter().enumerate() {
            if place > 0 {
                say!()?;
            }
            show_one(message)?;
        }
        Ok(())
    }
}

fn show_one(message: &Message) -> io::Result<()> {
    let Message { header, appended_at, payload, record, .. } = message;
    say!("From {} at {appended_at}", header.from)?;
    say!(
        "Id   {}{}",
        header.id,
        header.thread.iter().map(|thread| format!(" in the thread {thread}")).collect::<String>()
    )?;
    let Some(payload) = payload else {
        return say!("(a record of type {:?}; --json shows it)", record.kind());
    };
    if payload.media_type != "text/plain" {
        say!("Type {}", payload.media_type)?;
    }
    match &payload.content {
        // The margin keeps a message from passing for the heading of another.
        Content::Text(text) => text.lines().try_for_each(|line| say!("  | {line}")),
        Content::Bytes(bytes) => say!("({} bytes; `aep inbox --all --json` shows them)", bytes.len()),
    }
}

impl<'a> From<&'a Message> for MessageView<'a> {
    fn from(message: &'a Message) -> Self {
        let Message { header, appended_at, payload, record, .. } = message;
        Self {
            id: &header.id,
            from: header.from,
            thread: header.thread.as_ref(),
            created_at: header.created_at,
            appended_at: *appended_at,
            payload: payload.as_ref().map(PayloadView::from).unwrap_or_default(),
            record: payload.is_none().then(|| record.as_value()),
        }
    }
}
