use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use aep_exchange::{Application, Deals, Mandate, Move, Order, Outcome, Progress, Status, Trouble};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use clap::{ArgGroup, Args};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::target::{self, Patience};
use super::words::short;
use crate::agent::Home;
use crate::arguments::{path, word};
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
    /// The path of the program that has the side effect
    #[arg(long, group = "how", value_name = "PROGRAM", value_parser = path())]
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
        self.with.iter().try_for_each(|program| check_runnable(program))?;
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
            "not every command was executed; run this again for one that waits, or close that with --done or --failed"
        );
        Ok(())
    }

    /// What the program prints; `None` if there is no program.
    async fn ask(&self, question: &str, input: Value) -> Result<Option<Vec<u8>>, Trouble> {
        let Some(program) = &self.with else { return Ok(None) };
        let mut command = tokio::process::Command::new(Path::new(".").join(program));
        command.arg(question).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child = command.spawn().map_err(|cause| format!("{}: {cause}", program.display()))?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let (stdin, stdout, mut answer) = (child.stdin.take(), child.stdout.take(), Vec::new());
        if let (Some(mut stdin), Some(stdout)) = (stdin, stdout) {
            // A program may have no use for its input.
            _ = stdin.write_all(format!("{input}\n").as_bytes()).await;
            drop(stdin);
            stdout.take(MAX_ANSWER_BYTES).read_to_end(&mut answer).await?;
        }
        let status = child.wait().await?;
        group.0 = None;
        match status {
            status if status.success() => Ok(Some(answer)),
            status => Err(format!("`{} {question}` ended with {status}", program.display()).into()),
        }
    }
}

/// A program that is given up on dies with its children, which could still have the side effect.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        self.0.inspect(|leader| _ = kill_process_group(*leader, Signal::KILL));
    }
}

/// Before any intent is written, after which nobody could tell a program that never started from one that crashed.
fn check_runnable(program: &Path) -> Result<()> {
    let (name, mut start) = (program.display(), Vec::new());
    let file = std::fs::File::open(program)
        .with_context(|| format!("--with takes the path of one program, and no arguments: {name}"))?;
    ensure!(
        file.metadata()?.is_file() && file.metadata()?.mode() & 0o111 != 0,
        "{name} is not executable; run `chmod +x` on it"
    );
    std::io::Read::read_to_end(&mut std::io::Read::take(file, 256), &mut start)?;
    let first_line = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
    ensure!(
        !(first_line.starts_with(b"#!") && first_line.ends_with(b"\r")),
        "{name} has Windows line ends; save it with LF"
    );
    Ok(())
}

fn outcome(printed: &[u8]) -> Result<Outcome, Trouble> {
    let result: Value = serde_json::from_slice(printed).unwrap_or_default();
    let note = result["note"].as_str().unwrap_or_default();
    match result["status"].as_str().map(word) {
        Some(Ok(Status::Done)) => Ok(Outcome::done(note)),
        Some(Ok(Status::Failed)) => Ok(Outcome::failed(note)),
        _ => {
            let start = String::from_iter(String::from_utf8_lossy(printed).chars().take(80));
            Err(format!(
                r#"it printed {start:?}, and not a result such as {{"status": "done", "note": "Table 4"}}"#
            )
            .into())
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
        let printed =
            self.ask("mandate", input).await?.ok_or("only a program can check a mandate; use --with")?;
        Ok(printed.trim_ascii() == b"true")
    }

    fn time_limit(&self) -> Duration {
        self.time_limit
    }
}
