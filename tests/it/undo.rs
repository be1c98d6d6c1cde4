//! Undo from the shell: exact restoring, the person's work, and crashes.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Act, Model, Pit, Reply, Run, Server, assert_has, bash, edit, eventually, says, tool, write};

pub const BYPASS: [&str; 2] = ["--permission-mode", "bypassPermissions"];

pub fn turn(pit: &Pit, commands: &[&str]) {
    for result in pit.results(&BYPASS, commands.iter().map(|command| bash(command))) {
        assert!(!result.text.contains("Exit code") && !result.text.contains("Permission denied"), "{result:?}");
    }
}

/// Of the last call that has any.
pub fn changes(pit: &Pit) -> Value {
    let is_result = |record: &&Value| record["type"] == "result" && record["changes"].is_object();
    pit.transcript().iter().rfind(is_result).map_or(Value::Null, |record| record["changes"].clone())
}

#[track_caller]
pub fn assert_round_trip(pit: &Pit, commands: &[&str]) {
    let before = pit.tree();
    turn(pit, commands);
    let after = pit.tree();
    assert_ne!(before, after);
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.tree(), before);
    pit.undo(&["--redo"]).assert_ok();
    assert_eq!(pit.tree(), after);
}

#[track_caller]
pub fn assert_leaves(run: &Run, naming: &[&str]) {
    assert_eq!(run.code, Some(1), "{run:?}");
    naming.iter().for_each(|text| assert_has(&run.stdout, text));
}

fn lines(changed: &[(usize, &str)]) -> String {
    let line =
        |n| changed.iter().find(|(at, _)| *at == n).map_or(format!("line {n}\n"), |(_, text)| format!("{text}\n"));
    (1..=20).map(line).collect()
}

#[test]
fn u1_only_this_conversations_change_goes_back() {
    let pit = Pit::repository();
    pit.sh("echo a > a.txt; echo b > b.txt; echo c > c.txt; git add .; git commit -qm more; echo mine >> a.txt");
    pit.allowed([edit("b.txt", "b", "B")]);
    let first = pit.conversation();
    pit.allowed([edit("c.txt", "c", "C")]);
    pit.undo(&[first.file_name().unwrap().to_str().unwrap()]).assert_ok();
    assert_eq!(pit.sh("cat a.txt b.txt c.txt"), "a\nmine\nb\nC\n");
}

#[test]
fn u2_a_conflict_is_named_and_what_force_overwrites_comes_back() {
    let pit = Pit::new();
    pit.sh("echo old > b.txt; echo old > other.txt");
    pit.allowed([bash("echo first > earlier.txt")]);
    pit.allowed([edit("b.txt", "old", "new"), edit("other.txt", "old", "new")]);
    pit.write("b.txt", "new, and mine\n");
    assert_leaves(&pit.undo(&[]), &["b.txt  leave alone: conflict", "Undid the changes to 1 file: other.txt"]);
    assert_eq!(pit.sh("cat b.txt other.txt"), "new, and mine\nold\n");
    pit.write("other.txt", "newer work\n");
    pit.undo(&["--force"]).assert_ok();
    assert_eq!(pit.sh("cat b.txt other.txt earlier.txt"), "old\nnewer work\nfirst\n");
    pit.write("other.txt", "old\n");
    pit.undo(&["--redo"]).assert_ok();
    assert_eq!(pit.sh("cat b.txt other.txt"), "new, and mine\nnew\n");
}

#[test]
fn edits_between_and_after_calls_are_merged() {
    let pit = Pit::new();
    let (file, mut step) = (pit.write("a.txt", lines(&[])), 0);
    let model = Model::with(move |_| {
        step += 1;
        match step {
            1 => Reply::calls([bash("sed -i.old 's/^line 2$/agent/' a.txt; rm a.txt.old")]),
            2 => {
                std::fs::write(&file, lines(&[(2, "agent"), (8, "between")])).unwrap();
                Reply::calls([edit("a.txt", "line 14", "agent again")])
            }
            _ => Reply::text("Done."),
        }
    });
    pit.ask(&model, &BYPASS, "go");
    pit.sh("echo after >> a.txt; chmod 700 a.txt");
    let theirs = pit.tree();
    assert_has(&pit.undo(&[]).assert_ok().stdout, "a.txt  merge");
    assert_eq!(pit.text("a.txt"), lines(&[(8, "between")]) + "after\n");
    assert_eq!(pit.path("a.txt").metadata().unwrap().mode() & 0o777, 0o700);
    pit.undo(&["--redo"]).assert_ok();
    assert_eq!(pit.tree(), theirs);
}

