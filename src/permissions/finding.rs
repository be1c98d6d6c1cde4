//! A ruling on one thing that a call would do, while the verdict is being put together.

use super::{Policy, Rule, Source};
use crate::protocol::{Part, Ruling};

/// Each with the text of what it is about.
pub type Findings = Vec<(String, Finding)>;

pub struct Finding {
    pub ruling: Ruling,
    pub reason: String,
    pub weight: Weight,
    pub remedy: Option<String>,
    pub wider_remedy: Option<String>,
}

/// Who may settle a question in the person's place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Weight {
    /// A hook, or bypassPermissions mode.
    Default,
    /// Only a rule for this very command: one of the person's deny or ask rules may be at stake.
    Doubt,
    /// Nobody.
    Firm,
}

impl Finding {
    pub fn firm(ruling: Ruling, reason: impl Into<String>) -> Self {
        Self { ruling, reason: reason.into(), weight: Weight::Firm, remedy: None, wider_remedy: None }
    }

    pub fn allow(reason: impl Into<String>) -> Self {
        Self::firm(Ruling::Allow, reason)
    }

    pub fn deny(reason: impl Into<String>) -> Self {
        Self::firm(Ruling::Deny, reason)
    }

    pub fn ask(reason: impl Into<String>, remedy: Option<String>) -> Self {
        Self { weight: Weight::Default, remedy, ..Self::firm(Ruling::Ask, reason) }
    }

    pub fn doubt(reason: impl Into<String>) -> Self {
        Self { weight: Weight::Doubt, ..Self::firm(Ruling::Ask, reason) }
    }

    pub fn plan_mode() -> Self {
        Self::deny("plan mode, which refuses every change")
    }

    pub fn about(self, text: String) -> Part {
        Part { text, ruling: self.ruling, reason: self.reason, remedy: self.remedy, wider_remedy: self.wider_remedy }
    }
}

impl Policy {
    pub fn cite(&self, source: &Source) -> String {
        source.cite(&self.workspace, &self.home)
    }

    /// The rule with its source.
    pub(super) fn quote(&self, rule: &Rule) -> String {
        let kind = if rule.ruling == Ruling::Allow { String::new() } else { format!("{} rule ", rule.ruling.name()) };
        format!("{kind}{} · {}", crate::text::one_line(rule.text(), 200), self.cite(&rule.source))
    }

    pub(super) fn by(&self, rule: &Rule) -> Finding {
        Finding::firm(rule.ruling, self.quote(rule))
    }
}

/// Deny beats ask beats allow; among equals the first wins.
pub fn strictest<'a>(rules: impl Iterator<Item = &'a Rule>) -> Option<&'a Rule> {
    rules.min_by_key(|rule| std::cmp::Reverse(rule.ruling))
}
