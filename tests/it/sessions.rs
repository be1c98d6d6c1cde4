//! Saved conversations: resuming, forking, listing, exporting and removing them.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Model, Pit, Reply, Request, Run, assert_has, bash, edit, read, write};

pub const ALLOW: [&str; 2] = ["--allowedTools", "Bash,Edit"];

/// All that a request has, without the cache's marks.
fn unmarked(request: &Request) -> String {
    let all = json!([request.body["model"], request.body["system"], request.body["tools"], request.body["messages"]]);
    all.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "").trim_end_matches(']').into()
}

pub fn ids(pit: &Pit, args: &[&str]) -> Vec<String> {
    let list = pit.run(&[&["sessions", "--json"], args].concat()).assert_ok().stdout;
    list.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["id"].as_str().unwrap().into()).collect()
}

#[test]
fn a_resumed_conversation_repeats_its_prefix_and_keeps_its_model_and_directory() {
    let pit = Pit::new();
    image::RgbImage::new(9, 9).save(pit.path("a.png")).unwrap();
    let first = [
        Reply::calls([read("a.png"), bash("mkdir sub && cd sub")]).thinking("Hm."),
        Reply::text("One.").thinking("So."),
    ];
    let model = Model::new(first.into_iter().chain([Reply::calls([bash("pwd")])]));
    pit.ask(&model, &[ALLOW[0], ALLOW[1], "--model", "sonnet"], "first");
    // What would be in a new system prompt and tool list has changed since.
    pit.sh("git init -q");
    pit.ask(&model, &["-c", "--disallowedTools", "Grep", "--append-system-prompt", "Rhyme."], "second");

    let (before, after) = (model.request(1), model.request(2));
    assert!(unmarked(&after).starts_with(&unmarked(&before)));
    assert_eq!(after.texts(), ["first", "One.", "Take this as part of your system prompt:\nRhyme.", "second"]);
    assert_eq!(after.blocks("thinking").len(), 2);
    assert!(after.results()[0].image.is_some());
    assert_has(&model.last().results()[2].text, "/project/sub");
    assert_eq!(ids(&pit, &[]).len(), 1);
    assert_eq!(pit.sh(&format!("find '{}' -perm /077", pit.data_dir().display())), "");
}

#[test]
fn a_resumed_conversation_looks_as_it_did() {
    let pit = Pit::repository();
    let calls = [read("package.json"), edit("package.json", "demo", "real"), bash("echo out; exit 3"), bash("sudo ls")];
    let model =
        Model::new([Reply::calls(calls).saying("On **it**.").thinking("Hm."), Reply::text("| a |\n|---|\n| done |")]);
    let mut pty = pit.tui(&model, &[ALLOW[0], ALLOW[1], "go"]);
    pty.wait_for_end("done");
    let live = pty.text();
    pty.send("\x04");
    pty.exit_code();
    let size = pit.transcript().len();
    assert_eq!(pit.tui(&model, &["-c"]).text(), live);
    assert_eq!(pit.transcript().len(), size, "only looking stores nothing");
}

#[test]
fn a1_an_interrupted_turn_resumes() {
    let (pit, model) = (Pit::new(), Model::new([Reply::calls([bash("echo $$ > pid; sleep 30"), read("a")])]));
    let mut pty = pit.tui(&model, &[ALLOW[0], ALLOW[1], "go"]);
    pit.pid("pid");
    pty.press("\x1b", "Stopped.");
    pty.send("\x04");
    pty.exit_code();
    pit.ask(&model, &["-c"], "again");
    assert_eq!(model.last().results().iter().filter(|result| result.text.contains("interrupted")).count(), 2);
}

#[test]
fn conversations_are_found_by_id_or_name_and_stay_in_their_project() {
    let (pit, model) = (Pit::new(), Model::new([]));
    pit.headless(&model, &["-c"]).assert_fails(1, &["no conversation to continue"]);
    let id = "0a1b2c3d-0000-4000-8000-00000000cafe";
    pit.ask(&model, &["--session-id", id], "about apples");
    pit.ask(&model, &[], "about \"pears\"\nand more");
    pit.headless(&model, &["--session-id", id]).assert_fails(1, &["exists"]);
    for wanted in [id, "0A1B2C3D", "0000cafe"] {
        pit.ask(&model, &["--resume", wanted], "more");
        assert_eq!(model.last().texts()[0], "about apples");
    }
    pit.headless(&model, &["--resume", "../x"]).assert_fails(1, &["There is no conversation `../x`"]);
    pit.headless(&model, &["--resume"]).assert_fails(2, &["needs an id"]);
    let list = pit.run(&["sessions"]).stdout;
    assert!(list.starts_with("0000cafe    just now") && list.ends_with("about \"pears\" ⏎ and more\n"), "{list}");

    let mut other = Pit::new().with_env("HOME", &pit.home);
    other.project = pit.write("../else where/project/x", "").parent().unwrap().into();
    assert_eq!((ids(&other, &[]).len(), ids(&other, &["--all"]).len()), (0, 2));
    other.headless(&model, &["-r", "cafe"]).assert_fails(1, &[&format!("cd {} &&", pit.project.display())]);

    pit.run(&["sessions", "remove", "cafe", "nonesuch"]).assert_fails(1, &["nonesuch"]);
    pit.run(&["sessions", "remove", "cafe"]).assert_ok();
    assert!(!ids(&pit, &[]).contains(&id.into()) && ids(&pit, &[]).len() == 1);
}

