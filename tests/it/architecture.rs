//! The boundaries that `docs/architecture.md` describes.

use std::path::Path;

fn sources(path: &Path) -> Vec<(String, String)> {
    let files =
        ignore::Walk::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).map(|entry| entry.unwrap().into_path());
    files
        .filter(|file| file.is_file())
        .map(|file| (file.display().to_string(), std::fs::read_to_string(file).unwrap()))
        .collect()
}

#[test]
fn front_ends_reach_the_agent_through_the_protocol_alone() {
    let files = [
        sources("src/tui".as_ref()),
        sources("src/headless".as_ref()),
        sources("src/acp".as_ref()),
        sources("src/protocol".as_ref()),
    ]
    .concat();
    assert!(files.len() > 10);
    for (file, source) in files {
        let source = source.split("#[cfg(test)]\nmod tests").next().unwrap();
        assert!(!source.contains("super::super"), "{file}");
        for path in source.split("crate::").skip(1) {
            assert!(
                path.starts_with("protocol")
                    || (path.starts_with("tui") && file.contains("src/tui"))
                    || path.starts_with("text"),
                "{file} uses crate::{}",
                path.lines().next().unwrap()
            );
        }
    }
}

#[test]
fn only_the_process_module_starts_programs() {
    let spawns = regex::Regex::new(r"\bCommand::new\(").unwrap();
    for (file, source) in sources("src".as_ref()) {
        assert!(file.contains("src/process/") || !spawns.is_match(&source), "{file}");
    }
}
