//! A message for people, and as JSON.

use std::io;

use aep_client::{ActorId, Content, FileReference, Id, Message, Path, Payload, Record, Timestamp};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytesize::ByteSize;
use serde::Serialize;
use serde_json::{Value, json};

use crate::output::say;

#[derive(Serialize)]
pub(super) struct MessageView<'a> {
    id: &'a Id,
    from: ActorId,
    /// Its own id, if it begins one.
    thread: &'a Id,
    created_at: Timestamp,
    appended_at: Timestamp,
    sealed: bool,
    path: Path,
    #[serde(flatten)]
    body: BodyView<'a>,
}

#[derive(Default, Serialize)]
pub(super) struct BodyView<'a> {
    media_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<&'a str>,
    text: Option<&'a str>,
    /// In base64url.
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<String>,
    /// Without its key, since output ends up in logs.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<Value>,
    /// Only if it is neither a payload nor a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<&'a Value>,
}

pub(super) fn show(message: &Message) -> io::Result<()> {
    let Message { header, appended_at, payload, record, sealed, .. } = message;
    say!("From {} at {appended_at}{}", header.from, if *sealed { "" } else { ", not encrypted" })?;
    let (id, thread) = (&header.id, header.thread.iter().map(|thread| format!(" in the thread {thread}")));
    say!("Id   {id}{}", thread.collect::<String>())?;
    let how_to_save = format!("`aep file open --home FOLDER {id} --out FILE` saves");
    let Some(payload) = payload else {
        return match message.file() {
            Some(file) => say!(
                "(the file {:?}, {}; {how_to_save} it)",
                file.name.unwrap_or_default(),
                ByteSize(file.size)
            ),
            None => say!("(a record of type {:?}; --json shows it)", record.kind()),
        };
    };
    show_payload(payload, &how_to_save)
}

pub(super) fn show_payload(payload: &Payload, how_to_save: &str) -> io::Result<()> {
    if payload.media_type != "text/plain" {
        say!("Type {}", payload.media_type)?;
    }
    match &payload.content {
        // The margin keeps a message from passing for the heading of another.
        Content::Text(text) => text.lines().try_for_each(|line| say!("  | {line}")),
        Content::Bytes(bytes) => say!("({} bytes; {how_to_save} them)", bytes.len()),
    }
}

impl<'a> From<&'a Message> for MessageView<'a> {
    fn from(message: &'a Message) -> Self {
        let Message { header, appended_at, payload, record, sealed, path, .. } = message;
        Self {
            id: &header.id,
            from: header.from,
            thread: header.thread.as_ref().unwrap_or(&header.id),
            created_at: header.created_at,
            appended_at: *appended_at,
            sealed: *sealed,
            path: *path,
            body: BodyView::of(payload.as_ref(), record),
        }
    }
}

impl<'a> BodyView<'a> {
    pub(super) fn of(payload: Option<&'a Payload>, record: &'a Record) -> Self {
        let Some(payload) = payload else {
            let Ok(FileReference { url, size, digest, name, media_type, .. }) =
                FileReference::from_record(record)
            else {
                return Self { record: Some(record.as_value()), ..Self::default() };
            };
            let file =
                json!({"url": url, "size": size, "digest": digest, "name": name, "media_type": media_type});
            return Self { file: Some(file), ..Self::default() };
        };
        let bytes = match &payload.content {
            Content::Bytes(bytes) => Some(URL_SAFE_NO_PAD.encode(bytes)),
            Content::Text(_) => None,
        };
        let (media_type, protocol) = (Some(payload.media_type.as_str()), payload.protocol.as_deref());
        Self { media_type, protocol, text: payload.as_text(), bytes, ..Self::default() }
    }
}
