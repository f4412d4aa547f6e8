//! The page of a drill.

use super::{Pen, banner, glossary, page};
use crate::drill::{Drill, Figure, Trial, Tried};
use crate::gate::Standing;
use crate::report::{Block, drill as words};
use crate::strategy::Description;
use maud::{Markup, html};

pub fn drill_report(drill: &Drill, command: &str) -> String {
    let terms = [
        ("load", "Fetching a value from the database, because the cache does not have it."),
        ("guard", "What lets one request load a key while the others wait."),
        ("shed", "To turn a request away at once, so that the database can finish the rest."),
        ("gate", glossary::GATE),
    ];
    let terms = terms.map(|(name, meaning)| (name.into(), meaning.into()));
    let pen = Pen { terms: &terms, ..Pen::default() };
    let verdict = drill.judgement.as_ref().map(|judgement| {
        let reasons = [words::failures(drill, judgement), words::caveats(drill, judgement)].concat();
        let details = html! { ul { @for reason in reasons { li { (pen.text(&reason)) } } } };
        banner::banner(&words::headline(judgement), judgement.standing() == Standing::Passed, details)
    });
    let names = [&drill.fit.uses, &drill.fit.preset.map(|preset| preset.uses()).unwrap_or_default()];
    let techniques = Description::all()
        .into_iter()
        .filter(|each| names.iter().any(|uses| uses.split('+').any(|own| own == each.name)));
    let naming = words::naming(&drill.fit);
    let body = html! {
            @if let Some(verdict) = verdict { (verdict) }
            h1 { (words::name_in_a_sentence(&drill.fit)) }
            ul { @for each in techniques { li { b { (each.name) } ": " (each.summary) } } }
            h2 { "What it did" }
            p.faint { (words::title(drill)) "." }
            p.legend { span.dots { i.prompt {} } " answered at once " span.dots { i.waited {} } " waited " span.dots { i.failed {} } " failed "
                span.dots { i.query {} } " a query" }
            div.trials { @for trial in Trial::ALL { (card(drill, trial)) } }
            h2 { "The figures" }
            (pen.draw(&[Block::Table(words::table(drill))]))
            @if let Some(judgement) = &drill.judgement { (pen.draw(&[words::table_note(judgement)])) }
            h2 { "The service as a strategy" }
            (pen.draw(&naming[1..]))
                    (glossary::list(&terms))
    h2 { "Reproduce" }
            pre.command { (command) }
        };
    page("drill", body)
}

fn card(drill: &Drill, trial: Trial) -> Markup {
    let has_failed =
        drill.judgement.as_ref().is_some_and(|judgement| words::failure(drill, judgement, trial).is_some());
    html! {
        section.lost[has_failed] {
            h3 { (trial.name()) @if has_failed { " " span.bad { "failed" } } }
            p.faint { (trial.description()) }
            @if let Some(tried) = drill.of(trial) { (dots(tried)) }
            p { (words::what_happened(drill, trial)) }
        }
    }
}

/// One for each request, and below them one for each query.
fn dots(Tried { reading, .. }: &Tried) -> Markup {
    let (failed, bad) = (reading[Figure::Failed], reading[Figure::Waited].min(reading.requests));
    let requests = [("prompt", reading.requests - bad), ("waited", bad - failed), ("failed", failed)];
    html! {
        @for kinds in [&requests[..], &[("query", reading[Figure::Queries])]] {
            div.dots aria-hidden="true" { @for &(kind, count) in kinds { @for _ in 0..count as usize { i class=(kind) {} } } }
        }
    }
}
