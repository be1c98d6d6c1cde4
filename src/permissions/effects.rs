//! What a command's text says that it will change.

use std::path::PathBuf;

use super::place::Place;
use super::shell::{Action, Nature, Run, Touch, Use};
use super::{Access, Policy};
use crate::paths;

/// Paths are absolute, with the links above them resolved.
#[derive(Clone, Debug, Default)]
pub struct Effects {
    pub writes: Vec<PathBuf>,
    /// Those of them that are directories, if all below is written too.
    pub emptied: Vec<PathBuf>,
    /// Those of them that are only renamed.
    pub moved: Vec<PathBuf>,
    /// The existing files among the arguments of programs that are not in the command table.
    pub mentions: Vec<PathBuf>,
    /// Its simple commands that are not known to only read.
    pub commands: Vec<String>,
    /// Those of them that are not known to change only the files that they name.
    pub opaque_commands: Vec<String>,
    /// Whether a program or a written path is known only when the command runs.
    pub is_dynamic: bool,
}

impl Effects {
    fn add_run(&mut self, run: Run) {
        if run.nature == Nature::ReadOnly {
            return;
        }
        let words: Vec<_> = run.text.split_whitespace().collect();
        let is_deleting_find = words.first() == Some(&"find") && words.contains(&"-delete");
        let is_source = |place: &Place| {
            run.touches.iter().any(|touch| touch.kind == Use::Read && touch.place.as_ref() == Some(place))
        };
        for touch in &run.touches {
            match (touch.kind, &touch.place) {
                (Use::Mention, Some(place)) if is_deleting_find => {
                    self.writes.push(place.real.clone());
                    self.emptied.push(place.real.clone());
                }
                (Use::Mention, Some(place)) if !place.is_dir => self.mentions.push(place.real.clone()),
                (Use::Write, Some(place)) if words.contains(&"mv") && is_source(place) => {
                    self.moved.push(place.real.clone());
                    self.add_write(touch);
                }
                (Use::Write, _) => self.add_write(touch),
                _ => {}
            }
        }
        // A glob also matches what earlier parts of the command create.
        self.is_dynamic |= run.text.contains(['*', '?']);
        if run.nature != Nature::Edit {
            self.opaque_commands.push(run.text.clone());
        }
        self.commands.push(run.text);
    }

    fn add_write(&mut self, touch: &Touch) {
        let Some(place) = &touch.place else {
            self.is_dynamic = true;
            return;
        };
        if touch.below.is_some() {
            self.emptied.push(place.real.clone());
        }
        self.writes.push(place.real.clone());
        // `rm` and `mv` act on a symbolic link itself.
        if place.named != place.real
            && let Some((directory, name)) = place.named.parent().zip(place.named.file_name())
        {
            self.writes.push(paths::resolve(directory).join(name));
            self.writes.dedup();
        }
    }
}

impl Policy {
    pub fn effects(&self, access: &Access) -> Effects {
        let mut effects = Effects::default();
        let Access::Command { text, dir, .. } = access else { return Effects { is_dynamic: true, ..effects } };
        for action in self.analyse_command(text, dir).actions {
            match action {
                Action::Run(run) if run.nature == Nature::Guess => {}
                Action::Run(run) => effects.add_run(*run),
                Action::Redirect { touch, .. } if touch.kind == Use::Write => effects.add_write(&touch),
                Action::Redirect { .. } => {}
                Action::Unclear { .. } | Action::Unparsed { .. } | Action::Refused { .. } => effects.is_dynamic = true,
            }
        }
        effects
    }
}
