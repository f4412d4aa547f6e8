//! What a result means, in sentences. Each is computed from what the runs saw.

mod causes;
mod groups;
mod merit;
mod recommendation;

pub use merit::best_first;

use crate::experiment::Results;
use crate::metrics::Row;
use crate::scenario::Scenario;
use crate::units::words::listed;
use causes::{CAUSES, Observed};
use itertools::Itertools;

/// First a recommendation, then the causes of any trouble. Settings are in backticks.
pub fn findings(results: &Results) -> Vec<String> {
    let mut findings = recommendation::recommend(results);
    findings
        .extend(results.contenders.iter().filter_map(|contender| groups::hidden_trouble(contender, &results.scenario)));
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

/// A strategy's name, and its seed if there are several.
fn run_name(row: &Row, scenario: &Scenario) -> String {
    if scenario.fields.runs.0 > 1 { format!("{} (seed {})", row.strategy, row.seed) } else { row.strategy.clone() }
}
