//! Running a waiting command on a throw-away overlay. The person sees the outcome, and the model does not.

use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::Worker;
use crate::process::Stage;
use crate::protocol::{Call, CallResult, Entry, Event};
use crate::store::Output;
use crate::tools::{Context, Invocation};
use crate::undo;

impl Worker<'_> {
    /// The error says why it cannot be done here.
    pub(super) async fn rehearse(
        &self,
        call: &Call,
        tool: &dyn Invocation,
        cx: &Context,
    ) -> Result<CallResult, String> {
        let (config, setup) = (cx.config.clone(), self.undo_setup());
        let stage = spawn_blocking(move || {
            let policy = &config.policy;
            Stage::new(policy.workspace(), policy.working_dirs(), policy.sandbox_exclusions().1)
        });
        let stage = Arc::new(stage.await.map_err(|error| error.to_string())??);
        let run =
            Call { id: self.journal.claim_call_id(""), ..Call::new("Rehearsal", call.input.clone(), &call.subject) };
        self.desk.send(Event::AsideStarted(run.clone())).await;
        // An interrupt ends the rehearsal, and leaves the question open.
        let (cancel, _diverted) = self.desk.divert_interrupts();
        // The model may read the conversation's outputs, and has not been allowed this one.
        let output = Output::fleeting(stage.dir().join("output"));
        let (mut result, _) = self.execute(&run, tool, cx.on_stage(stage.clone(), cancel), output).await;
        let copies = self.journal.copies();
        let changes = spawn_blocking(move || undo::rehearsed(stage.layers(), &copies, &setup));
        result.changes = changes.await.ok().flatten().map(Into::into);
        self.journal.add(Entry::Aside { call: run.into(), result: result.clone(), intro: String::new() }).await;
        Ok(result)
    }
}
