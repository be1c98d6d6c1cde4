//! The permission pane: the open question with all its facts or, without one, the mode and the latest decisions.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span, Text};

use super::actions::{self, Action, Scope};
use super::calls::{Calls, State};
use super::choice::{self, Picks};
use super::composer::Composer;
use super::document::{self, Document};
use super::scroll::{self, Move, Scroll};
use super::wrap::{self, Para, Spans};
use super::{diff, form, log, theme};
use crate::protocol::{CallId, CallResult, Confinement, Ending, Mode, Part, Preview, Question, Ruling};
use crate::text;

const IDLE_DECISIONS: usize = 3;
const REHEARSAL_LINES: usize = 6;

#[derive(Default)]
pub struct Permission {
    /// The first is on show.
    queue: Vec<Open>,
    /// Of the current reply's questions.
    pub settled: usize,
    /// Whether the last frame showed enough of the question to answer it.
    pub legible: bool,
}

pub struct Open {
    pub question: Question,
    pub stage: Stage,
    pub picks: Picks,
    /// The subagent or the skill that asks.
    author: Option<String>,
    document: Document,
    scroll: Scroll,
}

pub enum Stage {
    Choosing,
    /// Shows the rules that `s` would add, and waits for Enter.
    Confirming,
    Typing(Field, Box<Composer>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Reason,
    Rules,
    Input,
    OwnWords,
    /// One of a form's.
    Form(usize),
}

impl Open {
    pub fn enter(&mut self, stage: Stage) {
        let heading = |text: &str| vec![Para::styled(text, theme::BOLD)];
        self.document = Document::new(match stage {
            Stage::Confirming => grants(&self.question),
            Stage::Typing(Field::Rules, _) => heading("Run this call, and in this project always allow:"),
            Stage::Typing(Field::Form(at), _) if let Some(wanted) = self.form() => {
                form::paras(&text::one_line(&self.question.call.tool, 300), wanted, Some(at))
            }
            Stage::Typing(Field::Input, _) if self.is_plan() => heading("Edit the plan, then accept it:"),
            Stage::Typing(Field::Input, _) => {
                heading(&format!("Edit this {} call, then run it:", text::one_line(&self.question.call.tool, 40)))
            }
            _ => {
                let author = self.author.iter().map(|author| Para::styled(wrap::clip(author, 150), theme::ACCENT));
                author.chain(facts(&self.question, &self.picks)).collect()
            }
        });
        self.stage = stage;
        self.scroll = if self.edited_field().is_some() { Scroll::default() } else { Scroll::at_start() };
    }

    pub fn is_plan(&self) -> bool {
        matches!(self.question.preview, Preview::Plan(_))
    }

    pub fn rows(&self) -> usize {
        self.document.paras.len()
    }

    pub fn type_into(&mut self, field: Field, start: &str) {
        let mut composer = Box::<Composer>::default();
        composer.insert(start);
        self.enter(Stage::Typing(field, composer));
    }

    pub fn scope(&self) -> Scope {
        match self.stage {
            Stage::Typing(Field::Form(_), _) => Scope::Field,
            Stage::Choosing if self.form().is_some() => Scope::Form,
            Stage::Choosing if let Some(choice) = self.choice() => {
                if choice.takes_text {
                    Scope::Choice
                } else {
                    Scope::Consent
                }
            }
            Stage::Choosing if self.is_plan() => Scope::Plan,
            Stage::Choosing => Scope::Question,
            _ => Scope::Dialog,
        }
    }

    pub fn offers(&self, action: Action) -> bool {
        let remedies = self.question.verdict.remedies();
        match action {
            Action::AllowSession => !remedies.is_empty() || self.is_plan(),
            Action::Tick => self.choice().is_some_and(|choice| choice.takes_several),
            // The editor could not show hidden characters.
            Action::Save => !remedies.is_empty() && remedies.iter().all(|rule| text::reveal(rule) == *rule),
            Action::Rehearse => matches!(self.question.preview, Preview::Command { .. }),
            Action::Edit => self.question.editable.is_some() || self.form().is_some_and(|form| !form.fields.is_empty()),
            _ => true,
        }
    }

    pub fn scroll(&mut self, movement: Move) {
        self.scroll.push(movement);
    }

