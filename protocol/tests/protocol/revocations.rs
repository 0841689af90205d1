//! What stays verifiable as history, and what may still be executed.

use aep_protocol::exchange::Stage;
use aep_protocol::owner::Lifecycle;
use aep_protocol::*;

use super::cast::*;
use super::*;

#[test]
fn a_command_whose_key_is_revoked_since_stands_as_history_and_is_not_executed() {
    let cast = Cast::new();
    let (deal, knowledge) = (cast.commanded(), cast.knowing(&[cast.revoke_alice(20)]));
    assert!(knowledge.signature(&deal.commands()[0].record, cast.alice.id()).is_ok());
    assert_eq!(objection(&deal, &knowledge, 19, None), "");
    assert!(objection(&deal, &knowledge, 20, None).contains("revoked"));
    assert!(
        cast.knowing(&[cast.revoke_alice(10)])
            .signature(&deal.commands()[0].record, cast.alice.id())
            .is_err()
    );
}

#[test]
fn only_the_homes_delivered_from_before_and_with_the_approval_makes_an_exception() {
    let cast = Cast::new();
    let (deal, knowledge) = (cast.commanded(), cast.knowing(&[cast.revoke_alice(20)]));
    let (command, approval) = (&deal.commands()[0].record, &deal.approvals()[0].record);
    let message = cast.delivered(&deal, approval, &cast.south);
    assert_eq!(objection(&deal, &knowledge, 30, Some(&message)), "");
    assert!(objection(&deal, &knowledge, 1000, Some(&message)).contains("expired"));
    assert!(
        objection(&deal, &cast.knowing(&[cast.revoke_alice(12)]), 30, Some(&message)).contains("revoked")
    );
    for (last, issuer) in [(approval, &cast.trattoria), (approval, &cast.other), (command, &cast.south)] {
        assert!(
            objection(&deal, &knowledge, 30, Some(&cast.delivered(&deal, last, issuer))).contains("revoked")
        );
    }
}

#[test]
fn a_revoked_delegation_approval_or_device_stops_a_command() {
    let mut cast = Cast::new();
    let deal = cast.commanded();
    for record in [&deal.commands()[0].authority.last().record, &deal.approvals()[0].record] {
        let revoked_by = |signer| cast.knowing(&[Revocation::of_record(&signer, record, at(20)).unwrap()]);
        assert_eq!(objection(&deal, &revoked_by(cast.by_phone(20)), 19, None), "");
        assert!(objection(&deal, &revoked_by(cast.by_phone(20)), 20, None).contains("has revoked"));
        assert_eq!(deal.lifecycle(record, &revoked_by(cast.by_phone(20)), at(20)), Lifecycle::Revoked);
        assert_eq!(objection(&deal, &revoked_by(cast.by(&cast.other, 20)), 20, None), "");
    }
    let card = cast.ada.next_card(&cast, &cast.ada.key, 25, |it| {
        it.remove("device_keys").revoke([cast.phone.public()], at(20))
    });
    cast.ada.history = cast.ada.history.merge(&[card], at(25)).unwrap();
    assert!(objection(&deal, &cast.knowledge(), 26, None).contains("revoked"));
    // Though the head no longer lists the device.
    assert!(cast.knowledge().signature(&deal.approvals()[0].record, cast.ada.id()).is_ok());
}

#[test]
fn a_retired_key_grants_nothing_however_its_thief_dates_it() {
    let mut cast = Cast::new();
    let deal = cast.commanded();
    let card = cast.ada.next_card(&cast, &cast.ada.key, 20, |it| it.remove("device_keys"));
    cast.ada.history = cast.ada.history.merge(&[card], at(20)).unwrap();
    assert!(objection(&deal, &cast.knowledge(), 26, None).contains("retired"));
}

#[test]
fn a_revocation_that_reaches_a_concluded_deal_disputes_it() {
    let cast = Cast::new();
    let deal = cast.settled();
    let message = [cast.delivered(&deal, &deal.approvals()[0].record, &cast.south)];
    let is_disputed = |minute, messages| {
        !deal.disputes(&cast.knowing(&[cast.revoke_alice(minute)]), messages, at(200)).is_empty()
    };
    assert_eq!(
        [1, 10, 12, 13, 31].map(|minute| is_disputed(minute, &message)),
        [true, true, true, false, false]
    );
    assert_eq!([13, 30, 31].map(|minute| is_disputed(minute, &[])), [true, true, false]);
    assert_eq!(deal.stage(at(200)), Stage::Settled);
    assert!(deal.disputes(&cast.knowledge(), &[], at(999_999)).is_empty(), "expiry is no dispute");
}

