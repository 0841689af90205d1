//! What `aep agent audit` prints.

use aep_client::{Agent, Copy, Holder};
use aep_protocol::witness::WITNESSES;
use anyhow::{Result, bail};
use serde_json::json;

use crate::output::{self, count, say};

pub(super) async fn run(agent: &Agent, json: bool) -> Result<()> {
    let audit = agent.audit().await?;
    if json {
        let mut view = json!(audit);
        view["sound"] = json!(audit.is_sound());
        output::json(&view)?;
    } else {
        let witnesses = audit.witnesses.iter().map(|witness| row("Witness", witness));
        output::table(&[row("Home", &audit.home)].into_iter().chain(witnesses).collect::<Vec<_>>())?;
        let sound = audit.witnesses.iter().filter(|witness| witness.copy == Copy::Current).count();
        if sound < WITNESSES {
            say!(
                "The latest Card is with {sound} of {WITNESSES} witnesses. --pin URL chooses them from another list."
            )?;
        }
    }
    if audit.witnesses.iter().chain([&audit.home]).any(|holder| holder.copy == Copy::Foreign) {
        bail!(
            "someone else has signed a version of this Card; if that was no copy of yours, run `aep agent recover`"
        );
    }
    match (&audit.difference, audit.home.copy) {
        (Some(difference), _) => {
            let versions = count(difference.missing.len() as u64, "version");
            bail!("the home hides {versions} of this Card from others; leave it with `aep agent move`")
        }
        (None, Copy::Current) => Ok(()),
        (None, Copy::Unknown) => bail!("the home gave no answer, so it could not be checked"),
        _ => bail!(
            "the home lacks the latest Card; `aep inbox` publishes it again, and if that does not help, move"
        ),
    }
}

fn row(role: &str, holder: &Holder) -> [String; 3] {
    let verdict = match holder.copy {
        Copy::Current => "has the latest Card",
        Copy::Behind => "has an older Card",
        Copy::Foreign => "has a version that this agent did not sign",
        Copy::Missing => "does not have the Card",
        _ => "gave no answer",
    };
    [role.into(), holder.gateway.url.to_string(), verdict.into()]
}
