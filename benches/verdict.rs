//! The time for one verdict under 1,000 rules, parsing and path look-ups included: `cargo bench`.

use std::path::Path;
use std::time::Instant;

use triptych::permissions::{Access, Policy, Rule, Source};
use triptych::protocol::{Call, Ruling};

const RUNS: usize = 2000;

fn main() -> Result<(), String> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut policy = Policy::new(workspace, Path::new("/home/someone"));
    for n in 0..200 {
        let ruling = [Ruling::Allow, Ruling::Ask, Ruling::Deny][n % 3];
        for rule in [
            format!("Bash(tool{n} run *)"),
            format!("Bash(git * branch{n})"),
            format!("Read(**/dir{n}/*.key)"),
            format!("Edit(gen/part{n}/**)"),
        ] {
            policy.add(ruling, &rule, Source::Session)?;
        }
        policy.rules.push(Rule::regex("Bash", &format!(r"^script{n}\.sh( |$)"), ruling, Source::Session)?);
    }
    let command = |text: &str| {
        ("Bash", text.to_owned(), Access::Command { text: text.into(), dir: workspace.into(), unconfined: false })
    };
    let calls = [
        ("Read", "src/lib.rs".into(), Access::Read(workspace.join("src/lib.rs"))),
        command("git status"),
        command("cargo test --all 2>&1 | tail -n 20"),
        command(
            "cd src && grep -n -i todo lib.rs main.rs | sort | head -5 && git add -A && git commit -m \"$(date +%F)\"",
        ),
        command("wc -l src/*/*.rs"),
    ];
    for (tool, subject, access) in calls {
        let call = Call::new(tool, serde_json::json!({}), &subject);
        let time = |_| {
            let began = Instant::now();
            std::hint::black_box(policy.judge(&call, &access, &[]));
            began.elapsed()
        };
        let mut times: Vec<_> = (0..RUNS).map(time).collect();
        let first = times[0];
        times.sort();
        println!(
            "median {:>8.0?}  p99 {:>8.0?}  first {first:>8.0?}  {tool}({subject})",
            times[RUNS / 2],
            times[RUNS * 99 / 100]
        );
    }
    Ok(())
}
