//! `report.html`.

use super::{Pen, banner, glossary, latency, over_time, page, reproduction};
use crate::experiment::{Contender, Results};
use crate::findings::Pick;
use crate::gate::{Standing, Verdict};
use crate::metrics::Metric;
use crate::report::strategy_table::{self, CUT};
use crate::report::{Block, phrases, results, verdicts};
use crate::units::Share;
use crate::units::words::{counted, grouped};
use itertools::Itertools;
use maud::{Markup, html};

/// `command` reproduces the run and its verdict, and `advise` is the one that searches for a defence.
pub fn run_report(
    results: &Results,
    verdict: &Verdict,
    tolerance: Share,
    command: &str,
    advise: Option<&str>,
) -> String {
    let (scenario, all) = (&results.scenario, &results.contenders);
    let strategies = all.iter().map(|contender| contender.label.as_str()).collect_vec();
    let cut = strategies
        .contains(&"none")
        .then(|| (CUT.into(), "The change in queries from the row with no defence.".into()));
    let figures = strategy_table::figures(results).into_iter().map(glossary::figure).unique().chain(cut);
    let terms = glossary::terms(scenario, figures, all.iter().map(|contender| &*contender.setup));
    let (pen, has_passed) =
        (Pen { strategies: &strategies, terms: &terms }, verdict.standing() == Some(Standing::Passed));
    let mut introduction = results::introduction(results);
    // A probe has one row, and no choice to make.
    let pick = Pick::among(all).filter(|_| all.len() > 1);
    if let (Some(_), Block::Title(title)) = (&pick, &introduction[0]) {
        introduction[0] = Block::Heading(title.clone());
        // That goes above the pick.
        introduction
            .retain(|block| !matches!(block, Block::Text(text, _) if text == scenario.fields.description.trim()));
    }
    let body = html! {
        @if !has_passed { (banner::draw(scenario, verdict, &pen)) }
        @if let Some(pick) = &pick { p.faint { b { (scenario.name()) } " " (scenario.fields.description) } (in_plain_words(pick, all, &pen)) } @else { (pen.draw(&introduction)) }
        (over_time::load_and_events(results))
        @if pick.is_some() { (pen.draw(&introduction)) }
        div.findings { (pen.draw(&results::explanation(results))) }
        @if let Some(advise) = advise {
            p { "To find a defence that also survives a dead cache, a slow database and a crash:" }
            pre { (advise) }
        }
        h2 { "Results" }
        (pen.draw(&results::comparison(results)))
        @if has_passed { (banner::draw(scenario, verdict, &pen)) }
        (pen.draw(&verdicts::blocks(verdict, tolerance)))
        (over_time::the_rest(results))
        (latency::draw(results))
        (glossary::list(&terms))
        (reproduction(command, scenario))
    };
    page(scenario.name(), body)
}

/// Each figure is that of the worst run.
fn in_plain_words(pick: &Pick, all: &[Contender], pen: &Pen) -> Markup {
    let best = pick.leaders[0];
    let actions = best
        .setup
        .strategy
        .techniques
        .each()
        .map(|(name, _)| phrases::of_defence(name).1.to_lowercase())
        .join(", and ");
    let headline = match (pick.copes, actions.is_empty()) {
        (true, true) => "Here no defence is needed".into(),
        (true, false) if pick.leaders.len() > 1 => {
            format!("One of {} that do equally well: {actions}", pick.leaders.len())
        }
        (true, false) => format!("Best here: {actions}"),
        (false, true) => "Nothing that was tried copes, or does better than no defence".into(),
        (false, false) => format!("Nothing that was tried copes well. The least bad: {actions}"),
    };
    let figures = |runs: &Contender| {
        let at_once = counted(runs.highest(Metric::DbPeakLoad), "query", "queries");
        let lost = Some(runs.highest(Metric::BadRequests)).filter(|&lost| lost > 0.0);
        let lost = lost.map_or("no request fails or is slow".into(), |lost| {
            format!("{} of the requests fail or are slow", grouped(lost))
        });
        format!("the database has up to {at_once} at once, and {lost}")
    };
    let none = all.iter().find(|each| each.label == "none" && best.label != "none" && each.gap().is_none());
    let against = none.map(|none| format!(" With no defence {}.", figures(none))).unwrap_or_default();
    let has_changes = if best.setup.variation.is_some() { ", with the settings below" } else { "" };
    html! {
        h1 { (headline) }
        p { (pen.text(&format!("That is {}{has_changes}: {}.{against}", best.label, figures(best)))) }
    }
}
