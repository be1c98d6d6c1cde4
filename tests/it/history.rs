//! `triptych history`, the limits on disk use, and rules tried on past calls.

use serde_json::{Value, json};

use crate::sessions::ALLOW;
use crate::support::{Model, Pit, assert_has, bash, edit, read, write};

/// The lines without the conversation's id.
fn found(pit: &Pit, args: &[&str]) -> Vec<String> {
    let run = pit.run(&[&["history"], args].concat());
    assert_eq!((run.code, &*run.stderr), (Some(run.stdout.is_empty().into()), ""));
    run.stdout.lines().map(|line| line[9..].into()).collect()
}

#[test]
fn it_finds_what_the_model_was_never_shown_and_so_can_the_model() {
    let pit = Pit::new();
    let shown = pit.allowed([bash("seq 100000")]).remove(0).text;
    assert!(!shown.contains("\n54321\n"));
    assert_eq!(
        found(&pit, &["^54321$", "-C", "1"]),
        ["Bash(seq 100000)-54320-54320", "Bash(seq 100000):54321:54321", "Bash(seq 100000)-54322-54322"]
    );
    assert_eq!(found(&pit, &["0$"]).len(), 10_000);
    assert_eq!(found(&pit, &["0$", "-m", "2"]).len(), 2);
    let hit: Value = serde_json::from_str(&pit.run(&["history", "^54321$", "--json"]).stdout).unwrap();
    assert_eq!(
        (&hit["line"], &hit["text"], &hit["tool"], &hit["dropped"]),
        (&54321.into(), &"54321".into(), &"Bash".into(), &false.into())
    );

    let file = hit["output_file"].as_str().unwrap();
    let calls = || {
        [
            ("Read", json!({"file_path": file, "offset": 54321, "limit": 1})),
            ("Grep", json!({"pattern": "^54321$", "path": file, "output_mode": "content"})),
        ]
    };
    let results = pit.results(&["-c"], calls());
    assert!(results[1].text.starts_with("54321\t54321") && results[2].text.contains(":54321:54321"), "{results:?}");
    assert!(pit.results(&[], calls()).iter().all(|result| result.text.contains("needs consent")));
}

