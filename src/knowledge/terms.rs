//! What a skill or a subagent's file asks for while it is in use.

use serde_json::{Value, json};

use super::Origin;
use super::front::Front;

#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub origin: Origin,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub mode: Option<String>,
    pub hooks: Value,
}

impl Terms {
    pub(super) fn new(origin: Origin, front: &Front) -> Self {
        Self {
            origin,
            model: front.word("model"),
            effort: front.word("effort"),
            allow: front.names("allowed-tools"),
            deny: front.names("disallowed-tools"),
            mode: front.word("permissionMode"),
            hooks: front.get("hooks").filter(|hooks| hooks.is_object()).cloned().unwrap_or_default(),
        }
    }

    /// As Claude Code's settings file would say it. None if it says nothing.
    pub fn settings(&self) -> Option<Value> {
        if self.allow.is_empty() && self.deny.is_empty() && self.mode.is_none() && self.hooks.is_null() {
            return None;
        }
        let hooks = self.hooks.as_object().cloned().unwrap_or_default();
        let mut settings = json!({"permissions": {"allow": self.allow, "deny": self.deny}, "hooks": hooks});
        self.mode.iter().for_each(|mode| settings["permissions"]["defaultMode"] = mode.as_str().into());
        Some(settings)
    }
}
