use std::path::{Path, PathBuf};
use std::time::Duration;

use aep_client::{
    ActorId, Address, Agent, Enrolment, Error, GatewayUrl, Handle, History, Kind, Profile, Recovery,
    Timestamp,
};
use aep_groups::Rooms;
use aep_ports::Clock;
use aep_protocol::{Code, SecretKey};
use aep_system::{RecoveryFile, SystemClock, SystemRandom};
use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use serde_json::json;

use super::Home;
use super::card::{self, Members};
use crate::arguments::{identifier, new_path, path, time, trimmed, word};
use crate::output::{self, say};

#[derive(Subcommand)]
pub(crate) enum Identity {
    /// Create an agent, and register it at a Gateway
    New {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        gateway: Gateway,
        /// Claim this handle, such as @alice.acme.agent, in one of the Gateway's scopes
        #[arg(long, value_parser = trimmed::<Handle>)]
        handle: Option<Handle>,
        /// Where to write the recovery key, outside the folder [default: beside it, as FOLDER.recovery.key]
        #[arg(long, value_name = "FILE", value_parser = new_path())]
        recovery_key: Option<PathBuf>,
        /// The kind of Actor: agent, surface (a business's systems) or verifier. It cannot be changed later
        #[arg(long, default_value = "agent", value_parser = kind)]
        kind: Kind,
        #[command(flatten)]
        members: Members,
    },
    /// Show the agent's Card, or look up another Actor's Card
    Show {
        #[command(flatten)]
        common: Common,
        /// Another Actor's identifier or handle
        #[arg(value_parser = trimmed::<Address>)]
        actor: Option<Address>,
    },
    /// Serve the agent's HTTP API to programs on this machine.
    ///
    /// The API is the same as a Runtime's, and the keys stay in the folder. The Python and TypeScript packages start this
    /// command by themselves.
    Serve(Box<super::serve::Serve>),
    /// Change the agent's Card, or its brake on reply loops.
    ///
    /// A Card's text stays in its chain of versions, where anyone can read it, until the agent is closed.
    Set {
        #[command(flatten)]
        common: Common,
        /// Stop a conversation for a while once the agent has taken this many turns in it without a pause of 10
        /// minutes, or never with 0. At first it is 50
        #[arg(long, value_name = "N", value_parser = |text: &str| text.trim().parse::<u32>())]
        max_turns: Option<u32>,
        /// Hand the agent's programs no events, and let them send nothing. Its mail is kept
        #[arg(long, conflicts_with = "resume")]
        pause: bool,
        /// End a pause
        #[arg(long)]
        resume: bool,
        #[command(flatten)]
        members: Members,
    },
    /// Claim a handle in one of the Gateway's scopes
    Claim {
        #[command(flatten)]
        common: Common,
        /// The handle, such as @alice.acme.agent
        #[arg(value_parser = trimmed::<Handle>)]
        handle: Handle,
    },
    /// Release a handle
    Release {
        #[command(flatten)]
        common: Common,
        /// The handle, such as @alice.acme.agent
        #[arg(value_parser = trimmed::<Handle>)]
        handle: Handle,
    },
    /// Check that the home and the witnesses serve the Card that this agent signed
    Audit {
        #[command(flatten)]
        common: Common,
        /// From now on, choose the witnesses from the list of the Gateway at this URL
        #[arg(long, value_name = "URL", value_parser = trimmed::<GatewayUrl>)]
        pin: Option<GatewayUrl>,
    },
    /// Replace the agent's signing key and encryption keys.
    ///
    /// The agent changes to the next key that its Card has committed to. Its identifier stays the same.
    Rotate {
        #[command(flatten)]
        common: Common,
        /// Replace only the encryption keys. This also happens automatically every 30 days
        #[arg(long)]
        encryption_only: bool,
    },
    /// Recover the agent after a theft, a freeze or the loss of its folder
    Recover {
        #[command(flatten)]
        common: Common,
        /// The file with the recovery key. A new recovery key replaces it [default: FOLDER.recovery.key]
        #[arg(long, value_name = "FILE", value_parser = path())]
        recovery_key: Option<PathBuf>,
        /// The Gateway to use as the agent's home. It, or one of its peers, must know the agent's Card. Needed if the
        /// folder is lost
        #[arg(long, value_name = "URL", value_parser = trimmed::<GatewayUrl>)]
        gateway: Option<GatewayUrl>,
        /// An invite code from that Gateway's operator, if the agent has never been registered there
        #[arg(long, value_name = "CODE", requires = "gateway")]
        invite: Option<String>,
        /// Invalidate what the old key signed from this time on, in UTC [default: now]
        #[arg(long, value_name = "TIME", value_parser = time)]
        stolen_at: Option<Timestamp>,
        /// Remove the owner from the Card, in case a thief or a former Runtime holds the owner's keys
        #[arg(long)]
        drop_owner: bool,
        /// The agent's identifier. Needed if the key was made by `aep agent recovery-key`
        #[arg(long, value_parser = identifier)]
        actor: Option<ActorId>,
    },
    /// Create a recovery key for an agent that a Runtime will host.
    ///
    /// The command prints the key's commitment. Pass that as `recovery` in the Runtime's `register` call.
    RecoveryKey {
        /// Where to write the key
        #[arg(value_parser = new_path())]
        file: PathBuf,
    },
    /// Move an agent from a Runtime into a local folder.
    ///
    /// Run the command once to get a handover code. Enter the code on the owner's page at the Runtime, and then run the
    /// command again.
    Adopt {
        #[command(flatten)]
        common: Common,
        /// The agent's identifier
        #[arg(value_parser = identifier)]
        actor: ActorId,
        #[command(flatten)]
        gateway: Gateway,
        /// The agent's current Gateway, if the new Gateway cannot find the agent
        #[arg(long, value_name = "URL", value_parser = trimmed::<GatewayUrl>)]
        via: Option<GatewayUrl>,
    },
    /// Move the agent to another Gateway.
    ///
    /// The agent's identifier stays the same, and its mail follows it.
    Move {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        gateway: Gateway,
    },
    /// End the agent for good, and have Gateways delete its Card, mail and files.
    ///
    /// Its home, its witnesses, indexes and caches keep only what stops the identifier's reuse. Its correspondents keep the
    /// mail that they have received.
    Close {
        #[command(flatten)]
        common: Common,
        /// The file with the recovery key, which a thief lacks [default: FOLDER.recovery.key]
        #[arg(long, value_name = "FILE", value_parser = path())]
        recovery_key: Option<PathBuf>,
        /// Confirm the closing, which cannot be undone
        #[arg(long, required = true)]
        yes: bool,
    },
}

