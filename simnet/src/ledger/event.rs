//! The lines of a trace.

use std::io::{self, Write};
use std::sync::Arc;

use serde::Serialize;
use sha2::{Digest, Sha256};

/// One line of the trace. `docs/research/results.md` lists the fields of each kind of event.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Event {
    /// Milliseconds since the workloads began.
    pub(crate) t: u64,
    pub(crate) event: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) agent: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gateway: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) to: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) call: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) took_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) detail: Option<String>,
}

/// A run's trace. It hashes every line, whether or not the line is also written to a sink.
pub(crate) struct Trace {
    hash: Sha256,
    line: Vec<u8>,
    /// Where lines are written, if anywhere. After a write fails, this holds the error, and nothing more is written.
    sink: Option<io::Result<Box<dyn Write + Send>>>,
}

impl Event {
    pub(crate) fn new(event: &'static str) -> Self {
        Self { event, ..Self::default() }
    }

    pub(crate) fn at(self, gateway: Arc<str>) -> Self {
        Self { gateway: Some(gateway), ..self }
    }

    pub(crate) fn by(self, agent: Arc<str>) -> Self {
        Self { agent: Some(agent), ..self }
    }

    pub(crate) fn saying(self, detail: impl ToString) -> Self {
        Self { detail: Some(detail.to_string()), ..self }
    }
}

/// Formats an event for people, as in the events that are shown with a violation.
impl std::fmt::Display for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{:03} s  {}", self.t / 1000, self.t % 1000, self.event)?;
        self.message.iter().try_for_each(|message| write!(f, " message {message}"))?;
        self.call.iter().try_for_each(|call| write!(f, " {call}"))?;
        for (word, name) in [("by", &self.agent), ("at", &self.gateway), ("to", &self.to)] {
            name.iter().try_for_each(|name| write!(f, " {word} {name}"))?;
        }
        self.detail.iter().try_for_each(|detail| write!(f, ": {detail}"))
    }
}

impl Trace {
    pub(crate) fn new(sink: Option<Box<dyn Write + Send>>) -> Self {
        Self { hash: Sha256::new(), line: Vec::new(), sink: sink.map(Ok) }
    }

    pub(crate) fn write(&mut self, line: &impl Serialize) {
        self.line.clear();
        _ = serde_json::to_writer(&mut self.line, line);
        self.line.push(b'\n');
        self.hash.update(&self.line);
        self.sink =
            self.sink.take().map(|sink| sink.and_then(|mut sink| sink.write_all(&self.line).map(|()| sink)));
    }

    /// Flushes and closes the sink, and returns the hash of all lines so far. Events that happen later, while the
    /// runtime shuts down, are not written.
    pub(crate) fn finish(&mut self) -> io::Result<String> {
        self.sink.take().map_or(Ok(()), |sink| sink?.flush())?;
        Ok(hex::encode(self.hash.finalize_reset()))
    }
}
