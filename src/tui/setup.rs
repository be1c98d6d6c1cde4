//! The set-up screen: a key, a local server or the tour.

use std::time::Instant;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Span, Text};

use super::actions::Action;
use super::app::App;
use super::composer::Composer;
use super::overlay::Overlay;
use super::picker::{Choice, Picker};
use super::wrap::Para;
use super::{models, theme};
use crate::protocol::{Command, ModelLine, ProviderLine, Secret, SetUp, Status};
use crate::text;

const KEY: &str = "/key";
const SERVER: &str = "/server";
const TOUR: &str = "/tour";

enum Stage {
    Ways,
    Providers,
    Key(ProviderLine),
    Address,
    Models,
}

pub struct Setup {
    stage: Stage,
    pub field: Composer,
    pub picker: Picker,
    problem: Option<String>,
    is_waiting: bool,
}

fn choice(label: &str, detail: &str, argument: &str) -> Choice {
    Choice { argument: argument.into(), ..Choice::new(label.into(), detail, Action::SetUp) }
}

impl Setup {
    pub fn new(status: &Status) -> Self {
        let ready = status.providers.iter().filter(|provider| provider.has_key);
        let ready = ready.map(|provider| choice(&format!("Use {}", provider.name), &provider.detail, &provider.name));
        let ways = [
            choice("Add an API key", "Anthropic, OpenAI, OpenRouter, Gemini or DeepSeek", KEY),
            choice("Use a local server", "Ollama, llama.cpp or any like them", SERVER),
            choice("Take the tour", "two minutes; it needs no key and no network", TOUR),
        ];
        Self::at(Stage::Ways, ready.chain(ways).collect())
    }

    fn at(stage: Stage, choices: Vec<Choice>) -> Self {
        Self { stage, field: Composer::default(), picker: Picker::new(choices, 0), problem: None, is_waiting: false }
    }

    /// A key that is pasted too early must end up nowhere, least of all in a message.
    pub fn refresh(&mut self) {
        match self.stage {
            Stage::Ways | Stage::Providers => self.field = Composer::default(),
            Stage::Models => self.picker.filter(&self.field.text()),
            Stage::Key(_) | Stage::Address => {}
        }
    }

    pub fn answered(&mut self, answer: Result<Vec<ModelLine>, String>) {
        match answer {
            _ if !self.is_waiting => {}
            Ok(listed) => *self = Self::at(Stage::Models, models::choices(&listed, Action::SetUp).collect()),
            Err(problem) => (self.problem, self.is_waiting) = (Some(problem), false),
        }
    }

    pub fn draw(&mut self, status: &Status, area: Rect, frame: &mut Frame<'_>) {
        let (heading, advice) = match &self.stage {
            Stage::Ways if status.setup_problem.is_some() => ("Welcome. triptych needs a model.".into(), format!("There is no key for {} yet. How would you like to start?", status.model)),
            Stage::Ways => ("Set up a provider".into(), String::new()),
            Stage::Providers => ("Whose key is it?".into(), String::new()),
            Stage::Key(provider) => (format!("Paste your {} key", provider.name), "It is checked with that provider, stored in a file that only you can read, and sent nowhere else.".into()),
            Stage::Address => ("Where is the server?".into(), "Press Enter to look for Ollama and llama.cpp on this machine, or type an address such as localhost:8000.".into()),
            Stage::Models => ("It works. Which model should be the default?".into(), "Type to narrow the list, or to give PROVIDER/ID. /model changes it later.".into()),
        };
        let block = theme::pane("Set-up", true, theme::ACCENT);
        let inner = block.inner(area).inner(ratatui::layout::Margin::new(1, u16::from(area.height > 14)));
        frame.render_widget(block, area);
        let wrap = |paras: &[Para]| paras.iter().flat_map(|para| para.wrap(inner.width.into())).collect::<Vec<_>>();
        let top = wrap(&[
            Para::styled(text::flat(&heading), theme::BOLD),
            Para::styled(text::flat(&advice), theme::PLAIN),
            Para::default(),
        ]);
        let remark = match &self.problem {
            _ if self.is_waiting => Para::styled("Checking…", theme::ATTENTION),
            Some(problem) => {
                Para::styled(text::one_line(problem, 1000), theme::BAD).led_by(Span::styled("✗ ", theme::BAD))
            }
            None if matches!(self.stage, Stage::Ways) => {
                Para::styled("Or set ANTHROPIC_API_KEY, OPENAI_API_KEY or their like, and start again.", theme::FAINT)
            }
            None => Para::default(),
        };
        let (has_field, has_list) = (
            !matches!(self.stage, Stage::Ways | Stage::Providers),
            !matches!(self.stage, Stage::Key(_) | Stage::Address),
        );
        let heights = [top.len() as u16, has_field.into(), if has_list { self.picker.height() } else { 0 }]
            .map(Constraint::Length);
        let [above, field, list, below] =
            Layout::vertical([heights[0], heights[1], heights[2], Constraint::Fill(1)]).areas(inner);
        frame.render_widget(Text::from(top), above);
        if matches!(self.stage, Stage::Key(_)) {
            let mut masked = Composer::default();
            masked.insert(
                &"•".repeat(self.field.text().trim().chars().count().min(usize::from(field.width).saturating_sub(4))),
            );
            masked.draw("› ", true, field, frame);
        } else if has_field {
            self.field.draw("› ", true, field, frame);
        }
        if has_list {
            self.picker.draw(list, frame.buffer_mut());
        }
        frame.render_widget(Text::from(wrap(&[Para::default(), remark])), below);
    }
}