#[test]
fn u3_shell_changes_go_back_and_what_cannot_is_listed() {
    let pit = Pit::repository();
    pit.sh("echo build > .gitignore; mkdir -p build/deep; echo 1 > build/deep/out; echo 1 > ../outside.txt");
    turn(
        &pit,
        &[
            "sed -i.old s/demo/x/ package.json; rm *.old; echo new > new.txt; sort -r package.json -o build/deep/$(ls build/deep); echo 2 > ../outside.txt",
        ],
    );
    let recorded = changes(&pit);
    assert_eq!([&recorded["files"][0]["path"], &recorded["files"][1]["path"]], ["new.txt", "package.json"]);
    assert_has(
        &recorded["files"][1]["hunks"].to_string(),
        r#"{"change":"added","number":2,"text":"  \"name\": \"x\"\n"}"#,
    );
    let said = pit.undo(&[]).assert_ok().stdout;
    assert_has(&said, "Not covered: build/ (an ignored folder)");
    assert_has(&said, "outside.txt (outside the workspace)");
    assert_eq!(pit.sh("git status --short"), "?? .gitignore\n");

    turn(&pit, &["bash -c 'cd build/deep; seq 3 | sort -o $(ls)'"]);
    assert_leaves(&pit.undo(&[]), &["Not covered: build/ (an ignored folder)"]);
    pit.undo(&[]).assert_fails(1, &["nothing to undo"]);
}

#[test]
fn bytes_modes_links_empty_folders_and_odd_names_are_exact() {
    for pit in [Pit::new(), Pit::repository()] {
        pit.sh(r#"printf '* text=auto eol=lf\n' > .gitattributes; echo .env > .gitignore; echo KEY=1 > .env
            mkdir -p d/empty d/sub kept; printf 'a\r\nb\n\xff\0c' > d/mixed; printf 'a\r\n' > d/crlf; : > d/nothing
            echo x > d/run; chmod 4751 d/run; chmod 750 d/sub; ln -s ../run d/sub/link; ln -s nowhere d/dangling
            echo 1 > $'d/new\nline'; echo 2 > 'd/ -a *"b'; echo 3 > d/naïve; echo file > f; ln -s kept l; echo k > kept/k"#);
        if cfg!(target_os = "linux") {
            pit.sh(r"echo 4 > $'d/\xff\xfe'");
        }
        let commands = [
            "rm -r d; echo KEY=2 > .env; mkdir -p new/empty",
            "rm f l; mkdir f l; echo inner > f/x; echo other > l/k; ln -s kept d; chmod 700 kept",
        ];
        assert_round_trip(&pit, &commands);
    }
}

#[test]
fn hard_links_stay_linked_and_undo_never_writes_through_a_new_one() {
    let pit = Pit::new();
    pit.sh("mkdir x y; echo shared > x/a; ln x/a y/b; echo own > c; echo other > ../d");
    assert_round_trip(&pit, &["echo more >> x/a", "ln -f ../d c"]);
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.sh("cat y/b c ../d"), "shared\nown\nother\n");
    assert_eq!(pit.path("x/a").metadata().unwrap().ino(), pit.path("y/b").metadata().unwrap().ino());
    assert_round_trip(&pit, &["ln c y/c2; echo more >> y/c2"]);
    turn(&pit, &["echo 1 > e"]);
    turn(&pit, &["echo 2 > e"]);
    pit.sh("ln e ../snapshot");
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.sh("cat e ../snapshot"), "1\n2\n");
}

