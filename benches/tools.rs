//! Each tool and subcommand through the real binary: `cargo bench --bench tools`. It needs `rg` and `fd`, and searches
//! cargo's own copies of crates, which nobody has tuned it to.
#![expect(clippy::unwrap_used, reason = "a failed step should end the run")]

#[path = "../tests/it/support/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;

use std::time::{Duration, Instant};

use serde_json::json;
use support::{Call, Model, Pit, Reply, Request, bash, edit, read, write};

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// From the end of each reply to the next request.
fn steps(pit: &Pit, flags: &[&str], calls: impl IntoIterator<Item = Call>) -> Vec<Duration> {
    let mut calls = calls.into_iter().collect::<Vec<_>>().into_iter();
    let is_main = |request: &Request| request.tools().contains(&"Agent".into());
    let (times, stamps) = std::sync::mpsc::channel();
    let model = Model::with(move |request| {
        times.send(is_main(request).then(|| (request.arrived, Instant::now()))).unwrap();
        is_main(request).then(|| calls.next()).flatten().map_or(Reply::text("Done."), |call| Reply::calls([call]))
    });
    pit.headless(&model, flags).assert_ok();
    assert!(model.last().results().iter().all(|result| !result.is_error), "{:?}", model.last().results().pop());
    stamps.try_iter().flatten().collect::<Vec<_>>().windows(2).map(|pair| pair[1].0 - pair[0].1).collect()
}

fn repeated(mut work: impl FnMut()) -> Duration {
    let timed = |_| {
        let began = Instant::now();
        work();
        began.elapsed()
    };
    median((0..21).map(timed).collect())
}

fn show(what: &str, took: Duration) {
    println!("{what:<48} {took:>8.1?}");
}

fn starts() {
    for count in [0, 100, 1000] {
        let (pit, model) = (Pit::repository(), Model::new([]));
        for n in 0..count {
            let text = format!(
                "---\nname: s{n}\ndescription: Use it for job {n}.\nallowed-tools: [Read, Grep]\n---\n{}",
                "Do this.\n".repeat(500)
            );
            pit.write(&format!(".claude/skills/s{n}/SKILL.md"), text);
        }
        show(&format!("One -p run with {count} skills"), repeated(|| drop(pit.headless(&model, &[]).assert_ok())));
        let first_frame = |_| {
            let (began, pty) = (Instant::now(), support::Pty::spawn(&pit.triptych(&model, &[]), (160, 45)));
            while pty.text().is_empty() {
                std::thread::sleep(Duration::from_micros(100));
            }
            began.elapsed()
        };
        show("  the first frame", median((0..21).map(first_frame).collect()));
    }
}

fn main() {
    // First, while this process is small and so quick to fork.
    starts();
    let (pit, crates) =
        (Pit::repository(), std::env::home_dir().unwrap().join(".cargo/registry/src").display().to_string());
    let flags = ["--allowedTools", "Bash,Edit", "--add-dir", &crates];
    let step = |what: &str, call: Call| {
        show(what, median(steps(&pit, &flags[..if what.contains("crates") { 4 } else { 2 }], vec![call; 7])))
    };
    let outside = |what: &str, command: &str| {
        show(what, repeated(|| drop(pit.sh(&format!("cd '{crates}'; {command} > /dev/null")))))
    };
    println!("{} files of crates", pit.sh(&format!("rg --files '{crates}' | wc -l")).trim());
    step("Grep in the crates", ("Grep", json!({"pattern": r"fn \w+_unchecked_mut", "path": crates})));
    outside("  rg", r"rg -l --hidden 'fn \w+_unchecked_mut' . | cat");
    step("Glob in the crates", ("Glob", json!({"pattern": "**/*_impl*.rs", "path": crates})));
    outside("  fd", "$(command -v fd || command -v fdfind) -H -g '*_impl*.rs'");

    step("echo, unconfined and recorded", bash("echo a"));
    show("echo, confined to reading", median(steps(&pit, &[], vec![bash("echo a"); 21])));
    show("echo, in the sandbox", median(steps(&pit, &["--permission-mode", "sandbox"], vec![bash("echo a"); 21])));
    step("echo, started in the background", ("Bash", json!({"command": "echo a", "run_in_background": true})));
    step("Read of a small file", read("package.json"));
    step("Write of a small file", write("new.txt", "text"));
    step("A subagent that answers at once", ("Agent", json!({"prompt": "Look."})));
    let long = steps(&pit, &[], (0..1000).map(|n| bash(&format!("echo {n}"))));
    show("Step 10 of a conversation", median(long[5..16].into()));
    show("Step 1,000", median(long[989..].into()));

    pit.write(
        "../big/file",
        (0..1_000_000).map(|n| format!("line {n:07} of a file that has fifty megabytes.\n")).collect::<String>(),
    );
    let big = ["--allowedTools", "Edit,Read"];
    show("Read of the first page of 50 MB", median(steps(&pit, &big, vec![read("../big/file"); 5])));
    show(
        "Edit of one line of it",
        median(steps(&pit, &big, (0..5).map(|n| edit("../big/file", &format!("line 090000{n}"), "x")))),
    );

    for command in ["--version", "sessions", "history 999", "permissions list", "completions bash"] {
        show(
            &format!("triptych {command}"),
            repeated(|| drop(pit.run(&command.split(' ').collect::<Vec<_>>()).assert_ok())),
        );
    }
}
