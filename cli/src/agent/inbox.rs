use std::io;
use std::time::Duration;

use aep_client::{Agent, Message};
use anyhow::Result;
use clap::Args;
use tokio::time::{Instant, sleep};

use super::Home;
use super::message::{self, MessageView};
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
        super::room::mention_invitations(&agent).await;
        super::deal::mention_due(&agent).await;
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
            message::show(message)?;
        }
        Ok(())
    }
}
