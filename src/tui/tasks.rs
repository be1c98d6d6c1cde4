//! Commands in the background: listing them, and going to one or stopping it.

use std::time::Instant;

use super::actions::Action;
use super::app::{App, Pane};
use super::overlay::Overlay;
use super::picker::{Choice, Picker};
use crate::protocol::Command;

impl App {
    /// Whether there is one that could be moved to the background.
    pub fn runs_command(&self) -> bool {
        self.calls.running().any(|row| row.is_in_foreground() && row.call().tool == "Bash")
    }

    pub fn chosen_task(&self) -> Option<&String> {
        let id = &self.calls[self.log.chosen(&self.calls)?].call().id;
        self.status.tasks.contains(id).then_some(id)
    }

    pub fn on_task(&mut self, action: Action, id: &str, now: Instant) {
        match (action, self.calls.position(&id.into()), self.chosen_task()) {
            (Action::ShowTask, Some(at), _) => {
                self.log.choose(at);
                (self.focus, self.zoomed) = (Pane::Log, None);
            }
            (Action::StopTask, _, Some(id)) => self.outbox.push(Command::StopTask(id.clone())),
            (Action::StopTask, ..) => self.say("The selected call is not running in the background.", now),
            _ if self.status.tasks.is_empty() => self.say("Nothing is running in the background.", now),
            _ => {
                let choice = |id: &String| {
                    let row = self.calls.get(id)?;
                    Some(Choice {
                        argument: id.clone(),
                        ..Choice::new(row.subject.to_string(), &row.duration(now), Action::ShowTask)
                    })
                };
                let picker = Picker::new(self.status.tasks.iter().filter_map(choice).collect(), 0);
                self.overlays.push(Overlay::List {
                    title: "In the background · Enter shows it in the log",
                    query: Box::default(),
                    picker,
                });
            }
        }
    }
}
