//! Finds passwords and tokens in the user information of URLs.

use std::ops::Range;

use memchr::memmem;

use super::variables::has_token_prefix;

const SCHEME_SEPARATOR: &[u8] = b"://";
const MAX_AUTHORITY_BYTES: usize = 2048;
/// A user name of at least this length that contains a digit is a token.
const MIN_TOKEN_USER_BYTES: usize = 20;
const EXAMPLE_PASSWORDS: [&str; 12] = [
    "password",
    "pass",
    "passwd",
    "pwd",
    "pw",
    "secret",
    "token",
    "test",
    "example",
    "changeme",
    "mypassword",
    "x-oauth-basic",
];

/// The byte ranges of the credentials in `text`, in order.
pub fn find_credentials(text: &[u8]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    if memchr::memchr(b'@', text).is_none() {
        return ranges;
    }
    for separator in memmem::find_iter(text, SCHEME_SEPARATOR) {
        let start = separator + SCHEME_SEPARATOR.len();
        let authority = &text[start..start + measure_authority(&text[start..])];
        let Some(length) = memchr::memrchr(b'@', authority) else { continue };
        let Ok(user_information) = str::from_utf8(&authority[..length]) else { continue };
        let (user, password) = user_information.split_once(':').unwrap_or((user_information, ""));
        if is_token(user) {
            ranges.push(start..start + user.len());
        }
        if password != user && !is_placeholder(password) {
            ranges.push(start + user.len() + 1..start + length);
        }
    }
    ranges
}

/// The index from which `text` could be the start of a URL whose authority continues in later output.
pub fn find_incomplete_url(text: &[u8]) -> Option<usize> {
    let window = text.len().saturating_sub(MAX_AUTHORITY_BYTES);
    if let Some(separator) = memmem::rfind(&text[window..], SCHEME_SEPARATOR) {
        let rest = &text[window + separator + SCHEME_SEPARATOR.len()..];
        if measure_authority(rest) == rest.len() {
            return Some(window + separator);
        }
    }
    let partial_length = (1..SCHEME_SEPARATOR.len()).find(|length| text.ends_with(&SCHEME_SEPARATOR[..*length]))?;
    Some(text.len() - partial_length)
}

fn measure_authority(text: &[u8]) -> usize {
    let is_delimiter = |byte: &u8| *byte <= b' ' || matches!(byte, b'/' | b'"' | b'\'' | b'`' | b'<' | b'>' | b'\\');
    let text = &text[..text.len().min(MAX_AUTHORITY_BYTES)];
    text.iter().position(is_delimiter).unwrap_or(text.len())
}

fn is_token(user: &str) -> bool {
    let is_opaque = user.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let has_digit = user.bytes().any(|byte| byte.is_ascii_digit());
    has_token_prefix(user) || (user.len() >= MIN_TOKEN_USER_BYTES && is_opaque && has_digit)
}

/// Whether `password` is a template, a pattern or a documentation example. A number followed by a query is a port.
fn is_placeholder(password: &str) -> bool {
    password.starts_with(['$', '*'])
        || password.contains(['{', '(', '['])
        || ["%s", "%v"].contains(&password)
        || password.split_once(['?', '#', ',']).is_some_and(|(port, _)| port.parse::<u16>().is_ok())
        || password.bytes().all(|byte| byte.is_ascii_uppercase() || b"_x.".contains(&byte))
        || EXAMPLE_PASSWORDS.iter().any(|example| password.eq_ignore_ascii_case(example))
}
