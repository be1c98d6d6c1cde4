//! The agent's side of the two channels, and all that a command can change, also in the middle of a turn.

mod model;
mod queue;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

pub use self::queue::Job;
use super::background::Tasks;
use super::journal::Journal;
use super::undo::Proposal;
use crate::config::Config;
use crate::knowledge::Shelf;
use crate::lock::lock;
use crate::mcp::Servers;
use crate::model::{Client, Model, Protocol, Provider};
use crate::permissions::Source;
use crate::protocol::{Answer, Event, Level, ProviderLine, Question, QuestionId, Ruling, Spending, Status};
use crate::store;

pub struct Desk {
    pub servers: Servers,
    pub journal: Journal,
    pub client: Arc<Client>,
    pub(super) prompts: Mutex<store::Prompts>,
    pub(super) shelf: Mutex<Arc<Shelf>>,
    pub(super) tasks: Tasks,
    pub(super) files: super::files::Files,
    pub(super) events: mpsc::Sender<Event>,
    /// Waiting questions watch it, since a new mode or rule may settle them.
    config: watch::Sender<Arc<Config>>,
    state: Mutex<State>,
    /// The id of the latest review that was asked for, and that review once it is ready.
    pub(super) review: Arc<Mutex<(u64, Option<Arc<Proposal>>)>>,
    queued: Notify,
    pub(super) closed: CancellationToken,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    /// Calls that go with the next prompt: a label and the text for the model.
    attachments: Vec<(String, String)>,
    turn: CancellationToken,
    search: CancellationToken,
    questions: HashMap<QuestionId, oneshot::Sender<Answer>>,
    asked: QuestionId,
    model: Model,
    /// Whether its server has been asked about it.
    is_sized_up: bool,
    efforts_refused: usize,
    name: Option<String>,
    spending: Spending,
    /// Since the program started, in any conversation.
    spent_usd: f64,
    /// What the person has been told about the settings.
    remarks: Vec<String>,
    server_notices: Vec<String>,
    remarked: HashSet<String>,
    /// For the model, about commands in the background, and whether that is worth a turn of its own.
    news: (Vec<String>, bool),
    /// Whether the last turn was stopped or failed.
    is_halted: bool,
}

