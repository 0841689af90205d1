use aep_protocol::exchange::{Command, Deal};
use aep_protocol::owner::{Approval, Knowledge, Moment};
use aep_protocol::{Digest, Evidence, Revocation, Revocations};

use super::Grantor;
use crate::Error;

/// A command that has been checked as far as can be done offline, for a person to read before approving it.
#[derive(Clone, Debug)]
pub struct Request {
    deal: Digest,
    command: Command,
    knowledge: Knowledge,
}

impl Request {
    /// The deal's id.
    pub fn deal(&self) -> Digest {
        self.deal
    }

    /// Exactly what an approval would cover.
    pub fn command(&self) -> &Command {
        &self.command
    }

    /// The Cards of its Actors, as the agent gave them.
    pub fn knowledge(&self) -> &Knowledge {
        &self.knowledge
    }
}

impl Grantor {
    /// Reads what [`Deals::request_approval`](crate::Deals::request_approval) gave. It signs nothing.
    pub async fn review(&self, request: &Evidence) -> Result<Request, Error> {
        let not_one = || Error::refused("this is not a request for approval, which holds one command");
        request.records.iter().find(|record| record.kind() == Command::KIND).ok_or_else(not_one)?;
        let deal = Deal::new(request.records.iter().cloned())?;
        let [command] = deal.commands() else { return Err(not_one()) };
        let owner = command.authority.owner();
        if owner != self.id {
            return Err(Error::refused(format!(
                "only {owner} can approve this command, and this is {}",
                self.id
            )));
        }
        // A thief would leave out what has been revoked from here.
        let (mut known, now) = (request.clone(), self.now());
        known.add_history(&self.history().await?);
        let revoked =
            self.issued().await?.into_iter().filter(|record| record.kind() == Revocation::KIND).collect();
        let revoked = Revocations::new(revoked, known.cards.clone());
        let knowledge =
            known.histories()?.values().map(|history| history.with_revocations(&revoked, now)).collect();
        deal.check_signatures(None, &knowledge, now)?;
        deal.check_requested(command, &knowledge, Moment::new(now, None))?;
        Ok(Request { deal: deal.id(), command: command.clone(), knowledge })
    }

    /// Approves exactly that command, once. The result is for [`Deals::submit`](crate::Deals::submit).
    pub async fn approve(&self, request: &Request) -> Result<Evidence, Error> {
        let record =
            self.issue(|signer| Approval::sign(signer, &request.command.record).map(|it| it.record)).await?;
        let mut approval = Evidence::default();
        approval.records.push(record);
        approval.add_history(&self.history().await?);
        Ok(approval)
    }
}
