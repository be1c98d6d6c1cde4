//! A long, seeded run on the screen with everything going wrong. `SOAK_CALLS` and `SOAK_SEED` change it.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use serde_json::json;

use crate::support::{Act, Call, Model, Pit, Pty, Reply, Request, Server, bash, edit, eventually, read, tool};

fn call(random: &mut Rng) -> Call {
    let (n, file) = (random.u32(..), format!("f{}.txt", random.u8(..20)));
    match random.u8(..20) {
        0..4 => bash(&format!("echo {n} >> {file}")),
        4..7 => bash(&format!("echo {n}")),
        7 => bash(&format!("seq {}", n % 30_000)),
        8 => bash(&format!("sleep 0.02; echo {n}; false")),
        9 => bash(&format!("sleep 0.05 & echo {n}")),
        10 => ("Bash", json!({"command": format!("sleep 0.01; echo {n}"), "run_in_background": true})),
        11..14 => read(&file),
        14 => edit(&file, "start", &format!("start {}", n % 10)),
        15 => ("Grep", json!({"pattern": (n % 1000).to_string(), "output_mode": "content"})),
        16 => ("Agent", json!({"prompt": format!("Look at {n}")})),
        _ => ("mcp__s__t", json!({"dies": n.is_multiple_of(12), "n": n})),
    }
}

fn reply(request: &Request, random: &mut Rng, made: &AtomicUsize) -> Reply {
    let is_main = request.tools().contains(&"Agent".into());
    if request.texts().last().is_some_and(|last| last.contains("Use at most")) {
        return Reply::text("A summary.");
    }
    let calls: Vec<_> = (0..random.usize(1..5)).map(|_| call(random)).collect();
    let work =
        Reply::calls(calls).saying("Some **text**.\n\n```sh\nls\n```").thinking("Hm.").tokens(request.size as u64 / 3);
    match random.u8(..40) {
        0 => work.cut_after(random.usize(1..6)),
        1 => work.overloaded_after(3),
        2 => Reply::error(429, "slow down").header("retry-after-ms", "5"),
        3..6 => Reply::text("Done."),
        6..25 if !is_main => Reply::text("Looked."),
        _ => {
            made.fetch_add(work.calls.len(), Ordering::SeqCst);
            work
        }
    }
}

/// Its memory of its own in MiB, and its open descriptors.
fn weight(pty: &Pty) -> (u64, usize) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pty.pid())).unwrap();
    let kib: u64 = status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    (kib >> 10, std::fs::read_dir(format!("/proc/{}/fd", pty.pid())).unwrap().count())
}

