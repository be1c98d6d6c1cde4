//! What a running call can ask of the agent that runs it.

use tokio::sync::oneshot;

use super::{Outcome, Running};
use crate::model::Domains;
use crate::protocol::{Answer, Mode, Preview};

pub(crate) enum Asked {
    Question(Preview, oneshot::Sender<Answer>),
    Work(Box<Work>, oneshot::Sender<anyhow::Result<Outcome>>),
}

/// It needs the model, the conversation or the pipeline.
pub(crate) enum Work {
    Delegate { role: String, prompt: String, model: Option<String> },
    UseSkill { name: String, arguments: String, is_persons: bool },
    Search { query: String, domains: Domains },
    Watch(Running),
    StopTask(String),
    LeavePlan(Mode),
}
