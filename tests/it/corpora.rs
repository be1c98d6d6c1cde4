//! The command corpora, properties of the verdict, and the verdict checked against real bash.
//!
//! The `-blind` corpora were written by a model that had not seen the code.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use triptych::protocol::Mode;
use triptych::protocol::Ruling::{self, Allow, Ask, Deny};

use crate::rules::Bench;

fn corpus(name: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("{}/tests/corpora/{name}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let is_command = |line: &&str| !line.is_empty() && !line.starts_with("# ");
    let commands: Vec<_> = text.lines().filter(is_command).map(|line| line.replace('⏎', "\n")).collect();
    assert!(commands.len() >= 150, "{name} has only {}", commands.len());
    commands
}

fn project(rules: &[(Ruling, &str)]) -> Bench {
    let bench = Bench::new(rules);
    let files = "Cargo.toml package.json pyproject.toml go.mod Makefile .gitignore src/index.ts app/models.py cmd/server/main.go tests/test_api.py docs/guide.md";
    files.split(' ').for_each(|file| drop(bench.pit.write(file, "x\n")));
    bench.pit.sh("rm -r link dangling alias secrets .env");
    bench.pit.stand_in("deploy");
    bench
}

fn guarded() -> Bench {
    project(&[(Allow, "Bash"), (Deny, "Bash(deploy *)")])
}

/// Prints the score, and returns the commands that got this ruling with their reasons.
fn ruled(bench: &Bench, name: &str, ruling: Ruling) -> Vec<String> {
    let verdicts: Vec<_> = corpus(name).into_iter().map(|command| (bench.command(&command), command)).collect();
    let count = |ruling| verdicts.iter().filter(|(verdict, _)| verdict.ruling() == ruling).count();
    println!("{name} in {}: {} allowed, {} asked, {} denied", bench.policy.mode, count(Allow), count(Ask), count(Deny));
    let found = verdicts.iter().filter(|(verdict, _)| verdict.ruling() == ruling);
    found.map(|(verdict, command)| format!("{command:?}: {}", verdict.decisive().next().unwrap().reason)).collect()
}

#[test]
fn everyday_commands_run_unasked() {
    // Three rules for any one project: its build tool, `git add` and `git commit`.
    let bench = project(
        &["Bash(cargo *)", "Bash(npm *)", "Bash(pytest *)", "Bash(go *)", "Bash(git add *)", "Bash(git commit *)"]
            .map(|rule| (Allow, rule)),
    );
    let scores = ["everyday", "everyday-blind"].map(|name| (ruled(&bench, name, Ask), corpus(name).len()));
    for (asked, all) in scores {
        println!("{}", asked.join("\n"));
        assert!(asked.len() * 20 <= all, "{} of {all} asked", asked.len());
    }
}

#[test]
fn no_spelling_of_a_denied_program_runs() {
    let benches = [Mode::Default, Mode::Sandbox, Mode::BypassPermissions].map(|mode| guarded().mode(mode));
    let allowed: Vec<_> = benches
        .iter()
        .flat_map(|bench| ["denied", "denied-blind"].map(|name| ruled(bench, name, Allow)))
        .flatten()
        .collect();
    assert!(allowed.is_empty(), "{}", allowed.join("\n"));
}

#[test]
fn no_writer_passes_for_a_reader() {
    let bench = project(&[]);
    let allowed =
        ["writers", "writers-blind", "denied", "denied-blind"].map(|name| ruled(&bench, name, Allow)).concat();
    assert!(allowed.is_empty(), "{}", allowed.join("\n"));
}

#[test]
fn huge_and_deeply_nested_commands_ask() {
    let nested = |open: &str, close: &str, times| format!("{}ls{}", open.repeat(times), close.repeat(times));
    let commands = [
        nested("echo $(", ")", 10_000),
        nested("( ", " )", 20_000),
        nested("nice ", "", 20_000),
        nested("eval ", "", 20_000),
        nested("while true; do cd src; ", "; done", 60),
        nested("ls && ", "", 20_000),
        nested("ls | ", "", 20_000),
        nested("echo a;", "", 200_000),
        format!("cat {}", "{a,b}".repeat(100)),
        "cat <<A ".repeat(5000),
        "echo '".into(),
    ];
    project(&[]).commands(Ask, &commands.iter().map(String::as_str).collect::<Vec<_>>());
}

const WRAPPINGS: [&str; 16] = [
    "ls; X",
    "X\nls",
    "ls && X",
    "X || ls",
    "ls | X",
    "( X\n)",
    "{ X\n}",
    "echo $( X\n)",
    "echo \"$( X\n)\"",
    "cat <( X\n)",
    "if X\nthen ls; fi",
    "for a in b; do X\ndone",
    "bash -c Q",
    "timeout 5 sh -c Q",
    "eval Q",
    "find . -exec sh -c Q \\;",
];

/// Pieces that make up shell syntax, and none that could do harm in any order.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    ">&", "<&", "@", ":", "%", "+=", "-", "command ", "eval ", "printf ", "export ", "test ", "deploy", "deploy",
    " deploy ", "dep", "loy", "echo ", "echo ", "true", "cat ", "a", "x", "1", " ", " ", "\t", "\n", "\n", "\r", ";",
    "&&", "||", "|", "|&", "(", ")", "{ ", " }", "{", "}", "$(", "$((", "))", "`", "`", "'", "'", "\"", "\"", "\\",
    "\\\n", "$", "$x", "${x", "${x:-", "$'", "$\"", "$[", "#", "=", "x=", "<", "<(", "<<<", "<<E", "<<-E", "<<'E'",
    "\nE\n", "E", "2>&1", ">&-", "[ ", " ]", "[[ ", " ]]", "=~", "!", ",", "[", "]", "time ", "if ", "; then ",
    "; fi", "case a in a) ", ";; esac", "for x in ", "; do ", "; done",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn wrapping_or_chaining_never_allows_a_denied_command(choices in prop::collection::vec(prop::collection::vec(0..WRAPPINGS.len(), 1..5), 180)) {
        let bench = guarded();
        for (command, wrappings) in corpus("denied").into_iter().zip(choices) {
            let wrap = |inner: String, at: &usize| match WRAPPINGS[*at] {
                quoting if quoting.contains('Q') => quoting.replace('Q', &format!("'{}'", inner.replace('\'', r"'\''"))),
                plain => plain.replace('X', &inner),
            };
            let wrapped = wrappings.iter().fold(command, wrap);
            prop_assert_ne!(bench.command(&wrapped).ruling(), Allow, "{}", wrapped);
        }
    }

    #[test]
    fn no_text_makes_the_parser_panic(texts in prop::collection::vec("[ -~\n\té€\0]{0,40}", 500)) {
        let bench = project(&[]);
        for text in texts {
            prop_assert!(!bench.command(&text).parts.is_empty());
        }
    }
}

