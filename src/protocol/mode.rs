//! The permission modes.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

/// What runs without a question, beyond the allow rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Mode {
    #[default]
    Default,
    AcceptEdits,
    Plan,
    Sandbox,
    DontAsk,
    BypassPermissions,
}

impl Mode {
    pub const ALL: [Self; 6] =
        [Self::Default, Self::AcceptEdits, Self::Plan, Self::Sandbox, Self::DontAsk, Self::BypassPermissions];

    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::AcceptEdits => "acceptEdits",
            Self::Plan => "plan",
            Self::Sandbox => "sandbox",
            Self::DontAsk => "dontAsk",
            Self::BypassPermissions => "bypassPermissions",
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Default => "reads run; changes ask",
            Self::AcceptEdits => "reads and edits run; commands ask",
            Self::Plan => "reads run; changes are refused",
            Self::Sandbox => "edits run; commands run confined",
            Self::DontAsk => "what would ask is denied",
            Self::BypassPermissions => "all runs but what rules stop",
        }
    }

    /// Cycles the everyday modes. The others are chosen by name.
    pub fn next(self) -> Self {
        match self {
            Self::Default => Self::AcceptEdits,
            Self::AcceptEdits => Self::Plan,
            Self::Plan => Self::Sandbox,
            Self::Sandbox | Self::DontAsk | Self::BypassPermissions => Self::Default,
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        // Claude Code's other name for it.
        let wanted = if name.eq_ignore_ascii_case("manual") { "default" } else { name.trim() };
        let found = Self::ALL.into_iter().find(|mode| mode.name().eq_ignore_ascii_case(wanted));
        found.ok_or_else(|| format!("`{name}` is not a mode; use one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}

impl TryFrom<String> for Mode {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}
