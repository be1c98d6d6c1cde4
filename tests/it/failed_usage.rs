//! Usage counts towards the cost and the budget even if its reply is not kept.

use serde_json::{Value, json};

use crate::subagents::{agent, scripts};
use crate::support::{Model, Pit, Reply, Run, assert_has};

/// 150,000 input tokens cost $0.60.
fn make_cut_reply() -> Reply {
    Reply::text("never finished").tokens(150_000).cut_after(1)
}

fn run_for_result(pit: &Pit, model: &Model, arguments: &[&str]) -> Value {
    serde_json::from_str(&pit.headless(model, &[arguments, &["--output-format", "json"]].concat()).stdout).unwrap()
}

/// Adds the model `mock/m`.
fn configure_provider(pit: &Pit, model: &Model, protocol: &str) {
    pit.config(format!(
            "[providers.mock]\nprotocol = '{protocol}'\nbase_url = '{}/v1'\n[models.'mock/m']\nprice = {{ input = 4, output = 0 }}\n",
            model.url()
        ));
}

#[test]
fn the_budget_stops_the_retries_of_a_cut_stream() {
    let model = Model::new([make_cut_reply(), make_cut_reply(), make_cut_reply()]);
    let result = run_for_result(&Pit::new(), &model, &["--max-budget-usd", "0.10"]);
    assert_eq!((&result["subtype"], model.count()), (&json!("error_max_budget_usd"), 1));
    assert!(result["total_cost_usd"].as_f64().unwrap() >= 0.6, "{result}");
}

#[test]
fn the_cost_of_failed_attempts_survives_a_resume() {
    let pit = Pit::new();
    let model = Model::new([make_cut_reply(), Reply::text("x").tokens(150_000).overloaded_after(1)]);
    let result = run_for_result(&pit, &model, &[]);
    assert_eq!((&result["result"], &result["usage"]["input_tokens"]), (&json!("FINISHED"), &json!(302_000)));
    assert_eq!(result["num_turns"], 1);
    pit.tui(&model, &["-c"]).wait_for("$1.21");
}

#[test]
fn usage_in_a_failed_openai_stream_counts() {
    let error = json!({"code": "server_error", "message": "Try again"});
    let responses_event = json!({"type": "response.failed", "response": {"error": error, "usage": {"input_tokens": 150_000, "output_tokens": 7}}});
    let chat_chunk = json!({"error": error, "usage": {"prompt_tokens": 150_000, "completion_tokens": 7}});
    for (protocol, event) in [("responses", responses_event), ("chat", chat_chunk)] {
        let pit = Pit::new();
        let model = Model::new([Reply::raw(&format!("data: {event}\n\n"))]);
        configure_provider(&pit, &model, protocol);
        let run = pit.headless(&model, &["--model", "mock/m", "--max-budget-usd", "0.10"]);
        run.assert_fails(1, &["has cost $0.6000"]);
        assert_eq!(model.count(), 1);
    }
}

#[test]
fn a_cut_stream_that_reported_no_usage_is_estimated() {
    let pit = Pit::new();
    let model = Model::new([Reply::text(&"word ".repeat(100)).cut_after(20)]);
    configure_provider(&pit, &model, "chat");
    pit.headless(&model, &["--model", "mock/m", "--max-budget-usd", "0.001"]).assert_fails(1, &["has cost"]);
    assert_eq!(model.count(), 1);
}

#[test]
fn a_subagents_failed_stream_counts() {
    let model = scripts([("go", vec![Reply::calls([agent("", "task")])]), ("task", vec![make_cut_reply()])]);
    Pit::new().headless(&model, &["--max-budget-usd", "0.10"]).assert_fails(1, &["has cost $0.61"]);
    assert_eq!(model.count(), 2);
}

#[test]
fn an_interrupted_stream_counts_its_reported_input() {
    let pit = Pit::new();
    let model = Model::new([Reply::text("0123456789 and the end").tokens(150_000).hold_after(3)]);
    let pty = pit.tui(&model, &["go"]);
    pty.wait_for("0123456789");
    pty.press("\x1b", "$0.60");
}

#[test]
fn a_failed_compaction_counts_after_a_resume() {
    let pit = Pit::new();
    let model = Model::new([Reply::text("Hello"), Reply::text("").tokens(150_000), Reply::error(401, "Expired")]);
    pit.ask(&model, &[], "go");
    let run = Run::of(&mut pit.triptych(&model, &["-c", "-p", "/compact"]), b"");
    assert_has(&run.stderr, "not compacted");
    pit.tui(&model, &["-c"]).wait_for("$0.62");
}
