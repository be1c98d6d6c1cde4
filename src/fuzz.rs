//! Random changes to good samples, for the parsers' tests. `FUZZ_SECONDS` runs each that long, from a new seed.

use std::time::{Duration, Instant};

use fastrand::Rng;

const CASES: usize = 1500;
const PIECES: [&str; 30] = [
    "\"",
    "'",
    "\\",
    "\n",
    "\r\n",
    "\t",
    " ",
    ":",
    ",",
    "*",
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    "`",
    "```",
    "$",
    "@",
    "---\n",
    "#",
    "\0",
    "\x1b[",
    "é",
    "👩‍💻",
    "\u{feff}",
    "null",
    "-1",
    "99999999999999999999",
];

fn change(bytes: &mut Vec<u8>, samples: &[&[u8]], random: &mut Rng) {
    let start = random.usize(..=bytes.len());
    let span = start..bytes.len().min(start + random.usize(..[2, 12, 200][start % 3]));
    let other = samples[random.usize(..samples.len())];
    let new: Vec<u8> = match random.u8(..8) {
        0..4 => PIECES[random.usize(..PIECES.len())].into(),
        4 => other.iter().skip(random.usize(..=other.len())).take(random.usize(..40)).copied().collect(),
        5 => bytes[span.clone()].repeat(random.usize(2..40)),
        6 => vec![random.u8(..)],
        _ => Vec::new(),
    };
    bytes.splice(if random.bool() { span } else { start..start }, new);
}

/// A failure prints the input.
pub fn bytes(samples: &[&[u8]], mut check: impl FnMut(&[u8])) {
    let seconds = std::env::var("FUZZ_SECONDS").ok().and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
    let (mut random, began) = (Rng::with_seed(seconds.map_or(1, |_| fastrand::u64(..))), Instant::now());
    let cases = (0..).take_while(|case| seconds.map_or(*case < CASES, |seconds| began.elapsed() < seconds)).map(|_| {
        let mut input = samples[random.usize(..samples.len())].to_vec();
        (0..random.usize(1..6)).for_each(|_| change(&mut input, samples, &mut random));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&input)));
        assert!(outcome.is_ok(), "for the input \"{}\"", input.escape_ascii());
    });
    println!("{} inputs", cases.fold(0, |count, ()| count + 1));
}

pub fn texts(samples: &[&str], mut check: impl FnMut(&str)) {
    bytes(&samples.iter().map(|sample| sample.as_bytes()).collect::<Vec<_>>(), |bytes| {
        check(&String::from_utf8_lossy(bytes))
    });
}
