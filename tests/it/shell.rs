//! The Bash tool.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use serde_json::json;

use crate::api::ESC;
use crate::support::{Model, Pit, assert_has, bash, read};

#[test]
fn a_failure_is_an_error_with_both_streams_and_the_code() {
    let results = Pit::new().allowed([bash("echo out; printf err >&2; exit 3"), bash("kill -9 $$"), bash(" ")]);
    assert_eq!((&*results[0].text, results[0].is_error), ("out\nerr\nExit code: 3", true));
    assert_eq!([&results[1].text, &results[2].text], ["Exit code: 137", "The command is empty."]);
}

#[test]
fn the_directory_carries_over_and_variables_and_keys_do_not() {
    let pit = Pit::new().with_env("OPENAI_API_KEY", "secret");
    pit.write("sub/a.txt", "inside");
    let results = pit.allowed([
        bash("cd sub; export X=1; exit 1"),
        bash("echo ${PWD##*/} $X$ANTHROPIC_API_KEY$OPENAI_API_KEY$BASH_ENV"),
        read("a.txt"),
    ]);
    assert_has(&results[0].text, "The working directory is now");
    assert_eq!([&results[1].text, &results[2].text], ["sub\n", "1\tinside\n"]);
}

#[test]
fn s1_nothing_waits_for_a_terminal() {
    let pit = Pit::repository().with_env("PAGER", "less").with_env("EDITOR", "vi");
    pit.sh("for n in $(seq 200); do git commit -q --allow-empty -m \"change $n\"; done; touch new; git add new");
    let model = Model::calling([
        bash("git log --oneline"),
        bash("git commit"),
        bash("read answer"),
        bash("echo Pass''phrase: >/dev/tty; read p </dev/tty"),
    ]);
    let pty = pit.tui(&model, &["--allowedTools", "Bash", "go"]);
    pty.wait_for("FINISHED");
    let results = model.last().results();
    assert_eq!(results[0].text.lines().count(), 201);
    assert_has(&results[1].text, "empty commit message");
    assert_eq!(results[2].text, "Exit code: 1");
    assert_has(&results[3].text, "/dev/tty");
    assert!(!pty.raw().contains("Passphrase"));
}

#[test]
fn a_command_starts_alike_whether_it_is_confined_or_not() {
    for flags in [&[][..], &["--allowedTools", "Bash"]] {
        let pit = Pit::new();
        pit.write("long.txt", "line\n".repeat(200_000));
        // With SIGPIPE ignored, cat would complain.
        let results = pit.results(flags, [bash("cat long.txt | head -1"), bash("cat")]);
        assert_eq!([&results[0].text, &results[1].text], ["line\n", "(no output)"]);

        let own = pit.executable("../own/bash", "#!/bin/sh\necho the own bash\n");
        pit.claude_settings("..", &serde_json::json!({"env": {"PATH": own.parent().unwrap()}}));
        assert_eq!(pit.results(flags, [bash("pwd")])[0].text, "the own bash\n");
    }
}

#[test]
fn a_running_command_does_not_outlive_a_kill_and_a_finished_one_keeps_its_children() {
    let (pit, stubborn) = (Pit::new(), "trap '' TERM PIPE; echo $$ > pid; sleep 0.2; echo $((6 * 7))nd; sleep 60; :");
    let model = Model::calling([
        bash("sleep 60 & echo $! > child; sleep 0.2"),
        bash("sleep 0.2; kill -0 $(cat child) && kill $(cat child)"),
        bash(stubborn),
    ]);
    let pty = pit.tui(&model, &["--allowedTools", "Bash", "go"]);
    pty.wait_for("42nd");
    assert!(model.last().results().iter().all(|result| !result.is_error));
    pty.signal(rustix::process::Signal::KILL);
    pit.assert_gone("pid");
}

#[test]
fn s2_a_background_child_holds_nothing_up_and_ends_with_the_program() {
    let pit = Pit::new();
    let ticker = bash("(while :; do echo tick; echo >> ticks; sleep 0.02; done) & echo $! > pid; echo started");
    let stubborn = bash("env -i /bin/sh -c 'trap \"\" TERM HUP; echo $$ > stubborn; while :; do sleep 1; done' &");
    let results = pit.allowed([
        ticker,
        stubborn,
        bash("until [ -s stubborn ] && test \"$(wc -l < ticks)\" -gt 5; do sleep 0.01; done"),
    ]);
    assert_has(&results[0].text, "started");
    assert!(!results[2].is_error, "{results:?}");
    pit.assert_gone("pid");
    pit.assert_gone("stubborn");
}

#[test]
#[cfg(target_os = "linux")]
fn a_daemon_ends_with_the_program_too() {
    let pit = Pit::new();
    pit.allowed([bash(
        "setsid -f sh -c 'echo $$ > pid; exec sleep 300' >/dev/null 2>&1; until [ -s pid ]; do sleep 0.01; done",
    )]);
    pit.assert_gone("pid");
}

