//! Splits a run's bad requests into spells, each of which had a beginning of its own.

use super::timeline::Begun;
use super::workload::WorkLog;
use super::{Blame, Workload};
use itertools::Itertools;
use std::{cmp::Reverse, ops::Range};

/// So many seconds with requests and no bad one end a spell. A spell also takes this long to get going.
const SETTLING: usize = 3;
/// A new spell starts where the share of bad requests jumps this many times.
const JUMP: f64 = 4.0;
/// Besides the worst, a spell is kept if it has this share of the bad requests.
const WORTH_KEEPING: f64 = 0.1;
const MOST_KEPT: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Spell {
    /// The second in which it began, but for stragglers, and that of its last bad request.
    pub first: u32,
    pub last: u32,
    pub bad: u64,
    /// What most of its first bad requests are put down to.
    pub blame: Blame,
    /// The seconds that tell how it began. For overload, they start where the backlog did.
    pub opening: Range<u32>,
    /// For overload: what was sent in those seconds.
    pub build_up: Workload,
    /// Requests a second: the most as it began, and the mean before it.
    pub rate: f64,
    pub earlier_rate: f64,
}

/// The worst spells in order of time, and how many there were. `seconds` has those with requests.
pub fn worst(seconds: &[Begun], work: &WorkLog) -> (Vec<Spell>, usize) {
    let bad = |spell: &[Begun]| spell.iter().map(|second| second.bad).sum::<u64>();
    let spells = starts(seconds).into_iter().chain([seconds.len()]).tuple_windows().collect_vec();
    let (ranked, least) = (
        spells.iter().map(|&(from, to)| (Reverse(bad(&seconds[from..to])), from, to)).sorted(),
        WORTH_KEEPING * bad(seconds) as f64,
    );
    let kept = ranked.take(MOST_KEPT).enumerate().filter(|(place, (bad, ..))| *place == 0 || bad.0 as f64 >= least);
    let kept = kept.map(|(_, (Reverse(bad), from, to))| describe(&seconds[..from], &seconds[from..to], bad, work));
    (kept.sorted_by_key(|spell| spell.first).collect(), spells.len())
}

fn starts(seconds: &[Begun]) -> Vec<usize> {
    let share = |second: &Begun| second.bad as f64 / second.requests as f64;
    let mut starts = Vec::new();
    for (index, second) in seconds.iter().enumerate().filter(|(_, second)| second.bad > 0) {
        let before = &seconds[index.saturating_sub(SETTLING)..index];
        let is_settled = starts.last().is_none_or(|start| index >= start + SETTLING);
        if is_settled && before.iter().all(|earlier| JUMP * share(earlier) <= share(second)) {
            starts.push(index);
        }
    }
    starts
}

fn describe(before: &[Begun], spell: &[Begun], bad: u64, work: &WorkLog) -> Spell {
    let (first, next) = (&spell[0], spell.get(1).filter(|next| next.second == spell[0].second + 1));
    // The first second may hold only a few stragglers.
    let telling = next.filter(|next| next.bad as f64 > JUMP * first.bad as f64).unwrap_or(first);
    let (first, opening, blame) = (telling.second, telling.second + 1, telling.blame.expect("it has a bad request"));
    // A backlog that is left from an earlier spell did not begin this one.
    let after_earlier =
        before.iter().rfind(|second| second.bad * 100 > second.requests).map_or(0, |bad| bad.second + 1);
    let is_overload = blame.cause.is_contention();
    let since = if is_overload { work.backlog_since(first).max(after_earlier) } else { first };
    let earlier = before.iter().take_while(|second| second.second < since).map(|second| second.requests).sum::<u64>();
    Spell {
        first,
        last: spell.iter().rfind(|second| second.bad > 0).map_or(first, |second| second.second),
        bad,
        blame,
        opening: since..opening,
        build_up: if is_overload { work.during(since..opening) } else { Workload::default() },
        rate: before
            .iter()
            .chain(spell)
            .filter(|second| (since..opening).contains(&second.second))
            .map(|second| second.requests)
            .max()
            .unwrap_or(0) as f64,
        earlier_rate: earlier as f64 / f64::from(since.max(1)),
    }
}
