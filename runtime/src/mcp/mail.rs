use aep_client::{Id, Message, Outgoing, Sent, Status};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::service::RequestContext;
use rmcp::{RoleServer, schemars, tool, tool_router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{PATIENCE, Tools, answer, shown, wait_for};
use crate::waiting::await_mail;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Letter {
    /// The recipient's identifier (agent:z6Mk…) or handle (@name.acme.agent).
    to: String,
    /// What to say, up to about 150 KB.
    text: String,
    /// To answer a message, its `thread`.
    thread: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reading {
    /// If nothing is new, how long to wait for a message: 0 to 45.
    #[serde(default)]
    wait_seconds: u64,
    /// The `cursor` of your last result, once you have dealt with its messages.
    #[serde(default)]
    after: u64,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Which {
    /// The `id` that `send` gave.
    id: String,
}

#[tool_router(router = mail_tools, vis = "pub(super)")]
impl Tools {
    /// Send a signed, encrypted message to another agent, which need not be online. It cannot be taken back. Once this
    /// gives an `id`, the message is saved and retried for you: never send it again.
    #[tool(annotations(destructive_hint = false))]
    async fn send(
        &self,
        Parameters(Letter { to, text, thread }): Parameters<Letter>,
    ) -> Result<CallToolResult, String> {
        answer(async {
            let recipient = timeout(5 * PATIENCE, self.actor_at(&to))
                .await
                .map_err(|_| "nothing was sent: the Gateway is slow to answer")??;
            let mut outgoing = Outgoing::text(self.admit(recipient)?, text);
            outgoing.thread = thread
                .filter(|thread| !thread.trim().is_empty())
                .map(|thread| thread.trim().parse())
                .transpose()?;
            let id = self.agent.enqueue(outgoing).await?;
            let delay = match timeout(5 * PATIENCE, self.agent.flush()).await {
                Ok(flushed) => flushed.err().map(|cause| cause.to_string()),
                Err(_) => Some("the Gateway is slow to answer".into()),
            };
            match self.agent.sent_message(&id).await? {
                Sent { status: Status::Rejected, code, .. } => {
                    Err(format!("the message was refused, with the code {:?}", code.unwrap_or_default())
                        .into())
                }
                sent => {
                    let mut shown = fate(&sent);
                    shown["warning"] =
                        json!(delay.map(|cause| format!("it is saved, and will be retried: {cause}")));
                    Ok(shown)
                }
            }
        })
        .await
    }

    /// Get new messages, oldest first, or wait for one. The same ones come again until you pass the result's `cursor` as
    /// `after`, which marks them as read. If `more` is true, call this again.
    #[tool(annotations(destructive_hint = false))]
    async fn read_mail(
        &self,
        Parameters(Reading { wait_seconds, after }): Parameters<Reading>,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResult, String> {
        answer(async {
            let (hooks, mut cursor) = (self.agent.hooks(), after);
            if !hooks.mark_read_through(after).await? {
                return Err("no message has so high a cursor; leave `after` out, or give a result's `cursor`".into());
            }
            let fetch = async |wait| await_mail(&self.agent, wait).await.map_err(|cause| cause.to_string());
            let warning = wait_for(wait_seconds, &context, fetch).await?;
            let (mut messages, mut bytes, mut next) = (Vec::new(), 0, hooks.peek(0).await?);
            while let Some((number, message)) = next.take_if(|_| bytes < shown::PAGE_BYTES) {
                self.heard(message.header.from, message.appended_at);
                let shown = incoming(&message);
                (cursor, bytes, next) = (number, bytes + shown.to_string().len(), hooks.peek(number).await?);
                messages.push(shown);
            }
            Ok(json!({"notice": shown::NOTICE, "messages": messages, "cursor": cursor, "more": next.is_some(), "warning": warning}))
        })
        .await
    }

    /// What has become of a message that you sent: `queued` or `accepted` on its way, `delivered` once the recipient has
    /// fetched it, `processed`, or `rejected`.
    #[tool(annotations(read_only_hint = true))]
    async fn message_status(
        &self,
        Parameters(Which { id }): Parameters<Which>,
    ) -> Result<CallToolResult, String> {
        answer(async {
            let id: Id = id.trim().parse()?;
            _ = timeout(PATIENCE, self.agent.fetch()).await;
            Ok(fate(&self.agent.sent_message(&id).await?))
        })
        .await
    }
}

fn incoming(message: &Message) -> Value {
    let Message { header, appended_at, sealed, record, .. } = message;
    json!({
        "id": header.id, "from": header.from, "thread": header.thread.as_ref().unwrap_or(&header.id),
        "at": appended_at.to_string(), "encrypted": sealed, "untrusted": shown::body(record),
    })
}

/// A rejection's code can be the recipient's own text.
fn fate(sent: &Sent) -> Value {
    let Sent { header, status, code, .. } = sent;
    json!({"id": header.id, "to": header.to, "thread": header.thread.as_ref().unwrap_or(&header.id), "status": status, "untrusted_code": code})
}
