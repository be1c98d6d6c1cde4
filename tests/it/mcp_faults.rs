//! MCP servers that misbehave.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::mcp::{ALLOW, call};
use crate::support::{Act, Model, Pit, Server, assert_has, says, tool};

fn script(text: &str) -> Value {
    json!({"command": "bash", "args": ["-c", text]})
}

#[test]
fn m1_stray_output_is_logged_and_skipped() {
    let server = Server::with([tool("t")], |method, _, line| {
        if method == "tools/call" {
            line.write("working\x1b[2J\n{\"level\":\"info\"}\n\n[1]\nno line break {x} ");
        }
        Act::Usual
    });
    let (pit, model) =
        (Pit::serving(server.entry_after(r"printf 'Starting up \xff\n'")), Model::calling([call("mcp__s__t")]));
    let pty = pit.tui(&model, &[ALLOW[0], ALLOW[1], "go"]);
    pty.wait_for_end("FINISHED");
    assert_eq!(model.last().results()[0].text, "t {}");
    assert_eq!(server.heard("initialize").len(), 1);
    pty.submit("/mcp s");
    ["[stdout] Starting up", "[stdout] working", "[stdout] {\"level\"", "mcp__s__t  Does t."]
        .into_iter()
        .for_each(|line| pty.wait_for(line));
}

#[test]
fn m2_a_flood_on_stderr_blocks_nothing_and_its_end_explains_a_failure() {
    let server =
        Server::with(
            [tool("t"), tool("die")],
            |_, request, _| if request["params"]["name"] == "die" { Act::Exit } else { Act::Usual },
        );
    let noisy = "while read -r line <&3; do yes NOISE | head -c 1000000 >&2; echo \"$line\"; done; seq 9 >&2; echo 'out of cheese' >&2";
    let pit = Pit::serving(script(&format!("{} {noisy}; exit 7", server.connect())));
    let model = Model::calling([call("mcp__s__t"), call("mcp__s__t"), call("mcp__s__die")]);
    let run = pit.headless(&model, &ALLOW).assert_ok();
    assert_eq!(model.last().results()[1].text, "t {}");
    assert_eq!(run.notices(), "triptych: MCP server s: it exited with code 7.\n  6\n  7\n  8\n  9\n  out of cheese\n");
}

#[test]
fn m3_a_stuck_server_costs_a_short_labelled_wait() {
    let stuck = Server::with([], |method, _, _| if method == "tools/list" { Act::Ignore } else { Act::Usual });
    let (pit, model) = (Pit::new(), Model::calling([call("mcp__s__t")]));
    pit.servers(json!({"stuck": stuck.entry(), "s": Server::new([tool("t")]).entry()}));
    let pty = pit.tui(&model, &ALLOW);
    pty.submit("go");
    pty.wait_for("Waiting for the MCP server stuck");
    pty.wait_for_end("FINISHED");
    pty.wait_for("The MCP server stuck is still starting");
    assert_eq!(model.request(0).tools().last().unwrap(), "mcp__s__t");
    assert_has(&model.request(0).texts()[0], "- stuck: it is still starting.");
    assert_eq!(model.last().results()[0].text, "t {}");
}

#[test]
fn the_search_waits_for_a_late_server() {
    let server = Server::new([tool("t")]);
    let pit = Pit::serving(server.entry_after("until [ -e go ]; do sleep 0.02; done"));
    let model = Model::calling([
        ("ToolSearch", json!({"query": "select:mcp__s__t"})),
        ("ToolCall", json!({"name": "mcp__s__t"})),
    ]);
    let pty = pit.tui(&model, &[ALLOW[0], ALLOW[1], "go"]);
    pty.wait_for("● ToolSearch");
    pty.wait_for("Waiting for the MCP server s");
    pit.write("go", "");
    pty.wait_for_end("FINISHED");
    assert_eq!(model.last().later_tools(), ["ToolSearch", "ToolCall"]);
    assert_has(&model.last().results()[0].text, "Does t.");
    assert_eq!(model.last().results()[1].text, "t {}");
}

#[test]
fn m7_a_server_that_dies_in_a_call_is_restarted_a_few_times_and_nothing_is_replayed() {
    let server =
        Server::with(
            [tool("t"), tool("die")],
            |_, request, _| if request["params"]["name"] == "die" { Act::Exit } else { Act::Usual },
        );
    let calls = ["mcp__s__die", "mcp__s__t"].into_iter().chain(["mcp__s__die"; 6]).chain(["mcp__s__t"]);
    // The same failing call would be stopped before the server is given up.
    let calls = calls
        .zip(0..)
        .map(|(name, n)| if name.ends_with("die") { (name, json!({"text": n.to_string()})) } else { call(name) });
    let (pit, model) = (Pit::serving(server.entry()), Model::calling(calls));
    let pty = pit.tui(&model, &[ALLOW[0], ALLOW[1], "go"]);
    pty.wait_for_end("FINISHED");
    let results = model.last().results();
    assert_has(&results[0].text, "failed during the call: it exited with code 3. The call may have run in part");
    assert_eq!(results[1].text, "t {}");
    assert_has(&results[8].text, "is down after 3 restarts");
    assert_eq!((server.heard("tools/call").len(), server.heard("initialize").len()), (6, 5));

    pty.submit("/mcp");
    pty.wait_for("failed: it exited with code 3");
    pty.press("\r", "r reconnect");
    pty.press("r", "connected: 2 tools (MCP 2024-11-05)");
}

