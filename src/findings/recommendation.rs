//! Which strategy to pick, and at what price. `docs/findings.md` states the rule.

use crate::experiment::{Contender, Results};
use crate::metrics::{Metric, Summary};
use crate::strategy::Strategy;
use crate::units::words::{counted, listed};
use itertools::Itertools;

/// In order: a strategy stays in the running if it is within a tenth, plus this much, of the best that is left.
const CRITERIA: [(Metric, f64); 5] = [
    (Metric::DbPeakLoad, 2.0),
    (Metric::WorstP99, 1.0),
    (Metric::DbQueries, 2.0),
    (Metric::Outdated, 0.0),
    (Metric::MaxStaleness, 0.0),
];

fn copes(contender: &Contender) -> bool {
    contender.summaries().all(|run| run.or_zero(Metric::BadSeconds) == 0.0 && run.or_zero(Metric::ErrorRate) < 0.01)
}

pub fn recommend(results: &Results) -> String {
    let all = results.contenders.iter().map(|contender| (contender, contender.typical())).collect_vec();
    let unprotected = all.iter().find(|(contender, _)| contender.label == "none").map(|(_, typical)| typical);
    let mut leaders = all.iter().filter(|(contender, _)| copes(contender)).collect_vec();
    if leaders.is_empty() {
        return nothing_copes(&all);
    }
    for (metric, slack) in CRITERIA {
        let best = leaders.iter().map(|(_, typical)| typical.or_zero(metric)).fold(f64::INFINITY, f64::min);
        leaders.retain(|(_, typical)| typical.or_zero(metric) <= best * 1.1 + slack);
    }
    leaders.sort_by_key(|(contender, _)| {
        contender.label.parse().map_or(0, |strategy: Strategy| strategy.technique_count())
    });
    let (winner, typical) = leaders[0];
    let (name, case) = (&winner.label, case_for(typical, unprotected.filter(|_| winner.label != "none"), results));
    match leaders.len() {
        _ if all.len() == 1 => format!("{name} copes: {case}."),
        1 => format!("Pick {name}: {case}."),
        _ => format!("{} tie. With {name}: {case}.", listed(leaders.iter().map(|(contender, _)| &contender.label))),
    }
}

fn nothing_copes(all: &[(&Contender, Summary)]) -> String {
    let harm = |typical: &Summary| {
        [Metric::BadSeconds, Metric::ErrorRate, Metric::WorstP99].map(|metric| typical.or_zero(metric))
    };
    let (least_bad, typical) = all
        .iter()
        .min_by(|a, b| harm(&a.1).partial_cmp(&harm(&b.1)).unwrap_or(std::cmp::Ordering::Equal))
        .expect("a scenario has a strategy");
    let worst_run = least_bad.summaries().map(|run| run.or_zero(Metric::BadSeconds)).fold(0.0, f64::max);
    let harm = format!(
        "{}{}, {} errors and a worst-second p99 of {}",
        if least_bad.runs.len() > 1 { "up to " } else { "" },
        counted(worst_run, "bad second", "bad seconds"),
        typical.show(Metric::ErrorRate),
        typical.show(Metric::WorstP99)
    );
    match all.len() {
        1 => format!("{} does not cope: {harm}.", least_bad.label),
        _ => {
            format!("Nothing copes: every strategy has bad seconds. The least bad is {}, with {harm}.", least_bad.label)
        }
    }
}

fn case_for(winner: &Summary, unprotected: Option<&Summary>, results: &Results) -> String {
    let against = |metric| match unprotected {
        Some(none) if none.or_zero(metric) > winner.or_zero(metric) * 1.1 => {
            format!(" instead of {}", none.show(metric))
        }
        _ => String::new(),
    };
    let queries = counted(winner.or_zero(Metric::DbQueries), "query", "queries");
    let peak = match winner.or_zero(Metric::DbPeakLoad) {
        0.0 => "none of them during the run".into(),
        _ => format!("at most {} at once{}", winner.show(Metric::DbPeakLoad), against(Metric::DbPeakLoad)),
    };
    let waited = winner[Metric::Misses].is_none()
        || winner.or_zero(Metric::Max) > 2.0 * results.scenario.cache_latency().mean().as_millis();
    let positive = |metric| winner.or_zero(metric) > 0.0;
    let prices = [
        waited.then(|| format!("the slowest request took {}", winner.show(Metric::Max))),
        positive(Metric::Stale).then(|| format!("answers were up to {} stale", winner.show(Metric::MaxStaleness))),
        positive(Metric::Outdated)
            .then(|| format!("{} were outdated", counted(winner.or_zero(Metric::Outdated), "answer", "answers"))),
        positive(Metric::Failed).then(|| format!("{} of requests failed", winner.show(Metric::ErrorRate))),
    ];
    let prices = listed(prices.into_iter().flatten());
    let (nobody, but) = (if waited { "" } else { ", and nobody waits" }, if prices.is_empty() { "" } else { ", but " });
    format!("{queries}{}, {peak}{nobody}{but}{prices}", against(Metric::DbQueries))
}
