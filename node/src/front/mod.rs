//! What stands between a socket and the HTTP binding: who calls, how often, and under which path.

use std::net::IpAddr;
use std::sync::Arc;

use aep_protocol::api::path;
use aep_protocol::{Code, Problem, RateLimiter};
use aep_system::{PeerAddress, forwarded_for, guard};
use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use ipnet::IpNet;
use parking_lot::Mutex;
use tokio::time::Instant;
use tower::util::MapRequestLayer;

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
    // Each async layer adds most of a kilobyte to every call that waits, so there is only one.
    let (gate, timer) = (front.clone(), monitor.clone());
    let guard = from_fn(move |mut request: Request, next: Next| {
        let (call, admitted) = (timer.time_call(&request), admit(&gate, &mut request));
        let answering = admitted.map(|()| next.run(request));
        async move {
            call.end(match answering {
                Ok(answering) => answering.await,
                Err(problem) => Refusal(problem).into_response(),
            })
        }
    });
    let calls = node.router().layer(guard).merge(monitor::health(monitor));
    // In a router of its own, so that the prefix is gone before a route is chosen.
    let strip = MapRequestLayer::new(move |request| strip_prefix(&front, request));
    Ok(Router::new().fallback_service(calls).layer(strip))
}

/// A proxy may pass the prefix on or take it off, and a prefix such as `/aep` also begins the calls' own paths.
fn strip_prefix(front: &Front, mut request: Request) -> Request {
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

fn admit(front: &Arc<Front>, request: &mut Request) -> Result<(), Problem> {
    if let Some(&PeerAddress(peer)) = request.extensions().get() {
        let lines = request.headers().get_all("x-forwarded-for").iter().map(|line| line.as_bytes());
        let caller = Caller {
            address: guard::caller_at(forwarded_for(peer, lines, &front.proxies)),
            front: front.clone(),
        };
        caller.charge(1)?;
        request.extensions_mut().insert(caller);
    }
    Ok(())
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
