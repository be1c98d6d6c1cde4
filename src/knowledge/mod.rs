//! What people write down for an agent: instructions, skills, commands and subagents. `docs/knowledge.md` has the formats.

mod agents;
mod front;
mod instructions;
mod listing;
mod skills;
mod template;
mod terms;

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use agents::{GENERAL, Role};
pub use instructions::Instructions;
pub use skills::Skill;
pub use template::Piece;
pub use terms::Terms;

use crate::config::Config;
use crate::paths;
use crate::permissions::Policy;
use crate::text;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// Below one folder of skills, commands, agents or rules.
const MAX_FILES: usize = 5000;
const MAX_SHELF_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 6;

/// Where the person's own files are.
#[derive(Clone, Debug)]
pub struct Places {
    pub claude: PathBuf,
    pub managed: PathBuf,
}

/// The skills and the subagents on offer. Only their front matter is kept.
#[derive(Default)]
pub struct Shelf {
    pub skills: Vec<Skill>,
    pub roles: Vec<Role>,
    /// Files that are left out, and why.
    pub problems: Vec<String>,
    /// For each file, its fields that mean nothing here.
    pub unsupported: Vec<String>,
    /// So far, since links can make a few files look like many.
    entries_seen: usize,
    bytes_read: usize,
}

/// A file with the right to be read.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub path: PathBuf,
    /// For a project's file, the folder that it belongs to.
    pub project: Option<PathBuf>,
}

impl Origin {
    fn at(&self, path: PathBuf) -> Self {
        Self { path, project: self.project.clone() }
    }

    /// A cloned project must not get other files sent to the model, by a link or an import.
    fn may_read(&self, config: &Config) -> bool {
        let Some(project) = &self.project else { return true };
        let (real, policy) = (paths::resolve(&self.path), &config.policy);
        let is_own_note = |places: &Places| real.starts_with(paths::resolve(&places.claude)) && is_markdown(&real);
        let is_near = real.starts_with(project) || config.places.as_ref().is_some_and(is_own_note);
        (is_near && !policy.hides(&real, true)) || policy.may_read(&self.path)
    }

    /// With LF line ends. None if there is no such file.
    fn read(&self, config: &Config) -> Result<Option<String>, String> {
        let Some(file) = self.path.metadata().ok().filter(|file| file.is_file()) else { return Ok(None) };
        let left_out = |why: String| format!("{} is left out: {why}", show(&self.path, &config.policy));
        if !self.may_read(config) {
            let real = paths::resolve(&self.path);
            let rule = format!("Read(/{})", real.display());
            return Err(left_out(format!(
                "it is outside the project, secret or denied. An allow rule {rule} lets it in."
            )));
        }
        if file.len() > MAX_FILE_BYTES {
            return Err(left_out(format!("it is over the limit of {}.", text::limit(MAX_FILE_BYTES))));
        }
        let mut bytes = Vec::with_capacity(file.len() as usize + 1);
        std::fs::File::open(&self.path)
            .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
            .map_err(|error| left_out(error.to_string()))?;
        Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n")))
    }

    fn past_limit(&self, limit: &str, config: &Config) -> String {
        format!("Part of {} is left out: it is past the limit of {limit}.", show(&self.path, &config.policy))
    }

