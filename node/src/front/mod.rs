//! What stands between a socket and the HTTP binding: who calls, how often, and under which path.

use std::net::IpAddr;
use std::sync::Arc;

use aep_protocol::api::path;
use aep_protocol::{Code, Problem, RateLimiter};
use aep_system::{PeerAddress, forwarded_for, guard};
use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{from_fn_with_state, map_request_with_state};
use ipnet::IpNet;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::http::Refusal;
use crate::monitor::{self, Monitor};
use crate::{Error, Node};

struct Front {
    prefix: String,
    proxies: Vec<IpNet>,
    requests_per_minute: u32,
    rates: Mutex<RateLimiter<Instant, IpAddr>>,
}

/// An extension of each request: whose allowance it uses.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) address: IpAddr,
    front: Arc<Front>,
}

pub(crate) fn router(node: &Node, monitor: &Arc<Monitor>) -> Result<Router, Error> {
    let config = node.gateway().config();
    let front = Arc::new(Front {
        prefix: config.public_url()?.path().into(),
        proxies: config.trusted_proxies.clone(),
        requests_per_minute: config.address_requests_per_minute,
        rates: Mutex::default(),
    });
    let calls = node
        .router()
        .layer(map_request_with_state(front.clone(), admit))
        .layer(from_fn_with_state(monitor.clone(), monitor::time_call))
        .merge(monitor::health(monitor));
    // In a router of its own, so that the prefix is gone before a route is chosen.
    Ok(Router::new().fallback_service(calls).layer(map_request_with_state(front, strip_prefix)))
}

/// A proxy may pass the prefix on or take it off, and a prefix such as `/aep` also begins the calls' own paths.
async fn strip_prefix(State(front): State<Arc<Front>>, mut request: Request) -> Request {
    let is_ours = |rest: &&str| {
        ["/aep/v1/", path::DESCRIBE, "/openapi.json", "/healthz", "/readyz"]
            .iter()
            .any(|it| rest.starts_with(it))
    };
    let whole = request.uri().path_and_query().filter(|_| !front.prefix.is_empty());
    if let Some(uri) =
        whole.and_then(|it| it.as_str().strip_prefix(&front.prefix).filter(is_ours)?.parse().ok())
    {
        *request.uri_mut() = uri;
    }
    request
}

async fn admit(State(front): State<Arc<Front>>, mut request: Request) -> Result<Request, Refusal> {
    if let Some(&PeerAddress(peer)) = request.extensions().get() {
        let lines = request.headers().get_all("x-forwarded-for").iter().map(|line| line.as_bytes());
        let caller = Caller { address: guard::caller_at(forwarded_for(peer, lines, &front.proxies)), front };
        caller.charge(1)?;
        request.extensions_mut().insert(caller);
    }
    Ok(request)
}

impl Caller {
    pub(crate) fn charge(&self, requests: u32) -> Result<(), Problem> {
        let (address, allowance) = (self.address, self.front.requests_per_minute);
        if allowance == 0 || requests == 0 {
            return Ok(());
        }
        self.front.rates.lock().admit_many(address, requests, allowance, Instant::now()).map_err(|wait| {
            let detail = format!(
                "{address} may make {allowance} requests a minute here, each 4 KiB counting as one more"
            );
            Problem::new(Code::RateLimited, detail).retry_after(wait)
        })
    }
}
