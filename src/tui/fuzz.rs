//! Random keys, mouse events, sizes and events, none of which may make the screen panic or bend a border.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use fastrand::Rng;
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::actions::{Scope, TABLE};
use super::app::App;
use super::input::Input;
use super::layout;
use crate::protocol::*;

const TEXTS: [&str; 10] = [
    "word ",
    "가나다",
    "👩‍💻",
    "e\u{301}",
    "\n",
    "\n```rust\nlet x = 1;\n",
    "\n- item\n",
    "|a|b|\n|-|-|\n",
    "@src",
    "\x1b[2J\t",
];

fn text(random: &mut Rng) -> String {
    let most = if random.u8(..10) == 0 { 200 } else { 8 };
    (0..random.usize(..most)).map(|_| TEXTS[random.usize(..TEXTS.len())]).collect()
}

fn input(random: &mut Rng, (width, height): (u16, u16)) -> Input {
    use KeyCode::*;
    use MouseEventKind as Mouse;
    let named = [
        Enter,
        Enter,
        Esc,
        Esc,
        Tab,
        BackTab,
        Up,
        Up,
        Down,
        Left,
        Right,
        Home,
        End,
        PageUp,
        PageDown,
        Backspace,
        Delete,
        F(2),
        F(3),
        F(4),
    ];
    let held = [KeyModifiers::CONTROL, KeyModifiers::ALT, KeyModifiers::SHIFT]
        .get(random.usize(..8))
        .copied()
        .unwrap_or(KeyModifiers::NONE);
    let buttons = [
        Mouse::Down(MouseButton::Left),
        Mouse::Drag(MouseButton::Left),
        Mouse::Up(MouseButton::Left),
        Mouse::ScrollUp,
        Mouse::ScrollDown,
    ];
    match random.u8(..12) {
        0 => Input::Paste(text(random)),
        1..4 => Input::Mouse(MouseEvent {
            kind: buttons[random.usize(..5)],
            column: random.u16(..width + 3),
            row: random.u16(..height + 3),
            modifiers: held,
        }),
        4..8 => Input::Key(KeyEvent::new(named[random.usize(..named.len())], held)),
        _ => Input::Key(KeyEvent::new(
            Char(random.choice("abcdefgjkmnoprstuwxyN/@!?_ 13가".chars().collect::<Vec<_>>()).unwrap()),
            held,
        )),
    }
}

fn event(random: &mut Rng, records: &[Arc<Record>]) -> Event {
    let line = |random: &mut Rng| DiffLine {
        change: [Change::Kept, Change::Removed, Change::Added][random.usize(..3)],
        number: random.usize(..99),
        text: text(random).replace('\n', "") + "\n",
    };
    let diff = Diff {
        path: "a.rs".into(),
        creates: false,
        about: String::new(),
        hunks: vec![(0..random.usize(1..9)).map(|_| line(random)).collect()],
        whole: None,
    };
    match random.u8(..24) {
        0 => Event::Opened(records[..random.usize(..records.len())].into()),
        1 => Event::Question(Question {
            id: random.u64(..),
            call: Call::new("Edit", serde_json::json!({}), &text(random)),
            verdict: Verdict::default(),
            preview: match random.u8(..4) {
                0 => Preview::Diff(diff),
                1 => Preview::Plan(text(random)),
                2 => Preview::Choice(Choice {
                    title: text(random),
                    text: text(random),
                    options: (0..random.usize(..4)).map(|_| (text(random), text(random))).collect(),
                    takes_several: random.bool(),
                    takes_text: random.bool(),
                }),
                _ => Preview::Command { text: text(random), dir: None },
            },
            editable: Some(text(random)),
            stopped_with: None,
            upcoming: Vec::new(),
            beyond_undo: vec![text(random)],
            rehearsal: None,
        }),
        2 => {
            let items = (0..random.usize(..30))
                .map(|_| Item { path: text(random), about: text(random), standing: Standing::Ready })
                .collect();
            Event::Review(Ok(Review {
                id: 0,
                request: Request::Undo { includes_unattributed: false },
                title: text(random),
                notes: Vec::new(),
                gaps: vec![text(random)],
                items,
            }))
        }
        3 => Event::Item { review: 0, item: 0, diff },
        4 => Event::Files { query: "src".into(), paths: vec![text(random), "a b/".into()] },
        5 => Event::Remark(Level::Info, text(random)),
        6 => Event::TurnStarted,
        7 => Event::TurnEnded(TurnEnd::Done),
        8 => Event::Retrying(Retry { reason: text(random), wait: Duration::ZERO, attempt: 1, limit: 1 }),
        9..13 => Event::Record(records[random.usize(..records.len())].clone()),
        13..17 => Event::Delta(Delta::Thinking(text(random))),
        _ => Event::Delta(Delta::Text(text(random))),
    }
}

/// `SCREEN_SEEDS` asks for more.
#[test]
fn no_keys_mouse_events_or_sizes_make_it_panic() {
    let fixtures = include_str!("../../tests/fixtures/transcript-v1.jsonl")
        .lines()
        .chain(include_str!("../../tests/fixtures/undo-v1/transcript.jsonl").lines());
    let records: Vec<_> = fixtures.map(|line| Arc::new(serde_json::from_str::<Record>(line).unwrap())).collect();
    for seed in 0..std::env::var("SCREEN_SEEDS").map_or(12, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        let (mut random, mut now, mut size) = (Rng::with_seed(seed), Instant::now(), (80, 24));
        let (mut app, mut terminal) =
            (App::new(Theme::ALL[seed as usize % 5].0), Terminal::new(TestBackend::new(80, 24)).unwrap());
        for _ in 0..500 {
            now += Duration::from_millis(random.u64(..700));
            match random.u8(..20) {
                0 => {
                    size = if random.bool() {
                        (random.u16(..14), random.u16(..8))
                    } else {
                        (random.u16(20..170), random.u16(8..46))
                    };
                    terminal.backend_mut().resize(size.0, size.1);
                }
                1 => {
                    let entry = random
                        .choice(TABLE.iter().filter(|entry| entry.scope == Scope::Everywhere).collect::<Vec<_>>())
                        .unwrap();
                    app.perform(entry.action, if random.bool() { "" } else { "word" }, now);
                }
                2..7 => app.on_event(event(&mut random, &records), now),
                _ => app.on_input(input(&mut random, size), now),
            }
            if random.u8(..3) > 0 {
                app.tick(now);
                let frame = terminal.draw(|frame| layout::draw(&mut app, frame, now)).unwrap();
                for pane in app.mouse.panes.iter().filter(|pane| pane.width > 8 && app.overlays.is_empty()) {
                    let edges = (pane.top() + 1..pane.bottom().saturating_sub(1))
                        .flat_map(|y| [(pane.left(), y), (pane.right() - 1, y)]);
                    assert!(
                        edges.into_iter().all(|edge| "│┃╭╮╰╯┗┛".contains(frame.buffer[edge].symbol())),
                        "{:?}",
                        frame.buffer
                    );
                }
            }
            (app.outbox, app.effects) = Default::default();
        }
    }
}
