//! The terminal itself: ways out, pastes, sizes and control codes.

use rustix::process::Signal;

use crate::screen::{CTRL_O, TAB, UP};
use crate::support::{Model, Pit, Pty, Reply, assert_has, bash, edit, eventually, read, write};

fn busy() -> (Pit, Model, Pty) {
    let (pit, model) = (Pit::new(), Model::calling([bash("sleep 300 & echo $! > child; echo $$ > pid; sleep 300")]));
    let pty = pit.tui(&model, &["--allowedTools", "Bash", "go"]);
    pit.pid("pid");
    (pit, model, pty)
}

#[test]
fn t6_every_way_out_restores_the_terminal_and_ends_the_children() {
    let control_c = |pty: &Pty| {
        pty.send("\x03");
        pty.wait_for_end("Stopped.");
        pty.press("\x03", "again to quit");
        pty.send("\x03");
    };
    type Leave = fn(&Pty);
    let ways: [(Leave, u32); 5] = [
        (|pty| pty.submit("/quit"), 0),
        (|pty| pty.send("\x04"), 0),
        (control_c, 0),
        (|pty| pty.signal(Signal::TERM), 143),
        (|pty| pty.signal(Signal::HUP), 129),
    ];
    for (leave, code) in ways {
        let (pit, _model, mut pty) = busy();
        leave(&pty);
        assert_eq!(pty.exit_code(), code);
        pty.assert_restored();
        pit.assert_gone("pid");
        pit.assert_gone("child");
    }
}

/// The test starts its own executable on a terminal, where it panics with the screen taken.
#[test]
fn t6_a_panic_can_be_read() {
    if std::env::var_os("PANIC_ON_SCREEN").is_some() {
        let host = triptych::tui::Host {
            page: |_| Box::pin(async { Ok(()) }),
            edit: |text| Box::pin(async { Ok(text) }),
            paste_image: || Box::pin(async { Ok(Vec::new()) }),
            copy: drop,
        };
        let _screen = triptych::tui::Terminal::open(host, Default::default()).unwrap();
        let _ = std::thread::spawn(|| panic!("first in the background")).join();
        panic!("then on the screen");
    }
    let pit = Pit::new().with_env("PANIC_ON_SCREEN", "1");
    let mut command = pit.command(std::env::current_exe().unwrap(), None);
    let mut pty = Pty::spawn(command.args(["--exact", "terminal::t6_a_panic_can_be_read", "--nocapture"]), (100, 50));
    assert_eq!(pty.exit_code(), 101);
    pty.assert_restored();
    assert_has(&pty.screen().contents(), "first in the background");
    assert_has(&pty.screen().contents(), "then on the screen");
}

#[test]
fn t9_closing_the_terminal_ends_everything() {
    let (pit, model, mut pty) = busy();
    pty.hang_up();
    assert_ne!(pty.exit_code(), 101);
    pit.assert_gone("pid");
    pit.assert_gone("child");
    assert!(pit.transcript().iter().any(|record| record["ending"] == "interrupted"));

    // This shell leads the session and passes no SIGHUP on.
    let mut command = pit.command("bash", Some(&model));
    command.args(["-c", "trap '' HUP; \"$0\" <&0 & echo $! > idle; wait", env!("CARGO_BIN_EXE_triptych")]);
    let mut idle = Pty::spawn(&command, (80, 24));
    idle.wait_for("Tab pane");
    idle.hang_up();
    pit.assert_gone("idle");
}

#[test]
fn t2_a_paste_is_one_draft_whether_it_is_marked_or_not() {
    for (start, end) in [("\x1b[200~", "\x1b[201~"), ("", "")] {
        let (pit, model) = (Pit::new(), Model::new([]));
        let pty = pit.tui(&model, &[]);
        pty.press(&format!("{start}one\r\ttwo\rthree\r{end}"), "three");
        pty.press("!", "!");
        assert_eq!(model.count(), 0);
        pty.send("\r");
        assert_eq!(model.request(0).texts(), ["one\n\ttwo\nthree\n!"]);
    }
}

