use std::fs::File;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use aep_client::Binding;
use aep_ports::{Random, Reach};
use aep_system::{SystemHttp, SystemRandom};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// A folder in which commands run, so that their paths are short and relative.
pub(crate) struct Desk(TempDir);

pub(crate) struct Gateway<'a> {
    desk: &'a Desk,
    pub(crate) dir: &'static str,
    pub(crate) url: String,
    pub(crate) variables: Vec<(&'static str, &'static str)>,
    flags: String,
    process: Option<Child>,
}

impl Desk {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Returns an `aep` command whose arguments are `line`, split at spaces.
    pub(crate) fn command(&self, line: &str) -> Command {
        // `checks/soak` sets this variable to a release build.
        let mut command =
            Command::new(std::env::var_os("BINARY_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_aep").into()));
        command.args(line.split_whitespace()).current_dir(self.0.path()).env_clear().stdin(Stdio::null());
        command
    }

    pub(crate) fn ok(&self, line: &str) -> String {
        succeeded(line, self.command(line).output().unwrap())
    }

    pub(crate) fn pipe(&self, line: &str, input: &[u8]) -> String {
        let mut command = self.command(line);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        succeeded(line, child.wait_with_output().unwrap())
    }

    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// The command must fail, with an error that mentions `cause`.
    #[track_caller]
    pub(crate) fn refuses(&self, line: &str, cause: &str) {
        let output = self.command(line).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(1 | 2)) && error.contains(cause), "aep {line}: {error}");
    }

    pub(crate) fn init(&self, dir: &'static str, flags: &str) -> Gateway<'_> {
        self.init_at(dir, &free_address(), flags)
    }

    pub(crate) fn init_at(&self, dir: &'static str, address: &str, flags: &str) -> Gateway<'_> {
        self.ok(&format!("init --dir {dir} --http {address} {flags}"));
        let url = format!("http://{address}");
        Gateway { desk: self, dir, url, variables: Vec::new(), flags: String::new(), process: None }
    }

    pub(crate) fn gateway(&self, dir: &'static str) -> Gateway<'_> {
        let mut gateway = self.init(dir, "--local");
        gateway.serve();
        gateway
    }

    pub(crate) fn federation<const N: usize>(&self, dirs: [&'static str; N]) -> [Gateway<'_>; N] {
        let gateways = dirs.map(|dir| self.gateway(dir));
        Self::federate(&gateways);
        gateways
    }

    /// Starts a federation whose Gateways log every request.
    pub(crate) fn logging_federation<const N: usize>(&self, dirs: [&'static str; N]) -> [Gateway<'_>; N] {
        let mut gateways = dirs.map(|dir| self.init(dir, "--local"));
        for gateway in &mut gateways {
            gateway.variables.push(("AEP_LOG", "debug"));
            gateway.serve();
        }
        Self::federate(&gateways);
        gateways
    }

    fn federate(gateways: &[Gateway<'_>]) {
        for one in gateways {
            gateways.iter().filter(|other| other.dir != one.dir).for_each(|other| one.list(other));
        }
        for gateway in gateways {
            eventually(|| gateway.peers().iter().all(|peer| peer["transport"] == "quic"));
        }
    }

    /// Makes an agent in the folder `home`, and returns its identifier.
    pub(crate) fn agent(&self, home: &str, at: &Gateway<'_>) -> String {
        self.json(&format!("agent new --home {home} --gateway {}", at.url))["actor"].as_str().unwrap().into()
    }

    pub(crate) fn inbox(&self, home: &str, flags: &str) -> Vec<String> {
        let messages = self.json(&format!("inbox --home {home} {flags}"));
        messages.as_array().unwrap().iter().map(|message| message["text"].as_str().unwrap().into()).collect()
    }
}

impl Gateway<'_> {
    /// Copies the Gateway's folder, for another process of the same Gateway.
    pub(crate) fn copy(&self, dir: &'static str) -> Self {
        assert!(
            Command::new("cp")
                .arg("-r")
                .args([self.dir, dir].map(|it| self.desk.path(it)))
                .status()
                .unwrap()
                .success()
        );
        let address = free_address();
        let url = format!("http://{address}");
        let flags = format!("--http {address} --p2p {address}");
        Self { desk: self.desk, dir, url, variables: Vec::new(), flags, process: None }
    }

    pub(crate) fn serve(&mut self) {
        let log = format!("{}.log", self.dir);
        let mut command = self.desk.command(&format!("serve --dir {} {}", self.dir, self.flags));
        command.envs(self.variables.clone()).stderr(File::create(self.desk.path(&log)).unwrap());
        let process = self.process.insert(command.spawn().unwrap());
        eventually(|| {
            assert!(process.try_wait().unwrap().is_none(), "{}", self.desk.read(&log));
            self.desk.read(&log).contains("serving")
        });
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    pub(crate) fn status(&self) -> Value {
        self.desk.json(&format!("status --dir {}", self.dir))
    }

    pub(crate) fn log(&self) -> String {
        self.desk.read(&format!("{}.log", self.dir))
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    pub(crate) fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.process.take().unwrap().wait().unwrap()
    }

    pub(crate) fn list(&self, other: &Self) {
        self.desk.ok(&format!("peer add --dir {} {} --yes", self.dir, other.url));
    }

    pub(crate) fn peers(&self) -> Vec<Value> {
        serde_json::from_value(self.desk.json(&format!("peer list --dir {}", self.dir))).unwrap()
    }

    pub(crate) fn binding(&self) -> Binding {
        Binding::new(Arc::new(SystemHttp::default()), self.url.parse().unwrap(), Reach::Any)
    }
}

impl Drop for Gateway<'_> {
    fn drop(&mut self) {
        // The process may have ended, and a panic here would abort every test while this one fails.
        if let Some(mut process) = self.process.take() {
            _ = process.kill().and_then(|()| process.wait());
        }
    }
}

fn succeeded(line: &str, output: Output) -> String {
    assert!(output.status.success(), "aep {line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never came true");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Returns a free address. Its port is below the range that the system assigns, so it stays free while its Gateway is
/// down.
pub(crate) fn free_address() -> String {
    let addresses = std::iter::repeat_with(|| {
        format!("127.0.0.1:{}", 10_000 + <dyn Random>::number(&SystemRandom) % 20_000)
    });
    addresses.take(100).find(|address| TcpListener::bind(address).is_ok()).unwrap()
}

/// Passes bytes both ways between `client` and `target`, in the background. `before` sees each read before it is passed on.
#[expect(clippy::disallowed_methods, reason = "a server for one test")]
pub(crate) fn tunnel(client: &TcpStream, target: &str, before: fn(&[u8])) {
    let server = TcpStream::connect(target).unwrap();
    for (from, to) in [(client, &server), (&server, client)] {
        let mut from = from.try_clone().unwrap();
        let mut to = to.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                before(&buffer[..length]);
                _ = to.write_all(&buffer[..length]);
            }
            _ = to.shutdown(Shutdown::Write);
        });
    }
}

/// Returns whether any file at or below `path` contains `needle`.
pub(crate) fn holds(path: &Path, needle: &str) -> bool {
    if path.is_dir() {
        return path.read_dir().unwrap().any(|entry| holds(&entry.unwrap().path(), needle));
    }
    String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(needle)
}
