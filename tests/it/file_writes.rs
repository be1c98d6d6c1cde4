//! How Write and Edit put bytes on the disk, and what happens when the directories that they need are gone.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Call, Model, Pit, Reply, Run, assert_has, bash, edit, eventually, write};
use crate::undo::BYPASS;

#[test]
fn a_running_script_keeps_its_old_text_and_the_file_its_metadata() {
    let pit = Pit::new();
    let script = pit.executable("job.sh", "#!/bin/bash\n# first\ncat ../gate\necho old ending\n");
    pit.sh("mkfifo ../gate; chmod 2750 job.sh; ln -s job.sh link; echo one > shared; ln shared ../other");
    let has_attribute = rustix::fs::setxattr(&script, "user.k", b"v", rustix::fs::XattrFlags::empty()).is_ok();
    let _ = std::os::unix::fs::chown(&script, Some(1234), None);
    let before = script.metadata().unwrap();
    let job = pit.command(&script, None).stdout(Stdio::piped()).spawn().unwrap();
    let gate = std::fs::File::options().write(true).open(pit.path("../gate")).unwrap();

    pit.allowed([edit("link", "# first", "# a much longer first line"), edit("shared", "one", "two")]);
    drop(gate);
    assert_eq!(job.wait_with_output().unwrap().stdout, b"old ending\n");
    let after = script.metadata().unwrap();
    assert_eq!((after.mode(), after.uid()), (before.mode(), before.uid()));
    assert_eq!(rustix::fs::getxattr(&script, "user.k", &mut [0; 8][..]).is_ok(), has_attribute);
    assert_eq!(pit.sh("readlink link; cat ../other; ls -A"), "job.sh\ntwo\njob.sh\nlink\nshared\n");
}

#[test]
fn a_kill_during_an_edit_leaves_the_old_or_the_new_file() {
    let pit = Pit::new();
    let body = "0123456789\n".repeat(400_000);
    let versions = [format!("old\n{body}"), format!("a longer first line\n{body}")];
    let mut random = fastrand::Rng::with_seed(14);
    for _ in 0..8 {
        let path = pit.write("big", &versions[0]);
        let model = Model::calling([edit("big", "old", "a longer first line")]);
        let mut agent = pit.triptych(&model, &[BYPASS[0], BYPASS[1], "-p", "go"]);
        let mut agent = agent.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
        assert!(eventually(|| model.count() > 0));
        // A reader is a faster witness than a kill.
        let deadline = std::time::Instant::now() + std::time::Duration::from_millis(random.u64(..150));
        while std::time::Instant::now() < deadline {
            assert!(versions.contains(&std::fs::read_to_string(&path).unwrap()));
        }
        agent.kill().unwrap();
        agent.wait().unwrap();
        assert!(versions.contains(&pit.text("big")));
    }
}

#[test]
fn two_instances_that_edit_one_file_lose_no_edit_and_undo_only_their_own() {
    let pit = Pit::new();
    let render = |get_word: &dyn Fn(usize) -> &'static str| -> String {
        (0..80).map(|n| format!("{} {n};\n\n\n", get_word(n))).collect()
    };
    pit.write("shared", render(&|_| "line"));
    let ids = ["11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"];
    std::thread::scope(|scope| {
        for (first, id) in ids.into_iter().enumerate() {
            let edit_line = |n| edit("shared", &format!("line {n};"), &format!("edited {n};"));
            let calls: Vec<Call> = (first..80).step_by(2).map(edit_line).collect();
            let pit = &pit;
            scope.spawn(move || pit.results(&[BYPASS[0], BYPASS[1], "--session-id", id], calls));
        }
    });
    assert_eq!(pit.text("shared"), render(&|_| "edited"));
    pit.undo(&[ids[0]]).assert_ok();
    assert_eq!(pit.text("shared"), render(&|n| ["line", "edited"][n % 2]));
}

