//! A restriction in front matter is applied, or its file is skipped and reported.

use serde_json::json;

use crate::subagents::{agent, scripts};
use crate::support::{Model, Pit, Reply, assert_has, bash, write};

/// Returns whether the model could use the skill, and what the user was told.
fn invoke_skill(path: &str, text: &str) -> (bool, String) {
    let pit = Pit::new();
    pit.write(path, text);
    let model = Model::calling([("Skill", json!({"skill": "ship"}))]);
    let run = pit.headless(&model, &[]).assert_ok();
    (model.last().results()[0].text.contains("SHIPPED"), run.notices())
}

/// Returns whether the subagent could write a file, and what the user was told.
fn delegate_write(text: &str) -> (bool, String) {
    let pit = Pit::new();
    pit.write(".claude/agents/helper.md", text);
    let model =
        scripts([("go", vec![Reply::calls([agent("helper", "one")])]), ("one", vec![Reply::calls([write("a", "x")])])]);
    let run = pit.ask(&model, &["--allowedTools", "Edit"], "go");
    (pit.path("a").exists(), run.notices())
}

#[test]
fn a_skills_restriction_survives_comments_indentation_and_misspelling() {
    let headers = [
        "<!--\nLicence: MIT\n-->\n\n---\ndescription: d\ndisable-model-invocation: true\n---",
        "# Copyright\n---\ndisable-model-invocation: true\n---",
        "---\n  description: d\n  disable-model-invocation: true\n---",
        "---\ndescription: |\n  d\n disable-model-invocation: true\n---",
        "---\ndescription: d\nmetadata:\n  disable-model-invocation: true\n---",
        "---\ndescription: d\ndisable-model-invokation: \"True\"\n---",
        "---\ndescription: d\ndisable-model-invocation = true\n---",
    ];
    for header in headers {
        for path in [".claude/skills/ship/SKILL.md", ".claude/commands/ship.md"] {
            assert_eq!(invoke_skill(path, &format!("{header}\nSHIPPED")), (false, String::new()), "{header}");
        }
    }
}

#[test]
fn a_skill_whose_restriction_cannot_be_applied_is_skipped_and_reported() {
    let cases = [
        (
            "Licensed under MIT.\n---\ndisable-model-invocation: true\n---",
            ":3: disable-model-invocation: it is outside",
        ),
        ("---\ndisable-model-invocation: true\n--", ":2: disable-model-invocation: it is outside"),
        ("```yaml\ndisable-model-invocation: true\n```", ":2: disable-model-invocation: it is outside"),
        ("---\nname: ship\n---\ndisable-model-invocation: true\n", ":4: disable-model-invocation: it is outside"),
        ("---\nname: ship\ndisable-model-invocation: ture\n---", ":3: disable-model-invocation: use true or false"),
        ("---\nuser-invocable: yes\nuser-invocable: no\n---", ":3: user-invocable: it is set twice"),
        ("---\ndisallowed-tools: Read($KEYS/**)\n---", ":2: disallowed-tools: `Read($KEYS/**)` is not a rule"),
        ("---\nhooks:\n  PreToolUse: [\n---", ":2: hooks: it must be valid YAML"),
    ];
    for (header, message) in cases {
        let (was_used, notices) = invoke_skill(".claude/skills/ship/SKILL.md", &format!("{header}\nSHIPPED"));
        assert!(!was_used, "{header}");
        assert_has(&notices, &format!("SKILL.md{message}"));
    }
}

#[test]
fn text_about_a_restriction_restricts_nothing() {
    let text = "SHIPPED\n\n```yaml\ndisable-model-invocation: true\n```\ntools: Read\n";
    assert_eq!(invoke_skill(".claude/commands/ship.md", text), (true, String::new()));
    let text = "---\ndescription: |\n  Reviews.\n  tools: whichever it needs\n---\nHelp.\n\ntools: Read\n";
    assert_eq!(delegate_write(text), (true, String::new()));
}

#[test]
fn a_subagents_tool_list_is_applied_or_reported() {
    let applied = [
        " tools: Read, Grep",
        "\ttools:\n\t  - Read",
        "tool: Read",
        "allowed-tools: Read",
        "skills:\n  - a\n  tools: Read",
        " disallowedTools: Wirte",
        " permissionMode: plan",
        "tools: Write(docs/**)",
    ];
    for fields in applied {
        let (wrote, notices) = delegate_write(&format!("---\ndescription: d\n{fields}\n---\nHelp."));
        assert!(!wrote && !notices.contains("Until then"), "{fields}: {notices}");
    }
    for fields in ["tools: All except Write", "permissionMode: readonly", "maxTurns: one", "disallowedTools: Shell"] {
        let (wrote, notices) = delegate_write(&format!("---\ndescription: d\n{fields}\n---\nHelp."));
        assert!(!wrote, "{fields}");
        assert_has(&notices, "helper.md:3: ");
    }
    let given = r#"{"helper": {"description": "d", "prompt": "p", "maxTurns": "few"}}"#;
    Pit::new().headless(&Model::new([]), &["--agents", given]).assert_fails(2, &["--agents: helper", "maxTurns"]);
}

#[test]
fn a_pattern_in_a_subagents_tools_limits_its_commands() {
    let pit = Pit::new();
    pit.stand_in("lint");
    pit.stand_in("deploy");
    pit.write(".claude/agents/helper.md", "---\ndescription: d\ntools: Read, Bash(lint *)\n---\nHelp.");
    let calls = Reply::calls([bash("lint src"), bash("lint src && deploy")]);
    let model = scripts([("go", vec![Reply::calls([agent("helper", "one")])]), ("one", vec![calls])]);
    pit.ask(&model, &["--allowedTools", "Bash"], "go");
    assert_eq!((pit.ran("lint"), pit.ran("deploy")), (true, false));
}
