//! What `aep verify` says of a deal.

use aep_client::{Evidence, Timestamp};
use aep_exchange::{Casefile, Claim, Status};
use aep_protocol::exchange::Carrier;
use aep_protocol::owner::Moment;
use anyhow::{Result, ensure};
use serde_json::json;

use super::story::Story;
use super::words::{self, short};
use crate::output::{self, say};

/// It fails for a deal that is disputed, once all is said.
pub(crate) fn explain(casefile: &Casefile, as_json: bool) -> Result<()> {
    let Casefile { deal, knowledge, messages, seal, .. } = casefile;
    // A revocation that `--cards` has brought may be later than the export.
    let revocations = Vec::from_iter(knowledge.histories().flat_map(|history| history.revocations()));
    let changes = knowledge.histories().map(|history| history.changed_at());
    let now = revocations
        .iter()
        .map(|it| it.record.issued_at())
        .chain(changes)
        .fold(seal.issued_at(), Timestamp::max);
    let story = Story { deal, knowledge, now };
    let (stage, disputes, pieces) =
        (deal.stage(now), deal.disputes(knowledge, messages, now), story.pieces());
    let receipts = Vec::from_iter(messages.iter().flat_map(|message| deliveries(&story, message)));
    let revoked = revocations.iter().map(|it| {
        format!("{} signed a revocation {}", story.role(it.record.issuer()), words::grant(&it.record))
    });
    let (revoked, trust) = (Vec::from_iter(revoked), rests_on_trust(&story, casefile, !receipts.is_empty()));
    if as_json {
        output::json(&json!({
            "verified": disputes.is_empty(), "authentic": true, "deal": deal.id(), "stage": stage, "disputes": disputes, "terms": deal.terms(),
            "owner": story.owner(), "proves": pieces, "receipts": receipts, "revocations": revoked,
            "rests_on_trust": trust, "as_of": seal.issued_at(), "exporter": seal.issuer(),
        }))?;
    } else {
        let verdict = if disputes.is_empty() { "" } else { ", and DISPUTED" };
        say!("Verified. The deal {} is {stage}{verdict}.", short(deal.id()))?;
        section("Why it is disputed, though it stays signed", &disputes)?;
        say!()?;
        say!(
            "{}",
            if deal.agreement().is_some() { "What was agreed" } else { "What was proposed, and not agreed" }
        )?;
        words::lines(story.terms()).iter().try_for_each(|line| output::line(line))?;
        say!()?;
        say!("What each piece proves")?;
        for piece in &pieces {
            say!("  {} ({}): {}", piece.kind, piece.lifecycle, piece.statement)?;
            piece.signatures.iter().try_for_each(|signed| say!("      {}", signed.basis))?;
        }
        receipts.iter().try_for_each(|receipt| say!("  receipt: {receipt}"))?;
        revoked.iter().try_for_each(|revocation| say!("  revocation: {revocation}"))?;
        section("What still rests on trust", &trust)?;
        say!()?;
        say!("As of {}, when {} exported it.", seal.issued_at(), story.role(seal.issuer()))?;
        say!(
            "  That Actor chose what is in the file, and a revocation can be dated back. Later ones count only as far"
        )?;
        say!(
            "  as --cards gives the `resolve` answer of every Actor above: an agent's has its keys, an owner's its grants."
        )?;
        if knowledge.signature(seal, seal.issuer()).is_err() {
            say!("  The exporter's own key is not valid at that time.")?;
        }
    }
    ensure!(disputes.is_empty(), "the file is authentic, but the deal is disputed");
    Ok(())
}

fn section(heading: &str, items: &[String]) -> Result<()> {
    if !items.is_empty() {
        say!()?;
        say!("{heading}")?;
    }
    Ok(items.iter().try_for_each(|item| say!("  - {item}"))?)
}

fn deliveries(story: &Story<'_>, message: &Evidence) -> Vec<String> {
    let delivered = story.deal.commands().iter().filter_map(|command| {
        let digest = command.record.digest();
        let approvals =
            story.deal.approvals().iter().filter(|approval| approval.approves == digest).map(Some);
        let (at, approval) = approvals
            .chain([None])
            .find_map(|it| Some((Carrier::delivered_at(message, command, it, story.knowledge)?, it)))?;
        let with = if approval.is_some() { " with its approval" } else { "" };
        Some(format!("the executor's Gateway says that it had the command {}{with} at {at}", short(digest)))
    });
    delivered.collect()
}

fn rests_on_trust(story: &Story<'_>, casefile: &Casefile, has_receipts: bool) -> Vec<String> {
    let deal = story.deal;
    let mut trust = vec![
        "Each identifier is a key. Who holds it, and any name in quotes, is for you to know.".to_owned(),
        "Each time is its signer's own word.".into(),
    ];
    if has_receipts {
        trust
            .push("When the command arrived is the word of the executor's Gateway, by its own clock.".into());
    }
    for attestation in deal.attestations() {
        let fact = match (attestation.claim, attestation.status()) {
            (Claim::Verified, _) => "What was checked",
            (_, Some(Status::Refused)) => continue,
            (_, Some(_)) => "What happened in the world",
            (_, None) => "That money moved",
        };
        trust.push(format!("{fact} is the word of {}.", story.role(attestation.record.issuer())));
    }
    if deal.outcome().is_some_and(|outcome| outcome.approval.is_none()) {
        trust.push("No approval was relied on. Only the executor has checked any outside mandate.".into());
    }
    trust.extend(late_attestation(story, &casefile.messages));
    let frozen = casefile.frozen.iter().map(|actor| story.role(*actor));
    trust.extend(frozen.map(|role| {
        format!("Later Cards show {role} as frozen or ended, so someone else may have had its keys.")
    }));
    if deal.commands().is_empty() {
        trust.push("There is no command, so nothing here shows an owner's authority.".into());
    }
    trust
}

/// After a crash an executor attests later than it acted, and one that acted too late would say the same.
fn late_attestation(story: &Story<'_>, messages: &[Evidence]) -> Option<String> {
    let (deal, outcome) = (story.deal, story.deal.outcome()?);
    let (command, approval) =
        (deal.command(outcome.subject)?, outcome.approval.and_then(|it| deal.approval(it)));
    let Claim::Executed { judged_at, .. } = outcome.claim else { return None };
    let delivered_at =
        messages.iter().filter_map(|it| Carrier::delivered_at(it, command, approval, story.knowledge)).min();
    let check =
        |time| deal.check_executable(command, approval, story.knowledge, Moment::new(time, delivered_at));
    let attested_at = outcome
        .record
        .signatures()
        .iter()
        .map(|each| each.signed_at)
        .fold(outcome.record.issued_at(), Timestamp::max);
    let cause = check(judged_at).ok().and(check(attested_at).err())?;
    Some(format!(
        "That it acted in time, at {judged_at}, is the executor's word. When it attested, at {attested_at}, {cause}."
    ))
}
