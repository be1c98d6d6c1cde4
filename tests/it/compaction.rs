//! Keeping a conversation within the model's context window.

use serde_json::json;

use crate::sessions::ALLOW;
use crate::support::{Model, Pit, Reply, Request, Run, assert_has, bash, read};

fn wants_summary(request: &Request) -> bool {
    request.texts().last().is_some_and(|text| text.contains("Write that summary now"))
}

fn summaries(model: &Model) -> Vec<Request> {
    (0..model.count()).map(|n| model.request(n)).filter(wants_summary).collect()
}

/// A model with a window of `limit` bytes that makes `steps` calls, each with 9 KB of output, and counts honestly.
fn worker(limit: usize, steps: usize) -> Model {
    let mut made = 0;
    Model::with(move |request| {
        let reply = match request {
            _ if request.size > limit => return Reply::error(400, "prompt is too long"),
            _ if wants_summary(request) => Reply::text("SUMMARY"),
            _ if made == steps => Reply::text("FINISHED"),
            _ => {
                made += 1;
                Reply::calls([bash(&format!("echo step{made}-; seq 2000"))])
            }
        };
        reply.thinking("Hm.").tokens(request.size as u64 / 3)
    })
}

#[test]
fn compact_keeps_the_requests_and_the_record_and_asks_its_hooks() {
    let pit = Pit::new();
    let hook = |command: &str| json!([{"hooks": [{"type": "command", "command": command}]}]);
    let hooks = json!({"PreCompact": hook("echo \"Mind $trigger $custom_instructions.\""), "PostCompact": hook("echo $compact_summary > post"), "SessionStart": hook("[ $source != compact ] || echo Remember.")});
    pit.claude_settings("..", &json!({"hooks": hooks}));
    let model = worker(usize::MAX, 2);
    let pty = pit.tui(&model, &[ALLOW[0], ALLOW[1], "--permission-mode", "plan", "Never touch main.rs"]);
    pty.wait_for_end("FINISHED");
    pty.submit("/compact the tests");
    pty.wait_for_end("Compacted");
    let asked = summaries(&model).remove(0);
    assert_has(asked.texts().last().unwrap(), "Mind manual the tests.");
    assert_eq!((&asked.body["tools"], asked.blocks("thinking").len()), (&model.request(0).body["tools"], 3));
    assert!(pty.text().contains("echo step1-") && !pty.text().contains("SUMMARY"));
    assert_eq!(pit.text("post"), "SUMMARY\n");

    pty.submit("/context");
    pty.wait_for("These are estimates");
    pty.wait_for("SUMMARY");
    pty.send("\x1b");
    pty.wait_until_gone("SUMMARY");
    pty.submit("next");
    let texts = model.request(4).texts();
    assert_has(&texts[0], "SUMMARY");
    assert_has(&texts[0], "<message>\nNever touch main.rs\n</message>");
    assert!(texts[1] == "Remember." && texts[2].starts_with("Plan mode is on") && texts[3..] == ["next"], "{texts:?}");
}

#[test]
fn a_long_turn_is_compacted_before_the_limit_and_goes_on() {
    let (pit, model) = (Pit::new(), worker(150_000, 40));
    pit.config("model = 'small'\n[models.small]\ncontext = 50_000");
    assert_eq!(pit.ask(&model, &ALLOW, "the task").stdout, "FINISHED\n");
    assert!((0..model.count()).all(|n| model.request(n).size <= 150_000));
    assert!((3..=4).contains(&summaries(&model).len()));
    let last = model.last();
    assert_has(&last.texts()[0], "the task");
    assert_has(&last.results().last().unwrap().text, "step40-");
    assert_eq!(pit.run(&["history", r"^step\d+-$"]).stdout.lines().count(), 40);
    pit.ask(&model, &["-c"], "more");
    assert_eq!(model.last().texts()[0], last.texts()[0]);
}

#[test]
fn an_overflow_is_answered_by_a_compaction_and_teaches_the_window() {
    let (pit, model) = (Pit::new(), worker(60_000, 20));
    assert_eq!(pit.ask(&model, &[ALLOW[0], ALLOW[1], "--model", "unknown"], "the task").stdout, "FINISHED\n");

    let overflow = Reply::error(400, "prompt is too long: 50000 tokens > 40000 maximum");
    let model = Model::new([Reply::text("One."), overflow, Reply::text("SUMMARY"), Reply::text("Two.").tokens(9900)]);
    let pty = pit.tui(&model, &["--model", "unknown", "first"]);
    pty.wait_for_end("One.");
    pty.submit("second");
    pty.wait_for_end("25% context");
    assert!(!summaries(&model)[0].texts().contains(&"second".into()));
    assert_eq!(model.last().texts()[1..], ["second"]);
}

#[test]
fn a_window_that_fills_during_a_reply_is_compacted() {
    let cut = Reply::calls([bash("deploy")]).stop("model_context_window_exceeded");
    let (pit, model) = (Pit::new(), Model::new([cut, Reply::text("SUMMARY")]));
    pit.stand_in("deploy");
    assert_eq!(pit.ask(&model, &ALLOW, "the task").stdout, "FINISHED\n");
    assert!(!pit.ran("deploy") && model.last().texts()[0].contains("SUMMARY"));
}

