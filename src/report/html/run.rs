//! `report.html`.

use super::{banner, draw, glossary, latency, over_time, page, reproduction};
use crate::experiment::Results;
use crate::gate::Verdict;
use crate::metrics::{Figure, Metric};
use crate::report::strategy_table::{self, CUT};
use crate::report::{results, verdicts};
use crate::units::Share;
use itertools::Itertools;
use maud::html;

/// `command` reproduces the run and its verdict.
pub fn run_report(results: &Results, verdict: &Verdict, tolerance: Share, command: &str) -> String {
    let (scenario, all) = (&results.scenario, &results.contenders);
    let names = all.iter().map(|contender| contender.label.as_str()).collect_vec();
    let cut =
        names.contains(&"none").then(|| (CUT.into(), "The change in queries from the row with no defence.".into()));
    let mut figures = strategy_table::figures(results);
    figures.push(Figure::Of(Metric::BadSeconds));
    let terms = figures.into_iter().map(glossary::figure).unique().chain(cut);
    let body = html! {
        (banner::draw(scenario, verdict))
        (draw(&results::introduction(results), &names))
        div.findings { (draw(&results::explanation(results), &names)) }
        h2 { "Results" }
        (draw(&results::comparison(results), &names))
        (draw(&verdicts::blocks(verdict, tolerance), &names))
        (glossary::draw(scenario, terms, all.iter().map(|contender| &*contender.setup)))
        (over_time::draw(results))
        (latency::draw(results))
        (reproduction(command, scenario))
    };
    page(scenario.name(), body)
}
