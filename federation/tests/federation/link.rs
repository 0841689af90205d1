use std::time::Duration;

use aep_federation::QuicLink;
use aep_ports::{Bytes, Link, LinkError, LinkEvent, Reach};
use aep_protocol::api::MAX_BODY_BYTES;
use aep_protocol::{LinkAddress, SecretKey};
use futures::future::join_all;
use tokio::time::timeout;

async fn link(seed: u8, reach: Reach) -> QuicLink {
    QuicLink::listen(&SecretKey::from_seed([seed; 32]), ([127, 0, 0, 1], 0).into(), reach).await.unwrap()
}

fn peer_id(link: &QuicLink) -> String {
    link.address().peer_id
}

fn admit(one: &QuicLink, other: &QuicLink) {
    one.admit([peer_id(other)].into());
}

async fn pair() -> (QuicLink, QuicLink) {
    let (north, south) = (link(1, Reach::Any).await, link(2, Reach::Any).await);
    admit(&north, &south);
    admit(&south, &north);
    north.connect(&south.address()).await.unwrap();
    (north, south)
}

/// Runs `work` while `server` answers each request with its sender's peer id and its length.
async fn with_echo<T>(server: &QuicLink, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    loop {
        tokio::select! {
            biased;
            done = &mut work => return done,
            event = server.next_event() => if let Some(LinkEvent::Request { peer_id, frame, reply }) = event {
                reply(format!("{peer_id} {}", frame.len()).into());
            },
        }
    }
}

#[tokio::test]
async fn a_full_window_of_requests_is_answered_and_an_oversized_one_is_not() {
    let (north, south) = pair().await;
    let to = peer_id(&south);
    let ask = |bytes: usize| north.request(&to, Bytes::from(vec![0; bytes]));
    let answers = with_echo(&south, join_all((1..=65).map(ask))).await;
    for (bytes, answer) in (1..).zip(answers) {
        assert_eq!(answer.unwrap(), format!("{} {bytes}", peer_id(&north)));
    }
    assert!(with_echo(&south, ask(MAX_BODY_BYTES + 1)).await.is_err());
    assert!(with_echo(&south, ask(MAX_BODY_BYTES)).await.is_ok());
}

#[tokio::test]
async fn a_stranger_gets_no_request_through_and_a_delisted_peer_is_dropped() {
    let (north, south) = pair().await;
    let stranger = link(3, Reach::Any).await;
    admit(&stranger, &south);
    let intrusion = async {
        stranger.connect(&south.address()).await?;
        stranger.request(&peer_id(&south), "hello".into()).await
    };
    assert!(with_echo(&south, intrusion).await.is_err());
    assert_eq!(
        (south.transport(&peer_id(&stranger)), south.transport(&peer_id(&north))),
        (None, Some("quic"))
    );

    south.admit([].into());
    let event = timeout(Duration::from_secs(60), north.next_event()).await.unwrap();
    assert!(matches!(event, Some(LinkEvent::Disconnected { .. })));
}

#[tokio::test]
async fn another_key_at_a_peers_address_is_not_that_peer() {
    let (north, south, impostor) =
        (link(1, Reach::Any).await, link(2, Reach::Any).await, link(3, Reach::Any).await);
    admit(&north, &south);
    admit(&impostor, &north);
    let misleading = LinkAddress::new(peer_id(&south), impostor.address().addresses);
    assert!(north.connect(&misleading).await.unwrap_err().to_string().contains("another peer id"));
}

#[tokio::test]
async fn a_name_is_judged_by_the_address_that_it_resolves_to() {
    let mut south = link(2, Reach::Any).await;
    south.advertise("localhost", south.port());
    for (seed, reach) in [(1, Reach::Public), (3, Reach::Any)] {
        let north = link(seed, reach).await;
        admit(&north, &south);
        admit(&south, &north);
        let outcome = north.connect(&south.address()).await;
        match reach {
            Reach::Public => assert!(matches!(outcome, Err(LinkError::PrivateAddress(_)))),
            Reach::Any => outcome.unwrap(),
        }
    }
}
