//! The library by itself.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Barrier;
use triptych::protocol::TurnEnd;
use triptych::tools::{Access, Context, Outcome};
use triptych::{Agent, Config, Tool};

use crate::support::{Model, Pit, Reply, Run};

#[test]
fn the_example_runs_a_turn_with_its_own_tool() {
    let model = Model::new([Reply::calls([("WordCount", json!({"text": "a b c"}))]), Reply::text("Three.")]);
    // `cargo test` builds the examples beside the binary.
    let example = std::path::Path::new(env!("CARGO_BIN_EXE_triptych")).with_file_name("examples/word_count");
    let run = Run::of(&mut Pit::new().command(example, Some(&model)), b"").assert_ok();
    assert_eq!(run.stdout.trim(), "[3 words]\nThree.");
    let body = model.last().body;
    let tools: Vec<_> = body["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert!(tools[0] == "Read" && tools[tools.len() - 1] == "WordCount" && !tools.contains(&&"Bash".into()));
    assert_eq!(body["system"][0]["text"], "You count words, always with the WordCount tool.");
}

/// Returns only once three calls of it are running.
struct Meet(Arc<Barrier>);

#[derive(Clone, serde::Deserialize, schemars::JsonSchema)]
struct Input {
    name: String,
}

impl Tool for Meet {
    type Input = Input;

    fn name(&self) -> &str {
        "Meet"
    }

    fn description(&self) -> &str {
        "Waits for the others."
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn access(&self, _: &Input, _: &Context) -> Access {
        Access::Nothing
    }

    async fn call(&self, input: &Input, _: &Context) -> anyhow::Result<Outcome> {
        tokio::time::timeout(std::time::Duration::from_secs(30), self.0.wait()).await?;
        assert_ne!(input.name, "crash");
        Ok(Outcome::new(&input.name, ""))
    }
}

#[test]
fn safe_calls_run_together_keep_their_order_and_survive_a_panic() {
    let (pit, model) =
        (Pit::new(), Model::new([Reply::calls(["a", "crash", "c"].map(|name| ("Meet", json!({"name": name}))))]));
    let mut config = Config::new(&pit.project).unwrap();
    config.data_dir = pit.data_dir();
    config.providers.entry("anthropic").base_url = model.url().parse().ok();
    let end = model.runtime.block_on(async {
        let mut agent = Agent::new(config).tool(Meet(Arc::new(Barrier::new(3)))).spawn();
        triptych::headless::Headless::new(false, None).run(&mut agent, "go".into()).await.unwrap()
    });
    assert_eq!(end, TurnEnd::Done);
    assert_eq!(
        model.last().results().iter().map(|result| &*result.text).collect::<Vec<_>>(),
        ["a", "The tool crashed.", "c"]
    );
}
