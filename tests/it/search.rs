//! Glob and Grep.

use serde_json::{Value, json};

use crate::support::{Pit, assert_has};

fn project() -> Pit {
    let pit = Pit::new();
    pit.write(".gitignore", "target/\n*.log\n");
    pit.write("src/a.rs", "fn one() {}\n// Needle\nfn two() {} // needle\n");
    pit.write("src/deep/b.ts", "a needle\r\n");
    pit.write(".github/ci.yml", "needle\n");
    for skipped in ["target/c.rs", "run.log", ".git/config"] {
        pit.write(skipped, "needle\n");
    }
    pit.write("blob.bin", "other\0");
    pit
}

#[test]
fn grep_modes_filters_and_pages() {
    let content = |mut input: Value| {
        input["output_mode"] = "content".into();
        input
    };
    let cases = [
        (json!({"pattern": "needle"}), ".github/ci.yml\nsrc/a.rs\nsrc/deep/b.ts\n"),
        (json!({"pattern": "needle", "-i": true, "type": "rust", "output_mode": "count"}), "src/a.rs:2\n"),
        (json!({"pattern": "needle", "glob": "*.{ts,log}"}), "src/deep/b.ts\n"),
        (json!({"pattern": "needle", "glob": "!src/**"}), ".github/ci.yml\n"),
        (json!({"pattern": "needle", "path": "target"}), "target/c.rs\n"),
        (
            json!({"pattern": "needle", "head_limit": 1, "offset": 1}),
            "src/a.rs\n[There is more, from 3 files in all. Continue with offset 2.]",
        ),
        (json!({"pattern": "needle", "glob": "*.yml, *.{ts,rs},!a.rs"}), ".github/ci.yml\nsrc/deep/b.ts\n"),
        (json!({"pattern": "absent", "path": "src"}), "No matches."),
        (content(json!({"pattern": "Needle", "-B": 1})), "src/a.rs-1-fn one() {}\nsrc/a.rs:2:// Needle\n"),
        (content(json!({"pattern": "^a needle$"})), "src/deep/b.ts:1:a needle\n"),
        (content(json!({"pattern": r"fn \w+", "-o": true, "-n": false})), "src/a.rs:fn one\nsrc/a.rs:fn two\n"),
        (
            content(json!({"pattern": "one.*Needle", "multiline": true})),
            "src/a.rs:1:fn one() {}\nsrc/a.rs:2:// Needle\n",
        ),
    ];
    let results = project().results(&[], cases.iter().map(|(input, _)| ("Grep", input.clone())));
    for ((input, expected), result) in cases.iter().zip(results) {
        assert_eq!(result.text, *expected, "{input}");
    }
}

#[test]
fn glob_lists_newest_first() {
    let pit = project();
    pit.sh("touch -t 202001010000 src/a.rs");
    let cases = [
        ("*.{rs,ts}", "src/deep/b.ts\nsrc/a.rs"),
        ("src/*", "src/a.rs"),
        ("**/*.yml", ".github/ci.yml"),
        ("./*.rs", "No files match."),
    ];
    let results = pit.results(&[], cases.map(|(pattern, _)| ("Glob", json!({"pattern": pattern}))));
    assert_eq!(results.iter().map(|result| &*result.text).collect::<Vec<_>>(), cases.map(|(_, listed)| listed));
}

#[test]
fn bad_searches_name_their_cause() {
    let calls = [
        ("Grep", json!({"pattern": "("})),
        ("Grep", json!({"pattern": "a", "type": "nope"})),
        ("Grep", json!({"pattern": "a", "path": "nowhere"})),
        ("Glob", json!({"pattern": "[a"})),
    ];
    for (result, cause) in
        project().results(&[], calls).iter().zip(["regular expression", "nope", "does not exist", "unclosed"])
    {
        assert!(result.is_error);
        assert_has(&result.text, cause);
    }
}

#[test]
fn searches_stay_within_the_rules_and_the_workspace() {
    let pit = project();
    for path in [".env", "certs/server.key", "../outside/x.rs"] {
        pit.write(path, "needle");
    }
    pit.sh("ln -s ../outside link; ln -s ../outside/x.rs x.rs");
    let calls = [
        ("Grep", json!({"pattern": "needle"})),
        ("Glob", json!({"pattern": "*.ts"})),
        ("Grep", json!({"pattern": "needle", "path": ".env"})),
        ("Grep", json!({"pattern": "needle", "path": "link"})),
        ("Glob", json!({"pattern": "../outside/*"})),
        ("Glob", json!({"pattern": "~/**"})),
    ];
    let results = pit.results(&["--disallowedTools", "Read(deep/**)"], calls);
    assert_eq!(
        results[0].text,
        ".github/ci.yml\nsrc/a.rs\n[Omitted the content of 1 file (deny rule Read(deep/**) · --disallowedTools).]\n\
         [Omitted the content of .env, certs/server.key (it may hold secrets).]"
    );
    assert_eq!(results[1].text, "No files match.\n[Omitted 1 file under a deny or ask rule for Read.]");
    results[2..].iter().for_each(|result| assert_has(&result.text, "Permission denied:"));
}
