//! The words on a page, for a reader who has never run herdsim.

use crate::metrics::{Figure, Metric};
use crate::scenario::{Scenario, Setup};
use crate::strategy::Description;
use maud::{Markup, html};

pub const GATE: &str = "Checks that a build must pass, so that no change brings a stampede back.";

/// A word, and what it means.
pub type Term = (String, String);

pub fn metric(name: &str, metric: Metric) -> Term {
    (name.into(), metric.meaning().replace('`', ""))
}

pub fn figure(figure: Figure) -> Term {
    (figure.heading().into(), figure.meaning().into())
}

/// `setups` are the strategies that the page compares.
pub fn terms<'a>(
    scenario: &Scenario,
    terms: impl IntoIterator<Item = Term>,
    setups: impl Iterator<Item = &'a Setup> + Clone,
) -> Vec<Term> {
    let basics = [
        (
            "stampede",
            "Many requests miss the cache at once, and all ask the database for the same thing. Also called a herd."
                .into(),
        ),
        ("TTL", "How long a cached value stays fresh. Then it has expired.".into()),
        ("SLO", format!("The longest that a request should take: here {}.", scenario.fields.slo)),
        (
            "bad second",
            "One in which over 1% of requests failed or were slower than the SLO, or everything stood still.".into(),
        ),
        ("seed", "The number that fixes a run's random choices, so that it can be repeated.".into()),
        ("gate", GATE.into()),
    ];
    let is_used = |name: &str| setups.clone().any(|setup| setup.strategy.techniques.each().any(|(own, _)| own == name));
    let none = setups
        .clone()
        .any(|setup| setup.name() == "none")
        .then(|| ("none", "No defence: every miss asks the database.".into()));
    let techniques =
        Description::all().into_iter().filter(|each| is_used(each.name)).map(|each| (each.name, each.summary));
    let is_combined = setups.clone().any(|setup| setup.name().contains('+'));
    let combined = is_combined.then(|| ("a+b", "Both defences together.".into()));
    let strategies = none.into_iter().chain(techniques).chain(combined).map(|(name, meaning)| (name.into(), meaning));
    let basics = basics.map(|(name, meaning): (&str, String)| (name.into(), meaning));
    basics.into_iter().chain(terms).chain(strategies).collect()
}

pub fn anchor(name: &str) -> String {
    format!("word-{}", name.replace(' ', "-"))
}

pub fn list(terms: &[Term]) -> Markup {
    html! {
        h2 #words { "What the words mean" }
        dl { @for (name, meaning) in terms { div id=(anchor(name)) { dt { (name) } " " dd { (meaning) } } } }
    }
}
