//! The dialogs. They lie on one stack, and the top one has the keyboard.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Span;
use ratatui::widgets::Clear;

use super::actions::{Action, Entry, Scope};
use super::bindings::table;
use super::browse::Browse;
use super::calls::Calls;
use super::composer::Composer;
use super::document::Document;
use super::history::History;
use super::pager::Pager;
use super::picker::{Choice, Picker};
use super::reading::Read;
use super::review::Review;
use super::scroll::{self, Move, Scroll};
use super::sessions::{Peek, Sessions};
use super::setup::Setup;
use super::wrap::{self, Para};
use super::{models, theme};
use crate::protocol::{Mode, RuleLine, Ruling, Status, Theme};

const WIDTH: u16 = 88;

pub enum Overlay {
    Page {
        title: String,
        scope: Scope,
        /// The argument for the actions of its scope.
        subject: String,
        document: Document,
        scroll: Scroll,
    },
    List {
        title: &'static str,
        query: Box<Composer>,
        picker: Picker,
    },
    /// Its text becomes the action's argument.
    Line {
        title: &'static str,
        field: Box<Composer>,
        action: Action,
    },
    History(Box<History>),
    Pager(Box<Pager>),
    Sessions(Box<Sessions>),
    Peek(Box<Peek>),
    Review(Box<Review>),
    Setup(Box<Setup>),
}

impl Overlay {
    /// The keys of the focused scope come first.
    pub fn help(focused: Scope) -> Self {
        let column = table()
            .iter()
            .map(|entry| entry.triggers().iter().take(2).map(|name| name.len() + 2).sum())
            .max()
            .unwrap_or(0);
        let line = |entry: &Entry| {
            let keys = entry.triggers().into_iter().take(2).collect::<Vec<_>>().join(", ");
            Para::styled(entry.help, theme::PLAIN).led_by(Span::styled(format!("{keys:<column$}"), theme::ACCENT))
        };
        let section = |scope: Scope| {
            let lines = table().iter().filter(move |entry| entry.scope == scope).map(&line);
            [Para::default(), Para::styled(scope.title(), theme::BOLD)].into_iter().chain(lines)
        };
        let scopes = std::iter::once(focused)
            .chain(Scope::ALL.into_iter().filter(|scope| *scope != focused && *scope != Scope::Trust));
        Self::page("Help", scopes.flat_map(section).skip(1).collect())
    }

    pub fn page(title: &str, paras: Vec<Para>) -> Self {
        Self::Page {
            title: title.into(),
            scope: Scope::Dialog,
            subject: String::new(),
            document: Document::new(paras),
            scroll: Scroll::at_start(),
        }
    }

    pub fn scope(&self) -> Scope {
        match self {
            Self::Page { scope, .. } => *scope,
            Self::History(_) => Scope::History,
            Self::Pager(pager) if pager.typing.is_none() => Scope::Pager,
            Self::Peek(_) => Scope::Peek,
            Self::Review(shown) if shown.review.request.is_view() => Scope::Changes,
            Self::Review(_) => Scope::Preview,
            _ => Scope::Dialog,
        }
    }

    /// The argument for the actions of its own scope.
    pub fn subject(&self) -> String {
        match self {
            Self::Page { subject, .. } => subject.clone(),
            Self::Peek(peek) => peek.id(),
            _ => String::new(),
        }
    }

    pub fn field(&mut self) -> Option<&mut Composer> {
        match self {
            Self::List { query: field, .. } | Self::Line { field, .. } => Some(field),
            Self::History(history) => Some(&mut history.field),
            Self::Setup(setup) => Some(&mut setup.field),
            Self::Sessions(sessions) => Some(&mut sessions.field),
            Self::Pager(pager) => pager.typing.as_deref_mut(),
            Self::Page { .. } | Self::Peek(_) | Self::Review(_) => None,
        }
    }

    /// Whether it takes the place of the panes.
    pub fn is_full(&self) -> bool {
        !matches!(self, Self::Page { .. } | Self::List { .. } | Self::Line { .. })
    }

