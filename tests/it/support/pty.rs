//! Runs a program on a pseudo-terminal and reads its screen as a person would.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use rustix::process::{Pid, Signal};

use super::eventually;

struct Seen {
    parser: vt100::Parser,
    raw: Vec<u8>,
    /// The screen's text when the last frame ended.
    frame: String,
}

pub struct Pty {
    master: Option<(Box<dyn MasterPty + Send>, std::fs::File)>,
    child: Box<dyn Child + Send + Sync>,
    seen: Arc<Mutex<Seen>>,
    reader: Option<(JoinHandle<()>, Arc<AtomicBool>)>,
}

fn size((cols, rows): (u16, u16)) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

impl Pty {
    pub fn spawn(command: &Command, (columns, rows): (u16, u16)) -> Self {
        let pair = portable_pty::native_pty_system().openpty(size((columns, rows))).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env_clear();
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap()));
        let child = pair.slave.spawn_command(builder).unwrap();

        // The library's own writer types an end of file when it is dropped, which a closed window does not.
        #[expect(unsafe_code, reason = "the library gives only a raw descriptor")]
        // SAFETY: `pair.master` keeps the descriptor open for as long as it is borrowed.
        let master = unsafe { std::os::fd::BorrowedFd::borrow_raw(pair.master.as_raw_fd().unwrap()) };
        let file = std::fs::File::from(master.try_clone_to_owned().unwrap());
        let seen = Arc::new(Mutex::new(Seen {
            parser: vt100::Parser::new(rows, columns, 0),
            raw: Vec::new(),
            frame: String::new(),
        }));
        let stop = Arc::new(AtomicBool::new(false));
        let (source, shared, stopped) = (file.try_clone().unwrap(), seen.clone(), stop.clone());
        let reader = std::thread::spawn(move || watch(source, &shared, &stopped));
        Self { master: Some((pair.master, file)), child, seen, reader: Some((reader, stop)) }
    }

    pub fn send(&self, keys: &str) {
        (&self.master.as_ref().unwrap().1).write_all(keys.as_bytes()).unwrap();
    }

    pub fn paste(&self, text: &str) {
        self.send(&format!("\x1b[200~{text}\x1b[201~"));
    }

    pub fn submit(&self, prompt: &str) {
        self.paste(prompt);
        self.send("\r");
    }

    /// Sends a key and waits for what it should bring up.
    #[track_caller]
    pub fn press(&self, key: &str, expected: &str) {
        self.send(key);
        self.wait_for(expected);
    }

    /// Waits until a question that shows `about` listens to the keyboard, and presses the key.
    #[track_caller]
    pub fn answer(&self, about: &str, key: &str) {
        self.wait_for(about);
        self.wait_until_armed("y once");
        self.send(key);
    }

    /// A key's hint is bold while the key listens.
    #[track_caller]
    pub fn wait_until_armed(&self, hint: &str) {
        let listens = || {
            let seen = self.seen.lock().unwrap();
            let place = seen
                .frame
                .lines()
                .enumerate()
                .find_map(|(row, line)| Some((row, line[..line.find(hint)?].chars().count())));
            place.is_some_and(|(row, column)| seen.parser.screen().cell(row as u16, column as u16).unwrap().bold())
        };
        assert!(eventually(listens), "the question never armed:\n{}", self.text());
    }

    pub fn text(&self) -> String {
        self.seen.lock().unwrap().frame.clone()
    }

    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap().raw).into_owned()
    }

    /// The column and row at which the text starts. All that is left of it must be one cell wide.
    #[track_caller]
    pub fn place(&self, text: &str) -> (u16, u16) {
        self.wait_for(text);
        let column = |line: &str| Some(line[..line.find(text)?].chars().count() as u16);
        self.text().lines().zip(0..).find_map(|(line, row)| Some((column(line)?, row))).unwrap()
    }

    #[track_caller]
    pub fn cell(&self, text: &str) -> vt100::Cell {
        let (column, row) = self.place(text);
        self.screen().cell(row, column).unwrap().clone()
    }

    /// `button` is xterm's number, and `end` is `M` for a press or `m` for a release.
    pub fn mouse(&self, button: u8, (column, row): (u16, u16), end: char) {
        self.send(&format!("\x1b[<{button};{};{}{end}", column + 1, row + 1));
    }

    pub fn click(&self, place: (u16, u16)) {
        "Mm".chars().for_each(|end| self.mouse(0, place, end));
    }

    /// Waits until the last text that was sent to the clipboard is this one.
    #[track_caller]
    pub fn wait_for_copy(&self, text: &str) {
        let copied = || {
            let raw = self.raw();
            let encoded = raw.rsplit_once("\x1b]52;c;")?.1.split_once('\x1b')?.0;
            String::from_utf8(base64::Engine::decode(&base64::prelude::BASE64_STANDARD, encoded).ok()?).ok()
        };
        assert!(eventually(|| copied().as_deref() == Some(text)), "the clipboard holds {:?}", copied());
    }

    pub fn screen(&self) -> vt100::Screen {
        self.seen.lock().unwrap().parser.screen().clone()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        assert!(eventually(|| self.text().contains(text)), "{text:?} never showed:\n{}", self.screen().contents());
    }

    #[track_caller]
    pub fn wait_until_gone(&self, text: &str) {
        assert!(eventually(|| !self.text().contains(text)), "{text:?} never went:\n{}", self.text());
    }

    /// Waits for `text`, and then for the end of the turn.
    #[track_caller]
    pub fn wait_for_end(&self, text: &str) {
        self.wait_for(text);
        self.wait_until_gone("Esc interrupt");
    }

    pub fn resize(&self, (columns, rows): (u16, u16)) {
        let mut seen = self.seen.lock().unwrap();
        // vt100 panics on a wide character that shrinking has cut in half. The program redraws everything anyway.
        seen.parser = vt100::Parser::new(rows, columns, 0);
        seen.frame.clear();
        self.master.as_ref().unwrap().0.resize(size((columns, rows))).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_raw(self.pid().cast_signed()).unwrap(), signal).unwrap();
    }

    /// Closes the terminal, as closing its window does.
    pub fn hang_up(&mut self) {
        let (reader, stop) = self.reader.take().unwrap();
        stop.store(true, Ordering::SeqCst);
        reader.join().unwrap();
        self.master = None;
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> u32 {
        assert!(eventually(|| self.child.try_wait().unwrap().is_some()), "it did not exit:\n{}", self.text());
        assert!(eventually(|| self.reader.as_ref().is_none_or(|(reader, _)| reader.is_finished())));
        self.child.wait().unwrap().exit_code()
    }

    #[track_caller]
    pub fn assert_restored(&self) {
        let (screen, raw) = (self.screen(), self.raw());
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste());
        assert_eq!(screen.mouse_protocol_mode(), vt100::MouseProtocolMode::None);
        assert!(raw.rfind("\x1b[?1004l") > raw.rfind("\x1b[?1004h"), "focus is still reported");
        assert!(raw.rfind("\x1b[<1u") > raw.rfind("\x1b[>1u"), "the key protocol is still on");
        let modes = rustix::termios::tcgetattr(&self.master.as_ref().unwrap().1).unwrap().local_modes;
        assert!(modes.contains(rustix::termios::LocalModes::ECHO | rustix::termios::LocalModes::ICANON));
    }
}

