use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Desk, eventually};

#[test]
fn init_keeps_keys_private_and_overwrites_nothing() {
    let desk = Desk::new();
    let mut gateway = desk.init("north", "");
    let keys = desk.read("north/keys.json");
    desk.refuses("init --dir north --local", "exists already");
    assert_eq!(desk.read("north/keys.json"), keys);
    let recovery: Value = serde_json::from_str(&desk.read("north/recovery.key")).unwrap();
    assert!(!keys.contains(recovery["recovery_key"].as_str().unwrap()));

    let mode = |file| std::fs::metadata(desk.path(file)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["north", "north/keys.json", "north/recovery.key"].map(mode), [0o700, 0o600, 0o600]);
    std::fs::remove_file(desk.path("north/recovery.key")).unwrap();
    gateway.serve();
    assert_eq!(mode("north/admin.json"), 0o600);
}

#[test]
fn registration_needs_an_invite_which_a_stopped_gateway_can_make_too() {
    let desk = Desk::new();
    let mut gateway = desk.init("north", "");
    let early = desk.ok("invite --dir north");
    gateway.serve();
    let new = format!("agent new --gateway {} --home", gateway.url);
    desk.refuses(&format!("{new} alice"), "aep invite");
    desk.ok(&format!("{new} alice --invite {early}"));
    desk.refuses(&format!("{new} bob --invite {early}"), "used up");
    desk.ok(&format!("{new} bob --invite {}", desk.ok("invite --dir north")));
}

#[test]
fn serve_refuses_a_folder_in_use_and_stops_cleanly_with_a_sync_waiting() {
    let desk = Desk::new();
    let mut gateway = desk.gateway("north");
    let alice = desk.agent("alice", &gateway);
    let mut waiting = desk.command("inbox --home alice --wait");
    let waiting =
        waiting.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::null()).spawn().unwrap();
    desk.refuses("serve --dir north", "in use");
    assert!(gateway.stop(Signal::TERM).success());
    assert!(desk.read("north.log").ends_with("stopped\n"));

    gateway.serve();
    desk.ok(&format!("send --home alice {alice} outlasted"));
    assert!(String::from_utf8(waiting.wait_with_output().unwrap().stdout).unwrap().contains("outlasted"));
}

#[test]
fn serve_names_what_is_wrong_with_a_folder() {
    let desk = Desk::new();
    desk.refuses("serve --dir north", "aep init");
    let gateway = desk.init("north", "--local");
    let settings = desk.read("north/aep.toml");

    desk.write("north/aep.toml", format!("{settings}retension = \"1d\"\n"));
    desk.refuses(
        "serve --dir north",
        &format!("aep.toml: line {}, `retension", settings.lines().count() + 1),
    );
    desk.write("north/aep.toml", settings);
    let output = desk.command("serve --dir north").env("AEP_LOG", "loud").output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("AEP_LOG"));

    let _squatter = std::net::TcpListener::bind(gateway.url.trim_start_matches("http://")).unwrap();
    desk.refuses("serve --dir north", "change `http`");
    desk.write("north/keys.json", r#"{"format": 2}"#);
    desk.refuses("serve --dir north", "upgrade aep");
}

#[test]
fn a_gateway_starts_once_a_slow_command_has_let_go_of_its_folder() {
    let desk = Desk::new();
    let mut north = desk.init("north", "--local");
    let lock = std::fs::File::create(desk.path("north/lock")).unwrap();
    lock.lock().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(std::time::Duration::from_secs(5));
            lock.unlock().unwrap();
        });
        north.serve();
    });
    assert!(lock.try_lock().is_err(), "the Gateway serves without its folder's lock");
}

#[test]
fn peers_are_added_and_removed_on_a_stopped_gateway_and_a_running_one() {
    let desk = Desk::new();
    let mut north = desk.init("north", "--local");
    let south = desk.gateway("south");
    desk.refuses(&format!("peer add --dir north {}", south.url), "--yes");
    desk.refuses(&format!("peer add --dir south {} --yes", south.url), "itself");
    assert!(north.peers().is_empty());
    let shown = desk.ok(&format!("peer add --dir north {}/ --yes", south.url.to_uppercase()));
    let [listed] = &north.peers()[..] else { panic!("not one peer") };
    assert!(shown.contains(listed["gateway"].as_str().unwrap()) && listed["connected"] == false);

    north.serve();
    eventually(|| {
        north.peers()[0]["last_error"].as_str().is_some_and(|error| error.contains("list this Gateway"))
    });
    south.list(&north);
    eventually(|| north.peers()[0]["transport"] == "quic");
    desk.ok(&format!("peer remove --dir south {}", north.url));
    eventually(|| north.peers()[0]["connected"] == false);
    desk.refuses(&format!("peer remove --dir south {}", north.url), "no listed Gateway");
}

#[test]
fn a_private_peer_is_refused_with_the_name_of_the_setting() {
    let desk = Desk::new();
    let _north = desk.init("north", "");
    let south = desk.gateway("south");
    desk.refuses(&format!("peer add --dir north {} --yes", south.url), "allow_private_addresses");
}
