//! The commented `aep.toml` that a new Gateway gets.

use std::fmt::{Display, Write};

use toml::Value;

use crate::Config;

const HEADING: &str = "\
# The settings of an aep Gateway. Restart `aep serve` after a change.
# A setting behind a # has its default. A variable overrides a setting: AEP_LOG=debug overrides `log`.
";

/// A setting's name, its meaning, and its value or, where it has no default, an example.
type Setting = (&'static str, &'static str, Value);

impl Config {
    /// These settings as a file that explains each one, with the defaults commented out.
    pub fn to_toml(&self) -> String {
        let mut text = HEADING.to_owned();
        for ((name, meaning, value), (_, _, default)) in
            self.settings().into_iter().zip(Self::default().settings())
        {
            let mark = if value == default { "# " } else { "" };
            _ = write!(text, "\n# {}\n{mark}{name} = {value}\n", meaning.replace('\n', "\n# "));
        }
        text
    }

    fn settings(&self) -> [Setting; 34] {
        [
            (
                "url",
                "Where agents and other Gateways reach this one. Its signed Card names this URL.\n\
                 Default: http:// and the address in `http`.",
                self.url.as_ref().map_or(text("https://gateway.invalid"), text),
            ),
            (
                "http",
                "Where to listen for plain HTTP. For HTTPS, put a reverse proxy in front.",
                text(self.http),
            ),
            (
                "p2p",
                "Where to listen for QUIC (UDP) from peers. With port 0 the system picks one.",
                text(self.p2p),
            ),
            (
                "p2p_public",
                "Where peers dial QUIC, if a router forwards another address to `p2p`.\n\
                 Default: the address in `p2p` or, if that is 0.0.0.0 or [::], its port at the host of `url`.",
                self.p2p_public.as_ref().map_or(text("gateway.invalid:7400"), text),
            ),
            (
                "admin",
                "Where `aep peer` and `aep invite` reach the running Gateway. Loopback only.",
                text(self.admin),
            ),
            (
                "registration",
                "Who may live here: \"invite\" (those with a code from `aep invite`) or \"open\" (anyone).",
                text(self.registration),
            ),
            (
                "allow_private_addresses",
                "Whether to dial loopback, private and link-local addresses that Cards name.\n\
                 Anyone can write a Card, so allow this only where the whole federation is on your own network.",
                self.allow_private_addresses.into(),
            ),
            (
                "retention",
                "How long mail stays in a mailbox, read or not; at most 7 days. A change holds for new mail.",
                text(humantime::format_duration(self.retention)),
            ),
            ("mailbox_messages", "The most unread messages in one mailbox.", count(self.mailbox_messages)),
            ("mailbox_bytes", "The most unread bytes in one mailbox.", size(self.mailbox_bytes)),
            (
                "sender_messages_per_minute",
                "The most messages that one sender may hand over in a minute; 0 for no limit.\n\
                 Mail that a listed peer forwards in a session was counted there, and is not counted again.",
                self.sender_messages_per_minute.into(),
            ),
            (
                "sender_queue_messages",
                "The most messages of one sender that wait for other Gateways.",
                count(self.sender_queue_messages),
            ),
            (
                "sender_queue_bytes",
                "The most bytes of one sender that wait for other Gateways.",
                size(self.sender_queue_bytes),
            ),
            (
                "peer_queue_messages",
                "The most messages that wait for one other Gateway.",
                count(self.peer_queue_messages),
            ),
            (
                "peer_queue_bytes",
                "The most bytes that wait for one other Gateway.",
                size(self.peer_queue_bytes),
            ),
            (
                "senders",
                "Whose mail to take from outside: \"anyone\", or \"listed\" (the agents of listed Gateways).",
                text(self.senders),
            ),
            (
                "followed_sessions",
                "The most sessions with Gateways that only a followed list names. Past it, mail takes HTTP.",
                count(self.followed_sessions),
            ),
            (
                "scopes",
                "The scopes in which this Gateway issues handles: [\"acme.agent\"] gives @alice.acme.agent.\n\
                 Other Gateways resolve them once their lists give it the scope too.",
                words(&self.scopes),
            ),
            ("handles_per_agent", "The most handles that one agent holds.", self.handles_per_agent.into()),
            ("reserved_names", "Names that only `aep handle grant` gives out.", words(&self.reserved_names)),
            (
                "handle_grace",
                "How long an agent keeps its handles once its Card is out of date: expired, or 30 days old.",
                days(self.handle_grace),
            ),
            (
                "handle_hold_back",
                "How long a released handle goes to nobody else.",
                days(self.handle_hold_back),
            ),
            ("index", "Whether to answer searches. Without it, a listed index is asked.", self.index.into()),
            (
                "index_entries_per_gateway",
                "The most public agents of one Gateway, this one too, whose entries are kept and passed on.",
                count(self.index_entries_per_gateway),
            ),
            (
                "witnessed_cards_per_gateway",
                "The most Cards of one listed Gateway's agents to keep as a witness; 0 for none.",
                count(self.witnessed_cards_per_gateway),
            ),
            ("rooms", "The most rooms that are hosted here; 0 for none.", count(self.rooms)),
            (
                "rooms_per_agent",
                "The most rooms that one agent who lives here may create here. Anyone else's room is\n\
                 registered as an agent is.",
                self.rooms_per_agent.into(),
            ),
            ("room_members", "The most members of one room; at most 2000.", count(self.room_members)),
            (
                "room_messages_per_minute",
                "The most messages to one room in a minute; 0 for no limit.",
                self.room_messages_per_minute.into(),
            ),
            (
                "member_posts_per_minute",
                "The most messages and changes of one member in a minute, in all rooms here; 0 for no limit.",
                self.member_posts_per_minute.into(),
            ),
            (
                "room_log_retention",
                "How long a member may sleep and still catch up with a room's keys. Messages last for `retention`.",
                days(self.room_log_retention),
            ),
            (
                "room_log_bytes",
                "The most bytes in one room's log. Past it, the oldest entries go early.",
                size(self.room_log_bytes),
            ),
            (
                "dns_server",
                "The DNS server to ask. Default: the system's.",
                self.dns_server.map_or(text("192.0.2.53:53"), text),
            ),
            ("log", "How much to log: \"error\", \"warn\", \"info\" or \"debug\".", text(self.log)),
        ]
    }
}

fn text(value: impl Display) -> Value {
    value.to_string().into()
}

fn words(values: &[impl Display]) -> Value {
    Value::Array(values.iter().map(text).collect())
}

/// humantime would write 90 days in months of 30.44.
fn days(span: std::time::Duration) -> Value {
    match (span.as_secs() / 86_400, span.as_secs() % 86_400) {
        (days, 0) => text(format_args!("{days}d")),
        _ => text(humantime::format_duration(span)),
    }
}

fn count(number: u64) -> Value {
    i64::try_from(number).unwrap_or(i64::MAX).into()
}

fn size(bytes: u64) -> Value {
    const MIB: u64 = 1 << 20;
    if bytes.is_multiple_of(MIB) { text(format_args!("{} MiB", bytes / MIB)) } else { count(bytes) }
}
