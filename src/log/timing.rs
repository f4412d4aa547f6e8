//! From the times that a log's lines have to those at which its requests began.

use super::clock::Precision;
use super::trace::Line;
use crate::units::Time;
use itertools::Itertools;

/// A gap sets lines apart if it is this long, half as long as the rest of the log, and this many of its usual gaps.
const FAR: (Time, f64) = (Time::secs(600), 100.0);
/// If this share of the times are whole seconds or minutes, the rest of their digits are only zeros.
const NEARLY_ALL: f64 = 0.99;
const SAMPLE: usize = 10_000;

#[derive(Default)]
pub struct Timing {
    /// The first request's, since 1970.
    pub start: Time,
    /// Lines that were dated far from all the others, and left out.
    pub strays: usize,
    pub has_only_minutes: bool,
}

/// Sorts the lines, and makes the first time 0. `took` has the durations of the first so many, whose times are ends.
pub fn settle(lines: &mut Vec<Line>, mut took: Vec<Time>) -> Timing {
    if took.is_empty() {
        sort(lines);
    } else {
        took.resize(lines.len(), Time::ZERO);
        (*lines, took) = lines.drain(..).zip(took).sorted_by_key(|(line, _)| line.at).unzip();
    }
    let kept = without_strays(lines);
    let strays = lines.len() - kept.len();
    let has_only_minutes = spread(&mut lines[kept.clone()]);
    lines.iter_mut().zip(took).for_each(|(line, took)| line.at = line.at - took);
    lines.truncate(kept.end);
    lines.drain(..kept.start);
    sort(lines);
    let start = lines[0].at;
    lines.iter_mut().for_each(|line| line.at = line.at - start);
    Timing { start, strays, has_only_minutes }
}

fn sort(lines: &mut [Line]) {
    if !lines.is_sorted_by_key(|line| line.at) {
        lines.sort_by_key(|line| line.at);
    }
}

/// All but the few at either end that a long gap parts from the rest.
fn without_strays(lines: &[Line]) -> std::ops::Range<usize> {
    let count = lines.len();
    let few = (count / 100).max(5).min(count / 5);
    let core = lines[count - 1 - few].at - lines[few].at;
    let far = FAR.0.max(core.times(0.5)).max(core.times(FAR.1 / count as f64));
    let is_apart = |&place: &usize| lines[place].at - lines[place - 1].at > far;
    (1..=few).rfind(is_apart).unwrap_or(0)..(count - few..count).find(is_apart).unwrap_or(count)
}

/// Requests with one time would be a herd that never happened, so they are spread over the span that it stands for.
/// Says whether that is a minute for them all.
fn spread(lines: &mut [Line]) -> bool {
    let sample = lines.iter().step_by(1 + lines.len() / SAMPLE).map(|line| line.at).collect_vec();
    let is_usual = |precision: &Precision| {
        sample.iter().filter(|at| at.0 % precision.span().0 == 0).count() as f64 >= NEARLY_ALL * sample.len() as f64
    };
    // One minute alone is likelier to be a burst.
    let mut coarser = [Precision::MINUTE, Precision::SECOND].into_iter().skip(usize::from(sample.iter().all_equal()));
    let usual = coarser.find(is_usual).unwrap_or_default();
    for same in lines.chunk_by_mut(|a, b| a.at == b.at && a.precision == b.precision).filter(|same| same.len() > 1) {
        let precision =
            if same[0].at.0 % usual.span().0 == 0 { same[0].precision.max(usual) } else { same[0].precision };
        let gap = precision.span().0 / same.len() as i64;
        same.iter_mut().zip(0..).for_each(|(line, place)| line.at = line.at + Time(gap * place));
    }
    usual == Precision::MINUTE
}