#[test]
fn a_moved_folder_goes_back_with_what_is_not_copied() {
    let pit = Pit::repository();
    pit.sh("echo cache > .gitignore; mkdir -p pkg/cache; echo 1 > pkg/cache/c; cd pkg; echo a > a; git init -q; git add a; git commit -qm a");
    assert_round_trip(&pit, &["mv pkg renamed"]);
    pit.undo(&[]).assert_ok();
    pit.sh("mkdir cache; echo 1 > cache/c");
    assert_round_trip(&pit, &["mv cache plain"]);
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.sh("git -C pkg log --format=%s; ls"), "a\ncache\npackage.json\npkg\n");
}

#[test]
fn nothing_that_undo_could_not_bring_back_is_removed() {
    let pit = Pit::repository();
    pit.sh(
        "echo hidden > .gitignore; mkdir hidden; echo precious > hidden/notes; echo thesis > ../thesis; echo old > a",
    );
    let settled = std::time::Instant::now() + std::time::Duration::from_millis(50);
    assert!(eventually(|| std::time::Instant::now() > settled));
    turn(&pit, &["echo src > .gitignore; touch hidden/x", "mv ../thesis .; mv a b; mkdir made; echo 1 > made/1"]);
    pit.sh("echo mine > a; echo mine > made/2");
    let run = pit.undo(&[]);
    assert_leaves(
        &run,
        &[
            "thesis  leave alone: it was moved here",
            "b  leave alone: it may have come from a",
            "made/  leave alone: it holds other",
        ],
    );
    assert_eq!(pit.sh("cat hidden/notes thesis a b made/* .gitignore"), "precious\nthesis\nmine\nold\nmine\nhidden\n");
}

#[test]
fn a_file_that_was_renamed_and_changed_stays_while_its_old_name_is_taken() {
    let pit = Pit::new();
    pit.sh("seq 5 > a");
    turn(&pit, &["mv a b; sed -i.old s/3/three/ b; rm b.old"]);
    pit.write("a", "mine\n");
    assert_leaves(&pit.undo(&[]), &["b  leave alone: it may have come from a"]);
    assert_has(&pit.text("b"), "three");
}

#[test]
fn what_came_from_an_uncovered_place_stays_whatever_is_done_to_it_then() {
    for commands in
        [&["mv ../p p", "mv p q"][..], &["mv ../p q; sed -i.old s/e/e/ q; rm q.old"], &["cp out/p q; rm -r out"]]
    {
        let pit = Pit::new();
        pit.sh("echo out > .gitignore; mkdir out; echo precious | tee ../p > out/p; touch out/{1..5000}");
        turn(&pit, commands);
        assert_leaves(&pit.undo(&[]), &["q  leave alone"]);
        assert_eq!(pit.text("q"), "precious\n");
    }
}

#[test]
fn what_a_fork_has_undone_is_not_undone_again_in_its_original() {
    let pit = Pit::new();
    turn(&pit, &["echo 1 > a"]);
    pit.ask(&Model::new([Reply::text("Forked.")]), &["-c", "--fork-session"], "on");
    pit.undo(&[]).assert_ok();
    pit.write("a", "1\n");
    pit.undo(&[]).assert_fails(1, &["nothing to undo"]);
}

#[test]
fn an_undo_that_fails_loses_nothing_and_is_tried_again() {
    let pit = Pit::new();
    pit.sh("mkdir d; echo content > d/a");
    turn(&pit, &["echo 1 > earlier"]);
    let before = pit.tree();
    pit.results(&["-c", BYPASS[0], BYPASS[1]], [bash("mv d/a b; echo 1 > c; rm earlier; echo 1 > earlier")]);
    // No file can be written there, whoever runs the test.
    pit.sh("mkdir d/.triptych-undo");
    assert_leaves(&pit.undo(&[]), &["b (it may have come from d/a, which could not be written)"]);
    assert_eq!(pit.sh("cat b; rmdir d/.triptych-undo"), "content\n");
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.tree(), before);
}

