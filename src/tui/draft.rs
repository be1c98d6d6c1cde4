//! The message that is being written: its completions, its history, and sending it.

use std::time::Instant;

use super::actions::{self, Action};
use super::app::{App, Effect};
use super::overlay::{self, Overlay};
use super::picker::{Choice, Picker};
use crate::protocol::{Command, Event, Level, MAX_INPUT_BYTES};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Draft {
    Earlier,
    Later,
    Search,
    /// Puts its argument in the draft.
    Recall,
    Editor,
    Unfold,
    PasteImage,
    Undo,
    Redo,
}

#[derive(Default)]
pub struct Drafts {
    /// Oldest first.
    past: Vec<String>,
    /// Whether those of earlier runs have come, and the keys that wait for them.
    has_past: bool,
    early: Vec<Draft>,
    /// Which of them is in the composer, and the draft that it has put aside.
    recalled: Option<(usize, String)>,
    /// What follows the `@` that is being completed, and what the list on show was for.
    mention: Option<(String, Option<String>)>,
    /// Whether Enter or Tab waits for the list to catch up.
    is_accepting: bool,
    /// The composer's version at which Esc closed the completions, and at which the draft was last saved.
    dismissed: Option<u64>,
    saved: u64,
    /// Whether the skills have been asked for, and have come, since the draft began with a slash.
    skills: Option<bool>,
    /// The composer's version at which Enter began to wait for them.
    waiting: Option<u64>,
}

pub fn mention(path: &str) -> String {
    if path.contains(char::is_whitespace) { format!("@\"{path}\"") } else { format!("@{path}") }
}

/// A terminal pastes the path of a file that is dropped on it, quoted as for a shell or as a URL.
fn dropped_image(pasted: &str) -> Option<String> {
    let pasted = Some(pasted.trim()).filter(|pasted| pasted.len() < 4096 && !pasted.contains('\n'))?;
    let from_url =
        reqwest::Url::parse(pasted).ok().and_then(|url| url.to_file_path().ok()).map(|path| path.display().to_string());
    let unquoted = shlex::split(pasted).filter(|words| words.len() == 1).map(|words| words.concat());
    let is_image = |path: &String| {
        [".png", ".jpg", ".jpeg", ".gif", ".webp"].iter().any(|end| path.to_lowercase().ends_with(end))
            && std::path::Path::new(path).is_file()
    };
    [from_url, unquoted, Some(pasted.into())].into_iter().flatten().find(|path| path.starts_with('/') && is_image(path))
}

impl App {
    pub fn paste(&mut self, pasted: &str, now: Instant) {
        if pasted.len() as u64 > MAX_INPUT_BYTES {
            let most = text::limit(MAX_INPUT_BYTES);
            return self.say(format!("That paste is over the limit of {most}. Save it to a file and name that."), now);
        }
        let field: *const _ = self.field(now);
        match dropped_image(pasted) {
            _ if !std::ptr::eq(field, &self.composer) => self.field(now).insert(pasted),
            Some(path) => self.mention(&path),
            None => self.composer.insert_folded(pasted),
        }
    }

    fn mention(&mut self, path: &str) {
        let gap = if self.composer.word().is_empty() { "" } else { " " };
        self.composer.insert(&format!("{gap}{} ", mention(path)));
    }

    pub fn draft(&mut self, action: Draft, argument: &str, now: Instant) {
        match action {
            Draft::Earlier | Draft::Later if let Some(completions) = &mut self.completions => {
                completions.select(if action == Draft::Later { 1 } else { -1 })
            }
            Draft::Earlier | Draft::Later if self.composer.move_line(action == Draft::Later) => {}
            Draft::Earlier if self.composer.is_empty() && !self.queued.is_empty() => {
                self.outbox.push(Command::TakeBack)
            }
            Draft::Earlier | Draft::Later | Draft::Search if !self.drafts.has_past => self.drafts.early.push(action),
            Draft::Earlier | Draft::Later => self.step_through_past(action == Draft::Later),
            Draft::Search if self.drafts.past.is_empty() => {
                self.say("No message has been sent in this project yet.", now)
            }
            Draft::Search => {
                let choice = |past: &String| Choice {
                    argument: past.clone(),
                    ..Choice::new(text::one_line(past, 1000), "", Action::Draft(Draft::Recall))
                };
                let picker = Picker::new(self.drafts.past.iter().rev().map(choice).collect(), 0);
                self.overlays.push(Overlay::List { title: "Earlier messages", query: Box::default(), picker });
            }
            Draft::Recall => {
                // It comes last in the history, so Down brings the draft back.
                let draft = self.composer.take();
                let aside = self.drafts.recalled.take().map_or(draft, |(_, aside)| aside);
                self.drafts.past.retain(|past| past != argument);
                self.drafts.recalled = Some((self.drafts.past.len(), aside));
                self.drafts.past.push(argument.into());
                self.composer.insert_folded(argument);
            }
            Draft::Editor => self.effects.push(Effect::Edit(self.composer.text())),
            Draft::Unfold => self.composer.replace(&self.composer.text()),
            Draft::PasteImage => self.effects.push(Effect::PasteImage),
            Draft::Undo | Draft::Redo => self.composer.undo(action == Draft::Redo),
        }
    }

