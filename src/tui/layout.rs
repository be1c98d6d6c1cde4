//! Where the panes go.

use std::time::{Duration, Instant};

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Span;

use super::actions::{self, Action};
use super::app::{App, Pane};
use super::calls::State;
use super::draft::Draft;
use super::overlay::Overlay;
use super::wrap::Para;
use super::{palette, status, theme, todos};
use crate::text;

/// Under this many columns the panes stack.
const SIDE_BY_SIDE: u16 = 100;
const PROMPT: &str = " › ";
const PLACEHOLDER: &str = "Ask for anything · / commands · @ files · ! shell";
const QUEUED_ROWS: usize = 3;
const SLOW_CALL: Duration = Duration::from_millis(500);

pub fn draw(app: &mut App, frame: &mut Frame<'_>, now: Instant) {
    let screen = frame.area();
    let queued = if app.is_busy() { &app.queued[..app.queued.len().min(QUEUED_ROWS)] } else { &[] };
    let next = queued.iter().map(|prompt| format!("   next: {}", text::one_line(prompt, screen.width.into())));
    let pending = app.status.pending.iter().filter(|_| app.is_busy()).map(|command| format!("   next: {command}"));
    let attached =
        (!app.status.attachments.is_empty()).then(|| format!("   attached: {}", app.status.attachments.join(", ")));
    let back = (!queued.is_empty() && app.composer.is_empty() && app.focus == Pane::Conversation)
        .then(|| format!("   {} takes it back", actions::key_of(Action::Draft(Draft::Earlier))));
    let queued: Vec<_> = next.chain(back).chain(pending).chain(attached).collect();
    let mut activity = status::activity(app, now, screen.width);
    let hint = app.guide.iter().map(|guide| Para::styled(guide.hint(), theme::ACCENT.bold()).led_by(Span::raw("   ")));
    activity.extend(hint.flat_map(|hint| hint.wrap(screen.width.into())).take(3));
    let full = app.overlays.iter().rposition(|overlay| overlay.is_full());
    let heights = [
        Fill(1),
        Length(activity.len() as u16),
        Length(queued.len() as u16),
        Length(app.completions.as_ref().map_or(0, |completions| completions.height())),
        Length(if full.is_some() {
            0
        } else {
            app.composer.height(screen.width.saturating_sub(3), (screen.height / 4).min(10))
        }),
        Length(1),
    ];
    let [main, activity_area, queued_area, completions, composer, status_line] =
        Layout::vertical(heights).areas(screen);

    frame.render_widget(ratatui::text::Text::from(activity), activity_area);
    for (line, row) in queued.into_iter().zip(queued_area.rows()) {
        frame.render_widget(Span::styled(line, theme::FAINT), row);
    }
    if let Some(picker) = &app.completions {
        picker.draw(Rect { x: completions.x + 1, ..completions }.intersection(completions), frame.buffer_mut());
    }
    let focused = |pane| app.focus == pane && app.overlays.is_empty();
    let (writing, browsing, keys) = (focused(Pane::Conversation), focused(Pane::Log), app.keys(now));
    let is_typing = writing && !app.conversation.is_reading();
    app.composer.draw(if app.composer.is_shell_command() { " $ " } else { PROMPT }, is_typing, composer, frame);
    if app.composer.is_empty() && is_typing {
        let [_, rest] = Layout::horizontal([Length(3), Fill(1)]).areas(composer);
        frame.render_widget(
            Span::styled(if app.is_busy() { "Type to steer it at its next step" } else { PLACEHOLDER }, theme::FAINT),
            rest,
        );
    }
    status::draw(app, now, status_line, frame);

    let [conversation, log, permission] =
        panes(app, if full.is_some() { Some(Pane::Conversation) } else { app.zoomed }, main);
    if let Some(full) = full {
        app.overlays[full].draw(&app.calls, &app.status, conversation, frame);
    } else if !conversation.is_empty() {
        let title = app.status.name.as_deref().unwrap_or("Conversation");
        let [conversation, list] =
            Layout::vertical([Fill(1), Length(todos::height(&app.calls.todos, conversation.height))])
                .areas(conversation);
        todos::draw(&app.calls.todos, list, frame.buffer_mut());
        app.conversation.has_draft = !app.composer.is_empty();
        app.conversation.draw(
            &app.calls,
            title,
            Some(&app.status.workspace),
            writing,
            conversation,
            frame.buffer_mut(),
        );
    }
    if !log.is_empty() {
        app.log.draw(&app.calls, browsing, now, log, frame.buffer_mut());
    }
    app.permission.draw(&app.calls, app.status.mode, keys, permission, frame);
    if let Some(top) = app.overlays.last_mut().filter(|top| !top.is_full()) {
        top.draw(&app.calls, &app.status, main, frame);
    }
    (app.mouse.panes, app.mouse.main) = ([conversation, log, permission], main);
    app.finish_selection(frame.buffer_mut(), now);
    let previewed = match app.overlays.last() {
        Some(Overlay::List { picker, .. }) => picker
            .chosen()
            .filter(|choice| choice.action == Action::PickTheme)
            .and_then(|choice| choice.argument.parse().ok()),
        _ => None,
    };
    palette::paint(previewed.unwrap_or(app.theme), frame.buffer_mut());
}

