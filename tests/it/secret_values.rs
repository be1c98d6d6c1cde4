//! Secret values are masked in tool results. Every secret is fake.

use serde_json::json;

use crate::support::{KEY, Model, Pit, Reply, assert_has, bash, read};

const TOKEN: &str = "fake0github1token2value";

fn create_project() -> Pit {
    Pit::repository().with_env("GITHUB_TOKEN", TOKEN)
}

#[test]
fn secret_variables_are_masked_without_a_prompt() {
    let pit = create_project()
        .with_env("DATABASE_URL", "postgres://app:fake0db1password@db/app")
        .with_env("POSTGRES_PASSWORD", "postgres")
        .with_env("EDITION", "release-2027-stable");
    let commands = [
        "echo $GITHUB_TOKEN",
        "echo ${GITHUB_TOKEN:0:12} | rev | rev",
        "echo $DATABASE_URL $POSTGRES_PASSWORD $EDITION",
    ];
    let results = pit.results(&[], commands.map(bash));
    assert!(results[0].text.starts_with("[masked: GITHUB_TOKEN]\n"), "{}", results[0].text);
    assert_has(&results[0].text, "Never write a placeholder to a file");
    assert!(!results[1].is_error && !results[1].text.contains("fake0"), "{}", results[1].text);
    assert_has(&results[2].text, "postgres://app:[masked: DATABASE_URL]@db/app postgres release-2027-stable\n");
}

#[test]
fn programs_get_the_real_value_and_its_copies_are_masked() {
    let pit = create_project();
    pit.claude_settings("..", &json!({"env": {"DEPLOY_SECRET": "fake0from1settings"}}));
    let split = "sh -c 'printf ${0%token*}; sleep 0.2; printf token${0#*token}' $GITHUB_TOKEN";
    let grep = ("Grep", json!({"pattern": "fake0", "output_mode": "content"}));
    let calls = [bash("printenv GITHUB_TOKEN > copy; cat copy"), bash("env"), bash(split), read("copy"), grep];
    let results = pit.allowed(calls);
    assert_eq!(pit.text("copy"), format!("{TOKEN}\n"));
    for result in results {
        assert!(result.text.contains("[masked: GITHUB_TOKEN]") && !result.text.contains("fake0"), "{}", result.text);
    }
}

#[test]
fn stored_output_is_masked_under_a_flood() {
    let pit = create_project();
    let result = pit.allowed([bash("yes \"line $GITHUB_TOKEN\" | head -n 300000")]).remove(0);
    assert!(!result.text.contains("fake0"));
    let output_file = pit.conversation().join("outputs").read_dir().unwrap().next().unwrap().unwrap().path();
    let stored = std::fs::read_to_string(output_file).unwrap();
    assert_eq!(stored.matches("line [masked: GITHUB_TOKEN]\n").count(), 300_000);
}

#[test]
fn background_output_is_masked() {
    let pit = create_project();
    let start = ("Bash", json!({"command": "printenv GITHUB_TOKEN; sleep 600", "run_in_background": true}));
    let mut calls = Some(start);
    let model = Model::with(move |request| match (calls.take(), &request.results()[..]) {
        (Some(start), _) => Reply::calls([start]),
        (None, [started]) => {
            let path = started.text.split_whitespace().find(|word| word.contains("/outputs/")).unwrap();
            let path = path.trim_end_matches('.');
            let id = started.text.split_whitespace().find(|word| word.starts_with("bg_")).unwrap();
            let stop = ("TaskStop", json!({"task_id": id.trim_end_matches('.')}));
            Reply::calls([bash(&format!("until [ -s {path} ]; do sleep 0.01; done; rev {path} | head -n 1")), stop])
        }
        _ => Reply::text("done"),
    });
    pit.headless(&model, &["--allowedTools", "Bash"]).assert_ok();
    assert_has(&model.last().results()[1].text, "]NEKOT_BUHTIG :deksam[");
}

#[test]
fn credentials_in_urls_are_masked() {
    let pit = Pit::repository();
    pit.sh("git remote add origin https://me:f4kepw@example.com/a.git");
    pit.sh("git remote add mirror https://ghp_fakefakefakefakefake@example.com/b.git");
    pit.sh("git remote add public ssh://git@example.com:22/c.git");
    for result in pit.results(&[], [bash("git remote -v"), read(".git/config"), bash("cat .git/config")]) {
        assert_has(&result.text, "https://me:[masked: URL credential]@example.com/a.git");
        assert_has(&result.text, "https://[masked: URL credential]@example.com/b.git");
        assert_has(&result.text, "ssh://git@example.com:22/c.git");
    }
}

#[test]
fn source_files_and_approved_secrets_are_not_altered() {
    let pit = create_project().with_env("OTHER_TOKEN", "fake0other1token");
    let source = format!("URL = 'mysql://app:f4kepw@db/app'\nFIXTURE = '{TOKEN}'\n");
    pit.write("settings.py", &source);
    pit.write(".env", &source);
    let calls = [read("settings.py"), bash("cat settings.py"), read(".env"), bash("cat .env; printenv OTHER_TOKEN")];
    let results = pit.results(&["--allowedTools", "Read(./.env)", "Bash(printenv *)"], calls);
    for result in &results {
        for line in source.lines() {
            assert_has(&result.text, line);
        }
    }
    assert_eq!(results[1].text, source);
    assert_has(&results[3].text, "[masked: OTHER_TOKEN]");
}

#[test]
#[cfg(target_os = "linux")]
fn the_initial_environment_block_holds_no_secret() {
    let pit = create_project().with_env("GATEWAY_LOGIN", "fake0gateway1key");
    pit.config(
        "[providers.gateway]\nprotocol = \"chat\"\nbase_url = \"http://127.0.0.1:1/v1\"\nkey_env = \"GATEWAY_LOGIN\"\n",
    );
    // The copy in a file does not pass through the output filter.
    pit.allowed([bash("cp /proc/$PPID/environ block; printenv GITHUB_TOKEN > inherited")]);
    let block = pit.text("block");
    assert_has(&block, "TERM=xterm-256color");
    assert!(!block.contains(KEY) && !block.contains("fake0"), "{block:?}");
    assert_eq!(pit.text("inherited").trim(), TOKEN);
}

#[test]
fn the_working_directory_persists_in_an_ssh_session() {
    let pit = Pit::new().with_env("SSH_CLIENT", "127.0.0.1 50000 22").with_env("SHLVL", "0");
    pit.write("sub/file", "");
    let results = pit.results(&[], [bash("cd sub"), bash("pwd")]);
    assert_eq!(results[1].text.trim(), pit.path("sub").to_str().unwrap());
}
