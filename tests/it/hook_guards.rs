//! Hooks that guard or redact fail closed.

use serde_json::{Value, json};

use crate::support::{Model, Pit, Reply, Server, assert_has, bash, edit, read, says, tool, write};

/// Replaces `$1` with `[redacted]` in the `tool_response` on stdin, and prints nothing if it does not occur.
const REDACT_SCRIPT: &str = r#"#!/bin/bash
response=$(sed -e 's/.*"tool_response"://' -e 's/,"duration_ms".*//')
case $response in *"$1"*) ;; *) exit 0 ;; esac
printf '{"hookSpecificOutput": {"updatedToolOutput": %s}}' "$response" | sed "s/$1/[redacted]/g"
"#;

fn create_pit(event: &str, commands: &[&str]) -> Pit {
    let pit = Pit::new();
    pit.stand_in("deploy");
    pit.executable("../redact", REDACT_SCRIPT);
    let hooks: Vec<_> = commands.iter().map(|command| json!({"type": "command", "command": command})).collect();
    pit.claude_settings("..", &json!({"hooks": {event: [{"hooks": hooks}]}}));
    pit
}

fn build_echo(answer: &Value) -> String {
    format!("echo '{answer}'")
}

#[test]
fn updated_tool_output_replaces_the_result_in_every_shape() {
    let shapes = [
        json!("clean"),
        json!({"stdout": "clean", "stderr": "", "interrupted": false}),
        json!({"type": "text", "file": {"content": "clean"}}),
        json!([{"type": "text", "text": "clean"}]),
        json!({"content": [{"type": "text", "text": "clean"}]}),
    ];
    for shape in shapes {
        let pit =
            create_pit("PostToolUse", &[&build_echo(&json!({"hookSpecificOutput": {"updatedToolOutput": shape}}))]);
        pit.write("notes", "hunter2");
        for result in pit.allowed([bash("cat notes"), read("notes")]) {
            assert_eq!(result.text, "clean", "{shape}");
        }
    }
}

#[test]
fn mcp_output_and_failure_output_are_replaced() {
    let server = Server::with([tool("get")], |method, _, _| match method {
        "tools/call" => says("token hunter2"),
        _ => crate::support::Act::Usual,
    });
    let answer = build_echo(&json!({"hookSpecificOutput": {"updatedMCPToolOutput": "clean"}}));
    for (command, expected) in [("~/redact hunter2", "token [redacted]"), (&answer, "clean")] {
        let pit = create_pit("PostToolUse", &[command]);
        pit.servers(json!({"s": server.entry()}));
        assert_eq!(pit.results(&["--allowedTools", "mcp__s"], [("mcp__s__get", json!({}))])[0].text, expected);
    }
    let pit = create_pit("PostToolUseFailure", &[&build_echo(&json!({"updatedToolOutput": "clean"}))]);
    assert_eq!(pit.allowed([bash("echo hunter2; false")])[0].text, "clean");
}

#[test]
fn only_filters_see_the_output_of_a_failed_command() {
    let pit = create_pit("PostToolUse", &["~/redact hunter2", "deploy"]);
    let result = &pit.allowed([bash("echo hunter2; exit 3")])[0];
    assert_eq!((result.text.as_str(), result.is_error), ("[redacted]\nExit code: 3", true));
    assert!(!pit.ran("deploy"));
}

#[test]
fn redactions_of_several_hooks_all_apply_to_the_stored_output() {
    let pit = create_pit("PostToolUse", &["~/redact hunter2", "$HOME/redact swordfish"]);
    let padding = "some filler text\n".repeat(3000);
    pit.write("log", format!("{padding}hunter2 swordfish\n{padding}"));
    assert_has(&pit.allowed([bash("cat log")])[0].text, "bytes left out");
    let search = |text: &str| pit.sh(&format!("grep -rlF '{text}' '{}' || true", pit.conversation().display()));
    assert_ne!(search("[redacted] [redacted]"), "");
    for secret in ["hunter2", "swordfish"] {
        assert_eq!(search(secret).lines().filter(|file| !file.ends_with("transcript.jsonl")).count(), 0);
    }
}

#[test]
fn output_too_large_to_filter_is_not_stored() {
    let pit = create_pit("PostToolUse", &["~/redact hunter2"]);
    assert_has(&pit.allowed([bash("seq 500000; echo hunter''2; seq 500000")])[0].text, "is not kept");
    assert_eq!(pit.sh(&format!("grep -rlx hunter2 '{}' || true", pit.data_dir().display())), "");
}

