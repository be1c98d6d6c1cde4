//! How a call looks, in whichever pane.

use std::time::{Duration, Instant};

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{Row, State};
use crate::protocol::{Changes, Confinement, Decider, Ending, UndoStatus};
use crate::text;
use crate::tui::{theme, wrap};

impl Row {
    pub fn tool(&self) -> String {
        match (self.is_shared, self.call().tool.as_str()) {
            (true, "Bash") => "You ran".into(),
            (true, "Read") => "Attached".into(),
            (_, tool) => text::one_line(tool, 200),
        }
    }

    fn look(&self) -> (&'static str, Style, String) {
        match (&self.state, self.result()) {
            (State::Asking { .. }, _) => ("?", theme::ATTENTION, "waiting".into()),
            (State::Running { .. }, _) if self.awaits_answer => ("?", theme::ATTENTION, "waiting".into()),
            (State::Running { .. }, _) if self.nested > 0 => ("●", theme::ACCENT, text::count(self.nested, "call")),
            (State::Running { .. }, _) => ("●", theme::ACCENT, "running".into()),
            (State::Ended(_), None) => ("✗", theme::BAD, "damaged".into()),
            (_, None) => ("·", theme::FAINT, "queued".into()),
            (_, Some(_)) if self.undo_status == UndoStatus::Undone => ("↶", theme::ATTENTION, "undone".into()),
            (_, Some(_)) if self.undo_status == UndoStatus::PartlyUndone => {
                ("↶", theme::ATTENTION, "partly undone".into())
            }
            (_, Some(_)) if self.undo_status == UndoStatus::NotUndone => ("!", theme::ATTENTION, "not undone".into()),
            (_, Some(result)) => {
                let (mark, style) = match result.ending {
                    Ending::Done => ("✓", theme::GOOD),
                    Ending::Failed => ("✗", theme::BAD),
                    Ending::Denied => ("⊘", theme::BAD),
                    Ending::Interrupted => ("■", theme::ATTENTION),
                };
                let summary = match self.changes().filter(|_| result.diff.is_none()).and_then(Changes::summary) {
                    Some(files) if result.ending == Ending::Done => files,
                    Some(files) => format!("{} · {files}", result.summary),
                    None => result.summary.clone(),
                };
                (mark, style, text::one_line(&summary, 26))
            }
        }
    }

    /// Mark, tool, subject and summary in at most `width` cells. With `columns`, the summary is at the right edge.
    pub fn line(&self, width: usize, columns: bool) -> Line<'static> {
        let (mark, style, summary) = self.look();
        // The end of an MCP tool's name says more than its start.
        let tool = wrap::clip_start(
            &self.tool(),
            width
                .saturating_sub(wrap::cells(&summary) + 5)
                .saturating_mul(if self.subject.is_empty() { 4 } else { 3 })
                .div_ceil(4)
                .max(5),
        );
        let tool = format!("{tool:<0$} ", if columns { 5 } else { 0 });
        let room = width.saturating_sub(4 + wrap::cells(&tool) + wrap::cells(&summary));
        let subject = wrap::clip(&self.subject, room);
        let gap = " ".repeat(2 + if columns { room - wrap::cells(&subject) } else { 0 });
        let summary = Span::styled(summary, if style == theme::GOOD { theme::FAINT } else { style });
        Line::from(vec![
            Span::styled(format!("{mark} "), style),
            Span::styled(tool, theme::BOLD),
            subject.into(),
            gap.into(),
            summary,
        ])
    }

    pub fn duration(&self, now: Instant) -> String {
        let took = match &self.state {
            State::Running { since, .. } => Some(now.saturating_duration_since(*since)),
            _ => self.result().and_then(|result| result.micros).map(Duration::from_micros),
        };
        match took.map(|took| took.as_millis()) {
            None => String::new(),
            Some(0) => "<1ms".into(),
            Some(ms @ ..1000) => format!("{ms}ms"),
            Some(ms @ ..60_000) => format!("{:.1}s", (ms / 100) as f64 / 10.0),
            Some(ms) => format!("{}m{:02}s", ms / 60_000, ms / 1000 % 60),
        }
    }

    /// Whether it was allowed, and by whom or what.
    pub fn grounds(&self) -> Option<(bool, String)> {
        let decision = self.decision()?;
        let grounds = match decision.by {
            Decider::Person => "by you".into(),
            Decider::PersonForSession => "by you, for this session".into(),
            Decider::PersonForGood => "by you, with a saved rule".into(),
            Decider::Unattended => "nobody to ask".into(),
            Decider::Rules => {
                let mut reasons: Vec<_> = decision.verdict.decisive().map(|part| part.reason.as_str()).collect();
                reasons.sort_unstable();
                reasons.dedup();
                reasons.join("; ")
            }
        };
        let confined =
            if decision.allowed && decision.verdict.confinement != Confinement::None { ", confined" } else { "" };
        Some((decision.allowed, text::one_line(&grounds, 300) + confined))
    }
}