    pub fn select(&mut self, by: isize) {
        match self {
            Self::List { picker, .. } => picker.select(by),
            Self::Sessions(sessions) => sessions.picker.select(by),
            Self::History(history) => history.select(by),
            Self::Review(review) => review.select(by),
            Self::Setup(setup) => setup.picker.select(by),
            _ => self.scroll(Move::Rows(by)),
        }
    }

    pub fn scroll(&mut self, movement: Move) {
        match (self, movement) {
            (Self::Page { scroll, .. }, _) => scroll.push(movement),
            (Self::Review(review), _) => review.scroll.push(movement),
            (Self::Pager(pager), _) => pager.move_by(movement),
            (Self::Peek(peek), _) => peek.conversation.scroll.push(movement),
            (Self::Sessions(sessions), _) => sessions.preview.conversation.scroll.push(movement),
            (Self::History(history), Move::Pages(pages)) => history.select(pages * 10),
            _ => {}
        }
    }

    /// Every action but the answers to a question, and those of dialogs.
    pub fn palette() -> Self {
        let offered = |entry: &&Entry| {
            let is_own = |scope| {
                entry.scope == scope
                    && !matches!(
                        entry.action,
                        Action::Select(_) | Action::Read(Read::Find) | Action::Browse(Browse::History)
                    )
            };
            entry.action != Action::Palette
                && (entry.scope == Scope::Everywhere
                    || [Scope::Composer, Scope::Reading, Scope::Log].into_iter().any(is_own))
        };
        let choice = |entry: &Entry| {
            let place = if [Scope::Everywhere, Scope::Composer].contains(&entry.scope) {
                String::new()
            } else {
                format!("{:?}: ", entry.scope)
            };
            Choice::new(place + entry.help, &entry.triggers().join(", "), entry.action)
        };
        let mut entries: Vec<_> = table().iter().filter(offered).collect();
        // What has no key is what a person comes here for.
        entries.sort_by_key(|entry| !entry.keys.is_empty());
        Self::List {
            title: "Actions",
            query: Box::default(),
            picker: Picker::new(entries.into_iter().map(choice).collect(), 0),
        }
    }

    pub fn modes(status: &Status) -> Self {
        let modes = Mode::ALL.map(|mode| (mode.name().to_owned(), mode.describe().to_owned()));
        Self::values("Permission mode", Action::PickMode, &modes, status.mode.name())
    }

    pub fn themes(current: Theme) -> Self {
        Self::values(
            "Theme",
            Action::PickTheme,
            &Theme::ALL.map(|(_, name, about)| (name.into(), about.into())),
            current.name(),
        )
    }

    pub fn rules(rules: &[RuleLine], suggested: &[(String, usize)]) -> Self {
        let add = |ruling: Ruling| {
            Choice::new(format!("+ new {} rule", ruling.name()), "saved for this project", Action::AddRule(ruling))
        };
        let suggestion = |(rule, count): &(String, usize)| Choice {
            argument: rule.clone(),
            ..Choice::new(
                format!("+ allow {rule}"),
                &format!("you approved this {count} times"),
                Action::AddRule(Ruling::Allow),
            )
        };
        let known = |(at, rule): (usize, &RuleLine)| {
            Choice::new(format!("{:<5} {}", rule.ruling.name(), rule.text), &rule.source, Action::AskToRemove(at))
        };
        let choices = [Ruling::Allow, Ruling::Ask, Ruling::Deny]
            .map(add)
            .into_iter()
            .chain(suggested.iter().map(suggestion))
            .chain(rules.iter().enumerate().map(known));
        Self::List {
            title: "Rules · Enter adds or removes",
            query: Box::default(),
            picker: Picker::new(choices.collect(), 0),
        }
    }

    pub fn new_rule(ruling: Ruling) -> Self {
        Self::Line {
            title: "New rule, such as Bash(git push *) or Read(secrets/**)",
            field: Box::default(),
            action: Action::AddRule(ruling),
        }
    }

    pub fn new_name(name: &str) -> Self {
        let mut field = Box::<Composer>::default();
        field.insert(name);
        Self::Line { title: "Name this conversation", field, action: Action::Rename }
    }

    pub fn removal(at: usize, rule: &RuleLine) -> Self {
        let remove =
            Choice::new(format!("Remove {} {}", rule.ruling.name(), rule.text), &rule.source, Action::Remove(at));
        let choices = vec![Choice::new("Keep it".into(), "", Action::Permissions), remove];
        Self::List { title: "Remove this rule?", query: Box::default(), picker: Picker::new(choices, 0) }
    }