    /// The Markdown files below it, by name. Links are followed.
    fn markdown_files(&self, problems: &mut Vec<String>, config: &Config) -> Vec<Self> {
        if !self.path.is_dir() {
            return Vec::new();
        }
        let mut walk = ignore::WalkBuilder::new(&self.path);
        walk.standard_filters(false)
            .hidden(true)
            .follow_links(true)
            .max_depth(Some(MAX_DEPTH + 1))
            .sort_by_file_name(Ord::cmp);
        let (mut files, mut entries) = (Vec::new(), walk.build().flatten().skip(1));
        let mut is_too_deep = false;
        for entry in entries.by_ref().take(MAX_FILES).filter(|entry| is_markdown(entry.path())) {
            is_too_deep |= entry.depth() > MAX_DEPTH;
            files.extend((entry.depth() <= MAX_DEPTH).then(|| self.at(entry.into_path())));
        }
        problems.extend(is_too_deep.then(|| self.past_limit(&format!("{MAX_DEPTH} levels"), config)));
        problems.extend(entries.next().map(|_| self.past_limit(&format!("{MAX_FILES} entries"), config)));
        files
    }
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

/// From the workspace or the home, where it is in one.
pub fn show(path: &Path, policy: &Policy) -> String {
    let from_home = path.strip_prefix(policy.home()).ok().filter(|_| !path.starts_with(policy.workspace()));
    from_home.map_or_else(|| paths::show(path, policy.workspace()), |rest| format!("~/{}", rest.display()))
}

/// The folders that hold `skills`, `commands` and `agents`: the person's own, and the project's, nearest first.
fn folders(config: &Config) -> [Vec<Origin>; 2] {
    let Some(places) = &config.places else { return Default::default() };
    let (workspace, home) = (config.policy.workspace(), config.policy.home());
    let own = [places.managed.join(".claude"), config.config_dir.clone(), places.claude.clone(), home.join(".agents")];
    let root = paths::repository(workspace).unwrap_or(workspace);
    let upwards = workspace.ancestors().take_while(|dir| dir.starts_with(root)).map(|dir| (dir, root));
    let dirs =
        upwards.chain(config.policy.working_dirs().skip(1).map(|dir| (dir, dir))).filter(|(dir, _)| *dir != home);
    let project = dirs.flat_map(|(dir, root)| {
        [".triptych", ".claude", ".agents"].map(|name| Origin { path: dir.join(name), project: Some(root.into()) })
    });
    [own.map(|path| Origin { path, project: None }).into(), project.filter(|folder| folder.path.is_dir()).collect()]
}

impl Shelf {
    /// Of two with one name, the person's skill wins, and the project's subagent.
    pub fn read(config: &Config) -> Self {
        let (mut shelf, [own, project]) = (Self::default(), folders(config));
        own.iter().chain(&project).for_each(|folder| shelf.add_skills(folder, config));
        own.iter().chain(&project).for_each(|folder| shelf.add_commands(folder, config));
        shelf.skills.push(Skill::init());
        shelf.roles.extend(config.given_roles.iter().map(|(name, fields)| Role::given(name, fields)));
        project.iter().chain(&own).for_each(|folder| shelf.add_roles(folder, config));
        shelf.roles.extend(Role::built_in());
        let (mut skills, mut roles) = (HashSet::new(), HashSet::new());
        for hidden in shelf
            .skills
            .extract_if(.., |skill| !skills.insert(skill.name.to_lowercase()))
            .filter(|skill| skill.dir().is_some())
        {
            shelf.unsupported.push(format!(
                "{} is hidden by an earlier one of its name",
                show(&hidden.terms.origin.path, &config.policy)
            ));
        }
        shelf.roles.retain(|role| roles.insert(role.name.to_lowercase()));
        shelf
    }

    /// Its front matter and its body.
    fn open(&mut self, origin: &Origin, unsupported: &[&str], config: &Config) -> Option<(front::Front, String)> {
        (self.bytes_read <= MAX_SHELF_BYTES).then_some(())?;
        let text = origin.read(config).map_err(|why| self.problems.push(why)).ok()??;
        self.bytes_read += text.len();
        if self.bytes_read > MAX_SHELF_BYTES {
            let most = text::limit(MAX_SHELF_BYTES as u64);
            self.problems.push(format!("The skills and subagents are over {most} together. The rest are left out."));
        }
        let (front, body) = front::split(&text);
        let keys: Vec<_> = unsupported.iter().copied().filter(|key| front.has(key)).collect();
        self.unsupported.extend(
            (!keys.is_empty())
                .then(|| format!("Not supported in {}: {}", show(&origin.path, &config.policy), keys.join(", "))),
        );
        self.problems.extend(front.unreadable.iter().map(|key| {
            format!("{}: `{key}` is not valid YAML, so it is ignored.", show(&origin.path, &config.policy))
        }));
        Some((front, body.into()))
    }

    pub fn skill(&self, name: &str) -> Option<&Skill> {
        let name = name.trim().trim_start_matches('/');
        let by_alias = || self.skills.iter().find(|skill| skill.alias.eq_ignore_ascii_case(name) && !name.is_empty());
        self.skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name)).or_else(by_alias)
    }

    pub fn role(&self, name: &str) -> Option<&Role> {
        self.roles.iter().find(|role| role.name.eq_ignore_ascii_case(name.trim()))
    }

    /// The skill and its arguments, if the message is a slash command for one.
    pub fn command<'a>(&self, message: &'a str) -> Option<(&Skill, &'a str)> {
        let line = message.strip_prefix('/')?;
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        Some((self.skill(name).filter(|skill| skill.is_for_person && !name.contains('/'))?, arguments.trim()))
    }
}
