//! The command line, as it was typed. `config` makes sense of it.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

use crate::permissions::Rule;
use crate::protocol::Ruling;

const RULE_FLAGS: [&str; 5] =
    ["--tools", "--allowedTools", "--allowed-tools", "--disallowedTools", "--disallowed-tools"];
const AFTER_HELP: &str = "\
A key comes from ANTHROPIC_API_KEY, OPENAI_API_KEY or their like. Without one, the screen offers to set one up.
Exit codes: 0 done, 1 failed, 2 bad usage, 130 interrupted.";

#[derive(Debug, Parser)]
#[command(name = "triptych", version, about, after_help = AFTER_HELP, disable_help_subcommand = true, args_override_self = true)]
pub struct Cli {
    /// The first message
    pub prompt: Option<String>,

    /// Run one turn without the screen and print the answer. Piped input is added to the prompt
    #[arg(short, long)]
    pub print: bool,

    /// With -p: the answer alone, one JSON object, or a JSON line for each message
    #[arg(long, value_name = "FORMAT", default_value = "text", requires = "print")]
    pub output_format: Format,

    /// With stream-json, each line of stdin is a message, and starts a turn
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "stream-json"], requires = "print")]
    pub input_format: Option<String>,

    /// With --output-format stream-json, also the text as it streams
    #[arg(long, requires = "print")]
    pub include_partial_messages: bool,

    /// With -p, remove the new conversation at the end
    #[arg(long, requires = "print", conflicts_with = "earlier")]
    pub no_session_persistence: bool,

    /// A name for the conversation
    #[arg(short, long)]
    pub name: Option<String>,

    /// With -p, report each tool call on stderr
    #[arg(long)]
    pub verbose: bool,

    /// Go on with this project's latest conversation
    #[arg(short, long, group = "earlier")]
    pub r#continue: bool,

    /// Go on with a conversation, by its id or name. Without one, choose from a list
    #[arg(short, long, group = "earlier", value_name = "ID", num_args = 0..=1, default_missing_value = "")]
    pub resume: Option<String>,

    /// With --continue or --resume, go on in a copy
    #[arg(long, requires = "earlier")]
    pub fork_session: bool,

    /// The id of the new conversation
    #[arg(long, value_name = "UUID")]
    pub session_id: Option<uuid::Uuid>,

    #[command(flatten)]
    pub options: Options,

    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    StreamJson,
}

#[derive(Clone, Debug, Default, Args)]
pub struct Options {
    /// Such as opus, openai/gpt-6.2-sol or ollama/qwen3. `triptych models` lists them
    #[arg(long, global = true, value_name = "[PROVIDER/]ID")]
    pub model: Option<String>,

    /// How hard the model thinks: none, minimal, low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL")]
    pub effort: Option<String>,

    /// Stop after this many replies to one message
    #[arg(long, value_name = "N")]
    pub max_turns: Option<NonZeroU32>,

    /// Send no more requests once this run has cost this much
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub max_budget_usd: Option<f64>,

    /// default, acceptEdits, plan, sandbox, dontAsk or bypassPermissions
    #[arg(long, global = true, value_name = "MODE")]
    pub permission_mode: Option<String>,

    /// The same as --permission-mode bypassPermissions. Deny and ask rules still hold
    #[arg(long, global = true, conflicts_with = "permission_mode")]
    pub dangerously_skip_permissions: bool,

    /// Rules for calls that run without asking, such as 'Edit,Bash(cargo test *)'. Can be repeated
    #[arg(long = "allowedTools", alias = "allowed-tools", global = true, value_name = "RULES")]
    pub allowed_tools: Vec<String>,

    /// Rules for calls that never run. Can be repeated
    #[arg(long = "disallowedTools", alias = "disallowed-tools", global = true, value_name = "RULES")]
    pub disallowed_tools: Vec<String>,

    /// Treat another directory as part of the workspace. Can be repeated
    #[arg(long, global = true, value_name = "DIR")]
    pub add_dir: Vec<PathBuf>,

    /// More settings: a .toml file, or a file or string in Claude Code's JSON
    #[arg(long, global = true, value_name = "FILE")]
    pub settings: Option<String>,

    /// More MCP servers: a file or a string in the format of .mcp.json. Can be repeated
    #[arg(long, global = true, value_name = "FILE")]
    pub mcp_config: Vec<String>,

    /// Use no MCP servers but those of --mcp-config
    #[arg(long, global = true)]
    pub strict_mcp_config: bool,

    /// Trust the project's settings for this run, unseen
    #[arg(long, global = true)]
    pub trust: bool,

    /// Replace the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub system_prompt: Option<String>,

    /// Add to the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub append_system_prompt: Option<String>,

    /// Replace the system prompt by this file
    #[arg(long, value_name = "FILE", conflicts_with = "system_prompt")]
    pub system_prompt_file: Option<PathBuf>,

    /// Add this file to the system prompt
    #[arg(long, value_name = "FILE", conflicts_with = "append_system_prompt")]
    pub append_system_prompt_file: Option<PathBuf>,

