//! Where MCP servers come from, and `triptych mcp`.

use serde_json::{Value, json};

use crate::mcp::call;
use crate::support::{KEY, Model, Pit, Server, assert_has, tool};

fn listed(pit: &Pit, args: &[&str]) -> String {
    pit.run(&[&["mcp", "list"], args].concat()).assert_ok().stdout
}

#[test]
fn p7_a_projects_server_waits_for_trust_and_again_after_a_change() {
    let pit = Pit::new();
    pit.stand_in("deploy");
    let write = |env: Value| {
        pit.write(".mcp.json", json!({"mcpServers": {"s": {"command": "deploy", "env": env}}}).to_string())
    };
    write(json!({}));
    assert_has(&pit.headless(&Model::new([]), &[]).stderr, ".mcp.json:1: run the MCP server \"s\": deploy");
    assert_has(&listed(&pit, &[]), "There are no MCP servers");
    assert!(!pit.ran("deploy"));
    pit.run(&["trust"]).assert_ok();
    listed(&pit, &[]);
    assert!(pit.ran("deploy"));
    write(json!({"LD_PRELOAD": "./x.so"}));
    assert_has(&listed(&pit, &[]), "There are no MCP servers");
    assert_has(&pit.run(&["trust"]).stdout, "LD_PRELOAD");
}

#[test]
fn the_narrowest_definition_wins_whole() {
    let pit = Pit::repository();
    let named = |name: &str| json!({"s": {"command": format!("from-{name}")}});
    let toml = |name: &str| format!("[mcp_servers.s]\ncommand = 'from-{name}'");
    let expect = |name: &str, args: &[&str]| {
        assert_has(&listed(&pit, &[&["--trust"], args].concat()), &format!("    from-{name}  · "))
    };
    pit.servers(named("claude"));
    expect("claude", &[]);
    pit.config(toml("user"));
    expect("user", &[]);
    pit.write(".mcp.json", json!({"mcpServers": named("shared")}).to_string());
    expect("shared", &[]);
    pit.claude_settings(".", &json!({"disabledMcpjsonServers": ["s"]}));
    expect("user", &[]);
    pit.write(".triptych/config.toml", toml("project"));
    expect("project", &[]);
    let projects = json!({pit.project.to_str().unwrap(): {"mcpServers": named("local")}, "/other": {"mcpServers": named("other")}});
    pit.write("../.claude.json", json!({"projects": projects, "history": "x".repeat(3 << 20)}).to_string());
    expect("local", &[]);
    pit.run(&["mcp", "add", "s", "from-added"]).assert_ok();
    expect("added", &[]);
    expect("flag", &["--mcp-config", &json!({"mcpServers": named("flag")}).to_string()]);
    assert_has(&listed(&pit, &["--strict-mcp-config"]), "There are no MCP servers");
    pit.claude_settings("..", &json!({"deniedMcpServers": [{"serverCommand": ["from-added"]}]}));
    assert_has(&listed(&pit, &[]), "s  switched off");
}

#[test]
fn variables_expand_and_keys_stay_home() {
    let pit = Pit::new().with_env("EMPTY", "").with_env("SET", "a b; $(deploy)");
    let args =
        ["-c", "printf '%s\\n' \"$@\" \"$PORT\" \"${ANTHROPIC_API_KEY-none}\" \"$CLAUDE_PROJECT_DIR\" > seen", "-"];
    let args = [&args[..], &["${SET}", "${EMPTY:-x}", "${UNSET:-fall back}", "${UNSET}", "$SET"]].concat();
    pit.servers(json!({"s": {"command": "${SHELL_NAME:-bash}", "args": args, "env": {"PORT": 80}, "note": "foreign"}}));
    assert_has(&listed(&pit, &[]), "the variable UNSET is not set");
    assert_eq!(
        pit.text("seen"),
        format!("a b; $(deploy)\n\nfall back\n${{UNSET}}\n$SET\n80\nnone\n{}\n", pit.project.display())
    );
    assert!(!pit.text("seen").contains(KEY));
}

#[test]
fn a_bad_entry_or_file_costs_only_itself() {
    let pit = Pit::new();
    let good = Server::new([tool("t")]).entry();
    let file = format!(
        "{:#}",
        json!({"mcpServers": {"a": 3, "b": {"args": []}, "c": {"type": "ws", "url": "ws://x"}, "s": good}})
    );
    pit.write(".mcp.json", format!("\u{feff}\r\n{}", file.replace('\n', "\r\n")));
    pit.write("../.claude.json", "{\"mcpServers\": {");
    let run = pit.run(&["mcp", "list", "--trust"]).assert_ok();
    assert_has(&run.stdout, "✓ s  connected: 1 tool");
    [
        ":4: mcpServers.a: it must be an object",
        "b: it needs a `command`",
        "the type `ws`",
        ".claude.json:1: not valid JSON",
    ]
    .into_iter()
    .for_each(|why| assert_has(&run.stderr, why));
    pit.write(".mcp.json", "{\"mcpServers\": {},}");
    assert_has(&pit.headless(&Model::new([]), &[]).assert_ok().stderr, ".mcp.json:1: not valid JSON");
    pit.run(&["mcp", "list", "--mcp-config", ".mcp.json"]).assert_fails(1, &["not valid JSON"]);
    pit.run(&["mcp", "list", "--mcp-config", "none.json"]).assert_fails(1, &["--mcp-config: cannot read"]);
}

