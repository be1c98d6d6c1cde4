//! Read, Write and Edit.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Model, Pit, Reply, Run, assert_has, bash, edit, read, write};

#[test]
fn read_numbers_lines_and_takes_ranges() {
    let pit = Pit::new();
    pit.write("a.txt", "one\r\n\ttwo\nthree");
    pit.write("empty", "");
    pit.write("a.bin", [1, 0, 2]);
    let range = |offset, limit| ("Read", json!({"file_path": "a.txt", "offset": offset, "limit": limit}));
    let results = pit.allowed([read("a.txt"), range(2, 1), range(9, 1), read("empty"), read("a.bin"), read(".")]);
    assert_eq!(results[0].text, "1\tone\n2\t\ttwo\n3\tthree\n");
    assert_eq!(results[1].text, "2\t\ttwo\n[Lines 2 to 2 of 3. Continue with offset 3.]");
    for (result, cause) in results[2..].iter().zip(["only 3 lines", "is empty", "binary file", "is a directory"]) {
        assert_has(&result.text, cause);
    }
}

#[test]
fn write_replaces_a_long_file_only_after_every_page_was_read() {
    let pit = Pit::new();
    pit.write("long.txt", "a line of twenty b.\n".repeat(2000));
    let rest = ("Read", json!({"file_path": "long.txt", "offset": 1000}));
    let results = pit.allowed([
        write("long.txt", "new"),
        read("long.txt"),
        write("long.txt", "new"),
        rest,
        write("long.txt", "new"),
    ]);
    assert_has(&results[0].text, "you have not read it");
    assert_has(&results[1].text, "of 2000. Continue with offset");
    assert_has(&results[2].text, "parts that you have not read");
    assert_eq!(pit.text("long.txt"), "new");
}

#[test]
fn images_are_known_by_their_bytes_and_stored_once() {
    let pit = Pit::new();
    image::RgbImage::new(4000, 100).save_with_format(pit.path("wide.jpg"), image::ImageFormat::Png).unwrap();
    pit.write("torn.png", &pit.bytes("wide.jpg")[..60]);
    pit.write("text.png", "just text");
    let results = pit.allowed([read("wide.jpg"), read("wide.jpg"), read("torn.png"), read("text.png")]);
    assert_eq!(results[0].image.as_ref().unwrap()["media_type"], "image/png");
    assert_has(&results[0].text, "Shown at 2000×50");
    assert_has(&results[2].text, "not a usable image");
    assert_eq!(results[3].text, "1\tjust text\n");
    assert_eq!(pit.conversation().join("outputs").read_dir().unwrap().count(), 1);
}

#[test]
fn edit_needs_one_match_or_replace_all() {
    let pit = Pit::new();
    pit.write("a.txt", "x = 1\nx = 1\n");
    let all = ("Edit", json!({"file_path": "a.txt", "old_string": "1", "new_string": "11", "replace_all": true}));
    let results = pit.allowed([
        edit("a.txt", "x", "y"),
        edit("a.txt", "z", "y"),
        edit("a.txt", "", "y"),
        edit("b.txt", "x", "y"),
        all,
    ]);
    for (result, cause) in results.iter().zip(["matches 2 places", "not found", "is empty", "does not exist", "+2 −2"])
    {
        assert_has(&result.text, cause);
    }
    assert_eq!(pit.text("a.txt"), "x = 11\nx = 11\n");
}

#[test]
fn f1_the_mark_and_crlf_survive_edit_and_write() {
    let pit = Pit::new();
    pit.write("a.txt", "\u{feff}one\r\ntwo\r\nend\r\n");
    pit.allowed([edit("a.txt", "one\ntwo", "one\nand\nthree")]);
    assert_eq!(pit.text("a.txt"), "\u{feff}one\r\nand\r\nthree\r\nend\r\n");
    pit.allowed([read("a.txt"), write("a.txt", "all\nnew\n")]);
    assert_eq!(pit.text("a.txt"), "\u{feff}all\r\nnew\r\n");
}

#[test]
fn f2_bytes_of_another_encoding_are_carried_through() {
    let pit = Pit::new();
    pit.write("a.txt", b"caf\xe9 \x99\na < b\n");
    let results = pit.allowed([
        edit("a.txt", "a < b", "a <= b"),
        edit("a.txt", "<=", "≤"),
        read("a.txt"),
        write("a.txt", "caf\u{fffd}"),
    ]);
    assert_eq!(pit.bytes("a.txt"), b"caf\xe9 \x99\na <= b\n");
    assert_has(&results[1].text, "must be ASCII");
    assert_has(&results[3].text, "must be ASCII");
}

#[test]
fn f3_utf16_is_text_and_keeps_its_byte_order() {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let (pit, encode) = (Pit::new(), |text: &str| text.encode_utf16().flat_map(order).collect::<Vec<_>>());
        pit.write("a.txt", encode("\u{feff}héllo\r\nworld\r\n"));
        let results = pit.allowed([read("a.txt"), edit("a.txt", "world", "🌍\nmore")]);
        assert_eq!(results[0].text, "1\théllo\n2\tworld\n");
        assert_eq!(pit.bytes("a.txt"), encode("\u{feff}héllo\r\n🌍\r\nmore\r\n"));
        pit.allowed([read("a.txt"), write("a.txt", "é\n")]);
        assert_eq!(pit.bytes("a.txt"), encode("\u{feff}é\r\n"));
    }
}

