//! HTML as Markdown, with handlers for the elements whose meaning the converter's own would lose.

mod table;

use anyhow::Result;
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::options::{NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};

/// The converter recurses.
const MAX_NESTING: usize = 200;
/// Elements with no visible text, and MathML's duplicates of a formula.
const SKIPPED_TAGS: [&str; 8] =
    ["script", "style", "template", "head", "title", "desc", "annotation", "annotation-xml"];

pub fn convert_to_markdown(html: &str) -> Result<String> {
    let strict = build_converter(NestingDepthLimit::Error(MAX_NESTING));
    let page = strict.html_to_tree(html)?;
    if let Ok(markdown) = strict.convert(&page) {
        return Ok(markdown);
    }
    let markdown = build_converter(NestingDepthLimit::Omit(MAX_NESTING)).convert(&page)?;
    Ok(format!("[What is nested past the limit of {MAX_NESTING} elements is left out.]\n{markdown}"))
}

fn build_converter(nesting_depth_limit: NestingDepthLimit) -> HtmlToMarkdown {
    HtmlToMarkdown::builder()
        .options(Options { nesting_depth_limit, ..Options::default() })
        // No script runs here, so `<noscript>` is part of the page.
        .scripting_enabled(false)
        .skip_tags(SKIPPED_TAGS.into())
        .add_handler(vec!["table"], table::TableHandler::default())
        .add_handler(vec!["sup", "sub"], convert_script)
        .add_handler(vec!["del", "s", "strike"], convert_deletion)
        .add_handler(vec!["input"], convert_input)
        .add_handler(vec!["option", "text"], convert_label)
        .add_handler(vec!["iframe"], convert_frame)
        .add_handler(vec!["math", "msup", "msub", "msubsup", "mfrac", "msqrt", "mroot"], convert_math)
        .build()
}

fn convert_children(handlers: &dyn Handlers, element: &Element) -> String {
    handlers.walk_children_content(element.node, element.context)
}

/// Puts `prefix` and `suffix` around `content`, inside its leading and trailing whitespace.
fn surround(content: &str, prefix: &str, suffix: &str) -> HandlerResult {
    let trimmed = content.trim();
    if trimmed.is_empty() {
        return content.into();
    }
    let leading = &content[..content.len() - content.trim_start().len()];
    let trailing = &content[content.trim_end().len()..];
    format!("{leading}{prefix}{trimmed}{suffix}{trailing}").into()
}

/// `2^32`, `H_2O`, `x^(n+1)`.
fn convert_script(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = convert_children(handlers, element);
    let operator = if element.tag == "sup" { "^" } else { "_" };
    let next_character = element.node.next_sibling().and_then(|sibling| sibling.text()?.chars().next());
    let merges_with_next = content.chars().next_back().zip(next_character).is_some_and(|(last, next)| {
        (last.is_numeric() && next.is_numeric()) || (last.is_alphabetic() && next.is_alphabetic())
    });
    let is_single_term = content.trim().trim_start_matches(['-', '−']).chars().all(char::is_alphanumeric);
    let is_link = content.trim().starts_with('[') && content.trim().ends_with(')');
    if is_link || (is_single_term && !merges_with_next) {
        Some(surround(&content, operator, ""))
    } else {
        Some(surround(&content, &format!("{operator}("), ")"))
    }
}

fn convert_deletion(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    Some(surround(&convert_children(handlers, element), "~~", "~~"))
}

fn convert_input(_: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let input_type = element.node.attr("type").map(|value| value.to_lowercase()).unwrap_or_default();
    match input_type.as_str() {
        "checkbox" | "radio" if element.node.attr("checked").is_some() => Some("[x] ".into()),
        "checkbox" | "radio" => Some("[ ] ".into()),
        "hidden" | "password" => None,
        _ => Some(surround(&element.node.attr("value")?, "[", "] ")),
    }
}

/// An option of a `<select>` or a text in an SVG, which would otherwise merge with the next one.
fn convert_label(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let suffix = if element.node.attr("selected").is_some() { " (selected) " } else { " " };
    Some(surround(&convert_children(handlers, element), "", suffix))
}

fn convert_frame(_: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    Some(surround(&element.node.attr("src")?, "[Embedded page](", ")"))
}

fn convert_math(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    if let Some(source) = element.node.attr("alttext") {
        return Some(surround(&source, "$", "$"));
    }
    if element.tag == "math" || element.tag == "msqrt" {
        let (prefix, suffix) = if element.tag == "msqrt" { ("sqrt(", ")") } else { ("", "") };
        return Some(surround(&convert_children(handlers, element), prefix, suffix));
    }
    let mut operators = match element.tag {
        "msup" => &["^"][..],
        "msub" => &["_"],
        "msubsup" => &["_", "^"],
        "mroot" => &[" root "],
        _ => &["/"],
    }
    .iter();
    let mut formula = String::new();
    for child in element.node.children().iter().filter(|child| child.tag_name().is_some()) {
        if !formula.is_empty() {
            formula += operators.next().unwrap_or(&" ");
        }
        let operand = handlers.handle(&child, element.context)?.content;
        let operand = operand.trim();
        formula += &if operand.chars().all(char::is_alphanumeric) { operand.into() } else { format!("({operand})") };
    }
    Some(formula.into())
}
