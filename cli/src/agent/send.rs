use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use aep_client::{
    Address, Body, Content, Error, FileReference, GatewayUrl, Id, Named, Outgoing, Payload, Status,
};
use aep_protocol::{Code, Envelope, json};
use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::Home;
use super::sent::SentView;
use crate::arguments::{self, id, media_type, span, trimmed};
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
    /// What to say [default: standard input]
    text: Option<String>,
    /// Send this file's content, or standard input for -
    #[arg(long, conflicts_with = "text")]
    file: Option<PathBuf>,
    /// Send the reference to an encrypted file, which `aep file make` wrote
    #[arg(long, value_name = "FILE", conflicts_with_all = ["text", "file", "media_type", "protocol", "plain"])]
    reference: Option<PathBuf>,
    /// What the content is [default: text/plain, or application/octet-stream if it is not UTF-8]
    #[arg(long, alias = "type", value_name = "TYPE", value_parser = media_type)]
    media_type: Option<String>,
    /// The protocol whose message this is, such as a2a
    #[arg(long, value_name = "NAME")]
    protocol: Option<String>,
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
        let Some(file) = &self.reference else { return Ok(self.payload()?.into()) };
        let advice = "--reference takes the .ref file that `aep file make` wrote";
        ensure!(
            file.extension().is_none_or(|extension| extension != "age"),
            "{} is the encrypted file; {advice}",
            file.display()
        );
        let text = arguments::read_text(file, Envelope::MAX_BYTES).context(advice)?;
        Ok(FileReference::parse(text.as_bytes()).context(advice)?.into())
    }

    fn payload(&self) -> Result<Payload> {
        let bytes = match (self.text.as_deref(), &self.file) {
            (_, Some(file)) => {
                let is_large =
                    std::fs::metadata(file).is_ok_and(|file| file.len() > Envelope::MAX_BYTES as u64);
                ensure!(
                    !is_large,
                    "{} has more than the limit of 256 KiB; `aep file make` takes any size",
                    file.display()
                );
                arguments::read(file, Envelope::MAX_BYTES)?
            }
            (None, None) if io::stdin().is_terminal() => {
                bail!("give the text, --file FILE, or pipe the content in")
            }
            (None | Some("-"), None) => arguments::read(Path::new("-"), Envelope::MAX_BYTES)?,
            (Some(text), None) => text.into(),
        };
        ensure!(
            !self.plain || FileReference::parse(&bytes).is_err(),
            "that holds the key of a file; send it sealed, with --reference"
        );
        let named = self.text.is_some() || self.file.is_some();
        ensure!(named || !bytes.is_empty(), "standard input is empty; give the text, or --file FILE");
        let (default_type, content) = match String::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => ("text/plain", Content::Text(text)),
            Ok(text) => ("application/octet-stream", Content::Bytes(text.into())),
            Err(other) => ("application/octet-stream", Content::Bytes(other.into_bytes())),
        };
        let mut payload = Payload::new(self.media_type.as_deref().unwrap_or(default_type), content);
        payload.protocol = self.protocol.as_ref().map(|name| name.trim().to_lowercase());
        Ok(payload)
    }
}