/// The conversation, the log and the permission pane. One that is hidden has an empty area; a question never is.
fn panes(app: &mut App, zoomed: Option<Pane>, area: Rect) -> [Rect; 3] {
    let (asking, share) = (app.permission.front().is_some(), app.share);
    let is_alone = app.hides_panes && (app.focus == Pane::Conversation || (asking && app.focus == Pane::Permission));
    let zoomed = zoomed.or(is_alone.then_some(Pane::Conversation));
    let mut split_off_permission = |column: Rect, limit: u16| {
        let height = app.permission.height(&app.calls, column.width, limit.max(if asking { 7 } else { 3 }));
        Layout::vertical([Fill(1), Length(height)]).areas::<2>(column)
    };
    match zoomed {
        Some(Pane::Permission) => [Rect::ZERO, Rect::ZERO, area],
        Some(pane) => {
            let [zoomed, permission] =
                if asking { split_off_permission(area, area.height / 2) } else { [area, Rect::ZERO] };
            if pane == Pane::Log { [Rect::ZERO, zoomed, permission] } else { [zoomed, Rect::ZERO, permission] }
        }
        None if area.width >= SIDE_BY_SIDE => {
            let [conversation, right] = Layout::horizontal([Fill(share), Fill(100 - share)]).areas(area);
            let [log, permission] =
                split_off_permission(right, if asking { area.height.saturating_sub(8) } else { area.height / 5 });
            [conversation, log, permission]
        }
        None => {
            let is_browsing = app.focus == Pane::Log;
            let limit = match (asking, is_browsing) {
                (true, false) => area.height.saturating_sub(7),
                (false, false) if app.focus == Pane::Permission => area.height / 3,
                _ => area.height / 8,
            };
            let [rest, permission] = split_off_permission(area, limit);
            let current = app.calls.current().map(|current| &app.calls[current]).filter(|row| !row.awaits_answer);
            let is_running = current
                .is_some_and(|row| matches!(row.state, State::Running { since, .. } if since.elapsed() > SLOW_CALL));
            let log_height = match app.calls.count() {
                _ if is_browsing => rest.height.saturating_sub(4).max(rest.height.min(8)),
                _ if rest.height < 7 => 0,
                // A slow command's output is worth the room.
                _ if is_running => rest.height / 2,
                count => (count.clamp(1, 12) as u16 + 2).min(rest.height / 3).max(3),
            };
            let more = (i32::from(rest.height) * (50 - i32::from(share)) / 50) as i16;
            let log_height = if log_height == 0 || is_browsing {
                log_height
            } else {
                log_height.saturating_add_signed(more).clamp(3, (rest.height - 3).max(log_height))
            };
            let [conversation, log] = Layout::vertical([Fill(1), Length(log_height)]).areas(rest);
            [conversation, log, permission]
        }
    }
}
