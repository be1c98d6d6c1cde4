//! The MCP makers' own servers and conformance suite. `.ci/run` installs them in the folder that `MCP_TOOLS` names.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::mcp::{ALLOW, call};
use crate::support::{Call, Model, Pit, Reply, Run, assert_has, eventually};

pub fn installed() -> PathBuf {
    std::env::var_os("MCP_TOOLS").expect("MCP_TOOLS is set by .ci/run").into()
}

fn pit() -> Pit {
    let dir = installed().display().to_string();
    Pit::new().with_env("PATH", format!("{dir}/bin:{dir}/node_modules/.bin:/usr/bin:/bin")).with_env("MCP_TOOLS", dir)
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The entry for a server on stdio, and for the same over HTTP.
fn both_ways(pit: &Pit, program: &str, args: &[&str], for_http: fn(u16) -> String) -> ([Value; 2], Running) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = pit.command(program, None);
    command.args(args).arg(for_http(port)).env("PORT", port.to_string()).stdout(Stdio::null()).stderr(Stdio::null());
    let running = Running(command.spawn().unwrap());
    assert!(eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok()));
    ([json!({"command": program, "args": args}), json!({"url": format!("http://127.0.0.1:{port}/mcp")})], running)
}

fn read_resource(uri: &str) -> Call {
    ("ReadMcpResourceTool", json!({"server": "s", "uri": uri}))
}

#[test]
#[ignore = "needs Node and the filesystem server"]
fn the_filesystem_server_of_the_example() {
    // npx finds the installed package in a folder above the project, and so needs no registry.
    let pit = pit().with_env("npm_config_offline", "true");
    std::os::unix::fs::symlink(installed().join("node_modules"), pit.home.join("node_modules")).unwrap();
    pit.config(include_str!("../../config.example.toml"));
    let (inside, outside) = (pit.write("a.txt", "Alpha."), pit.write("../b.txt", "Beta."));
    let calls = [
        ("mcp__filesystem__read_text_file", json!({"path": inside})),
        ("mcp__filesystem__write_file", json!({"path": pit.path("c.txt"), "content": "Gamma."})),
        ("mcp__filesystem__read_text_file", json!({"path": outside})),
    ];
    let results = pit.results(&["--allowedTools", "mcp__filesystem"], calls);
    assert_eq!((&*results[0].text, &*pit.text("c.txt")), ("Alpha.", "Gamma."));
    assert!(results[2].is_error && results[2].text.contains("Access denied"));
}

#[test]
#[ignore = "needs Node and the everything server"]
fn the_everything_server_over_stdio_and_http() {
    let pit = pit();
    let (entries, _running) = both_ways(&pit, "mcp-server-everything", &[], |_| "streamableHttp".into());
    for entry in entries {
        pit.servers(json!({"s": entry}));
        let calls = [
            ("mcp__s__get-sum", json!({"a": 2, "b": 40})),
            call("mcp__s__get-tiny-image"),
            ("mcp__s__get-structured-content", json!({"location": "Chicago"})),
            ("mcp__s__trigger-long-running-operation", json!({"duration": 0.3, "steps": 3})),
            ("mcp__s__get-sum", json!({"a": "two"})),
            call("ListMcpResourcesTool"),
            read_resource("demo://resource/dynamic/text/1"),
            call("mcp__s__trigger-elicitation-request"),
            call("mcp__s__get-env"),
        ];
        let results = pit.results(&ALLOW, calls);
        assert_has(&results[0].text, "42");
        assert_eq!(results[1].image.as_ref().unwrap()["media_type"], "image/png");
        assert_eq!(results[2].text.matches("temperature").count(), 1);
        assert_has(&results[3].text, "completed");
        assert!(results[4].is_error);
        assert_has(&results[5].text, "demo://resource/dynamic/text/{resourceId}");
        assert_has(&results[6].text, "Resource 1");
        assert_has(&results[7].text, "cancel");
        assert_eq!(results[8].text.contains("ANTHROPIC_API_KEY"), entry["url"].is_string());
        let model = Model::new([]);
        Run::of(&mut pit.triptych(&model, &["-p", "/mcp__s__args-prompt 'New York'"]), b"").assert_ok();
        assert_has(model.last().texts().last().unwrap(), "weather in New York");
    }
}

#[test]
#[ignore = "needs the Python SDK"]
fn a_server_on_the_python_sdk_over_stdio_and_http() {
    let (pit, python) = (pit(), installed().join("python/bin/python"));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/python_server.py");
    let (entries, _running) = both_ways(&pit, python.to_str().unwrap(), &[script], |port| port.to_string());
    for entry in entries {
        pit.servers(json!({"s": entry}));
        assert_has(&pit.run(&["mcp", "list"]).stdout, "3 tools, 1 prompt (MCP 2026-07-28)");
        let count = || ("mcp__s__count", json!({"up_to": 3}));
        let calls = [
            ("mcp__s__mirror", json!({"point": {"x": 1, "y": 2}})),
            count(),
            read_resource("note://cats"),
            call("mcp__s__crash"),
            count(),
        ];
        let model = Model::calling(calls);
        Run::of(&mut pit.triptych(&model, &[ALLOW[0], ALLOW[1], "-p", "/mcp__s__greet Ada and Bob"]), b"").assert_ok();
        assert_has(model.request(0).texts().last().unwrap(), "Say hello to Ada and Bob.");
        let results = model.last().results();
        assert_eq!(serde_json::from_str::<Value>(&results[0].text).unwrap(), json!({"x": 2, "y": 1}));
        assert_eq!(results[1].text, "counted to 3");
        assert_has(&results[2].text, "A note on cats.");
        assert_has(&results[3].text, "failed during the call");
        assert_has(&results[4].text, if entry["url"].is_string() { "cannot be reached" } else { "counted to 3" });
    }
}

