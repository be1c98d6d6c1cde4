//! Recognising misspelt keys and names in configuration files.

/// Returns `key` in lower case without separators, so that `allowed-tools` equals `allowedTools`.
pub fn normalize_key(key: &str) -> String {
    key.chars().filter(|c| !matches!(c, '-' | '_') && !c.is_whitespace()).flat_map(char::to_lowercase).collect()
}

/// Returns the one candidate that has the same first letter as `written` and is within one edit of it, or within two
/// if it has eight letters or more. Letter case and separators do not count.
pub fn find_intended<'a>(written: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written = normalize_key(written);
    let mut matches = Vec::new();
    for candidate in candidates {
        let normalized = normalize_key(candidate);
        let max_distance = if normalized.len() >= 8 { 2 } else { 1 };
        if written.len().abs_diff(normalized.len()) > max_distance || written.get(..1) != normalized.get(..1) {
            continue;
        }
        let distance = strsim::osa_distance(&written, &normalized);
        if distance <= max_distance {
            matches.push((distance, candidate));
        }
    }
    matches.sort_unstable();
    match matches[..] {
        [(best, _), (second, _), ..] if best == second => None,
        _ => matches.first().map(|(_, candidate)| *candidate),
    }
}
