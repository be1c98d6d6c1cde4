//! Which of the changes during a tool call are known to be its own. `docs/undo.md` states the rules.
//!
//! The evidence is the command's text (`Expectation`), when its and other processes wrote (`Timeline`), and what other
//! sessions have recorded (`ChangeLog`). None of it changes how a command runs.

mod budget;
mod change_log;
mod evidence;
mod expectation;
mod monitor;
mod timeline;

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

pub use change_log::ChangeLog;
pub use expectation::Expectation;
pub use monitor::Monitor;
pub use timeline::Timeline;

use self::evidence::Evidence;
use super::node::{Change, Doubt};
use super::{Copies, Setup};

/// Where no counters can tell, a change during a tool call that is at most this long counts as its own.
const SHORT_CALL: Duration = Duration::from_millis(500);
/// A deletion, rename or mode change writes no bytes, so the only evidence is that the command was running. That
/// means little once it has been running for more windows than this, which is about a second.
const MAX_ACTIVE_WINDOWS: usize = 100;

/// Gives `Doubt::UnknownWriter` to each change that the tool call is not known to have made.
pub fn attribute(
    changes: &mut Vec<Change>,
    expectation: &Expectation,
    timeline: &Timeline,
    copies: &Copies,
    setup: &Setup,
) {
    let evidence = evidence::collect(changes, expectation, timeline, copies, setup);
    let mut is_own = decide(&evidence, expectation, timeline);

    // A directory that comes or goes with the tool call's files is its own too.
    let own_paths = changes.iter().zip(&is_own).filter(|(_, is_own)| **is_own).map(|(change, _)| change.path());
    let own_parents: HashSet<_> = own_paths.flat_map(|path| path.ancestors().skip(1)).map(Path::to_owned).collect();
    for (change, is_own) in changes.iter_mut().zip(&mut is_own) {
        *is_own |= change.before.is_dir() != change.after.is_dir() && own_parents.contains(change.path());
        if !*is_own {
            change.doubt = Some(Doubt::UnknownWriter);
        }
    }
    if expectation.names_all_writes {
        // Another program's write to something without a snapshot is no gap in this tool call's record.
        changes.retain(|change| !(change.is_unattributed() && change.before.why().is_some()));
    }
}

fn decide(evidence: &[Evidence], expectation: &Expectation, timeline: &Timeline) -> Vec<bool> {
    let is_possible = |item: &Evidence| item.is_named || !expectation.names_all_writes;
    let is_short = timeline.get_duration().is_some_and(|duration| duration <= SHORT_CALL);
    if !timeline.has_counters() {
        let is_likely = |item: &Evidence| item.is_named || is_short || expectation.rewrites_sources;
        return evidence.iter().map(|item| is_possible(item) && is_likely(item)).collect();
    }

    let is_brief = timeline.count_active_windows() <= MAX_ACTIVE_WINDOWS;
    let is_coincident = |item: &Evidence| {
        let is_recorded = item.bursts.iter().all(|burst| burst.windows.start < timeline.windows.len());
        let is_active = item.bursts.iter().all(|burst| timeline.is_active(burst.windows.clone()));
        // After a crash, the end of the timeline may be missing.
        is_active || (item.is_named && !is_recorded)
    };
    let is_candidate: Vec<_> = evidence.iter().map(|item| is_possible(item) && is_coincident(item)).collect();
    let may_write_blocks = |item: &Evidence| expectation.may_write_blocks && (item.is_named || is_short);
    let is_funded = budget::check(evidence, &is_candidate, may_write_blocks, expectation, timeline);

    let funded_files = evidence.iter().zip(&is_funded).filter(|(item, is_funded)| **is_funded && item.has_content());
    let written_directories: HashSet<_> = funded_files.filter_map(|(item, _)| item.path.parent()).collect();
    let is_beside_own_file = |item: &Evidence| item.path.parent().is_some_and(|it| written_directories.contains(it));
    let mut is_own = Vec::with_capacity(evidence.len());
    for (item, is_funded) in evidence.iter().zip(&is_funded) {
        let is_specific =
            item.has_content() || item.is_named || is_brief || expectation.rewrites_sources || is_beside_own_file(item);
        // An MCP server may be remote, or write through a daemon.
        let is_external_write = expectation.is_external && (item.is_named || is_short);
        is_own.push((*is_funded && is_specific) || is_external_write);
    }
    is_own
}
