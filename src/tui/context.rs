//! `/context`: what fills the model's window.

use ratatui::text::Span;

use super::theme;
use super::wrap::Para;
use crate::protocol::ContextReport;
use crate::text;

const BAR_CELLS: u64 = 30;

pub fn paras(report: &ContextReport) -> Vec<Para> {
    let ContextReport { tokens, is_counted, window, compacts_at, parts, files, skills, summary } = report;
    let of = window.map_or(", of a window whose size is unknown".into(), |window| {
        format!(" of {} ({}%)", text::tokens(window), tokens.saturating_mul(100) / window)
    });
    let origin = if *is_counted {
        "The total is the provider's count. Its parts are estimates."
    } else {
        "These are estimates, until the provider has counted."
    };
    let when = match compacts_at {
        Some(limit) => format!("It is compacted at {}. /compact does it now.", text::tokens(*limit)),
        None => "/compact replaces the history by a summary.".into(),
    };
    let part = |(name, count): &(&str, u64)| {
        let bar = "█".repeat(count.saturating_mul(BAR_CELLS).div_ceil((*tokens).max(1)).min(BAR_CELLS) as usize);
        Para::new(vec![format!("{name:<22}{:>7}  ", text::tokens(*count)).into(), Span::styled(bar, theme::ACCENT)])
    };
    let mut paras = vec![Para::styled(format!("{} tokens{of}", text::tokens(*tokens)), theme::BOLD), Para::default()];
    paras.extend(parts.iter().map(part));
    paras.extend([Para::default(), Para::styled(origin, theme::FAINT), Para::styled(when, theme::FAINT)]);
    paras.extend([Para::default(), Para::styled("Instructions", theme::BOLD)]);
    let file = |(name, tokens): &(String, u64)| {
        Para::styled(text::one_line(name, 500), theme::PLAIN)
            .led_by(Span::styled(format!("{:>7}  ", text::tokens(*tokens)), theme::FAINT))
    };
    paras.extend(
        files
            .iter()
            .map(file)
            .chain(files.is_empty().then(|| Para::styled("None. /init drafts an AGENTS.md.", theme::FAINT))),
    );
    if let Some(skills) = skills {
        paras.push(Para::default());
        paras.extend(Para::marked(&Span::raw(""), &text::plain(skills), theme::PLAIN));
    }
    if let Some(summary) = summary {
        paras.extend([Para::default(), Para::styled("What the model has in place of the compacted part", theme::BOLD)]);
        paras.extend(Para::marked(&Span::raw(""), &text::plain(summary), theme::PLAIN));
    }
    paras
}
