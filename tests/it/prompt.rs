//! The full question: saving a rule, editing the call, and `/permissions`.

use crate::api::ESC;
use crate::screen::DOWN;
use crate::support::{Model, Pit, Reply, assert_has, bash, write};

const CTRL_U: &str = "\x15";

#[test]
fn p6_a_saved_rule_is_exact_and_joins_the_others() {
    let (pit, command) = (Pit::new(), "lint --match 'a.*(b)'");
    pit.stand_in("lint");
    let model = Model::calling([bash("lint first"), bash(command), bash(command)]);
    let pty = pit.tui(&model, &["go"]);
    pty.answer("? lint first", "p");
    pty.wait_for("> Bash(lint first)");
    pty.send("\r");
    pty.answer("? lint --match", "p");
    pty.wait_for(r"Bash(lint --match 'a.\*\(b\)')");
    let saved = std::fs::read_to_string(pit.saved_rules()).unwrap();
    std::fs::write(pit.saved_rules(), saved.replace("\n]", "\n  'Bash(by-hand)', # mine\n]")).unwrap();
    pty.press("\r", "FINISHED");
    assert_eq!(pit.text("../lint.ran").lines().count(), 3);
    assert_has(&std::fs::read_to_string(pit.saved_rules()).unwrap(), "'Bash(by-hand)', # mine\n");
    let calls = [&format!("Bash({command})"), "Bash(lint --match 'a.other(b)')", "Bash(by-hand)", "Bash(lint first)"];
    assert_eq!(calls.map(|call| pit.check(call)), ["allow", "ask", "allow", "allow"]);
}

#[test]
fn the_rule_can_be_edited_and_a_bad_one_runs_nothing() {
    let (pit, model) = (Pit::new(), Model::calling([write("src/a.rs", "x")]));
    let pty = pit.tui(&model, &["go"]);
    for (rule, expected) in [("Edit(*.rs", "is not a rule"), ("Edit(*.rs)", "FINISHED")] {
        assert!(!pit.path("src").exists());
        pty.answer("Create src/a.rs", "p");
        pty.wait_for("> Edit(./src/**)");
        pty.send(CTRL_U);
        pty.submit(rule);
        pty.wait_for(expected);
    }
    assert_eq!([pit.check("Edit(b.rs)"), pit.check("Edit(src/b.md)")], ["allow", "ask"]);
}

#[test]
fn an_edited_call_runs_as_edited_and_is_still_subject_to_deny_rules() {
    let (pit, model) = (Pit::new(), Model::calling([bash("touch a"), write("note", "old"), bash("touch c")]));
    pit.stand_in("deploy");
    let pty = pit.tui(&model, &["--disallowedTools", "Bash(deploy *)", "go"]);
    for (about, shown, typed) in [
        ("? touch a", "> touch a", "touch b"),
        ("Create note", "> old", "new\ntext"),
        ("? touch c", "> touch c", "deploy"),
    ] {
        pty.answer(about, "e");
        pty.wait_for(shown);
        pty.send(CTRL_U);
        pty.submit(typed);
    }
    pty.wait_for_end("FINISHED");
    let results = model.last().results();
    assert_has(&results[0].text, r#"The person changed this call's input to: {"command":"touch b"}"#);
    assert_has(&results[2].text, "deny rule Bash(deploy *)");
    assert_eq!(
        (pit.sh("ls").as_str(), pit.text("note").as_str(), pit.ran("deploy")),
        ("b\nnote\n", "new\ntext", false)
    );
    assert_has(&pty.text(), "Bash  touch b");
}

#[test]
fn a_word_that_starts_with_an_answer_key_is_a_message() {
    for (first, shown) in [("s", "until you quit"), ("p", "always allow"), ("e", "then run it")] {
        let (pit, model) = (Pit::new(), Model::calling([bash("touch a")]));
        let pty = pit.tui(&model, &["go"]);
        pty.answer("? touch a", first);
        pty.wait_for(shown);
        pty.press("t", &format!("› {first}t"));
        pty.press("\r", &format!("next: {first}t"));
        // Stopping the turn gives the waiting message back.
        pty.answer("? touch a", "n");
        pty.wait_for_end("Stopped.");
        assert_has(&pty.text(), &format!("\n › {first}t\n"));
        assert_eq!((pit.path("a").exists(), model.count()), (false, 1));
    }
}

#[test]
fn slash_permissions_lists_adds_and_removes() {
    let (pit, model) = (Pit::new(), Model::new([Reply::calls([bash("lint")])]));
    pit.config("[permissions]\n# Mine.\nallow = [{ tool = 'Bash', pattern = 'lint' }]\n");
    pit.claude_settings("..", &serde_json::json!({"permissions": {"deny": ["Bash(deploy *)"]}}));
    let pty = pit.tui(&model, &[]);
    let choose = |query: &str, row: &str| {
        pty.submit("/permissions");
        pty.wait_for("+ new allow rule");
        pty.paste(query);
        pty.wait_for(row);
        pty.send("\r");
    };
    choose("new ask", "▸ + new ask rule");
    pty.wait_for("New rule");
    pty.submit("Read(*.md)");
    pty.wait_for("Saved for this project");
    choose("deploy", "~/.claude/settings.json:4");
    pty.wait_for("never writes");
    choose("lint", "▸ allow Bash matching 'lint'");
    pty.wait_for("Remove this rule?");
    pty.press(DOWN, "▸ Remove");
    pty.press("\r", "Removed: allow");
    pty.submit("go");
    pty.answer("? lint", ESC);
    assert_eq!(["Read(a.md)", "Bash(deploy)", "Bash(lint)"].map(|call| pit.check(call)), ["ask", "deny", "ask"]);
}
