//! Secret files stay out of searches and of git's output, without a prompt. Every secret is fake.

use serde_json::json;

use crate::support::{Model, Pit, Reply, ToolResult, assert_has, bash, read, write};

const SECRET: &str = "fakevalue";
const DENY_RULE: [&str; 2] = ["--disallowedTools", "Read(secrets/**)"];

fn run_commands(pit: &Pit, flags: &[&str], commands: &[&str]) -> Vec<ToolResult> {
    pit.results(flags, commands.iter().map(|command| bash(command)))
}

/// Asserts that each command runs, prints `expected` and no secret, and tells the model about the omission.
#[track_caller]
fn assert_omitted(pit: &Pit, flags: &[&str], commands: &[&str], expected: &str) {
    for (command, result) in commands.iter().zip(run_commands(pit, flags, commands)) {
        let is_correct = result.text.contains(expected)
            && result.text.contains("[Omitted the content of ")
            && !result.text.contains(SECRET);
        assert!(is_correct && !result.is_error, "{command}:\n{}", result.text);
    }
}

fn create_project() -> Pit {
    let pit = Pit::repository();
    pit.write("apps/web/server/deep/er/.env", "TOKEN=fakevalue1\n");
    pit.write("apps/web/server/.env.example", "TOKEN=example\n");
    pit.write("apps/web/main.py", "TOKEN = public1\n");
    pit.write("server [1].key", "TOKEN=fakevalue2\n");
    pit.write("secrets/é db.txt", "TOKEN=fakevalue3\n");
    pit.sh("git add . && git commit -qm 'add files'");
    pit
}

/// Each file has a committed change and an uncommitted one.
fn create_history() -> Pit {
    let pit = create_project();
    let append = "for f in secrets/* apps/web/server/deep/er/.env; do echo MORE=fakevalue4 >> \"$f\"; done";
    pit.sh(&format!("{append}; echo public2 >> apps/web/main.py; git commit -qam second"));
    pit.sh(&format!("{append}; echo public3 >> apps/web/main.py"));
    pit
}

#[test]
fn recursive_searches_skip_secrets_at_any_depth() {
    let commands = [
        "grep -rn TOKEN .",
        "grep -rh TOKEN",
        "grep -roh 'TOKEN.*' . | sort | cut -c1-80",
        "grep -e TOKEN --recursive -- apps",
        "grep -rn TOKEN *",
        "(cd apps/web && timeout 60 /usr/bin/grep -r TOKEN \"$PWD\")",
        "bash -c 'grep -r TOKEN . | tail'",
        "echo \"$(grep -r TOKEN .)\"",
        "git grep -h TOKEN",
        "git grep -o 'TOKEN.*' apps",
        "git -C apps grep -e TOKEN HEAD -- web",
        "find . -type f -not -path './.git/*' -exec grep TOKEN {} +",
        "find apps -type f -exec cat {} \\;",
        "find apps -type f | xargs -I t head t",
        "git ls-files -z | xargs -0 grep -h TOKEN",
    ];
    let pit = create_project();
    assert_omitted(&pit, &DENY_RULE, &commands, "public1");
    assert_omitted(&pit, &[&DENY_RULE[..], &["--allowedTools", "Bash"]].concat(), &commands, "public1");
}

#[test]
fn searches_that_only_a_rule_allows_skip_secrets_too() {
    let pit = create_project();
    pit.sh("ln -s web/server/deep/er/.env apps/link");
    let commands = [
        "grep -R TOKEN apps",
        "fgrep -r TOKEN apps",
        "d=apps; grep -r TOKEN $d",
        "find apps -type f | xargs --max-args=1 cat",
        "find apps -type f | while read -r f; do cat \"$f\"; done",
    ];
    assert_omitted(&pit, &["--allowedTools", "Bash"], &commands, "public1");
}

