//! `--output-format` and the other flags for scripts.

use serde_json::{Value, json};

use crate::subagents::{agent, scripts};
use crate::support::{Model, Pit, Reply, Run, assert_has, bash, write};

fn lines(run: &Run) -> Vec<Value> {
    run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn json_is_one_result_whose_id_resumes() {
    let (pit, model) =
        (Pit::new(), Model::new([Reply::calls([write("a", "x")]), Reply::text("One."), Reply::text("Two.")]));
    let [first] = &lines(&pit.ask(&model, &["--output-format", "json"], "go"))[..] else { panic!() };
    let expected = json!({
        "type": "result", "subtype": "success", "is_error": false, "result": "One.", "num_turns": 2, "stop_reason": "end_turn",
        "usage": {"input_tokens": 4000, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 36_000, "output_tokens": 200},
        "permission_denials": [{"tool_name": "Write", "tool_use_id": "toolu_0_0", "tool_input": {"file_path": "a", "content": "x"}}],
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(first[key], *value, "{key}"));
    let flags = ["--output-format", "json", "--verbose", "--resume", first["session_id"].as_str().unwrap()];
    let all = lines(&pit.ask(&model, &flags, "on")).remove(0);
    assert_eq!(
        [&all[0]["subtype"], &all[2]["result"], &all[2]["session_id"]],
        [&json!("init"), &json!("Two."), &first["session_id"]]
    );
    assert!(
        (all[2]["total_cost_usd"].as_f64().unwrap() * 2.0 - first["total_cost_usd"].as_f64().unwrap()).abs() < 1e-9
    );
}

#[test]
fn a_stream_has_a_line_for_each_block_with_its_parent() {
    let model = scripts([
        ("go", vec![Reply::calls([agent("", "one")]).saying("Let me ask.")]),
        ("one", vec![Reply::calls([bash("echo hi")])]),
    ]);
    let all = lines(&Pit::new().ask(&model, &["--output-format", "stream-json", "--verbose"], "go"));
    let shape = |line: &Value| {
        let parts = [&line["type"], &line["message"]["content"][0]["type"], &line["parent_tool_use_id"]];
        parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    };
    let expected = "system,assistant text,assistant tool_use,assistant tool_use toolu_0_0,user tool_result toolu_0_0,\
        assistant text toolu_0_0,user tool_result,assistant text,result";
    assert_eq!(all.iter().map(shape).collect::<Vec<_>>().join(","), expected);
    assert!(all[0]["tools"].as_array().unwrap().contains(&json!("Bash")) && all[0]["agents"][1] == "Explore");
    assert!(all[1]["message"]["id"] == all[2]["message"]["id"] && all[8]["result"] == "go is done.");
}

#[test]
fn failures_are_results_too() {
    let repeats = || Model::with(|_| Reply::calls([bash("true")]));
    for (model, flags, subtype) in [
        (repeats(), ["--max-turns", "2"], "error_max_turns"),
        (repeats(), ["--max-budget-usd", "0.02"], "error_max_budget_usd"),
        (Model::new([Reply::error(401, "bad key")]), ["--max-turns", "2"], "success"),
    ] {
        let run = Pit::new().headless(&model, &[&flags[..], &["--output-format", "json"]].concat());
        let result = lines(&run).remove(0);
        assert_eq!((run.code, &result["subtype"], &result["is_error"]), (Some(1), &json!(subtype), &json!(true)));
        assert_eq!(result["errors"].is_array(), result["result"].is_null());
    }
}

#[test]
fn a_budget_that_ends_inside_a_compaction_is_reported_as_such() {
    let (pit, model) = (Pit::new(), Model::new([]));
    let user = |text| json!({"type": "user", "message": {"role": "user", "content": text}});
    let flags = ["-p", "--input-format=stream-json", "--output-format=stream-json", "--max-budget-usd=0.01"];
    let run = Run::of(&mut pit.triptych(&model, &flags), format!("{}\n{}\n", user("go"), user("/compact")).as_bytes());
    assert_eq!((&lines(&run).pop().unwrap()["subtype"], model.count()), (&json!("error_max_budget_usd"), 1));
}

#[test]
fn each_line_of_input_is_a_turn_and_text_can_stream() {
    let (pit, model) = (Pit::new(), Model::new([Reply::text("A longer first answer."), Reply::text("Second.")]));
    let user = |content: Value| json!({"type": "user", "message": {"role": "user", "content": content}});
    let input = format!("{}\r\n\n{}\nnot json\n", user(json!("one")), user(json!([{"type": "text", "text": "two"}])));
    let flags = ["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--include-partial-messages"];
    let run = Run::of(&mut pit.triptych(&model, &flags), input.as_bytes());
    let texts = |at: &str| {
        lines(&run).iter().filter_map(|line| Some(line.pointer(at)?.as_str()?.to_owned())).collect::<Vec<_>>()
    };
    assert_eq!(texts("/result"), ["A longer first answer.", "Second."]);
    assert_eq!(texts("/event/delta/text").concat(), texts("/result").concat());
    assert_eq!((run.code, model.last().texts().len()), (Some(1), 3));
    assert_has(&run.stderr, "Line 4 of stdin: it is not JSON");
}

#[test]
fn the_other_flags_of_scripts() {
    let (pit, model) = (Pit::new(), Model::calling([bash("true")]));
    pit.write("system.txt", "\u{feff}From a file.");
    let agents = r#"{"checker": {"description": "Checks", "prompt": "Check."}}"#;
    pit.ask(
        &model,
        &["--tools", "Read", "Agent", "--system-prompt-file", "system.txt", "--agents", agents, "-n", "nightly"],
        "go",
    );
    assert_eq!((model.last().tools(), model.last().system()), (vec!["Read".into(), "Agent".into()], "From a file."));
    assert!(model.last().results()[0].is_error && model.last().said().contains("checker: Checks"));
    pit.ask(&model, &["--tools", "", "--no-session-persistence"], "go");
    let listed = pit.run(&["sessions"]).stdout;
    assert!(model.last().tools().is_empty() && listed.contains("nightly") && listed.lines().count() == 1, "{listed}");
}

#[test]
fn completions_and_the_manual_page_know_the_flags() {
    let pit = Pit::new();
    pit.config("broken = [");
    pit.write("c.bash", pit.run(&["completions", "bash"]).assert_ok().stdout);
    assert_eq!(
        pit.sh(
            ". c.bash; COMP_WORDS=(triptych --outp); COMP_CWORD=1; _triptych triptych --outp triptych; echo $COMPREPLY"
        ),
        "--output-format\n"
    );
    assert_has(&pit.run(&["man"]).assert_ok().stdout, "\\-\\-output\\-format");
}

#[test]
fn after_p_the_name_of_a_subcommand_is_a_prompt() {
    let (pit, model) = (Pit::new(), Model::new([]));
    pit.sh("mkdir ../a ../b");
    Run::of(&mut pit.triptych(&model, &["-p", "undo", "--add-dir", "../a", "../b"]), b"").assert_ok();
    assert_eq!(model.last().texts(), ["undo"]);
}
