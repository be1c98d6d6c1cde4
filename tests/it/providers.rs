//! Each provider's quirks, keys, the catalogue and local servers.

use serde_json::{Value, json};

use crate::contract::{OPENAI_KEY, pit};
use crate::support::{Model, Pit, Reply, Run, assert_has, bash, chunk, read};

fn stream(chunks: impl IntoIterator<Item = Value>) -> Reply {
    Reply::raw(
        &(chunks.into_iter().map(|chunk| format!(": PROCESSING\n\ndata: {chunk}\n\n")).collect::<String>()
            + "data: [DONE]\n\n"),
    )
}

fn calls(pieces: Value) -> Reply {
    stream(pieces.as_array().unwrap().iter().map(|piece| chunk(json!({"tool_calls": [piece]}))))
}

fn custom(model: &Model, more: &str) -> Pit {
    let pit = Pit::new();
    pit.config(format!("model = 'mine/org/m'\n[providers.mine]\nbase_url = '{}/v1'\n{more}", model.url()));
    pit
}

fn texts(model: &Model) -> Vec<String> {
    model.last().results().into_iter().map(|result| result.text.trim().into()).collect()
}

#[test]
fn a9_pieces_of_calls_are_joined_however_a_server_marks_them() {
    let echo = |word: &str| json!({"command": format!("echo {word}")}).to_string();
    let whole = |word: &str| json!({"name": "Bash", "arguments": echo(word)});
    for pieces in [
        json!([{"index": 0, "id": "x", "function": {"name": ""}}, {"index": 0, "function": whole("a")}, {"index": 1, "id": "y", "function": whole("b")}]),
        json!([{"index": 0, "id": "x", "function": whole("a")}, {"index": 0, "id": "y", "function": whole("b")}]),
        json!([{"function": whole("a")}, {"function": whole("b")}]),
        json!([{"index": 0, "id": "same", "function": whole("a")}, {"index": 1, "id": "same", "function": whole("b")}]),
        json!([{"id": "functions.Bash:0", "function": {"name": "Bash"}}, {"function": {"arguments": echo("a")}}, {"id": "y", "function": {"name": "Bash", "arguments": {"command": "echo b"}}}]),
        json!([
            {"index": 0, "id": "x", "function": {"name": "Ba"}}, {"index": 1, "id": "y", "function": {"name": "Bash", "arguments": echo("b")[..5]}},
            {"index": 0, "id": "", "function": {"name": "sh", "arguments": echo("a")}}, {"index": 1, "id": "y", "function": {"name": "Bash", "arguments": echo("b")[5..]}},
        ]),
    ] {
        let model = Model::new([calls(pieces.clone())]);
        custom(&model, "").ask(&model, &[], "go");
        assert_eq!(texts(&model), ["a", "b"], "{pieces}");
    }
}

