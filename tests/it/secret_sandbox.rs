//! What the sandbox hides and protects, and which blocked commands are repeated outside it. Every secret is fake.

use crate::support::{Model, Pit, assert_has, bash};

const SANDBOX: [&str; 2] = ["--permission-mode", "sandbox"];
const SECRET_FILES: [&str; 8] = [
    ".env",
    "a/b/c/d/e/.env.local",
    "build/server.key",
    "private/notes.txt",
    "../.config/gh/hosts.yml",
    "../.docker/config.json",
    "../.local/share/triptych/baselines/old",
    "../documents/tax/2026.txt",
];
const DENY_RULES: [&str; 3] = ["--disallowedTools", "Read(private/**)", "Read(~/documents/tax/**)"];

fn create_project() -> Pit {
    let pit = Pit::repository();
    for path in SECRET_FILES {
        pit.write(path, "fakevalue\n");
    }
    pit.write(".gitignore", "build\n");
    pit.write("a/b/public.txt", "public\n");
    // The verdict cannot see which files a script opens.
    pit.program("dump", &format!("cat a/b/public.txt {} \"$@\" 2>&1; true", SECRET_FILES.join(" ")));
    pit
}

#[test]
#[ignore = "needs bubblewrap"]
fn secrets_are_hidden_at_any_depth_and_in_the_home() {
    let pit = create_project();
    pit.write("../.config/triptych/credentials.toml", "version = 1\n# fakevalue\n");
    pit.program("generate", "echo fakevalue > a/b/c/new.pem");
    pit.program("reread", "cat a/b/c/new.pem ~/.config/triptych/credentials.toml");
    let calls =
        [bash("dump"), bash("generate"), bash("reread"), bash("cat ~/.config/gh/hosts.yml"), bash("dump; false")];
    let results = pit.results(&[&SANDBOX[..], &DENY_RULES].concat(), calls);
    assert!(results.iter().all(|result| !result.text.contains("fakevalue")), "{results:?}");
    assert_has(&results[0].text, "public\ncat: .env: Permission denied");
    assert_has(&results[4].text, "[The sandbox hides the content of .env, ");
    assert_eq!(pit.text(".env"), "fakevalue\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn approved_secrets_stored_outputs_and_git_status_are_unaffected() {
    let pit = create_project();
    pit.sh("git add .gitignore .env private a/b/public.txt && git commit -qm secrets; echo .env.local >> .git/info/exclude");
    pit.program("search", "grep -rh '^77777$' ~/.local/share/triptych");
    let calls =
        [bash("git status --short"), bash("dump"), bash("seq 100000"), bash("search"), bash("grep -r fakevalue a")];
    let results = pit.results(&[&SANDBOX[..], &["--allowedTools", "Read(./.env)"]].concat(), calls);
    assert_eq!(results[0].text, "(no output)");
    assert_has(&results[1].text, "public\nfakevalue\ncat: a/b/c/d/e/.env.local: Permission denied");
    assert_eq!(results[3].text, "77777\n");
    assert_has(&results[4].text, "[Omitted the content of a/b/c/d/e/.env.local");
}

#[test]
#[ignore = "needs bubblewrap"]
fn copying_a_hidden_path_fails_and_the_note_names_it() {
    let pit = Pit::repository();
    pit.write("app/.env", "fakevalue\n");
    pit.write("deploy/.ssh/id", "fakevalue\n");
    let calls = ["cp -r app app2 && echo copied", "cp -r deploy deploy2 && echo copied"].map(bash);
    for (result, name) in pit.results(&SANDBOX, calls).iter().zip(["app/.env", "deploy/.ssh"]) {
        assert!(result.is_error && !result.text.contains("copied"), "{}", result.text);
        assert_has(&result.text, "Permission denied");
        assert_has(result.text.split("[The sandbox hides").nth(1).unwrap(), name);
    }
    assert!(!pit.path("app2/.env").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn tracked_files_and_settings_without_a_credential_are_not_hidden() {
    let pit = Pit::repository();
    pit.write("tests/server.key", "public1\n");
    pit.write("tests/.aws/config", "public2\n");
    pit.write("denied.pem", "fakevalue\n");
    pit.sh("git add . && git commit -qm fixtures");
    pit.write("tests/.aws/credentials", "fakevalue\n");
    pit.write(".npmrc", "save-exact=true\n//registry.example/:_authToken=${NPM_TOKEN}\n");
    pit.write("../.npmrc", "//registry.example/:_authToken=fakevalue\n");
    pit.program("dump", "cat tests/server.key tests/.aws/* denied.pem .npmrc ~/.npmrc; echo x | tee .npmrc; true");
    let calls = [bash("dump"), bash("touch new; git status -s -uno tests")];
    let results = pit.results(&[&SANDBOX[..], &["--disallowedTools", "Read(denied.pem)"]].concat(), calls);
    for expected in ["public1", "public2", "save-exact"] {
        assert_has(&results[0].text, expected);
    }
    assert!(!results[0].text.contains("fakevalue"), "{}", results[0].text);
    assert_has(&pit.text(".npmrc"), "save-exact");
    assert_eq!(results[1].text, "(no output)");
}

#[test]
#[ignore = "needs bubblewrap"]
fn nested_protected_entries_are_read_only() {
    let pit = Pit::repository();
    let protected = [
        "pkg/a/.git/config",
        "pkg/a/.claude/settings.json",
        "pkg/b/.mcp.json",
        "ci/hooks/pre-commit",
        "db/migrations/1.sql",
    ];
    for path in protected.iter().chain(&["pkg/a/main.rs"]) {
        pit.write(path, "");
    }
    pit.sh("git config core.hooksPath ci/hooks");
    pit.program(
        "overwrite",
        &format!("for f in {} pkg/a/main.rs; do echo x | tee $f; done; true", protected.join(" ")),
    );
    pit.results(&[&SANDBOX[..], &["--disallowedTools", "Edit(db/migrations/**)"]].concat(), [bash("overwrite")]);
    assert_eq!(protected.map(|path| pit.text(path)), [""; 5]);
    assert_eq!(pit.text("pkg/a/main.rs"), "x\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn thousands_of_secret_files_do_not_stop_the_sandbox() {
    let pit = Pit::new();
    pit.sh("mkdir -p tests/certs; for n in $(seq 4000); do echo fakevalue > tests/certs/$n.pem; done; echo public > tests/a");
    pit.program("dump", "cat tests/a tests/certs/1.pem; true");
    let result = pit.results(&SANDBOX, [bash("dump")]).remove(0);
    assert!(result.text.starts_with("public\n") && !result.text.contains("fakevalue"), "{}", result.text);
}

#[test]
#[ignore = "needs bubblewrap 0.11"]
fn a_dry_run_hides_secrets() {
    let pit = create_project();
    let model = Model::calling([bash("dump > collected; grep -c fakevalue collected | sed 's/^/leaks=/'")]);
    let pty = pit.tui(&model, &[&["go"], &DENY_RULES[..]].concat());
    pty.answer("no rule", "r");
    pty.wait_for("leaks=0");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_blocked_command_that_changed_files_is_not_repeated() {
    let pit = Pit::repository();
    pit.write(".gitignore", "cache\n");
    pit.write("cache/deep/run.log", "");
    pit.write("queue/1", "");
    pit.write("queue/2", "");
    let commands = [
        "echo line >> log.md && git add -A",
        "sh -c 'echo line >> cache/deep/run.log' && git add -A",
        "echo line >> $TMPDIR/count && git add -A",
        "find queue -type f -delete -quit && git add -A",
    ];
    let model = Model::calling(commands.map(bash));
    // A prompt to repeat a command would keep the turn from finishing.
    pit.tui(&model, &[SANDBOX[0], SANDBOX[1], "go"]).wait_for("FINISHED");
    for (result, changed) in model.last().results().iter().zip(["log.md", "cache/deep/run.log", "/count", "queue"]) {
        assert_has(&result.text, &format!("{changed}, so it was not repeated outside the sandbox"));
    }
    assert_eq!([pit.text("log.md"), pit.text("cache/deep/run.log")], ["line\n"; 2]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_blocked_command_that_changed_nothing_can_be_repeated() {
    let pit = Pit::repository();
    let model = Model::calling([bash("echo line >> log.md"), bash("git add -A")]);
    let pty = pit.tui(&model, &[SANDBOX[0], SANDBOX[1], "go"]);
    pty.answer("it would run unconfined", "y");
    pty.wait_for("FINISHED");
    assert_eq!(pit.sh("git status --short"), "A  log.md\n");
}
