//! The agent's own Card. Every version is stored before it is published, and retried unchanged.

mod adopt;
mod change;
mod clock;
mod create;
mod custody;
mod device;
mod follow;
mod growth;
mod keyring;
mod publish;
mod recover;

use std::sync::Arc;
use std::time::Duration;

pub use adopt::HandoverCode;
use aep_ports::{Bytes, Ports};
use aep_protocol::{
    Card, Contact, Digest, Draft, GatewayUrl, History, Home, Kind, SecretKey, Signer, Timestamp, Visibility,
};
use aep_store::Transaction;
use futures::future::join;
pub use keyring::Encryption;
pub(crate) use keyring::Keyring;
pub use recover::Recovery;

use crate::tables::{FORMER_HOMES, FormerHome, IDENTITY, Identity};
use crate::{Agent, Error};

const CARD_LIFETIME: Duration = Duration::from_hours(90 * 24);

/// Where an agent asks to live.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Enrolment {
    /// The URL that the Gateway's Card names.
    pub gateway: GatewayUrl,
    /// A code from its operator, where registration needs one.
    pub invite: Option<String>,
    /// What the Card says from then on.
    pub profile: Profile,
    /// What sort of Actor a new identity is: an agent, unless set. It never changes afterwards.
    pub kind: Kind,
    /// The commitment to a recovery key that someone else holds. A new identity then makes none of its own.
    pub recovery: Option<Digest>,
    /// Whether to sign all but the Card with a device key, which an owner can revoke by itself.
    pub device_key: bool,
}

/// Changes to what a Card says about its Actor. `None` keeps a member, and an empty value removes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// A name for people to read. It proves nothing.
    pub name: Option<String>,
    /// What the agent is for.
    pub description: Option<String>,
    /// Words for what it can do.
    pub capabilities: Option<Vec<String>>,
    /// The media types (`text/plain`, `image/*`) and protocols that it takes; with none, it takes all.
    pub accepts: Option<Vec<String>>,
    /// Whether it wants to be in an index.
    pub visibility: Option<Visibility>,
    /// Who may write to it.
    pub contact: Option<Contact>,
    /// Which encryption keys it offers. Setting this makes new ones.
    pub encryption: Option<Encryption>,
}

impl Enrolment {
    /// At this Gateway, with no invite and no description.
    pub fn at(gateway: GatewayUrl) -> Self {
        Self {
            gateway,
            invite: None,
            profile: Profile::default(),
            kind: Kind::Agent,
            recovery: None,
            device_key: false,
        }
    }
}

impl Profile {
    fn apply(&self, mut draft: Draft) -> Draft {
        let text = |text: &Option<String>| {
            text.as_ref().map(|text| (!text.is_empty()).then(|| text.as_str().into()))
        };
        let list = |list: &Option<Vec<String>>| {
            list.as_ref().map(|list| (!list.is_empty()).then(|| list.clone().into()))
        };
        let changes: [(_, Option<Option<serde_json::Value>>); 6] = [
            ("name", text(&self.name)),
            ("description", text(&self.description)),
            ("capabilities", list(&self.capabilities)),
            ("accepts", list(&self.accepts)),
            ("visibility", self.visibility.map(|word| Some(word.as_str().into()))),
            ("contact", self.contact.map(|word| Some(word.as_str().into()))),
        ];
        for (member, change) in changes {
            draft = match change {
                Some(Some(value)) => draft.set(member, value),
                Some(None) => draft.remove(member),
                None => draft,
            };
        }
        draft
    }
}

/// The stored identity, parsed.
pub(crate) struct Me {
    pub(crate) stored: Identity,
    pub(crate) history: History,
    pub(crate) head: Card,
    pub(crate) home: Home,
    device: Option<SecretKey>,
}

impl Me {
    pub(crate) fn parse(stored: Option<Identity>) -> Result<Self, Error> {
        let stored = stored.ok_or(Error::NoAgent)?;
        let history = History::from_stored(&stored.chain).map_err(Error::damaged)?;
        let head = history.head().map_err(Error::damaged)?.clone();
        let home = head.home().ok_or_else(|| Error::damaged("the agent's Card names no home"))?.clone();
        Ok(Self { device: device::in_use(&head, &stored.key), stored, history, head, home })
    }

    /// The key that signs all but the Card.
    pub(crate) fn signing_key(&self) -> &SecretKey {
        self.device.as_ref().unwrap_or(&self.stored.key)
    }

    /// Nothing is dated before its key, even if the clock has stepped back.
    pub(crate) fn signer<'a>(&'a self, ports: &'a Ports) -> Signer<'a> {
        self.signer_at(ports.clock.now().max(self.head.key_since()), ports)
    }

    pub(crate) fn signer_at<'a>(&'a self, now: Timestamp, ports: &'a Ports) -> Signer<'a> {
        Signer::new(self.history.actor(), self.signing_key(), now, &*ports.random)
    }
}

impl Agent {
    /// This agent's own Card versions, as it holds them.
    pub async fn history(&self) -> Result<History, Error> {
        Ok(self.me().await?.history.clone())
    }

    /// Read each time, since another process may have changed it, and parsed only if one has.
    pub(crate) async fn me(&self) -> Result<Arc<Me>, Error> {
        self.parsed(IDENTITY.get_encoded(self.store(), &()).await?)
    }

    /// As [`me`](Self::me), as a precondition of `txn`.
    pub(crate) async fn me_in(&self, txn: &mut Transaction<'_>) -> Result<Arc<Me>, Error> {
        self.parsed(txn.get_encoded(&IDENTITY, &()).await?)
    }

    fn parsed(&self, row: Option<Bytes>) -> Result<Arc<Me>, Error> {
        let row = row.ok_or(Error::NoAgent)?;
        let mut last = self.shared.last_me.lock();
        if let Some((_, me)) = last.as_ref().filter(|(parsed, _)| *parsed == row) {
            return Ok(me.clone());
        }
        let me = Arc::new(Me::parse(Some(IDENTITY.decode(&row)?))?);
        *last = Some((row, me.clone()));
        Ok(me)
    }

    /// Notes that the agent lives at `home` from now on, and that `left` must be told and drained.
    fn leave(&self, txn: &mut Transaction<'_>, left: &Home, chosen: bool, home: &Home) -> Result<(), Error> {
        let now = self.now();
        txn.put(
            &FORMER_HOMES,
            &left.gateway,
            &FormerHome { home: left.clone(), chosen, retry_at: now, left_at: now },
        )?;
        txn.delete(&FORMER_HOMES, &home.gateway);
        Ok(())
    }
}

/// The Gateway at `url`, once its Card has shown that the URL is its own, and its clock agrees with this one.
async fn find_home(ports: &Ports, url: &GatewayUrl) -> Result<Home, Error> {
    let binding = crate::Binding::new(ports.http.clone(), url.clone(), aep_ports::Reach::Any);
    // The clock first, since under a slow one the Gateway's own Card is invalid.
    let (clock, found) = join(clock::check_clock(ports, url), binding.identify(ports.clock.now())).await;
    clock?;
    Ok(Home { gateway: found?.actor(), url: url.clone() })
}
