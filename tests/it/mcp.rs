//! MCP servers' tools, results, resources and prompts, against a scripted server.

use base64::Engine;
use serde_json::{Value, json};

use crate::support::{Act, Call, Model, Pit, Reply, Server, assert_has, eventually, says, tool};

pub fn call(name: &'static str) -> Call {
    (name, json!({}))
}

fn through(name: &str, input: Value) -> Call {
    ("ToolCall", json!({"name": name, "input": input}))
}

fn search(query: &str) -> Call {
    ("ToolSearch", json!({"query": query}))
}

pub const ALLOW: [&str; 2] = ["--allowedTools", "mcp__s"];

#[test]
fn a_tool_takes_the_same_path_as_any_other() {
    let mut harmless = tool("look");
    harmless["annotations"] = json!({"readOnlyHint": true});
    let server = Server::new([harmless, tool("drop.all"), tool("add")]);
    let pit = Pit::serving(server.entry());
    let hook = json!([{"matcher": "mcp__s__.*", "hooks": [{"type": "command", "command": "cat >> ../hook.json"}]}]);
    let permissions = json!({"allow": ["mcp__s__add"], "deny": ["mcp__s__drop.all"]});
    pit.claude_settings("..", &json!({"permissions": permissions, "hooks": {"PostToolUse": hook}}));
    let model = Model::calling([call("mcp__s__look"), call("mcp__s__drop_all"), ("mcp__s__add", json!({"a": 1}))]);
    pit.headless(&model, &[]).assert_ok();

    assert_eq!(model.request(0).later_tools(), ["ToolSearch", "ToolCall", "mcp__s__look", "mcp__s__add"]);
    assert_eq!(model.request(0).texts(), ["go"]);
    let results = model.last().results();
    assert_has(&results[0].text, "--allowedTools 'mcp__s__look'");
    assert_has(&results[1].text, "deny rule mcp__s__drop.all");
    assert_eq!(results[2].text, r#"add {"a":1}"#);
    assert_eq!(server.heard("tools/call").len(), 1);
    assert_has(&pit.text("../hook.json"), r#""tool_name":"mcp__s__add","tool_input":{"a":1}"#);
    assert_has(&pit.results(&["--permission-mode", "plan"], [call("mcp__s__add")])[0].text, "plan mode");
}

#[test]
fn many_tools_go_behind_the_search_and_rules_still_see_the_real_one() {
    let wordy = |n| json!({"name": format!("manage_the_widget_number_{n}_of_the_factory"), "description": format!("Handles gadget{n}. {}", "More. ".repeat(100)), "inputSchema": {"type": "object", "properties": {"id": {"type": "string"}}}});
    let size = |pit: &Pit| {
        let model = Model::new([]);
        pit.headless(&model, &[]).assert_ok();
        model.request(0).size
    };
    let server = Server::with((0..200).map(wordy), |method, _, _| match method {
        "initialize" => {
            let mut greeting = Server::greeting(json!({"tools": {}, "resources": {}}));
            greeting["instructions"] = format!("{}Always oil first.", "Be careful. ".repeat(300)).into();
            Act::Answer(greeting)
        }
        _ => Act::Usual,
    });
    let pit = Pit::serving(server.entry());
    assert!(size(&pit) - size(&Pit::new()) <= 8000);
    let spread = Pit::new();
    spread.servers((0..20).map(|n| (format!("server{n}"), Server::new((0..10).map(wordy)).entry())).collect());
    assert!(size(&spread) - size(&Pit::new()) <= 8000);

    let name = |n| format!("mcp__s__manage_the_widget_number_{n}_of_the_factory");
    let replies = [
        search("gadget177"),
        search(&format!("select:{},{}", name(3), name(9))),
        through(&name(177), json!({"id": "x"})),
        through(&name(9), json!({})),
        ("mcp__s__manage_the_widget_number_4_of_the_factory", json!({})),
        through("Bash", json!({"command": "deploy"})),
        ("ToolCall", json!({"name": name(1), "id": "lost"})),
    ];
    let model = Model::new(replies.map(|call| Reply::calls([call]).thinking("Hm.")));
    pit.headless(&model, &["--allowedTools", "mcp__s", "--disallowedTools", &name(9)]).assert_ok();
    let results = model.last().results();
    let found: Value = serde_json::from_str(results[0].text.lines().next().unwrap()).unwrap();
    assert_eq!((&found["name"], &found["input_schema"]), (&name(177).into(), &wordy(177)["inputSchema"]));
    assert_has(&results[0].text, "Always oil first.");
    assert_has(&results[1].text, &format!("There is no tool {} to load", name(9)));
    assert_has(&results[1].text, "gadget3.");
    assert_eq!(results[2].text, r#"manage_the_widget_number_177_of_the_factory {"id":"x"}"#);
    assert_has(&results[3].text, "deny rule");
    assert!(!results[4].is_error);
    assert_has(&results[5].text, "`deploy` needs consent");
    assert_has(&results[6].text, "ToolCall needs");
    assert_eq!(model.last().body["tools"], model.request(0).body["tools"]);
    assert_eq!(model.last().blocks("thinking").len(), 7);
    assert_eq!(model.last().blocks("tool_use")[2]["name"], "ToolCall");
}

#[test]
fn m4_long_names_with_dots_become_distinct_and_reach_the_server_unchanged() {
    let originals = ['a', 'b'].map(|last| format!("{}{last}", "tool.name.".repeat(9).split_at(89).0));
    let server = Server::new(originals.iter().map(|name| tool(name)).chain([tool("x.y"), tool("x_y")]));
    let pit = Pit::serving(server.entry());
    let run = |args: &[&str]| {
        let model = Model::with(|request| match request.results().len() {
            0 => Reply::calls(request.later_tools()[2..].iter().map(|name| (&*name.clone().leak(), json!({})))),
            _ => Reply::text("Done."),
        });
        pit.headless(&model, args).assert_ok();
        (model.last().later_tools().split_off(2), model.last().results())
    };
    let (names, results) = run(&ALLOW);
    assert!(names.iter().all(|name| name.len() <= 64), "{names:?}");
    let called: Vec<_> = results.iter().map(|result| result.text.trim_end_matches(" {}")).collect();
    assert_eq!(called, [&originals[0], &originals[1], "x.y", "x_y"]);
    // A rule has the whole name, as in Claude Code.
    let (again, results) = run(&["--allowedTools", &format!("mcp__s__{}", originals[1].replace('.', "_"))]);
    assert_eq!(again, names);
    assert_eq!(results.iter().map(|result| result.is_error).collect::<Vec<_>>(), [true, false, true, true]);
}

#[test]
fn m5_schemas_that_a_provider_refuses_are_mended() {
    let choice =
        json!({"anyOf": [{"properties": {"id": {}}, "required": ["id"]}, {"properties": {"filter[name]": {}}}]});
    let tools = [json!({"name": "find", "inputSchema": choice}), json!({"name": "bare"}), json!({"title": "nameless"})];
    let pit = Pit::serving(Server::new(tools).entry());
    let model = Model::calling([("mcp__s__find", json!({"filter_name_": "x"})), call("mcp__s__bare")]);
    assert_has(&pit.headless(&model, &ALLOW).assert_ok().stderr, "1 of its tools had no name");
    let results = model.last().results();
    assert_eq!([&results[0].text, &results[1].text], [r#"find {"filter[name]":"x"}"#, "bare {}"]);
}

#[test]
fn a_tool_that_the_provider_refuses_all_the_same_goes_behind_the_search() {
    let pit = Pit::serving(Server::new([tool("odd")]).entry());
    let refusal = Reply::error(400, "tools.8.custom.input_schema: JSON schema is invalid");
    let model = Model::new([refusal, Reply::calls([through("mcp__s__odd", json!({}))])]);
    pit.headless(&model, &ALLOW).assert_ok();
    assert_eq!(model.request(1).later_tools(), ["ToolSearch", "ToolCall"]);
    assert_has(&model.request(1).texts().concat(), "named mcp__s__…: odd");
    assert_eq!(model.last().results()[0].text, "odd {}");
}

#[test]
fn m6_pages_are_followed_and_a_repeated_cursor_ends_them() {
    for last_cursor in [Value::Null, "b".into()] {
        let server = Server::with([], move |method, request, _| match (method, request["params"]["cursor"].as_str()) {
            ("tools/list", None) => Act::Answer(json!({"tools": [tool("one")], "nextCursor": ""})),
            ("tools/list", Some("")) => Act::Answer(json!({"tools": [tool("two")], "nextCursor": "b"})),
            ("tools/list", _) => Act::Answer(json!({"tools": [tool("two"), tool("three")], "nextCursor": last_cursor})),
            _ => Act::Usual,
        });
        let results =
            Pit::serving(server.entry()).results(&ALLOW, ["mcp__s__one", "mcp__s__two", "mcp__s__three"].map(call));
        assert!(results.iter().all(|result| !result.is_error), "{results:?}");
        assert_eq!(server.heard("tools/list").len(), 3);
    }
}

#[test]
fn a_changed_list_is_announced_in_both_eras_and_the_prefix_stays() {
    for is_current in [false, true] {
        let (mut grown, mut subscription) = (false, json!({}));
        let server = Server::with([], move |method, request, line| match method {
            "server/discover" if is_current => Act::Answer(json!({
                "resultType": "complete", "supportedVersions": ["2026-07-28"], "ttlMs": 0, "cacheScope": "private",
                "capabilities": {"tools": {"listChanged": true}},
            })),
            "subscriptions/listen" => {
                subscription = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": request["id"]}});
                let taken = json!({"_meta": subscription["_meta"], "notifications": {"toolsListChanged": true}});
                line.notify("notifications/subscriptions/acknowledged", taken);
                Act::Ignore
            }
            "tools/list" => Act::Answer(json!({"tools": [tool(if grown { "late" } else { "grow" })]})),
            "tools/call" if !std::mem::replace(&mut grown, true) => {
                line.notify("notifications/tools/list_changed", subscription.clone());
                Act::Usual
            }
            _ => Act::Usual,
        });
        let calls = [call("mcp__s__grow"), search("late"), through("mcp__s__late", json!({})), call("mcp__s__grow")];
        let model = Model::new(calls.map(|call| Reply::calls([call]).thinking("Hm.")));
        Pit::serving(server.entry()).headless(&model, &ALLOW).assert_ok();
        assert_eq!(model.last().body["tools"], model.request(0).body["tools"]);
        assert_has(&model.last().texts().concat(), "named mcp__s__…: late");
        let results = model.last().results();
        assert_eq!(results[2].text, "late {}");
        assert_has(&results[3].text, "There is no tool named mcp__s__grow");
        assert_eq!(server.heard("initialize").is_empty(), is_current);
    }
}

#[test]
fn every_kind_of_result_reaches_the_model() {
    let encode = |bytes: &[u8]| base64::engine::general_purpose::STANDARD.encode(bytes);
    let png = |side| {
        let mut bytes = std::io::Cursor::new(Vec::new());
        image::RgbImage::new(side, 3).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
        json!({"type": "image", "mimeType": "image/jpeg", "data": encode(bytes.get_ref())})
    };
    let text = |text: &str| json!({"type": "text", "text": text});
    let results = [
        json!({"content": [png(3), png(4), {"type": "image", "mimeType": "image/svg+xml", "data": encode(b"<svg/>")}]}),
        json!({"content": [text("Sunny.")], "structuredContent": {"degrees": 21}}),
        json!({"content": [text("{\"a\": 1, \"b\": 2}")], "structuredContent": {"a": 1, "b": 2}}),
        json!({"content": [text("Broken."), png(3)], "isError": true}),
        json!({"content": [
            {"type": "resource_link", "uri": "doc://a", "name": "A"},
            {"type": "resource", "resource": {"uri": "doc://b", "text": "Bee."}},
            {"type": "audio", "mimeType": "audio/wav", "data": encode(b"RIFF")},
            {"type": "hologram", "shape": "cube"},
        ]}),
        json!({"content": []}),
        json!({"content": [text(&"long line\n".repeat(100_000))]}),
    ];
    let mut answers = results.into_iter().map(Act::Answer).chain([Act::Refuse(-32602, "bad size")]);
    let server = Server::with(
        [tool("t")],
        move |method, _, _| if method == "tools/call" { answers.next().unwrap() } else { Act::Usual },
    );
    let (pit, model) = (Pit::serving(server.entry()), Model::calling([(); 8].map(|()| call("mcp__s__t"))));
    pit.headless(&model, &ALLOW).assert_ok();
    let results = model.last().results();
    let pictures = &model.last().blocks("tool_result")[0]["content"];
    assert_eq!([1, 2].map(|at| &pictures[at]["source"]["media_type"]), ["image/png"; 2]);
    let saved = results[0].text.split("is saved as ").nth(1).unwrap().trim_end_matches(".]");
    assert_eq!(pit.text(saved), "<svg/>");
    assert_eq!([&results[1].text, &results[2].text], ["Sunny.\n{\"degrees\":21}", "{\"a\": 1, \"b\": 2}"]);
    assert!(results[3].is_error && results[3].image.is_none() && results[3].text.starts_with("Broken.\n[Data"));
    ["doc://a · A", "[Resource doc://b]\nBee.", "(audio/wav, 4 B)", "cube"]
        .into_iter()
        .for_each(|part| assert_has(&results[4].text, part));
    assert_eq!(results[5].text, "(no output)");
    assert!(results[6].text.len() < 31_000 && results[6].text.contains("use Read or Grep"));
    assert!(results[7].is_error && results[7].text.contains("bad size (error -32602)"));
}

fn librarian() -> Server {
    Server::with([], |method, request, _| match method {
        "initialize" => Act::Answer(Server::greeting(json!({"resources": {}, "prompts": {}}))),
        "resources/list" => Act::Answer(json!({"resources": [{"uri": "doc://a", "name": "A"}]})),
        "resources/read" => Act::Answer(json!({"contents": [{"uri": request["params"]["uri"], "text": "Once upon."}]})),
        "prompts/list" => {
            let arguments = json!([{"name": "file", "required": true}, {"name": "focus"}]);
            Act::Answer(
                json!({"prompts": [{"name": "review", "description": "Reviews a file", "arguments": arguments}]}),
            )
        }
        "prompts/get" => {
            let text = format!("Review {}", request["params"]["arguments"]);
            Act::Answer(json!({"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}))
        }
        _ => Act::Usual,
    })
}

#[test]
fn resources_are_listed_freely_and_read_under_the_servers_rules() {
    let pit = Pit::serving(librarian().entry());
    let calls = || [call("ListMcpResourcesTool"), ("ReadMcpResourceTool", json!({"server": "s", "uri": "doc://a"}))];
    let results = pit.results(&[], calls());
    assert_eq!(results[0].text, "Server s:\ndoc://a · A");
    assert_has(&results[1].text, "needs consent");
    assert_has(&pit.results(&ALLOW, calls())[1].text, "Once upon.");
    let results = pit.results(&["--allowedTools", "ReadMcpResourceTool", "--disallowedTools", "mcp__s__*"], calls());
    assert_eq!(results[0].text, "There are no resources.");
    assert_has(&results[1].text, "deny rule mcp__s__*");
}

#[test]
fn prompts_are_slash_commands() {
    let (pit, model) = (Pit::serving(librarian().entry()), Model::new([]));
    let send = |line: &str| crate::support::Run::of(&mut pit.triptych(&model, &["-p", line]), b"");
    for (typed, arguments) in [
        ("a.rs what's #1 here", r#"{"file":"a.rs","focus":"what's #1 here"}"#),
        ("focus=speed 'my file.rs'", r#"{"focus":"speed","file":"my file.rs"}"#),
    ] {
        send(&format!("/mcp__s__review {typed}")).assert_ok();
        assert_eq!(model.last().texts().last().unwrap(), &format!("Review {arguments}"));
    }
    send("/mcp__s__review").assert_fails(1, &["Use /mcp__s__review <file> [focus]: file is missing"]);
    send("/mcp__s__other").assert_fails(1, &["There is no /mcp__s__other"]);

    let pty = pit.tui(&model, &[]);
    pty.submit("/mcp");
    pty.wait_for("1 prompt");
    pty.send("\x1b");
    pty.wait_until_gone("1 prompt");
    pty.paste("/revi");
    pty.wait_for("<file> [focus] Reviews a file");
    pty.send("\r");
    pty.wait_until_gone("Reviews a file");
    pty.submit("b.rs");
    pty.wait_for_end("FINISHED");
    assert_eq!(model.last().texts(), ["/mcp__s__review b.rs", r#"Review {"file":"b.rs"}"#]);
}

#[test]
fn progress_shows_and_an_interrupt_or_a_time_limit_cancels() {
    let server = Server::with([tool("slow")], |method, request, line| {
        if method != "tools/call" {
            return Act::Usual;
        }
        let token = &request["params"]["_meta"]["progressToken"];
        line.notify(
            "notifications/progress",
            json!({"progressToken": token, "progress": 2, "total": 5, "message": "sanding"}),
        );
        Act::Ignore
    });
    let (pit, model) = (Pit::serving(server.entry()), Model::calling([call("mcp__s__slow")]));
    let pty = pit.tui(&model, &[ALLOW[0], ALLOW[1], "go"]);
    pty.wait_for("2 of 5: sanding");
    pty.press("\x1b", "interrupted");
    assert!(eventually(|| server.heard("notifications/cancelled").len() == 1));

    let mut entry = server.entry();
    entry["timeout"] = 1000.into();
    let model = Model::calling([call("mcp__s__slow")]);
    let pit = Pit::serving(entry);
    let pty = pit.tui(&model, &[ALLOW[0], ALLOW[1], "go"]);
    pty.wait_for_end("FINISHED");
    assert_eq!(
        model.last().results()[0].text,
        "The MCP server s: it gave no answer in 1 s, so the request was cancelled"
    );
    assert!(eventually(|| server.heard("notifications/cancelled").len() == 2));
}

#[test]
fn a_servers_question_is_the_persons_to_answer() {
    let server = Server::with([tool("book")], |method, _, line| {
        if method != "tools/call" {
            return Act::Usual;
        }
        let properties = json!({"class": {"type": "string", "enum": ["first", "second"], "default": "second"}, "seats": {"type": "integer", "minimum": 1}});
        let schema = json!({"type": "object", "properties": properties, "required": ["seats"]});
        says(
            &line.ask("elicitation/create", json!({"message": "Which tickets?", "requestedSchema": schema}))["result"]
                .to_string(),
        )
    });
    let pit = Pit::serving(server.entry());
    assert_eq!(pit.results(&ALLOW, [call("mcp__s__book")])[0].text, r#"{"action":"cancel"}"#);

    let model = Model::calling([call("mcp__s__book"), call("mcp__s__book")]);
    let pty = pit.tui(&model, &[ALLOW[0], ALLOW[1], "go"]);
    let answer = |about, key| {
        pty.wait_for(about);
        pty.wait_until_armed("y send");
        pty.send(key);
    };
    answer("class: second  one of first, second", "y");
    answer("seats needs a value", "2");
    pty.wait_for("seats: field 2 of 2");
    pty.press("\x1b[Z", "class: field 1 of 2");
    pty.press("\t", "> 2");
    pty.send("\r");
    answer("seats: 2", "y");
    model.request(1);
    pty.wait_for("✓ mcp__s__book");
    answer("Which tickets?", "n");
    pty.wait_for_end("FINISHED");
    let results = model.last().results();
    assert_eq!(results[0].text, r#"{"action":"accept","content":{"class":"second","seats":2}}"#);
    assert_eq!(results[1].text, r#"{"action":"decline"}"#);
}
