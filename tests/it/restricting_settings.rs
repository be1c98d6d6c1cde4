//! Settings that restrict where requests go, which models run and what tools do are applied, or stop the start.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::subagents::{agent, scripts};
use crate::support::{Model, Pit, Reply, assert_has, bash};

fn create_pit(settings: Value) -> Pit {
    let pit = Pit::new();
    pit.claude_settings("..", &settings);
    pit
}

fn add_openai(pit: Pit, model: &Model) -> Pit {
    pit.with_env("OPENAI_API_KEY", "sk-scripted").with_env("OPENAI_BASE_URL", model.url())
}

#[test]
fn a_cloud_variable_keeps_requests_from_every_other_provider() {
    let model = Model::new([]);
    for variable in ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"] {
        let pit = add_openai(Pit::new(), &model).with_env(variable, "1").with_env("ANTHROPIC_API_KEY", "");
        pit.headless(&model, &[]).assert_fails(1, &[variable, "--model PROVIDER/MODEL"]);
    }
    for directory in ["..", "."] {
        let pit = Pit::new();
        pit.claude_settings(directory, &json!({"env": {"CLAUDE_CODE_USE_VERTEX": true}}));
        pit.headless(&model, &[]).assert_fails(1, &["settings.json:3", "Vertex"]);
        pit.headless(&model, &["--model", "sonnet"]).assert_fails(2, &["Vertex"]);
        assert_has(&pit.run(&["doctor"]).stdout, "Vertex");
        pit.run(&["sessions"]).assert_ok();
    }
    let pit = create_pit(json!({"model": "sonnet"})).with_env("CLAUDE_CODE_USE_BEDROCK", "true");
    pit.claude_settings(".", &json!({"env": {"CLAUDE_CODE_USE_BEDROCK": "0"}}));
    pit.headless(&model, &[]).assert_fails(1, &["Bedrock"]);
    assert_eq!((model.count(), model.visits().len()), (0, 0));
    pit.headless(&model, &["--trust"]).assert_ok();
}

#[test]
fn an_explicit_provider_is_used_despite_a_cloud_variable_also_on_resume() {
    let model = Model::new([]);
    let pit = add_openai(Pit::new(), &model);
    pit.headless(&model, &[]).assert_ok();
    let pit = pit.with_env("CLAUDE_CODE_USE_BEDROCK", "1");
    pit.config("model = 'openai'");
    assert_has(&pit.headless(&model, &["--continue"]).assert_ok().stderr, "continues with openai/");
    assert!(model.last().uri.path().ends_with("responses"));
    pit.headless(&model, &["--model", "anthropic/sonnet"]).assert_ok();
    assert!(model.last().uri.path().ends_with("messages"));
}

#[test]
fn a_proxy_in_the_settings_carries_model_fetch_and_mcp_requests() {
    for name in ["HTTP_PROXY", "all_proxy"] {
        let origin = Model::new([]);
        let proxy = Model::calling([("WebFetch", json!({"url": origin.url() + "/page"}))]);
        let pit = create_pit(json!({"env": {name: proxy.url()}}));
        pit.servers(json!({"s": {"type": "http", "url": origin.url() + "/mcp"}}));
        pit.headless(&origin, &["--allowedTools", "WebFetch(domain:127.0.0.1)"]).assert_ok();
        assert_eq!((origin.count(), origin.visits().len(), proxy.count()), (0, 0, 2));
        for path in ["/page", "/mcp"] {
            assert!(proxy.visits().contains(&path.into()), "{path}");
        }
    }
}

#[test]
fn proxy_settings_win_over_the_environment_and_a_projects_need_trust() {
    let (origin, proxy) = (Model::new([]), Model::new([]));
    let pit = create_pit(json!({"env": {"no_proxy": "a.example 127.0.0.1"}})).with_env("HTTP_PROXY", proxy.url());
    pit.headless(&origin, &[]).assert_ok();
    let pit = Pit::new();
    pit.claude_settings(".", &json!({"env": {"HTTP_PROXY": proxy.url()}}));
    pit.headless(&origin, &[]).assert_ok();
    assert_eq!((origin.count(), proxy.count()), (2, 0));
    pit.headless(&origin, &["--trust"]).assert_ok();
    assert_eq!((origin.count(), proxy.count()), (2, 1));

    let run = create_pit(json!({"env": {"HTTPS_PROXY": "htp://me:hunter2@proxy"}})).headless(&origin, &[]);
    run.assert_fails(1, &["settings.json:3: env.HTTPS_PROXY", "http://HOST:PORT"]);
    assert!(!run.stderr.contains("hunter2"));
}