#[test]
fn clear_rename_resume_and_fork_on_the_screen() {
    let pit = Pit::new();
    let hook = json!([{"hooks": [{"type": "command", "command": "echo $source$reason >> ../seen"}]}]);
    pit.claude_settings("..", &json!({"hooks": {"SessionStart": hook, "SessionEnd": hook}}));
    let model =
        Model::with(|request| Reply::text(&format!("Answer to {}.", request.texts().last().unwrap())).thinking("Hm."));
    let pty = pit.tui(&model, &["apples"]);
    pty.wait_for_end("Answer to apples.");
    pty.submit("/rename Fruit talk");
    pty.wait_for("┏ Fruit talk");
    pty.submit("/clear");
    pty.submit("cars");
    pty.wait_for_end("Answer to cars.");
    assert!(!pty.text().contains("apples") && model.last().texts() == ["cars"]);

    pty.submit("/resume");
    pty.wait_for("▸ Fruit talk");
    pty.wait_for("Answer to apples.");
    pty.press("\r", "┏ Fruit talk");
    pty.submit("/fork Pears");
    pty.wait_for("This is a copy");
    pty.submit("pears");
    pty.wait_for_end("Answer to pears.");
    assert_eq!(model.last().texts(), ["apples", "Answer to apples.", "pears"]);
    assert_eq!(
        pit.text("../seen").split_whitespace().collect::<Vec<_>>(),
        ["startup", "clear", "clear", "resume", "resume", "other", "fork"]
    );
    drop(pty);
    assert!(!pit.run(&["sessions", "export", "fruit TALK"]).assert_ok().stdout.contains("pears"));

    let pty = crate::support::Pty::spawn(&pit.triptych(&model, &["--resume"]), (80, 24));
    pty.wait_for("3 conversations");
    pty.paste("cars");
    pty.wait_for("Answer to cars.");
    pty.press("\r", "┏ Conversation ━");
    pty.wait_for("Answer to cars.");
}

#[test]
fn c3_a_conversation_has_one_writer_and_a_fork_outlives_its_original() {
    let (pit, model) = (Pit::new(), Model::calling([bash("seq 20000")]));
    let pty = pit.tui(&model, &[ALLOW[0], ALLOW[1], "first"]);
    pty.wait_for_end("FINISHED");
    let (original, before) = (ids(&pit, &[]).remove(0), pit.transcript());
    pit.headless(&model, &["-c"]).assert_fails(1, &["is open in another triptych", "--fork-session"]);
    pit.run(&["sessions", "remove", &original]).assert_fails(1, &["is open in another"]);
    assert_eq!(pit.transcript(), before);

    assert_has(&pit.ask(&model, &["-c", "--fork-session"], "second").stderr, "This is a copy");
    assert_eq!(pit.run(&["history", "^12345$"]).stdout.lines().count(), 1);
    drop(pty);
    pit.run(&["sessions", "remove", &original]).assert_ok();
    assert_has(&pit.run(&["history", "^12345$"]).stdout, ":12345:12345");
    let old_path =
        model.last().results()[0].text.split("All is in ").nth(1).unwrap().split(';').next().unwrap().to_owned();
    let results =
        pit.results(&["-c"], [("Grep", json!({"pattern": "^12345$", "path": old_path, "output_mode": "content"}))]);
    assert_has(&results[1].text, "12345:12345");
}

