//! The built-in denies: commands that no coding task needs and that cannot be taken back.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::options::Arguments;
use super::word::Word;
use super::{Use, Walker};
use crate::permissions::wildcard::fold_case;

/// Each can be lifted by its name, in the user's own config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Danger {
    Sudo,
    Rm,
    Device,
}

impl fmt::Display for Danger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sudo => "built-in deny rule `sudo`: no sudo, doas, su, pkexec or run0",
            Self::Rm => {
                "built-in deny rule `rm`: no recursive rm of /, a folder in /, the home, the workspace, a parent, or $VARIABLE/*"
            }
            Self::Device => "built-in deny rule `device`: no dd or mkfs on a device",
        })
    }
}

impl Danger {
    pub const ALL: [Self; 3] = [Self::Sudo, Self::Rm, Self::Device];

    pub(super) fn of(name: &str, args: &[Word], walker: &Walker<'_>) -> Option<Self> {
        let is_device = |path: &str| {
            let harmless =
                |real: &Path| ["/dev/null", "/dev/zero", "/dev/shm"].iter().any(|sink| real.starts_with(sink));
            let touches = walker.touches(&Word::plain(path), Use::Write, false);
            touches
                .iter()
                .filter_map(|touch| touch.place.as_ref())
                .any(|place| place.real.starts_with("/dev") && !harmless(&place.real))
        };
        let mut values = args.iter().filter_map(Word::values).flatten();
        match name {
            "sudo" | "sudoedit" | "doas" | "su" | "pkexec" | "run0" => Some(Self::Sudo),
            "rm" => {
                let split = Arguments::split(args, &[]);
                let recursive = split.may_have(&["-r", "-R", "--recursive"]);
                (recursive && split.operands.iter().any(|word| is_vital(word, walker))).then_some(Self::Rm)
            }
            "dd" => values.filter_map(|value| value.strip_prefix("of=")).any(is_device).then_some(Self::Device),
            _ if name.starts_with("mkfs") || name == "mke2fs" => {
                values.any(|value| is_device(value)).then_some(Self::Device)
            }
            _ => None,
        }
    }
}

fn is_vital(word: &Word, walker: &Walker<'_>) -> bool {
    let vital = |path: &Path| {
        let fold = |path: &Path| PathBuf::from(fold_case(&path.to_string_lossy()).as_ref());
        path.components().count() <= 2
            || [walker.home, walker.workspace].iter().any(|dir| fold(dir).starts_with(fold(path)))
    };
    let bare = word.text.replace(['"', '\''], "");
    // With the variable empty, `"$DIR"/*` is `/*`.
    let below_variable = |stem: &str| stem.starts_with('$') && !stem.contains('/') && !stem.contains(":?");
    let is_root_if_empty =
        word.values().is_none() && bare.strip_suffix("/*").or(bare.strip_suffix('/')).is_some_and(below_variable);
    let empties_home = ["~/*", "$HOME/*", "${HOME}/*", "$(pwd)", "`pwd`"].contains(&bare.as_str());
    // What `find` lists is mostly not its starting point.
    let places = word.values().map(|_| walker.touches(word, Use::Write, true)).unwrap_or_default();
    // Removing a link leaves its target alone, unless a slash follows it.
    let follows = bare.ends_with(['/', '.']);
    let mut places = places.iter().filter_map(|touch| touch.place.as_ref());
    is_root_if_empty
        || empties_home
        || places.any(|place| vital(&place.named) || (vital(&place.real) && (follows || !place.named.is_symlink())))
}