/// Runs the person's command between the agent's two.
fn around(pit: Pit, first: &'static str, between: &'static str, second: &'static str) -> std::sync::Arc<Pit> {
    let (pit, mut step) = (std::sync::Arc::new(pit), 0);
    let own = pit.clone();
    let model = Model::with(move |_| {
        step += 1;
        match step {
            1 => Reply::calls([bash(first)]),
            2 => Reply::calls([bash(second)]).saying(&own.sh(between)),
            _ => Reply::text("Done."),
        }
    });
    pit.ask(&model, &BYPASS, "go");
    pit
}

#[test]
fn what_no_event_reports_is_still_seen() {
    for (between, second) in [
        (
            "cd ..; cp -a project copy; rm -rf project; mv copy project; echo mine >> project/f",
            "sh -c 'sort -r -o $0 $0' f",
        ),
        ("ln f build/f; echo mine >> build/f", "sh -c 'sort -r -o $0 $0' f"),
        ("ln f ../f; echo mine >> ../f", "echo agent >> f"),
    ] {
        let pit = Pit::new();
        pit.sh("echo build > .gitignore; mkdir build; echo first > f");
        let pit = around(pit, "mkdir -p build", between, second);
        assert_has(&pit.undo(&[]).assert_ok().stdout, "f  restore");
        assert_eq!(pit.text("f"), "first\nmine\n", "{between}");
    }
}

#[test]
fn undo_does_not_write_through_a_folder_that_has_become_a_link() {
    let pit = Pit::new();
    pit.sh("mkdir d ../elsewhere; echo 1 > d/gone; echo 1 > d/changed; echo 2 > ../elsewhere/changed");
    turn(&pit, &["rm d/gone; echo 2 > d/changed"]);
    pit.sh("rm -r d; ln -s ../elsewhere d");
    assert_leaves(&pit.undo(&["--force"]), &["its folder has been replaced"]);
    assert_eq!(pit.sh("cd ../elsewhere; ls; cat changed"), "changed\n2\n");
}

#[test]
fn git_is_left_as_it_is_and_a_moved_head_is_named() {
    let pit = Pit::repository();
    pit.sh(
        "echo stashed >> package.json; git stash -q; git branch mine; echo staged > s; git add s; git pack-refs --all",
    );
    turn(&pit, &["git checkout -qb work; echo x > x; git add x; git commit -qm x x"]);
    let state = "find .git -type f -exec cksum {} + | sort";
    let before = pit.sh(state);
    let said = pit.undo(&[]).assert_ok().stdout;
    assert_has(&said, &format!("HEAD moved from main {} to work", pit.sh("git rev-parse --short=7 main").trim()));
    assert_has(&said, "Not covered: git's index");
    assert_eq!((pit.sh(state), pit.path("x").exists()), (before, false));
}

#[test]
fn write_and_edit_are_covered_anywhere_and_with_what_a_hook_makes_of_them() {
    let pit = Pit::repository();
    pit.config("[[hooks.PostToolUse]]\nmatcher = \"Edit\"\ncommand = \"echo formatted >> target/a\"\n");
    pit.sh("echo target > .gitignore; mkdir target; echo old > target/a");
    let before = pit.tree();
    pit.results(&BYPASS, [edit("target/a", "old", "new"), write("../far/away/b", "b")]);
    assert_eq!(pit.text("target/a"), "new\nformatted\n");
    pit.undo(&[]).assert_ok();
    assert_eq!((pit.tree(), pit.path("../far").exists()), (before, false));
}

#[test]
fn an_mcp_call_and_an_added_directory_are_covered() {
    let pit = Pit::new();
    let files = [pit.write("a", "old"), pit.write("../added/b", "old")];
    let server = Server::with([tool("t")], move |method, _, _| {
        if method != "tools/call" {
            return Act::Usual;
        }
        files.iter().for_each(|file| std::fs::write(file, "new").unwrap());
        says("done")
    });
    pit.servers(json!({"s": server.entry()}));
    pit.results(&["--allowedTools", "mcp__s", "--add-dir", "../added"], [("mcp__s__t", json!({}))]);
    assert_eq!(changes(&pit)["count"], 2);
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.sh("cat a ../added/b"), "oldold");
}

