//! Deny and ask rules hold for other spellings of a command, and suggested rules stay narrow.

use serde_json::json;

use crate::support::{Pit, assert_has, bash, read};

fn create_pit(allow: &[&str], deny: &[&str]) -> Pit {
    let pit = Pit::new();
    pit.claude_settings("..", &json!({"permissions": {"allow": allow, "deny": deny}}));
    pit
}

#[track_caller]
fn assert_verdicts(pit: &Pit, expected: &str, commands: &[&str]) {
    let verdicts = commands.iter().map(|command| (command, pit.check(&format!("Bash({command})"))));
    let wrong: Vec<_> = verdicts.filter(|(_, verdict)| verdict != expected).collect();
    assert!(wrong.is_empty(), "expected {expected}: {wrong:#?}");
}

#[test]
fn every_way_to_force_or_delete_on_push_is_denied() {
    let deny = ["Bash(git push --force *)", "Bash(git push -d *)", "Bash(git push origin release *)"];
    let pit = create_pit(&["Bash(git *)"], &deny);
    let denied = [
        "git push origin +main",
        "git push origin '+HEAD:main'",
        "git -C . push -uf origin main",
        "git push origin main --forc",
        "git push --mirror",
        "git push origin :old",
        "git push origin --delete old",
        "git -c remote.origin.push=+HEAD push",
        "git push -u origin HEAD:refs/heads/release",
    ];
    assert_verdicts(&pit, "deny", &denied);
    assert_verdicts(&pit, "ask", &["git -c alias.p='push -f' p"]);
    assert_verdicts(&pit, "allow", &["git push origin main", "git push --force-with-lease", "git push -u origin a+b"]);
}

#[test]
fn aliases_and_synonyms_are_denied() {
    let deny = [
        "Bash(pip install *)",
        "Bash(npm install *)",
        "Bash(git commit --no-verify *)",
        "Bash(git branch -D *)",
        "Bash(python3 -m twine upload *)",
        "Bash(docker rmi *)",
        "Bash(gh api -X DELETE *)",
        "Bash(pnpm add --global *)",
    ];
    let pit = create_pit(&["Bash"], &deny);
    let denied = [
        "python3 -m pip install x",
        ".venv/bin/python3.12 -I -mpip -q install x",
        "pip3 install x",
        "uv run python -m pip install x",
        "npm i",
        "npm --prefix web add x",
        "git commit -n",
        "git commit -anm message",
        "git commit -m message --no-verif",
        "git -c core.hooksPath=/dev/null commit -m message",
        "git branch --delete --force old",
        "twine upload dist",
        "docker image rm x",
        "gh api repos/x --method=DELETE",
        "pnpm -g add x",
    ];
    assert_verdicts(&pit, "deny", &denied);
    assert_verdicts(&pit, "ask", &["uv pip install x", "npm i\"$X\""]);
    let allowed = [
        "python3 -m pip list",
        "python3 tool.py -m pip install",
        "npm init",
        "npm ci",
        "git commit -m '-n is new'",
        "git commit -mnew -uno",
        "git log -n 3",
        "git branch -d old",
        "gh api repos/x -X GET",
    ];
    assert_verdicts(&pit, "allow", &allowed);
    assert_verdicts(&create_pit(&["Bash(uv pip *)"], &deny), "allow", &["uv pip install x"]);
}

#[test]
fn edit_rules_reach_other_programs_that_write() {
    let pit = create_pit(&["Bash"], &["Edit(migrations/**)", "Read(.env)"]);
    for file in ["migrations/1.sql", "src/a.py", ".env"] {
        pit.write(file, "x\n");
    }
    let denied = [
        "git rm migrations/1.sql",
        "git -C migrations rm 1.sql",
        "git -c a.b=c rm 'migrations/*.sql'",
        "git mv src/a.py migrations/2.sql",
        "git checkout HEAD~1 -- migrations",
        "git restore --staged --worktree migrations/1.sql",
        "perl -pi -e s/x/y/ migrations/1.sql",
        "perl -i.bak -pe s/x/y/ migrations/*.sql",
        "sed -I '' s/x/y/ migrations/1.sql",
        "find migrations -name '*.sql' -delete",
        "curl -sSo migrations/2.sql localhost",
        "dd of=migrations/1.sql",
        "npx prettier --write migrations",
        "python3 -m black migrations",
    ];
    assert_verdicts(&pit, "deny", &denied);
    assert_verdicts(&pit, "ask", &["git rm -r .", "git restore ."]);
    let allowed = [
        "git add migrations",
        "git rm --cached migrations/1.sql",
        "git checkout -b migrations",
        "git checkout \"$BRANCH\"",
        "perl -ne print migrations/1.sql",
        "perl -pi -e s/migrations/x/ src/a.py",
        "pytest migrations",
        "black .",
    ];
    assert_verdicts(&pit, "allow", &allowed);
}

