//! The status line, and the line that says what the agent is doing.

use std::time::{Duration, Instant};

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::actions::{self, Action, Scope};
use super::app::{Activity, App, SPINNER_STEP};
use super::browse::Browse;
use super::calls::{Row, State};
use super::draft::Draft;
use super::overlay::Overlay;
use super::reading::Read;
use super::scroll::Move;
use super::theme;
use super::undo::Undo;
use super::wrap::{self, Para, Spans};
use crate::protocol::Mode;
use crate::text;

/// A command that takes longer is offered the background.
const SLOW: Duration = Duration::from_secs(2);
const SPINNER: [&str; 4] = ["◐", "◓", "◑", "◒"];
/// A stream that is silent this long says so.
const SILENCE: Duration = Duration::from_secs(3);

/// The rows above the composer: a retry's reason and countdown, or a remark.
pub fn activity(app: &App, now: Instant, width: u16) -> Vec<Line<'static>> {
    let text = match (&app.flash, &app.activity) {
        _ if let Some(description) = app.describe_pending_key(now) => description,
        (Some((remark, _)), _) => remark.clone(),
        (_, Some((Activity::HeldUp(reason), _))) => format!("{reason}…"),
        (_, Some((Activity::Retrying(retry), since))) => {
            let left = (*since + retry.wait).saturating_duration_since(now).as_secs_f32().ceil();
            let when = if left > 0.0 { format!("Retrying in {left} s") } else { "Retrying".into() };
            format!("{when} ({} of {}). {}", retry.attempt, retry.limit, retry.reason)
        }
        _ => return Vec::new(),
    };
    let mut rows =
        Para::styled(text::one_line(&text, 400), theme::ATTENTION).led_by(Span::raw("   ")).wrap(width.into());
    rows.truncate(2);
    rows
}

fn doing(app: &App, now: Instant) -> Option<Span<'static>> {
    let (activity, since) = app.activity.as_ref()?;
    if app.permission.front().is_some() {
        return Some(Span::styled("? asking", theme::ATTENTION));
    }
    let elapsed = now.saturating_duration_since(*since);
    let what = match activity {
        Activity::Thinking | Activity::Writing | Activity::Calling { .. } if elapsed >= SILENCE => {
            format!("no text for {} s", elapsed.as_secs())
        }
        Activity::Waiting if elapsed >= SILENCE => format!("waiting {} s", elapsed.as_secs()),
        Activity::Waiting | Activity::HeldUp(_) | Activity::Retrying(_) => "waiting".into(),
        Activity::Thinking => "thinking".into(),
        Activity::Writing => "writing".into(),
        Activity::Calling { tool, bytes } => format!("{} {}", text::one_line(tool, 20), text::size(*bytes as u64)),
        Activity::Running => "running".into(),
    };
    let step = now.saturating_duration_since(app.started).as_millis() / SPINNER_STEP.as_millis();
    Some(Span::styled(format!("{} {what}", SPINNER[step as usize % SPINNER.len()]), theme::ACCENT))
}

/// Most useful first.
fn hints(app: &App) -> Vec<(Action, Scope)> {
    let anywhere = |action| (action, Scope::Everywhere);
    let own = match app.scope() {
        scope @ (Scope::History | Scope::Pager) => {
            let help = (scope == Scope::Pager).then_some(anywhere(Action::Help));
            return [(Action::Back, Scope::Dialog)].into_iter().chain(help).chain(actions::of_dialog(scope)).collect();
        }
        scope @ (Scope::Changes | Scope::Preview) => {
            let moves = vec![(Action::Select(1), Scope::Dialog), anywhere(Action::Scroll(Move::Pages(1)))];
            return [vec![(Action::Back, Scope::Dialog)], actions::of_dialog(scope), moves].concat();
        }
        scope if matches!(app.overlays.last(), Some(Overlay::Page { .. } | Overlay::Peek(_))) => {
            return [
                actions::of_dialog(scope),
                vec![anywhere(Action::Scroll(Move::Pages(1))), (Action::Back, Scope::Dialog)],
            ]
            .concat();
        }
        Scope::Dialog => return vec![(Action::Confirm, Scope::Dialog), (Action::Back, Scope::Dialog)],
        Scope::Log => {
            let row = app.log.chosen(&app.calls).map(|at| &app.calls[at]);
            let undo = row.filter(|row| row.stands()).map(|_| Action::Undo(Undo::Call));
            let diff = row.and_then(|row| row.changes()).map(|_| Action::Undo(Undo::DiffCall));
            let all = [
                Some(Action::Select(1)),
                Some(Action::Browse(Browse::Open)),
                app.chosen_task().map(|_| Action::StopTask),
                undo,
                diff,
                Some(Action::Browse(Browse::History)),
            ];
            all.into_iter().flatten().map(|action| (action, Scope::Log)).collect()
        }
        Scope::Reading => {
            let matches = app.conversation.marks.iter().flat_map(|_| [Read::NextMatch(false), Read::NextMatch(true)]);
            let own = [Read::End]
                .into_iter()
                .chain(matches)
                .chain([Read::CopyPart, Read::CopyMessage, Read::Open, Read::Find])
                .map(Action::Read);
            return [Action::Select(1)]
                .into_iter()
                .chain(own)
                .map(|action| (action, Scope::Reading))
                .chain([anywhere(Action::Help)])
                .collect();
        }
        Scope::Composer if app.completions.is_some() => {
            return vec![
                (Action::Complete, Scope::Composer),
                (Action::Select(1), Scope::Dialog),
                (Action::Back, Scope::Dialog),
            ];
        }
        Scope::Composer if !app.composer.is_empty() => {
            let more = Action::Draft(if app.composer.has_folds() { Draft::Unfold } else { Draft::Editor });
            [Action::Send, Action::NewLine, more].map(|action| (action, Scope::Composer)).into()
        }
        Scope::Composer if !app.status.attachments.is_empty() => vec![(Action::Detach, Scope::Composer)],
        _ => Vec::new(),
    };
    let interrupt = (app.activity.is_some() && app.zoomed.is_none()).then(|| anywhere(Action::Escape));
    let help = (app.scope() != Scope::Composer || app.composer.is_empty()).then(|| anywhere(Action::Help));
    let is_idle = app.scope() == Scope::Composer && app.composer.is_empty();
    let extras = [Action::Palette, Action::Read(Read::Begin)].map(anywhere).into_iter().filter(|_| is_idle);
    let shown = app.hides_panes.then(|| anywhere(Action::HidePanes));
    let is_slow = |row: &Row| matches!(row.state, State::Running { since, .. } if since.elapsed() > SLOW);
    let background = app.runs_command() && app.calls.current().is_some_and(|at| is_slow(&app.calls[at]));
    interrupt
        .into_iter()
        .chain(background.then(|| anywhere(Action::Background)))
        .chain(own)
        .chain([anywhere(Action::NextPane)])
        .chain(help)
        .chain(shown)
        .chain([anywhere(Action::Zoom)])
        .chain(extras)
        .collect()
}

