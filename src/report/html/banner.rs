//! The gate's verdict.

use super::{Pen, glossary};
use crate::gate::{Compared, Standing, Verdict};
use crate::metrics::Metric;
use crate::report::verdicts;
use crate::scenario::Scenario;
use crate::units::words::{counted, listed};
use maud::{Markup, html};

/// How the verdict of a gate that passed starts, and how any verdict ends.
const PASSED: &str = "<section class=\"verdict good\">";
const ENDS: &str = "</section>";
const MAIN: &str = "<main>";
const MOST_NAMED: usize = 4;

/// An earlier page with its pass taken back; `None` if it claims none.
pub fn withdraw_pass(page: &str, cause: &str) -> Option<String> {
    let (before, rest) = page.split_once(PASSED)?;
    let (before, above) = before.split_at(before.find(MAIN)? + MAIN.len());
    let after = [above, rest.split_once(ENDS)?.1].concat().replace("class=\"good\"", "class=\"faint\"");
    let details = html! { p { "Error: " (cause) } p { "All below is from an earlier run." } };
    Some([before, &banner("The gate's latest run did not finish", false, details).into_string(), &after].concat())
}

pub fn banner(headline: &str, passed: bool, details: Markup) -> Markup {
    html! { section.verdict.good[passed].bad[!passed] { h2 { (headline) } (details) } }
}

/// Nothing if there is no gate.
pub fn draw(scenario: &Scenario, verdict: &Verdict, pen: &Pen) -> Markup {
    let Some(standing) = verdict.standing() else { return html! {} };
    let details = match standing {
        Standing::Passed => html! { p { (pen.text(&what_held(verdict))) } },
        _ => html! {
            ul { @for reason in verdicts::reasons(verdict) { li { (pen.text(&reason)) } } }
            @if let Some(changes) = what_changed(scenario, verdict) { p { b { "What was changed: " } (pen.text(&changes)) } }
            @for metric in metrics_that_failed(verdict) {
                @let (name, meaning) = glossary::metric(metric.name(), metric);
                p.faint { code { (name) } ": " (meaning) }
            }
        },
    };
    banner(verdicts::headline(standing), standing == Standing::Passed, details)
}

fn what_held(verdict: &Verdict) -> String {
    let checks = verdict.checks.iter().filter(|check| check.standing == Standing::Passed).count();
    let unclear = verdict.comparisons.iter().filter(|each| each.is_unclear()).count();
    let compared = verdict.comparisons.iter().filter(|each| each.standing() == Standing::Passed).count() - unclear;
    let parts = [
        (checks > 0).then(|| format!("{} held", counted(checks as f64, "check", "checks"))),
        (compared > 0).then(|| {
            format!("{} no worse than in the baseline", counted(compared as f64, "strategy was", "strategies were"))
        }),
        (unclear > 0).then(|| {
            format!("for {} the baseline has too few runs to tell", counted(unclear as f64, "strategy", "strategies"))
        }),
    ];
    let passed = verdict.checks.iter().filter(|check| check.standing == Standing::Passed).map(|check| &check.rule);
    let named = listed(passed.take(MOST_NAMED).map(|rule| format!("`{}` for {}", rule.check, rule.subject)));
    let named = if checks == 0 {
        named
    } else {
        format!(" {} {named}.", if checks > MOST_NAMED { "Among the checks are" } else { "It checked" })
    };
    format!("{}.{named} The gate says nothing of the rest.", listed(parts.into_iter().flatten()))
}

fn what_changed(scenario: &Scenario, verdict: &Verdict) -> Option<String> {
    let changes = listed(scenario.source.changes().into_iter().map(|(field, before, after)| match before {
        Some(before) => format!("`{field}` from `{before}` to `{after}`"),
        None => format!("`{field}` from its default to `{after}`"),
    }));
    let in_file = "A baseline keeps only results, so for any change to the scenario's file, see that file's history.";
    match (changes.is_empty(), verdict.comparisons.is_empty()) {
        (true, true) => None,
        (true, false) => Some(format!("nothing on the command line. {in_file}")),
        (false, _) => Some(format!("{changes}, on the command line.")),
    }
}

fn metrics_that_failed(verdict: &Verdict) -> impl Iterator<Item = Metric> {
    let checks =
        verdict.checks.iter().filter(|check| check.standing == Standing::Failed).map(|check| check.rule.check.metric);
    let changes = verdict.comparisons.iter().flat_map(|comparison| match &comparison.outcome {
        Compared::Both { changes, .. } => &changes[..],
        _ => &[],
    });
    let failed: Vec<Metric> =
        checks.chain(changes.filter(|change| change.is_regression()).map(|change| change.metric)).collect();
    Metric::ALL.iter().copied().filter(move |metric| failed.contains(metric))
}
