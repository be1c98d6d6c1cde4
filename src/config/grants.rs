//! The rules, hooks and mode that a skill or a subagent brings along. A project's need trust, as its settings do.

use anyhow::Result;

use super::setting::{Setting, Sheet};
use super::{Config, claude_file, trust};
use crate::knowledge::{Shelf, Terms};
use crate::permissions::Source;
use crate::protocol::{Mode, Ruling, Withheld};

/// Tells these claims from those of the settings files, which are replaced as a whole.
pub(super) const CLAIM_MARK: &str = "terms:";

/// What a setting would do, and its claim.
type Untrusted = (String, String);

#[derive(Clone, Default)]
pub struct Grants {
    settings: Vec<(Setting, Source, Option<Untrusted>)>,
    pub notices: Vec<String>,
}

impl Grants {
    pub fn withheld(&self) -> Vec<&str> {
        self.settings.iter().filter_map(|(.., claim)| Some(claim.as_ref()?.0.as_str())).collect()
    }

    pub fn withholds_model(&self) -> bool {
        self.settings.iter().any(|(setting, _, claim)| matches!(setting, Setting::Model(_)) && claim.is_some())
    }

    pub fn is_empty(&self) -> bool {
        self.settings.is_empty()
    }

    /// A subagent has the rules and the hooks of whoever started it, and its own.
    pub fn add(&mut self, more: Self) {
        self.settings.extend(more.settings);
    }
}

impl Config {
    /// Fails if a deny rule cannot be read. A model needs trust only `with_model`, where it would cost more.
    pub(crate) fn grants(&self, terms: &Terms, with_model: bool) -> Result<Grants> {
        let model = terms.model.clone().filter(|_| with_model).map(Setting::Model);
        let Some(text) =
            terms.settings().or(model.as_ref().map(|_| serde_json::json!({}))).map(|settings| settings.to_string())
        else {
            return Ok(Grants::default());
        };
        let (origin, trusted) = (&terms.origin, trust::read(&self.trust_file)?);
        let mut sheet = Sheet::new(&text, &origin.path, self.policy.anchors());
        claude_file::read(&mut sheet)?;
        model.into_iter().for_each(|model| sheet.add(0, model));
        let mut grants = Grants { settings: Vec::new(), notices: sheet.notices };
        for (setting, source) in sheet.settings {
            let setting =
                if matches!(setting, Setting::AutoMode) { Setting::Mode(self.map_auto_mode()) } else { setting };
            let does = match &setting {
                Setting::Rule(rule) if rule.ruling == Ruling::Allow && self.overruled.allow_rules => continue,
                Setting::Hook(_) if self.overruled.hooks => continue,
                Setting::Mode(Mode::Default) => continue,
                Setting::Mode(mode @ (Mode::BypassPermissions | Mode::Sandbox)) => {
                    grants.notices.push(format!("{source}: a subagent cannot choose {mode} mode; it is ignored."));
                    continue;
                }
                Setting::Mode(Mode::Plan | Mode::DontAsk) => None,
                _ => setting.needs_trust().filter(|_| origin.project.is_some()),
            };
            let claim = does.map(|does| (format!("{CLAIM_MARK}{}", trust::claim(&origin.path, &does)), does));
            let claim = claim.filter(|(claim, _)| !trusted.contains(claim) && !self.trusted_for_run.contains(claim));
            grants.settings.push((setting, source, claim.map(|(claim, does)| (does, claim))));
        }
        Ok(grants)
    }

    pub(crate) fn trust_grants(&self, grants: &mut Grants) -> Result<()> {
        self.trust_also(grants.settings.iter_mut().filter_map(|(.., claim)| Some(claim.take()?.1)))
    }

    /// What all the project's skills and subagents would do, each with its claim. At the start, reading them would cost time.
    pub(crate) fn withheld_terms(&self) -> Vec<(Withheld, String)> {
        let shelf = Shelf::read(self);
        let terms = shelf.skills.iter().map(|skill| &skill.terms).chain(shelf.roles.iter().map(|role| &role.terms));
        let settings = terms
            .filter_map(|terms| self.grants(terms, terms.model.as_deref() != Some("inherit")).ok())
            .flat_map(|grants| grants.settings);
        let withheld = |(_, source, claim): (_, Source, Option<_>)| {
            claim.map(|(text, claim)| (Withheld { source: self.policy.cite(&source), text }, claim))
        };
        settings.filter_map(withheld).collect()
    }

    /// With those that are trusted. A mode never lifts the limits of the person's own.
    pub(crate) fn with(&self, grants: &Grants) -> Self {
        let mut config = self.clone();
        for (setting, source, _) in grants.settings.iter().filter(|(.., claim)| claim.is_none()) {
            if !matches!(setting, Setting::Mode(mode) if *mode != Mode::Plan && config.policy.mode != Mode::Default) {
                config.apply(setting.clone(), source.clone());
            }
        }
        config
    }
}
