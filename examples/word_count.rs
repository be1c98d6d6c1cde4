//! An agent with a tool, rules and a system prompt of its own: `cargo run --example word_count -- "your request"`.

use triptych::permissions::Source;
use triptych::protocol::{Answer, Command, Entry, Event, Ruling};
use triptych::tools::{Context, Outcome};
use triptych::{Agent, Config, Tool};

struct WordCount;

#[derive(Clone, serde::Deserialize, schemars::JsonSchema)]
struct Input {
    /// The text whose words to count
    text: String,
}

impl Tool for WordCount {
    type Input = Input;

    fn name(&self) -> &str {
        "WordCount"
    }

    fn description(&self) -> &str {
        "Counts the words in a text."
    }

    fn is_read_only(&self) -> bool {
        true
    }

    async fn call(&self, input: &Input, _: &Context) -> anyhow::Result<Outcome> {
        let count = input.text.split_whitespace().count();
        Ok(Outcome::new(count.to_string(), format!("{count} words")))
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut config = Config::load(&std::env::current_dir()?)?;
    config.system_prompt = Some("You count words, always with the WordCount tool.".into());
    for (ruling, rule) in [(Ruling::Allow, "WordCount"), (Ruling::Deny, "Bash")] {
        config.policy.add(ruling, rule, Source::Named("the example")).map_err(anyhow::Error::msg)?;
    }
    let mut agent = Agent::new(config).tool(WordCount).spawn();

    let prompt = std::env::args().nth(1).unwrap_or_else(|| "How many words are in 'to be or not to be'?".into());
    agent.commands.send(Command::Prompt(prompt)).await?;
    while let Some(event) = agent.events.recv().await {
        match event {
            Event::Record(record) => match &record.entry {
                Entry::Reply(reply) => println!("{}", reply.text()),
                Entry::Result(result) => println!("[{}]", result.summary),
                _ => {}
            },
            Event::Question(asked) => {
                agent.commands.send(Command::Answer { question: asked.id, answer: Answer::Unattended }).await?
            }
            Event::TurnEnded(ref end) if let Some(why) = end.failure() => anyhow::bail!("{why}"),
            Event::TurnEnded(_) => break,
            _ => {}
        }
    }
    agent.close().await;
    Ok(())
}
