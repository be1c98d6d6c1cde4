//! How the person wants the screen.

use std::str::FromStr;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Theme {
    Terminal,
    Dark,
    Light,
    ColourBlind,
    Plain,
}

impl Theme {
    pub const ALL: [(Self, &str, &str); 5] = [
        (Self::Terminal, "terminal", "your terminal's own background and 16 colours"),
        (Self::Dark, "dark", "a dark background, with tinted diffs"),
        (Self::Light, "light", "a white background, with tinted diffs"),
        (Self::ColourBlind, "colour-blind", "blue and orange in place of green and red"),
        (Self::Plain, "none", "no colour, as with NO_COLOR"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

impl FromStr for Theme {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let letters = |name: &str| name.to_lowercase().replace("colour", "color").replace(['-', '_', ' '], "");
        let known = Self::ALL.iter().find(|(_, known, _)| letters(known) == letters(name));
        known
            .map(|(theme, ..)| *theme)
            .ok_or_else(|| format!("`{name}` is not a theme; use {}", Self::ALL.map(|(_, name, _)| name).join(", ")))
    }
}

impl TryFrom<String> for Theme {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

/// How a terminal without the focus says that it is wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notify {
    #[default]
    Bell,
    Desktop,
    Off,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rebinding {
    /// Its file and line.
    pub source: String,
    pub scope: String,
    /// The action, by one of its usual keys or its slash command.
    pub usual: String,
    pub keys: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Preferences {
    /// None leaves it to `NO_COLOR`.
    pub theme: Option<Theme>,
    pub leaves_mouse: bool,
    pub notify: Notify,
    pub keys: Vec<Rebinding>,
}
