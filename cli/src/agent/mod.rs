//! An agent's commands.

mod audit;
mod card;
mod contact;
mod identity;
mod inbox;
mod search;
mod send;
mod sent;

use std::path::PathBuf;

use aep_client::{Agent, Content, Error, Folder, Payload};
use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use clap::Args;
pub(crate) use contact::Contacts;
pub(crate) use identity::Identity;
pub(crate) use inbox::Inbox;
pub(crate) use search::Search;
pub(crate) use send::Send;
pub(crate) use sent::{Export, Sent};
use serde::Serialize;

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
            Err(Error::NoAgent) => {
                bail!("{} holds no agent; make one with `aep agent new`", self.home.display())
            }
            Ok(agent) if self.allow_private_addresses => Ok(agent.allow_private_addresses()),
            opened => Ok(opened?),
        }
    }
}

/// A payload in `--json` output.
#[derive(Default, Serialize)]
struct PayloadView<'a> {
    media_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<&'a str>,
    text: Option<&'a str>,
    /// In base64url.
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<String>,
}

impl<'a> From<&'a Payload> for PayloadView<'a> {
    fn from(payload: &'a Payload) -> Self {
        let bytes = match &payload.content {
            Content::Bytes(bytes) => Some(URL_SAFE_NO_PAD.encode(bytes)),
            Content::Text(_) => None,
        };
        let (media_type, protocol) = (Some(payload.media_type.as_str()), payload.protocol.as_deref());
        Self { media_type, protocol, text: payload.as_text(), bytes }
    }
}