#[test]
fn filters_scopes_and_patterns() {
    let pit = Pit::new();
    pit.write("src/a.rs", "let Needle = \"q\\t\";\n");
    let calls = [
        read("src/a.rs"),
        edit("src/a.rs", "let", "static"),
        bash("printf 'need\\154e\\tcafé \\033[2J(x\\r\\n'; exit 1"),
        bash("sudo needle"),
    ];
    pit.allowed(calls);
    let tools = |args: &[&str]| {
        found(&pit, &[args, &["-l"]].concat())
            .iter()
            .map(|line| line.split(' ').nth(2).unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(tools(&[]), ["Bash", "Bash", "Edit", "Read"]);
    assert_eq!(tools(&["Needle"]), ["Edit", "Read"]);
    assert_eq!(tools(&["-i", "needle", "--file", "./src/a.rs", "--tool", "read"]), ["Read"]);
    assert_eq!(tools(&["needle", "--failed", "--denied"]).len(), 2);
    assert_eq!(tools(&[r#"= "q\\t";$"#]), ["Edit", "Read"]);
    assert_eq!(tools(&["--file", pit.path("src/a.rs").to_str().unwrap()]), ["Edit", "Read"]);
    assert_eq!(tools(&["exit 1$"]), ["Bash"]);
    for pattern in [&["-F", "(x"][..], &[r"^needle\scaf.\b"], &["-i", "CAFÉ"], &[r"x$"]] {
        assert!(found(&pit, &[pattern, &["--failed"]].concat())[0].ends_with(":1:needle\tcafé (x"), "{pattern:?}");
    }
    assert!(found(&pit, &["summary|micros"]).is_empty(), "the format's own words are not output");
    pit.run(&["history", "(x"]).assert_fails(2, &["unclosed group"]);

    let mut other = Pit::new().with_env("HOME", &pit.home);
    other.project = pit.path("src");
    assert_eq!((found(&other, &["Needle"]).len(), found(&other, &["Needle", "--all", "-l"]).len()), (0, 2));
}

#[test]
fn the_oldest_outputs_are_dropped_first_and_marked() {
    let pit = Pit::new();
    pit.config("[history]\nmax_total_mib = 2\nmax_output_mib = 1");
    pit.write(".triptych/config.toml", "[history]\nmax_total_mib = 1");
    let flood = |n, lines| bash(&format!("seq -f 'out{n}-%g' {lines}"));
    let oldest = pit.allowed([flood(1, 70_000)]).remove(0).text;
    let run = pit.headless(&Model::calling([flood(2, 70_000), flood(3, 900_000)]), &[ALLOW[0], ALLOW[1], "--trust"]);
    assert_has(&run.stderr, "Dropped the oldest 1 stored output");
    assert_eq!(["1", "2", "3"].map(|n| found(&pit, &[&format!("out{n}-35000$")]).len()), [0, 1, 1]);
    assert_eq!(["500000", "900000"].map(|n| found(&pit, &[&format!("out3-{n}$")]).len()), [0, 1]);
    assert_has(&found(&pit, &["out1-70000"])[0], "[dropped]");

    let id = crate::sessions::ids(&pit, &[]).remove(1);
    assert_has(&pit.run(&["sessions", "export", &id]).stdout, "The whole output was dropped");
    let path = oldest.split("All is in ").nth(1).unwrap().split(';').next().unwrap();
    assert_has(&pit.results(&["-r", &id], [read(path)])[1].text, "was dropped");
}

#[test]
fn an_image_that_was_dropped_becomes_a_note() {
    let (pit, model) = (
        Pit::new(),
        Model::new([
            crate::support::Reply::calls([read("a.png")]),
            crate::support::Reply::text("Seen.").thinking("Hm."),
        ]),
    );
    image::RgbImage::new(9, 9).save(pit.path("a.png")).unwrap();
    pit.ask(&model, &[], "look");
    std::fs::remove_dir_all(pit.conversation().join("outputs")).unwrap();
    pit.ask(&model, &["-c"], "more");
    assert_has(&model.last().results()[0].text, "a.png is left out");
}

#[test]
fn a_new_rule_is_tried_on_past_calls() {
    let pit = Pit::new();
    pit.stand_in("lint");
    pit.write("docs/x", "");
    pit.results(
        &[],
        [
            bash("lint a"),
            bash("lint a"),
            bash("lint b && deploy"),
            bash("ls"),
            bash("cd docs"),
            write("a.md", ""),
            bash("echo > b.md"),
        ],
    );
    let check = |args: &[&str]| pit.run(&[&["permissions", "check", "--history"], args].concat()).assert_ok().stdout;
    let report = check(&["Bash(lint *)"]);
    let lines: Vec<_> = report.lines().map(|line| line.split(", 2").next().unwrap()).collect();
    let expected = [
        "As an allow rule it would have allowed 2 of 7 past calls:",
        "     2×  Bash(lint a)  · nobody was there to ask",
        "  It covers a part of 1 more, whose other parts are stricter.",
        "As a deny rule it would have denied 3 of 7 past calls:",
        "     1×  Bash(lint b && deploy)  · nobody was there to ask",
        "     2×  Bash(lint a)  · nobody was there to ask",
    ];
    assert_eq!(lines, expected);
    let report = check(&["--as", "deny", "Edit(docs/**)"]);
    assert!(
        report.contains("denied 2 of") && report.contains("Write(docs/a.md)") && !report.contains("allow"),
        "{report}"
    );
    assert!(!pit.ran("lint"));
    pit.run(&["permissions", "check", "--history", "Bash(x"]).assert_fails(2, &["is not a rule"]);
}

#[test]
fn rules_are_suggested_for_what_the_person_keeps_approving() {
    let pit = Pit::new();
    ["cargo", "npm"].into_iter().for_each(|name| pit.stand_in(name));
    let commands = [
        "cargo test 1",
        "npm install 2",
        "cargo test 3",
        "npm install 4",
        "npm install 5",
        "cargo test 6",
        "npm install 7",
    ];
    let model = Model::calling(commands.map(bash));
    let pty = pit.tui(&model, &["go"]);
    commands.iter().for_each(|command| {
        pty.answer(&format!("? {command}  no rule"), if command.ends_with('7') { "n" } else { "y" })
    });
    pty.wait_for_end("Stopped.");
    pty.submit("/clear");
    pty.wait_for("is saved");
    pty.submit("/permissions");
    pty.wait_for("you approved this 3 times");
    assert!(pty.text().contains("+ allow Bash(cargo test *)") && !pty.text().contains("+ allow Bash(npm"));
    pty.submit("cargo");
    pty.wait_for("Saved for this project");
    assert_eq!(pit.check("Bash(cargo test 9)"), "allow");
}

#[test]
fn a_colour_inside_a_phrase_does_not_hide_it() {
    let pit = Pit::new();
    let phrase = r"printf '\033[1;31merror\033[0m\033[K[E%s]\n' 0308";
    pit.allowed([
        bash(phrase),
        bash(&format!("seq 20000; {phrase}; seq 20000")),
        bash(&format!("seq 900000; {phrase}; seq 9000")),
    ]);
    let lines: Vec<_> =
        found(&pit, &[r"^error\[E0308\]$"]).iter().map(|line| line.rsplit("):").next().unwrap().to_owned()).collect();
    assert_eq!(lines, ["900001:error[E0308]", "20001:error[E0308]", "1:error[E0308]"]);
}

#[test]
fn a_file_finds_the_command_that_changed_it_without_naming_it() {
    let pit = Pit::new();
    pit.write("src/date.rs", "old\n");
    pit.allowed([bash("sed -i s/old/new/ src/*"), bash("echo other")]);
    let calls = found(&pit, &["-l", "--file", "src/date.rs"]);
    assert!(calls.len() == 1 && calls[0].contains("sed -i"), "{calls:?}");
}
