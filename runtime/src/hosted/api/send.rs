//! Sending, once for each idempotency key.

use aep_client::{ActorId, Content, Id, Outgoing, Payload, Sent, Status};
use aep_protocol::{Code, Digest, Envelope, Problem};
use aep_store::Transaction;
use aep_system::answer::Json;
use axum::Extension;
use axum::extract::State;
use axum::http::HeaderMap;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;
use utoipa::ToSchema;

use super::document::Refusals;
use super::{Answer, Body, Named, PATIENCE, actor_at};
use crate::hosted::tables::{SENDS, SENDS_DUE};
use crate::hosted::tenants::Hosted;
use crate::hosted::{Error, Runtime};

pub(super) const SEND: &str = "/runtime/v1/send";
pub(super) const SENT: &str = "/runtime/v1/sent/{id}";

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Letter {
    /// An identifier or a handle.
    to: String,
    /// What to say, up to about 180 KB. Give this or `bytes`.
    text: Option<String>,
    /// In base64url, without padding.
    bytes: Option<String>,
    /// By default `text/plain`, or `application/octet-stream` for bytes.
    media_type: Option<String>,
    /// Whose message this is, such as `a2a`.
    protocol: Option<String>,
    /// To answer a message, its `thread`.
    thread: Option<Id>,
    /// Signed but not encrypted, for a recipient that has no encryption key.
    #[serde(default)]
    plain: bool,
    /// Show the recipient the owner's delegation, with its limits.
    #[serde(default)]
    authority: bool,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Fate {
    id: Id,
    to: ActorId,
    thread: Id,
    /// `queued` or `accepted` on its way, `delivered` once the recipient has fetched it, `processed`, or `rejected`.
    /// A repeated `send` gives `forgotten` if the first message was over and has been removed to make room.
    #[schema(value_type = String)]
    status: Value,
    /// Why it was rejected or put off. It can be the recipient's own text.
    code: Option<String>,
    detail: Option<String>,
}

impl From<Sent> for Fate {
    fn from(Sent { header, status, code, detail, .. }: Sent) -> Self {
        Self {
            thread: header.thread.unwrap_or(header.id.clone()),
            id: header.id,
            to: header.to,
            status: json!(status),
            code,
            detail,
        }
    }
}

impl Letter {
    fn payload(&self) -> Result<Payload, Problem> {
        let bytes = |text| {
            URL_SAFE_NO_PAD
                .decode(text)
                .map_err(|_| Problem::malformed("`bytes` is base64url without padding"))
        };
        let (content, usual_type) = match (&self.text, &self.bytes) {
            (Some(text), None) => (Content::Text(text.clone()), "text/plain"),
            (None, Some(text)) => (Content::Bytes(bytes(text)?), "application/octet-stream"),
            _ => return Err(Problem::malformed("a message has either `text` or `bytes`")),
        };
        let mut payload = Payload::new(self.media_type.as_deref().unwrap_or(usual_type), content);
        payload.protocol.clone_from(&self.protocol);
        Ok(payload)
    }
}

/// Send a signed, encrypted message. After a 200 it is stored, and retried until it expires in 7 days.
#[utoipa::path(
    post, path = SEND, request_body = Letter,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "For 7 days, a call with the same key and body sends nothing more, and tells of the first message.")),
    responses((status = 200, description = "The message", body = Fate), Refusals),
)]
pub(super) async fn send(
    State(runtime): State<Runtime>,
    Extension(hosted): Extension<Hosted>,
    headers: HeaderMap,
    Body(letter): Body<Letter>,
) -> Answer<Fate> {
    let key = headers
        .get("idempotency-key")
        .filter(|key| !key.is_empty())
        .map(|key| Digest::of_bytes(key.as_bytes()));
    let (id, to) = runtime.enqueue(&hosted, key, &letter).await?;
    runtime.schedule.soon(hosted.tenant);
    let delay = timeout(PATIENCE, hosted.agent.flush()).await.ok().and_then(Result::err);
    let sent = match hosted.agent.sent_message(&id).await {
        Err(aep_client::Error::NoSuchMessage(_)) => {
            let thread = letter.thread.unwrap_or(id.clone());
            return Ok(Json(Fate { id, to, thread, status: json!("forgotten"), code: None, detail: None }));
        }
        sent => sent?,
    };
    match sent {
        Sent { status: Status::Rejected, code, detail, .. } => {
            let (code, detail) = (code.unwrap_or_default(), detail.unwrap_or_default());
            // A recipient chooses the code of its own receipt, and must not pass for the Runtime.
            let known =
                code.parse().ok().filter(|code: &Code| !code.is_retryable() && *code != Code::BadCredential);
            Err(Error::refused(
                known.unwrap_or(Code::NotPermitted),
                format!("the message was rejected ({code}): {detail}"),
            ))
        }
        mut sent => {
            sent.detail = delay.filter(|_| sent.in_outbox).map(|cause| cause.to_string()).or(sent.detail);
            Ok(Json(sent.into()))
        }
    }
}

impl Runtime {
    /// The key is stored in the commit that stores the message.
    async fn enqueue(
        &self,
        hosted: &Hosted,
        key: Option<Digest>,
        letter: &Letter,
    ) -> Result<(Id, ActorId), Error> {
        let (request, mut txn, mut prepared) =
            (Digest::of(&json!(letter)), Transaction::new(hosted.store()), None);
        loop {
            if let Some(key) = &key
                && let Some((earlier, id, to)) = txn.get(&SENDS, key).await?
            {
                let conflict = || {
                    Error::refused(
                        Code::IdConflict,
                        "that Idempotency-Key came with another message; use a new one",
                    )
                };
                return (earlier == request).then_some((id, to)).ok_or_else(conflict);
            }
            let outgoing = match &prepared {
                Some(outgoing) => outgoing,
                None => prepared.insert(self.prepare(hosted, letter).await?),
            };
            let id = hosted.agent.hooks().enqueue_in(&mut txn, outgoing).await?;
            if let Some(key) = key {
                txn.put(&SENDS, &key, &(request, id.clone(), outgoing.to))?;
                txn.put(&SENDS_DUE, &(self.now() + Envelope::MAX_LIFETIME, key), &())?;
            }
            if txn.commit().await? {
                return Ok((id, outgoing.to));
            }
        }
    }

    async fn prepare(&self, hosted: &Hosted, letter: &Letter) -> Result<Outgoing, Error> {
        let (payload, to) = (letter.payload()?, actor_at(&hosted.agent, &letter.to).await?);
        let body =
            if letter.authority { hosted.deals().with_authority(&payload).await? } else { payload.into() };
        self.admit_message(hosted, to).await?;
        let mut outgoing = Outgoing::new(to, body);
        (outgoing.thread, outgoing.plain) = (letter.thread.clone(), letter.plain);
        Ok(outgoing)
    }

    pub(super) async fn admit_message(&self, hosted: &Hosted, to: ActorId) -> Result<(), Error> {
        if !self.make_room(hosted).await? {
            return Err(crate::mcp::no_room().into());
        }
        Ok(self.brake.admit(hosted.agent.id(), to)?)
    }
}

/// See what has become of a message.
#[utoipa::path(get, path = SENT, params(("id" = Id, Path, description = "From `send`")), responses((status = 200, description = "The message", body = Fate), Refusals))]
pub(super) async fn sent(
    Extension(Hosted { agent, .. }): Extension<Hosted>,
    Named(id): Named,
) -> Answer<Fate> {
    let id = id.parse()?;
    _ = timeout(PATIENCE, agent.fetch()).await;
    Ok(Json(agent.sent_message(&id).await?.into()))
}
