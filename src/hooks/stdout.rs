//! Parsing a hook's stdout.

use serde_json::Value;

/// Keys that mark a JSON object as a hook's answer rather than as log output.
const ANSWER_KEYS: [&str; 6] =
    ["hookSpecificOutput", "decision", "permissionDecision", "continue", "updatedToolOutput", "updatedMCPToolOutput"];

pub(super) enum Stdout {
    /// Exactly one JSON object.
    Answer(Value),
    /// Answers among other text, such as a banner. The text may echo the tool's input, so they can only restrict.
    Embedded(Vec<Value>),
    /// An attempt at an answer, with the parser's error message.
    Malformed(String),
    Text,
}

impl Stdout {
    pub(super) fn parse(stdout: &str) -> Self {
        let mut syntax_error = None;
        if stdout.starts_with('{') && stdout.ends_with('}') {
            match serde_json::from_str(stdout) {
                Ok(answer) => return Self::Answer(answer),
                Err(error) => syntax_error = Some(error.to_string()),
            }
        }
        let mut answers = Vec::new();
        let mut rest = stdout;
        while let Some(start) = rest.find('{') {
            let (before, candidate) = rest.split_at(start);
            if contains_answer_key(before) {
                return Self::Malformed(syntax_error.unwrap_or_else(|| "the answer is not a valid object".into()));
            }
            let mut values = serde_json::Deserializer::from_str(candidate).into_iter::<Value>();
            match values.next() {
                Some(Ok(value)) => {
                    if ANSWER_KEYS.iter().any(|key| value.get(key).is_some()) {
                        answers.push(value);
                    }
                    rest = &candidate[values.byte_offset()..];
                }
                _ => rest = &candidate[1..],
            }
        }
        if contains_answer_key(rest) {
            return Self::Malformed(syntax_error.unwrap_or_else(|| "the answer is not a valid object".into()));
        }
        if !answers.is_empty() {
            return Self::Embedded(answers);
        }
        match syntax_error {
            // Several valid objects, such as JSON log lines, are not an attempt at an answer.
            Some(error) if !is_json_stream(stdout) => Self::Malformed(error),
            _ => Self::Text,
        }
    }
}

fn is_json_stream(text: &str) -> bool {
    serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>().all(|value| value.is_ok())
}

/// Returns whether `text`, which is not valid JSON, has an answer key before a colon. `decision` and `continue` are
/// ordinary words, so they count only in quotes.
fn contains_answer_key(text: &str) -> bool {
    ANSWER_KEYS.iter().any(|key| {
        let is_distinctive = key.contains(char::is_uppercase);
        text.match_indices(key).any(|(index, _)| {
            let after_key = &text[index + key.len()..];
            let after_quote = after_key.trim_start_matches(['"', '\'', '\\']);
            after_quote.trim_start().starts_with(':') && (is_distinctive || after_quote.len() < after_key.len())
        })
    })
}