#[test]
fn streams_recorded_from_llama_cpp_give_their_calls() {
    let fixture = |name: &str| {
        std::fs::read_to_string(format!("{}/tests/fixtures/streams/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let (cargo, two) = (json!([{"command": "cargo test"}]), json!([{"file_path": "a.txt"}, {"file_path": "b.txt"}]));
    for (protocol, name, inputs) in [
        ("chat", "tool-call", cargo),
        ("chat", "two-tool-calls", two),
        ("chat", "text", json!([])),
        ("responses", "tool-call", json!([{"file_path": "src/main.rs"}])),
    ] {
        let overflow =
            Reply { status: Some(400), ..Reply::raw(&fixture(&format!("{protocol}-context-overflow.json"))) };
        let model = Model::new([overflow, Reply::raw(&fixture(&format!("{protocol}-{name}.sse")))]);
        let pit = custom(&model, &format!("protocol = '{protocol}'"));

        pit.headless(&model, &[]).assert_fails(1, &["does not fit", "8192 tokens"]);
        assert!(!pit.ask(&model, &[], "go").stdout.is_empty());
        assert_eq!(model.last().blocks("tool_use").iter().map(|call| call["input"].clone()).collect::<Value>(), inputs);
    }
}

#[test]
fn gemini_gets_its_signatures_back_and_a_stand_in_for_anothers_calls() {
    let signed = json!({"google": {"thought_signature": "SIGNED"}});
    let function = json!({"name": "Bash", "arguments": "{\"command\": \"true\"}"});
    let model = Model::new([
        Reply::calls([bash("true")]),
        Reply::text("Done."),
        calls(json!([{"id": "a", "function": function, "extra_content": signed}, {"id": "b", "function": function}])),
    ]);
    let pit = pit(&model).with_env("GEMINI_BASE_URL", model.url() + "/v1beta/openai/");
    pit.ask(&model, &[], "first");
    pit.ask(&model, &["-c", "--model", "gemini"], "second");
    let sent = |turn: usize, call: usize| {
        model.last().wire["messages"][turn]["tool_calls"][call]["extra_content"]["google"]["thought_signature"].clone()
    };
    assert_eq!(
        [sent(2, 0), sent(6, 0), sent(6, 1)],
        [json!("skip_thought_signature_validator"), json!("SIGNED"), Value::Null]
    );
    assert_eq!(model.last().uri.path(), "/v1beta/openai/chat/completions");
    pit.ask(&model, &["-c", "--model", "deepseek"], "third");
    let messages = model.last().wire["messages"].clone();
    assert!(!messages.to_string().contains("extra_content"));
    assert!(
        messages
            .as_array()
            .unwrap()
            .iter()
            .all(|turn| (turn["role"] == "assistant") == (turn["reasoning_content"] == ""))
    );
}

#[test]
fn openrouter_gets_its_reasoning_details_whole_and_names_the_cost() {
    let detail = |fields: Value| chunk(json!({"reasoning": fields["text"], "reasoning_details": [fields]}));
    let model = Model::new([
        stream([
            chunk(json!({"content": "Half"})),
            json!({"error": {"code": 502, "message": "Provider returned error"}}),
        ]),
        stream([
            detail(json!({"type": "reasoning.text", "index": 0, "text": "One "})),
            detail(json!({"type": "reasoning.text", "index": 0, "text": "two."})),
            detail(json!({"type": "reasoning.text", "index": 0, "signature": "SIGNED"})),
            chunk(
                json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "Glob", "arguments": "{\"pattern\": \"*\"}"}}]}),
            ),
            json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5, "cost": 0.75}}),
        ]),
        Reply::error(402, "Insufficient credits"),
    ]);
    model.page("/api/v1/models", json!({"data": [{"id": "anthropic/x", "context_length": 50_000, "pricing": {"prompt": "0.000003", "completion": "0.000015"}}]}));
    let pit = Pit::new().with_env("OPENROUTER_BASE_URL", model.url() + "/api/v1");
    pit.headless(&model, &["--model", "openrouter/anthropic/x", "--effort", "low"])
        .assert_fails(1, &["Insufficient credits"]);
    let sent = model.last().wire;
    assert_eq!(
        sent["messages"][2]["reasoning_details"],
        json!([{"type": "reasoning.text", "index": 0, "text": "One two.", "signature": "SIGNED"}])
    );
    assert_eq!(
        [&sent["model"], &sent["reasoning"]["effort"], &sent["messages"][2]["reasoning"]],
        ["anthropic/x", "low", "One two."]
    );
    pit.tui(&model, &["-c"]).wait_for("$0.75");
    assert_has(
        &pit.run(&["models", "openrouter"]).assert_ok().stdout,
        "openrouter/anthropic/x  50K context · $3 in, $15 out",
    );
}

#[test]
fn waits_balances_and_filters_are_read_as_gemini_and_openrouter_write_them() {
    let limited =
        json!([{"error": {"code": 429, "message": "Quota", "details": [{"retryDelay": "0.04s"}]}}]).to_string();
    let filtered = json!({"choices": [{"delta": {"content": "Half"}, "finish_reason": "content_filter: RECITATION"}]});
    let model = Model::new([
        Reply { status: Some(429), ..Reply::raw(&limited) },
        Reply::error(402, "You requested up to 65536 tokens, but can only afford 3000."),
        stream([filtered]),
    ]);
    custom(&model, "")
        .headless(&model, &[])
        .assert_fails(1, &["Retrying in 0.0 s", "declined to go on (content_filter: RECITATION)"]);
    assert_eq!(model.last().wire["max_tokens"], 3000);
}

#[test]
fn ollama_is_asked_for_its_window_and_never_sent_more() {
    let model = Model::with(|request| match request.texts().concat() {
        said if said.contains("at most") => Reply::text("THE SUMMARY"),
        said if said.contains("THE SUMMARY") => Reply::text("Done."),
        _ => Reply::calls([read("long")]).tokens(1500),
    });
    model.page("/api/ps", json!({"models": []}));
    model.page(
        "/api/ps",
        json!({"models": [{"name": "other", "context_length": 99}, {"name": "small:latest", "context_length": 4096}]}),
    );
    model.page("/api/generate", json!({"done": true}));
    let pit = Pit::new().with_env("OLLAMA_HOST", model.address.to_string());
    pit.write("long", "a line of text\n".repeat(1500));
    let run = pit.ask(&model, &["--model", "ollama/small"], "go");
    assert_has(&run.stderr, "window of only 4.1K tokens");
    assert_eq!(run.stdout, "Done.\n");
    assert_eq!(model.visits(), ["/api/ps", "/api/generate", "/api/ps"]);
    assert!((0..model.count()).all(|n| model.request(n).size < 3 * 4096 + 1000 && !model.request(n).headers.contains_key("authorization")));
    let long = "word ".repeat(5000);
    Run::of(pit.triptych(&model, &["--model", "ollama/small", "-p"]).arg(long), b"")
        .assert_fails(1, &["does not fit", "OLLAMA_CONTEXT_LENGTH"]);
}

