//! Skills and slash commands, which are one thing in two layouts.

use std::path::Path;

use super::front::{self, Front, SKILL_RESTRICTIONS};
use super::template::{self, Piece};
use super::{MAX_FILES, Origin, Shelf, Terms, show};
use crate::config::{Config, SkillAccess};
use crate::{store, text};

const UNSUPPORTED: [&str; 3] = ["paths", "shell", "background"];
const MAX_DESCRIPTION_BYTES: usize = 1536;
const INIT: &str = include_str!("../../assets/init.md");

#[derive(Clone, Debug, Default)]
pub struct Skill {
    pub name: String,
    /// The name in its front matter, if that differs from its folder's.
    pub alias: String,
    pub description: String,
    pub hint: String,
    pub is_for_model: bool,
    pub is_for_person: bool,
    /// The subagent that runs it, if it does not run in the conversation itself.
    pub fork: Option<String>,
    pub terms: Terms,
    arguments: Vec<String>,
}

/// A slash command ends at a space.
fn typeable(name: &str) -> String {
    name.split(|c: char| c.is_whitespace() || c == '/').filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

impl Skill {
    fn new(name: &str, origin: Origin, front: &Front, body: &str) -> Self {
        let described = Some(front.text("description")).filter(|text| !text.is_empty());
        let description = described.or_else(|| text::headline(body).map(Into::into)).unwrap_or_default();
        let words: Vec<_> =
            [description, front.text("when_to_use")].join(" ").split_whitespace().map(str::to_owned).collect();
        let is_forked = front.word("context").is_some_and(|context| context.eq_ignore_ascii_case("fork"));
        Self {
            name: typeable(name),
            alias: typeable(&front.word("name").unwrap_or_default()),
            description: text::start(&words.join(" "), MAX_DESCRIPTION_BYTES),
            hint: front.text("argument-hint"),
            is_for_model: front.flag("disable-model-invocation") != Some(true),
            is_for_person: front.flag("user-invocable") != Some(false),
            fork: is_forked.then(|| front.word("agent").unwrap_or_else(|| super::GENERAL.into())),
            arguments: front.names("arguments"),
            terms: Terms::new(origin, front),
        }
    }

    pub(super) fn init() -> Self {
        let (front, body) = front::split(INIT);
        Self::new("init", Origin::default(), &front, body)
    }

    /// None for the one that is built in.
    pub fn dir(&self) -> Option<&Path> {
        self.terms.origin.path.parent()
    }

    /// Reads its body, and puts the arguments and the variables in.
    pub fn pieces(&self, typed: &str, variables: &[(&str, String)], config: &Config) -> Result<Vec<Piece>, String> {
        let origin = &self.terms.origin;
        let text = if self.dir().is_some() { origin.read(config)? } else { Some(INIT.into()) };
        let text = text.ok_or_else(|| format!("{} is gone.", show(&origin.path, &config.policy)))?;
        Ok(template::fill(front::split(&text).1.trim(), typed, &self.arguments, variables))
    }
}

impl Shelf {
    fn add_skill(&mut self, name: &str, origin: Origin, config: &Config) -> bool {
        let Some((front, body)) = self.open(&origin, &UNSUPPORTED, config) else { return false };
        if !self.accept_restrictions(&front, &SKILL_RESTRICTIONS, &origin, config) {
            return true;
        }
        let mut skill = Skill::new(name, origin, &front, &body);
        for (overridden, access) in &config.skill_overrides {
            if [&skill.name, &skill.alias].iter().any(|name| name.eq_ignore_ascii_case(&typeable(overridden))) {
                skill.is_for_model = false;
                skill.is_for_person &= *access == SkillAccess::UserOnly;
            }
        }
        self.skills.push(skill);
        true
    }

    /// Returns whether the restrictions `keys` in `front` can be applied. Otherwise reports that the file is skipped.
    pub(super) fn accept_restrictions(
        &mut self,
        front: &Front,
        keys: &[&str],
        origin: &Origin,
        config: &Config,
    ) -> bool {
        let Err(problem) = front.check_restrictions(keys, &config.policy.anchors()) else { return true };
        let problem = format!("{}:{}", show(&origin.path, &config.policy), problem.trim_end_matches('.'));
        self.problems.push(format!("{problem}. Until then it is left out."));
        false
    }

    pub(super) fn add_skills(&mut self, folder: &Origin, config: &Config) {
        self.entries_seen = 0;
        let skills = folder.at(folder.path.join("skills"));
        self.add_skills_in(&skills, 2, config);
        self.problems.extend(
            (self.entries_seen > MAX_FILES).then(|| skills.past_limit(&format!("{MAX_FILES} entries"), config)),
        );
    }

    /// People also sort their skills into groups, so a folder that is no skill is looked into.
    fn add_skills_in(&mut self, folder: &Origin, depth: usize, config: &Config) {
        let entries = store::entries(&folder.path).take((MAX_FILES + 1).saturating_sub(self.entries_seen));
        let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
        self.entries_seen += names.len();
        names.sort();
        for name in names.iter().filter_map(|name| name.to_str()).filter(|name| !name.starts_with('.')) {
            let dir = folder.path.join(name);
            let is_skill = ["SKILL.md", "skill.md", "Skill.md", "SKILL.MD"]
                .into_iter()
                .any(|file| self.add_skill(name, folder.at(dir.join(file)), config));
            if !is_skill && super::is_markdown(&dir) && depth == 2 && !name.eq_ignore_ascii_case("README.md") {
                let stem = dir.with_extension("");
                self.unsupported.push(format!(
                    "{} is not a skill. It would be one as {}/SKILL.md",
                    show(&dir, &config.policy),
                    show(&stem, &config.policy)
                ));
            } else if !is_skill && depth > 1 {
                self.add_skills_in(&folder.at(dir), depth - 1, config);
            }
        }
    }

    pub(super) fn add_commands(&mut self, folder: &Origin, config: &Config) {
        let commands = folder.at(folder.path.join("commands"));
        for file in commands.markdown_files(&mut self.problems, config) {
            let name = file.path.strip_prefix(&commands.path).unwrap_or(&file.path).with_extension("");
            self.add_skill(&name.to_string_lossy().replace('/', ":"), file, config);
        }
    }
}
