//! `triptych sessions`.

use std::io::Write;

use anyhow::{Context as _, Result};
use serde_json::json;

use crate::cli::{SessionList, Sessions};
use crate::protocol::{Listing, Reach, short_id};
use crate::store::{self, Library, markdown};
use crate::{headless, text};

pub fn run(command: Option<&Sessions>, list_flags: &SessionList, library: &Library) -> Result<()> {
    let report = match command {
        None => list(list_flags, library),
        Some(Sessions::List(flags)) => list(flags, library),
        Some(Sessions::Remove { ids }) => {
            // All are found first, so that a slip in one removes none.
            let mut found = ids.iter().map(|id| library.find(id)).collect::<Result<Vec<_>>>()?;
            found.sort_by(|a, b| a.dir.cmp(&b.dir));
            found.dedup();
            for listing in found {
                store::remove(&listing.dir)?;
                headless::print(&format!(
                    "Removed {}: {}",
                    short_id(&listing.id),
                    text::one_line(listing.title(), 200)
                ))?;
            }
            return Ok(());
        }
        Some(Sessions::Export { id, output }) => {
            let latest = || library.list(Reach::Project).next().context("This project has no saved conversation.");
            let text = export(&id.as_ref().map_or_else(latest, |id| library.find(id))?)?;
            let Some(path) = output else { return Ok(headless::print(&text)?) };
            let written = std::fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
            return written.with_context(|| format!("Cannot write {}", path.display()));
        }
    };
    Ok(headless::print(&report)?)
}

fn list(flags: &SessionList, library: &Library) -> String {
    let now = jiff::Timestamp::now();
    let line = |listing: Listing| {
        if flags.json {
            let Listing { id, dir, workspace, name, opening, changed, bytes } = listing;
            let line = json!({"id": id, "name": name, "opening": opening, "changed": changed, "bytes": bytes, "workspace": workspace, "dir": dir.to_string_lossy()});
            return text::escape_json_controls(&line.to_string()) + "\n";
        }
        let place = if flags.all { format!("  · {}", text::one_line(&listing.workspace, 300)) } else { String::new() };
        let (age, size) = (text::age(listing.changed, now), text::size(listing.bytes));
        format!("{}  {age:>10}  {size:>8}  {}{place}\n", short_id(&listing.id), text::one_line(listing.title(), 80))
    };
    let lines: String = library.list(if flags.all { Reach::All } else { Reach::Project }).map(line).collect();
    if lines.is_empty() && !flags.json {
        headless::diagnose(if flags.all {
            "There is no saved conversation."
        } else {
            "This project has no saved conversation. --all lists every project's."
        });
    }
    lines
}

fn export(listing: &Listing) -> Result<String> {
    let contents = store::contents(&listing.dir)?;
    contents.warning(&listing.dir).inspect(|warning| headless::diagnose(warning));
    let began =
        contents.records.first().map(|record| format!(", begun {}", text::date(record.time))).unwrap_or_default();
    let heading = format!("# {}\n\nConversation {} in {}{began}.\n\n", listing.title(), listing.id, listing.workspace);
    Ok(text::escape_controls(&(heading + &markdown::sections(&contents.records, usize::MAX).concat())))
}
