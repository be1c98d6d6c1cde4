//! What stops a run: its budget, its number of turns, and a call that keeps failing.

use serde_json::json;

use crate::support::{Model, Pit, Reply, assert_has, bash, edit, read};

fn endless() -> Model {
    let mut step = 0;
    Model::with(move |_| {
        step += 1;
        Reply::calls([bash(&format!("echo {step}"))])
    })
}

#[test]
fn max_turns_and_the_budget_stop_before_the_next_request() {
    let (pit, model) = (Pit::new(), endless());
    pit.headless(&model, &["--max-turns", "3"]).assert_fails(1, &["after 3 turns"]);
    assert_eq!(model.count(), 3);
    // Each request costs $0.0136, and the earlier run's do not count.
    pit.headless(&model, &["-c", "--max-budget-usd", "0.02"]).assert_fails(1, &["has cost $0.0272"]);
    assert_eq!((model.count(), model.last().results().len()), (5, 4));
    pit.headless(&model, &["--model", "unknown", "--max-budget-usd", "1"])
        .assert_fails(1, &["prices of unknown are unknown"]);
    for flag in ["--max-turns=0", "--max-budget-usd=-1", "--max-budget-usd=nan"] {
        pit.headless(&model, &[flag]).assert_fails(2, &["invalid value"]);
    }
    assert_eq!(model.count(), 5);
    pit.ask(&Model::new([]), &["--max-turns", "1"], "one reply is enough");
}

#[test]
fn without_a_screen_the_same_failing_call_ends_the_run() {
    for call in [bash("false"), read("missing"), bash("touch denied"), ("Nothing", json!({}))] {
        let model = Model::with(move |_| Reply::calls([call.clone()]));
        Pit::new().headless(&model, &[]).assert_fails(1, &["the same failing call 4 times"]);
        assert_eq!(model.count(), 4);
    }
}

#[test]
fn a_test_that_fails_again_after_each_edit_is_no_repeat() {
    let pit = Pit::new();
    pit.write("a", "0");
    let model =
        Model::new((0..6).map(|n| Reply::calls([edit("a", &n.to_string(), &(n + 1).to_string()), bash("false")])));
    assert_eq!(pit.ask(&model, &["--allowedTools", "Edit"], "go").stdout, "FINISHED\n");
}

#[test]
fn on_the_screen_the_person_is_asked_whether_it_may_go_on() {
    let (pit, model) = (Pit::new(), Model::with(|_| Reply::calls([bash("echo ran >> log; false")])));
    let screen = pit.tui(&model, &["--permission-mode", "bypassPermissions", "go"]);
    screen.wait_for("it has failed 3 times in a row");
    assert_eq!(pit.text("log").lines().count(), 3);
    screen.answer("it has failed 3 times", "y");
    model.request(6);
    screen.answer("it has failed 3 times", "n");
    screen.wait_for_end("Stopped.");
    assert_eq!(pit.text("log").lines().count(), 6);
    assert_has(&screen.text(), "denied");
}
