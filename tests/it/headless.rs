//! `-p`, and what is stored.

use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal};
use serde_json::Value;

use crate::support::{Model, Pit, Reply, Run, assert_has, bash, read, write};

pub fn walkthrough() -> (Pit, Model) {
    let pit = Pit::repository();
    pit.stand_in("sudo");
    (pit, Model::calling([read("package.json"), bash("git status"), bash("sudo rm -rf build")]))
}

pub fn check_walkthrough(pit: &Pit, model: &Model) {
    let results = model.last().results();
    assert_has(&results[0].text, "\"name\": \"demo\"");
    assert_has(&results[1].text, "On branch main");
    assert!(results[2].is_error && results[2].text.starts_with("Permission denied:"));
    assert_has(&results[2].text, "built-in deny rule `sudo`");
    assert!(!pit.ran("sudo"));
}

#[test]
fn the_walkthrough() {
    for args in [&[][..], &["--allowedTools", "Bash"]] {
        let (pit, model) = walkthrough();
        let run = pit.headless(&model, args).assert_ok();
        assert_eq!(run.stdout, "FINISHED\n");
        assert_has(&run.stderr, "Permission denied:");
        check_walkthrough(&pit, &model);
    }
}

#[test]
fn the_prompt_is_the_argument_the_input_or_both() {
    let (pit, model) = (Pit::new(), Model::new([]));
    for (args, input, prompt) in
        [(&["-p", "why"][..], "", "why"), (&["-p"], "\u{feff}log\n", "log\n"), (&["why", "-p"], "log", "why\n\nlog")]
    {
        Run::of(&mut pit.triptych(&model, args), input.as_bytes()).assert_ok();
        assert_eq!(model.last().texts(), [prompt]);
    }
}

#[test]
fn bad_usage_exits_2_and_sends_nothing() {
    let (pit, model) = (Pit::new(), Model::new([]));
    let cases: [(&[&str], &str); 5] = [
        (&["hello"], "use -p"),
        (&["-p", " "], "needs a prompt"),
        (&["-p", "go", "--permission-mode", "wild"], "acceptEdits"),
        (&["-p", "go", "--disallowedTools", "Bash(rm *"], "--disallowedTools: `Bash(rm *` is not a rule"),
        (&["--nonsense"], "--nonsense"),
    ];
    for (args, cause) in cases {
        Run::of(&mut pit.triptych(&model, args), b"").assert_fails(2, &[cause]);
    }
    Run::of(&mut pit.triptych(&model, &["-p"]), &vec![b'x'; 11 << 20]).assert_fails(2, &["10 MiB"]);
    assert_eq!(model.count(), 0);
}

#[test]
fn only_the_last_answer_goes_to_stdout() {
    let model =
        Model::new([Reply::calls([bash("echo hi")]).saying("Looking."), Reply::text("The answer.").thinking("hm")]);
    let run = Pit::new().headless(&model, &["--verbose"]).assert_ok();
    assert_eq!((&*run.stdout, &*run.notices()), ("The answer.\n", "triptych: Bash echo hi: 1 line\n"));
}

#[test]
fn what_would_ask_is_denied_with_a_rule_that_allows_it() {
    let pit = Pit::new();
    pit.stand_in("lint");
    pit.write(".env", "A=1");
    pit.write("../odd [name] (1).txt", "x");
    let calls = [
        bash("lint --match 'a.*(b)', \"it's\" > out"),
        write("new", "x"),
        read(".env"),
        read("../odd [name] (1).txt"),
        bash("$(echo lint) x"),
    ];
    for call in calls {
        let denied = pit.results(&[], [call.clone()]).remove(0).text;
        let flag = denied.split_once("To allow it: ").unwrap().1;
        let model = Model::calling([call]);
        Run::of(&mut pit.after(&format!("set -- {flag} -p go"), &model, &[]), b"").assert_ok();
        assert!(!model.last().results()[0].is_error, "{flag}");
    }
}

#[test]
fn a_signal_ends_the_children_and_sets_the_exit_code() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let (pit, model) = (Pit::new(), Model::calling([bash("echo $$ > pid; sleep 300")]));
        let mut command = pit.triptych(&model, &["--allowedTools", "Bash", "-p", "go"]);
        let mut child = command.stdin(std::process::Stdio::null()).spawn().unwrap();
        pit.pid("pid");
        assert_eq!(pit.transcript().last().unwrap()["type"], "decision", "the call is on record before it runs");
        rustix::process::kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(code));
        pit.assert_gone("pid");
        assert!(pit.transcript().iter().any(|record| record["ending"] == "interrupted"));
    }
}

#[test]
fn records_form_a_private_chain_with_whole_outputs_beside_it() {
    let pit = Pit::new();
    pit.allowed([bash("seq 50000")]);
    let records = pit.transcript();
    let kinds: Vec<_> = records.iter().map(|record| record["type"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["start", "prompt", "reply", "decision", "result", "reply"]);
    assert!(records.windows(2).all(|pair| pair[1]["parent"] == pair[0]["id"]));
    let output = std::path::PathBuf::from(records[4]["output_file"].as_str().unwrap());
    assert_eq!(std::fs::read_to_string(&output).unwrap(), pit.sh("seq 50000"));
    for path in
        [output, pit.conversation(), pit.conversation().join("transcript.jsonl"), pit.data_dir().join("triptych.log")]
    {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_version_1_transcript_loads_and_is_written_back_the_same() {
    let lines: Vec<_> = include_str!("../fixtures/transcript-v1.jsonl").lines().collect();
    assert_eq!(lines.len(), 25);
    for line in lines {
        let record: triptych::protocol::Record = serde_json::from_str(line).unwrap();
        assert_eq!(serde_json::to_value(record).unwrap(), serde_json::from_str::<Value>(line).unwrap());
    }
}

#[test]
fn the_log_is_capped() {
    let pit = Pit::new();
    let log = pit.write(pit.data_dir().join("triptych.log").to_str().unwrap(), vec![b'x'; 2 << 20]);
    pit.headless(&Model::new([]), &[]).assert_ok();
    assert!(log.metadata().unwrap().len() < 1000 && log.with_extension("log.old").exists());
}

#[test]
fn rule_flags_take_several_arguments_and_leave_the_prompt_alone() {
    let (pit, model) = (Pit::new(), Model::new([]));
    let args =
        ["-p", "--disallowedTools", "Bash", "Write", "Grep(a b),Glob", "Read the code", "--model", "a", "--model", "b"];
    Run::of(&mut pit.triptych(&model, &args), b"").assert_ok();
    assert_eq!(
        (model.last().texts(), model.last().body["tools"].as_array().unwrap().len()),
        (vec!["Read the code".into()], 11)
    );
    let run = Run::of(&mut pit.triptych(&model, &["- fix this", "-p", "--disallowedTools", "Bsh"]), b"").assert_ok();
    assert_eq!(model.last().texts(), ["- fix this"]);
    assert_has(&run.stderr, "`Bsh` names no tool");
}
