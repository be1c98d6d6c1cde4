//! The model API: streams, stop reasons, retries and repairs.

use std::time::Duration;

use serde_json::json;

use crate::support::{KEY, Model, Pit, Reply, assert_has, bash, read, write};

pub const ESC: &str = "\x1b";

fn noise(pit: &Pit, name: &str, (width, height): (u32, u32), seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let picture =
        image::RgbImage::from_fn(width, height, |_, _| image::Rgb([random.u8(..), random.u8(..), random.u8(..)]));
    picture.save(pit.path(name)).unwrap();
}

#[test]
fn the_first_request_is_small_and_asks_for_thinking_and_caching() {
    let (pit, model) = (Pit::new(), Model::new([Reply::calls([bash("true")]), Reply::calls([bash("true")])]));
    pit.headless(&model, &[]).assert_ok();
    let first = model.request(0);
    assert!(first.size <= 10_000, "{} bytes", first.size);
    assert_eq!(first.headers["x-api-key"], KEY);
    assert_eq!(first.body["model"], "claude-opus-5-6");
    assert_eq!(first.body["thinking"], json!({"type": "adaptive", "display": "summarized"}));
    let last = model.last().body;
    assert_eq!((&last["system"], &last["tools"]), (&first.body["system"], &first.body["tools"]));
    let is_marked = |block: &serde_json::Value| block["cache_control"]["type"] == "ephemeral";
    assert!(is_marked(&last["system"][0]));
    let marks: Vec<_> =
        last["messages"].as_array().unwrap().iter().map(|message| is_marked(&message["content"][0])).collect();
    assert_eq!(marks, [false, false, true, false, true]);
}

#[test]
fn an_old_model_is_not_asked_for_adaptive_thinking_or_effort() {
    let (pit, model) = (Pit::new(), Model::new([]));
    pit.config("effort = 'high'");
    pit.headless(&model, &["--model", "claude-haiku-4-5"]).assert_ok();
    pit.headless(&model, &["--model", "sonnet"]).assert_ok();
    assert!(model.request(0).body["thinking"].is_null());
    assert_eq!(model.request(1).body["output_config"], json!({"effort": "high"}));
}

#[test]
fn thinking_and_unknown_blocks_go_back_intact() {
    let other = vec![json!({"type": "redacted_thinking", "data": "abc"}), json!({"type": "novel", "field": [1]})];
    let model = Model::new([
        Reply::calls([bash("true")]).thinking(""),
        Reply { other: other.clone(), ..Reply::calls([bash("true")]).thinking("é 想") },
    ]);
    Pit::new().headless(&model, &[]).assert_ok();
    let last = model.last();
    assert_eq!(last.blocks("thinking").iter().map(|block| &block["thinking"]).collect::<Vec<_>>(), ["", "é 想"]);
    assert_eq!([last.blocks("redacted_thinking"), last.blocks("novel")].concat(), other);
}

#[test]
fn a1_an_interrupt_gives_every_call_a_result_before_the_next_prompt() {
    let (pit, model) = (Pit::repository(), Model::new([Reply::calls([bash("sleep 30"), read("package.json")])]));
    let pty = pit.tui(&model, &["go"]);
    pty.wait_for("running");
    pty.press(ESC, "Stopped.");
    pty.submit("something else");
    let request = model.request(1);
    assert_eq!(request.results().len(), 2);
    assert!(request.results().iter().all(|result| result.is_error && result.text.contains("interrupted")));
    assert_eq!(request.texts().last().unwrap(), "something else");
}

#[test]
fn a2_blank_text_and_empty_replies_are_never_sent_back() {
    let model = Model::new([
        Reply::calls([bash("mkdir out")]).saying(" "),
        Reply::default(),
        Reply::default().thinking("only thought"),
    ]);
    let pit = Pit::new();
    let pty = pit.tui(&model, &["--allowedTools", "Bash", "go"]);
    pty.wait_for_end("without an answer");
    pty.submit("again");
    pty.wait_for_end("only thought");
    pty.submit("once more");
    pty.wait_for("FINISHED");
    assert_eq!(model.last().results()[0].text, "(no output)");
    assert_eq!(model.last().texts(), ["go", "again", "once more"]);
}

