//! Runs a tool with its output filtered for secrets.

use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};

use super::{Access, Context, Invocation, Outcome};
use crate::lock::lock;
use crate::permissions::NamedFiles;
use crate::secrets::OutputFilter;

pub(crate) async fn call_filtered(tool: &dyn Invocation, cx: Context) -> Result<Outcome> {
    let named = match tool.access(&cx) {
        Access::Read(path) | Access::Write(path) => cx.policy().classify_named_file(&path),
        Access::Unknown { .. } | Access::Fetch(_) | Access::Resource { .. } => NamedFiles::default(),
        // A command has its own filter, which follows it to the background. The other tools return the user's own
        // words, or text that was built from filtered results.
        Access::Command { .. } | Access::Kind(_) | Access::Nothing => return tool.call(&cx).await,
    };
    let filter = Arc::new(Mutex::new(OutputFilter::new(cx.config.clone(), named, None)));
    let returned = tool.call(&Context { output_filter: Some(filter.clone()), ..cx.clone() }).await;

    let mut filter = lock(&filter);
    filter.flush(&mut |bytes| cx.print(bytes));
    let mut filter_with_notes = |text: &str| {
        let mut lines = vec![filter.filter_text(text)];
        lines.extend(filter.describe_changes());
        lines.retain(|line| !line.is_empty());
        lines.join("\n")
    };
    match returned {
        Ok(outcome) => Ok(Outcome { text: filter_with_notes(&outcome.text), ..outcome }),
        Err(error) => Err(anyhow!(filter_with_notes(&format!("{error:#}")))),
    }
}
