//! Writing a message: its history, pastes, images, completions and `!`.

use rustix::process::Signal;
use serde_json::json;

use crate::screen::{DOWN, TAB, UP};
use crate::support::{Model, Pit, Pty, Reply, assert_has, bash, eventually};

const BACKSPACE: &str = "\x7f";

/// The composer's first row.
#[track_caller]
fn drafts(pty: &Pty, text: &str) {
    pty.wait_for(&format!("\n › {text}\n"));
}

fn picture(pit: &Pit, path: &str) -> std::path::PathBuf {
    let path = pit.write(path, "");
    image::RgbImage::new(3, 2).save(&path).unwrap();
    path
}

fn prompts_dir(pit: &Pit) -> Option<std::path::PathBuf> {
    Some(pit.data_dir().join("prompts").read_dir().ok()?.next()?.ok()?.path())
}

#[test]
fn readline_keys_undo_and_the_real_cursor() {
    let (pit, model) = (Pit::new(), Model::new([]));
    let pty = pit.tui_sized(&model, &[], (80, 24));
    pty.press("가나 two three", "two three");
    assert_eq!((pty.screen().cursor_position(), pty.screen().hide_cursor()), ((22, 17), false));
    for (key, draft) in
        [("\x17", "가나 two"), ("\x1f", "가나 two three"), ("\x1bb\x0b", "가나 two"), ("\x01\x19", "three가나 two")]
    {
        pty.send(key);
        drafts(&pty, draft);
    }
    pty.press("\x05\x1b[13;2u", "two\n\n");
    pty.press("x", "   x\n");
    pty.press("\x15\x15\x15", "Ask for anything");
    pty.press("\x19", "two\n   x\n");
    pty.press("\x03", "again to quit");
    pty.press("\x1f", "two\n   x\n");
    pty.submit("t");
    assert_eq!(model.request(0).texts(), ["three가나 two \nxt"]);
}

#[test]
fn earlier_messages_come_back_in_a_later_run_and_the_draft_waits() {
    let (pit, model) = (Pit::new(), Model::new([]));
    let mut pty = pit.tui(&model, &[]);
    pty.submit("mine");
    pty.wait_for_end("FINISHED");
    pty.send("\x04");
    pty.exit_code();
    let file = prompts_dir(&pit).unwrap().join("history-1.jsonl");
    let stored =
        [include_bytes!("../fixtures/history-1.jsonl").into(), b"\"torn".into(), std::fs::read(&file).unwrap()];
    std::fs::write(file, stored.concat()).unwrap();

    let pty = pit.tui(&model, &[]);
    pty.press("unsent", "› unsent");
    for (key, draft) in [(UP, "mine"), (UP, "a second,\n   of two lines"), (DOWN, "mine"), (DOWN, "unsent")] {
        pty.send(key);
        drafts(&pty, draft);
    }
    pty.press("\x12", "Earlier messages");
    pty.press("frst", "▸ the first message");
    pty.send("\r");
    drafts(&pty, "the first message");
    pty.send(DOWN);
    drafts(&pty, "unsent");
}

#[test]
fn keys_that_outrun_the_agent_still_count() {
    let (pit, model) = (Pit::new(), Model::new([Reply::text("Done."), Reply::text("Held.").hold_after(1)]));
    pit.tui(&model, &[]).press("\x1b[200~mine\x1b[201~\r", "Done.");
    let pty = Pty::spawn(&pit.triptych(&model, &[]), (160, 45));
    pty.send(UP);
    drafts(&pty, "mine");
    // Esc either stops the turn, or brings the message back before that starts.
    pty.send("\x1b[200~ too\x1b[201~\r\x1b");
    let ends = ["Stopped.", "\n › mine too"];
    assert!(eventually(|| ends.iter().any(|end| pty.text().contains(end))), "{}", pty.text());
}

#[test]
fn a_draft_outlives_a_kill_and_a_live_instance_keeps_its_own() {
    let (pit, model) = (Pit::new(), Model::new([]));
    let mut first = pit.tui(&model, &[]);
    first.press("precious words", "› precious words");
    let is_it =
        |file: std::io::Result<std::fs::DirEntry>| std::fs::read(file.unwrap().path()).unwrap() == b"precious words";
    assert!(eventually(|| prompts_dir(&pit).is_some_and(|dir| dir.read_dir().unwrap().any(is_it))));
    pit.tui(&model, &[]).press("\x12", "No message has been sent");
    first.signal(Signal::KILL);
    first.exit_code();
    let pty = pit.tui(&model, &[]);
    pty.wait_for("The draft that you left is kept");
    pty.send(UP);
    drafts(&pty, "precious words");
}

