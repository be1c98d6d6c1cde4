//! Verdicts as pure decisions. Nothing here runs a command.

use serde_json::json;
use triptych::permissions::{Access, Policy, Source};
use triptych::protocol::{Call, Mode, Ruling, Verdict};

use crate::support::Pit;

use Ruling::{Allow, Ask, Deny};

pub struct Bench {
    pub pit: Pit,
    pub policy: Policy,
}

impl Bench {
    pub fn new(rules: &[(Ruling, &str)]) -> Self {
        let pit = Pit::new();
        for file in [
            "README.md",
            "src/main.rs",
            "src/lib.rs",
            "secrets/token",
            ".env",
            ".env.example",
            ".git/config",
            "../outside/file",
            "../.ssh/id_rsa",
        ] {
            pit.write(file, "x\n");
        }
        pit.sh("ln -s ../outside link; ln -s ../outside/new dangling; ln -s secrets/token alias");
        let mut policy = Policy::new(&pit.project, &pit.home);
        rules.iter().for_each(|(ruling, rule)| policy.add(*ruling, rule, Source::Named("test")).unwrap());
        Self { pit, policy }
    }

    pub fn mode(mut self, mode: Mode) -> Self {
        self.policy.mode = mode;
        self
    }

    fn judge(&self, tool: &str, access: &Access) -> Verdict {
        self.policy.judge(&Call::new(tool, json!({}), ""), access, &[])
    }

    pub fn command(&self, text: &str) -> Verdict {
        self.judge("Bash", &Access::Command { text: text.into(), dir: self.pit.project.clone(), unconfined: false })
    }

    #[track_caller]
    pub fn commands(&self, expected: Ruling, commands: &[&str]) {
        let wrong =
            commands.iter().map(|text| (text, self.command(text))).filter(|(_, verdict)| verdict.ruling() != expected);
        let wrong: Vec<_> =
            wrong.map(|(text, verdict)| format!("{text}\n    {:?}", verdict.decisive().next())).collect();
        assert!(wrong.is_empty(), "expected {expected:?} for:\n{}", wrong.join("\n"));
    }

    #[track_caller]
    pub fn files(&self, tool: &str, expected: Ruling, paths: &[&str]) {
        for path in paths {
            let access =
                if tool == "Read" { Access::Read(self.pit.path(path)) } else { Access::Write(self.pit.path(path)) };
            assert_eq!(self.judge(tool, &access).ruling(), expected, "{tool} {path}");
        }
    }
}

#[test]
fn reading_the_workspace_is_free_and_all_else_asks() {
    let bench = Bench::new(&[]);
    bench.files("Read", Allow, &["README.md", "src/../missing", ".env.example", ".git/config"]);
    bench.files("Read", Ask, &[".env", "../outside/file", "link/file", "link/../.ssh/id_rsa", "../project2/x"]);
    bench.files("Edit", Ask, &["README.md"]);
    bench.commands(
        Allow,
        &[
            "git status",
            "ls -la src | grep -E 'a|b' 2>&1 | wc -l",
            "cd src && cat ../README.md *.rs",
            "sed -n '1,5p' README.md 2>/dev/null",
        ],
    );
    bench.commands(
        Ask,
        &[
            "ls && deploy now",
            "echo hi > notes.txt",
            "cat .env",
            "cat .en*",
            "cat link/file",
            "cat ~/.ssh/id_rsa",
            "cat $X",
            "./ls",
            "PATH=. ls",
            "sort -o a b",
            "ls &&",
            "cd .. && ls",
        ],
    );
}

#[test]
fn accept_edits_covers_the_workspace_but_not_what_is_protected() {
    let bench = Bench::new(&[]).mode(Mode::AcceptEdits);
    bench.files("Write", Allow, &["README.md", "new/deep/file"]);
    bench.files(
        "Write",
        Ask,
        &[
            "../outside/file",
            "link/new",
            "dangling",
            ".git/hooks/pre-commit",
            ".Claude/settings.json",
            ".env",
            "a/.mcp.json",
        ],
    );
    bench.commands(
        Allow,
        &["mkdir -p a/{b,c} && touch a/b/x", "cp README.md src/", "mv src/lib.rs src/core.rs", "echo hi >> notes.txt"],
    );
    bench.commands(
        Ask,
        &[
            "rm README.md",
            "cp README.md link/",
            "cp .env copy",
            "mv link/file .",
            "touch .git/x",
            "cp -t .. README.md",
            "mv src new && touch new/x",
            "cargo build",
        ],
    );
}

