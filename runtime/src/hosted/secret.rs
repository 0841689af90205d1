//! Credentials, links, passwords and sessions. Each names its tenant, which stores only its digest.

use aep_protocol::{Digest, Random};

use super::tables::TenantId;

pub(super) struct Secret {
    pub(super) text: String,
    pub(super) tenant: TenantId,
    /// 192 random bits need no slow hash.
    pub(super) digest: Digest,
}

impl Secret {
    /// `purpose` is for a person or a secret scanner that finds it.
    pub(super) fn new(purpose: &str, tenant: TenantId, random: &dyn Random) -> Self {
        let text = format!("aep_{purpose}_{tenant:016x}{}", hex::encode(random.bytes::<24>()));
        Self { digest: Digest::of_bytes(text.as_bytes()), text, tenant }
    }

    pub(super) fn read(typed: &str) -> Option<Self> {
        let text = typed.trim().to_lowercase();
        let tenant = TenantId::from_str_radix(text.rsplit_once('_')?.1.get(..16)?, 16).ok()?;
        Some(Self { digest: Digest::of_bytes(text.as_bytes()), text, tenant })
    }
}
