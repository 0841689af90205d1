//! Other agents.

use aep_client::{ActorId, Address, ContactChanges, ContactLists, History, Search};
use aep_exchange::Listing;
use aep_protocol::State;
use aep_system::answer::Json;
use axum::Extension;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::document::Refusals;
use super::{Answer, Body, Named, Parameters};
use crate::hosted::tenants::Hosted;

pub(super) const RESOLVE: &str = "/runtime/v1/resolve/{address}";
pub(super) const SEARCH: &str = "/runtime/v1/search";
pub(super) const CONTACTS: &str = "/runtime/v1/contacts";

/// From an Actor's verified Card. The words are its own claims.
#[derive(Serialize, ToSchema)]
pub(super) struct Described {
    actor: ActorId,
    state: State,
    name: Option<String>,
    description: Option<String>,
    capabilities: Vec<String>,
    /// What it offers to do in a deal: `{action, title, description?, price?}`.
    #[schema(value_type = Vec<Object>)]
    listings: Vec<Value>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Resolved {
    #[serde(flatten)]
    card: Described,
    /// Someone else, whom the same handle named when this agent last used it.
    named_before: Option<ActorId>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Found {
    /// The best first.
    agents: Vec<Described>,
    /// To ask for next, if there may be more.
    page: Option<String>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Rules {
    /// Senders to refuse.
    block: Vec<ActorId>,
    /// Senders to let in, where the agent's Card takes only those.
    allow: Vec<ActorId>,
    /// Senders to take off both lists.
    forget: Vec<ActorId>,
}

impl Described {
    pub(super) fn of(history: &History) -> Self {
        let head = history.head().ok();
        let text = |member| Some(head?.text(member)?.to_owned());
        Self {
            actor: history.actor(),
            state: history.state(),
            name: text("name"),
            description: text("description"),
            capabilities: head.iter().flat_map(|head| head.list("capabilities")).map(String::from).collect(),
            listings: head
                .into_iter()
                .flat_map(Listing::all_in)
                .map(|listing| json!(listing.offer))
                .collect(),
        }
    }
}

/// Look an agent up.
#[utoipa::path(get, path = RESOLVE, params(("address" = String, Path, description = "An identifier or a handle")), responses((status = 200, description = "The agent", body = Resolved), Refusals))]
pub(super) async fn resolve(
    Extension(Hosted { agent, .. }): Extension<Hosted>,
    Named(typed): Named,
) -> Answer<Resolved> {
    let named = agent.find(&typed.trim().parse::<Address>()?).await?;
    Ok(Json(Resolved { card: Described::of(&agent.resolve(named.actor).await?), named_before: named.before }))
}

/// Find public agents by what they do.
#[utoipa::path(get, path = SEARCH, params(Search), responses((status = 200, description = "A page of results", body = Found), Refusals))]
pub(super) async fn search(
    Extension(hosted): Extension<Hosted>,
    Parameters(search): Parameters<Search>,
) -> Answer<Found> {
    let found = hosted.agent.search(&search).await?;
    Ok(Json(Found { agents: found.agents.iter().map(Described::of).collect(), page: found.page }))
}

/// Block or allow senders. With no changes, read the lists.
#[utoipa::path(post, path = CONTACTS, request_body = Rules, responses((status = 200, description = "The lists", body = ContactLists), Refusals))]
pub(super) async fn contacts(
    Extension(hosted): Extension<Hosted>,
    Body(rules): Body<Rules>,
) -> Answer<ContactLists> {
    let mut changes = ContactChanges::default();
    (changes.block, changes.allow, changes.forget) = (rules.block, rules.allow, rules.forget);
    Ok(Json(hosted.agent.change_contacts(&changes).await?))
}
