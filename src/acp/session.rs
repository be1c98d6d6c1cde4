//! One session: the editor's orders become commands, and the agent's questions become requests for permission.

use agent_client_protocol::v1::schema::*;
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Client, Error};
use base64::Engine;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;

use super::failure;
use super::updates::Updates;
use crate::protocol::{Answer, Command, Connection, Entry, Event, Mode, Preview, Question, Status, Stop, TurnEnd};

pub type Editor = ConnectionTo<Client>;

pub enum Opening {
    New(Responder<NewSessionResponse>),
    Load(SessionId, Responder<LoadSessionResponse>),
}

pub enum Order {
    Prompt(Vec<ContentBlock>, Responder<PromptResponse>),
    SetMode(String, Responder<SetSessionModeResponse>),
    Cancel,
    Close,
}

impl Opening {
    pub fn refuse(self, error: Error) {
        let _ = match self {
            Self::New(responder) => responder.respond_with_error(error),
            Self::Load(_, responder) => responder.respond_with_error(error),
        };
    }
}

impl Order {
    pub fn refuse(self, error: Error) -> Result<(), Error> {
        match self {
            Self::Prompt(_, responder) => responder.respond_with_error(error),
            Self::SetMode(_, responder) => responder.respond_with_error(error),
            Self::Cancel | Self::Close => Ok(()),
        }
    }
}

struct Session {
    id: SessionId,
    agent: Connection,
    editor: Editor,
    updates: Updates,
    turn: Option<Turn>,
    answers: FuturesUnordered<BoxFuture<'static, Command>>,
}

struct Turn {
    responder: Responder<PromptResponse>,
    /// The message, while its images are being stored, and how many are left.
    unsent: Option<(String, usize)>,
    is_cancelled: bool,
    is_refused: bool,
}

fn modes(status: &Status) -> SessionModeState {
    let mode = |mode: Mode| SessionMode::new(mode.name(), mode.name()).description(mode.describe());
    SessionModeState::new(status.mode.name(), Mode::ALL.map(mode).into())
}

pub async fn run(
    mut agent: Connection,
    opening: Opening,
    editor: Editor,
    register: impl FnOnce(SessionId, mpsc::UnboundedSender<Order>),
) {
    let (mut updates, mut history) = (Updates::default(), Vec::new());
    while updates.status.conversation.is_empty() {
        match agent.events.recv().await {
            Some(Event::Opened(records)) => history = records.to_vec(),
            Some(event) => drop(updates.of(&event)),
            None => return opening.refuse(failure("The agent stopped unexpectedly.")),
        }
    }
    if let Some(problem) = &updates.status.setup_problem {
        let way_out = format!("{problem} Or run `triptych` in a terminal once, to set a model up.");
        opening.refuse(Error::new(-32000, way_out));
        return drop(agent.close().await);
    }
    let id = if let Opening::Load(id, _) = &opening {
        id.clone()
    } else {
        SessionId::new(updates.status.conversation.as_str())
    };
    let (sender, mut orders) = mpsc::unbounded_channel();
    register(id.clone(), sender);
    let mut session = Session { id, agent, editor, updates, turn: None, answers: FuturesUnordered::new() };
    let replayed = session.updates.replay(&history);
    session.tell(replayed);
    let modes = modes(&session.updates.status);
    let _ = match opening {
        Opening::New(responder) => responder.respond(NewSessionResponse::new(session.id.clone()).modes(modes)),
        Opening::Load(_, responder) => responder.respond(LoadSessionResponse::new().modes(modes)),
    };
    session.send(Command::ListSkills).await;
    loop {
        tokio::select! {
            order = orders.recv() => match order {
                None | Some(Order::Close) => break,
                Some(order) => session.obey(order).await,
            },
            Some(answer) = session.answers.next() => session.send(answer).await,
            event = session.agent.events.recv() => match event {
                None => break,
                Some(event) => session.follow(event).await,
            },
        }
    }
    session.end_turn(&TurnEnd::Failed("The session was closed.".into()));
    session.agent.close().await;
}

/// What each option is called, and the answer that it stands for.
fn options(question: &Question) -> Vec<(String, PermissionOptionKind, Answer)> {
    use PermissionOptionKind::*;
    let (reject, rules) =
        (("Reject".into(), RejectOnce, Answer::Deny { reason: None }), question.verdict.session_remedies());
    match &question.preview {
        Preview::Form(_) => Vec::new(),
        Preview::Plan(_) => vec![
            ("Accept".into(), AllowOnce, Answer::Once),
            ("Accept, and let edits run".into(), AllowAlways, Answer::Session),
            reject,
        ],
        Preview::Choice(choice) => {
            // An editor that approves by kind must not pick consent that it was never shown.
            let kind = |at| if choice.takes_text || at > 0 { AllowOnce } else { RejectOnce };
            let option =
                |(at, (label, _)): (usize, &(String, String))| (label.clone(), kind(at), Answer::Chosen(vec![at]));
            choice
                .options
                .iter()
                .enumerate()
                .map(option)
                .chain(choice.takes_text.then(|| ("Skip".into(), RejectOnce, Answer::Unattended)))
                .collect()
        }
        _ => {
            let always = (!rules.is_empty())
                .then(|| (format!("Allow {} in this session", rules.join(", ")), AllowAlways, Answer::Session));
            [Some(("Allow".into(), AllowOnce, Answer::Once)), always, Some(reject)].into_iter().flatten().collect()
        }
    }
}

fn mention(path: &str) -> String {
    format!(" @\"{path}\" ")
}

impl Session {
    async fn send(&mut self, command: Command) {
        let _ = self.agent.commands.send(command).await;
    }

