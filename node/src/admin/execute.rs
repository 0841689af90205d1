//! Carrying out a command, which goes the same way on a running Gateway and on a stopped one.

use std::time::Duration;

use aep_federation::{Federation, PeerStatus, Sessions, examine, lists, ping, succession};
use aep_gateway::{Error, Gateway, Overview, Retirement};
use aep_protocol::json::Json;
use aep_protocol::{ActorId, Code, History, Home, Problem};
use futures::future::{BoxFuture, join_all, try_join_all};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::command::{Command, Effect, MAX_ROWS};
use super::{Locator, NewInvite, Publisher, blocks};
use crate::engine::Engine;
use crate::monitor::{Monitor, Status};

/// Who gives a command.
#[derive(Clone, Serialize)]
pub(super) struct Caller {
    /// The name for the audit log.
    pub(super) name: String,
    pub(super) read_only: bool,
    /// Whether the caller has the Gateway's folder, and so its keys.
    pub(super) has_folder: bool,
}

impl Caller {
    pub(super) fn with_folder(user: &str) -> Self {
        Self { name: format!("{user} (folder)"), read_only: false, has_folder: true }
    }
}

/// What a command runs on. There is a monitor only if the Gateway is running.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) gateway: &'a Gateway,
    pub(super) store: &'a Engine,
    pub(super) monitor: Option<&'a Monitor>,
    pub(super) caller: &'a Caller,
}

/// The lists, and the sessions that result from them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lists {
    /// The lists as they are stored.
    #[serde(flatten)]
    pub overview: Overview,
    /// The sessions on demand and the neighbours, or `None` for a stopped Gateway.
    pub sessions: Option<Sessions>,
}

/// What `retire` has done.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Retiring {
    /// The retirement.
    #[serde(flatten)]
    pub retirement: Retirement,
    /// How many handles were passed to the successor just now.
    pub handles_passed: usize,
    /// How many agents were told just now.
    pub told: usize,
}