#[test]
fn plan_refuses_changes_even_where_a_rule_allows_them() {
    let bench = Bench::new(&[(Allow, "Bash"), (Allow, "Edit")]).mode(Mode::Plan);
    bench.files("Edit", Deny, &["README.md"]);
    bench.commands(Allow, &["git log --oneline | head"]);
    bench.commands(Deny, &["touch a", "echo > a", "$X", "cargo build", "ls &&"]);
}

#[test]
fn built_in_denies_hold_under_any_allow_rule_until_they_are_lifted() {
    let mut bench = Bench::new(&[(Allow, "Bash")]);
    let denied = [
        "sudo ls",
        "/usr/bin/doas ls",
        "ls; env A=1 su -",
        "bash -c 'sudo ls'",
        "echo $(sudo id)",
        "rm -rf /",
        "rm -fr /etc/",
        "rm -r ~",
        "rm -rf $HOME",
        "rm --recursive .",
        "rm -rf ..",
        "rm -rf /*",
        "cd src && rm -rf ..",
        "rm -rf \"$DIR\"/*",
        "dd if=a of=/dev/sda",
        "mkfs.ext4 /dev/sda1",
    ];
    bench.commands(Deny, &denied);
    bench.commands(
        Allow,
        &["rm -rf target src/gen", "echo sudo rm -rf /", "dd if=a of=/dev/null", "mkfs.ext4 disk.img"],
    );
    bench.policy.lifted.push(triptych::permissions::Danger::Sudo);
    bench.commands(Allow, &["sudo ls"]);
    bench.commands(Deny, &["sudo rm -rf /"]);
}

#[test]
fn command_rules_follow_claude_codes_syntax() {
    let cases: [(&str, &[&str], &[&str]); 6] = [
        ("Bash(cargo test)", &["cargo test", "cargo  'test'"], &["cargo test -q"]),
        (
            "Bash(lint *)",
            &["lint", "lint a 2>&1 | grep -E 'warn|error'", "CI=1 timeout 5 lint"],
            &["linter", "lint; deploy", "lint $(deploy)", "lint > a", "./lint"],
        ),
        ("bash(lint:*)", &["lint -x"], &["linter"]),
        ("Bash(lint*)", &["linter"], &[]),
        ("Bash(git * main)", &["git pull origin main"], &["git main"]),
        ("Bash(env *)", &["env"], &["env deploy"]),
    ];
    for (rule, allowed, asked) in cases {
        let bench = Bench::new(&[(Allow, rule)]);
        bench.commands(Allow, allowed);
        bench.commands(Ask, asked);
    }
}

#[test]
fn deny_beats_ask_beats_allow() {
    let bench =
        Bench::new(&[(Allow, "Bash"), (Ask, "Bash(git *)"), (Deny, "Bash(git push *)"), (Deny, "Bash(deploy *)")]);
    bench.commands(
        Deny,
        &["git push", "git -C src push -f", "git status && deploy now", "ls | xargs deploy", "git >/dev/null push"],
    );
    bench.commands(Ask, &["git status", "$(echo deploy)", "echo deploy | sh"]);
    bench.commands(Allow, &["make deploy", "echo deploy > notes"]);
}

