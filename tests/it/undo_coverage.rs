//! What is checkpointed before a command: the repository, tracked and named files, git's references and databases.

use std::os::unix::fs::MetadataExt;

use crate::support::{Model, Pit, Run, assert_has, bash, write};
use crate::undo::{BYPASS, assert_leaves, assert_round_trip, changes, turn};

const ACCEPT_EDITS: [&str; 2] = ["--permission-mode", "acceptEdits"];

#[test]
fn the_whole_repository_is_restored_from_a_subdirectory() {
    for command in ["git reset -q --hard", "git checkout -q -- ..; git clean -fdq .."] {
        let mut pit = Pit::repository();
        pit.sh("mkdir web api; echo 1 | tee web/a api/b; git add .; git commit -qm two");
        pit.sh("echo work | tee -a web/a api/b api/new");
        pit.project = pit.path("web");
        turn(&pit, &[command]);
        assert_eq!(pit.text("../api/b"), "1\n");
        pit.undo(&[]).assert_ok();
        assert_eq!(pit.sh("cat a ../api/b ../api/new"), "1\nwork\n1\nwork\nwork\n");
    }
}

#[test]
fn tracked_files_are_checkpointed_although_they_are_ignored() {
    let pit = Pit::repository();
    pit.sh("printf 'dist\\n*.bin\\n' > .gitignore; mkdir -p dist/deep dist/other; seq 300000 > model.bin");
    pit.sh("echo 1 | tee dist/deep/kept dist/junk dist/other/junk; git add -f .gitignore dist/deep/kept model.bin");
    pit.sh("git commit -qm two; echo work | tee -a dist/deep/kept model.bin");
    assert_round_trip(&pit, &["git checkout -q -- ."]);
    assert_eq!(changes(&pit)["count"], 2);
    // One that becomes tracked during the session.
    assert_round_trip(&pit, &["git add -f dist/other/junk", "git ls-files dist/other | xargs rm"]);
}

#[test]
fn an_ignored_file_that_a_command_names_is_checkpointed_first() {
    let pit = Pit::repository();
    pit.sh("printf 'data\\n*.img\\n' > .gitignore; mkdir -p data/deep; echo raw | tee data/raw.csv data/deep/b.csv x");
    pit.sh("seq 400000 > dev.img");
    let before = pit.tree();
    let commands = ["echo > data/raw.csv", "cp x dev.img", "echo new > data/new.csv", "mv x data/deep/b.csv"];
    for result in pit.results(&ACCEPT_EDITS, commands.map(bash)) {
        assert!(!result.text.contains("denied"), "{result:?}");
    }
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.tree(), before);
    pit.program("shrink", "echo small > \"$1\"");
    assert_round_trip(&pit, &["shrink dev.img", "shrink data/deep/b.csv"]);
}

#[test]
fn accept_edits_asks_before_it_overwrites_a_file_without_a_snapshot() {
    let pit = Pit::new();
    pit.config("[undo]\nmax_file_mib = 1\n");
    pit.sh("seq 400000 > large; echo x > x");
    let results = pit.results(&ACCEPT_EDITS, [bash("cp x large"), bash("mv large renamed")]);
    assert_has(&results[0].text, "there is no snapshot of large (over undo.max_file_mib)");
    assert_eq!(pit.text("renamed"), pit.sh("seq 400000"));
}

#[test]
fn deletions_in_a_named_ignored_directory_are_restored() {
    for command in
        ["find data -name '*.csv' -delete", "rm -r data", "find data -name '*.csv' -exec rm {} +", "rm data/*/*"]
    {
        let pit = Pit::repository();
        pit.sh("echo data > .gitignore; mkdir -p data/deep; echo 1 | tee data/a.csv data/deep/b.csv data/deep/c.txt");
        assert_round_trip(&pit, &[command]);
    }
}

#[test]
fn a_change_deep_in_a_large_ignored_directory_is_reported() {
    let pit = Pit::repository();
    pit.sh("echo node_modules > .gitignore; mkdir -p node_modules/p{1..600}/lib/deep");
    pit.write("node_modules/p600/lib/deep/index.js", "old");
    pit.program("npm", "echo $1 > node_modules/p600/lib/deep/index.js");
    let model = Model::calling([bash("npm update")]);
    let screen = pit.tui(&model, &["go"]);
    screen.wait_for("Not covered by undo: node_modules/");
    drop(screen);

    turn(&pit, &["npm update"]);
    assert_leaves(&pit.undo(&[]), &["Not undone: node_modules/"]);
    if cfg!(target_os = "linux") {
        turn(&pit, &["npm run first", "npm run second"]);
        assert_eq!(pit.transcript().iter().filter(|record| record["changes"]["gaps"].is_array()).count(), 2);
    }
}