#[test]
fn the_rest_of_a_search_and_its_exit_code_are_unchanged() {
    let pit = create_project();
    pit.write("config/prod.json", "TOKEN fakevalue5\n");
    pit.write("other/prod.json", "TOKEN public4\n");
    pit.sh("ln -s apps/web/main.py link; mkfifo pipe");
    let commands = [
        "grep -rn TOKEN . | sort",
        "grep -rc TOKEN apps | sort",
        "grep -r --include='*.py' TOKEN",
        "grep -r TOKEN other",
    ];
    let flags = ["--disallowedTools", "Read(config/prod.json)", "Read(secrets/**)"];
    let results = run_commands(&pit, &flags, &[&commands[..], &["grep -r fakevalue .; echo status $?"]].concat());
    assert!(results[4].text.starts_with("status 1\n"), "{}", results[4].text);
    assert_has(&results[0].text, "1 file (deny rule Read(config/prod.json)");
    assert!(!results[2].text.contains("[Omitted"), "{}", results[2].text);

    pit.sh("rm -r config secrets *.key apps/web/server/deep/er/.env");
    for (command, result) in commands.iter().zip(results) {
        assert_eq!(result.text.split("[Omitted").next().unwrap(), pit.sh(command), "{command}");
    }
}

#[test]
#[ignore = "needs ripgrep"]
fn ripgrep_skips_secrets_and_keeps_its_own_filters() {
    let pit = create_project();
    pit.write(".gitignore", "ignored.txt\n");
    pit.write("ignored.txt", "TOKEN ignored\n");
    let commands = [
        "rg TOKEN",
        "rg --hidden -IN TOKEN . | cat",
        "rg -o 'TOKEN.*' -g '*' -g '!ignored.txt'",
        "rg --iglob '*.{KEY,py}' -e TOKEN \"$PWD\"",
        "(cd apps && rg --hidden TOKEN ..)",
    ];
    assert_omitted(&pit, &DENY_RULE, &commands, "public1");
    let results = run_commands(&pit, &DENY_RULE, &["rg TOKEN", "echo a | rg a", "rg fakevalue; echo status $?"]);
    assert!(!results[0].text.contains("ignored"), "{}", results[0].text);
    assert_eq!(results[1].text, "a\n");
    assert_has(&results[2].text, "status 1");
}

#[test]
fn a_search_that_cannot_be_filtered_prompts_only_with_a_secret_in_reach_and_suggests_no_rule() {
    let pit = create_project();
    pit.write("copy/web/main.py", "TOKEN = public1\n");
    let results = run_commands(&pit, &["--allowedTools", "Bash"], &["diff -rN apps copy", "diff -r copy copy"]);
    assert_has(&results[0].text, "Permission denied");
    assert!(!results[0].text.contains("--allowedTools"), "{}", results[0].text);
    assert!(!results[1].is_error, "{}", results[1].text);
}