impl Command {
    /// The future is boxed, so that the command line's crate does not compile a second copy of this code.
    pub(super) fn execute(self, context: Context<'_>) -> BoxFuture<'_, Result<Json, Error>> {
        Box::pin(async move {
            let Context { gateway, caller, .. } = context;
            let effect = self.effect();
            self.check_caller(&effect, caller)?;
            let Effect::Changes(what) = effect else { return self.dispatch(context).await };
            let recorded = gateway.operator().record(&caller.name, &what, None).await;
            // A reload may be what the operator needs while the store is failing, and the process's log notes it too.
            recorded.or_else(|cause| matches!(self, Self::Reload).then_some(()).ok_or(cause))?;
            let outcome = self.dispatch(context).await;
            if let Err(cause) = &outcome {
                _ = gateway.operator().record(&caller.name, &what, Some(&cause.to_string())).await;
            }
            outcome
        })
    }

    fn check_caller(&self, effect: &Effect, caller: &Caller) -> Result<(), Problem> {
        // A link that could make others would outlast its own end and its revocation.
        let needs_folder = matches!(
            self,
            Self::GrantAccess { .. }
                | Self::AssumeLatest
                | Self::RotateKey
                | Self::NoteBackup
                | Self::Note { .. }
        );
        let detail = match effect {
            Effect::Acts | Effect::Changes(_) if caller.read_only => "this link may only look",
            _ if needs_folder && !caller.has_folder => "a link cannot do that; use the Gateway's folder",
            _ => return Ok(()),
        };
        Err(Problem::new(Code::NotPermitted, detail))
    }

    async fn dispatch(self, context: Context<'_>) -> Result<Json, Error> {
        let Context { gateway, store, monitor, caller } = context;
        let federation = monitor.map(|monitor| &monitor.federation);
        let running = || {
            monitor
                .ok_or_else(|| Problem::unavailable("the Gateway is not running; it does that as it starts"))
        };
        let changes_lists = self.changes_lists();
        let now = gateway.ports().clock.now();
        let operator = gateway.operator();
        let result = match self {
            Self::Status => json!(Status::of(gateway, store, monitor).await?),
            Self::History => json!(monitor.map(Monitor::history)),
            Self::CpuTime => {
                json!(Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default())
            }
            Self::Describe => json!(gateway.directory().describe().await?),
            Self::Settings => json!(running()?.reloader.settings().await),
            Self::Reload => {
                let kept = |cause| Problem::malformed(format!("the settings stay as they were: {cause}"));
                json!(running()?.reloader.reload().await.map_err(kept)?)
            }
            Self::Whoami => json!(caller),
            Self::Peers => json!(context.peers(None).await?),
            Self::Lists => json!(Lists {
                overview: gateway.peers().overview().await?,
                sessions: federation.map(Federation::sessions)
            }),
            Self::Locate { locator } => return Ok(Json::of(&locator.find(gateway).await?)?),
            Self::Examine { gateways } => json!(
                join_all(
                    context
                        .peers(Some(&gateways))
                        .await?
                        .into_iter()
                        .map(|peer| examine(gateway, federation, peer))
                )
                .await
            ),
            Self::Ping { gateways } => {
                let peers = context.peers(Some(&gateways)).await?;
                json!(Vec::from_iter(
                    peers.iter().zip(join_all(peers.iter().map(|peer| ping(gateway, peer))).await)
                ))
            }
            Self::AddPeer { candidate, scopes } => {
                json!(gateway.peers().add_peer(candidate.gateway, candidate.cards, scopes).await?)
            }
            Self::SetScopes { gateway: peer, scopes } => {
                json!(gateway.peers().add_peer(peer, Vec::new(), Some(scopes)).await?)
            }
            Self::RemovePeer { gateway: peer } => json!(gateway.peers().remove_peer(peer).await?),
            Self::FetchList { candidate } => {
                let list =
                    lists::fetch(gateway, &History::new(&candidate.cards, now)?, &candidate.url).await?;
                return Ok(Json::of(&Publisher { candidate, list })?);
            }
            Self::Follow { publisher } => {
                json!(gateway.peers().follow(publisher.candidate.cards, publisher.list).await?)
            }
            Self::Unfollow { publisher } => json!(gateway.peers().unfollow(publisher).await?),
            Self::Apply { publisher } => {
                json!(lists::apply(gateway, publisher.gateway, &publisher.url).await?.listed)
            }
            Self::Decline { gateway: other } => json!(gateway.peers().decline(other).await?),
            Self::Quota { gateway: other, per_minute } => {
                json!(gateway.peers().set_quota(other, per_minute).await?)
            }
            Self::Block { target, reason } => json!(blocks::block(gateway, &target, reason).await?),
            Self::Unblock { target } => json!(blocks::unblock(gateway, &target).await?),
            Self::ImportBlocks { blocks } => json!(blocks::import(gateway, blocks).await?),
            Self::FetchBlocks { locator } => return Ok(Json::of(&blocks::fetch(gateway, &locator).await?)?),
            Self::FollowBlocks { list } => json!(blocks::follow(gateway, list).await?),
            Self::UnfollowBlocks { publisher } => json!(gateway.peers().unfollow_blocks(publisher).await?),
            Self::Invite { uses, lifetime_ms } => {
                let expires_at = now + Duration::from_millis(lifetime_ms);
                json!(NewInvite {
                    code: gateway.directory().create_invite(uses, expires_at).await?,
                    expires_at
                })
            }
            Self::Invites => json!(gateway.directory().invites().await?),
            Self::RevokeInvite { invite } => json!(gateway.directory().revoke_invite(&invite).await?),
            Self::Residents { mut query } => {
                query.limit = query.limit.min(MAX_ROWS);
                json!(operator.residents(&query).await?)
            }
            Self::Suspend { actor, suspended } => json!(operator.set_suspended(actor, suspended).await?),
            Self::SuspendInvited { invite, suspended } => {
                json!(operator.set_invited_suspended(&invite, suspended).await?)
            }
            Self::ResidentQuota { actor, quota } => json!(operator.set_quota(actor, quota).await?),
            Self::Erase { actor } => json!(gateway.erase(actor).await?),
            Self::Handles { search, from, limit } => {
                json!(gateway.discovery().handles(&search, from.as_ref(), limit.min(MAX_ROWS)).await?)
            }
            Self::GrantHandle { handle, actor } => {
                json!(gateway.discovery().grant_handle(handle, actor).await?)
            }
            Self::RemoveHandle { handle } => json!(gateway.discovery().remove_handle(handle).await?),
            Self::Queued { selection, limit } => {
                json!(operator.queued_mail(&selection, limit.min(MAX_ROWS)).await?)
            }
            Self::Retry { gateway: only } => json!(retry(running()?, only).await?),
            Self::Drop { selection } => json!(operator.drop_queued(&selection).await?),
            Self::Trace { id } => json!(operator.trace(&id).await?),
            Self::MailLog { mut query } => {
                query.limit = query.limit.min(MAX_ROWS);
                json!(operator.search_log(&query).await?)
            }
            Self::Top { since, limit } => json!(operator.top(since, limit.min(MAX_ROWS)).await?),
            Self::Names { actors } => json!(operator.names(&actors[..actors.len().min(MAX_ROWS)]).await?),
            Self::Reports => json!(operator.reports().await?),
            Self::Evidence { report } => json!(operator.evidence(&report).await?),
            Self::CloseReport { report } => json!(operator.close_report(&report).await?),
            Self::Announce { text } => json!(operator.announce(&text).await?),
            Self::Retire { successor, text } => json!(context.retire(successor, &text).await?),
            Self::CancelRetirement => json!(operator.cancel_retirement().await?),
            Self::GrantAccess { access } => json!(operator.grant_access(access).await?),
            Self::Accesses => json!(Vec::from_iter(operator.accesses().await?.into_values())),
            Self::RevokeAccess { name } => json!(operator.revoke_access(&name).await?),
            Self::Actions { search, since, limit } => {
                json!(operator.actions(&search, since, limit.min(MAX_ROWS)).await?)
            }
            Self::AssumeLatest => json!(gateway.directory().assume_latest().await?),
            Self::RotateKey => {
                gateway.rotate_key().await?;
                json!(gateway.directory().own_history().await?.head()?)
            }
            Self::NoteBackup => json!(operator.note_backup().await?),
            Self::Note { .. } => json!(()),
        };
        // Apply the new list now, so that the change is in effect when the operator reads the answer.
        if let Some(federation) = federation.filter(|_| changes_lists) {
            federation.read_list().await?;
        }
        Ok(result.into())
    }
}

impl Context<'_> {
    async fn peers(self, only: Option<&[ActorId]>) -> Result<Vec<PeerStatus>, Error> {
        let mut peers = PeerStatus::stored(self.gateway).await?;
        peers.retain(|peer| only.is_none_or(|only| only.contains(&peer.gateway)));
        Ok(self.monitor.iter().fold(peers, |peers, monitor| monitor.federation.with_sessions(peers)))
    }

