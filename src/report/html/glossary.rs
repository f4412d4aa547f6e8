//! The words on a page, for a reader who has never run herdsim.

use crate::metrics::{Figure, Metric};
use crate::scenario::{Scenario, Setup};
use crate::strategy::Description;
use maud::{Markup, html};

/// A word, and what it means.
pub type Term = (String, String);

pub fn metric(name: &str, metric: Metric) -> Term {
    (name.into(), metric.meaning().replace('`', ""))
}

pub fn figure(figure: Figure) -> Term {
    (figure.heading().into(), figure.meaning().into())
}

/// `setups` are the strategies that the page compares.
pub fn draw<'a>(
    scenario: &Scenario,
    terms: impl IntoIterator<Item = Term>,
    setups: impl Iterator<Item = &'a Setup> + Clone,
) -> Markup {
    let basics = [
        (
            "stampede",
            "Many requests miss the cache at once, and all ask the database for the same thing. Also called a herd."
                .into(),
        ),
        ("TTL", "How long a cached value stays fresh. Then it has expired.".into()),
        ("SLO", format!("The longest that a request should take: here {}.", scenario.fields.slo)),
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
    list(basics.into_iter().chain(terms).chain(strategies))
}

pub fn list(terms: impl IntoIterator<Item = Term>) -> Markup {
    html! {
        h2 #words { "What the words mean" }
        dl { @for (name, meaning) in terms { div { dt { (name) } " " dd { (meaning) } } } }
    }
}
