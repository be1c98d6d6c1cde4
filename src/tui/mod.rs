//! The full-screen front end.

mod actions;
mod answer;
mod app;
mod bindings;
mod blocks;
mod browse;
mod calls;
mod choice;
mod composer;
mod context;
mod conversation;
mod decoder;
mod diff;
mod document;
mod draft;
mod folds;
mod form;
#[cfg(test)]
mod fuzz;
mod highlight;
mod history;
mod input;
mod keys;
mod layout;
mod literals;
mod log;
mod markdown;
mod models;
mod mouse;
mod overlay;
mod pager;
mod palette;
mod permission;
mod picker;
mod reading;
mod review;
mod screen;
mod scroll;
mod servers;
mod sessions;
mod setup;
mod status;
mod tasks;
mod theme;
mod todos;
mod tour;
mod trust;
mod typing;
mod undo;
mod wrap;

use std::io;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::signal::unix::{SignalKind, signal};

use self::screen::Screen;
pub use trust::Trust;

use self::app::{App, Effect};
use self::input::{Input, Keyboard};
use crate::protocol::{Command, Connection, Event, Notify, Preferences, Theme, short_id};

/// The agent's events are drawn at most this often. A key is drawn at once.
const FRAME: Duration = Duration::from_millis(50);
const FOREGROUND_CHECK: Duration = Duration::from_millis(50);

type Later<T> = BoxFuture<'static, io::Result<T>>;

/// The other programs that the screen needs. The pager and the editor have the terminal until their futures end.
pub struct Host {
    pub page: fn(Box<dyn Iterator<Item = String> + Send>) -> Later<()>,
    pub edit: fn(String) -> Later<String>,
    pub paste_image: fn() -> Later<Vec<u8>>,
    pub copy: fn(String),
}

/// Whether the screen has a slash command of this name.
pub fn has_command(name: &str) -> bool {
    actions::for_slash(name).is_some()
}

pub fn check_keys(preferences: &Preferences) -> Result<(), String> {
    bindings::rebound(&preferences.keys).map(drop)
}

/// What the screen starts with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    /// The prompt is sent.
    Send,
    /// The list of saved conversations. The prompt is a draft.
    Choose,
    Tour,
}

pub enum Exit {
    /// With the conversation's short id, if anything was said in it.
    Quit(Option<String>),
    ToTour,
}

/// The screen and the keyboard. Dropping it gives the terminal back.
pub struct Terminal {
    screen: Screen,
    inputs: tokio::sync::mpsc::Receiver<Input>,
    keyboard: Keyboard,
    host: Host,
    theme: Theme,
    notify: Notify,
    /// Text typed at the trust prompt, for the input.
    typed_ahead: String,
}

/// The agent must not have to wait for the person.
async fn following<T>(app: &mut App, agent: &mut Connection, work: impl Future<Output = T>) -> T {
    let follow = async {
        while let Some(event) = agent.events.recv().await {
            app.on_event(event, Instant::now());
        }
        std::future::pending().await
    };
    tokio::select! { done = work => done, never = follow => never }
}

/// After `bg` the agent goes on, and the terminal stays the shell's.
async fn suspend() -> io::Result<()> {
    rustix::process::kill_current_process_group(rustix::process::Signal::TSTP)?;
    while rustix::termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group != rustix::process::getpgrp()) {
        tokio::time::sleep(FOREGROUND_CHECK).await;
    }
    Ok(())
}

impl Terminal {
    pub fn open(host: Host, preferences: Preferences) -> io::Result<Self> {
        bindings::bind(&preferences.keys).map_err(io::Error::other)?;
        let wants_none = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let theme = preferences.theme.unwrap_or(if wants_none { Theme::Plain } else { Theme::Terminal });
        let screen = Screen::enter(!preferences.leaves_mouse)?;
        let (keyboard, inputs) = input::listen()?;
        Ok(Self { screen, inputs, keyboard, host, theme, notify: preferences.notify, typed_ahead: String::new() })
    }

    /// Gives the terminal to the work. None if that fails, which the person is told.
    async fn lend<T>(
        &self,
        app: &mut App,
        agent: &mut Connection,
        work: impl Future<Output = io::Result<T>>,
    ) -> io::Result<Option<T>> {
        let _keys = self.keyboard.lend().await;
        self.screen.lend();
        let done = following(app, agent, work).await;
        self.screen.take()?;
        (app.repaint, app.last_key) = (true, Some(Instant::now()));
        Ok(done.inspect_err(|error| app.say(error.to_string(), Instant::now())).ok())
    }