impl Desk {
    pub fn new(config: Config, servers: Servers, journal: Journal, tasks: Tasks, events: mpsc::Sender<Event>) -> Self {
        let state = State { model: config.resolve_or_strand(&config.model), ..State::default() };
        Self {
            prompts: store::Prompts::new(&config.data_dir, config.policy.workspace()).into(),
            files: Arc::default(),
            shelf: Mutex::default(),
            tasks,
            client: Client::new(config.network.clone()).into(),
            servers,
            journal,
            events,
            config: watch::Sender::new(Arc::new(config)),
            state: Mutex::new(state),
            review: Arc::default(),
            queued: Notify::new(),
            closed: CancellationToken::new(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Waits while the front end is behind, so that a slow one costs no memory.
    pub async fn send(&self, event: Event) {
        let _ = self.events.send(event).await;
    }

    pub(super) fn sync_servers(&self) {
        let config = self.config();
        let (definitions, notices) = config.mcp_servers();
        self.state().server_notices = notices;
        if !self.closed.is_cancelled() {
            self.servers.sync(definitions, &config);
        }
    }

    pub(super) async fn send_remarks(&self) {
        let remarks = [self.config().remarks(), self.state().server_notices.clone()].concat();
        let told = std::mem::replace(&mut self.state().remarks, remarks.clone());
        for remark in remarks.into_iter().filter(|remark| !told.contains(remark)) {
            self.send(Event::Remark(Level::Info, remark)).await;
        }
    }

    pub(super) fn has_remarked(&self, remark: &str) -> bool {
        self.state().remarked.contains(remark)
    }

    pub(super) async fn remark_once(&self, mut remarks: Vec<String>) {
        remarks.retain(|remark| self.state().remarked.insert(remark.clone()));
        if !remarks.is_empty() {
            self.send(Event::Remark(Level::Info, crate::text::few(remarks, 4).join("\n"))).await;
        }
    }

    /// Takes up changes to the settings files.
    pub async fn refresh(&self) {
        if self.config().is_stale() {
            if let Err(error) = self.change(Config::reload) {
                self.send(Event::Remark(Level::Error, format!("{error:#}\nThe last good settings stay in force.")))
                    .await;
            }
            self.sync_servers();
            self.send_remarks().await;
        }
    }

    pub async fn send_status(&self) {
        let (config, tokens, effort) = (self.config(), self.journal.memory().tokens(), self.effort());
        let takes_key = |provider: &&Provider| !provider.is_local() && provider.protocol != Protocol::Scripted;
        let line = |provider: &Provider| ProviderLine {
            name: provider.name.clone(),
            detail: provider.describe(),
            has_key: provider.has_key(),
        };
        let status = {
            let state = self.state();
            Status {
                workspace: config.policy.workspace().display().to_string(),
                conversation: self.journal.id(),
                name: state.name.clone(),
                attachments: state.attachments.iter().map(|(label, _)| label.clone()).collect(),
                pending: state.jobs.iter().filter_map(Job::command).collect(),
                tasks: self.tasks.calls().into_iter().map(|call| call.id).collect(),
                mode: config.policy.mode,
                model: state.model.name(),
                effort,
                providers: config.providers.0.iter().filter(takes_key).map(line).collect(),
                spending: Spending {
                    budget: config.max_budget_usd.map(|most| (state.spent_usd, most)),
                    ..state.spending.clone()
                },
                context_percent: state.model.context.map(|window| tokens.saturating_mul(100) / window),
                cost_usd: state
                    .spending
                    .usd()
                    .filter(|_| state.model.price.is_some() || state.spending.usage().billed_usd.is_some()),
                setup_problem: config.provider_of(&state.model).map_or_else(Some, Provider::problem),
            }
        };
        self.send(Event::Status(status)).await;
    }

    pub(super) fn set_name(&self, name: Option<String>) {
        self.state().name = name;
    }

    /// None takes them all off.
    pub(super) async fn attach(&self, attachment: Option<(String, String)>) {
        {
            let attachments = &mut self.state().attachments;
            attachments.retain(|known| attachment.as_ref().is_some_and(|new| new != known));
            attachments.extend(attachment);
        }
        self.send_status().await;
    }

    pub async fn take_attachments(&self) -> Vec<(String, String)> {
        let attachments = std::mem::take(&mut self.state().attachments);
        if !attachments.is_empty() {
            self.send_status().await;
        }
        attachments
    }

    /// Does the work, and tells the person what holds up the turn if it takes longer than `patience`.
    pub(super) async fn holding_up<T>(&self, patience: Duration, why: &str, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        if let Ok(done) = tokio::time::timeout(patience, &mut work).await {
            return done;
        }
        self.send(Event::Waiting(Some(why.into()))).await;
        let done = work.await;
        self.send(Event::Waiting(None)).await;
        done
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    pub fn watch_config(&self) -> watch::Receiver<Arc<Config>> {
        self.config.subscribe()
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Config) -> T) -> T {
        let mut config = Config::clone(&self.config());
        let outcome = change(&mut config);
        self.config.send_replace(Arc::new(config));
        outcome
    }

    pub fn allow_for_session(&self, rules: &[&str]) {
        if self
            .change(|config| rules.iter().try_for_each(|rule| config.policy.add(Ruling::Allow, rule, Source::Session)))
            .is_err()
        {
            tracing::warn!("a suggested rule could not be added");
        }
    }

    /// Puts a question, which gets its id here. It replaces any earlier one about the same call.
    pub async fn ask(&self, mut question: Question) -> oneshot::Receiver<Answer> {
        let (answered, answer) = oneshot::channel();
        {
            let mut state = self.state();
            state.asked += 1;
            question.id = state.asked;
            state.questions.insert(question.id, answered);
        }
        self.send(Event::Question(question)).await;
        answer
    }

    pub(super) fn is_open(&self, question: QuestionId) -> bool {
        self.state().questions.get(&question).is_some_and(|waiting| !waiting.is_closed())
    }

    pub(super) fn answer(&self, question: QuestionId, answer: Answer) {
        if let Some(waiting) = self.state().questions.remove(&question) {
            let _ = waiting.send(answer);
        }
    }
}