#[test]
fn only_the_owner_that_the_head_names_revokes_keys() {
    let cast = Cast::new();
    let require =
        |of: &Actor, revocation| of.history.require_revocations(&cast.offer(&[revocation]), at(100));
    let revoked = require(&cast.alice, cast.revoke_alice(5)).unwrap();
    let stored = History::from_stored(&revoked.to_stored()).unwrap();
    assert_eq!(
        (stored.fingerprint(), stored.revoked_since(&cast.alice.key.public())),
        (revoked.fingerprint(), Some(at(5)))
    );
    assert_ne!(revoked.fingerprint(), cast.alice.history.fingerprint());

    let by =
        |signer: Signer<'_>, of: &Actor| Revocation::of_key(&signer, of.id(), of.key.public(), NOW).unwrap();
    assert!(refusal(require(&cast.other, by(cast.by_phone(9), &cast.other))).contains("only the owner"));
    assert!(
        refusal(require(&cast.alice, by(cast.by(&cast.other, 9), &cast.alice))).contains("only the owner")
    );
    assert!(refusal(require(&cast.alice, by(cast.by_phone(200), &cast.alice))).contains("ahead"));
    let forger = Signer::new(cast.ada.id(), &cast.other.key, at(9), &cast.random);
    assert!(refusal(require(&cast.alice, by(forger, &cast.alice))).contains("not signed by a key"));
}

#[test]
fn what_a_stolen_device_revoked_is_undone_with_it_in_any_order() {
    let cast = Cast::new();
    let card = cast.ada.next_card(&cast, &cast.ada.key, 110, |it| it.revoke([cast.phone.public()], at(50)));
    let (thiefs, owners) = (
        cast.offer(&[cast.revoke_alice(0)]),
        Revocations::new(Vec::new(), [cast.ada.history.cards(), &[card]].concat()),
    );
    let held = [&thiefs, &owners, &thiefs].into_iter().fold(cast.alice.history.clone(), |held, offered| {
        held.require_revocations(offered, at(110)).unwrap()
    });
    assert_eq!(held.revoked_since(&cast.alice.key.public()), None);
}

#[test]
fn an_update_under_a_revoked_key_is_valid_and_not_admitted() {
    let cast = Cast::new();
    let held = cast.alice.history.with_revocations(&cast.offer(&[cast.revoke_alice(5)]), at(100));
    let update = [cast.alice.next_card(&cast, &cast.alice.key, 1, |it| it.set("name", "a thief"))];
    assert_eq!(held.merge(&update, at(100)).unwrap().head().unwrap().version(), 1);
    assert!(refusal(held.admit(&update, at(100))).contains("revoked"));
    let next = key("alice next");
    let rotation = cast.alice.next_card(&cast, &next, 100, |it| {
        it.rotate(next.public(), key("after").public().commitment(), at(100))
    });
    assert!(held.admit(&[rotation], at(100)).unwrap().has_revoked(&cast.alice.key.public(), at(100)));

    // A freeze loses no revocation.
    let rival = cast.alice.next_card(&cast, &cast.alice.key, 2, |it| it.set("name", "another"));
    let frozen = held.merge(&[update[0].clone(), rival], at(100)).unwrap();
    assert_eq!(
        (frozen.state(), History::from_stored(&frozen.to_stored()).unwrap().revocations().len()),
        (State::Frozen, 1)
    );
}

#[test]
fn a_flood_of_revocations_pushes_out_only_those_of_expired_records() {
    let cast = Cast::new();
    let of_record = |expiry| {
        let record = cast.by_phone(0).record("x", serde_json::json!({}), Some(at(expiry))).unwrap();
        Revocation::of_record(&cast.by_phone(1), &record, NOW).unwrap()
    };
    let first =
        Vec::from_iter((0..Revocation::MAX_HELD).map(|number| of_record(if number == 7 { 50 } else { 500 })));
    let full = cast.ada.history.require_revocations(&cast.offer(&first), at(1)).unwrap();
    let further = cast.offer(&[of_record(500)]);
    assert_eq!(full.require_revocations(&further, at(49)).unwrap_err().code, Code::TooLarge);
    let later = full.require_revocations(&further, at(50)).unwrap();
    let lost = first.iter().filter(|each| later.revocations().iter().all(|held| held.target != each.target));
    assert_eq!(Vec::from_iter(lost.map(|each| each.target)), [first[7].target]);
}