#[test]
fn it_asks_first_goes_back_turn_by_turn_and_tells_the_model() {
    let pit = Pit::new();
    turn(&pit, &["echo 1 > one"]);
    pit.results(&["-c", BYPASS[0], BYPASS[1]], [bash("echo 2 > two; echo 2 > kept")]);
    assert_leaves(&pit.run(&["undo"]), &["Undo the changes after “go”", "two  remove"]);
    pit.undo(&["--keep", "nothing"]).assert_fails(2, &["names none of the files"]);
    assert_eq!(pit.sh("ls"), "kept\none\ntwo\n");
    pit.undo(&["--keep", "kept"]).assert_ok();
    assert_eq!(pit.sh("ls"), "kept\none\n");
    let model = Model::new([Reply::text("I see.")]);
    pit.ask(&model, &["-c"], "next");
    assert_has(&model.last().texts().concat(), "Undid the changes to 1 file: two. Left alone: kept.");
    for files in ["one\n", ""] {
        pit.undo(&[]).assert_ok();
        assert_eq!(pit.sh("ls"), files);
    }
    let redo = &["--redo"][..];
    for (flags, files) in [(redo, "one\n"), (redo, "kept\none\n"), (redo, "kept\none\ntwo\n"), (&[], "kept\none\n")] {
        pit.undo(flags).assert_ok();
        assert_eq!(pit.sh("ls"), files);
    }
}

#[test]
fn u6_a_run_from_a_pre_commit_hook_leaves_the_index_alone() {
    let pit = Pit::repository();
    pit.sh("echo 1 > staged; echo 1 > modified; git add .; git commit -qm two; echo 2 > staged; echo 2 > modified; git add staged");
    let binary = env!("CARGO_BIN_EXE_triptych");
    pit.executable(".git/hooks/pre-commit", &format!("#!/bin/sh\n'{binary}' --allowedTools Bash -p go </dev/null\n"));
    let model = Model::calling([bash("echo $GIT_INDEX_FILE > report")]);
    Run::of(pit.command("bash", Some(&model)).args(["-c", "git commit -qm hooked"]), b"").assert_ok();
    assert_has(&pit.text("report"), "index");
    assert_eq!(changes(&pit)["count"], 1);
    assert_eq!(pit.sh("git show --name-only --format=; git status --short"), "staged\n M modified\n?? report\n");
}

#[test]
fn u7_without_a_copy_the_file_is_left_alone() {
    for damage in [
        "rm copies/*",
        "rm -r copies",
        "LC_ALL=C sed -i.old s/original/damaged!/ copies/*; rm copies/*.old",
        "for pack in copies/*; do dd if=/dev/null of=$pack bs=1 seek=20; done",
    ] {
        let pit = Pit::new();
        pit.write("a.txt", "original\n");
        pit.allowed([edit("a.txt", "original", "new")]);
        pit.sh(&format!("cd '{}'; {damage}", pit.conversation().display()));
        assert_leaves(&pit.undo(&["--force"]), &["a.txt  leave alone: there is no copy"]);
        assert_eq!(pit.text("a.txt"), "new\n");
    }
}

fn kill_when(command: &mut std::process::Command, mut is_time: impl FnMut() -> bool) {
    let mut run = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !is_time() && run.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    run.kill().unwrap();
    run.wait().unwrap();
}

/// Only what changed before a call's last heartbeat counts as its work.
fn was_alive_after_it_began(pit: &Pit) -> bool {
    let beats =
        format!("find {} -newer ../began -name running -o -newer ../began -name '*.before'", pit.data_dir().display());
    pit.path("../began").exists() && !pit.sh(&beats).is_empty()
}

