use std::io::{self, IsTerminal};

use anyhow::Result;
use clap::Args;

use super::Home;
use crate::output;

#[derive(Args)]
#[command(after_help = r#"Example, in an assistant's MCP configuration:
  {"mcpServers": {"aep": {"command": "aep", "args": ["mcp", "--home", "/home/you/alice"]}}}

Make the agent first, with `aep agent new`. No tool shows a key, changes the identity, or signs an approval."#)]
pub(crate) struct Mcp {
    #[command(flatten)]
    home: Home,
}

impl Mcp {
    pub(crate) async fn run(self) -> Result<()> {
        let agent = self.home.open().await?;
        if io::stdin().is_terminal() {
            output::status(
                "This waits for an MCP client, which should start it; see `aep help mcp`. Ctrl-C stops it.",
            );
        }
        Ok(aep_runtime::mcp::serve_stdio(agent).await?)
    }
}