#[test]
fn f4_wrong_indentation_is_named_with_the_real_lines() {
    let pit = Pit::new();
    pit.write("a.go", "func f() {\n\tif x {\n\t\ty()\n\t}\n}\n");
    let result = &pit.allowed([edit("a.go", "    if x {\n        y()", "    if z {\n        y()")])[0];
    assert_has(&result.text, "Only the indentation");
    assert_has(&result.text, "\tif x {\n\t\ty()");
}

#[test]
fn f5_replacement_text_is_literal() {
    let (pit, new) = (Pit::new(), r"'^[a-z]$' and $$('li') and ${name} \1 $&");
    pit.write("a.js", "old");
    pit.allowed([edit("a.js", "old", new)]);
    assert_eq!(pit.text("a.js"), new);
}

#[test]
fn f6_links_stay_links() {
    let pit = Pit::new();
    pit.sh("mkdir dotfiles; echo a > dotfiles/config; ln -s dotfiles/config config; echo a > one.md; ln one.md two.md");
    pit.allowed([edit("config", "a", "b"), edit("one.md", "a", "b")]);
    assert_eq!([pit.text("dotfiles/config"), pit.text("two.md")], ["b\n", "b\n"]);
    pit.allowed([read("config"), write("config", "c"), read("one.md"), write("one.md", "c")]);
    assert_eq!([pit.text("dotfiles/config"), pit.text("two.md")], ["c", "c"]);
    assert!(pit.path("config").is_symlink());
}

#[test]
fn f7_modes_are_kept_and_new_files_follow_the_umask() {
    let (pit, model) = (Pit::new(), Model::calling([edit("run.sh", "a", "b"), write("deep/new.txt", "x")]));
    pit.sh("echo a > run.sh; chmod 755 run.sh");
    Run::of(&mut pit.after("umask 002", &model, &["--allowedTools", "Edit", "-p", "go"]), b"").assert_ok();
    assert_eq!(
        ["run.sh", "deep/new.txt"].map(|file| pit.path(file).metadata().unwrap().permissions().mode() & 0o777),
        [0o755, 0o664]
    );
}

#[test]
fn f8_staleness_is_about_content_and_not_time() {
    let pit = Pit::new();
    pit.write("a.txt", "one\n");
    let resave = bash("cp a.txt b && mv b a.txt");
    let calls = [
        read("a.txt"),
        resave,
        edit("a.txt", "one", "two"),
        write("a.txt", "three\n"),
        bash("echo mine >> a.txt"),
        edit("a.txt", "three", "four"),
        write("a.txt", "five"),
    ];
    let results = pit.allowed(calls);
    assert!(results[..6].iter().all(|result| !result.is_error), "{results:?}");
    assert_has(&results[6].text, "has changed since you read it");
    assert_eq!(pit.text("a.txt"), "four\nmine\n");
}

#[test]
fn f9_edits_in_one_reply_apply_in_order() {
    let (pit, model) = (
        Pit::new(),
        Model::new([Reply::calls([
            edit("a", "1", "one"),
            edit("a", "2", "two"),
            edit("a", "one", "first"),
            read("a"),
        ])]),
    );
    pit.write("a", "1\n2\n");
    pit.headless(&model, &["--permission-mode", "acceptEdits"]).assert_ok();
    assert_eq!(model.last().results()[3].text, "1\tfirst\n2\ttwo\n");
}

#[test]
fn f10_a_huge_line_gives_small_results() {
    let pit = Pit::new();
    pit.write("bundle.js", format!("{0}before findMe after{0}", "é".repeat(750_000)));
    let results = pit.allowed([("Grep", json!({"pattern": "findMe", "output_mode": "content"})), read("bundle.js")]);
    assert_has(&results[0].text, "before findMe after");
    assert!(
        results
            .iter()
            .all(|result| result.text.len() < 5000 && result.text.contains("cut") && !result.text.contains('\u{fffd}'))
    );
}

#[test]
fn f11_a_named_pipe_blocks_nothing() {
    let pit = Pit::new();
    pit.sh("mkfifo .env pipe; echo needle > a");
    let calls = [
        ("Grep", json!({"pattern": "needle"})),
        read(".env"),
        edit("pipe", "a", "b"),
        write("pipe", "b"),
        ("Grep", json!({"pattern": "x", "path": "pipe"})),
    ];
    let results = pit.results(&["--allowedTools", "Edit"], calls);
    assert_eq!(results[0].text, "a\n");
    results[1..].iter().for_each(|result| assert_has(&result.text, "not a regular file"));
}

#[test]
fn f12_a_look_alike_name_is_spelled_out() {
    let pit = Pit::new();
    pit.write("Shot 9.41\u{202f}AM.png", "x");
    assert_has(&pit.allowed([read("Shot 9.41 AM.png")])[0].text, "Shot 9.41<U+202F>AM.png");
}

#[test]
fn a_failed_write_leaves_the_old_content() {
    let (pit, large) = (Pit::new(), "new ".repeat(100_000));
    pit.sh("echo old content | tee a.txt linked.txt; ln linked.txt ../other");
    let model =
        Model::calling([edit("a.txt", "old", &large), edit("linked.txt", "old", &large), write("b.txt", &large)]);
    // The limit stops the transcript too, which would otherwise make each write ask.
    let flags = ["--allowedTools", "Edit", "--no-session-persistence", "-p", "go"];
    let run = Run::of(&mut pit.after("ulimit -f 100", &model, &flags), b"").assert_ok();
    model.last().results().iter().for_each(|result| assert_has(&result.text, "Cannot write"));
    assert_eq!(pit.sh("ls -A; cat a.txt linked.txt"), "a.txt\nlinked.txt\nold content\nold content\n");
    assert_eq!(run.stderr.matches("cannot be saved").count(), 1);
}
