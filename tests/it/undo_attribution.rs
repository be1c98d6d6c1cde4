//! Which changes during a tool call count as its own.

use std::process::Stdio;

use serde_json::json;

use crate::support::{Model, Pit, Reply, Run, assert_has, bash, edit, write};
use crate::undo::{BYPASS, assert_leaves, assert_round_trip, changes, turn};

/// Blocks a command, without using the processor, until the user's script in `run_with_user` has ended.
pub const WAIT: &str = "cat ../gate";

/// Runs `during` while `command` is at its `WAIT`. The pauses make the user's saves distinct moments.
pub fn run_while(pit: &Pit, flags: &[&str], command: &str, during: impl FnOnce()) {
    pit.sh("rm -f ../gate; mkfifo ../gate");
    let model = Model::calling([bash(command)]);
    std::thread::scope(|scope| {
        let agent = scope.spawn(|| pit.headless(&model, flags).assert_ok());
        let gate = std::fs::File::options().write(true).open(pit.path("../gate")).unwrap();
        pit.sh("sleep 0.15");
        during();
        pit.sh("sleep 0.15");
        drop(gate);
        agent.join().unwrap();
    });
}

pub fn run_with_user(pit: &Pit, command: &str, user_script: &str) {
    run_while(pit, &BYPASS, command, || drop(pit.sh(user_script)));
}

#[test]
fn files_that_the_user_saves_during_a_command_stay() {
    let commands = [
        format!("echo own > own.txt; {WAIT}"),
        format!("sh -c 'echo own > $0.txt; {WAIT}' own"),
        format!("./generate.sh; {WAIT}"),
    ];
    for command in commands {
        let pit = Pit::repository();
        pit.executable("generate.sh", "#!/bin/sh\necho own > own.txt\n");
        pit.sh("echo old > a.py; echo old > removed.py; echo old > renamed.py");
        let user_script = "echo saved > a.tmp; mv a.tmp a.py; echo mine > mine.md; rm removed.py; mv renamed.py new.py; \
            mkdir notes; echo idea > notes/idea; chmod 600 package.json";
        run_with_user(&pit, &command, user_script);
        let mut expected = pit.tree();
        expected.remove(std::path::Path::new("own.txt")).unwrap();

        let run = pit.undo(&["--force"]).assert_ok();
        assert_has(&run.stdout, "mine.md  leave alone: it changed during the tool call, with no known writer");
        assert_has(&run.stdout, "Undid the changes to 1 file: own.txt.");
        assert_has(&run.stderr, "--all includes");
        assert_eq!(pit.tree(), expected, "{command}");

        pit.undo(&["--all"]).assert_ok();
        assert_eq!(pit.sh("ls; cat a.py"), "a.py\ngenerate.sh\npackage.json\nremoved.py\nrenamed.py\nold\n");
        pit.undo(&["--redo"]).assert_ok();
        assert_eq!(pit.tree(), expected);
    }
}

#[test]
fn a_file_that_both_the_command_and_the_user_wrote_is_not_selected() {
    for command in [format!("echo own >> a.py; {WAIT}"), format!("{WAIT}; ./format.sh")] {
        let pit = Pit::new();
        pit.executable("format.sh", "#!/bin/sh\nsed s/old/OLD/ a.py > a.new; mv a.new a.py\n");
        pit.write("a.py", "old\n");
        run_with_user(&pit, &command, "echo mine >> a.py");
        let before = pit.tree();
        assert_leaves(&pit.undo(&[]), &["a.py  leave alone", "no known writer"]);
        assert_eq!(pit.tree(), before);
    }
}

#[test]
fn a_save_between_two_attributed_changes_is_merged() {
    let pit = Pit::new();
    pit.sh("seq 20 > a; mkfifo ../gate");
    let model = Model::calling([edit("a", "2\n3\n", "two\n3\n"), bash(&format!("mkdir -p d; {WAIT}"))]);
    std::thread::scope(|scope| {
        scope.spawn(|| pit.headless(&model, &BYPASS).assert_ok());
        pit.sh("{ echo mine >> a; } > ../gate");
    });
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.text("a"), pit.sh("seq 20; echo mine"));
}

#[test]
fn a_save_during_a_busy_build_stays() {
    check_save_during_build("./build.sh");
    check_save_during_build("black . && ./build.sh");
}

fn check_save_during_build(command: &str) {
    let pit = Pit::repository();
    pit.sh("echo target > .gitignore; mkdir target; echo old > a.py");
    let build =
        "(until [ -e ../over ]; do seq 2000 >> target/log; echo progress; sleep 0.005; done) & cat ../gate; wait";
    pit.executable("build.sh", &format!("#!/bin/sh\n{build}\n"));
    pit.program("black", "true");
    run_with_user(&pit, command, "sleep 0.3; echo saved > a.py; echo mine > mine.md; sleep 0.3; touch ../over");
    pit.undo(&[]);
    assert_eq!(pit.sh("cat a.py mine.md"), "saved\nmine\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_slow_generator_keeps_its_files_while_the_user_saves() {
    let pit = Pit::repository();
    pit.sh("mkdir out; echo stale > out/stale; echo old > src.txt; echo old > a.py");
    let steps = "rm out/stale; for n in 1 2 3 4; do echo step $n; seq $n 900 > out/$n; sleep 0.2; done";
    let rest = "mkdir -p new/deep; seq 50 > new/deep/file; sleep 0.2; tr a-z A-Z < src.txt > tmp; mv tmp src.txt";
    pit.executable("generate.sh", &format!("#!/bin/sh\n{steps}\n{WAIT}\n{rest}\n"));
    let mut expected = pit.tree();
    run_with_user(&pit, "./generate.sh", "echo saved > a.py");
    expected.insert("a.py".into(), pit.tree()[std::path::Path::new("a.py")].clone());
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.tree(), expected);
}