fn survivors(pit: &Pit) -> usize {
    let home = format!("HOME={}\0", pit.home.display());
    let environments =
        std::fs::read_dir("/proc").unwrap().filter_map(|entry| std::fs::read(entry.ok()?.path().join("environ")).ok());
    environments.filter(|environment| String::from_utf8_lossy(environment).contains(&home)).count()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn nothing_is_refused_lost_or_leaked() {
    let number = |name, usual| std::env::var(name).map_or(usual, |number| number.parse().unwrap());
    let (wanted, seed) = (number("SOAK_CALLS", 300) as usize, number("SOAK_SEED", 1));
    let server =
        Server::with(
            [tool("t")],
            |_, message, _| if message["params"]["arguments"]["dies"] == true { Act::Exit } else { Act::Usual },
        );
    let (pit, made, mut random) = (Pit::serving(server.entry()), Arc::new(AtomicUsize::new(0)), Rng::with_seed(seed));
    (0..20).for_each(|n| drop(pit.write(&format!("f{n}.txt"), "start\n")));
    pit.config("[models.claude-opus-5-6]\ncontext = 60_000");
    let (counted, mut dice) = (made.clone(), random.fork());
    let model = Model::with(move |request| reply(request, &mut dice, &counted));
    let mut pty = pit.tui(&model, &["--allowedTools", "Bash,Edit,mcp__s"]);
    let (mut weights, mut turns) = (Vec::new(), 0);
    while made.load(Ordering::SeqCst) < wanted || turns < 24 {
        let before = model.count();
        turns += 1;
        pty.submit(&format!("turn {turns}"));
        model.request(before);
        let patience = random.usize(..12);
        assert!(eventually(|| model.count() > before + patience || !pty.text().contains("Esc interrupt")));
        match random.u8(..5) {
            0 => pty.send("\x03"),
            1 => pty.resize((random.u16(100..200), random.u16(30..60))),
            2 => pty.submit("/mcp reconnect s"),
            _ => {}
        }
        pty.wait_for("Tab pane");
        // A turn may be long, so only a stall counts as a failure.
        while pty.text().contains("Esc interrupt") {
            let so_far = model.count();
            assert!(eventually(|| model.count() > so_far || !pty.text().contains("Esc interrupt")), "{}", pty.text());
        }
        weights.push((made.load(Ordering::SeqCst), weight(&pty)));
    }
    pty.signal(rustix::process::Signal::TERM);
    assert_eq!(pty.exit_code(), 143);
    assert!(!pty.raw().contains("panicked") && eventually(|| survivors(&pit) == 0));

    let records = pit.transcript();
    let of_kind = |kind| records.iter().filter(move |record| record["type"] == kind);
    assert!(records.iter().enumerate().all(|(n, record)| record["id"] == n));
    let calls: Vec<_> = of_kind("reply")
        .flat_map(|reply| reply["blocks"].as_array().unwrap())
        .filter_map(|block| block["id"].as_str())
        .collect();
    let results: Vec<_> = of_kind("result").map(|result| result["call"].as_str().unwrap()).collect();
    assert_eq!((calls.len(), HashSet::<_>::from_iter(&calls)), (results.len(), HashSet::from_iter(&results)));
    let compactions = of_kind("compact").count();
    let samples: Vec<_> = weights.iter().step_by(weights.len().div_ceil(12)).collect();
    println!(
        "{} calls, {turns} turns, {compactions} compactions; calls, MiB and descriptors: {samples:?}",
        calls.len()
    );
    assert!(compactions > 0 && calls.len() > wanted * 9 / 10);
    // The count dips while the server is down, so the end is held to the start's peak. Two may open on first use.
    let (open, quarter) = (weights.iter().map(|(_, (_, open))| *open), weights.len() / 4);
    let (early, late) = (open.clone().take(quarter).max().unwrap(), open.rev().take(quarter).min().unwrap());
    assert!(late <= early + 2, "{weights:?}");
    // Past the first half, only the index and the model's words may grow: under 1 KiB a call.
    let least = |part: &[(usize, (u64, usize))]| part.iter().map(|(_, (mib, _))| *mib).min().unwrap();
    let (middle, end) = (least(&weights[2 * quarter..3 * quarter]), least(&weights[weights.len() - quarter / 2..]));
    assert!(end <= middle + 4 + calls.len() as u64 / 2 / 1024, "{weights:?}");
    pit.ask(&Model::new([]), &["-c"], "on");
}

/// The first call writes a file. Then each prompt leads to 320 reads of 20 KB.
fn long_conversation(pit: &Pit) -> (Model, Pty) {
    pit.write("page.txt", format!("{}\n", "word ".repeat(200)).repeat(20));
    pit.config("[models.claude-opus-5-6]\ncontext = 300_000");
    let mut steps = 0;
    let model = Model::with(move |request| {
        if request.texts().last().is_some_and(|last| last.contains("Use at most")) {
            return Reply::text("A summary.");
        }
        steps += 1;
        let page = |n| ("Read", json!({"file_path": "page.txt", "limit": steps * 100 + n}));
        match steps {
            1 => Reply::calls([bash("echo $((6 * 7))nd | tee early.txt")]),
            _ if steps % 21 == 1 => Reply::text(&format!("Done {}.", steps / 21)),
            _ => Reply::calls((0..16).map(page)).tokens(request.size as u64 / 3),
        }
    });
    let pty = pit.tui(&model, &["--allowedTools", "Bash"]);
    pty.submit("read");
    pty.wait_for_end("Done 1.");
    (model, pty)
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn old_calls_leave_memory_and_can_still_be_read_and_undone() {
    let pit = Pit::new();
    let (_model, pty) = long_conversation(&pit);
    let after_turn = |turn| {
        pty.submit("again");
        pty.wait_for_end(&format!("Done {turn}."));
        weight(&pty).0
    };
    let weights: Vec<_> = (2..10).map(after_turn).collect();
    // Each turn's results weigh over 6 MiB.
    assert!(*weights[6..].iter().min().unwrap() < weights[..2].iter().max().unwrap() + 12, "{weights:?}");

    pty.press("\t", "2881 of 2881");
    pty.press(&"\x1b[D".repeat(150), " 1 of 2881");
    pty.wait_for("1 + 42nd");
    pty.press("u", "Undo this call");
    pty.wait_until_armed("Enter do it");
    pty.press("\r", "undone");
    assert!(!pit.path("early.txt").exists());
}

#[test]
fn a_transcript_that_is_overwritten_meanwhile_shows_no_wrong_call_and_undoes_nothing() {
    let pit = Pit::new();
    let (_model, pty) = long_conversation(&pit);
    let transcript = pit.conversation().join("transcript.jsonl");
    std::fs::write(&transcript, std::fs::read_to_string(&transcript).unwrap().replacen("\n", "\n\n\n\n", 1)).unwrap();
    pty.submit("/undo");
    pty.wait_for("Quit, and resume");
    pty.press("\t", "321 of 321");
    pty.press(&"\x1b[D".repeat(20), " 1 of 321");
    pty.wait_for("damaged");
    assert!(pit.path("early.txt").exists());
}
