//! What survives a crash, a damaged transcript and a full disk.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use crate::sessions::ALLOW;
use crate::support::{Model, Pit, Reply, Run, assert_has, bash, eventually, read};

#[test]
fn two_hundred_kills_lose_no_finished_call_and_repeat_none() {
    std::thread::scope(|scope| {
        (0..4).for_each(|seed| _ = scope.spawn(move || (0..5).for_each(|round| kill_ten_times(seed * 5 + round))))
    });
}

/// The seed picks how far the run has come and how much longer it gets. Where that is in the code is up to the machine.
fn kill_ten_times(seed: u64) {
    let (pit, mut random, is_busy) = (Pit::new(), fastrand::Rng::with_seed(seed), Arc::new(AtomicBool::new(false)));
    let (busy, mut count) = (is_busy.clone(), 0);
    let model = Model::with(move |_| {
        count += 2;
        let step = |n: u32| {
            bash(&format!("echo {n} >> ran; echo done-{n}-; {}", if n.is_multiple_of(14) { "seq 9000" } else { ":" }))
        };
        if busy.load(Ordering::SeqCst) {
            Reply::calls([step(count), step(count + 1)]).thinking("Hm.")
        } else {
            Reply::text("Done.")
        }
    });
    pit.write("ran", "");
    pit.ask(&model, &[], "start");
    is_busy.store(true, Ordering::SeqCst);
    let file = pit.conversation().join("transcript.jsonl");
    for _ in 0..10 {
        let target = file.metadata().unwrap().len() + random.u64(..3000);
        let mut run = pit
            .triptych(&model, &["-c", ALLOW[0], ALLOW[1], "-p", "go"])
            .stdin(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while file.metadata().unwrap().len() < target {
            assert!(run.try_wait().unwrap().is_none(), "it did not resume");
            std::thread::yield_now();
        }
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..4000)));
        run.kill().unwrap();
        run.wait().unwrap();
    }
    is_busy.store(false, Ordering::SeqCst);
    pit.ask(&model, &["-c"], "end");

    let (last, ran) = (model.last(), pit.text("ran"));
    let calls: Vec<_> = last.blocks("tool_use").into_iter().zip(last.results()).collect();
    for n in ran.lines() {
        assert_eq!(ran.lines().filter(|other| *other == n).count(), 1, "call {n} ran twice");
        let (_, result) = calls
            .iter()
            .find(|(call, _)| call.to_string().contains(&format!("done-{n}-")))
            .expect("a call that ran is lost");
        assert!(
            result.text.starts_with(&format!("done-{n}-")) || result.text.contains("It may have run"),
            "{result:?}"
        );
    }
    assert!(calls.iter().filter(|(_, result)| result.text.contains("It may have run")).count() <= 10);
    // Whatever a request has had, the last one has too.
    for earlier in (0..model.count()).map(|n| model.request(n).results()) {
        assert!(
            earlier.iter().zip(&calls).all(|(then, (_, now))| then.text == now.text) && earlier.len() <= calls.len()
        );
    }
    assert_eq!(last.blocks("thinking").len() * 2, calls.len());
}

#[test]
fn a_call_that_a_crash_cut_short_keeps_its_output_so_far() {
    let (pit, model) = (
        Pit::new(),
        Model::new([Reply::calls([
            bash("seq 5000; echo $$ > pid; until [ -e over ]; do sleep 0.05; done"),
            read("a"),
        ])]),
    );
    let mut run = pit.triptych(&model, &[ALLOW[0], ALLOW[1], "-p", "go"]).stdin(Stdio::null()).spawn().unwrap();
    pit.pid("pid");
    let stored =
        || pit.conversation().join("outputs").read_dir().ok()?.next()?.ok()?.metadata().ok().map(|file| file.len());
    assert!(eventually(|| stored() == Some(23_893)));
    run.kill().unwrap();
    run.wait().unwrap();
    pit.write("over", "");
    pit.assert_gone("pid");
    pit.ask(&model, &["-c"], "again");
    assert_has(&model.last().results()[0].text, "Its output so far is in");
    assert_has(&model.last().results()[1].text, "ended before it ran");
    assert_has(&pit.run(&["history", "^5000$"]).stdout, ":5000:5000");
}

fn three_turns() -> (Pit, Model, std::path::PathBuf) {
    let turn = |n| {
        [
            Reply::calls([bash(&format!("echo out{n}"))]).thinking("Hm."),
            Reply::text(&format!("Answer {n}.")).thinking("So."),
        ]
    };
    let (pit, model) = (Pit::new(), Model::new((1..=3).flat_map(turn)));
    for (args, prompt) in [(&[][..], "one"), (&["-c"], "two"), (&["-c"], "three")] {
        pit.ask(&model, args, prompt);
    }
    let file = pit.conversation().join("transcript.jsonl");
    (pit, model, file)
}

