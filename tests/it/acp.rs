//! `triptych acp`, with the protocol's official Python SDK as the editor.

use serde_json::{Value, json};

use crate::mcp_official::installed;
use crate::support::{Model, Pit, Reply, Run, assert_has, bash, edit, write};

struct Heard(Vec<Value>);

fn play(pit: &Pit, model: &Model, steps: Value) -> Heard {
    let mut editor = pit.command(installed().join("python/bin/python"), Some(model));
    editor.args([
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/acp_client.py"),
        env!("CARGO_BIN_EXE_triptych"),
        &steps.to_string(),
    ]);
    let run = Run::of(&mut editor, b"").assert_ok();
    assert_eq!(run.stderr, "", "the SDK refused a message");
    Heard(run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

impl Heard {
    fn all(&self, kind: &str, at: &str) -> Vec<&str> {
        let is_it = |line: &&Value| line["heard"] == kind || line["sessionUpdate"] == kind;
        self.0.iter().filter(is_it).filter_map(|line| line.pointer(at)?.as_str()).collect()
    }
}

fn prompt(text: &str, answer: &str) -> Value {
    json!({"prompt": [{"type": "text", "text": text}], "answer": answer})
}

#[test]
#[ignore = "needs the ACP SDK"]
fn it_streams_asks_with_a_diff_and_loads_the_conversation_later() {
    let pit = Pit::new();
    pit.write("a.txt", "one\nold\n");
    pit.write(".claude/commands/ship.md", "Ships it.");
    let model = Model::new([
        Reply::calls([crate::planning::todos(0), edit("a.txt", "old", "new"), write("b", "x")])
            .thinking("Let me think."),
        Reply::text("A longer answer, in pieces."),
        Reply::calls([bash("touch never")]),
    ]);
    let heard = play(
        &pit,
        &model,
        json!([{"new": []}, prompt("go", "allow_always"), prompt("on", "reject_once"), {"load": ""}]),
    );
    assert_eq!((pit.text("a.txt"), pit.sh("ls")), ("one\nnew\n".into(), "a.txt\nb\n".into()));
    assert_eq!(heard.all("reply", "/stopReason"), ["end_turn", "end_turn"]);
    assert_eq!(heard.all("permission", "/title"), ["Edit a.txt", "Bash touch never"]);
    let diff = ["path", "oldText", "newText"].map(|field| heard.all("permission", &format!("/content/0/{field}"))[0]);
    assert_eq!(diff, [pit.path("a.txt").to_str().unwrap(), "one\nold\n", "one\nnew\n"]);
    assert_eq!(heard.all("agent_message_chunk", "/content/text")[..2], ["A longer a", "nswer, in "]);
    assert_eq!(heard.all("plan", "/entries/0/status")[0], "in_progress");
    assert_eq!(heard.all("available_commands_update", "/availableCommands/0/name")[0], "ship");

    let id = heard.all("reply", "/sessionId")[0];
    let loaded = play(&pit, &model, json!([{"load": "nothing"}, {"load": id}, prompt("/ship", "")]));
    assert_eq!(loaded.all("error", "/message").len(), 1);
    assert_eq!(loaded.all("user_message_chunk", "/content/text"), ["go", "on"]);
    assert_eq!(loaded.all("tool_call_update", "/status")[..4], ["completed", "completed", "completed", "failed"]);
    ["A longer answer", "Ships it."].iter().for_each(|said| assert_has(&model.last().said(), said));
}

#[test]
#[ignore = "needs the ACP SDK"]
fn a_turn_is_cancelled_in_a_stream_a_question_and_a_command() {
    let pit = Pit::new();
    let model = Model::new([
        Reply::text("Never to be finished").hold_after(3),
        Reply::calls([write("a", "x")]),
        Reply::calls([bash("echo $$ > pid; echo $((6 * 7))x; sleep 60")]),
    ]);
    let until =
        |sign: &str| json!({"prompt": [{"type": "text", "text": "go"}], "answer": "allow_once", "cancel_on": sign});
    let heard =
        play(&pit, &model, json!([{"new": []}, until("Never to"), prompt("go", ""), until("42x"), prompt("go", "")]));
    assert_eq!(heard.all("reply", "/stopReason"), ["cancelled", "cancelled", "cancelled", "end_turn"]);
    assert!(!pit.path("a").exists());
    pit.assert_gone("pid");
}

#[test]
#[ignore = "needs the ACP SDK"]
fn the_editors_servers_modes_and_attachments_count() {
    let (pit, model) = (Pit::new(), Model::calling([write("a", "x")]));
    let file = pit.write("my notes.txt", "LINKED");
    image::RgbImage::new(2, 2).save(pit.path("p.png")).unwrap();
    let blocks = json!([
        {"type": "resource_link", "name": "n", "uri": reqwest::Url::from_file_path(file).unwrap().as_str()},
        {"type": "resource", "resource": {"uri": "file:///unsaved", "text": "EMBEDDED"}},
        {"type": "image", "mimeType": "image/png", "data": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, pit.bytes("p.png"))},
    ]);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/python_server.py");
    let server = json!({"name": "own", "command": installed().join("python/bin/python"), "args": [script], "env": []});
    let heard = play(&pit, &model, json!([{"new": [server]}, {"mode": "acceptEdits"}, {"prompt": blocks}]));
    assert!(pit.path("a").exists() && heard.all("current_mode_update", "/currentModeId") == ["acceptEdits"]);
    ["1\tLINKED", "EMBEDDED"].iter().for_each(|said| assert_has(&model.last().said(), said));
    assert_eq!(model.last().blocks("image").len(), 1);
    assert_has(&model.last().body.to_string(), "mirror");
    let keyless = pit.with_env("ANTHROPIC_API_KEY", "").with_env("ANTHROPIC_BASE_URL", "");
    assert_has(play(&keyless, &model, json!([{"new": []}])).all("error", "/message")[0], "ANTHROPIC_API_KEY");
}
