//! Which environment variables hold secrets, by name and by the shape of the value.

use std::path::Path;
use std::sync::{LazyLock, Mutex};

use super::url;
use crate::lock::lock;

const SECRET_NAME_SUFFIXES: [&str; 8] =
    ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS", "APIKEY"];
const SECRET_NAME_WORDS: [&str; 7] = ["KEY", "PAT", "PASS", "PW", "AUTH", "AUTHORIZATION", "COOKIE"];
/// A name that ends with one of these describes a secret without being one.
const METADATA_NAME_WORDS: [&str; 13] =
    ["FILE", "PATH", "DIR", "SOCK", "ID", "NAME", "TYPE", "USER", "HOST", "COMMAND", "HELPER", "ARN", "ENDPOINT"];
/// A key with one of these qualifiers is an identifier.
const PUBLIC_NAME_WORDS: [&str; 6] = ["PUBLIC", "PUBLISHABLE", "PROJECT", "CACHE", "SORT", "PARTITION"];
const TOKEN_PREFIXES: [&str; 16] = [
    "ghp_",
    "gho_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "sk-",
    "sk_live_",
    "xoxb-",
    "xoxp-",
    "npm_",
    "pypi-",
    "hf_",
    "AKIA",
    "AIza",
    "eyJ",
];
const MIN_SECRET_BYTES: usize = 8;
/// Shorter text of one character class is probably a word or a number that also occurs in ordinary output.
const MIN_UNIFORM_SECRET_BYTES: usize = 16;
const MIN_TOKEN_BYTES: usize = 20;

/// A single line of secret text, and the name that its placeholder shows.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret {
    pub label: String,
    pub value: String,
}

static KNOWN_SECRETS: LazyLock<Mutex<Vec<Secret>>> = LazyLock::new(|| {
    let mut secrets = Vec::new();
    for (name, value) in std::env::vars_os() {
        secrets.extend(find_secrets(&name.to_string_lossy(), &value.to_string_lossy()));
    }
    Mutex::new(secrets)
});

/// The secrets in this process's environment, and those that were registered since.
pub fn list_known_secrets() -> Vec<Secret> {
    lock(&KNOWN_SECRETS).clone()
}

/// Registers the secrets in a variable that is not in this process's environment.
pub fn register_variable(name: &str, value: &str) {
    register(find_secrets(name, value));
}

pub fn register_api_key(value: &str) {
    register(split_secret("API key", value));
}

fn register(secrets: Vec<Secret>) {
    let mut known = lock(&KNOWN_SECRETS);
    for secret in secrets {
        if known.iter().all(|other| other.value != secret.value) {
            known.push(secret);
        }
    }
}

/// The parts of the variable's `value` that must be masked.
pub fn find_secrets(name: &str, value: &str) -> Vec<Secret> {
    let credentials = url::find_credentials(value.as_bytes());
    if !credentials.is_empty() {
        return credentials.into_iter().flat_map(|range| split_secret(name, &value[range])).collect();
    }
    let is_public_url = value.starts_with("http") && value.contains("://") && !name.contains("WEBHOOK");
    let is_path = || value.starts_with("~/") || value.starts_with("./") || is_existing_path(value);
    if has_token_prefix(value) || (is_secret_name(name, value) && !is_public_url && !is_path()) {
        return split_secret(name, value);
    }
    Vec::new()
}

fn is_existing_path(value: &str) -> bool {
    value.starts_with('/') && Path::new(value).exists()
}

fn is_secret_name(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words: Vec<_> = name.split(['_', '-']).collect();
    let is_metadata = words.last().is_some_and(|last| METADATA_NAME_WORDS.contains(last));
    if is_metadata || name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    if words.iter().any(|word| SECRET_NAME_SUFFIXES.iter().any(|suffix| word.ends_with(suffix))) {
        return true;
    }
    // In the middle of a name, as in AUTH_DOMAIN and API_KEY_STAGING, a word counts only if `value` looks generated.
    let looks_generated = value.len() >= MIN_UNIFORM_SECRET_BYTES
        && value.contains(|character: char| character.is_ascii_digit())
        && !value.contains(['.', ' ']);
    let significant_words = if looks_generated { &words[..] } else { &words[words.len() - 1..] };
    let is_secret = significant_words.iter().any(|word| SECRET_NAME_WORDS.contains(word))
        || (words.contains(&"WEBHOOK") && value.starts_with("https://"))
        || name.ends_with("_PWD")
        || name.ends_with("_HEADERS");
    is_secret && !words.iter().any(|word| PUBLIC_NAME_WORDS.contains(word))
}

/// Whether `value` has the format of a well-known service's access token.
pub(super) fn has_token_prefix(value: &str) -> bool {
    value.len() >= MIN_TOKEN_BYTES
        && TOKEN_PREFIXES.iter().any(|prefix| value.starts_with(prefix))
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.=".contains(&byte))
}

/// One secret for each line of `value` that is distinctive enough to search for.
fn split_secret(label: &str, value: &str) -> Vec<Secret> {
    let mut secrets = Vec::new();
    for line in value.lines().map(str::trim) {
        if is_common_text(line) || line.starts_with("-----") {
            continue;
        }
        secrets.push(Secret { label: label.into(), value: line.into() });
        // JSON output escapes quotes and backslashes.
        if line.contains(['"', '\\']) {
            secrets.push(Secret { label: label.into(), value: line.replace('\\', r"\\").replace('"', "\\\"") });
        }
    }
    secrets
}

fn is_common_text(text: &str) -> bool {
    let is_word = text.bytes().skip(1).all(|byte| byte.is_ascii_lowercase() || b"-_ ".contains(&byte));
    let is_number = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    text.len() < MIN_SECRET_BYTES || (text.len() < MIN_UNIFORM_SECRET_BYTES && (is_word || is_number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_recognised_by_name_or_shape_and_common_values_are_not() {
        let cases = [
            ("GITHUB_TOKEN", "fake0token1", Some("fake0token1")),
            ("PGPASSWORD", "Fake-Pa55", Some("Fake-Pa55")),
            ("ANYTHING", "ghp_fakefakefakefakefake", Some("ghp_fakefakefakefakefake")),
            ("DATABASE_URL", "postgres://app:fake0pass@db/app", Some("fake0pass")),
            ("POSTGRES_PASSWORD", "postgres", None),
            ("API_KEY_STAGING", "fake0staging1key2", Some("fake0staging1key2")),
            ("AUTH_DOMAIN", "login.eu1.example.com", None),
            ("SONAR_PROJECT_KEY", "acme-billing-service", None),
            ("API_TOKEN", "1", None),
            ("MAX_TOKEN", "100000000", None),
            ("SSH_AUTH_SOCK", "/tmp/ssh-x1/agent.1", None),
            ("AUTH_URL", "https://login.example.com/v2", None),
            ("TOKENIZERS_CACHE", "model-v2-large", None),
            ("GIT_AUTHOR_EMAIL", "test@example.com", None),
        ];
        for (name, value, expected) in cases {
            let secrets = find_secrets(name, value);
            assert_eq!(secrets.first().map(|secret| secret.value.as_str()), expected, "{name}");
        }
    }
}
