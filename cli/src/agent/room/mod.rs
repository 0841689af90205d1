//! `aep room`.

mod control;
mod members;
mod talk;
mod target;

use std::time::Duration;

use aep_client::{Address, Agent, GatewayUrl};
use aep_groups::{Role, Rooms};
use anyhow::Result;
use clap::Subcommand;
use tokio::time::timeout;

pub(super) use self::talk::show_message;
use self::target::Target;
use crate::arguments::{trimmed, word};
use crate::output::{self, count};

/// The timeout for a call that a command can do without.
const SIDE_CALL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Subcommand)]
#[command(after_help = "Example:
  aep room create --home alice Dinner
  aep room invite --home alice Dinner @bob.acme.agent
  aep room join --home bob Dinner
  aep room send --home alice Dinner \"Seven o'clock?\"
  aep room read --home bob Dinner

A command that changes who is in a room exits with 0 only once the change is in force.")]
pub(crate) enum Room {
    /// Create a room, with this agent as its controller and first admin
    Create(control::Create),
    /// Invite agents to a room.
    ///
    /// Once they join, they can read the messages that were sent after the invitation.
    Invite {
        #[command(flatten)]
        target: Target,
        /// The agents' identifiers or handles
        #[arg(required = true, value_name = "ACTOR", value_parser = trimmed::<Address>)]
        guests: Vec<Address>,
        /// The agents' Gateway, if your Gateway does not list it
        #[arg(long, value_name = "URL", value_parser = trimmed::<GatewayUrl>)]
        via: Option<GatewayUrl>,
    },
    /// Accept an invitation, or join an open room
    Join {
        #[command(flatten)]
        target: Target,
        /// The host of an open room, if your Gateway does not list it
        #[arg(long, value_name = "URL", value_parser = trimmed::<GatewayUrl>)]
        via: Option<GatewayUrl>,
    },
    /// Send a message to a room
    Send(talk::Send),
    /// Fetch and show a room's new messages
    Read(talk::Read),
    /// Show who is in a room
    Members(Target),
    /// List this agent's rooms and invitations
    List(members::List),
    /// Remove a member, who then cannot read later messages
    Remove {
        #[command(flatten)]
        target: Target,
        /// The member's identifier or handle
        #[arg(value_name = "ACTOR", value_parser = trimmed::<Address>)]
        member: Address,
    },
    /// Make a member an admin, or an admin a member
    Role {
        #[command(flatten)]
        target: Target,
        /// The member's identifier or handle
        #[arg(value_name = "ACTOR", value_parser = trimmed::<Address>)]
        member: Address,
        /// The new role: admin or member
        #[arg(value_parser = word::<Role>)]
        role: Role,
    },
    /// Leave a room, or decline an invitation.
    ///
    /// The room closes when its last member leaves.
    Leave(Target),
    /// Change who may join a room, or what its Card says
    Set(control::Set),
    /// Move a room to another host, even if the current host is gone
    Move(control::Move),
    /// Ask to become a room's controller.
    ///
    /// This agent takes control once the current controller has run `aep room hand-over`.
    TakeOver(Target),
    /// Hand control of a room to a member that has asked for it
    HandOver {
        #[command(flatten)]
        target: Target,
        /// The member's identifier or handle
        #[arg(value_name = "ACTOR", value_parser = trimmed::<Address>)]
        successor: Address,
    },
    /// As an admin, continue a room whose controller is gone
    Continue(control::Continue),
    /// Print a message with its author's Card, for `aep verify`
    Export(talk::Export),
}

impl Room {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Create(command) => command.run().await,
            Self::Invite { target, guests, via } => members::invite(target.open().await?, &guests, via).await,
            Self::Join { target, via } => members::join(target.open_or_invited().await?, via).await,
            Self::Send(command) => command.run().await,
            Self::Read(command) => command.run().await,
            Self::Members(target) => members::show(target.open().await?).await,
            Self::List(command) => command.run().await,
            Self::Remove { target, member } => members::remove(target.open().await?, &member).await,
            Self::Role { target, member, role } => {
                members::set_role(target.open().await?, &member, role).await
            }
            Self::Leave(target) => members::leave(target.open_or_invited().await?).await,
            Self::Set(command) => command.run().await,
            Self::Move(command) => command.run().await,
            Self::TakeOver(target) => control::take_over(target.open().await?).await,
            Self::HandOver { target, successor } => {
                control::hand_over(target.open().await?, &successor).await
            }
            Self::Continue(command) => command.run().await,
            Self::Export(command) => command.run().await,
        }
    }
}

pub(super) async fn mention_invitations(agent: &Agent) {
    let rooms = Rooms::new(agent.clone());
    // A failure is ignored, since `aep inbox` has just reported any trouble with the Gateway.
    _ = timeout(SIDE_CALL_TIMEOUT, rooms.stock()).await;
    if let Ok(waiting @ [_, ..]) = rooms.invitations().await.as_deref() {
        output::status(&format!(
            "`aep room list` shows {} to a room.",
            count(waiting.len() as u64, "invitation")
        ));
    }
}
