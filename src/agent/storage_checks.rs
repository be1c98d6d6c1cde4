//! Checks before a tool call that the workspace still exists, and that what the call destroys could be restored.

use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use super::Worker;
use super::attempt::Attempt;
use crate::permissions::{Access, Effects, Opinion};
use crate::protocol::{Mode, Ruling};

#[derive(Debug, thiserror::Error)]
#[error("The project directory {} no longer exists: it was renamed or removed. Start triptych again where it is now.", .0.display())]
pub(super) struct WorkspaceMissing(PathBuf);

impl Worker<'_> {
    pub(super) fn check_workspace(&self) -> Result<(), WorkspaceMissing> {
        let workspace = self.desk.config().policy.workspace().to_owned();
        if workspace.is_dir() { Ok(()) } else { Err(WorkspaceMissing(workspace)) }
    }

    /// Makes a tool call ask for approval if it may write while nothing can be stored for undo.
    pub(super) async fn check_storage(
        &self,
        attempt: &mut Attempt<'_>,
        cancel: &CancellationToken,
    ) -> Result<(), WorkspaceMissing> {
        self.check_workspace()?;
        let Some(tool) = attempt.pending.tool.clone().ok().filter(|tool| !tool.is_concurrency_safe()) else {
            return Ok(());
        };
        let store_error = self.journal.get_store_error().filter(|_| self.journal.is_undo_enabled());
        let is_accepting_edits = self.config().policy.mode == Mode::AcceptEdits;
        if store_error.is_none() && !is_accepting_edits {
            return Ok(());
        }
        let cx = self.context(cancel);
        let access = tool.access(&cx);
        let effects = cx.policy().effects(&access);
        let may_write = match access {
            Access::Command { .. } => !effects.commands.is_empty() || !effects.writes.is_empty() || effects.is_dynamic,
            Access::Write(_) | Access::Unknown { read_only: false } => true,
            _ => false,
        };
        let reason = match store_error {
            _ if !may_write => None,
            Some(error) => Some(format!(
                "it could not be undone, because {} cannot be written: {error}",
                self.journal.dir().display()
            )),
            // The mode approves edits because they can be undone. A rule of the user's does not depend on that.
            None if effects.opaque_commands.is_empty() => self.find_irreversible_write(effects, cancel).await,
            None => None,
        };
        attempt.opinions.extend(reason.map(|reason| Opinion { ruling: Ruling::Ask, reason }));
        Ok(())
    }

    async fn find_irreversible_write(&self, effects: Effects, cancel: &CancellationToken) -> Option<String> {
        if effects.writes.is_empty() || !self.journal.is_undo_enabled() {
            return None;
        }
        let (setup, stop) = (self.undo_setup(), self.desk.closed.clone());
        let find = async {
            let mut workspace = self.workspace.clone().lock_owned().await;
            let found = tokio::task::spawn_blocking(move || {
                workspace.refresh(&setup, &effects, &stop);
                workspace.find_overwritten_gap(&effects, &setup)
            });
            found.await.ok()?
        };
        let gap = cancel.run_until_cancelled(find).await??;
        Some(format!("it could not be undone, because there is no snapshot of {gap}"))
    }
}