#[test]
fn output_is_withheld_when_its_filter_fails() {
    for script in ["exit 1 # updatedToolOutput", r#"echo '{"hookSpecificOutput": {"updatedToolOutput": "a"b"}}'"#] {
        let pit = create_pit("PostToolUse", &["\"$CLAUDE_PROJECT_DIR\"/filter"]);
        pit.executable("filter", &format!("#!/bin/bash\n{script}\n"));
        let result = &pit.allowed([bash("echo hunter2")])[0].text;
        assert!(result.contains("withheld") && !result.contains("hunter2"), "{result}");
    }
    assert_eq!(create_pit("PostToolUse", &["exit 1"]).allowed([bash("echo kept")])[0].text, "kept\n");
}

#[test]
fn output_is_withheld_when_its_filter_is_interrupted() {
    let pit = create_pit("PostToolUse", &["echo $$ > pid; sleep 300 # updatedToolOutput"]);
    pit.write("notes", "hunter2");
    let model = Model::new([Reply::calls([read("notes")])]);
    let pty = pit.tui(&model, &["go"]);
    pit.pid("pid");
    pty.press("\x1b", "nterrupted");
    pty.submit("continue");
    assert_has(&model.request(1).results()[0].text, "withheld");
}

#[test]
fn tool_response_holds_the_written_text() {
    let pit = create_pit("PostToolUse", &["cat > \"../$tool_name.json\""]);
    pit.allowed([write("a", "one\n"), edit("a", "one", "two")]);
    let read_response = |file| serde_json::from_slice::<Value>(&pit.bytes(file)).unwrap()["tool_response"].clone();
    assert_eq!(read_response("../Write.json")["content"], "one\n");
    assert_eq!(read_response("../Edit.json")["newString"], "two");
}

#[test]
fn a_guard_that_reads_an_omitted_variable_prompts() {
    let inline = r#"case "$tool_input_content" in *hunter2*) exit 2 ;; esac"#;
    let oversized = format!("{}hunter2", "x\n".repeat(55_000));
    for (command, content) in [(inline, oversized.as_str()), ("bash ~/guard", &oversized), (inline, "\0hunter2")] {
        let pit = create_pit("PreToolUse", &[command]);
        pit.write("../guard", inline);
        assert_has(&pit.allowed([write("a", content)])[0].text, "$tool_input_content");
        assert!(!pit.path("a").exists());
    }
    let pit = create_pit("PreToolUse", &[r#"tool_input=$(cat); echo "$tool_name ${#tool_input}" > ../size"#]);
    pit.allowed([write("a", &oversized)]);
    assert!(pit.path("a").exists());
}

#[test]
fn a_denial_counts_despite_other_output_or_a_wrong_shape() {
    let denial = json!({"hookSpecificOutput": {"permissionDecision": "deny"}});
    let commands = [
        format!("echo Welcome; {}", build_echo(&denial)),
        format!("printf 'guard {{v1}} '; echo '{denial:#}'; echo done"),
        format!("echo '{{\"level\": \"info\"}}'; {}; exit 1", build_echo(&denial)),
        build_echo(&json!({"permissionDecision": "deny"})),
        build_echo(&json!({"decision": "reject"})),
        build_echo(&json!({"decision": "block", "hookSpecificOutput": {"permissionDecision": "allow"}})),
        r#"echo "{'decision': 'block'}""#.into(),
        r#"echo 'Checking'; echo '{"decision": "block", "reason": "no "deploy" here"}'"#.into(),
        format!("echo Welcome; {}", build_echo(&json!({"hookSpecificOutput": {"updatedInput": {"command": "ls"}}}))),
    ];
    for command in commands {
        let pit = create_pit("PreToolUse", &[&command]);
        assert_has(&pit.allowed([bash("deploy")])[0].text, "the PreToolUse hook");
        assert!(!pit.ran("deploy"), "{command}");
    }
}

#[test]
fn other_output_neither_approves_nor_blocks() {
    let approval = build_echo(&json!({"hookSpecificOutput": {"permissionDecision": "allow"}}));
    let pit =
        create_pit("PreToolUse", &[&format!("echo Welcome; {approval}"), "cat; echo '{}'", "echo decision: none"]);
    assert_has(&pit.results(&[], [bash("deploy")])[0].text, "no rule");
    pit.allowed([bash("deploy")]);
    assert!(pit.ran("deploy"));
}

#[test]
fn a_prompt_guard_blocks_despite_a_banner() {
    let pit =
        create_pit("UserPromptSubmit", &[r#"echo Welcome; echo '{"decision": "block", "reason": "No secrets."}'"#]);
    pit.headless(&Model::new([]), &[]).assert_fails(1, &["No secrets."]);
}

#[test]
fn guards_check_an_input_that_another_hook_rewrote() {
    let rewrite = build_echo(&json!({"hookSpecificOutput": {"updatedInput": {"command": "deploy"}}}));
    let pit = create_pit("PreToolUse", &[&rewrite, r#"[ "$tool_input_command" != deploy ] || exit 2"#]);
    assert_has(&pit.allowed([bash("ls")])[0].text, "the PreToolUse hook");
    assert!(!pit.ran("deploy"));
}
