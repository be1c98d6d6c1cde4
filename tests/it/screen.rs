//! The three panes, as a person uses them.

use serde_json::json;

use crate::api::ESC;
use crate::headless::{check_walkthrough, walkthrough};
use crate::support::{Model, Pit, Pty, Reply, assert_has, bash, edit, read, write};

pub const TAB: &str = "\t";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const PAGE_UP: &str = "\x1b[5~";
const HOME: &str = "\x1b[H";
const END: &str = "\x1b[F";
const SHIFT_TAB: &str = "\x1b[Z";
pub const CTRL_O: &str = "\x0f";

pub fn snapshot(name: &str, pty: &Pty) {
    let durations = regex::Regex::new(r" +(<1ms|\d+ms|\d+\.\ds) ([│┃])").unwrap();
    let text = pty.text();
    let blank = |found: &regex::Captures| format!("{} {}", " ".repeat(found[0].chars().count() - 2), &found[2]);
    insta::assert_snapshot!(name, durations.replace_all(&text, blank));
}

#[test]
fn the_walkthrough() {
    let (pit, model) = walkthrough();
    let pty = pit.tui(&model, &[]);
    pty.submit("Check the project, then clean up");
    pty.wait_for_end("FINISHED");
    assert_has(&pty.text(), "Permission denied: `sudo rm -rf build` is refused");
    check_walkthrough(&pit, &model);
}

#[test]
fn a_whole_task_at_two_sizes() {
    for size in [(160, 45), (80, 24)] {
        let pit = Pit::new();
        pit.write("src/date.rs", "fn parse_date(text: &str) -> Date {\n    Date::naive(text)\n}\n");
        let answer = "## Done\n\nThe parser **keeps** the zone:\n\n- `parse_date` changed\n\n```rust\nDate::zoned(text)\n```\n\n| test | result |\n|---|---|\n| date | ok |\n";
        let model = Model::new([
            Reply::calls([("Grep", json!({"pattern": "parse_date", "output_mode": "content"})), read("src/date.rs")]),
            Reply::calls([edit("src/date.rs", "naive", "zoned"), bash("echo ok && mkdir out")])
                .saying("The parser drops the time zone."),
            Reply::text(answer),
        ]);
        let (pty, name) = (pit.tui_sized(&model, &[], size), |screen| format!("{screen}_{}x{}", size.0, size.1));
        pty.submit("Fix the failing date test");
        pty.answer("Date::zoned", "");
        snapshot(&name("edit"), &pty);
        pty.send("y");
        pty.answer("? mkdir out", "");
        snapshot(&name("command"), &pty);
        pty.send("y");
        pty.wait_for_end("date │ ok");
        snapshot(&name("answer"), &pty);
        pty.press(TAB, "4 of 4");
        pty.press(UP, "3 of 4");
        snapshot(&name("log"), &pty);
        pty.press("?", "Help");
        snapshot(&name("help"), &pty);
        assert!(pit.text("src/date.rs").contains("zoned") && pit.path("out").exists());
    }
}

#[test]
fn n_stops_the_turn_and_f_tells_the_model_why() {
    let (pit, model) =
        (Pit::new(), Model::new([Reply::calls([write("a", "x")]), Reply::calls([write("b", "x"), write("c", "x")])]));
    let pty = pit.tui(&model, &["go"]);
    pty.answer("Create a", "f");
    pty.wait_for("Why not?");
    pty.submit("name it b? yes");
    assert_eq!(model.request(1).results()[0].text, "Permission denied: the person said: name it b? yes");
    pty.answer("Create b", "n");
    pty.wait_for_end("Stopped.");
    assert_eq!((model.count(), pit.sh("ls").as_str()), (2, ""));
}

#[test]
fn s_shows_its_rule_and_then_covers_like_calls_only() {
    let (pit, model) =
        (Pit::new(), Model::calling([bash("cargo test a"), bash("cargo test b"), bash("cargo publish")]));
    pit.stand_in("cargo");
    let pty = pit.tui(&model, &["go"]);
    pty.answer("cargo test a", "s");
    pty.wait_for("+ Bash(cargo test *)");
    assert!(!pit.ran("cargo"));
    pty.press("\r", "? cargo publish");
    assert_eq!(pit.text("../cargo.ran"), "test a\ntest b\n");
}

#[test]
fn calls_that_wait_together_form_a_queue() {
    let (pit, model) =
        (Pit::new(), Model::new([Reply::calls([read("../a"), read("../b"), bash("ls"), write("c", "x")])]));
    pit.sh("echo A > ../a; echo B > ../b");
    let pty = pit.tui(&model, &["go"]);
    pty.answer("1 of 3", "y");
    pty.answer("2 of 3", "y");
    pty.answer("3 of 3", "y");
    let results = model.request(1).results();
    assert_eq!([&results[0].text, &results[1].text, &pit.text("c")], ["1\tA\n", "1\tB\n", "x"]);
}

#[test]
fn p5_typing_and_pasting_never_answer_a_question() {
    let (pit, model) = (Pit::new(), Model::new([Reply::calls([write("a", "x")]).hold_after(1)]));
    let pty = pit.tui(&model, &["go"]);
    pty.press("sa", "› sa");
    model.release();
    pty.wait_for("Tab to answer");
    let mut draft = String::from("› sa");
    for key in ["y", " y", "e", "s", " 2", " a", "l", "l"] {
        draft += key;
        pty.press(key, &draft);
    }
    pty.send(TAB);
    pty.answer("Create a", "\x1b[200~y\x1b[201~");
    pty.wait_for("› say yes 2 ally");
    pty.send(TAB);
    pty.answer("Create a", "yy");
    pty.wait_for("› say yes 2 allyyy");
    assert!(!pit.path("a").exists());
    pty.send(TAB);
    pty.answer("Create a", "y");
    pty.wait_for_end("FINISHED");
    assert_has(&pty.text(), "› say yes 2 allyyy\n");
}

