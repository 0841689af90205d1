use aep_client::{ActorId, Agent, Id, Path, Record, Status, Timestamp};
use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::Home;
use super::message::BodyView;
use crate::arguments::id;
use crate::output::{self, say};

const EXCERPT_CHARS: usize = 32;

#[derive(Args)]
#[command(after_help = "Statuses:
  queued     on its way: saved here, or at your Gateway
  accepted   in the recipient's mailbox
  delivered  the recipient's Gateway has signed that the recipient fetched it, or the recipient that it has it
  processed  the recipient has signed that it dealt with it
  rejected   refused or given up")]
pub(crate) struct Sent {
    #[command(flatten)]
    home: Home,
    /// Print an array of messages with id, to, status and more
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(crate) struct Export {
    #[command(flatten)]
    home: Home,
    /// The id of a message that was sent or received
    #[arg(value_parser = id)]
    id: Id,
}

#[derive(Serialize)]
pub(super) struct SentView<'a> {
    id: &'a Id,
    to: ActorId,
    status: Status,
    path: Path,
    sealed: bool,
    in_outbox: bool,
    code: Option<&'a str>,
    detail: Option<&'a str>,
    /// Its own id, if it begins one.
    thread: &'a Id,
    created_at: Timestamp,
    #[serde(flatten)]
    body: BodyView<'a>,
    receipts: &'a [Record],
}

impl Sent {
    pub(crate) async fn run(self) -> Result<()> {
        let agent = self.home.open().await?;
        fetch_receipts(&agent).await;
        let sent = agent.sent().await?;
        if self.json {
            return Ok(output::json(&sent.iter().map(SentView::from).collect::<Vec<_>>())?);
        }
        if sent.is_empty() {
            return Ok(say!("Nothing has been sent.")?);
        }
        let heading = ["ID", "STATUS", "TO", "MESSAGE"].map(String::from);
        Ok(output::table(&[heading].into_iter().chain(sent.iter().map(row)).collect::<Vec<_>>())?)
    }
}

impl Export {
    pub(crate) async fn run(self) -> Result<()> {
        let agent = self.home.open().await?;
        fetch_receipts(&agent).await;
        let evidence = agent.export(&self.id).await?;
        if evidence.opened.is_some() {
            tracing::warn!("this message was sealed, and the export holds its content in the clear");
        }
        Ok(output::json(&serde_json::from_str::<serde_json::Value>(&evidence.to_json())?)?)
    }
}

/// What is stored is worth showing even if the Gateway is away, or the agent is frozen.
async fn fetch_receipts(agent: &Agent) {
    if let Err(error) = agent.fetch().await {
        tracing::warn!("newer receipts could not be fetched: {error}");
    }
}

fn row(sent: &aep_client::Sent) -> [String; 4] {
    let status = match &sent.code {
        Some(code) => format!("{} ({})", sent.status, excerpt(code)),
        None if sent.in_outbox => format!("{} (here)", sent.status),
        None => sent.status.to_string(),
    };
    let message = excerpt(&match &sent.payload {
        Some(payload) => payload.as_text().unwrap_or(&payload.media_type).to_owned(),
        None => {
            format!("{} {}", sent.record.kind(), sent.record.content()["name"].as_str().unwrap_or_default())
        }
    });
    [sent.header.id.to_string(), status, sent.header.to.to_string(), message]
}

fn excerpt(text: &str) -> String {
    let start: String = text.trim().lines().next().unwrap_or_default().chars().take(EXCERPT_CHARS).collect();
    if start.len() < text.trim().len() { start + "…" } else { start }
}

impl<'a> From<&'a aep_client::Sent> for SentView<'a> {
    fn from(sent: &'a aep_client::Sent) -> Self {
        Self {
            id: &sent.header.id,
            to: sent.header.to,
            status: sent.status,
            in_outbox: sent.in_outbox,
            code: sent.code.as_deref(),
            detail: sent.detail.as_deref(),
            thread: sent.header.thread.as_ref().unwrap_or(&sent.header.id),
            created_at: sent.header.created_at,
            body: BodyView::of(sent.payload.as_ref(), &sent.record),
            path: sent.path,
            sealed: sent.sealed,
            receipts: &sent.receipts,
        }
    }
}