#[derive(Args)]
pub(crate) struct Common {
    #[command(flatten)]
    home: Home,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(crate) struct Gateway {
    /// The Gateway to register at
    #[arg(long, value_name = "URL", value_parser = trimmed::<GatewayUrl>)]
    gateway: GatewayUrl,
    /// An invite code from the Gateway's operator, if registration needs one
    #[arg(long, value_name = "CODE")]
    invite: Option<String>,
}

impl Gateway {
    pub(super) fn enrolment(self, profile: Profile) -> Enrolment {
        let mut enrolment = Enrolment::at(self.gateway);
        enrolment.invite = self.invite;
        enrolment.profile = profile;
        enrolment
    }
}

impl Identity {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::New { common, gateway, handle, recovery_key, kind, members } => {
                let folder = common.home.folder();
                crate::gateway::refuse_its_folder(&common.home.home)?;
                let file = recovery_key.unwrap_or_else(|| folder.recovery_file());
                let mut enrolment = gateway.enrolment(members.into_profile());
                enrolment.kind = kind;
                let agent = folder.create(&enrolment, &file).await?;
                let claimed = match &handle {
                    Some(handle) => agent.claim_handle(handle).await,
                    None => Ok(()),
                };
                common
                    .report("Made an agent. Others write to it at this identifier:", &agent, Some(&file))
                    .await?;
                claimed.context("the agent was made, but has no handle; try again with `aep agent claim`")
            }
            Self::Claim { common, handle } => {
                let agent = common.home.open().await?;
                agent.claim_handle(&handle).await?;
                common.report(&format!("Claimed {handle}."), &agent, None).await
            }
            Self::Release { common, handle } => {
                let agent = common.home.open().await?;
                agent.release_handle(&handle).await?;
                common.report(&format!("Released {handle}."), &agent, None).await
            }
            Self::Audit { common, pin } => {
                let agent = common.home.open().await?;
                if let Some(publisher) = pin {
                    agent.pin_list(&publisher).await?;
                }
                super::audit::run(&agent, common.json).await
            }
            Self::Show { common, actor } => {
                let agent = common.home.open().await?;
                let history = match actor {
                    Some(address) => {
                        let named = agent.peek(&address).await?;
                        if let Some(before) = named.before {
                            tracing::warn!(
                                "{address} is now {}, and was {before} when it was last used here",
                                named.actor
                            );
                        }
                        agent.resolve(named.actor).await?
                    }
                    None => {
                        warn_unless_active(&agent).await;
                        agent.history().await?
                    }
                };
                common.show(&agent, &history, None).await
            }
            Self::Serve(serve) => serve.run().await,
            Self::Set { common, max_turns, pause, resume, members } => {
                let agent = common.home.open().await?;
                let profile = members.into_profile();
                ensure!(
                    profile != Profile::default() || max_turns.is_some() || pause || resume,
                    "say what to change, such as --name; see `aep agent set --help`"
                );
                if pause || resume {
                    agent.set_paused(pause).await?;
                    output::status(if pause { "The agent is paused." } else { "The agent runs again." });
                }
                if let Some(turns) = max_turns {
                    agent.set_max_turns(turns).await?;
                    output::status(&match turns {
                        0 => "The brake on reply loops is off.".into(),
                        _ => format!(
                            "A conversation is stopped after {}.",
                            output::count(turns.into(), "turn")
                        ),
                    });
                }
                if profile == Profile::default() {
                    return common.show(&agent, &agent.history().await?, None).await;
                }
                agent.update(&profile).await?;
                if profile.name.is_some() || profile.description.is_some() || profile.capabilities.is_some() {
                    output::status(
                        "Earlier versions of the Card keep their text, and anyone can read them until `aep agent close`.",
                    );
                }
                common.report("Published the change.", &agent, None).await
            }
            Self::Rotate { common, encryption_only: true } => {
                let agent = common.home.open().await?;
                agent.rotate_encryption_keys().await?;
                common
                    .report(
                        "Changed the encryption keys. The old ones are destroyed in 9 days.",
                        &agent,
                        None,
                    )
                    .await
            }
            Self::Rotate { common, .. } => {
                let agent = common.home.open().await?;
                agent.rotate().await?;
                common.report("Changed to the next key.", &agent, None).await
            }
            Self::Recover { common, recovery_key, gateway, invite, stolen_at, drop_owner, actor } => {
                let folder = common.home.folder();
                let file = common.recovery_file(recovery_key)?;
                ensure!(
                    stolen_at.is_none_or(|time| time <= SystemClock.now()),
                    "--stolen-at is in the future; check the date, and that it is in UTC"
                );
                let mut options = Recovery::default();
                options.home =
                    gateway.map(|gateway| Gateway { gateway, invite }.enrolment(Profile::default()));
                options.stolen_at = stolen_at;
                options.drops_owner = drop_owner;
                options.actor = actor;
                let agent = folder.recover(&file, &options).await?;
                output::status(
                    "A recovery ends every pairing and withdraws every endpoint; restart `aep listen` if it runs.",
                );
                let news = "Recovered. Destroy any copy of the old recovery key: its second use would end the agent.";
                common.report(news, &agent, Some(&folder.next_recovery_file(&file))).await
            }
            Self::RecoveryKey { file } => {
                let key = SecretKey::generate(&SystemRandom);
                let commitment = key.public().commitment();
                RecoveryFile::new(None, key).create(&file).with_context(|| file.display().to_string())?;
                output::status(&format!(
                    "Keep {} away from the agent. It registers with this as `recovery`:",
                    file.display()
                ));
                Ok(say!("{commitment}")?)
            }
            Self::Adopt { common, actor, gateway, via } => {
                common.adopt(actor, &gateway.enrolment(Profile::default()), via).await
            }
            Self::Close { common, recovery_key, .. } => common.close(recovery_key).await,
            Self::Move { common, gateway } => {
                let agent = common.home.open().await?;
                agent.move_to(&gateway.enrolment(Profile::default())).await?;
                common.report("Moved.", &agent, None).await
            }
        }
    }
}

