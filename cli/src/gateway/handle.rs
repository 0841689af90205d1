use aep_node::IssuedHandle;
use aep_protocol::{Address, Handle};
use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::Common;
use super::choose::resident;
use crate::arguments::trimmed;
use crate::output::{self, say};

#[derive(Subcommand)]
#[command(
    after_help = "These are an operator's commands. An agent uses `aep agent claim` and `aep agent release`."
)]
pub(crate) enum Handles {
    /// Show the handles that are held, or held back
    List(Common),
    /// Give a handle to an agent that lives here, even a reserved one
    Grant {
        #[command(flatten)]
        common: Common,
        /// Such as @support.acme.agent
        #[arg(value_parser = trimmed::<Handle>)]
        handle: Handle,
        /// The agent's identifier, or a handle that it has here
        #[arg(value_parser = trimmed::<Address>)]
        agent: Address,
    },
    /// Take a handle away, and hold it back from everyone
    Remove {
        #[command(flatten)]
        common: Common,
        /// Such as @alice.acme.agent
        #[arg(value_parser = trimmed::<Handle>)]
        handle: Handle,
    },
}

impl Handles {
    pub(crate) async fn run(self) -> Result<()> {
        let (json, news, handle, actor) = match self {
            Self::List(Common { dir, json }) => return list(&dir.admin().handles().await?, json),
            Self::Grant { common: Common { dir, json }, handle, agent } => {
                let actor = resident(&dir.admin(), &agent).await?;
                dir.admin().grant_handle(handle.clone(), actor).await?;
                (json, "now names", handle, actor)
            }
            Self::Remove { common: Common { dir, json }, handle } => {
                (json, "is taken away from", handle.clone(), dir.admin().remove_handle(handle).await?)
            }
        };
        Ok(if json {
            output::json(&json!({"handle": handle, "actor": actor}))
        } else {
            say!("{handle} {news} {actor}.")
        }?)
    }
}

fn list(handles: &[IssuedHandle], json: bool) -> Result<()> {
    let row = |each: &IssuedHandle| {
        let state = each.held_back_until.map(|until| format!("released, and held back until {until}"));
        [each.handle.to_string(), each.actor.to_string(), state.unwrap_or_default()]
    };
    Ok(match handles {
        _ if json => output::json(&handles),
        [] => say!("No handle has been issued."),
        _ => output::table(&handles.iter().map(row).collect::<Vec<_>>()),
    }?)
}
