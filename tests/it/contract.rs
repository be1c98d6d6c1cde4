//! What must hold whichever protocol the provider speaks.

use serde_json::json;

use crate::support::{KEY, Model, Pit, Reply, Request, assert_has, bash, read};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Messages,
    Responses,
    Chat,
}

pub const OPENAI_KEY: &str = "sk-openai-scripted-0000";
pub const DEEPSEEK_KEY: &str = "sk-deepseek-scripted-0000";

impl Wire {
    pub const ALL: [Self; 3] = [Self::Messages, Self::Responses, Self::Chat];

    pub fn model(self) -> &'static str {
        ["claude-sonnet-5-6", "openai/gpt-6.2-sol", "deepseek/deepseek-flash"][self as usize]
    }

    fn key(self) -> (&'static str, &'static str) {
        [("ANTHROPIC_API_KEY", KEY), ("OPENAI_API_KEY", OPENAI_KEY), ("DEEPSEEK_API_KEY", DEEPSEEK_KEY)][self as usize]
    }

    fn overflow(self) -> Reply {
        let (code, message) = [
            (None, "prompt is too long: 9031 tokens > 8192 maximum"),
            (Some("context_length_exceeded"), "Your input is too large for this model."),
            (None, "This model's maximum context length is 8192 tokens. However, you requested 9031 tokens."),
        ][self as usize];
        Reply { status: Some(400), ..Reply::raw(&json!({"error": {"code": code, "message": message}}).to_string()) }
    }
}

/// A home in which all three providers lead to this server.
pub fn pit(model: &Model) -> Pit {
    let pit = Pit::new().with_env("OPENAI_API_KEY", OPENAI_KEY).with_env("DEEPSEEK_API_KEY", DEEPSEEK_KEY);
    pit.with_env("OPENAI_BASE_URL", model.url() + "/v1").with_env("DEEPSEEK_BASE_URL", model.url())
}

fn contract(replies: impl Fn(Wire) -> Vec<Reply>, check: impl Fn(Wire, &Pit, &Model, &[&str])) {
    for wire in Wire::ALL {
        println!("{wire:?}");
        let model = Model::new(replies(wire));
        check(wire, &pit(&model), &model, &["--model", wire.model(), "--allowedTools", "Bash,Edit"]);
    }
}

#[test]
fn text_comes_through_and_each_key_goes_only_to_its_own_provider() {
    let text = "Grüße, 解析器 🦀\n\n```\n\"quoted\"\n```";
    contract(
        |_| vec![Reply::text(text)],
        |wire, pit, model, flags| {
            assert_eq!(pit.ask(model, flags, "hello").stdout, format!("{text}\n"));
            let request = model.last();
            assert_eq!(request.uri.path(), ["/v1/messages", "/v1/responses", "/chat/completions"][wire as usize]);
            assert_eq!(
                (request.texts(), request.tools().iter().filter(|name| *name != "WebSearch").count()),
                (vec!["hello".to_owned()], 13)
            );
            assert_has(&request.body["system"].to_string(), "The workspace is");
            let sent = format!(
                "{:?}{}",
                request.headers.values().map(|value| value.to_str().unwrap()).collect::<Vec<_>>(),
                request.wire
            );
            assert_eq!(Wire::ALL.map(|other| sent.contains(other.key().1)), Wire::ALL.map(|other| other == wire));
            let usage = &pit.transcript().pop().unwrap()["usage"];
            assert_eq!(*usage, json!({"input": 2000, "cache_write": 0, "cache_read": 18_000, "output": 100}));
        },
    );
}

#[test]
fn parallel_calls_get_their_results_in_order() {
    let calls = || {
        vec![
            Reply::calls([
                bash("echo one"),
                read("missing"),
                ("Bash", json!("{\"command\": ")),
                ("no such.tool", json!({})),
                bash("echo two"),
            ])
            .saying("Five."),
        ]
    };
    contract(
        |_| calls(),
        |_, pit, model, flags| {
            pit.ask(model, flags, "go");
            let results: Vec<_> = model.last().results().into_iter().map(|result| result.text).collect();
            ["one", "does not exist", "not a valid JSON", "There is no tool", "two"]
                .iter()
                .zip(&results)
                .for_each(|(wanted, result)| assert_has(result, wanted));
            assert_eq!((results.len(), model.last().texts()), (5, vec!["go".to_owned(), "Five.".into()]));
        },
    );
}

fn images(request: &Request) -> usize {
    request.body.to_string().matches("\"media_type\":\"image/png\"").count()
}

#[test]
fn an_image_is_sent_and_a_refused_one_becomes_a_note() {
    let replies = |_| {
        vec![
            Reply::calls([read("a.png"), bash("echo beside")]),
            Reply::error(400, "This model does not support image input"),
        ]
    };
    contract(replies, |_, pit, model, flags| {
        image::RgbImage::new(8, 8).save(pit.path("a.png")).unwrap();
        pit.ask(model, flags, "look");
        assert_eq!([1, 2].map(|n| images(&model.request(n))), [1, 0]);
        assert_has(&model.last().results()[0].text, "a.png is left out");
    });
}

#[test]
fn reasoning_goes_back_as_it_came_and_is_dropped_once_refused() {
    let replies = |wire| {
        let refusal = [
            "Invalid `signature` in `thinking` block",
            "The encrypted content could not be verified",
            "bad reasoning_content",
        ][wire as usize];
        vec![
            Reply::calls([bash("true")]).saying("Look.").thinking("My own thought, at length."),
            Reply::text("Done."),
            Reply::error(400, refusal),
        ]
    };
    contract(replies, |wire, pit, model, flags| {
        pit.ask(model, flags, "go");
        pit.ask(model, &[&["-c"], flags].concat(), "more");
        assert_eq!(
            [1, 2, 3].map(|n| model.request(n).wire.to_string().contains("My own thought, at length.")),
            [true, true, false]
        );
        if wire == Wire::Responses {
            let [first, later] = [1, 3].map(|n| model.request(n).wire);
            assert_eq!([&first["input"][2]["phase"], &later["input"][1]["phase"]], ["commentary"; 2]);
            assert_eq!(first["prompt_cache_key"], later["prompt_cache_key"]);
        }
    });
}

