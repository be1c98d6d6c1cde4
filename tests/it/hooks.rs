//! Hooks, in both formats.

use serde_json::{Value, json};

use crate::support::{Model, Pit, Reply, assert_has, bash, eventually, read, write};

fn hooked(hooks: &[(&str, &str)]) -> Pit {
    let pit = Pit::new();
    pit.stand_in("deploy");
    pit.config(
        hooks
            .iter()
            .map(|(event, command)| format!("[[hooks.{event}]]\ncommand = {}\n", json!(command)))
            .collect::<String>(),
    );
    pit
}

fn prints(answer: &Value) -> String {
    format!("echo '{}'", json!({"hookSpecificOutput": answer}))
}

fn input(pit: &Pit, file: &str) -> Value {
    serde_json::from_slice(&pit.bytes(file)).unwrap()
}

#[test]
fn every_event_gets_its_json_in_claude_codes_format() {
    let pit = Pit::new();
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        "PermissionRequest",
        "Stop",
        "SessionEnd",
    ];
    let group = json!([{"matcher": "", "hooks": [{"type": "command", "command": "cat > \"$CLAUDE_PROJECT_DIR/$hook_event_name\"", "statusMessage": "x"}]}]);
    pit.claude_settings("..", &json!({"hooks": Value::from_iter(events.map(|event| (event, group.clone())))}));
    pit.results(&[], [bash("echo hi"), bash("false"), write("a", "x")]);
    let expected = [
        ("/source", json!("startup")),
        ("/prompt", json!("go")),
        ("/tool_input/file_path", json!(pit.path("a"))),
        ("/tool_response/stdout", json!("hi\n")),
        ("/error", json!("Exit code: 1")),
        ("/tool_name", json!("Write")),
        ("/last_assistant_message", json!("FINISHED")),
        ("/transcript_path", json!(pit.conversation().join("transcript.jsonl"))),
    ];
    for (event, (field, value)) in events.into_iter().zip(expected) {
        assert_eq!(input(&pit, event).pointer(field), Some(&value), "{event}");
    }
}

#[test]
fn variables_in_a_command_stay_text() {
    let pit = hooked(&[("PreToolUse", "echo ${tool_name} ${tool_input_command} > seen; exit 2")]);
    let args = json!({"hooks": {"PreToolUse": [{"hooks": [{"command": "sh", "args": ["-c", "echo \"$0\" > arg", "<${tool_input_command}>"]}]}]}});
    pit.results(&["--settings", &args.to_string()], [bash("$(deploy); `deploy` ${cwd}")]);
    assert_eq!(
        [pit.text("seen"), pit.text("arg")],
        ["Bash $(deploy); `deploy` ${cwd}\n", "<$(deploy); `deploy` ${cwd}>\n"]
    );
    assert!(!pit.ran("deploy"));
}

#[test]
fn pre_tool_use_blocks_asks_and_allows() {
    let decide =
        |decision: &str| prints(&json!({"permissionDecision": decision, "permissionDecisionReason": "because"}));
    let cases = [
        ("echo because >&2; exit 2".into(), "--allowedTools=Bash", Some("because")),
        (decide("deny"), "--dangerously-skip-permissions", Some("because")),
        (decide("ask"), "--allowedTools=Bash", Some("needs consent")),
        (r#"echo '{"decision": "block", "reason": "because"}'"#.into(), "--allowedTools=Bash", Some("because")),
        (decide("allow"), "--disallowedTools=Bash(deploy *)", Some("deny rule")),
        (decide("allow"), "--permission-mode=plan", Some("plan mode")),
        (decide("allow"), r#"--settings={"permissions": {"ask": ["Bash(deploy)"]}}"#, Some("ask rule")),
        (decide("allow"), "--permission-mode=default", None),
        ("exit 1".into(), "--allowedTools=Bash", None),
        ("true".into(), "--permission-mode=default", Some("no rule")),
    ];
    for (command, flag, refusal) in cases {
        let pit = hooked(&[("PreToolUse", &command)]);
        assert_has(&pit.results(&[flag], [bash("deploy")])[0].text, refusal.unwrap_or("no output"));
        assert_eq!(pit.ran("deploy"), refusal.is_none(), "{command} {flag}");
    }
}

#[test]
fn a_rewritten_input_is_what_is_judged_and_run() {
    let rewrite =
        |to: Value| hooked(&[("PreToolUse", &prints(&json!({"updatedInput": to, "additionalContext": "Mind this."})))]);
    let result = &rewrite(json!({"command": "echo new"})).results(&[], [bash("deploy")])[0];
    assert_eq!(result.text, "[A hook changed this call's input to: {\"command\":\"echo new\"}]\nnew\n\n\nMind this.");
    let pit = rewrite(json!({"command": "deploy"}));
    assert_has(&pit.results(&["--disallowedTools", "Bash(deploy *)"], [bash("ls")])[0].text, "deny rule");
    assert_has(&rewrite(json!("text")).results(&[], [bash("ls")])[0].text, "not a valid JSON object");
    assert!(!pit.ran("deploy"));
}

#[test]
fn p8_a_guard_that_gives_no_answer_lets_nothing_through() {
    let guards = [
        (json!({"command": "echo $$ > pid; sleep 300", "timeout": 2}), "timed out"),
        (json!({"command": "./guard"}), "not executable"),
        (json!({"command": "./missing"}), "not found"),
        (json!({"command": "kill -9 $$"}), "killed by signal 9"),
        (json!({"type": "prompt", "prompt": "Is it safe?"}), "not supported"),
        (json!({"command": "exit 1", "onFailure": "block"}), "exit 1"),
    ];
    let pit = hooked(&[]);
    pit.write("guard", "exit 0");
    for (guard, why) in guards {
        pit.claude_settings("..", &json!({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [guard]}]}}));
        let model = Model::calling([bash("deploy")]);
        assert_has(&pit.headless(&model, &["--allowedTools", "Bash"]).stderr, why);
        assert_has(&model.last().results()[0].text, "the PreToolUse hook");
    }
    assert!(!pit.ran("deploy"));
    pit.assert_gone("pid");
}

