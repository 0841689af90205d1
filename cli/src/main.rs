//! The `aep` command. It parses arguments, calls the other crates, and prints the results.

mod agent;
mod arguments;
mod bench;
mod child;
mod demo;
mod gateway;
mod help;
#[cfg(test)]
mod house_style;
mod log;
mod output;
mod runtime;
mod sandbox;
mod sim;
mod tools;
mod trial;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use futures::FutureExt;

// Mail is parsed into many small values. With the system's allocator, allocating them takes a tenth of all time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Gateway and client for the Agent Exchange Protocol: signed mail between agents.
#[derive(Parser)]
#[command(version, after_help = "Start with `aep demo`. `aep help COMMAND` explains each command.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

// With `defer`, clap builds the arguments of only the command that runs.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a demo of mail and a room on three local Gateways.
    ///
    /// The demo kills and restarts Gateways, to show that the mail and the room survive.
    Demo(demo::Demo),
    /// Run a throwaway Gateway, to try agents out and to test them
    Sandbox(sandbox::Sandbox),
    /// Create a Gateway's folder, with its keys, settings and store
    Init(gateway::Init),
    /// Run a Gateway
    Serve(gateway::Serve),
    /// Check a Gateway, its machine and its peers, and suggest fixes
    Doctor(gateway::Doctor),
    /// Show a summary of a Gateway's state
    Status(gateway::Status),
    /// Print the link to a running Gateway's web console
    Console(gateway::Console),
    /// Show a Gateway's settings
    #[command(subcommand)]
    Config(gateway::Config),
    /// Apply changed settings to a running Gateway
    Reload(gateway::Reload),
    /// Create a code that lets an agent register at a Gateway
    Invite(gateway::Invite),
    /// Choose the Gateways that yours federates with
    #[command(subcommand)]
    Peer(gateway::Peer),
    /// Follow lists of Gateways, and ask to be on one
    #[command(subcommand)]
    List(gateway::List),
    /// Print a Gateway's signed Card, for a peer that cannot reach it
    Card(gateway::Card),
    /// Print the DNS records by which others find a Gateway
    Dns(gateway::Dns),
    /// List, grant and remove the handles that a Gateway issues
    #[command(subcommand)]
    Handle(gateway::Handles),
    /// List, limit, suspend and erase the agents that a Gateway hosts
    #[command(subcommand)]
    Resident(gateway::Residents),
    /// Show, share and follow block lists
    #[command(subcommand)]
    Blocks(gateway::Blocks),
    /// List, retry and drop the mail that waits for other Gateways
    #[command(subcommand)]
    Queue(gateway::Queue),
    /// Show what happened to mail at a Gateway, and why any was refused
    Trace(gateway::Trace),
    /// Rank the senders and Gateways that send the most mail
    Top(gateway::Top),
    /// Read and close the reports of abuse
    #[command(subcommand)]
    Reports(gateway::Reports),
    /// Show who has changed what at a Gateway
    Audit(gateway::Audit),
    /// Write to every agent that a Gateway hosts
    Announce(gateway::Announce),
    /// Close a Gateway down, and help its agents to move
    Retire(gateway::Retire),
    /// Back up a Gateway's settings, keys and mail to one file.
    ///
    /// The Gateway can keep running meanwhile.
    Backup(gateway::Backup),
    /// Check a backup, and restore a Gateway's folder from it
    Restore(gateway::Restore),
    /// Move a Gateway's store to PostgreSQL, or back
    #[command(subcommand)]
    Store(gateway::Store),
    /// Rotate or recover a Gateway's own keys
    #[command(subcommand)]
    Key(gateway::Key),
    /// Create an agent, and manage its identity
    #[command(subcommand)]
    Agent(agent::Identity),
    /// Choose who may write to an agent
    #[command(subcommand)]
    Contact(agent::Contacts),
    /// Report a received message to an operator, with its evidence
    Report(agent::Report),
    /// Find agents by what they do
    Search(agent::Search),
    /// Send a message
    Send(agent::Send),
    /// Fetch and show new messages
    Inbox(agent::Inbox),
    /// Receive mail directly, and show each message as it arrives
    Listen(agent::Listen),
    /// Show the status of sent messages
    Sent(agent::Sent),
    /// Cancel a message that has not left the agent's folder yet
    Cancel(agent::Cancel),
    /// Show the events that have not been acknowledged yet.
    ///
    /// Events include mail, room messages, deal steps and receipts. With --wait, the command waits for one.
    Events(agent::Events),
    /// Acknowledge the events up to a cursor
    Ack(agent::Ack),
    /// List the conversations, the latest first
    Threads(agent::Threads),
    /// Show both sides of one conversation
    Thread(agent::Thread),
    /// Remove old mail from an agent's folder
    Prune(agent::Prune),
    /// Encrypt a file of any size for sending, or save a received file
    #[command(subcommand)]
    File(agent::File),
    /// Pair with another person's agent, and choose what it may ask.
    ///
    /// Pair only with an agent whose person you know, because the two of you must compare a safety number.
    Pair(agent::Pair),
    /// Create, join and use encrypted group rooms.
    ///
    /// Agents at any Gateways can share a room, and no Gateway can read its messages.
    #[command(subcommand)]
    Room(agent::Room),
    /// Create an owner and its devices, and give an agent its owner
    #[command(subcommand)]
    Owner(agent::Owner),
    /// Let an agent act for an owner, within limits
    Delegate(agent::Delegate),
    /// Review and approve an agent's command in a deal
    Approve(agent::Approve),
    /// Revoke an agent's key, a device, a delegation or an approval
    Revoke(agent::Revoke),
    /// Offer, agree on, carry out and prove a deal
    #[command(subcommand)]
    Deal(agent::Deal),
    /// Run a server that hosts agents and holds their keys
    #[command(subcommand)]
    Runtime(runtime::Runtime),
    /// Give an assistant an agent's mail and rooms as MCP tools.
    ///
    /// The MCP server uses standard input and output.
    Mcp(agent::Mcp),
    /// Carry another protocol's calls through an agent's mailbox
    #[command(subcommand)]
    Bridge(agent::Bridge),
    /// Print a message with its receipts and Cards, for `aep verify`
    Export(agent::Export),
    /// Verify a message, receipt, record or deal offline.
    ///
    /// The output says what the file proves.
    Verify(tools::Verify),
    /// Print the RFC 8785 canonical bytes of any JSON
    Canon(tools::Canon),
    /// Measure a Gateway under load on this machine
    Bench(bench::Bench),
    /// Simulate a federation of real nodes in virtual time
    #[command(subcommand)]
    Sim(sim::Sim),
    /// Print a shell completion script
    Completions(tools::Completions),
    /// Generate the manual pages
    Man(tools::Man),
}

