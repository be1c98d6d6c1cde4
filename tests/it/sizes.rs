//! The limits of `docs/limits.md` that no other test meets: each at ten times the usual size and past it, in little memory.

use serde_json::json;

use crate::support::{Call, Model, Pit, Pty, Reply, Run, assert_has, bash, edit, read};

/// 1.5 GB of data and a minute of CPU time.
const CAP: &str = "ulimit -d 1500000; ulimit -t 60";

fn capped(pit: &Pit, model: &Model, flags: &[&str], input: &[u8]) -> Run {
    Run::of(pit.after(CAP, model, flags).args(["--allowedTools", "Bash,Edit", "-p", "go"]), input)
}

fn result(pit: &Pit, call: Call) -> String {
    let model = Model::calling([call]);
    capped(pit, &model, &[], b"").assert_ok();
    model.last().results().remove(0).text
}

#[test]
fn a_paste() {
    let (pit, model) = (Pit::new(), Model::new([]));
    let pty = pit.tui(&model, &[]);
    pty.press("mine", "› mine");
    pty.paste(&"x".repeat((10 << 20) + 1));
    pty.wait_for("over the limit of 10 MiB");
    pty.send("\r");
    assert_eq!(model.request(0).texts().last().unwrap(), "mine");
}

#[test]
fn piped_input_and_settings_files() {
    let (pit, model) = (Pit::new(), Model::new([]));
    capped(&pit, &model, &[], &b"line\n".repeat(200_000)).assert_ok();
    capped(&pit, &model, &[], &vec![b'x'; 11 << 20]).assert_fails(2, &["limit of 10 MiB"]);
    let rules = |count: usize| json!({"permissions": {"allow": (0..count).map(|n| format!("Bash(tool{n} *)")).collect::<Vec<_>>()}});
    pit.claude_settings("..", &rules(20_000));
    assert_eq!(result(&pit, bash("echo ok")), "ok\n");
    pit.claude_settings("..", &rules(100_000));
    capped(&pit, &model, &[], b"").assert_fails(1, &["at most 2 MiB"]);
    pit.write("../.claude/settings.json", format!("{{\"a\": {}{}}}", "[".repeat(500_000), "]".repeat(500_000)));
    assert!(matches!(capped(&pit, &model, &[], b"").code, Some(0 | 1)), "deep nesting crashed it");
}

#[test]
fn commands() {
    let pit = Pit::new();
    assert_eq!(result(&pit, bash(&format!("{}echo ok", "true; ".repeat(500)))), "ok\n");
    assert_has(&result(&pit, bash(&"true; ".repeat(10_000))), "too large or too deeply nested to check");
    assert_has(&result(&pit, bash(&"true; ".repeat(30_000))), "128 KiB");
    let nested = format!("{}true{}", "(".repeat(30_000), ")".repeat(30_000));
    assert_has(&pit.results(&["--disallowedTools", "Bash(deploy *)"], [bash(&nested)])[0].text, "Permission denied");
    let model = Model::new([Reply::calls(
        (0..33).map(|_| ("Bash", json!({"command": "sleep 60", "run_in_background": true}))),
    )]);
    capped(&pit, &model, &[], b"").assert_ok();
    assert_eq!(model.last().results().iter().position(|result| result.text.contains("32 commands are")), Some(32));
}

#[test]
fn files() {
    let pit = Pit::new();
    pit.sh("seq 3000000 > long; for name in huge huge.png huge.pdf; do printf 'text\\n%.0s' {1..2000} > $name; done");
    image::RgbImage::new(1, 1).save(pit.path("huge.png")).unwrap();
    pit.sh("echo %PDF-1.4 > huge.pdf; truncate -s 10G huge huge.png huge.pdf 2>/dev/null || for f in huge*; do dd if=/dev/null of=$f bs=1m seek=10240; done");
    assert!(
        !result(&pit, edit("long", "\n2999999\n", "\nx\n")).contains("limit")
            && pit.sh("tail -n 2 long") == "x\n3000000\n"
    );
    for (call, limit) in
        [(edit("huge", "a", "b"), "256 MiB"), (read("huge.png"), "100 MiB"), (read("huge.pdf"), "100 MiB")]
    {
        assert_has(&result(&pit, call), limit);
    }
}

