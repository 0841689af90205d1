use std::net::{Ipv4Addr, SocketAddr};

use aep_config::{Config, parse_listen_address};
use aep_protocol::{GatewayUrl, Scope};
use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::json;

use super::Dir;
use crate::arguments::{trimmed, word};
use crate::output::{self, say};

#[derive(Args)]
#[command(after_help = "Examples:
  aep init --dir gateway --url https://aep.example.org
  aep init --dir trial --local --http 127.0.0.1:7400")]
pub(crate) struct Init {
    #[command(flatten)]
    dir: Dir,
    /// Where others reach this Gateway [default: http:// and the --http address]
    #[arg(long, value_parser = trimmed::<GatewayUrl>)]
    url: Option<GatewayUrl>,
    /// Where to listen for HTTP [default: 127.0.0.1:7400]
    #[arg(long, value_name = "IP:PORT", value_parser = parse_listen_address)]
    http: Option<SocketAddr>,
    /// Where to listen for QUIC, on UDP [default: the port of --http; with --local, any free port]
    #[arg(long, value_name = "IP:PORT", value_parser = parse_listen_address)]
    p2p: Option<SocketAddr>,
    /// Issue handles in this scope: acme.agent gives @alice.acme.agent. Others' lists must grant it too
    #[arg(long, value_parser = word::<Scope>, value_delimiter = ',')]
    scope: Vec<Scope>,
    /// Run an index, which answers searches
    #[arg(long)]
    index: bool,
    /// For trials: open registration, private addresses allowed, no rate limit
    #[arg(long)]
    local: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Init {
    pub(crate) async fn run(self) -> Result<()> {
        let (config, folder) = (self.config(), self.dir.folder());
        let url = config.public_url().map_err(|_| {
            anyhow!("nobody can dial {}; give --http a fixed address and port, or add --url", config.http)
        })?;
        let gateway = folder.create(&config).await?;
        let (settings, recovery) = (folder.config_file(), folder.recovery_file());
        if self.json {
            let (settings, recovery) = (settings.to_string_lossy(), recovery.to_string_lossy());
            return Ok(output::json(
                &json!({"gateway": gateway, "url": url, "settings": settings, "recovery_file": recovery}),
            )?);
        }
        let dir = self.dir.dir.display();
        say!("Made the Gateway {gateway}")?;
        say!("  URL           {url}")?;
        say!("  Settings      {}", settings.display())?;
        say!("  Recovery key  {}", recovery.display())?;
        say!()?;
        say!(
            "Move the recovery key off this machine. The Gateway runs without it, and it overrides stolen keys."
        )?;
        if !self.local && self.url.is_none() && config.http.ip().is_loopback() {
            say!("Only this machine can reach that URL. To federate, set `url` and `p2p` in the settings.")?;
        }
        say!("Start it:         aep serve --dir {dir}")?;
        if !self.local {
            say!("Let an agent in:  aep invite --dir {dir}")?;
        }
        Ok(())
    }

    fn config(&self) -> Config {
        let mut config = if self.local { Config::local() } else { Config::default() };
        config.url.clone_from(&self.url);
        (config.scopes, config.index) = (self.scope.clone(), self.index);
        config.http = self.http.unwrap_or(config.http);
        // A proxy can stand in front of HTTP on loopback, but peers dial QUIC directly.
        let behind_proxy = !self.local && self.url.is_some() && config.http.ip().is_loopback();
        let ip = if behind_proxy { Ipv4Addr::UNSPECIFIED.into() } else { config.http.ip() };
        config.p2p = self.p2p.unwrap_or(SocketAddr::new(ip, if self.local { 0 } else { config.http.port() }));
        config
    }
}
