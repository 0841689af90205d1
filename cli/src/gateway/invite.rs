use std::io::{self, Write};
use std::time::Duration;

use aep_node::{IssuedInvite, NewInvite};
use anyhow::{Result, ensure};
use clap::{Args, Subcommand, value_parser};
use serde_json::json;

use super::Common;
use crate::arguments::span;
use crate::output::{self, count, say};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(crate) struct Invite {
    #[command(subcommand)]
    issued: Option<Issued>,
    #[command(flatten)]
    common: Common,
    /// How many agents can register with the code
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    uses: u32,
    /// How long the code is valid, such as 12h
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = span)]
    expires_in: Duration,
}

#[derive(Subcommand)]
enum Issued {
    /// List the invites that can be used, and those by which agents have come
    List(Common),
    /// End an invite. The agents that have come by it stay
    Revoke {
        #[command(flatten)]
        common: Common,
        /// The invite's code, or its id in `aep invite list`
        code: String,
    },
}

impl Invite {
    pub(crate) async fn run(self) -> Result<()> {
        if let Some(issued) = self.issued {
            return issued.run().await;
        }
        ensure!(!self.expires_in.is_zero(), "--expires-in must be above 0");
        let admin = self.common.target.admin()?;
        let url = admin.settings().await?.to_config()?.public_url()?;
        let NewInvite { code, expires_at, .. } = admin.invite(self.uses, self.expires_in).await?;
        let id = IssuedInvite::id_for(&code);
        if self.common.json {
            return Ok(output::json(
                &json!({"code": code, "id": id, "url": url, "uses": self.uses, "expires_at": expires_at}),
            )?);
        }
        // Only the code goes to standard output, for scripts.
        say!("{code}")?;
        let agents = count(self.uses.into(), "agent");
        writeln!(io::stderr(), "Its id is {id}. It lets {agents} in until {expires_at}:")?;
        Ok(writeln!(io::stderr(), "  aep agent new --home FOLDER --gateway {url} --invite {code}")?)
    }
}

impl Issued {
    async fn run(self) -> Result<()> {
        match self {
            Self::List(Common { target, json }) => {
                let invites = target.admin()?.invites().await?;
                let row = |it: &IssuedInvite| {
                    [
                        it.id.clone(),
                        it.agents.to_string(),
                        it.uses_left.to_string(),
                        it.expires_at.map_or("ended".into(), |at| at.to_string()),
                    ]
                };
                Ok(match json {
                    true => output::json(&invites),
                    false => output::listing(
                        ["ID", "AGENTS", "USES LEFT", "EXPIRES"],
                        invites.iter().map(row),
                        "There is no invite; `aep invite` makes one.",
                    ),
                }?)
            }
            Self::Revoke { common, code } => {
                let invite = common.target.admin()?.revoke_invite(&code).await?;
                if common.json {
                    return Ok(output::json(&invite)?);
                }
                say!("The invite {} lets nobody in any more.", invite.id)?;
                if invite.agents > 0 {
                    say!(
                        "To stop the {} that came by it: aep resident suspend --invite {}",
                        count(invite.agents, "agent"),
                        invite.id
                    )?;
                }
                Ok(())
            }
        }
    }
}