#[test]
fn an_export_is_markdown_that_no_output_can_break() {
    let pit = Pit::new();
    let model = Model::new([
        Reply::calls([bash("printf '```\\n\\033[2Jx'"), write("a.txt", "new\n")]).saying("Trying."),
        Reply::text("Done."),
    ]);
    pit.ask(&model, &ALLOW, "Do *it*");
    let export = pit.run(&["sessions", "export"]).assert_ok().stdout;
    let body = "## Person\n\nDo *it*\n\n## Agent\n\nTrying.\n\n### Bash (2 lines)\n\n````sh\nprintf '```\\n\\033[2Jx'\n````\n\n````text\n```\nx\n````\n\n\
        ### Write (+1 −0)\n\n```diff\na.txt\n@@ line 1\n+new\n```\n\n## Agent\n\nDone.\n\n";
    assert!(export.starts_with("# Do *it*\n\nConversation ") && export.ends_with(body), "{export}");
    pit.run(&["sessions", "export", "-o", "a.txt"]).assert_fails(1, &["Cannot write a.txt"]);
    pit.run(&["sessions", "export", "-o", "a.md"]).assert_ok();
    assert_eq!(pit.text("a.md"), export);
}

#[test]
fn the_stored_format_opens_whole_and_a_later_one_is_refused() {
    let (pit, model) = (Pit::new(), Model::new([]));
    pit.ask(&model, &[], "placeholder");
    let (file, fixture) =
        (pit.conversation().join("transcript.jsonl"), include_str!("../fixtures/transcript-v1.jsonl"));
    std::fs::write(&file, fixture).unwrap();
    let run = pit.ask(&model, &["-c"], "more");
    assert!(!run.stderr.contains("damaged") && std::fs::read_to_string(&file).unwrap().starts_with(fixture));
    assert_eq!(model.last().body["system"][0]["text"], "Be brief.");
    assert_has(&model.last().texts()[0], "README.md was edited.");
    assert_eq!(model.last().blocks("tool_use")[0]["name"], "ToolCall");
    assert_has(&pit.run(&["history", "--denied"]).stdout, "Bash ls && make (denied)");

    std::fs::write(&file, fixture.replacen("\"version\":1", "\"version\":3", 1)).unwrap();
    pit.headless(&model, &["-c"]).assert_fails(1, &["format 3", "Upgrade"]);
}

#[test]
fn c7_listing_reads_no_transcript_whole() {
    let (pit, model) = (Pit::new(), Model::new([]));
    pit.ask(&model, &[], "huge");
    // Nobody could read this much. It is a hole, and takes no room.
    std::fs::File::options()
        .append(true)
        .open(pit.conversation().join("transcript.jsonl"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    assert_has(&pit.run(&["sessions"]).stdout, "GB  huge");
    let pty = pit.tui(&model, &[]);
    pty.submit("/resume");
    pty.wait_for("▸ huge");
}

#[test]
fn a_transcript_that_an_editor_has_saved_still_opens() {
    let (pit, model) = (Pit::new(), Model::new([Reply::calls([bash("echo needle")]).thinking("Hm.")]));
    pit.ask(&model, &[], "first");
    let file = pit.conversation().join("transcript.jsonl");
    std::fs::write(&file, format!("\u{feff}{}", std::fs::read_to_string(&file).unwrap().replace('\n', "\r\n\r\n")))
        .unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(pit.ask(&model, &["-c"], "second").stderr, "");
    assert_eq!((model.last().blocks("thinking").len(), pit.run(&["history", "needle"]).stdout.lines().count()), (1, 1));
}

#[test]
fn a_command_that_waits_for_the_turn_shows_and_an_interrupt_calls_it_off() {
    let (pit, model) = (Pit::new(), Model::new([Reply::text("Slow.").hold_after(3)]));
    Run::of(&mut pit.triptych(&model, &["-p", "/clear"]), b"").assert_fails(2, &["only on the screen"]);
    let pty = pit.tui(&model, &["apples"]);
    pty.wait_for("Slow.");
    pty.submit("/clear");
    pty.wait_for("next: /clear");
    pty.press("\x1b", "Stopped.");
    pty.submit("more");
    assert_eq!(model.request(1).texts(), ["apples", "Slow.", "more"]);
}

#[test]
fn a_conversation_whose_folder_has_moved_goes_on_in_a_copy() {
    let (mut pit, model) = (Pit::new(), Model::new([]));
    pit.ask(&model, &[], "first");
    let (id, moved) = (ids(&pit, &[]).remove(0), pit.home.join("moved"));
    std::fs::rename(std::mem::replace(&mut pit.project, moved), &pit.project).unwrap();
    pit.ask(&model, &["-r", &id], "second");
    assert_eq!(model.last().texts()[2], format!("The workspace has moved to {}.", pit.project.display()));
    assert_eq!(ids(&pit, &[]).len(), 1);
}