#[test]
fn a3_a_large_image_is_shrunk_and_a_refused_one_becomes_a_note() {
    let pit = Pit::new();
    noise(&pit, "noise.png", (1250, 1250), 1);
    assert!(pit.bytes("noise.png").len() > 4_600_000);
    let model = Model::new([
        Reply::calls([read("noise.png")]).thinking("look"),
        Reply::error(400, "messages.2.content.0: Could not process image"),
    ]);
    assert_has(&pit.headless(&model, &[]).assert_ok().stderr, "no longer sees noise.png");
    assert!(model.request(1).results()[0].image.is_some());
    let retried = &model.request(2).results()[0];
    assert!(retried.image.is_none());
    assert_has(&retried.text, "noise.png is left out");
}

#[test]
fn a4_older_images_give_way_when_the_request_is_too_large() {
    let pit = Pit::new();
    (0..12).for_each(|n| noise(&pit, &format!("shot{n}.png"), (820, 820), n));
    let model = Model::with(|request| match request.results().len() {
        _ if request.size > 20_000_000 => Reply::error(413, "Request too large"),
        12 => Reply::text("FINISHED"),
        n => Reply::calls([read(&format!("shot{n}.png"))]).thinking("next"),
    });
    assert_eq!(pit.headless(&model, &[]).assert_ok().stdout, "FINISHED\n");
    let results = model.last().results();
    assert_has(&results[0].text, "shot0.png is left out");
    assert!(results[11].image.is_some());
}

#[test]
fn a5_silence_is_retried_without_doubling_and_pings_are_waited_for() {
    let (pit, text) = (Pit::new(), "0123456789abcdefghijABCDEFGHIJ and the end");
    pit.config("[network]\nidle_timeout_secs = 1");
    let model = Model::new([Reply::text(text).hold_after(5), Reply::text(text).ping_after(5, Duration::from_secs(2))]);
    let pty = pit.tui(&model, &["go"]);
    pty.wait_for("no data for 1 s");
    pty.wait_for_end("and the end");
    assert_eq!((pty.text().matches("0123456789").count(), model.count()), (1, 2));
}

#[test]
fn a5_escape_ends_a_silent_stream_and_keeps_its_text() {
    let (pit, model) = (Pit::new(), Model::new([Reply::text("0123456789 and the end").hold_after(3)]));
    let pty = pit.tui(&model, &["go"]);
    pty.wait_for("0123456789");
    pty.press(ESC, "Stopped.");
    pty.submit("next");
    assert_eq!(model.request(1).texts(), ["go", "0123456789", "next"]);
}

#[test]
fn a6_a_short_rate_limit_is_counted_down() {
    let (pit, model) = (Pit::new(), Model::new([Reply::error(429, "Slow down").header("retry-after", "2")]));
    let pty = pit.tui(&model, &["go"]);
    pty.wait_for("Retrying in 2 s (1 of 6). The API answered 429: Slow down");
    pty.wait_for("Retrying in 1 s");
    pty.wait_for("FINISHED");
    assert!(model.request(1).arrived - model.request(0).arrived >= Duration::from_secs(2));
}

#[test]
fn a6_errors_that_waiting_will_not_mend_stop_at_once() {
    let spend_cap =
        json!({"error": {"message": "Cap reached", "details": {"error_code": "enforced_spend_limit_reached"}}});
    let cases = [
        (Reply::error(429, "Your quota is spent").header("retry-after", "18000"), "quota is spent"),
        (Reply { status: Some(429), ..Reply::raw(&spend_cap.to_string()) }, "Cap reached"),
        (Reply::error(500, "Broken").header("x-should-retry", "false").header("request-id", "req_7"), "req_7"),
        (Reply::error(404, "model: nope"), "model's name"),
        (Reply::error(400, "prompt is too long: 1000001 tokens > 1000000 maximum"), "context window"),
        (
            Reply {
                status: Some(400),
                ..Reply::raw(include_str!("../fixtures/streams/messages-context-overflow.json"))
            },
            "context window",
        ),
        (Reply { status: Some(200), ..Reply::raw("<html>Sign in</html>") }, "ANTHROPIC_BASE_URL"),
        (Reply::error(307, "Moved").header("location", "/v1/messages"), "307"),
    ];
    for (reply, cause) in cases {
        let model = Model::new([reply]);
        Pit::new().headless(&model, &[]).assert_fails(1, &[cause]);
        assert_eq!(model.count(), 1, "{cause}");
    }
}

