//! The agent API and the owner's page, for one agent that holds its own keys.

mod page;

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use aep_ports::Reach;
use aep_protocol::{Code, Digest, MINUTE, Random};
use aep_sdk::Client;
use aep_system::answer::Json;
use aep_system::{SystemRandom, private_file};
use async_trait::async_trait;
use axum::Router;
use axum::extract::Request;
use axum::middleware::map_request;
use axum::routing::get;
use futures::future::join3;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use crate::Error;
use crate::api::request::bearer;
use crate::api::{self, Custodian, Origin, Served, webhook};

/// The name of the file with the bearer token, in the agent's folder.
pub const TOKEN_FILE: &str = "api.token";
/// The name of the file with the password of the owner's page, in the agent's folder.
pub const PASSWORD_FILE: &str = "owner.token";
const MIN_TOKEN_CHARS: usize = 16;
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// How often mail is fetched if nobody asks for it, so that none expires and the Card is renewed.
const FETCH_INTERVAL: Duration = Duration::from_mins(10);

/// Serves one agent to callers who have its token. [`run`](Self::run) has to run alongside its routes.
#[derive(Clone)]
pub struct Server(Served);

struct OwnKeys(Client);

#[async_trait]
impl Custodian for OwnKeys {
    async fn reach(&self) -> Result<Reach, Error> {
        Ok(self.0.agent().hooks().reach().await?)
    }
}

/// Reads the token in [`TOKEN_FILE`] or [`PASSWORD_FILE`], and makes it first if there is none.
pub fn token_at(file: &Path) -> io::Result<String> {
    if !file.exists() {
        let token = format!("aep_token_{}\n", hex::encode(<dyn Random>::bytes::<24>(&SystemRandom)));
        // Another server may make it at the same time.
        private_file::create(file, token).or_else(|cause| if file.exists() { Ok(()) } else { Err(cause) })?;
    }
    let token = std::fs::read_to_string(file)?.trim_start_matches('\u{feff}').trim().to_owned();
    if token.len() < MIN_TOKEN_CHARS || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let cause = format!(
            "a token is one word of at least {MIN_TOKEN_CHARS} characters; delete the file for a new one"
        );
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    Ok(token)
}

impl Server {
    /// A server for `client`, whose callers show `token`.
    pub fn new(client: Client, token: &str) -> Self {
        let client = client.with_gateway_timeout(Served::GATEWAY_TIMEOUT);
        let custodian = Arc::new(OwnKeys(client.clone()));
        let large_bodies = Arc::new(Semaphore::new(Served::LARGE_BODIES_AT_ONCE));
        Self(Served { client, credential: Digest::of_bytes(token.as_bytes()), custodian, large_bodies })
    }

    /// The routes of a server at `url`, which web pages may call only from `origins`.
    pub fn router(&self, url: &str, origins: &[Origin]) -> Router {
        let served = self.0.clone();
        let admit = move |mut request: Request| {
            // Digests are compared, so the time of the comparison tells nothing about the token.
            let shown = bearer(request.headers()).map(|token| Digest::of_bytes(token.as_bytes()));
            std::future::ready(if shown == Some(served.credential) {
                request.extensions_mut().insert(served.clone());
                Ok(request)
            } else {
                let detail =
                    format!("send `Authorization: Bearer` and the token in the agent's {TOKEN_FILE}");
                Err(Error::refused(Code::BadCredential, detail))
            })
        };
        let help = format!("{url}/openapi.json");
        let url = url.to_owned();
        let document = async move || {
            let mut document = api::openapi_at(&url);
            document["paths"].as_object_mut().map(|paths| paths.remove(api::REGISTER));
            Json(document)
        };
        let routes = api::routes()
            .route_layer(map_request(admit))
            .route("/openapi.json", get(document))
            .route("/healthz", get("ok\n"));
        api::normalized(api::guarded(routes, &help, origins))
    }

    /// The routes of the owner's page, at `/owner`. The agent's token does not open it.
    pub fn owner_router(&self, password: &str) -> Router {
        page::router(&self.0, password)
    }

    /// Retries the outbox, keeps the Card and the rooms current, and posts to the webhook. Dropping the future at any
    /// moment loses nothing.
    pub async fn run(&self) -> Infallible {
        join3(self.keep_up(), self.fetch_files(), self.post_events()).await.0
    }

    async fn keep_up(&self) -> Infallible {
        let client = &self.0.client;
        let mut fetch_at = Instant::now();
        loop {
            if Instant::now() >= fetch_at {
                let fetched = client.fetch().await;
                if fetched.is_ok() {
                    client.rooms().stock_quietly().await;
                }
                fetch_at = Instant::now() + if fetched.is_ok() { FETCH_INTERVAL } else { MINUTE };
                fetched.unwrap_or_else(|cause| tracing::warn!("mail could not be fetched: {cause}"));
            }
            sleep(RETRY_INTERVAL).await;
            // A failure shows in the status of the message, or in the next wait for events.
            _ = client.flush().await;
            _ = client.process().await;
            _ = client.deals().fetch_approvals().await;
        }
    }

    async fn fetch_files(&self) -> Infallible {
        loop {
            sleep(MINUTE).await;
            _ = self.0.client.fetch_files(Duration::MAX).await;
        }
    }

    async fn post_events(&self) -> Infallible {
        loop {
            webhook::until_set(&self.0).await;
            if let Err(cause) = webhook::deliver(&self.0).await {
                tracing::warn!("events are not posted to the webhook: {cause}");
                sleep(MINUTE).await;
            }
        }
    }
}