    fn keys(&self, width: usize, state: Keys) -> Vec<Line<'static>> {
        let hint = |action, scope| {
            actions::hint(action, scope, if state == Keys::Live { theme::ATTENTION.bold() } else { theme::FAINT })
        };
        let hints: Vec<Spans> = match self.stage {
            _ if state == Keys::Elsewhere => {
                vec![vec![Span::styled("Tab", theme::ATTENTION.bold()), Span::raw(" to answer")]]
            }
            Stage::Choosing => {
                let choices = [
                    Action::Select(1),
                    Action::Tick,
                    Action::Pick(None),
                    Action::Pick(Some(1)),
                    Action::Pick(Some(0)),
                    Action::AllowOnce,
                    Action::AllowSession,
                    Action::Save,
                    Action::Deny,
                    Action::DenyWithReason,
                    Action::Edit,
                    Action::Rehearse,
                ];
                choices
                    .into_iter()
                    .filter(|action| self.offers(*action))
                    .map(|action| hint(action, self.scope()))
                    .filter(|hint| !hint.is_empty())
                    .collect()
            }
            Stage::Typing(Field::Form(_), _) => [1, -1, 0].map(|by| hint(Action::NextField(by), Scope::Field)).into(),
            Stage::Typing(Field::Input, _) => {
                [Action::Confirm, Action::NewLine, Action::Back].map(|action| hint(action, Scope::Dialog)).into()
            }
            _ => [Action::Confirm, Action::Back].map(|action| hint(action, Scope::Dialog)).into(),
        };
        let mut lines = vec![Line::default()];
        for hint in hints {
            match lines.last_mut() {
                Some(line) if line.spans.is_empty() => line.spans = hint,
                Some(line) if line.width() + 2 + wrap::width(&hint) <= width => {
                    line.spans.extend([Span::raw("  ")].into_iter().chain(hint))
                }
                _ => lines.push(hint.into()),
            }
        }
        lines
    }

    fn field_rows(&self, width: u16, limit: u16) -> u16 {
        match &self.stage {
            Stage::Typing(field, composer) => composer.height(width.saturating_sub(field.prompt().len() as u16), limit),
            _ => 0,
        }
    }
}

impl Field {
    fn prompt(self) -> &'static str {
        if self == Self::Reason { "Why not? " } else { "> " }
    }
}

/// Where the keyboard is, as far as the question is concerned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    Elsewhere,
    Arming,
    Live,
}

impl Permission {
    pub fn front(&self) -> Option<&Open> {
        self.queue.first()
    }

    pub fn front_mut(&mut self) -> Option<&mut Open> {
        self.queue.first_mut()
    }

    pub fn ask(&mut self, question: Question, author: Option<String>) {
        let earlier = self.queue.iter().position(|open| open.question.call.id == question.call.id);
        let (document, scroll, picks) = Default::default();
        let mut open = Open { question, author, stage: Stage::Choosing, document, scroll, picks };
        open.enter(Stage::Choosing);
        match earlier {
            Some(at) => self.queue[at] = open,
            None => self.queue.push(open),
        }
    }

    pub fn close(&mut self, call: &CallId) {
        // A call's own question can come back, and is not one of the reply's questions.
        self.settled += self
            .queue
            .extract_if(.., |open| open.question.call.id == *call)
            .filter(|open| !open.question.preview.is_calls_own())
            .count();
    }

    /// The height that it wants at this width, with its border.
    pub fn height(&mut self, calls: &Calls, width: u16, limit: u16) -> u16 {
        let width = usize::from(width.saturating_sub(4));
        let inner = match self.queue.first_mut() {
            Some(open) => {
                scroll::height(&mut open.document, width, limit)
                    + 1
                    + open.field_rows(width as u16, limit)
                    + open.keys(width, Keys::Live).len() as u16
            }
            None => 1 + calls.decided.len().min(IDLE_DECISIONS) as u16,
        };
        (inner + 2).min(limit)
    }

