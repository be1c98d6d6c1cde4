//! The dialogs for the model, its effort and its cost.

use std::time::Instant;

use ratatui::text::Span;

use super::actions::Action;
use super::app::App;
use super::overlay::Overlay;
use super::picker::{Choice, Picker};
use super::theme;
use super::wrap::Para;
use crate::protocol::{EFFORTS, ModelLine, Spending, Spent, Status};
use crate::text;

pub const TITLE: &str = "Model · or type PROVIDER/ID";

pub fn choices(models: &[ModelLine], action: Action) -> impl Iterator<Item = Choice> {
    models.iter().map(move |model| Choice {
        argument: model.name.clone(),
        ..Choice::new(model.name.clone(), &model.detail, action)
    })
}

impl App {
    /// The first list opens the dialog, and the providers' own replaces it.
    pub fn show_models(&mut self, models: &[ModelLine], problems: Option<Vec<String>>, now: Instant) {
        let set_up = Choice::new("+ another provider".into(), "add a key or a local server", Action::SetUp);
        let choices = choices(models, Action::PickModel).chain([set_up]).collect();
        match (problems, self.overlays.last_mut()) {
            (None, _) => {
                let selected = models.iter().position(|model| model.name == self.status.model).unwrap_or(0);
                self.overlays.push(Overlay::List {
                    title: TITLE,
                    query: Box::default(),
                    picker: Picker::new(choices, selected),
                });
            }
            (Some(problems), Some(Overlay::List { title: TITLE, picker, .. })) => {
                picker.replace(choices);
                problems.into_iter().take(1).for_each(|problem| self.say(problem, now));
            }
            _ => {}
        }
    }
}

pub fn efforts(status: &Status) -> Overlay {
    let detail = |effort: &str| {
        if ["none", "minimal", "xhigh", "max"].contains(&effort) { "not every model has it" } else { "" }
    };
    let all = std::iter::once(("default".into(), "the model's own".into()))
        .chain(EFFORTS.map(|effort| (effort.into(), detail(effort).into())));
    Overlay::values(
        "Effort",
        Action::PickEffort,
        &all.collect::<Vec<_>>(),
        status.effort.as_deref().unwrap_or("default"),
    )
}

pub fn cost(spending: &Spending) -> Overlay {
    let usd = |usd: Option<f64>| usd.map_or("cost unknown".into(), |usd| format!("${usd:.4}"));
    let row = |name: &str, count: u64| Para::styled(format!("  {name:<22}{:>8}", text::tokens(count)), theme::PLAIN);
    let section = |Spent { model, requests, usage, usd: cost }: &Spent| {
        let heading = vec![
            Span::styled(text::one_line(model, 200), theme::BOLD),
            format!("  {} · {}", text::count(*requests, "request"), usd(*cost)).into(),
        ];
        let hits = format!("Read from cache, {}%", usage.cached_percent());
        let rows = [
            ("Input", usage.input),
            (&hits, usage.cache_read),
            ("Written to cache", usage.cache_write),
            ("Output", usage.output),
        ];
        let estimate = usage
            .is_estimate
            .then(|| Para::styled("  The server did not count, so these are estimates.", theme::FAINT));
        [Para::default(), Para::new(heading)]
            .into_iter()
            .chain(rows.map(|(name, count)| row(name, count)))
            .chain(estimate)
            .collect::<Vec<_>>()
    };
    let usage = spending.usage();
    let mut paras = vec![Para::styled(
        format!("This conversation: {} tokens · {}", text::tokens(usage.total()), usd(spending.usd())),
        theme::BOLD,
    )];
    paras.extend(spending.budget.map(|(spent, most)| {
        Para::styled(format!("This run has spent ${spent:.4} of its budget of ${most}."), theme::PLAIN)
    }));
    paras.extend(spending.by_model.iter().flat_map(section));
    let note =
        "Prices are the catalogue's, or OpenRouter's own figures. A request that was cut or stopped is not counted.";
    paras.extend([Para::default(), Para::styled(note, theme::FAINT)]);
    Overlay::page("Cost", paras)
}