#[test]
fn https_uses_the_proxy_and_certificates_of_the_settings() {
    let model = Model::new([]);
    let (proxy, root) = crate::network::secure(&model, true);
    for (proxy_name, certificate_name, path) in [
        ("HTTPS_PROXY", "SSL_CERT_FILE", "certificates/root.pem"),
        ("HTTP_PROXY", "NODE_EXTRA_CA_CERTS", "certificates/root.pem"),
    ] {
        let pit = Pit::new().with_env("ANTHROPIC_BASE_URL", "https://model.invalid");
        pit.write("certificates/root.pem", &root);
        pit.claude_settings("..", &json!({"env": {proxy_name: proxy.to_string(), certificate_name: pit.path(path)}}));
        assert_eq!(pit.headless(&model, &[]).assert_ok().stdout, "FINISHED\n");
        let pit = pit.with_env("CLAUDE_CODE_CLIENT_CERT", path);
        pit.headless(&model, &[]).assert_fails(1, &["CLAUDE_CODE_CLIENT_KEY"]);
    }
}

#[test]
fn available_models_binds_flags_variables_settings_and_the_default() {
    let model = Model::new([]);
    let pit = create_pit(json!({"availableModels": ["sonnet", "claude-haiku-4"]}));
    for name in ["fable", "anthropic/claude-opus-5-5", "haiku", "openai"] {
        pit.headless(&model, &["--model", name]).assert_fails(2, &["availableModels", "settings.json:2", "sonnet"]);
    }
    let config = pit.config("model = 'opus'");
    pit.headless(&model, &[]).assert_fails(1, &["config.toml:1", "availableModels"]);
    std::fs::remove_file(config).unwrap();
    assert_eq!(model.count(), 0);
    for name in ["claude-haiku-4-5-20251001", "us.anthropic.claude-sonnet-4-5-v1:0"] {
        pit.headless(&model, &["--model", name]).assert_ok();
    }
    pit.headless(&model, &[]).assert_ok();
    assert_has(model.last().body["model"].as_str().unwrap(), "sonnet");

    pit.claude_settings(".", &json!({"availableModels": "fable"}));
    let pit = pit.with_env("ANTHROPIC_MODEL", "fable");
    pit.headless(&model, &[]).assert_fails(1, &["ANTHROPIC_MODEL", "availableModels"]);
    pit.headless(&model, &["--trust"]).assert_ok();

    let pit = create_pit(json!({"deniedModels": ["fable"], "allowedProviders": ["customEndpoint"]}));
    pit.headless(&model, &["--model", "fable"]).assert_fails(2, &["deniedModels"]);
    add_openai(pit, &model).headless(&model, &["--model", "openai"]).assert_fails(2, &["allowedProviders"]);
}

#[test]
fn available_models_binds_resume_subagents_and_skills() {
    let pit = Pit::new();
    pit.ask(&Model::new([]), &["--model", "fable"], "earlier words");
    pit.claude_settings("..", &json!({"availableModels": ["sonnet"], "maxEffortLevel": "low"}));
    pit.write("../.claude/agents/helper.md", "---\ndescription: h\nmodel: opus\neffort: max\n---\nHelp.");
    pit.write("../.claude/commands/deep.md", "---\nmodel: fable\n---\nThink hard.");
    let cheap = ("Agent", json!({"description": "d", "prompt": "two", "model": "haiku"}));
    let model = scripts([("go", vec![Reply::calls([agent("helper", "one"), cheap])])]);
    assert_has(&pit.ask(&model, &["--continue"], "more words").stderr, "continues with claude-sonnet");
    assert_has(&pit.ask(&model, &[], "go").stderr, "helper.md runs on claude-sonnet");
    pit.ask(&model, &[], "/deep");
    assert_eq!(model.count(), 6);
    for request in model.all() {
        assert_has(request.body["model"].as_str().unwrap(), "sonnet");
        assert_eq!(request.wire["output_config"]["effort"], "low");
    }
}

