//! Random trees, with random changes by the agent and by the person, between tool calls and during them.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use crate::support::{Model, Pit, Reply, Tree, bash, eventually, write};
use crate::undo::BYPASS;
use crate::undo_attribution::WAIT;

const NAMES: [&str; 4] = ["a", "b b", "-c", "dé\"*"];

fn path(random: &mut Rng, top: &str) -> String {
    (0..random.usize(1..4)).fold(top.into(), |path: String, _| format!("{path}/{}", NAMES[random.usize(..NAMES.len())]))
}

/// One change below `top`, which may well not be possible. `text` is found nowhere else. Links lead nowhere.
fn change(random: &mut Rng, top: &str, text: &str) -> String {
    let (one, other) = (path(random, top), path(random, top));
    let (dir, mode) = (one.rsplit_once('/').unwrap().0, ["700", "755", "770"][random.usize(..3)]);
    let command = match random.u8(..12) {
        0 | 1 => format!("mkdir -p '{dir}' && echo {text} > '{one}'"),
        2 => format!("echo {text} >> '{one}'"),
        3 => format!(r"mkdir -p '{dir}' && printf '{text}\r\n\0\377' > '{one}'"),
        4 => format!("rm -r '{one}'"),
        5 | 6 => format!("mv '{one}' '{other}'"),
        // What a copy into itself holds depends on the order of a listing.
        7 => format!("cp -RP '{one}' copy && mv copy '{other}'; rm -rf copy"),
        8 => format!("mkdir -p '{one}'"),
        9 => format!("chmod {mode} '{one}'"),
        10 => format!("rm -r '{one}'; ln -s /nowhere/{text} '{one}'"),
        _ => format!("rm -r '{one}'; echo {text} > '{one}'"),
    };
    format!("{{ {command}; }} 2>/dev/null || :")
}

/// Each side changes its own lines of the shared file, which lie apart.
fn edit_shared(random: &mut Rng, first_line: usize, text: &str) -> String {
    format!("sed -i.old '{}s/.*/{text}/' shared; rm shared.old", first_line + random.usize(..15))
}

/// With `collides`, the person works on the agent's own files.
fn run(seed: u64, collides: bool) {
    let (pit, twin, mut random) = (Arc::new(Pit::new()), Arc::new(Pit::new()), Rng::with_seed(seed));
    let start: Vec<_> =
        (0..30).map(|n| change(&mut random, ["agent", "agent", "person"][n % 3], &format!("start-{n}-"))).collect();
    for pit in [&pit, &twin] {
        pit.sh(&format!("mkdir agent person; seq 40 > shared\n{}", start.join("\n")));
    }
    let (calls, log) = (random.usize(1..8), Arc::new(Mutex::new(Vec::new())));
    let (real, mirror, noted, mut step) = (pit.clone(), twin.clone(), log.clone(), 0);
    let model = Model::with(move |_| {
        step += 1;
        for n in 0..random.usize(..3) {
            let text = format!("mine-{step}-{n}-");
            let command = match random.u8(..3) {
                0 => edit_shared(&mut random, 25, &text),
                _ => change(&mut random, if collides { "agent" } else { "person" }, &text),
            };
            [&real, &mirror].iter().for_each(|pit| drop(pit.sh(&command)));
            noted.lock().unwrap().push(format!("person: {command}"));
        }
        let text = format!("agent-{step}-");
        let call = match random.u8(..8) {
            _ if step > calls => return Reply::text("Done."),
            _ if step == calls => bash(&edit_shared(&mut random, 1, &text)),
            0 => bash(&edit_shared(&mut random, 1, &text)),
            1 if !collides => write(&format!("agent/new{step}/file"), &text),
            _ => bash(
                &(0..random.usize(1..if collides { 2 } else { 5 }))
                    .map(|_| change(&mut random, "agent", &text) + "\n")
                    .collect::<String>(),
            ),
        };
        noted.lock().unwrap().push(format!("agent: {}", call.1));
        Reply::calls([call])
    });
    pit.ask(&model, &BYPASS, "go");
    let (before, run) = (pit.tree(), pit.undo(&[]));
    let (after, context) =
        (pit.tree(), format!("seed {seed}\n{}\n{}{}", log.lock().unwrap().join("\n"), run.stdout, run.stderr));
    if collides {
        let all = |tree: &crate::support::Tree| tree.values().cloned().collect::<String>();
        let (before, after) = (all(&before), all(&after));
        for mine in regex::Regex::new(r"mine-\d+-\d+-").unwrap().find_iter(&before) {
            assert!(after.contains(mine.as_str()), "{} is lost: {context}", mine.as_str());
        }
        assert_eq!(pit.text("shared"), twin.text("shared"), "{context}");
    } else {
        assert_eq!((run.code, after.clone()), (Some(0), twin.tree()), "{context}");
    }
    pit.undo(&["--redo"]).assert_ok();
    assert_eq!(pit.tree(), before, "{context}");
    pit.undo(&[]).assert_ok();
    assert_eq!(pit.tree(), after, "{context}");
}

