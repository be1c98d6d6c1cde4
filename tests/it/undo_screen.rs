//! Diffs, undo and rewinding on the screen.

use crate::subagents::{agent, scripts};
use crate::support::{Model, Pit, Pty, Reply, assert_has, bash, eventually};
use crate::undo::BYPASS;

fn two_turns(pit: &Pit, size: (u16, u16)) -> (Model, Pty) {
    pit.sh("printf 'one\\ntwo\\n' > a.txt; mkdir old; echo gone > old/b.txt");
    let model = Model::new([
        Reply::calls([bash("echo first > first.txt")]).thinking("Hm."),
        Reply::text("First done."),
        Reply::calls([bash("sed -i.old s/two/2/ a.txt; rm -r old a.txt.old"), bash("echo c > c.txt")]),
        Reply::text("Second done."),
        Reply::text("Third done."),
    ]);
    let screen = pit.tui_sized(&model, &BYPASS, size);
    screen.submit("first request");
    screen.wait_for_end("First done.");
    screen.submit("second request");
    screen.wait_for_end("Second done.");
    (model, screen)
}

/// A preview does not listen to Enter at first.
pub fn confirm(screen: &Pty) {
    screen.wait_until_armed("Enter do it");
    screen.press("\r", "Tab pane");
}

#[test]
fn a_commands_row_shows_its_files_and_diff_and_u_undoes_it_alone() {
    let pit = Pit::new();
    let (model, screen) = two_turns(&pit, (160, 45));
    screen.wait_for("2 files +1 −2");
    screen.press("\t", "u undo");
    screen.press("k", "old/b.txt  deleted");
    screen.wait_for("2 + 2");
    screen.press("u", "Undo this call");
    screen.press("\x1b[B", "1 + gone");
    screen.press(" ", "1 of 2 ticked");
    confirm(&screen);
    screen.wait_for("Undid the changes to 1 file: a.txt. Left alone: old/b.txt.");
    screen.wait_for("↶ Bash");
    assert_eq!(pit.sh("cat a.txt; ls"), "one\ntwo\na.txt\nc.txt\nfirst.txt\n");
    screen.press("\x1b", "? help");
    screen.wait_until_gone("Enter open");
    screen.submit("third");
    screen.wait_for_end("Third done.");
    assert_has(&model.last().texts().concat(), "The person undid your calls");
}

#[test]
fn diff_undo_and_redo_go_by_the_turn() {
    let pit = Pit::new();
    let (_model, screen) = two_turns(&pit, (80, 24));
    screen.submit("/diff");
    screen.wait_for("2 + 2");
    assert!(!screen.text().contains("first.txt"));
    screen.press("\t", "first.txt");
    screen.press("\x1b", "Tab pane");

    pit.write("c.txt", "mine\n");
    let done = pit.tree();
    screen.submit("/undo");
    screen.wait_for("1 - mine");
    screen.wait_until_armed("Enter do it");
    insta::assert_snapshot!("preview_80x24", screen.text());
    assert_eq!(pit.tree(), done);
    screen.press(" ", "remove by force");
    confirm(&screen);
    screen.wait_for("Undid the changes to 3 files");
    assert_eq!(pit.sh("ls . old"), ".:\na.txt\nfirst.txt\nold\n\nold:\nb.txt\n");
    screen.submit("/redo");
    confirm(&screen);
    screen.wait_for("Redid the changes to 3 files");
    assert_eq!(pit.tree(), done);
    screen.submit("/redo");
    screen.wait_for("There is nothing to redo.");
}

fn rewind(screen: &Pty, what: &str) {
    screen.press("\x1b", "Press Esc again");
    screen.press("\x1b", "Rewind to before which message?");
    screen.press("\r", "Rewind what?");
    screen.press(what, &format!("› {what}"));
    screen.press("\r", "to before “second request”");
    confirm(screen);
}