#[test]
fn a_popped_stash_is_restored_with_the_files() {
    let pit = Pit::repository();
    pit.sh("echo older >> package.json; git stash -q; echo work >> package.json; git stash push -qm 'my work'");
    let stashes = pit.sh("git stash list --format='%H %gs'");
    assert_round_trip(&pit, &["git stash pop -q"]);
    assert_eq!(pit.sh("git stash list | wc -l").trim(), "1");
    pit.undo(&[]).assert_ok();
    assert_eq!((pit.sh("git stash list --format='%H %gs'"), pit.sh("git status --short")), (stashes, String::new()));
}

#[test]
fn dropped_references_are_restored_and_the_turn_before_stays() {
    let list = "git for-each-ref; git stash list --format='%H %gs'";
    for command in ["git stash drop -q; git branch -qD x", "git stash clear; git tag -d v1", "./clean.sh"] {
        let pit = Pit::repository();
        pit.executable("../project/clean.sh", "#!/bin/sh\ngit branch -qD topic/y\n");
        pit.sh("for n in 1 2 3; do echo $n >> package.json; git stash -q; done");
        pit.sh("git branch x; git branch topic/y; git tag -am release v1; git pack-refs --all");
        let references = pit.sh(list);
        turn(&pit, &["echo 1 > earlier"]);
        pit.results(&["-c", BYPASS[0], BYPASS[1]], [bash(command)]);
        let dropped = pit.sh(list);
        assert_has(&pit.undo(&[]).assert_ok().stdout, "restore at ");
        assert_eq!((pit.sh(list), pit.text("earlier")), (references, "1\n".into()), "{command}");
        pit.undo(&["--redo"]).assert_ok();
        assert_eq!(pit.sh(list), dropped);
    }
}

#[test]
fn a_reference_that_cannot_be_restored_is_listed_with_its_hash() {
    let pit = Pit::repository();
    pit.sh("git branch reused; git branch moved; git commit -q --allow-empty -m two");
    let hash = pit.sh("git rev-parse reused").trim().to_owned();
    turn(&pit, &["git branch -qD reused; git branch -f moved"]);
    pit.sh("git branch reused");
    let listed =
        [format!("git branch reused  leave alone: it was at {hash}"), format!("git branch moved moved from {hash}")];
    assert_leaves(&pit.undo(&["--force"]), &[&listed[0], &listed[1]]);
}

