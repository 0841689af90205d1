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

    fn settings(&self) -> Vec<Setting> {
        vec![
            (
                "url",
                "Where agents and other Gateways reach this one. Its signed Card names this URL.\n\
                 Default: http:// and the address in `http`.",
                self.url.as_ref().map_or(text("https://gateway.invalid"), text),
            ),
            ("http", "Where to listen for plain HTTP.", text(self.http)),
            (
                "https",
                "Where to listen for HTTPS, such as \"0.0.0.0:443\". It needs `acme`, or `tls_certificate`.",
                optional(self.https),
            ),
            (
                "acme",
                "Where to order and renew a certificate for the host of `url`: \"letsencrypt\",\n\
                 \"letsencrypt-staging\" or a directory's URL. Setting it accepts that authority's terms.",
                optional(self.acme.as_ref()),
            ),
            ("acme_email", "Where that authority can write to you.", optional(self.acme_email.as_ref())),
            (
                "acme_other_names",
                "More names for that certificate, such as the Gateway's former one.",
                words(&self.acme_other_names),
            ),
            (
                "tls_certificate",
                "A PEM file with your own certificate chain. It is read again whenever it changes.",
                optional(self.tls_certificate.as_ref().map(|path| path.display())),
            ),
            (
                "tls_key",
                "A PEM file with its private key. Both paths start from this folder.",
                optional(self.tls_key.as_ref().map(|path| path.display())),
            ),
            (
                "trusted_proxies",
                "The addresses or ranges of reverse proxies. Only their X-Forwarded-For header is believed.",
                words(&self.trusted_proxies),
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
                "p2p_tcp_port",
                "The TCP port, at the address in `p2p`, for peers whose UDP is blocked. With 0 the system picks one.",
                count(self.p2p_tcp_port.into()),
            ),
            (
                "behind_nat",
                "Whether nobody outside can dial this Gateway. It then dials out, and uses its peers' relays.",
                self.behind_nat.into(),
            ),
            ("relay", "Whether to connect listed Gateways that cannot dial each other.", self.relay.into()),
            (
                "admin",
                "Where to serve the console, /metrics and the operator's commands. It is plain HTTP, so keep it\n\
                 on loopback or a private network. With port 0 the system picks one.",
                text(self.admin),
            ),
            (
                "store",
                "\"embedded\" (in this folder), or a postgres:// URL, which several processes can share.\n\
                 `aep store migrate` moves the Gateway from one to the other.",
                self.store.in_full().into(),
            ),
            (
                "store_password_file",
                "A file whose first line is that database's password. Default: the variable PGPASSWORD.",
                optional(self.store_password_file.as_ref().map(|path| path.display())),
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
                "peer_messages_per_minute",
                "The most messages that a Gateway hands over in sessions in a minute, unless `aep peer quota`\n\
                 has given it a figure of its own; 0 for no limit.",
                self.peer_messages_per_minute.into(),
            ),
            (
                "address_requests_per_minute",
                "The most requests from one IP address, or IPv6 /64, in a minute; 0 for no limit.\n\
                 Each 4 KiB of a body counts as one more.",
                self.address_requests_per_minute.into(),
            ),
            (
                "address_connections",
                "The most connections from one address, trusted proxies apart; 0 for no limit.",
                self.address_connections.into(),
            ),
            (
                "address_registrations_per_hour",
                "Where registration is open, the most new agents from one address in an hour; 0 for no limit.",
                self.address_registrations_per_hour.into(),
            ),
            (
                "address_strangers_per_hour",
                "The most unknown senders whose mail one address brings in an hour; 0 for no limit.",
                self.address_strangers_per_hour.into(),
            ),
            ("connections", "The most connections to each of `http` and `https`.", count(self.connections)),
            ("waiting_syncs", "The most calls that wait for mail at once.", count(self.waiting_syncs)),
            (
                "stranger_cards",
                "The most Cards of unknown senders. Each is kept for 7 days after its last mail.",
                count(self.stranger_cards),
            ),
            (
                "disk_quota",
                "The size of the embedded store, such as \"20 GiB\", near which new mail is refused. Reading goes on.",
                self.disk_quota.map_or(text("none"), size),
            ),
            (
                "disk_reserve",
                "What must be free on the disk, besides room for a copy of the store, or new mail is refused.",
                size(self.disk_reserve),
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
            ("log_format", "\"text\", or \"json\" for one object a line.", text(self.log_format)),
        ]
    }
}

fn text(value: impl Display) -> Value {
    value.to_string().into()
}

fn optional(value: Option<impl Display>) -> Value {
    value.map_or(text("none"), text)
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
