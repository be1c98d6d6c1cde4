//! A throw-away home with a project in it, and running the binary there with a cleared environment.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::{Call, Model, Pty, ToolResult, eventually};

pub const KEY: &str = "sk-ant-scripted-0000000000";
/// `TRIPTYCH` names another, such as an installed one.
static BINARY: std::sync::LazyLock<String> =
    std::sync::LazyLock::new(|| std::env::var("TRIPTYCH").unwrap_or(env!("CARGO_BIN_EXE_triptych").into()));

pub type Tree = std::collections::BTreeMap<PathBuf, String>;

pub struct Pit {
    pub home: PathBuf,
    pub project: PathBuf,
    /// Later entries win.
    pub env: Vec<(&'static str, OsString)>,
    _dir: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Its stderr without the remarks that only a slow machine causes.
    pub fn notices(&self) -> String {
        let is_about_a_wait =
            |line: &&str| ["Reading the workspace", "Waiting for the MCP"].iter().any(|wait| line.contains(wait));
        self.stderr.split_inclusive('\n').filter(|line| !is_about_a_wait(line)).collect()
    }

    #[track_caller]
    pub fn assert_ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:?}");
        self
    }

    #[track_caller]
    pub fn assert_fails(&self, code: i32, naming: &[&str]) {
        assert_eq!((self.code, &*self.stdout), (Some(code), ""), "{self:?}");
        naming.iter().for_each(|cause| super::assert_has(&self.stderr, cause));
    }
}

