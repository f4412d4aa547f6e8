//! What a result means, in sentences. Each is computed from what the runs saw, and none gives untested advice.

mod causes;
mod groups;
mod merit;
mod observed;
mod recommendation;
mod recovery;
mod remarks;

pub use merit::best_first;
pub use recommendation::Pick;

use crate::experiment::{Contender, Results};
use crate::metrics::{Evidence, Figure, Metric, Row};
use crate::scenario::{Scenario, Setup};
use crate::units::words::{counted, listed, percent};
use causes::Explanation;
use itertools::Itertools;
use observed::Observed;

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

/// What most of one run's bad requests are put down to, in a few words.
pub fn main_cause(setup: &Setup, row: &Row, evidence: &Evidence) -> Option<&'static str> {
    causes::causes(&Observed { setup, row, evidence }).first().map(|(explanation, _)| explanation.gist)
}

/// How many of a run's requests failed, and how many were slow.
pub fn harm_done(row: &Row) -> String {
    let harms = [(row.summary[Metric::Failed], "failed"), (Figure::Slow.value(&row.summary), "exceeded the SLO")];
    let harms = harms.into_iter().filter_map(|(count, how)| Some((count.filter(|&count| count > 0.0)?, how)));
    listed(harms.map(|(count, how)| format!("{} {how}", counted(count, "request", "requests"))))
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

/// The causes in a strategy's worst run, if it had a bad second or a failed request.
fn trouble(contender: &Contender, scenario: &Scenario) -> Option<Finding> {
    let troubled = runs(contender).filter(|run| run.get(Metric::BadSeconds) + run.get(Metric::Failed) > 0.0);
    let run =
        troubled.rev().max_by_key(|run| (run.get(Metric::BadSeconds) > 0.0, run.get(Metric::BadRequests) as u64))?;
    let (causes, total) = (causes::causes(&run), run.get(Metric::BadRequests));
    let clause = |(place, (Explanation { gist, details }, count)): (usize, &(Explanation, u64))| match (
        place,
        *count as f64 / total,
    ) {
        (0, 1.0) => format!("Cause: {gist}: {details}."),
        (0, share) => format!("Cause of {}: {gist}: {details}.", percent(share)),
        (_, share) => format!("Of {}: {gist}: {details}.", percent(share)),
    };
    let harm = harm_done(run.row);
    let name = run_name(run.row, scenario);
    Some(Finding {
        sentence: format!("{name}: {harm}. {}{}", timeouts(&run), causes.iter().enumerate().map(clause).join(" ")),
        gists: causes.iter().map(|(explanation, _)| explanation.gist.into()).collect(),
        name,
    })
}

/// A sentence about the attempts and the queries that timed out, if any did.
fn timeouts(run: &Observed) -> String {
    let (evidence, limit) = (run.evidence, run.setup.fields.clients.timeout);
    let [attempts, queries] = [evidence.client_timeouts, evidence.query_timeouts].map(|count| count as f64);
    let parts = [
        (attempts > 0.0).then(|| format!("{} timed out after {limit}", counted(attempts, "attempt", "attempts"))),
        (queries > 0.0).then(|| format!("{} timed out at the database", counted(queries, "query", "queries"))),
    ];
    let sentence = listed(parts.into_iter().flatten());
    if sentence.is_empty() { sentence } else { sentence + ". " }
}

/// A strategy's name, and its seed if there are several.
fn run_name(row: &Row, scenario: &Scenario) -> String {
    if scenario.fields.runs.0 > 1 { format!("{} (seed {})", row.strategy, row.seed) } else { row.strategy.clone() }
}
