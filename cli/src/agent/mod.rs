//! An agent's commands.

mod audit;
mod authority;
mod bridge;
mod card;
mod contact;
mod deal;
mod file;
mod identity;
mod inbox;
mod listen;
mod mcp;
mod message;
mod pair;
mod room;
mod said;
mod search;
mod send;
mod sent;

use std::path::PathBuf;

use aep_client::{ActorId, Address, Agent, Error, Folder};
use anyhow::{Result, bail, ensure};
pub(crate) use authority::{Approve, Delegate, Owner, Revoke};
pub(crate) use bridge::Bridge;
use clap::Args;
pub(crate) use contact::Contacts;
pub(crate) use deal::{Deal, explain};
pub(crate) use file::File;
pub(crate) use identity::Identity;
pub(crate) use inbox::Inbox;
pub(crate) use listen::Listen;
pub(crate) use mcp::Mcp;
pub(crate) use pair::Pair;
pub(crate) use room::Room;
pub(crate) use search::Search;
pub(crate) use send::Send;
pub(crate) use sent::{Export, Sent};

#[derive(Args)]
pub(crate) struct Home {
    /// The agent's folder
    #[arg(long, env = "AEP_HOME", value_name = "FOLDER")]
    home: PathBuf,
    /// Follow others' Cards to loopback and private addresses, though this agent's Gateway is not at one
    #[arg(long, hide_short_help = true)]
    allow_private_addresses: bool,
}

impl Home {
    fn folder(&self) -> Folder {
        Folder::new(&self.home)
    }

    async fn open(&self) -> Result<Agent> {
        match self.folder().open().await {
            Err(Error::NoAgent) if self.is_device() => {
                bail!(
                    "{} holds an owner's device, which only delegates, approves and revokes",
                    self.home.display()
                )
            }
            Err(Error::NoAgent) => {
                bail!("{} holds no agent; make one with `aep agent new`", self.home.display())
            }
            Ok(agent) if self.allow_private_addresses => {
                Ok(aep_direct::enable(&agent.allow_private_addresses()))
            }
            opened => Ok(aep_direct::enable(&opened?)),
        }
    }
}

async fn actor_at(agent: &Agent, address: &Address) -> Result<ActorId> {
    let named = agent.find(address).await?;
    ensure!(
        named.before.is_none(),
        "nothing was done; give the former identifier, or try again to mean the new one"
    );
    Ok(named.actor)
}
