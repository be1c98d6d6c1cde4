//! A server's form in the permission pane: all its values to review, and one field at a time to fill in.

use ratatui::text::Span;

use super::permission::{Field, Open, Stage};
use super::theme;
use super::wrap::Para;
use crate::protocol::{Form, FormField, Preview};
use crate::text;

/// With `editing`, that field's hint stands last, just above the editor.
pub fn paras(tool: &str, form: &Form, editing: Option<usize>) -> Vec<Para> {
    let mut paras = vec![Para::styled(format!("The server of {tool} asks:"), theme::BOLD)];
    paras.extend(Para::marked(&Span::raw(""), &text::reveal(&form.message), theme::PLAIN));
    let problem = |problem: &String| {
        Para::styled(text::one_line(problem, 500), theme::BAD).led_by(Span::styled("✗ ", theme::BAD))
    };
    paras.extend(form.problem.iter().map(problem));
    let line = |field: &FormField, value: String| {
        let hint = Span::styled(format!("  {}", text::one_line(&field.hint, 2000)), theme::FAINT);
        let name = Span::styled(format!("{}: ", text::one_line(&field.name, 200)), theme::ACCENT);
        Para::new(vec![name, Span::styled(value, theme::BOLD), hint]).led_by(Span::raw("  "))
    };
    match editing {
        Some(at) => paras.push(line(&form.fields[at], format!("field {} of {}", at + 1, form.fields.len()))),
        None => paras.extend(form.fields.iter().map(|field| line(field, text::reveal(&field.value)))),
    }
    paras
}

impl Open {
    pub fn form(&self) -> Option<&Form> {
        if let Preview::Form(form) = &self.question.preview { Some(form) } else { None }
    }

    pub fn edited_field(&self) -> Option<usize> {
        if let Stage::Typing(Field::Form(at), _) = self.stage { Some(at) } else { None }
    }

    /// Starts at the field that was refused, or else at the first that is empty.
    pub fn start_filling(&mut self) {
        let Some(form) = self.form() else { return };
        let first = form.refused.or_else(|| form.fields.iter().position(|field| field.value.is_empty()));
        self.fill(first.unwrap_or(0));
    }

    /// Keeps what was typed, and moves by some fields. By none or past either end, the whole form shows again.
    pub fn next_field(&mut self, by: isize) {
        if let (Stage::Typing(Field::Form(at), typed), Preview::Form(form)) = (&self.stage, &mut self.question.preview)
        {
            form.fields[*at].value = typed.text();
            self.fill(if by == 0 { usize::MAX } else { at.wrapping_add_signed(by) });
        }
    }

    fn fill(&mut self, at: usize) {
        match self.form().and_then(|form| form.fields.get(at)).map(|field| field.value.clone()) {
            Some(value) => self.type_into(Field::Form(at), &value),
            None => self.enter(Stage::Choosing),
        }
    }
}
