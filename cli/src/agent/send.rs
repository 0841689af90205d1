use std::path::PathBuf;
use std::time::Duration;

use aep_client::{Address, Body, Error, FileReference, GatewayUrl, Id, Named, Outgoing, Status};
use aep_exchange::Deals;
use aep_protocol::{Code, Envelope, json};
use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::Home;
use super::said::Said;
use super::sent::SentView;
use crate::arguments::{self, id, span, trimmed};
use crate::output::{self, say};

#[derive(Args)]
#[command(after_help = "Examples:
  aep send --home alice @bob.acme.agent \"Dinner at seven?\"
  aep send --home alice agent:z6Mk… --file order.json --media-type application/json
  date | aep send --home alice agent:z6Mk…

The message is encrypted to the recipient, and goes straight to its endpoint if `aep listen` runs there.
If the Gateway is away, the message is kept, and the next send, inbox or sent command retries it.")]
pub(crate) struct Send {
    #[command(flatten)]
    home: Home,
    /// The recipient's identifier or handle
    #[arg(value_parser = trimmed::<Address>)]
    to: Address,
    #[command(flatten)]
    content: Said,
    /// Send the reference to an encrypted file, which `aep file make` wrote
    #[arg(long, value_name = "FILE", conflicts_with_all = ["text", "file", "media_type", "protocol", "plain"])]
    reference: Option<PathBuf>,
    /// The conversation that it belongs to: the id of its first message
    #[arg(long, value_name = "ID", value_parser = id)]
    thread: Option<Id>,
    /// Give up if it is not read within this time; at most 7d
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = span)]
    expires_in: Duration,
    /// The recipient's Gateway, if yours does not list it
    #[arg(long, value_name = "URL", value_parser = trimmed::<GatewayUrl>)]
    via: Option<GatewayUrl>,
    /// An invitation from `aep contact invite`. It is kept, and goes with later mail too
    #[arg(long, value_name = "FILE")]
    invitation: Option<PathBuf>,
    /// Send it signed but not encrypted, so that Gateways can read it
    #[arg(long)]
    plain: bool,
    /// Show the recipient the newest delegation that this agent holds, with its limits
    #[arg(long, conflicts_with = "reference")]
    authority: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Send {
    pub(crate) async fn run(self) -> Result<()> {
        let allowed = Duration::from_millis(1)..=Envelope::MAX_LIFETIME;
        ensure!(allowed.contains(&self.expires_in), "--expires-in must be above 0, and at most 7d");
        let agent = self.home.open().await?;
        let (body, Named { actor: to, before, .. }) =
            (self.body()?, agent.find(&self.to).await.context("nothing was sent or saved")?);
        ensure!(
            before.is_none(),
            "nothing was sent; write to the former identifier, or send again to reach the new one"
        );
        if let Some(file) = &self.invitation {
            let record = json::decode(arguments::read_json(file)?.as_bytes());
            let record = record.with_context(|| format!("{} is not an invitation", file.display()))?;
            let host = agent.accept_invitation(record).await?;
            ensure!(host == to, "the invitation is for writing to {host}, and not to {}", self.to);
        }
        let body = match body {
            Body::Payload(payload) if self.authority => {
                Deals::new(agent.clone()).with_authority(&payload).await?
            }
            body => body,
        };
        let mut outgoing = Outgoing::new(to, body);
        outgoing.plain = self.plain;
        (outgoing.thread, outgoing.lifetime) = (self.thread, self.expires_in);
        if let Some(gateway) = &self.via {
            agent.introduce(to, gateway).await?;
        }
        let sent = match agent.send(outgoing).await {
            Err(Error::Rejected { code, detail })
                if code == Code::NotFound.as_str() && self.via.is_none() =>
            {
                bail!("{detail} ({code}); check the identifier, or name its Gateway with --via URL")
            }
            Err(Error::Rejected { code, detail }) if code == "no_encryption_key" => {
                bail!(
                    "nothing was sent ({code}): {detail}. To send it where Gateways can read it, add --plain"
                )
            }
            sent => sent?,
        };
        if sent.in_outbox {
            let cause = sent.detail.as_deref().unwrap_or("earlier mail to this recipient waits");
            tracing::warn!("the Gateway has not taken it yet: {cause}");
        }
        if self.json {
            return Ok(output::json(&SentView::from(&sent))?);
        }
        let place = match sent.status {
            Status::Queued if sent.in_outbox => ": it is saved here, and `aep sent` retries it",
            Status::Queued => ": your Gateway will deliver it",
            Status::Accepted => ": it is in the recipient's mailbox",
            Status::Delivered if sent.path == aep_client::Path::Direct => {
                ": the recipient's endpoint has signed for it"
            }
            _ => "",
        };
        Ok(say!("{} {}{place}", sent.header.id, sent.status)?)
    }

    fn body(&self) -> Result<Body> {
        let Some(file) = &self.reference else {
            let payload = self.content.payload()?;
            let is_key = |text: &str| FileReference::parse(text.as_bytes()).is_ok();
            ensure!(
                !self.plain || !payload.as_text().is_some_and(is_key),
                "that holds the key of a file; send it sealed, with --reference"
            );
            return Ok(payload.into());
        };
        let advice = "--reference takes the .ref file that `aep file make` wrote";
        ensure!(
            file.extension().is_none_or(|extension| extension != "age"),
            "{} is the encrypted file; {advice}",
            file.display()
        );
        let text = arguments::read_text(file, Envelope::MAX_BYTES).context(advice)?;
        Ok(FileReference::parse(text.as_bytes()).context(advice)?.into())
    }
}