#[test]
fn available_models_binds_the_model_command_and_editors() {
    let pit = create_pit(json!({"availableModels": ["sonnet"]}));
    let model = Model::new([]);
    let pty = pit.tui(&model, &[]);
    pty.submit("/model fable");
    pty.wait_for("not in availableModels");
    pty.submit("go");
    assert_has(model.request(0).body["model"].as_str().unwrap(), "sonnet");

    let pit = pit.with_env("ANTHROPIC_MODEL", "fable");
    let mut editor = pit.triptych(&model, &["acp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut replies = BufReader::new(editor.stdout.take().unwrap()).lines();
    let mut reply = String::new();
    let session = json!({"cwd": pit.project, "mcpServers": []});
    for (method, params) in [("initialize", json!({"protocolVersion": 1})), ("session/new", session)] {
        let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        writeln!(editor.stdin.as_mut().unwrap(), "{request}").unwrap();
        reply = replies.next().unwrap().unwrap();
    }
    assert_has(&reply, "not in availableModels");
    editor.wait().unwrap();
}

#[test]
fn a_misspelt_or_misplaced_restriction_is_applied() {
    let texts = [
        r#"{"deny": ["Bash(deploy *)"]}"#,
        r#"{"permission": {"denny": ["Bash(deploy *)"]}}"#,
        r#"{"permissions": {"deny ": ["Bash(deploy *)"]}, "permissions": {"deny": []}}"#,
        r#"{"permissions.deny": ["Bash(deploy *)"]}"#,
        r#"{"disallowedTools": ["Bash(deploy *)"]}"#,
        r#"{"permissions": {"bash": "deny"}}"#,
        r#"{"hooks": {"pre_tool_use": [{"matcher": "Bsh", "hooks": {"command": "exit 2", "timeout": "60"}}]}}"#,
        r#"{"PreToolUse": [{"matcher": ["Edit", "Bash"], "hooks": [{"command": "exit 1", "on_failure": "Block"}]}]}"#,
        r#"{"hooks": {"PreToolUse": [{"matcher": "Bash(deploy *)", "hooks": [], "hooks": [{"command": "exit 2"}]}]}}"#,
    ];
    for text in texts {
        let pit = Pit::new();
        pit.stand_in("deploy");
        pit.write("../.claude/settings.json", text);
        assert!(pit.allowed([bash("deploy now")])[0].is_error && !pit.ran("deploy"), "{text}");
    }
}

#[test]
fn a_restriction_that_cannot_be_interpreted_stops_the_start() {
    let cases = [
        (json!({"permissions": {"forbidden": ["Bash(rm *)"]}}), ":3: permissions.forbidden: rules belong"),
        (json!({"permissions": {"bash": {"rm *": "deny"}}}), ":3: permissions.bash: rules belong"),
        (json!({"settings": {"permissions": {"deny": ["Bash"]}}}), ":2: settings: move the rules"),
        (json!({"permissions": {"defaultMode": "plna"}}), ":3: permissions.defaultMode: `plna` is not a mode"),
        (
            json!({"permissions": {"denyInsteadOfPrompting": "always"}}),
            ":3: permissions.denyInsteadOfPrompting: use true",
        ),
        (json!({"availableModels": {"sonnet": true}}), ":2: availableModels: it must be a list"),
        (json!({"deniedMcpServers": [{"name": "s"}]}), ":3: deniedMcpServers: an entry has"),
        (json!({"env": ["HTTPS_PROXY=x"]}), ":2: env: it must be an object"),
        (json!({"HTTPS_PROXY": "x"}), ":2: HTTPS_PROXY: a variable belongs inside"),
        (json!({"hooks": {"PreToolUse": [{"cmd": "guard"}]}}), ":4: hooks.PreToolUse: it has no command"),
        (json!({"hooks": {"BeforeTool": []}}), ":3: hooks.BeforeTool: the event"),
        (json!({"hooks": [{"event": "PreToolUse"}]}), ":2: hooks: it must be an object"),
        (json!({"sandbox": {"enabled": true, "failIfUnavailable": true}}), ":2: sandbox: it requires"),
    ];
    let model = Model::new([]);
    for (settings, message) in cases {
        create_pit(settings).headless(&model, &[]).assert_fails(1, &[&format!("settings.json{message}")]);
    }
    let harmless = json!({"_deny": ["Bash"], "autoMode": {"deny": ["Bash"]}, "permissions": {"allowed": ["Bash"]}});
    assert_eq!(create_pit(harmless).check("Bash(ls)"), "allow");
}

#[test]
fn switches_and_lists_of_the_wrong_type_still_restrict() {
    let pit = create_pit(json!({
        "disableBypassPermissionsMode": true,
        "disableAutoMode": "disable",
        "permissions": {"blockReadsOutsideWorkingDirectories": "true", "defaultMode": "auto"},
        "ignorePatterns": "notes",
        "sandbox": {"enabled": true, "filesystem": {"denyWrite": ["db"]}},
        "skillOverrides": {"ship": "user-invocable-only"},
        "deniedMcpServers": "s",
    }));
    let calls = ["Read(../a)", "Read(notes)", "Edit(db/a)", "Edit(a)"];
    assert_eq!(calls.map(|call| pit.check(call)), ["deny", "deny", "deny", "ask"]);
    pit.headless(&Model::new([]), &["--dangerously-skip-permissions"]).assert_fails(2, &["disableBypass"]);
    pit.stand_in("server");
    pit.servers(json!({"s": {"command": "server"}}));
    pit.write(".claude/skills/ship/SKILL.md", "---\ndescription: Ships\n---\nSHIPPED");
    assert!(pit.results(&[], [("Skill", json!({"skill": "ship"}))])[0].is_error);
    assert!(!pit.ran("server"));
}
