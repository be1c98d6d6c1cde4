//! The themes. All else draws in the terminal's 16 colours, and a finished frame is translated.

use ratatui::buffer::Buffer;
use ratatui::style::Color;

use super::theme::{ADDED_TINT, BAND_TINT, REMOVED_TINT};
use crate::protocol::Theme;

/// From the 256 colours, which more terminals have than true colour.
struct Palette {
    /// The text and its background.
    base: Option<[u8; 2]>,
    /// Red, green, yellow, blue, magenta and cyan.
    hues: [Option<u8>; 6],
    /// Behind a removed line, an added one and a message. A terminal's own background is unknown, and gets none.
    tints: Option<[u8; 3]>,
}

const fn all(hues: [u8; 6]) -> [Option<u8>; 6] {
    [Some(hues[0]), Some(hues[1]), Some(hues[2]), Some(hues[3]), Some(hues[4]), Some(hues[5])]
}

pub fn paint(theme: Theme, buffer: &mut Buffer) {
    let palette = match theme {
        Theme::Terminal | Theme::Plain => Palette { base: None, hues: [None; 6], tints: None },
        Theme::Dark => {
            Palette { base: Some([252, 234]), hues: all([210, 114, 221, 111, 183, 80]), tints: Some([52, 22, 237]) }
        }
        Theme::Light => {
            Palette { base: Some([235, 231]), hues: all([124, 28, 130, 26, 91, 30]), tints: Some([224, 194, 254]) }
        }
        Theme::ColourBlind => Palette { base: None, hues: [Some(166), Some(33), None, None, None, None], tints: None },
    };
    let [text, ground] = palette.base.map_or([Color::Reset; 2], |base| base.map(Color::Indexed));
    let translate = |colour: Color, unset: Color| {
        let hue = match colour {
            _ if theme == Theme::Plain => return Color::Reset,
            Color::Reset => return unset,
            Color::Red | Color::LightRed => 0,
            Color::Green | Color::LightGreen => 1,
            Color::Yellow | Color::LightYellow => 2,
            Color::Blue | Color::LightBlue => 3,
            Color::Magenta | Color::LightMagenta => 4,
            Color::Cyan | Color::LightCyan => 5,
            _ => {
                let tint = [REMOVED_TINT, ADDED_TINT, BAND_TINT].iter().position(|tint| *tint == colour);
                return tint.map_or(colour, |tint| palette.tints.map_or(unset, |tints| Color::Indexed(tints[tint])));
            }
        };
        palette.hues[hue].map_or(colour, Color::Indexed)
    };
    buffer
        .content
        .iter_mut()
        .for_each(|cell| (cell.fg, cell.bg) = (translate(cell.fg, text), translate(cell.bg, ground)));
}