    fn tell(&self, updates: Vec<SessionUpdate>) {
        updates
            .into_iter()
            .for_each(|update| drop(self.editor.send_notification(SessionNotification::new(self.id.clone(), update))));
    }

    async fn obey(&mut self, order: Order) {
        match order {
            Order::Prompt(..) if self.turn.is_some() => {
                drop(order.refuse(failure("A turn is under way. Cancel it first.")))
            }
            Order::Prompt(blocks, responder) => self.begin_turn(&blocks, responder).await,
            Order::SetMode(name, responder) => match name.parse() {
                Ok(mode) => {
                    self.send(Command::SetMode(mode)).await;
                    let _ = responder.respond(SetSessionModeResponse::new());
                }
                Err(why) => drop(responder.respond_with_error(Error::new(-32602, why))),
            },
            Order::Cancel if let Some(turn) = &mut self.turn => {
                turn.is_cancelled = true;
                if turn.unsent.is_some() {
                    self.end_turn(&TurnEnd::Interrupted)
                } else {
                    self.send(Command::Interrupt).await
                }
            }
            Order::Cancel | Order::Close => {}
        }
    }

    async fn begin_turn(&mut self, blocks: &[ContentBlock], responder: Responder<PromptResponse>) {
        let (mut text, mut attached, mut images) = (String::new(), Vec::new(), Vec::new());
        for block in blocks {
            match block {
                ContentBlock::Text(own) => text += &own.text,
                ContentBlock::Image(own) => images.extend(base64::prelude::BASE64_STANDARD.decode(&own.data).ok()),
                ContentBlock::ResourceLink(own) => {
                    let path = reqwest::Url::parse(&own.uri).ok().and_then(|url| url.to_file_path().ok());
                    text += &path.map_or_else(|| format!(" {} ", own.uri), |path| mention(&path.to_string_lossy()));
                }
                ContentBlock::Resource(own)
                    if let EmbeddedResourceResource::TextResourceContents(file) = &own.resource =>
                {
                    text += &format!(" {} ", file.uri);
                    attached.push(Command::AttachText { label: file.uri.clone(), text: file.text.clone() });
                }
                _ => text += " [an attachment of a kind that is not supported] ",
            }
        }
        if text.trim().is_empty() && images.is_empty() {
            return drop(responder.respond_with_error(Error::new(-32602, "The prompt is empty.")));
        }
        self.turn =
            Some(Turn { responder, unsent: Some((text, images.len())), is_cancelled: false, is_refused: false });
        for command in attached.into_iter().chain(images.into_iter().map(Command::KeepImage)) {
            self.send(command).await;
        }
        self.send_if_whole().await;
    }

    async fn send_if_whole(&mut self) {
        if let Some((text, _)) = self.turn.as_mut().and_then(|turn| turn.unsent.take_if(|(_, images)| *images == 0)) {
            self.send(Command::from_message(text.trim().into())).await;
        }
    }

    async fn follow(&mut self, event: Event) {
        let updates = self.updates.of(&event);
        self.tell(updates);
        match (&event, &mut self.turn) {
            (Event::Question(question), _) => self.ask(question),
            (Event::ImageKept(kept), Some(Turn { unsent: Some((text, images)), .. })) => {
                *text += &kept.as_ref().map_or_else(|why| format!(" [{why}]"), |path| mention(path));
                *images = images.saturating_sub(1);
                self.send_if_whole().await;
            }
            (Event::Record(record), Some(turn)) if let Entry::Reply(reply) = &record.entry => {
                turn.is_refused = record.is_main() && matches!(reply.stop, Stop::Refused(_))
            }
            // It was cancelled before its turn began.
            (Event::PromptsReturned(_), _) if !self.updates.is_in_turn => self.end_turn(&TurnEnd::Interrupted),
            (Event::TurnEnded(end), _) => self.end_turn(end),
            _ => {}
        }
    }

    fn ask(&mut self, question: &Question) {
        let (id, mut options) = (question.id, options(question));
        let offered = options
            .iter()
            .enumerate()
            .map(|(at, (name, kind, _))| PermissionOption::new(at.to_string(), name, *kind))
            .collect();
        let request = RequestPermissionRequest::new(self.id.clone(), self.updates.asking(question), offered);
        let reply = (!options.is_empty()).then(|| self.editor.send_request(request).block_task());
        let answer = async move {
            let answer = match futures_util::future::OptionFuture::from(reply)
                .await
                .and_then(Result::ok)
                .map(|reply| reply.outcome)
            {
                Some(RequestPermissionOutcome::Selected(chosen)) => {
                    let at = chosen.option_id.to_string().parse().ok().filter(|at| *at < options.len());
                    at.map_or(Answer::Unattended, |at| options.swap_remove(at).2)
                }
                Some(_) => Answer::Deny { reason: None },
                None => Answer::Unattended,
            };
            Command::Answer { question: id, answer }
        };
        self.answers.push(answer.boxed());
    }

    fn end_turn(&mut self, end: &TurnEnd) {
        let Some(turn) = self.turn.take() else { return };
        let reason = match end {
            _ if turn.is_cancelled => Ok(StopReason::Cancelled),
            TurnEnd::Done | TurnEnd::Interrupted => Ok(StopReason::EndTurn),
            TurnEnd::OutOfTurns(_) => Ok(StopReason::MaxTurnRequests),
            _ if turn.is_refused => Ok(StopReason::Refusal),
            TurnEnd::Failed(why) | TurnEnd::OverBudget(why) => Err(failure(why)),
        };
        let _ = turn.responder.respond_with_result(reason.map(PromptResponse::new));
    }
}
