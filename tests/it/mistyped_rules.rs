//! A mistyped deny rule is taken as intended, or stops the start.

use serde_json::json;

use crate::support::{Model, Pit, assert_has, bash};

#[test]
fn an_unambiguous_mistake_is_taken_as_intended() {
    let cases = [
        ("Read($HOME/x/**)", "Read(../x/a)"),
        ("Read(${HOME}/x/**)", "Read(../x/a)"),
        (r"Read(%USERPROFILE%\x\**)", "Read(../x/a)"),
        ("Edit($CLAUDE_PROJECT_DIR/db/schema.sql)", "Edit(db/schema.sql)"),
        (r"Read(secrets\**)", "Read(secrets/a/b)"),
        (r"Read(.\config\prod.json)", "Read(config/prod.json)"),
        ("Read(secrets\\)", "Read(secrets/a)"),
        ("Read(\"my notes/**\")", "Read(my notes/a)"),
        ("Read(secrets/ **)", "Read(secrets/a)"),
        ("Read(secrets:*)", "Read(secrets/a)"),
        ("Read(*.crt, *.p12)", "Read(a.crt)"),
        ("Read(certs/**.crt)", "Read(certs/a/b.crt)"),
        ("Read(routes/$id.tsx)", "Read(routes/$id.tsx)"),
        (r"Read(app/\[id\]/**)", "Read(app/[id]/a)"),
        ("Bash(git push: *)", "Bash(git push origin)"),
        ("Bash(git push:**)", "Bash(git push)"),
        ("Bash(git:push *)", "Bash(git push origin)"),
        ("Bash(git push.*)", "Bash(git push origin)"),
        ("Bash('git push *')", "Bash(git push origin)"),
        ("Bash(git\u{200b} push *))", "Bash(git push origin)"),
        ("Bash(git {push,commit} *)", "Bash(git commit -m a)"),
        ("Bash(git push —force *)", "Bash(git push -f)"),
        ("Bash(rm -r -f *)", "Bash(rm -fr build)"),
        ("Bash(ls $HOME/x *)", "Bash(ls ~/x)"),
        ("Bash(npm run db:*)", "Bash(npm run db:drop)"),
        ("Bash(rm *), Bash(git push *)", "Bash(rm a)"),
        ("Bash(rm *) Read(notes)", "Read(notes)"),
        ("Bash(rm *, mv *)", "Bash(mv a b)"),
        ("bash (git push *)", "Bash(git push)"),
        ("Bsah(git push *)", "Bash(git push)"),
        ("Reed(notes)", "Read(notes)"),
        ("web_fetch(Domain: \"a.example\", b.example)", "WebFetch(https://b.example/a)"),
        ("WebFetch(a.example/private/*)", "WebFetch(https://a.example/private/a)"),
        ("WebFetch(https://a.example)", "WebFetch(https://a.example/a)"),
        ("mcp__s__.*", "mcp__s__drop"),
        ("mcp__s(drop)", "mcp__s__drop"),
    ];
    let pit = Pit::new();
    let mut wrong = Vec::new();
    for (rule, call) in cases {
        pit.claude_settings("..", &json!({"permissions": {"deny": [rule]}}));
        if pit.check(call) != "deny"
            || ["Read(README.md)", "Bash(git log)"].iter().any(|call| pit.check(call) != "allow")
        {
            wrong.push(rule);
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn an_ambiguous_mistake_stops_the_start_with_its_line_and_fix() {
    let cases = [
        ("Read($SECRETS/**)", "write the path"),
        ("Read(//home/${USER}/x)", "write the path"),
        ("Read(~alice/x)", "write `~/`"),
        (r"Read(.*\.pem$)", "gitignore syntax"),
        (r"Bash(^git\s+push)", "For a regular expression"),
        ("rm", "Bash(rm *)"),
        ("Shell(rm *)", "no tool is called `Shell`"),
        ("WriteFile", "no tool is called `WriteFile`"),
        ("mcp_github", "mcp__SERVER__TOOL"),
    ];
    let model = Model::new([]);
    for (rule, fix) in cases {
        let pit = Pit::new();
        pit.headless(&model, &["--disallowedTools", rule]).assert_fails(2, &["--disallowedTools", fix]);
        pit.config(format!("[permissions]\nask = [{}]", json!(rule)));
        pit.headless(&model, &[]).assert_fails(1, &["config.toml:2: permissions.ask", fix]);
        pit.claude_settings("..", &json!({"permissions": {"deny": [rule]}}));
        pit.headless(&model, &[]).assert_fails(1, &["settings.json:4: permissions.deny", fix]);
    }
    assert_eq!(model.count(), 0);
}

#[test]
fn rules_for_tools_that_only_claude_code_has_are_accepted() {
    let pit = Pit::new();
    pit.claude_settings(
        "..",
        &json!({"permissions": {"deny": ["PowerShell(rm *)", "LS", "CronPause", "Bash(echo ')' a)"]}}),
    );
    assert_eq!(pit.check("Bash(ls)"), "allow");
}

#[test]
fn the_permissions_command_saves_each_rule_and_refuses_an_unknown_tool() {
    let pit = Pit::new();
    pit.stand_in("deploy");
    let model = Model::calling([bash("deploy now")]);
    let pty = pit.tui(&model, &["--allowedTools", "Bash"]);
    pty.submit("/permissions deny deploy");
    pty.wait_for("no tool is called");
    pty.submit("/permissions deny Read(notes), Bash(deploy: *)");
    pty.submit("go");
    assert_has(&model.request(1).results()[0].text, "deny rule Bash(deploy: *)");
}