#[test]
#[ignore = "needs bubblewrap and user namespaces"]
fn a_sandboxed_generator_keeps_its_files() {
    let pit = Pit::new();
    pit.executable("generate.sh", "#!/bin/sh\necho started; seq 9 > first; sleep $1; seq 99 > second\n");
    let before = pit.tree();
    for command in ["./generate.sh 0", "./generate.sh 0.7"] {
        pit.results(&["--permission-mode", "sandbox"], [bash(command)]);
        assert_has(&pit.undo(&[]).assert_ok().stdout, "2 files: first, second.");
        assert_eq!(pit.tree(), before);
    }
}

#[test]
fn what_another_instance_records_never_belongs_to_this_one() {
    for other_call in [write("b.txt", "theirs\n"), bash("sh -c 'echo theirs > $0' b.txt")] {
        let pit = Pit::new();
        let id = "11111111-1111-4111-8111-111111111111";
        let flags = [BYPASS[0], BYPASS[1], "--session-id", id];
        run_while(&pit, &flags, &format!("echo own > own.txt; {WAIT}"), || drop(pit.results(&BYPASS, [other_call])));
        let run = pit.undo(&[id, "--all"]).assert_ok();
        assert!(!run.stdout.contains("b.txt"), "{run:?}");
        assert_eq!(pit.sh("ls; cat b.txt"), "b.txt\ntheirs\n");
    }
}

#[test]
fn a_save_before_a_crash_stays_and_the_commands_files_go() {
    let pit = Pit::new();
    pit.executable("generate.sh", &format!("#!/bin/sh\nseq 100 > generated\n{WAIT}\n"));
    pit.sh("mkfifo ../gate");
    let model = Model::calling([bash("echo named > named; ./generate.sh")]);
    let mut agent = pit.triptych(&model, &[BYPASS[0], BYPASS[1], "-p", "go"]).stdin(Stdio::null()).spawn().unwrap();
    let gate = std::fs::File::options().write(true).open(pit.path("../gate")).unwrap();
    pit.sh("sleep 0.3; echo mine > mine; sleep 0.3");
    agent.kill().unwrap();
    agent.wait().unwrap();
    drop(gate);
    pit.undo(&[]).assert_ok();
    let expected = if cfg!(target_os = "linux") { "generate.sh\nmine\n" } else { "generate.sh\ngenerated\nmine\n" };
    assert_eq!(pit.sh("ls"), expected);
}

#[test]
fn what_hooks_change_belongs_to_the_turn() {
    for event in ["PreToolUse", "PostToolUse", "Stop"] {
        let pit = Pit::new();
        pit.config(format!(
            "[[hooks.{event}]]\ncommand = \"for f in *.py; do echo formatted >> $f; done; touch made\"\n"
        ));
        pit.sh("echo old > a.py; echo other > b.py");
        let before = pit.tree();
        pit.results(&BYPASS, [edit("a.py", "old", "new")]);
        let after = pit.tree();
        assert_has(&pit.undo(&[]).assert_ok().stdout, "3 files: a.py, b.py, made.");
        assert_eq!(pit.tree(), before, "{event}");
        pit.undo(&["--redo"]).assert_ok();
        assert_eq!(pit.tree(), after, "{event}");
    }
}

#[test]
fn a_hook_that_only_reads_does_not_make_its_turn_the_one_to_undo() {
    let pit = Pit::new();
    pit.config("[[hooks.Stop]]\ncommand = \"ls\"\n");
    assert_round_trip(&pit, &["echo 1 > a"]);
    pit.ask(&Model::new([Reply::text("Nothing to do.")]), &["-c"], "look");
    assert_has(&pit.undo(&[]).assert_ok().stdout, "1 file: a.");
}

#[test]
#[cfg(debug_assertions)]
fn a_panic_while_recording_leaves_a_gap_and_a_log_line() {
    for call in [bash("echo 2 > b"), write("b", "2")] {
        let pit = Pit::new();
        turn(&pit, &["echo 1 > a"]);
        let model = Model::calling([call]);
        let mut command = pit.command(env!("CARGO_BIN_EXE_triptych"), Some(&model));
        command.env("TRIPTYCH_TEST_RECORDING_PANIC", "1").args(["-c", BYPASS[0], BYPASS[1], "-p", "go"]);
        Run::of(&mut command, b"").assert_ok();
        assert_eq!(changes(&pit)["count"], json!(0));
        assert_has(&std::fs::read_to_string(pit.data_dir().join("triptych.log")).unwrap(), "changes panicked");
        assert_leaves(&pit.undo(&[]), &["recording it failed"]);
        assert_eq!(pit.sh("ls"), "a\nb\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_save_stays_although_the_command_wrote_more_at_the_same_moment() {
    let pit = Pit::new();
    pit.sh("mkfifo ../start ../saved");
    pit.executable(
        "build.sh",
        "#!/bin/sh\nsleep 0.3\n: > ../start\nseq 3000 > ../noise\ncat ../saved\nseq 3000 > ../noise\nsleep 0.3\n",
    );
    let model = Model::calling([bash("./build.sh")]);
    std::thread::scope(|scope| {
        scope.spawn(|| pit.headless(&model, &BYPASS).assert_ok());
        // It outlives the save, as an editor does.
        pit.sh(": < ../start; echo 'a paragraph that the user has just saved' > mine; : > ../saved; sleep 0.5");
    });
    assert_leaves(&pit.undo(&[]), &["mine  leave alone"]);
}