/// `UNDO_SEEDS` asks for more.
fn run_seeds(run: impl Fn(u64) + Sync) {
    let seeds = std::env::var("UNDO_SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    std::thread::scope(|scope| {
        let run = &run;
        (0..4).for_each(|first| _ = scope.spawn(move || (first..seeds).step_by(4).for_each(run)))
    });
}

#[test]
fn undo_leaves_exactly_what_the_person_alone_would_have_made() {
    run_seeds(|seed| run(seed, false));
}

#[test]
fn where_both_touch_the_same_files_nothing_of_the_persons_is_lost() {
    run_seeds(|seed| run(seed, true));
}

/// One random turn with saves by the user during its commands, a second instance, git commands and perhaps a kill.
struct ConcurrentTurn {
    pit: Arc<Pit>,
    random: Rng,
    /// What the user and the other instance have written, each found nowhere else.
    foreign_texts: Vec<String>,
    log: Vec<String>,
}

const SESSION: &str = "11111111-1111-4111-8111-111111111111";

impl ConcurrentTurn {
    fn generate_command(&mut self, step: usize) -> String {
        let file = format!("f{}", self.random.usize(..4));
        let command = match self.random.u8(..9) {
            0 | 1 => format!("echo agent-{step}- >> {file}"),
            2 => format!("mkdir -p made; echo agent-{step}- > made/{step}"),
            3 => format!("./generate.sh {step}"),
            4 => format!("rm -f {file}"),
            5 => "git stash -q".into(),
            6 => "git stash pop -q".into(),
            7 => "git checkout -q -- .".into(),
            _ => "git branch -qD spare".into(),
        };
        format!("{{ {command}; }} 2>/dev/null; {WAIT}")
    }

    /// While a command waits. It may be a save of the very file that the command has written.
    fn write_concurrently(&mut self, step: usize) {
        let text = format!("foreign-{step}-");
        let file = if self.random.bool() { format!("f{}", self.random.usize(..4)) } else { format!("new{step}") };
        let command = format!("echo {text} >> {file}");
        match self.random.u8(..4) {
            0 => return,
            1 => drop(self.pit.results(&BYPASS, [bash(&command)])),
            _ => drop(self.pit.sh(&command)),
        }
        self.log.push(command);
        self.foreign_texts.push(text);
    }

    fn run(&mut self) {
        let commands: Vec<_> = (0..self.random.usize(1..4)).map(|step| self.generate_command(step)).collect();
        let model = Model::calling(commands.iter().map(|command| bash(command)));
        let mut agent = self.pit.triptych(&model, &[BYPASS[0], BYPASS[1], "--session-id", SESSION, "-p", "go"]);
        let mut agent = agent.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        for (step, command) in commands.iter().enumerate() {
            assert!(eventually(|| model.count() > step));
            let gate = std::fs::File::options().write(true).open(self.pit.path("../gate")).unwrap();
            self.log.push(format!("agent: {command}"));
            self.pit.sh("sleep 0.15");
            self.write_concurrently(step);
            self.pit.sh("sleep 0.05");
            if step + 1 == commands.len() && self.random.u8(..3) == 0 {
                self.log.push("kill -9".into());
                agent.kill().unwrap();
            }
            drop(gate);
        }
        agent.wait().unwrap();
    }