fn watch(mut source: std::fs::File, seen: &Mutex<Seen>, stop: &AtomicBool) {
    let (mut buffer, patience) = (vec![0; 1 << 16], rustix::event::Timespec { tv_sec: 0, tv_nsec: 20_000_000 });
    while !stop.load(Ordering::SeqCst) {
        if rustix::event::poll(
            &mut [rustix::event::PollFd::new(&source, rustix::event::PollFlags::IN)],
            Some(&patience),
        ) != Ok(1)
        {
            continue;
        }
        let Ok(read @ 1..) = source.read(&mut buffer) else { return };
        let mut seen = seen.lock().unwrap();
        for piece in buffer[..read].split_inclusive(|byte| *byte == b'l') {
            seen.parser.process(piece);
            seen.raw.extend(piece);
            if seen.raw.ends_with(b"\x1b[?2026l") {
                let screen = seen.parser.screen();
                seen.frame = screen.rows(0, screen.size().1).map(|row| row.trim_end().to_owned() + "\n").collect();
            }
        }
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            // An interactive shell ignores SIGTERM.
            [Signal::TERM, Signal::HUP].into_iter().for_each(|signal| self.signal(signal));
            if !eventually(|| self.child.try_wait().unwrap().is_some()) {
                self.signal(Signal::KILL);
            }
        }
    }
}