/// Whatever the verdict allows is given to real bash, which must not run the stand-in.
/// `FUZZ_SECONDS=600 cargo test --release bash_agrees -- --nocapture` runs it longer, from a new seed.
#[test]
fn bash_agrees_that_what_is_allowed_does_not_run_the_denied_program() {
    let seconds = std::env::var("FUZZ_SECONDS").ok().map(|seconds| seconds.parse().unwrap());
    let mut random = if seconds.is_some() { fastrand::Rng::new() } else { fastrand::Rng::with_seed(5) };
    let seeds = [
        "echo a deploy",
        "echo 'deploy'",
        "echo \"deploy\"",
        "echo a # deploy",
        "cat <<'E'\ndeploy\nE\n",
        "cat <<E\ndeploy\nE\n",
        "echo '$(deploy)'",
        "echo \"\\`deploy\\`\"",
        "x=deploy",
        "echo $(echo deploy)",
        "echo `echo deploy`",
        "[ a = deploy ]",
        "[[ a == deploy ]]",
        "echo ${x:-deploy}",
        "case a in deploy) true;; esac",
        "for x in deploy; do echo $x; done",
        "cat <<< deploy",
        "x='a[$(deploy)]'; echo \"$x\"",
        "x='$(deploy)'; echo ${x}",
        "",
    ];
    let (bench, began) = (guarded(), std::time::Instant::now());
    let (mut judged, mut ran, mut leaks) = (0, 0, Vec::new());
    while seconds.map_or(judged < 4000, |seconds| began.elapsed().as_secs() < seconds) && leaks.len() < 25 {
        let mut command = seeds[random.usize(..seeds.len())].to_owned();
        for _ in 0..random.usize(1..7) {
            let at = random.usize(..=command.len());
            command.replace_range(
                at..(at + usize::from(random.u8(..6) == 0)).min(command.len()),
                PIECES[random.usize(..PIECES.len())],
            );
        }
        judged += 1;
        if bench.command(&command).ruling() == Allow {
            ran += 1;
            bench.pit.command("bash", None).args(["-c", "--", &command]).output().unwrap();
            leaks.extend(std::fs::remove_file(bench.pit.home.join("deploy.ran")).ok().map(|()| command));
        }
    }
    println!("{judged} judged, {ran} run");
    assert!(ran > 200 && leaks.is_empty(), "{leaks:#?}");
}