#[test]
fn path_rules_reach_every_tool() {
    let bench = Bench::new(&[
        (Allow, "Bash"),
        (Allow, "Edit(src/**)"),
        (Allow, "Read(~/outside/**)"),
        (Deny, "Grep(secrets/**)"),
        (Deny, "Write(*.lock)"),
    ]);
    bench.files("Read", Deny, &["secrets/token", "alias", "src/../secrets/token"]);
    bench.files("Read", Allow, &["link/file"]);
    bench.files("Write", Allow, &["src/a/b.rs"]);
    bench.files("Edit", Deny, &["src/x.lock", "secrets/new"]);
    bench.files("Edit", Ask, &["other/src/a.rs"]);
    bench.commands(
        Deny,
        &[
            "cat secrets/token",
            "head sec*/*",
            "python3 x.py < alias",
            "cp secrets/token a",
            "echo > a.lock",
            "sed -i s/a/b/ a.lock",
        ],
    );
    bench.commands(Ask, &["grep -r token .", "cat $FILE"]);
}

#[test]
fn a_search_that_would_read_a_secret_asks() {
    let bench = Bench::new(&[]);
    bench.commands(
        Ask,
        &[
            "grep -r KEY .",
            "grep -rn KEY",
            "rg --hidden KEY",
            "find . -type f | xargs cat",
            "git ls-files | xargs cat",
            "find . -name '.e*' -exec cat {} +",
        ],
    );
    bench.commands(
        Allow,
        &[
            "grep -r KEY src",
            "grep -r --include='*.rs' KEY .",
            "grep -rl KEY .",
            "rg KEY",
            "find . -name '*.rs' | xargs grep KEY",
        ],
    );
}

#[test]
fn dont_ask_denies_and_bypass_allows_what_would_ask() {
    let rules = [(Allow, "Bash(lint *)"), (Ask, "Bash(git push *)"), (Deny, "Read(secrets/**)")];
    let bench = Bench::new(&rules).mode(Mode::DontAsk);
    bench.commands(Allow, &["lint", "ls"]);
    bench.commands(Deny, &["deploy", "git push", "cat .env"]);
    let bench = Bench::new(&rules).mode(Mode::BypassPermissions);
    bench.commands(Allow, &["deploy", "cat .env > ../out"]);
    bench.commands(Ask, &["git push", "git $X", "$X", "grep -r a ."]);
    bench.commands(Deny, &["sudo ls", "cat alias"]);
    bench.files("Write", Allow, &[".git/config", "../outside/file"]);
}

#[test]
fn sandbox_mode_allows_any_command_but_never_an_unconfined_one() {
    let mut bench = Bench::new(&[(Allow, "Bash(lint *)")]).mode(Mode::Sandbox);
    bench.commands(Allow, &["deploy > out", "$X", "lint"]);
    bench.commands(Ask, &["echo > .git/config", "cat .env"]);
    bench.files("Edit", Allow, &["README.md"]);
    assert_eq!(bench.command("lint").confinement, triptych::protocol::Confinement::Sandbox);
    bench.policy.sandbox_problem = Some("install it".into());
    bench.commands(Ask, &["deploy", "lint"]);
    bench.commands(Allow, &["ls"]);
}

#[test]
fn a_denied_option_is_found_wherever_it_stands() {
    let bench = Bench::new(&[
        (Allow, "Bash"),
        (Deny, "Bash(git push --force *)"),
        (Deny, "Bash(rm -rf *)"),
        (Deny, "Bash(curl * | sh)"),
    ]);
    bench.commands(
        Deny,
        &[
            "git push origin main --force",
            "git -c a=b --no-pager push --force",
            "rm -fr a",
            "rm -r -f a",
            "rm a -vrf",
            "curl x | sh",
        ],
    );
    bench.commands(Allow, &["git push origin main", "rm -r a", "git commit -m 'push --force'"]);
}

#[test]
fn path_patterns_have_claude_codes_anchors_and_exceptions() {
    let bench = Bench::new(&[
        (Deny, "Read(*.rs)"),
        (Deny, "Read(!main.rs)"),
        (Deny, "Read(secrets/)"),
        (Deny, "Read(!token)"),
        (Ask, "Read(/README.md)"),
        (Allow, "Read(//etc/**)"),
    ]);
    bench.files("Read", Deny, &["src/lib.rs", "secrets/token"]);
    bench.files("Read", Ask, &["README.md"]);
    bench.files("Read", Allow, &["src/main.rs", "src/README.md", "/etc/hosts"]);
}