#[test]
fn a_local_server_names_its_window_and_an_unknown_model_has_no_cost() {
    for (page, answer) in [
        ("/props", json!({"default_generation_settings": {"n_ctx": 40_000}})),
        ("/v1/models", json!({"data": [{"id": "org/m", "max_model_len": 40_000}]})),
    ] {
        let model = Model::new([Reply::text("Counted."), stream([chunk(json!({"content": "Not counted."}))])]);
        model.page(page, answer);
        let screen = custom(&model, "").tui(&model, &["go"]);
        screen.wait_for("mine/org/m · 50% context · cost unknown · 20.1K tokens · 90% cached");
        screen.submit("again");
        screen.wait_for_end("Not counted.");
        screen.submit("/cost");
        screen.wait_for("these are estimates");
        assert!(["max_tokens", "reasoning_effort"].iter().all(|field| model.last().wire.get(field).is_none()));
    }
}

#[test]
fn a_server_that_is_not_running_is_named_at_once() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let pit = Pit::new().with_env("OLLAMA_HOST", socket.local_addr().unwrap().to_string());
    let run = pit.run(&["--model", "ollama/x", "-p", "go"]);
    run.assert_fails(1, &["Cannot reach ollama", "Start it, or set OLLAMA_HOST"]);
    assert_eq!(run.stderr.matches("Retrying").count(), 1);
}

#[test]
fn a_key_comes_from_its_variable_or_a_command_and_reaches_no_child() {
    let model = Model::new([
        Reply::calls([bash("echo \"[$MY_KEY$OPENAI_API_KEY]\"")]),
        Reply::text("One."),
        Reply::calls([bash("true")]),
        Reply::error(401, "expired"),
    ]);
    let key = |n: usize| model.request(n).headers["authorization"].to_str().unwrap().to_owned();
    let pit = custom(&model, "key_env = 'MY_KEY'\nheaders = { X-Team = 'a' }").with_env("OPENAI_API_KEY", OPENAI_KEY);
    pit.headless(&model, &[]).assert_fails(1, &["No API key for mine", "MY_KEY"]);
    let pit = pit.with_env("MY_KEY", "from-variable\n");
    pit.ask(&model, &["--allowedTools", "Bash"], "go");
    assert_eq!(
        (key(0), texts(&model), &model.last().headers["x-team"]),
        ("Bearer from-variable".into(), vec!["[]".to_owned()], &"a".parse::<axum::http::HeaderValue>().unwrap())
    );

    let pit = custom(&model, "key_command = 'echo >> runs; echo key-$(grep -c ^ runs); echo a note'");
    pit.ask(&model, &[], "go");
    assert_eq!([2, 3, 4].map(key), ["Bearer key-1", "Bearer key-1", "Bearer key-2"]);
    custom(&model, "key_command = 'echo locked >&2; exit 3'")
        .headless(&model, &[])
        .assert_fails(1, &["key command for mine exited with 3: locked"]);

    let pit = Pit::new().with_env("ANTHROPIC_API_KEY", "");
    pit.claude_settings("..", &json!({"apiKeyHelper": "echo helped"}));
    pit.ask(&model, &[], "go");
    assert_eq!(model.last().headers["x-api-key"], "helped");
}

#[test]
fn a_projects_provider_needs_trust_and_a_stored_key_stays_with_its_server() {
    let (own, other) = (Model::new([]), Model::new([]));
    let pit = Pit::new();
    let config = pit.config(format!("model = 'openai'\nproviders.openai.base_url = '{}'", own.url()));
    let stored = include_str!("../fixtures/credentials-v1.toml").replace("https://api.openai.com", &own.url());
    std::fs::write(config.with_file_name("credentials.toml"), stored).unwrap();
    pit.write(
        ".triptych/config.toml",
        format!(
            "[providers.openai]\nbase_url = '{}'\n[providers.x]\nbase_url = '{0}'\nkey_command = 'touch ran'",
            other.url()
        ),
    );
    assert_has(&pit.ask(&own, &[], "go").stderr, "for openai, send requests and your key to");
    assert_eq!((own.last().headers["authorization"].to_str().unwrap(), other.count()), ("Bearer sk-stored-0000", 0));
    pit.ask(&own, &["--trust"], "go");
    assert!(!other.last().headers.contains_key("authorization"));
    assert_eq!(pit.check(&format!("Read({})", config.with_file_name("credentials.toml").display())), "ask");
}

