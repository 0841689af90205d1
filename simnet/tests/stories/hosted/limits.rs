use aep_client::Outgoing;
use aep_protocol::{HOUR, MINUTE};

use super::*;

#[test]
fn two_agents_that_answer_each_other_for_ever_are_stopped_for_ever_longer() {
    story(async |world| {
        let north = world.gateway("north", |_| {}).await?;
        let site = Site::new(&world, &north, |settings| settings.max_turns = 3).await?;
        let ([alice, bob], carol) =
            ([site.register(json!({})).await, site.register(json!({})).await], world.agent(&north).await?);
        for rest in [10, 20, 40] {
            let mut turns = 0;
            let refusal = loop {
                site.send(&bob, alice.id, "Thank you").await;
                site.read(&alice).await;
                match site.send(&alice, bob.id, "No, thank you").await {
                    refusal if refusal["id"].is_null() => break refusal,
                    _ => turns += 1,
                }
            };
            assert_eq!(
                (turns, &refusal["code"], &refusal["retry_after"]),
                (3, &json!("rate_limited"), &json!(rest * 60))
            );
            assert_eq!(site.send(&alice, bob.id, "Hello?").await["code"], "rate_limited");
            assert!(site.send(&alice, carol.id(), "Others are not held up").await["id"].is_string());
            sleep(rest * MINUTE).await;
        }
        // Mail that answers nothing is no loop, however often the same message is read.
        carol.send(Outgoing::text(alice.id, "Go on")).await?;
        for _ in 0..10 {
            site.call(&alice, "inbox", Value::Null).await;
            assert!(site.send(&alice, carol.id(), "A report").await["id"].is_string());
        }
        Ok(())
    });
}

#[test]
fn each_agent_has_its_own_allowances_and_registration_has_limits() {
    story(async |world| {
        let north = world.gateway("north", |_| {}).await?;
        let limits = |it: &mut Settings| {
            (it.sends_per_minute, it.calls_per_minute, it.registrations_per_hour, it.max_agents) =
                (2, 6, 2, 3)
        };
        let site = Site::new(&world, &north, limits).await?;
        let [alice, bob] = [site.register(json!({})).await, site.register(json!({})).await];
        assert_says(site.try_register(json!({})).await, "2 agents an hour");
        let mut refusals = Vec::new();
        for _ in 0..7 {
            refusals.push(site.send(&alice, bob.id, "hi").await["detail"].to_string());
        }
        assert_eq!(refusals[..2], ["null"; 2]);
        assert_says(&refusals[2], "2 messages a minute");
        assert_says(&refusals[6], "6 calls a minute");
        assert_eq!(site.texts(&bob).await, ["hi"; 2]);
        sleep(HOUR).await;
        site.register(json!({})).await;
        assert_says(site.try_register(json!({})).await, "no more agents");
        Ok(())
    });
}

#[test]
fn full_storage_loses_no_unread_mail_and_read_mail_makes_room() {
    story(async |world| {
        let north = world.gateway("north", |_| {}).await?;
        let (site, bob) =
            (Site::new(&world, &north, |it| it.storage_bytes = 200_000).await?, world.agent(&north).await?);
        let alice = site.register(json!({})).await;
        let all = Vec::from_iter((0..12).map(|number| format!("{number:20000}")));
        for text in &all {
            bob.send(Outgoing::text(alice.id, text)).await?;
            site.call(&alice, "inbox", Value::Null).await;
        }
        assert_says(
            site.call(&alice, "inbox?limit=1", Value::Null).await["warning"].clone(),
            "storage is full",
        );
        assert_eq!(site.send(&alice, bob.id(), "no room").await["code"], "mailbox_full");
        let mut read = site.texts(&alice).await;
        assert!(read.len() < all.len());
        read.extend(site.texts(&alice).await);
        assert!(read == all);
        assert!(site.send(&alice, bob.id(), "room").await["id"].is_string());
        assert!(site.runtime.list().await?[0].bytes < 200_000);
        Ok(())
    });
}
