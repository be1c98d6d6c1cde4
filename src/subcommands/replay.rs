//! `triptych permissions check --history`: what a new rule would have done to this project's past calls.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, UsageError};
use crate::permissions::{Access, Rule, Source};
use crate::protocol::{Decider, Mode, PastCall, Query, Reach, Ruling};
use crate::store::{Library, Search};
use crate::text;
use crate::tools::{Context, Registry};

const SOURCE: &str = "the new rule";

/// The same call in the same directory, however often it was made.
struct Repeated {
    latest: Arc<PastCall>,
    count: usize,
}

pub fn run(rule: &str, only: Option<Ruling>, config: &Config, library: &Library) -> Result<String> {
    let rulings = only.map_or(vec![Ruling::Allow, Ruling::Deny], |only| vec![only]);
    let parse = |ruling: &Ruling| Rule::parse(rule, *ruling, Source::Named(SOURCE), &config.policy.anchors());
    // Some rules, such as `mcp__*`, can only deny.
    let (rules, problems): (Vec<_>, Vec<_>) = rulings.iter().map(parse).partition(Result::is_ok);
    if let (true, Some(Err(why))) = (rules.is_empty(), problems.into_iter().next()) {
        return Err(UsageError(why).into());
    }
    let calls = past_calls(library)?;
    let (registry, mut cx) =
        (Registry::built_in(), Context::new(&Arc::default(), Arc::new(config.clone()), CancellationToken::new()));
    let access = |Repeated { latest, .. }: &Repeated| {
        cx.dir =
            latest.decision().and_then(|decision| decision.dir.clone()).unwrap_or(config.policy.workspace().into());
        registry.bind(&mut latest.call.clone()).map_or(Access::Unknown { read_only: false }, |tool| tool.access(&cx))
    };
    let accesses: Vec<_> = calls.iter().map(access).collect();
    let (total, mut report) = (text::count(calls.iter().map(|calls| calls.count).sum(), "past call"), String::new());
    for rule in rules.into_iter().flatten() {
        let (ruling, mut policy) = (rule.ruling, config.policy.clone());
        // Among equals the first rule is cited.
        policy.rules.insert(0, rule);
        policy.mode = Mode::Default;
        let (mut lines, mut affected, mut partly) = (String::new(), 0, 0);
        for (Repeated { latest, count }, access) in calls.iter().zip(&accesses) {
            let verdict = policy.judge(&latest.call, access, &[]);
            if !verdict.parts.iter().any(|part| part.ruling == ruling && part.reason.contains(SOURCE)) {
                continue;
            }
            if verdict.ruling() == ruling {
                affected += count;
                let call = text::one_line(&format!("{}({})", latest.call.tool, latest.call.subject), 160);
                writeln!(lines, "  {count:>4}×  {call}  · {}, {}", outcome(latest), text::date(latest.record.time))?;
            } else {
                partly += count;
            }
        }
        let (article, effect) = match ruling {
            Ruling::Allow => ("an", "allowed"),
            Ruling::Ask => ("an", "asked about"),
            Ruling::Deny => ("a", "denied"),
        };
        writeln!(
            report,
            "As {article} {} rule it would have {effect} {affected} of {total}{}",
            ruling.name(),
            if affected > 0 { ":" } else { "." }
        )?;
        report += &lines;
        if partly > 0 {
            writeln!(report, "  It covers a part of {partly} more, whose other parts are stricter.")?;
        }
    }
    Ok(report)
}

/// Those that were judged, latest first.
fn past_calls(library: &Library) -> Result<Vec<Repeated>> {
    let (mut calls, mut places) = (Vec::<Repeated>::new(), HashMap::new());
    Search::new(Query::default(), CancellationToken::new())?.run(&library.dirs(Reach::Project), |all| {
        for past in all.map(|found| found.call) {
            let Some(decision) = past.decision() else { continue };
            let key = blake3::hash(
                format!("{:?} {} {} {}", decision.dir, past.call.tool, past.call.subject, outcome(&past)).as_bytes(),
            );
            match *places.entry(key).or_insert(calls.len()) {
                at if at < calls.len() => calls[at].count += 1,
                _ => calls.push(Repeated { latest: past, count: 1 }),
            }
        }
    });
    Ok(calls)
}

fn outcome(past: &PastCall) -> &'static str {
    match past.decision().map(|decision| (decision.allowed, decision.by)) {
        Some((true, Decider::Rules)) => "ran unasked",
        Some((true, _)) => "you approved it",
        Some((false, Decider::Rules)) => "was denied",
        Some((false, Decider::Unattended)) | None => "nobody was there to ask",
        Some((false, _)) => "you declined it",
    }
}
