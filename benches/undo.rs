//! What recording and undoing cost, through the real binary: `cargo bench --bench undo`. It needs Linux and 3 GB of disk.
#![expect(clippy::unwrap_used, reason = "a failed step should end the run")]

#[path = "../tests/it/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;

use std::time::{Duration, Instant};

use support::{Model, Pit, Reply, bash};

const ALLOW: [&str; 2] = ["--allowedTools", "Bash"];

/// The time from each request to the next, and for the whole run. The model answers at once.
fn steps(pit: &Pit, commands: &[String]) -> (Vec<Duration>, Duration) {
    let (model, began) = (Model::new(commands.iter().map(|command| Reply::calls([bash(command)]))), Instant::now());
    pit.headless(&model, &ALLOW).assert_ok();
    let took = began.elapsed();
    ((0..commands.len()).map(|n| model.request(n + 1).arrived - model.request(n).arrived).collect(), took)
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn main() {
    for files in [0, 20_000, 200_000] {
        let pit = Pit::repository();
        for n in 0..files {
            pit.write(
                &format!("pkg{}/mod{}/file{n}.rs", n % 40, n % 997),
                format!("pub fn item_{n}() -> u32 {{ {n} }}\n").repeat(30),
            );
        }
        pit.sh("sync");
        let write = |n| format!("echo step{n} | tee out{n}.txt");
        let cold = steps(&pit, &[write(0)]).0[0];
        let (warm, runs): (Vec<_>, Vec<_>) =
            (1..6).map(|n| steps(&pit, &[write(n)])).map(|(steps, run)| (steps[0], run)).unzip();
        let step = median(steps(&pit, &(10..50).map(write).collect::<Vec<_>>()).0);
        let peak = pit.allowed([bash("grep -E 'VmHWM|VmRSS' /proc/$PPID/status | tee memory")]).remove(0).text;
        let peak: Vec<_> =
            peak.split_whitespace().filter_map(|word| word.parse::<u64>().ok()).map(|kib| kib >> 10).collect();
        println!(
            "{files} files: step {step:.1?}; first write ever {cold:.0?}, in a later run {:.0?} (whole run {:.0?}); peak and resting MiB {peak:?}",
            median(warm),
            median(runs)
        );
        if files > 0 {
            for command in ["sed -i s/u32/u64/ pkg1/*/*.rs", "rm -r pkg*"] {
                let step = steps(&pit, &[write(0), command.into()]).0[1];
                let result = pit.transcript().into_iter().rfind(|record| record["type"] == "result").unwrap();
                let (own, began) = (Duration::from_micros(result["micros"].as_u64().unwrap()), Instant::now());
                pit.undo(&[]).assert_ok();
                println!(
                    "  {command}: {} files in {own:.0?}, recorded in {:.0?}, undone in {:.0?}",
                    result["changes"]["count"],
                    step - own,
                    began.elapsed()
                );
            }
        }
    }
}
