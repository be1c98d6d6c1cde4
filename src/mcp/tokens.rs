//! A server's login on disk, private to the user.
//!
//! The file is named after the server's address and not its name, so a project that gives a known name another
//! address gets no token.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context as _, Result};
use rmcp::transport::auth::{
    AuthError, AuthorizationMetadata, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde::{Deserialize, Serialize};

use super::plan::Plan;
use crate::store;

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Stored {
    version: u32,
    /// The server's last refusal. It names where to log in, and the scopes that were missing.
    pub challenge: Option<String>,
    pub issuer: Option<AuthorizationMetadata>,
    /// Given at registration, and needed for each refresh.
    pub client_secret: Option<String>,
    pub credentials: Option<StoredCredentials>,
}

#[derive(Clone)]
pub struct Tokens(PathBuf);

impl Tokens {
    pub fn of(plan: &Plan) -> Self {
        let hash = blake3::hash(plan.written.url.as_deref().unwrap_or_default().as_bytes()).to_hex();
        Self(plan.config.data_dir.join("mcp-logins").join(format!("{}.json", &hash[..32])))
    }

    /// A damaged file holds no login, so the person is simply asked again.
    fn parse(text: &str) -> Stored {
        serde_json::from_str(text).ok().filter(|stored: &Stored| stored.version == VERSION).unwrap_or_default()
    }

    pub fn read(&self) -> Stored {
        Self::parse(&std::fs::read_to_string(&self.0).unwrap_or_default())
    }

    pub fn change(&self, change: impl FnOnce(&mut Stored)) -> Result<()> {
        let rewrite = |text: String| {
            let mut stored = Stored { version: VERSION, ..Self::parse(&text) };
            change(&mut stored);
            Ok(serde_json::to_string_pretty(&stored)?)
        };
        crate::config::update_file(&self.0, rewrite).with_context(|| format!("Cannot write {}", self.0.display()))
    }

    pub fn note_challenge(&self, challenge: Option<String>) {
        if challenge.is_some() && self.change(|stored| stored.challenge = challenge).is_err() {
            tracing::warn!("an MCP server's challenge could not be stored");
        }
    }

    pub fn logged_in_since(&self, time: SystemTime) -> bool {
        let is_newer = self.0.metadata().and_then(|file| file.modified()).is_ok_and(|changed| changed > time);
        is_newer && self.read().challenge.is_none()
    }

    /// Returns whether there was a login.
    pub fn remove(&self) -> Result<bool> {
        let had_login = self.read().credentials.is_some();
        if self.0.exists() {
            std::fs::remove_file(&self.0).with_context(|| format!("Cannot remove {}", self.0.display()))?;
        }
        Ok(had_login)
    }
}

fn failed(error: impl std::fmt::Display) -> AuthError {
    AuthError::InternalError(format!("{error:#}"))
}

#[async_trait::async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().credentials)
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.change(|stored| stored.credentials = Some(credentials)).map_err(failed)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.change(|stored| stored.credentials = None).map_err(failed)
    }

    /// A refresh token may be good for one use, so instances take turns.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let file = store::open_private(&self.0.with_extension("lock")).map_err(failed)?;
        let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await.map_err(failed)?;
        Ok(Some(CredentialRefreshGuard::new(locked.map_err(failed)?)))
    }
}
