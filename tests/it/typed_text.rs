//! Typed text goes to the input and never acts as a shortcut, and split escape sequences decode as whole ones.

use std::time::Duration;

use serde_json::json;

use crate::support::{Model, Pit, Pty, Reply, assert_has, bash, eventually, write};

const RIGHT: &str = "\x1b[C";

/// Sends `text` one character at a time. The `interval` is the input under test, and not a wait for the program.
fn type_slowly(pty: &Pty, text: &str, interval: Duration) {
    for character in text.chars() {
        pty.send(&character.to_string());
        std::thread::sleep(interval);
    }
}

fn open_prompt(pit: &Pit) -> (Model, Pty) {
    let model = Model::calling([bash("touch marker")]);
    let pty = pit.tui(&model, &["go"]);
    pty.answer("? touch marker", "");
    (model, pty)
}

#[track_caller]
fn assert_queued_without_an_answer(pit: &Pit, pty: &Pty, message: &str) {
    pty.wait_for(&format!("next: {message}\n"));
    assert_has(&pty.text(), "? touch marker");
    assert!(pit.transcript().iter().all(|record| record["type"] != "decision"), "{message:?} answered the prompt");
    assert_eq!(pit.sh("ls"), "");
}

#[test]
fn a_sentence_typed_at_a_prompt_is_a_message_at_any_speed() {
    let messages_with_intervals = [
        ("you should", 300),
        ("y'all stop", 30),
        ("y u do", 1000),
        ("yyyy-mm", 100),
        ("yEs", 100),
        ("Yes", 100),
        ("no!", 1200),
        ("redo", 1000),
        ("stop", 1000),
        ("e.g.", 1000),
        ("p99", 1000),
        ("fix it", 100),
    ];
    std::thread::scope(|scope| {
        for (message, interval) in messages_with_intervals {
            scope.spawn(move || {
                let pit = Pit::new();
                let (_model, pty) = open_prompt(&pit);
                type_slowly(&pty, message, Duration::from_millis(interval));
                pty.send("\r");
                assert_queued_without_an_answer(&pit, &pty, message);
            });
        }
    });
}

#[test]
fn a_key_that_opens_an_editor_starts_a_message_after_any_pause() {
    let pit = Pit::new();
    let (_model, pty) = open_prompt(&pit);
    type_slowly(&pty, "e", Duration::from_secs(3));
    pty.wait_for("typed text goes to the input");
    pty.send("xplain\r");
    assert_queued_without_an_answer(&pit, &pty, "explain");
}

#[test]
fn an_editing_key_lets_text_into_the_editor() {
    let pit = Pit::new();
    let (_model, pty) = open_prompt(&pit);
    pty.press("e", "> touch marker");
    pty.send(RIGHT);
    pty.press("s", "> touch markers");
    pty.press("\r", "FINISHED");
    assert_eq!(pit.sh("ls"), "markers\n");
}

#[test]
fn a_paste_that_arrives_in_parts_is_a_message() {
    for (rest, message) in [("es, but", "yes, but"), ("\x1b[200~ou\x1b[201~", "you"), ("es\rplease", "yes ⏎ please")]
    {
        let pit = Pit::new();
        let (_model, pty) = open_prompt(&pit);
        pty.press("y", "Enter confirms");
        pty.press(rest, "Enter send");
        pty.send("\r");
        assert_queued_without_an_answer(&pit, &pty, message);
    }
}

#[test]
fn a_lone_key_answers_after_its_countdown_or_on_enter_and_escape_cancels_it() {
    let pit = Pit::new();
    let model = Model::calling([bash("touch first"), bash("touch second")]);
    let pty = pit.tui(&model, &["go"]);
    pty.answer("? touch first", "y");
    pty.wait_for("Allow this call · in ");
    pty.send("\x1b");
    pty.wait_until_gone("Enter confirms");
    pty.press("\r", "Enter never answers");
    assert_eq!(pit.sh("ls"), "");
    pty.send("y\r");
    pty.answer("? touch second", "y");
    pty.wait_for_end("FINISHED");
    assert_eq!(pit.sh("ls"), "first\nsecond\n");
}

