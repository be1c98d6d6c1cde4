//! A newcomer's first minute: the set-up screen, the tour and `doctor`.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::{Model, Pit, Pty, Reply, Run, Server, assert_has, tool};

const DOWN: &str = "\x1b[B";

fn newcomer() -> Pit {
    let mut pit = Pit::new();
    pit.env.retain(|(name, _)| *name != "ANTHROPIC_API_KEY");
    pit
}

fn start(pit: &Pit, args: &[&str], size: (u16, u16)) -> Pty {
    Pty::spawn(pit.bare().args(args), size)
}

fn choose(screen: &Pty, steps: usize, label: &str, expected: &str) {
    screen.press(&DOWN.repeat(steps), &format!("▸ {label}"));
    screen.press("\r", expected);
}

#[test]
fn with_an_empty_home_the_tour_runs_to_its_end_and_leaves_nothing() {
    let mut pit = newcomer();
    pit.sh("mkdir ../tmp");
    pit.env.push(("TMPDIR", pit.home.join("tmp").into()));
    let mut screen = start(&pit, &[], (80, 24));
    screen.wait_for("Welcome");
    insta::assert_snapshot!("setup_80x24", screen.text());
    choose(&screen, 2, "Take the tour", "Tour 1 of 5");
    screen.wait_for("› The tests fail.");
    screen.press("\r", "(scripted)");
    screen.answer("┃ $ bash test.sh", "y");
    screen.answer("+   if ((items >= 100))", "y");
    screen.answer("┃ $ bash test.sh", "y");
    screen.wait_for("All tests pass.");
    screen.wait_for("› /history deprecated");
    screen.press("\r", "1001: warning: orders of over 1000 items are deprecated");
    screen.press("\x1b", "› Tidy up the project.");
    screen.send("\r");
    screen.answer("┃ $ rm -r notes", "y");
    screen.wait_for("› /undo");
    assert_eq!(pit.sh("ls ../tmp/*/shop"), "README.md\nprice.sh\ntest.sh\n");
    screen.press("\r", "notes/ideas.md");
    screen.wait_until_armed("Enter do it");
    screen.press("\r", "Undid the changes to 3 files");
    assert_has(&pit.sh("cat ../tmp/*/shop/{notes/ideas.md,price.sh}"), "other currencies.\n");
    screen.wait_for("› /quit");
    screen.press("\r", "Welcome");
    screen.press("\x1b", "/login opens");
    screen.send("\x04");
    assert_eq!(
        (screen.exit_code(), pit.sh("ls ../tmp"), pit.data_dir().join("projects").exists()),
        (0, String::new(), false)
    );
    screen.assert_restored();
}

#[test]
fn the_tour_needs_no_settings_and_claims_nothing_that_did_not_happen() {
    let pit = Pit::new();
    pit.config("this is broken");
    pit.run(&["tour"]).assert_fails(2, &["needs a terminal"]);
    let mut screen = start(&pit, &["tour"], (160, 45));
    screen.wait_for("› The tests fail.");
    screen.submit(" And more.");
    screen.wait_for_end("I am a script");
    screen.wait_for("\n › The tests fail. Find out why, and fix it.");
    screen.send("\r");
    screen.answer("┃ $ bash test.sh", "f");
    screen.wait_for("Why not?");
    screen.submit("no");
    screen.wait_for("You declined");
    screen.wait_for("\n › The tests fail. Find out why, and fix it.");
    screen.press("\x03", "again to quit");
    screen.send("\x03");
    assert_eq!(screen.exit_code(), 0);
}

#[test]
fn a_key_is_masked_checked_and_stored_privately() {
    const GOOD: &str = "sk-good-0123456789";
    let (pit, model) = (newcomer(), Model::new([Reply::text("Hello there.")]));
    model.page("/v1/models", json!({"data": [{"id": "a-model"}, {"id": "gpt-6.2-sol"}]}));
    model.wants_key(GOOD);
    let pit = pit.with_env("OPENAI_BASE_URL", model.url() + "/v1");
    let mut screen = start(&pit, &["my question"], (100, 30));
    screen.wait_for("Welcome");
    screen.paste(GOOD);
    choose(&screen, 0, "Add an API key", "Whose key is it?");
    choose(&screen, 1, "openai", "Paste your openai key");
    screen.submit("sk-wrong-0123456789");
    screen.wait_for("401");
    assert!(!pit.home.join(".config").exists());
    screen.paste(&format!("{GOOD}\n"));
    screen.wait_for(&"•".repeat(GOOD.len()));
    screen.press("\r", "▸ openai/gpt-6.2-sol");
    screen.press("\r", "is your default now");
    screen.press("\r", "Hello there.");
    assert_eq!(model.last().texts(), ["my question"]);
    screen.send("\x04");
    assert_eq!(screen.exit_code(), 0);
    assert!(!screen.raw().contains("0123456789"));

    let holders = pit.sh(&format!("grep -rl {GOOD} '{}'", pit.home.display()));
    assert!(holders.trim().ends_with("credentials.toml") && holders.lines().count() == 1, "{holders}");
    assert_eq!(std::fs::metadata(holders.trim()).unwrap().mode() & 0o777, 0o600);
    assert_eq!(pit.run(&["-p", "again"]).assert_ok().stdout, "FINISHED\n");
}