    /// The handles are passed on before anyone is told, so that an agent that moves at once finds its handle.
    async fn retire(self, successor: Option<Locator>, text: &str) -> Result<Retiring, Error> {
        let gateway = self.gateway;
        let successor = match successor {
            Some(locator) => Some(
                locator.find(gateway).await.map(|found| Home { gateway: found.gateway, url: found.url })?,
            ),
            None => None,
        };
        let retirement = gateway.operator().retire(successor).await?;
        // The handles are passed before anyone is told, and the scope may have been given away since.
        let handles_passed = match retirement.successor.as_ref().filter(|_| !retirement.is_announced) {
            Some(successor) => succession::pass_handles(gateway, successor).await.map_err(|cause| {
                Problem::unavailable(format!("registration is closed, but {} has not taken the handles ({cause}); mend that, and retire again", successor.url))
            })?,
            None => 0,
        };
        let told = gateway.operator().announce_retirement(text).await?;
        if let Some(monitor) = self.monitor {
            retry(monitor, None).await?;
        }
        Ok(Retiring {
            retirement: gateway.directory().retirement().await?.unwrap_or(retirement),
            handles_passed,
            told,
        })
    }
}

/// Retries the mail for one Gateway or for all, and returns the number of envelopes.
async fn retry(monitor: &Monitor, only: Option<ActorId>) -> Result<u64, Error> {
    let mut queues = monitor.gateway.mail().queues().await?;
    queues.retain(|(other, _)| only.is_none_or(|only| only == *other));
    let others = queues.iter().map(|(other, _)| *other).chain(only);
    try_join_all(others.map(|other| monitor.federation.retry(other))).await?;
    Ok(queues.iter().map(|(_, envelopes)| envelopes).sum())
}