#[test]
fn a_conversation_whose_provider_is_gone_goes_to_no_other_and_a_header_is_never_quoted() {
    let model = Model::new([Reply::text("Private."), Reply::error(401, "bad key wrong-SECRET-777")]);
    let pit = custom(&model, "headers = { Authorization = 'Bearer wrong-SECRET-777' }");
    pit.ask(&model, &[], "private");
    pit.headless(&model, &["-c"]).assert_fails(1, &["bad key [key]"]);
    pit.config("");
    pit.headless(&model, &["-c"]).assert_fails(1, &["There is no provider `mine`"]);
    pit.headless(&model, &["--model", "mien/x"]).assert_fails(2, &["There is no provider `mien`"]);
    assert_eq!(model.count(), 2);
}

#[test]
fn names_lead_to_the_right_provider_or_to_a_clear_error() {
    let model = Model::new([]);
    let pit = pit(&model);
    pit.config("[models.'openai/gpt-6.2-sol']\nalias = 'mine'\noutput = 999");
    for (name, route, id) in [
        ("Opus[1m]", "messages", "claude-opus-5-6"),
        ("anthropic/haiku", "messages", "claude-haiku-5-5"),
        ("OpenAI/gpt-new", "responses", "gpt-new"),
        ("deepseek-v4-pro", "completions", "deepseek-v4-pro"),
        ("anthropic/vendor/behind-a-gateway", "messages", "vendor/behind-a-gateway"),
        ("mine", "responses", "gpt-6.2-sol"),
    ] {
        pit.ask(&model, &["--model", name], "go");
        assert_eq!(
            (model.last().uri.path().rsplit('/').next().unwrap(), &model.last().wire["model"]),
            (route, &id.into())
        );
    }
    assert_eq!(
        (&model.last().wire["max_output_tokens"], &model.last().wire["reasoning"]),
        (&999.into(), &json!({"effort": "medium", "summary": "auto"}))
    );
    pit.run(&["--model", "opnai/x", "-p", "go"]).assert_fails(2, &["no provider `opnai`", "openai, openrouter"]);
    pit.run(&["--model", "ollama", "-p", "go"]).assert_fails(2, &["triptych models ollama"]);
    pit.run(&["--model", "gemini", "-p", "go"]).assert_fails(1, &["GEMINI_API_KEY"]);

    let pit = pit.with_env("ANTHROPIC_API_KEY", "");
    assert_has(&pit.run(&["-p", "go"]).assert_ok().stderr, "so openai/gpt-6.2-sol serves");
    pit.with_env("ANTHROPIC_MODEL", "openai/through-a-gateway").ask(&model, &[], "go");
    assert_eq!(
        (model.last().uri.path(), &model.last().wire["model"]),
        ("/v1/messages", &"openai/through-a-gateway".into())
    );
}

#[test]
fn the_picker_has_the_providers_own_list_and_effort_and_cost_follow() {
    let model = Model::new([Reply::text("One."), Reply::text("Two."), Reply::text("Three.")]);
    model.page("/v1/models", json!({"data": [{"id": "gpt-6.2-sol"}, {"id": "brand-new"}, {"id": "text-embedding-4"}]}));
    let pit = pit(&model);
    let listed = pit.run(&["models", "openai"]).assert_ok().stdout;
    assert_eq!(listed, "  openai/gpt-6.2-sol  922K context · $2 in, $10 out\n  openai/brand-new\n");
    let screen = pit.tui(&model, &["go"]);
    screen.wait_for_end("One.");
    screen.submit("/model");
    screen.wait_for("openai/brand-new");
    screen.submit("openai/gpt-6.2");
    screen.wait_for("default · openai/gpt-6.2-sol");
    screen.submit("/effort");
    screen.wait_for("the model's own");
    screen.submit("xhigh");
    screen.wait_for("gpt-6.2-sol xhigh");
    screen.submit("again");
    screen.wait_for_end("Two.");
    assert_eq!(model.last().wire["reasoning"]["effort"], "xhigh");
    screen.submit("/cost");
    [
        "40.2K tokens · $0.0204",
        "claude-opus-5-6  1 request · $0.0136",
        "openai/gpt-6.2-sol  1 request · $0.0068",
        "Read from cache, 90%",
    ]
    .iter()
    .for_each(|text| screen.wait_for(text));
    screen.send("\x1b");
    screen.wait_until_gone("Read from cache");
    screen.submit("/model gemini");
    screen.wait_for("No API key for gemini");
    assert_has(&screen.text(), "default · openai/gpt-6.2-sol");
}
