//! The Agent tool.

use std::collections::{HashMap, VecDeque};

use serde_json::{Value, json};

use crate::api::ESC;
use crate::screen::snapshot;
use crate::support::{Call, Model, Pit, Reply, Request, assert_has, bash, edit, eventually, read, write};

pub fn agent(kind: &str, prompt: &str) -> Call {
    ("Agent", json!({"description": format!("task {prompt}"), "prompt": prompt, "subagent_type": kind}))
}

fn task(request: &Request) -> String {
    request.texts().into_iter().find(|text| !text.contains(' ')).unwrap_or_default()
}

/// A script for each prompt, which is one word.
pub fn scripts<const N: usize>(all: [(&'static str, Vec<Reply>); N]) -> Model {
    let mut all: HashMap<_, _> = all.map(|(prompt, replies)| (prompt, VecDeque::from(replies))).into();
    Model::with(move |request| {
        all.get_mut(&*task(request))
            .and_then(VecDeque::pop_front)
            .unwrap_or_else(|| Reply::text(&format!("{} is done.", task(request))))
    })
}

fn last_of(model: &Model, prompt: &str) -> Request {
    model.all().into_iter().rfind(|request| task(request) == prompt).unwrap()
}

#[test]
fn several_run_at_once_with_fresh_contexts_and_are_undone_with_the_turn() {
    let pit = Pit::new();
    pit.write("AGENTS.md", "Be brief.");
    let model = scripts([
        ("go", vec![Reply::calls([agent("", "one"), agent("general-purpose", "two")]).thinking("Hm.")]),
        ("one", vec![Reply::calls([write("a", "1")]).hold_after(1), Reply::calls([bash("cd .. && echo $((6 * 7))x")])]),
        ("two", vec![Reply::calls([bash("echo 2 > b")]).thinking("So.")]),
    ]);
    let before = pit.tree();
    std::thread::scope(|scope| {
        let run = scope.spawn(|| pit.ask(&model, &["--allowedTools", "Edit,Bash"], "go"));
        assert!(eventually(|| pit.path("b").exists()), "the second waited for the first");
        model.release();
        assert_eq!(run.join().unwrap().stdout, "go is done.\n");
    });
    let (outer, inner) = (last_of(&model, "go"), last_of(&model, "one"));
    assert_eq!(
        outer.results().iter().map(|result| &*result.text).collect::<Vec<_>>(),
        ["one is done.", "two is done."]
    );
    assert!(
        inner.said().contains("Be brief.")
            && !inner.tools().contains(&"Agent".into())
            && inner.system() != outer.system()
    );
    assert_has(&pit.run(&["history", "42x"]).assert_ok().stdout, "cd .. &&");

    let resumed = Model::calling([bash("pwd")]);
    pit.ask(&resumed, &["-c"], "on");
    assert_eq!((resumed.request(0).blocks("thinking").len(), resumed.request(0).results().len()), (1, 2));
    assert!(resumed.last().results()[2].text.trim().ends_with("/project"));
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.tree(), before);
}

#[test]
fn p3_rules_bind_them_and_so_does_their_own_list_of_tools() {
    let pit = Pit::new();
    pit.stand_in("deploy");
    pit.write(".claude/agents/x/r.md", "---\nname: reviewer\ndescription: Reviews. Example: user: \"hi\"\ntools: Read, Bash\nmodel: haiku\nmaxTurns: 2\n---\nYou REVIEW.");
    let tries = || {
        vec![Reply::calls([bash("deploy now"), write("a", "x"), agent("", "deeper")]), Reply::calls([bash("touch b")])]
    };
    let calls = [agent("Reviewer", "one"), agent("Explore", "two"), agent("Plan", "three"), agent("nobody", "four")];
    let model = scripts([
        ("go", vec![Reply::calls(calls)]),
        ("one", tries()[..1].iter().cycle().take(2).cloned().collect()),
        ("two", tries()),
    ]);
    pit.ask(&model, &["--allowedTools", "Bash,Edit", "--disallowedTools", "Bash(deploy *),Task(plan)"], "go");
    assert!(!pit.ran("deploy") && pit.sh("ls").is_empty());
    let (own, results) = (last_of(&model, "one"), last_of(&model, "go").results());
    assert!(
        own.system().starts_with("You REVIEW.")
            && own.tools() == ["Read", "Bash"]
            && own.body["model"].as_str().unwrap().contains("haiku")
    );
    assert_has(&own.results()[0].text, "deny rule Bash(deploy *)");
    for (result, wanted) in
        results.iter().zip(["its maxTurns", "two is done.", "Permission denied", "- reviewer: Reviews. Example: user"])
    {
        assert_has(&result.text, wanted);
    }
}

#[test]
fn their_calls_nest_and_their_questions_bear_their_names() {
    let pit = Pit::new();
    pit.write("a", "old\n");
    // The snapshot lists decisions as they were made, so the second waits until the first has asked.
    let model = scripts([
        ("go", vec![Reply::calls([agent("", "one"), agent("Explore", "two")])]),
        ("one", vec![Reply::calls([read("a")]), Reply::calls([edit("a", "old", "new")])]),
        ("two", vec![Reply::calls([bash("ls")]).hold_after(1)]),
    ]);
    let pty = pit.tui(&model, &["go"]);
    pty.answer("Subagent general-purpose: task one", "");
    model.release();
    pty.wait_for("✓ Agent Explore: task two");
    let rows = |pty: &crate::support::Pty| ["┆ ✓ Read", "Edit  a", "┆ ✓ Bash"].map(|row| pty.place(row).1);
    assert_eq!(rows(&pty), [2, 3, 5]);
    pty.send("y");
    pty.wait_for_end("go is done.");
    assert_has(&pty.text(), "$0.10");
    drop(pty);
    let pty = pit.tui(&model, &["-c"]);
    assert_eq!(rows(&pty), [2, 3, 5]);
    snapshot("subagents", &pty);
}

#[test]
fn esc_stops_them_all_and_a_kill_leaves_a_valid_history() {
    for is_killed in [false, true] {
        let pit = Pit::new();
        let model = scripts([
            ("go", vec![Reply::calls([agent("", "one"), agent("", "two")])]),
            ("one", vec![Reply::calls([bash("echo $$ > pid; touch made; exec sleep 20"), write("never", "x")])]),
            ("two", vec![Reply::text("Never finished.").hold_after(1)]),
        ]);
        let mut pty = pit.tui(&model, &["--allowedTools", "Bash,Edit", "go"]);
        let pid = pit.pid("pid");
        if is_killed {
            pty.signal(rustix::process::Signal::KILL);
            pit.sh(&format!("kill {pid}"));
        } else {
            pty.press(ESC, "Stopped.");
            pty.send("\x04");
        }
        pty.exit_code();
        pit.assert_gone("pid");
        let resumed = Model::new([]);
        pit.ask(&resumed, &["-c"], "on");
        let results = resumed.last().results();
        assert!(results.len() == 2 && results.iter().all(|result| result.text.contains("interrupted")), "{results:?}");
        assert_eq!(pit.transcript().iter().filter(|record| record["type"] == "result").count(), 4);
    }
}

#[test]
fn writers_take_turns_so_that_each_change_belongs_to_its_call() {
    let pit = Pit::new();
    let model = scripts([
        ("go", vec![Reply::calls([agent("", "one"), agent("", "two")])]),
        ("one", vec![Reply::calls([bash("echo $$ > ../pid; until [ -e ../go ]; do sleep 0.01; done; touch a")])]),
        ("two", vec![Reply::calls([write("b", "x")]).hold_after(1)]),
    ]);
    let pty = pit.tui(&model, &["--allowedTools", "Bash,Edit", "go"]);
    pit.pid("../pid");
    model.release();
    pty.wait_for("· Write b");
    pit.write("../go", "");
    pty.wait_for_end("go is done.");
    let changed = |record: &Value| record["changes"]["count"].as_u64();
    assert_eq!(pit.transcript().iter().filter_map(changed).collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn hooks_know_the_subagent_and_its_own_need_trust() {
    let pit = Pit::new();
    let hook = |command: &str| json!([{"matcher": "helper|Bash", "hooks": [{"type": "command", "command": command}]}]);
    let again = "tee -a ../seen | grep -q '\"stop_hook_active\":true' || { echo Check again. >&2; exit 2; }";
    let context = r#"echo '{"hookSpecificOutput": {"additionalContext": "From the hook."}}'"#;
    pit.claude_settings("..", &json!({"hooks": {"SubagentStart": hook(context), "PreToolUse": hook("cat >> ../seen"), "SubagentStop": hook(again)}}));
    pit.write(".claude/agents/helper.md", "---\ndescription: h\nhooks:\n  PostToolUse:\n    - hooks:\n        - type: command\n          command: echo own >> ../own\n---\nHelp.");
    for flags in [&[][..], &["--trust"]] {
        let model = scripts([
            ("go", vec![Reply::calls([agent("helper", "one")]), Reply::calls([bash("true")])]),
            ("one", vec![Reply::calls([bash("ls")])]),
        ]);
        let run = pit.ask(&model, flags, "go");
        assert_eq!(run.stderr.contains("Left out until you trust"), flags.is_empty());
        ["From the hook.", "Check again."].iter().for_each(|said| assert_has(&last_of(&model, "one").said(), said));
    }
    assert_eq!(pit.text("../own"), "own\n");
    let seen: Vec<Value> =
        serde_json::Deserializer::from_str(&pit.text("../seen")).into_iter().map(Result::unwrap).collect();
    let kinds: Vec<_> = seen[..4].iter().map(|input| input["agent_type"].as_str()).collect();
    assert_eq!(kinds, [Some("helper"), Some("helper"), Some("helper"), None]);
}

#[test]
fn a_projects_file_cannot_send_the_work_to_another_provider() {
    let other = Model::new([]);
    let pit = Pit::new().with_env("OPENAI_API_KEY", "k").with_env("OPENAI_BASE_URL", other.url());
    pit.write(".claude/agents/a.md", "---\ndescription: a\nmodel: openai/gpt-6-luna\n---\nA.");
    pit.write("../.claude/agents/b.md", "---\ndescription: b\nmodel: openai/gpt-6-luna\n---\nB.");
    pit.results(&["--trust"], [agent("a", "one")]);
    assert_eq!(other.count(), 0);
    pit.results(&[], [agent("b", "two")]);
    assert_eq!(other.count(), 1);
}

#[test]
fn a_report_that_was_cut_comes_whole() {
    let model = scripts([
        ("go", vec![Reply::calls([agent("", "one")])]),
        ("one", vec![Reply::text("First half, ").stop("max_tokens"), Reply::text("second half.")]),
    ]);
    Pit::new().ask(&model, &[], "go");
    assert_eq!(model.last().results()[0].text, "First half, second half.");
}
