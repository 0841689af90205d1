//! Rooms, with real processes.

use std::net::TcpListener;
use std::time::Duration;

use aep_client::{ActorId, Folder};
use aep_protocol::api::path;
use aep_protocol::room::{Ask, Entry, LogPage};
use aep_protocol::{Digest, Envelope};
use aep_store::{Rows, SqliteStore, Table};
use openmls::prelude::tls_codec::Deserialize;
use openmls::prelude::{GroupId, MlsGroup, MlsMessageIn, OpenMlsProvider, ProcessedMessageContent};
use openmls_rust_crypto::OpenMlsRustCrypto;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

type Secrets = Vec<(Vec<u8>, Vec<u8>)>;

impl Desk {
    fn room(&self, home: &str, flags: &str) -> String {
        self.json(&format!("room create --home {home} {flags}"))["room"].as_str().unwrap().into()
    }

    fn read_room(&self, home: &str, room: &str) -> Vec<String> {
        let messages = self.json(&format!("room read --home {home} {room}"));
        messages.as_array().unwrap().iter().map(|message| message["text"].as_str().unwrap().into()).collect()
    }

    /// Returns all the group keys that are in an agent's folder now.
    fn keys_of(&self, home: &str) -> Secrets {
        const MLS: Table<(ActorId, Digest), (Vec<u8>, Vec<u8>)> = Table::new("room_mls");
        let store = SqliteStore::open(&self.path(home).join("agent.sqlite")).unwrap();
        block_on(MLS.scan(&store, Rows::first(usize::MAX))).unwrap().into_iter().map(|(_, row)| row).collect()
    }

    fn log_of(&self, member: &str, room: &str) -> Vec<Entry> {
        let page: LogPage = block_on(async {
            let agent = Folder::new(self.path(member)).open().await.unwrap();
            let ask = (room.parse().ok(), "room", &json!(Ask::Log { term: 0, after: 0, follow: None }));
            agent.hooks().call((None, path::ROOM), ask, |call| json!({"call": call})).await.unwrap()
        });
        page.entries
            .into_iter()
            .map(|wrap| Entry::read(Envelope::parse(wrap.text().as_bytes()).unwrap()).unwrap())
            .collect()
    }
}

/// Returns what someone with `keys` and the whole log can read, by running plain MLS without the SDK's checks.
fn pry(keys: Secrets, room: &str, log: &[Entry]) -> Vec<String> {
    let provider = OpenMlsRustCrypto::default();
    let mut texts = Vec::new();
    provider.storage().values.write().unwrap().extend(keys);
    let mut group =
        MlsGroup::load(provider.storage(), &GroupId::from_slice(room.as_bytes())).unwrap().unwrap();
    for bytes in log.iter().filter_map(|entry| entry.post.message.as_ref().or(entry.post.commit.as_ref())) {
        let message =
            MlsMessageIn::tls_deserialize_exact(&bytes.0).unwrap().try_into_protocol_message().unwrap();
        match group.process_message(&provider, message).map(|processed| processed.into_content()) {
            Ok(ProcessedMessageContent::ApplicationMessage(text)) => {
                let record: Value = serde_json::from_slice(&text.into_bytes()).unwrap();
                texts.push(record["content"]["text"].as_str().unwrap().into());
            }
            Ok(ProcessedMessageContent::StagedCommitMessage(commit)) if !commit.self_removed() => {
                group.merge_staged_commit(&provider, *commit).unwrap();
            }
            _ => {}
        }
    }
    texts
}

