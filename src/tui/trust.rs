//! The screen that shows what a project's settings would do, before they do any of it.

use std::io;
use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::text::{Line, Span};
use tokio::signal::unix::{SignalKind, signal};

use super::actions::{self, Action, Scope};
use super::app::ARMING;
use super::document::Document;
use super::input::Input;
use super::scroll::Scroll;
use super::typing::{self, TYPING_TIMEOUT};
use super::wrap::Para;
use super::{Terminal, theme};
use crate::protocol::Withheld;
use crate::text;

pub enum Trust {
    Given,
    Withheld,
    Quit,
}

impl Terminal {
    pub async fn ask_for_trust(&mut self, items: &[Withheld]) -> io::Result<Trust> {
        let (mut document, mut scroll) = (describe(items), Scroll::at_start());
        // Keys that were typed ahead, for the composer, must not answer.
        let mut keys =
            TrustKeys { armed_at: Instant::now() + ARMING, countdown: None, text: String::new(), is_typing: false };
        let mut resizes = signal(SignalKind::window_change())?;
        let action = loop {
            let now = Instant::now();
            self.screen.draw(false, |frame| {
                draw(&mut document, &mut scroll, &keys, now, frame);
                super::palette::paint(self.theme, frame.buffer_mut());
            })?;
            let next_tick = keys.get_next_tick(now);
            let action = tokio::select! {
                biased;
                input = self.inputs.recv() => keys.handle_input(input.unwrap_or(Input::Closed), Instant::now()),
                _ = resizes.recv() => None,
                () = tokio::time::sleep_until(next_tick.unwrap_or(now).into()), if next_tick.is_some() => {
                    keys.advance_countdown(Instant::now())
                }
            };
            match action {
                Some(Action::Scroll(movement)) => scroll.push(movement),
                Some(action @ (Action::AllowOnce | Action::Deny | Action::Quit | Action::Cancel | Action::Escape)) => {
                    break action;
                }
                _ => {}
            }
        };
        self.typed_ahead = keys.text;
        Ok(match action {
            Action::AllowOnce => Trust::Given,
            Action::Deny => Trust::Withheld,
            _ => Trust::Quit,
        })
    }
}

/// Tells an answer from a message, as `typing` does at a permission prompt.
struct TrustKeys {
    armed_at: Instant,
    /// The answer key that was pressed, its action, and when that runs.
    countdown: Option<(char, Action, Instant)>,
    text: String,
    /// Whether every character is text, until Tab.
    is_typing: bool,
}

impl TrustKeys {
    fn get_next_tick(&self, now: Instant) -> Option<Instant> {
        match self.countdown {
            Some((.., deadline)) => Some(typing::get_next_countdown_tick(deadline, now)),
            None => Some(self.armed_at).filter(|armed_at| *armed_at > now),
        }
    }

    fn advance_countdown(&mut self, now: Instant) -> Option<Action> {
        let (_, action, _) = self.countdown.take_if(|(.., deadline)| *deadline <= now)?;
        Some(action)
    }

    fn append_text(&mut self, text: &str) {
        self.text.extend(self.countdown.take().map(|(key, ..)| key));
        self.text.push_str(text);
        self.is_typing = true;
    }

    /// Returns the action to run now.
    fn handle_input(&mut self, input: Input, now: Instant) -> Option<Action> {
        match input {
            Input::Key(key) => return self.handle_key(key, now),
            Input::Closed => return Some(Action::Quit),
            Input::Burst(character) => self.append_text(&character.to_string()),
            Input::Paste(text) | Input::UnmarkedPaste(text) => self.append_text(&text),
            Input::Mouse(_) | Input::Focus(_) | Input::Resize => {}
        }
        None
    }

    fn handle_key(&mut self, key: KeyEvent, now: Instant) -> Option<Action> {
        let action = actions::for_key(key, Scope::Trust);
        let is_listening = now >= self.armed_at && !self.is_typing;
        if let Some(character) = typing::get_character(key) {
            let is_first_key = self.countdown.is_none_or(|(earlier, ..)| earlier == character);
            match action {
                Some(action @ (Action::AllowOnce | Action::Deny | Action::Quit)) if is_listening && is_first_key => {
                    self.countdown = Some((character, action, now + TYPING_TIMEOUT));
                }
                _ => self.append_text(&character.to_string()),
            }
            return None;
        }
        match (key.code, self.countdown.take()) {
            (KeyCode::Enter, Some((_, selected, _))) => return Some(selected),
            (KeyCode::Esc | KeyCode::Backspace, Some(_)) => {}
            (KeyCode::Backspace, None) => {
                self.text.pop();
                self.is_typing &= !self.text.is_empty();
            }
            (KeyCode::Tab, _) => self.is_typing = false,
            _ => return action.filter(|action| is_listening || !action.is_answer()),
        }
        None
    }
}

fn describe(items: &[Withheld]) -> Document {
    let count = text::count(items.len(), "thing");
    let intro = format!(
        "This project's settings ask for {count} that you have not trusted. Nothing has taken effect. Its deny and ask rules apply either way."
    );
    let item = |item: &Withheld| {
        let mut paras = Para::marked(&Span::styled("? ", theme::ATTENTION), &text::reveal(&item.text), theme::BOLD);
        if let Some(last) = paras.last_mut() {
            last.spans.push(Span::styled(format!("  {}", text::one_line(&item.source, 300)), theme::FAINT));
        }
        paras
    };
    Document::new(
        [Para::styled(intro, theme::PLAIN), Para::default()].into_iter().chain(items.iter().flat_map(item)).collect(),
    )
}

fn draw(document: &mut Document, scroll: &mut Scroll, state: &TrustKeys, now: Instant, frame: &mut Frame<'_>) {
    let block = theme::pane("Trust this project?", true, theme::ATTENTION);
    let [body, gap, keys] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1), Constraint::Length(1)])
        .areas(block.inner(frame.area()));
    frame.render_widget(block, frame.area());
    if scroll.draw(document, body, frame.buffer_mut()).below {
        frame.render_widget(Span::styled("↓ more · scroll to see it all", theme::ATTENTION.reversed()), gap);
    }
    let status = match state.countdown {
        Some((_, action, deadline)) => {
            Some(typing::format_countdown(actions::get_help(action, Scope::Trust), deadline, now))
        }
        None => {
            state.is_typing.then(|| format!("Tab to answer · kept for the input: {}", text::one_line(&state.text, 200)))
        }
    };
    if let Some(status) = status {
        return frame.render_widget(Span::styled(status, theme::ATTENTION.bold()), keys);
    }
    let is_armed = now >= state.armed_at;
    let hint =
        |action| actions::hint(action, Scope::Trust, if is_armed { theme::ATTENTION.bold() } else { theme::FAINT });
    frame.render_widget(
        Line::from([Action::AllowOnce, Action::Deny, Action::Quit].map(hint).join(&Span::raw("  "))),
        keys,
    );
}
