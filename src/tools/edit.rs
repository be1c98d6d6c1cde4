use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

use super::file::{self, TextFile};
use super::{Access, Context, Outcome, Tool, legacy_encoding};
use crate::lock::lock;
use crate::protocol::Preview;
use crate::text;

pub struct Edit;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    file_path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl Tool for Edit {
    type Input = Input;

    fn name(&self) -> &str {
        "Edit"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/edit.md")
    }

    fn subject(&self, input: &Input, cx: &Context) -> Option<String> {
        Some(cx.label(&input.file_path))
    }

    fn editable_field(&self) -> Option<&'static str> {
        Some("new_string")
    }

    fn access(&self, input: &Input, cx: &Context) -> Access {
        Access::Write(cx.path(&input.file_path))
    }

    async fn preview(&self, input: &Input, cx: &Context) -> Result<Preview> {
        cx.blocking(input, |input, cx| plan(input, cx).map(|(file, new)| Preview::Diff(file.diff(&new)))).await
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        cx.blocking(input, edit).await
    }
}

fn edit(input: &Input, cx: &Context) -> Result<Outcome> {
    let (file, new) = plan(input, cx)?;
    let outcome = file.save(&new, "Edited")?;
    let mut seen = lock(&cx.session.seen);
    if seen.check(&file.path, &file.text).is_ok() {
        seen.wrote(&file.path, &new);
    }
    Ok(outcome)
}

fn plan(input: &Input, cx: &Context) -> Result<(TextFile, Vec<u8>)> {
    let Input { old_string, new_string, .. } = input;
    ensure!(old_string != new_string, "old_string and new_string are the same, so there is nothing to change.");
    let file = TextFile::load(&input.file_path, cx)?;
    if old_string.is_empty() {
        ensure!(file.text.is_empty(), "old_string is empty. Give the text to replace, or use Write.");
        return Ok((file, new_string.clone().into()));
    }
    if !file.exists {
        return Err(file::missing(&file.path, &std::io::ErrorKind::NotFound.into(), cx));
    }
    file.accepts(new_string)?;
    let (matches, overlapping) = find(&file.text, old_string);
    match matches.len() + usize::from(overlapping) {
        0 => bail!("old_string was not found in {}. {}", file.name, hint(&file.text, old_string)),
        1 => {}
        _ if input.replace_all == Some(true) => {}
        count => bail!(
            "old_string matches {count} places in {}. Add surrounding lines to pick one, or set replace_all.",
            file.name
        ),
    }
    if let Some(encoding) = legacy_encoding::find_split_character(&file.text, &matches) {
        bail!(
            "{} is not UTF-8, and in {encoding} old_string matches part of a character. Start and end old_string at a \
            space or a line break, or convert the file with iconv.",
            file.name
        );
    }
    let grown =
        file.text.len() as u64 + matches.len() as u64 * new_string.len().saturating_sub(old_string.len()) as u64;
    ensure!(
        grown <= file::MAX_EDIT_BYTES,
        "{} would grow past the limit of {}.",
        file.name,
        text::limit(file::MAX_EDIT_BYTES)
    );
    let new = replace(&file.text, &matches, input);
    Ok((file, new))
}

/// Where `wanted` is, taking its LF for CRLF too, and whether a sole match overlaps another.
fn find(text: &[u8], wanted: &str) -> (Vec<Range<usize>>, bool) {
    // A model that writes a carriage return means exactly that.
    let returns: Vec<_> = if wanted.contains('\r') { Vec::new() } else { memmem::find_iter(text, b"\r\n").collect() };
    let plain: Cow<'_, [u8]> = if returns.is_empty() {
        text.into()
    } else {
        let starts = std::iter::once(0).chain(returns.iter().map(|at| at + 1));
        starts
            .zip(returns.iter().copied().chain([text.len()]))
            .map(|(from, to)| &text[from..to])
            .collect::<Vec<_>>()
            .concat()
            .into()
    };
    let breaks: Vec<_> = returns.iter().enumerate().map(|(earlier, at)| at - earlier).collect();
    let in_text = |at: usize| at + breaks.partition_point(|line_break| *line_break < at);
    let starts: Vec<_> = memmem::find_iter(&plain, wanted).collect();
    let overlapping = matches!(starts[..], [only] if memmem::find(&plain[only + 1..], wanted.as_bytes()).is_some());
    (starts.into_iter().map(|at| in_text(at)..in_text(at + wanted.len())).collect(), overlapping)
}

fn replace(text: &[u8], matches: &[Range<usize>], input: &Input) -> Vec<u8> {
    let mut new = Vec::with_capacity(text.len() + input.new_string.len());
    let (mut copied, mut line_end, mut crlf) = (0, 0, false);
    for found in matches {
        if found.start >= line_end {
            let next = memchr::memchr(b'\n', &text[found.start..]).map(|at| found.start + at);
            crlf = next.or_else(|| memchr::memrchr(b'\n', text)).is_some_and(|at| file::ends_in_crlf(&text[..=at]));
            line_end = next.map_or(text.len(), |at| at + 1);
        }
        new.extend(&text[copied..found.start]);
        if input.old_string.contains('\r') {
            new.extend(input.new_string.as_bytes());
        } else {
            new.extend(file::with_endings_of(&text[found.clone()], &input.new_string, crlf));
        }
        copied = found.end;
    }
    new.extend(&text[copied..]);
    new
}

fn hint(text: &[u8], wanted: &str) -> String {
    let text = String::from_utf8_lossy(text);
    if wanted.contains('\u{fffd}') {
        return "Read shows bytes that are not UTF-8 as U+FFFD, which cannot match. Match the text around them.".into();
    }
    let lines: Vec<_> = text.lines().collect();
    let wanted: Vec<_> = wanted.trim().lines().map(str::trim).collect();
    let same = |found: &[&str]| found.iter().map(|line| line.trim()).eq(wanted.iter().copied());
    match lines.windows(wanted.len().max(1)).position(same) {
        Some(at) => {
            let real = lines[at..at + wanted.len()].join("\n");
            format!(
                "Only the indentation or trailing space differs from the text at line {}, which is:\n{real}",
                at + 1
            )
        }
        None => "Read the file again and copy the text exactly.".into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn edited(text: &str, old: &str, new: &str) -> String {
        let input =
            Input { file_path: String::new(), old_string: old.into(), new_string: new.into(), replace_all: None };
        String::from_utf8(replace(text.as_bytes(), &find(text.as_bytes(), old).0, &input)).unwrap()
    }

    #[test]
    fn each_line_keeps_its_own_ending() {
        assert_eq!(edited("a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nnew\nb\nc\n"), "a\r\nnew\nb\nc\r\nd\n");
        assert_eq!(edited("a\r\nb", "b", "b\nc"), "a\r\nb\r\nc");
        assert_eq!(edited("a\r\nb\r\n", "\nb", ""), "a\r\n");
        assert_eq!(edited("a\r\nb\r\n", "\r\n", "\n"), "a\nb\n");
    }

    #[test]
    fn overlapping_matches_are_not_unique() {
        assert!(find(b"}\n}\n}\n", "}\n}").1);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_crlf_file_is_edited_as_its_lf_twin_is(text in "[ab\n]{0,30}\n", old in "[ab\n]{1,3}", new in "[abc\n]{0,5}") {
            let expected = text.replace(&old, &new);
            prop_assert_eq!(&edited(&text, &old, &new), &expected);
            prop_assert_eq!(edited(&text.replace('\n', "\r\n"), &old, &new), expected.replace('\n', "\r\n"));
        }
    }
}
