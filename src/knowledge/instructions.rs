//! `AGENTS.md`, `CLAUDE.md` and rules, with what they import.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::GlobBuilder;
use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use super::{Origin, front};
use crate::config::Config;
use crate::paths;

const NAMES: [&str; 6] =
    ["AGENTS.md", ".claude/AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", ".triptych/AGENTS.md", "CLAUDE.local.md"];
const MAX_HOPS: usize = 4;
const MAX_FILES: usize = 500;

#[expect(clippy::unwrap_used, reason = "the pattern is fixed")]
static IMPORT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?:^|[ \t\n(*])@((?:\\ |[^ \t\n])+)").unwrap());

pub struct Instruction {
    pub path: PathBuf,
    pub text: String,
    /// Of a rule that holds only for some files: the folder that its patterns start from, and those.
    scope: Option<(PathBuf, Vec<globset::GlobMatcher>)>,
}

#[derive(Default)]
pub struct Instructions {
    /// Weakest first.
    all: Vec<Instruction>,
    pub problems: Vec<String>,
    /// One file under two names, or a copy of it, counts once.
    seen: HashSet<blake3::Hash>,
    opened: HashSet<PathBuf>,
}

fn glob(pattern: &str) -> Result<globset::GlobMatcher, globset::Error> {
    Ok(GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher())
}

/// The text without its comments, and the paths that it imports.
fn scan(text: &str) -> (String, Vec<String>) {
    if !text.contains('@') && !text.contains("<!--") {
        return (text.into(), Vec::new());
    }
    let (mut kept, mut from, mut inert) = (String::new(), 0, Vec::new());
    for (event, range) in Parser::new(text).into_offset_iter() {
        match event {
            Event::Start(Tag::HtmlBlock) if text[range.clone()].trim_start().starts_with("<!--") => {
                let end = text[range.clone()].find("-->").map_or(range.start, |at| range.start + at + 3);
                kept += &text[from..range.start];
                from = end;
                inert.push(range.start..end);
            }
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => inert.push(range),
            _ => {}
        }
    }
    let is_live =
        |at: usize| inert.get(inert.partition_point(|range| range.end <= at)).is_none_or(|range| at < range.start);
    let imports = IMPORT.captures_iter(text).filter_map(|found| found.get(1)).filter(|path| is_live(path.start()));
    (kept + &text[from..], imports.map(|path| path.as_str().replace("\\ ", " ")).collect())
}

impl Instructions {
    /// The person's own, and those from the root down to the workspace.
    pub fn read(config: &Config) -> Self {
        let mut found = Self::default();
        let Some(places) = &config.places else { return found };
        let (workspace, home) = (config.policy.workspace(), config.policy.home());
        let own = |path| Origin { path, project: None };
        for file in
            [places.managed.join("CLAUDE.md"), places.claude.join("CLAUDE.md"), config.config_dir.join("AGENTS.md")]
        {
            found.add(own(file), 0, config);
        }
        found.add_rules(&own(places.claude.join("rules")), workspace, config);
        let root = paths::repository(workspace).unwrap_or(workspace);
        for dir in workspace.ancestors().collect::<Vec<_>>().into_iter().rev() {
            // Above the repository, a file has no claim on its neighbours unless it is the person's own.
            let project = if dir.starts_with(root) {
                root
            } else if dir.starts_with(home) {
                dir
            } else {
                &dir.join("CLAUDE.md")
            };
            found.add_folder(dir, (dir != home).then_some(project), config);
        }
        found
    }

    fn add_folder(&mut self, dir: &Path, project: Option<&Path>, config: &Config) {
        let origin = |path: PathBuf| {
            let project = project.map(|project| if path.starts_with(project) { project.into() } else { path.clone() });
            Origin { path, project }
        };
        NAMES.iter().for_each(|name| self.add(origin(dir.join(name)), 0, config));
        self.add_rules(&origin(dir.join(".claude/rules")), dir, config);
    }

    fn add_rules(&mut self, folder: &Origin, base: &Path, config: &Config) {
        for rule in folder.markdown_files(&mut self.problems, config) {
            let Some(text) = self.open(&rule, config) else { continue };
            let (front, body) = front::split(&text);
            let mut depth = 0;
            let mut is_comma = |c| {
                depth += i32::from(c == '{') - i32::from(c == '}');
                c == ',' && depth == 0
            };
            let patterns = [front.items("paths"), front.items("globs")].concat().join(",");
            let patterns = patterns.split(&mut is_comma).map(|pattern| pattern.trim().trim_matches(['"', '\'']));
            let patterns = patterns.filter(|pattern| !pattern.is_empty()).map(|pattern| {
                let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
                glob(&format!("{pattern}{}", if pattern.ends_with('/') { "**" } else { "" }))
            });
            // One whose patterns cannot be read holds everywhere.
            let globs: Vec<_> = patterns.collect::<Result<_, _>>().unwrap_or_default();
            let first = self.all.len();
            self.add_text(&rule, body, 0, config);
            for added in self.all[first..].iter_mut().filter(|_| !globs.is_empty()) {
                added.scope = Some((base.into(), globs.clone()));
            }
        }
    }

