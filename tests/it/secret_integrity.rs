//! Secret filtering changes what the model sees, and not what a command does. Every secret is fake.

use crate::support::{Pit, assert_has, bash, read};

const SECRET: &str = "fakevalue";
const ALLOW_BASH: [&str; 2] = ["--allowedTools", "Bash"];

/// `.env` and `main.py` each have an uncommitted change.
fn create_changed_project() -> Pit {
    let pit = Pit::repository();
    pit.write(".env", "TOKEN=fakevalue1\n");
    pit.write("main.py", "public1\n");
    pit.sh("git add . && git commit -qm files; echo MORE=fakevalue2 >> .env; echo public2 >> main.py");
    pit
}

#[test]
fn a_saved_diff_is_complete_and_its_printed_copy_is_not() {
    let pit = create_changed_project();
    let commands = [
        "git diff > 0.patch",
        "git diff | tee 1.patch",
        "git diff | tee 2.patch | grep '^+'",
        "git diff | cat | cat >> 3.patch",
        "{ git diff | cat; } > 4.patch",
        "cp <(git diff) 5.patch",
        "changes=$(git diff); echo \"$changes\" > 6.patch",
        "bash -c 'git diff | cat' > 7.patch",
        "git diff | tee 8.patch | tee 9.patch",
    ];
    let results = pit.allowed(commands.map(bash));
    assert!(results.iter().all(|result| !result.is_error && !result.text.contains(SECRET)), "{results:?}");
    assert_has(&results[2].text, "+public2");
    for index in 0..10 {
        assert_eq!(pit.text(&format!("{index}.patch")), pit.sh("git diff"), "{index}.patch");
    }
    pit.allowed([bash("git apply -R <(git diff)")]);
    assert_eq!(pit.sh("git diff"), "");
}

#[test]
fn a_diff_that_is_not_saved_stays_filtered() {
    let pit = create_changed_project();
    let commands =
        ["git diff | grep '^+' 2> errors", "git diff | grep '^+' && echo done > log", "grep '^+' <(git diff)"];
    for result in pit.allowed(commands.map(bash)) {
        assert!(result.text.contains("+public2") && !result.text.contains(SECRET), "{}", result.text);
    }
}

#[test]
fn showing_a_saved_patch_omits_the_secret_file() {
    let pit = create_changed_project();
    let calls = [
        bash("git diff > wip.patch; git diff > wip.txt"),
        bash("cat wip.patch"),
        bash("tail -n +5 wip.patch"),
        bash("grep '^+' wip.txt | cut -c2-"),
        bash("git diff > new.patch && grep '^+' new.patch"),
        bash("git diff | grep '^+' | cut -c2- | tee added.txt"),
        read("wip.patch"),
        read("wip.txt"),
    ];
    for result in &pit.allowed(calls)[1..] {
        assert!(result.text.contains("public2") && !result.text.contains(SECRET), "{}", result.text);
    }
}

#[test]
fn a_path_substituted_into_a_script_prompts() {
    let pit = Pit::repository();
    pit.write("secrets/a", SECRET);
    pit.sh("git add . && git commit -qm files");
    let commands = [
        "git ls-files | xargs -I{} sh -c 'head -1 {}'",
        "git ls-files | xargs -I % bash -ec \"cat '%'\"",
        "git ls-files | xargs -i sh -c 'cat {}'",
        "find . -name a -exec sh -c 'cat {}' \\;",
        "find . -name a -execdir env sh -c 'cat {}' \\;",
    ];
    let flags = [&ALLOW_BASH[..], &["--disallowedTools", "Read(secrets/**)"]].concat();
    for result in pit.results(&flags, commands.map(bash)) {
        assert_has(&result.text, "Permission denied");
    }
    pit.write(".env", SECRET);
    let commands = ["find . -name .env -exec sh -c 'cat {}' \\;", "find . -name '*.json' -exec sh -c 'cat {}' \\;"];
    let results = pit.results(&ALLOW_BASH, commands.map(bash));
    assert_has(&results[0].text, "Permission denied");
    assert_has(&results[1].text, "demo");
}