    fn step_through_past(&mut self, is_later: bool) {
        let (count, shown) = (self.drafts.past.len(), self.composer.text());
        let (at, mut aside) = self.drafts.recalled.take().unwrap_or((count, shown.clone()));
        let to = if is_later { (at + 1).min(count) } else { at.saturating_sub(1) };
        // One that has been changed is a draft of its own.
        if to != at && self.drafts.past.get(at).is_some_and(|past| *past != shown) {
            self.remember(&std::mem::replace(&mut aside, shown));
        }
        if to != at {
            self.composer.take();
            self.composer.insert_folded(self.drafts.past[..count].get(to).unwrap_or(&aside));
            self.drafts.dismissed = Some(self.composer.version);
        }
        self.drafts.recalled = (to < count).then_some((to, aside));
    }

    fn remember(&mut self, text: &str) {
        if !text.trim().is_empty() && self.drafts.past.last().is_none_or(|last| last != text) {
            self.drafts.past.push(text.into());
            self.outbox.push(Command::Remember(text.into()));
        }
    }

    /// Empties the composer. Up brings back what it held, and what a recalled message had put aside.
    pub fn discard_draft(&mut self) -> String {
        let (aside, text) = (self.drafts.recalled.take().map(|(_, aside)| aside), self.composer.take());
        aside.iter().chain([&text]).for_each(|text| self.remember(text));
        text
    }

    /// Returns whether there were any.
    pub fn dismiss_completions(&mut self) -> bool {
        self.drafts.dismissed = Some(self.composer.version);
        self.completions.take().is_some() | self.drafts.mention.take().is_some()
    }

    /// Follows up on a change to the draft: it is saved, and its completions are brought up to date.
    pub fn follow_draft(&mut self) {
        if std::mem::replace(&mut self.drafts.saved, self.composer.version) != self.composer.version {
            self.outbox.retain(|command| !matches!(command, Command::SaveDraft(_)));
            let aside = self.drafts.recalled.as_ref().map(|(_, aside)| aside.clone()).filter(|aside| !aside.is_empty());
            self.outbox.push(Command::SaveDraft(aside.unwrap_or_else(|| self.composer.text())));
        }
        let is_open = self.drafts.dismissed != Some(self.composer.version) && self.overlays.is_empty();
        let word = self.composer.word();
        if !self.composer.starts_with('/') {
            self.drafts.skills = None;
        } else if self.drafts.skills.is_none() {
            self.drafts.skills = Some(false);
            self.outbox.push(Command::ListSkills);
        }
        match (
            self.composer.line().filter(|line| is_open && line.strip_prefix('/').is_some_and(text::is_command_name)),
            word.strip_prefix('@').filter(|_| is_open),
        ) {
            (Some(command), _) => {
                let mut completions = self
                    .completions
                    .take()
                    .filter(|_| self.drafts.mention.take().is_none())
                    .unwrap_or_else(|| overlay::slash_commands(self.prompts()));
                completions.filter(command);
                self.completions = Some(completions);
            }
            (_, Some(query)) if self.drafts.mention.as_ref().is_some_and(|(asked, _)| asked == query) => {}
            // Pasted text is taken as it is.
            (_, Some(query)) if self.composer.was_typed() || self.drafts.mention.is_some() => {
                self.outbox.retain(|command| !matches!(command, Command::FindFiles(_)));
                self.outbox.push(Command::FindFiles(query.trim_start_matches('"').into()));
                (self.drafts.mention, self.drafts.is_accepting) = (Some((query.into(), None)), false);
            }
            _ => (self.completions, self.drafts.mention, self.drafts.is_accepting) = (None, None, false),
        }
    }

