//! Using a skill, as the model's call or the person's slash command. Its snippets are Bash calls like any other.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Worker;
use super::desk::Desk;
use super::subagent::Task;
use crate::knowledge::{Piece, Shelf, Skill, Terms};
use crate::lock::lock;
use crate::permissions::Access;
use crate::protocol::{
    Answer, Block, Call, Choice, Ending, Entry, Event, Offer, Offered, Preview, Reply, Ruling, Stop,
};
use crate::text;
use crate::tools::{Context, Outcome, Work};

impl Desk {
    pub(super) fn shelf(&self) -> Arc<Shelf> {
        lock(&self.shelf).clone()
    }

    pub(super) async fn read_shelf(&self) {
        let shelf = Arc::new(Shelf::read(&self.config()));
        *lock(&self.shelf) = shelf.clone();
        let offered = |skill: &Skill| Offered {
            name: skill.name.clone(),
            usage: skill.hint.clone(),
            description: skill.description.clone(),
        };
        let commands = shelf.skills.iter().filter(|skill| skill.is_for_person);
        let mut taken: HashSet<_> = shelf.skills.iter().map(|skill| skill.name.to_lowercase()).collect();
        let aliased =
            commands.clone().filter(|skill| !skill.alias.is_empty() && taken.insert(skill.alias.to_lowercase()));
        let commands =
            commands.map(offered).chain(aliased.map(|skill| Offered { name: skill.alias.clone(), ..offered(skill) }));
        let subagents = shelf.roles.iter().map(|role| role.name.clone()).collect();
        self.send(Event::Offer(Offer { commands: commands.collect(), subagents })).await;
        self.remark_once(shelf.problems.clone()).await;
    }
}

