//! The clipboard, where the terminal alone cannot reach it.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(3);
const READERS: [&[&str]; 3] = [
    &["wl-paste", "--no-newline", "--type", "image/png"],
    &["xclip", "-selection", "clipboard", "-t", "image/png", "-o"],
    &["pngpaste", "-"],
];

/// The clipboard's image, as PNG.
pub fn paste_image() -> BoxFuture<'static, io::Result<Vec<u8>>> {
    Box::pin(async {
        let mut has_reader = false;
        for words in READERS {
            let mut command = Command::new(words[0]);
            super::remove_api_keys(command.as_std_mut());
            let read = tokio::time::timeout(
                PATIENCE,
                command.args(&words[1..]).stdin(Stdio::null()).kill_on_drop(true).output(),
            );
            match read.await {
                Ok(Ok(output)) if output.stdout.starts_with(b"\x89PNG") => return Ok(output.stdout),
                Ok(Err(_)) => {}
                _ => has_reader = true,
            }
        }
        Err(io::Error::other(if has_reader {
            "The clipboard holds no image."
        } else {
            "Pasting an image needs wl-paste, xclip or pngpaste. Or paste its path."
        }))
    })
}

/// As it comes, tmux passes on what it is handed and not what a program in it writes.
pub fn copy_in_tmux(text: String) {
    if std::env::var_os("TMUX").is_some() {
        tokio::spawn(async move {
            let mut command = Command::new("tmux");
            super::remove_api_keys(command.as_std_mut());
            command.args(["load-buffer", "-w", "-"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            let mut child = command.spawn().ok()?;
            child.stdin.take()?.write_all(text.as_bytes()).await.ok()?;
            child.wait().await.ok()
        });
    }
}
