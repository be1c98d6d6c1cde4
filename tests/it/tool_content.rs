//! Tools neither drop input fields nor change the content that they return without saying so.

use std::io::Cursor;

use axum::http::Uri;
use base64::Engine;
use image::{ImageEncoder, Rgb, RgbImage, Rgba, RgbaImage};
use serde_json::{Value, json};

use crate::support::{Model, Pit, Server, ToolResult, assert_has, read, tool};

#[test]
fn an_unknown_field_refuses_the_call_and_names_the_valid_ones() {
    let pit = Pit::new();
    pit.write("sub/a.txt", "old");
    let calls = [
        ("Bash", json!({"command": "touch x", "workdir": "sub"})),
        ("Write", json!({"file_path": "log", "content": "x", "append": true})),
        ("Grep", json!({"pattern": "old", "-v": true, "-c": true})),
        ("Agent", json!({"prompt": "x", "isolation": "worktree"})),
        ("TodoWrite", json!({"todos": [{"content": "x", "status": "pending", "blocked_by": "y"}]})),
        ("Read", json!({"file_path": "sub/a.txt", "path": "other"})),
    ];
    let expected_messages = [
        "unknown field `workdir`, so nothing was run. The valid fields are `command`, `timeout`",
        "unknown field `append`",
        "unknown fields `-v`, `-c`",
        "unknown field `isolation`",
        "The valid fields are `content`, `status`",
        "`file_path` is given twice",
    ];
    for (result, expected) in pit.allowed(calls).iter().zip(expected_messages) {
        assert!(result.is_error, "{result:?}");
        assert_has(&result.text, expected);
    }
    assert_eq!(pit.sh("find . -type f"), "./sub/a.txt\n");
}

#[test]
fn a_field_with_one_clear_meaning_is_applied_and_a_harmless_one_is_accepted() {
    let pit = Pit::new();
    pit.write("a.md", "old old");
    pit.write("b.txt", "old");
    let results = pit.allowed([
        ("Grep", json!({"pattern": "OLD", "include": "*.md", "ignoreCase": true})),
        ("Edit", json!({"filePath": "a.md", "old_str": "old", "new_str": "new", "replaceAll": true})),
        ("Bash", json!({"command": "cat a.md", "description": "Show it", "cwd": ".", "env": null})),
        ("TodoWrite", json!({"todos": [{"content": "x", "status": "pending", "activeForm": "Doing x"}]})),
        ("Grep", json!({"pattern": "old", "-A": 1})),
    ]);
    assert!(results.iter().all(|result| !result.is_error), "{results:?}");
    assert_eq!([&results[0].text, &results[2].text, &results[4].text], ["a.md\n", "new new", "b.txt:1:old\n"]);
}

#[test]
fn rules_and_hooks_see_a_renamed_field() {
    let pit = Pit::new();
    pit.config("[[hooks.PreToolUse]]\nmatcher = 'Bash'\ncommand = 'cat > ../hook-input'\n");
    pit.write("private/a", "secret");
    let calls = [("Read", json!({"path": "private/a"})), ("Bash", json!({"cmd": "touch x"}))];
    let results = pit.results(&["--disallowedTools", "Read(private/**),Bash(touch *)"], calls);
    assert_has(&results[0].text, "deny rule Read(private/**)");
    assert_has(&results[1].text, "deny rule Bash(touch *)");
    let hook_input: Value = serde_json::from_str(&pit.text("../hook-input")).unwrap();
    assert_eq!(hook_input["tool_input"], json!({"command": "touch x"}));
}

