//! Diffs, themes and the person's own keys.

use vt100::Color;

use crate::api::ESC;
use crate::screen::{CTRL_O, DOWN, TAB, UP, snapshot};
use crate::support::{Model, Pit, Pty, Reply, assert_has, bash, edit, eventually};

fn asking_about_an_edit(pit: &Pit) -> (Model, Pty) {
    pit.write("a.rs", "fn main() {\n    let total = count(\"x\") + before;\n}\n");
    let model = Model::new([Reply::calls([edit("a.rs", "before", "after")]).saying("With `code`.").thinking("Hm.")]);
    let pty = pit.tui(&model, &["go"]);
    pty.answer("+1 −1", "");
    (model, pty)
}

fn colours(pty: &Pty) -> Vec<(Color, Color)> {
    let screen = pty.screen();
    let cells = (0..45).flat_map(|row| (0..160).map(move |column| (row, column)));
    cells.map(|(row, column)| screen.cell(row, column).unwrap()).map(|cell| (cell.fgcolor(), cell.bgcolor())).collect()
}

#[test]
fn a_diff_has_syntax_colours_and_marked_words_and_goes_side_by_side() {
    let pit = Pit::new();
    let (_model, pty) = asking_about_an_edit(&pit);
    assert!(pty.cell("before;").inverse() && pty.cell("after;").inverse() && !pty.cell("count").inverse());
    let (column, added) = (pty.place("let total").0, pty.place("after;").1);
    assert_eq!(pty.screen().cell(added, column).unwrap().fgcolor(), Color::Idx(5));
    assert_ne!(pty.place("before;").1, pty.place("after;").1);
    pty.send(CTRL_O);
    pty.wait_until_gone("Conversation");
    assert_eq!(pty.place("before;").1, pty.place("after;").1);
    snapshot("side_by_side", &pty);
}

#[test]
fn t8_the_default_theme_guesses_no_background_and_asks_nothing() {
    let pit = Pit::new();
    let (_model, pty) = asking_about_an_edit(&pit);
    let is_readable =
        |colours: &(Color, Color)| matches!(colours, (Color::Default | Color::Idx(1..=6 | 9..=14), Color::Default));
    assert!(colours(&pty).iter().all(is_readable));
    assert!(!pty.raw().contains("\x1b]11;") && !pty.raw().contains("\x1b[6n"));
}

#[test]
fn no_color_leaves_marks_and_a_chosen_theme_wins_over_it() {
    let pit = Pit::new().with_env("NO_COLOR", "1");
    let (_model, pty) = asking_about_an_edit(&pit);
    assert!(colours(&pty).iter().all(|colours| *colours == (Color::Default, Color::Default)));
    assert!(pty.cell("after;").inverse());
    pit.config("[screen]\ntheme = 'Color-Blind'");
    let (_model, pty) = asking_about_an_edit(&pit);
    assert!(!colours(&pty).iter().any(|(text, _)| matches!(text, Color::Idx(1 | 2 | 9 | 10))));
    assert_eq!(pty.cell("after;").fgcolor(), Color::Idx(33));
}

#[test]
fn a_theme_is_previewed_and_kept_beside_the_other_settings() {
    let (pit, model) = (Pit::new(), Model::new([]));
    let file = pit.config("# Mine.\neffort = 'low'\n");
    let pty = pit.tui(&model, &[]);
    pty.submit("/theme");
    pty.wait_for("▸ terminal");
    pty.press(DOWN, "▸ dark");
    assert_eq!(pty.cell("Conversation").bgcolor(), Color::Idx(234));
    pty.press(DOWN, "▸ light");
    pty.send("\r");
    assert!(eventually(|| std::fs::read_to_string(&file).unwrap().contains("light")));
    assert_has(&std::fs::read_to_string(&file).unwrap(), "# Mine.\neffort = 'low'\n");
    let pty = pit.tui(&model, &[]);
    assert!(colours(&pty).iter().all(|(text, ground)| *text != Color::Default && *ground == Color::Idx(231)));
}

#[test]
fn rebound_keys_work_and_show_in_the_hints() {
    let (pit, model) = (Pit::new(), Model::calling([bash("touch made")]));
    pit.config(
        "[screen]\nmouse = false\n[keys.everywhere]\n'ctrl+o' = 'f9'\n'/cost' = ['Alt+c']\n[keys.Question]\ny = 'a'\n",
    );
    let pty = pit.tui(&model, &["go"]);
    assert_eq!(pty.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
    pty.wait_until_armed("a once");
    pty.send("a");
    pty.wait_for_end("FINISHED");
    pty.wait_for("F9 zoom");
    pty.send("\x1b[20~");
    pty.wait_until_gone("Tool log");
    pty.press("\x1bc", "Cost");
}

#[test]
fn a_bad_binding_names_its_line_and_its_fault() {
    for (keys, fault) in [
        ("[keys.nowhere]\nTab = 'F5'", "use one of everywhere"),
        ("[keys.log]\nF7 = 'x'", "no action there has `F7`"),
        ("[keys.log]\nu = 'Hyper+x'", "`Hyper+x` is not a key"),
        ("[keys.log]\nu = 'd'", "already has the action"),
        ("[keys.composer]\n'Ctrl+G' = 'e'", "could no longer be typed"),
    ] {
        let (pit, model) = (Pit::new(), Model::new([]));
        pit.config(keys);
        let mut pty = Pty::spawn(&pit.triptych(&model, &[]), (400, 24));
        assert_eq!(pty.exit_code(), 1);
        ["config.toml:2", fault].iter().for_each(|said| assert_has(&pty.screen().contents(), said));
    }
}

#[test]
fn the_dialogs_at_two_sizes() {
    for size in [(160, 45), (80, 24)] {
        let pit = Pit::new();
        pit.write("notes.md", "one\ntwo\n");
        let model =
            Model::new([Reply::calls([bash("sed -i s/two/three/ notes.md; cat notes.md")]), Reply::text("Changed.")]);
        let pty = pit.tui_sized(&model, &["--allowedTools", "Bash,Edit"], size);
        let shoot = |screen| snapshot(&format!("{screen}_{}x{}", size.0, size.1), &pty);
        let leave = |title: &str| {
            pty.send(ESC);
            pty.wait_until_gone(title);
        };
        pty.submit("Change the notes");
        pty.wait_for_end("Changed.");
        pty.press("\x10", "Actions");
        shoot("palette");
        leave("Actions");
        pty.submit("/diff");
        // The list comes first, and the chosen file's diff after it.
        pty.wait_for("turn/all");
        pty.wait_for("three");
        shoot("diff");
        leave("turn/all");
        pty.submit("/undo");
        pty.wait_until_armed("Enter do it");
        pty.wait_for("+ two");
        shoot("undo");
        leave("do it");
        pty.press("see @no", "▸ notes.md");
        shoot("completion");
        pty.press(TAB, "@notes.md");
        pty.press("\x1b[1;3A", "c copy");
        pty.press(UP, "▌  ✓ Bash");
        shoot("reading");
    }
}
