//! The table of actions with the person's own keys in it.

use std::sync::OnceLock;

use super::actions::{Entry, Scope, TABLE};
use crate::protocol::Rebinding;

const NAMED: [&str; 15] = [
    "Enter",
    "Esc",
    "Tab",
    "Space",
    "Backspace",
    "Delete",
    "Insert",
    "Home",
    "End",
    "PgUp",
    "PgDn",
    "Up",
    "Down",
    "Left",
    "Right",
];

static BOUND: OnceLock<Vec<Entry>> = OnceLock::new();

pub fn table() -> &'static [Entry] {
    BOUND.get().map_or(TABLE, Vec::as_slice)
}

/// As the table spells it.
fn spell(key: &str) -> Option<String> {
    let key = key.trim();
    let (held, base) = key
        .strip_suffix("++")
        .map_or_else(|| key.rsplit_once('+').filter(|_| key != "+").unwrap_or(("", key)), |held| (held, "+"));
    let held: Vec<_> = held.split('+').map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()).collect();
    let has = |name: &str| held.iter().any(|held| held == name);
    held.iter().all(|name| ["super", "ctrl", "alt", "shift"].contains(&name.as_str())).then_some(())?;
    let (base, is_letter) = (base.trim(), base.trim().chars().count() == 1);
    let base = match base.to_lowercase().replace("page", "pg").replace("pgdown", "pgdn").replace("escape", "esc") {
        _ if is_letter && (has("ctrl") || has("shift")) => base.to_uppercase(),
        _ if is_letter => base.into(),
        name if let Some(1..=24) = name.strip_prefix('f').and_then(|number| number.parse::<u8>().ok()) => {
            name.to_uppercase()
        }
        name => (*NAMED.iter().find(|known| known.eq_ignore_ascii_case(&name))?).into(),
    };
    let held = ["Super", "Ctrl", "Alt", "Shift"]
        .into_iter()
        .filter(|name| has(&name.to_lowercase()) && !(is_letter && *name == "Shift"));
    Some(held.map(|name| format!("{name}+")).collect::<String>() + &base)
}

/// The error names the binding and what is wrong with it.
pub fn rebound(all: &[Rebinding]) -> Result<Vec<Entry>, String> {
    let (mut table, mut changed) = (TABLE.to_vec(), Vec::new());
    for Rebinding { source, scope, usual, keys } in all {
        let fault = |why: String| format!("{source}: keys.{scope}: {why}");
        let scopes = || Scope::ALL.map(Scope::name).join(", ");
        let scope = Scope::ALL
            .into_iter()
            .find(|known| known.name().eq_ignore_ascii_case(scope))
            .ok_or_else(|| fault(format!("use one of {}", scopes())))?;
        let is_it = |entry: &Entry| {
            entry.scope == scope
                && entry.triggers().iter().any(|name| name == usual || Some(name) == spell(usual).as_ref())
        };
        let at = TABLE
            .iter()
            .position(is_it)
            .ok_or_else(|| fault(format!("no action there has `{usual}` as its usual key or command")))?;
        let spelt = |key: &String| match spell(key) {
            None => Err(fault(format!("`{key}` is not a key. Write it as x, Ctrl+X, Alt+Enter or F5"))),
            Some(name)
                if (name.chars().count() == 1 || name == "Space")
                    && scope.takes_text()
                    && !TABLE[at].keys.contains(&&*name) =>
            {
                Err(fault(format!("`{key}` could no longer be typed. Add Ctrl or Alt to it")))
            }
            Some(name) => Ok(&*name.leak()),
        };
        table[at].keys = keys.iter().map(spelt).collect::<Result<Vec<_>, _>>()?.leak();
        changed.push((at, source));
    }
    for (at, source) in changed {
        let own = &table[at];
        let clashes = |(other, entry): &(usize, &Entry)| {
            *other != at && entry.scope == own.scope && entry.keys.iter().any(|key| own.keys.contains(key))
        };
        if let Some((_, other)) = table.iter().enumerate().find(clashes) {
            return Err(format!(
                "{source}: keys.{}: that key already has the action “{}”. Give that one another key, or []",
                own.scope.name(),
                other.help
            ));
        }
    }
    Ok(table)
}

pub fn bind(all: &[Rebinding]) -> Result<(), String> {
    if !all.is_empty() {
        let _ = BOUND.set(rebound(all)?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_makes_it_panic() {
        crate::fuzz::texts(&["ctrl+shift+pagedown", "Alt++", "f12", "Super+é"], |key| {
            let is_ascii = key.is_ascii();
            assert!(spell(key).is_none_or(|spelt| !is_ascii || spell(&spelt).as_ref() == Some(&spelt)));
        });
    }
}