    /// The only built-in tools that the model gets, such as 'Read,Grep'. '' is none
    #[arg(long, value_name = "NAMES")]
    pub tools: Vec<String>,

    /// More subagents, as in '{"reviewer": {"description": "…", "prompt": "…"}}'
    #[arg(long, value_name = "JSON")]
    pub agents: Option<String>,

    /// Load no instructions, skills, subagents, hooks or MCP servers but those given by flags
    #[arg(long)]
    pub bare: bool,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .trim_start_matches('$')
        .parse()
        .ok()
        .filter(|usd: &f64| usd.is_finite() && *usd > 0.0)
        .ok_or("give an amount above 0, such as 2.50")
}

#[derive(Debug, Args)]
pub struct Models {
    /// Ask only this one. By default, all that have a key or an address
    pub provider: Option<String>,
    /// One JSON object to a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// See it work in two minutes, with no key and no network
    Tour,
    /// Check the settings, the model, the MCP servers, the sandbox and the terminal. Exits with 1 on a fault
    Doctor,
    /// List the models that the providers offer
    Models(Models),
    /// List, remove and export saved conversations
    #[command(args_conflicts_with_subcommands = true)]
    Sessions {
        #[command(subcommand)]
        command: Option<Sessions>,
        #[command(flatten)]
        list: SessionList,
    },
    /// Search the whole output of past calls, latest first. Exits with 1 if nothing matches
    History(History),
    /// Take back what the last turn changed in the files. Exits with 1 if a file was left alone
    Undo(Undo),
    /// List the rules, or try a call against them
    #[command(subcommand)]
    Permissions(Permissions),
    /// Add, list, remove and log in to MCP servers
    #[command(subcommand)]
    Mcp(Mcp),
    /// Show what this project's settings would run or allow, and trust them
    Trust {
        /// Take all trust in this project back
        #[arg(long)]
        revoke: bool,
    },
    /// Serve an editor over stdin and stdout, by the Agent Client Protocol
    Acp,
    /// Print a script that completes commands and flags in this shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    /// Print the text of some pages of the PDF on stdin
    #[command(hide = true)]
    PdfText { first: u32, last: u32 },
    /// Print the HTML on stdin as Markdown
    #[command(hide = true)]
    HtmlText,
}

#[derive(Debug, Subcommand)]
pub enum Permissions {
    /// Print the explained verdict on a call. Nothing runs, not even hooks
    Check {
        /// Such as 'Bash(git push -f)' or 'Read(.env)'
        call: String,
        /// Take it as a new rule, and list this project's past calls that it would have allowed or denied
        #[arg(long)]
        history: bool,
        /// With --history, try it only as this kind of rule: allow, ask or deny
        #[arg(long = "as", value_name = "KIND", requires = "history", value_parser = |name: &str| name.parse::<Ruling>().map_err(|()| "use allow, ask or deny"))]
        ruling: Option<Ruling>,
    },
    /// Print every rule with its source
    List,
}

