//! `triptych undo`.

use std::fmt::Write as _;
use std::path::Path;

use anyhow::{Context as _, Result, bail};

use crate::agent::Undoing;
use crate::cli::Undo;
use crate::config::{Config, UsageError};
use crate::protocol::{Item, Reach, Request, Review, Standing, short_id};
use crate::{headless, paths, text};

/// Returns 1 if it was declined, or a file was left alone.
pub fn run(flags: &Undo, config: &Config) -> Result<u8> {
    let request = if flags.redo {
        Request::Redo { forced: flags.force }
    } else {
        Request::Undo { includes_unattributed: flags.all }
    };
    let library = config.library();
    let conversations = match &flags.id {
        Some(id) => library.find_here(id).map(|listing| vec![(listing.changed, listing.dir)])?,
        None => library.list_dated_dirs(Reach::Project),
    };
    if conversations.iter().any(|(_, dir)| !library.is_here(dir)) {
        bail!("That conversation is from a folder that has moved. Resume it here, and use /undo.");
    }
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let undoing = runtime.block_on(Undoing::open_latest(&conversations, &request, config))?.with_context(|| {
        format!(
            "There is nothing to {} among the conversations that were started in this folder.",
            if flags.redo { "redo" } else { "undo" }
        )
    })?;

    let review = undoing.review();
    let ticked = ticks(review, flags, config)?;
    headless::print(&preview(review, &ticked, short_id(&undoing.id())))?;
    let has_conflicts = review
        .items
        .iter()
        .zip(&ticked)
        .any(|(item, ticked)| matches!(item.standing, Standing::Conflict(_)) && !ticked);
    if has_conflicts && !flags.force {
        headless::diagnose(
            "--force overwrites the files that conflict. Their present versions are kept, and --redo brings them back.",
        );
    }
    if !flags.all && review.items.iter().any(|item| item.standing == Standing::Unattributed) {
        headless::diagnose("--all includes the files with no known writer, which may be your own.");
    }
    let is_open_conflict =
        |item: &Item| matches!(item.standing, Standing::Conflict(_)) && !is_kept(item, flags, config);
    // The turn stays the one to undo, so that running this again cannot reach the turn before it.
    if !ticked.contains(&true) && review.items.iter().any(is_open_conflict) {
        bail!("Nothing was changed: every file is left alone. To go further back, name the files with --keep.");
    }
    if !flags.yes && !super::confirmed("Go ahead?")? {
        headless::diagnose("Nothing was changed. --yes skips the question.");
        return Ok(1);
    }
    let (report, is_whole) = runtime.block_on(undoing.restore(ticked))?;
    headless::print(&text::reveal(&report))?;
    Ok(u8::from(!is_whole))
}

fn is_in(item: &Item, kept: &Path, config: &Config) -> bool {
    let workspace = config.policy.workspace();
    workspace.join(&item.path).starts_with(paths::tidy(&workspace.join(kept)))
}

fn is_kept(item: &Item, flags: &Undo, config: &Config) -> bool {
    flags.keep.iter().any(|kept| is_in(item, kept, config))
}

fn ticks(review: &Review, flags: &Undo, config: &Config) -> Result<Vec<bool>> {
    if let Some(stray) = flags.keep.iter().find(|kept| !review.items.iter().any(|item| is_in(item, kept, config))) {
        bail!(UsageError(format!("--keep {} names none of the files. Run it without to see them.", stray.display())));
    }
    let is_requested = |item: &Item| match item.standing {
        Standing::Conflict(_) => flags.force,
        Standing::Unattributed => flags.all,
        _ => item.is_clean(),
    };
    Ok(review.items.iter().map(|item| is_requested(item) && !is_kept(item, flags, config)).collect())
}

fn preview(review: &Review, ticked: &[bool], conversation: &str) -> String {
    let mut preview = format!("{} (conversation {conversation})\n", review.title);
    for (item, ticked) in review.items.iter().zip(ticked) {
        let _ = writeln!(
            preview,
            "  {}  {}",
            text::one_line(&item.path, 4096),
            text::one_line(&item.outlook(*ticked), 4096)
        );
    }
    review.gaps.iter().for_each(|gap| _ = writeln!(preview, "  Not covered: {}", text::one_line(gap, 4096)));
    preview
}
