use std::io::{self, IsTerminal, Write};

use aep_node::{Candidate, PeerStatus};
use aep_protocol::{ActorId, GatewayUrl};
use anyhow::{Context, Result, bail, ensure};
use clap::Subcommand;
use serde_json::json;

use super::Dir;
use crate::arguments::trimmed;
use crate::output::{self, count, inert, say};

#[derive(Subcommand)]
pub(crate) enum Peer {
    /// List another Gateway. A session opens once its operator lists yours too
    Add {
        #[command(flatten)]
        dir: Dir,
        /// The other Gateway's URL
        #[arg(value_parser = trimmed::<GatewayUrl>)]
        url: GatewayUrl,
        /// Do not ask for confirmation
        #[arg(long, short)]
        yes: bool,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Take a Gateway off the list, and end the session with it
    Remove {
        #[command(flatten)]
        dir: Dir,
        /// Its URL or its identifier
        peer: String,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the listed Gateways, their sessions and the mail that waits for them
    List {
        #[command(flatten)]
        dir: Dir,
        /// Print an array of gateway, url, connected, transport, queued and last_error
        #[arg(long)]
        json: bool,
    },
}

impl Peer {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::Add { dir, url, yes, json } => add(&dir, &url, yes, json).await,
            Self::Remove { dir, peer, json } => remove(&dir, &peer, json).await,
            Self::List { dir, json } => list(&dir, json).await,
        }
    }
}

async fn add(dir: &Dir, url: &GatewayUrl, yes: bool, json: bool) -> Result<()> {
    let admin = dir.admin();
    let candidate = admin.identify(url).await?;
    let (gateway, link) = (candidate.gateway, candidate.cards.last().and_then(|head| head.link_address()));
    // With --json, standard output holds the JSON alone.
    let mut shown: Box<dyn Write> = if json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
    if !(json && yes) {
        describe(&candidate, url, &mut shown)?;
    }
    if !yes {
        confirm()?;
    }
    let added = admin.add_peer(candidate).await?;
    if json {
        let peer_id = link.map(|link| link.peer_id);
        return Ok(output::json(
            &json!({"gateway": gateway, "url": url, "peer_id": peer_id, "added": added}),
        )?);
    }
    if !added {
        return Ok(say!("It was listed already.")?);
    }
    let own_url = dir.folder().config()?.public_url()?;
    Ok(say!("Listed. A session opens once its operator has listed {own_url} too.")?)
}

fn describe(candidate: &Candidate, url: &GatewayUrl, shown: &mut impl Write) -> io::Result<()> {
    writeln!(shown, "Verified the signed Card of the Gateway at {url}")?;
    writeln!(shown, "  Identifier  {}", candidate.gateway)?;
    if let Some(link) = candidate.cards.last().and_then(|head| head.link_address()) {
        writeln!(shown, "  Peer id     {}", inert(&link.peer_id))?;
        writeln!(shown, "  Addresses   {}", inert(&link.addresses.join(", ")))?;
    }
    Ok(())
}

fn confirm() -> Result<()> {
    ensure!(
        io::stdin().is_terminal(),
        "nothing was listed, since there is no terminal to ask at; check the identifier, and add --yes"
    );
    write!(io::stderr(), "Is that the identifier which its operator gave you? List it? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was listed");
    Ok(())
}

async fn remove(dir: &Dir, peer: &str, json: bool) -> Result<()> {
    let admin = dir.admin();
    let (id, url) =
        (trimmed::<ActorId>(peer).ok(), trimmed::<GatewayUrl>(peer).ok().map(|url| url.to_string()));
    let mut named = admin.peers().await?;
    named.retain(|each| Some(each.gateway) == id || (url.is_some() && each.url == url));
    if let [one, other, ..] = &named[..] {
        bail!("both {} and {} name that URL; give the identifier", one.gateway, other.gateway);
    }
    let PeerStatus { gateway, url, queued, .. } = named.pop().with_context(|| {
        format!("no listed Gateway has the URL or identifier {peer:?}; see `aep peer list`")
    })?;
    admin.remove_peer(gateway).await?;
    if json {
        return Ok(output::json(&json!({"gateway": gateway, "url": url, "queued": queued}))?);
    }
    say!("Removed {gateway}.")?;
    if queued > 0 {
        say!("The mail that waits for it, {}, will be tried over HTTP.", count(queued, "envelope"))?;
    }
    Ok(())
}

async fn list(dir: &Dir, json: bool) -> Result<()> {
    let admin = dir.admin();
    let mut peers = admin.peers().await?;
    peers.sort_by(|one, other| one.url.cmp(&other.url));
    if json {
        return Ok(output::json(&peers)?);
    }
    if peers.is_empty() {
        return Ok(say!("No Gateway is listed. Add one with `aep peer add`.")?);
    }
    let name = |peer: &PeerStatus| peer.url.clone().unwrap_or_else(|| "(frozen)".into());
    let mut rows = vec![["URL", "SESSION", "QUEUED", "GATEWAY"].map(String::from)];
    for peer in &peers {
        let session = match &peer.transport {
            Some(transport) if peer.connected => transport.clone(),
            Some(transport) => format!("none, using {transport}"),
            None => "none".into(),
        };
        rows.push([name(peer), session, peer.queued.to_string(), peer.gateway.to_string()]);
    }
    output::table(&rows)?;
    for (peer, error) in peers.iter().filter_map(|peer| Some((peer, peer.last_error.as_ref()?))) {
        say!("{}: {error}", name(peer))?;
    }
    if !admin.is_running()? {
        say!("This Gateway is not running.")?;
    }
    Ok(())
}
