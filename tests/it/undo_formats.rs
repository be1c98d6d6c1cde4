//! What earlier versions have stored still undoes and redoes.

use std::ffi::OsString;
use std::time::SystemTime;

use crate::support::{Model, Pit, Reply, assert_has, bash};
use crate::undo::{BYPASS, assert_leaves, assert_round_trip};

/// Replaces the conversation with the fixture `name`. `setup` creates the files as they were when it was stored.
fn load_fixture(name: &str, setup: &str) -> Pit {
    let pit = Pit::new();
    pit.results(&BYPASS, [bash("mkdir -p .")]);
    let fixture = format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
    pit.sh(&format!("cp -r '{fixture}'/. '{}'; {setup}; chmod 644 *", pit.conversation().display()));
    pit
}

#[test]
fn a_partial_undo_and_a_crashed_command_of_version_1_are_continued() {
    let pit = load_fixture("undo-v1-crashed", "echo old > a; echo mine > b; echo new > c");
    let slot = pit.data_dir().join("baselines").read_dir().unwrap().next().unwrap().unwrap().path().join("0");
    pit.sh(&format!("mv '{}'/baseline/* '{}'", pit.conversation().display(), slot.display()));
    // The marker holds absolute paths, so it cannot be part of the fixture.
    let paths: [OsString; 2] = [pit.conversation().into(), pit.project.clone().into()];
    let index_bytes = slot.join("index").metadata().unwrap().len();
    let running = Some((&paths[0], &paths[1], "toolu_00000005", SystemTime::UNIX_EPOCH, index_bytes));
    std::fs::write(slot.join("running"), postcard::to_extend(&running, b"triptych undo 1\n".to_vec()).unwrap())
        .unwrap();

    assert_has(&pit.undo(&[]).assert_ok().stdout, "2 files: c, d.");
    assert_leaves(&pit.undo(&[]), &["b  leave alone: conflict"]);
    assert_eq!(pit.sh("cat a b c d"), "old\nmine\nold\nold\n");
    pit.undo(&["--redo"]).assert_ok();
    pit.undo(&["--redo"]).assert_ok();
    assert_eq!(pit.sh("cat *"), "new\nmine\nnew\n");
    assert_round_trip(&pit, &["rm a b"]);
}

#[test]
fn a_partial_undo_of_version_2_is_continued() {
    let pit = load_fixture("undo-v2", "echo old > a; echo new > b");
    for line in std::fs::read_to_string(pit.conversation().join("transcript.jsonl")).unwrap().lines() {
        let record: triptych::protocol::Record = serde_json::from_str(line).unwrap();
        assert_eq!(serde_json::to_value(record).unwrap(), serde_json::from_str::<serde_json::Value>(line).unwrap());
    }
    pit.ask(&Model::new([Reply::text("Fine.")]), &["-c"], "on");
    assert_has(&pit.undo(&[]).assert_ok().stdout, "1 file: b.");
    pit.undo(&["--redo"]).assert_ok();
    pit.undo(&["--redo"]).assert_ok();
    assert_eq!(pit.sh("cat a b"), "new\nnew\n");
}