#[test]
fn t3_t4_no_size_breaks_it_or_loses_the_draft() {
    let wide = "가나다 👩‍💻 e\u{301} ".repeat(12);
    let (pit, model) = (
        Pit::new(),
        Model::new([Reply::calls([bash(&format!("echo '{wide}'")), edit("a", "x", &wide)]).saying(&wide)]),
    );
    pit.write("a", "x\n");
    let pty = pit.tui(&model, &["go"]);
    pty.answer("+1 −1", "draft");
    for size in (20..=40).map(|columns| (columns, 20)).chain([(10, 3), (2, 2), (300, 2), (3, 100), (160, 45)]) {
        pty.resize(size);
        assert!(eventually(|| !pty.text().is_empty()), "nothing was drawn at {size:?}");
    }
    pty.wait_for("› draft");
    pty.wait_for("+1 −1");
}

#[test]
fn t5_control_codes_never_reach_the_terminal() {
    let hostile = "A\x1b[3J\x1b]0;title\x07\x08\x08\rB\u{9b}5n\x1bcC";
    let calls = [read("a"), bash("cat a"), edit("a", "A", "Z"), bash(&format!("echo '{hostile}'"))];
    let (pit, model) = (Pit::new(), Model::new([Reply::calls(calls).saying(&format!("{hostile} &#27;[3J"))]));
    pit.write("a", hostile);
    let pty = pit.tui(&model, &["--allowedTools", "Edit,Bash", "go"]);
    pty.wait_for_end("FINISHED");
    pty.press(TAB, "4 of 4");
    for n in (1..4).rev() {
        pty.press(UP, &format!("{n} of 4"));
    }
    pty.send(CTRL_O);
    pty.wait_until_gone("Conversation");
    let own_titles = regex::Regex::new(r"\x1b\]2;(● )?project · triptych\x1b\\").unwrap();
    let raw = own_titles.replace_all(&pty.raw(), "").into_owned();
    assert!(!["\x1b[3J", "\x1b]", "\x07", "\x08", "\r", "\u{9b}", "\x1bc"].iter().any(|code| raw.contains(code)));
}

#[test]
fn without_a_key_the_screen_opens_and_says_so() {
    let pit = Pit::new().with_env("ANTHROPIC_API_KEY", "");
    Pty::spawn(&pit.bare(), (80, 24)).wait_for("set ANTHROPIC_API_KEY");
    assert!(!pit.data_dir().exists(), "looking stores nothing");
}

#[test]
fn t7_the_shell_has_a_normal_terminal_between_ctrl_z_and_fg() {
    let (pit, model) = (Pit::new().with_env("PS1", "shell$ "), Model::new([]));
    let pty = Pty::spawn(pit.command("bash", Some(&model)).args(["--norc", "--noediting", "-i"]), (80, 24));
    let shell_shows = |text: &str| assert!(eventually(|| pty.screen().contents().contains(text)), "{}", pty.raw());
    pty.press(&format!("'{}'\r", env!("CARGO_BIN_EXE_triptych")), "Tab pane");
    pty.press("half a", "› half a");
    pty.send("\x1a");
    shell_shows("Stopped");
    pty.assert_restored();
    pty.send("bg\recho $((6 * 7))x; jobs\r");
    shell_shows("42x");
    shell_shows("Running");
    pty.assert_restored();
    pty.send("fg\r");
    assert!(eventually(|| pty.screen().alternate_screen() && pty.screen().contents().contains("› half a")));
    pty.submit(" message");
    assert_eq!(model.request(0).texts(), ["half a message"]);
    pty.wait_for_end("FINISHED");
    pty.send("\x04");
    shell_shows("triptych --resume");
}