#[test]
fn a_call_that_was_running_at_a_crash_can_be_undone() {
    for is_opened_first in [false, true] {
        let pit = Pit::new();
        pit.sh("mkdir -p own/d; echo 1 > own/d/x; echo 2 > own/f; echo old > a; echo old > b; echo old > mine");
        let before = pit.tree();
        let model = Model::calling([
            write("first", "1"),
            bash("echo new > a; rm b; touch ../began; until [ -e ../over ]; do sleep 0.01; done"),
        ]);
        kill_when(&mut pit.triptych(&model, &[BYPASS[0], BYPASS[1], "-p", "go"]), || was_alive_after_it_began(&pit));
        let (crashed, later) = (pit.conversation(), std::time::Instant::now() + std::time::Duration::from_millis(300));
        pit.write("../over", "");
        assert!(eventually(|| std::time::Instant::now() > later));
        pit.sh("echo written after the crash > mine; mv own/d own/e; rm own/f");
        if is_opened_first {
            assert_round_trip(&pit, &["echo 1 > another"]);
            pit.undo(&[]).assert_ok();
        }
        assert_leaves(&pit.undo(&[]), &["mine  leave alone: it changed after the program had ended"]);
        assert_eq!(pit.text("mine"), "written after the crash\n");
        pit.sh("echo old > mine; test ! -e own/d -a ! -e own/f && mv own/e own/d; echo 2 > own/f");
        assert_eq!(pit.tree(), before);
        pit.ask(
            &Model::new([Reply::text("Fine.")]),
            &["--resume", crashed.file_name().unwrap().to_str().unwrap()],
            "on",
        );
    }
}

#[test]
fn an_edit_whose_hook_was_running_at_a_crash_can_be_undone() {
    let pit = Pit::new();
    pit.config("[[hooks.PostToolUse]]\ncommand = \"touch ../began; until [ -e ../over ]; do sleep 0.01; done\"\n");
    pit.sh("echo old > a");
    let model = Model::calling([edit("a", "old", "new")]);
    kill_when(&mut pit.triptych(&model, &[BYPASS[0], BYPASS[1], "-p", "go"]), || was_alive_after_it_began(&pit));
    pit.write("../over", "");
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.text("a"), "old\n");
}

#[test]
fn u4_a_kill_while_the_baseline_is_taken_harms_no_repository() {
    let pit = Pit::repository();
    let repository = |name: &str| format!("git init -q {name}; (cd {name}; echo 1 > f; git add f; git commit -qm f)");
    pit.sh(&format!(
        "{}; {}; git -c protocol.file.allow=always submodule -q add ../origin module",
        repository("nested"),
        repository("../origin")
    ));
    (0..3000).for_each(|n| drop(pit.write(&format!("many/{}/{n}", n % 50), n.to_string())));
    let state = "find .git nested/.git module/.git -type f -exec cksum {} + | sort";
    let before = pit.sh(state);
    let stored = |name: &str| {
        let projects = pit.data_dir().join("baselines").read_dir().into_iter().flatten().flatten();
        projects
            .filter_map(|project| project.path().join("0").join(name).metadata().ok())
            .map(|file| file.len())
            .sum::<u64>()
    };
    for (file, bytes) in [("index", 1), ("contents", 2000), ("index", 1000)] {
        let model = Model::with(|_| Reply::calls([bash("mkdir -p nested")]));
        kill_when(&mut pit.triptych(&model, &[BYPASS[0], BYPASS[1], "-p", "go"]), || stored(file) >= bytes);
    }
    assert_round_trip(&pit, &["echo 2 > nested/f; rm module/f; rm -r many/7"]);
    assert_eq!(pit.sh(state), before);
    assert_eq!(
        pit.sh("git -C nested status --short; git -C module status --short; git fsck --no-progress"),
        " M f\n D f\n"
    );
}