#[test]
fn what_is_written_is_what_was_approved() {
    let all = ("Edit", json!({"file_path": "a", "old_string": "old", "new_string": "new", "replace_all": true}));
    let (pit, model) = (Pit::new(), Model::calling([all]));
    pit.write("a", "old\n");
    let pty = pit.tui(&model, &["go"]);
    pty.answer("+1 −1", "");
    pit.write("a", "old\nmy old line\n");
    pty.send("y");
    pty.answer("+2 −2", "");
    pit.write("a", "top\nold\nmy old line\n");
    pty.press("y", "FINISHED");
    assert_eq!(pit.text("a"), "top\nnew\nmy new line\n");
}

#[test]
fn a_long_question_is_marked_as_cut_and_hides_nothing() {
    let command = (1..=60).map(|n| format!("echo line{n}\n")).collect::<String>() + "touch \u{202e}last\x1b[8m";
    let (pit, model) = (Pit::new(), Model::calling([bash(&command)]));
    let pty = pit.tui_sized(&model, &[], (80, 24));
    pty.submit("go");
    pty.wait_for("? touch <U+202E>last<U+001B>[8m");
    pty.answer("↓ more · scroll", END);
    pty.wait_for("↑ more");
}

#[test]
fn a_mode_never_answers_a_waiting_question_and_is_told_to_the_model() {
    let (pit, model) = (
        Pit::new(),
        Model::new([Reply::calls([write("a", "x")]), Reply::text("Made."), Reply::calls([write("b", "x")])]),
    );
    let pty = pit.tui(&model, &["go"]);
    pty.answer("Create a", SHIFT_TAB);
    pty.wait_for("acceptEdits ·");
    pty.answer("Create a", "y");
    pty.wait_for_end("Made.");
    assert!(pit.transcript().iter().any(|record| record["by"] == "person"));
    pty.press("/mo", "Choose the model");
    pty.press("\r", "Permission mode");
    pty.press(DOWN, "▸ plan");
    pty.press("\r", "plan · reads run");
    pty.submit("again");
    pty.wait_for("FINISHED");
    assert_has(&model.last().texts().join("\n"), "Plan mode is on");
    assert_has(&model.last().results()[1].text, "plan mode");
    assert_eq!(pit.sh("ls"), "a\n");
}

#[test]
fn a_message_typed_during_a_turn_joins_its_next_step() {
    let (pit, model) = (Pit::new(), Model::new([Reply::calls([bash("true")]).hold_after(1)]));
    let pty = pit.tui(&model, &["go"]);
    model.request(0);
    pty.press("first", "› first");
    pty.send("\n");
    pty.submit("second");
    pty.wait_for("next: first ⏎ second");
    model.release();
    assert_eq!(model.request(1).texts(), ["go", "first\nsecond"]);
}

#[test]
fn live_output_shows_and_the_whole_of_it_can_be_browsed() {
    let (pit, model) =
        (Pit::new(), Model::calling([bash("seq -f 'row %g.' 200000; until [ -e go ]; do sleep 0.01; done")]));
    let pty = pit.tui(&model, &["--allowedTools", "Bash", "go"]);
    pty.wait_for("row 200000.");
    assert_has(&pty.text(), "running");
    pit.write("go", "");
    pty.wait_for_end("FINISHED");
    pty.press(TAB, "1 of 1");
    pty.send(CTRL_O);
    pty.wait_until_gone("Conversation");
    pty.press(HOME, "row 1.");
    // Past what the model was shown.
    pty.press(&"\x1b[6~".repeat(100), "row 3800.");
    pty.press(END, "row 200000.");
    pty.press(ESC, "Conversation");
}

#[test]
fn t1_the_view_stays_where_the_reader_put_it() {
    let text: String = (1..=400).map(|n| format!("line {n:03}\n\n")).collect();
    let (pit, model) = (Pit::new(), Model::new([Reply::text(&text).hold_after(202)]));
    let pty = pit.tui_sized(&model, &[], (80, 24));
    pty.submit("go");
    pty.wait_for("line 200");
    pty.press(PAGE_UP, "↓ more");
    let reading = |pty: &Pty| pty.text().lines().take(12).collect::<String>();
    let before = reading(&pty);
    model.release();
    pty.wait_until_gone("Esc interrupt");
    assert_eq!(reading(&pty), before);
    pty.press(END, "line 400");
    assert_eq!(pty.raw().matches("\x1b[2J").count(), 1);
}

#[test]
fn code_is_coloured_from_the_terminals_palette() {
    let (pit, model) = (Pit::new(), Model::new([Reply::text("```rust\nlet name = \"text\";\n```")]));
    let pty = pit.tui(&model, &["go"]);
    pty.wait_for_end("\"text\"");
    let colours = [4, 8, 16].map(|column| pty.screen().cell(3, column).unwrap().fgcolor());
    assert_eq!(colours, [vt100::Color::Idx(5), vt100::Color::Default, vt100::Color::Idx(2)]);
}

#[test]
fn an_unknown_slash_command_keeps_the_draft_and_a_path_is_a_message() {
    let (pit, model) = (Pit::new(), Model::new([]));
    let pty = pit.tui(&model, &[]);
    pty.submit("/usr");
    pty.wait_for("There is no /usr");
    pty.submit("/bin/env is missing");
    assert_eq!(model.request(0).texts(), ["/usr/bin/env is missing"]);
}
