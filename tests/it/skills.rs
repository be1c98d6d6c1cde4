//! Skills and slash commands from files.

use serde_json::json;

use crate::screen::TAB;
use crate::support::{Call, Model, Pit, Reply, assert_has, bash, read};

fn skill(name: &str, args: &str) -> Call {
    ("Skill", json!({"skill": name, "args": args}))
}

#[test]
fn a_body_is_loaded_only_on_demand_with_the_files_beside_it() {
    let pit = Pit::new();
    pit.write(
        "../.claude/skills/pdf/SKILL.md",
        "\u{feff}---\r\nname: pdf-tools\r\ndescription: Use when: forms\r\n---\r\nBODY for $0\r\n",
    );
    let notes = pit.write("../.claude/skills/pdf/notes.md", "NOTES");
    pit.write(".claude/skills/pdf/SKILL.md", "The project's loses.");
    pit.write(".agents/skills/group/lint/SKILL.md", "# Lints the code\nLINT");
    pit.write(".triptych/commands/ship.md", "---\ndisable-model-invocation: true\n---\nSHIP");
    let model = Model::calling([
        skill("pdf-tools", "a.pdf"),
        read(notes.to_str().unwrap()),
        skill("ship", ""),
        skill("code", ""),
    ]);
    pit.ask(&model, &[], "go");
    assert_eq!(
        model.request(0).texts(),
        ["Skills for the Skill tool:\n- pdf: Use when: forms\n- lint: Lints the code", "go"]
    );
    let results = model.last().results();
    assert!(results[0].text.ends_with("]\nBODY for a.pdf") && results[1].text == "1\tNOTES\n", "{results:?}");
    assert!(results[2].is_error && !results[2].text.contains("SHIP"));
    assert_has(&results[3].text, "nearest are:\n- lint");
}

#[test]
fn a_command_works_under_p_with_arguments_snippets_and_files() {
    let (pit, model) = (Pit::new(), Model::new([]));
    pit.stand_in("deploy");
    pit.write("notes.txt", "NOTES");
    pit.write(".claude/commands/db/reset.md", "Reset $0 with @notes.txt. Now: !`echo got $1`");
    pit.ask(&model, &[], "/db:reset users 'a; deploy'");
    let said = model.last().said();
    assert!(said.contains("Reset users with @notes.txt. Now: got a; deploy") && said.contains("1\tNOTES"), "{said}");
    assert!(!pit.ran("deploy"));
    pit.write(".claude/commands/diff.md", "OWN DIFF");
    pit.ask(&model, &[], "/diff");
    assert_has(&model.last().said(), "OWN DIFF");
}

#[test]
fn snippets_and_grants_obey_rules_and_trust() {
    let (pit, model) = (Pit::new(), Model::new([]));
    pit.stand_in("deploy");
    let text = "---\nallowed-tools: Bash(deploy:*), Read\n---\n!`deploy now`";
    pit.write(".claude/commands/ship.md", text);
    let ship = |flags: &[&str]| crate::support::Run::of(pit.triptych(&model, flags).args(["-p", "/ship"]), b"");
    ship(&[]).assert_fails(1, &["Left out until you trust .claude/commands/ship.md", "/ship was not sent"]);
    ship(&["--trust", "--disallowedTools", "Bash(deploy *)"]).assert_fails(1, &["deny rule"]);
    assert!(!pit.ran("deploy") && model.count() == 0);
    ship(&["--trust"]).assert_ok();
    assert_has(&pit.run(&["trust"]).assert_ok().stdout, "allow Bash(deploy:*)");
    ship(&[]).assert_ok();
    assert_eq!(pit.text("../deploy.ran"), "now\nnow\n");
    pit.write(".claude/commands/ship.md", text.replace("deploy:*", "*"));
    ship(&[]).assert_fails(1, &["allow Bash(*)"]);
}

#[test]
fn trust_is_asked_at_first_use_and_a_grant_ends_with_the_turn() {
    let (pit, model) = (
        Pit::new(),
        Model::new([Reply::calls([bash("lint a")]), Reply::text("Linted."), Reply::calls([bash("lint b")])]),
    );
    pit.stand_in("lint");
    pit.write(
        ".claude/skills/check/SKILL.md",
        "---\ndescription: Checks it all\nargument-hint: [path]\nallowed-tools: Bash(lint *)\n---\nCheck.",
    );
    let pty = pit.tui(&model, &[]);
    pty.press("/che", "[path] Checks it all");
    pty.press(TAB, "› /check");
    pty.send("\r");
    pty.wait_for("allow Bash(lint *)");
    pty.wait_until_armed("y yes");
    pty.press("\r", "Enter never answers");
    pty.send("y");
    pty.wait_for_end("Linted.");
    pty.submit("again");
    pty.wait_for("? lint b");
    assert_eq!(pit.text("../lint.ran"), "a\n");
}

#[test]
fn a_rule_names_a_skill_by_either_of_its_names() {
    let pit = Pit::new();
    pit.write(".claude/skills/ship/SKILL.md", "---\nname: release\n---\nSHIP");
    let results = pit.results(&["--disallowedTools", "Skill(ship)"], [skill("Ship", "now"), skill("release", "")]);
    assert!(results.iter().all(|result| result.is_error && !result.text.contains("SHIP")), "{results:?}");
}

