//! Names that every provider accepts, made from names that may be anything.

use std::collections::HashMap;

/// OpenAI's limit for a tool, and Anthropic's for a property.
const MAX_CHARS: usize = 64;
const HASH_CHARS: usize = 8;

/// As Claude Code maps them, so that rules and hooks carry over.
pub fn legal(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

/// What is left of a legal name that has to make room for a hash.
pub fn kept(name: &str) -> &str {
    &name[..name.len().min(MAX_CHARS - HASH_CHARS - 1)]
}

/// A distinct name of at most 64 characters for each of the distinct `originals`. None depends on their order.
pub fn distinct(prefix: &str, originals: &[&str], legal: fn(&str) -> String) -> Vec<String> {
    let mut uses = HashMap::new();
    originals.iter().for_each(|original| *uses.entry(legal(original)).or_insert(0) += 1);
    let name = |original: &&str| {
        let plain = legal(original);
        let is_clear = !plain.is_empty() && (plain == *original || uses[&plain] == 1);
        let mut name = format!("{prefix}{plain}");
        if !is_clear || name.len() > MAX_CHARS {
            let hash = blake3::hash(format!("{prefix}{original}").as_bytes()).to_hex();
            name = format!("{}_{}", kept(&name), &hash[..HASH_CHARS]);
        }
        name
    };
    originals.iter().map(name).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn names_are_legal_distinct_and_independent_of_order(
            originals in prop::collection::btree_set("(a{55})?[ab._é ]{0,4}", 0..30),
        ) {
            let mut originals: Vec<_> = originals.iter().map(String::as_str).collect();
            let names = distinct("mcp__s__", &originals, legal);
            prop_assert_eq!(names.iter().collect::<BTreeSet<_>>().len(), originals.len());
            prop_assert!(names.iter().all(|name| name.len() <= MAX_CHARS && legal(name) == *name));
            originals.reverse();
            prop_assert!(distinct("mcp__s__", &originals, legal).iter().rev().eq(&names));
        }
    }
}