impl Worker<'_> {
    /// If the message is a slash command for a skill, gives the model that skill.
    pub(super) async fn run_command(&self, message: &str, cancel: &CancellationToken) -> Result<()> {
        let shelf = self.desk.shelf();
        let Some((skill, arguments)) = shelf.command(message) else { return Ok(()) };
        let (input, subject) = (json!({"skill": skill.name, "args": arguments}), format!("{} {arguments}", skill.name));
        let call = Call { id: self.journal.claim_call_id(""), ..Call::new("Skill", input, subject.trim()) };
        self.desk.send(Event::AsideStarted(call.clone())).await;
        let work = Work::UseSkill { name: skill.name.clone(), arguments: arguments.into(), is_persons: true };
        let work = |cx: Context| async move { cx.have_done(work).await }.boxed();
        let (mut result, _) = self.attend(&call, self.context(cancel), self.journal.new_output(&call.id), work).await;
        result.dir = self.moved_to();
        let failure = (result.ending != Ending::Done).then(|| anyhow!("/{} was not sent. {}", skill.name, result.text));
        let intro = match (&failure, &skill.fork) {
            (Some(_), _) => "",
            (None, Some(_)) => "A subagent has carried out that command. Pass on its report:",
            (None, None) => "That command stands for this skill. Follow it now:",
        };
        self.journal.add(Entry::Aside { call: call.into(), result, intro: intro.into() }).await;
        failure.map_or(Ok(()), Err)?;
        // What a snippet printed is not the author's, so it names no files.
        let pieces = skill.pieces(arguments, &[], &self.config()).unwrap_or_default().into_iter();
        let own = pieces.filter_map(|piece| if let Piece::Text(text) = piece { Some(text) } else { None });
        self.attach_mentioned(&own.filter(|_| skill.fork.is_none()).collect::<Vec<_>>().join("\n"), arguments, cancel)
            .await;
        Ok(())
    }

    pub(super) async fn use_skill(
        &self,
        name: &str,
        arguments: &str,
        is_persons: bool,
        call: &Call,
        cancel: &CancellationToken,
    ) -> Result<Outcome> {
        // The model may have just written it.
        if self.desk.shelf().skill(name).is_none() {
            self.desk.read_shelf().await;
        }
        let (shelf, config) = (self.desk.shelf(), self.config());
        let is_offered =
            |skill: &&Skill| is_persons || (skill.is_for_model && config.policy.offers_kind("Skill", &skill.name));
        let skill =
            shelf.skill(name).filter(is_offered).ok_or_else(|| anyhow!(shelf.no_such_skill(name, &config.policy)))?;
        if !is_persons && !skill.name.eq_ignore_ascii_case(name.trim().trim_start_matches('/')) {
            self.permit("Skill", &format!("{} {arguments}", skill.name), call, cancel).await?;
        }
        let Some(role) = skill.fork.as_deref().filter(|_| self.role.is_none()) else {
            let text = self.take_up(skill, arguments, call, cancel).await?;
            return Ok(Outcome::new(&text, text::count(text.lines().count(), "line")));
        };
        self.permit("Agent", role, call, cancel).await?;
        let prompt = self.nested(self.journal, None).take_up(skill, arguments, call, cancel).await?;
        self.delegate(Task { role, prompt, model: None, terms: Some(&self.terms_of(skill)) }, call, cancel).await
    }

    /// Applies the rules to a skill or a subagent that `call` leads to without naming it.
    pub(super) async fn permit(&self, tool: &str, kind: &str, call: &Call, cancel: &CancellationToken) -> Result<()> {
        let verdict =
            self.config().policy.judge(&Call::new(tool, json!({}), kind), &Access::Kind(kind.trim().into()), &[]);
        let why = verdict.reason();
        let what = format!("{tool}({}) falls under {why}", kind.trim());
        let question = Preview::Choice(Choice::consent("Go on?", what.clone(), ["Stop", "Use it"]));
        let is_permitted = match verdict.ruling() {
            Ruling::Ask => self.ask_own(call, question, cancel).await == Answer::Chosen(vec![1]),
            ruling => ruling == Ruling::Allow,
        };
        ensure!(is_permitted, "Permission denied: {what}.");
        Ok(())
    }

    /// The person's own skill may also read its other files. A project's are in the workspace anyway.
    fn terms_of(&self, skill: &Skill) -> Terms {
        let origin = &skill.terms.origin;
        let has_own_folder =
            origin.project.is_none() && origin.path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("skill"));
        let files = skill.dir().filter(|_| has_own_folder).map(|dir| self.desk.config().policy.rule_to_read(dir));
        Terms { allow: skill.terms.allow.iter().cloned().chain(files).collect(), mode: None, ..skill.terms.clone() }
    }

    /// Puts its terms in force, and returns its text. If that fails, they are not.
    pub(super) async fn take_up(
        &self,
        skill: &Skill,
        arguments: &str,
        call: &Call,
        cancel: &CancellationToken,
    ) -> Result<String> {
        let before = lock(&self.terms).clone();
        self.accept(&self.terms_of(skill), call, cancel).await?;
        self.render(skill, arguments, call, cancel).await.inspect_err(|_| *lock(&self.terms) = before)
    }

    /// Its text, with the output of its snippets. One that is denied or fails ends it.
    async fn render(&self, skill: &Skill, arguments: &str, call: &Call, cancel: &CancellationToken) -> Result<String> {
        let (config, dir) = (self.config(), skill.dir().map(|dir| dir.display().to_string()));
        let variables = [
            ("CLAUDE_SKILL_DIR", dir.clone().unwrap_or_default()),
            ("CLAUDE_PROJECT_DIR", config.policy.workspace().display().to_string()),
            ("CLAUDE_SESSION_ID", self.journal.id()),
            ("CLAUDE_EFFORT", self.effort().unwrap_or_default()),
        ];
        let mut text = dir.map(|dir| format!("[The skill {}, from {dir}]\n", skill.name)).unwrap_or_default();
        for piece in skill.pieces(arguments, &variables, &config).map_err(anyhow::Error::msg)? {
            text += &match piece {
                Piece::Text(text) => text,
                Piece::Command(_) if !config.runs_snippets => "[The settings switch off a skill's commands.]".into(),
                Piece::Command(command) => self.run_snippet(&command, call, cancel).await?,
            };
        }
        Ok(text)
    }

    async fn run_snippet(&self, command: &str, within: &Call, cancel: &CancellationToken) -> Result<String> {
        let journal = self.journal.nested(&within.id);
        let (worker, call) = (self.nested(&journal, self.role), Call::new("Bash", json!({"command": command}), ""));
        let mut reply = Reply {
            model: self.model().name(),
            blocks: vec![Block::Call(call)],
            stop: Stop::Finished,
            usage: Default::default(),
        };
        let calls = worker.admit(&mut reply, cancel);
        journal.add(Entry::Reply(reply)).await;
        worker.run_calls(&calls, cancel).await;
        let memory = journal.memory();
        let result =
            memory.live.iter().find_map(|record| record.entry.result()).context("Its command has no result.")?;
        if result.ending != Ending::Done {
            bail!("Its command `{}` did not succeed: {}", text::one_line(command, 200), text::ends(&result.text, 2000));
        }
        Ok(result.text.trim_end().into())
    }
}