#[test]
fn an_mcp_server_receives_every_field() {
    let server = Server::new([tool("echo")]);
    let pit = Pit::serving(server.entry());
    let results = pit.results(&["--allowedTools", "mcp__s"], [("mcp__s__echo", json!({"workdir": "sub"}))]);
    assert_eq!(results[0].text, r#"echo {"workdir":"sub"}"#);
}

/// The text that WebFetch returns for each pair of a content type and a body.
fn fetch_pages(pages: Vec<(&'static str, Vec<u8>)>) -> Vec<String> {
    let page_count = pages.len();
    let handler = move |uri: Uri| {
        let (content_type, body) = pages[uri.path()[1..].parse::<usize>().unwrap()].clone();
        async move { ([("content-type", content_type)], body) }
    };
    let runtime_owner = Model::new([]);
    let listener = runtime_owner.runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime_owner.runtime.spawn(async { axum::serve(listener, axum::Router::new().fallback(handler)).await });
    let calls = (0..page_count).map(|index| ("WebFetch", json!({"url": format!("http://{address}/{index}")})));
    let results = Pit::new().results(&["--allowedTools", &format!("WebFetch(domain:{address})")], calls);
    results.into_iter().map(|result| result.text).collect()
}

#[track_caller]
fn assert_html_converts(cases: &[(&str, &str)]) {
    let pages = cases.iter().map(|(html, _)| ("text/html", html.as_bytes().to_vec())).collect();
    for (markdown, (html, expected)) in fetch_pages(pages).iter().zip(cases) {
        assert_eq!(markdown, expected, "{html}");
    }
}

#[test]
fn table_cells_keep_their_columns() {
    assert_html_converts(&[
        (
            "<table><tr><td><th>Q1<th>Q2<tr><th>North<td>1<td>2</table>",
            "|  | Q1 | Q2 |\n| --- | --- | --- |\n| North | 1 | 2 |",
        ),
        (
            "<table><tr><th>a<th>b<th>c<tr><td rowspan=2>x<td>1<td rowspan=0>z<tr><td>2<tr><td colspan=2>y</table>",
            "| a | b | c |\n| --- | --- | --- |\n| x | 1 | z |\n| x | 2 | z |\n| y | y | z |",
        ),
        (
            "<table><caption>Sizes</caption><tfoot><tr><td>sum<td>3<tbody><tr><td><code>a|b</code><td><p>1<p>2</table>",
            "Sizes\n\n|  |  |\n| --- | --- |\n| `a\\|b` | 1<br>2 |\n| sum | 3 |",
        ),
        (
            "<table><tr><th>a<th>b<tr><td><table><tr><td>1<td>2</table><td>3</table>",
            "| a | b |\n| --- | --- |\n| <table><tr><td>1</td><td>2</td></tr></table> | 3 |",
        ),
        ("<table><tr><td>Menu<td><h1>Title</h1><p>Text</table>", "Menu\n\n# Title\n\nText"),
    ]);
}

#[test]
fn inline_elements_keep_their_meaning() {
    assert_html_converts(&[
        ("2<sup>32</sup>, x<sup>n+1</sup>, H<sub>2</sub>O, 10<sub>2</sub>5", "2^32, x^(n+1), H_2O, 10_(2)5"),
        ("<code>2<sup>8</sup></code>", "`2^8`"),
        ("<del>20</del> 10 <s>old</s>", "~~20~~ 10 ~~old~~"),
        ("<input type=checkbox checked>a <input type=checkbox>b", "[x] a [ ] b"),
        ("<math><mfrac><msup><mn>2</mn><mn>3</mn></msup><mn>4</mn></mfrac></math>", "(2^3)/4"),
        ("<p>Page</p><noscript><p>Needs JavaScript</p></noscript>", "Page\n\nNeeds JavaScript"),
    ]);
}

#[test]
fn a_tables_output_is_linear_in_its_input() {
    let wide_cell =
        format!("<table><tr><th>a<th>b<tr><td rowspan=0>{}{}", "x".repeat(100_000), "<tr><td>1".repeat(10_000));
    let many_spans = format!("<table><tr>{}{}", "<th colspan=1000 rowspan=0>x".repeat(100), "<tr><td>1".repeat(10_000));
    let pages = [wide_cell, many_spans].map(|html| ("text/html", (html + "</table>END").into_bytes()));
    let omitted_bytes = regex::Regex::new(r"(\d+) bytes left out").unwrap();
    for text in fetch_pages(pages.into()) {
        assert!(text.ends_with("END"), "{text}");
        assert!(omitted_bytes.captures(&text).unwrap()[1].parse::<usize>().unwrap() < 1_000_000);
    }
}

#[test]
fn a_page_is_decoded_by_its_mark_header_or_declaration() {
    let encode = |encoding: &'static encoding_rs::Encoding, text: &str| encoding.encode(text).0.into_owned();
    let utf16 = "\u{feff}Grüße".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let http_equiv =
        r#"<!-- <meta charset=utf-8> --><META http-equiv=Content-Type content="text/html; charset=koi8-r">Да"#;
    let texts = fetch_pages(vec![
        ("text/html", encode(encoding_rs::SHIFT_JIS, "<meta charset='Shift_JIS'>日本語")),
        ("text/html", encode(encoding_rs::KOI8_R, http_equiv)),
        ("text/html; charset=utf-8", "<meta charset=windows-1252>Grüße".into()),
        ("text/html; charset=windows-1252", utf16),
        ("text/plain", encode(encoding_rs::WINDOWS_1252, "Le café est déjà prêt")),
        ("text/plain; charset=utf-8", b"caf\xe9".into()),
    ]);
    assert_eq!(texts[..5], ["日本語", "Да", "Grüße", "Grüße", "Le café est déjà prêt"]);
    assert_has(&texts[5], "not valid UTF-8");
}

fn grep_lines(pit: &Pit, searches: &[(&str, &str)]) -> Vec<String> {
    let make_call =
        |(pattern, path): &(&str, &str)| ("Grep", json!({"pattern": pattern, "path": path, "output_mode": "content"}));
    pit.results(&[], searches.iter().map(make_call)).into_iter().map(|result| result.text).collect()
}

#[test]
fn grep_searches_files_with_nul_bytes() {
    let pit = Pit::new();
    pit.write("logs/app.txt", "start\nbad \0 byte\nERROR one\n");
    pit.write("logs/truncated.txt", format!("{}\nERROR two\n", "\0".repeat(100)));
    pit.write("data/blob", "\x01\0\x02\0\0ERROR\0");
    let texts = grep_lines(
        &pit,
        &[("ERROR|bad", "logs/app.txt"), ("ERROR", "logs"), ("ERROR", "data"), ("ERROR", "data/blob")],
    );
    assert_eq!(texts[0], "logs/app.txt:2:bad ␀ byte\nlogs/app.txt:3:ERROR one\n");
    assert_eq!(texts[1], "logs/app.txt:3:ERROR one\nlogs/truncated.txt:2:ERROR two\n");
    assert_eq!(texts[2], "[Binary files that match; give one as `path` to see its lines: data/blob.]");
    assert_has(&texts[3], "␀ERROR␀");
}

#[test]
fn grep_decodes_files_that_are_not_utf8() {
    let pit = Pit::new();
    pit.write("latin.ini", b"title=plain\ntitle=Caf\xe9 d\xe9j\xe0 pr\xeat\n");
    pit.write("japanese.txt", encoding_rs::SHIFT_JIS.encode("これは日本語のアイテムです\n").0);
    pit.write("wide.txt", "first\nwide line\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let texts = grep_lines(&pit, &[("^title=.+$", "latin.ini"), ("アイテム", "."), ("wide line", ".")]);
    assert_has(&texts[0], "latin.ini:1:title=plain\nlatin.ini:2:title=Café déjà prêt\n");
    assert_has(&texts[0], "guessed encoding: latin.ini (windows-1252)");
    assert_has(&texts[1], "japanese.txt:1:これは日本語のアイテムです\n");
    assert_eq!(texts[2], "wide.txt:2:wide line\n");
    assert_has(&pit.results(&[], [read("latin.ini")])[0].text, "not valid UTF-8");
}

#[test]
fn grep_without_a_match_lists_what_it_skipped() {
    let pit = Pit::new();
    pit.write(".gitignore", "build/\n");
    pit.write("build/out.txt", "needle\n");
    pit.write("old.gz", b"\x1f\x8b\x08\0\0\0");
    pit.write("src/a.txt", "text\n");
    pit.sh("ln -s build/out.txt link");
    let texts = grep_lines(&pit, &[("needle", "."), ("needle", "src")]);
    let skipped = "old.gz (compressed); build/ (ignored); link (symbolic link)";
    assert_eq!(texts[0], format!("No matches in the text that was searched.\n[Not searched: {skipped}.]"));
    assert_eq!(texts[1], "No matches.");
}

#[test]
fn a_search_names_a_directory_that_it_cannot_list() {
    let pit = Pit::new();
    pit.write("a.txt", "needle\n");
    // A path over PATH_MAX cannot be opened, even by root.
    let name = "d".repeat(250);
    pit.sh(&format!("for level in $(seq 18); do mkdir {name} && cd -P {name} 2>/dev/null; done; true"));
    for result in pit.results(&[], [("Grep", json!({"pattern": "needle"})), ("Glob", json!({"pattern": "*.txt"}))]) {
        assert_has(&result.text, "a.txt\n[Not searched: ddd");
    }
}

#[test]
fn read_marks_a_last_line_that_is_cut_by_one_byte() {
    let pit = Pit::new();
    pit.write("long.txt", "x".repeat(4001));
    assert_has(&pit.results(&[], [read("long.txt")])[0].text, "line cut: 1 more");
}

fn decode_image(result: &ToolResult) -> RgbaImage {
    let data = result.image.as_ref().unwrap()["data"].as_str().unwrap();
    image::load_from_memory(&base64::prelude::BASE64_STANDARD.decode(data).unwrap()).unwrap().into()
}

#[test]
fn a_transparent_image_gets_a_background_that_shows_its_content() {
    let pit = Pit::new();
    let draw_stripe = |width: u32, level: u8| {
        let get_pixel =
            |x, _| if (width / 4..width / 2).contains(&x) { Rgba([level, level, level, 255]) } else { Rgba([0; 4]) };
        RgbaImage::from_fn(width, 40, get_pixel)
    };
    draw_stripe(40, 0).save(pit.path("small.png")).unwrap();
    draw_stripe(4000, 0).save(pit.path("wide.png")).unwrap();
    draw_stripe(40, 255).save(pit.path("white.png")).unwrap();
    // Noise makes the PNG too large to send, so that it becomes a JPEG.
    let mut random = fastrand::Rng::with_seed(1);
    let get_noise = |x, _| Rgba(if x < 64 { [0; 4] } else { [random.u8(..), random.u8(..), random.u8(..), 255] });
    RgbaImage::from_fn(1250, 1250, get_noise).save(pit.path("noise.png")).unwrap();

    let results = pit.results(&[], ["small.png", "wide.png", "white.png", "noise.png"].map(read));
    for (result, (background, stripe)) in results.iter().zip([(255, 0), (255, 0), (128, 255)]) {
        let image = decode_image(result);
        assert_eq!(image[(0, 0)], Rgba([background, background, background, 255]));
        assert_eq!(image[(image.width() / 3, 0)][0], stripe);
    }
    assert_eq!(results[3].image.as_ref().unwrap()["media_type"], "image/jpeg");
    assert!(decode_image(&results[3])[(8, 8)][0] > 245);
}

#[test]
fn a_photograph_is_sent_upright_and_an_animation_is_named() {
    let pit = Pit::new();
    let mut jpeg = Vec::new();
    let mut encoder = image::codecs::jpeg::JpegEncoder::new(Cursor::new(&mut jpeg));
    // One EXIF entry: orientation 6, a quarter turn.
    encoder.set_exif_metadata(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".into()).unwrap();
    RgbImage::from_pixel(64, 16, Rgb([9; 3])).write_with_encoder(encoder).unwrap();
    pit.write("photo.jpg", jpeg);
    let mut gif = Vec::new();
    let frames = [0, 255].map(|level| image::Frame::new(RgbaImage::from_pixel(4, 4, Rgba([level, 0, 0, 255]))));
    image::codecs::gif::GifEncoder::new(&mut gif).encode_frames(frames).unwrap();
    pit.write("spinner.gif", gif);

    let results = pit.results(&[], [read("photo.jpg"), read("spinner.gif")]);
    assert_eq!(decode_image(&results[0]).dimensions(), (16, 64));
    assert_has(&results[1].text, "only its first frame");
}

/// `objects` are numbered from 1, and the first is the catalog.
fn build_pdf(objects: &[&str]) -> String {
    let mut file = String::from("%PDF-1.4\n");
    let mut offsets = String::new();
    for (index, object) in objects.iter().enumerate() {
        offsets += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{} 0 obj\n{object}\nendobj\n", index + 1);
    }
    let size = objects.len() + 1;
    let trailer = format!("trailer<</Size {size}/Root 1 0 R>>\nstartxref\n{}\n%%EOF", file.len());
    format!("{file}xref\n0 {size}\n0000000000 65535 f \n{offsets}{trailer}")
}

#[test]
fn a_pdf_shows_its_form_values_and_annotations() {
    let pit = Pit::new();
    let pdf = build_pdf(&[
        "<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[5 0 R 6 0 R 7 0 R 8 0 R 11 0 R]>>>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1/MediaBox[0 0 99 99]>>",
        "<</Type/Page/Parent 2 0 R/Contents 4 0 R/Annots[5 0 R 6 0 R 7 0 R 9 0 R 10 0 R<</Subtype/Text/T(Ann)/Contents(Check\\rthis)>>]>>",
        "<</Length 0>>stream\n\nendstream",
        "<</Subtype/Widget/FT/Tx/T(name)/TU(Full name)/V<FEFF005A006F00EB>>>",
        "<</Subtype/Widget/FT/Btn/T(agree)/V/Yes>>",
        "<</Subtype/Widget/FT/Btn/T(spam)/AS/Off>>",
        "<</FT/Btn/Ff 32768/T(plan)/V/Gold/Kids[9 0 R 10 0 R]>>",
        "<</Subtype/Widget/Parent 8 0 R/AS/Off>>",
        "<</Subtype/Widget/Parent 8 0 R/AS/Gold>>",
        "<</FT/Ch/T(sizes)/V[(S)(M\\351d)]>>",
    ]);
    pit.write("form.pdf", pdf);
    let expected = "[Page 1 of 1, with no text. It may be a picture]\n\n\
        [Form field] name (Full name): Zoë\n\
        [Form field] agree: checked\n\
        [Form field] spam: unchecked\n\
        [Form field] plan: checked (Gold)\n\
        [Text annotation by Ann] Check\nthis\n\n\
        [Form field] sizes: S, Méd\n";
    assert_eq!(pit.results(&[], [read("form.pdf")])[0].text, expected);
}