#[test]
fn c2_nuls_and_a_torn_record_cost_nothing_else() {
    let (pit, model, file) = three_turns();
    let mut lines: Vec<_> = std::fs::read_to_string(&file).unwrap().split_inclusive('\n').map(str::to_owned).collect();
    lines.insert(4, "\0".repeat(300));
    lines.push(lines[2][..90].into());
    std::fs::write(&file, lines.concat()).unwrap();
    for prompt in ["four", "five"] {
        assert_has(
            &pit.ask(&model, &["-c"], prompt).stderr,
            "is damaged at line 5, 17. Every intact record is loaded.",
        );
    }
    assert_eq!(
        model.last().texts(),
        ["one", "Answer 1.", "two", "Answer 2.", "three", "Answer 3.", "four", "FINISHED", "five"]
    );
    assert_eq!((model.last().results().len(), model.last().blocks("thinking").len()), (3, 6));
}

#[test]
fn any_one_damaged_line_costs_only_itself() {
    let (pit, model, file) = three_turns();
    let whole = std::fs::read_to_string(&file).unwrap();
    for (at, line) in whole.lines().enumerate() {
        std::fs::write(&file, whole.replace(line, &format!("{}\u{1}?", &line[..60]))).unwrap();
        assert_has(&pit.ask(&model, &["-c"], "four").stderr, &format!("damaged at line {}.", at + 1));
        let (lost, sent): (Value, _) = (serde_json::from_str(line).unwrap(), model.last().body.to_string());
        let history = pit.run(&["history", "^out"]).stdout;
        for n in 1..=3 {
            assert!(sent.contains(&format!("Answer {n}.")) || line.contains(&format!("Answer {n}.")), "line {at}");
            assert!(history.contains(&format!(":out{n}")) || lost["text"] == format!("out{n}\n"), "line {at}");
        }
    }
}

#[test]
fn a_full_disk_is_named_and_what_was_stored_resumes() {
    let pit = Pit::new();
    let model = Model::new((0..8).map(|n| {
        Reply::calls([bash(&format!("echo out{n}; seq {}", if n == 3 { 99_999 } else { 500 }))]).thinking("Hm.")
    }));
    let run = Run::of(&mut pit.after("ulimit -S -f 12", &model, &[ALLOW[0], ALLOW[1], "-p", "go"]), b"");
    assert_eq!(run.code, Some(1));
    assert_eq!(run.stderr.matches("cannot be saved").count(), 1);
    assert_has(&run.stderr, "The end of this conversation is not saved");
    assert_has(&model.last().results()[3].text, "could not be stored");
    pit.ask(&model, &["-c"], "again");
    assert_has(&model.last().results()[0].text, "out0");
}

#[test]
#[cfg(target_os = "linux")]
fn what_a_full_disk_held_back_is_written_once_there_is_room() {
    use rustix::process::{Pid, Resource, Rlimit};
    let (pit, model) = (Pit::new(), Model::calling([bash("seq 3000"), bash("echo kept")]));
    let pty = crate::support::Pty::spawn(&pit.after("ulimit -S -f 8", &model, &[ALLOW[0], ALLOW[1], "go"]), (160, 45));
    pty.wait_for_end("FINISHED");
    pty.submit("/clear");
    pty.wait_for("is not saved yet");
    rustix::process::prlimit(
        Pid::from_raw(pty.pid().cast_signed()),
        Resource::Fsize,
        Rlimit { current: None, maximum: None },
    )
    .unwrap();
    pty.submit("more");
    pty.wait_for_end("saved again");
    assert!(eventually(|| pit.transcript().iter().any(|record| record["text"] == "kept\n")));
}

#[test]
fn c1_eight_instances_save_their_trust_at_once_and_one_is_killed() {
    let (pit, model) = (Pit::new(), Model::new([]));
    let trust = |n: usize| {
        let mut command = pit.triptych(&model, &["trust"]);
        command
            .current_dir(pit.path(&format!("p{n}")))
            .stdin(std::process::Stdio::null())
            .stdout(std::process::Stdio::null());
        command
    };
    for round in 0..10 {
        (0..8).for_each(|n| drop(pit.claude_settings(&format!("p{n}"), &serde_json::json!({"env": {"ROUND": round}}))));
        let mut all: Vec<_> = (0..8).map(|n| trust(n).spawn().unwrap()).collect();
        all[round % 8].kill().unwrap();
        let saved: Vec<_> = all.iter_mut().map(|child| child.wait().unwrap().success()).collect();
        for (n, is_saved) in saved.into_iter().enumerate() {
            let said = crate::support::Run::of(&mut trust(n), b"").assert_ok().stdout;
            assert!(said.contains("nothing to trust") || (!is_saved && n == round % 8), "{said}");
        }
    }
}