impl Pit {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let home = dir.path().canonicalize().unwrap();
        let project = home.join("project");
        std::fs::create_dir(&project).unwrap();
        let env = vec![
            ("HOME", home.clone().into()),
            ("PATH", format!("{}/bin:/usr/local/bin:/usr/bin:/bin", home.display()).into()),
            ("TERM", "xterm-256color".into()),
            ("ANTHROPIC_API_KEY", KEY.into()),
        ];
        Self { home, project, env, _dir: dir }
    }

    pub fn with_env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.env.push((name, value.into()));
        self
    }

    /// With `package.json` committed.
    pub fn repository() -> Self {
        let pit = Self::new();
        pit.write("../.gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n");
        pit.write("package.json", "{\n  \"name\": \"demo\"\n}\n");
        pit.sh("git init -q && git add . && git commit -qm start");
        pit
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.project.join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn bytes(&self, path: &str) -> Vec<u8> {
        std::fs::read(self.path(path)).unwrap()
    }

    pub fn text(&self, path: &str) -> String {
        String::from_utf8(self.bytes(path)).unwrap()
    }

    /// All that is below the project but the `.git` folders: each path's kind, mode and content.
    pub fn tree(&self) -> Tree {
        let (mut tree, mut dirs) = (Tree::new(), vec![self.project.clone()]);
        while let Some(dir) = dirs.pop() {
            for path in
                dir.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with(".git"))
            {
                let file = path.symlink_metadata().unwrap();
                let mode = file.permissions().mode() & 0o7777;
                let state = match path.read_link() {
                    Ok(target) => format!("link to {target:?}"),
                    Err(_) if file.is_dir() => format!("dir {mode:o}"),
                    Err(_) => format!("file {mode:o} {}", std::fs::read(&path).unwrap().escape_ascii()),
                };
                tree.insert(path.strip_prefix(&self.project).unwrap().into(), state);
                dirs.extend(file.is_dir().then_some(path));
            }
        }
        tree
    }

    /// `triptych undo --yes` with more flags.
    pub fn undo(&self, flags: &[&str]) -> Run {
        self.run(&[&["undo", "--yes"], flags].concat())
    }

    fn own_dir(&self, on_linux: &str) -> PathBuf {
        self.home
            .join(if cfg!(target_os = "macos") { "Library/Application Support" } else { on_linux })
            .join("triptych")
    }

    pub fn config(&self, content: impl AsRef<[u8]>) -> PathBuf {
        self.write(self.own_dir(".config").join("config.toml").to_str().unwrap(), content)
    }

    pub fn claude_settings(&self, dir: &str, settings: &Value) -> PathBuf {
        self.write(&format!("{dir}/.claude/settings.json"), format!("{settings:#}"))
    }

    /// Puts the MCP servers in Claude Code's user scope.
    pub fn servers(&self, servers: Value) {
        self.write("../.claude.json", serde_json::json!({"mcpServers": servers}).to_string());
    }

    /// With one MCP server, called `s`.
    pub fn serving(entry: Value) -> Self {
        let pit = Self::new();
        pit.servers(serde_json::json!({"s": entry}));
        pit
    }

    pub fn saved_rules(&self) -> PathBuf {
        self.own_dir(".config").join("projects").read_dir().unwrap().next().unwrap().unwrap().path()
    }

    /// A subcommand, which talks to no model.
    pub fn run(&self, args: &[&str]) -> Run {
        Run::of(self.command(&*BINARY, None).args(args), b"")
    }

    /// The first word of the verdict that `permissions check` prints.
    pub fn check(&self, call: &str) -> String {
        self.run(&["permissions", "check", call]).assert_ok().stdout.split(' ').next().unwrap().into()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.own_dir(".local/share")
    }

    /// The folder of the latest conversation.
    pub fn conversation(&self) -> PathBuf {
        let last = |dir: PathBuf| dir.read_dir().unwrap().map(|entry| entry.unwrap().path()).max().unwrap();
        last(last(self.data_dir().join("projects")))
    }

    pub fn transcript(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.conversation().join("transcript.jsonl")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Puts a harmless program of this name first on the PATH. It only leaves a mark for `ran`.
    pub fn stand_in(&self, name: &str) {
        self.program(name, &format!("echo \"$@\" >> '{}/{name}.ran'", self.home.display()));
    }

    /// Puts a shell script first on the PATH.
    pub fn program(&self, name: &str, script: &str) {
        self.executable(&format!("../bin/{name}"), &format!("#!/bin/sh\n{script}\n"));
    }

    /// Another process writes it. A descriptor of this one could be in another test's fork, and make the file busy.
    pub fn executable(&self, path: &str, content: &str) -> PathBuf {
        let write = r#"mkdir -p "${0%/*}" && cat > "$0" && chmod 755 "$0""#;
        Run::of(self.command("bash", None).args(["-c", write]).arg(self.path(path)), content.as_bytes()).assert_ok();
        self.path(path)
    }

    pub fn ran(&self, name: &str) -> bool {
        self.home.join(format!("{name}.ran")).exists()
    }

    pub fn command(&self, program: impl AsRef<Path>, model: Option<&Model>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(model.map(|model| ("ANTHROPIC_BASE_URL", model.url()))).envs(self.env.iter().cloned());
        command.current_dir(&self.project);
        command
    }

    /// The binary, with no model.
    pub fn bare(&self) -> Command {
        self.command(&*BINARY, None)
    }

    pub fn sh(&self, script: &str) -> String {
        Run::of(self.command("bash", None).args(["-c", script]), b"").assert_ok().stdout
    }

    pub fn triptych(&self, model: &Model, args: &[&str]) -> Command {
        let mut command = self.command(&*BINARY, Some(model));
        command.args(args);
        command
    }

    /// The binary, started by a shell after `setup`.
    pub fn after(&self, setup: &str, model: &Model, args: &[&str]) -> Command {
        let mut command = self.command("bash", Some(model));
        command.args(["-c", &format!("{setup}; exec \"$0\" \"$@\""), &BINARY]).args(args);
        command
    }

    pub fn headless(&self, model: &Model, args: &[&str]) -> Run {
        Run::of(self.triptych(model, args).args(["-p", "go"]), b"")
    }

    /// A run that must succeed, with this prompt.
    #[track_caller]
    pub fn ask(&self, model: &Model, args: &[&str], prompt: &str) -> Run {
        Run::of(self.triptych(model, args).args(["-p", prompt]), b"").assert_ok()
    }

    /// The results of the calls, made one after the other under these flags.
    pub fn results(&self, args: &[&str], calls: impl IntoIterator<Item = Call>) -> Vec<ToolResult> {
        let model = Model::calling(calls);
        let run = self.headless(&model, args).assert_ok();
        assert!(!run.stderr.contains("panicked"), "{}", run.stderr);
        model.last().results()
    }

    /// As `results`, with edits and commands allowed.
    pub fn allowed(&self, calls: impl IntoIterator<Item = Call>) -> Vec<ToolResult> {
        self.results(&["--allowedTools", "Edit,Bash"], calls)
    }

    pub fn tui(&self, model: &Model, args: &[&str]) -> Pty {
        self.tui_sized(model, args, (160, 45))
    }

    pub fn tui_sized(&self, model: &Model, args: &[&str], size: (u16, u16)) -> Pty {
        let pty = Pty::spawn(&self.triptych(model, args), size);
        pty.wait_for("Tab pane");
        pty
    }

    /// Waits for a command to write its process id to the file.
    pub fn pid(&self, file: &str) -> String {
        assert!(
            eventually(|| std::fs::read_to_string(self.path(file)).is_ok_and(|pid| pid.ends_with('\n'))),
            "no pid in {file}"
        );
        self.text(file).trim().into()
    }

    #[track_caller]
    pub fn assert_gone(&self, file: &str) {
        let pid = self.pid(file);
        let state = || match std::fs::read_to_string(format!("/proc/{pid}/stat")) {
            Ok(stat) => stat.rsplit(") ").next().unwrap().into(),
            Err(_) if cfg!(target_os = "linux") => String::new(),
            Err(_) => self.sh(&format!("ps -o stat= -p {pid} || true")),
        };
        assert!(
            eventually(|| matches!(state().trim().chars().next(), None | Some('Z'))),
            "the process in {file} is alive"
        );
    }
}
