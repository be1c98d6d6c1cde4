//! The loopback address that a login returns to.

use anyhow::{Context as _, Result};
use futures_util::stream::{FuturesUnordered, StreamExt};
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const MAX_REQUEST_BYTES: u64 = 64 << 10;

pub struct Callback {
    pub address: String,
    listener: TcpListener,
}

fn state(url: &Url) -> Option<String> {
    url.query_pairs().find(|(name, _)| name == "state").map(|(_, state)| state.into())
}

impl Callback {
    pub async fn open(port: Option<u16>) -> Result<Self> {
        let listener =
            TcpListener::bind(("127.0.0.1", port.unwrap_or(0))).await.context("Cannot listen on the callback port")?;
        // A client that was registered for Claude Code has this host in its address.
        let host = if port.is_some() { "localhost" } else { "127.0.0.1" };
        Ok(Self { address: format!("http://{host}:{}/callback", listener.local_addr()?.port()), listener })
    }

    /// The address that the browser comes back with from `login`. Browsers also open idle connections and ask for icons.
    pub async fn wait(&self, login: &Url) -> String {
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
            Ok((visitor, _)) = self.listener.accept() => visits.push(self.receive(visitor, login)),
            Some(visit) = visits.next() => if let Some(url) = visit { return url },
            else => return String::new(),
            }
        }
    }

    async fn receive(&self, mut socket: TcpStream, login: &Url) -> Option<String> {
        let mut lines = BufReader::new((&mut socket).take(MAX_REQUEST_BYTES)).lines();
        let request = lines.next_line().await.ok()??;
        while !lines.next_line().await.ok()??.is_empty() {}
        let url = Url::parse(&self.address).ok()?.join(request.split(' ').nth(1)?).ok()?;
        let is_ours = state(&url) == state(login);
        let answer = if is_ours {
            "200 OK\r\n\r\nYou can close this tab and go back to triptych."
        } else {
            "404 Not Found\r\n\r\n"
        };
        let answer = answer.replacen("\r\n", "\r\ncontent-type: text/plain\r\nconnection: close\r\n", 1);
        let _ = socket.write_all(format!("HTTP/1.1 {answer}").as_bytes()).await;
        is_ours.then(|| url.into())
    }
}