#[test]
fn a_rewind_takes_back_files_and_conversation_and_can_itself_be_taken_back() {
    let pit = Pit::new();
    let (model, mut screen) = two_turns(&pit, (160, 45));
    let done = pit.tree();
    rewind(&screen, "Files and");
    screen.wait_for("Rewound the conversation.");
    screen.wait_for("\n › second request");
    assert!(!screen.text().contains("Second done."));
    assert_eq!(pit.sh("ls"), "a.txt\nfirst.txt\nold\n");
    screen.press("\x15", "? help");
    screen.submit("/redo");
    confirm(&screen);
    screen.wait_for("Second done.");
    assert_eq!(pit.tree(), done);

    rewind(&screen, "Conversation only");
    screen.wait_for("\n › second request");
    screen.submit(", but better");
    screen.wait_for_end("Third done.");
    assert_eq!(pit.tree(), done);
    let sent = model.last().texts().concat();
    assert_has(&sent, "These files have changed since: a.txt, old/b.txt, c.txt.");
    assert!(sent.ends_with("second request, but better") && !sent.contains("Second done."), "{sent}");
    assert_eq!(model.last().blocks("thinking").len(), 1);

    screen.send("\x04");
    assert_eq!(screen.exit_code(), 0);
    let resumed = Model::new([Reply::text("Again.")]);
    pit.ask(&resumed, &["-c"], "on");
    assert!(resumed.last().texts().starts_with(&model.last().texts()));
    assert_has(&pit.run(&["history", "--tool", "Bash", "."]).stdout, "c.txt");
}

#[test]
fn a_rewind_of_the_files_keeps_the_conversation() {
    let pit = Pit::new();
    let (_model, screen) = two_turns(&pit, (160, 45));
    rewind(&screen, "Files only");
    screen.wait_for("Undid the changes to 3 files");
    assert_has(&screen.text(), "Second done.");
    assert!(eventually(|| pit.sh("ls") == "a.txt\nfirst.txt\nold\n"));
}

#[test]
fn the_question_says_what_undo_would_not_cover() {
    let pit = Pit::repository();
    pit.sh("echo cache > .gitignore; mkdir -p pkg/cache; git init -q pkg/inner");
    let commands = ["rm -r pkg", "echo x > ../far", "git push", "git clean -fdx", "touch plain"];
    let model = Model::calling(commands.map(bash));
    let screen = pit.tui(&model, &[]);
    screen.submit("go");
    let warnings = [
        "pkg/cache/ (an ignored folder)",
        "(outside the workspace)",
        "what `git push` does beyond",
        "pkg/cache/ (an ignored folder)",
    ];
    for (command, warning) in commands.iter().zip(warnings) {
        screen.wait_for(&format!("┃ $ {command}"));
        screen.wait_for(warning);
        screen.answer(&format!("┃ $ {command}"), "f");
        screen.wait_for("Why not?");
        screen.submit("no");
    }
    screen.wait_for("┃ $ touch plain");
    assert!(!screen.text().contains("Not covered"));
}

#[test]
fn the_question_waits_for_those_facts_while_the_workspace_is_busy() {
    let pit = Pit::repository();
    pit.sh("echo cache > .gitignore; mkdir -p pkg/cache");
    pit.write("wait.sh", "touch ../began; until [ -e ../go ]; do sleep 0.01; done");
    let model = scripts([
        ("go", vec![Reply::calls([agent("", "one"), agent("", "two")])]),
        ("one", vec![Reply::calls([bash("bash wait.sh")])]),
        ("two", vec![Reply::calls([bash("rm -r pkg")]).hold_after(1)]),
    ]);
    let screen = pit.tui(&model, &["--allowedTools", "Bash(bash wait.sh)", "go"]);
    assert!(eventually(|| pit.path("../began").exists()));
    model.release();
    screen.wait_for("Finding out what undo would cover");
    pit.write("../go", "");
    screen.wait_for("pkg/cache/ (an ignored folder)");
}
