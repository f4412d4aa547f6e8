//! The page of `advise`: what to deploy, what it costs and what still breaks, and then each fault over time.

use super::{Pen, glossary, over_time, page, reproduction};
use crate::advice::{ADVISED, Advice, Fault};
use crate::experiment::Contender;
use crate::report::Block;
use crate::report::advice::{Report, price, show, steps};
use itertools::Itertools;
use maud::{Markup, html};

/// The rest are listed further down.
const BREAKAGES_AT_THE_TOP: usize = 2;

pub fn advice_report(report: &Report, command: &str) -> String {
    let (scenario, advice) = (report.brief.today.scenario, report.advice);
    let worst = advice.today.faults.iter().copied().rev().max_by_key(|&fault| advice.today.lost(fault) as u64);
    let setups = [&advice.today, &advice.advised].map(|each| each.runs[Fault::AsWritten].as_ref());
    let terms = [
        (ADVISED.into(), "The defence that this page recommends.".into()),
        ("fault".into(), "One thing that may go wrong, simulated by itself. A red figure had a bad second.".into()),
        ("calm".into(), "A run with no fault.".into()),
        ("stale".into(), "Past its TTL, and served all the same.".into()),
    ];
    let terms = glossary::terms(scenario, terms, setups.into_iter().flatten().map(|runs| &*runs.setup));
    let pen = Pen { terms: &terms, ..Pen::default() };
    let (breaks, bullets) = (report.still_breaks(), |items: &[String]| pen.draw(&[Block::Bullets(items.into())]));
    let (first_breaks, more_breaks) = breaks.split_at(breaks.len().min(BREAKAGES_AT_THE_TOP));
    let body = html! {
        h1 { (report.title()) }
        (pen.draw(&report.verdict()))
        div.halves {
            section { h2 { "What to deploy" } (staircase(advice)) }
            @if let Some(fault) = worst { section.worst {
                h2 { "Today's worst fault: " (fault.name()) }
                p.faint { (report.describe(fault)) }
                (over_time::losses(&both(advice, fault)))
            } }
            section { h2 { "Its price" } (bullets(&price::sentences(report.brief, advice))) }
            section {
                h2 { "What still breaks" } (bullets(first_breaks))
                @if !more_breaks.is_empty() { details { summary { "And " (more_breaks.len()) " more" } (bullets(more_breaks)) } }
            }
        }
        @if !advice.steps.is_empty() { h2 { "Why each step" } (pen.draw(&[Block::Steps(steps::sentences(advice))])) }
        @for remark in steps::remarks(advice) { p { (pen.text(&remark)) } }
        (pen.draw(&report.comparison()))
        (pen.draw(&report.instructions()))
        h2 { "Each fault over time" }
        p.faint { (report.setting()) " These are the runs with seed " (advice.seeds.start) "." }
        @for &fault in &advice.today.faults {
            h3 { (fault.name()) }
            p.faint { (report.describe(fault)) }
            div.halves { (over_time::load(&both(advice, fault))) (over_time::losses(&both(advice, fault))) }
        }
        (glossary::list(&terms))
        (reproduction(command, scenario))
    };
    page(scenario.name(), body)
}

fn both(advice: &Advice, fault: Fault) -> Vec<(&'static str, &Contender)> {
    let named = [("today", &advice.today), (ADVISED, &advice.advised)].into_iter();
    named.filter_map(|(name, entrant)| Some((name, entrant.runs[fault].as_ref()?))).collect_vec()
}

/// A bar for what is lost today, and one for what is left after each step.
fn staircase(advice: &Advice) -> Markup {
    let actions = (1..).zip(&advice.steps).map(|(number, each)| format!("{number}. {}", steps::action(&each.step)));
    let rows = [(format!("Today: {}", advice.today.label), advice.today.total())]
        .into_iter()
        .chain(actions.zip(steps::totals(advice)))
        .collect_vec();
    let most = rows.iter().map(|(_, lost)| *lost).filter(|lost| lost.is_finite()).fold(1.0, f64::max);
    html! {
        @for (what, lost) in rows { div.stair {
            p { span { (what) } b { (show(lost)) " lost" } }
            div style=(format!("width:{:.1}%", 100.0 * (lost / most).min(1.0))) {}
        } }
        @if advice.steps.is_empty() { p { "No step that was tried saves enough to be worth taking." } }
    }
}
