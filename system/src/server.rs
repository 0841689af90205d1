//! HTTP/1.1 on a TCP socket, with every connection and wait bounded.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// Further ones wait in the system's backlog.
const MAX_CONNECTIONS: usize = 32_768;
const BACKLOG: u32 = 4096;
/// For a request's head to arrive, and so also for an idle connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BUFFER_BYTES: usize = 128 << 10;
/// A client that stops reading cannot hold a connection for ever. After this it is asked to reconnect.
const MAX_CONNECTION_AGE: Duration = Duration::from_mins(10);
/// Longer than any call takes: reading its body, and the longest wait of `sync`.
const LAST_CALL: Duration = Duration::from_mins(2);
/// How long the calls that are under way get when the server stops.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// Serves a router until it is stopped or dropped.
pub struct HttpServer {
    stop: oneshot::Sender<()>,
    accepting: JoinSet<()>,
}

impl HttpServer {
    /// A socket that can be bound again at once after a restart.
    pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    }

    /// Starts serving.
    pub fn serve(socket: TcpListener, router: Router) -> Self {
        let (stop, stopped) = oneshot::channel();
        let mut accepting = JoinSet::new();
        accepting.spawn(accept(socket, router, stopped));
        Self { stop, accepting }
    }

    /// Takes no more connections, and gives the calls that are under way a few seconds.
    pub async fn stop(mut self) {
        _ = self.stop.send(());
        self.accepting.join_next().await;
    }
}

async fn accept(socket: TcpListener, router: Router, mut stopped: oneshot::Receiver<()>) {
    let mut settings = http1::Builder::new();
    settings.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_BUFFER_BYTES);
    let (mut connections, stopping) = (JoinSet::new(), Arc::new(Semaphore::new(0)));
    loop {
        let accepted = tokio::select! {
            biased;
            _ = &mut stopped => break,
            Some(_) = connections.join_next() => continue,
            accepted = socket.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
        };
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(cause) => {
                tracing::warn!(%cause, "a connection could not be accepted");
                sleep(Duration::from_millis(250)).await;
                continue;
            }
        };
        _ = stream.set_nodelay(true);
        let connection =
            settings.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
        let stopping = stopping.clone();
        connections.spawn(async move {
            let mut connection = pin!(connection);
            tokio::select! {
                biased;
                _ = &mut connection => return,
                _ = timeout(MAX_CONNECTION_AGE, stopping.acquire()) => connection.as_mut().graceful_shutdown(),
            }
            _ = timeout(LAST_CALL, connection).await;
        });
    }
    drop(socket);
    stopping.close();
    _ = timeout(STOP_GRACE, async { while connections.join_next().await.is_some() {} }).await;
    connections.shutdown().await;
}