#[test]
fn commands_that_print_no_content_skip_only_denied_files() {
    let pit = Pit::repository();
    for path in ["k8s/app.yaml", "k8s/secrets.yaml", "k8s/denied.yaml"] {
        pit.write(path, "name: old\n");
    }
    pit.sh("git add . && git commit -qm files");
    let commands =
        ["grep -rl old k8s", "grep -rL absent k8s", "git grep --name-only old", "git ls-files | xargs md5sum"];
    for result in pit.results(&["--disallowedTools", "Read(denied.yaml)"], commands.map(bash)) {
        assert!(result.text.contains("k8s/secrets.yaml") && !result.text.contains("k8s/denied"), "{}", result.text);
    }
    let commands = ["grep -r -e -l -e old k8s", "git grep -l --no-name-only old"];
    for result in pit.results(&[], commands.map(bash)) {
        assert!(result.text.contains("app.yaml:") && !result.text.contains("secrets.yaml:"), "{}", result.text);
    }
    pit.allowed([bash("grep -rl old k8s | xargs sed -i.bak s/old/new/")]);
    assert_eq!(pit.text("k8s/secrets.yaml"), "name: new\n");
}

#[test]
fn a_function_or_alias_of_the_same_line_is_not_bypassed() {
    let pit = Pit::repository();
    let commands = [
        "git() { echo DRY \"$@\"; }; git diff",
        "run() { grep -r x .; }; grep() { echo DRY; }; run",
        "shopt -s expand_aliases; alias grep='echo DRY'\ngrep -r x .",
        "search() { grep -r DRY .; }; declare -f search",
    ];
    for result in pit.results(&ALLOW_BASH, commands.map(bash)) {
        assert!(!result.is_error && result.text.contains("DRY") && !result.text.contains("triptych"), "{result:?}");
    }
    pit.write(".env", SECRET);
    let result = pit.results(&ALLOW_BASH, [bash("grep() { command grep -i \"$@\"; }; grep -r fake .")]).remove(0);
    assert_has(&result.text, "Permission denied");
}

#[test]
fn the_note_says_when_a_command_received_the_placeholder() {
    let pit = Pit::new().with_env("API_TOKEN", "fake0api1token");
    let results = pit
        .results(&["--allowedTools", "Bash(printenv *)"], ["echo $API_TOKEN | cksum", "printenv API_TOKEN"].map(bash));
    assert_has(&results[0].text, "received the placeholder instead of the value of API_TOKEN");
    assert!(!results[0].text.contains("real values"), "{}", results[0].text);
    assert_has(&results[1].text, "Programs still receive the real values");
}

#[test]
fn a_brief_diff_does_not_prompt_and_terraform_variables_do() {
    let pit = Pit::new();
    for path in ["a/.env", "b/.env", "prod.tfvars", "example.tfvars", "prod.tfvars.example"] {
        pit.write(path, SECRET);
    }
    for call in ["Bash(diff -rq a b)", "Bash(diff -r --brief a b)", "Read(example.tfvars)", "Read(prod.tfvars.example)"]
    {
        assert_eq!(pit.check(call), "allow", "{call}");
    }
    for call in ["Bash(diff -r a b)", "Bash(diff -r -x -q a b)", "Read(prod.tfvars)"] {
        assert_eq!(pit.check(call), "ask", "{call}");
    }
}

#[test]
fn the_value_of_an_option_does_not_match_a_deny_rule_for_an_option() {
    let pit = Pit::repository();
    let commands = [
        "git commit --allow-empty -m \"-n\"",
        "git commit --allow-empty -m x -n",
        "git commit --allow-empty -u -n -m x",
    ];
    let flags = [&ALLOW_BASH[..], &["--disallowedTools", "Bash(git commit --no-verify *)"]].concat();
    let results = pit.results(&flags, commands.map(bash));
    let is_denied: Vec<_> = results.iter().map(|result| result.text.contains("--no-verify")).collect();
    assert_eq!(is_denied, [false, true, true], "{results:?}");
}

#[test]
fn the_refusal_of_a_batch_names_another_command() {
    let result = create_changed_project().results(&[], [bash("echo HEAD:main.py | git cat-file --batch")]).remove(0);
    assert_has(&result.text, "Run `git show REVISION:PATH` for each file");
}
