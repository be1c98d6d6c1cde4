//! Replies, skills and exports keep the text that was written.

use serde_json::Value;

use crate::support::{Model, Pit, Reply, assert_has, bash};

#[test]
fn a_reply_shows_code_outside_code_spans_as_written() {
    let verbatim_lines = [
        "Edit shop/__init__.py, __main__ and _private_.",
        "Match a*b*c, src/**/*.rs and lib/**/x, or 2**3**4.",
        "Delete *.o and test_* now.",
        "Return Vec<T> or <std::vector>, not <b>this</b> &amp; that.",
        r"Open C:\Users\_me\*.txt or \\server\share\",
        "Call handlers[0](event) and vec![a](b.c) in ~/a~ here.",
        "[ERROR]: first",
        "[ERROR]: second",
        ">>> print(1)",
        "=======",
    ];
    let table = "| Name | Type |\n|---|---|\n| limit | `int | None` | optional |\n| mode | a \\| b |";
    let rest =
        "7. seven\n9. nine\n\n+ added\n\nStill **bold**, *italic*, ~~gone~~ and [a link](https://a.example \"Title\").";
    let model = Model::new([Reply::text(&format!("{}\n\n{table}\n\n{rest}\n\nEND", verbatim_lines.join("\n\n")))]);
    let pit = Pit::new();
    let pty = pit.tui_sized(&model, &["go"], (200, 60));
    pty.wait_for_end("END");
    let rendered_lines = [
        "limit │ int | None | optional",
        "mode  │ a | b",
        "9. nine",
        "+ added",
        "Still bold, italic, gone and a link (https://a.example \"Title\").",
    ];
    for line in verbatim_lines.iter().chain(&rendered_lines) {
        assert_has(&pty.text(), line);
    }
    assert!(pty.cell("bold,").bold() && pty.cell("italic,").italic());
}

#[test]
fn a_skills_amounts_are_not_arguments() {
    let pit = Pit::new();
    let literal = "Over $1,000, $0.50, $1k, $2 million or $1/month, run awk '{print $1}'.";
    pit.write(
        "../.claude/skills/audit/SKILL.md",
        format!("---\ndescription: Audits\n---\n{literal} Check $0, then $1."),
    );
    let model = Model::new([]);
    pit.ask(&model, &[], "/audit the books");
    assert_has(&model.last().said(), &format!("{literal} Check the, then books."));
    assert!(!model.last().said().contains("ARGUMENTS:"));
    pit.ask(&model, &[], "/audit the books twice");
    assert_has(&model.last().said(), "then books.\n\nARGUMENTS: the books twice");
}

#[test]
fn exports_and_listings_escape_control_characters() {
    let pit = Pit::new();
    let hostile = "a\x1b]0;title\x07b\u{202e}c\u{9b}d";
    let model = Model::new([Reply::calls([bash(&format!("echo '{hostile}'"))]).saying(hostile)]);
    pit.ask(&model, &["--allowedTools", "Bash"], &format!("{hostile} 日本\u{3000}語"));
    pit.run(&["sessions", "export", "-o", "export.md"]).assert_ok();
    let exported = pit.text("export.md");
    assert_has(&exported, "## Agent\n\na<U+001B>]0;title<U+0007>b<U+202E>c<U+009B>d\n");
    assert_has(&exported, "日本\u{3000}語");

    let listing = pit.run(&["sessions", "--json"]).assert_ok().stdout;
    let entry: Value = serde_json::from_str(&listing).unwrap();
    assert_has(entry["opening"].as_str().unwrap(), "202E");
    let mut outputs = vec![exported, listing];
    for arguments in [
        &["sessions", "export"][..],
        &["sessions"],
        &["history", "b"],
        &["history", "--json", "b"],
        &["sessions", "rm", entry["id"].as_str().unwrap()],
    ] {
        outputs.push(pit.run(arguments).assert_ok().stdout);
    }
    for output in outputs {
        assert!(!output.contains(['\x1b', '\x07', '\u{202e}', '\u{9b}']), "{output:?}");
    }
}
