//! Whether the bytes that a command wrote account for the content that changed at the same time.

use std::ops::Range;

use super::evidence::Evidence;
use super::{Expectation, Timeline};

/// If the command wrote enough bytes elsewhere in more windows than this, as a build does, then having written enough
/// while a file changed may be a coincidence.
const MAX_NOISY_WINDOWS: usize = 10;
/// Event loops write this much to an eventfd all the time, so such an amount, or a smaller one, identifies nothing.
const WAKEUP_BYTES: u64 = 8;

/// Bytes that were written to the file with index `item` in `windows`.
#[derive(Clone)]
struct Demand {
    item: usize,
    windows: Range<usize>,
    bytes: u64,
}

/// Demands whose windows overlap.
struct Batch {
    windows: Range<usize>,
    demands: Vec<Demand>,
}

impl Batch {
    fn sum_bytes(&self) -> u64 {
        self.demands.iter().map(|demand| demand.bytes).sum()
    }
}

/// Returns `is_candidate` without the files whose content the command's writes do not account for.
pub fn check(
    evidence: &[Evidence],
    is_candidate: &[bool],
    is_exempt: impl Fn(&Evidence) -> bool,
    expectation: &Expectation,
    timeline: &Timeline,
) -> Vec<bool> {
    let mut is_funded = is_candidate.to_vec();
    let mut budget: Vec<_> = timeline.windows.iter().map(|window| window.written_bytes).collect();
    let mut demands = Vec::new();
    for (index, item) in evidence.iter().enumerate().filter(|(index, _)| is_candidate[*index]) {
        for burst in item.bursts.iter().filter(|burst| burst.bytes > 0) {
            let windows = timeline.clamp(burst.windows.clone());
            if !(item.is_named || item.is_stream || is_exempt(item)) {
                demands.push(Demand { item: index, windows, bytes: burst.bytes });
                continue;
            }
            let has_written = timeline.windows[windows.clone()].iter().any(|window| window.written_bytes > 0);
            let is_recorded = burst.windows.end <= budget.len() || timeline.ended.is_some();
            is_funded[index] &= has_written || is_exempt(item) || (item.is_named && !is_recorded);
            subtract(&mut budget[windows], burst.bytes);
        }
    }

    let get_budget = |windows: &Range<usize>| budget[windows.clone()].iter().sum::<u64>();
    let exact_batches: Vec<_> = group(demands.clone())
        .into_iter()
        .filter(|batch| get_budget(&batch.windows) == batch.sum_bytes())
        .map(|batch| batch.windows)
        .collect();
    let is_foreign = |demand: &mut Demand| {
        let is_exact = exact_batches.iter().any(|windows| windows.contains(&demand.windows.start));
        demand.bytes > get_budget(&demand.windows)
            || (!is_exact && has_foreign_writer(demand, evidence[demand.item].size, timeline))
    };
    for demand in demands.extract_if(.., is_foreign) {
        is_funded[demand.item] = false;
    }
    let batches = group(demands);
    let noise = measure_noise(&budget, &batches);
    for batch in batches {
        let available = get_budget(&batch.windows);
        let required = batch.sum_bytes();
        // A formatter is expected to write files, so for it a coincidence in time is enough.
        let is_noisy = !expectation.rewrites_sources
            && available > required
            && noise.get(MAX_NOISY_WINDOWS).is_some_and(|bytes| *bytes >= required);
        // Another program wrote too. A file of exactly the missing size is that program's, and otherwise any may be.
        let deficit = required.saturating_sub(available);
        let is_explained = batch.demands.iter().any(|demand| demand.bytes == deficit);
        for demand in &batch.demands {
            let is_covered = deficit == 0 || (is_explained && demand.bytes != deficit);
            is_funded[demand.item] &= is_covered && (!is_noisy || is_only_possible_writer(demand, timeline));
        }
    }
    is_funded
}

/// Whether another process wrote exactly the demand's bytes or the whole file of `size` bytes, or an editor saved.
fn has_foreign_writer(demand: &Demand, size: u64, timeline: &Timeline) -> bool {
    let samples = timeline.list_foreign_samples(demand.windows.clone());
    let mut writes = samples.iter().flat_map(|sample| &sample.writes);
    writes.any(|write| {
        let is_editor_save = write.is_editor && write.has_reached_disk && write.bytes >= size;
        let may_be_wakeups = !write.has_reached_disk && write.bytes.is_multiple_of(WAKEUP_BYTES);
        let is_distinctive = write.bytes > WAKEUP_BYTES && !may_be_wakeups;
        is_editor_save || (is_distinctive && [demand.bytes, size].contains(&write.bytes))
    })
}

/// Whether no other process wrote enough at that time.
fn is_only_possible_writer(demand: &Demand, timeline: &Timeline) -> bool {
    let samples = timeline.list_foreign_samples(demand.windows.clone());
    let is_sampled = samples.first().is_some_and(|first| first.since < demand.windows.start);
    is_sampled && samples.iter().all(|it| it.is_complete && it.writes.iter().all(|write| write.bytes < demand.bytes))
}

fn subtract(budget: &mut [u64], mut bytes: u64) {
    for available in budget {
        let taken = bytes.min(*available);
        *available -= taken;
        bytes -= taken;
    }
}

fn group(mut demands: Vec<Demand>) -> Vec<Batch> {
    demands.sort_by_key(|demand| demand.windows.start);
    let mut batches: Vec<Batch> = Vec::new();
    for demand in demands {
        match batches.last_mut() {
            Some(batch) if demand.windows.start < batch.windows.end => {
                batch.windows.end = batch.windows.end.max(demand.windows.end);
                batch.demands.push(demand);
            }
            _ => batches.push(Batch { windows: demand.windows.clone(), demands: vec![demand] }),
        }
    }
    batches
}

/// The bytes in each pair of adjacent windows outside the batches, largest first.
fn measure_noise(budget: &[u64], batches: &[Batch]) -> Vec<u64> {
    let mut unexplained = budget.to_vec();
    for batch in batches {
        unexplained[batch.windows.clone()].fill(0);
    }
    let mut noise: Vec<_> = unexplained.windows(2).map(|pair| pair[0] + pair[1]).collect();
    noise.sort_unstable_by(|a, b| b.cmp(a));
    noise
}