    /// What Enter does here, and with which argument.
    pub fn chosen(self) -> Option<(Action, String)> {
        match self {
            Self::Page { .. }
            | Self::History(_)
            | Self::Pager(_)
            | Self::Peek(_)
            | Self::Review(_)
            | Self::Setup(_) => None,
            Self::List { title: models::TITLE, picker, query }
                if picker.chosen().is_none() || picker.is_loose(&query.text()) =>
            {
                Some((Action::PickModel, query.text()))
            }
            Self::Sessions(sessions) => sessions.picker.chosen().map(|choice| (choice.action, choice.argument.clone())),
            Self::List { picker, .. } => picker.chosen().map(|choice| (choice.action, choice.argument.clone())),
            Self::Line { field, action, .. } => Some((action, field.text())),
        }
    }

    pub fn values(title: &'static str, action: Action, values: &[(String, String)], current: &str) -> Self {
        let choice = |(name, detail): &(String, String)| Choice {
            label: name.clone(),
            detail: detail.clone(),
            action,
            argument: name.clone(),
        };
        let selected = values.iter().position(|(name, _)| name == current).unwrap_or(0);
        Self::List { title, query: Box::default(), picker: Picker::new(values.iter().map(choice).collect(), selected) }
    }

    pub fn draw(&mut self, calls: &Calls, status: &Status, screen: Rect, frame: &mut Frame<'_>) {
        let width = WIDTH.min(screen.width);
        let (title, height) = match self {
            Self::History(history) => return history.draw(screen, frame),
            Self::Pager(pager) => return pager.draw(calls, screen, frame),
            Self::Setup(setup) => return setup.draw(status, screen, frame),
            Self::Review(review) => return review.draw(screen, frame),
            Self::Sessions(sessions) => return sessions.draw(screen, frame),
            Self::Peek(peek) => return peek.draw(true, screen, frame.buffer_mut()),
            Self::Page { title, document, .. } => {
                (title.as_str(), scroll::height(document, width.saturating_sub(4).into(), screen.height))
            }
            Self::List { title, picker, .. } => (*title, picker.height() + 1),
            Self::Line { title, field, .. } => (*title, field.height(width.saturating_sub(6), 8)),
        };
        let height = (height + 2).min(screen.height);
        let area =
            Rect::new(screen.x + (screen.width - width) / 2, screen.y + (screen.height - height).min(3), width, height);
        let mut block = theme::pane(&crate::text::one_line(title, 200), true, theme::ACCENT);
        let inner = block.inner(area);
        // A wide character that reaches under the border would be drawn in its place.
        for beside in area.rows().filter_map(|row| Some((row.x.checked_sub(1)?, row.y))) {
            let cell = frame.buffer_mut().cell_mut(beside).filter(|cell| wrap::cells(cell.symbol()) > 1);
            cell.into_iter().for_each(|cell| cell.reset());
        }
        frame.render_widget(Clear, area);
        match self {
            Self::Page { document, scroll, .. } => {
                let hidden = scroll.draw(document, inner, frame.buffer_mut());
                if hidden.below {
                    block = block.title_bottom(theme::corner("↓ more", theme::PLAIN));
                }
            }
            Self::Line { field, .. } => field.draw("› ", true, inner, frame),
            Self::List { query, picker, .. } => {
                let [field, list] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(inner);
                query.draw("› ", true, field, frame);
                picker.draw(list, frame.buffer_mut());
            }
            _ => {}
        }
        frame.render_widget(block, area);
    }
}

pub fn slash_commands(more: impl Iterator<Item = Choice>) -> Picker {
    let (more, choices): (Vec<_>, _) = (
        more.collect(),
        table().iter().flat_map(|entry| {
            entry.slash.iter().take(1).map(|name| Choice::new(format!("/{name}"), entry.help, entry.action))
        }),
    );
    let choices: Vec<_> = choices.filter(|own| more.iter().all(|skill| skill.label != own.label)).collect();
    Picker::new([choices, more].concat(), 0)
}