    pub fn draw(&mut self, calls: &Calls, mode: Mode, keys: Keys, area: Rect, frame: &mut Frame<'_>) {
        let focused = keys != Keys::Elsewhere;
        let waiting = self.queue.len();
        let Some(open) = self.queue.first_mut() else {
            let block = theme::pane("Permission", focused, theme::ACCENT);
            frame.render_widget(idle(calls, mode, block.inner(area)), block.inner(area));
            return frame.render_widget(block, area);
        };
        let is_queued = |id: &&CallId| calls.get(id).is_some_and(|row| matches!(row.state, State::Queued));
        let total = self.settled + waiting + open.question.upcoming.iter().filter(is_queued).count();
        let position = theme::corner(&format!("{} of {total}", self.settled + 1), theme::ATTENTION.bold());
        let title = if open.is_plan() { "Permission · carry out this plan?" } else { "Permission" };
        let mut block = theme::pane(title, focused, theme::ATTENTION);
        if total > 1 || !open.question.preview.is_calls_own() {
            block = block.title(position);
        }
        let inner = block.inner(area);
        let hints = open.keys(inner.width.into(), keys);
        let heights = [
            Constraint::Fill(1),
            Constraint::Length(1),
            Constraint::Length(open.field_rows(inner.width, inner.height.saturating_sub(2 + hints.len() as u16))),
            Constraint::Length(hints.len() as u16),
        ];
        let [body, gap, reason, bottom] = Layout::vertical(heights).areas(inner);

        let hidden = open.scroll.draw(&mut open.document, body, frame.buffer_mut());
        let arrows =
            [(hidden.above, "↑"), (hidden.below, "↓")].map(|(shown, arrow)| if shown { arrow } else { "" }).concat();
        if !arrows.is_empty() {
            frame.render_widget(
                Span::styled(
                    format!(
                        "{arrows} more{}",
                        if focused {
                            format!(" · scroll, or {} to zoom", actions::key_of(Action::Zoom))
                        } else {
                            String::new()
                        }
                    ),
                    theme::ATTENTION.reversed(),
                ),
                gap,
            );
        }
        self.legible = body.height > 0 && body.width >= 12 && gap.height > 0;
        if !self.legible {
            block = block.title_bottom(theme::corner("window too small", theme::BAD));
        }
        if let Stage::Typing(field, composer) = &mut open.stage {
            if composer.height(reason.width.saturating_sub(field.prompt().len() as u16), reason.height + 1)
                > reason.height
            {
                frame.render_widget(
                    Span::styled(
                        format!("↑↓ more · move the cursor, or {} to zoom", actions::key_of(Action::Zoom)),
                        theme::ATTENTION.reversed(),
                    ),
                    gap,
                );
            }
            composer.draw(field.prompt(), focused, reason, frame);
        }
        frame.render_widget(Text::from(hints), bottom);
        frame.render_widget(block, area);
    }
}

fn idle(calls: &Calls, mode: Mode, area: Rect) -> Text<'static> {
    let mode = Line::from(vec![
        Span::styled(mode.name(), theme::BOLD),
        Span::styled(format!(" · {}", mode.describe()), theme::FAINT),
    ]);
    let decision = |at: &usize| {
        let row = &calls[*at];
        let (allowed, grounds) = row.grounds()?;
        let room = usize::from(area.width).saturating_sub(4);
        let call = format!("{} {}", row.tool(), row.subject);
        let call = wrap::clip(&call, room.saturating_sub(wrap::cells(&grounds)).max(room / 2));
        let grounds = Span::styled(format!("  {}", wrap::clip(&grounds, room - wrap::cells(&call))), theme::FAINT);
        Some(Line::from(vec![
            if allowed { Span::styled("✓ ", theme::GOOD) } else { Span::styled("⊘ ", theme::BAD) },
            call.into(),
            grounds,
        ]))
    };
    let latest = &calls.decided[calls.decided.len().saturating_sub(usize::from(area.height).saturating_sub(1))..];
    std::iter::once(mode).chain(latest.iter().filter_map(decision)).collect()
}

pub fn part(part: &Part) -> Para {
    let (mark, style) = match part.ruling {
        Ruling::Allow => ("✓ ", theme::GOOD),
        Ruling::Ask => ("? ", theme::ATTENTION),
        Ruling::Deny => ("⊘ ", theme::BAD),
    };
    let reason =
        Span::styled(text::reveal(&part.reason), if part.ruling == Ruling::Allow { theme::FAINT } else { style });
    Para::new(vec![text::one_line(&part.text, 160).into(), "  ".into(), reason]).led_by(Span::styled(mark, style))
}