#[test]
fn a_large_paste_is_folded_and_sent_whole() {
    let (pit, model) = (Pit::new(), Model::new([]));
    let (pty, long) = (pit.tui(&model, &[]), (1..=500).map(|n| format!("\trow {n}.\n")).collect::<String>());
    pty.press("see ", "› see");
    pty.paste(&long);
    pty.wait_for("see [paste 1: 500 lines");
    pty.send(BACKSPACE);
    drafts(&pty, "see");
    pty.press("\x1f", "500 lines");
    pty.send("\r");
    assert_eq!(model.request(0).texts(), [format!("see {long}")]);
    pty.wait_for_end("FINISHED");
    assert!(!pty.text().contains("row 500."));
    pty.press(UP, "[paste");
    pty.press("\x18", "row 500.");
}

#[test]
fn the_editor_gets_the_draft_and_a_failure_keeps_it() {
    let (pit, model) = (Pit::new().with_env("EDITOR", "editor --wait"), Model::new([]));
    pit.program(
        "editor",
        r#"[ -t 0 ] && [ -z "$ANTHROPIC_API_KEY" ] && ! grep -q edited "$2" && printf ' edited\r\n' >> "$2""#,
    );
    let pty = pit.tui(&model, &[]);
    pty.press("text", "› text");
    pty.send("\x07");
    drafts(&pty, "text edited");
    pty.press("\x07", "The editor gave up");
    pty.send("\r");
    assert_eq!(model.request(0).texts(), ["text edited"]);
}

#[test]
fn images_come_from_a_dropped_path_and_from_the_clipboard() {
    let (pit, model) = (Pit::new(), Model::new([]));
    let dropped = picture(&pit, "../Desktop/my shot.png");
    pit.program("wl-paste", &format!("cat '{}'", dropped.display()));
    let pty = pit.tui(&model, &[]);
    pty.paste(&dropped.display().to_string().replace(' ', "\\ "));
    pty.wait_for("my shot.png\"");
    pty.press("\x16", "@~/");
    pty.send("\r");
    assert_eq!(model.request(0).blocks("image").len(), 2);
}

#[test]
fn at_completes_a_file_and_attaches_only_what_the_model_could_read() {
    let (pit, model) = (Pit::repository(), Model::new([]));
    pit.sh(
        "mkdir -p src/deep target; echo target > .gitignore; echo BODY > 'src/deep/date parser.rs'; touch target/dtprs",
    );
    pit.sh("echo HIDDEN | tee .env ../outside denied");
    let pty = pit.tui(&model, &["--disallowedTools", "Read(denied)"]);
    pty.press("fix @dtprs", "▸ src/deep/date parser.rs");
    assert!(!pty.text().contains("target/"));
    pty.send(TAB);
    drafts(&pty, "fix @\"src/deep/date parser.rs\"");
    pty.submit("and @.env @../outside @denied me@example.com");
    pty.wait_for_end("FINISHED");
    let sent = model.request(0).texts().join("\n");
    assert!(sent.contains("1\tBODY") && !sent.contains("HIDDEN"), "{sent}");
    assert_eq!(pty.text().matches("is not attached").count(), 3);
}

#[test]
fn a_shell_command_runs_into_the_log_and_goes_with_the_next_message() {
    let (pit, model) = (Pit::new(), Model::new([]));
    let pty = pit.tui_sized(&model, &[], (80, 24));
    pty.submit("!touch made; echo $((6 * 7))x");
    pty.wait_for_end("42x");
    assert!(pit.path("made").exists() && model.count() == 0);
    pty.submit("why?");
    assert_has(&model.request(0).texts().join("\n"), "42x");
    assert_eq!(model.request(0).texts().last(), Some(&"why?".into()));
}

#[test]
fn a_waiting_message_can_be_taken_back() {
    let (pit, model) = (Pit::new(), Model::new([Reply::calls([bash("true")]).hold_after(1)]));
    let pty = pit.tui(&model, &["go"]);
    model.request(0);
    pty.submit("never mind");
    pty.wait_for("Up takes it back");
    pty.send(UP);
    drafts(&pty, "never mind");
    model.release();
    assert_eq!(json!(model.request(1).texts()), json!(["go"]));
}