#[test]
fn c4_a_history_too_long_to_summarise_at_once_is_done_in_bounded_pieces() {
    for limit in [100_000, 12_000] {
        let pit = Pit::new();
        pit.ask(&worker(usize::MAX, 60), &ALLOW, "the task");
        let model = worker(limit, 0);
        assert_eq!(pit.ask(&model, &["-c"], "what now?").stdout, "FINISHED\n");
        let pieces: String =
            summaries(&model).iter().filter(|request| request.size <= limit).flat_map(Request::texts).collect();
        assert_has(&pieces, "<summary_so_far>\nSUMMARY");
        let summarised_or_kept = pieces + &model.last().body.to_string();
        (1..=60).for_each(|n| assert_has(&summarised_or_kept, &format!("echo step{n}-")));
        assert!(summaries(&model).len() <= 2 * 19, "two compactions of at most 19 requests");
        assert!(model.last().texts()[0].contains("the task") && model.last().texts().last().unwrap() == "what now?");
    }
    let (pit, model) = (Pit::new(), worker(0, 0));
    pit.ask(&worker(usize::MAX, 20), &ALLOW, "the task");
    pit.headless(&model, &["-c"]).assert_fails(1, &["was not compacted"]);
    assert!(model.count() <= 9);
}

#[test]
fn c5_a_failed_compaction_changes_nothing() {
    let pit = Pit::new();
    let model = worker(usize::MAX, 1);
    pit.ask(&model, &ALLOW, "the task");
    let compact = |model: &Model| Run::of(&mut pit.triptych(model, &["-c", "-p", "/compact"]), b"");
    for (reply, why) in [
        (Reply::text(" ").thinking("Only thought."), "held no summary"),
        (Reply::text("Half a").stop("max_tokens"), "cut off"),
        (Reply::text("No.").stop("refusal"), "declined"),
        (Reply::error(401, "bad key"), "bad key"),
    ] {
        compact(&Model::new([reply])).assert_fails(1, &["is as it was", why]);
    }
    let objector = json!({"hooks": {"PreCompact": [{"matcher": "manual", "hooks": [{"type": "command", "command": "echo not now >&2; exit 2"}]}]}});
    pit.claude_settings("..", &objector);
    compact(&Model::new([])).assert_fails(1, &["not now"]);
    pit.ask(&model, &["-c"], "more");
    let last = model.last();
    assert_eq!(
        (last.texts(), last.results().len(), last.blocks("thinking").len()),
        (["the task", "FINISHED", "more"].map(Into::into).into(), 1, 2)
    );
}

#[test]
fn a_failed_or_futile_automatic_compaction_is_not_tried_at_every_step() {
    for summary in ["", "SUMMARY"] {
        let mut steps = 0;
        let model = Model::with(move |request| {
            steps += usize::from(!wants_summary(request));
            let reply = if wants_summary(request) {
                Reply::text(summary)
            } else if steps < 6 {
                Reply::calls([bash("echo hi")])
            } else {
                Reply::text("Done.")
            };
            reply.tokens(990_000)
        });
        assert_eq!(Pit::new().ask(&model, &[], "go").stdout, "Done.\n");
        assert_eq!(summaries(&model).len(), 1);
    }
}

#[test]
fn a_model_that_calls_a_tool_for_the_summary_is_asked_without_tools_and_nothing_runs() {
    let (pit, model) = (
        Pit::new(),
        Model::new([Reply::text("One."), Reply::calls([bash("deploy")]).saying("Let me see."), Reply::text("SUMMARY")]),
    );
    pit.stand_in("deploy");
    pit.ask(&model, &[], "first");
    assert_has(&pit.ask(&model, &["-c", ALLOW[0], ALLOW[1]], "/compact").stderr, "Compacted");
    assert!(model.last().tools().is_empty() && !pit.ran("deploy"));
}

#[test]
fn an_interrupt_stops_a_compaction_and_a_huge_message_causes_none() {
    let replies = [Reply::text("One."), Reply::text("SUMMARY").hold_after(1), Reply::error(400, "prompt is too long")];
    let (pit, model) = (Pit::new(), Model::new(replies));
    let pty = pit.tui(&model, &["first"]);
    pty.wait_for_end("One.");
    pty.submit("/compact");
    pty.wait_for("Compacting");
    model.request(1);
    pty.press("\x1b", "Stopped.");
    pty.submit(&"word ".repeat(20_000));
    pty.wait_for_end("was taken out");
    pty.submit("short");
    pty.wait_for_end("FINISHED");
    assert_eq!(model.last().texts(), ["first", "One.", "short"]);
}

#[test]
fn c6_twenty_compactions_and_resumes_store_each_thing_once() {
    let (pit, mut random) = (Pit::new(), fastrand::Rng::with_seed(1));
    image::RgbImage::from_fn(820, 820, |_, _| image::Rgb([(); 3].map(|()| random.u8(..))))
        .save(pit.path("a.png"))
        .unwrap();
    let model = Model::calling([read("a.png")]);
    pit.ask(&model, &[], &"Look. ".repeat(5000));
    let size = || {
        pit.sh(&format!("find '{}' -type f -exec cat {{}} + | wc -c", pit.conversation().display()))
            .trim()
            .parse::<usize>()
            .unwrap()
    };
    let before = size();
    for _ in 0..20 {
        pit.ask(&model, &["-c"], "/compact");
        pit.ask(&model, &["-c"], "more");
    }
    assert!(before < 2_100_000 && size() - before < 20_000, "{before} {}", size());
}

#[test]
fn the_reason_for_a_denial_survives_as_a_request_does() {
    let (pit, model) = (Pit::new(), Model::calling([bash("touch a")]));
    let pty = pit.tui(&model, &["do it"]);
    pty.answer("touch a", "f");
    pty.wait_for("Why not?");
    pty.submit("NEVER use touch");
    pty.wait_for_end("FINISHED");
    pty.submit("/compact");
    pty.submit("go on");
    assert_has(&model.request(3).texts()[0], "`:) NEVER use touch\n</message>");
}