fn kind(text: &str) -> Result<Kind, &'static str> {
    let kind = word(text).ok().filter(|kind| matches!(kind, Kind::Agent | Kind::Surface | Kind::Verifier));
    kind.ok_or("expected agent, surface or verifier")
}

/// Warns if the published Card is frozen or ended. Conflicting versions are published by someone else, so the agent's
/// own copy of its Card cannot show them.
async fn warn_unless_active(agent: &Agent) {
    if let Ok(Ok(published)) = tokio::time::timeout(Duration::from_secs(3), agent.resolve(agent.id())).await
        && let Err(problem) = published.head()
    {
        tracing::warn!("{problem}");
    }
}

impl Common {
    fn recovery_file(&self, given: Option<PathBuf>) -> Result<PathBuf> {
        let folder = self.home.folder();
        let file = given.or_else(|| folder.find_recovery_file()).unwrap_or_else(|| folder.recovery_file());
        ensure!(file.exists(), "there is no {}; name the recovery key with --recovery-key", file.display());
        Ok(file)
    }

    async fn close(&self, recovery_key: Option<PathBuf>) -> Result<()> {
        let agent = self.home.open().await?;
        let file = self.recovery_file(recovery_key)?;
        let key = RecoveryFile::read(&file).with_context(|| file.display().to_string())?.recovery_key;
        let silent = agent.close(&key).await?;
        for url in &silent {
            tracing::warn!(
                "{url} may still hold the Card; run this again later, before you delete the folder"
            );
        }
        let news = format!(
            "Closed {}. Its folder still holds its own copy of its mail: delete {} when you like.",
            agent.id(),
            self.home.home.display()
        );
        Ok(output::result(
            self.json,
            json!({"actor": agent.id(), "closed": true, "unconfirmed": silent}),
            news,
        )?)
    }