impl App {
    pub fn open_setup(&mut self) {
        self.overlays = vec![Overlay::Setup(Setup::new(&self.status).into())];
    }

    /// Enter, or with `is_back` Esc.
    pub fn step_setup(&mut self, is_back: bool, now: Instant) {
        let Some(Overlay::Setup(setup)) = self.overlays.last_mut() else { return };
        let (chosen, typed) = (setup.picker.chosen().map(|choice| choice.argument.clone()), setup.field.text());
        let request = match (&setup.stage, chosen.as_deref()) {
            _ if is_back && std::mem::take(&mut setup.is_waiting) => return self.outbox.push(Command::Interrupt),
            _ if setup.is_waiting => return,
            (Stage::Ways, _) if is_back => {
                self.overlays.clear();
                return self
                    .status
                    .setup_problem
                    .clone()
                    .into_iter()
                    .for_each(|_| self.say("/login opens the set-up again.", now));
            }
            _ if is_back => return self.open_setup(),
            (Stage::Ways, Some(KEY)) => {
                let providers = self
                    .status
                    .providers
                    .iter()
                    .map(|provider| choice(&provider.name, &provider.detail, &provider.name));
                return **setup = Setup::at(Stage::Providers, providers.collect());
            }
            (Stage::Ways, Some(SERVER)) => return **setup = Setup::at(Stage::Address, Vec::new()),
            (Stage::Ways, Some(TOUR)) if self.conversation.prompts.is_empty() && self.guide.is_none() => {
                return (self.wants_tour, self.quit) = (true, true);
            }
            (Stage::Ways, Some(TOUR)) => {
                return setup.problem =
                    Some("Run `triptych tour` in another terminal, so that this conversation stays open.".into());
            }
            (Stage::Ways, provider) => SetUp::Key { provider: provider.unwrap_or_default().into(), key: None },
            (Stage::Providers, name) => {
                let provider = self.status.providers.iter().find(|provider| Some(provider.name.as_str()) == name);
                return provider
                    .into_iter()
                    .for_each(|provider| **setup = Setup::at(Stage::Key(provider.clone()), Vec::new()));
            }
            (Stage::Key(provider), _) => {
                setup.field = Composer::default();
                SetUp::Key { provider: provider.name.clone(), key: Some(Secret(typed)) }
            }
            (Stage::Address, _) => SetUp::Server(typed),
            (Stage::Models, None) if typed.trim().is_empty() => return,
            (Stage::Models, name) => {
                self.outbox.push(Command::AdoptModel(name.unwrap_or(&typed).into()));
                return self.overlays.clear();
            }
        };
        (setup.is_waiting, setup.problem) = (true, None);
        self.outbox.push(Command::SetUp(request));
    }
}
