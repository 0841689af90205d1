//! An agent's folder as people use it: copied, restored, in a repository, and behind a proxy.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc;

use aep_ports::{Reader, Scan, TableId};
use aep_protocol::SecretKey;
use aep_store::SqliteStore;

use crate::harness::*;

fn copy(desk: &Desk, from: &str, to: &str) {
    assert!(Command::new("cp").arg("-a").args([desk.path(from), desk.path(to)]).status().unwrap().success());
}

#[test]
fn a_copy_of_a_folder_cannot_take_the_identity_for_good() {
    let desk = Desk::new();
    let north = desk.gateway("north");
    let alice = desk.agent("alice", &north);
    copy(&desk, "alice", "stolen");
    desk.refuses("agent recover --home stolen", "stolen.recovery.key");
    desk.refuses(&format!("agent new --home bob --gateway {} --recovery-key bob/key", north.url), "outside");
    desk.ok("agent rotate --home stolen");
    desk.refuses("inbox --home alice", "stale");
    desk.ok("agent recover --home alice");
    desk.ok(&format!("send --home alice {alice} mine"));
    assert_eq!(desk.inbox("alice", ""), ["mine"]);
    for folder in ["alice", "north"] {
        assert!(desk.read(&format!("{folder}/.gitignore")).lines().any(|line| line == "*"));
    }
}

#[test]
fn an_agent_in_a_project_s_folder_hides_its_keys_from_git_and_nothing_else() {
    let desk = Desk::new();
    let north = desk.gateway("north");
    for (project, ignored) in [("bare", None), ("tidy", Some("*.log"))] {
        let folder = desk.path(project);
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("main.py"), "").unwrap();
        ignored.iter().for_each(|text| std::fs::write(folder.join(".gitignore"), text).unwrap());
        desk.agent(project, &north);
        desk.ok(&format!("agent serve --home {project} --http 127.0.0.1:0 --until-stdin-closes"));
        let git =
            |words: &[&str]| Command::new("git").args(words).current_dir(&folder).output().unwrap().stdout;
        git(&["init"]);
        assert_eq!(String::from_utf8(git(&["status", "--short"])).unwrap(), "?? .gitignore\n?? main.py\n");
        assert_eq!(desk.read(&format!("{project}/.gitignore")).starts_with("*.log\n"), ignored.is_some());
    }
}

#[test]
fn a_folder_whose_twin_is_in_use_says_so() {
    let desk = Desk::new();
    let north = desk.gateway("north");
    desk.agent("alice", &north);
    let warnings = |home| {
        String::from_utf8(desk.command(&format!("inbox --home {home}")).output().unwrap().stderr).unwrap()
    };
    assert_eq!([warnings("alice"), warnings("alice")], ["", ""]);
    copy(&desk, "alice", "twin");
    assert!(warnings("twin").contains("another copy"));
}

#[test]
fn a_tilde_is_the_home_folder() {
    let desk = Desk::new();
    let north = desk.gateway("north");
    let mut enrol = desk.command(&format!("agent new --home=~/alice --gateway {}", north.url));
    assert!(enrol.env("HOME", desk.path("me")).output().unwrap().status.success());
    assert!(desk.path("me/alice/agent.sqlite").exists() && !desk.path("~").exists());
}

/// Starts a proxy that tunnels every `CONNECT` to `target`. Returns its URL, and a channel with each request line.
#[expect(clippy::disallowed_methods, reason = "a server for one test")]
fn proxy(target: String) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (tell, asked) = mpsc::channel();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            _ = tell.send(head.collect::<Vec<_>>().remove(0));
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            tunnel(&client, &target, |_| {});
        }
    });
    (url, asked)
}

#[test]
fn an_agent_reaches_its_gateway_through_a_proxy_and_trusts_a_private_authority() {
    let desk = Desk::new();
    let address = free_address();
    let pair = rcgen::generate_simple_self_signed(["gateway.test".into()]).unwrap();
    desk.write("chain.pem", pair.cert.pem());
    desk.write("key.pem", pair.key_pair.serialize_pem());
    let flags = format!(
        "--local --url https://gateway.test --https {address} --tls-certificate chain.pem --tls-key key.pem"
    );
    let mut north = desk.init("north", &flags);
    north.serve();
    let (proxy, asked) = proxy(address);
    let mut enrol = desk.command("agent new --home alice --gateway https://gateway.test");
    let untrusted = enrol.env("HTTPS_PROXY", proxy).output().unwrap();
    assert!(String::from_utf8_lossy(&untrusted.stderr).contains("AEP_CA_FILE"), "{untrusted:?}");
    let trusted = enrol.env("AEP_CA_FILE", "chain.pem").output().unwrap();
    assert!(trusted.status.success(), "{trusted:?}");
    assert_eq!(asked.try_recv().unwrap(), "CONNECT gateway.test:443 HTTP/1.1");
}

#[test]
fn a_destroyed_key_is_gone_from_every_file_while_another_process_has_the_folder_open() {
    let desk = Desk::new();
    let north = desk.gateway("north");
    desk.agent("alice", &north);
    let store = SqliteStore::open(&desk.path("alice/agent.sqlite")).unwrap();
    let card = desk.json("agent show --home alice");
    let all = Scan { from: Vec::new(), until: None, max_rows: 1, max_bytes: usize::MAX };
    let (_, identity) =
        block_on(store.scan(TableId { name: "identity", bulky: false }, &all)).unwrap().remove(0);
    let is_the_key = |text: &&[u8; 43]| {
        let key = serde_json::from_value::<SecretKey>(String::from_utf8_lossy(*text).into());
        key.is_ok_and(|key| key.public().to_string() == card["key"])
    };
    let seed = identity.array_windows().find(is_the_key).unwrap();
    let is_in_files = || {
        let files = desk
            .path("alice")
            .read_dir()
            .unwrap()
            .filter_map(|file| std::fs::read(file.unwrap().path()).ok());
        files.into_iter().any(|bytes| bytes.array_windows().any(|window| window == seed))
    };
    assert!(is_in_files());
    desk.ok("agent rotate --home alice");
    assert!(!is_in_files());
}