const PIPELINE: &str =
    "echo begun; sh -c 'echo $$ > first; exec sleep 300' | sh -c 'trap \"\" TERM; echo $$ > second; exec sleep 300'";

#[test]
fn s3_a_timeout_ends_the_whole_pipeline() {
    let pit = Pit::new();
    let alive = bash("for pid in $(cat first second); do ps -o stat= -p $pid | grep -v Z; done; true");
    let results = pit.allowed([("Bash", json!({"command": PIPELINE, "timeout": 1000})), alive]);
    assert_eq!(results[0].text, "begun\nThe command timed out after 1 s and was stopped.\nExit code: 124");
    assert!(!results[1].text.contains('S'), "{results:?}");
}

#[test]
fn s3_escape_ends_the_whole_pipeline() {
    let (pit, model) = (Pit::new(), Model::calling([bash(PIPELINE)]));
    let pty = pit.tui(&model, &["--allowedTools", "Bash", "go"]);
    pit.pid("first");
    pit.pid("second");
    pty.press(ESC, "Stopped.");
    pit.assert_gone("first");
    pit.assert_gone("second");
    pty.submit("and?");
    assert_eq!(model.request(1).results()[0].text, "begun\nThe person interrupted the command.");
}

#[test]
fn s4_an_endless_flood_is_capped_and_the_screen_stays_alive() {
    let (pit, model) = (
        Pit::new(),
        Model::calling([bash("yes & echo first"), bash("echo first; yes | head -c 300000000; echo $$ > past; yes")]),
    );
    let pty = pit.tui(&model, &["--allowedTools", "Bash", "go"]);
    pty.wait_for("head -c");
    pit.pid("past");
    pty.press("typing", "› typing");
    if let Ok(status) = std::fs::read_to_string(format!("/proc/{}/status", pty.pid())) {
        let peak_kib: u64 = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
        assert!(peak_kib < 100_000, "{peak_kib} KiB");
    }
    pty.press(ESC, "Stopped.");
    pty.send("\r");
    let shown = model.request(2).results().remove(1).text;
    assert!(shown.starts_with("first\ny\n") && shown.contains("bytes left out") && shown.len() < 31_000);
    let stored = pit.path(shown.split(" are in ").nth(1).unwrap().split(';').next().unwrap()).metadata().unwrap().len();
    assert!((256 << 20..257 << 20).contains(&stored), "{stored}");
}

#[test]
fn the_model_can_read_the_rest_of_a_shortened_output() {
    let model = Model::with(|request| match &request.results()[..] {
        [] => crate::support::Reply::calls([bash("seq 100000")]),
        [shortened] => {
            let path = shortened.text.split("All is in ").nth(1).unwrap().split(';').next().unwrap();
            crate::support::Reply::calls([("Read", json!({"file_path": path, "offset": 50_000, "limit": 1}))])
        }
        _ => crate::support::Reply::text("done"),
    });
    Pit::new().headless(&model, &[]).assert_ok();
    assert_has(&model.last().results()[1].text, "50000\t50000\n");
}

#[test]
fn s5_a_removed_directory_falls_back_to_the_root() {
    let pit = Pit::new();
    let results =
        pit.allowed([bash("mkdir scratch && cd scratch"), bash("rmdir ../scratch"), bash("pwd"), bash("true")]);
    assert!(results[2].text.starts_with(&format!("{}\n", pit.project.display())));
    assert_has(&results[2].text, "scratch is gone");
    assert_eq!(results[3].text, "(no output)");
}

#[test]
fn s6_commands_mean_what_they_mean_in_plain_bash() {
    let commands = [
        "cat <<EOF\nbody\nEOF",
        "echo a # note",
        "echo 'a != b' | cat",
        "set -x; echo $0 $# $LINENO",
        "set -eu; echo é",
        "trap 'echo bye' EXIT",
    ];
    let pit = Pit::new();
    for (command, result) in commands.iter().zip(pit.allowed(commands.map(bash))) {
        assert_eq!(result.text, pit.sh(&format!("exec 2>&1; {command}")), "{command}");
    }
}

#[test]
fn s7_a_split_character_arrives_whole() {
    assert_eq!(
        Pit::new().allowed([bash(r"printf '\xe2'; sleep 0.1; printf '\x82\xac ok \xff end'")])[0].text,
        "€ ok \u{fffd} end"
    );
}

#[test]
fn s8_a_variable_that_is_not_utf8_does_no_harm() {
    assert_eq!(
        Pit::new().with_env("ODD", OsString::from_vec(vec![0xff, 0xfe])).allowed([bash("echo ok")])[0].text,
        "ok\n"
    );
}
