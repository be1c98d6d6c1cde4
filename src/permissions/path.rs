//! The one path policy, for file tools and for the files that commands name.

use std::path::{Path, PathBuf};

use super::finding::{Finding, Weight, strictest};
use super::git_programs::list_git_program_paths;
use super::path_pattern::PathPattern;
use super::place::Place;
use super::rule::{Files, Rule, Scope, Source};
use super::shell::{Touch, Use};
use super::{Lock, Policy};
use crate::paths;
use crate::protocol::{Mode, Ruling};

/// A larger directory is taken to hold whatever a rule guards.
const MAX_LISTED: usize = 100_000;

fn same_file(a: &Source, b: &Source) -> bool {
    match (a, b) {
        (Source::File { path: a, .. }, Source::File { path: b, .. }) => a == b,
        _ => a == b,
    }
}

impl Policy {
    /// Whether a search must pass over a file that it came upon. Its name alone is no secret.
    pub fn hides(&self, real: &Path, opens: bool) -> bool {
        let touch = Touch::new(if opens { Use::Read } else { Use::List }, Some(Place::found(real)));
        self.judge_touch(&touch, "read", true).ruling != Ruling::Allow
    }

    pub fn may_read(&self, path: &Path) -> bool {
        let touch = Touch::new(Use::Read, Some(Place::new(path)));
        self.judge_touch(&touch, "read", false).ruling == Ruling::Allow
    }

    pub(super) fn describe(&self, touch: &Touch) -> String {
        let verb = if touch.kind == Use::Write { "write" } else { "read" };
        let Some(place) = &touch.place else { return format!("{verb} an unknown path") };
        let paths: Vec<_> = place.both().map(|path| paths::show(path, &self.workspace)).collect();
        format!("{verb} {}", paths.into_iter().rev().collect::<Vec<_>>().join(" → "))
    }

    /// `tool` is in lower case. `vouched` means that a rule or the person allows the call as a whole, which leaves
    /// only deny and ask rules, secrets and protected paths.
    pub(super) fn judge_touch(&self, touch: &Touch, tool: &str, vouched: bool) -> Finding {
        let judge_as_read = |vouched| self.judge_touch(&Touch { kind: Use::Read, ..touch.clone() }, tool, vouched);
        match touch.kind {
            Use::Sweep => return self.judge_sweep(touch, judge_as_read(vouched)),
            Use::History => return judge_as_read(true),
            Use::Filtered if judge_as_read(true).ruling != Ruling::Allow => return Finding::allow("omitted"),
            Use::Filtered => return judge_as_read(vouched),
            _ => {}
        }
        let writes = touch.kind == Use::Write;
        let family = if writes { "edit" } else { "read" };
        let governs = |rule: &Rule| match (&rule.scope, rule.files) {
            (Scope::WholeTool, _) => touch.kind != Use::Mention && (rule.names(family) || rule.names(tool)),
            // What may not be read may not be changed either.
            (_, Some(Files::Read)) => !writes || rule.ruling == Ruling::Deny,
            (_, Some(Files::Edit)) => writes,
            (Scope::Regex(_), None) => rule.names(family),
            (_, None) => false,
        };
        let rules: Vec<_> = self.rules.iter().filter(|rule| governs(rule)).collect();
        let matching = (0..rules.len()).filter(|at| matches(&rules[*at..], touch.place.as_ref())).map(|at| rules[at]);
        let matching: Vec<_> = matching.collect();
        let rule = strictest(matching.iter().copied());
        match rule {
            Some(rule) if rule.ruling == Ruling::Deny => return self.by(rule),
            _ if writes && self.mode == Mode::Plan => return Finding::plan_mode(),
            Some(rule) if rule.ruling == Ruling::Ask => return self.by(rule),
            _ => {}
        }
        if let Some((rule, is_unchecked)) = reachable(&rules, touch) {
            let why = if is_unchecked { "has over 100,000 files to check, and " } else { "" };
            return Finding::doubt(format!("{why}could reach what is under {}", self.quote(rule)));
        }
        let Some(place) = &touch.place else {
            return match rule {
                Some(rule) => self.by(rule),
                None if vouched || touch.kind == Use::List => Finding::allow("only names are read"),
                None => Finding::ask("the path is known only when the command runs", None),
            };
        };
        let lock = if writes { Lock::WritesStayInside } else { Lock::ReadsStayInside };
        if self.locks.contains(&lock)
            && touch.kind != Use::Mention
            && !self.is_inside(place)
            && (writes || !self.is_stored_output(&place.real))
        {
            return Finding::deny("the settings block what is outside the working directories");
        }
        let names_it = |rule: &&Rule| matches!(&rule.scope, Scope::Path(pattern) if pattern.is_literal() && !place.real.parent().is_some_and(|dir| pattern.matches(dir)));
        match (self.sensitivity(place, touch), rule) {
            (Some(why), _) => matching
                .into_iter()
                .find(names_it)
                .map_or_else(|| Finding::ask(why, Some(self.path_rule(place, writes))), |rule| self.by(rule)),
            (None, Some(rule)) => self.by(rule),
            (None, None) if vouched => Finding::allow("part of an allowed command"),
            (None, None) => self.judge_by_mode(place, writes),
        }
    }