#[test]
fn each_member_can_read_only_its_own_time_and_no_gateway_any() {
    let desk = Desk::new();
    let mut gateways = desk.logging_federation(["north", "south", "east"]);
    let [alice, bob, carol, dave] = [("alice", 0), ("bob", 1), ("carol", 2), ("dave", 2)]
        .map(|(name, at)| desk.agent(name, &gateways[at]));
    let room = &desk.room("alice", "Dinner");
    desk.ok(&format!("room invite --home alice {room} {bob} {carol}"));
    for member in ["bob", "carol"] {
        desk.ok(&format!("room join --home {member} {room}"));
    }
    let carols_keys = desk.keys_of("carol");
    desk.ok(&format!("room send --home bob {room} secret-for-three"));
    let read = desk.json(&format!("room read --home carol {room}"));
    assert_eq!((&read[0]["from"], &read[0]["text"]), (&json!(bob), &json!("secret-for-three")));
    let after_reading = desk.keys_of("carol");

    desk.ok(&format!("room remove --home alice {room} {carol}"));
    desk.ok(&format!("room send --home bob {room} secret-for-two"));
    desk.ok(&format!("room invite --home alice {room} {dave}"));
    desk.ok(&format!("room join --home dave {room}"));
    let daves_keys = desk.keys_of("dave");
    desk.ok(&format!("room send --home bob {room} secret-with-dave"));

    assert_eq!(desk.read_room("alice", room), ["secret-for-three", "secret-for-two", "secret-with-dave"]);
    assert_eq!(desk.read_room("dave", room), ["secret-with-dave"]);
    assert!(desk.read_room("carol", room).is_empty() && desk.keys_of("carol").is_empty());
    desk.refuses(&format!("room send --home carol {room} hello"), "is not in");
    let log = desk.log_of("alice", room);
    assert_eq!(pry(carols_keys, room, &log), ["secret-for-three"]);
    assert_eq!(pry(daves_keys, room, &log), ["secret-with-dave"]);
    assert!(pry(after_reading, room, &log).is_empty(), "a message's key goes once it has been read");

    for (from, to) in [("alice", &bob), ("bob", &carol), ("carol", &alice)] {
        desk.ok(&format!("send --home {from} {to} the-plain-words --plain"));
    }
    let is_clear = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains("secret-");
    assert!(!log.iter().filter_map(|entry| entry.post.message.as_ref()).any(|message| is_clear(&message.0)));
    for gateway in &mut gateways {
        gateway.stop(Signal::KILL);
        let folder = desk.path(gateway.dir);
        let log = desk.path(&format!("{}.log", gateway.dir));
        assert!(
            holds(&folder, "the-plain-words") && holds(&folder, "room_post"),
            "this search would find it"
        );
        assert!(!holds(&folder, "secret-") && !holds(&log, "secret-"), "{}", gateway.dir);
    }
}

#[test]
fn a_change_fails_while_the_host_is_away_and_the_room_outlives_that_host() {
    let desk = Desk::new();
    let [north, south, mut east] = desk.federation(["north", "south", "east"]);
    let _ = desk.agent("alice", &north);
    let bob = desk.agent("bob", &south);
    let carol = desk.agent("carol", &south);
    let room = &desk.room("alice", &format!("Dinner --gateway {}", east.url));
    desk.ok(&format!("room invite --home alice {room} {bob} {carol}"));
    desk.ok(&format!("room join --home bob {room}"));
    east.stop(Signal::KILL);
    desk.refuses(&format!("room remove --home alice {room} {carol}"), "does not answer");
    assert_eq!(desk.json(&format!("room send --home bob {room} anyone?"))["status"], "queued");
    desk.refuses(
        &format!("room move --home bob {room} --gateway {}", south.url),
        "only the room's controller",
    );

    desk.ok(&format!("room move --home alice {room} --gateway {}", north.url));
    assert!(desk.read_room("bob", room).is_empty());
    assert_eq!(desk.read_room("alice", room), ["anyone?"]);
    let members = desk.json(&format!("room members --home bob {room}"));
    assert_eq!(members.as_array().unwrap().len(), 3);
}

