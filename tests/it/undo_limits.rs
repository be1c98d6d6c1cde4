//! Undo's quotas, and what happens when the watcher gives out.

use crate::support::{Model, Pit, Reply, Run, assert_has, bash, write};
use crate::undo::{BYPASS, assert_leaves, assert_round_trip, changes, turn};

fn bytes_below(dir: &std::path::Path) -> u64 {
    let files = ignore::WalkBuilder::new(dir).standard_filters(false).build().flatten();
    files.filter_map(|file| file.metadata().ok()).filter(|file| file.is_file()).map(|file| file.len()).sum()
}

#[test]
fn u5_a_huge_file_is_named_once_and_never_read() {
    let pit = Pit::repository();
    std::fs::File::create(pit.path("huge.img")).unwrap().set_len(10 << 30).unwrap();
    let git = bytes_below(&pit.path(".git"));
    let run = |n| pit.headless(&Model::calling([bash(&format!("echo {n} > small"))]), &BYPASS).assert_ok().stderr;
    let said: String = (0..20).map(run).collect();
    assert_eq!(said.matches("huge.img (over undo.max_file_mib)").count(), 1, "{said}");
    assert!(bytes_below(&pit.data_dir()) < 1 << 20);
    assert_eq!(bytes_below(&pit.path(".git")), git);
    turn(&pit, &["echo 1 | dd of=huge.img conv=notrunc status=none"]);
    assert_leaves(&pit.undo(&[]), &["Not covered: huge.img (over undo.max_file_mib)"]);
    assert_eq!(pit.path("huge.img").metadata().unwrap().len(), 10 << 30);
}

#[test]
fn a_file_that_a_call_makes_large_goes_back_and_one_that_was_large_is_named() {
    let pit = Pit::new();
    pit.config("[undo]\nmax_file_mib = 1\n");
    pit.write("grows", "small\n");
    assert_round_trip(&pit, &["seq 300000 >> grows; seq 300001 > made", "echo more >> grows"]);
    assert_round_trip(&pit, &["mv made moved"]);
    assert_eq!(changes(&pit)["gaps"], serde_json::Value::Null);
    for (command, holder) in [("mv moved old; echo new > moved", "old"), ("head -c 9 old > packed; rm old", "packed")] {
        let settled = std::time::Instant::now() + std::time::Duration::from_millis(50);
        assert!(crate::support::eventually(|| std::time::Instant::now() > settled));
        turn(&pit, &[command]);
        assert_leaves(&pit.undo(&[]), &[&format!("{holder}  leave alone")]);
        assert!(pit.path(holder).exists());
    }
    turn(&pit, &["rm grows"]);
    assert_eq!(changes(&pit)["gaps"][0], "grows (over undo.max_file_mib), deleted");
}

#[test]
fn the_store_stays_under_its_limit_and_the_latest_calls_can_be_undone() {
    let pit = Pit::new();
    pit.config("[undo]\nmax_store_mib = 4\n");
    let versions: Vec<_> = (0..30).map(|n| format!("seq {n} 50000 > data")).collect();
    turn(&pit, &versions.iter().map(String::as_str).collect::<Vec<_>>());
    let (first, before) = (pit.conversation(), pit.tree());
    turn(&pit, &["echo last > data"]);
    let stored = [pit.data_dir().join("baselines"), first.join("copies"), pit.conversation().join("copies")];
    assert!(stored.iter().map(|dir| bytes_below(dir)).sum::<u64>() <= 4 << 20);
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.tree(), before);
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.sh("ls"), "");
}

#[test]
fn a_run_that_drops_copies_with_its_last_call_says_so() {
    let pit = Pit::new();
    pit.config("[undo]\nmax_store_mib = 1\n");
    pit.sh("seq 100000 > data");
    turn(&pit, &["seq 2 100000 > data"]);
    // Many conversations make the clean-up outlast the turn.
    pit.sh(&format!("cd {}/.. && mkdir $(seq 3000)", pit.conversation().display()));
    let model = Model::calling([bash("seq 3 100000 > data")]);
    assert_has(&pit.headless(&model, &BYPASS).assert_ok().stderr, "Dropped the oldest copies");
}

