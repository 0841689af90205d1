use rustix::process::Signal;

use crate::harness::{Desk, eventually, free_address};

fn status(desk: &Desk, home: &str) -> serde_json::Value {
    desk.json(&format!("sent --home {home}"))[0]["status"].clone()
}

#[test]
fn the_demo_tells_its_story_and_leaves_nothing_behind() {
    let desk = Desk::new();
    let output = desk.command("demo").env("TMPDIR", desk.path("")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert!(output.status.success());
    assert!(String::from_utf8(output.stdout).unwrap().contains("`delivered` receipt"));
    assert_eq!(std::fs::read_dir(desk.path("")).unwrap().count(), 0);
}

#[test]
fn queued_mail_follows_an_agent_that_leaves_a_dead_gateway() {
    let desk = Desk::new();
    let [north, mut south, east] = desk.federation(["north", "south", "east"]);
    let _ = desk.agent("alice", &north);
    let bob = desk.agent("bob", &south);
    desk.ok(&format!("send --home alice {bob} unread"));
    eventually(|| north.peers().iter().all(|peer| peer["queued"] == 0));
    south.stop(Signal::TERM);
    desk.ok(&format!("send --home alice {bob} queued"));
    desk.ok(&format!("agent move --home bob --gateway {}", east.url));
    assert_eq!(desk.inbox("bob", "--wait 120"), ["queued"]);
    south.serve();
    assert_eq!(desk.inbox("bob", "--wait 120"), ["unread"]);
    eventually(|| status(&desk, "alice") == "delivered");
}

#[test]
fn a_hung_peer_and_a_full_mailbox_hold_up_no_other_mail() {
    let desk = Desk::new();
    let [north, south, mut east] = desk.federation(["north", "south", "east"]);
    east.stop(Signal::TERM);
    east.variables.push(("AEP_MAILBOX_MESSAGES", "1"));
    east.serve();
    let _ = desk.agent("alice", &north);
    let bob = desk.agent("bob", &south);
    let carol = desk.agent("carol", &east);
    let dave = desk.agent("dave", &east);
    desk.ok(&format!("agent show --home alice {bob}"));
    south.signal(Signal::STOP);
    for (to, text) in [(&bob, "one"), (&carol, "two"), (&carol, "three"), (&dave, "four")] {
        desk.ok(&format!("send --home alice {to} {text}"));
    }
    assert_eq!(desk.inbox("dave", "--wait 120"), ["four"]);
    south.signal(Signal::CONT);
    assert_eq!(desk.inbox("bob", "--wait 120"), ["one"]);
    assert_eq!([desk.inbox("carol", "--wait 120"), desk.inbox("carol", "--wait 120")], [["two"], ["three"]]);
}

#[test]
fn a_peer_that_quic_cannot_reach_gets_its_mail_over_http() {
    let desk = Desk::new();
    // Both Cards name a socket that swallows every packet. The Gateways do not listen at its host, so TCP fails too.
    let sink = std::net::UdpSocket::bind("127.0.0.2:0").unwrap();
    let [north, south] = ["north", "south"].map(|dir| {
        let mut gateway = desk.init(dir, "--local");
        let file = format!("{dir}/aep.toml");
        desk.write(&file, format!("{}p2p_public = \"{}\"", desk.read(&file), sink.local_addr().unwrap()));
        gateway.serve();
        gateway
    });
    north.list(&south);
    south.list(&north);
    let _ = desk.agent("alice", &north);
    let bob = desk.agent("bob", &south);
    desk.ok(&format!("send --home alice {bob} roundabout"));
    assert_eq!(desk.inbox("bob", "--wait 120"), ["roundabout"]);
    eventually(|| status(&desk, "alice") == "delivered");
    assert_eq!(
        (&north.peers()[0]["connected"], &north.peers()[0]["transport"]),
        (&false.into(), &"http".into())
    );
}

#[test]
fn an_unlisted_gateway_is_reached_unless_its_address_is_private_and_that_is_not_allowed() {
    let desk = Desk::new();
    let mut north = desk.init("north", "--local");
    let south = desk.gateway("south");
    north.variables.push(("AEP_ALLOW_PRIVATE_ADDRESSES", "false"));
    north.serve();
    let _ = desk.agent("alice", &north);
    let bob = desk.agent("bob", &south);
    desk.refuses(&format!("send --home alice {bob} lost"), "--via");
    desk.refuses(&format!("send --home alice {bob} barred --via {}", south.url), "allow_private_addresses");
    north.stop(Signal::TERM);
    north.variables.clear();
    north.serve();
    desk.ok(&format!("send --home alice {bob} found --via {}", south.url));
    assert_eq!(desk.inbox("bob", "--wait 120"), ["found"]);
}

#[test]
fn peers_find_each_other_again_when_both_have_changed_their_quic_address() {
    let desk = Desk::new();
    let mut gateways = desk.federation(["north", "south"]);
    gateways.iter_mut().for_each(|gateway| _ = gateway.stop(Signal::KILL));
    for gateway in &mut gateways {
        gateway.variables.push(("AEP_P2P", free_address().leak()));
        gateway.serve();
    }
    eventually(|| gateways.iter().all(|gateway| gateway.peers()[0]["transport"] == "quic"));
}

#[test]
fn an_unlisted_gateway_is_found_again_at_a_new_url() {
    let desk = Desk::new();
    let north = desk.gateway("north");
    let mut apart = desk.gateway("apart");
    let _ = desk.agent("alice", &north);
    let bob = desk.agent("bob", &apart);
    desk.ok(&format!("send --home alice {bob} first --via {}", apart.url));
    assert_eq!(desk.inbox("bob", "--wait 60"), ["first"]);

    apart.stop(Signal::TERM);
    let address = free_address();
    apart.url = format!("http://{address}");
    apart.variables.push(("AEP_HTTP", address.leak()));
    apart.serve();
    let carol = desk.agent("carol", &apart);
    desk.ok(&format!("send --home alice {carol} second --via {}", apart.url));
    assert_eq!(desk.inbox("carol", "--wait 60"), ["second"]);
}