pub fn draw(app: &App, now: Instant, area: Rect, frame: &mut Frame<'_>) {
    let status = &app.status;
    let mode = Span::styled(
        status.mode.name(),
        if status.mode == Mode::Default { theme::PLAIN } else { theme::ATTENTION.bold() },
    );
    let context = status.context_percent.map(|percent| format!("{percent}% context"));
    let (usage, effort) = (status.spending.usage(), status.effort.iter().map(|effort| format!(" {effort}")));
    let cost = status.cost_usd.map_or("cost unknown".into(), |cost| format!("${cost:.2}"));
    let tokens = (usage.total() > 0).then(|| format!("{} tokens", text::tokens(usage.total())));
    let cached = (usage.cache_read > 0).then(|| format!("{}% cached", usage.cached_percent()));
    let facts =
        [Some(text::one_line(&status.model, 40) + &effort.collect::<String>()), context, Some(cost), tokens, cached];
    let facts = facts.into_iter().flatten().map(|fact| Span::styled(fact, theme::FAINT));
    let tasks =
        (!status.tasks.is_empty()).then(|| Span::styled(format!("{} in /tasks", status.tasks.len()), theme::ACCENT));
    let mut left: Spans = std::iter::once(mode).chain(tasks).chain(facts).collect();
    let doing = doing(app, now);
    let style = |action| match app.preview_arms().filter(|_| action == Action::Undo(Undo::Confirm)) {
        Some(armed) if armed > now => theme::FAINT,
        Some(_) => theme::ATTENTION.bold(),
        None => theme::ACCENT,
    };
    let mut right: Vec<Spans> =
        hints(app).into_iter().map(|(action, scope)| actions::hint(action, scope, style(action))).collect();

    // In a narrow window the figures give way first, then the hints from the least useful on, then the model.
    let fits = |left: &Spans, right: &[Spans]| {
        let used: usize = left
            .iter()
            .chain(&doing)
            .map(|span| span.width() + 3)
            .chain(right.iter().map(|hint| wrap::width(hint) + 2))
            .sum();
        used <= area.width.into()
    };
    let is_idle = app.scope() == Scope::Composer && app.composer.is_empty() && app.activity.is_none();
    let kept = if app.overlays.last().is_some_and(Overlay::is_full) { 1 } else { 2 };
    while !fits(&left, &right) && left.len() + right.len() > 1 {
        // With nothing else to do, the context and the cost matter more than the rarer hints.
        if is_idle && left.len() <= 4 && right.len() > 2 {
            right.pop();
        } else if left.len() > kept || right.len() < 2 && left.len() > 1 {
            left.pop();
        } else {
            right.pop();
        }
    }
    let left = left
        .into_iter()
        .chain(doing)
        .enumerate()
        .flat_map(|(n, span)| [Span::styled(if n == 0 { " " } else { " · " }, theme::FAINT), span]);
    let right = right.into_iter().flat_map(|hint| std::iter::once(Span::raw("  ")).chain(hint)).chain([Span::raw(" ")]);
    frame.render_widget(Line::from_iter(right).right_aligned(), area);
    frame.render_widget(Line::from_iter(left), area);
}
