//! An operator's commands.

mod choose;
mod dns;
mod handle;
mod init;
mod invite;
mod list;
mod overview;
mod peer;
mod serve;

use std::path::PathBuf;

use aep_node::{Admin, Folder};
use clap::Args;
pub(crate) use dns::Dns;
pub(crate) use handle::Handles;
pub(crate) use init::Init;
pub(crate) use invite::Invite;
pub(crate) use list::List;
pub(crate) use peer::Peer;
pub(crate) use serve::{Serve, stop_signal};

#[derive(Args)]
pub(crate) struct Dir {
    /// The Gateway's folder
    #[arg(long, env = "AEP_DIR", value_name = "FOLDER")]
    dir: PathBuf,
}

impl Dir {
    fn folder(&self) -> Folder {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        Folder::new(&self.dir)
            .with_variables(std::env::vars_os().map(|(name, value)| (text(name), text(value))))
    }

    fn admin(&self) -> Admin {
        Admin::new(self.folder())
    }
}