#[test]
fn a_kill_in_the_middle_of_an_undo_loses_nothing() {
    let (pit, mut random) = (Pit::new(), fastrand::Rng::with_seed(6));
    (0..600).for_each(|n| drop(pit.write(&format!("{}/{n:03}", n / 20), lines(&[(1, &n.to_string())]))));
    let mut undone = pit.tree();
    turn(&pit, &["sed -i.old 's/line 5/agent/' 1*/* 2*/*; rm */*.old; rm -r 3 4; mv 5 five; rm -r 6; echo file > 6"]);
    pit.sh("for file in 1*/*; do echo mine >> $file; done");
    undone
        .iter_mut()
        .filter(|(path, state)| path.to_str().unwrap().starts_with('1') && state.starts_with("file"))
        .for_each(|(_, state)| *state += "mine\\n");
    let (done, transcript, mut cut_short) = (pit.tree(), pit.conversation().join("transcript.jsonl"), 0);
    for round in 0..12 {
        let (size, mut since) = (transcript.metadata().unwrap().len(), None);
        let delay = std::time::Duration::from_micros(random.u64(..12_000));
        let mut command = pit.bare();
        kill_when(command.args(["undo", "--yes"]), || {
            transcript.metadata().unwrap().len() > size
                && since.get_or_insert_with(std::time::Instant::now).elapsed() > delay
        });
        let is_unfinished =
            !std::fs::read_to_string(&transcript).unwrap()[size as usize..].contains(r#""type":"restored""#);
        cut_short += usize::from(is_unfinished);
        if is_unfinished && round % 2 == 0 {
            assert_has(&pit.undo(&[]).assert_ok().stdout, "Finish the undo that was cut short");
            assert_eq!(pit.tree(), undone);
        }
        pit.undo(&["--redo"]).assert_ok();
        assert_eq!(pit.tree(), done, "round {round}");
    }
    assert!(cut_short > 0);
}

/// Undoes, and drops the record of its end. `as_left` puts the files as a kill would have left them.
fn finish_an_undo_that_was_killed(pit: &Pit, as_left: &str) {
    pit.undo(&[]).assert_ok();
    let transcript = pit.conversation().join("transcript.jsonl");
    let records = std::fs::read_to_string(&transcript).unwrap();
    let (until_the_kill, last) = records.trim_end().rsplit_once('\n').unwrap();
    assert_has(last, r#""type":"restored""#);
    std::fs::write(&transcript, format!("{until_the_kill}\n")).unwrap();
    pit.sh(as_left);
    assert_has(&pit.undo(&[]).assert_ok().stdout, "Finish the undo that was cut short");
}

#[test]
fn a_folder_that_a_killed_undo_was_working_in_gets_its_mode() {
    let pit = Pit::new();
    pit.sh("mkdir made shut mine; touch made/a shut/a mine/a; chmod 555 shut");
    let mut wanted = pit.tree();
    turn(&pit, &["chmod u+w shut; rm -r made shut mine"]);
    finish_an_undo_that_was_killed(&pit, "chmod 700 made; chmod 755 shut; chmod 750 mine");
    wanted.insert("mine".into(), "dir 750".into());
    assert_eq!(pit.tree(), wanted);
    pit.sh("chmod u+w shut");
}

#[test]
fn an_undo_that_took_two_tries_is_redone_exactly() {
    let pit = Pit::repository();
    pit.sh("echo cache > .gitignore; mkdir -p old/cache; touch old/cache/a");
    turn(&pit, &["mv old new; mkdir -m 555 shut"]);
    let done = pit.tree();
    finish_an_undo_that_was_killed(&pit, "mkdir new shut; mv old/cache new");
    pit.undo(&["--redo"]).assert_ok();
    assert_eq!(pit.tree(), done);
}

#[test]
fn what_a_killed_undo_left_goes_also_from_a_folder_that_needs_no_change() {
    let pit = Pit::new();
    pit.sh("mkdir a b; echo old > a/x; echo old > b/y");
    let before = pit.tree();
    turn(&pit, &["echo new | tee a/x b/y"]);
    pit.sh("echo old > a/x; touch a/.triptych-undo");
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.tree(), before);
}

#[test]
fn the_stored_copies_of_version_1_still_undo() {
    let pit = Pit::new();
    pit.ask(&Model::new([Reply::text("Hello.")]), &[], "hello");
    let fixture = format!("{}/tests/fixtures/undo-v1", env!("CARGO_MANIFEST_DIR"));
    pit.sh(&format!(
        "cp -r '{fixture}'/. '{}'; echo new > changed; chmod 644 changed; echo made > made; chmod 644 made",
        pit.conversation().display()
    ));
    pit.undo(&[]).assert_ok();
    let tree: Vec<_> = pit.tree().into_iter().map(|(path, state)| format!("{}: {state}", path.display())).collect();
    assert_eq!(
        tree,
        ["changed: file 644 old\\n", "dir: dir 750", "dir/link: link to \"../changed\"", "dir/run: file 755 x\\n"]
    );
}