    /// The files and the stashes.
    fn read_all_content(&self) -> String {
        self.pit.tree().into_values().collect::<String>() + &self.pit.sh("git stash list -p")
    }

    fn read_state(&self) -> (Tree, String) {
        (self.pit.tree(), self.pit.sh("git branch; git stash list --format=%H"))
    }

    /// Undoes with `flags`, and checks that no foreign text is lost and that the report names exactly what changed.
    fn check_undo(&mut self, flags: &[&str]) {
        let (content, (tree, references)) = (self.read_all_content(), self.read_state());
        let run = self.pit.undo(&[&[SESSION], flags].concat());
        self.log.push(format!("undo {flags:?}\n{}{}", run.stdout, run.stderr));
        let (content_after, (tree_after, references_after)) = (self.read_all_content(), self.read_state());
        let context = self.log.join("\n");
        for text in self.foreign_texts.iter().filter(|text| content.contains(*text)) {
            assert!(content_after.contains(text), "{text} is lost: {context}");
        }
        let report = run.stdout.lines().find_map(|line| line.strip_prefix("Undid the changes to "));
        let names = report.map(|report| report.split_once(": ").unwrap().1.split(". ").next().unwrap());
        let names = names.into_iter().flat_map(|names| names.trim_end_matches('.').split(", "));
        let (reported_references, reported): (BTreeSet<_>, BTreeSet<_>) = names.partition(|it| it.starts_with("git "));
        let paths = tree.keys().chain(tree_after.keys()).filter(|path| tree.get(*path) != tree_after.get(*path));
        let changed: BTreeSet<_> = paths.map(|path| path.to_str().unwrap()).filter(|path| *path != "made").collect();
        assert_eq!(changed, reported.into_iter().filter(|name| *name != "made/").collect(), "{context}");
        assert_eq!(references != references_after, !reported_references.is_empty(), "{context}");
    }
}

fn run_concurrent(seed: u64) {
    let pit = Arc::new(Pit::repository());
    pit.executable("generate.sh", "#!/bin/sh\nseq 100 > generated$1\n");
    pit.sh("for n in 0 1 2 3; do seq 5 > f$n; done; git add .; git commit -qm files; git branch spare; mkfifo ../gate");
    pit.sh("echo stashed-work >> f0; git stash -q; echo uncommitted-work >> f1");
    let foreign_texts = vec!["stashed-work".into(), "uncommitted-work".into()];
    let mut turn =
        ConcurrentTurn { pit, random: Rng::with_seed(seed), foreign_texts, log: vec![format!("seed {seed}")] };
    turn.run();
    let state = turn.read_state();

    let preview = turn.pit.run(&["undo", SESSION]).stdout;
    let files: Vec<_> = preview.lines().filter_map(|line| line.strip_prefix("  ")?.split_once("  ")).collect();
    let kept = turn.random.choice(&files).map(|(name, _)| *name).filter(|name| !name.starts_with("git "));
    if let Some(kept) = kept {
        turn.check_undo(&["--keep", kept]);
    }
    turn.check_undo(&[]);
    // Whatever is still called undoable is a conflict, and nothing that a plain undo would change.
    let undone = turn.read_state();
    turn.check_undo(&[]);
    assert_eq!(turn.read_state(), undone, "{}", turn.log.join("\n"));

    while turn.pit.undo(&[SESSION, "--redo"]).code == Some(0) {}
    assert_eq!(turn.read_state(), state, "{}", turn.log.join("\n"));
}

#[test]
fn concurrent_writers_lose_nothing_and_each_report_equals_the_disk() {
    run_seeds(run_concurrent);
}
