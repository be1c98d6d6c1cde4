//! What the model is told of the shelf, in a bounded size, and how it finds the rest.

use super::Shelf;
use crate::permissions::Policy;
use crate::text;

/// With the system prompt and the tools, this keeps a first request under 10 KB.
const LIST_BYTES: usize = 1800;
const FOUND: usize = 20;

type Line<'a> = (&'a str, &'a str);

/// The longest descriptions are shortened first, then all go, and then the last names.
fn within(lines: &[Line<'_>], bytes: usize) -> String {
    let described = |most: &usize| {
        let line = |(name, about): &Line<'_>| format!("\n- {name}: {}", text::start(about, *most));
        lines.iter().map(line).collect::<String>()
    };
    let fitting =
        [1536, 600, 400, 300, 220, 160, 120, 90, 60, 40].iter().filter(|most| lines.len() * 10 <= bytes.max(**most));
    fitting.map(described).find(|list| list.len() <= bytes).unwrap_or_else(|| {
        let mut size = 0;
        let fits = |name: &&str| {
            size += name.len() + 1;
            size < bytes.saturating_sub(20)
        };
        let names: Vec<_> = lines.iter().map(|(name, _)| *name).take_while(fits).collect();
        let more = (names.len() < lines.len()).then(|| format!(" and {} more", lines.len() - names.len()));
        format!(" {}{}", names.join(" "), more.unwrap_or_default())
    })
}

/// Those with most of the words first.
fn found(mut lines: Vec<Line<'_>>, words: &str) -> String {
    let words = words.to_lowercase();
    lines.sort_by_cached_key(|(name, about)| {
        let text = format!("{name} {about}").to_lowercase();
        std::cmp::Reverse(words.split(|c: char| !c.is_alphanumeric()).filter(|word| text.contains(word)).count())
    });
    lines.truncate(FOUND);
    within(&lines, 20_000)
}

impl Shelf {
    fn skill_lines(&self, policy: &Policy) -> Vec<Line<'_>> {
        let offered = self.skills.iter().filter(|skill| skill.is_for_model && policy.offers_kind("Skill", &skill.name));
        offered.map(|skill| (&*skill.name, &*skill.description)).collect()
    }

    fn role_lines(&self, policy: &Policy, with_built_in: bool) -> Vec<Line<'_>> {
        let offered = self.roles.iter().filter(|role| policy.offers_kind("Agent", &role.name));
        offered
            .filter(|role| with_built_in || !role.is_built_in())
            .map(|role| (&*role.name, &*role.description))
            .collect()
    }

    /// None if the tools' descriptions say it all.
    pub fn announcement(&self, policy: &Policy, with_skills: bool, with_roles: bool) -> Option<String> {
        let skills = if with_skills { self.skill_lines(policy) } else { Vec::new() };
        let roles = if with_roles { self.role_lines(policy, false) } else { Vec::new() };
        let share = LIST_BYTES * roles.len() / (skills.len() + roles.len()).max(1);
        let roles =
            (!roles.is_empty()).then(|| format!("More types for the Agent tool:{}", within(&roles, share.max(200))));
        let room = LIST_BYTES.saturating_sub(roles.as_ref().map_or(0, String::len));
        let skills = (!skills.is_empty()).then(|| format!("Skills for the Skill tool:{}", within(&skills, room)));
        Some([skills, roles].into_iter().flatten().collect::<Vec<_>>().join("\n")).filter(|all| !all.is_empty())
    }

    pub fn no_such_skill(&self, name: &str, policy: &Policy) -> String {
        match self.skill_lines(policy) {
            none if none.is_empty() => "There are no skills.".into(),
            lines => format!("No skill that you can use is named {name}. The nearest are:{}", found(lines, name)),
        }
    }

    pub fn no_such_role(&self, name: &str, policy: &Policy) -> String {
        format!("No type of subagent is named {name}. The nearest are:{}", found(self.role_lines(policy, true), name))
    }
}