#[test]
fn m8_no_server_outlives_the_program() {
    let server = Server::new([tool("t")]);
    let stubborn =
        format!("trap '' TERM HUP; echo $$ > server.pid; {} cat <&3; while :; do sleep 1; done", server.connect());
    for way in ["quit", "terminate", "hang up", "kill"] {
        let (pit, model) = (Pit::serving(script("echo $$ > launcher.pid; bash server.sh; :")), Model::new([]));
        pit.write("server.sh", &stubborn);
        let mut pty = pit.tui(&model, &["go"]);
        pty.wait_for_end("FINISHED");
        match way {
            "quit" => pty.send("\x04"),
            "terminate" => pty.signal(Signal::TERM),
            "hang up" => pty.hang_up(),
            _ => pty.signal(Signal::KILL),
        }
        pit.assert_gone("launcher.pid");
        pit.assert_gone("server.pid");
    }
}

#[test]
fn servers_that_cannot_start_say_why_and_cost_only_themselves() {
    let refusing = Server::with([], |_, _, _| Act::Refuse(-32000, "licence expired"));
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let pit = Pit::new().with_env("TOKEN", "very-secret-token").with_env("MCP_TIMEOUT", "4000");
    pit.servers(json!({
        "missing": {"command": "no-such-program"},
        "glued": {"command": "npx -y thing"},
        "crash": script("echo 'no DATABASE_URL' >&2; exit 2"),
        "mute": script("sleep 600"),
        "endless": script("tr '\\0' x < /dev/zero"),
        "refusing": refusing.entry(),
        "away": {"url": format!("http://{closed}/mcp?key=${{TOKEN}}")},
        "s": Server::new([tool("t")]).entry(),
    }));
    let model = Model::calling([call("mcp__s__t"), call("mcp__crash__t")]);
    let stderr = pit.headless(&model, &ALLOW).assert_ok().stderr;
    for why in [
        "missing: there is no program `no-such-program`",
        "glued: there is no program `npx -y thing`; put its arguments in `args`",
        "crash: it exited with code 2.\n  no DATABASE_URL",
        "mute: it did not answer in 4 s",
        "endless: it sent a message over the limit of 32 MiB",
        "refusing: it refused to start: licence expired",
        "away: it cannot be reached: Connection refused",
    ] {
        assert_has(&stderr, why);
    }
    assert!(!(stderr + &model.last().body.to_string()).contains("very-secret"));
    assert_eq!(model.last().results()[0].text, "t {}");
    assert_has(&model.last().results()[1].text, "The MCP server crash: it exited with code 2");
}

#[test]
fn older_servers_that_ignore_the_probe_or_exit_on_it_work() {
    for exits in [false, true] {
        let server = Server::with([tool("t")], move |method, _, _| match method {
            "server/discover" if exits => Act::Exit,
            "server/discover" => Act::Ignore,
            _ => Act::Usual,
        });
        let model = Model::calling([call("mcp__s__t")]);
        Pit::serving(server.entry()).headless(&model, &ALLOW).assert_ok();
        assert_eq!((&*model.request(0).later_tools()[2], &*model.last().results()[0].text), ("mcp__s__t", "t {}"));
    }
}

#[test]
fn a_malformed_answer_fails_its_call_alone() {
    let mut calls = 0;
    let server = Server::with([tool("t")], move |method, request, line| {
        calls += usize::from(method == "tools/call");
        match (method, calls) {
            ("tools/call", 1) => {
                line.write(&format!("{{\"jsonrpc\":\"2.0\",\"id\":{},\"error\":\"oops\"}}\n", request["id"]))
            }
            ("tools/call", _) => return says("fine"),
            _ => return Act::Usual,
        }
        Act::Ignore
    });
    let results = Pit::serving(server.entry()).results(&ALLOW, [call("mcp__s__t"), call("mcp__s__t")]);
    assert!(results[0].is_error && results[1].text == "fine", "{results:?}");
}

#[test]
fn json_that_only_python_or_javascript_reads_is_mended() {
    let server = Server::with([tool("t")], |method, request, line| {
        if method != "tools/call" {
            return Act::Usual;
        }
        let result = r#"{"content": [{"type": "text", "text": "NaN \ud83d\ude00 \\ud83d \ud83d."}], "structuredContent": {"a": NaN, "b": -Infinity}}"#;
        line.write(&format!("{{\"jsonrpc\": \"2.0\", \"id\": {}, \"result\": {result}}}\n", request["id"]));
        Act::Ignore
    });
    let results = Pit::serving(server.entry()).results(&ALLOW, [call("mcp__s__t")]);
    assert_eq!(results[0].text, "NaN 😀 \\ud83d \u{fffd}.\n{\"a\":null,\"b\":null}");
}