#[test]
fn rooms_are_named_listed_and_shown_as_people_type_and_read() {
    let desk = Desk::new();
    let north = desk.gateway("north");
    let alice = desk.agent("alice", &north);
    let bob = desk.agent("bob", &north);
    let room = desk.room("alice", "Dinner\u{1b}[2J");
    desk.ok(&format!("room set --home alice {room} --name Dinner"));
    desk.ok(&format!("room invite --home alice DINNER {bob}"));
    let listed = desk.json("room list --home bob");
    assert_eq!([&listed[0]["room"], &listed[0]["state"], &listed[0]["from"]], [&room, "invited", &alice]);
    assert!(desk.ok("room members --home alice dinner").contains("invited"));
    desk.refuses("room read --home bob dinner", "has yet to join");
    desk.ok("room join --home bob dinner");

    desk.pipe("room send --home bob dinner", b"one\r\nFrom agent:forged\x1b[2J");
    let shown = desk.ok("room read --home alice dinner --wait 30s");
    assert!(shown.contains("  | From agent:forged\\u{1b}") && !shown.contains('\x1b'), "{shown}");
    let all = desk.json("room read --home bob dinner --all --events");
    assert_eq!([&all[0]["act"]["type"], &all[1]["event"]], ["invite", "message"]);
    desk.write(
        "proof.json",
        desk.ok(&format!("room export --home alice dinner {}", all[1]["id"].as_str().unwrap())),
    );
    assert!(desk.ok("verify proof.json").contains(&format!("for the room {room}")));

    desk.refuses(&format!("send --home alice {room} hello"), "aep room send");
    desk.refuses(&format!("send --home alice --plain {room} hello"), "aep room send");

    desk.ok(&format!("room role --home alice dinner {bob} Admin"));
    desk.ok("room take-over --home bob dinner");
    desk.ok(&format!("room hand-over --home alice dinner {bob}"));
    assert_eq!(desk.json("room list --home bob")[0]["controller"], bob);
    desk.ok("room leave --home alice dinner");
    desk.room("bob", "dinner");
    desk.refuses("room read --home bob Dinner", "several rooms");
    desk.refuses("room read --home bob lunch", "aep room list");
    desk.refuses(&format!("room read --home bob {alice}"), "is not in");
}

#[test]
fn processes_of_one_agent_send_and_read_at_once() {
    let desk = Desk::new();
    let north = desk.gateway("north");
    let _ = desk.agent("alice", &north);
    let bob = desk.agent("bob", &north);
    let room = &desk.room("alice", "Busy --open");
    desk.ok(&format!("room join --home bob {room}"));
    let mut read = std::thread::scope(|scope| {
        let desk = &desk;
        let both = |number| {
            scope.spawn(move || {
                desk.ok(&format!("room send --home bob {room} {number}"));
                desk.read_room("alice", room)
            })
        };
        Vec::from_iter((0..6).map(both))
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect::<Vec<_>>()
    });
    read.sort();
    assert_eq!(read, ["0", "1", "2", "3", "4", "5"], "from {bob}");
}

/// Starts a relay to `target` that holds back each call about key packages for 6 seconds. Returns its URL.
#[expect(clippy::disallowed_methods, reason = "a server for one test")]
fn slow_relay(target: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            tunnel(&client, &target, |bytes| {
                if bytes.starts_with(format!("POST {}", path::KEY_PACKAGES).as_bytes()) {
                    std::thread::sleep(Duration::from_secs(6));
                }
            });
        }
    });
    url
}

#[test]
fn an_agent_that_was_made_at_a_slow_gateway_reads_all_that_follows_its_invitation() {
    let desk = Desk::new();
    let address = free_address();
    let url = slow_relay(address.clone());
    let mut north = desk.init_at("north", &address, &format!("--local --url {url}"));
    north.serve();
    north.url = url;
    desk.agent("alice", &north);
    let bob = desk.agent("bob", &north);
    let room = desk.room("alice", "Games");
    desk.ok(&format!("room invite --home alice {room} {bob}"));
    desk.ok(&format!("room send --home alice {room} /roll"));
    desk.ok(&format!("room join --home bob {room}"));
    assert_eq!(desk.read_room("bob", &room), ["/roll"]);
}