/// The suite runs this same test as its client, with a scenario's name in the environment and an address as argument.
#[test]
#[ignore = "needs Node 22, the conformance suite and curl"]
fn conformance() {
    if let Ok(scenario) = std::env::var("MCP_CONFORMANCE_SCENARIO") {
        return play(&scenario, &std::env::args().next_back().unwrap());
    }
    let client = format!(
        "{} --exact mcp_official::conformance --ignored --nocapture",
        std::env::current_exe().unwrap().display()
    );
    let run = |choice: [&str; 2]| {
        let run = Run::of(
            pit()
                .command("conformance", None)
                .args(["client", "--timeout", "120000", "--command", &client])
                .args(choice),
            b"",
        );
        println!("{}", run.stdout);
        assert_eq!(run.code, Some(0), "{choice:?}:\n{}", run.stderr);
    };
    ["2026-07-28", "2025-11-25"].into_iter().for_each(|revision| run(["--requirements", revision]));
    // Neither revision scores these.
    let more = [
        "json-schema-2020-12-preservation",
        "auth/client-credentials-basic",
        "auth/client-credentials-jwt",
        "auth/enterprise-managed-authorization",
        "auth/2025-03-26-oauth-metadata-backcompat",
        "auth/2025-03-26-oauth-endpoint-fallback",
    ];
    more.into_iter().for_each(|scenario| run(["--scenario", scenario]));
}

/// Uses the binary as a person would: a model calls every tool, and the person logs in when told to.
fn play(scenario: &str, url: &str) {
    let context: Value =
        serde_json::from_str(&std::env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or_default()).unwrap_or_default();
    let pit = pit().with_env("BROWSER", "curl --silent --location");
    let key_file = context["private_key_pem"].as_str().map(|key| pit.write("../key.pem", key));
    let oauth = json!({
        "client_id": context["client_id"],
        "client_secret": context["client_secret"],
        "private_key_file": key_file,
        "client_metadata_url": "https://conformance-test.local/client-metadata.json",
        "identity_provider.issuer": context["idp_issuer"],
        "identity_provider.token_endpoint": context["idp_token_endpoint"],
        "identity_provider.client_id": context["idp_client_id"],
        "identity_provider.id_token": context["idp_id_token"],
        "grant": scenario.contains("client-credentials").then_some("client_credentials"),
    });
    let oauth = oauth.as_object().unwrap().iter().filter(|(_, value)| !value.is_null());
    let oauth: String = oauth.map(|(key, value)| format!("oauth.{key} = {value}\n")).collect();
    pit.config(format!("[mcp_servers.s]\nurl = '{url}'\nalways_load = true\n{oauth}"));

    let prompt = if scenario == "http-standard-headers" { "/mcp__s__test_prompt" } else { "go" };
    for _ in 0..3 {
        let finished = Arc::new(Mutex::new(false));
        let (context, done) = (context.clone(), finished.clone());
        let model = Model::with(move |request| {
            let calls = next_calls(
                &request.tools(),
                &request.results().iter().map(|result| &*result.text).collect::<Vec<_>>(),
                &context,
            );
            *done.lock().unwrap() = calls.is_empty();
            if calls.is_empty() { Reply::text("FINISHED") } else { Reply::calls(calls) }
        });
        if scenario.contains("elicitation") || scenario.contains("request-state") {
            let pty = pit.tui(&model, &[ALLOW[0], ALLOW[1], prompt]);
            while eventually(|| *finished.lock().unwrap() || pty.text().contains("y send"))
                && !*finished.lock().unwrap()
            {
                pty.wait_until_armed("y send");
                pty.send("y");
                pty.wait_until_gone("y send");
            }
            return;
        }
        let stderr = Run::of(&mut pit.triptych(&model, &[ALLOW[0], ALLOW[1], "-p", prompt]), b"").assert_ok().stderr;
        eprintln!("{stderr}");
        if !stderr.contains("needs a login") {
            return;
        }
        let login = pit.run(&["mcp", "login", "s"]);
        eprintln!("{login:?}");
        if login.code != Some(0) {
            return;
        }
    }
}

fn next_calls(tools: &[String], results: &[&str], context: &Value) -> Vec<Call> {
    let through = |name: &str, input: &Value| ("ToolCall", json!({"name": format!("mcp__s__{name}"), "input": input}));
    let own: Vec<_> = tools.iter().filter_map(|tool| tool.strip_prefix("mcp__s__")).collect();
    let echo = own.iter().find(|tool| tool.contains("schema_echo"));
    let resource = results.last().and_then(|list| list.strip_prefix("Server s:\n")?.split(' ').next());
    match (results, context["toolCalls"].as_array()) {
        ([], Some(calls)) => {
            calls.iter().map(|call| through(call["name"].as_str().unwrap(), &call["arguments"])).collect()
        }
        ([], _) if echo.is_some() => vec![("ToolSearch", json!({"query": "select:json_schema_2020_12_tool"}))],
        ([found], _) if let Some(echo) = echo => {
            vec![through(echo, &json!({"schema": serde_json::from_str::<Value>(found).unwrap()["input_schema"]}))]
        }
        ([], _) => {
            let input = |name| if name == "add_numbers" { json!({"a": 2, "b": 3}) } else { json!({}) };
            own.iter().map(|name| through(name, &input(*name))).chain([call("ListMcpResourcesTool")]).collect()
        }
        _ => resource.map(read_resource).into_iter().collect(),
    }
}