#[test]
fn a_tree_past_its_limits_is_covered_in_part_and_says_so() {
    let pit = Pit::new();
    pit.config("[undo]\nmax_files = 100\nmax_tree_mib = 1\n");
    pit.sh("mkdir -p src data/deep; echo old > src/a; cd data; seq 140000 > one; seq 150000 > two; cd deep; touch {1..500}");
    let said = pit
        .headless(&Model::calling([bash("echo new > src/a; mkdir new; echo 1 > new/b; rm data/deep/7")]), &BYPASS)
        .stderr;
    assert_has(&said, "data/deep/ (past undo.max_files), data/two (past undo.max_tree_mib)");
    assert_has(&pit.undo(&[]).assert_ok().stdout, "Not covered: data/deep/ (past undo.max_files)");
    assert_eq!(pit.sh("cat src/a; ls"), "old\ndata\nsrc\n");
}

#[test]
fn in_the_home_directory_only_write_and_edit_are_covered() {
    let mut pit = Pit::new();
    pit.project = pit.home.clone();
    pit.write(".ssh/id", "a key");
    let said = pit.headless(&Model::calling([bash("echo 1 > by-command"), write("by-write", "1")]), &BYPASS).stderr;
    assert_has(&said, "Undo covers only Write and Edit");
    assert!(!pit.data_dir().join("baselines").exists());
    assert_has(&pit.undo(&[]).assert_ok().stdout, "is not recorded, because it holds your whole home directory");
    assert_eq!([pit.path("by-command").exists(), pit.path("by-write").exists()], [true, false]);
}

#[test]
fn its_own_files_in_the_workspace_are_no_change() {
    let mut pit = Pit::new();
    pit.env.push(("XDG_DATA_HOME", pit.path("data").into()));
    turn(&pit, &["echo 1 > a; seq 20000", "echo 2 > b"]);
    assert_has(&pit.undo(&[]).assert_ok().stdout, "Undid the changes to 2 files: a, b.\n");
}

#[test]
fn an_overflow_of_the_event_queue_misses_nothing() {
    let pit = Pit::new();
    pit.sh("mkdir flood src; echo old > src/a; echo old > src/b; touch flood/1 flood/2");
    let queue = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .map_or(1, |limit| limit.trim().parse().unwrap());
    let flood = format!("for ((n = 0; n < {queue}; n++)); do : >> flood/1; : >> flood/2; done");
    assert_round_trip(
        &pit,
        &[&format!("{flood}; echo new > src/a; mkdir src/c; echo 1 > src/c/d"), "echo 2 > src/c/d; rm src/b"],
    );
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn running_out_of_watches_misses_nothing() {
    for (limit, value) in [("watches", 0), ("watches", 4), ("watches", 13), ("instances", 0)] {
        let pit = Pit::new();
        pit.sh("for n in {0..9}; do mkdir $n; echo old > $n/f; done");
        let before = pit.tree();
        let commands = ["mkdir -p new/{a,b,c,d,e}", "for dir in ? new/?; do echo new > $dir/f; done", "rm 9/f"];
        let model = Model::calling(commands.map(bash));
        // The limit is that of the new namespace alone.
        let script = format!("echo {value} > /proc/sys/user/max_inotify_{limit} && exec \"$0\" \"$@\"");
        let mut command = pit.command("unshare", Some(&model));
        command.args(["-Ur", "bash", "-c", &script, env!("CARGO_BIN_EXE_triptych"), BYPASS[0], BYPASS[1], "-p", "go"]);
        Run::of(&mut command, b"").assert_ok();
        assert_has(&pit.undo(&[]).assert_ok().stdout, "Undid the changes to 15 files");
        assert_eq!(pit.tree(), before);
    }
}

#[test]
fn two_instances_in_one_project_each_record_their_own() {
    let pit = Pit::new();
    let model = Model::new([
        Reply::calls([bash("echo 1 > first")]),
        Reply::text("One."),
        Reply::calls([bash("echo 3 > third")]),
        Reply::text("Three."),
    ]);
    let screen = pit.tui(&model, &BYPASS);
    screen.submit("go");
    screen.wait_for_end("One.");
    let open = pit.conversation();
    pit.undo(&[]).assert_fails(1, &["Use /undo where it is open"]);
    assert_round_trip(&pit, &["echo 2 > second"]);
    screen.submit("more");
    screen.wait_for_end("Three.");
    let transcript = std::fs::read_to_string(open.join("transcript.jsonl")).unwrap();
    assert!(transcript.contains(r#""path":"third""#) && !transcript.contains(r#""path":"second""#));
}