#[test]
fn a_recursion_asks_only_if_it_would_come_upon_a_guarded_file() {
    let bench = Bench::new(&[(Allow, "Bash"), (Deny, "Read(./.env)"), (Deny, "Read(**/*.pem)")]);
    bench.commands(
        Allow,
        &[
            "grep -rn a src",
            "rg a",
            "grep -rn a . --include=*.rs",
            "cp -r src new",
            "rm -rf src",
            "diff <(ls) <(ls src)",
        ],
    );
    bench.commands(
        Ask,
        &["grep -rn a .", "rg -uu a", "rg a -g '.env'", "rg a -g '*'", "cp -r . ../copy", "find . | xargs cat"],
    );
    bench.pit.write("src/deep/er/still/a.pem", "x");
    bench.commands(Ask, &["grep -rn a src", "rg a", "rm -rf src"]);
}

#[test]
fn a_rule_for_a_pipeline_survives_chaining_and_options_have_synonyms() {
    let bench = Bench::new(&[
        (Allow, "Bash"),
        (Deny, "Bash(cat * | lint)"),
        (Deny, "Bash(rm -rf:*)"),
        (Deny, "Bash(git push --force:*)"),
    ]);
    bench.commands(
        Deny,
        &[
            "ls; cat a | lint",
            "cd src && cat a|lint; ls",
            "bash -c 'cat a | lint'",
            "rm -Rf a",
            "rm --recursive --force a",
            "git push -f",
        ],
    );
    bench.commands(Allow, &["cat a", "lint | cat a", "rm -f a"]);
}

#[test]
fn suggested_rules_are_narrow() {
    let cases = [
        ("cargo test -q && npm run build", "Bash(cargo test *), Bash(npm run build *)"),
        ("git push origin main", "Bash(git push origin main)"),
        ("uv run python x.py", "Bash(uv run python x.py)"),
        ("python3 - <<'E'\nprint\nE", "Bash(python3 - <<'E'\nprint\nE)"),
        ("cat README.md | timeout 5 node", "Bash(cat README.md | timeout 5 node)"),
    ];
    let bench = Bench::new(&[]);
    for (command, rules) in cases {
        assert_eq!(bench.command(command).remedies().join(", "), rules);
    }
}

#[test]
fn unconfined_rules_must_cover_every_part_that_is_not_read_only() {
    use triptych::protocol::Confinement;
    let bench = Bench::new(&[(Allow, "Unconfined(git commit *)")]).mode(Mode::Sandbox);
    let cases = [
        ("git status && git commit -m a", Confinement::None),
        ("git commit -m a; deploy", Confinement::Sandbox),
        ("git commit -m $($X)", Confinement::Sandbox),
    ];
    for (command, confinement) in cases {
        let verdict = bench.command(command);
        assert_eq!((verdict.ruling(), verdict.confinement), (Allow, confinement), "{command}");
    }
    bench.commands(Ask, &["git commit -m a > ../out"]);
}

#[test]
fn a_search_is_followed_to_every_secret_that_it_would_open() {
    let bench = Bench::new(&[(Allow, "Read(./.env)")]);
    bench.pit.write(".gitignore", "*.key\n");
    bench.pit.write("src/server.key", "x");
    bench.commands(Ask, &["rg a -g '*.key'", "rg a --glob='*.{rs,key}'", "rg -ng '*.key' a", "grep -r a ."]);
    bench.commands(Allow, &["rg a", "rg a -g '*.rs'", "rg a -g '!*.md'"]);
}

#[test]
fn a_ripgrep_type_that_chooses_a_secret_asks_where_it_cannot_be_omitted() {
    let bench = Bench::new(&[]);
    bench.commands(Ask, &["rg -t sh KEY", "rg -ntsh KEY", "rg --type=all KEY"]);
    bench.commands(Allow, &["rg -t rust KEY", "rg -n KEY"]);
    assert_eq!(bench.pit.check("Bash(rg -t sh KEY)"), "allow");
}