#[test]
fn a_rule_suggested_for_a_report_allows_no_writer() {
    let cases = [
        ("python3 -m pip list", "python3 -m pip list *"),
        ("docker system df", "docker system df *"),
        ("docker scout cache df", "docker scout cache df *"),
        ("npm config get registry", "npm config get *"),
        ("npm audit", "npm audit"),
        ("gh secret list", "gh secret list *"),
        ("kubectl rollout status web", "kubectl rollout status *"),
        ("uv run pip list", "uv run pip list *"),
        ("npx prisma migrate status", "npx prisma migrate status *"),
        ("cargo fmt --check", "cargo fmt --check *"),
        ("ruff format src --check", "ruff format src --check"),
        ("python3 -m pytest tests", "python3 -m pytest *"),
        ("uv run pytest -q", "uv run pytest *"),
        ("cargo test parser", "cargo test *"),
    ];
    let pit = Pit::new();
    for (command, expected) in cases {
        let report = pit.run(&["permissions", "check", &format!("Bash({command})")]).assert_ok().stdout;
        assert_has(&report, &format!("with: Bash({expected})"));
    }
}

#[test]
fn deny_rules_fold_case_and_unicode_form_and_allow_rules_do_not() {
    let pit =
        create_pit(&["Bash"], &["Read(config/prod.json)", "Read(caf\u{e9}/**)", "Read(*.PEM)", "Bash(git push *)"]);
    for file in ["Config/prod.json", "CAFE\u{301}/menu", "a/key.pem"] {
        pit.write(file, "hunter2");
        for result in pit.results(&[], [read(file), bash(&format!("CAT {file}"))]) {
            assert_has(&result.text, "deny rule");
        }
    }
    let denied = ["Git push", "git PUSH", "/usr/bin/ENV GIT push", "BASH -c 'git push'", "RM -rf ~", "Sudo ls"];
    assert_verdicts(&pit, "deny", &denied);
    assert_verdicts(&pit, "deny", &["rm -rf ../PROJECT"]);

    let pit = create_pit(&["Bash(deploy *)", "Edit(src/**)"], &[]);
    assert_eq!(["Bash(Deploy)", "Bash(LS)", "Edit(SRC/a)"].map(|call| pit.check(call)), ["ask"; 3]);
}

#[test]
fn a_heredoc_that_bash_3_misparses_is_refused_only_there() {
    let commands = [
        "echo \"$(cat <<'E'\n1) `deploy`\nE\n)\"",
        "cat <(cat <<'E'\nit's\nE\n)",
        "echo \"$(cat <<'E'\n'(' ) `deploy`\nE\n)\"",
    ];
    let pit = create_pit(&["Bash"], &["Bash(deploy *)"]);
    let real_bash = pit.sh("command -v bash");
    let install_stub = |version: &str| {
        let report = format!("echo queried >> ~/bash.ran; echo 'GNU bash, version {version}(1)-release'");
        pit.program("bash", &format!("[ \"$1\" = --version ] || exec {} \"$@\"\n{report}", real_bash.trim()));
    };
    install_stub("3.2.57");
    assert_verdicts(&pit, "allow", &["echo \"$(cat <<'E'\nFix a (small) \"bug\"\nE\n)\"", "cat <<'E'\n1) it's\nE"]);
    assert!(!pit.ran("bash"));
    for result in pit.results(&["--dangerously-skip-permissions"], commands.map(bash)) {
        assert!(result.text.starts_with("Permission denied") && result.text.contains("bash 3.2"), "{}", result.text);
    }
    install_stub("5.2.15");
    assert_verdicts(&pit, "allow", &commands);
}
