use aep_client::{Content, FileReference, Payload, Record};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// What a message says. A signature says who wrote it, not that it is safe to follow.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Body {
    /// What `text` or `bytes` is.
    pub media_type: Option<String>,
    /// Whose message this is, such as `a2a`.
    pub protocol: Option<String>,
    /// Its content, if that is text.
    pub text: Option<String>,
    /// Its content, if that is not text. In JSON it is base64url.
    #[serde(serialize_with = "base64url")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub bytes: Option<Vec<u8>>,
    /// The files that come with it.
    pub attachments: Vec<Attachment>,
    /// Where an encrypted file is. Its key is left out, since output ends up in logs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub file: Option<Value>,
    /// The signed record, if it is of a type that is not known here.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub record: Option<Value>,
}

/// A file that comes with a message. All of this is its sender's word.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Attachment {
    /// Its name, which must not be used as a path.
    pub name: Option<String>,
    /// Its size in bytes, when encrypted.
    pub size: u64,
    /// What it is.
    pub media_type: Option<String>,
}

impl Body {
    pub(crate) fn of(record: &Record) -> Self {
        if let Ok(payload) = Payload::from_record(record) {
            return payload.into();
        }
        let Ok(FileReference { url, size, digest, name, media_type, .. }) =
            FileReference::from_record(record)
        else {
            return Self { record: Some(record.as_value().clone()), ..Self::default() };
        };
        let file =
            json!({"url": url, "size": size, "digest": digest, "name": name, "media_type": media_type});
        Self { file: Some(file), attachments: vec![Attachment { name, size, media_type }], ..Self::default() }
    }
}

impl From<Payload> for Body {
    fn from(Payload { media_type, protocol, content, .. }: Payload) -> Self {
        let body = Self { media_type: Some(media_type), protocol, ..Self::default() };
        match content {
            Content::Text(text) => Self { text: Some(text), ..body },
            Content::Bytes(bytes) => Self { bytes: Some(bytes), ..body },
        }
    }
}

fn base64url<S: Serializer>(bytes: &Option<Vec<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
    bytes.as_ref().map(|bytes| URL_SAFE_NO_PAD.encode(bytes)).serialize(serializer)
}
