use aep_client::{ActorId, Handle, History, Timestamp};
use aep_exchange::{Authority, Listing, Offer, Powers};
use aep_protocol::State;
use serde::Serialize;

/// From an Actor's verified Card. Its words are its own claims.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Actor {
    /// Its identifier.
    pub actor: ActorId,
    /// One of its handles, verified with the holder of the handle's scope.
    pub handle: Option<Handle>,
    /// Whether it can act.
    pub state: State,
    /// What it calls itself.
    pub name: Option<String>,
    /// What it says that it is for.
    pub description: Option<String>,
    /// Words for what it can do.
    pub capabilities: Vec<String>,
    /// What it offers to do in a deal: `{action, title, description?, price?}`.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Object>))]
    pub listings: Vec<Offer>,
    /// The Card versions behind all this.
    #[serde(skip)]
    pub history: History,
}

/// A verified chain of delegations.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Granted {
    /// Whose authority it is.
    pub owner: ActorId,
    /// `{actions, counterparties?, max_amount?}`.
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub scope: Powers,
    /// When it ends.
    pub expires_at: Timestamp,
}

impl Actor {
    pub(crate) fn of(history: History, handle: Option<Handle>) -> Self {
        let head = history.head().ok();
        let text = |member| Some(head?.text(member)?.to_owned());
        Self {
            actor: history.actor(),
            handle,
            state: history.state(),
            name: text("name"),
            description: text("description"),
            capabilities: head.iter().flat_map(|head| head.list("capabilities")).map(String::from).collect(),
            listings: head.into_iter().flat_map(Listing::all_in).map(|listing| listing.offer).collect(),
            history,
        }
    }
}

impl From<&Authority> for Granted {
    fn from(authority: &Authority) -> Self {
        let link = authority.last();
        Self { owner: authority.owner(), scope: link.powers.clone(), expires_at: link.expires_at }
    }
}