    /// The agent's answers.
    pub fn on_drafted(&mut self, event: Event, now: Instant) {
        match (event, &mut self.drafts.mention) {
            (Event::Files { query, paths }, Some((asked, shown))) => {
                let choices: Vec<_> = paths.into_iter().map(|path| Choice::new(path, "", Action::Complete)).collect();
                self.completions = (!choices.is_empty()).then(|| Picker::new(choices, 0));
                *shown = (query == asked.trim_start_matches('"')).then_some(query);
                if shown.is_some() && std::mem::take(&mut self.drafts.is_accepting) {
                    self.complete();
                }
            }
            (Event::Prompts { mut past, has_draft }, _) => {
                past.append(&mut self.drafts.past);
                (self.drafts.past, self.drafts.has_past) = (past, true);
                if has_draft {
                    self.say(
                        format!(
                            "The draft that you left is kept. {} brings it back.",
                            actions::key_of(Action::Draft(Draft::Earlier))
                        ),
                        now,
                    );
                }
                std::mem::take(&mut self.drafts.early).into_iter().for_each(|action| self.draft(action, "", now));
                self.follow_draft();
            }
            (Event::Offer(offer), _) => {
                if std::mem::replace(&mut self.skills, offer.commands) != self.skills {
                    self.completions.take_if(|_| self.drafts.mention.is_none());
                }
                self.drafts.skills = self.drafts.skills.and(Some(true));
                self.follow_draft();
                if self.drafts.waiting.take() == Some(self.composer.version) {
                    self.submit(now);
                }
            }
            (Event::ImageKept(Ok(path)), _) => self.mention(&path),
            (Event::ImageKept(Err(why)), _) => self.conversation.remark(Level::Error, &why),
            _ => {}
        }
        self.follow_draft();
    }

    /// Returns whether there was anything to complete.
    pub fn complete(&mut self) -> bool {
        match (self.completions.as_ref().and_then(Picker::chosen).cloned(), &self.drafts.mention) {
            (_, Some((_, None))) => self.drafts.is_accepting = true,
            (Some(path), Some(_)) if path.label.ends_with('/') => {
                self.composer.replace_word(mention(&path.label).trim_end_matches('"'))
            }
            (Some(path), Some(_)) => self.composer.replace_word(&(mention(&path.label) + " ")),
            (Some(command), None) => {
                self.composer.replace(&(command.label + if command.action == Action::Send { " " } else { "" }))
            }
            (None, _) => return false,
        }
        true
    }

    pub fn submit(&mut self, now: Instant) {
        let chosen = self.completions.as_ref().and_then(Picker::chosen).cloned();
        // A name that is typed out needs no completing.
        let is_partial = |(typed, shown): &(String, Option<String>)| {
            shown.is_some() && chosen.as_ref().is_some_and(|path| path.label != *typed)
        };
        if self.composer.continue_line() || (self.drafts.mention.as_ref().is_some_and(is_partial) && self.complete()) {
            return;
        }
        let draft = self.composer.text();
        self.guide.iter_mut().for_each(|guide| guide.submitted(&draft));
        let command =
            draft.trim_end().strip_prefix('/').map(|rest| rest.split_once(char::is_whitespace).unwrap_or((rest, "")));
        // A message may well start with a path.
        let command = command.filter(|(name, _)| text::is_command_name(name));
        let is_skill = |name: &str| self.skills.iter().any(|skill| skill.name.eq_ignore_ascii_case(name));
        // Its file may be newer than the list.
        if self.drafts.skills == Some(false)
            && command.is_some_and(|(name, _)| actions::for_slash(name).is_none() && !is_skill(name))
        {
            return self.drafts.waiting = Some(self.composer.version);
        }
        // A skill or a server's prompt is the agent's to expand.
        let is_prompt = |name: &str| {
            is_skill(name)
                || (name.starts_with("mcp__")
                    && (draft.contains(char::is_whitespace)
                        || chosen.as_ref().is_none_or(|choice| choice.label == draft)))
        };
        match command.filter(|(name, _)| !is_prompt(name)) {
            Some((name, argument)) => match actions::for_slash(name).or(chosen.as_ref().map(|choice| choice.action)) {
                Some(Action::Send) => drop(self.complete()),
                Some(action) => {
                    let aside = self.drafts.recalled.take().map(|(_, aside)| aside);
                    self.composer.take();
                    aside.iter().chain((!argument.is_empty()).then_some(&draft)).for_each(|text| self.remember(text));
                    self.perform(action, argument.trim(), now);
                }
                None => self.say(format!("There is no /{name}. To send it as a message, start with a space."), now),
            },
            None if self.composer.is_shell_command() => {
                self.discard_draft();
                self.outbox.push(Command::Shell(draft[1..].trim().into()));
                self.show_latest();
            }
            // The message stays in the draft until there is a model for it.
            None if self.status.setup_problem.is_some() => self.open_setup(),
            None => {
                let prompt = self.discard_draft();
                self.send(prompt);
            }
        }
    }
}
