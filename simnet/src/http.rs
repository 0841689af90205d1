//! The Http port: a request goes to the named host's real router, with no socket between.

use aep_ports::{Http, HttpError, HttpRequest, HttpResponse, Reach};
use aep_protocol::GatewayUrl;
use aep_protocol::api::MAX_ANSWER_BYTES;
use async_trait::async_trait;
use axum::body::{Body, to_bytes};
use axum::http::header::RETRY_AFTER;
use axum::http::{Method, Request, Uri};
use tower::ServiceExt;

use crate::network::{Network, is_private};

pub(crate) struct SimHttp {
    pub(crate) network: Network,
    /// `None` for an agent, whom no partition cuts off.
    pub(crate) host: Option<String>,
}

#[async_trait]
impl Http for SimHttp {
    async fn request(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let uri: Uri = request.url.parse().map_err(failed)?;
        let to = uri.host().unwrap_or_default().to_owned();
        if request.reach == Reach::Public && is_private(&to) {
            return Err(HttpError::PrivateAddress(to));
        }
        let (method, body) =
            request.body.map_or((Method::GET, Default::default()), |body| (Method::POST, body));
        let bytes = body.len() as u64;
        let call = Request::builder().method(method).uri(uri).body(Body::from(body)).map_err(failed)?;
        tokio::time::timeout(request.timeout, self.exchange(&to, call, bytes))
            .await
            .map_err(|_| failed("timed out"))?
    }

    async fn is_private(&self, url: &GatewayUrl) -> bool {
        is_private(url.host())
    }
}

impl SimHttp {
    async fn exchange(&self, to: &str, call: Request<Body>, bytes: u64) -> Result<HttpResponse, HttpError> {
        self.network.travel().await;
        let server = {
            let mut state = self.network.state();
            let silent =
                state.hung.contains(to) || self.host.as_ref().is_some_and(|from| state.are_apart(from, to));
            if self.host.is_some() && !silent {
                let traffic = state.traffic.entry(to.into()).or_default();
                (traffic.http_requests, traffic.bytes) = (traffic.http_requests + 1, traffic.bytes + bytes);
            }
            (!silent).then(|| state.servers.get(to).cloned())
        };
        let Some(server) = server else { return std::future::pending().await };
        let answer = match server {
            None => Err(failed("connection refused")),
            Some(server) => tokio::select! {
                biased;
                () = server.crashed.wait() => Err(failed("connection reset")),
                Ok(response) = server.router.oneshot(call) => Ok(response),
            },
        };
        self.network.travel().await;
        if self.host.is_some() && self.network.loses_answer() {
            return Err(failed("connection reset"));
        }
        let (head, body) = answer?.into_parts();
        let retry_after_s = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Ok(HttpResponse::new(
            head.status.as_u16(),
            retry_after_s,
            to_bytes(body, MAX_ANSWER_BYTES).await.map_err(failed)?,
        ))
    }
}

fn failed(cause: impl std::fmt::Display) -> HttpError {
    HttpError::Failed(cause.to_string())
}
