//! What the person has trusted in one project. The file holds hashes, since a setting can hold a secret.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};

use super::{Config, grants, saved, setting};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    workspace: String,
    trusted: Vec<String>,
}

/// A setting keeps its trust when it moves within its file, and loses it when any of its text changes.
pub fn claim(file: &Path, text: &str) -> String {
    blake3::Hasher::new()
        .update(file.as_os_str().as_encoded_bytes())
        .update(&[0])
        .update(text.as_bytes())
        .finalize()
        .to_string()
}

/// A damaged file trusts nothing, so the person is simply asked again.
pub fn read(path: &Path) -> Result<HashSet<String>> {
    let file = setting::read_text(path)?.and_then(|text| serde_json::from_str::<File>(&text).ok());
    Ok(file.filter(|file| file.version == VERSION).into_iter().flat_map(|file| file.trusted).collect())
}

impl Config {
    /// Trusts the project's settings as they were when last read, which is as they were shown. Load again to use them.
    pub fn trust(&self) -> Result<()> {
        let of_terms = read(&self.trust_file)?.into_iter().filter(|claim| claim.starts_with(grants::CLAIM_MARK));
        self.store_trust(self.claims.iter().cloned().chain(of_terms).collect())
    }

    pub(crate) fn trust_also(&self, claims: impl IntoIterator<Item = String>) -> Result<()> {
        self.store_trust(read(&self.trust_file)?.into_iter().chain(claims).collect())
    }

    pub fn revoke_trust(&self) -> Result<()> {
        self.store_trust(Vec::new())
    }

    fn store_trust(&self, trusted: Vec<String>) -> Result<()> {
        let file = File { version: VERSION, workspace: self.policy.workspace().display().to_string(), trusted };
        saved::update(&self.trust_file, |_| Ok(serde_json::to_string_pretty(&file)?)).context("Cannot store the trust")
    }
}