#[derive(Debug, Subcommand)]
pub enum Sessions {
    /// List this project's conversations, latest first. This is the default
    List(SessionList),
    /// Delete conversations with their outputs, for good
    #[command(alias = "rm")]
    Remove {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Print a conversation as Markdown
    Export {
        /// Its id or name. The default is this project's latest
        id: Option<String>,
        /// Write it to a new file instead
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Debug, Args)]
pub struct SessionList {
    /// Every project's
    #[arg(long)]
    pub all: bool,
    /// One JSON object to a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub struct Undo {
    /// The conversation's id or name. By default the one with this project's most recent change
    pub id: Option<String>,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
    /// Take back the last undo instead
    #[arg(long)]
    pub redo: bool,
    /// Also overwrite files that have been changed since. Their present versions are kept for --redo
    #[arg(long)]
    pub force: bool,
    /// Also undo files that changed during a command with no known writer
    #[arg(long)]
    pub all: bool,
    /// Leave this file or folder alone
    #[arg(long, value_name = "PATH")]
    pub keep: Vec<PathBuf>,
}

#[derive(Debug, Args)]
pub struct History {
    /// Tried on each line of output and on each call's command or path. Without it, the calls are listed
    #[arg(value_name = "REGEX")]
    pub pattern: Option<String>,
    #[arg(short, long)]
    pub ignore_case: bool,
    /// Take the pattern as plain text
    #[arg(short = 'F', long)]
    pub fixed_strings: bool,
    /// Lines to show before and after each match
    #[arg(short = 'C', long, value_name = "N", default_value_t = 0)]
    pub context: u16,
    /// The most matches of one call
    #[arg(short, long, value_name = "N")]
    pub max_count: Option<std::num::NonZeroUsize>,
    /// Print only the calls that match
    #[arg(short = 'l', long)]
    pub calls: bool,
    /// Search every project, and not only this one
    #[arg(long, conflicts_with = "session")]
    pub all: bool,
    /// Search one conversation, by its id or name
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Only calls of this tool or MCP server
    #[arg(long, value_name = "NAME")]
    pub tool: Option<String>,
    /// Only calls that name a path with this in it
    #[arg(long, value_name = "PATH")]
    pub file: Option<String>,
    /// Only calls that failed
    #[arg(long)]
    pub failed: bool,
    /// Only calls that were denied
    #[arg(long)]
    pub denied: bool,
    /// One JSON object to a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Subcommand)]
pub enum Mcp {
    /// Add a server, as in `add files -- npx -y some-server DIR` or `add docs https://example.com/mcp`
    Add(NewServer),
    /// Add a server from its entry in the format of .mcp.json
    AddJson {
        name: String,
        json: String,
        #[arg(short, long, default_value = "local")]
        scope: Scope,
    },
    /// Connect to each server and print its state. With a name, that one's tools and prompts too
    #[command(alias = "get")]
    List { name: Option<String> },
    /// Take a server out of your settings
    Remove {
        name: String,
        /// Without it, the narrowest that has the server
        #[arg(short, long)]
        scope: Option<Scope>,
    },
    /// Log in to a server with your browser (OAuth)
    Login { name: String },
    /// Remove the stored login to a server
    Logout { name: String },
}

#[derive(Debug, Args)]
pub struct NewServer {
    pub name: String,
    /// A command with its arguments, after `--`, or an address
    #[arg(required = true, value_name = "COMMAND_OR_URL")]
    pub target: Vec<String>,
    #[arg(short, long, default_value = "local")]
    pub scope: Scope,
    /// Without it, an address is http and anything else stdio
    #[arg(short, long, value_parser = ["stdio", "http", "sse"])]
    pub transport: Option<String>,
    /// A variable for the command. Can be repeated
    #[arg(short, long, value_name = "NAME=VALUE")]
    pub env: Vec<String>,
    /// A header for the address, such as 'Authorization: Bearer ${TOKEN}'. Can be repeated
    #[arg(short = 'H', long, value_name = "HEADER")]
    pub header: Vec<String>,
    /// An OAuth client that is registered already
    #[arg(long, value_name = "ID")]
    pub client_id: Option<String>,
    /// The port in that client's redirect address, http://localhost:PORT/callback
    #[arg(long, value_name = "PORT")]
    pub callback_port: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Scope {
    /// For you, in this project
    Local,
    /// For everyone, in the project's .triptych/config.toml
    Project,
    /// For you, in every project
    User,
}

impl Cli {
    /// Exits with a message if the arguments are wrong.
    pub fn from_env() -> Self {
        let args = disambiguate(std::env::args_os());
        // After -p, a word such as `undo` is the prompt.
        let without_subcommands =
            || Self::command().mut_subcommands(|own| own.clone().name(format!("\0{}", own.get_name()).leak() as &str));
        let as_prompt = || Self::from_arg_matches(&without_subcommands().try_get_matches_from(&args)?);
        Self::try_parse_from(&args)
            .and_then(|cli| if cli.print && cli.command.is_some() { as_prompt() } else { Ok(cli) })
            .unwrap_or_else(|mut error| {
                if error.kind() == ErrorKind::UnknownArgument && args.windows(2).any(|pair| pair == ["mcp", "add"]) {
                    let tip = "put `--` before the server's command, as in: triptych mcp add NAME -- npx -y PACKAGE";
                    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
                }
                error.exit()
            })
    }
}

/// Takes forms that Claude Code's users type and that clap cannot tell from a prompt or a flag:
/// `--allowedTools Read Edit`, `--mcp-config a.json b.json`, and a prompt that starts with a dash.
fn disambiguate(args: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let is_one_of = |arg: &OsString, flags: &[&str]| flags.iter().any(|flag| arg == flag);
    let args: Vec<_> = args.collect();
    // The call to check looks like one more rule.
    let call = args.windows(2).any(|pair| pair == ["permissions", "check"]).then(|| args.len() - 1);
    let (mut all, mut prompt): (Vec<OsString>, _) = (Vec::new(), Vec::new());
    for (at, arg) in args.into_iter().enumerate() {
        let text = arg.to_str().unwrap_or_default();
        let names_tools = Rule::split_list(text).all(|rule| rule.split('(').next().is_some_and(Rule::is_known_tool));
        match &all[..] {
            _ if Some(at) == call || all.iter().any(|arg| arg == "--") => {}
            [.., flag] if is_one_of(flag, &["--system-prompt", "--append-system-prompt"]) => {}
            _ if text.starts_with("- ") => {
                prompt = vec!["--".into(), arg];
                continue;
            }
            [.., flag, _] if is_one_of(flag, &RULE_FLAGS) && names_tools && !text.trim().is_empty() => {
                all.push(flag.clone())
            }
            [.., flag, _]
                if flag == "--add-dir"
                    && std::path::Path::new(&arg).is_dir()
                    && Cli::command().find_subcommand(&arg).is_none() =>
            {
                all.push(flag.clone())
            }
            [.., flag, _]
                if flag == "--mcp-config"
                    && (text.starts_with('{') || text.ends_with(".json") && !text.contains(' ')) =>
            {
                all.push(flag.clone())
            }
            _ => {}
        }
        all.push(arg);
    }
    [all, prompt].concat()
}
