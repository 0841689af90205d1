use aep_client::{Body, Limits, Outgoing, Profile};
use aep_exchange::Terms;
use serde_json::json;

use super::*;

#[test]
fn a_flood_of_records_is_rejected_with_receipts_and_removes_no_other() {
    story(async |world| {
        let north = world.gateway("north", |_| {}).await?;
        let mut limits = Limits::default();
        limits.waiting_records = 80;
        let bob = Client::new(world.agent(&north).await?.with_limits(limits));
        let (alice, mallory) = (client_at(&world, &north).await?, world.agent(&north).await?);
        let terms = Terms::new("table.book".parse()?, alice.id(), bob.id(), "Two");
        alice.deals().propose(&terms, None, DAY).await?;
        let mut ids = Vec::new();
        for _ in 0..60 {
            let junk = Body::Record { kind: "deal".into(), content: json!({}) };
            ids.push(mallory.enqueue(Outgoing::new(bob.id(), junk)).await?);
        }
        mallory.flush().await?;
        bob.fetch().await?;
        mallory.fetch().await?;
        for (index, id) in ids.iter().enumerate() {
            assert_eq!(mallory.sent_message(id).await?.status == aep_client::Status::Rejected, index >= 10);
        }
        assert_eq!(news(&bob).await?, ["[deal proposed]"]);
        Ok(())
    });
}

#[test]
fn all_held_mail_is_judged_again() {
    story(async |world| {
        let north = world.gateway("north", |_| {}).await?;
        let (stuck, late) = (Bare::at(&world, &north).await?, Bare::at(&world, &north).await?);
        let hides_late = Arc::new(AtomicBool::new(true));
        let (ids, hides) = ([stuck.id, late.id].map(|id| id.to_string()), hides_late.clone());
        let hide_cards = move |request: &HttpRequest| {
            (request.url.contains(&ids[0])
                || (request.url.contains(&ids[1]) && hides.load(Ordering::Relaxed)))
            .then_some(Err(HttpError::TooLong))
        };
        let bob = agent_behind(&world, &north, hide_cards).await?;
        stuck.post(&stuck.numbered(bob.id(), 0..1100)?).await?;
        sleep(SECOND).await;
        late.post(&[late.envelope(bob.id(), "behind them")?]).await?;
        assert_eq!(texts(&bob, SECOND).await?, NOTHING);
        hides_late.store(false, Ordering::Relaxed);
        sleep(HOUR).await;
        assert_eq!(texts(&bob, SECOND).await?, ["behind them"]);
        Ok(())
    });
}

#[test]
fn strangers_cards_have_a_budget_and_are_forgotten_in_time() {
    story(async |world| {
        let (north, disk) = (world.gateway("north", |_| {}).await?, Arc::<Disk>::default());
        let mut limits = Limits::default();
        limits.stranger_card_bytes = 400_000;
        let bob = Client::new(agent_on(&world, &disk, &north).await?.with_limits(limits));
        let friend = world.agent(&north).await?;
        bob.send(Draft::text(friend.id(), "hello")).await?;
        let mut strangers = Vec::new();
        for _ in 0..6 {
            let stranger = world.agent(&north).await?;
            for version in 0..40 {
                let mut profile = Profile::default();
                profile.description = Some(format!("{version:1000}"));
                stranger.update(&profile).await?;
            }
            say(&stranger, bob.agent(), "hi").await?;
            assert_eq!(news(&bob).await?, ["hi"]);
            strangers.push(stranger.id());
        }
        let held = async || {
            let mut bytes = 0;
            for stranger in &strangers {
                bytes += bob.agent().hooks().held(*stranger).await?.map_or(0, |it| it.to_stored().len());
            }
            Ok::<_, Error>(bytes)
        };
        assert!((1..=400_000).contains(&held().await?));
        sleep(32 * DAY).await;
        bob.fetch().await?;
        assert_eq!((held().await?, bob.received(None).await?.items.len()), (0, 6));
        assert!(bob.agent().hooks().held(friend.id()).await?.is_some());
        Ok(())
    });
}
