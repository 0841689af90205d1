use std::net::SocketAddr;
use std::time::Duration;

use aep_config::parse_listen_address;
use aep_node::Daemon;
use anyhow::Result;
use clap::Args;
use mimalloc::sys::mi_option_purge_delay;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use super::Dir;
use crate::log;

#[derive(Args)]
#[command(
    after_help = "The settings are in the folder's aep.toml. A variable overrides one: AEP_LOG=debug overrides `log`.
SIGTERM or Ctrl-C stops the Gateway cleanly. A kill loses nothing either.
On PostgreSQL, processes that are started from copies of one folder are one Gateway."
)]
pub(crate) struct Serve {
    #[command(flatten)]
    dir: Dir,
    /// Where to listen for HTTP [default: as in the settings]
    #[arg(long, value_name = "IP:PORT", value_parser = parse_listen_address)]
    http: Option<SocketAddr>,
    /// Where to listen for QUIC, on UDP [default: as in the settings]
    #[arg(long, value_name = "IP:PORT", value_parser = parse_listen_address)]
    p2p: Option<SocketAddr>,
    /// The TCP port for peers whose UDP is blocked [default: as in the settings; with --p2p, any free port]
    #[arg(long, value_name = "PORT")]
    p2p_tcp_port: Option<u16>,
    /// Where to serve the console and metrics [default: as in the settings; with --http, any free port]
    #[arg(long, value_name = "IP:PORT", value_parser = parse_listen_address)]
    admin: Option<SocketAddr>,
    /// For a restored Gateway whose peers cannot say so: its Card has not changed since the backup. If it has,
    /// the next change freezes it until `aep key recover`
    #[arg(long)]
    assume_latest: bool,
}

impl Serve {
    pub(crate) async fn run(self) -> Result<()> {
        // Whoever chooses ports may run several processes here, which fixed ones would make collide.
        let any_port = SocketAddr::from(([127, 0, 0, 1], 0));
        let addresses =
            [("HTTP", self.http), ("P2P", self.p2p), ("ADMIN", self.admin.or(self.http.and(Some(any_port))))];
        let mut settings =
            Vec::from_iter(addresses.into_iter().filter_map(|(name, at)| Some((name, at?.to_string()))));
        settings.extend(
            self.p2p_tcp_port.or(self.p2p.and(Some(0))).map(|port| ("P2P_TCP_PORT", port.to_string())),
        );
        let folder = self.dir.folder_with(settings);
        let config = folder.config()?;
        log::with_times(config.log, config.log_format);
        if self.assume_latest {
            self.dir.admin().assume_latest().await?;
        }
        raise_file_limit();
        let stop = stop_signal()?;
        let daemon = in_clean_pages(Daemon::start(&folder)).await?;
        let own = daemon.node().gateway().own_history().await?;
        let p2p = own.head()?.link_address().map(|link| link.addresses.join(",")).unwrap_or_default();
        tracing::info!(gateway = %own.actor(), url = %config.public_url()?, http = %config.http, https = config.https.map(tracing::field::display), %p2p, store = %config.store, "serving");
        if folder.recovery_file().exists() && !config.allow_private_addresses {
            tracing::warn!(file = %folder.recovery_file().display(), "the recovery key is still here; move it off this machine");
        }
        tokio::select! {
            biased;
            stopped = daemon.run_until(stop) => stopped?,
            () = give_memory_back() => {}
        }
        tracing::info!("stopped");
        Ok(())
    }
}

/// What a Gateway makes as it starts lives as long as it does, and would keep resident whatever was freed in its place.
async fn in_clean_pages<T>(start: impl Future<Output = T>) -> T {
    let usual_delay = mimalloc::option_get(mi_option_purge_delay);
    mimalloc::collect(true);
    mimalloc::option_set(mi_option_purge_delay, 0);
    let started = start.await;
    mimalloc::option_set(mi_option_purge_delay, usual_delay);
    started
}

/// The allocator returns freed memory only while it is being used, so a quiet Gateway would stay at its peak.
async fn give_memory_back() {
    loop {
        tokio::time::sleep(Duration::from_secs(20)).await;
        // Each thread collects only its own. One that is busy for a moment leaves the next task to another.
        let mut threads = JoinSet::new();
        for _ in 0..tokio::runtime::Handle::current().metrics().num_workers() {
            threads.spawn(async {
                std::thread::sleep(Duration::from_millis(1));
                mimalloc::collect(true);
            });
        }
        threads.join_all().await;
        // This thread is no worker.
        mimalloc::collect(true);
    }
}

/// Each waiting agent holds a connection, and the usual soft limit is 1,024 files.
pub(crate) fn raise_file_limit() {
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
}

/// Catches SIGTERM and SIGINT from now on, and resolves at the first.
pub(crate) fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            biased;
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