#[test]
fn a_local_server_is_found_and_remembered() {
    let pages = [
        ("ollama", "/api/version", json!({"version": "1"})),
        ("llamacpp", "/props", json!({"n_ctx": 64_000})),
        ("local", "/", json!({})),
    ];
    for (name, page, answer) in pages {
        let (pit, model) = (newcomer().with_env("LLAMA_API_KEY", ""), Model::new([]));
        model.page(page, answer);
        model.page("/v1/models", json!({"data": [{"id": "small:3b"}]}));
        let screen = start(&pit, &[], (100, 30));
        screen.wait_for("Welcome");
        choose(&screen, 1, "Use a local server", "Where is the server?");
        screen.submit(&model.address.to_string());
        screen.wait_for(&format!("▸ {name}/small:3b"));
        screen.press("\r", "is your default now");
        pit.run(&["-p", "go"]).assert_ok();
        assert_eq!(
            (model.last().uri.path(), &model.last().wire["model"]),
            ("/v1/chat/completions", &"small:3b".into())
        );
    }
}

#[test]
fn a_new_local_server_never_takes_the_place_and_the_key_of_another() {
    let (old, new) = (Model::new([]), Model::new([]));
    new.page("/v1/models", json!({"data": [{"id": "m"}]}));
    let pit = newcomer().with_env("OLD_KEY", "old-secret");
    pit.config(format!("model = 'local/m'\n[providers.local]\nbase_url = '{}'\nkey_env = 'OLD_KEY'", old.url()));
    let screen = start(&pit, &[], (100, 30));
    screen.wait_for("Tab pane");
    screen.submit("/login");
    screen.wait_for("Use local");
    choose(&screen, 2, "Use a local server", "Where is the server?");
    screen.submit(&new.url());
    screen.wait_for("▸ local-2/m");
    screen.press("\r", "is your default now");
    pit.run(&["-p", "go"]).assert_ok();
    pit.run(&["--model", "local/m", "-p", "go"]).assert_ok();
    assert_eq!([&new, &old].map(|model| model.last().headers.contains_key("authorization")), [false, true]);
}

#[test]
fn doctor_names_each_fault_with_a_fix() {
    let doctor = |pit: &Pit, model: Option<&Model>| {
        Run::of(pit.command(env!("CARGO_BIN_EXE_triptych"), model).arg("doctor"), b"")
    };
    let faults = |run: Run, texts: &[&str]| {
        assert_eq!(run.code, Some(1), "{run:?}");
        texts.iter().for_each(|text| assert_has(&run.stdout, text));
        assert!(
            run.stdout
                .lines()
                .zip(run.stdout.lines().skip(1))
                .all(|(line, next)| !line.contains('✗') || next.contains("Fix: "))
        );
    };
    faults(
        doctor(&newcomer(), None),
        &["needs a key", "set ANTHROPIC_API_KEY", "Commands and sandbox", "not a terminal"],
    );

    let (model, server) = (Model::new([]), Server::new([tool("t")]));
    model.page("/v1/models", json!({"data": [{"id": "claude-opus-5-6"}]}));
    let pit = Pit::serving(server.entry());
    pit.claude_settings("..", &json!({"statusLine": {}, "theme": "dark", "permissions": {}}));
    let said = doctor(&pit, Some(&model)).assert_ok().stdout;
    ["settings.json: statusLine, theme", "key from ANTHROPIC_API_KEY", "1000K context", "✓ s: connected: 1 tool"]
        .iter()
        .for_each(|text| assert_has(&said, text));
    assert!(!said.contains(crate::support::KEY) && model.count() == 0);

    pit.config("model = 'claude-misspelt'\n[mcp_servers.gone]\ncommand = 'no-such-program'");
    faults(
        doctor(&pit, Some(&model)),
        &["is not among the models", "triptych models anthropic", "gone: failed", "triptych mcp list gone"],
    );
    model.wants_key("another");
    faults(doctor(&pit, Some(&model)), &["401", "Check the key in ANTHROPIC_API_KEY"]);
    pit.config("model = [");
    faults(doctor(&pit, Some(&model)), &["config.toml:1", "Terminal"]);
}
