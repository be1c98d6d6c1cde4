//! What a call to an MCP server costs beyond the server's own time: `cargo bench --bench mcp`.
//!
//! The real binary makes many calls in one reply, each with its verdict and its records. The same server, which is this
//! program, is then called directly.
#![expect(clippy::unwrap_used, reason = "a failed step should end the run")]

#[path = "../tests/it/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::{Model, Pit, Reply, Server, tool};

const CALLS: u32 = 500;

fn median(mut run: impl FnMut() -> Duration) -> Duration {
    let mut times = [(); 7].map(|()| run() / CALLS);
    times.sort();
    times[3]
}

fn main() {
    let own = std::env::current_exe().unwrap();
    if let [_, serve, tools] = &std::env::args().collect::<Vec<_>>()[..]
        && serve == "serve"
    {
        let server = Server::new((0..tools.parse().unwrap()).map(|n: u32| tool(&format!("t{n}"))));
        let answers =
            std::io::stdin().lines().filter_map(|line| server.answer(&serde_json::from_str(&line.unwrap()).unwrap()));
        return answers.for_each(|answer| std::io::stdout().write_all(format!("{answer}\n").as_bytes()).unwrap());
    }
    for (tools, bytes) in [(1, 10), (2000, 10), (1, 10_000)] {
        let (args, input) = (["serve".into(), tools.to_string()], json!({"text": "x".repeat(bytes)}));
        let name: &str = format!("mcp__s__t{}", tools - 1).leak();
        let through = median(|| {
            let model = Model::new([Reply::calls((0..CALLS).map(|_| (name, input.clone())))]);
            let pit = Pit::serving(json!({"command": own, "args": args}));
            pit.headless(&model, &["--allowedTools", "mcp__s"]).assert_ok();
            assert!(model.last().results().iter().all(|result| !result.is_error));
            let records = pit.transcript();
            let time =
                |record: Option<&Value>| record.unwrap()["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
            let first = records.iter().find(|record| record["type"] == "reply");
            time(records.iter().rfind(|record| record["type"] == "result")).duration_since(time(first)).unsigned_abs()
        });
        let mut server = Command::new(&own).args(&args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut to, mut from) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
        let request =
            format!("{}\n", json!({"id": 1, "method": "tools/call", "params": {"name": "t0", "arguments": input}}));
        let direct = median(|| {
            let began = Instant::now();
            for _ in 0..CALLS {
                to.write_all(request.as_bytes()).unwrap();
                from.next().unwrap().unwrap();
            }
            began.elapsed()
        });
        drop(to);
        server.wait().unwrap();
        println!(
            "{tools:>5} tools, {bytes:>6} bytes each way: direct {direct:>6.0?}, added {:>6.0?}",
            through.saturating_sub(direct)
        );
    }
}
