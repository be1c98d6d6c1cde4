//! Resuming, listing, searching and paging, through the real binary: `cargo bench --bench history`.
//!
//! It needs `rg`, Linux and 2 GB of disk. Files are in the page cache, and each figure is the median of seven runs.
#![expect(clippy::unwrap_used, reason = "a failed step should end the run")]

#[path = "../tests/it/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::{Model, Pit, Pty, Reply, bash};

fn median(mut run: impl FnMut() -> Duration) -> Duration {
    let mut times = [(); 7].map(|()| run());
    times.sort();
    times[3]
}

fn time(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

fn until(pty: &Pty, text: &str) {
    while !pty.text().contains(text) {
        std::thread::sleep(Duration::from_micros(200));
    }
}

fn peak_mib(pty: &Pty) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pty.pid())).unwrap();
    status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
}

/// Text like a build's.
fn log(bytes: usize, random: &mut fastrand::Rng) -> String {
    let words = ["Compiling", "warning:", "unused", "\"src/lib.rs\"", "test", "ok", "-->", "finished", "in", "module"];
    let mut text = String::new();
    while text.len() < bytes {
        (0..8).for_each(|_| text.extend([words[random.usize(..words.len())], " "]));
        text += &format!("{}\n", random.u32(..));
    }
    text
}

/// A pit with one real step, and that conversation's records.
fn seed() -> (Pit, Vec<Value>) {
    let pit = Pit::new();
    pit.ask(
        &Model::new([Reply::calls([bash("echo a && echo b")]).saying("Now the **next** one.").thinking("Hm.")]),
        &[],
        "go",
    );
    let records = pit.transcript();
    (pit, records)
}

/// Writes a conversation with a step like the seed's for each output.
fn conversation(dir: &Path, seed: &[Value], outputs: impl Iterator<Item = String>) {
    std::fs::create_dir_all(dir.join("outputs")).unwrap();
    let mut file = std::io::BufWriter::new(std::fs::File::create(dir.join("transcript.jsonl")).unwrap());
    let mut id = 0_u64;
    let mut add = |mut record: Value| {
        (record["id"], record["parent"], record["time"]) =
            (id.into(), id.checked_sub(1).into(), json!(jiff::Timestamp::now()));
        writeln!(file, "{record}").unwrap();
        id += 1;
    };
    seed[..2].iter().cloned().for_each(&mut add);
    for (n, output) in outputs.enumerate() {
        let [mut reply, mut decision, mut result] = [2, 3, 4].map(|at| seed[at].clone());
        for id in [&mut reply["blocks"][2]["id"], &mut decision["call"], &mut result["call"]] {
            *id = format!("toolu_{n:024}").into();
        }
        result["text"] = output[..output.len().min(30_000)].into();
        if output.len() > 30_000 {
            result["output_file"] = json!(dir.join(format!("outputs/{n}.txt")));
            std::fs::write(result["output_file"].as_str().unwrap(), output).unwrap();
        }
        [reply, decision, result].into_iter().for_each(&mut add);
    }
    add(seed[5].clone());
    let _ = std::fs::remove_dir(dir.join("outputs"));
}

fn main() {
    let (model, mut random) = (Model::new([]), fastrand::Rng::with_seed(1));
    for (calls, bytes) in [(100, 1000), (10_000, 100), (10_000, 2000), (100_000, 100)] {
        let (pit, records) = seed();
        conversation(&pit.conversation(), &records, (0..calls).map(|_| log(bytes, &mut random)));
        let mut peak = 0;
        let took = median(|| {
            let began = Instant::now();
            let pty = Pty::spawn(&pit.triptych(&model, &["-c"]), (160, 45));
            until(&pty, "FINISHED");
            let took = began.elapsed();
            peak = peak_mib(&pty);
            took
        });
        println!("resume {calls} calls of {bytes} B, to the first frame: {took:.1?}, {peak} MiB");
    }

    for count in [1000, 10_000] {
        let (pit, records) = seed();
        let project = pit.conversation().parent().unwrap().to_owned();
        (1..count).for_each(|n| {
            conversation(&project.join(format!("{n:036}")), &records, (0..5).map(|_| log(1000, &mut random)))
        });
        let listed = median(|| time(|| assert_eq!(pit.run(&["sessions"]).stdout.lines().count(), count)));
        let picked = median(|| {
            let began = Instant::now();
            let pty = Pty::spawn(&pit.triptych(&model, &["--resume"]), (160, 45));
            until(&pty, "FINISHED");
            began.elapsed()
        });
        println!("list {count} conversations: {listed:.1?}; from launch to the picker with its preview: {picked:.1?}");
    }

    for (conversations, calls, bytes) in [(1, 5, 200_000_000), (50, 20, 1_000_000), (100, 1000, 10_000)] {
        let (pit, records) = seed();
        let (project, text) = (pit.conversation().parent().unwrap().to_owned(), log(bytes, &mut random));
        for n in 0..conversations {
            let output =
                |call| format!("{text}{}", if call % 100 == 4 { "thread panicked at E0599 here\n" } else { "" });
            conversation(&project.join(format!("f{n:035}")), &records, (0..calls).map(output));
        }
        println!("search 1 GB in {} outputs of {bytes} B:", conversations * calls);
        for pattern in ["panicked", r"(?i)PANICKED|segfault", r"\bE\d{4}\b", r"^\w+ panicked"] {
            let run = |command: &mut Command| {
                time(|| _ = command.stdout(Stdio::null()).stdin(Stdio::null()).status().unwrap())
            };
            let ours = median(|| run(&mut pit.triptych(&model, &["history", pattern])));
            let theirs = median(|| run(Command::new("rg").args(["--no-config", "-n", pattern]).arg(&project)));
            println!("  {pattern:<24} {ours:>8.1?}, rg {theirs:>8.1?}, {:.2}×", ours.div_duration_f64(theirs));
        }
        let first = median(|| {
            let began = Instant::now();
            let mut search = pit.triptych(&model, &["history", "unused"]).stdout(Stdio::piped()).spawn().unwrap();
            BufReader::new(search.stdout.take().unwrap()).lines().next().unwrap().unwrap();
            let took = began.elapsed();
            search.wait().unwrap();
            took
        });
        println!("  first hit of a common word: {first:.1?}");
        if bytes == 200_000_000 {
            let pty = pit.tui(&model, &["-c"]);
            pty.press("\t", "Enter open");
            let press = |key, text| time(|| (pty.send(key), until(&pty, text)).1);
            let (open, end) = (press("\r", "start · 200.0 MB"), press("G", "end · 200.0 MB"));
            pty.press("g", "start ·");
            pty.press("/", "\n /");
            pty.paste("panicked");
            let found = press("\r", "thread panicked");
            println!(
                "open 200 MB: {open:.1?}; its end: {end:.1?}; a match at its end: {found:.1?}; peak {} MiB",
                peak_mib(&pty)
            );
        }
    }
}
