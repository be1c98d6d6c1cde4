//! The todo list, which stays in view below the conversation until all of it is done.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Span, Text};
use ratatui::widgets::Widget;

use super::theme;
use super::wrap::{self, Para};
use crate::protocol::{Progress, Todo};
use crate::text;

const MAX_ROWS: u16 = 8;

pub fn para(todo: &Todo) -> Para {
    let (mark, colour, style) = match todo.status {
        Progress::Completed => ("✓ ", theme::GOOD, theme::FAINT),
        Progress::InProgress => ("▸ ", theme::ACCENT, theme::BOLD),
        Progress::Pending => ("· ", theme::PLAIN, theme::PLAIN),
    };
    Para::styled(text::one_line(&todo.content, 500), style).led_by(Span::styled(mark, colour))
}

/// With its border, out of so many rows.
pub fn height(todos: &[Todo], room: u16) -> u16 {
    let rows = (todos.len().min(MAX_ROWS.into()) as u16).min(room.saturating_sub(5) / 4);
    if rows > 0 && todos.iter().any(|todo| todo.status != Progress::Completed) { rows + 2 } else { 0 }
}

/// Where not all fit, those that are done give way.
pub fn draw(todos: &[Todo], area: Rect, buffer: &mut Buffer) {
    let done = todos.iter().filter(|todo| todo.status == Progress::Completed).count();
    let block = theme::pane("Todo", false, theme::ACCENT)
        .title(theme::corner(&format!("{done} of {} done", todos.len()), theme::PLAIN));
    let (inner, first_with) = (block.inner(area), |status| todos.iter().position(|todo| todo.status == status));
    let current = first_with(Progress::InProgress).or_else(|| first_with(Progress::Pending)).unwrap_or(0);
    let row = |todo| {
        let (para, room) = (para(todo), usize::from(inner.width).saturating_sub(2));
        para.lead
            .iter()
            .cloned()
            .chain([Span::styled(wrap::clip(&para.text(), room), para.spans[0].style)])
            .collect::<Vec<_>>()
    };
    let shown =
        todos.iter().skip(current.min(todos.len().saturating_sub(inner.height.into()))).take(inner.height.into());
    Text::from_iter(shown.map(row)).render(inner, buffer);
    block.render(area, buffer);
}
