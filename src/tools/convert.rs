//! PDF and HTML as text. A process of its own converts them, since a crafted file can make a library loop or overflow its stack.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

use super::{Context, Outcome, pdf_forms};
use crate::process::{End, Shell, Stream};
use crate::text;

pub const PDF_MAGIC: &[u8] = b"%PDF-";
const MAX_BYTES: u64 = 100 << 20;
const MAX_PAGES: u32 = 20;
const LIMIT: Duration = Duration::from_secs(30);

/// `pages` is a number or a range such as `3-7`.
pub async fn pdf(file: File, pages: Option<&str>, name: &str, cx: &Context) -> Result<Outcome> {
    ensure!(file.metadata()?.len() <= MAX_BYTES, "{name} is over the limit of {} for a PDF.", text::limit(MAX_BYTES));
    let pages = pages.map(str::trim).filter(|pages| !pages.is_empty()).unwrap_or("1-");
    let (first, last) = pages.split_once(['-', '–']).unwrap_or((pages, pages));
    let last = if last.trim().is_empty() { Ok(u32::MAX) } else { last.trim().parse() };
    let (Ok(first @ 1..), Ok(last)) = (first.trim().parse::<u32>(), last) else { bail!("Give pages as in 3 or 3-7.") };
    ensure!(first <= last, "Give pages as in 3 or 3-7.");
    let last = last.min(first.saturating_add(MAX_PAGES - 1));
    run(file, &["pdf-text", &first.to_string(), &last.to_string()], name, cx).await.map(|()| Outcome::new("", "PDF"))
}

pub async fn html(text: &str, name: &str, cx: &Context) -> Result<()> {
    run(as_file(text.as_bytes())?, &["html-text"], name, cx).await
}

pub fn as_file(bytes: &[u8]) -> std::io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes).and_then(|()| file.rewind()).map(|()| file)
}

/// The text becomes the call's output.
async fn run(file: File, args: &[&str], name: &str, cx: &Context) -> Result<()> {
    let shell = Shell {
        args: [cx.config.program.display().to_string()]
            .into_iter()
            .chain(args.iter().map(|arg| (*arg).into()))
            .collect(),
        stdin: Some(file),
        separate_errors: true,
        ..Shell::new(r#"ulimit -c 0; ulimit -d 4000000 2>/dev/null; exec "$0" "$@""#, &cx.dir, LIMIT)
    };
    let mut errors = Vec::new();
    let print = |stream, bytes: &[u8]| match stream {
        Stream::Output => cx.print(bytes),
        Stream::Errors => errors.extend(bytes.iter().take(1000_usize.saturating_sub(errors.len()))),
    };
    match shell.run(&cx.session.children, &cx.cancel, print).await?.end {
        End::Exited(0) => Ok(()),
        End::Exited(_) => bail!(
            "Cannot read {name}: {}",
            text::one_line(String::from_utf8_lossy(&errors).trim_start_matches("triptych: error: "), 300)
        ),
        End::TimedOut => bail!("Reading {name} took over the limit of {} s.", LIMIT.as_secs()),
        End::Cancelled => bail!("{name} was not read."),
    }
}

/// What that process does.
pub fn print_html() -> Result<()> {
    let markdown = super::html::convert_to_markdown(&std::io::read_to_string(std::io::stdin())?)?;
    Ok(std::io::stdout().write_all(markdown.as_bytes())?)
}

pub fn print_pdf(first: u32, last: u32) -> Result<()> {
    let (mut bytes, mut out) = (Vec::new(), std::io::stdout().lock());
    std::io::stdin().read_to_end(&mut bytes)?;
    let document = pdf_extract::Document::load_mem(&bytes).context("it is not a usable PDF")?;
    ensure!(!document.is_encrypted(), "it needs a password.");
    let page_ids = document.get_pages();
    let count = page_ids.len() as u32;
    ensure!(first <= count, "it has only {}.", text::count(count as usize, "page"));
    // A page that the library cannot read costs only itself.
    std::panic::set_hook(Box::new(|_| {}));
    for (&page, &page_id) in page_ids.range(first..=last) {
        let mut text = String::new();
        let extract =
            || pdf_extract::output_doc_page(&document, &mut pdf_extract::PlainTextOutput::new(&mut text), page);
        let has_images = document.get_page_images(page_id).is_ok_and(|images| !images.is_empty());
        let note = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(extract)) {
            Ok(Ok(())) if text.trim().is_empty() => ", with no text. It may be a picture",
            Ok(Ok(())) if has_images => ", with images that are not shown",
            Ok(Ok(())) => "",
            _ => ", which cannot be read in full",
        };
        writeln!(out, "[Page {page} of {count}{note}]\n{}", text.trim())?;
        for line in pdf_forms::describe_annotations(&document, page_id) {
            writeln!(out, "{line}")?;
        }
        writeln!(out)?;
    }
    if first == 1 {
        for line in pdf_forms::describe_unplaced_fields(&document) {
            writeln!(out, "{line}")?;
        }
    }
    if last < count {
        writeln!(out, "[Continue with pages {}-{}.]", last + 1, count.min(last + MAX_PAGES))?;
    }
    Ok(())
}
