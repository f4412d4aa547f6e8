//! What a result means, in sentences. Each is computed from what the runs saw, and none gives untested advice.

mod groups;
mod merit;
mod observed;
mod onset;
mod recommendation;
mod recovery;
mod remarks;
mod trouble;
mod waits;

pub use merit::best_first;
pub use recommendation::Pick;
pub use trouble::harm_done;

use crate::experiment::{Contender, Results};
use crate::metrics::{Evidence, Row};
use crate::scenario::{Scenario, Setup};
use crate::units::words::listed;
use itertools::Itertools;
use observed::Observed;
use trouble::trouble;
use waits::Explanation;

/// First a recommendation, then the causes of any trouble. Settings are in backticks.
pub fn findings(results: &Results) -> Vec<String> {
    let (all, scenario) = (&results.contenders, &*results.scenario);
    let mut findings = recommendation::recommend(results);
    findings.extend(merge_alike(
        all.iter().filter_map(|contender| trouble(contender, scenario)).collect(),
        "The cause was the same for",
    ));
    findings.extend(recovery::recovery(all));
    let hidden = all.iter().filter_map(|contender| groups::hidden_trouble(contender, scenario));
    findings.extend(merge_alike(hidden.collect(), "The same groups fared badly with"));
    for remark in remarks::REMARKS {
        let first_run_with_it = |contender| {
            let (run, Explanation { gist, details }) = runs(contender).find_map(|run| Some((run, remark(&run)?)))?;
            let name = run_name(run.row, scenario);
            Some(Finding { sentence: format!("{name}: {gist}: {details}."), name, gists: vec![gist.into()] })
        };
        findings.extend(merge_alike(all.iter().filter_map(first_run_with_it).collect(), "It also happened with"));
    }
    findings
}

/// What most of one run's bad requests did, to follow "they".
pub fn main_cause(setup: &Setup, row: &Row, evidence: &Evidence) -> Option<String> {
    let run = Observed { setup, row, evidence };
    waits::waits(&run).first().map(|wait| wait.gist(&run))
}

struct Finding {
    name: String,
    /// What it says, without the figures.
    gists: Vec<String>,
    sentence: String,
}

/// Of the findings that say the same, only the first keeps its figures.
fn merge_alike(findings: Vec<Finding>, likewise: &str) -> Vec<String> {
    let sentence = |first: &Finding| {
        let others =
            listed(findings.iter().filter(|other| other.gists == first.gists).skip(1).map(|other| &other.name));
        if others.is_empty() { first.sentence.clone() } else { format!("{} {likewise} {others}.", first.sentence) }
    };
    findings.iter().unique_by(|finding| &finding.gists).map(sentence).collect()
}

fn runs(contender: &Contender) -> impl DoubleEndedIterator<Item = Observed<'_>> {
    contender.runs.iter().map(|(row, evidence)| Observed { setup: &contender.setup, row, evidence })
}

/// A strategy's name, and its seed if there are several.
fn run_name(row: &Row, scenario: &Scenario) -> String {
    if scenario.fields.runs.0 > 1 { format!("{} (seed {})", row.strategy, row.seed) } else { row.strategy.clone() }
}

#[cfg(test)]
mod experiments;
