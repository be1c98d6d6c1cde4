//! The history browser and the pager.

use serde_json::json;

use crate::sessions::ALLOW;
use crate::support::{Model, Pit, Pty, Reply, assert_has, bash, eventually};

fn after(pit: &Pit, model: &Model, size: (u16, u16)) -> Pty {
    let pty = pit.tui_sized(model, &[ALLOW[0], ALLOW[1], "go"], size);
    pty.wait_for_end("FINISHED");
    pty.press("\t", "/ history");
    pty
}

#[test]
fn the_browser_searches_as_you_type_and_widens_to_other_conversations() {
    let pit = Pit::new();
    pit.ask(&Model::new([Reply::calls([bash("seq -f 'old line %g' 50000")]).saying("Back then.")]), &ALLOW, "earlier");
    let model = Model::calling([
        bash("echo before; echo new line 25000; echo after"),
        bash("echo line; exit 1"),
        bash("sudo true"),
    ]);
    let pty = after(&pit, &model, (100, 30));
    pty.press("/", "3 calls");
    pty.press("\x06", "1 call ");
    pty.wait_for("▸ ✗ Bash  echo line; exit 1");
    pty.press("\x06", "▸ ⊘ Bash  sudo true");
    pty.press("\x06", "3 calls");
    pty.paste("tool:bash Line 25000");
    pty.wait_for("No call here matches");
    pty.send("\x15");
    pty.paste("tool:bash line 25000");
    pty.wait_for("2: new line 25000");
    pty.press("\t", "25000: old line 25000");
    pty.wait_for("2 calls");
    let origin = regex::Regex::new("just now  [0-9a-f]{8}").unwrap();
    insta::assert_snapshot!("history_100x30", origin.replace_all(&pty.text(), "just now  ········"));

    pty.send("\x1b[B");
    pty.press("\r", "old line 25005");
    pty.press("g", "allowed · Bash · --allowedTools");
    pty.press("o", "Back then.");
    pty.wait_for("▸ ✓ Bash seq");
    pty.press("r", "┏ Conversation ━");
    pty.wait_for("› earlier");
}

#[test]
fn the_pager_searches_a_large_output_both_ways() {
    let command = "seq 900000 | sed -e '7s/$/ \\x1b[31mmark\\x1b[0m A/; 450000s/$/ MARK B/' -e \"899990s/$/ $(seq -s - 200) mark C/\"";
    let (pit, model) = (Pit::new(), Model::calling([bash("sh run.sh")]));
    pit.write("run.sh", command);
    let pty = after(&pit, &model, (80, 24));
    pty.press("\r", "start · 6.2 MB");
    pty.wait_for("7 mark A");
    let screen = pty.screen();
    assert!((0..24).any(|row| screen.cell(row, 3).unwrap().fgcolor() == vt100::Color::Idx(1)));
    pty.press("/", "\n /");
    pty.submit("mark");
    pty.wait_for("n next");
    pty.press("n", "450000 MARK B");
    pty.press("n", "mark C");
    pty.press("n", "The search went round.");
    pty.press("N", "mark C");
    pty.press("w", "not wrapped");
    pty.wait_for("899990 1-2-3");
    assert!(!pty.text().contains("mark C"));
    pty.press("n", "mark C");
    pty.press("/", "\n /");
    pty.submit("^12345[67]$");
    pty.wait_for("123457");
    pty.press("/", "\n /");
    pty.submit("(nowhere");
    pty.wait_for("No match.");
    pty.press("q", "Tool log");
}

#[test]
fn the_pager_follows_a_running_call_and_never_hides_a_question() {
    let script = "echo begun; until [ -e one ]; do sleep 0.02; done; seq 20000; until [ -e two ]; do sleep 0.02; done; echo last";
    let (pit, model) = (Pit::new(), Model::calling([bash("sh run.sh"), bash("deploy")]));
    pit.write("run.sh", script);
    let pty = pit.tui_sized(&model, &["--allowedTools", "Bash(sh *)", "go"], (80, 24));
    pty.wait_for("● Bash");
    pty.press("\t", "Enter open");
    pty.press("\r", "following");
    pit.write("one", "");
    pty.wait_for("\n 20000\n");
    pty.press("g", " begun\n 1\n");
    pit.write("two", "");
    pty.wait_for("Tab to answer");
    assert_has(&pty.text(), " begun\n 1\n");
    pty.press("G", "\n last\n");
    pty.press("\t", "y once");
}

#[test]
fn a_call_can_be_copied_attached_found_in_the_conversation_and_piped_to_a_pager() {
    let pager = "tee piped; read -r key < /dev/tty; echo \"$key\" > key; kill -INT 0";
    let pit = Pit::new().with_env("PAGER", pager);
    let filler = Reply::text(&format!("{}FINISHED", "Filler.\n\n".repeat(80)));
    let model = Model::new([
        Reply::calls([bash("printf 'gre\\145n \\033[32mlight\\033[0m\\033]0;title\\007\\n'")]),
        filler,
        Reply::text("Got it."),
    ]);
    let pty = after(&pit, &model, (120, 30));
    pty.press("c", "clipboard");
    pty.wait_for_copy("green light\n");

    pty.send("p");
    assert!(eventually(|| !pty.screen().alternate_screen() && pty.screen().contents().contains("green light")));
    pty.send("typed\n");
    assert!(eventually(|| pty.screen().alternate_screen() && pty.screen().contents().contains("Tool log")));
    assert_eq!((&*pit.text("piped"), &*pit.text("key")), ("green \x1b[32mlight\x1b[0m\n", "typed\n"));

    pty.press("o", "▸ ✓ Bash printf");
    pty.wait_for("› go");
    pty.press("\t", "/ history");
    pty.press("a", "Backspace detach");
    pty.send("\x7f");
    pty.wait_until_gone("attached:");
    pty.press("\t", "/ history");
    pty.press("a", "attached: Bash printf");
    pty.submit("why?");
    pty.wait_for_end("Got it.");
    let texts = model.last().texts();
    assert!(
        texts[texts.len() - 2] == "why?"
            && texts[texts.len() - 1].contains("green light")
            && !pty.text().contains("attached: ")
    );
}

#[test]
fn no_size_and_no_key_breaks_these_screens() {
    let pit = Pit::new().with_env("PAGER", "true");
    let calls = [bash("seq -f '가나 👩‍💻 %g' 9000"), crate::support::write("a", "b\n"), ("Nope", json!({}))];
    pit.allowed(calls.clone());
    let (model, mut random) = (Model::calling(calls), fastrand::Rng::with_seed(7));
    let pty = after(&pit, &model, (100, 30));
    let keys = [
        "\r", "/", "n", "N", "w", "G", "g", "o", "c", "\t", "\x06", "\x12", "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[6~",
        "가", "1", "(", "\x7f",
    ];
    for command in ["/history", "/resume", "/context", "/history 가"].repeat(6) {
        pty.resize((100, 30));
        pty.send("\x1b[27u\x1b[27u\x1b[27u\x1b[27u\x1b[27u\x05\x15");
        pty.submit(command);
        for _ in 0..25 {
            let drawn = pty.raw().len();
            pty.send(&format!("{}\x0c", keys[random.usize(..keys.len())]));
            if random.u8(..5) == 0 {
                pty.resize((random.u16(2..120), random.u16(2..30)));
            }
            assert!(eventually(|| pty.raw().len() > drawn), "{}", pty.raw());
        }
    }
    assert!(!pty.raw().contains("panicked"));
}
