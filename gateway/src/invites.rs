//! Codes that let an agent register.

use aep_protocol::{Code, Digest, Timestamp};
use aep_store::Transaction;

use crate::tables::{Chore, INVITES, Invite};
use crate::writer::Operation;
use crate::{Core, Error, Gateway, sweeper};

impl Gateway {
    /// Makes a code that admits `uses` agents until `expires_at`. Only its digest is kept.
    pub async fn create_invite(&self, uses: u32, expires_at: Timestamp) -> Result<String, Error> {
        let secret: [u8; 12] = self.ports().random.bytes();
        let code = secret.chunks(2).map(hex::encode).collect::<Vec<_>>().join("-");
        self.write(Create { digest: digest(&code), uses, expires_at }).await?;
        Ok(code)
    }
}

/// Codes are copied from chats and typed from paper, so only their letters and digits count.
fn digest(code: &str) -> Digest {
    let bare: Vec<u8> =
        code.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase()).collect();
    Digest::of_bytes(&bare)
}

struct Create {
    digest: Digest,
    uses: u32,
    expires_at: Timestamp,
}

impl Operation for Create {
    type Output = ();

    async fn apply(&self, core: &Core, txn: &mut Transaction<'_>) -> Result<(), Error> {
        txn.put(&INVITES, &self.digest, &Invite { uses_left: self.uses, expires_at: self.expires_at })?;
        sweeper::schedule(core, txn, self.expires_at, self.digest, &Chore::ForgetInvite)
    }
}

pub(crate) async fn redeem(core: &Core, txn: &mut Transaction<'_>, code: Option<&str>) -> Result<(), Error> {
    let refused = |cause| {
        Error::refused(Code::NotPermitted, format!("{cause}; its operator makes one with `aep invite`"))
    };
    let digest = digest(code.ok_or_else(|| refused("registration at this Gateway needs an invite code"))?);
    let usable = txn
        .get(&INVITES, &digest)
        .await?
        .filter(|invite| invite.uses_left > 0 && core.now() < invite.expires_at);
    let invite =
        usable.ok_or_else(|| refused("the invite code is unknown at this Gateway, used up or expired"))?;
    Ok(txn.put(&INVITES, &digest, &Invite { uses_left: invite.uses_left - 1, ..invite })?)
}
