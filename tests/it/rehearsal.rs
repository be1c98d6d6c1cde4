//! `r` on a waiting command.

use crate::support::{Model, Pit, assert_has, bash};

#[test]
#[ignore = "needs bubblewrap 0.11 and overlays in user namespaces"]
fn a_rehearsal_shows_the_output_and_the_diff_and_changes_nothing() {
    let mut pit = Pit::repository();
    pit.sh("mkdir -p gone/deep again ../tmp; echo 1 > gone/deep/f; echo 1 > again/old; echo same > same; echo out > .gitignore");
    pit.env.push(("TMPDIR", pit.home.join("tmp").into()));
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!(
        "sed -i s/demo/real/ package.json; rm -r gone again; mkdir again out; touch same; echo 2 > again/new; git commit -qam x
        {{ echo x > ../escaped; }} 2>/dev/null || echo no-$((1+1))-write; {{ : < /dev/tcp/127.0.0.1/{}; }} 2>/dev/null || echo no-$((1+1))-net; cd again",
        listener.local_addr().unwrap().port()
    );
    pit.write("../script", script);
    let (before, model) = (pit.tree(), Model::calling([bash(". ../script")]));
    let mut screen = pit.tui(&model, &[]);
    screen.submit("go");
    screen.answer("r rehearse", "r");
    screen.wait_for("Rehearsal  exit 0 · 4 files would change");
    let shown = [
        "no-2-write",
        "no-2-net",
        "again/new  created",
        "again/old  deleted",
        "gone/deep/f  deleted",
        "+   \"name\": \"real\"",
        "Also .git/",
        "Also out/",
    ];
    shown.iter().for_each(|text| screen.wait_for(text));
    assert_eq!(
        (pit.tree(), pit.path("../escaped").exists(), pit.sh("git log --format=%s")),
        (before, false, "start\n".into())
    );

    screen.answer("Rehearsal  exit 0", "y");
    screen.wait_for_end("FINISHED");
    assert_has(&pit.text("package.json"), "real");
    assert!(!model.last().results()[0].text.contains("no-2"));
    screen.send("\x04");
    assert_eq!((screen.exit_code(), pit.sh("ls ../tmp")), (0, String::new()));
}

#[test]
#[ignore = "needs bubblewrap 0.11 and overlays in user namespaces"]
fn esc_ends_a_rehearsal_and_the_question_comes_back() {
    let pit = Pit::new();
    let model = Model::calling([bash("echo 1 > a; echo began-$((1+1)); sleep 600")]);
    let screen = pit.tui(&model, &[]);
    screen.submit("go");
    screen.answer("r rehearse", "r");
    screen.wait_for("began-2");
    screen.press("\x1b", "Rehearsal  interrupted · 1 file would change");
    screen.answer("Rehearsal  interrupted", "n");
    screen.wait_for("Stopped.");
    assert!(pit.tree().is_empty());
}

#[test]
fn where_there_are_no_overlays_the_key_says_why() {
    let pit = Pit::new();
    let old = "#!/bin/sh\ncase \"$*\" in *--overlay*) echo 'bwrap: Unknown option --overlay-src' >&2; exit 1;; esac\n";
    pit.executable("../bin/bwrap", old);
    let model = Model::calling([bash("touch a")]);
    let screen = pit.tui(&model, &[]);
    screen.submit("go");
    screen.answer("r rehearse", "r");
    screen.wait_for(if cfg!(target_os = "linux") { "Unknown option --overlay-src" } else { "needs Linux" });
    assert!(pit.tree().is_empty());
    screen.answer("r rehearse", "y");
    screen.wait_for_end("FINISHED");
    assert!(pit.path("a").exists());
}
