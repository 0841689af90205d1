use aep_protocol::{Envelope, Evidence, Id, Receipt, Record, json};
use aep_store::Rows;

use crate::tables::{INBOX, INBOX_IDS, Received, SENT, SENT_IDS, SentRow};
use crate::{Agent, Error};

impl Agent {
    /// A message, sent or received, with its receipts and the Cards that prove it without any Gateway.
    pub async fn export(&self, id: &Id) -> Result<Evidence, Error> {
        let (view, missing) = (self.store().snapshot().await?, || Error::NoSuchMessage(id.clone()));
        if let Some(number) = SENT_IDS.get(&*view, id).await? {
            return self.export_sent(SENT.get(&*view, &number).await?.ok_or_else(missing)?).await;
        }
        let (_, (number, _)) =
            INBOX_IDS.scan(&*view, Rows::first(1).under(id)).await?.pop().ok_or_else(missing)?;
        let Received { envelope, appended_at, chain } =
            INBOX.get(&*view, &number).await?.ok_or_else(missing)?;
        let mut evidence = Evidence::default();
        evidence.envelope = Some(Envelope::parse(envelope.as_bytes()).map_err(Error::damaged)?);
        evidence.appended_at = Some(appended_at);
        // Later versions may revoke the key. If they have frozen the sender, the chain of that time is the proof.
        let then = self.chain(chain).await?;
        let now = self.contact(then.actor()).await?.filter(|history| history.head().is_ok());
        evidence.cards = now.unwrap_or(then).cards().to_vec();
        Ok(evidence)
    }

    async fn export_sent(&self, row: SentRow) -> Result<Evidence, Error> {
        let (envelope, mut evidence) = (row.envelope()?, Evidence::default());
        // The recipient's chain shows that a receipt came from its home.
        let mut chains = vec![self.history().await?];
        chains.extend(self.contact(envelope.header().to).await?.filter(|history| history.head().is_ok()));
        for (text, chain) in &row.receipts {
            let record: Record = json::decode(text.as_bytes()).map_err(Error::damaged)?;
            let entry = Receipt::from_record(&record)?
                .envelopes
                .into_iter()
                .find(|entry| entry.digest == envelope.digest());
            evidence.appended_at = evidence.appended_at.or(entry.and_then(|entry| entry.appended_at));
            evidence.records.push(record);
            chains.push(self.chain(*chain).await?);
        }
        chains.sort_by_key(|history| history.fingerprint());
        chains.dedup_by_key(|history| history.fingerprint());
        evidence.cards = chains.iter().flat_map(|history| history.cards()).cloned().collect();
        evidence.envelope = Some(envelope);
        Ok(evidence)
    }
}
