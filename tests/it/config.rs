//! The config file, the environment and flags.

use crate::support::{Model, Pit, assert_has, bash, read};

#[test]
fn the_example_loads_and_takes_effect() {
    let pit = Pit::new();
    pit.config(include_str!("../../config.example.toml"));
    pit.stand_in("cargo");
    pit.stand_in("npx");
    let model = Model::calling([bash("cargo test -q"), read("secrets/a")]);
    pit.headless(&model, &["--model", "mine"]).assert_ok();
    assert!(pit.ran("cargo"));
    assert_has(&pit.text("../npx.ran"), "-y @modelcontextprotocol/server-filesystem .");
    assert_has(&model.last().results()[1].text, "deny rule Read(secrets/**) · ~/");
    assert_eq!((&model.last().body["model"], &model.last().body["max_tokens"]), (&"my-model".into(), &16_000.into()));
}

#[test]
fn a_broken_config_names_file_line_and_key() {
    let cases = [
        ("\nmodle = 'x'", ":2: modle: unknown field"),
        ("model = 3", ":1: model: invalid type"),
        ("# note\nmodel = opus", ":2: model: "),
        ("effort = 'lots'", ":1: effort: use one of"),
        ("[permissions]\nmode = 'wild'", ":2: permissions.mode: `wild` is not a mode"),
        ("[permissions]\ndeny = [\n  'Read',\n  'Bash(rm',\n]", ":4: permissions.deny: `Bash(rm` is not a rule"),
        ("[network]\n\nidle_timeout_secs = 0", ":3: network.idle_timeout_secs: invalid value"),
        ("[providers.anthropic]\nbase_url = 'localhost:8080'", ":1: providers.anthropic: base_url: the address must"),
        ("\n[providers.mine]\nkey_env = 'MINE'", ":2: providers.mine: it needs a `base_url`"),
        ("[providers.openai]\nkey_env = 'sk-123'", ":1: providers.openai: `key_env` is the name of a variable"),
        ("[providers.openai]\nprotocol = 'openai'", ":2: providers.NAME.protocol: unknown variant"),
    ];
    let (pit, model) = (Pit::new(), Model::new([]));
    for (content, expected) in cases {
        let path = pit.config(content);
        pit.headless(&model, &[]).assert_fails(1, &[&format!("{}{expected}", path.display())]);
    }
    assert_eq!(model.count(), 0);
}

#[test]
fn a_config_saved_on_windows_reads_the_same() {
    let text = "\u{feff}\r\nmodel = \"Sonnet\"\r\n\r\n[permissions]\r\nmode = \"AcceptEdits\"\r\n";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let (pit, model) = (Pit::new(), Model::calling([bash("touch made")]));
        pit.config(bytes);
        pit.headless(&model, &[]).assert_ok();
        assert!(model.last().body["model"] == "claude-sonnet-5-6" && pit.path("made").exists());
    }
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let (pit, model) = (Pit::new().with_env("ANTHROPIC_MODEL", "from-env"), Model::new([]));
    pit.config("model = 'from-file'");
    pit.headless(&model, &[]).assert_ok();
    pit.headless(
        &model,
        &["--model", "from-flag", "--system-prompt", "Be brief.", "--append-system-prompt", "Be kind."],
    )
    .assert_ok();
    assert_eq!([0, 1].map(|n| model.request(n).body["model"].clone()), ["from-env", "from-flag"]);
    assert_eq!(model.last().body["system"][0]["text"], "Be brief.\n\nBe kind.");
}
