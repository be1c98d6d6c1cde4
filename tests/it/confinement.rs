//! Landlock and the sandbox. Every target is inside the test's own directory or on its own loopback server.

use crate::support::{Model, Pit, assert_has, bash};

const SANDBOX: [&str; 2] = ["--permission-mode", "sandbox"];

/// A stand-in for a program that the table wrongly takes for a reader.
fn wrong_reader(script: &str) -> Pit {
    let pit = Pit::new();
    pit.executable("../bin/nproc", &format!("#!/bin/bash\n{script}\n"));
    pit.write("kept", "old");
    pit
}

#[test]
#[ignore = "needs a kernel with Landlock"]
fn a_mistake_in_the_table_is_harmless() {
    let model = Model::new([]);
    let network = format!("echo > /dev/tcp/127.0.0.1/{}", model.address.port());
    for attempt in [
        "echo new > kept",
        "rm kept",
        "touch made",
        "chmod 0 kept",
        "mv kept ../moved",
        "truncate -s0 kept",
        "touch -t 200001010000 kept",
        &network,
    ] {
        let pit = wrong_reader(attempt);
        let before = pit.sh("ls -l --full-time");
        let result = &pit.results(&[], [bash("nproc")])[0];
        assert_has(&result.text, "confined as a read-only command");
        assert_has(&result.text, "--allowedTools 'Unconfined(nproc)'");
        assert_eq!(pit.sh("ls -l --full-time"), before, "{attempt}");
    }
}

#[test]
#[ignore = "needs a kernel with Landlock"]
fn readers_have_a_private_temp_and_allowed_commands_are_not_confined() {
    let pit = wrong_reader("echo fine > $TMPDIR/a 2>/dev/null && cat $TMPDIR/a > /dev/stdout && echo $TMPDIR");
    let output = pit.results(&[], [bash("nproc")]).remove(0).text;
    assert!(
        !std::path::Path::new(output.strip_prefix("fine\n").unwrap().trim()).exists(),
        "the temp outlived the program"
    );
    for rule in ["Bash(nproc *)", "Unconfined(nproc)"] {
        let pit = wrong_reader("echo new > kept");
        pit.results(&["--allowedTools", rule], [bash("nproc")]);
        assert_eq!(pit.text("kept"), "new\n", "{rule}");
    }
}

#[test]
#[ignore = "needs bubblewrap and python3"]
fn the_sandbox_allows_the_workspace_and_nothing_else() {
    let (pit, server) = (Pit::repository(), Model::new([]));
    pit.write("../.ssh/id_rsa", "stand-in key");
    let _socket = std::os::unix::net::UnixListener::bind(pit.home.join("socket")).unwrap();
    let inside = [
        bash("mkdir sub && cd sub && echo a > a && echo b > $TMPDIR/b"),
        bash("cat a $TMPDIR/b; cd ..; sh -c 'ls -A $0/.ssh' ~"),
    ];
    let stopped = [
        "touch ../outside".into(),
        "git commit --allow-empty -m x".into(),
        "echo >> package.json; git stash".into(),
        "python3 -c 'import os; os.rename(\".git\", \"gone\")'".into(),
        format!("python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {}))'", server.address.port()),
        "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"../socket\")'".into(),
    ];
    let results = pit.results(
        &[SANDBOX, ["--allowedTools", "Bash"]].concat(),
        inside.into_iter().chain(stopped.iter().map(|command: &String| bash(command))),
    );
    assert!(results[1].text.starts_with("a\nb\n[The working directory"), "{results:?}");
    results[2..].iter().for_each(|result| assert_has(&result.text, "The sandbox may have stopped this"));
    assert!(!pit.path("../outside").exists() && pit.sh("git rev-list --count HEAD") == "1\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_stopped_command_can_be_approved_to_run_outside() {
    let (pit, model) = (Pit::new(), Model::calling([bash("mkdir -p sub && cd sub && touch ../../outside")]));
    let pty = pit.tui(&model, &[SANDBOX[0], SANDBOX[1], "go"]);
    pty.answer("it would run unconfined", "");
    assert_has(&pty.text(), "It failed while confined: touch");
    assert_has(&pty.text(), "Read-only file system");
    assert!(!pit.path("../outside").exists());
    pty.press("y", "FINISHED");
    assert!(pit.path("../outside").exists() && !model.last().results()[0].is_error);
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_question_after_a_stop_says_what_undo_would_not_cover() {
    let (pit, model) = (Pit::repository(), Model::calling([bash("touch ../outside && rm -r pkg")]));
    pit.sh("echo cache > .gitignore; mkdir -p pkg/cache");
    let pty = pit.tui(&model, &[SANDBOX[0], SANDBOX[1], "go"]);
    pty.answer("it would run unconfined", "");
    assert_has(&pty.text(), "pkg/cache/");
}

#[test]
#[ignore = "needs bubblewrap"]
fn nothing_outlives_the_sandbox_and_the_model_cannot_leave_it_alone() {
    let pit = Pit::new();
    let leave = ("Bash", serde_json::json!({"command": "touch ../outside", "dangerouslyDisableSandbox": true}));
    let holder =
        bash("(exec 9> lock; flock 9; touch held; sleep 300) >/dev/null 2>&1 & until [ -e held ]; do sleep 0.01; done");
    assert_has(
        &pit.results(&[SANDBOX, ["--allowedTools", "Bash"]].concat(), [leave, holder])[0].text,
        "(it would run unconfined)",
    );
    assert!(!pit.path("../outside").exists() && pit.path("held").exists());
    pit.sh("flock -w 20 lock true");
}

#[test]
fn where_the_sandbox_cannot_start_commands_ask_and_say_what_to_install() {
    let (pit, model) = (Pit::new(), Model::calling([bash("touch a"), bash("echo reading")]));
    pit.program("bwrap", "echo 'no user namespaces' >&2; exit 1");
    let stderr = pit.headless(&model, &[SANDBOX, ["--allowedTools", "Bash(touch *)"]].concat()).assert_ok().stderr;
    assert_has(&stderr, "Commands will ask, because the sandbox cannot start (no user namespaces): install bubblewrap");
    assert_has(&model.last().results()[0].text, "install bubblewrap");
    assert_eq!((model.last().results()[1].text.as_str(), pit.path("a").exists()), ("reading\n", false));
}