    /// No rule is suggested, because one would expose the secret to every later search.
    fn judge_sweep(&self, touch: &Touch, as_named: Finding) -> Finding {
        match &touch.place {
            _ if self.mode == Mode::BypassPermissions && as_named.weight == Weight::Default => as_named,
            Some(_) if as_named.ruling == Ruling::Allow => as_named,
            Some(_) => {
                Finding::firm(Ruling::Ask, "the search would read it, and it may hold secrets; the Grep tool skips it")
            }
            None if self.mode == Mode::BypassPermissions => as_named,
            None => Finding::firm(Ruling::Ask, "secret files cannot be omitted from this form of the command"),
        }
    }

    fn sensitivity(&self, place: &Place, touch: &Touch) -> Option<&'static str> {
        match touch.kind {
            Use::Write if place.is_protected(&self.workspace) || self.is_own(&place.real) => Some("a protected path"),
            Use::Write if self.changes_git_program(&place.real, touch.below.is_some()) => {
                Some("a protected path: git's configuration names it")
            }
            Use::Read | Use::Write if place.exists && place.is_secret(&self.workspace) => Some("it may hold secrets"),
            Use::Read if place.exists && self.is_private_data(&place.real) => Some("triptych's data may hold secrets"),
            _ => None,
        }
    }

    pub(super) fn is_own(&self, real: &Path) -> bool {
        self.own_dirs.iter().chain(&self.helper_program).any(|path| real.starts_with(path))
    }

    /// A recursive write, such as moving a directory to `real`, also changes what is below it. One on the whole
    /// project, such as `git checkout .`, is left to the rule or the approval for that command.
    fn changes_git_program(&self, real: &Path, is_recursive: bool) -> bool {
        let replaces_directory = is_recursive && !self.workspace.starts_with(real) && !real.join(".git").exists();
        let is_changed = |path: &PathBuf| real.starts_with(path) || (replaces_directory && path.starts_with(real));
        self.protects_git_programs && self.list_git_paths(real).iter().any(is_changed)
    }

    /// The files that git runs or is configured by, in the workspace's repository and in the one that contains `path`.
    pub(super) fn list_git_paths(&self, path: &Path) -> Vec<PathBuf> {
        let mut roots: Vec<_> = [path, &self.workspace].into_iter().filter_map(paths::repository).collect();
        roots.dedup();
        roots.into_iter().flat_map(|root| list_git_program_paths(root, &self.home).to_vec()).collect()
    }

    fn is_inside(&self, place: &Place) -> bool {
        self.working_dirs().any(|dir| place.real.starts_with(dir))
    }

    pub(crate) fn is_stored_output(&self, path: &Path) -> bool {
        self.outputs.iter().any(|dir| path.starts_with(dir))
    }

    fn judge_by_mode(&self, place: &Place, writes: bool) -> Finding {
        match (self.working_dirs().find(|dir| place.real.starts_with(dir)), writes) {
            (Some(_), false) => Finding::allow("inside the workspace"),
            (Some(_), true) if matches!(self.mode, Mode::AcceptEdits | Mode::Sandbox) => {
                Finding::allow(format!("{} mode", self.mode))
            }
            (Some(root), true) => {
                let all_in = |dir: &Path| format!("Edit({}/**)", self.pattern(dir));
                let folder = place.real.parent().filter(|dir| *dir != root && dir.starts_with(root));
                let remedy = folder.map_or_else(|| self.path_rule(place, true), all_in);
                Finding { wider_remedy: Some(all_in(root)), ..Finding::ask("no rule", Some(remedy)) }
            }
            (None, false) if self.is_stored_output(&place.real) => Finding::allow("a stored output"),
            (None, _) => Finding::ask("outside the workspace", Some(self.path_rule(place, writes))),
        }
    }

    fn pattern(&self, path: &Path) -> String {
        match PathPattern::escape(&paths::show(path, &self.workspace)) {
            root if root == "." => root,
            path => format!("{}{path}", if path.starts_with('/') { "/" } else { "./" }),
        }
    }

    pub fn rule_to_read(&self, dir: &Path) -> String {
        format!("Read({}/**)", self.pattern(&paths::resolve(dir)))
    }

    fn path_rule(&self, place: &Place, writes: bool) -> String {
        format!("{}({})", if writes { "Edit" } else { "Read" }, self.pattern(&place.real))
    }
}