#[test]
fn a_prompt_that_opens_in_the_middle_of_a_sentence_takes_none_of_it() {
    let pit = Pit::new();
    let model = Model::new([Reply::calls([bash("touch marker")]).hold_after(1)]);
    let pty = pit.tui(&model, &["go"]);
    pty.press("sa", "› sa");
    model.release();
    pty.wait_for("Tab to answer");
    type_slowly(&pty, "y", Duration::from_secs(3));
    pty.send("\r");
    assert_queued_without_an_answer(&pit, &pty, "say");
}

#[test]
fn a_sentence_typed_in_the_tool_log_reaches_the_input_whole() {
    let messages_with_intervals = [
        ("use the helper", 0),
        ("use the helper", 3),
        ("use the helper", 120),
        ("u a bit", 600),
        ("undo", 1000),
        ("do it", 1000),
        ("just ask", 300),
        ("add one", 300),
        ("please", 300),
        ("ok, cut", 100),
        ("xml", 300),
    ];
    std::thread::scope(|scope| {
        for (message, interval) in messages_with_intervals {
            scope.spawn(move || {
                let pit = Pit::new();
                let model = Model::calling([write("kept.txt", "content")]);
                let pty = pit.tui(&model, &["--allowedTools", "Write", "go"]);
                pty.wait_for_end("FINISHED");
                pty.press("\t", "u undo");
                type_slowly(&pty, message, Duration::from_millis(interval));
                pty.wait_for(&format!("› {message}\n"));
                pty.send("\r");
                assert_eq!(model.request(2).texts(), ["go", "FINISHED", message]);
                assert_eq!(pit.text("kept.txt"), "content");
            });
        }
    });
}

#[test]
fn a_sentence_typed_in_the_undo_preview_closes_it() {
    let pit = Pit::new();
    let model = Model::calling([write("kept.txt", "content")]);
    let pty = pit.tui(&model, &["--allowedTools", "Write", "go"]);
    pty.wait_for_end("FINISHED");
    pty.submit("/undo");
    pty.wait_until_armed("Enter do it");
    type_slowly(&pty, "a moment\r", Duration::from_millis(50));
    assert_eq!(model.request(2).texts().last().unwrap(), "a moment");
    assert_eq!(pit.text("kept.txt"), "content");
}

#[test]
fn a_sentence_typed_at_the_trust_prompt_trusts_nothing() {
    let pit = Pit::new();
    pit.claude_settings(
        ".",
        &json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}}),
    );
    let model = Model::new([]);
    let pty = Pty::spawn(&pit.triptych(&model, &[]), (120, 30));
    pty.wait_until_armed("y trust");
    type_slowly(&pty, "you y\r", Duration::from_millis(300));
    pty.wait_for("kept for the input: you y");
    pty.send("\t");
    pty.wait_until_armed("y trust");
    pty.press("n\r", "› you y");
    assert!(!pit.path("ran").exists());
}

#[test]
fn a_split_escape_sequence_neither_interrupts_nor_types() {
    let pit = Pit::new();
    let model = Model::new([Reply::text("0123456789 and the end").hold_after(3)]);
    let pty = pit.tui(&model, &["go"]);
    pty.wait_for("0123456789");
    let sequences = [
        "\x1b[<64;10;5M",
        "\x1b[I",
        "\x1bOC",
        "\x1b[1;5C",
        "\x1b[?62;4c",
        "\x1b]11;rgb:0/0/0\x1b\\",
        "\x1bP>|tmux\x1b\\",
    ];
    for sequence in sequences {
        for index in [1, 2, sequence.len() - 1] {
            pty.send(&sequence[..index]);
            std::thread::sleep(Duration::from_millis(30));
            pty.send(&sequence[index..]);
        }
    }
    type_slowly(&pty, "\x1b[200~one\rtwo\x1b[201~", Duration::from_millis(10));
    pty.wait_for("\n › one\n   two\n");
    model.release();
    pty.wait_for_end("and the end");
}

#[test]
fn a_lone_escape_interrupts_the_turn() {
    let pit = Pit::new();
    let model = Model::new([Reply::text("0123456789 and the end").hold_after(3)]);
    let pty = pit.tui(&model, &["go"]);
    pty.wait_for("0123456789");
    pty.send("\x1b");
    assert!(eventually(|| pit.transcript().iter().any(|record| record["stop"] == "interrupted")));
}
