use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use aep_exchange::{Application, Deals, Mandate, Move, Order, Outcome, Progress, Status, Trouble};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use clap::{ArgGroup, Args};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::target::{self, Patience};
use super::words::short;
use crate::agent::Home;
use crate::output::{self, say};

const MAX_ANSWER_BYTES: u64 = 64 << 10;

#[derive(Args)]
#[command(group = ArgGroup::new("how").required(true), after_help = "\
PROGRAM gets the order as JSON on standard input, with its idempotency `key`, and one argument:
  execute   do it, keep the result under the key, and print {\"status\": \"done\" or \"failed\", \"note\": \"…\"}
  recall    after a crash: print the result that was kept, or nothing if it never happened
  mandate   print true if the order's `mandate` is the person's consent to it; anything else refuses

With --done or --failed, act only once this command has said so. It exits with 0 only if none was refused or left waiting.")]
pub(crate) struct Execute {
    #[command(flatten)]
    home: Home,
    /// The deal's id, or its first digits [default: every deal that has a command]
    deal: Option<String>,
    /// The program that has the side effect
    #[arg(long, group = "how", value_name = "PROGRAM")]
    with: Option<PathBuf>,
    /// Attest that you do it yourself, with this note for the client
    #[arg(long, group = "how", value_name = "NOTE", requires = "deal")]
    done: Option<String>,
    /// Attest that it cannot be done, with this reason
    #[arg(long, group = "how", value_name = "NOTE", requires = "deal")]
    failed: Option<String>,
    /// How long the program may take. After a crash, the command is left alone for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = super::negotiate::lifetime)]
    time_limit: Duration,
    #[command(flatten)]
    patience: Patience,
    /// Print an array of `deal`, `status` and `note`
    #[arg(long)]
    json: bool,
}

impl Execute {
    pub(super) async fn run(self) -> Result<()> {
        let deals = Deals::new(self.home.open().await?);
        let results = match &self.deal {
            Some(typed) => {
                let id = target::fetch(&deals, typed, self.patience, target::is_turn).await?.id();
                let (results, stage) = (deals.execute(id, &self).await?, deals.view(id).await?.stage);
                ensure!(!results.is_empty(), "no command waits to be executed: the deal is {stage}");
                results.into_iter().map(|progress| (id, progress)).collect()
            }
            None => {
                let has_command =
                    async || Ok(deals.due().await?.iter().any(|(_, next)| *next == Move::Execute));
                self.patience.until(&deals, has_command).await?;
                deals.execute_all(&self).await?
            }
        };
        let rows = Vec::from_iter(results.iter().map(|(deal, progress)| match progress {
            Progress::Answered(outcome) => (*deal, outcome.status.as_str(), outcome.note.as_str()),
            Progress::Waiting(cause) => (*deal, "waiting", cause.as_str()),
        }));
        if self.json {
            output::json(&Vec::from_iter(
                rows.iter().map(|(deal, status, note)| json!({"deal": deal, "status": status, "note": note})),
            ))?;
        } else if rows.is_empty() {
            say!("No command waits to be executed.")?;
        } else {
            output::table(&Vec::from_iter(
                rows.iter().map(|(deal, status, note)| [short(*deal), (*status).into(), (*note).into()]),
            ))?;
        }
        ensure!(
            rows.iter().all(|(_, status, _)| ["done", "failed"].contains(status)),
            "not every command was executed"
        );
        Ok(())
    }

    /// What the program prints; `None` if there is no program.
    async fn ask(&self, question: &str, input: Value) -> Result<Option<Vec<u8>>, Trouble> {
        let Some(program) = &self.with else { return Ok(None) };
        let mut command = tokio::process::Command::new(program);
        command.arg(question).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().map_err(|cause| format!("{}: {cause}", program.display()))?;
        let (stdin, stdout, mut answer) = (child.stdin.take(), child.stdout.take(), Vec::new());
        if let (Some(mut stdin), Some(stdout)) = (stdin, stdout) {
            // A program may have no use for its input.
            _ = stdin.write_all(format!("{input}\n").as_bytes()).await;
            drop(stdin);
            stdout.take(MAX_ANSWER_BYTES).read_to_end(&mut answer).await?;
        }
        match child.wait().await? {
            status if status.success() => Ok(Some(answer)),
            status => Err(format!("`{} {question}` ended with {status}", program.display()).into()),
        }
    }
}

fn outcome(printed: &[u8]) -> Result<Outcome, Trouble> {
    #[derive(Deserialize)]
    struct Printed {
        status: Status,
        #[serde(default)]
        note: String,
    }
    match serde_json::from_slice(printed) {
        Ok(Printed { status: Status::Done, note }) => Ok(Outcome::done(note)),
        Ok(Printed { status: Status::Failed, note }) => Ok(Outcome::failed(note)),
        _ => {
            Err(r#"the program did not print a result such as {"status": "done", "note": "Table 4"}"#.into())
        }
    }
}

#[async_trait]
impl Application for Execute {
    async fn execute(&self, order: &Order) -> Result<Outcome, Trouble> {
        match (self.ask("execute", json!(order)).await?, &self.failed) {
            (Some(printed), _) => outcome(&printed),
            (None, Some(reason)) => Ok(Outcome::failed(reason.trim())),
            (None, None) => Ok(Outcome::done(self.done.as_deref().unwrap_or_default().trim())),
        }
    }

    async fn recall(&self, order: &Order) -> Result<Option<Outcome>, Trouble> {
        let printed = self.ask("recall", json!(order)).await?;
        printed
            .filter(|printed| !printed.trim_ascii().is_empty())
            .map(|printed| outcome(&printed))
            .transpose()
    }

    async fn accepts_mandate(&self, mandate: &Mandate, order: &Order) -> Result<bool, Trouble> {
        let mut input = json!(order);
        input["mandate"] = json!(mandate);
        Ok(self.ask("mandate", input).await?.is_some_and(|printed| printed.trim_ascii() == b"true"))
    }

    fn time_limit(&self) -> Duration {
        self.time_limit
    }
}
