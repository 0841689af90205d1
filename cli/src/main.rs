//! `aep`: arguments in, words out.

mod agent;
mod arguments;
mod bench;
mod demo;
mod gateway;
mod log;
mod output;
mod tools;
mod trial;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// A Gateway and client for the Agent Exchange Protocol: signed mail between agents.
#[derive(Parser)]
#[command(version, after_help = "Start with `aep demo`. `aep help COMMAND` explains each command.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run three Gateways on this machine, and send mail through a crash
    Demo(demo::Demo),
    /// Make a Gateway's folder: keys, settings and store
    Init(gateway::Init),
    /// Run a Gateway
    Serve(gateway::Serve),
    /// Make a code that lets an agent register at a Gateway
    Invite(gateway::Invite),
    /// Choose the Gateways that yours federates with
    #[command(subcommand)]
    Peer(gateway::Peer),
    /// Make an agent, and look after its identity
    #[command(subcommand)]
    Agent(agent::Identity),
    /// Send a message
    Send(agent::Send),
    /// Fetch and show new messages
    Inbox(agent::Inbox),
    /// Show what became of sent messages
    Sent(agent::Sent),
    /// Print a message with its receipts and Cards, for `aep verify`
    Export(agent::Export),
    /// Check a message, receipt or record offline, and say what it proves
    Verify(tools::Verify),
    /// Print the RFC 8785 canonical bytes of any JSON
    Canon(tools::Canon),
    /// Measure a Gateway under load on this machine
    Bench(bench::Bench),
}

impl Command {
    async fn run(self) -> Result<()> {
        if !matches!(self, Self::Serve(_)) {
            log::warnings_only();
        }
        match self {
            Self::Demo(command) => command.run().await,
            Self::Init(command) => command.run().await,
            Self::Serve(command) => command.run().await,
            Self::Invite(command) => command.run().await,
            Self::Peer(command) => command.run().await,
            Self::Agent(command) => command.run().await,
            Self::Send(command) => command.run().await,
            Self::Inbox(command) => command.run().await,
            Self::Sent(command) => command.run().await,
            Self::Export(command) => command.run().await,
            Self::Verify(command) => command.run(),
            Self::Canon(command) => command.run(),
            Self::Bench(command) => command.run().await,
        }
    }
}

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let run = || tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(command.run());
    let Err(error) = run() else { return ExitCode::SUCCESS };
    // A reader that has had enough, such as `head`, needs no complaint.
    if error.downcast_ref::<std::io::Error>().is_none_or(|cause| cause.kind() != ErrorKind::BrokenPipe) {
        _ = writeln!(std::io::stderr(), "error: {}", output::inert(&format!("{error:#}")));
    }
    ExitCode::FAILURE
}
