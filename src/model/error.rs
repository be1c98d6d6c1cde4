//! A failed request, sorted by what can be done about it.

use std::time::Duration;

/// A server that asks for a longer wait has run out of quota, and the person should hear that now.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    /// The size of the context window, if an overflow has named it.
    pub window: Option<std::num::NonZeroU64>,
    /// Whether the stream broke off without an error from the provider, which then bills what it had generated.
    pub is_stream_cut: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// The same request may succeed later. `wait` is what the server asked for.
    Transient {
        wait: Option<Duration>,
    },
    /// Nothing answers at the address.
    Unreachable,
    /// The key is missing or refused.
    Key,
    /// The server has no such route or model.
    NotFound,
    /// The model does not take the effort that was asked for.
    Effort,
    /// The server refuses the thinking in the history.
    Thinking,
    /// The server refuses the images in these messages or, if it names none, some image.
    Image {
        messages: Vec<usize>,
    },
    /// The server refuses the name or the schema of a declared tool.
    Tools,
    TooManyBytes,
    /// The prompt fits, but leaves room for only this many output tokens.
    OutputRoom(u64),
    /// The balance pays for only this many output tokens.
    Affordable(u64),
    ContextFull,
    Fatal,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), window: None, is_stream_cut: false }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(Kind::Transient { wait: None }, message)
    }

    /// Whether a smaller or a plainer request could not succeed either.
    pub fn is_final(&self) -> bool {
        matches!(
            self.kind,
            Kind::Fatal | Kind::Transient { .. } | Kind::Unreachable | Kind::Key | Kind::NotFound | Kind::Affordable(_)
        )
    }

    pub fn is_overflow(&self) -> bool {
        matches!(self.kind, Kind::ContextFull | Kind::OutputRoom(_) | Kind::TooManyBytes)
    }

    /// How long to wait before retry number `attempt`, counted from 1. None if waiting will not help.
    pub fn back_off(&self, attempt: u32) -> Option<Duration> {
        match self.kind {
            Kind::Transient { wait: Some(wait) } => (wait <= LONGEST_WAIT).then_some(wait),
            Kind::Transient { wait: None } | Kind::Unreachable => {
                let doubled = Duration::from_millis(250 << attempt.min(6));
                Some(doubled.mul_f64(1.0 - fastrand::f64() / 4.0))
            }
            _ => None,
        }
    }
}
