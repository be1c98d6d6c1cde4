//! Searching transcripts without decoding them: a pattern for JSON text that finds all that the real one would.

use regex::bytes::Regex;
use regex_syntax::hir::{Class, Hir, HirKind, Repetition};

/// It may also match where `pattern` would not. None where it cannot be built, and every step must be decoded.
pub fn for_json(pattern: &str) -> Option<Regex> {
    Regex::new(&widen(&regex_syntax::parse(pattern).ok()?)?.to_string()).ok()
}

fn widen(pattern: &Hir) -> Option<Hir> {
    let all = |parts: &[Hir]| parts.iter().map(widen).collect::<Option<Vec<_>>>();
    Some(match pattern.kind() {
        // In JSON a line ends in the letter n, so anchors and word boundaries do not hold.
        HirKind::Empty | HirKind::Look(_) => Hir::empty(),
        HirKind::Literal(text) => {
            let quoted = serde_json::to_vec(str::from_utf8(&text.0).ok()?).ok()?;
            Hir::literal(&quoted[1..quoted.len() - 1])
        }
        HirKind::Class(class) => {
            let class = match class {
                Class::Unicode(class) => class.clone(),
                Class::Bytes(class) => class.to_unicode_class()?,
            };
            let has = |c| class.iter().any(|range| (range.start()..=range.end()).contains(&c));
            let class_has_escapes = ('\0'..' ').chain(['"', '\\']).any(has);
            let plain = Hir::class(Class::Unicode(class));
            if class_has_escapes {
                Hir::alternation(vec![plain, regex_syntax::parse(r"\\(?:u[0-9a-f]{4}|[a-z\x22\\])").ok()?])
            } else {
                plain
            }
        }
        HirKind::Repetition(repetition) => {
            Hir::repetition(Repetition { sub: widen(&repetition.sub)?.into(), ..*repetition })
        }
        HirKind::Capture(group) => widen(&group.sub)?,
        HirKind::Concat(parts) => Hir::concat(all(parts)?),
        HirKind::Alternation(parts) => Hir::alternation(all(parts)?),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_misses_nothing(
            pattern in r#"(\(\?i\))?((a|n|É|"|\\\\|\\t|\\x1b|\.|\\s|\\S|\[\^a\]|\(a\|"\)|\(\?-u:\\s\))(\+|\?|\{2\})?|\^|\$|\\b){1,4}"#,
            lines in prop::collection::vec("[anéÉ\"\\\\\t\x1b ]{0,6}", 1..20),
        ) {
            let (real, wide) = (Regex::new(&pattern).unwrap(), for_json(&pattern).unwrap());
            for line in lines.iter().filter(|line| real.is_match(line.as_bytes())) {
                prop_assert!(wide.is_match(&serde_json::to_vec(&format!("\n{line}\n")).unwrap()), "{line:?}");
            }
        }
    }
}
