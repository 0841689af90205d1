//! Reading: a message is given again until it is acknowledged.

use aep_client::{ActorId, Id, Message, Timestamp};
use aep_exchange::{Authority, Deals};
use aep_protocol::api::Done;
use aep_protocol::{Code, Problem};
use aep_system::answer::Json;
use axum::Extension;
use axum::extract::State;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;
use utoipa::{IntoParams, ToSchema};

use super::document::Refusals;
use super::{Answer, Body, PATIENCE, Parameters, wait_of, warning_of};
use crate::hosted::tenants::Hosted;
use crate::hosted::{Error, Runtime};
use crate::waiting::await_mail;

pub(super) const INBOX: &str = "/runtime/v1/inbox";
pub(super) const ACK: &str = "/runtime/v1/ack";
const MAX_LIMIT: usize = 100;
const PAGE_BYTES: usize = 1 << 20;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Reading {
    /// If nothing is there, how many seconds to wait for a message.
    #[param(maximum = 45)]
    wait: Option<u64>,
    /// The most messages to give; 20 by default. A page also ends at 1 MiB.
    #[param(minimum = 1, maximum = 100)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Inbox {
    /// Those that are not acknowledged, oldest first.
    messages: Vec<Incoming>,
    /// Whether others follow these.
    more: bool,
    /// Why new mail could not be fetched.
    warning: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Incoming {
    /// For `ack`.
    cursor: u64,
    id: Id,
    /// Verified against the sender's Card.
    from: ActorId,
    /// To answer in.
    thread: Id,
    /// When it reached the mailbox.
    appended_at: Timestamp,
    /// Whether it was encrypted as far as this Runtime.
    sealed: bool,
    /// For whom the sender acts, if it has shown a delegation that is in force now.
    authority: Option<Granted>,
    /// Why a delegation that it showed does not count.
    authority_refused: Option<String>,
    media_type: Option<String>,
    protocol: Option<String>,
    text: Option<String>,
    /// In base64url.
    bytes: Option<String>,
    /// The signed record, if it is neither text nor bytes.
    #[schema(value_type = Option<Object>)]
    record: Option<Value>,
}

/// A verified chain of delegations.
#[derive(Serialize, ToSchema)]
pub(super) struct Granted {
    /// Whose authority it is.
    owner: ActorId,
    /// `{actions, counterparties?, max_amount?}`.
    #[schema(value_type = Object)]
    scope: Value,
    expires_at: Timestamp,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Acknowledgement {
    /// That of the last message that has been dealt with.
    cursor: u64,
}

impl Granted {
    pub(super) fn by(authority: &Authority) -> Self {
        Self {
            owner: authority.owner(),
            scope: json!(authority.last().powers),
            expires_at: authority.last().expires_at,
        }
    }
}

impl Incoming {
    async fn of(cursor: u64, message: Message, deals: &Deals) -> Self {
        let authority = match timeout(PATIENCE, deals.authority_of(&message)).await {
            Ok(judged) => judged.map_err(|cause| cause.to_string()),
            Err(_) => Err("its Actors could not be looked up in time".into()),
        };
        let Message { header, appended_at, sealed, payload, record, .. } = message;
        let member = |name| Some(payload.as_ref().and(record.content()[name].as_str())?.to_owned());
        Self {
            cursor,
            thread: header.thread.unwrap_or(header.id.clone()),
            id: header.id,
            from: header.from,
            appended_at,
            sealed,
            authority: authority.iter().flatten().next().map(Granted::by),
            authority_refused: authority.err(),
            media_type: member("media_type"),
            protocol: member("protocol"),
            text: member("text"),
            bytes: member("bytes"),
            record: payload.is_none().then(|| record.as_value().clone()),
        }
    }
}

/// Read the messages that are not acknowledged, or wait for one.
#[utoipa::path(get, path = INBOX, params(Reading), responses((status = 200, description = "A page of messages", body = Inbox), Refusals))]
pub(super) async fn inbox(
    State(runtime): State<Runtime>,
    Extension(hosted): Extension<Hosted>,
    Parameters(Reading { wait, limit }): Parameters<Reading>,
) -> Answer<Inbox> {
    let (agent, wait, limit) = (&hosted.agent, wait_of(wait)?, limit.unwrap_or(20));
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(Problem::malformed(format!("`limit` is 1 to {MAX_LIMIT}")).into());
    }
    let warning = match runtime.may_fetch(&hosted).await? {
        true => warning_of(wait, await_mail(agent, wait)).await,
        false => Some(
            "this agent's storage is full, so further mail waits at the Gateway until this is acknowledged"
                .into(),
        ),
    };
    let (deals, mut messages, mut bytes, mut next) =
        (hosted.deals(), Vec::new(), 0, agent.hooks().peek(0).await?);
    while let Some((cursor, message)) = next.take_if(|_| messages.len() < limit && bytes < PAGE_BYTES) {
        runtime.brake.heard(agent.id(), message.header.from, message.appended_at);
        bytes += message.record.as_value().to_string().len();
        messages.push(Incoming::of(cursor, message, &deals));
        next = agent.hooks().peek(cursor).await?;
    }
    Ok(Json(Inbox { messages: join_all(messages).await, more: next.is_some(), warning }))
}

/// Acknowledge every message up to a cursor. Doing so again changes nothing.
#[utoipa::path(post, path = ACK, request_body = Acknowledgement, responses((status = 200, description = "Done", body = Done), Refusals))]
pub(super) async fn ack(
    Extension(hosted): Extension<Hosted>,
    Body(Acknowledgement { cursor }): Body<Acknowledgement>,
) -> Answer<Done> {
    let is_known = hosted.agent.hooks().mark_read_through(cursor).await?;
    let unknown =
        || Error::refused(Code::BadCursor, "no message has so high a cursor; give one from `inbox`");
    is_known.then(|| Json(Done::default())).ok_or_else(unknown)
}
