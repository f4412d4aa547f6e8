//! The finding on a strategy's bad requests: whose they were, what began it, where the time went, and what else was so.

use super::observed::Observed;
use super::{Finding, onset, run_name, runs, waits};
use crate::experiment::Contender;
use crate::metrics::{Figure, Metric, Row};
use crate::scenario::Scenario;
use crate::units::words::{counted, listed, percent, quoted};
use itertools::Itertools;

/// For a strategy's worst run, if it had a bad second or a failed request.
pub(super) fn trouble(contender: &Contender, scenario: &Scenario) -> Option<Finding> {
    let troubled = runs(contender).filter(|run| run.get(Metric::BadSeconds) + run.get(Metric::Failed) > 0.0);
    let run =
        troubled.rev().max_by_key(|run| (run.get(Metric::BadSeconds) > 0.0, run.get(Metric::BadRequests) as u64))?;
    let (name, waits) = (run_name(run.row, scenario), waits::waits(&run));
    let sentences = [format!("{name}: {}{}.", harm_done(run.row), victims(&run)), onset::describe(&run)];
    let sentences = sentences.into_iter().chain(waits.iter().map(|wait| wait.sentence(&run))).chain(other_facts(&run));
    // Another strategy's story is the same only if it also began alike, and has the same groups in it.
    let triggers =
        run.evidence.spells.iter().flat_map(|spell| onset::triggers(&run, spell)).map(|trigger| format!("{trigger:?}"));
    let gists =
        waits.iter().map(|wait| format!("{} {} {}", wait.gist(&run), wait.blame.group, wait.herd(&run).is_some()));
    let gists = gists.chain(triggers.unique());
    Some(Finding {
        sentence: sentences.into_iter().join(" "),
        gists: gists.collect(),
        name: format!("{name} ({} bad)", run.show(Metric::BadRequests)),
    })
}

/// How many of a run's requests failed, and how many were slow.
pub fn harm_done(row: &Row) -> String {
    let harms = [(row.summary[Metric::Failed], "failed"), (Figure::Slow.value(&row.summary), "exceeded the SLO")];
    let harms = harms.into_iter().filter_map(|(count, how)| Some((count.filter(|&count| count > 0.0)?, how)));
    listed(harms.map(|(count, how)| format!("{} {how}", counted(count, "request", "requests"))))
}

/// The key groups that had a tenth of the bad requests, if there are several to tell apart.
fn victims(run: &Observed) -> String {
    let shares = run
        .row
        .groups
        .iter()
        .map(|(name, figures)| (figures.or_zero(Metric::BadRequests) / run.get(Metric::BadRequests), name));
    let shares =
        shares.filter(|&(share, _)| share >= 0.1 && run.row.groups.len() > 1).sorted_by(|a, b| b.0.total_cmp(&a.0));
    let parts = shares.map(|(share, name)| {
        format!("{} for {}", if share == 1.0 { "all".into() } else { percent(share) }, quoted(name))
    });
    Some(listed(parts)).filter(|parts| !parts.is_empty()).map(|parts| format!(", {parts}")).unwrap_or_default()
}

/// What was counted, with no claim about what it did.
fn other_facts(run: &Observed) -> Option<String> {
    let (evidence, retries) = (run.evidence, run.get(Metric::Retries));
    let count = |count: u64, one: &str, many: &str, what: &str| {
        (count > 0).then(|| format!("{} {what}", counted(count as f64, one, many)))
    };
    let attempts = run.get(Metric::Requests) + retries;
    let facts = [
        count(
            evidence.client_timeouts,
            "attempt",
            "attempts",
            &format!("timed out after {}", run.setup.fields.clients.timeout),
        ),
        count(evidence.loads_cancelled, "load was", "loads were", "cancelled before filling the cache"),
        count(evidence.query_timeouts, "query", "queries", "timed out at the database"),
        count(evidence.guards_bypassed, "waiter", "waiters", "gave up and queried"),
        (retries >= 0.05 * attempts).then(|| format!("retries were {} of the attempts", percent(retries / attempts))),
    ];
    Some(listed(facts.into_iter().flatten())).filter(|facts| !facts.is_empty()).map(|facts| format!("Also, {facts}."))
}
