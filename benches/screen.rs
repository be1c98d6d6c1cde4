//! What a frame costs as the conversation grows, and typing during `@` completion: `cargo bench --bench screen`. Linux only.
#![expect(clippy::unwrap_used, reason = "a failed step should end the run")]

#[path = "../tests/it/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;

use std::time::{Duration, Instant};

use support::{Model, Pit, Pty, Reply};

/// The drawing thread's CPU time so far, and the frames.
fn spent(pty: &Pty) -> (Duration, u32) {
    let stat = std::fs::read_to_string(format!("/proc/{}/schedstat", pty.pid())).unwrap();
    let nanos = stat.split(' ').next().unwrap().parse().unwrap();
    (Duration::from_nanos(nanos), pty.raw().matches("\x1b[?2026l").count() as u32)
}

fn per_frame_until(pty: &Pty, line: &str) -> Duration {
    let before = spent(pty);
    pty.wait_for(line);
    let after = spent(pty);
    (after.0 - before.0) / (after.1 - before.1)
}

fn with_messages(count: usize) -> Pit {
    let pit = Pit::new();
    pit.ask(&Model::new([Reply::text("An **answer**, with `code`.\n\n- and\n- a list")]), &[], "A question");
    let mut records = pit.transcript();
    let pair = records.split_off(records.len() - 2);
    for mut record in pair.into_iter().cycle().take(count) {
        (record["id"], record["parent"]) = (records.len().into(), (records.len() - 1).into());
        records.push(record);
    }
    let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
    std::fs::write(pit.conversation().join("transcript.jsonl"), lines).unwrap();
    pit
}

fn main() {
    let code: String =
        (0..5000).map(|n| format!("let value = compute(\"text\", {n}); // part {}\n", n / 500)).collect();
    for count in [10, 10_000] {
        let reply = Reply { pace: Some(Duration::from_millis(4)), ..Reply::text(&format!("```rust\n{code}```\n")) };
        let (pit, model) = (with_messages(count), Model::new([reply]));
        let pty = pit.tui(&model, &["-c", "go"]);
        let [_, early, _, late] = [1, 3, 7, 9].map(|part| per_frame_until(&pty, &format!("// part {part}")));
        println!(
            "{count:>6} messages: a frame costs {early:.2?} near line 1,000 of a code block, {late:.2?} near line 4,000"
        );
    }

    let (pit, model) = (Pit::new(), Model::new([]));
    (0..200_000).for_each(|n| drop(pit.write(&format!("d{}/e{}/file{n}.rs", n % 50, n % 2000), "")));
    let (pty, began, mut typed) = (pit.tui(&model, &[]), Instant::now(), String::from("› "));
    let key = |key: char| {
        let sent = Instant::now();
        typed.push(key);
        pty.send(&key.to_string());
        while !pty.text().contains(&typed) {
            std::thread::sleep(Duration::from_micros(100));
        }
        sent.elapsed()
    };
    let slowest = "@file123456".chars().map(key).max().unwrap();
    pty.wait_for("/file123456.rs");
    println!("@ in 200,000 files: the slowest key shows in {slowest:.1?}, the list in {:.0?}", began.elapsed());
}
