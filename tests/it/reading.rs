//! Reading the conversation with keys and the mouse: folding, searching, copying, and keeping one's place.

use crate::api::ESC;
use crate::screen::{PAGE_UP, TAB, UP};
use crate::support::{Model, Pit, Pty, Reply, assert_has, bash, eventually, write};

const ALT_UP: &str = "\x1b[1;3A";

fn paragraphs(count: usize) -> String {
    (1..=count).map(|n| format!("Para{n:03} {}\n\n", "word ".repeat(30))).collect()
}

fn answered(replies: impl IntoIterator<Item = Reply>, last: &str) -> (Pit, Model, Pty) {
    let (pit, model) = (Pit::new(), Model::new(replies));
    let pty = pit.tui(&model, &["go"]);
    pty.wait_for_end(last);
    (pit, model, pty)
}

#[test]
fn a_code_block_and_a_message_are_copied_as_their_source() {
    let code: String = (1..=100).map(|n| format!("\tlet v{n} = \"{}\";\n", "long ".repeat(20))).collect();
    let answer = format!("Use **this**, from [the docs](https://example.com/a):\n\n```rust\n{code}```\n");
    let (_pit, _model, pty) = answered([Reply::text(&answer)], "v100");
    pty.press(ALT_UP, "c copy");
    pty.send("c");
    pty.wait_for_copy(&code);
    pty.send("m");
    pty.wait_for_copy(&answer);
    pty.press(UP, "https://example.com/a");
}

#[test]
fn thinking_is_folded_until_it_is_asked_for() {
    let (_pit, _model, pty) = answered([Reply::text("Answer.").thinking(&paragraphs(5))], "Answer.");
    assert!(pty.text().contains("Para001") && !pty.text().contains("Para005"));
    pty.press("\x14", "Para005");
    pty.press("\x14", "Ctrl+T unfolds");
    pty.click(pty.place("Para001"));
    pty.wait_for("Para005");
}

#[test]
fn a_search_goes_through_the_matches_also_in_what_is_folded() {
    let reply = Reply::text(&(paragraphs(60) + "A needle, and the end.")).thinking(&(paragraphs(9) + "Hidden Needle."));
    let (_pit, _model, pty) = answered([reply], "the end.");
    pty.press("\x13", "Search the conversation");
    pty.submit("needle");
    pty.wait_for("Match 2 of 2");
    pty.press("n", "Hidden Needle.");
    assert!(pty.cell("Needle").inverse());
    pty.press("N", "the end.");
}

#[test]
fn a_call_that_is_chosen_in_one_pane_shows_in_the_other() {
    let replies = [Reply::calls([bash("echo $((6 * 7))x")]), Reply::calls([bash("echo last")]).saying(&paragraphs(40))];
    let (_pit, _model, pty) = answered(replies, "FINISHED");
    pty.press(TAB, "2 of 2");
    pty.press(UP, "▸ ✓ Bash echo $((6");
    pty.click(pty.place("› go"));
    pty.press("\x1b[F", "FINISHED");
    pty.press(ALT_UP, "c copy");
    pty.send(&UP.repeat(42));
    pty.wait_for("42x");
}

#[test]
fn a_resize_keeps_the_readers_place() {
    let words: String = (1..=3000).map(|n| format!("w{n:04} ")).collect();
    let (_pit, _model, pty) = answered([Reply::text(&words)], "w3000");
    pty.press(&PAGE_UP.repeat(2), "↓ more");
    let top = |pty: &Pty| pty.text().lines().nth(1).unwrap().to_owned();
    let word = top(&pty).split(' ').nth(1).unwrap().to_owned();
    pty.resize((70, 30));
    pty.wait_for("↓ more");
    assert_has(&top(&pty), &word);
}

#[test]
fn the_mouse_scrolls_and_copies_within_one_pane() {
    let replies =
        [Reply::calls([bash("seq -f 'beside %g' 99")]), Reply::text(&(paragraphs(40) + "one two\n\nthree four"))];
    let (_pit, _model, pty) = answered(replies, "three four");
    let (from, (column, row)) = (pty.place("two"), pty.place("three"));
    pty.mouse(0, from, 'M');
    pty.mouse(32, (column + 4, row), 'M');
    pty.mouse(0, (column + 4, row), 'm');
    pty.wait_for_copy("two\n\nthree");
    pty.mouse(64, from, 'M');
    pty.wait_for("↓ more");
    pty.click(pty.place("Bash  seq"));
    pty.wait_for("┏ Tool log");
}

#[test]
fn panes_are_resized_and_hidden_but_a_question_shows() {
    let (pit, model) = (Pit::new(), Model::calling([write("a", "x")]));
    let pty = pit.tui(&model, &[]);
    let before = pty.place("Tool log").0;
    pty.send("\x1bOS");
    assert!(crate::support::eventually(|| pty.place("Tool log").0 == before + 8));
    pty.send("\x1bOQ");
    pty.wait_until_gone("Tool log");
    pty.submit("go");
    pty.answer("Create a", "");
    pty.click(pty.place("y once"));
    pty.press(ESC, "Stopped.");
    assert!(!pit.path("a").exists() && !pty.text().contains("Permission"));
}

#[test]
fn dragging_over_wrapped_code_copies_its_source() {
    let code = format!("    first(\"{}\")\n    \tsecond()", "long ".repeat(30));
    let (_pit, _model, pty) = answered([Reply::text(&format!("```\n{code}\n```"))], "second()");
    let (column, row) = pty.place("second()");
    pty.mouse(0, pty.place("first("), 'M');
    pty.mouse(32, (column + 7, row), 'M');
    pty.mouse(0, (column + 7, row), 'm');
    pty.wait_for_copy(&code);
}

#[test]
fn a_word_that_starts_with_a_key_of_reading_reaches_the_draft_whole() {
    // A stall between the two keys rightly makes them separate, so that attempt does not count.
    assert!(eventually(|| {
        let (_pit, _model, pty) = answered([], "FINISHED");
        pty.press(ALT_UP, "c copy");
        let began = std::time::Instant::now();
        pty.press("m", "clipboard");
        pty.send("a");
        pty.wait_until_gone("c copy");
        let is_whole = pty.text().contains("\n › ma\n");
        assert!(is_whole || began.elapsed().as_millis() >= 400, "{}", pty.text());
        is_whole
    }));
}
