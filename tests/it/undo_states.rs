//! What is reported as undone after a partial undo, and what the next one is about.

use crate::support::{Model, Pit, Pty, Reply, assert_has, bash, eventually, write};
use crate::undo::{BYPASS, assert_leaves, turn};
use crate::undo_screen::confirm;

const CONTINUE: [&str; 3] = ["-c", BYPASS[0], BYPASS[1]];

fn get_row(screen: &Pty, subject: &str) -> String {
    let text = screen.text();
    text.lines().find(|line| line.contains(subject) && line.contains("undone")).unwrap_or(&text).to_owned()
}

#[test]
fn a_deselected_file_stays_listed_and_undoable() {
    let pit = Pit::new();
    let model = Model::new([
        Reply::calls([write("earlier.txt", "1\n")]),
        Reply::text("First done."),
        Reply::calls([write("a.txt", "a\n"), write("b.txt", "b\n")]),
        Reply::text("Second done."),
        Reply::text("Third done."),
    ]);
    let screen = pit.tui(&model, &BYPASS);
    screen.submit("first");
    screen.wait_for_end("First done.");
    screen.submit("second");
    screen.wait_for_end("Second done.");
    screen.submit("/undo");
    screen.wait_for("2 of 2 ticked");
    screen.press(" ", "1 of 2 ticked");
    confirm(&screen);
    screen.wait_for("Undid the changes to 1 file: b.txt.");
    assert_has(&get_row(&screen, "a.txt"), "not undone");
    assert!(!get_row(&screen, "Write b.txt").contains("not undone"));

    screen.submit("/diff");
    screen.wait_for("a.txt  created");
    assert!(!screen.text().contains("b.txt  created"));
    screen.press("\x1b", "Tab pane");
    screen.submit("third");
    screen.wait_for_end("Third done.");
    let note = model.last().texts().into_iter().find(|text| text.contains("undid")).unwrap();
    assert!(note.contains("b.txt") && !note.contains("a.txt"), "{note}");

    screen.submit("/undo");
    screen.wait_for("Undo the changes after “second”");
    confirm(&screen);
    screen.wait_for("Undid the changes to 1 file: a.txt.");
    assert_eq!(pit.sh("ls"), "earlier.txt\n");
}

#[test]
fn keeping_the_rest_of_a_turn_lets_undo_go_further_back() {
    let pit = Pit::new();
    turn(&pit, &["echo 1 > earlier"]);
    pit.results(&CONTINUE, [bash("mkdir d; echo 1 | tee d/kept d/gone conflict")]);
    pit.write("conflict", "mine\n");
    assert_leaves(&pit.undo(&["--keep", "d/kept"]), &["1 file: d/gone."]);
    assert_leaves(&pit.undo(&["--keep", "d/kept"]), &["conflict  leave alone"]);
    assert_has(&pit.undo(&["--keep", "conflict"]).stdout, "1 file: d/kept.");
    assert_has(&pit.undo(&[]).stderr, "name the files with --keep");
    assert_eq!(pit.sh("ls"), "conflict\nearlier\n");
    pit.undo(&["--keep", "conflict"]);
    assert_has(&pit.undo(&[]).assert_ok().stdout, "1 file: earlier.");
    assert_eq!(pit.sh("ls; cat conflict"), "conflict\nmine\n");
}

#[test]
fn a_row_says_how_much_of_its_call_is_undone() {
    let pit = Pit::repository();
    pit.sh("echo data > .gitignore; mkdir data; touch data/a.csv data/b.csv");
    pit.program("purge", "rm data/$1.csv");
    let model = Model::new([Reply::calls([bash("purge a"), bash("purge b; touch c"), bash("touch d")])]);
    let screen = pit.tui(&model, &[BYPASS[0], BYPASS[1], "go"]);
    screen.wait_for_end("FINISHED");
    screen.submit("/undo");
    confirm(&screen);
    screen.wait_for("Not undone: data/");
    assert_has(&get_row(&screen, "purge a"), "not undone");
    assert_has(&get_row(&screen, "purge b"), "partly undone");
    assert!(!get_row(&screen, "touch d").contains("y undone"));
    screen.submit("/redo");
    confirm(&screen);
    screen.wait_for("Redid the changes");
    screen.wait_until_gone("partly undone");
}

#[test]
fn a_selects_the_files_with_no_known_writer() {
    let pit = Pit::new();
    pit.sh("mkfifo ../gate");
    let model = Model::calling([bash("echo 1 > own; cat ../gate")]);
    let screen = pit.tui(&model, &[BYPASS[0], BYPASS[1], "go"]);
    pit.sh("{ echo mine > mine; } > ../gate");
    screen.wait_for_end("FINISHED");
    screen.wait_for("1 file, 1 unattributed");
    screen.submit("/undo");
    screen.wait_for("[ ] mine  leave alone: it changed during the tool call, with no known writer");
    screen.press("a", "2 of 2 ticked");
    confirm(&screen);
    screen.wait_for("Undid the changes to 2 files");
}

#[test]
fn a_steering_message_belongs_to_its_turn() {
    let pit = Pit::new();
    pit.sh("mkfifo ../gate");
    let model = Model::new([
        Reply::calls([bash("touch first{1..5}; cat ../gate")]),
        Reply::calls([bash("touch second{1..6}")]),
    ]);
    let screen = pit.tui(&model, &[BYPASS[0], BYPASS[1], "rename them"]);
    assert!(eventually(|| pit.path("first5").exists()));
    screen.submit("and keep it short");
    screen.wait_for("and keep it short");
    pit.sh(": > ../gate");
    screen.wait_for_end("FINISHED");
    assert_has(&model.request(1).texts().concat(), "and keep it short");
    screen.submit("/diff");
    screen.wait_for("Changes after “rename them”");
    screen.wait_for("11 files");
    screen.press("\x1b", "Tab pane");
    screen.submit("/undo");
    confirm(&screen);
    screen.wait_for("Undid the changes to 11 files");
}

#[test]
fn undo_takes_the_most_recent_change_of_any_conversation() {
    let pit = Pit::new();
    turn(&pit, &["echo 1 > older"]);
    let older = pit.conversation();
    turn(&pit, &["echo 2 > newer"]);
    let model = Model::new([]);
    pit.ask(&model, &["--resume", older.file_name().unwrap().to_str().unwrap()], "only a question");
    for _ in 0..51 {
        pit.ask(&model, &[], "another question");
    }
    assert_has(&pit.undo(&[]).assert_ok().stdout, "1 file: newer.");
    assert_has(&pit.undo(&[]).assert_ok().stdout, "1 file: older.");
    assert_has(&pit.undo(&["--redo"]).assert_ok().stdout, "1 file: older.");
}
