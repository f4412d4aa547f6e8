//! What a strategy loses in a fault, when a step has earned its place, and when it does harm.

use crate::experiment::Contender;
use crate::metrics::{Evidence, Metric, Row};
use crate::scenario::{Setup, Traffic};
use itertools::Itertools;

/// A step must save this share of what a fault loses, and this share of that fault's requests.
const WORTH_A_STEP: (f64, f64) = (0.1, 0.005);

/// The requests that closed-loop clients would have sent, had they not been kept waiting.
fn never_sent(setup: &Setup, (row, evidence): &(Row, Evidence)) -> f64 {
    let Traffic::Closed { think, .. } = setup.traffic else { return 0.0 };
    let hit = setup.fields.cache.latency().mean();
    let waited = evidence.clients_waited - row.summary.or_zero(Metric::Requests) * hit.as_nanos();
    (waited.max(0.0) / (think.mean() + hit).as_nanos()).floor()
}

/// For each run: the good requests that it lost, and those that a system which answers at once would have had.
fn losses(runs: &Contender) -> impl Iterator<Item = (f64, f64)> {
    runs.runs.iter().map(|run| {
        let [bad, requests] = [Metric::BadRequests, Metric::Requests].map(|metric| run.0.summary.or_zero(metric));
        let unsent = never_sent(&runs.setup, run);
        (bad + unsent, requests + unsent)
    })
}

/// The mean over its runs. Those that could not finish have lost everything.
pub fn lost(runs: Option<&Contender>) -> f64 {
    runs.map_or(f64::INFINITY, |runs| losses(runs).map(|(lost, _)| lost).sum::<f64>() / runs.runs.len() as f64)
}

pub fn share_lost(runs: &Contender) -> f64 {
    losses(runs).map(|(lost, _)| lost).sum::<f64>() / losses(runs).map(|(_, all)| all).sum::<f64>().max(1.0)
}

/// Whether so much is lost that a step could earn its place here.
pub fn has_room_for_a_step(runs: &Contender) -> bool {
    losses(runs).all(|(lost, all)| lost > 0.0 && lost >= WORTH_A_STEP.1 * all)
}

/// Whether a step saves enough on every seed.
pub fn earns_its_place(without: Option<&Contender>, with: &Contender) -> bool {
    without.is_none_or(|without| {
        losses(without).zip(losses(with)).all(|((before, all), (after, _))| {
            before - after >= (WORTH_A_STEP.0 * before).max(WORTH_A_STEP.1 * all).max(1.0)
        })
    })
}

/// A run without a step that loses more than this has shown that the step earns its place.
pub fn proof_of_worth(with: &Contender) -> f64 {
    let each = losses(with).map(|(lost, all)| (lost / (1.0 - WORTH_A_STEP.0)).max(lost + 2.0 * WORTH_A_STEP.1 * all));
    each.fold(0.0, f64::max) + 1.0
}

#[derive(Clone, Copy, PartialEq)]
pub enum Suffering {
    FailedRequests,
    BadRequests,
    FailedQueries,
}

/// A key group that does worse. Both figures are means over the runs.
#[derive(Clone)]
pub struct Harm {
    pub group: String,
    pub suffering: Suffering,
    pub before: f64,
    pub after: f64,
}

/// Each group's first way of doing worse than `before`, beyond noise. Both ran on the same seeds.
pub fn harms(before: &Contender, after: &Contender) -> Vec<Harm> {
    use Suffering::*;
    let total = |runs: &Contender, group: usize, of: &dyn Fn(&(Row, Evidence), usize) -> f64| {
        runs.runs.iter().map(|run| of(run, group)).sum::<f64>()
    };
    let figure = |metric| move |(row, _): &(Row, Evidence), group: usize| row.groups[group].1.or_zero(metric);
    let harm = |group: usize, suffering| {
        let of = |run: &(Row, Evidence), group| match suffering {
            FailedRequests => figure(Metric::Failed)(run, group),
            BadRequests => figure(Metric::BadRequests)(run, group),
            FailedQueries => run.1.failed_queries[group] as f64,
        };
        let (was, is, runs) = (total(before, group, &of), total(after, group, &of), after.runs.len() as f64);
        // A slow request may be an unlucky query, but a failure where there was none is no chance.
        let is_new = was == 0.0
            && is > if suffering == BadRequests { 0.01 * total(after, group, &figure(Metric::Requests)) } else { 0.0 };
        let group = after.setup.fields.keys[group].name.clone();
        (is_new || is > 1.05 * was + 2.0 * (was + is).sqrt()).then_some(Harm {
            group,
            suffering,
            before: was / runs,
            after: is / runs,
        })
    };
    let groups = 0..after.setup.fields.keys.len().min(before.setup.fields.keys.len());
    groups
        .filter_map(|group| {
            [FailedRequests, BadRequests, FailedQueries].into_iter().find_map(|suffering| harm(group, suffering))
        })
        .collect_vec()
}