#[test]
fn a_match_inside_a_multibyte_character_is_refused() {
    let replace_all =
        |old: &str| ("Edit", json!({"file_path": "f", "old_string": old, "new_string": "Z", "replace_all": true}));
    let utf16: Vec<u8> = "A = 1\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases = [
        (encoding_rs::SHIFT_JIS.encode("A = アイテム\n").0.to_vec(), "A"),
        (encoding_rs::BIG5.encode("\\ 許功蓋\n").0.to_vec(), "\\"),
        (encoding_rs::ISO_2022_JP.encode("% アイテム\n").0.to_vec(), "%"),
        (utf16, "A"),
    ];
    for (bytes, old) in cases {
        let pit = Pit::new();
        pit.write("f", &bytes);
        assert_has(&pit.allowed([replace_all(old)])[0].text, "matches part of a character");
        assert_eq!(pit.bytes("f"), bytes);
    }
    let pit = Pit::new();
    pit.write("f", encoding_rs::SHIFT_JIS.encode("name = アイテム name\n").0);
    pit.allowed([replace_all("name")]);
    assert_eq!(pit.bytes("f"), *encoding_rs::SHIFT_JIS.encode("Z = アイテム Z\n").0);
}

/// The model runs `disturbance` as the user before its second call. It may race with the baseline.
fn run_disturbed(pit: &Pit, disturbance: &str, second_call: Call) -> Run {
    let mut disturb = pit.command("bash", None);
    disturb.args(["-c", disturbance]).current_dir(&pit.home);
    let mut calls = vec![second_call, write("first", "1\n")];
    let model = Model::with(move |_| {
        if calls.len() == 1 {
            assert!(disturb.status().unwrap().success());
        }
        calls.pop().map_or(Reply::text("Done."), |call| Reply::calls([call]))
    });
    pit.headless(&model, &BYPASS)
}

#[test]
fn a_renamed_project_stops_the_turn_before_the_next_write() {
    for call in [write("src/second", "2\n"), bash("mkdir -p ~/project/src")] {
        let pit = Pit::new();
        let run = run_disturbed(&pit, "mv project renamed", call);
        run.assert_fails(1, &["project no longer exists: it was renamed or removed"]);
        assert!(!pit.project.exists());
    }
}

#[test]
fn a_removed_data_directory_is_reported_and_the_conversation_saved_again() {
    let pit = Pit::new();
    let run = run_disturbed(
        &pit,
        &format!("until rm -r '{}'; do :; done", pit.data_dir().display()),
        bash("echo 2 > second"),
    );
    assert_has(&run.assert_ok().stderr, "was removed. The conversation is saved there again");
    assert_eq!(pit.transcript()[0]["type"], "start");
    assert_has(&pit.undo(&[]).stdout, "first (there is no copy)");
    assert_eq!(pit.sh("ls"), "first\n");
}

#[test]
fn nothing_is_written_unasked_while_the_conversation_cannot_be_saved() {
    let pit = Pit::new();
    // A file in its place blocks it for root too.
    let data_directory = pit.data_dir().display().to_string();
    let run = run_disturbed(
        &pit,
        &format!("until rm -rf '{data_directory}' && true > '{data_directory}'; do :; done"),
        bash("rm first"),
    );
    assert_eq!(run.code, Some(1), "{run:?}");
    assert_has(&run.stderr, "it could not be undone, because");
    assert_eq!((run.stdout.trim(), pit.text("first")), ("Done.", "1\n".into()));
}

#[test]
fn a_command_ends_when_the_program_is_killed_right_after_starting_it() {
    for command in [
        "echo $$ > pid; kill -9 $PPID; exec sleep 100",
        "timeout 100 sh -c \"echo \\$\\$ > pid; kill -9 $PPID; exec sleep 100\"",
    ] {
        if command.starts_with("timeout") && !cfg!(target_os = "linux") {
            continue;
        }
        let pit = Pit::new();
        assert_eq!(pit.headless(&Model::calling([bash(command)]), &BYPASS).code, None);
        pit.assert_gone("pid");
    }
}

#[test]
fn a_file_whose_snapshot_cannot_be_stored_is_not_replaced() {
    let pit = Pit::new();
    let content = "word ".repeat(100_000);
    pit.write("large", &content);
    let model = Model::calling([(
        "Edit",
        json!({"file_path": "large", "old_string": "word ", "new_string": "", "replace_all": true}),
    )]);
    Run::of(&mut pit.after("ulimit -f 300", &model, &[BYPASS[0], BYPASS[1], "-p", "go"]), b"").assert_ok();
    assert_has(&model.last().results()[0].text, "its snapshot for undo does not fit");
    assert_eq!(pit.text("large"), content);
}
