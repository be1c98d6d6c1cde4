//! Reading the keyboard, and telling typing from a paste that the terminal did not mark.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseEvent};
use filedescriptor::{POLLIN, pollfd};
use rustix::event::{PollFd, PollFlags};
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc};

use super::decoder::Decoder;

/// No hand types two keys this close together.
const BURST_GAP: Duration = Duration::from_micros(300);
/// A paste can arrive line by line, so an Enter waits longer for what may follow.
const LINE_GAP: Duration = Duration::from_millis(8);

#[derive(Debug, PartialEq)]
pub enum Input {
    Key(KeyEvent),
    /// A character that came in a burst with others. It is text, and never an answer or a shortcut.
    Burst(char),
    Paste(String),
    /// Several lines, or a long one, in a burst without paste markers.
    UnmarkedPaste(String),
    Mouse(MouseEvent),
    /// Whether the terminal has it now.
    Focus(bool),
    Resize,
    Closed,
}

/// Whoever holds it may read the terminal. The lock is fair, so the reading thread cannot keep it.
pub struct Keyboard {
    lock: Arc<Mutex<()>>,
    /// A byte written here ends the reading thread's wait for input.
    waker: UnixStream,
}

impl Keyboard {
    /// No key is read here while the guard lives.
    pub async fn lend(&self) -> OwnedMutexGuard<()> {
        let mut turn = std::pin::pin!(self.lock.clone().lock_owned());
        loop {
            if let Ok(guard) = tokio::time::timeout(Duration::from_millis(2), &mut turn).await {
                return guard;
            }
            let _ = (&self.waker).write(&[0]);
        }
    }
}

pub fn listen() -> io::Result<(Keyboard, mpsc::Receiver<Input>)> {
    let (sender, inputs) = mpsc::channel(256);
    let (waker, wake_signal) = UnixStream::pair()?;
    waker.set_nonblocking(true)?;
    let keyboard = Keyboard { lock: Arc::default(), waker };
    let mut reader = Reader { lock: keyboard.lock.clone(), wake_signal, decoder: Decoder::default() };
    let hang_up = sender.clone();
    std::thread::spawn(move || {
        while let Ok(burst) = reader.read_burst() {
            if interpret(burst).into_iter().any(|input| sender.blocking_send(input).is_err()) {
                return;
            }
        }
        let _ = sender.blocking_send(Input::Closed);
    });
    // The reading thread is blocked while the keyboard is lent, and SIGHUP does not always come.
    std::thread::spawn(move || {
        let stdin = io::stdin();
        let mut watched = [PollFd::new(&stdin, PollFlags::empty())];
        while rustix::event::poll(&mut watched, None) == Err(rustix::io::Errno::INTR) {}
        if watched[0].revents().intersects(PollFlags::HUP | PollFlags::ERR) {
            let _ = hang_up.blocking_send(Input::Closed);
        }
    });
    Ok((keyboard, inputs))
}

struct Reader {
    lock: Arc<Mutex<()>>,
    wake_signal: UnixStream,
    decoder: Decoder,
}

impl Reader {
    /// The events that arrive without a pause between them. Empty after a wake-up or an incomplete sequence.
    fn read_burst(&mut self) -> io::Result<Vec<Event>> {
        let lock = self.lock.clone();
        let _turn = lock.blocking_lock();
        let mut burst = Vec::new();
        let deadline = self.decoder.get_deadline();
        let mut timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        while self.wait_for_input(timeout)? {
            let mut bytes = [0; 4096];
            match rustix::io::retry_on_intr(|| rustix::io::read(io::stdin(), &mut bytes))? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                byte_count => self.decoder.feed(&bytes[..byte_count], Instant::now(), &mut burst),
            }
            let ends_line = burst.last().and_then(text) == Some('\n');
            timeout = Some(if ends_line { LINE_GAP } else { BURST_GAP });
        }
        let now = Instant::now();
        if self.decoder.get_deadline().is_some_and(|deadline| deadline <= now) {
            self.decoder.flush(now, &mut burst);
        }
        Ok(burst)
    }

    /// Returns whether stdin became readable before `timeout` or a wake-up.
    fn wait_for_input(&mut self, mut timeout: Option<Duration>) -> io::Result<bool> {
        let descriptors = [io::stdin().as_raw_fd(), self.wake_signal.as_raw_fd()];
        loop {
            let mut polled = descriptors.map(|fd| pollfd { fd, events: POLLIN, revents: 0 });
            // Unlike poll(2), this also works for terminals on macOS.
            match filedescriptor::poll(&mut polled, timeout) {
                Err(filedescriptor::Error::Poll(error) | filedescriptor::Error::Io(error))
                    if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(io::Error::other(error)),
                Ok(_) if polled[1].revents != 0 => {
                    // This fails once the `Keyboard` is dropped, which ends the thread.
                    self.wake_signal.read_exact(&mut [0])?;
                    return Ok(false);
                }
                // The timeout is rounded down to milliseconds.
                Ok(0) if timeout == Some(BURST_GAP) => {
                    std::thread::sleep(BURST_GAP);
                    timeout = Some(Duration::ZERO);
                }
                Ok(ready_count) => return Ok(ready_count > 0),
            }
        }
    }
}

fn text(event: &Event) -> Option<char> {
    let Event::Key(key) = event else { return None };
    match (key.code, key.modifiers - KeyModifiers::SHIFT) {
        (KeyCode::Char(c), KeyModifiers::NONE) => Some(c),
        (KeyCode::Enter, _) if key.modifiers.is_empty() => Some('\n'),
        (KeyCode::Tab, KeyModifiers::NONE) => Some('\t'),
        // A line feed reads as Ctrl+J.
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\r'),
        _ => None,
    }
}

fn interpret(mut burst: Vec<Event>) -> Vec<Input> {
    burst.retain(|event| !matches!(event, Event::Key(key) if key.kind == KeyEventKind::Release));
    let mut inputs = Vec::new();
    for run in burst.chunk_by(|a, b| text(a).is_some() && text(b).is_some()) {
        let typed: String = run.iter().filter_map(text).collect();
        let mut printable = typed.chars().filter(|c| !c.is_control());
        // A key that is held down repeats in bursts over a slow link.
        let is_burst = printable.next().is_some_and(|first| printable.any(|c| c != first || !"jk".contains(c)));
        let has_lines = typed.trim_end_matches(['\n', '\r']).contains(['\n', '\r']) && !typed.trim().is_empty();
        if has_lines || (is_burst && typed.len() > 200) {
            let (pasted, enter) =
                typed.strip_suffix('\n').filter(|_| !has_lines).map_or((&*typed, false), |line| (line, true));
            inputs.push(Input::UnmarkedPaste(pasted.replace("\n\r", "\n").replace('\r', "\n")));
            inputs.extend(enter.then(|| Input::Key(KeyCode::Enter.into())));
            continue;
        }
        inputs.extend(run.iter().map(|event| match (event, text(event)) {
            (_, Some(c)) if is_burst && !c.is_control() => Input::Burst(c),
            (Event::Key(key), _) => Input::Key(*key),
            (Event::Paste(pasted), _) => Input::Paste(pasted.clone()),
            (Event::Mouse(mouse), _) => Input::Mouse(*mouse),
            (Event::FocusGained | Event::FocusLost, _) => Input::Focus(*event == Event::FocusGained),
            (Event::Resize(..), _) => Input::Resize,
        }));
    }
    inputs
}
