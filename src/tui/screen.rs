//! The terminal's one owner. Every mode that it sets is undone on every way out.

use std::io::{self, BufWriter, Stdout, Write};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crossterm::event::{
    DisableBracketedPaste, DisableFocusChange, EnableBracketedPaste, EnableFocusChange, KeyboardEnhancementFlags,
    PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::style::Print;
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{cursor, execute, queue};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};

use crate::protocol::Notify;
use crate::text;

/// Buttons and drags, in the encoding that has no limit on the size. The library's own also reports every move.
const MOUSE: [&str; 2] = ["\x1b[?1000h\x1b[?1002h\x1b[?1006h", "\x1b[?1006l\x1b[?1002l\x1b[?1000l"];
/// Puts the window's title on the terminal's stack, and takes it back.
const TITLE: [&str; 2] = ["\x1b[22;2t", "\x1b[23;2t"];

pub struct Screen {
    /// Its own drop prints to stderr if it fails, which panics once the terminal is gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    modes: Arc<Modes>,
    has_mouse: bool,
    title: String,
}

struct Modes {
    set: AtomicBool,
    /// The messages of other threads' panics, which would be lost on the alternate screen.
    panics: Mutex<Vec<String>>,
}

impl Modes {
    fn undo(&self) {
        if self.set.swap(false, Ordering::SeqCst) {
            let _ = execute!(
                io::stdout(),
                EndSynchronizedUpdate,
                PopKeyboardEnhancementFlags,
                DisableBracketedPaste,
                DisableFocusChange,
                Print(MOUSE[1]),
                Print(TITLE[1]),
                LeaveAlternateScreen,
                cursor::Show
            );
            let _ = terminal::disable_raw_mode();
            for message in self.panics.lock().iter().flat_map(|panics| panics.iter()) {
                let _ = writeln!(io::stderr(), "{}", text::plain(message));
            }
        }
    }
}

impl Screen {
    /// Takes over the terminal. A panic on this thread gives it back before the message is printed.
    pub fn enter(has_mouse: bool) -> io::Result<Self> {
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let modes = Arc::new(Modes { set: AtomicBool::new(true), panics: Mutex::default() });
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(backend)?),
            modes: modes.clone(),
            has_mouse,
            title: String::new(),
        };
        // The theme sees to NO_COLOR. The library would reset bold and reverse along with each colour.
        crossterm::style::force_color_output(true);
        let (owner, report) = (std::thread::current().id(), std::panic::take_hook());
        std::panic::set_hook(Box::new(move |panic| {
            if std::thread::current().id() == owner || !modes.set.load(Ordering::SeqCst) {
                modes.undo();
                report(panic);
            } else if let Ok(mut panics) = modes.panics.lock() {
                panics.push(panic.to_string());
            }
        }));
        screen.take()?;
        Ok(screen)
    }

    pub(super) fn take(&self) -> io::Result<()> {
        self.modes.set.store(true, Ordering::SeqCst);
        terminal::enable_raw_mode()?;
        // Asking whether the terminal knows the key protocol would delay the start. One that does not ignores it.
        let keys = PushKeyboardEnhancementFlags(KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES);
        execute!(
            io::stdout(),
            EnterAlternateScreen,
            terminal::Clear(terminal::ClearType::All),
            EnableBracketedPaste,
            EnableFocusChange,
            Print(if self.has_mouse { MOUSE[0] } else { "" }),
            Print(TITLE[0]),
            keys
        )
    }

    /// Leaves the terminal to another program, until `take`.
    pub(super) fn lend(&self) {
        self.modes.undo();
    }

    /// By OSC 52, so that it also works over ssh.
    pub(super) fn copy(&self, text: &str) -> io::Result<()> {
        execute!(io::stdout(), crossterm::clipboard::CopyToClipboard::to_clipboard_from(text))
    }

    pub(super) fn set_title(&mut self, title: String, again: bool) -> io::Result<()> {
        if title != self.title || again {
            write!(self.terminal.backend_mut(), "\x1b]2;{}\x1b\\", text::one_line(&title, 100))?;
            self.title = title;
        }
        Ok(())
    }

    pub(super) fn notify(&self, how: Notify, said: &str) -> io::Result<()> {
        let (said, terminal) = (text::one_line(said, 200).replace(';', ","), std::env::var("TERM").unwrap_or_default());
        let knows_777 =
            terminal.starts_with("foot") || terminal.starts_with("rxvt") || std::env::var_os("VTE_VERSION").is_some();
        execute!(
            io::stdout(),
            Print(match how {
                Notify::Bell => "\x07".into(),
                Notify::Desktop if knows_777 => format!("\x1b]777;notify;triptych;{said}\x1b\\\x07"),
                Notify::Desktop => format!("\x1b]9;triptych: {said}\x1b\\\x07"),
                Notify::Off => String::new(),
            })
        )
    }

    /// Writes the cells that have changed or, with `repaint`, all of them.
    pub(super) fn draw(&mut self, repaint: bool, render: impl FnOnce(&mut Frame<'_>)) -> io::Result<()> {
        queue!(self.terminal.backend_mut(), BeginSynchronizedUpdate)?;
        if repaint {
            let area = self.terminal.size()?.into();
            self.terminal.resize(area)?;
        }
        self.terminal.draw(render)?;
        execute!(self.terminal.backend_mut(), EndSynchronizedUpdate)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.modes.undo();
    }
}