    async fn cause(&mut self, effect: Effect, app: &mut App, agent: &mut Connection) -> io::Result<()> {
        match effect {
            Effect::Copy(text) => {
                self.screen.copy(&text)?;
                (self.host.copy)(text);
            }
            Effect::Notify(text) => self.screen.notify(self.notify, &text)?,
            Effect::Page(text) => drop(self.lend(app, agent, (self.host.page)(text)).await?),
            Effect::Suspend => drop(self.lend(app, agent, suspend()).await?),
            Effect::Edit(text) => {
                self.lend(app, agent, (self.host.edit)(text)).await?.iter().for_each(|text| app.composer.replace(text))
            }
            Effect::PasteImage => match following(app, agent, (self.host.paste_image)()).await {
                Ok(image) => app.outbox.push(Command::KeepImage(image)),
                Err(error) => app.say(error.to_string(), Instant::now()),
            },
        }
        app.follow_draft();
        Ok(())
    }

    /// Runs until the person quits.
    pub async fn run(&mut self, agent: &mut Connection, prompt: Option<String>, opening: Opening) -> io::Result<Exit> {
        let mut app = App::new(self.theme);
        let stopped = || io::Error::other("The agent stopped unexpectedly.");
        // Without the status the first frame would be wrong.
        while app.status.conversation.is_empty() {
            app.on_event(agent.events.recv().await.ok_or_else(stopped)?, Instant::now());
        }
        app.outbox.extend([Command::ListPrompts, Command::ListSkills]);
        match opening {
            Opening::Tour => app.guide = Some(tour::Guide::new()),
            Opening::Send if app.status.setup_problem.is_none() => app.send(prompt.unwrap_or_default()),
            Opening::Send | Opening::Choose => app.composer.insert(&prompt.unwrap_or_default()),
        }
        app.composer.insert(&std::mem::take(&mut self.typed_ahead));
        if opening == Opening::Choose {
            app.outbox.push(Command::ListConversations);
        } else if app.status.setup_problem.is_some() {
            app.open_setup();
        }
        let (mut drawn, mut is_streaming) = (Instant::now(), false);
        let mut due = Some(drawn);
        let mut resizes = signal(SignalKind::window_change())?;
        while !app.quit {
            // The agent has a command by the time that the screen shows it as given.
            while !app.outbox.is_empty()
                && let Ok(permit) = agent.commands.try_reserve()
            {
                permit.send(app.outbox.remove(0));
            }
            let now = Instant::now();
            if due.is_some_and(|due| due <= now) {
                // Waking for each piece of a stream would cost more than drawing it.
                for event in
                    std::iter::from_fn(|| agent.events.try_recv().ok()).take(if is_streaming { 256 } else { 0 })
                {
                    app.on_event(event, now);
                }
                app.tick(now);
                self.screen.set_title(app.title(), app.repaint)?;
                self.screen.draw(std::mem::take(&mut app.repaint), |frame| layout::draw(&mut app, frame, now))?;
                // Counted from its end, so that a slow frame leaves time for the events.
                (drawn, is_streaming) = (Instant::now(), false);
                due = if std::mem::take(&mut app.is_stale) { Some(now) } else { app.next_tick(now) };
            }
            for effect in std::mem::take(&mut app.effects) {
                self.cause(effect, &mut app, agent).await?;
                due = Some(now);
            }
            tokio::select! {
                biased;
                input = self.inputs.recv() => {
                    let waiting = std::iter::from_fn(|| self.inputs.try_recv().ok());
                    for input in std::iter::once(input.unwrap_or(Input::Closed)).chain(waiting) {
                        app.on_input(input, Instant::now());
                    }
                    (due, is_streaming) = (Some(now), false);
                }
                _ = resizes.recv() => (due, is_streaming) = (Some(now), false),
                room = agent.commands.reserve(), if !app.outbox.is_empty() => drop(room.map_err(|_| stopped())?),
                event = agent.events.recv(), if !is_streaming => {
                    is_streaming = matches!(event, Some(Event::Delta(_))) && agent.events.len() < 64;
                    app.on_event(event.ok_or_else(stopped)?, Instant::now());
                    due = Some(due.map_or(drawn + FRAME, |due| due.min(drawn + FRAME)));
                }
                () = tokio::time::sleep_until(due.unwrap_or(now).into()), if due.is_some() => {}
            }
            app.follow_tour();
        }
        for command in
            app.outbox.drain(..).filter(|command| matches!(command, Command::SaveDraft(_) | Command::Remember(_)))
        {
            let _ = agent.commands.try_send(command);
        }
        let conversation = (!app.conversation.prompts.is_empty()).then(|| short_id(&app.status.conversation).into());
        Ok(if app.wants_tour { Exit::ToTour } else { Exit::Quit(conversation) })
    }
}