fn facts(question: &Question, picks: &Picks) -> Vec<Para> {
    let tool = text::one_line(&question.call.tool, 300);
    let parts = question.verdict.parts.iter().map(part);
    match &question.preview {
        Preview::Command { text: command, dir } => {
            let mut paras = Para::marked(&Span::styled("$ ", theme::ACCENT), &text::reveal(command), theme::BOLD);
            paras.extend(dir.iter().map(|dir| Para::styled(format!("  in {}", text::reveal(dir)), theme::PLAIN)));
            if let Some(said) = &question.stopped_with {
                paras.push(Para::styled(
                    format!("It failed while confined: {}", text::one_line(&text::plain(said), 200)),
                    theme::PLAIN,
                ));
            } else if question.verdict.confinement == Confinement::Sandbox {
                paras.push(Para::styled("  in the sandbox", theme::PLAIN));
            }
            // A long command must not push out of view what is being asked about.
            let (first, rest): (Vec<_>, Vec<_>) =
                question.verdict.parts.iter().partition(|part| paras.len() > 6 && part.ruling != Ruling::Allow);
            let rehearsal = question.rehearsal.as_deref().map(rehearsal).unwrap_or_default();
            first
                .into_iter()
                .map(part)
                .chain(paras)
                .chain(rest.into_iter().map(part))
                .chain(diff::gaps(&question.beyond_undo))
                .chain(rehearsal)
                .collect()
        }
        Preview::Diff(change) => {
            let title =
                format!("{} {}", if change.creates { "Create" } else { &tool }, text::one_line(&change.path, 4096));
            let title = Para::new(vec![Span::styled(title, theme::BOLD), Span::raw(format!("  {}", change.summary()))]);
            std::iter::once(title)
                .chain(parts)
                .chain(diff::cut(change, &question.call))
                .chain(diff::paras(change))
                .collect()
        }
        Preview::Form(wanted) => form::paras(&tool, wanted, None),
        Preview::Choice(choice) => choice::paras(choice, picks),
        Preview::Plan(plan) => choice::plan(plan),
        Preview::Input => {
            let input = std::iter::once(Para::styled(tool, theme::BOLD)).chain(log::input(&question.call));
            input.chain(parts).chain(diff::gaps(&question.beyond_undo)).collect()
        }
    }
}

fn rehearsal(outcome: &Result<CallResult, String>) -> Vec<Para> {
    let result = match outcome {
        Ok(result) => result,
        Err(why) => return vec![Para::default(), Para::styled(text::one_line(why, 1000), theme::BAD)],
    };
    let changes = result.changes.as_deref().cloned().unwrap_or_default();
    let files = match changes.count {
        0 if changes.gaps.is_empty() => "no file would change".into(),
        count => format!("{} would change", text::count(count, "file")),
    };
    let (ending, style) =
        if result.ending == Ending::Done { ("exit 0", theme::GOOD) } else { (&*result.summary, theme::BAD) };
    let mut paras = vec![
        Para::default(),
        Para::new(vec![
            Span::styled("Rehearsal  ", theme::BOLD),
            Span::styled(text::flat(ending), style),
            format!(" · {files}").into(),
        ]),
    ];
    let names: Vec<_> = changes.files.iter().map(|file| text::one_line(&file.path, 200)).collect();
    paras.extend((names.len() > 1).then(|| {
        Para::styled(names[..names.len().min(5)].join(", ") + if changes.count > 5 { ", …" } else { "" }, theme::PLAIN)
    }));
    paras.extend(
        changes.gaps.iter().map(|gap| Para::styled(format!("Also {}", text::one_line(gap, 500)), theme::ATTENTION)),
    );
    let output = document::output(&result.text);
    let cut = output.len().saturating_sub(REHEARSAL_LINES);
    paras
        .extend((cut > 0).then(|| {
            Para::styled(format!("{} before these, in the tool log", text::count(cut, "line")), theme::FAINT)
        }));
    paras.extend(output.into_iter().skip(cut).map(|line| line.led_by(Span::styled("│ ", theme::FAINT))));
    paras.extend(diff::files(&changes));
    paras
}

fn grants(question: &Question) -> Vec<Para> {
    let rules = question.verdict.session_remedies().into_iter();
    let rules = rules.flat_map(|rule| Para::marked(&Span::styled("+ ", theme::GOOD), &text::reveal(rule), theme::BOLD));
    std::iter::once(Para::styled("Run this call, and until you quit allow:", theme::PLAIN)).chain(rules).collect()
}