#[test]
fn a_wrong_key_fails_at_once_and_is_written_nowhere() {
    let (pit, model) = (Pit::new(), Model::new([Reply::error(401, &format!("invalid x-api-key {KEY}"))]));
    let run = pit.headless(&model, &[]);
    run.assert_fails(1, &["ANTHROPIC_API_KEY", "401"]);
    assert_eq!(model.count(), 1);
    assert!(!run.stderr.contains(KEY));
    assert_has(&std::fs::read_to_string(pit.data_dir().join("triptych.log")).unwrap(), "401");
    assert_eq!(pit.sh(&format!("grep -rl {KEY} ~ || true")), "");
}

#[test]
fn a_call_from_a_stream_that_broke_never_runs() {
    let (pit, attempt) = (Pit::new(), Reply::calls([bash("echo once >> log")]));
    let model = Model::new([attempt.clone().cut_after(6), attempt.clone().overloaded_after(7), attempt]);
    let run = pit.headless(&model, &["--allowedTools", "Bash"]).assert_ok();
    assert_has(&run.stderr, "Overloaded");
    assert_eq!((pit.text("log").as_str(), model.count()), ("once\n", 4));
}

#[test]
fn retries_come_to_an_end() {
    let (pit, model) = (Pit::new(), Model::with(|_| Reply::error(529, "Overloaded").header("retry-after-ms", "1")));
    pit.headless(&model, &[]).assert_fails(1, &["Overloaded", "tried 7 times"]);
    assert_eq!(model.count(), 7);
}

#[test]
fn a7_a_cut_off_call_is_not_run() {
    let (pit, cut) = (Pit::new(), ("Write", json!(r#"{"file_path": "big.txt", "content": "half of"#)));
    let model = Model::new([Reply::calls([write("small.txt", "x"), cut]).stop("max_tokens")]);
    pit.headless(&model, &["--allowedTools", "Write"]).assert_ok();
    assert_eq!(pit.sh("ls"), "");
    assert_has(&model.last().results()[1].text, "Split the work");
}

#[test]
fn cut_off_text_is_continued_but_not_for_ever() {
    let model = Model::new([Reply::text("first ").stop("max_tokens"), Reply::text("second")]);
    assert_eq!(Pit::new().headless(&model, &[]).assert_ok().stdout, "first second\n");
    let endless = Model::with(|_| Reply::text("more").stop("max_tokens"));
    Pit::new().headless(&endless, &[]).assert_fails(1, &["5 times"]);
}

#[test]
fn a8_thinking_goes_only_to_its_own_model() {
    let (pit, model) =
        (Pit::new(), Model::new(["one", "two", "three", "four"].map(|text| Reply::text(text).thinking("hm"))));
    let pty = pit.tui(&model, &["go"]);
    pty.wait_for_end("one");
    for (switch, shown, answer) in
        [("opus", "opus-5-6", "two"), ("sonnet", "sonnet-5-6", "three"), ("opus", "opus-5-6", "four")]
    {
        pty.submit(&format!("/model {switch}"));
        pty.wait_for(shown);
        pty.submit("on");
        pty.wait_for_end(answer);
    }
    assert_eq!([1, 2, 3].map(|n| model.request(n).blocks("thinking").len()), [1, 0, 2]);
}

#[test]
fn a8_refused_thinking_gets_one_retry_without_it() {
    let refusal = Reply::error(400, "Invalid signature in thinking block");
    let model = Model::new([
        Reply::calls([bash("true")]).thinking("old"),
        refusal.clone(),
        Reply::calls([bash("true")]).thinking("new"),
    ]);
    Pit::new().headless(&model, &[]).assert_ok();
    assert_eq!(model.last().blocks("thinking").iter().map(|block| &block["thinking"]).collect::<Vec<_>>(), ["new"]);
    let stubborn = Model::new([Reply::calls([bash("true")]).thinking("old"), refusal.clone(), refusal]);
    Pit::new().headless(&stubborn, &[]).assert_fails(1, &["Invalid signature"]);
}

#[test]
fn refusals_and_a_full_window_run_nothing() {
    for (reason, cause) in
        [("refusal", "cyber: looks like an exploit"), ("model_context_window_exceeded", "context window")]
    {
        let (pit, model) = (Pit::new(), Model::new([Reply::calls([write("made", "x")]).stop(reason)]));
        pit.config("[history]\ncompact_at_percent = 0");
        pit.headless(&model, &["--allowedTools", "Write"]).assert_fails(1, &[cause]);
        assert!(!pit.path("made").exists());
    }
}

#[test]
fn the_other_stop_reasons() {
    let paused = Reply {
        other: vec![json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}})],
        ..Reply::default()
    };
    let invalid = Reply::calls([write("made", "x")]).stop("schema_enforcement_failed");
    let (pit, model) =
        (Pit::new(), Model::new([invalid, paused.stop("pause_turn"), Reply::text("done").stop("a_future_reason")]));
    assert_eq!(pit.headless(&model, &["--allowedTools", "Write"]).assert_ok().stdout, "done\n");
    assert_eq!(model.request(2).body["messages"][1]["role"], "assistant");
    assert_eq!((model.count(), pit.path("made").exists()), (3, false));
}

