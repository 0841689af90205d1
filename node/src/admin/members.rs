//! The operator's commands for residents: how they come, what is reported of them, and how they leave.

use std::time::Duration;

use aep_gateway::{IssuedInvite, Quota, Report, Resident, ResidentPage, ResidentQuery};
use aep_protocol::{ActorId, Timestamp, json};
use serde::{Deserialize, Serialize};

use super::command::{Command, MAX_ROWS};
use super::{Admin, Locator, Retiring};
use crate::Error;

/// An invite that has just been made.
#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct NewInvite {
    /// The code, which the Gateway does not keep.
    pub code: String,
    /// When it expires, by the Gateway's clock.
    pub expires_at: Timestamp,
}

impl Admin {
    /// Returns the resident agents or, with `rooms`, the rooms, as far as they fit `search`.
    pub async fn residents(&self, rooms: bool, search: &str) -> Result<Vec<Resident>, Error> {
        let mut query = ResidentQuery::default();
        query.rooms = rooms;
        query.search = search.into();
        query.limit = MAX_ROWS;
        let mut all = Vec::new();
        loop {
            query.offset = all.len();
            let page: ResidentPage = self.run(Command::Residents { query: query.clone() }).await?;
            all.extend(page.residents);
            if all.len() >= page.total {
                return Ok(all);
            }
        }
    }

    /// Stops a resident agent or room from sending, or lets it send again. Returns whether anything changed.
    pub async fn set_suspended(&self, actor: ActorId, suspended: bool) -> Result<bool, Error> {
        self.run(Command::Suspend { actor, suspended }).await
    }

    /// Suspends or resumes all who came by the invite with this code or id, and returns them.
    pub async fn set_invited_suspended(&self, invite: &str, suspended: bool) -> Result<Vec<ActorId>, Error> {
        self.run(Command::SuspendInvited { invite: invite.into(), suspended }).await
    }

    /// Replaces a resident's own limits.
    pub async fn set_resident_quota(&self, actor: ActorId, quota: Quota) -> Result<(), Error> {
        self.run(Command::ResidentQuota { actor, quota }).await
    }

    /// Deletes an agent's Card, mail and files.
    pub async fn erase(&self, actor: ActorId) -> Result<(), Error> {
        self.run(Command::Erase { actor }).await
    }

    /// Makes a code that lets `uses` agents register within `lifetime`.
    pub async fn invite(&self, uses: u32, lifetime: Duration) -> Result<NewInvite, Error> {
        let lifetime_ms = lifetime.as_millis().min(json::MAX_INTEGER.into()) as u64;
        self.run(Command::Invite { uses, lifetime_ms }).await
    }

    /// Returns the invites that can be used, and those by which agents have come.
    pub async fn invites(&self) -> Result<Vec<IssuedInvite>, Error> {
        self.run(Command::Invites).await
    }

    /// Ends the invite with this code or id, and returns it as it was.
    pub async fn revoke_invite(&self, invite: &str) -> Result<IssuedInvite, Error> {
        self.run(Command::RevokeInvite { invite: invite.into() }).await
    }

    /// Returns the open reports of abuse, the newest first.
    pub async fn reports(&self) -> Result<Vec<Report>, Error> {
        self.run(Command::Reports).await
    }

    /// Returns a report's evidence file.
    pub async fn evidence(&self, report: &str) -> Result<String, Error> {
        self.run(Command::Evidence { report: report.into() }).await
    }

    /// Deletes a report.
    pub async fn close_report(&self, report: &str) -> Result<(), Error> {
        self.run(Command::CloseReport { report: report.into() }).await
    }

    /// Writes to every resident agent, and returns their number.
    pub async fn announce(&self, text: &str) -> Result<usize, Error> {
        self.run(Command::Announce { text: text.into() }).await
    }

    /// Closes registration, passes the handles to the successor, tells the residents once, and retries all mail.
    pub async fn retire(&self, successor: Option<Locator>, text: &str) -> Result<Retiring, Error> {
        self.run(Command::Retire { successor, text: text.into() }).await
    }

    /// Opens registration again.
    pub async fn cancel_retirement(&self) -> Result<(), Error> {
        self.run(Command::CancelRetirement).await
    }
}