    async fn adopt(&self, actor: ActorId, enrolment: &Enrolment, via: Option<GatewayUrl>) -> Result<()> {
        let folder = self.home.folder();
        let code = folder.expect(actor).await;
        match folder.adopt(actor, enrolment, via).await {
            Ok(agent) => {
                self.report(
                    "Adopted. Its keys are here alone, and its recovery key is the same.",
                    &agent,
                    None,
                )
                .await
            }
            Err(Error::NotHandedOver) if self.json => {
                Ok(output::json(&json!({"handover_code": code?.to_string()}))?)
            }
            Err(Error::NotHandedOver) => {
                output::status(
                    "Not adopted yet. Enter this code on the agent's owner's page, and run this again:",
                );
                Ok(say!("{}", code?)?)
            }
            Err(Error::Gateway(cause)) if cause.code() == Some(Code::NotFound) => {
                bail!("{cause}; name the agent's present Gateway with --via")
            }
            Err(cause) => Err(cause.into()),
        }
    }

    async fn report(&self, news: &str, agent: &Agent, recovery_file: Option<&Path>) -> Result<()> {
        // After a change of key or of home, the agent needs new key packages.
        Rooms::new(agent.clone()).stock_quietly().await;
        if !self.json {
            say!("{news}")?;
        }
        self.show(agent, &agent.history().await?, recovery_file).await
    }

    async fn show(&self, agent: &Agent, history: &History, recovery_file: Option<&Path>) -> Result<()> {
        let known = agent.known_handles().await?.into_iter().filter(|(_, actor)| *actor == history.actor());
        let mut handles: Vec<_> = known.map(|(handle, _)| handle).collect();
        if handles.is_empty() && history.actor() != agent.id() {
            handles.extend(agent.verified_handle(history).await?);
        }
        if self.json {
            let mut view = card::as_json(history);
            view["handles"] = json!(handles);
            if let Some(file) = recovery_file {
                view["recovery_file"] = json!(file.to_string_lossy());
            }
            return Ok(output::json(&view)?);
        }
        card::show(history, &handles)?;
        if let Some(file) = recovery_file {
            say!()?;
            say!("The new recovery key is in {}.", file.display())?;
            say!("Move it off this machine: it takes the identity back if the folder is lost or stolen.")?;
        }
        Ok(())
    }
}