#[test]
fn instructions_and_skills() {
    let (pit, model) = (Pit::new(), Model::new([]));
    pit.write("AGENTS.md", "A rule, with `code` and @nobody.\n\n".repeat(15_000));
    pit.write("CLAUDE.md", "x".repeat(2 << 20));
    (0..600).for_each(|n| drop(pit.write(&format!(".claude/rules/{n}.md"), format!("Rule {n}"))));
    let laughs: String = (1..40).map(|n| format!("  a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    pit.write(
        ".claude/skills/a/SKILL.md",
        format!("---\nhooks:\n  a0: &a0 x\n{laughs}tools: {}\ndescription: KEPT\n---\n", "[".repeat(100_000)),
    );
    let run = capped(&pit, &model, &[], b"").assert_ok();
    ["CLAUDE.md is left out: it is over the limit of 1 MiB", "over 500 files", "`hooks` is not valid YAML"]
        .iter()
        .for_each(|said| assert_has(&run.stderr, said));
    assert!(model.last().said().contains("a: KEPT") && model.last().texts().len() == 502);
}

#[test]
fn a_reply_of_a_thousand_calls_and_a_hook_that_floods() {
    let (pit, model) = (Pit::new(), Model::new([Reply::calls((0..1000).map(|_| read("a")))]));
    pit.write("a", "x");
    pit.claude_settings("..", &json!({"hooks": {"UserPromptSubmit": [{"command": "yes | head -c 100000000"}]}}));
    capped(&pit, &model, &[], b"").assert_ok();
    assert!(model.request(0).size < 30_000 && model.last().results().len() == 1000);
}

#[test]
fn a_huge_diff_is_cut_with_a_notice_and_the_edit_is_whole() {
    let pit = Pit::new();
    pit.write("table", "old row\n".repeat(500_000));
    let all = json!({"file_path": "table", "old_string": "old", "new_string": "new", "replace_all": true});
    let model = Model::calling([("Edit", all)]);
    let pty = Pty::spawn(pit.after(CAP, &model, &[]).arg("go"), (160, 45));
    pty.wait_for("Too large to show whole: 20000 of 1000000 lines.");
    pty.wait_for("old_string old  new_string new  replace_all true");
    pty.answer("+500000 −500000", "y");
    pty.wait_for_end("FINISHED");
    assert!(pit.text("table") == "new row\n".repeat(500_000));
    assert!(pit.conversation().join("transcript.jsonl").metadata().unwrap().len() < 2 << 20);
}

#[test]
fn changes_all_over_millions_of_lines() {
    let pit = Pit::new();
    pit.write("table", format!("old\n{}old\n", "\n".repeat(3_000_000)));
    let all = json!({"file_path": "table", "old_string": "old", "new_string": "new", "replace_all": true});
    assert_has(&result(&pit, ("Edit", all)), "(+3000002 −3000002)");
    assert_eq!(pit.text("table").replace('\n', ""), "newnew");
}

#[test]
fn an_answer_that_is_one_huge_paragraph_reaches_its_end_on_the_screen() {
    for piece in ["a `b` and **c** ", "a line of prose\n"] {
        let model = Model::new([Reply::text(&format!("{}\n\nThe end.", piece.repeat(60_000)))]);
        let pit = Pit::new();
        Pty::spawn(pit.after(CAP, &model, &[]).arg("go"), (160, 45)).wait_for_end("The end.");
    }
}

#[test]
fn what_a_limit_leaves_out_is_named() {
    let (pit, model) = (Pit::new(), Model::new([]));
    (0..5001).for_each(|n| std::fs::create_dir_all(pit.path(&format!(".claude/skills/{n}"))).unwrap());
    pit.write(".claude/commands/1/2/3/4/5/6/deep.md", "Do it.");
    let mentions: Vec<_> = (0..22).map(|n| format!("@{}", pit.write(&format!("f{n}"), "x").display())).collect();
    let stderr = pit.ask(&model, &[], &mentions.join(" ")).stderr;
    for said in
        ["Part of .claude/skills is left out", "Part of .claude/commands is left out", "those from f20 on are not"]
    {
        assert_has(&stderr, said);
    }

    let pit = Pit::new();
    pit.write("line", "x".repeat(257 << 20));
    assert_has(&result(&pit, ("Grep", json!({"pattern": "y"}))), "Not searched: line (over the limit of 256 MiB");
    pit.write("wide.gif", b"GIF89a\xff\xff\xff\xff\x80\0\0\0\0\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;");
    assert_has(&result(&pit, read("wide.gif")), "65535×65535 pixels are over the limit of 512 MiB");
}

#[test]
fn an_output_just_under_the_clipboards_limit_is_copied_whole() {
    let (pit, model) = (Pit::new(), Model::calling([bash("yes abcd | head -c 699995; printf 'last\\n'")]));
    let pty = pit.tui(&model, &["--allowedTools", "Bash", "go"]);
    pty.wait_for_end("FINISHED");
    pty.press("\t", "Enter open");
    pty.send("c");
    pty.wait_for_copy(&("abcd\n".repeat(139_999) + "last\n"));
}