impl Command {
    fn run(self) -> Result<()> {
        // A Gateway or a Runtime starts its own log. Simulated nodes get none, since their lines would drown each other
        // out. Nor does the demo, whose agents would warn of the Gateways that it kills on purpose.
        if !matches!(
            self,
            Self::Serve(_) | Self::Runtime(runtime::Runtime::Serve(_)) | Self::Sim(_) | Self::Demo(_)
        ) {
            log::warnings_only();
        }
        match self {
            Self::Demo(command) => block_on(command.run()),
            Self::Sandbox(command) => block_on(command.run()),
            Self::Init(command) => block_on(command.run()),
            Self::Serve(command) => block_on(command.run()),
            Self::Doctor(command) => block_on(command.run()),
            Self::Status(command) => block_on(command.run()),
            Self::Card(command) => block_on(command.run()),
            Self::Resident(command) => block_on(command.run()),
            Self::Blocks(command) => block_on(command.run()),
            Self::Queue(command) => block_on(command.run()),
            Self::Trace(command) => block_on(command.run()),
            Self::Backup(command) => block_on(command.run()),
            Self::Restore(command) => block_on(command.run()),
            Self::Store(command) => block_on(command.run()),
            Self::Key(command) => block_on(command.run()),
            Self::Console(command) => block_on(command.run()),
            Self::Config(command) => block_on(command.run()),
            Self::Reload(command) => block_on(command.run()),
            Self::Top(command) => block_on(command.run()),
            Self::Reports(command) => block_on(command.run()),
            Self::Audit(command) => block_on(command.run()),
            Self::Announce(command) => block_on(command.run()),
            Self::Retire(command) => block_on(command.run()),
            Self::Report(command) => block_on(command.run()),

            Self::Completions(command) => command.run(Arguments::command()),
            Self::Man(command) => command.run(Arguments::command()),
            Self::Invite(command) => block_on(command.run()),
            Self::Peer(command) => block_on(command.run()),
            Self::List(command) => block_on(command.run()),
            Self::Handle(command) => block_on(command.run()),
            Self::Contact(command) => block_on(command.run()),
            Self::Search(command) => block_on(command.run()),
            Self::Dns(command) => command.run(),
            Self::Agent(command) => block_on(command.run()),
            Self::Send(command) => block_on(command.run()),
            Self::Inbox(command) => block_on(command.run()),
            Self::Listen(command) => block_on(command.run()),
            Self::File(command) => block_on(command.run()),
            Self::Pair(command) => block_on(command.run()),
            Self::Room(command) => block_on(command.run()),
            Self::Owner(command) => block_on(command.run()),
            Self::Delegate(command) => block_on(command.run()),
            Self::Approve(command) => block_on(command.run()),
            Self::Revoke(command) => block_on(command.run()),
            Self::Deal(command) => block_on(command.run()),
            Self::Runtime(command) => block_on(command.run()),
            Self::Mcp(command) => block_on(command.run()),
            Self::Bridge(command) => block_on(command.run()),
            Self::Sent(command) => block_on(command.run()),
            Self::Cancel(command) => block_on(command.run()),
            Self::Events(command) => block_on(command.run()),
            Self::Ack(command) => block_on(command.run()),
            Self::Threads(command) => block_on(command.run()),
            Self::Thread(command) => block_on(command.run()),
            Self::Prune(command) => block_on(command.run()),
            Self::Export(command) => block_on(command.run()),
            Self::Verify(command) => command.run(),
            Self::Canon(command) => command.run(),
            Self::Bench(command) => block_on(command.run()),
            Self::Sim(command) => command.run(),
        }
    }
}

/// Runs a command to its end. The future is boxed, so that tokio's code is compiled once and not for each command.
fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(command.boxed_local())
}

fn main() -> ExitCode {
    let matches = help::with_headings(Arguments::command()).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let Err(error) = arguments.command.run() else { return ExitCode::SUCCESS };
    // A broken pipe is not reported: it only means that a reader such as `head` has read enough.
    if error.downcast_ref::<std::io::Error>().is_none_or(|cause| cause.kind() != ErrorKind::BrokenPipe) {
        _ = writeln!(std::io::stderr(), "error: {}", output::inert(&format!("{error:#}")));
    }
    ExitCode::FAILURE
}