#[test]
fn max_tokens_shrinks_to_what_the_window_has_left() {
    let model =
        Model::new([Reply::error(400, "input length and `max_tokens` exceed context limit: 190000 + 64000 > 200000")]);
    Pit::new().headless(&model, &[]).assert_ok();
    assert_eq!(model.last().body["max_tokens"], 10_000);
}

#[test]
fn bad_calls_go_back_as_errors_and_the_turn_goes_on() {
    let calls = [
        ("Fetch", json!({})),
        ("Read", json!({"limit": 1})),
        ("Read", json!({"file_path": 7})),
        ("Read", json!("[1]")),
        read("missing"),
    ];
    let causes = [
        "no tool named Fetch",
        "missing field `file_path`",
        "file_path: invalid type",
        "not a valid JSON object",
        "does not exist",
    ];
    for (result, cause) in Pit::new().allowed(calls).iter().zip(causes) {
        assert!(result.is_error);
        assert_has(&result.text, cause);
    }
}

#[test]
fn streams_recorded_from_llama_cpp_parse() {
    let tool_call = include_str!("../fixtures/streams/messages-tool-call.sse");
    let streams = [
        tool_call,
        // The same call id a second time, and the line ends of another server.
        &tool_call.replace('\n', "\r\n"),
        include_str!("../fixtures/streams/messages-text-then-tool.sse"),
        include_str!("../fixtures/streams/messages-cut-tool-call.sse"),
        include_str!("../fixtures/streams/messages-text.sse"),
    ];
    let (pit, model) = (Pit::new(), Model::new(streams.map(Reply::raw)));
    assert_eq!(pit.headless(&model, &[]).assert_ok().stdout, "Hello.\n");
    let calls: Vec<_> =
        model.last().blocks("tool_use").iter().map(|call| format!("{} {}", call["name"], call["input"])).collect();
    insta::assert_debug_snapshot!((calls, model.last().texts()));
    assert_has(&model.last().results()[3].text, "cut off");
    let usage =
        pit.transcript().into_iter().filter(|record| record["type"] == "reply").nth(3).unwrap()["usage"].clone();
    assert_eq!(usage, json!({"input": 15, "cache_write": 0, "cache_read": 190, "output": 23}));
}

#[test]
fn a_message_that_is_too_long_does_not_end_the_conversation() {
    let model =
        Model::with(
            |request| {
                if request.size > 12_000 { Reply::error(400, "prompt is too long") } else { Reply::text("Fine.") }
            },
        );
    let pit = Pit::new();
    let pty = pit.tui(&model, &[&"word ".repeat(3000)]);
    pty.wait_for_end("was taken out");
    pty.submit("hi");
    pty.wait_for("Fine.");
}