/// Whether the first of `rules` matches, and no later exception of its source takes that back.
/// An allow rule must match where the path leads; the others may also match it as it was named.
fn matches(rules: &[&Rule], place: Option<&Place>) -> bool {
    let rule = rules[0];
    if let (Scope::Regex(regex), Some(place)) = (&rule.scope, place) {
        return place
            .both()
            .take(if rule.ruling == Ruling::Allow { 1 } else { 2 })
            .any(|path| regex.is_match(&path.to_string_lossy()));
    }
    let (Scope::Path(pattern), Some(place)) = (&rule.scope, place) else {
        return matches!(rule.scope, Scope::WholeTool);
    };
    if rule.ruling == Ruling::Allow {
        return pattern.matches(&place.real);
    }
    let exempt = |path: &Path| {
        let mut siblings =
            rules.iter().filter(|later| later.ruling == rule.ruling && same_file(&later.source, &rule.source));
        let in_matched_dir = path.parent().is_some_and(|dir| pattern.matches(dir));
        !in_matched_dir && siblings.any(|later| matches!(&later.scope, Scope::Except(except) if except.matches(path)))
    };
    place.both().any(|path| pattern.matches(path) && !exempt(path))
}

/// A deny or ask rule for a file that a variable or a recursion could lead to. This lists the directory, and
/// says so if that is too large.
fn reachable<'a>(rules: &[&'a Rule], touch: &Touch) -> Option<(&'a Rule, bool)> {
    let is_guard =
        |at: &usize| rules[*at].ruling != Ruling::Allow && matches!(rules[*at].scope, Scope::Path(_) | Scope::Regex(_));
    let mut guards = (0..rules.len()).filter(is_guard).filter(|_| matches!(touch.kind, Use::Read | Use::Write));
    let Some(dir) = &touch.place else { return guards.next().map(|at| (rules[at], false)) };
    let reach = touch.below.as_ref().filter(|_| dir.is_dir)?;
    let guards: Vec<_> = guards
        .filter(|at| !matches!(&rules[*at].scope, Scope::Path(pattern) if !pattern.reaches_into(&dir.real)))
        .collect();
    let first = rules[*guards.first()?];
    let guard_of = |(seen, entry): (usize, ignore::DirEntry)| {
        let file = reach
            .opens(&entry)
            .then(|| if entry.path_is_symlink() { Place::new(entry.path()) } else { Place::found(entry.path()) });
        let matching = file.and_then(|file| guards.iter().find(|at| matches(&rules[**at..], Some(&file))));
        matching.map(|at| (rules[*at], false)).or((seen >= MAX_LISTED).then_some((first, true)))
    };
    reach.walk(&dir.real).build().flatten().enumerate().find_map(guard_of)
}
