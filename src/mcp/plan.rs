//! A definition with its variables expanded: all that is needed to reach the server.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::{Captures, Regex};

use super::definition::{Definition, Written};
use crate::config::Config;
use crate::paths;

const STARTUP: Duration = Duration::from_secs(30);
/// How long a call may go without a word of progress, and how long with.
const SILENCE: Duration = Duration::from_secs(600);
const LONGEST_CALL: Duration = Duration::from_secs(4 * 3600);
const LONGEST_SETTING: f64 = 7.0 * 86_400.0;
/// Beside the model providers' keys, these never go into an address or a header.
const NEVER_SENT: [&str; 5] = ["AWS_BEARER_TOKEN_BEDROCK", "HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NPM_TOKEN"];

#[expect(clippy::unwrap_used, reason = "a constant pattern")]
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").unwrap());

pub struct Plan {
    pub written: Written,
    pub dir: PathBuf,
    pub config: Arc<Config>,
    pub startup: Duration,
    pub patience: Patience,
    /// What the person should know of the expansion.
    pub warnings: Vec<String>,
    /// The values of the variables in its address and headers, which errors must not repeat.
    secrets: Vec<(String, String)>,
}

#[derive(Clone, Copy)]
pub struct Patience {
    pub silence: Duration,
    pub total: Duration,
}

impl Patience {
    pub fn at_most(total: Duration) -> Self {
        Self { silence: total, total }
    }
}

impl Plan {
    pub fn new(definition: &Definition, config: Arc<Config>) -> Self {
        let variable = |name: &str| match name {
            "CLAUDE_PROJECT_DIR" => Some(config.policy.workspace().display().to_string()),
            _ => config.env.get(name).cloned().or_else(|| Some(std::env::var_os(name)?.to_string_lossy().into())),
        };
        let (mut written, mut warnings, mut secrets) = (definition.written.clone(), Vec::new(), Vec::new());
        for (text, leaves) in written.texts().filter(|(text, _)| text.contains("${")) {
            let expand = |found: &Captures| {
                let name = &found[1];
                if leaves
                    && crate::process::key_variables()
                        .iter()
                        .map(String::as_str)
                        .chain(NEVER_SENT)
                        .any(|key| key.eq_ignore_ascii_case(name))
                {
                    warnings.push(format!("{name} is never sent to a server, so it is left empty"));
                    return String::new();
                }
                secrets.extend(
                    variable(name).filter(|value| leaves && value.len() >= 8).zip(Some(format!("${{{name}}}"))),
                );
                variable(name).or_else(|| Some(found.get(2)?.as_str().into())).unwrap_or_else(|| {
                    warnings.push(format!("the variable {name} is not set"));
                    found[0].into()
                })
            };
            *text = VARIABLE.replace_all(text, expand).into_owned();
        }
        let mut dir =
            paths::absolute(written.cwd.as_deref().unwrap_or_default(), &definition.dir, config.policy.home());
        if !dir.is_dir() {
            warnings.push(format!("its cwd {} is not a directory, so it starts in the project", dir.display()));
            dir.clone_from(&definition.dir);
        }
        warnings.dedup();
        let limit = |seconds: Option<f64>, in_milliseconds| {
            let seconds = seconds.or_else(|| Some(variable(in_milliseconds)?.trim().parse::<f64>().ok()? / 1000.0));
            seconds
                .filter(|seconds| *seconds > 0.0)
                .map(|seconds| Duration::from_secs_f64(seconds.min(LONGEST_SETTING)))
        };
        let startup = limit(written.startup_timeout_secs, "MCP_TIMEOUT").unwrap_or(STARTUP);
        let patience = limit(written.timeout_secs, "MCP_TOOL_TIMEOUT")
            .map_or(Patience { silence: SILENCE, total: LONGEST_CALL }, Patience::at_most);
        Self { written, dir: paths::tidy(&dir), config, startup, patience, warnings, secrets }
    }

    /// Puts the variables' names back in place of their values.
    pub fn redact(&self, text: &str) -> String {
        self.secrets.iter().fold(text.into(), |text, (value, name)| text.replace(value, name))
    }
}
