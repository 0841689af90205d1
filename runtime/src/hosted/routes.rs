//! A Runtime's routes for agents: the agent API, registration, MCP and the onboarding page.

use aep_client::{Binding, Enrolment, History};
use aep_ports::Reach;
use aep_system::answer::Json;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE, VARY, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::{from_fn_with_state, map_request, map_request_with_state, map_response_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};

use super::gate::{self, Caller};
use super::secret::Secret;
use super::tenants::Hosted;
use super::{Error, Runtime, oauth};
use crate::api::request::{self, Answer, Body};
use crate::api::{self, Registered, Registration, Served};

pub(super) fn router(runtime: &Runtime) -> Router<Runtime> {
    let admit = from_fn_with_state(runtime.clone(), gate::admit_agent);
    let mcp = post(mcp)
        .route_layer(admit.clone())
        .route_layer(map_response_with_state(runtime.clone(), oauth::challenge));
    let for_agents = api::routes().route_layer(admit).route(gate::MCP, mcp);
    let document =
        async |State(runtime): State<Runtime>| Json(api::openapi_at(runtime.settings.url.as_str()));
    let routes = Router::new()
        .route(api::REGISTER, post(register))
        .route_layer(map_request(api::check_parameters))
        .route("/", get(front))
        .route("/onboarding.md", get(onboarding))
        .route("/openapi.json", get(document))
        .route("/healthz", get("ok\n"))
        .route_layer(map_request_with_state(runtime.clone(), gate::admit_anyone))
        .merge(for_agents);
    api::guarded(routes, &format!("{}/onboarding.md", runtime.settings.url), &runtime.settings.cors_origins)
}

impl Runtime {
    /// As [`enrol`](Self::enrol), within the caller's limit.
    pub(super) async fn register(
        &self,
        caller: Caller,
        enrolment: &Enrolment,
    ) -> Result<(Hosted, Secret, Secret), Error> {
        // Check the Gateway first, so that a caller who is told to retry does not use up its rate limit.
        self.reach_gateway().await?;
        self.charge_registration(caller)?;
        let enrolled = self.enrol(enrolment).await?;
        // No short timeout applies, since the agent may be invited to a room as soon as this returns.
        enrolled.0.client.rooms().stock_quietly().await;
        Ok(enrolled)
    }

    pub(super) async fn reach_gateway(&self) -> Result<History, Error> {
        let gateway = Binding::new(self.ports.http.clone(), self.settings.gateway.clone(), Reach::Any);
        Ok(gateway
            .timeout(Served::GATEWAY_TIMEOUT)
            .describe(self.now())
            .await
            .map_err(aep_client::Error::from)?)
    }
}

async fn mcp(
    State(runtime): State<Runtime>,
    Extension(hosted): Extension<Hosted>,
    request: Request,
) -> Result<Response, Error> {
    hosted.stock().await;
    let (head, body) = request.into_parts();
    let body = request::read(body).await?;
    Ok(crate::mcp::answer_http(
        hosted.assistant,
        runtime.page_url(hosted.tenant),
        &hosted.cancellations,
        head,
        body,
    )
    .await)
}

async fn register(
    State(runtime): State<Runtime>,
    Extension(caller): Extension<Caller>,
    Body(registration): Body<Registration>,
) -> Answer<Registered> {
    let mut enrolment = runtime.enrolment(registration.invite.clone());
    enrolment.recovery = registration.recovery;
    let changes = registration.changes();
    enrolment.profile = changes.profile();
    let (hosted, credential, link) = runtime.register(caller, &enrolment).await?;
    let agent = &hosted.agent;
    let refusal = match &changes.handle {
        Some(handle) => agent.claim_handle(handle).await.err(),
        None => None,
    };
    Ok(Json(Registered {
        actor: agent.id(),
        credential: credential.text,
        owner_link: runtime.link_url(&link),
        handle: changes.handle.filter(|_| refusal.is_none()),
        warning: refusal.map(|cause| {
            format!("the agent is made, but has no handle; ask for another with POST /runtime/v1/me: {cause}")
        }),
    }))
}

/// A browser gets the page for people, and a program the instructions for agents.
async fn front(runtime: State<Runtime>, headers: HeaderMap) -> impl IntoResponse {
    let is_browser =
        headers.get(ACCEPT).and_then(|it| it.to_str().ok()).is_some_and(|it| it.starts_with("text/html"));
    let page = if is_browser { runtime.front_page() } else { onboarding(runtime).await.into_response() };
    ([(VARY, "accept")], page)
}

async fn onboarding(State(runtime): State<Runtime>) -> impl IntoResponse {
    let described = runtime.reach_gateway().await.ok();
    let handle = match described.and_then(|history| history.head().ok()?.scopes().into_iter().next()) {
        Some(scope) => format!(
            "Add `\"handle\": \"@NAME.{scope}\"` for an address that people can type; ask your owner which NAME."
        ),
        None => "Others write to you at the `actor` that you get.".into(),
    };
    let text = include_str!("onboarding.md")
        .replace("{HANDLE}", &handle)
        .replace("{URL}", runtime.settings.url.as_str());
    ([(CONTENT_TYPE, "text/markdown; charset=utf-8"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], text)
}