#[test]
fn matchers_and_conditions_choose_the_hooks() {
    let pit = Pit::new();
    let hook =
        |name: &str, choice: &str| format!("[[hooks.PreToolUse]]\n{choice}\ncommand = 'echo $tool_name >> {name}'\n");
    pit.config(
        hook("names", "matcher = 'Write|Read'")
            + &hook("pattern", "matcher = '^B.*'")
            + &hook("if", "if = 'Bash(git push *)'"),
    );
    pit.results(&[], [read("a"), bash("ls"), bash("ls && git -C . push"), write("a", "x")]);
    assert_eq!(["names", "pattern", "if"].map(|file| pit.text(file)), ["Read\nWrite\n", "Bash\nBash\n", "Bash\n"]);
}

#[test]
fn permission_request_answers_in_the_persons_place() {
    for (behavior, runs) in [("allow", true), ("deny", false)] {
        let pit = hooked(&[(
            "PermissionRequest",
            &prints(&json!({"decision": {"behavior": behavior, "message": "by policy"}})),
        )]);
        assert_eq!(pit.results(&[], [bash("deploy")])[0].text.contains("by policy"), !runs);
        assert_eq!(pit.ran("deploy"), runs);
    }
}

#[test]
fn what_hooks_say_reaches_the_model() {
    let start = "echo 'export GREETING=hello' >> \"$CLAUDE_ENV_FILE\"; echo On a branch.";
    let pit = hooked(&[
        ("SessionStart", start),
        ("UserPromptSubmit", "echo Be careful."),
        ("PostToolUse", "echo Lint failed. >&2; exit 2"),
    ]);
    let model = Model::calling([bash("echo $GREETING")]);
    pit.headless(&model, &[]).assert_ok();
    assert_eq!(model.last().texts(), ["On a branch.", "go", "Be careful."]);
    let result = &model.last().results()[0].text;
    assert!(result.starts_with("hello\n") && result.ends_with("Lint failed."), "{result}");
}

#[test]
fn a_refused_prompt_is_never_sent() {
    let (pit, model) =
        (hooked(&[("UserPromptSubmit", "[ \"$prompt\" != go ] || { echo No secrets. >&2; exit 2; }")]), Model::new([]));
    pit.headless(&model, &[]).assert_fails(1, &["No secrets."]);
    let pty = pit.tui(&model, &["go"]);
    pty.wait_for_end("was not sent");
    pty.submit("fine");
    assert_eq!(model.request(0).texts(), ["fine"]);
}

#[test]
fn p9_a_stop_hook_cannot_keep_a_turn_going_for_ever() {
    let (pit, model) =
        (hooked(&[("Stop", "echo $stop_hook_active >> calls; echo Run the tests. >&2; exit 2")]), Model::new([]));
    assert_has(&pit.headless(&model, &[]).assert_ok().stderr, "kept the turn going 8 times");
    assert_eq!(pit.text("calls"), format!("false\n{}", "true\n".repeat(8)));
    assert_has(model.last().texts().last().unwrap(), "Run the tests.");
}

#[test]
fn a_message_waits_visibly_for_a_slow_start() {
    let (pit, model) =
        (hooked(&[("SessionStart", "until [ -e go ]; do sleep 0.01; done; echo Ready.")]), Model::new([]));
    let pty = pit.tui(&model, &["hello"]);
    pty.wait_for("next: hello");
    pit.write("go", "");
    assert_eq!(model.request(0).texts(), ["Ready.", "hello"]);
}

#[test]
fn continue_false_ends_the_turn_before_the_call() {
    let (pit, model) = (
        hooked(&[("PreToolUse", r#"echo '{"continue": false, "stopReason": "Out of budget."}'"#)]),
        Model::calling([bash("deploy")]),
    );
    assert_has(&pit.headless(&model, &["--allowedTools", "Bash"]).stderr, "Out of budget.");
    assert_eq!((pit.ran("deploy"), model.count()), (false, 1));
}

#[test]
fn hooks_show_in_the_log_and_a_waiting_question_notifies() {
    let hooks = [
        ("Notification", "echo $notification_type > notified"),
        ("PreToolUse", "until [ -e go ]; do sleep 0.01; done; echo Checked it."),
    ];
    let (pit, model) = (hooked(&hooks), Model::new([Reply::calls([bash("deploy")])]));
    let pty = pit.tui(&model, &["go"]);
    pty.wait_for("● Hook  PreToolUse: until");
    pit.write("go", "");
    pty.wait_for("✓ Hook  Notification");
    assert!(eventually(|| pit.text("notified") == "permission_prompt\n"));
    pty.answer("? deploy", "\t");
    pty.press("\x1b[B", "Checked it.");
}

#[test]
fn a_conditional_hook_allows_only_what_its_condition_covers() {
    let pit = hooked(&[]);
    pit.stand_in("lint");
    let hook = json!({"if": "Bash(lint *)", "command": prints(&json!({"permissionDecision": "allow"}))});
    pit.claude_settings("..", &json!({"hooks": {"PreToolUse": [{"matcher": "^(?!Read).*", "hooks": [hook]}]}}));
    pit.results(&[], [bash("lint a; deploy"), bash("x=deploy; $x"), bash("lint b | head")]);
    assert_eq!((pit.text("../lint.ran").as_str(), pit.ran("deploy")), ("b\n", false));
}
