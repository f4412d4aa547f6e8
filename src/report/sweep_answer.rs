//! What a sweep comes to, in words: where each strategy has bad seconds, and how its load moves.

use super::sweep::{Digest, Sample};
use crate::experiment::Grid;
use crate::metrics::{Figure, Metric};
use crate::units::words::{listed, names_by_fact};
use itertools::Itertools;

/// No more places than this are named in one sentence.
const MOST_NAMED: usize = 4;

/// Strategies with the same answer share a sentence.
pub fn sentences(digest: &Digest, grid: &Grid) -> Vec<String> {
    let by_strategy =
        digest.samples.iter().filter(|sample| sample.is_tested).into_group_map_by(|sample| sample.strategy);
    let answer = |(place, name)| {
        by_strategy
            .get(&place)
            .map(|own| (format!("{}{} {}", trouble(own, grid), recovery(own, grid), load(own, grid)), name))
    };
    let answers = digest.strategies.iter().enumerate().filter_map(answer).collect_vec();
    names_by_fact(&answers).map(|(answer, names)| format!("{names}: {answer}")).collect()
}

fn trouble(samples: &[&Sample], grid: &Grid) -> String {
    let (bad, good): (Vec<&Sample>, Vec<&Sample>) = samples.iter().partition(|sample| sample.is_troubled());
    let tested = if samples.len() < grid.size { " that was tested here" } else { "" };
    match (&grid.axes[..], good.len(), bad.len()) {
        (_, _, 0) => format!("no bad second at any point{tested}."),
        (_, 0, _) => format!("bad seconds at every point{tested}."),
        ([axis], ..) => {
            format!("no bad second with `{}` at {}, but some at {}.", axis.field, spans(&good, grid), spans(&bad, grid))
        }
        _ if bad.len() <= good.len() => {
            format!("bad seconds at {} of {} points: {}.", bad.len(), samples.len(), points(&bad, grid))
        }
        _ => format!("bad seconds at {} of {} points, but not at {}.", bad.len(), samples.len(), points(&good, grid)),
    }
}

fn recovery(samples: &[&Sample], grid: &Grid) -> String {
    match samples.iter().copied().filter(|sample| !sample.has_recovered).collect_vec() {
        stuck if stuck.is_empty() => String::new(),
        stuck if stuck.len() == samples.len() => " It never recovers.".into(),
        stuck => format!(" It never recovers at {}.", places(&stuck, grid)),
    }
}

fn places(samples: &[&Sample], grid: &Grid) -> String {
    match (samples, &grid.axes[..]) {
        ([only], _) => place(only, grid),
        (_, [_]) => spans(samples, grid),
        _ => points(samples, grid),
    }
}

/// On the only axis. Three or more neighbouring values are given by their ends.
fn spans(samples: &[&Sample], grid: &Grid) -> String {
    let (axis, mut spans) = (&grid.axes[0], Vec::new());
    for run in samples.chunk_by(|a, b| a.point + 1 == b.point && axis.scale.is_some()) {
        match run {
            [first, _, .., last] => {
                spans.push(format!("each value from {} to {}", axis.values[first.point], axis.values[last.point]))
            }
            _ => spans.extend(run.iter().map(|sample| axis.values[sample.point].clone())),
        }
    }
    let more = (spans.len() > MOST_NAMED).then(|| "others".into());
    listed(spans.into_iter().take(MOST_NAMED).chain(more))
}

fn points(samples: &[&Sample], grid: &Grid) -> String {
    let more = (samples.len() > MOST_NAMED).then(|| "others".into());
    listed(samples.iter().take(MOST_NAMED).map(|sample| format!("({})", place(sample, grid))).chain(more))
}

fn place(sample: &Sample, grid: &Grid) -> String {
    let settings = grid.axes.iter().zip(grid.values(sample.point));
    settings.map(|(axis, value)| format!("`{} = {value}`", axis.field)).join(", ")
}

fn load(samples: &[&Sample], grid: &Grid) -> String {
    const LOAD: Figure = Figure::Of(Metric::DbPeakLoad);
    let load = |sample: &Sample| sample.get(LOAD).map_or(0.0, |spread| spread.typical);
    let lowest = samples.iter().map(|sample| load(sample)).fold(f64::INFINITY, f64::min);
    let highest = samples.iter().copied().max_set_by(|a, b| load(a).total_cmp(&load(b)));
    let [low, high] = [lowest, load(highest[0])].map(|load| LOAD.show(Some(load)));
    if low == high {
        format!("Peak load is {low} throughout.")
    } else {
        format!("Peak load is between {low} and {high}, and highest at {}.", places(&highest, grid))
    }
}