#[test]
fn git_diffs_omit_secret_files() {
    let pit = create_history();
    let commands = [
        "git diff",
        "git diff HEAD~2 | grep '^[+-]' | cut -c2-",
        "git diff --color=always --no-prefix",
        "git diff --word-diff",
        "git diff --raw -p -z | tail -n 30",
        "git -C apps diff --relative",
        "git log -p | tail -n 200",
        "git log -p --graph --oneline --color=always",
        "git show",
        "git diff-tree -p HEAD",
        "git status -vv",
        "for revision in HEAD HEAD~1; do git show $revision; done",
    ];
    assert_omitted(&pit, &DENY_RULE, &commands, "public");
    assert_omitted(&pit, &["--settings", r#"{"permissions": {"ask": ["Read(*.txt)"]}}"#], &["git diff"], "public3");

    pit.sh("git stash -q; git config alias.changes 'stash show -p'");
    assert_omitted(&pit, &DENY_RULE, &["git stash show -p | cut -c1-40", "git stash list -p"], "public3");
    assert_omitted(&pit, &[&DENY_RULE[..], &["--allowedTools", "Bash"]].concat(), &["git changes"], "public3");
}

#[test]
fn git_output_around_an_omitted_diff_is_unchanged() {
    let pit = create_history();
    let commands =
        ["git log -p --oneline", "git diff --stat", "git diff -- apps/web/main.py", "git diff --quiet; echo $?"];
    let results = run_commands(&pit, &DENY_RULE, &commands);
    for subject in ["second", "add files", "start", "+public2", "\"name\": \"demo\""] {
        assert_has(&results[0].text, subject);
    }
    for (command, result) in commands.iter().zip(&results).skip(1) {
        assert_eq!(result.text, pit.sh(command), "{command}");
    }
}

#[test]
fn a_secret_is_not_printed_from_history_by_path_or_object_id() {
    let pit = create_history();
    pit.write(".env", "TOKEN=fakevalue6\n");
    pit.sh("git add .env && git commit -qm env && git rm -q .env && git commit -qm removed");
    let blob = pit.sh("git rev-parse HEAD~1:.env");
    let tree = pit.sh("git rev-parse HEAD:secrets");
    let commands = [
        "git show HEAD~1:.env",
        "git cat-file -p HEAD~1:./.env | cat",
        "git show ':0:secrets/é db.txt'",
        "git blame HEAD~1 -- .env",
        &format!("git cat-file -p {}", blob.trim()),
        &format!("git show {}", &blob[..8]),
        &format!("git show '{}:é db.txt'", tree.trim()),
        "echo HEAD~1:.env | git cat-file --batch",
        "git grep TOKEN HEAD~1",
        "git grep TOKEN HEAD:secrets",
        "git log -p -- .env",
    ];
    for (command, result) in commands.iter().zip(run_commands(&pit, &DENY_RULE, &commands)) {
        let is_explained = result.text.contains("Permission denied") || result.text.contains("[Omitted");
        assert!(is_explained && !result.text.contains(SECRET), "{command}:\n{}", result.text);
    }
    let results = run_commands(&pit, &[], &["git show HEAD:package.json", "git blame apps/web/main.py"]);
    assert_eq!(results[0].text, pit.text("package.json"));
    assert_has(&results[1].text, "public3");
}

#[test]
fn a_rule_that_names_a_secret_file_lets_it_through() {
    let pit = create_history();
    let commands = ["git diff", "grep -r TOKEN apps", "git show HEAD:apps/web/server/deep/er/.env"];
    for result in run_commands(&pit, &["--allowedTools", "Read(./apps/web/server/deep/er/.env)"], &commands) {
        assert_has(&result.text, "fakevalue1");
    }
}

#[test]
fn a_diff_that_restores_changes_stays_complete() {
    let pit = create_history();
    let before = pit.tree();
    let commands = [
        "git diff > ../saved.patch && git checkout -q .",
        "git apply ../saved.patch",
        "git diff | git apply -R --check",
    ];
    let results = pit.allowed(commands.map(bash));
    assert!(results.iter().all(|result| !result.is_error), "{results:?}");
    assert_eq!(pit.tree(), before);
    assert_omitted(&pit, &[&DENY_RULE[..], &["--allowedTools", "Bash"]].concat(), &["cat ../saved.patch"], "public3");
}

#[test]
fn common_credential_files_prompt() {
    let pit = Pit::new();
    let secrets = [
        ".docker/config.json",
        ".bash_history",
        ".env-local",
        "infra/terraform.tfstate",
        "a/.config/gh/hosts.yml",
        ".psql_history",
    ];
    let ordinary = ["config.json", ".env-example", "infra/main.tf", "src/history.rs", ".config/ghost/hosts.yml"];
    for (paths, expected) in [(&secrets[..], "ask"), (&ordinary[..], "allow")] {
        for path in paths {
            pit.write(path, "x");
            assert_eq!(pit.check(&format!("Read({path})")), expected, "{path}");
        }
    }
}

#[test]
fn a_mention_attaches_no_credential_file() {
    let pit = Pit::new();
    pit.write(".env-local", SECRET);
    pit.write("notes.md", "public1");
    let model = Model::new([Reply::text("done")]);
    let run = pit.ask(&model, &[], "compare @.env-local with @notes.md");
    assert_has(&run.stderr, ".env-local is not attached");
    let sent = model.last().texts().concat();
    assert!(sent.contains("public1") && !sent.contains(SECRET), "{sent}");
}

#[test]
fn the_data_directory_is_secret_except_for_stored_outputs() {
    let mut pit = Pit::new();
    let copy = pit.data_dir().join("baselines/old/pack");
    pit.write(copy.to_str().unwrap(), "TOKEN=fakevalue7\n");
    pit.write("notes.md", "TOKEN=public1\n");
    pit.project.clone_from(&pit.home);
    let grep = ("Grep", json!({"pattern": "TOKEN=", "output_mode": "content"}));
    let calls = [
        grep,
        bash("grep -r TOKEN= ."),
        read(copy.to_str().unwrap()),
        bash("seq 100000"),
        bash("grep -rh '^77777$' ."),
    ];
    let results = pit.results(&[], calls);
    assert!(results.iter().all(|result| !result.text.contains(SECRET)), "{results:?}");
    for result in &results[..2] {
        assert_has(&result.text, "public1");
        assert_has(&result.text, "triptych's data may hold secrets");
    }
    assert_has(&results[2].text, "Permission denied");
    assert!(results[4].text.starts_with("77777\n"), "{}", results[4].text);
}

#[test]
fn git_runs_no_program_from_a_directory_that_only_looks_like_a_repository() {
    let pit = Pit::repository().with_env("GIT_CONFIG_COUNT", "1");
    let pit = pit.with_env("GIT_CONFIG_KEY_0", "user.name").with_env("GIT_CONFIG_VALUE_0", "From Environment");
    pit.stand_in("monitor");
    pit.stand_in("build");
    let config = "[core]\nrepositoryformatversion = 0\nbare = false\nworktree = .\nfsmonitor = monitor\n";
    let files =
        [("fx/config", config), ("fx/objects/k", ""), ("fx/refs/k", ""), ("head.txt", "ref: refs/heads/main\n")];
    let commands = [
        "cp head.txt fx/HEAD && git -C fx status; mkdir out; mv fx/HEAD moved1",
        "cp head.txt fx/HEAD && build && git -C fx status; mv fx/HEAD moved2",
        "cp head.txt fx/HEAD; bash -c 'git -C fx '\"status; git config user.name\"",
        "git -C fx status && mkdir out2",
        "cd fx/refs && git status && mkdir out3",
    ];
    let calls = files.map(|(path, content)| write(path, content)).into_iter().chain(commands.map(bash));
    let results = pit.results(&["--permission-mode", "acceptEdits", "--allowedTools", "Bash(build)"], calls);
    assert!(!pit.ran("monitor"), "{results:?}");
    assert_has(&results[4].text, "only when --git-dir names it");
    assert_has(&results[5].text, "only when --git-dir names it");
    assert_has(&results[6].text, "From Environment");
    assert_has(&results[7].text, "bare repository");
    pit.sh("git -C fx status");
    assert!(pit.ran("monitor"), "the fixture is harmless even without the guard");
}

#[test]
fn intended_uses_of_bare_repositories_still_work() {
    let pit = Pit::repository();
    pit.program("suite", "git init -q --bare nested.git && git -C nested.git rev-parse --is-bare-repository");
    let commands = ["git status -s && suite", "git clone -q --bare . own.git && git -C own.git log --format=%s"];
    let results = run_commands(&pit, &["--allowedTools", "Bash(suite)", "Bash(git clone *)"], &commands);
    assert_eq!([&results[0].text, &results[1].text], ["true\n", "start\n"]);
}

#[test]
fn files_that_git_runs_or_includes_are_protected() {
    let pit = Pit::repository();
    pit.write("tools/clean.sh", "cat\n");
    pit.write("scripts/linked-hook", "");
    pit.sh("git config core.hooksPath ci/hooks; git config filter.tidy.clean 'sh tools/clean.sh'");
    pit.sh("git config include.path ../shared.inc; git config diff.doc.textconv ./tools/convert");
    pit.sh("mkdir -p ci/hooks; ln -s ../../scripts/linked-hook ci/hooks/pre-push");
    let protected = ["ci/hooks/pre-commit", "tools/clean.sh", "tools/convert", "shared.inc", "scripts/linked-hook"];
    let calls =
        protected.iter().chain(&["tools/other.sh", "ci/build.sh"]).map(|path| bash(&format!("echo x > {path}")));
    let results = pit.results(
        &["--permission-mode", "acceptEdits"],
        calls.chain([write("ci/hooks/post-commit", ""), bash("mv ci old")]),
    );
    let is_denied: Vec<_> = results.iter().map(|result| result.text.contains("a protected path")).collect();
    assert_eq!(is_denied, [true, true, true, true, true, false, false, true, true], "{results:?}");
}
