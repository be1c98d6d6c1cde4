//! The todo list, questions from the model, and plans.

use serde_json::{Value, json};

use crate::screen::{DOWN, snapshot};
use crate::support::{Call, Model, Pit, Reply, assert_has, write};

pub fn todos(done: usize) -> Call {
    let status = |n: usize| ["completed", "in_progress", "pending"][usize::from(n >= done) + usize::from(n > done)];
    let todo = |n| json!({"content": format!("Step {n}"), "status": status(n), "activeForm": "Working"});
    ("TodoWrite", json!({"todos": (0..3).map(todo).collect::<Value>()}))
}

fn plan() -> Call {
    ("ExitPlanMode", json!({"plan": "# Fix it\n\n1. Change **a**\n2. Test"}))
}

#[test]
fn the_list_stays_on_screen_through_a_resume_and_a_compaction_until_it_is_done() {
    let (pit, model) = (
        Pit::new(),
        Model::new([Reply::calls([todos(1)]), Reply::text("Half."), Reply::text("Summary."), Reply::calls([todos(3)])]),
    );
    pit.ask(&model, &[], "go");
    let pty = pit.tui_sized(&model, &["-c"], (80, 24));
    pty.wait_for("▸ Step 1");
    snapshot("todos", &pty);
    pty.submit("/compact");
    pty.wait_for_end("Compacted");
    pty.submit("on");
    assert_has(&model.request(3).said(), "InProgress: Step 1");
    pty.wait_for_end("FINISHED");
    assert!(!pty.text().contains("╭ Todo"));
}

#[test]
fn questions_take_an_option_several_or_own_words() {
    let question = |text: &str, several| json!({"question": text, "header": "Store", "multiSelect": several, "options": [{"label": "Red", "description": "warm"}, {"label": "Green"}, {"label": "Blue"}]});
    let call = (
        "AskUserQuestion",
        json!({"questions": [question("First?", false), question("Second?", true), question("Third?", false)]}),
    );
    let (pit, model) = (Pit::new(), Model::calling([call.clone()]));
    let pty = pit.tui_sized(&model, &["go"], (80, 24));
    let armed = |text| {
        pty.wait_for(text);
        pty.wait_until_armed("Enter answer");
    };
    armed("Store · 1 of 3");
    snapshot("choice", &pty);
    pty.send("2");
    armed("Second?");
    pty.press(" ", "[x] Red");
    pty.press(&DOWN.repeat(2), "▸ 3");
    pty.press(" ", "[x] Blue");
    pty.send("\r");
    armed("Third?");
    pty.submit("no colour");
    let answers = model.request(1).results().remove(0).text;
    assert_eq!(
        answers.lines().filter_map(|line| line.strip_prefix("The person answers: ")).collect::<Vec<_>>(),
        ["Green", "Red, Blue", "no colour"]
    );
    assert_has(&pit.results(&[], [call])[0].text, "Nobody answers");
}

#[test]
fn a_plan_is_rejected_with_a_reason_and_then_accepted() {
    let (pit, model) = (Pit::new(), Model::calling([plan(), write("a", "early"), plan(), write("a", "x")]));
    let pty = pit.tui(&model, &["--permission-mode", "plan", "go"]);
    pty.wait_until_armed("y accept");
    snapshot("plan", &pty);
    pty.press("f", "Why not?");
    pty.submit("add tests");
    let results = model.request(2).results();
    assert!(results[0].text.contains("add tests") && results[1].text.contains("plan mode"), "{results:?}");
    pty.wait_until_armed("y accept");
    pty.send("a");
    pty.wait_for_end("FINISHED");
    assert!(pit.text("a") == "x" && pty.text().contains("acceptEdits"));
}

#[test]
fn an_edited_plan_is_what_the_model_gets_and_nobody_accepts_one_under_p() {
    let (pit, model) = (Pit::new(), Model::calling([plan(), write("a", "x")]));
    let pty = pit.tui(&model, &["--permission-mode", "plan", "go"]);
    pty.wait_until_armed("y accept");
    pty.press("e", "Edit the plan");
    pty.submit(" twice");
    assert_has(&model.request(1).results()[0].text, "2. Test twice");
    pty.wait_for("Create a");
    let results =
        pit.results(&["--permission-mode", "plan", "--allowedTools", "ExitPlanMode,Edit"], [plan(), write("b", "x")]);
    assert!(results.iter().all(|result| result.is_error) && !pit.path("b").exists());
}