#[test]
fn a_cut_stream_runs_nothing_and_is_sent_again() {
    let step = || Reply::calls([bash("echo ran >> log")]).saying("First try.");
    let replies = |wire| {
        // Just before the event that says the reply is whole.
        let last = [10, 8, 6][wire as usize];
        vec![
            step().cut_after(3),
            step().cut_after(last),
            step().overloaded_after(last),
            Reply::raw(""),
            step(),
            Reply::text("Done."),
        ]
    };
    contract(replies, |_, pit, model, flags| {
        pit.config("[network]\nmax_retries = 4");
        assert_eq!(pit.ask(model, flags, "go").stdout, "Done.\n");
        assert_eq!((pit.text("log"), model.request(4).wire), ("ran\n".into(), model.request(0).wire));
    });
}

#[test]
fn a_call_that_the_token_limit_cut_does_not_run() {
    contract(
        |_| vec![Reply::calls([bash("touch made")]).stop("max_tokens")],
        |_, pit, model, flags| {
            pit.ask(model, flags, "go");
            assert_has(&model.last().results()[0].text, "cut off");
            assert!(!pit.path("made").exists());
        },
    );
}

#[test]
fn a_refusal_runs_nothing_and_fails_the_run() {
    contract(
        |_| vec![Reply::calls([bash("touch made")]).stop("refusal")],
        |_, pit, model, flags| {
            pit.headless(model, flags).assert_fails(1, &["declined"]);
            assert!(!pit.path("made").exists());
        },
    );
}

#[test]
fn a_rate_limit_is_waited_out_and_a_spent_quota_is_not() {
    let spent =
        json!({"error": {"type": "insufficient_quota", "message": "You exceeded your current quota"}}).to_string();
    let replies = |_| {
        vec![
            Reply::error(429, "Slow down").header("retry-after-ms", "30"),
            Reply::text("Fine."),
            Reply { status: Some(429), ..Reply::raw(&spent) },
        ]
    };
    contract(replies, |_, pit, model, flags| {
        assert_has(&pit.ask(model, flags, "go").stderr, "Slow down. Retrying in 0.0 s (1 of 6)");
        pit.headless(model, flags).assert_fails(1, &["exceeded your current quota"]);
        assert_eq!(model.count(), 3);
    });
}

#[test]
fn an_overflow_is_compacted_and_the_turn_goes_on() {
    let replies = |wire: Wire| {
        vec![Reply::calls([bash("seq 2000")]), wire.overflow(), Reply::text("THE SUMMARY"), Reply::text("Done.")]
    };
    contract(replies, |_, pit, model, flags| {
        assert_eq!(pit.ask(model, flags, "count").stdout, "Done.\n");
        assert_has(&model.last().texts().concat(), "THE SUMMARY");
        assert!(model.last().results().is_empty());
    });
}

#[test]
fn a_bad_key_is_named_by_its_variable_and_never_shown() {
    contract(
        |wire| vec![Reply::error(401, &format!("Incorrect API key provided: {}", wire.key().1))],
        |wire, pit, model, flags| {
            let run = pit.headless(model, flags);
            run.assert_fails(1, &["401", &format!("Check the key in {}", wire.key().0)]);
            assert!(!format!("{}{:?}", run.stderr, pit.transcript()).contains(wire.key().1));
            assert_eq!(model.count(), 1);
        },
    );
}

#[test]
fn an_effort_that_the_model_lacks_gives_way_to_the_next() {
    contract(
        |_| vec![Reply::error(400, "Unsupported value: 'max' is not a supported effort")],
        |_, pit, model, flags| {
            assert_has(&pit.ask(model, &[flags, &["--effort", "max"]].concat(), "go").stderr, "refused that effort");
            for (n, effort) in ["max", "xhigh"].iter().enumerate() {
                assert_has(&model.request(n).wire.to_string(), &format!("effort\":\"{effort}\""));
            }
        },
    );
}

#[test]
fn the_history_stays_valid_through_every_switch_of_provider() {
    let model = Model::with(|request| {
        match request.body["messages"].as_array().unwrap().last().unwrap().to_string().contains("next") {
            true => Reply::calls([read("a.png"), bash("echo hi")])
                .saying("Working.")
                .thinking(&format!("thought of {}", request.wire["model"].as_str().unwrap())),
            false => Reply::text("Done.").thinking("An end."),
        }
    });
    let pit = pit(&model);
    image::RgbImage::new(8, 8).save(pit.path("a.png")).unwrap();
    pit.ask(&model, &[], "start");
    for (turn, at) in [0, 1, 2, 0, 2, 1, 0].into_iter().enumerate() {
        pit.ask(&model, &["-c", "--model", Wire::ALL[at].model()], "next");
        let sent = model.last().wire.to_string();
        let has_thought =
            |wire: Wire| sent.contains(&format!("thought of {}", wire.model().rsplit('/').next().unwrap()));
        assert_eq!(Wire::ALL.map(has_thought), [0, 1, 2].map(|other| other == at));
        assert_eq!((model.last().results().len(), images(&model.last())), (2 * turn + 2, turn + 1));
    }
    pit.ask(&model, &["-c", "--model", "openai"], "next");
    pit.ask(&model, &["-c"], "next");
    assert_eq!(model.last().wire["model"], "gpt-6.2-sol");
}