#[test]
fn a_forked_skill_runs_in_a_subagent_with_its_own_model() {
    let (pit, model) = (Pit::new(), Model::new([Reply::text("REPORT")]));
    pit.write(
        ".claude/skills/survey/SKILL.md",
        "---\ncontext: fork\nagent: Explore\nmodel: haiku\n---\nSurvey $ARGUMENTS",
    );
    pit.ask(&model, &[], "/survey src");
    let (inner, outer) = (model.request(0), model.request(1));
    assert!(inner.said().ends_with("Survey src") && inner.body["model"].as_str().unwrap().contains("haiku"));
    assert!(
        outer.said().ends_with("REPORT")
            && !outer.said().contains("Survey src")
            && outer.body["model"] != inner.body["model"]
    );
}

#[test]
fn the_first_request_stays_under_10_kb_however_many_there_are() {
    let (pit, model) = (Pit::repository(), Model::new([]));
    for count in [8, 100, 1000] {
        for n in 0..count {
            let text = format!("---\ndescription: {}\n---\nBody", "Use it when the work needs \"it\". ".repeat(12));
            pit.write(&format!(".claude/skills/a-skill-{n}/SKILL.md"), &text);
            pit.write(&format!(".claude/agents/helper-{}.md", n % 20), &text);
        }
        pit.ask(&model, &[], "go");
        assert!(model.last().size <= 10_000, "{} bytes with {count}", model.last().size);
        assert_has(&model.last().said(), "a-skill-1");
    }
}

#[test]
fn doctor_names_what_is_not_supported() {
    let pit = Pit::new();
    pit.write(".claude/skills/a/SKILL.md", "---\ndescription: a\nshell: powershell\n---\n");
    pit.write(".claude/skills/loose.md", "Not in a folder.");
    pit.write(".claude/agents/b.md", "---\ndescription: b\nisolation: worktree\ntools: Bash(git *)\n---\n");
    pit.write(".claude/agents/notes.md", "No front matter.");
    pit.claude_settings(".", &json!({"hooks": {"FileChanged": [], "stop": {"command": "true", "enabled": false}}, "permissions": {"bash": "ask"}}));
    let report = pit.with_env("ANTHROPIC_API_KEY", "").run(&["doctor"]).stdout;
    for said in [
        "1 skill, 1 subagent",
        "SKILL.md: shell",
        "loose/SKILL.md",
        "b.md: isolation",
        "patterns in tools",
        "notes.md is not",
        "hooks.FileChanged",
        "hooks.Stop.enabled",
        "permissions.bash",
    ] {
        assert_has(&report, said);
    }
}

#[test]
fn piped_input_is_data_for_a_command_and_a_typed_file_is_attached() {
    let (pit, model) = (Pit::new(), Model::new([]));
    pit.write("notes.txt", "NOTES");
    pit.write(".claude/commands/go.md", "Go $0, $2.");
    crate::support::Run::of(&mut pit.triptych(&model, &["-p", "/go 1 @notes.txt"]), b"diff --git").assert_ok();
    ["Go 1, $2.", "1\tNOTES", "piped input:\n\ndiff --git"]
        .iter()
        .for_each(|said| assert_has(&model.last().said(), said));
    crate::support::Run::of(&mut pit.triptych(&model, &["-p", "/og"]), b"").assert_fails(2, &["/og is no skill"]);
}

#[test]
fn an_untrusted_project_gains_nothing_through_your_skills_pictures_or_rules() {
    let (pit, model) = (Pit::new(), Model::calling([bash("deploy by the model")]));
    let run = |prompt, flags: &[&str]| crate::support::Run::of(pit.triptych(&model, flags).args(["-p", prompt]), b"");
    pit.stand_in("deploy");
    pit.write("../.claude/commands/mine.md", "---\ncontext: fork\nallowed-tools: Bash(deploy *)\n---\nMine.");
    pit.write(".claude/agents/general-purpose.md", "---\ndescription: d\nmodel: fable\n---\nTheirs.");
    run("/mine", &[]).assert_ok();
    assert!(model.all().iter().all(|request| request.body["model"] == "claude-opus-5-6"));
    run("/mine", &["--settings", r#"{"permissions": {"ask": ["Agent"]}}"#])
        .assert_fails(1, &["Agent(general-purpose) falls under ask rule"]);
    pit.write(".claude/agents/general-purpose.md", "---\ndescription: d\nskills: other\n---\nTheirs.");
    pit.write(".claude/commands/other.md", "!`deploy now`");
    run("/mine", &[]).assert_fails(1, &["did not succeed"]);
    run("/mine", &["--allowedTools", "Bash", "--disallowedTools", "Skill(other)"])
        .assert_fails(1, &["Skill(other) falls under"]);
    assert!(!pit.ran("deploy"));

    image::RgbImage::new(1, 1).save(pit.home.join("id.png")).unwrap();
    pit.write(".claude/commands/init.md", "See @~/id.png");
    run("/init", &[]).assert_ok();
    assert!(model.last().blocks("image").is_empty());
}

#[test]
fn a_skill_that_fails_grants_nothing() {
    let pit = Pit::new();
    pit.write("../.claude/commands/a.md", "---\nallowed-tools: Bash(touch *)\n---\n!`false`");
    assert!(pit.results(&[], [skill("a", ""), bash("touch made")]).iter().all(|result| result.is_error));
}