#[test]
fn the_title_and_the_bell_call_back_a_person_who_is_away() {
    for (notify, sign) in [("bell", "\x07"), ("desktop", "\x1b]9;triptych: Write is waiting for your answer")] {
        let (pit, model) = (Pit::new(), Model::calling([write("a", "x"), write("b", "x")]));
        pit.config(format!("[screen]\nnotify = '{notify}'"));
        let pty = pit.tui(&model, &["go"]);
        pty.answer("Create a", "");
        assert_has(&pty.raw(), "\x1b]2;? project · triptych\x1b\\");
        assert!(!pty.raw().contains('\x07'), "the terminal has the focus");
        pty.send("\x1b[Oy");
        assert!(eventually(|| pty.raw().contains(sign)));
    }
}

#[test]
fn the_way_to_resume_is_printed_on_exit_and_works() {
    let (pit, model) = (Pit::new(), Model::new([Reply::text("First answer.")]));
    let mut pty = pit.tui(&model, &["go"]);
    pty.wait_for_end("First answer.");
    pty.send("\x04");
    assert_eq!(pty.exit_code(), 0);
    let said = pty.screen().contents();
    let flags: Vec<_> = said.rsplit_once("triptych ").unwrap().1.split_whitespace().collect();
    pit.tui(&model, &flags).wait_for("First answer.");
}

#[test]
#[ignore = "needs tmux"]
fn it_works_inside_tmux() {
    let answer = "가나다 👩‍💻 is wide.\n\n```sh\nmake all\n```\n";
    let (pit, model) =
        (Pit::new().with_env("LANG", "C.UTF-8"), Model::new([Reply::calls([write("a", "x")]), Reply::text(answer)]));
    let socket = pit.home.join("tmux");
    let mut tmux = pit.command("tmux", Some(&model));
    tmux.arg("-S").arg(&socket).args(["-f", "/dev/null", "new-session", env!("CARGO_BIN_EXE_triptych")]);
    let mut pty = Pty::spawn(&tmux, (120, 30));
    let ask = |command: &str| pit.sh(&format!("tmux -S '{}' {command} 2>&1 || true", socket.display()));
    let shows =
        |text: &str| assert!(eventually(|| ask("capture-pane -p").contains(text)), "{}", ask("capture-pane -p"));
    shows("Tab pane");
    pty.paste("two\nlines");
    shows("lines");
    pty.send("\r");
    shows("Create a");
    assert!(eventually(|| ask("capture-pane -p").contains("┏ Permission")));
    pty.send(TAB);
    shows("┏ Tool log");
    pty.send(TAB);
    shows("┏ Conversation");
    pty.send(TAB);
    shows("┏ Permission");
    pty.send("y");
    shows("make all");
    assert_eq!(model.request(0).texts(), ["two\nlines"]);
    pty.submit("/copy");
    assert!(eventually(|| ask("show-buffer").trim_end() == answer.trim_end()), "{}", ask("show-buffer"));
    pty.send("\x04");
    assert_eq!(pty.exit_code(), 0);
}

#[test]
fn a_signal_ends_the_program_and_restores_the_terminal_while_the_agent_hangs_on_a_file() {
    let (pit, model) = (Pit::new(), Model::new([Reply::text("Nearly there")]));
    std::fs::create_dir_all(pit.data_dir()).unwrap();
    pit.sh(&format!("mkfifo '{}/triptych.log'", pit.data_dir().display()));
    let mut pty = pit.tui(&model, &["go"]);
    model.request(0);
    pty.press("still typing", "› still typing");
    pty.signal(Signal::TERM);
    assert_eq!(pty.exit_code(), 143);
    pty.assert_restored();
}

#[test]
fn a_slow_hook_at_the_end_is_not_taken_for_a_hang() {
    let (pit, model) = (Pit::new(), Model::new([]));
    pit.config("[[hooks.SessionEnd]]\ncommand = \"sleep 6; touch ended\"\ntimeout = 30\n");
    let mut pty = pit.tui(&model, &["go"]);
    pty.wait_for_end("FINISHED");
    pty.signal(Signal::TERM);
    assert_eq!(pty.exit_code(), 143);
    assert!(pit.path("ended").exists());
}
