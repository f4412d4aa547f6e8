//! What a result means, in sentences. Each is computed from what the runs saw.

mod causes;
mod recommendation;

use crate::experiment::Results;
use crate::metrics::Metric;
use crate::units::words::listed;
use causes::{CAUSES, Observed};
use itertools::Itertools;

/// First a recommendation, then the causes of any trouble. Settings are in backticks.
pub fn findings(results: &Results) -> Vec<String> {
    if let Some(reason) = nothing_was_tested(results) {
        return vec![reason];
    }
    let mut findings = vec![recommendation::recommend(results)];
    for cause in CAUSES {
        let mut affected = results.contenders.iter().filter_map(|contender| {
            let strategy = contender.label.parse().ok().filter(|_| !results.mode.replaced.contains(&"strategies"));
            contender.runs.iter().find_map(|(row, evidence)| {
                let observed = Observed {
                    scenario: &results.scenario,
                    strategy: strategy.as_ref(),
                    summary: &row.summary,
                    evidence,
                };
                Some((row, cause(&observed)?))
            })
        });
        let Some((row, sentences)) = affected.next() else { continue };
        let seed = if results.scenario.fields.runs.0 > 1 { format!(" (seed {})", row.seed) } else { String::new() };
        let others = affected.map(|(row, _)| &row.strategy).collect_vec();
        let likewise = if others.is_empty() { String::new() } else { format!(" Likewise {}.", listed(others)) };
        findings.push(format!("{}{seed}: {sentences}{likewise}", row.strategy));
    }
    findings
}

fn nothing_was_tested(results: &Results) -> Option<String> {
    let never = |metric| results.rows().all(|row| row.summary.or_zero(metric) == 0.0);
    if never(Metric::Requests) {
        return Some(
            "No request was made, so nothing was tested. Raise the traffic in `[clients]`, or add a burst.".into(),
        );
    }
    let scenario = &results.scenario;
    let first = scenario.fields.keys.iter().map(|group| group.first_expiry()).min()?;
    // Jitter and xfetch act a little before the expiry, so their queries alone do not show that it was reached.
    let untested = (never(Metric::DbQueries) || !scenario.could_miss()) && never(Metric::Failed);
    let aside = if never(Metric::Misses) && never(Metric::Stale) { "" } else { ", jitter aside" };
    untested.then(|| match scenario.could_miss() {
        true => "No request found a key expired or absent, so the defences were not tested. Raise `duration` or the traffic.".into(),
        false => format!(
            "The run ended before any key expired{aside} (the first is due at {}), so the defences were not tested. \
             Raise `duration`, or set `expires_in` on the keys.",
            first.rounded()
        ),
    })
}