#[test]
fn undo_stops_at_a_damaged_record() {
    let pit = Pit::new();
    turn(&pit, &["echo 1 > earlier"]);
    pit.results(&["-c", BYPASS[0], BYPASS[1]], [bash("echo 2 > later")]);
    let path = pit.conversation().join("transcript.jsonl");
    let transcript = std::fs::read_to_string(&path).unwrap();
    let record = transcript.lines().rfind(|line| line.contains(r#""type":"result""#)).unwrap();
    std::fs::write(&path, transcript.replace(record, &record[..record.len() / 2])).unwrap();
    assert_leaves(&pit.undo(&[]), &["its record is damaged"]);
    assert_eq!(pit.sh("ls"), "earlier\nlater\n");
}

/// A stand-in with SQLite's header, a write-ahead log, and a program that checkpoints the log into it.
fn create_database(pit: &Pit, name: &str) {
    pit.write(name, [&b"SQLite format 3\0"[..], &vec![1; (2 << 20) - 16]].concat());
    pit.write(&format!("{name}-wal"), "old frames");
    pit.write(".gitignore", format!("{name}*\n"));
    pit.program("migrate", &format!("printf migrated | dd of={name} bs=1 seek=4096 conv=notrunc 2>&1; rm {name}-wal"));
}

#[test]
fn a_database_is_restored_together_with_its_log() {
    for name in ["dev.db", "state"] {
        let pit = Pit::repository();
        create_database(&pit, name);
        assert_round_trip(&pit, &["migrate"]);
        let migrated = pit.tree();
        assert_leaves(&pit.undo(&["--keep", name]), &[&format!("only together with {name}")]);
        assert_eq!(pit.tree(), migrated);
    }
}

#[test]
fn a_log_is_never_restored_without_its_database_nor_the_reverse() {
    let pit = Pit::repository();
    pit.config("[undo]\nmax_file_mib = 1\n");
    create_database(&pit, "dev.db");
    turn(&pit, &["migrate"]);
    assert_leaves(&pit.undo(&["--force"]), &["dev.db-wal  leave alone: it can be restored only together with dev.db"]);
    assert!(!pit.path("dev.db-wal").exists());

    let pit = Pit::repository();
    create_database(&pit, "dev.db");
    pit.sh("rm dev.db-wal");
    turn(&pit, &["migrate; true"]);
    pit.write("dev.db-wal", "frames of a server that has started since");
    let migrated = pit.tree();
    assert_leaves(&pit.undo(&["--force"]), &["only together with dev.db-wal"]);
    assert_eq!(pit.tree(), migrated);
}

#[test]
fn large_intermediate_versions_are_evicted_before_the_users_files() {
    for is_one_turn in [true, false] {
        let pit = Pit::new();
        pit.config("[undo]\nmax_store_mib = 8\n");
        pit.sh("echo 12345678 > notes.txt; seq 60000 > data");
        let before = pit.tree();
        let steps: Vec<_> = (0..25).map(|n| format!("echo {n} >> data")).collect();
        let steps: Vec<_> = steps.iter().map(String::as_str).collect();
        if is_one_turn {
            turn(&pit, &[&["rm notes.txt"], &steps[..]].concat());
            pit.undo(&[]).assert_ok();
            assert_eq!(pit.tree(), before);
            continue;
        }
        turn(&pit, &["rm notes.txt"]);
        let first = pit.conversation();
        steps.chunks(2).for_each(|commands| turn(&pit, commands));
        pit.undo(&[first.file_name().unwrap().to_str().unwrap()]).assert_ok();
        assert_eq!(pit.text("notes.txt"), "12345678\n");
    }
}

#[test]
#[ignore = "needs unshare and user namespaces"]
fn the_baseline_leaves_free_space_and_names_what_it_omits() {
    let pit = Pit::new();
    pit.sh("mkdir assets ../disk; echo small > assets/small; for n in {1..63}; do head -c 1000000 /dev/urandom > assets/$n; done");
    let before = pit.tree();
    let model = Model::calling([bash("rm -r assets")]);
    let script = r#"mount -t tmpfs -o size=42m none ../disk && export XDG_DATA_HOME=$HOME/disk && "$0" "$@" -p go &&
        df -k --output=avail ../disk | tail -1 > ../free; "$0" undo --yes"#;
    let mut command = pit.command("unshare", Some(&model));
    let run = Run::of(command.args(["-Urm", "bash", "-c", script, env!("CARGO_BIN_EXE_triptych")]).args(BYPASS), b"");
    assert_has(&run.stderr, "too little free disk space");
    assert_leaves(&run, &["Not undone: assets/"]);
    assert!(pit.text("../free").trim().parse::<u64>().unwrap() > 15 << 10);
    let restored = pit.tree();
    assert!(restored.len() > 10 && restored.iter().all(|(path, state)| before[path] == *state));
    assert_eq!(pit.text("assets/small"), "small\n");
    // Every file that was not announced has come back.
    let announced: usize = run.stderr.split(" and ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert_eq!(before.len() - restored.len(), announced + 5);
}

#[test]
fn the_owner_and_extended_attributes_of_a_deleted_file_are_restored() {
    let pit = Pit::new();
    let paths = [pit.write("d/theirs", "1"), pit.path("d"), pit.write("rewritten", "1")];
    // Only root can give a file away, and not every file system has attributes.
    let read_attributes = |path: &std::path::PathBuf| {
        let mut value = [0; 16];
        let length = rustix::fs::getxattr(path, "user.origin", &mut value[..]).ok();
        let metadata = path.metadata().unwrap();
        (metadata.uid(), metadata.gid(), length.map(|length| value[..length].to_vec()))
    };
    for path in &paths {
        let _ = std::os::unix::fs::chown(path, Some(1234), Some(4321));
        let _ = rustix::fs::setxattr(path, "user.origin", b"scanner", rustix::fs::XattrFlags::empty());
    }
    let before = paths.each_ref().map(read_attributes);
    assert_round_trip(&pit, &["rm -r d rewritten; echo 2 > rewritten"]);
    pit.undo(&[]).assert_ok();
    assert_eq!(paths.each_ref().map(read_attributes), before);
}

#[test]
fn a_run_that_is_not_kept_stores_no_file_content() {
    for mode in ["plan", "bypassPermissions"] {
        let pit = Pit::new();
        pit.write(".env", "TOKEN=only-in-this-file\n");
        let calls = [bash("sleep 0.3"), bash("rm .env"), write("a", "1")];
        pit.results(&["--permission-mode", mode, "--no-session-persistence"], calls);
        assert_eq!(pit.sh(&format!("grep -rl only-in-this-file '{}'; true", pit.data_dir().display())), "");
        assert_eq!(pit.path("a").exists(), mode != "plan");
    }
}

#[test]
fn a_change_that_is_only_in_the_log_is_undone_once_the_database_is_closed() {
    let pit = Pit::repository();
    create_database(&pit, "dev.db");
    pit.program("insert", "echo new frames >> dev.db-wal");
    turn(&pit, &["echo 1 > earlier"]);
    let before = pit.tree();
    pit.results(&["-c", BYPASS[0], BYPASS[1]], [bash("insert")]);
    let connection = std::fs::File::open(pit.path("dev.db")).unwrap();
    rustix::fs::fcntl_lock(&connection, rustix::fs::FlockOperation::LockShared).unwrap();
    assert_leaves(&pit.undo(&[]), &["a program has dev.db open"]);
    drop(connection);
    assert_has(&pit.undo(&[]).assert_ok().stdout, "1 file: dev.db-wal.");
    assert_eq!(pit.tree(), before);
}
