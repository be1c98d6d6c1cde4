//! A call's own question with options, and a plan, in the permission pane.

use ratatui::text::Span;

use super::highlight::Highlighter;
use super::permission::{Field, Open, Stage};
use super::scroll::Move;
use super::wrap::Para;
use super::{markdown, theme};
use crate::protocol::{Answer, Choice, Preview};
use crate::text;

const OWN_WORDS: &str = "Something else: just type it";

#[derive(Clone, Default)]
pub struct Picks {
    at: usize,
    ticked: Vec<usize>,
}

pub fn paras(choice: &Choice, picks: &Picks) -> Vec<Para> {
    let title = Some(&choice.title)
        .filter(|title| !title.is_empty())
        .map(|title| Para::styled(text::one_line(title, 200), theme::ACCENT));
    let own = choice.takes_text.then(|| (OWN_WORDS.to_owned(), String::new()));
    let option = |(at, (label, about)): (usize, &(String, String))| {
        let tick = match picks.ticked.contains(&at) {
            _ if !choice.takes_several || at == choice.options.len() => "",
            true => "[x] ",
            false => "[ ] ",
        };
        let (mark, style) = if at == picks.at { ('▸', theme::ACCENT.bold()) } else { (' ', theme::PLAIN) };
        let about = Span::styled(format!("  {}", text::one_line(about, 2000)), theme::FAINT);
        Para::new(vec![Span::styled(text::one_line(label, 500), style), about])
            .led_by(Span::styled(format!("{mark} {} {tick}", at + 1), style))
    };
    let question = Para::marked(&Span::raw(""), &text::reveal(&choice.text), theme::BOLD);
    if let ([(no, _), (yes, _)], false) = (&choice.options[..], choice.takes_text) {
        let meaning = Para::styled(format!("Yes: {yes}. No: {no}."), theme::FAINT);
        return title.into_iter().chain(question).chain([meaning]).collect();
    }
    title.into_iter().chain(question).chain(choice.options.iter().chain(&own).enumerate().map(option)).collect()
}

pub fn plan(source: &str) -> Vec<Para> {
    markdown::paras(&text::reveal(source), &mut Highlighter::default())
}

impl Open {
    pub fn choice(&self) -> Option<&Choice> {
        if let Preview::Choice(choice) = &self.question.preview { Some(choice) } else { None }
    }

    pub fn move_pick(&mut self, by: isize) {
        let Some(count) = self.choice().map(|choice| choice.options.len() + usize::from(choice.takes_text)) else {
            return;
        };
        self.picks.at = (self.picks.at.cast_signed() + by).rem_euclid(count.max(1).cast_signed()).cast_unsigned();
        self.show_picks(count);
    }

    fn show_picks(&mut self, count: usize) {
        self.enter(Stage::Choosing);
        self.scroll(Move::Reveal((self.rows().saturating_sub(count) + self.picks.at, 0)));
    }

    /// Takes that option, or else the one that is marked. Of several it only ticks or unticks one, until `confirms`.
    pub fn pick(&mut self, at: Option<usize>, confirms: bool) -> Option<Answer> {
        let Choice { options, takes_several, takes_text, .. } = self.choice()?.clone();
        let count = options.len() + usize::from(takes_text);
        self.picks.at = Some(at.unwrap_or(self.picks.at)).filter(|at| *at < count)?;
        let Picks { at, ticked } = &mut self.picks;
        if *at == options.len() {
            self.type_into(Field::OwnWords, "");
        } else if !takes_several || (confirms && ticked.is_empty()) {
            return Some(Answer::Chosen(vec![*at]));
        } else if confirms {
            return Some(Answer::Chosen(ticked.clone()));
        } else {
            match ticked.binary_search(at) {
                Ok(place) => drop(ticked.remove(place)),
                Err(place) => ticked.insert(place, *at),
            }
            self.show_picks(count);
        }
        None
    }

    /// With the options that were ticked before the words were typed.
    pub fn own_words(&self, typed: &str) -> Answer {
        let ticked = self.picks.ticked.iter().filter_map(|at| Some(self.choice()?.options.get(*at)?.0.as_str()));
        Answer::Said(ticked.chain([typed]).collect::<Vec<_>>().join(", "))
    }
}
