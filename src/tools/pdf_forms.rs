//! What a PDF shows outside its pages' content streams: form values and annotations.

use pdf_extract::{Dictionary, Document, Object, ObjectId, decode_text_string};

/// Bounds a chain of `Parent` or `Kids` references, which can loop in a crafted file.
const MAX_FIELD_DEPTH: usize = 32;
/// Bits of a field's `Ff` flags.
const RADIO_FLAG: i64 = 1 << 15;
const PUSH_BUTTON_FLAG: i64 = 1 << 16;

/// One line for each form field, comment and link on the page.
pub fn describe_annotations(document: &Document, page_id: ObjectId) -> Vec<String> {
    let Ok(page) = document.get_dictionary(page_id) else { return Vec::new() };
    let mut lines = Vec::new();
    for annotation in get_dictionaries(document, page, b"Annots") {
        let subtype = get_text(document, annotation, b"Subtype");
        let line = match subtype.as_str() {
            "Widget" => describe_field(document, annotation),
            // It only positions the window of another annotation.
            "Popup" => None,
            _ => describe_markup(document, annotation, &subtype),
        };
        lines.extend(line);
    }
    lines.dedup();
    lines
}

/// One line for each form field that no page has a widget for, and for an XFA form.
pub fn describe_unplaced_fields(document: &Document) -> Vec<String> {
    let form = document.catalog().and_then(|catalog| catalog.get_deref(b"AcroForm", document));
    let Ok(form) = form.and_then(Object::as_dict) else { return Vec::new() };
    let mut seen = std::collections::HashSet::new();
    for page in document.page_iter().filter_map(|page_id| document.get_dictionary(page_id).ok()) {
        seen.extend(get_dictionaries(document, page, b"Annots").into_iter().map(std::ptr::from_ref));
    }
    let mut lines = Vec::new();
    let mut stack = get_dictionaries(document, form, b"Fields");
    stack.reverse();
    while let Some(field) = stack.pop() {
        if !seen.insert(std::ptr::from_ref(field)) {
            continue;
        }
        let kids = get_dictionaries(document, field, b"Kids");
        if kids.is_empty() {
            lines.extend(describe_field(document, field));
        }
        stack.extend(kids.into_iter().rev());
    }
    if form.has(b"XFA") {
        lines.push("[The PDF also has an XFA form, whose content is not shown.]".into());
    }
    lines
}

fn describe_field(document: &Document, widget: &Dictionary) -> Option<String> {
    let mut ancestors = vec![widget];
    while ancestors.len() < MAX_FIELD_DEPTH
        && let Ok(parent) = ancestors[ancestors.len() - 1].get_deref(b"Parent", document).and_then(Object::as_dict)
    {
        ancestors.push(parent);
    }
    let get_inherited = |key: &[u8]| ancestors.iter().find_map(|field| field.get_deref(key, document).ok());
    let get_inherited_text =
        |key: &[u8]| get_inherited(key).map(|value| format_value(document, value)).unwrap_or_default();

    let mut name_parts: Vec<_> = ancestors.iter().rev().map(|field| get_text(document, field, b"T")).collect();
    name_parts.retain(|part| !part.is_empty());
    let mut name = name_parts.join(".");
    let label = get_inherited_text(b"TU");
    if !label.is_empty() && label != name {
        name += &format!(" ({label})");
    }
    let flags = get_inherited(b"Ff").and_then(|flags| flags.as_i64().ok()).unwrap_or(0);
    let mut value = get_inherited_text(b"V");
    let value = match get_inherited_text(b"FT").as_str() {
        "Btn" if flags & PUSH_BUTTON_FLAG != 0 => return None,
        "Btn" => {
            if value.is_empty() {
                value = get_text(document, widget, b"AS");
            }
            match value.as_str() {
                "" | "Off" => "unchecked".into(),
                "Yes" | "On" if flags & RADIO_FLAG == 0 => "checked".into(),
                _ => format!("checked ({value})"),
            }
        }
        "Sig" if get_inherited(b"V").is_some() => "signed".into(),
        _ if value.is_empty() => "(empty)".into(),
        _ => value,
    };
    Some(format!("[Form field] {name}: {value}"))
}

fn describe_markup(document: &Document, annotation: &Dictionary, subtype: &str) -> Option<String> {
    if subtype == "Link" {
        let action = annotation.get_deref(b"A", document).and_then(Object::as_dict).ok()?;
        let uri = get_text(document, action, b"URI");
        return (!uri.is_empty()).then(|| format!("[Link] {uri}"));
    }
    let author = get_text(document, annotation, b"T");
    let attribution = if author.is_empty() { author } else { format!(" by {author}") };
    let mut content = get_text(document, annotation, b"Contents");
    if content.is_empty() {
        content = get_text(document, annotation, if subtype == "Stamp" { b"Name" } else { b"RC" });
    }
    Some(format!("[{subtype} annotation{attribution}] {content}").trim_end().into())
}

/// The dictionaries in the array under `key`, whether they are inline or referenced.
fn get_dictionaries<'a>(document: &'a Document, dictionary: &'a Dictionary, key: &[u8]) -> Vec<&'a Dictionary> {
    let Ok(items) = dictionary.get_deref(key, document).and_then(Object::as_array) else { return Vec::new() };
    items.iter().filter_map(|item| document.dereference(item).ok()?.1.as_dict().ok()).collect()
}

fn get_text(document: &Document, dictionary: &Dictionary, key: &[u8]) -> String {
    dictionary.get_deref(key, document).map(|value| format_value(document, value)).unwrap_or_default()
}

fn format_value(document: &Document, value: &Object) -> String {
    let Object::Array(items) = value else { return format_scalar(value) };
    let items = items.iter().filter_map(|item| document.dereference(item).ok());
    items.map(|(_, item)| format_scalar(item)).collect::<Vec<_>>().join(", ")
}

fn format_scalar(value: &Object) -> String {
    match value {
        Object::String(bytes, _) => decode_string(bytes),
        Object::Stream(stream) => decode_string(&stream.get_plain_content().unwrap_or_default()),
        Object::Name(name) => String::from_utf8_lossy(name).into_owned(),
        Object::Integer(number) => number.to_string(),
        Object::Real(number) => number.to_string(),
        _ => String::new(),
    }
}

fn decode_string(bytes: &[u8]) -> String {
    let text = match (encoding_rs::Encoding::for_bom(bytes), std::str::from_utf8(bytes)) {
        (Some((encoding, _)), _) => encoding.decode(bytes).0.into_owned(),
        (None, Ok(text)) => text.to_owned(),
        // The library's PDFDocEncoding drops line breaks, so each line is decoded on its own.
        (None, Err(_)) => {
            let decode_line = |line: &[u8]| decode_text_string(&Object::string_literal(line)).unwrap_or_default();
            bytes.split(|byte| b"\r\n".contains(byte)).map(decode_line).collect::<Vec<_>>().join("\n")
        }
    };
    text.replace("\r\n", "\n").replace('\r', "\n")
}