    fn open(&mut self, origin: &Origin, config: &Config) -> Option<String> {
        let real = origin.path.canonicalize().ok().filter(|real| !self.opened.contains(real))?;
        if self.opened.len() >= MAX_FILES {
            let problem = format!("There are over {MAX_FILES} files of instructions. The rest are left out.");
            self.problems.extend((!self.problems.contains(&problem)).then_some(problem));
            return None;
        }
        let text = origin.read(config).map_err(|why| self.problems.push(why)).ok()??;
        self.opened.insert(real);
        let excludes = |pattern: &String| glob(pattern).is_ok_and(|glob| glob.is_match(&origin.path));
        (!config.excluded_instructions.iter().any(excludes)).then_some(text)
    }

    fn add(&mut self, origin: Origin, hops: usize, config: &Config) {
        if let Some(text) = self.open(&origin, config) {
            self.add_text(&origin, &text, hops, config);
        }
    }

    fn add_text(&mut self, origin: &Origin, text: &str, hops: usize, config: &Config) {
        if text.contains('\0') {
            // An import may well name a picture.
            let name = super::show(&origin.path, &config.policy);
            let problem = format!("{name} is left out: it holds a NUL byte. Save it as UTF-8 text.");
            return self.problems.extend((hops == 0).then_some(problem));
        }
        if !self.seen.insert(blake3::hash(text.trim().as_bytes())) {
            return;
        }
        let (text, imports) = scan(text);
        // `CLAUDE.md` is often no more than `@AGENTS.md`.
        if !text.trim().is_empty() && (imports.len() != 1 || text.trim() != format!("@{}", imports[0])) {
            self.all.push(Instruction { path: origin.path.clone(), text: text.trim().into(), scope: None });
        }
        let dir = paths::resolve(&origin.path).parent().map(Path::to_owned).unwrap_or_default();
        for name in imports.iter().filter(|_| hops < MAX_HOPS).take(MAX_FILES) {
            let names = [
                name,
                name.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*']),
                name.split('#').next().unwrap_or(name),
            ];
            let path = names
                .map(|name| paths::absolute(name, &dir, config.policy.home()))
                .into_iter()
                .find(|path| path.is_file());
            path.into_iter().for_each(|path| self.add(origin.at(paths::tidy(&path)), hops + 1, config));
        }
    }

    /// Those that hold from the start.
    pub fn general(&self) -> impl Iterator<Item = &Instruction> {
        self.all.iter().filter(|instruction| instruction.scope.is_none())
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// Adds those in the folders between the workspace and the path. Returns the ones that hold because of that path.
    pub fn touch(&mut self, path: &Path, config: &Config) -> impl Iterator<Item = &Instruction> {
        let (real, workspace, first) = (paths::resolve(path), config.policy.workspace(), self.all.len());
        let is_below = |dir: &&Path| dir.starts_with(workspace) && *dir != workspace && config.places.is_some();
        for dir in
            real.ancestors().take_while(is_below).filter(|dir| dir.is_dir()).collect::<Vec<_>>().into_iter().rev()
        {
            self.add_folder(dir, Some(paths::repository(workspace).unwrap_or(workspace)), config);
        }
        // They hold for that folder alone, so a later path is asked about too.
        for added in self.all[first..].iter_mut().filter(|added| added.scope.is_none()) {
            let folder = added.path.ancestors().skip(1).find(|dir| real.starts_with(dir)).unwrap_or(workspace);
            added.scope = Some((folder.into(), Vec::new()));
        }
        let holds = move |(base, globs): &(PathBuf, Vec<globset::GlobMatcher>)| {
            real.strip_prefix(base).is_ok_and(|rest| globs.is_empty() || globs.iter().any(|glob| glob.is_match(rest)))
        };
        self.all.iter().filter(move |instruction| instruction.scope.as_ref().is_some_and(&holds))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_makes_it_panic() {
        crate::fuzz::texts(&["See @a\\ b.md, `@c`\n\n<!-- @d -->x\n> <!-- e\n> -->\n```\n@f\n```\n"], |text| {
            assert!(scan(text).0.len() <= text.len())
        });
    }
}
