//! The terminal's own background and 16 colours, so that light and dark themes both work.

use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
/// Bright black is unreadable in some themes, so faint text is the default colour, dimmed.
pub const FAINT: Style = Style::new().dim();
pub const ACCENT: Style = Style::new().cyan();
pub const GOOD: Style = Style::new().green();
pub const BAD: Style = Style::new().red();
pub const ATTENTION: Style = Style::new().yellow();
pub const MATCH: Style = Style::new().yellow().reversed();
pub const CURRENT_MATCH: Style = Style::new().cyan().reversed().bold().underlined();
pub const SELECTED: Style = Style::new().reversed();

/// Backgrounds that only a theme with its own fills in. These values stand for them until then.
pub const REMOVED_TINT: Color = Color::Rgb(1, 0, 1);
pub const ADDED_TINT: Color = Color::Rgb(1, 0, 2);
pub const BAND_TINT: Color = Color::Rgb(1, 0, 3);

/// The focused pane has a heavier border as well as a colour.
pub fn pane(title: &str, focused: bool, colour: Style) -> Block<'static> {
    let (border, title_style) =
        if focused { (BorderType::Thick, colour.bold()) } else { (BorderType::Rounded, BOLD.not_dim()) };
    Block::bordered()
        .border_type(border)
        .border_style(if focused || colour == ATTENTION { colour } else { FAINT })
        .padding(Padding::horizontal(1))
        .title(Span::styled(format!(" {title} "), title_style))
}

/// A remark at the right end of a border.
pub fn corner(text: &str, style: Style) -> Line<'static> {
    Line::from(Span::styled(format!(" {text} "), style.not_dim())).right_aligned()
}
