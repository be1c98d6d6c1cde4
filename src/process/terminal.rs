//! The person's pager and editor, which get the terminal for a while.

use std::io;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

/// Signals are the whole process's, and so is this.
static LENT: AtomicBool = AtomicBool::new(false);
/// For a Ctrl+C that ended the pager to arrive here too, and be passed over.
const LAST_SIGNAL: Duration = Duration::from_millis(20);

pub fn terminal_is_lent() -> bool {
    LENT.load(Ordering::SeqCst)
}

/// The first of the variables that is set names the program. `$1` is the file, if there is one.
fn start(variables: &[&str], usual: &str, file: Option<&std::path::Path>) -> io::Result<(Child, String)> {
    let named = variables.iter().filter_map(|name| std::env::var(name).ok()).find(|program| !program.trim().is_empty());
    let (program, mut command) = (named.unwrap_or_else(|| usual.into()), Command::new("/bin/sh"));
    match file {
        Some(file) => command.args(["-c", &format!("{program} \"$1\""), "sh"]).arg(file),
        // With its usual F, less would be gone at once for a short text.
        None => command
            .args(["-c", &program])
            .env("LESS", format!("{} -R -+F", std::env::var("LESS").unwrap_or_default()))
            .stdin(Stdio::piped()),
    };
    super::key_variables().iter().for_each(|name| _ = command.env_remove(name));
    let child = command.kill_on_drop(true).spawn()?;
    LENT.store(true, Ordering::SeqCst);
    Ok((child, format!("`{program}` cannot be run. Set {}.", variables[variables.len() - 1])))
}

/// Returns whether it succeeded.
async fn finish(mut child: Child, missing: String) -> io::Result<bool> {
    let status = child.wait().await;
    tokio::time::sleep(LAST_SIGNAL).await;
    LENT.store(false, Ordering::SeqCst);
    match status?.code() {
        Some(126 | 127) => Err(io::Error::other(missing)),
        code => Ok(code == Some(0)),
    }
}

/// Pipes the text to `$PAGER`, as fast as that reads it, and waits for its end.
pub fn page(text: Box<dyn Iterator<Item = String> + Send>) -> BoxFuture<'static, io::Result<()>> {
    Box::pin(async {
        let (mut child, missing) = start(&["PAGER"], "less", None)?;
        let input = child.stdin.take();
        let feed = async {
            if let Some(mut input) = input {
                for piece in text {
                    if input.write_all(piece.as_bytes()).await.is_err() {
                        break;
                    }
                }
            }
            std::future::pending().await
        };
        tokio::select! { ended = finish(child, missing) => ended.map(drop), never = feed => never }
    })
}

/// The text as the person leaves it in `$VISUAL` or `$EDITOR`.
pub fn edit(text: String) -> BoxFuture<'static, io::Result<String>> {
    Box::pin(async move {
        let file = tempfile::Builder::new().prefix("triptych-message-").suffix(".md").tempfile()?;
        std::fs::write(&file, text)?;
        let (child, missing) = start(&["VISUAL", "EDITOR"], "vi", Some(file.path()))?;
        if !finish(child, missing).await? {
            return Err(io::Error::other("The editor gave up, so the draft is as it was."));
        }
        Ok(encoding_rs::UTF_8.decode(&std::fs::read(&file)?).0.trim_end_matches(['\r', '\n']).into())
    })
}
