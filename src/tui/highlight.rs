//! Syntax colours, from the terminal's own palette, whose plain blue is often too dark to read. The grammars load on first use.

use std::sync::LazyLock;

use ratatui::style::{Color, Style};
use ratatui::text::Span;
use syntect::easy::HighlightLines;
use syntect::highlighting::Theme;
use syntect::parsing::SyntaxSet;
use two_face::theme::EmbeddedThemeName;

use super::wrap::Spans;

/// Past these, colour is not worth a late frame.
const MAX_LINE_BYTES: usize = 500;
const MAX_LINES: usize = 300;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);
static THEME: LazyLock<Theme> = LazyLock::new(|| two_face::theme::extra().get(EmbeddedThemeName::Ansi).clone());

/// Remembers the block that it coloured last, so that one that is still growing costs only its new lines.
#[derive(Default)]
pub struct Highlighter {
    language: String,
    state: Option<HighlightLines<'static>>,
    done: Vec<(String, Spans)>,
}

impl Highlighter {
    /// A last line without its line break may be incomplete, and stays plain.
    pub fn lines(&mut self, language: &str, code: &str) -> Vec<Spans> {
        let lines: Vec<_> = code.split_inclusive('\n').collect();
        let continues =
            self.done.len() <= lines.len() && self.done.iter().zip(&lines).all(|((done, _), line)| done == line);
        if self.language != language || !continues {
            let syntax =
                Some(language).filter(|name| !name.is_empty()).and_then(|name| SYNTAXES.find_syntax_by_token(name));
            *self = Self {
                language: language.into(),
                state: syntax.map(|syntax| HighlightLines::new(syntax, &THEME)),
                done: Vec::new(),
            };
        }
        for line in lines.iter().take(MAX_LINES).skip(self.done.len()).filter(|line| line.ends_with('\n')) {
            let state = self.state.as_mut().filter(|_| line.len() <= MAX_LINE_BYTES);
            let pieces = state.and_then(|state| state.highlight_line(line, &SYNTAXES).ok());
            let span = |(style, text): (syntect::highlighting::Style, &str)| {
                Span::styled(text.trim_end_matches('\n').to_owned(), palette(style.foreground))
            };
            self.done.push((
                (*line).into(),
                pieces.map_or_else(|| plain(line), |pieces| pieces.into_iter().map(span).collect()),
            ));
        }
        self.done
            .iter()
            .map(|(_, spans)| spans.clone())
            .chain(lines[self.done.len()..].iter().map(|line| plain(line)))
            .collect()
    }
}

fn plain(line: &str) -> Spans {
    vec![Span::raw(line.trim_end_matches('\n').to_owned())]
}

/// The theme puts a palette index in the red channel where alpha is 0, and means the default colour otherwise.
fn palette(colour: syntect::highlighting::Color) -> Style {
    const HUES: [Color; 6] = [Color::Red, Color::Green, Color::Yellow, Color::LightBlue, Color::Magenta, Color::Cyan];
    let hue = HUES.get(usize::from(colour.r).wrapping_sub(1)).filter(|_| colour.a == 0);
    hue.map_or_else(Style::new, |hue| Style::new().fg(*hue))
}
