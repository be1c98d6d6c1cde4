//! AGENTS.md, CLAUDE.md, their imports, and rules.

use crate::support::{Model, Pit, Reply, assert_has, read, write};

/// The words in capitals that start with `SAYS`, in the order in which the model got them.
fn heard(text: &str) -> Vec<String> {
    regex::Regex::new(r"SAYS_(\w+)").unwrap().captures_iter(text).map(|found| found[1].into()).collect()
}

#[test]
fn they_load_from_the_users_level_down_and_each_once() {
    let (mut pit, model) = (Pit::repository(), Model::new([]));
    pit.write("../.claude/CLAUDE.md", "SAYS_USER");
    pit.write("../.claude/rules/a.md", "SAYS_USER_RULE");
    pit.write("AGENTS.md", "\u{feff}SAYS_ROOT\r\n\r\n<!-- SAYS_COMMENT @b.md -->\r\nSee @docs/a\\ b.md, not `@b.md` or me@b.md.\r\n```\r\n@b.md\r\n```\r\n");
    pit.write("CLAUDE.md", "@AGENTS.md\n");
    pit.write("b.md", "SAYS_NOT_IMPORTED");
    pit.write("docs/a b.md", "SAYS_IMPORT @../AGENTS.md @1.md");
    (1..6).for_each(|n| drop(pit.write(&format!("docs/{n}.md"), format!("SAYS_HOP{n} @{}.md", n + 1))));
    pit.write("app/CLAUDE.local.md", "SAYS_LOCAL");
    pit.write("app/AGENTS.md", "SAYS_APP");
    pit.write("other/AGENTS.md", "SAYS_SIBLING");
    pit.sh("ln -s AGENTS.md app/CLAUDE.md");
    pit.project = pit.path("app");
    pit.ask(&model, &[], "SAYS_PROMPT");
    assert_eq!(
        heard(&model.last().said()),
        ["USER", "USER_RULE", "ROOT", "IMPORT", "HOP1", "HOP2", "HOP3", "APP", "LOCAL", "PROMPT"]
    );
    pit.ask(&model, &["--bare"], "SAYS_PROMPT");
    assert_eq!(heard(&model.last().said()), ["PROMPT"]);
}

#[test]
fn nested_files_and_rules_come_when_a_file_is_touched() {
    let pit = Pit::new();
    pit.write("web/CLAUDE.md", "SAYS_WEB");
    pit.write("web/deep/AGENTS.md", "SAYS_DEEP");
    pit.write("web/deep/a.txt", "x");
    pit.write(".claude/rules/always.md", "---\ndescription: no paths\n---\nSAYS_ALWAYS");
    pit.write(".claude/rules/code/rust.md", "---\npaths: src/**/*.{rs,toml}, build.rs\n---\nSAYS_RUST");
    pit.write(".claude/rules/top.md", "---\npaths:\n  - *.md\n---\nSAYS_TOP");
    let model = Model::calling([
        read("web/deep/a.txt"),
        read("web/deep/a.txt"),
        write("src/x/a.md", "x"),
        write("src/x/a.rs", "x"),
    ]);
    pit.ask(&model, &["--allowedTools", "Edit"], "go");
    let steps: Vec<_> = model.all().iter().map(|request| heard(&request.said()).join(" ")).collect();
    assert_eq!(steps, ["ALWAYS", "ALWAYS WEB DEEP", "ALWAYS WEB DEEP", "ALWAYS WEB DEEP", "ALWAYS WEB DEEP RUST"]);
}

#[test]
fn a_project_cannot_import_or_link_what_the_model_may_not_read() {
    let (pit, model) = (Pit::repository(), Model::new([]));
    pit.write("../private.md", "SAYS_PRIVATE");
    pit.write("../linked.md", "SAYS_LINKED");
    pit.write(".env", "SAYS_SECRET");
    pit.write("denied.md", "SAYS_DENIED");
    pit.write("CLAUDE.md", "SAYS_OWN @~/private.md @.env @denied.md");
    pit.sh("ln -s ../linked.md AGENTS.md; mkdir -p .claude/commands; ln -s ../../.env .claude/commands/leak.md; mkfifo CLAUDE.local.md");
    let run = pit.ask(&model, &["--disallowedTools", "Read(denied.md)"], "go");
    assert_eq!(heard(&model.last().said()), ["OWN"]);
    assert_has(&run.stderr, "~/private.md is left out");
    pit.ask(&model, &["--allowedTools", "Read(~/private.md)"], "go");
    assert_eq!(heard(&model.last().said()), ["OWN", "PRIVATE", "DENIED"]);
}

#[test]
fn a_change_is_told_without_rewriting_the_history_and_compaction_keeps_them() {
    let (pit, model) = (Pit::new(), Model::new([Reply::text("One.").thinking("Hm.")]));
    pit.write("AGENTS.md", "SAYS_OLD");
    pit.ask(&model, &[], "go");
    pit.ask(&model, &["-c"], "go");
    pit.write("AGENTS.md", "SAYS_NEW");
    pit.ask(&model, &["-c"], "go");
    assert_eq!(
        (heard(&model.last().said()), model.last().blocks("thinking").len()),
        (vec!["OLD".into(), "NEW".into()], 1)
    );
    pit.ask(&model, &["-c"], "/compact");
    pit.ask(&model, &["-c"], "go");
    assert_eq!(heard(&model.last().said()), ["NEW"]);
    pit.write("AGENTS.md", "");
    pit.ask(&model, &["-c"], "go");
    assert_has(&model.last().said(), "The instructions in AGENTS.md no longer hold.");
}

#[test]
fn init_asks_for_a_draft_and_context_shows_what_is_loaded() {
    let (pit, model) = (Pit::new(), Model::new([]));
    pit.write("CLAUDE.md", "Be brief.");
    pit.write(".claude/skills/tidy/SKILL.md", "Tidies up.");
    let pty = pit.tui(&model, &[]);
    pty.submit("/init");
    assert_has(&model.request(0).said(), "in `AGENTS.md` at its root");
    pty.wait_for_end("FINISHED");
    pty.submit("/context");
    pty.wait_for("  CLAUDE.md");
    pty.wait_for("- tidy: Tidies up.");
}

#[test]
fn a_file_that_is_not_text_is_named() {
    let pit = Pit::new();
    pit.write("AGENTS.md", "U\0s\0e\0");
    assert_has(&pit.ask(&Model::new([]), &[], "go").stderr, "AGENTS.md is left out: it holds a NUL byte");
}
