//! Commands in the background.

use serde_json::json;

use crate::api::ESC;
use crate::support::{Call, Model, Pit, Reply, Request, assert_has, bash, eventually, read};

const UNTIL_GO: &str = "echo $((6 * 7))x; echo $$ > ../pid; until [ -e ../go ]; do sleep 0.01; done; echo last; exit 3";

fn background(command: &str) -> Call {
    ("Bash", json!({"command": command, "run_in_background": true}))
}

/// The id and the file.
fn started(request: &Request) -> (String, String) {
    let (text, pattern) =
        (request.results().remove(0).text, regex::Regex::new(r"as (\w+)\. Read its output in (\S+)\. ").unwrap());
    pattern.captures(&text).map(|found| (found[1].into(), found[2].into())).unwrap()
}

#[test]
fn the_model_reads_one_and_stops_it() {
    let pit = Pit::new();
    let model = Model::with(|request| match request.results().len() {
        0 => Reply::calls([background(UNTIL_GO), bash("until [ -s ../pid ]; do sleep 0.01; done")]),
        2 => Reply::calls([
            read(&started(request).1),
            ("KillShell", json!({"shell_id": started(request).0})),
            bash("! kill -0 $(cat ../pid)"),
        ]),
        _ => Reply::text("Done."),
    });
    pit.ask(&model, &["--allowedTools", "Bash"], "go");
    let results = model.last().results();
    assert!(results[2].text == "1\t42x\n" && results.iter().all(|result| !result.is_error), "{results:?}");
}

#[test]
fn a_running_command_is_moved_there_and_its_end_starts_a_turn() {
    let (pit, model) = (Pit::new(), Model::new([Reply::calls([bash(UNTIL_GO)]), Reply::text("Waiting.")]));
    let pty = pit.tui(&model, &["--allowedTools", "Bash", "go"]);
    pty.wait_for("42x");
    pty.send("\x02");
    pty.wait_for_end("Waiting.");
    assert_has(&model.last().results()[0].text, "42x\nThe person moved this command");
    pty.wait_for("1 in /tasks");
    pit.write("../go", "");
    pty.wait_for_end("FINISHED");
    let news = model.last().texts().pop().unwrap();
    assert!(news.contains("has ended: exit 3") && news.contains("last"), "{news}");
}

#[test]
fn an_end_during_a_request_is_told_after_its_reply() {
    let replies = [Reply::calls([background(UNTIL_GO)]), Reply::calls([bash("true")]).thinking("Hm.").hold_after(1)];
    let (pit, model) = (Pit::new(), Model::new(replies));
    let pty = pit.tui(&model, &["--allowedTools", "Bash", "go"]);
    model.request(1);
    pit.write("../go", "");
    assert!(eventually(|| pit.transcript().iter().any(|record| record["type"] == "aside")));
    model.release();
    pty.wait_for_end("FINISHED");
    assert!(
        model.count() == 3 && model.last().said().contains("has ended") && model.last().blocks("thinking").len() == 1
    );
}

#[test]
fn it_outlasts_esc_is_watched_live_and_is_stopped_by_key_with_no_new_turn() {
    let (pit, model) =
        (Pit::new(), Model::new([Reply::calls([background(UNTIL_GO)]), Reply::text("Held.").hold_after(1)]));
    let pty = pit.tui(&model, &["go"]);
    pty.answer("Not covered by undo: what it changes in the background", "y");
    model.request(1);
    pty.press(ESC, "Stopped.");
    pty.submit("/tasks");
    pty.wait_for("Enter shows it");
    pty.press("\r", "x stop");
    pty.wait_for("42x");
    pty.press("x", "stopped");
    pit.assert_gone("../pid");
    pty.submit("on");
    assert_has(&model.request(2).said(), "has ended: stopped");
}

#[test]
fn s4_a_flood_there_stays_bounded_and_ends_with_the_program() {
    let pit = Pit::new();
    pit.config("[history]\nmax_output_mib = 1");
    let model = Model::calling([
        background("echo $$ > ../pid; yes | head -c 50000000; touch ../full; exec yes"),
        bash("until [ -e ../full ]; do sleep 0.01; done"),
    ]);
    assert_has(&pit.ask(&model, &["--allowedTools", "Bash"], "go").stderr, "Stopped 1 command in the background");
    pit.assert_gone("../pid");
    assert!(std::fs::metadata(started(&model.last()).1).unwrap().len() < 1_100_000);
}

#[test]
fn after_a_crash_the_model_hears_that_it_is_gone() {
    let (pit, model) = (Pit::new(), Model::calling([background(UNTIL_GO)]));
    let mut pty = pit.tui(&model, &["--allowedTools", "Bash", "go"]);
    pty.wait_for_end("FINISHED");
    pty.signal(rustix::process::Signal::KILL);
    pit.write("../go", "");
    pty.exit_code();
    pit.ask(&model, &["-c"], "on");
    assert_has(&model.last().said(), "Nothing is running in the background now.");
}