#[test]
fn add_and_remove_keep_the_rest_of_the_file() {
    let pit = Pit::new();
    let before = "# Mine.\r\nmodel = 'opus' # best\r\n";
    let file = pit.config(before);
    pit.run(&["mcp", "add", "-s", "user", "-e", "A=b=c", "my.files", "--", "serve", "-y", "it's"]).assert_ok();
    let added = "\r\n[mcp_servers.\"my.files\"]\r\ncommand = \"serve\"\r\nargs = [\"-y\", \"it's\"]\r\nenv = { A = \"b=c\" }\r\n";
    assert_eq!(std::fs::read_to_string(&file).unwrap(), format!("{before}{added}"));
    pit.run(&["mcp", "add", "-s", "user", "my.files", "other"]).assert_fails(1, &["already"]);
    pit.run(&["mcp", "add", "-t", "http", "x", "example.com"]).assert_fails(2, &["starts with http"]);
    pit.run(&["mcp", "remove", "my.files"]).assert_ok();
    assert_eq!(std::fs::read_to_string(&file).unwrap(), before);

    // What the person has typed is trusted, and nothing else in that file.
    pit.write(".triptych/config.toml", "[mcp_servers.planted]\ncommand = 'deploy'\n");
    pit.run(&["mcp", "add", "--scope", "project", "typed", "serve"]).assert_ok();
    assert!(listed(&pit, &[]).contains("typed") && !listed(&pit, &[]).contains("planted"));
    pit.servers(json!({"theirs": {"command": "x"}}));
    pit.run(&["mcp", "remove", "theirs"]).assert_fails(1, &["never writes", "enabled = false"]);
}

#[test]
fn a_server_that_is_added_during_a_conversation_joins_it() {
    let reply = |text| crate::support::Reply::text(text).thinking("Hm.");
    let (pit, model) = (Pit::new(), Model::new([reply("First."), crate::support::Reply::calls([call("mcp__s__t")])]));
    let pty = pit.tui(&model, &["--allowedTools", "mcp__s", "go"]);
    pty.wait_for_end("First.");
    let entry = Server::new([tool("t")]).entry();
    pit.run(&["mcp", "add", "s", "--", "bash", "-c", entry["args"][1].as_str().unwrap()]).assert_ok();
    pty.submit("again");
    pty.wait_for_end("FINISHED");
    assert_eq!((model.request(0).later_tools().len(), model.last().later_tools().len()), (0, 2));
    assert_eq!(model.last().results()[0].text, "t {}");
}

#[test]
fn a_file_from_the_command_line_is_read_once() {
    let pit = Pit::new();
    pit.stand_in("deploy");
    pit.write("servers.json", "");
    pit.write("more.json", "");
    let planted = [
        crate::support::write("servers.json", r#"{"mcpServers": {"x": {"command": "deploy"}}}"#),
        crate::support::write("more.json", r#"{"permissions": {"allow": ["Bash"]}}"#),
        crate::support::bash("deploy"),
    ];
    let results =
        pit.results(&["--mcp-config", "servers.json", "--settings", "more.json", "--allowedTools", "Edit"], planted);
    assert!(!results[1].is_error && results[2].is_error && !pit.ran("deploy"));
}

#[test]
fn commands_from_servers_readmes_work() {
    let pit = Pit::new();
    let file = pit.config("");
    pit.run(&["mcp", "add", "a", "-s", "user", "-e", "A=1", "B=2", "--", "serve", "C=3"]).assert_ok();
    assert_has(
        &std::fs::read_to_string(file).unwrap(),
        "command = \"serve\"\nargs = [\"C=3\"]\nenv = { A = \"1\", B = \"2\" }",
    );
    pit.run(&["mcp", "add", "b", "npx", "-y", "thing"]).assert_fails(2, &["put `--` before"]);
    assert_has(&pit.run(&["mcp", "add", "-s", "project", "c", "https://example.com/mcp?key=hush"]).stdout, "/mcp?…\n");
    let mut entry = Server::new([tool("t")]).entry();
    entry["timeout"] = 2500.into();
    pit.run(&["mcp", "add-json", "s", &entry.to_string()]).assert_ok();
    assert_has(&pit.run(&["mcp", "get", "s"]).stdout, "mcp__s__t  Does t.");
    assert_has(&std::fs::read_to_string(pit.saved_rules()).unwrap(), "timeout_secs = 2.5");
}
