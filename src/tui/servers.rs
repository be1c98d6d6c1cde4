//! `/mcp`: the list of servers, and a page for each.

use ratatui::text::Span;

use super::actions::{Action, Scope};
use super::app::App;
use super::document::{self, Document};
use super::overlay::Overlay;
use super::picker::{Choice, Picker};
use super::scroll::Scroll;
use super::theme;
use super::wrap::Para;
use crate::protocol::{Command, Offered, ServerState, ServerView};
use crate::text;

const TITLE: &str = "MCP servers";
const LOG_LINES: usize = 200;
const NONE: &str = "There are no MCP servers. Add one from a shell, and it starts here too:\n\n  triptych mcp add NAME -- COMMAND ARGS…\n  triptych mcp add NAME https://…";

fn choices(servers: &[ServerView]) -> Vec<Choice> {
    let choice = |server: &ServerView| Choice {
        argument: server.name.clone(),
        ..Choice::new(format!("{} {}", server.mark(), server.name), &server.summary(), Action::Servers)
    };
    servers.iter().map(choice).collect()
}

fn page(server: &ServerView) -> Document {
    let style = match server.state {
        ServerState::Ready { .. } => theme::GOOD,
        ServerState::Failed(_) => theme::BAD,
        _ => theme::ATTENTION,
    };
    let line = |text: &str, style| Para::styled(text::one_line(text, 2000), style);
    let mut paras = vec![
        line(&server.summary(), theme::PLAIN).led_by(Span::styled(format!("{} ", server.mark()), style)),
        line(&server.target, theme::PLAIN).led_by(Span::raw("  ")),
        line(&format!("from {}", server.source), theme::FAINT).led_by(Span::raw("  ")),
    ];
    paras.extend(
        server.problems.iter().map(|problem| line(problem, theme::PLAIN).led_by(Span::styled("■ ", theme::ATTENTION))),
    );
    let offered = |mark: &str, all: &[Offered]| -> Vec<Para> {
        let para = |one: &Offered| {
            let name = text::one_line(&format!("{mark}{} {}", one.name, one.usage), 300);
            let about = Span::styled(format!("  {}", text::one_line(&one.description, 80)), theme::FAINT);
            Para::new(vec![name.into(), about]).led_by(Span::raw("  "))
        };
        all.iter().map(para).collect()
    };
    let mut log = if server.log.trim().is_empty() { Vec::new() } else { document::output(&server.log) };
    let log = log.split_off(log.len().saturating_sub(LOG_LINES)).into_iter().map(|line| line.led_by(Span::raw("  ")));
    let mut sections = [
        ("Tools", offered("", &server.tools)),
        ("Prompts", offered("/", &server.prompts)),
        ("Log (stderr)", log.collect()),
    ];
    // When it is down, its last words matter most.
    sections.rotate_right(usize::from(!matches!(server.state, ServerState::Ready { .. })));
    for (title, body) in sections.into_iter().filter(|(_, body)| !body.is_empty()) {
        paras.extend([Para::default(), Para::styled(title, theme::BOLD)].into_iter().chain(body));
    }
    Document::new(paras)
}

impl App {
    /// `argument` is empty for the list, a server's name, or `reconnect` or `login` and a name.
    pub fn open_servers(&mut self, argument: &str) {
        match argument.split_once(' ') {
            Some(("reconnect", name)) => return self.outbox.push(Command::Reconnect(name.trim().into())),
            Some(("login", name)) => return self.outbox.push(Command::LogIn(name.trim().into())),
            _ => self.outbox.push(Command::ListServers),
        }
        self.overlays = vec![self.server_list()];
        if let Some(server) = self.servers.iter().find(|server| server.name == argument) {
            let scope = if server.is_remote { Scope::RemoteServer } else { Scope::Server };
            let (title, subject) = (format!("MCP server {}", server.name), server.name.clone());
            self.overlays.push(Overlay::Page {
                title,
                scope,
                subject,
                document: page(server),
                scroll: Scroll::at_start(),
            });
        }
    }

    fn server_list(&self) -> Overlay {
        if self.servers.is_empty() {
            return Overlay::page(TITLE, Para::marked(&Span::raw(""), NONE, theme::PLAIN));
        }
        Overlay::List { title: TITLE, query: Box::default(), picker: Picker::new(choices(&self.servers), 0) }
    }

    /// What is open stays up to date.
    pub fn show_servers(&mut self, servers: Vec<ServerView>) {
        self.servers = servers;
        for at in 0..self.overlays.len() {
            match &mut self.overlays[at] {
                Overlay::List { title: TITLE, picker, .. } => picker.replace(choices(&self.servers)),
                Overlay::Page { title, .. } if title == TITLE => self.overlays[at] = self.server_list(),
                Overlay::Page { scope: Scope::Server | Scope::RemoteServer, subject, document, .. } => {
                    self.servers
                        .iter()
                        .filter(|server| server.name == *subject)
                        .for_each(|server| *document = page(server));
                }
                _ => {}
            }
        }
    }

    /// The skills and the servers' prompts, as slash commands.
    pub fn prompts(&self) -> impl Iterator<Item = Choice> {
        let choice = |prompt: &Offered| {
            Choice::new(
                format!("/{}", prompt.name),
                format!("{} {}", prompt.usage, prompt.description).trim(),
                Action::Send,
            )
        };
        self.skills.iter().chain(self.servers.iter().flat_map(|server| &server.prompts)).map(choice)
    }
}
